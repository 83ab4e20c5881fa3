"""ONNX's own checker, run on a model before it is written."""

import re
from collections.abc import Mapping

import onnx
from onnx import ModelProto, helper

from cellcraft.formats.onnx.messages import lacks_values, opsets_of
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Origin

_NODE_NAME = re.compile(r"node name: (.*?)\): |Name: (.*?) OpType")
_NODE_TYPE = re.compile(r"op_type:(\w+)|OpType: (\w+)")


class RejectedError(UnsupportedError):
    node_type = ""
    """That of the node which the checker objects to, if it names one."""


def require_valid(model: ModelProto, origins: Mapping[str, Origin]) -> None:
    """Raises unless the model passes the full check. Its large tensors may lack their values.

    `origins` has the design's node for each name of an ONNX node.
    """
    checked = ModelProto()
    checked.CopyFrom(model)
    graph, declared = checked.graph, {each.name for each in model.graph.input}
    graph.ClearField("initializer")
    for tensor in model.graph.initializer:
        if not lacks_values(tensor):
            graph.initializer.append(tensor)
        elif tensor.name not in declared:
            stand_in = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            graph.input.append(stand_in)
    try:
        onnx.checker.check_model(checked, full_check=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        found = _NODE_NAME.search(str(error))
        origin = origins.get(found[1] or found[2]) if found else None
        reason = re.sub(r"^.*\): |\[\w+Error\] ", "", str(error).strip().splitlines()[0])
        refusal = RejectedError(
            f"{'is' if origin else 'The network is'} rejected by ONNX's checker in opset "
            f"{opsets_of(model).get('')}: {reason.rstrip('. '):.300}."
        )
        refusal.origin = origin
        if typed := _NODE_TYPE.search(str(error)):
            refusal.node_type = typed[1] or typed[2]
        raise refusal from error

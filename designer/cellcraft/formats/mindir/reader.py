"""A `.mindir` file as a design. Its primitives become the ONNX operators that do the same."""

from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from cellcraft.design.document.limits import check_count
from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.design.weights.meaning import Meaning
from cellcraft.formats.mindir import messages
from cellcraft.formats.mindir.context import MindirTranslation, Tensor
from cellcraft.formats.mindir.layers import TAKE_A_BIAS
from cellcraft.formats.mindir.primitives import PRIMITIVES
from cellcraft.formats.onnx.translation import plain_content
from cellcraft_kernel.errors import CellcraftError, FileError, UnsupportedError

_FAULTS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)


def read(source: ModelSource) -> GraphImport:
    content = plain_content(source)
    try:
        model = messages.SCHEMA.root.FromString(content)
    except DecodeError as error:
        cause = "the key is wrong, or it is damaged" if source.key else "it is damaged or cut short"
        raise FileError(f"{source.name} cannot be read as MindIR: {cause}.") from error
    if not model.graph.output or not model.HasField("mind_ir_version"):
        raise FileError(f"{source.name} is cut short, or is not a MindIR file of MindSpore 2.")
    if model.functions:
        raise UnsupportedError(
            f"{source.name} has control flow, which Cellcraft does not read from MindIR."
        )
    check_count(len(model.graph.node) // 4)
    try:
        return _translate(model, MindirTranslation(source))
    except CellcraftError:
        raise
    except _FAULTS as error:
        raise FileError(f"{source.name} is damaged: {type(error).__name__} {error}.") from error


def _plain(name: str) -> str:
    return name.partition(":")[2] or name


def _translate(model: Any, graph: MindirTranslation) -> GraphImport:
    graph.meaning = Meaning.from_metadata(
        {e.key: e.value for e in model.user_info}, graph.file_name
    )
    values: dict[str, Any] = {}
    primitives = {f"REF::{each.name}": each for each in model.primitives}

    def type_of(node: Any) -> str:
        return str(primitives[node.op_type].op_type) if node.op_type in primitives else ""

    for each in model.graph.input:
        (tensor,) = each.tensor
        dtype = messages.DTYPES[tensor.data_type]
        graph.input(_plain(each.name), list(tensor.dims), dtype)
        values[each.name] = Tensor(_plain(each.name), tensor)
    for each in model.graph.parameter:
        name = each.ref_key or _plain(each.name)
        graph.constant(name, messages.to_array(each))
        values[each.name] = Tensor(name, each)
    # None stands for the graph's output. UpdateState only orders the nodes.
    readers: dict[str, list[Any]] = {each.name: [None] for each in model.graph.output}
    for node in model.graph.node:
        for name in node.input if type_of(node) != "UpdateState" else ():
            readers.setdefault(name, []).append(node)
    constants = {
        node.output[0]: messages.literal(node.attribute[0])
        for node in model.graph.node
        if node.op_type == "Constant"
    }
    values |= constants
    waiting: dict[str, Any] = {}
    for node in (node for node in model.graph.node if node.op_type != "Constant"):
        name, head, operands = node.output[0], node, list(node.input)
        users = readers.get(name, [])
        kinds = [user and type_of(user) for user in users]
        if type_of(node) in TAKE_A_BIAS and kinds == ["BiasAdd"] and users[0].input[0] == name:
            waiting[name], values[name] = node, None
            continue
        if type_of(node) == "BiasAdd" and operands[0] in waiting and values[operands[2]] == 0:
            head = waiting[operands[0]]
            operands = [*head.input, operands[1]]
        picked = [constants.get(u.input[1]) for u in users if u and type_of(u) == "TupleGetItem"]
        graph.begin(head.domain.removeprefix("Default/") or type_of(head))
        result = _apply(graph, primitives[head.op_type], [values[n] for n in operands], picked)
        for attribute in node.attribute:
            if type(result) is str and attribute.name == "shape" and attribute.tensors:
                result = Tensor(result, attribute.tensors[0])
        values[name] = result
    results = _flat([values[each.name] for each in model.graph.output])
    for index, result in enumerate(results):
        name = f"output_{index}" if len(results) > 1 else "output"
        graph.begin(name)
        graph.output(name, result if isinstance(result, str) else graph.hold(np.asarray(result)))
    return graph


def _flat(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]


def _apply(graph: MindirTranslation, primitive: Any, operands: list[Any], picked: list[Any]) -> Any:
    """Translate one call of a primitive.

    `picked` are the items that others take from its result, if that is a tuple.
    """
    attributes = {each.name: messages.literal(each) for each in primitive.attribute}
    translate: Callable[..., Any] | None = PRIMITIVES.get(primitive.op_type)
    reason = ""
    try:
        if translate:
            return translate(graph, *operands, **attributes)
    except UnsupportedError as error:
        reason = f"cannot be read: {error}."
    except TypeError:
        reason = "cannot be read: its inputs are not those of MindSpore 2.10."
    tensors = [each for each in _flat(operands) if isinstance(each, str | np.ndarray)]
    settings = {k: v for k, v in attributes.items() if isinstance(v, int | float | str)}
    count = max((index + 1 for index in picked if index in range(64)), default=0)
    type = f"mindspore.{primitive.op_type}"
    outputs = graph.emit_several(count or 1, type, *tensors, **settings | {"reason": reason})
    return tuple(outputs) if count else outputs[0]

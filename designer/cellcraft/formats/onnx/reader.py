"""An ONNX file as a design whose nodes are its operators."""

import base64
import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import helper

from cellcraft.design.document.limits import check_count
from cellcraft.design.importing import CLASSES, GraphImport, ModelSource
from cellcraft.design.operators.held import MAX_KNOWN
from cellcraft.design.operators.registry import OPERATOR_TYPES
from cellcraft.design.weights.meaning import Meaning
from cellcraft.formats.onnx import messages, pytorch
from cellcraft.formats.onnx.float16 import widen
from cellcraft.formats.onnx.loading import load
from cellcraft.formats.onnx.messages import OnnxCall
from cellcraft.formats.onnx.operators import PREFIX, as_node
from cellcraft.formats.onnx.preparing.wrapping import unwrap
from cellcraft.formats.onnx.rules.operands import PLAIN_TYPES, dtype_of
from cellcraft.formats.onnx.ties import untie
from cellcraft.formats.onnx.translation import plain_content
from cellcraft_kernel.errors import FileError, UnsupportedError
from cellcraft_kernel.graph import Array

WEIGHTED = (
    "Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "PRelu", "BatchNormalization",
    "LayerNormalization", "InstanceNormalization", "GroupNormalization",
)  # fmt: skip
"""The operators that read weights."""


def read(source: ModelSource) -> GraphImport:
    content = plain_content(source)
    model, has_external_data = load(content, source.name, source.path)
    unwrap(model)
    widen(model.graph)
    graph = GraphImport(Path(source.name).stem if source.path else "Model", source.name)
    check_count(len(model.graph.node))
    for each in _real_inputs(model.graph):
        graph.input(each.name, *_described(each, source.name))
    for each in model.graph.output:
        graph.output(each.name)
    has_weights = any(_is_float(each) and each.dims for each in model.graph.initializer)
    _lift_weights(model.graph)
    _add_nodes(graph, model, has_weights)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    graph.meaning = Meaning.from_metadata(properties, source.name)
    graph.metadata["onnx"] = _as_text(_header(model))
    graph.metadata["external_data"] = has_external_data
    return graph


def _real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights among the inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in stored]


def _described(declared: onnx.ValueInfoProto, file_name: str) -> tuple[Any, np.dtype[Any]]:
    tensor = declared.type.tensor_type
    if tensor.elem_type not in PLAIN_TYPES:
        kind = " ".join(str(declared.type).split()[:4]).lower()
        raise UnsupportedError(
            f"The input {declared.name!r:.80} of {file_name} is not a tensor of booleans, "
            f"integers, float16, float32 or float64, which are all that Cellcraft has: {kind}."
        )
    sizes = [dim.dim_param or dim.dim_value for dim in tensor.shape.dim]
    return sizes if tensor.HasField("shape") else None, dtype_of(tensor.elem_type)


def _lift_weights(graph: onnx.GraphProto) -> None:
    """Move large constants out of subgraphs, so that they are weights like any other."""
    graphs = list(messages.all_graphs(graph))
    names = [name for each in graphs for node in each.node for name in node.output]
    names += [tensor.name for each in graphs for tensor in each.initializer]
    repeated = {name for name, same in itertools.groupby(sorted(names)) if len(list(same)) > 1}
    for inner in reversed(graphs[1:]):
        kept = repeated | {each.name for each in [*inner.input, *inner.output]}
        for index, tensor in reversed(list(enumerate(inner.initializer))):
            if math.prod(tensor.dims) > 64 and tensor.name not in kept:
                graph.initializer.append(inner.initializer.pop(index))
        for index, node in reversed(list(enumerate(inner.node))):
            array = messages.constant_of(node)
            if array is not None and array.size > 64 and kept.isdisjoint(node.output[:1] or [""]):
                graph.initializer.append(onnx.numpy_helper.from_array(array, node.output[0]))
                del inner.node[index]


def _is_float(tensor: onnx.TensorProto) -> bool:
    return tensor.data_type in PLAIN_TYPES and dtype_of(tensor.data_type).kind == "f"


def _add_nodes(graph: GraphImport, model: onnx.ModelProto, has_weights: bool) -> None:
    """Add the nodes and the tensors. Constant nodes learn only in a file without other weights."""
    stored: dict[str, Array] = {}
    constants: list[tuple[str, Array]] = []
    nodes, opsets = list(model.graph.node), messages.opsets_of(model)
    if model.graph.sparse_initializer:
        raise UnsupportedError(f"{graph.file_name} has sparse weights, which Cellcraft has not.")
    for tensor in model.graph.initializer:
        if tensor.name in stored:
            raise FileError(f"{graph.file_name} defines the tensor {tensor.name!r:.80} twice.")
        if tensor.data_type in PLAIN_TYPES:
            stored[tensor.name] = messages.to_array(tensor)
        else:
            nodes.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    if any(not node.output or not node.op_type or "." in node.op_type for node in nodes):
        raise FileError(f"{graph.file_name} is damaged: a node lacks a type or outputs.")
    fixed = {each.name for each in model.graph.initializer if each.doc_string == messages.FIXED}
    state = pytorch.State(model.graph)
    copies = untie(nodes, stored, state, by_pytorch=model.producer_name == "pytorch")

    def hold(array: Array) -> str:
        constants.append((f"{node.output[0]}/setting{len(stored) + len(constants)}", array))
        return constants[-1][0]

    calls = []
    for node in nodes:
        if (array := messages.constant_of(node)) is not None:
            constants.append((node.output[0], array))
        else:
            calls.append(as_node(node, opsets, hold))
            _add_node(graph, node, calls[-1])
    weighted = {name for call in calls if call.type in WEIGHTED for name in call.inputs}
    settings = settings_of(calls)
    for name, array in (*stored.items(), *constants):
        is_setting = name in settings and array.size <= MAX_KNOWN
        may_learn = name not in fixed if name in stored else name in weighted and not has_weights
        learns = state.learns(name) if may_learn and not is_setting else False
        graph.constant(name, array, learns, known=is_setting, copy_of=copies.get(name, ""))


def _add_node(graph: GraphImport, node: onnx.NodeProto, call: OnnxCall) -> None:
    notes = onnx.NodeProto(metadata_props=node.metadata_props)
    notes.MergeFrom(onnx.NodeProto(doc_string=node.doc_string or None))
    classes = pytorch.classes_around(node)
    if classes:
        graph.metadata.setdefault(CLASSES, {}).update(classes)
    graph.node(
        PREFIX + call.type,
        call.name,
        call.inputs,
        call.outputs,
        call.attributes,
        {"onnx": _as_text(notes)} if notes.ByteSize() else {},
        scope=next(reversed(classes), None),
        reason="the kernel does not have its element type" * (call.type == "Constant"),
    )


def settings_of(calls: list[OnnxCall]) -> set[str]:
    """The tensors whose values decide a shape or an option, and so must be known before a run."""
    wanted: set[str] = set()
    for call in reversed(calls):
        if call.type not in ("Shape", "Size") and not wanted.isdisjoint(call.outputs):
            wanted.update(call.inputs * (call.type not in WEIGHTED))
        if node_type := OPERATOR_TYPES.get(PREFIX + call.type):
            ports = zip(node_type.signature, call.inputs, strict=False)
            wanted.update(name for port, name in ports if port.name in node_type.static)
    return wanted


def _header(model: onnx.ModelProto) -> onnx.ModelProto:
    """All of the file but its nodes and weights. The model is used up."""
    for field in ("node", "initializer", "value_info"):
        model.graph.ClearField(field)
    model.ClearField("training_info")
    return model


def _as_text(message: Message) -> str:
    return base64.b64encode(message.SerializeToString()).decode()

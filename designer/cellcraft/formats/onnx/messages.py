"""ONNX's messages as plain Python values, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper

from cellcraft.design.operators.held import MAX_KNOWN, Elements
from cellcraft.formats.onnx.rules.operands import PLAIN_TYPES, dtype_of
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.graph import Array, TensorDesc

FIXED = "A constant, which does not learn."
"""The doc_string with which an initializer is written, and by which it is known again."""
NEWEST = onnx.defs.onnx_opset_version()
Proto = TypeVar("Proto", onnx.ModelProto, NodeProto)


@dataclass
class OnnxCall:
    """A node. `type` begins with its domain, as in "com.microsoft.QLinearAdd", if it has one.

    An attribute that is no plain number, text, tuple or small tensor is the bytes of its message.
    """

    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(holder: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in holder.opset_import}


def schema_of(type: str, opset: int = NEWEST) -> Any:
    domain, _, name = type.rpartition(".")
    try:
        return onnx.defs.get_schema(name, opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def desc_of(tensor: TensorProto) -> TensorDesc:
    return TensorDesc(tensor.dims, dtype_of(tensor.data_type))


def lacks_values(tensor: TensorProto) -> bool:
    """Whether a tensor that is being written still waits for its values, as large ones do."""
    return not (tensor.HasField("raw_data") or tensor.string_data)


def to_array(tensor: TensorProto) -> Array:
    desc_of(tensor).check_size()
    if tensor.data_location == TensorProto.EXTERNAL:
        raise FileError(f"The tensor {tensor.name!r:.80} is in a file that was not loaded.")
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise FileError(f"The tensor {tensor.name!r:.80} is damaged: {error}.") from error


def constant_of(node: NodeProto) -> Array | None:
    """What a Constant node gives, if the kernel has its element type."""
    if node.op_type != "Constant" or domain_of(node.domain) or len(node.attribute) != 1:
        return None
    (attribute,) = node.attribute
    if attribute.type == AttributeProto.TENSOR:
        return to_array(attribute.t) if attribute.t.data_type in PLAIN_TYPES else None
    if attribute.type in (AttributeProto.INT, AttributeProto.INTS):
        return np.array(helper.get_attribute_value(attribute), np.int64)
    if attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        return np.array(helper.get_attribute_value(attribute), np.float32)
    return None


def to_call(node: NodeProto) -> OnnxCall:
    type = ".".join(filter(None, (domain_of(node.domain), node.op_type)))
    attributes = {each.name: _plain(each, type) for each in node.attribute}
    return OnnxCall(type, list(node.input), list(node.output), attributes, node.name)


def _plain(attribute: AttributeProto, type: str) -> Any:
    def short(number: float) -> float:
        """The shortest decimal that is the same float32."""
        return float(str(np.float32(number)))

    try:
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.FLOAT:
                return short(attribute.f)
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.INTS if attribute.ints or schema_of(type):
                return tuple(attribute.ints)
            case AttributeProto.FLOATS if attribute.floats or schema_of(type):
                return tuple(map(short, attribute.floats))
            case AttributeProto.STRINGS if attribute.strings:
                return tuple(text.decode() for text in attribute.strings)
            case AttributeProto.TENSOR if attribute.t.data_type in PLAIN_TYPES:
                if math.prod(attribute.t.dims) <= MAX_KNOWN:
                    return Elements.of(to_array(attribute.t))
    except UnicodeDecodeError:
        pass
    return attribute.SerializeToString()


def to_node(call: OnnxCall, opset: int = NEWEST) -> NodeProto:
    domain, _, op_type = call.type.rpartition(".")
    inputs, schema = list(call.inputs), schema_of(call.type, opset)
    while inputs and not inputs[-1]:
        inputs.pop()
    node = helper.make_node(op_type, inputs, call.outputs, call.name, domain=domain or None)
    declared = schema.attributes if schema else {}
    for name, value in call.attributes.items():
        if isinstance(value, bytes):
            node.attribute.append(AttributeProto.FromString(value))
        elif value is not None:
            node.attribute.append(_attribute(name, value, declared.get(name)))
    return node


def _attribute(name: str, value: Any, declared: Any) -> AttributeProto:
    kind: Any = int(declared.type) if declared else None
    try:
        if kind == AttributeProto.TENSOR or isinstance(value, Elements):
            array = value.array if isinstance(value, Elements) else np.array([value], np.float32)
            value = numpy_helper.from_array(array)
        value = float(value) if kind == AttributeProto.FLOAT else value
        return helper.make_attribute(name, value, attr_type=kind)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"cannot have {value!r:.60} as its {name}.") from error


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def captures(node: NodeProto) -> list[str]:
    """The tensors of enclosing graphs that the node's subgraphs read."""
    found: dict[str, None] = {}
    for graph in subgraphs(node):
        own = {"", *(each.name for each in [*graph.input, *graph.initializer])}  # type: ignore[attr-defined]
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in reads(inner)]
        read += [output.name for output in graph.output]
        found |= dict.fromkeys(name for name in read if name not in own)
    return list(found)


def rename_captures(node: NodeProto, names: Mapping[str, str]) -> None:
    for graph in (each for outer in subgraphs(node) for each in all_graphs(outer)):
        for inner in graph.node:
            inner.input[:] = [names.get(name, name) for name in inner.input]


def reads(node: NodeProto) -> list[str]:
    return [*node.input, *captures(node)]


def declare(name: str, desc: TensorDesc) -> onnx.ValueInfoProto:
    shape = [dim if isinstance(dim, int) else str(dim) for dim in desc.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(desc.dtype), shape)

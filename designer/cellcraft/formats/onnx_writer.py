"""A kernel Graph as an ONNX model.

The kernel's operators have ONNX's names and meanings, so what is left to do is to turn some
attributes back into inputs, and symbolic sizes into nodes that read an input's shape.
"""

from __future__ import annotations

import math
from collections import Counter
from functools import reduce
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cellcraft_kernel.errors import LimitError, UnsupportedError
from cellcraft_kernel.graph import OPSET, Dim, Graph, Node, Symbolic, TensorDesc, Value
from cellcraft_kernel.graph.dims import Quotient

IR_VERSION = 10
MAX_BYTES = 2**31 - 2**24

_REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")

# The attributes that ONNX takes as further inputs, in order. None is an input that is left out.
_AS_INPUTS: dict[str, tuple[str | None, ...]] = {
    "Reshape": ("shape",),
    "Expand": ("shape",),
    "Split": ("split",),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Range": ("start", "limit", "delta"),
    "Pad": ("pads", "constant_value"),
    "Clip": ("min", "max"),
    "CumSum": ("axis",),
    "TopK": ("k",),
    "Resize": (None, None, "sizes"),
    **dict.fromkeys(_REDUCTIONS, ("axes",)),
}
_OF_THE_INPUTS_DTYPE = ("constant_value", "min", "max")
_ALWAYS: dict[str, dict[str, int]] = {
    "Reshape": {"allowzero": 1},
    **{name: {"noop_with_empty_axes": 1} for name in _REDUCTIONS},
}


def to_onnx(graph: Graph, name: str) -> onnx.ModelProto:
    needed = sum(math.prod(w.sizes) * w.dtype.itemsize for w in graph.used_weights())
    if needed > MAX_BYTES:
        raise LimitError(f"The weights take {needed:,} bytes, and one ONNX file holds 2 GB.")
    writer = _Writer(graph)
    body = helper.make_graph(
        writer.nodes,
        name,
        [_declare(key, value.desc) for key, value in graph.inputs.items()],
        [_declare(key, value.desc) for key, value in graph.outputs.items()],
        writer.initializers,
    )
    return helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="Cellcraft",
        producer_version=version("cellcraft"),
    )


def _declare(name: str, desc: TensorDesc) -> onnx.ValueInfoProto:
    shape = [dim if isinstance(dim, int) else str(dim) for dim in desc.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(desc.dtype), shape)


def _needed(graph: Graph) -> list[Node]:
    wanted, kept = set(graph.outputs.values()), []
    for node in reversed(graph.nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted.update(node.inputs)
    return kept[::-1]


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._graph = graph
        self._taken = {*graph.inputs, *graph.outputs}
        self._counts: Counter[str] = Counter()
        self._weight_names: dict[Value, str] = {w: name for name, w in graph.weights.items()}
        self._names = {value: name for name, value in graph.inputs.items()}
        self._sizes: dict[Any, str] = {}
        nodes = _needed(graph)
        made = {value for node in nodes for value in node.outputs}
        self._names |= {v: name for name, v in reversed(graph.outputs.items()) if v in made}
        for node in nodes:
            self._write(node)
        for name, value in graph.outputs.items():
            if self._name(value) != name:
                self.nodes.append(helper.make_node("Identity", [self._name(value)], [name]))

    def _unique(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def _name(self, value: Value) -> str:
        if value not in self._names:
            stem = self._weight_names.get(value, "constant")
            self._names[value] = self._constant(value.array, stem)
        return self._names[value]

    def _constant(self, array: Any, stem: str = "constant") -> str:
        name = self._unique(stem)
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def _emit(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self._unique(f"size/{op_type}")
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _write(self, node: Node) -> None:
        kind = "Identity" if node.operator.name == "StopGradient" else node.operator.name
        if node.operator.domain and kind != "Identity":
            raise UnsupportedError(
                f"{node.origin} computes {kind} in eval mode too, and ONNX has no such operator."
            )
        attributes: dict[str, Any] = node.operator.attributes | _ALWAYS.get(kind, {})
        inputs = [self._name(value) for value in node.inputs]
        for key in _AS_INPUTS.get(kind, ()):
            given = attributes.pop(key) if key else None
            if given is None:
                inputs.append("")
            elif key in _OF_THE_INPUTS_DTYPE:
                inputs.append(self._constant(np.asarray(given).astype(node.inputs[0].dtype)))
            else:
                inputs.append(self._integers((given,) if key == "k" else given))
        if kind == "GatherND":
            inputs[1] = self._emit("Cast", inputs[1], to=onnx.TensorProto.INT64)
        if kind == "Cast":
            attributes["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(attributes["to"]))
        if kind in ("LSTM", "GRU"):
            inputs.insert(4, inputs.pop() if node.inputs[-1].dtype.kind == "i" else "")
        label = self._unique(f"{node.origin.address}/{kind}" if node.origin else kind)
        for index, value in enumerate(node.outputs):
            if value not in self._names:
                self._names[value] = self._unique(f"{label}:{index}")
        written = {key: value for key, value in attributes.items() if value not in (None, ())}
        outputs = [self._names[value] for value in node.outputs]
        self.nodes.append(helper.make_node(kind, inputs, outputs, label, **written))

    def _integers(self, value: Dim | tuple[Dim, ...]) -> str:
        if isinstance(value, Symbolic):
            return self._emit("Squeeze", self._size(value))
        if isinstance(value, tuple) and any(isinstance(dim, Symbolic) for dim in value):
            return self._emit("Concat", *map(self._size, value), axis=0)
        return self._constant(np.array(value, np.int64))

    def _size(self, dim: Dim | str | Quotient) -> str:
        """The name of a tensor of one integer that holds the size at run time."""
        if dim not in self._sizes:
            self._sizes[dim] = self._compute_size(dim)
        return self._sizes[dim]

    def _compute_size(self, dim: Dim | str | Quotient) -> str:
        if isinstance(dim, int):
            return self._constant(np.array([dim], np.int64))
        if isinstance(dim, Quotient):
            # ONNX's Div rounds toward zero, and its Mod has the sign that floor division needs.
            dividend, divisor = self._size(dim.dividend), self._size(dim.divisor)
            even = self._emit("Sub", dividend, self._emit("Mod", dividend, divisor))
            return self._emit("Div", even, divisor)
        if isinstance(dim, Symbolic):
            products = [
                reduce(lambda a, b: self._emit("Mul", a, b), map(self._size, (*factors, scale)))
                if scale != 1 or len(factors) != 1
                else self._size(factors[0])
                for factors, scale in dim.terms
            ]
            return reduce(lambda a, b: self._emit("Add", a, b), products)
        return next(
            self._emit("Shape", name, start=axis, end=axis + 1)
            for name, value in self._graph.inputs.items()
            for axis, size in enumerate(value.shape)
            if isinstance(size, Symbolic) and size.name == dim
        )

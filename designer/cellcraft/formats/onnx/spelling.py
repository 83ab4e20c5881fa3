"""A kernel Graph as ONNX nodes.

The kernel's operators have ONNX's names and meanings, so what is left to do is to turn some
attributes back into inputs, and symbolic sizes into nodes that read an input's shape.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from cellcraft.convert.decomposition import REWRITES
from cellcraft.design.document.instances import NodeInfo
from cellcraft.formats.onnx.messages import OnnxCall, schema_of
from cellcraft.formats.onnx.operators import PREFIX
from cellcraft.formats.onnx.transcript import Kept, Undescribed
from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array, Builder, Dim, Graph, Node, Origin, Symbolic, Value, symbol
from cellcraft_kernel.graph.dims import Quotient
from cellcraft_kernel.operators.shape import Identity

_REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")

# The attributes that ONNX takes as further inputs, in order.
_AS_INPUTS: dict[str, tuple[str, ...]] = {
    "Reshape": ("shape",),
    "Expand": ("shape",),
    "Split": ("split",),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Range": ("start", "limit", "delta"),
    "Pad": ("pads", "constant_value"),
    "Clip": ("min", "max"),
    "CumSum": ("axis",),
    "TopK": ("k",),
    **dict.fromkeys(_REDUCTIONS, ("axes",)),
}
_REWRITTEN = ("Expm1", "Log1p", "Gelu", "HardSwish", "LayerNormalization")
"""Operators that ONNX lacks, or got late, and that simpler ones spell as well."""
_OF_THE_INPUTS_DTYPE = ("constant_value", "min", "max")
_ALWAYS: dict[str, dict[str, Any]] = {"Reshape": {"allowzero": 1}}


class Spelling:
    """Kernel nodes, spelled as ONNX nodes.

    `calls` are in the newest opset's form, and read the graph's inputs and `constants`. An
    operator that `opset` lacks is spelled in simpler ones, where there is a way.
    """

    def __init__(
        self, graph: Graph, stems: Mapping[Value, str], opset: int, reserved: Iterable[str] = ()
    ) -> None:
        self.calls: list[OnnxCall] = []
        self.constants: dict[str, Array] = {}
        self.kept: dict[str, NodeInfo] = {}
        """The design's node, for each call that is one, by the call's first output."""
        self.origins: dict[str, Origin] = {}
        """The node that the user sees, by the name of each call."""
        self._stems, self._inputs, self._opset = stems, list(graph.inputs), opset
        self._taken = {"", *graph.inputs, *graph.outputs, *reserved}
        self._labels: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._names = {value: name for name, value in graph.inputs.items()}
        self._sizes: dict[Any, str] = {}
        nodes = remove_dead_code(replace(graph, updates={})).nodes
        made = {value for node in nodes for value in node.outputs}
        self._names |= {v: name for name, v in reversed(graph.outputs.items()) if v in made}
        for node in nodes:
            if isinstance(node.operator, Kept):
                self._keep(node, node.operator)
            elif node.operator.name == "Noise":
                like = [self._name(node.inputs[0])]
                self._append(node, "RandomUniformLike", like, {"dtype": TensorProto.FLOAT})
            else:
                self._write(node)
        for name, value in graph.outputs.items():
            if self._name(value) != name:
                self.calls.append(OnnxCall("Identity", [self._name(value)], [name]))

    def _unique(self, stem: str, taken: set[str] | None = None) -> str:
        name, taken = stem, self._taken if taken is None else taken
        while name in taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        taken.add(name)
        return name

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = self.hold(value.array, self._stems.get(value) or "constant")
        return self._names[value]

    def hold(self, array: Any, stem: str = "constant") -> str:
        self.constants[name := self._unique(stem)] = np.asarray(array)
        return name

    def _emit(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self._unique(f"size/{op_type}")
        self.calls.append(OnnxCall(op_type, list(inputs), [name], attributes))
        return name

    def _outputs(self, values: Iterable[Value], stems: Iterable[str]) -> list[str]:
        pairs = list(zip(values, stems, strict=False))
        for value, stem in pairs:
            if value not in self._names:
                self._names[value] = self._unique(stem)
        return [self._names[value] for value, _ in pairs]

    def _keep(self, node: Node, kept: Kept) -> None:
        info, operands = kept.info, iter(node.inputs)
        kind, notes = info.node.type.removeprefix(PREFIX), info.node.metadata
        inputs = [self._name(next(operands)) if is_given else "" for is_given in kept.given]
        if kind in ("Clip", "Pad") and not isinstance(node.inputs[0], Undescribed):
            # What was an attribute in an old opset is held as float32, whatever the data's type.
            for index in range(1 + (kind == "Pad"), min(len(inputs), 3)):
                array = self.constants.get(inputs[index])
                if array is not None and array.dtype != node.inputs[0].dtype:
                    inputs[index] = self.hold(array.astype(node.inputs[0].dtype))
        before = list(notes.get("outputs", ()))
        before += [""] * (len(node.outputs) - len(before))
        stems = [stem or f"{info.node.name}:{index}" for index, stem in enumerate(before)]
        outputs = self._outputs(node.outputs, stems)
        attributes = {k: v for k, v in info.node.attributes.items() if k != "outputs"}
        label = notes.get("name", info.node.name) and self._unique(info.node.name, self._labels)
        self.calls.append(OnnxCall(kind, inputs, outputs, attributes, label))
        self.kept[outputs[0]] = info
        self.origins |= {label: Origin(info.address, info.type)} if label else {}

    def _rewrite(self, node: Node) -> None:
        with Builder() as builder:
            builder.origin = node.origin
            results = REWRITES[node.operator.name](node.operator, *node.inputs)
        values = [results] if isinstance(results, Value) else results
        renamed = dict(zip(values or (), node.outputs, strict=True))
        for step in builder.graph.nodes:
            inputs, outputs = (
                tuple(renamed.get(value, value) for value in side)
                for side in (step.inputs, step.outputs)
            )
            self._write(replace(step, inputs=inputs, outputs=outputs))

    def _write(self, node: Node) -> None:
        kind = "Identity" if isinstance(node.operator, Identity) else node.operator.name
        if kind in _REWRITTEN and not schema_of(kind, self._opset):
            self._rewrite(node)
            return
        if kind in _REDUCTIONS and not node.operator.attributes["axes"]:
            kind = "Identity"
        if node.operator.domain and kind != "Identity":
            error = UnsupportedError(f"computes {kind}, and ONNX has no such operator.")
            error.origin = node.origin
            raise error
        attributes = {} if kind == "Identity" else node.operator.attributes
        attributes |= _ALWAYS.get(kind, {})
        attributes.pop("from_end", None)  # ONNX's Gather cannot refuse a negative index.
        inputs = [self._name(value) for value in node.inputs]
        if kind == "Resize":
            inputs += self._new_sizes(node, attributes)
        for key in _AS_INPUTS.get(kind, ()):
            given = attributes.pop(key)
            if given is None:
                inputs.append("")
            elif key in _OF_THE_INPUTS_DTYPE:
                inputs.append(self.hold(np.asarray(given).astype(node.inputs[0].dtype)))
            else:
                inputs.append(self._integers((given,) if key == "k" else given))
        if kind in ("GatherND", "ScatterND"):
            inputs[1] = self._emit("Cast", inputs[1], to=TensorProto.INT64)
        if kind == "Cast":
            attributes["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(attributes["to"]))
        if kind in ("LSTM", "GRU"):
            inputs.insert(4, inputs.pop() if node.inputs[-1].dtype.kind == "i" else "")
        self._append(node, kind, inputs, attributes)

    def _new_sizes(self, node: Node, attributes: dict[str, Any]) -> list[str]:
        """Resize's further inputs, for all axes: onnxruntime's optimiser stumbles over `axes`."""
        axes, scale, _ = (attributes.pop(name) for name in ("axes", "scale", "sizes"))
        if not scale:
            return ["", "", self._integers(node.output.shape)]
        scales = [scale if axis in axes else 1 for axis in range(node.output.desc.rank)]
        return ["", self.hold(np.array(scales, np.float32))]

    def _append(self, node: Node, kind: str, inputs: list[str], attributes: dict[str, Any]) -> None:
        label = self._unique(f"{node.origin.address}/{kind}" if node.origin else kind, self._labels)
        self.origins |= {label: node.origin} if node.origin else {}
        outputs = self._outputs(node.outputs, (f"{label}:{index}" for index in count()))
        written = {
            key: int(value) if isinstance(value, bool) else value
            for key, value in attributes.items()
            if value not in (None, ())
        }
        self.calls.append(OnnxCall(kind, inputs, outputs, written, label))

    def _made(self) -> set[str]:
        return {*self._inputs, *(name for call in self.calls for name in call.outputs)}

    def _integers(self, value: Dim | tuple[Dim, ...]) -> str:
        if isinstance(value, Symbolic):
            return self._emit("Squeeze", self._size(value))
        if isinstance(value, tuple) and any(isinstance(dim, Symbolic) for dim in value):
            return self._emit("Concat", *map(self._size, value), axis=0)
        return self.hold(np.array(value, np.int64))

    def _size(self, dim: Dim | str | Quotient) -> str:
        """The name of a tensor of one integer that holds the size at run time."""
        if dim not in self._sizes:
            self._sizes[dim] = self._compute_size(dim)
        return self._sizes[dim]

    def _compute_size(self, dim: Dim | str | Quotient) -> str:
        if isinstance(dim, int):
            return self.hold(np.array([dim], np.int64))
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
        for value, name in self._names.items():
            if symbol(dim) in value.shape and name in self._made():
                axis = self.hold(np.array([value.shape.index(symbol(dim))], np.int64))
                return self._emit("Gather", self._emit("Shape", name), axis)
        raise UnsupportedError(f"No tensor has the size {dim}, so it cannot be read in ONNX.")

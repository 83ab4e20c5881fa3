"""Any design as GE operators: it is lowered to the kernel's, and those are put in GE's terms.

The result computes what the design does in eval mode, on copies of its weights.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cellcraft.convert.decomposition import simplified
from cellcraft.design.editor import DesignEditor
from cellcraft.design.history import State
from cellcraft.design.importing import GraphImport
from cellcraft.design.operators.registry import OPERATOR_TYPES, find_operator
from cellcraft.nn.recording import record
from cellcraft_kernel.graph import Dim, Graph, Node, Symbolic, Value, Weight
from cellcraft_kernel.graph.dims import Quotient
from cellcraft_kernel.operators.indexing import END
from cellcraft_kernel.operators.shape import Identity


class GeCall(NamedTuple):
    type: str
    operands: tuple[Any, ...]
    """Values, arrays, sizes, and tuples of sizes."""
    attributes: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class _Made:
    """An operand that is a tensor of the new graph already."""

    tensor: str


def _sides(pads: tuple[int, ...]) -> tuple[int, ...]:
    half = len(pads) // 2
    return tuple(pad for pair in zip(pads[:half], pads[half:], strict=True) for pad in pair)


def _convolution(op: Any, *inputs: Value) -> GeCall | None:
    axes, format = len(op.strides), {2: "NCHW", 3: "NCDHW"}.get(len(op.strides))
    geometry = {"strides": (1, 1, *op.strides), "pads": _sides(op.pads), "groups": op.group}
    geometry |= {"dilations": (1, 1, *op.dilations), "data_format": format}
    return GeCall(f"Conv{axes}D", inputs, geometry) if format else None


def _transposed(op: Any, *inputs: Value) -> GeCall | None:
    if (conv := _convolution(op, *inputs)) is None or conv.type != "Conv2D":
        return None
    extra = {"output_padding": (0, 0, *(op.output_padding or (0, 0)))}
    return GeCall("Conv2DTranspose", ((0, 0, 0, 0), *inputs), conv.attributes | extra)


def _pool(op: Any, x: Value) -> GeCall | None:
    if len(op.strides) != 2 or set(op.dilations) - {1}:
        return None
    values = {"ksize": (1, 1, *op.kernel_shape), "strides": (1, 1, *op.strides)}
    values |= {"pads": _sides(op.pads), "ceil_mode": bool(op.ceil_mode)}  # type: ignore[dict-item]
    if op.name == "MaxPool":
        return GeCall("MaxPoolV3", (x,), values)
    return GeCall("AvgPoolV2", (x,), {**values, "exclusive": not op.count_include_pad})


def _gemm(op: Any, a: Value, b: Value, *bias: Value) -> GeCall | None:
    is_plain = op.alpha == op.beta == 1 and all(c.shape == (b.shape[1 - op.transB],) for c in bias)
    flips = {"transpose_x1": bool(op.transA), "transpose_x2": bool(op.transB)}
    return GeCall("MatMul", (a, b, *bias), flips) if is_plain else None


def _reshape(op: Any, x: Value) -> GeCall:
    is_open = [isinstance(size, Symbolic) for size in op.shape]
    has_rest = sum(is_open) == 1 and 0 not in op.shape
    sizes = [-1 if has_rest and free else n for n, free in zip(op.shape, is_open, strict=True)]
    return GeCall("Reshape", (x, tuple(sizes)), {"allowzero": True} if 0 in op.shape else {})


def _slice(op: Any, x: Value) -> GeCall:
    bounds = [[0, END, 1] for _ in x.shape]
    for axis, *cut in zip(op.axes, op.starts, op.ends, op.steps, strict=True):
        bounds[axis] = cut
    return GeCall("StridedSlice", (x, *zip(*bounds, strict=True)))


def _clip(op: Any, x: Value) -> GeCall | None:
    if (op.min, op.max) == (0, 6):
        return GeCall("Relu6", (x,))
    bounds = [np.asarray(bound, x.dtype) for bound in (op.min, op.max) if bound is not None]
    return GeCall("ClipByValue", (x, *bounds)) if bounds[1:] else None


def _resize(op: Any, x: Value) -> GeCall | None:
    placing, is_nearest = op.coordinate_transformation_mode, op.mode == "nearest"
    rounding = "floor" if placing == "asymmetric" else "round_prefer_ceil"
    fits = (op.axes, x.desc.rank, op.antialias, op.scale) == ((2, 3), 4, False, None)
    fits &= op.nearest_mode == rounding if is_nearest else op.mode == "linear" and x.dtype == "f4"
    if not fits or placing not in ("asymmetric", "align_corners", "half_pixel"):
        return None
    values = {
        "align_corners": placing == "align_corners",
        "half_pixel_centers": placing == "half_pixel",
    }
    name = "ResizeNearestNeighborV2" if is_nearest else "ResizeBilinearV2"
    return GeCall(name, (x, op.sizes), {**values, "data_format": "NCHW"})


def _prelu(op: Any, x: Value, slope: Value) -> GeCall | None:
    return GeCall("PRelu", (x, slope)) if slope.shape in ((), (1,)) else None


def _named(type: str, **renames: str) -> Callable[..., GeCall]:
    return lambda op, *inputs: GeCall(type, inputs, {k: getattr(op, v) for k, v in renames.items()})


_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Erf Exp Expm1 Floor
    Greater HardSwish Identity IsInf Less Log Log1p Mul Neg Pow Reciprocal Relu Round Sigmoid Sign
    Sin Sinh Softplus Sqrt StopGradient Sub Tan Tanh"""
_OTHER_NAME = {
    "And": "LogicalAnd", "AssumeShape": "Identity", "GatherND": "GatherNd",
    "GreaterOrEqual": "GreaterEqual", "IsNaN": "IsNan", "LessOrEqual": "LessEqual",
    "Max": "Maximum", "Min": "Minimum", "Not": "LogicalNot", "Or": "LogicalOr", "Where": "SelectV2",
}  # fmt: skip
CALLS: dict[str, Callable[..., GeCall | None]] = {
    **{name: _named(name) for name in _SAME_NAME.split()},
    **{name: _named(type) for name, type in _OTHER_NAME.items()},
    **{
        f"Reduce{what}": lambda op, x: GeCall(
            op.name, (x, op.axes), {"keep_dims": bool(op.keepdims)}
        )
        for what in ("Sum", "Mean", "Max", "Min", "Prod")
    },
    "ArgMax": lambda op, x: None if op.keepdims else GeCall("ArgMaxV2", (x, op.axis)),
    "ArgMin": lambda op, x: None if op.keepdims else GeCall("ArgMin", (x, op.axis)),
    "AveragePool": _pool,
    "BatchNormalization": lambda op, *inputs: GeCall(
        "BatchNorm", inputs, {"epsilon": op.epsilon, "data_format": "NCHW", "is_training": False}
    ),
    "Cast": _named("Cast", dst_type="to"),
    "Clip": _clip,
    "Concat": _named("ConcatD", concat_dim="axis"),
    "Conv": _convolution,
    "ConvTranspose": _transposed,
    "CumSum": lambda op, x: GeCall("Cumsum", (x, op.axis), {"reverse": bool(op.reverse)}),
    "Custom": lambda op, *inputs: (
        GeCall(op.function, inputs, dict(op.settings))
        if f"custom.{op.function}" in OPERATOR_TYPES
        else None
    ),
    "Elu": _named("Elu", alpha="alpha"),
    "Expand": lambda op, x: GeCall("BroadcastTo", (x, op.infer(x.desc).shape)),
    "Gather": lambda op, x, indices: GeCall("GatherV2", (x, indices, op.axis)),
    "GatherElements": _named("GatherElements", dim="axis"),
    "Gelu": lambda op, x: GeCall("Gelu", (x,)) if op.approximate == "tanh" else None,
    "Gemm": _gemm,
    "LayerNormalization": _named(
        "LayerNorm", begin_norm_axis="axis", begin_params_axis="axis", epsilon="epsilon"
    ),
    "LeakyRelu": _named("LeakyRelu", negative_slope="alpha"),
    "LogSoftmax": lambda op, x: GeCall("LogSoftmaxV2", (x,), {"axes": (op.axis,)}),
    "MatMul": lambda _, a, b: (
        GeCall("BatchMatMul", (a, b)) if min(a.desc.rank, b.desc.rank) > 1 else None
    ),
    "MaxPool": _pool,
    "Mod": lambda op, a, b: GeCall("Mod" if op.fmod else "FloorMod", (a, b)),
    "PRelu": _prelu,
    "Pad": lambda op, x: (
        None
        if op.mode == "wrap"
        else GeCall(
            "PadV3", (x, _sides(op.pads), np.asarray(op.constant_value, x.dtype)), {"mode": op.mode}
        )
    ),
    "Range": lambda op: GeCall("Range", (op.start, op.limit, op.delta)),
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda op, x: GeCall("SoftmaxV2", (x,), {"axes": (op.axis,)}),
    "Split": lambda op, x: GeCall("SplitV", (x, op.split, op.axis), {"num_split": len(op.split)}),
    "TopK": lambda op, x: GeCall(
        "TopK", (x, op.k), {"dim": op.axis, "largest": bool(op.largest), "dtype": "int64"}
    ),
    "Transpose": _named("TransposeD", perm="perm"),
}


def _call(node: Node) -> GeCall | None:
    rule = CALLS.get(node.operator.name)
    return rule(node.operator, *node.inputs) if rule else None


def as_operators(design: DesignEditor) -> State:
    with design.lock:
        graph = record(design.cell, design.inputs, training=False)
        shapes = {
            i.node.name: i.attributes["shape"] for i in design.root.children if i.kind == "input"
        }
        conversion = _Conversion(
            simplified(graph, "a GE graph", lambda n: bool(_call(n))), design.name, shapes
        )
        conversion.result.meaning = design.meaning
        return conversion.result.finish()


class _Conversion:
    def __init__(self, graph: Graph, name: str, shapes: dict[str, Any]) -> None:
        self.result, self._graph = GraphImport(name, name), graph
        self._weights: dict[Value, str] = {weight: key for key, weight in graph.weights.items()}
        self._tensors: dict[Any, str] = {}
        self._taken = {*graph.inputs, *graph.weights}
        self._numbers: Counter[str] = Counter()
        for key, value in graph.inputs.items():
            self.result.input(key, shapes[key], value.dtype)
            self._tensors[value] = key
        working = [node for node in graph.nodes if type(node.operator) is not Identity]
        counts = Counter(node.origin for node in working)
        for node in graph.nodes:
            if type(node.operator) is Identity:
                self._tensors[node.output] = self._tensor(node.inputs[0])
                continue
            call = _call(node)
            assert call is not None
            address = node.origin.address if node.origin else ""
            alone = address and counts[node.origin] == 1
            path = address.replace(".", "/") if alone else f"{address.replace('.', '/')}/"
            label = address if alone else f"{address}/{call.type}".lstrip("/")
            tensors = self._emit(call, label, path.rpartition("/")[0], len(node.outputs))
            self._tensors |= dict(zip(node.outputs, tensors, strict=True))
        for key, value in graph.outputs.items():
            self.result.output(key, self._tensor(value))

    def _unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._numbers[wanted] += 1
            name = f"{wanted}_{self._numbers[wanted] + 1}"
        self._taken.add(name)
        return name

    def _emit(
        self, call: GeCall, name: str = "", scope: str = "sizes", count: int = 1
    ) -> list[str]:
        node_type = find_operator(f"ge.{call.type}")
        assert node_type is not None
        defaults = {key: attribute.default for key, attribute in node_type.attributes.items()}
        values = {key: value for key, value in call.attributes.items() if value != defaults[key]}
        inputs, name = (
            list(map(self._tensor, call.operands)),
            self._unique(name or f"sizes/{call.type}"),
        )
        outputs = [self._unique(f"{name}:{index}") for index in range(count)]
        self.result.node(node_type.name, name, inputs, outputs, values, scope=scope)
        return outputs

    def _tensor(self, operand: Any) -> str:
        if isinstance(operand, np.ndarray):
            self.result.constant(name := self._unique("constant"), operand, False)
            return name
        if operand not in self._tensors:
            self._tensors[operand] = self._make(operand)
        return self._tensors[operand]

    def _make(self, operand: Any) -> str:
        if isinstance(operand, Weight):
            name = self._weights.get(operand) or self._unique("weight")
            self.result.constant(name, operand.array.copy(), operand.trainable)
            return name
        if isinstance(operand, Value):
            return self._tensor(operand.array)
        if isinstance(operand, tuple) and any(isinstance(size, Symbolic) for size in operand):
            return self._emit(GeCall("Pack", operand))[0]
        if isinstance(operand, tuple | int):
            return self._tensor(np.array(operand, np.int64))
        return self._size(operand)

    def _folded(self, operator: str, operands: Sequence[Any]) -> Any:
        return reduce(lambda a, b: _Made(self._emit(GeCall(operator, (a, b)))[0]), operands)

    def _size(self, size: Dim | Quotient | str | _Made) -> str:
        """A size that is known only at run time, computed from the shape of an input."""
        if isinstance(size, Quotient):
            return self._emit(GeCall("FloorDiv", (size.dividend, size.divisor)))[0]
        if isinstance(size, Symbolic):
            terms = [
                (*factors, *[scale] * (scale != 1 or not factors)) for factors, scale in size.terms
            ]
            return self._tensor(self._folded("Add", [self._folded("Mul", term) for term in terms]))
        if isinstance(size, _Made):
            return size.tensor
        value, axis = next(
            (value, axis)
            for value in self._graph.inputs.values()
            for axis, dim in enumerate(value.shape)
            if isinstance(dim, Symbolic) and dim.name == size
        )
        shape = _Made(self._emit(GeCall("Shape", (value,), {"dtype": "int64"}))[0])
        return self._emit(GeCall("GatherV2", (shape, axis, 0)))[0]

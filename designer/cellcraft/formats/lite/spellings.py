"""Each kernel operator that MindSpore Lite has: when it has it, and how it is written."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cellcraft.formats.lite.program import NHWC, Program, Ref, narrowed
from cellcraft.formats.lite.tables import ACTIVATIONS, ELEMENTWISE, REDUCTIONS, TO_NCHW
from cellcraft.formats.mindir.messages import TYPE_IDS
from cellcraft_kernel.graph import Node, TensorDesc, Value
from cellcraft_kernel.operators.indexing import END
from cellcraft_kernel.operators.shape import splice

FLOATS, NUMBERS, ANY = "f", "fi", "fib"
PADDED = 0
MOST_AXES = 6
PAD_MODES = ("constant", "reflect")


class Spelling(NamedTuple):
    write: Callable[..., Ref]
    """It takes the Program, the operator, the description of its result, and its inputs."""
    kinds: str = FLOATS
    """NumPy's letters for the dtypes that Lite's kernel takes as its last operand."""
    suits: Callable[..., bool] = lambda *_: True
    """From the operator and its inputs, whether Lite has this mode of it."""


def is_spelled(node: Node) -> bool:
    spelling = SPELLINGS.get(node.operator.name)
    dtypes = [narrowed(value.dtype) for value in (*node.inputs, *node.outputs)]
    return (
        spelling is not None
        and all(dtype.name in ("float32", "int32", "bool") for dtype in dtypes)
        and all(value.desc.rank <= MOST_AXES for value in (*node.inputs, *node.outputs))
        and dtypes[len(node.inputs) - 1].kind in spelling.kinds
        and spelling.suits(node.operator, *node.inputs)
    )


def _in_any_layout(
    to: Program, primitive: str, y: TensorDesc, *inputs: Value, **options: Any
) -> Ref:
    if to.prefers_images(*inputs):
        return to.on_images(primitive, y, *map(to.images, inputs), **options)
    return to.call(primitive, y, *map(to.plain, inputs), **options)


def _elementwise(to: Program, op: Any, y: TensorDesc, *inputs: Value) -> Ref:
    return _in_any_layout(to, op.name, y, *inputs)


def _activation(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    return _in_any_layout(
        to, "Activation", y, x,
        kind=ACTIVATIONS["Relu6" if op.name == "Clip" else op.name],
        alpha=op.attributes.get("alpha", 0), approximate=op.attributes.get("approximate") == "tanh",
    )  # fmt: skip


def _cast(to: Program, x: Ref, dtype: Any) -> Ref:
    wanted = narrowed(np.dtype(dtype))
    if wanted == narrowed(x.desc.dtype):
        return x
    return to.call("Cast", TensorDesc(x.desc.shape, wanted), x, to.hold([TYPE_IDS[wanted.name]]))


def _compared_with_zero(to: Program, primitive: str, x: Value) -> Ref:
    zero = to.hold(np.zeros((), x.dtype))
    return to.call(primitive, TensorDesc(x.shape, bool), to.plain(x), zero)


def _conversion(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    if y.dtype.kind == "b" and x.dtype.kind != "b":
        return to.call("Not", y, _compared_with_zero(to, "Equal", x))
    return _cast(to, to.plain(x), y.dtype)


def _sign(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    sides = [_cast(to, _compared_with_zero(to, each, x), y.dtype) for each in ("Greater", "Less")]
    return to.call("Sub", y, *sides)


def _pads(op: Any) -> dict[str, Any]:
    top, left, bottom, right = op.pads
    return {"pads": (top, bottom, left, right), "pad_mode": PADDED, "format": NHWC}


def _convolution(to: Program, op: Any, y: TensorDesc, x: Value, weight: Value, *bias: Value) -> Ref:
    more = {} if op.name == "Conv" else {"output_padding": (0, 0)}
    return to.on_images(
        op.name, y, to.images(x), to.images(weight), *map(to.plain, bias), kernel=weight.shape[2:],
        strides=op.strides, dilations=op.dilations, group=op.group, in_channels=x.shape[1],
        out_channels=y.shape[1], **_pads(op), **more,
    )  # fmt: skip


def _has_convolution(op: Any, x: Value, weight: Value, *bias: Value) -> bool:
    """Lite crashes on other groups, and is wrong where a window lies wholly in the padding."""
    if x.desc.rank != 4:
        return False
    if op.name == "ConvTranspose":
        return op.group == 1 and not any(op.output_padding)
    is_depthwise = op.group == x.shape[1] == weight.shape[0]
    spans = [
        (size - 1) * step + 1 for size, step in zip(weight.sizes[2:], op.dilations, strict=True)
    ]
    fits = all(pad < span for pad, span in zip(op.pads, spans * 2, strict=True))
    return fits and (op.group == 1 or is_depthwise)


def _pool(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    window = {"kernel": op.kernel_shape, "strides": op.strides}
    return to.on_images(op.name, y, to.images(x), **window, **_pads(op))


def _has_pool(op: Any, x: Value) -> bool:
    counts_padding = any(op.pads) and op.attributes.get("count_include_pad")
    is_plain = not (op.ceil_mode or counts_padding or max(op.window.dilations) > 1)
    return x.desc.rank == 4 and is_plain


def _product(to: Program, op: Any, y: TensorDesc, a: Value, b: Value, *addend: Value) -> Ref:
    def scaled(x: Ref, name: str) -> Ref:
        factor = op.attributes.get(name, 1)
        return (
            x if factor == 1 else to.call("Mul", x.desc, x, to.hold(np.array([factor], np.float32)))
        )

    turns = {f"transpose_{side}": op.attributes.get(f"trans{side.upper()}", 0) for side in "ab"}
    factors = to.plain(a), to.plain(b)
    if (
        addend
        and addend[0].has_array
        and addend[0].shape == y.shape[1:]
        and op.alpha == op.beta == 1
    ):
        return to.call("MatMul", y, *factors, to.plain(*addend), **turns)
    product = scaled(to.call("MatMul", y, *factors, **turns), "alpha")
    return to.call("Add", y, product, scaled(to.plain(*addend), "beta")) if addend else product


def _has_product(op: Any, a: Value, b: Value) -> bool:
    return a.desc.rank >= 2 and (
        b.desc.rank == 2 or (b.desc.rank > 2 and a.shape[:-2] == b.shape[:-2])
    )


def _layer_norm(to: Program, op: Any, y: TensorDesc, *inputs: Value) -> Ref:
    axis = op.axis % y.rank
    options = {"axis": axis, "weights_axis": axis, "epsilon": op.epsilon, "is_affine": True}
    return to.call("LayerNorm", y, *map(to.plain, inputs), **options)


def _reduction(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    axes = sorted(axis % x.desc.rank for axis in op.axes)
    options = {"keep_dims": op.keepdims, "mode": REDUCTIONS.index(op.name), "factor": 1}
    if not axes:
        return to.plain(x)
    if to.prefers_images(x) and (op.keepdims or axes == [2, 3]):
        call = to.on_images if op.keepdims else to.call
        return call("Reduce", y, to.images(x), to.hold([TO_NCHW[a] for a in axes]), **options)
    return to.call("Reduce", y, to.plain(x), to.hold(axes), **options)


def _position(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    axis = op.axis % x.desc.rank
    kept = TensorDesc(splice(x.shape, axis, 1), y.dtype)
    found = to.call(op.name, kept, to.plain(x), axis=axis, top_k=1, keep_dims=True)
    return found if op.keepdims else to.reshaped(found, y.shape)


def _softmax(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    axis = op.axis % y.rank
    return to.call(op.name, y, to.plain(x), axis=[axis] if op.name == "Softmax" else axis)


def _concat(to: Program, op: Any, y: TensorDesc, *parts: Value) -> Ref:
    axis = TO_NCHW[op.axis] if to.prefers_images(*parts) else op.axis % y.rank
    return _in_any_layout(to, "Concat", y, *parts, axis=axis)


def _slice(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    bounds: list[tuple[Any, ...]] = [(0, END, 1)] * x.desc.rank
    for axis, start, end, step in zip(op.axes, op.starts, op.ends, op.steps, strict=True):
        if all(isinstance(each, int) for each in (start, end, x.shape[axis])):
            start, end, _ = slice(start, end, step).indices(x.shape[axis])
        bounds[axis] = start, end, step
    to_end = sum(1 << axis for axis, (_, end, _) in enumerate(bounds) if end == END)
    bounds = [(start, 0 if end == END else end, step) for start, end, step in bounds]
    vectors = map(to.sizes, zip(*bounds, strict=True))
    return to.call("StridedSlice", y, to.plain(x), *vectors, end_mask=to_end)


def _pad(to: Program, op: Any, y: TensorDesc, x: Value) -> Ref:
    options = {"mode": PAD_MODES.index(op.mode), "value": op.constant_value}
    if to.prefers_images(x):
        first, channels, *sides = op.pairs
        pairs = to.hold(np.array([first, *sides, channels]))
        return to.on_images("Pad", y, to.images(x), pairs, **options)
    return to.call("Pad", y, to.plain(x), to.hold(np.array(op.pairs)), **options)


def _expanded(to: Program, x: Value, y: TensorDesc) -> Ref:
    if x.shape == y.shape:
        return to.plain(x)
    return to.call("BroadcastTo", TensorDesc(y.shape, x.dtype), to.plain(x), to.sizes(y.shape))


def _where(to: Program, op: Any, y: TensorDesc, *inputs: Value) -> Ref:
    """Lite's Where spreads a single number, and broadcasts nothing else."""
    condition, *sides = inputs
    operands = [to.plain(x) if x.shape == () else _expanded(to, x, y) for x in sides]
    return to.call("Where", y, _expanded(to, condition, y), *operands)


def _range(to: Program, op: Any, y: TensorDesc) -> Ref:
    return to.call("Range", y, *(to.sizes((each,)) for each in (op.start, op.limit, op.delta)))


_KINDS = dict.fromkeys(ELEMENTWISE, FLOATS) | dict.fromkeys(("And", "Or", "Not"), "b")
_KINDS |= dict.fromkeys(("Add", "Sub", "Mul", "Max", "Min", "Neg", "Abs", "Equal"), NUMBERS)
_KINDS |= dict.fromkeys(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), NUMBERS)
_CURVES = ("Relu", "Sigmoid", "Tanh", "Elu", "LeakyRelu", "Softplus", "HardSwish", "Gelu")

SPELLINGS: dict[str, Spelling] = {
    **{name: Spelling(_elementwise, kinds) for name, kinds in _KINDS.items()},
    **dict.fromkeys(_CURVES, Spelling(_activation)),
    **dict.fromkeys(REDUCTIONS, Spelling(_reduction, NUMBERS)),
    **dict.fromkeys(("MaxPool", "AveragePool"), Spelling(_pool, suits=_has_pool)),
    **dict.fromkeys(("ArgMax", "ArgMin"), Spelling(_position)),
    **dict.fromkeys(("Softmax", "LogSoftmax"), Spelling(_softmax)),
    **dict.fromkeys(("Conv", "ConvTranspose"), Spelling(_convolution, suits=_has_convolution)),
    "Cast": Spelling(_conversion, ANY),
    "Clip": Spelling(_activation, suits=lambda op, x: (op.min, op.max) == (0, 6)),
    "Concat": Spelling(_concat, ANY),
    "CumSum": Spelling(
        lambda to, op, y, x: to.call(
            "CumSum", y, to.plain(x), to.hold([op.axis % y.rank]), reverse=op.reverse
        ),
        NUMBERS,
    ),
    "Expand": Spelling(lambda to, op, y, x: _expanded(to, x, y), ANY),
    "Gather": Spelling(
        lambda to, op, y, x, places: to.call(
            "Gather", y, to.plain(x), to.plain(places), to.hold([op.axis % x.desc.rank])
        ),
        "i",
    ),
    "Gemm": Spelling(_product),
    "LayerNormalization": Spelling(_layer_norm),
    "MatMul": Spelling(_product, suits=_has_product),
    "Pad": Spelling(
        _pad,
        suits=lambda op, x: (
            op.mode in PAD_MODES and all(isinstance(size, int) and size >= 0 for size in op.pads)
        ),
    ),
    "Range": Spelling(_range, "i"),
    "Reshape": Spelling(lambda to, op, y, x: to.reshaped(to.plain(x), y.shape), ANY),
    "Sign": Spelling(_sign, NUMBERS),
    "Slice": Spelling(_slice, NUMBERS, lambda op, x: min(op.steps, default=1) > 0),
    "Transpose": Spelling(
        lambda to, op, y, x: to.call("Transpose", y, to.plain(x), to.hold(op.perm)), NUMBERS
    ),
    "Where": Spelling(_where, NUMBERS),
}

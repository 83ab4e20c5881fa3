"""Lite's operators as the ONNX ones that do the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cellcraft.formats.lite.context import CURVES, DTYPES, Lite
from cellcraft.formats.lite.tables import ELEMENTWISE, REDUCTIONS, TO_NCHW, TO_NHWC, Record
from cellcraft.formats.mindir.context import require
from cellcraft.formats.onnx.translation import Operand
from cellcraft_kernel.graph import Array
from cellcraft_kernel.operators.indexing import END

Result = tuple[str, bool]
"""A tensor, and whether it is turned to NCHW."""
Translate = Callable[..., Result]
"""It takes the design, the node's options, and the numbers of its inputs."""


def _padding(options: Record) -> dict[str, Any]:
    top, bottom, left, right = options.pads or (0, 0, 0, 0)
    modes: list[dict[str, Any]] = [
        {"pads": (top, left, bottom, right)},
        {"auto_pad": "SAME_UPPER"},
        {},
    ]
    return modes[int(options.pad_mode)]


def _conv(type: str) -> Translate:
    def translate(g: Lite, options: Record, x: int, filters: int, *bias: int) -> Result:
        more = {}
        if type == "ConvTranspose":
            require(options.group <= 1, "its groups are not read")
            more["output_padding"] = options.output_padding or (0, 0)
        y = g.emit(
            type, g.as_nchw(x), g.as_nchw(filters), *map(g.as_is, bias),
            strides=options.strides[-2:], dilations=options.dilations[-2:] or (1, 1),
            group=options.group or 1, **_padding(options), **more,
        )  # fmt: skip
        return g.activated(y, options.activation), True

    return translate


def _pool(type: str) -> Translate:
    def translate(g: Lite, options: Record, x: int) -> Result:
        if options.is_global:
            y = g.emit(f"Global{type}", g.as_nchw(x))
        else:
            y = g.emit(
                type, g.as_nchw(x), kernel_shape=options.kernel[-2:], strides=options.strides[-2:],
                ceil_mode=options.ceil_mode, **_padding(options),
            )  # fmt: skip
        return g.activated(y, options.activation), True

    return translate


def _activation(g: Lite, options: Record, index: int) -> Result:
    (x,), is_turned = g.alike((index,))
    curve = CURVES.get(options.kind)
    if curve in ("Elu", "LeakyRelu"):
        return g.emit(curve, x, alpha=options.alpha), is_turned
    if curve == "Gelu":
        return g.emit(curve, x, approximate="tanh" if options.approximate else "none"), is_turned
    return g.activated(x, options.kind), is_turned


def _elementwise(type: str) -> Translate:
    def translate(g: Lite, options: Record, *inputs: int) -> Result:
        require(options.has_defaults("base", "scale", "shift"), "its scaling is not read")
        operands, is_turned = g.alike(inputs)
        return g.activated(g.emit(type, *operands), getattr(options, "activation", 0)), is_turned

    return translate


def _matmul(g: Lite, options: Record, *inputs: int) -> Result:
    turn_a, turn_b = int(options.transpose_a), int(options.transpose_b)
    a, b, *bias = map(g.as_is, inputs)
    if all(g.rank(index) == 2 for index in inputs[:2]):
        y = g.emit("Gemm", a, b, *bias, transA=turn_a, transB=turn_b)
    else:
        equation = f"...{'ji' if turn_a else 'ij'},...{'kj' if turn_b else 'jk'}->...ik"
        y = (
            g.emit("Einsum", a, b, equation=equation)
            if turn_a or turn_b
            else g.emit("MatMul", a, b)
        )
        y = g.emit("Add", y, *bias) if bias else y
    return g.activated(y, options.activation), False


def _concat(g: Lite, options: Record, *inputs: int) -> Result:
    (parts, is_turned), axis = g.alike(inputs), options.axis
    return g.emit("Concat", *parts, axis=TO_NHWC[axis] if is_turned else axis), is_turned


def _reduce(g: Lite, options: Record, x: int, places: int) -> Result:
    is_plain = not options.to_end and options.factor in (0, 1) and options.mode < len(REDUCTIONS)
    require(is_plain, "this kind of reduction is not read")
    type, axes, keep = (
        REDUCTIONS[options.mode],
        g.values(places).ravel().tolist(),
        options.keep_dims,
    )
    if x in g.turned and (keep or sorted(axes) == [1, 2]):
        return g.emit(type, g.turned[x], [TO_NHWC[a] for a in axes], keepdims=int(keep)), keep
    return g.emit(type, g.as_is(x), axes, keepdims=int(keep)), False


def _transpose(g: Lite, options: Record, x: int, axes: int) -> Result:
    order = tuple(g.values(axes).tolist())
    if order == TO_NCHW:
        return g.as_nchw(x), False
    if order == TO_NHWC:
        return g.as_is(x), True
    return g.emit("Transpose", g.as_is(x), perm=order), False


def _position(type: str) -> Callable[..., str]:
    def translate(g: Lite, options: Record, x: int) -> str:
        require(options.top_k <= 1 and not options.gives_value, "only one position is read")
        found = g.emit(type, g.as_is(x), axis=options.axis, keepdims=int(options.keep_dims))
        return g.cast(found, np.int32)

    return translate


def _slice(g: Lite, options: Record, x: int, starts: int, ends: int, steps: int) -> str:
    def masked(index: int, mask: int, bounds: Array) -> Operand:
        given, is_open = g.sizes(index), np.array([mask >> axis & 1 for axis in axes], bool)
        if isinstance(given, str):
            return g.emit("Where", is_open, bounds, given) if mask else given
        return np.where(is_open, bounds, np.asarray(given))

    is_plain = options.has_defaults("ellipsis_mask", "new_axis_mask", "shrink_mask")
    require(is_plain, "masks that add or drop axes are not read")
    axes, is_forward = list(range(len(g.values(steps)))), g.values(steps) > 0
    first = masked(starts, options.begin_mask, np.where(is_forward, 0, END))
    last = masked(ends, options.end_mask, np.where(is_forward, END, -END))
    return g.emit("Slice", g.as_is(x), first, last, axes, g.sizes(steps))


def _pad(g: Lite, options: Record, x: int, pairs: int, *value: int) -> str:
    require(options.mode < 2, "symmetric padding is not read")
    fill = g.as_is(*value) if value else np.array(options.value, g.dtype(x))
    pads = g.values(pairs).reshape(-1, 2).T.ravel().tolist()
    return g.emit("Pad", g.as_is(x), pads, fill, mode=("constant", "reflect")[options.mode])


def _layer_norm(g: Lite, options: Record, *inputs: int) -> str:
    require(options.axis == options.weights_axis, "its weights have other axes than it")
    operands = map(g.as_is, inputs)
    return g.emit("LayerNormalization", *operands, axis=options.axis, epsilon=options.epsilon)


def _floor_division(g: Lite, options: Record, *inputs: int) -> str:
    a, b = map(g.as_is, inputs)
    if g.dtype(inputs[0]).kind == "f":
        return g.emit("Floor", g.emit("Div", a, b))
    return g.emit("Div", g.emit("Sub", a, g.emit("Mod", a, b)), b)


def _range(g: Lite, options: Record, *bounds: int) -> str:
    require(len(bounds) == 3 and g.dtype(bounds[0]).kind == "i", "only whole bounds are read")
    return g.cast(g.emit("Range", *(g.emit("Squeeze", g.sizes(each)) for each in bounds)), np.int32)


_AS_IS: dict[str, Callable[..., str]] = {
    "ArgMax": _position("ArgMax"),
    "ArgMin": _position("ArgMin"),
    "BroadcastTo": lambda g, options, x, *shape: g.emit(
        "Expand", g.as_is(x), g.sizes(*shape) if shape else [max(n, 1) for n in options.shape]
    ),
    "Cast": lambda g, _, x, code: g.cast(g.as_is(x), DTYPES[g.whole(code)]),
    "CumSum": lambda g, options, x, axis: g.emit(
        "CumSum",
        g.as_is(x),
        np.array(g.whole(axis)),
        exclusive=int(options.exclusive),
        reverse=int(options.reverse),
    ),
    "Flatten": lambda g, options, x: g.emit("Flatten", g.as_is(x), axis=options.axis),
    "FloorDiv": _floor_division,
    "Gather": lambda g, _, x, places, axis: g.emit(
        "Gather", g.as_is(x), g.as_is(places), axis=g.whole(axis)
    ),
    "LayerNorm": _layer_norm,
    "LogSoftmax": lambda g, options, x: g.emit("LogSoftmax", g.as_is(x), axis=options.axis),
    "Pad": _pad,
    "Range": _range,
    "Reshape": lambda g, _, x, shape: g.emit("Reshape", g.as_is(x), g.sizes(shape)),
    "Shape": lambda g, _, x: g.cast(g.emit("Shape", g.as_is(x)), np.int32),
    "Softmax": lambda g, options, x: g.emit("Softmax", g.as_is(x), axis=options.axis[0]),
    "Squeeze": lambda g, options, x: g.emit("Squeeze", g.as_is(x), options.axis or None),
    "StridedSlice": _slice,
    "Where": lambda g, _, *inputs: g.emit("Where", *map(g.as_is, inputs)),
}
"""The operators that read and give tensors in the file's layout."""


def _not_turned(translate: Callable[..., str]) -> Translate:
    return lambda *arguments: (translate(*arguments), False)


TRANSLATIONS: dict[str, Translate] = {
    **{type: _elementwise(type) for type in ELEMENTWISE},
    **{type: _pool(type) for type in ("AveragePool", "MaxPool")},
    **{type: _conv(type) for type in ("Conv", "ConvTranspose")},
    **{type: _not_turned(translate) for type, translate in _AS_IS.items()},
    "Activation": _activation,
    "Concat": _concat,
    "MatMul": _matmul,
    "Reduce": _reduce,
    "Transpose": _transpose,
}

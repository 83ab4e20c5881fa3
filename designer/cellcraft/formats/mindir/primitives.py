"""MindSpore's primitives in terms of ONNX's operators.

Each function takes the primitive's inputs, and then its attributes, of which there are often more
than matter. A tensor is its name or an array, and a tuple of anything is a tuple.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from onnx import helper

from cellcraft.formats.mindir.messages import BINARY, TYPE_IDS, UNARY
from cellcraft.formats.onnx.translation import Translation
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.operators.indexing import END

TAKE_A_BIAS = ("Conv2D", "Conv2DTranspose", "MatMul")
"""Their functions take the bias of a BiasAdd that follows as one more input."""


class Tensor(str):
    """A tensor's name, with the shape that the file notes for it. A size below 0 is not known."""

    shape: tuple[int, ...]

    def __new__(cls, name: str, shape: tuple[int, ...]) -> Self:
        tensor = super().__new__(cls, name)
        tensor.shape = shape
        return tensor


class Sizes(str):
    """The name of a vector that stands for a tuple of sizes, or for one size."""


class Context(Translation):
    def item(self, items: Any, index: int) -> Any:
        if isinstance(items, Sizes):
            return Sizes(self.emit("Gather", items, [index]))
        if not isinstance(items, tuple) or not -len(items) <= index < len(items):
            raise UnsupportedError(f"output {index} of the node before it is not computed")
        return items[index]

    def vector(self, sizes: Any) -> Any:
        if isinstance(sizes, str | np.ndarray):
            return sizes
        items = sizes if isinstance(sizes, tuple) else (sizes,)
        if all(isinstance(item, int) for item in items):
            return items
        return self.emit("Concat", *map(self.vector, items), axis=0)

    def like(self, number: Any, x: Any) -> Any:
        """A Python number, or a size, as a tensor of the dtype of `x`."""
        if isinstance(number, Sizes):
            return self.emit("CastLike", self.emit("Squeeze", number), x)
        if isinstance(number, int | float):
            wide = np.array(number, np.float32 if isinstance(number, float) else np.int64)
            return self.emit("CastLike", wide, x)
        return number


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UnsupportedError(otherwise)


def _nchw(format: Any) -> None:
    _require(format in (0, "NCHW"), "only the format NCHW is read")


def _pads(mode: Any, pads: tuple[int, ...] = (0, 0, 0, 0)) -> dict[str, Any]:
    if str(mode).lower() in ("same", "1"):
        return {"auto_pad": "SAME_UPPER"}
    top, bottom, left, right = pads
    return {"pads": (top, left, bottom, right)} if any(pads) else {}


def _conv(g: Context, x: Any, weight: Any, bias: Any = None, **options: Any) -> str:
    _nchw(options["format"])
    return g.emit(
        "Conv", x, weight, bias, kernel_shape=options["kernel_size"], group=options["group"],
        strides=options["stride"][-2:], dilations=options["dilation"][-2:],
        **_pads(options["pad_mode"], options["pad"]),
    )  # fmt: skip


def _conv_transpose(
    g: Context, x: Any, weight: Any, shape: Any, bias: Any = None, **options: Any
) -> str:
    _nchw(options["format"])
    kernel, strides, gaps = (options[key][-2:] for key in ("kernel_size", "stride", "dilation"))
    top, bottom, left, right = options["pad_list"]
    extras = [0, 0]
    for axis, margin in enumerate((top + bottom, left + right)):
        old, new = getattr(x, "shape", (-1,) * 4)[2 + axis], shape[2 + axis]
        if old > 0 and isinstance(new, int):
            reached = (old - 1) * strides[axis] + (kernel[axis] - 1) * gaps[axis] + 1 - margin
            extras[axis] = new - reached
    return g.emit(
        "ConvTranspose", x, weight, bias, kernel_shape=kernel, strides=strides, dilations=gaps,
        group=options["group"], pads=(top, left, bottom, right), output_padding=tuple(extras),
    )  # fmt: skip


def _bias_add(g: Context, x: Any, bias: Any, format: int, **_: Any) -> str:
    _nchw(format)
    _require(isinstance(x, Tensor), "the rank of its input is not noted")
    rank = len(x.shape)
    return g.emit("Add", x, g.emit("Reshape", bias, (-1, *[1] * (rank - 2))) if rank > 2 else bias)


def _round(g: Context, x: Any, decimals: int, **_: Any) -> str:
    _require(not decimals, "it keeps decimals")
    return g.emit("Round", x)


def _max_pool(g: Context, x: Any, **options: Any) -> str:
    _nchw(options["format"])
    window = {"kernel_shape": options["kernel_size"][-2:], "strides": options["strides"][-2:]}
    return g.emit("MaxPool", x, **window, **_pads(options["pad_mode"]))


def _max_pool_3d(g: Context, x: Any, **options: Any) -> tuple[str]:
    """What a padded MaxPool2d is made of."""
    window = {"kernel_shape": options["ksize"], "strides": options["strides"]}
    window |= {"pads": options["pads"] * 2, "dilations": options["dilation"]}
    return (g.emit("MaxPool", x, **window, ceil_mode=int(options["ceil_mode"])),)


def _average_pool(g: Context, x: Any, kernel: Any, strides: Any, mode: int, format: int) -> str:
    _nchw(format)
    return g.emit("AveragePool", x, kernel_shape=kernel[-2:], strides=strides[-2:], **_pads(mode))


def _adaptive_pool(g: Context, x: Any, *, output_size: Any, **_: Any) -> str:
    _require(output_size == (1, 1), "only an output of 1×1 is read")
    return g.emit("ReduceMean", x, (-2, -1))


def _batch_norm(g: Context, *inputs: Any, **_: Any) -> tuple[str]:
    *tensors, is_training, epsilon, share, format = inputs
    _nchw(format)
    _require(not is_training, "it was exported in training mode")
    return (g.emit("BatchNormalization", *tensors, epsilon=epsilon, momentum=round(1 - share, 6)),)


def _layer_norm(g: Context, *inputs: Any, **_: Any) -> tuple[str]:
    *tensors, axis, _parameter_axis, epsilon = inputs
    return (g.emit("LayerNormalization", *tensors, axis=axis, epsilon=epsilon),)


def _lstm(g: Context, x: Any, hidden: Any, cell: Any, flat: Any, **options: Any) -> tuple[str, ...]:
    """Its weights are one vector, with the gates in the order input, forget, cell, output."""
    plain = options["num_layers"] == 1 and not (options["bidirectional"] or options["proj_size"])
    _require(plain, "only one layer in one direction is read")
    size, features = options["hidden_size"], options["input_size"]
    flat, start = g.emit("Reshape", flat, (-1,)), 0
    parts: list[str] = []
    for width in (features, size, 1)[: 2 + options["has_bias"]]:
        part = g.emit("Slice", flat, (start,), (start := start + 4 * size * width,))
        gates = g.emit("Gather", g.emit("Reshape", part, (4, -1)), (0, 3, 1, 2))
        parts.append(g.emit("Reshape", gates, (1, 4 * size, width)[: 2 + (len(parts) < 2)]))
    bias = g.emit("Pad", parts[2], (0, 0, 0, 4 * size)) if options["has_bias"] else None
    y, *states = g.emit_several(
        3, "LSTM", x, *parts[:2], bias, None, hidden, cell, hidden_size=size
    )
    return g.emit("Squeeze", y, (1,)), *states


def _batch_matmul(g: Context, a: Any, b: Any, turn_a: bool, turn_b: bool, **_: Any) -> str:
    if turn_a or turn_b:
        equation = f"...{'ji' if turn_a else 'ij'},...{'kj' if turn_b else 'jk'}->...ik"
        return g.emit("Einsum", a, b, equation=equation)
    return g.emit("MatMul", a, b)


def _strided_slice(g: Context, x: Any, starts: Any, ends: Any, steps: Any, *masks: int) -> str:
    from_start, to_end, ellipsis, new_axes, dropped = masks
    _require(not new_axes, "adding axes while slicing is not read")
    count, bounds = len(steps), []
    for place, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True)):
        far = END if step > 0 else -END
        if dropped >> place & 1:
            end, step = start + 1 or END, 1
        else:
            start = -far if from_start >> place & 1 else start
            end = far if to_end >> place & 1 else end
        axis = place - count if ellipsis and ellipsis < 1 << place else place
        if not ellipsis >> place & 1 and (start, end, step) != (-END, END, 1):
            bounds.append((0 if start == -END else start, end, axis, step, dropped >> place & 1))
    if not bounds:
        return str(x)
    *columns, _ = zip(*bounds, strict=True)
    y = g.emit("Slice", x, *map(g.vector, columns))
    gone = tuple(axis for _, _, axis, _, is_dropped in bounds if is_dropped)
    return g.emit("Squeeze", y, gone) if gone else y


def _pad(g: Context, x: Any, pairs: Any, mode: str = "constant") -> str:
    before, after = np.asarray(pairs, np.int64).T.tolist()
    _require(mode in ("constant", "reflect"), f"its mode {mode} is not read")
    return g.emit("Pad", x, (*before, *after), mode=mode)


def _pad_from_the_end(g: Context, x: Any, pads: Any, fill: Any = None, **options: Any) -> str:
    _require(options.get("paddings_contiguous", True), "its paddings are not in pairs")
    mode = {"circular": "wrap"}.get(options["mode"], options["mode"])
    axes = tuple(range(-1, -len(pads) // 2 - 1, -1))
    return g.emit("Pad", x, (*pads[::2], *pads[1::2]), fill, axes, mode=mode)


def _resize(mode: str) -> Callable[..., str]:
    def translate(g: Context, x: Any, sizes: Any, corners: bool, centres: bool, **_: Any) -> str:
        placing = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        return g.emit(
            "Resize", x, None, None, g.vector(sizes), axes=(2, 3), mode=mode,
            coordinate_transformation_mode=placing,
            nearest_mode="round_prefer_ceil" if corners or centres else "floor",
        )  # fmt: skip

    return translate


def _cast(g: Context, x: Any, type_id: int, **_: Any) -> str:
    names = {number: name for name, number in TYPE_IDS.items()}
    _require(type_id in names, "it casts to a type that the kernel does not have")
    return g.emit("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(names[type_id])))


def _broadcast(g: Context, x: Any, shape: Any, **_: Any) -> str:
    sizes = tuple(1 if n == -1 else n for n in shape) if isinstance(shape, tuple) else shape
    return g.emit("Expand", x, g.vector(sizes))


def _gather(g: Context, x: Any, places: Any, axis: int, batch_dims: int, **_: Any) -> str:
    _require(not batch_dims, "batch_dims is not read")
    return g.emit("Gather", x, places, axis=axis)


def _softmax(g: Context, x: Any, axes: Any, **_: Any) -> str:
    _require(len(axes) == 1, "only one axis is read")
    return g.emit("Softmax", x, axis=axes[0])


def _split(g: Context, x: Any, axis: int, count: int, **_: Any) -> tuple[str, ...]:
    _require(count <= 4096, "it has too many parts")
    return tuple(g.emit_several(count, "Split", x, axis=axis, num_outputs=count))


def _stack(g: Context, parts: Any, *, axis: int, **_: Any) -> str:
    return g.emit("Concat", *[g.emit("Unsqueeze", x, (axis,)) for x in parts], axis=axis)


def _unary(type: str, **attributes: Any) -> Callable[..., str]:
    return lambda g, x, **_: g.emit(type, x, **attributes)


def _binary(type: str) -> Callable[..., str]:
    return lambda g, a, b, **_: g.emit(type, g.like(a, b), g.like(b, a))


def _reduction(type: str) -> Callable[..., str]:
    def translate(g: Context, x: Any, axes: Any, keep: bool, skip: bool = False, **_: Any) -> str:
        if skip and not axes:
            return str(x)
        return g.emit(type, x, None if axes in ((), None) else g.vector(axes), keepdims=int(keep))

    return translate


def _position(type: str) -> Callable[..., str]:
    return lambda g, x, axis, to, **_: _cast(g, g.emit(type, x, axis=axis, keepdims=0), to)


def _on_sizes(type: str) -> Callable[..., str]:
    return lambda g, a, b, **_: Sizes(g.emit(type, g.vector(a), g.vector(b)))


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: _unary(type) for type, name in UNARY.items()},
    **{name: _binary(type) for type, name in BINARY.items()},
    **{f"Reduce{k}": _reduction(f"Reduce{k}") for k in ("Sum", "Mean", "Max", "Min", "Prod")},
    **dict.fromkeys(("Load", "Depend", "Identity", "StopGradient"), lambda g, x, *_, **__: x),
    **dict.fromkeys(("MakeTuple", "MakeList", "make_list"), lambda g, *items, **_: items),
    **dict.fromkeys(("Div", "TruncateDiv"), _binary("Div")),
    "UpdateState": lambda g, *_, **__: None,
    "TupleGetItem": lambda g, items, index, **_: g.item(items, index),
    "Shape": lambda g, x, **_: Sizes(g.emit("Shape", x)),
    "ScalarAdd": _on_sizes("Add"),
    "ScalarSub": _on_sizes("Sub"),
    "ScalarMul": _on_sizes("Mul"),
    "ScalarFloorDiv": _on_sizes("Div"),
    "Muls": _binary("Mul"),
    "EqScalar": _binary("Equal"),
    "NotEqual": lambda g, a, b, **_: g.emit("Not", _binary("Equal")(g, a, b)),
    "Square": lambda g, x, **_: g.emit("Mul", x, x),
    "Rsqrt": lambda g, x, **_: g.emit("Reciprocal", g.emit("Sqrt", x)),
    "Round": _round,
    "SiLU": lambda g, x, **_: g.emit("Mul", x, g.emit("Sigmoid", x)),
    "GeLU": _unary("Gelu", approximate="tanh"),
    "HSigmoid": _unary("HardSigmoid", alpha=1 / 6),
    "Flatten": _unary("Flatten"),
    "ReLU6": lambda g, x, **_: g.emit("Clip", x, np.float32(0), np.float32(6)),
    "ClampScalar": lambda g, x, *ends, **_: g.emit("Clip", x, *[g.like(n, x) for n in ends]),
    "Elu": lambda g, x, alpha, **_: g.emit("Elu", x, alpha=alpha),
    "PReLU": lambda g, x, slope, **_: g.emit(
        "PRelu", x, g.emit("Reshape", slope, (-1, *[1] * (len(x.shape) - 2)))
    ),
    "Softmax": _softmax,
    "LogSoftmax": lambda g, x, axis, **_: g.emit("LogSoftmax", x, axis=axis),
    "Argmax": _position("ArgMax"),
    "Argmin": _position("ArgMin"),
    "CumSum": lambda g, x, axis, exclusive, reverse, **_: g.emit(
        "CumSum", x, np.int64(axis), exclusive=int(exclusive), reverse=int(reverse)
    ),
    "Select": lambda g, *inputs, **_: g.emit("Where", *inputs),
    "Cast": _cast,
    "Conv2D": _conv,
    "Conv2DTranspose": _conv_transpose,
    "BiasAdd": _bias_add,
    "MatMul": lambda g, a, b, turn_a, turn_b, bias=None, **_: g.emit(
        "Gemm", a, b, bias, transA=int(turn_a), transB=int(turn_b)
    ),
    "BatchMatMul": _batch_matmul,
    "MaxPool": _max_pool,
    "MaxPool3DWithArgmax": _max_pool_3d,
    "AvgPool": lambda g, *inputs, **_: _average_pool(g, *inputs),
    "AdaptiveAvgPool2D": _adaptive_pool,
    "BatchNorm": _batch_norm,
    "LayerNorm": _layer_norm,
    "LSTM": _lstm,
    "Reshape": lambda g, x, shape, **_: g.emit("Reshape", x, g.vector(shape)),
    "Transpose": lambda g, x, order, **_: g.emit("Transpose", x, perm=order),
    "ExpandDims": lambda g, x, axis, **_: g.emit("Unsqueeze", x, (axis,)),
    "Squeeze": lambda g, x, axes, **_: g.emit("Squeeze", x, axes or None),
    "Concat": lambda g, parts, axis, **_: g.emit("Concat", *parts, axis=axis),
    "Stack": _stack,
    "Split": _split,
    "Tile": lambda g, x, times, **_: g.emit("Tile", x, g.vector(times)),
    "BroadcastTo": _broadcast,
    "StridedSlice": lambda g, *inputs, **_: _strided_slice(g, *inputs),
    "Gather": _gather,
    "GatherD": lambda g, x, axis, places, **_: g.emit("GatherElements", x, places, axis=axis),
    "GatherNd": lambda g, x, places, **_: g.emit("GatherND", x, places),
    "Range": lambda g, *bounds, **_: g.emit(
        "Range", *[g.emit("Squeeze", g.vector(bound)) for bound in bounds[:3]]
    ),
    "Pad": lambda g, x, *, paddings, **_: _pad(g, x, paddings),
    "MirrorPad": lambda g, x, pairs, *, mode, **_: _pad(g, x, pairs, mode.lower()),
    "PadV3": _pad_from_the_end,
    "ResizeNearestNeighborV2": _resize("nearest"),
    "ResizeBilinearV2": _resize("linear"),
}

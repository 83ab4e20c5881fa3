"""MindSpore's primitives in terms of ONNX's operators.

Each function takes the primitive's inputs, and then its attributes, of which there are often more
than matter. A tensor is its name or an array, and a tuple of anything is a tuple.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from cellcraft.formats.mindir.context import MindirTranslation, Sizes, require
from cellcraft.formats.mindir.layers import LAYERS
from cellcraft.formats.mindir.messages import BINARY, TYPE_IDS, UNARY
from cellcraft_kernel.operators.indexing import END


def _round(g: MindirTranslation, x: Any, decimals: int, **_: Any) -> str:
    require(not decimals, "it keeps decimals")
    return g.emit("Round", x)


def _strided_slice(
    g: MindirTranslation, x: Any, starts: Any, ends: Any, steps: Any, *masks: int
) -> str:
    from_start, to_end, ellipsis, new_axes, dropped = masks
    require(not new_axes, "adding axes while slicing is not read")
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


def _pad(g: MindirTranslation, x: Any, pairs: Any, mode: str = "constant") -> str:
    before, after = np.asarray(pairs, np.int64).T.tolist()
    require(mode in ("constant", "reflect"), f"its mode {mode} is not read")
    return g.emit("Pad", x, (*before, *after), mode=mode)


def _pad_from_the_end(
    g: MindirTranslation, x: Any, pads: Any, fill: Any = None, **options: Any
) -> str:
    require(options.get("paddings_contiguous", True), "its paddings are not in pairs")
    mode = {"circular": "wrap"}.get(options["mode"], options["mode"])
    axes = tuple(range(-1, -len(pads) // 2 - 1, -1))
    return g.emit("Pad", x, (*pads[::2], *pads[1::2]), fill, axes, mode=mode)


def _resize(mode: str) -> Callable[..., str]:
    def translate(
        g: MindirTranslation, x: Any, sizes: Any, corners: bool, centres: bool, **_: Any
    ) -> str:
        placing = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        return g.emit(
            "Resize", x, None, None, g.vector(sizes), axes=(2, 3), mode=mode,
            coordinate_transformation_mode=placing,
            nearest_mode="round_prefer_ceil" if corners or centres else "floor",
        )  # fmt: skip

    return translate


def _cast(g: MindirTranslation, x: Any, type_id: int, **_: Any) -> str:
    names = {number: name for name, number in TYPE_IDS.items()}
    require(type_id in names, "it casts to a type that the kernel does not have")
    return g.emit("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(names[type_id])))


def _broadcast(g: MindirTranslation, x: Any, shape: Any, **_: Any) -> str:
    sizes = tuple(1 if n == -1 else n for n in shape) if isinstance(shape, tuple) else shape
    return g.emit("Expand", x, g.vector(sizes))


def _gather(g: MindirTranslation, x: Any, places: Any, axis: int, batch_dims: int, **_: Any) -> str:
    require(not batch_dims, "batch_dims is not read")
    return g.emit("Gather", x, places, axis=axis)


def _softmax(g: MindirTranslation, x: Any, axes: Any, **_: Any) -> str:
    require(len(axes) == 1, "only one axis is read")
    return g.emit("Softmax", x, axis=axes[0])


def _split(g: MindirTranslation, x: Any, axis: int, count: int, **_: Any) -> tuple[str, ...]:
    require(count <= 4096, "it has too many parts")
    return tuple(g.emit_several(count, "Split", x, axis=axis, num_outputs=count))


def _stack(g: MindirTranslation, parts: Any, *, axis: int, **_: Any) -> str:
    return g.emit("Concat", *[g.emit("Unsqueeze", x, (axis,)) for x in parts], axis=axis)


def _unstack(g: MindirTranslation, x: Any, *, axis: int, num: int, **_: Any) -> tuple[str, ...]:
    return tuple(g.emit("Squeeze", part, (axis,)) for part in _split(g, x, axis, num))


def _flip(g: MindirTranslation, x: Any, axes: tuple[int, ...], **_: Any) -> str:
    return g.emit("Slice", x, (-1,) * len(axes), (-END,) * len(axes), axes, (-1,) * len(axes))


def _floor_divide(g: MindirTranslation, a: Any, b: Any, **_: Any) -> str:
    a, b = g.alike(a, b)
    wide = [g.emit("Cast", x, to=TensorProto.DOUBLE) for x in (a, b)]
    return g.emit("CastLike", g.emit("Floor", g.emit("Div", *wide)), a)


def _top(g: MindirTranslation, x: Any, count: int, **_: Any) -> tuple[str, str]:
    values, places = g.emit_several(2, "TopK", x, (count,))
    return values, g.emit("Cast", places, to=TensorProto.INT32)


def _extreme(kind: str) -> Callable[..., tuple[str, str]]:
    return lambda g, x, axis, keep, **_: (
        g.emit(f"Arg{kind}", x, axis=axis, keepdims=int(keep)),
        g.emit(f"Reduce{kind}", x, (axis,), keepdims=int(keep)),
    )


def _triangle(upper: int) -> Callable[..., str]:
    return lambda g, x, diagonal=0, **_: g.emit("Trilu", x, np.int64(diagonal), upper=upper)


def _total(type: str) -> Callable[..., str]:
    def translate(
        g: MindirTranslation, x: Any, axes: Any, keep: bool, type_id: Any, **_: Any
    ) -> str:
        return _reduction(type)(g, x if type_id is None else _cast(g, x, type_id), axes, keep)

    return translate


def _unary(type: str, **attributes: Any) -> Callable[..., str]:
    return lambda g, x, **_: g.emit(type, x, **attributes)


def _binary(type: str) -> Callable[..., str]:
    return lambda g, a, b, **_: g.emit(type, *g.alike(a, b))


def _reduction(type: str) -> Callable[..., str]:
    def translate(
        g: MindirTranslation, x: Any, axes: Any, keep: bool, skip: bool = False, **_: Any
    ) -> str:
        if skip and not axes:
            return str(x)
        return g.emit(type, x, None if axes in ((), None) else g.vector(axes), keepdims=int(keep))

    return translate


def _position(type: str) -> Callable[..., str]:
    return lambda g, x, axis, to, **_: _cast(g, g.emit(type, x, axis=axis, keepdims=0), to)


def _on_sizes(type: str) -> Callable[..., str]:
    return lambda g, a, b, **_: Sizes(g.emit(type, g.vector(a), g.vector(b)))


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **LAYERS,
    **{name: _unary(type) for type, name in UNARY.items()},
    **{name: _binary(type) for type, name in BINARY.items()},
    **{f"Reduce{k}": _reduction(f"Reduce{k}") for k in ("Sum", "Mean", "Max", "Min", "Prod")},
    **dict.fromkeys(("Load", "Depend", "Identity", "StopGradient"), lambda g, x, *_, **__: x),
    **dict.fromkeys(("MakeTuple", "MakeList", "make_list"), lambda g, *items, **_: items),
    **dict.fromkeys(("Div", "TruncateDiv"), _binary("Div")),
    **{name: _unary(name) for name in ("Mish", "Softsign")},
    "SeLU": _unary("Selu"),
    "FloorDiv": _floor_divide,
    "SumExt": _total("ReduceSum"),
    "MaskedFill": lambda g, x, mask, fill, **_: g.emit("Where", mask, g.like(fill, x), x),
    "ArgMaxWithValue": _extreme("Max"),
    "ArgMinWithValue": _extreme("Min"),
    "TopK": _top,
    "Tril": _triangle(upper=0),
    "Triu": _triangle(upper=1),
    "ReverseV2": _flip,
    "Unstack": _unstack,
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

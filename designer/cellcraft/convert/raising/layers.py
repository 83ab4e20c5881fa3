"""The patterns of layers that hold a matrix, slide a window, or change a shape."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cellcraft import nn, ops
from cellcraft.convert.raising.matching import (
    Either,
    Made,
    Match,
    Op,
    Pattern,
    Rule,
    lies_along,
    perhaps_reshaped,
    reduced_axes,
)
from cellcraft.ops.tensor import Tensor
from cellcraft.ops.windows import window
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Array, Builder, Shape, Value, product
from cellcraft_kernel.operators.shape import splice

START = "he_uniform"
"""What a raised layer's new weights start from when it is resized or reset, as a drawn one's do."""
WINDOWED: dict[str, tuple[Any, ...]] = {
    "Conv": (nn.Conv1d, nn.Conv2d, nn.Conv3d),
    "ConvTranspose": (nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose),
    "MaxPool": (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d),
    "AveragePool": (nn.AvgPool1d, nn.AvgPool2d, nn.AvgPool3d),
}


def short(pair: Sequence[Any]) -> Any:
    return pair[0] if len(set(pair)) == 1 else tuple(pair)


def _biased(*operators: str, x: Pattern = "x") -> Either:
    """A product whose bias is its third input, is added afterwards, or is missing."""
    bare = Either(*(Op(name, x, "weight", named="main") for name in operators))
    fused = (Op(name, x, "weight", "bias", named="main") for name in operators)
    return Either(Op("Add", bare, "bias"), bare, *fused)


def _with_weights(match: Match, layer: nn.Cell, arrange: Any = np.asarray) -> Made:
    match.fill(layer, "weight", match["weight"], arrange)
    if match.get("bias"):
        match.fill(layer, "bias", match["bias"])
    return Made(layer, [match["x"]])


def _dense(match: Match) -> Made | None:
    main, x, weight, bias = match["main"], match["x"], match["weight"], match.get("bias")
    options = main.operator.attributes
    is_plain = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
    if not (is_plain and match.holds("weight", "bias") and weight.desc.rank == 2 and x.shape):
        return None
    inputs, outputs = weight.sizes[::-1] if options.get("transB") else weight.sizes
    fits = x.shape[-1] == inputs and match.output.shape == (*x.shape[:-1], outputs)
    if not fits or x.dtype.kind != "f" or (bias and not lies_along(bias, -1, main.output)):
        return None
    layer = nn.Dense(inputs, outputs, START, has_bias=bool(bias), dtype=x.dtype.name)
    return _with_weights(match, layer, np.asarray if options.get("transB") else np.transpose)


def _embedding(match: Match) -> Made | None:
    table, ids = match["weight"], match["x"]
    is_lookup = match["main"].operator.axis == 0 and table.desc.rank == 2 and ids.shape
    if not (is_lookup and match.holds("weight") and table.dtype.kind == "f"):
        return None
    layer = nn.Embedding(table.sizes[0], table.sizes[1], dtype=table.dtype.name)
    match.fill(layer, "embedding_table", table)
    return Made(layer, [ids])


def _pads_of_same(operator: Any, x: Value, kernel: Sequence[int]) -> tuple[int, ...]:
    """What pad_mode "same" comes to, or nothing if that depends on a size that is not known."""
    extents = (kernel, operator.strides, operator.dilations or (1,) * len(kernel))
    try:
        return window(x.shape[2:], *extents, "same", 0).pads
    except CellcraftError:
        return ()


def convolution_padding(pads: Sequence[int]) -> dict[str, Any]:
    sides = short(
        [pads[axis + side] for axis in range(len(pads) // 2) for side in (0, len(pads) // 2)]
    )
    return {"pad_mode": "pad", "padding": sides} if any(pads) else {"pad_mode": "valid"}


def _convolution(match: Match) -> Made | None:
    main, x, weight, bias = match["main"], match["x"], match["weight"], match.get("bias")
    operator, rank = main.operator, x.desc.rank - 2
    is_added = bias and main is not match.nodes[0]
    if not match.holds("weight", "bias") or (is_added and not lies_along(bias, 1, main.output)):
        return None
    kernel, pads = weight.sizes[2:], operator.pads
    if extras := getattr(operator, "output_padding", ()):  # That is to cut less at the end.
        pads = (*pads[:rank], *(pad - more for pad, more in zip(pads[rank:], extras, strict=True)))
    padding, is_even = convolution_padding(pads), pads[:rank] == pads[rank:]
    may_be_same = operator.name == "Conv" and match.matcher.pads_unevenly
    if may_be_same and pads == _pads_of_same(operator, x, kernel):
        padding = {"pad_mode": "same"}
    elif rank > 3 or min(pads) < 0 or (rank == 1 and not is_even):
        return None
    layer = WINDOWED[operator.name][rank - 1](
        int(x.shape[1]), int(main.output.shape[1]), short(kernel), short(operator.strides),
        **padding, dilation=short(operator.dilations), group=operator.group, has_bias=bool(bias),
        weight_init=START, dtype=x.dtype.name,
    )  # fmt: skip
    return _with_weights(match, layer)


def _pool_paddings(operator: Any, x: Value) -> Iterator[dict[str, Any]]:
    """The settings of a layer with which its windows start where the operator's do."""
    rank, is_max = x.desc.rank - 2, operator.name == "MaxPool"
    before, after = operator.pads[:rank], operator.pads[rank:]
    spread = {"dilation": short(operator.dilations)} if max(operator.window.dilations) > 1 else {}
    counts_padding = not is_max and operator.count_include_pad
    if not (any(operator.pads) or spread or operator.ceil_mode):
        yield {}
    fits = all(2 * pad <= size for pad, size in zip(before, operator.kernel_shape, strict=True))
    if fits and (is_max or not spread):
        padded = {"pad_mode": "pad", "padding": short(before), **spread}
        padded |= {} if is_max else {"count_include_pad": counts_padding}
        if before == after or not counts_padding:
            yield from (padded | {"ceil_mode": flag} for flag in (operator.ceil_mode, True))
    same = _pads_of_same(operator, x, operator.kernel_shape)
    if not (spread or counts_padding) and before == same[:rank]:
        yield {"pad_mode": "same"}


def _shape_after(layer: nn.Cell, x: Value) -> Shape:
    with Builder():
        shape: Shape = layer(Tensor.wrap(Value(x.desc))).shape
    return shape


def _pool(match: Match) -> Made | None:
    operator, x = match["main"].operator, match["x"]
    for options in _pool_paddings(operator, x) if x.desc.rank <= 5 else ():
        kind = WINDOWED[operator.name][x.desc.rank - 3]
        layer = kind(short(operator.kernel_shape), short(operator.strides), **options)
        if _shape_after(layer, x) == match.output.shape:
            return Made(layer, [x])
    return None


def _global_pool(match: Match) -> Made | None:
    operator, x = match["main"].operator, match["x"]
    is_whole = x.desc.rank == 4 and sorted(axis % 4 for axis in operator.axes) == [2, 3]
    return Made(nn.AdaptiveAvgPool2d(1), [x]) if is_whole and operator.keepdims else None


def _recurrent(match: Match) -> Made | None:
    main, stored = match["main"], match.stored
    operator, (x, w, r, bias, *states) = main.operator.recurrence, main.inputs
    has_bias = stored.number(bias) != 0
    if not all(map(stored.holds, (w, r, bias)[: 2 + has_bias])):
        return None
    layer = (nn.LSTM if operator.name == "LSTM" else nn.GRU)(
        w.sizes[2], operator.hidden_size, 1, has_bias, main.operator.batch_first,
        bidirectional=w.shape[0] == 2, dtype=x.dtype.name,
    )  # fmt: skip
    parts = {"weight_ih": (w, 0, 1), "weight_hh": (r, 0, 1)}
    parts |= {"bias_ih": (bias, 0, 2), "bias_hh": (bias, 1, 2)} if has_bias else {}
    for side, suffix in enumerate(layer.suffixes):
        for name, (value, half, halves) in parts.items():

            def gates(
                array: Array, at: tuple[int, int] = (side, half), count: int = halves
            ) -> Array:
                own: Array = array.reshape(len(array), count, operator.gates, -1)[at]
                return own[np.argsort(layer.gate_order)]

            match.fill(layer, f"{name}_l0{suffix}", value, gates)

    def apply(sequences: Tensor, *first: Tensor) -> Any:
        return layer(sequences, *([first] if len(first) > 1 else first))

    return Made(apply, [x, *([] if all(stored.number(s) == 0 for s in states) else states)])


def _one_place(match: Match) -> Made | None:
    """A slice of one element, whose axis is then dropped, is an index."""
    operator, x = match["main"].operator, match["x"]
    if len(operator.axes) != 1 or not isinstance(start := operator.starts[0], int):
        return None
    axis = operator.axes[0] % x.desc.rank
    if match["main"].output.shape[axis] != 1 or match.output.shape != splice(x.shape, axis):
        return None
    is_inside = not isinstance(size := x.shape[axis], int) or -size <= start < size
    return Made(lambda given: given[(*[slice(None)] * axis, start)], [x]) if is_inside else None


def _flatten(match: Match) -> Made | None:
    shape = match["x"].shape
    is_flat = len(shape) > 2 and match.output.shape == (shape[0], product(shape[1:]))
    return (
        Made(nn.Flatten(), [match["x"]]) if is_flat and shape[:1] in match.matcher.batches else None
    )


def _pixel_shuffle(match: Match) -> Made | None:
    x, order, parts = match["x"], match["main"].operator.perm, match["main"].inputs[0].shape
    if order == (0, 3, 4, 1, 5, 2) and parts[3] == 1:  # TensorFlow's order, for one channel.
        order, parts = (0, 1, 4, 2, 5, 3), (parts[0], 1, *parts[1:3], *parts[4:])
    if order != (0, 1, 4, 2, 5, 3) or x.desc.rank != 4 or not isinstance(parts[2], int):
        return None
    batch, channels, factor = parts[:3]
    shuffled = (batch, channels, x.shape[2] * factor, x.shape[3] * factor)
    fits = parts[3:] == (factor, *x.shape[2:]) and x.shape[0] == batch
    return Made(nn.PixelShuffle(factor), [x]) if fits and match.output.shape == shuffled else None


def _upsample(match: Match) -> Made | None:
    operator, x = match["main"].operator, match["x"]
    if x.desc.rank != 4 or operator.scale or operator.antialias:
        return None
    sizes = dict(enumerate(x.shape)) | dict(zip(operator.axes, operator.sizes, strict=True))
    if (sizes[0], sizes[1]) != x.shape[:2]:
        return None
    factor = next((k for k in range(2, 33) if all(sizes[a] == k * x.shape[a] for a in (2, 3))), 0)
    placing, rounding = operator.coordinate_transformation_mode, operator.nearest_mode
    is_repeat = factor and "half_pixel" in placing and rounding.startswith("round")
    options: dict[str, Any]
    if operator.mode == "linear" and placing in ("half_pixel", "align_corners"):
        options = {"mode": "bilinear", "align_corners": placing == "align_corners"}
    elif operator.mode == "nearest" and (
        (placing, rounding) == ("asymmetric", "floor") or is_repeat
    ):
        options = {"mode": "nearest"}
    else:
        return None
    if factor:
        layer = nn.Upsample(scale_factor=float(factor), recompute_scale_factor=True, **options)
        return Made(layer, [x])
    return Made(lambda images: ops.interpolate(images, (sizes[2], sizes[3]), **options), [x])


def _softmax(match: Match) -> Made:
    operator, x = match["main"].operator, match["x"]
    axis = -1 if operator.axis == x.desc.rank - 1 else operator.axis
    return Made((nn.Softmax if operator.name == "Softmax" else nn.LogSoftmax)(axis), [x])


def _spelled_softmax(match: Match) -> Made | None:
    axes = reduced_axes(match, "ReduceSum", "ReduceMax")
    floor = match.stored.number(match["floor"]) if match.get("floor") else -np.inf
    if len(axes) != 1 or floor is None or floor > -1e30:
        return None
    return Made(nn.Softmax(-1 if axes[0] == match["x"].desc.rank - 1 else axes[0]), [match["x"]])


def _slopes(match: Match) -> Made | None:
    x, slopes = match["x"], match["slopes"]
    count = product(slopes.shape)
    is_by_channel = count == 1 or (x.desc.rank > 1 and lies_along(slopes, 1, x))
    if not (match.holds("slopes") and is_by_channel and x.dtype == "float32" and x.desc.rank > 1):
        return None
    match.fill(layer := nn.PReLU(int(count)), "w", slopes)
    return Made(layer, [x])


def _main(*operators: str) -> Either:
    return Either(*(Op(name, "x", named="main") for name in operators))


_PRODUCTS = ("Gemm", "MatMul")
_ON_ROWS = Either(*(Op(name, Op("Reshape", "x"), "weight", named="main") for name in _PRODUCTS))
_TWICE_THE_NEGATIVE = Op("Sub", "x", Op("Abs", "x"))
_LARGEST = Either(Op("ReduceMax", "x"), Op("Max", "floor", Op("ReduceMax", "x")))
_POWERS = Op("Exp", Either(Op("Sub", "x", perhaps_reshaped(_LARGEST)), "x"))
RULES = [
    Rule(Op("Add", Op("Reshape", _ON_ROWS), "bias"), _dense),
    Rule(Op("Reshape", _biased(*_PRODUCTS, x=Op("Reshape", "x"))), _dense),
    Rule(_biased(*_PRODUCTS), _dense),
    Rule(_biased("Conv", "ConvTranspose"), _convolution),
    Rule(Op("Gather", "weight", "x", named="main"), _embedding),
    Rule(_main("MaxPool", "AveragePool"), _pool),
    Rule(_main("ReduceMean"), _global_pool),
    Rule(Op("Scanning", "x", "w", "r", "bias", "hidden", named="main"), _recurrent),
    Rule(Op("Scanning", "x", "w", "r", "bias", "hidden", "cell", named="main"), _recurrent),
    Rule(Op("Reshape", Op("Transpose", Op("Reshape", "x"), named="main")), _pixel_shuffle),
    Rule(Op("Reshape", _main("Slice")), _one_place),
    Rule(_main("Reshape"), _flatten),
    Rule(_main("Resize"), _upsample),
    Rule(_main("Softmax", "LogSoftmax"), _softmax),
    Rule(Op("Div", _POWERS, perhaps_reshaped(Op("ReduceSum", _POWERS))), _spelled_softmax),
    Rule(_main("Dropping"), lambda m: Made(nn.Dropout(p=m["main"].operator.ratio), [m["x"]])),
    Rule(Op("PRelu", "x", "slopes"), _slopes),
    Rule(
        Op("Add", Op("Relu", "x"), Op("Mul", Op("Mul", "slopes", _TWICE_THE_NEGATIVE), 0.5)),
        _slopes,
    ),
]

"""What the layers compute, as functions that take their weights as inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import (
    Choice,
    Either,
    Flag,
    Integer,
    Number,
    TupleOf,
    one_or,
    optional,
)
from cellcraft.ops.function import function
from cellcraft.ops.operands import floating, like, promoted, value_of
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft.ops.windows import (
    PAD_MODE,
    PAIR,
    Extent,
    adaptive_average,
    expect_images,
    window,
)
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Dim, constant, format_shape, product
from cellcraft_kernel.operators import dropout as kernel_dropout
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.indexing import END, Pad, Slice
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.normalization import LayerNormalization
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.resize import Resize
from cellcraft_kernel.operators.shape import Reshape, Transpose

wrap = Tensor.wrap

KERNEL = Attribute(PAIR, "The window's height and width.", palette=2, common=True)
STRIDE = Attribute(PAIR, "How far the window moves at each step.", common=True)
DILATION = Attribute(PAIR, "The distance between the window's cells.")
PADDING = Attribute(one_or(2, Integer(0)), "The cells added above and below, and at each side.")
CEIL_MODE = Attribute(Flag(), "Whether a last window may hang over the edge.")
COUNT_PADDING = Attribute(Flag(), "Whether padded cells count toward the average.")
OUTPUT_SIZE = Attribute(
    Either(Integer(1), TupleOf(optional(Integer(1)), 2)),
    "The output's height and width; 1 is global pooling.",
    palette=1,
    common=True,
)
UPSCALE = Attribute(Integer(1), "How many times height and width grow.", palette=2, common=True)
RESIZING = {
    "size": Attribute(
        optional(one_or(None, Integer(1, symbolic=True))), "The output's size.", common=True
    ),
    "scale_factor": Attribute(
        optional(one_or(None, Number(0))),
        "How many times the size grows, where no size is given.",
        palette=2.0,
        common=True,
    ),
    "mode": Attribute(
        Choice("nearest", "linear", "bilinear", "trilinear", "bicubic"),
        "How new values come from their neighbours.",
        common=True,
    ),
    "align_corners": Attribute(
        Choice(None, False, True), "Whether the centres of the corner cells stay in place."
    ),
    "recompute_scale_factor": Attribute(
        Choice(None, False, True), "Whether a scale may be adjusted to give a whole size."
    ),
}


@function("DenseFunction", "nn")
def dense(input: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    """Multiplies the last axis by a weight of out × in, and adds a bias."""
    w = floating(weight)
    x, addends = like(input, w), [] if bias is None else [like(bias, w)]
    if len(x.shape) == 2 or not x.shape:
        return wrap(Gemm(transB=True)(x, w, *addends))
    *leading, features = x.shape
    rows = Gemm(transB=True)(Reshape((product(leading), features))(x), w, *addends)
    return wrap(Reshape((*leading, rows.shape[1]))(rows))


@function("BiasAdd", "nn")
def bias_add(input_x: Operand, bias: Operand) -> Tensor:
    """Adds one number to each channel."""
    x, addend = promoted(input_x, bias)
    if len(x.shape) < 2 or addend.shape != x.shape[1:2]:
        raise ShapeError(
            f"expects one bias for each channel of {format_shape(x.shape)}, but got "
            f"{format_shape(addend.shape)}."
        )
    return wrap(x + Reshape((x.shape[1], *[1] * (len(x.shape) - 2)))(addend))


@function(
    "Conv2dFunction",
    "nn",
    stride=STRIDE,
    pad_mode=Attribute(
        PAD_MODE, "'same' keeps the size, 'valid' pads nothing, 'pad' uses padding."
    ),
    padding=replace(PADDING, kind=Either(PADDING.kind, TupleOf(Integer(0), 4))),
    dilation=DILATION,
    groups=Attribute(Integer(1), "The number of separate groups that the channels form."),
)
def conv2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Extent = 1,
    pad_mode: str = "valid",
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """Slides filters of out × in × height × width over images."""
    w = floating(weight)
    x, addends = like(input, w), [] if bias is None else [like(bias, w)]
    expect_images(x)
    if len(w.shape) != 4:
        raise ShapeError(f"expects a weight with four axes, but got {format_shape(w.shape)}.")
    _, *geometry = window(x.shape[2:], w.sizes[2:], stride, dilation, pad_mode, padding)
    strides, pads, dilations = geometry
    return wrap(Conv(strides, pads, dilations, groups)(x, w, *addends))


@function(
    "MaxPool2dFunction",
    "nn",
    kernel_size=KERNEL,
    stride=Attribute(optional(PAIR), "How far the window moves; None is its own size."),
    padding=PADDING,
    dilation=DILATION,
    return_indices=Attribute(Choice(False), "Only the maxima are returned."),
    ceil_mode=CEIL_MODE,
)
def max_pool2d(
    x: Operand,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest value under each position of a window."""
    geometry = window((), kernel_size, stride or kernel_size, dilation, "pad", padding)
    return wrap(MaxPool(*geometry, ceil_mode)(floating(x)))


@function(
    "AvgPool2dFunction",
    "nn",
    kernel_size=KERNEL,
    stride=replace(STRIDE, palette=2),
    padding=PADDING,
    ceil_mode=CEIL_MODE,
    count_include_pad=COUNT_PADDING,
)
def avg_pool2d(
    input_x: Operand,
    kernel_size: Extent = 1,
    stride: Extent = 1,
    padding: Extent = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean under each position of a window."""
    geometry = window((), kernel_size, stride, 1, "pad", padding)
    return wrap(AveragePool(*geometry, ceil_mode, count_include_pad)(floating(input_x)))


@function("AdaptiveAvgPool2dFunction", "nn", output_size=OUTPUT_SIZE)
def adaptive_avg_pool2d(input: Operand, output_size: int | Sequence[int | None]) -> Tensor:
    """Averages images down to a given size."""
    return wrap(adaptive_average(floating(input), output_size))


@function(
    "DropoutFunction",
    "nn",
    p=Attribute(Number(0, 1), "The share of the elements that is dropped.", common=True),
    training=Attribute(Flag(), "Whether it drops anything. It does not follow the Cell's mode."),
)
def dropout(input: Operand, p: float = 0.5, training: bool = True) -> Tensor:
    """Sets random elements to zero, and scales the others up to keep the mean."""
    return wrap(kernel_dropout.dropout(floating(input), p if training else 0))


@function(
    "LayerNormFunction",
    "nn",
    normalized_shape=Attribute(one_or(None, Integer(1)), "The last sizes.", palette=(1,)),
    eps=Attribute(Number(0), "Added to the variance, so that nothing is divided by zero."),
)
def layer_norm(
    input: Operand,
    normalized_shape: Extent,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes of each sample mean 0 and variance 1, then scales and shifts them."""
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    x = floating(input)
    gamma, beta = (
        Expand(shape)(constant(neutral, x.dtype)) if given is None else like(given, x)
        for given, neutral in ((weight, 1), (bias, 0))
    )
    return wrap(LayerNormalization(-len(shape), eps)(x, gamma, beta))


class Amounts(TupleOf):
    """It also reads MindSpore 1's form, a pair for each axis with the first axis first."""

    def parse(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, tuple | list) and all(np.shape(ends) == (2,) for ends in value):
            value = [amount for ends in reversed(value) for amount in ends]
        return super().parse(value)


@function(
    "PadFunction",
    "nn",
    padding=Attribute(
        Amounts(Integer()),
        "Before and after each axis, the last axis first. Negative amounts cut.",
        palette=(1, 1, 1, 1),
        common=True,
    ),
    mode=Attribute(
        Choice("constant", "reflect", "replicate", "circular"), "What fills the border."
    ),
    value=Attribute(optional(Number()), "The constant, if it is not zero."),
)
def pad(
    input_x: Operand, padding: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Adds a border along the last axes."""
    x = value_of(input_x)
    rank = len(x.shape)
    if len(padding) % 2 or len(padding) > 2 * rank:
        raise ShapeError(
            f"needs two amounts for each of up to {rank} axes, but its padding is {padding}."
        )
    if value and mode != "constant":
        raise InvalidValueError(f"would ignore value={value} in {mode} mode.")
    amounts = [*padding, *[0] * (2 * rank - len(padding))]
    before, after = amounts[-2::-2], amounts[::-2]
    kernel_mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    x = Pad(tuple(max(amount, 0) for amount in before + after), kernel_mode, value or 0.0)(x)
    if min(amounts, default=0) < 0:
        starts = tuple(max(-amount, 0) for amount in before)
        ends = tuple(amount if amount < 0 else END for amount in after)
        x = Slice(starts, ends, tuple(range(rank)), (1,) * rank)(x)
    return wrap(x)


def check_resizing(size: Any, scale_factor: Any, mode: str, align_corners: bool | None) -> None:
    if (size is None) == (scale_factor is None):
        raise InvalidValueError("needs either size or scale_factor. Set the other to None.")
    if mode == "nearest" and align_corners is not None:
        raise InvalidValueError("has no use for align_corners in nearest mode. Set it to None.")
    if mode == "bicubic" and not align_corners:
        raise InvalidValueError(
            "has bicubic only with align_corners=True, where MindSpore's curve is also PyTorch's. "
            "Set it, or use bilinear."
        )


def _scaled(size: Dim, scale: float, may_round: bool | None) -> Dim:
    if scale == int(scale):
        return size * int(scale)
    exact = int(size) * scale
    if exact != int(exact) and not may_round:
        raise ShapeError(
            f"cannot scale {size} by {scale} to a whole size. Set recompute_scale_factor to True."
        )
    return math.floor(exact)


@function("Interpolate", "nn", **RESIZING)  # type: ignore[arg-type]
def interpolate(
    input: Operand,
    size: Any = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resizes the axes after the batch and the channels."""
    check_resizing(size, scale_factor, mode, align_corners)
    x = value_of(input) if mode == "nearest" else floating(input)
    old = x.shape[2:]
    given: Any = scale_factor if size is None else size
    new = given if isinstance(given, tuple) else (given,) * len(old)
    needed = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(mode, len(new))
    if not old or not len(old) == len(new) == needed:
        raise ShapeError(
            f"cannot resize {format_shape(x.shape)} with {given} in {mode} mode: it expects a "
            f"batch, channels and {needed or 'some'} more axes."
        )
    if size is None:
        new = tuple(_scaled(*each, recompute_scale_factor) for each in zip(old, new, strict=True))
    axes = tuple(range(2, len(x.shape)))
    if mode == "nearest":
        return wrap(Resize(new, axes, "nearest", "asymmetric", "floor")(x))
    curve = "cubic" if mode == "bicubic" else "linear"
    return wrap(Resize(new, axes, curve, "align_corners" if align_corners else "half_pixel")(x))


@function("PixelShuffleFunction", "nn", upscale_factor=UPSCALE)
def pixel_shuffle(input: Operand, upscale_factor: int) -> Tensor:
    """Trades channels for height and width: each group of channels becomes a square of pixels."""
    x, factor = value_of(input), upscale_factor
    expect_images(x)
    batch, channels, height, width = x.shape
    if channels % factor**2 != 0:
        raise ShapeError(f"expects a multiple of {factor**2} channels, but got {channels}.")
    channels //= factor**2
    x = Transpose((0, 1, 4, 2, 5, 3))(Reshape((batch, channels, factor, factor, height, width))(x))
    return wrap(Reshape((batch, channels, height * factor, width * factor))(x))

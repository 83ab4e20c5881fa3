"""Convolutions. The kernel's are channels-first, and its transposes move no memory."""

import math
from functools import reduce
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, optional
from cellcraft.design.operators.known import integers
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import (
    channels_first,
    choice,
    is_float,
    kernel_pads,
    layout,
    relayout,
    reshape,
    spatial,
    whole,
    wholes,
)
from cellcraft.ge.operators.elementwise import bias_add
from cellcraft.ge.operators.quantisation import MOST_EXACT_TERMS, integer_product, refuse_offsets
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Value, constant, format_shape
from cellcraft_kernel.operators.arithmetic import Add
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.shape import Concat, Split

Ints = tuple[int, ...]
ONES, ZEROS = (1, 1, 1, 1), (0, 0, 0, 0)

STRIDES: Any = wholes("The step along each axis of x: 1 for N and C.", 4, palette=ONES, least=1)
PADS: Any = wholes("Zeros at the top, bottom, left and right.", 4, palette=ZEROS, least=0)
DILATIONS: Any = wholes("The gap between taps along each axis of x.", 4, ONES, least=1)
GROUPS: Any = whole("Into how many groups the channels are split.", 1, least=1)
PADDING: Any = choice("SAME and VALID take the place of pads.", "EXPLICIT", "SAME", "VALID")
FILTER_FORMAT: Any = Attribute(
    Choice(None, "NCHW", "HWCN", "NHWC"),
    "The order of the filter's axes, N being the outputs. None: NCHW for an NCHW x, else HWCN.",
    None,
)


def _filter(filter: Value, filter_format: str | None, data_format: str) -> Value:
    letters = channels_first(data_format)
    default = letters if data_format == letters else f"{letters[2:]}CN"
    return relayout(filter, filter_format or default, letters)


def _integer_convolution(conv: Conv, x: Value, weight: Value) -> Value:
    """Exact, and in float32 where it can be: few runtimes convolve in float64, and none quickly."""
    if weight.shape[2:] == (3, 3):
        # A device may compute these by Winograd's method, which rounds. A 3×4 filter it will not.
        weight = Concat(3)(weight, constant(np.zeros((*weight.sizes[:3], 1), weight.dtype)))
        pads = (*conv.pads[:3], conv.pads[3] + conv.dilations[1])
        conv = Conv(conv.strides, pads, conv.dilations, conv.group)
    channels, most = weight.sizes[1], MOST_EXACT_TERMS // max(math.prod(weight.sizes[2:]), 1)
    if channels <= most or conv.group > 1 or not most:
        return integer_product(conv, x, weight, channels <= most)
    sizes = tuple(min(most, channels - start) for start in range(0, channels, most))
    parts = zip(*(Split(1, sizes).all_outputs(each) for each in (x, weight)), strict=True)
    return reduce(Add(), (integer_product(conv, part, filters, True) for part, filters in parts))


def _convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    data_format: str,
    geometry: tuple[Ints, Ints, Ints, str],
    groups: int | None,
) -> Value:
    strides, pads, dilations, padding = geometry
    inner = channels_first(data_format)
    x = relayout(x, data_format, inner)
    if groups is None:
        channels, each = x.shape[1], max(weight.sizes[1], 1)
        groups = (
            max(channels // each, 1) if isinstance(channels, int) and not channels % each else 1
        )
    if x.shape[1] != weight.shape[1] * groups:
        raise ShapeError(
            f"has a filter for {weight.shape[1] * groups} input channel(s), but read as "
            f"{data_format}, its input has {x.shape[1]}. Check the formats of x and the filter."
        )
    strides = spatial("strides", strides, data_format)
    dilations = spatial("dilations", dilations, data_format)
    pads = kernel_pads(padding, pads, x.shape[2:], weight.sizes[2:], strides, dilations)
    conv = Conv(strides, pads, dilations, groups)
    if is_float(x):
        y = conv(x, weight) if bias is None else conv(x, weight, bias)
    else:
        y = _integer_convolution(conv, x, weight)
        y = y if bias is None else bias_add(y, bias, data_format="NCHW")
    return relayout(y, inner, data_format)


@operator("ge.Conv2D")
def conv2d(
    x: Value,
    filter: Value,
    bias: Value | None = None,
    offset_w: Value | None = None,
    *,
    strides: Ints = STRIDES,
    pads: Ints = PADS,
    dilations: Ints = DILATIONS,
    groups: int | None = Attribute(  # type: ignore[assignment]
        optional(Integer(1)), f"{GROUPS.help} None: as many as the filter implies.", 1
    ),
    data_format: str = layout("NHWC"),
    filter_format: str | None = FILTER_FORMAT,
    padding: str = PADDING,
    offset_x: int = 0,
) -> Value:
    """A convolution over height and width. int8 by int8 gives int32."""
    refuse_offsets(offset_x, offset_w)
    weight = _filter(filter, filter_format, data_format)
    return _convolve(x, weight, bias, data_format, (strides, pads, dilations, padding), groups)


@operator("ge.DepthwiseConv2D")
def depthwise_conv2d(
    x: Value,
    filter: Value,
    bias: Value | None = None,
    offset_w: Value | None = None,
    *,
    strides: Ints = STRIDES,
    pads: Ints = PADS,
    dilations: Ints = DILATIONS,
    data_format: str = layout("NHWC"),
    padding: str = PADDING,
    offset_x: int = 0,
) -> Value:
    """Convolves each channel by itself. The filter is height × width × channels × multiplier."""
    refuse_offsets(offset_x, offset_w)
    weight = relayout(filter, "HWCM", "CMHW")
    channels, multiplier, *kernel = weight.sizes
    weight = reshape(weight, (channels * multiplier, 1, *kernel))
    return _convolve(x, weight, bias, data_format, (strides, pads, dilations, padding), channels)


@operator("ge.Conv3D")
def conv3d(
    x: Value,
    filter: Value,
    bias: Value | None = None,
    *,
    strides: Ints = wholes("The step along each axis of x.", 5, palette=(1,) * 5, least=1),
    pads: Ints = wholes("Zeros before and after D, H and W.", 6, palette=(0,) * 6, least=0),
    dilations: Ints = wholes("The gap between taps along each axis.", 5, (1,) * 5, least=1),
    groups: int = GROUPS,
    data_format: str = layout("NDHWC"),
    filter_format: str | None = Attribute(  # type: ignore[assignment]
        Choice(None, "NCDHW", "DHWCN"), "The order of the filter's axes. None: like x's.", None
    ),
    padding: str = PADDING,
) -> Value:
    """A convolution over three axes."""
    weight = _filter(filter, filter_format, data_format)
    return _convolve(x, weight, bias, data_format, (strides, pads, dilations, padding), groups)


@operator("ge.Deconvolution")
def deconvolution(
    x: Value,
    filter: Value,
    bias: Value | None = None,
    offset_w: Value | None = None,
    *,
    strides: Ints = wholes("The steps along height and width.", 2, (1, 1), least=1),
    pads: Ints = wholes("What is cut from the top, bottom, left and right.", 4, ZEROS, least=0),
    dilations: Ints = DILATIONS,
    groups: int = GROUPS,
    data_format: str = layout("NCHW"),
    offset_x: int = 0,
) -> Value:
    """Caffe's transposed convolution. The filter's first axis matches the channels of x."""
    refuse_offsets(offset_x, offset_w)
    gaps = spatial("dilations", dilations, data_format)
    spread = ConvTranspose(strides, pads[::2] + pads[1::2], gaps, groups)
    y = spread(relayout(x, data_format, "NCHW"), filter, *([] if bias is None else [bias]))
    return relayout(y, "NCHW", data_format)


@operator("ge.Conv2DTranspose", static=("input_size",))
def conv2d_transpose(
    input_size: Value,
    x: Value,
    filter: Value,
    bias: Value | None = None,
    offset_w: Value | None = None,
    *,
    strides: Ints = STRIDES,
    pads: Ints = PADS,
    dilations: Ints = DILATIONS,
    groups: int = GROUPS,
    data_format: str = layout("NHWC"),
    filter_format: str | None = FILTER_FORMAT,
    padding: str = PADDING,
    output_padding: Ints = wholes(
        "More at the far ends, if input_size is zeros.", 4, ZEROS, least=0
    ),
    offset_x: int = 0,
) -> Value:
    """The gradient of a Conv2D for its input, whose shape is input_size."""
    refuse_offsets(offset_x, offset_w)
    given = integers(input_size, "input_size")
    if len(given) != 4:
        raise ShapeError(f"expects four sizes as its input_size, but got {len(given)}.")
    wanted = dict(zip(data_format, given, strict=True))
    x, weight = relayout(x, data_format, "NCHW"), _filter(filter, filter_format, data_format)
    strides = spatial("strides", strides, data_format)
    dilations = spatial("dilations", dilations, data_format)
    sizes, kernel = (wanted["H"], wanted["W"]), weight.sizes[2:]
    pads = kernel_pads(padding, pads, sizes, kernel, strides, dilations)
    plain = ConvTranspose(strides, pads, dilations, groups).infer(x.desc, weight.desc)
    extra = tuple(int(size - reached) for size, reached in zip(sizes, plain.shape[2:], strict=True))
    if given == ZEROS:
        extra = tuple(output_padding[data_format.index(letter)] for letter in "HW")
    elif wanted["C"] != plain.shape[1] or not all(
        0 <= e < s for e, s in zip(extra, strides, strict=True)
    ):
        raise ShapeError(
            f"cannot give {format_shape(given)}: its input and filter give "
            f"{format_shape(plain.shape['NCHW'.index(letter)] for letter in data_format)}."
        )
    spread = ConvTranspose(strides, pads, dilations, groups, extra)
    return relayout(spread(x, weight, *([] if bias is None else [bias])), "NCHW", data_format)

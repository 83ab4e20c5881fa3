"""Pooling, in TensorFlow's manner and in Caffe's."""

import math
from typing import Any

from cellcraft.catalogue.kinds import Choice, Flag, Integer
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import (
    channels_first,
    choice,
    kernel_pads,
    layout,
    only,
    relayout,
    reshape,
    spatial,
    whole,
    wholes,
)
from cellcraft.nn.layer import attribute
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Value, format_shape, product
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.reductions import ReduceMax, ReduceMean
from cellcraft_kernel.operators.shape import Concat

Ints = tuple[int, ...]

KSIZE: Any = wholes(
    "The window along each axis of x: 1 for N and C.", 4, palette=(1, 1, 1, 1), least=1
)
STRIDES: Any = wholes("The step along each axis of x.", 4, palette=(1, 1, 1, 1), least=1)
PADS: Any = wholes("Padding at the top, bottom, left and right.", 4, (0, 0, 0, 0), least=0)
PADDING: Any = attribute(Choice("SAME", "VALID"), "How to pad.", palette="VALID", common=True)
PADDING_MODE: Any = choice("CALCULATED uses pads.", "CALCULATED", "SAME", "VALID")
GLOBAL: Any = attribute(Flag(), "Whether the window is the image.", default=False, common=True)
MODE: Any = attribute(Integer(0, 1), "0: the maximum, 1: the mean.", default=0, common=True)


def _pool(
    kind: Any,
    x: Value,
    data_format: str,
    ksize: Ints,
    strides: Ints,
    mode: str,
    pads: Ints,
    **options: Any,
) -> Value:
    inner = channels_first(data_format)
    x = relayout(x, data_format, inner)
    window, steps = spatial("ksize", ksize, data_format), spatial("strides", strides, data_format)
    margins = kernel_pads(mode, pads, x.shape[2:], window, steps)
    return relayout(kind(window, steps, margins, **options)(x), inner, data_format)


def _whole_image(kind: Any, x: Value, data_format: str) -> Value:
    if x.desc.rank < 3:
        raise ShapeError(f"expects a batch of images, but got {format_shape(x.shape)}.")
    first = 2 if data_format[1] == "C" else 1
    result: Value = kind(tuple(range(first, first + x.desc.rank - 2)))(x)
    return result


def _declare(name: str, kind: Any, help: str, data_format: str) -> None:
    rank = len(data_format)
    window = (1, *[2] * (rank - 2), 1)

    @operator(name, help=help)
    def pool(
        x: Value,
        *,
        ksize: Ints = wholes("The window along each axis of x.", rank, palette=window, least=1),
        strides: Ints = wholes("The step along each axis of x.", rank, palette=window, least=1),
        padding: str = PADDING,
        data_format: str = layout(data_format),
    ) -> Value:
        return _pool(kind, x, data_format, ksize, strides, padding, ())


_declare("ge.MaxPool", MaxPool, "The maximum under a window, as in TensorFlow.", "NHWC")
_declare("ge.AvgPool", AveragePool, "The mean under a window, without the padding.", "NHWC")
_declare("ge.MaxPool3D", MaxPool, "The maximum under a window of three axes.", "NDHWC")
_declare("ge.AvgPool3D", AveragePool, "The mean under a window of three axes.", "NDHWC")


@operator("ge.MaxPoolV3")
def max_pool_v3(
    x: Value,
    *,
    ksize: Ints = KSIZE,
    strides: Ints = STRIDES,
    padding_mode: str = PADDING_MODE,
    pads: Ints = PADS,
    data_format: str = layout("NCHW"),
    global_pooling: bool = GLOBAL,
    ceil_mode: bool = False,
) -> Value:
    """The maximum under a window, with explicit pads."""
    if global_pooling:
        return _whole_image(ReduceMax, x, data_format)
    ceil_mode &= padding_mode == "CALCULATED"
    return _pool(MaxPool, x, data_format, ksize, strides, padding_mode, pads, ceil_mode=ceil_mode)


@operator("ge.AvgPoolV2")
def avg_pool_v2(
    x: Value,
    *,
    ksize: Ints = KSIZE,
    strides: Ints = STRIDES,
    padding_mode: str = PADDING_MODE,
    pads: Ints = PADS,
    data_format: str = layout("NCHW"),
    global_pooling: bool = GLOBAL,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: int = whole("What the sum is divided by, if it is not 0.", 0, least=0),
) -> Value:
    """The mean under a window, with explicit pads. `exclusive` leaves them out of the divisor."""
    if global_pooling or ceil_mode:
        only("divisor_override", divisor_override, 0)
    if global_pooling:
        return _whole_image(ReduceMean, x, data_format)
    options = {
        "ceil_mode": ceil_mode and padding_mode == "CALCULATED",
        "count_include_pad": bool(divisor_override) or not exclusive,
    }
    mean = _pool(AveragePool, x, data_format, ksize, strides, padding_mode, pads, **options)
    return mean * (math.prod(ksize) / divisor_override) if divisor_override else mean


@operator("ge.Pooling")
def pooling(
    x: Value,
    *,
    mode: int = MODE,
    global_pooling: bool = GLOBAL,
    window: Ints = wholes("The window's height and width.", 2, (1, 1), least=1),
    stride: Ints = wholes("The steps along height and width.", 2, (1, 1), least=1),
    pad: Ints = PADS,
    dilation: Ints = wholes("The gaps between taps.", 4, (1, 1, 1, 1), least=1),
    ceil_mode: int = attribute(Integer(0, 1), "0: round sizes up, 1: round them down.", default=0),
    data_format: str = layout("NCHW"),
) -> Value:
    """Caffe's pooling. A mean counts the padding."""
    only("dilation", dilation, (1, 1, 1, 1))
    if global_pooling:
        return _whole_image(ReduceMean if mode else ReduceMax, x, data_format)
    geometry = window, stride, pad[::2] + pad[1::2], (), not ceil_mode
    pool = AveragePool(*geometry, count_include_pad=True) if mode else MaxPool(*geometry)
    return relayout(pool(relayout(x, data_format, "NCHW")), "NCHW", data_format)


@operator("ge.GlobalAveragePool")
def global_average_pool(x: Value, *, data_format: str = layout("NCHW")) -> Value:
    """The mean over the spatial axes, which are kept."""
    return _whole_image(ReduceMean, x, data_format)


@operator("ge.SPP")
def spatial_pyramid(
    x: Value,
    *,
    pyramid_height: int = attribute(
        Integer(1, 12), "The number of levels.", palette=2, common=True
    ),
    pool_method: int = MODE,
) -> Value:
    """Caffe's spatial pyramid: pools into 1×1, 2×2, 4×4, … bins, and joins them flat."""
    sizes, levels = tuple(map(int, relayout(x, "NCHW", "NCHW").shape[2:])), []
    for bins in (2**level for level in range(pyramid_height)):
        window = tuple(-(-size // bins) for size in sizes)
        pads = tuple((n * bins - size + 1) // 2 for n, size in zip(window, sizes, strict=True))
        geometry = window, window, pads * 2, (), True
        y = (AveragePool(*geometry, True) if pool_method else MaxPool(*geometry))(x)
        levels.append(reshape(y, (y.shape[0], product(y.shape[1:]))))
    return Concat(1)(*levels) if levels[1:] else y

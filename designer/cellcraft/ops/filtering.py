"""Convolution and pooling of signals and volumes, and transposed convolution, as functions."""

from collections.abc import Sequence

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Either, Integer, TupleOf, one_or
from cellcraft.ops.function import function
from cellcraft.ops.nn_ops import (
    DILATION,
    OUTPUT_SIZE,
    STRIDE,
    adaptive_avg_pool2d,
    avg_pool2d,
    conv2d,
)
from cellcraft.ops.operands import floating, like
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import (
    PAD_MODE,
    TRIPLE,
    Extent,
    adaptive_pool,
    expect_images,
    explicit_pads,
    pair,
    per_axis,
    volume_padding,
    window,
)
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import format_shape
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.reductions import ReduceMax

GROUPS = Attribute(Integer(1), "The number of separate groups that the channels form.")


def _along_width(extent: Extent, across: int) -> tuple[int, int]:
    return across, per_axis(extent, 1)[0]


def conv1d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Extent = 1,
    pad_mode: str = "valid",
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """Slides filters of out × in × length along signals."""
    images, filters = (as_tensor(each).expand_dims(2) for each in (input, weight))
    geometry = (
        _along_width(stride, 1),
        pad_mode,
        _along_width(padding, 0),
        _along_width(dilation, 1),
    )
    return conv2d(images, filters, bias, *geometry, groups).squeeze(2)


@function(
    "Conv3dFunction",
    "nn",
    stride=Attribute(TRIPLE, STRIDE.help, common=True),
    pad_mode=Attribute(
        PAD_MODE, "'same' keeps the size, 'valid' pads nothing, 'pad' uses padding."
    ),
    padding=Attribute(
        Either(one_or(3, Integer(0)), TupleOf(Integer(0), 6)), "The zeros at the ends of each axis."
    ),
    dilation=Attribute(TRIPLE, DILATION.help),
    groups=GROUPS,
)
def conv3d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Extent = 1,
    pad_mode: str = "valid",
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """Slides filters of out × in × depth × height × width through volumes."""
    w = floating(weight)
    x, addends = like(input, w), [] if bias is None else [like(bias, w)]
    if not len(x.shape) == len(w.shape) == 5:
        raise ShapeError(
            f"expects an input and a weight of five axes, but got {format_shape(x.shape)} and "
            f"{format_shape(w.shape)}."
        )
    steps = per_axis(stride, 3), per_axis(dilation, 3)
    _, strides, pads, gaps = window(
        x.shape[2:], w.sizes[2:], *steps, pad_mode, volume_padding(padding)
    )
    return Tensor.wrap(Conv(strides, pads, gaps, groups)(x, w, *addends))


@function(
    "Conv2dTransposeFunction",
    "nn",
    stride=Attribute(STRIDE.kind, "How many times the size grows.", common=True),
    padding=Attribute(one_or(2, Integer(0)), "What is cut at each side."),
    output_padding=Attribute(one_or(2, Integer(0)), "The rows and columns added at the end."),
    groups=GROUPS,
    dilation=DILATION,
)
def conv_transpose2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Extent = 1,
    padding: Extent = 0,
    output_padding: Extent = 0,
    groups: int = 1,
    dilation: Extent = 1,
) -> Tensor:
    """Enlarges images with filters of in × out × height × width."""
    w = floating(weight)
    x, addends = like(input, w), [] if bias is None else [like(bias, w)]
    geometry = pair(stride), explicit_pads(padding), pair(dilation), groups, pair(output_padding)
    return Tensor.wrap(ConvTranspose(*geometry)(x, w, *addends))


def avg_pool1d(
    input_x: Operand,
    kernel_size: int = 1,
    stride: int = 1,
    padding: int = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean under each position of a window on signals."""
    geometry = _along_width(kernel_size, 1), _along_width(stride, 1), _along_width(padding, 0)
    images = as_tensor(input_x).expand_dims(2)
    return avg_pool2d(images, *geometry, ceil_mode, count_include_pad).squeeze(2)


def adaptive_avg_pool1d(input: Operand, output_size: int) -> Tensor:
    """Averages signals down to a given length."""
    return adaptive_avg_pool2d(as_tensor(input).expand_dims(2), (1, output_size)).squeeze(2)


@function(
    "AdaptiveMaxPool2dFunction",
    "nn",
    output_size=OUTPUT_SIZE,
    return_indices=Attribute(Choice(False), "Only the maxima are returned."),
)
def adaptive_max_pool2d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor:
    """Shrinks images to a given size, keeping the largest values."""
    x = floating(input)
    expect_images(x)
    sizes = (output_size,) * 2 if isinstance(output_size, int) else output_size
    return Tensor.wrap(adaptive_pool(x, sizes, ReduceMax))

"""Pooling: smaller signals, images or volumes, by the maximum or the mean under a window."""

from collections.abc import Sequence

from cellcraft import ops
from cellcraft.catalogue.kinds import Choice, Either, Flag, Integer, TupleOf, one_or, optional
from cellcraft.nn.layer import COUNT, Layer, attribute, channels_first
from cellcraft.ops.nn_ops import CEIL_MODE, COUNT_PADDING, DILATION, KERNEL, OUTPUT_SIZE, PADDING
from cellcraft.ops.operands import floating
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft.ops.windows import (
    PAD_MODE,
    PAIR,
    TRIPLE,
    Extent,
    adaptive_pool,
    check_padding,
    pair,
    per_axis,
    volume_padding,
    window,
)
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Value
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.reductions import ReduceMax, ReduceMean
from cellcraft_kernel.operators.shape import Reshape
from cellcraft_kernel.operators.windows import Window

LENGTH = "The window's length."
STRIDE = "How far the window moves at each step. The default is 1, not the window's size."
MODE = "'valid' pads nothing, 'same' keeps the size (at stride 1), 'pad' uses padding."
ENDS = "With pad_mode 'pad': the cells added at each end."
NO_INDICES = "Only the maxima are returned."
DIVISOR = "The divisor is the count."
BOX = "The window's depth, height and width."
SIDES = "With pad_mode 'pad': the cells added at both ends of each axis."


class Pool(Layer):
    def check(self) -> None:
        check_padding(self.pad_mode, self.padding)
        spread = max(pair(self.attribute_values.get("dilation", 1))) > 1
        if self.pad_mode != "pad" and (self.ceil_mode or spread):
            raise InvalidValueError("needs pad_mode='pad' for ceil_mode or a dilation.")

    def pool(self, x: Value, geometry: Window) -> Value:
        if "count_include_pad" not in self.attributes:
            return MaxPool(*geometry, self.ceil_mode)(x)
        # With "same", MindSpore counts padded cells in volumes only.
        counts_padding = self.count_include_pad and (self.pad_mode == "pad" or len(x.shape) == 5)
        return AveragePool(*geometry, self.ceil_mode, counts_padding)(x)

    def pool_images(self, images: Operand, dilation: Extent) -> Tensor:
        x = floating(images)
        self.expect_axes(x, "N×C×H×W")
        extents = self.kernel_size, self.stride, dilation
        return Tensor.wrap(self.pool(x, window(x.shape[2:], *extents, self.pad_mode, self.padding)))

    def pool_signals(self, signals: Operand, dilation: int) -> Tensor:
        """Pool along one axis, by taking the signals for images of height 1."""
        x = floating(signals)
        self.expect_axes(x, "N×C×L")
        x = Reshape((*x.shape[:2], 1, x.shape[2]))(x)
        extents = (1, self.kernel_size), (1, self.stride), (1, dilation)
        geometry = window(x.shape[2:], *extents, self.pad_mode, (0, self.padding))
        return Tensor.wrap(self.pool(x, geometry)).squeeze(2)

    def pool_volumes(self, volumes: Operand, dilation: Extent) -> Tensor:
        x = floating(volumes)
        self.expect_axes(x, "N×C×D×H×W")
        kernel, stride, gaps = (per_axis(n, 3) for n in (self.kernel_size, self.stride, dilation))
        sides = volume_padding(self.padding)
        return Tensor.wrap(
            self.pool(x, window(x.shape[2:], kernel, stride, gaps, self.pad_mode, sides))
        )

    def extend_repr(self) -> str:
        mode = self.pad_mode.upper()
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={mode}"


class MaxPool2d(Pool, family="pooling"):
    """Shrinks images by keeping the largest value under each position of a window."""

    kernel_size: Extent = attribute(PAIR, KERNEL.help, default=1, palette=2, common=True)
    stride: Extent = attribute(PAIR, STRIDE, default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, MODE, default="valid")
    padding: Extent = attribute(PADDING.kind, PADDING.help, default=0)
    dilation: Extent = attribute(PAIR, DILATION.help, default=1)
    return_indices: bool = attribute(Choice(False), NO_INDICES, default=False)
    ceil_mode: bool = attribute(Flag(), CEIL_MODE.help, default=False)
    data_format: str = channels_first(default="NCHW")

    def construct(self, x: Operand) -> Tensor:
        return self.pool_images(x, self.dilation)


class AvgPool2d(Pool, family="pooling"):
    """Shrinks images by taking the mean under each position of a window."""

    kernel_size: Extent = attribute(PAIR, KERNEL.help, default=1, palette=2, common=True)
    stride: Extent = attribute(PAIR, STRIDE, default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, MODE, default="valid")
    padding: Extent = attribute(PADDING.kind, PADDING.help, default=0)
    ceil_mode: bool = attribute(Flag(), CEIL_MODE.help, default=False)
    count_include_pad: bool = attribute(Flag(), COUNT_PADDING.help, default=True)
    divisor_override: None = attribute(Choice(None), DIVISOR, default=None)
    data_format: str = channels_first(default="NCHW")

    def construct(self, x: Operand) -> Tensor:
        return self.pool_images(x, 1)


class AdaptiveAvgPool2d(Layer, family="pooling"):
    """Averages images of any size down to a given one."""

    output_size: int | Sequence[int | None] = attribute(
        OUTPUT_SIZE.kind, OUTPUT_SIZE.help, palette=1, common=True
    )

    def construct(self, input: Operand) -> Tensor:
        return ops.adaptive_avg_pool2d(input, self.output_size)


class MaxPool1d(Pool, family="pooling"):
    """Shortens signals by keeping the largest value under each position of a window."""

    kernel_size: int = attribute(COUNT, LENGTH, default=1, palette=2, common=True)
    stride: int = attribute(COUNT, STRIDE, default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, MODE, default="valid")
    padding: int = attribute(Integer(0), ENDS, default=0)
    dilation: int = attribute(COUNT, DILATION.help, default=1)
    return_indices: bool = attribute(Choice(False), NO_INDICES, default=False)
    ceil_mode: bool = attribute(Flag(), CEIL_MODE.help, default=False)

    def construct(self, x: Operand) -> Tensor:
        return self.pool_signals(x, self.dilation)


class AvgPool1d(Pool, family="pooling"):
    """Shortens signals by taking the mean under each position of a window."""

    kernel_size: int = attribute(COUNT, LENGTH, default=1, palette=2, common=True)
    stride: int = attribute(COUNT, STRIDE, default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, MODE, default="valid")
    padding: int = attribute(Integer(0), ENDS, default=0)
    ceil_mode: bool = attribute(Flag(), CEIL_MODE.help, default=False)
    count_include_pad: bool = attribute(Flag(), COUNT_PADDING.help, default=True)

    def construct(self, x: Operand) -> Tensor:
        return self.pool_signals(x, 1)


class MaxPool3d(Pool, family="pooling"):
    """Shrinks volumes by keeping the largest value under each position of a window."""

    kernel_size: Extent = attribute(TRIPLE, BOX, default=1, palette=2, common=True)
    stride: Extent = attribute(TRIPLE, STRIDE, default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, MODE, default="valid")
    padding: Extent = attribute(one_or(3, Integer(0)), SIDES, default=0)
    dilation: Extent = attribute(TRIPLE, DILATION.help, default=1)
    return_indices: bool = attribute(Choice(False), NO_INDICES, default=False)
    ceil_mode: bool = attribute(Flag(), CEIL_MODE.help, default=False)

    def construct(self, x: Operand) -> Tensor:
        return self.pool_volumes(x, self.dilation)


class AvgPool3d(Pool, family="pooling"):
    """Shrinks volumes by taking the mean under each position of a window."""

    kernel_size: Extent = attribute(TRIPLE, BOX, default=1, palette=2, common=True)
    stride: Extent = attribute(TRIPLE, STRIDE, default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, MODE, default="valid")
    padding: Extent = attribute(one_or(3, Integer(0)), SIDES, default=0)
    ceil_mode: bool = attribute(Flag(), CEIL_MODE.help, default=False)
    count_include_pad: bool = attribute(Flag(), COUNT_PADDING.help, default=True)
    divisor_override: None = attribute(Choice(None), DIVISOR, default=None)

    def construct(self, x: Operand) -> Tensor:
        return self.pool_volumes(x, 1)


class AdaptivePool(Layer):
    def reduce(
        self, operand: Operand, layout: str, reduction: type[ReduceMax | ReduceMean]
    ) -> Tensor:
        x = floating(operand)
        self.expect_axes(x, layout)
        return Tensor.wrap(
            adaptive_pool(x, per_axis(self.output_size, len(x.shape) - 2), reduction)
        )


class AdaptiveAvgPool1d(AdaptivePool, family="pooling"):
    """Averages signals of any length down to a given one."""

    output_size: int = attribute(COUNT, "The output's length.", palette=1, common=True)

    def construct(self, input: Operand) -> Tensor:
        return self.reduce(input, "N×C×L", ReduceMean)


class AdaptiveAvgPool3d(AdaptivePool, family="pooling"):
    """Averages volumes of any size down to a given one."""

    output_size: int | Sequence[int | None] = attribute(
        Either(COUNT, TupleOf(optional(COUNT), 3)),
        "The output's depth, height and width.",
        palette=1,
        common=True,
    )

    def construct(self, input: Operand) -> Tensor:
        return self.reduce(input, "N×C×D×H×W", ReduceMean)


class AdaptiveMaxPool1d(AdaptivePool, family="pooling"):
    """Shortens signals of any length to a given one, keeping the largest values."""

    output_size: int = attribute(COUNT, "The output's length.", palette=1, common=True)

    def construct(self, x: Operand) -> Tensor:
        return self.reduce(x, "N×C×L", ReduceMax)


class AdaptiveMaxPool2d(AdaptivePool, family="pooling"):
    """Shrinks images of any size to a given one, keeping the largest values."""

    output_size: int | Sequence[int | None] = attribute(
        OUTPUT_SIZE.kind, OUTPUT_SIZE.help, palette=1, common=True
    )
    return_indices: bool = attribute(Choice(False), NO_INDICES, default=False)

    def construct(self, input: Operand) -> Tensor:
        return self.reduce(input, "N×C×H×W", ReduceMax)

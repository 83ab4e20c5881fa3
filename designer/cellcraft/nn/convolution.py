"""Convolutions: learned filters that slide over signals, images or volumes."""

from typing import Any

from cellcraft import ops
from cellcraft.catalogue.kinds import Flag, Integer, one_or
from cellcraft.nn.layer import (
    COUNT,
    Layer,
    attribute,
    channels_first,
    initial,
    primitive,
    size_of_axis,
    weights_dtype,
)
from cellcraft.ops.initializers import Start
from cellcraft.ops.operands import like
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft.ops.windows import (
    PAD_MODE,
    PAIR,
    TRIPLE,
    Extent,
    check_padding,
    explicit_pads,
    halves,
    pair,
    per_axis,
    volume_padding,
)
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Value
from cellcraft_kernel.operators.convolution import ConvTranspose
from cellcraft_kernel.operators.windows import Window

INPUT = size_of_axis(1, "input channels")
HELP = {
    "in": "The number of input channels.",
    "out": "The number of filters, each of which makes one output channel.",
    "kernel": "The size of each filter.",
    "stride": "How far the filters move at each step.",
    "pad_mode": "'same' keeps the size (at stride 1), 'valid' pads nothing, 'pad' uses padding.",
    "padding": "With pad_mode 'pad': the zeros at each side, or (top, bottom, left, right).",
    "dilation": "The distance between a filter's cells.",
    "group": "The number of separate groups that the channels form; in_channels is depthwise.",
    "bias": "Whether a learned number is added to each channel.",
    "six": "With pad_mode 'pad': the zeros at each side, or at both ends of each axis in turn.",
    "outputs": "The number of output channels.",
    "growth": "How many times the size grows.",
    "cut_mode": "'same' gives size × stride, 'valid' cuts nothing, 'pad' cuts padding.",
    "cut": "With pad_mode 'pad': what is cut at each side.",
    "extra": "With pad_mode 'pad': the cells added at the end of each axis.",
}
PADDING = one_or(4, Integer(0))
VOLUME_PADDING = one_or(6, Integer(0))


class Convolution(Layer):
    """What the convolutions share. Each lists its own fields, since their order differs."""

    adjustable = ("stride", "pad_mode", "padding", "dilation")

    def check(self) -> None:
        check_padding(self.pad_mode, self.padding)
        if self.in_channels % self.group or self.out_channels % self.group:
            raise InvalidValueError(
                f"cannot split {self.in_channels} input and {self.out_channels} output channels "
                f"into {self.group} groups. Set group to a number that divides both."
            )
        # As in MindSpore, these read as tuples however they were given.
        for name in ("kernel_size", "stride", "dilation"):
            vars(self)[name] = self.by_axis(self.attribute_values[name])

    def by_axis(self, extent: Any) -> tuple[int, ...]:
        return pair(extent)

    def sides(self) -> Extent:
        """The padding, in a form that `explicit_pads` reads."""
        return pair(self.padding)

    def weight_channels(self) -> tuple[int, int]:
        return self.out_channels, self.in_channels // self.group

    def setup(self) -> None:
        self.weight = self.parameter("weight_init", (*self.weight_channels(), *self.kernel_size))
        self.bias = self.parameter("bias_init", (self.out_channels,)) if self.has_bias else None

    def admit(self, operand: Operand, layout: str) -> Value:
        x = like(operand, self.weight.value)
        self.expect_axes(x, layout)
        self.expect_size("in_channels", self.in_channels, x.shape[1])
        return x

    def convolve(self, x: Tensor) -> Tensor:
        geometry = self.stride, self.pad_mode, self.sides(), self.dilation, self.group
        return ops.conv2d(x, self.weight, self.bias, *geometry)

    def extend_repr(self) -> str:
        return (
            f"input_channels={self.in_channels}, output_channels={self.out_channels}, "
            f"kernel_size={self.kernel_size},stride={self.stride}, pad_mode={self.pad_mode}, "
            f"padding={self.padding}, dilation={self.dilation}, group={self.group}, "
            f"has_bias={self.has_bias}, weight_init={_describe(self.weight_init)}, "
            f"bias_init={_describe(self.bias_init)}, "
            f"format={self.attribute_values.get('data_format', 'NCHW')}"
        )


def _describe(start: Start) -> str:
    return f"Tensor(shape={list(start.shape)})" if isinstance(start, Tensor) else str(start)


class SignalFilters(Convolution):
    """Signals are treated as images of height 1."""

    def by_axis(self, extent: Any) -> tuple[int, ...]:
        return 1, extent

    def setup(self) -> None:
        if isinstance(start := self.weight_init, Tensor) and start.ndim == 3:
            self.attribute_values["weight_init"] = Tensor(start.asnumpy()[:, :, None])
        super().setup()

    def sides(self) -> Extent:
        return 0, self.padding


class VolumeFilters(Convolution):
    def by_axis(self, extent: Any) -> tuple[int, ...]:
        return per_axis(extent, 3)

    def sides(self) -> Extent:
        return volume_padding(self.padding)


class TransposedConvolution(Convolution):
    def check(self) -> None:
        super().check()
        if self.pad_mode != "pad" and any(self._extras()):
            raise InvalidValueError("has an output_padding, which needs pad_mode='pad'.")

    def _extras(self) -> tuple[int, ...]:
        return per_axis(self.attribute_values.get("output_padding", 0), len(self.stride))

    def weight_channels(self) -> tuple[int, int]:
        return self.in_channels, self.out_channels // self.group

    def operator(self) -> ConvTranspose:
        """The kernel's operator, whose pads and output padding say what `pad_mode` comes to."""
        pads, extras = explicit_pads(self.sides()), self._extras()
        if self.pad_mode != "pad":
            spans = Window(self.kernel_size, self.stride, pads, self.dilation).spans
            excess = [span - stride for span, stride in zip(spans, self.stride, strict=True)]
            extras = tuple(max(-cells, 0) for cells in excess)
            if self.pad_mode == "same":
                pads = halves([max(cells, 0) for cells in excess])
        return ConvTranspose(self.stride, pads, self.dilation, self.group, extras)

    def enlarge(self, x: Value) -> Tensor:
        weights = [each.value for each in (self.weight, self.bias) if each is not None]
        return Tensor.wrap(self.operator()(x, *weights))


class Conv2d(Convolution, family="convolution"):
    """Slides learned filters over images of N×C×H×W."""

    in_channels: int = attribute(COUNT, HELP["in"], follows=INPUT)
    out_channels: int = attribute(COUNT, HELP["out"], palette=16, common=True)
    kernel_size: Extent = attribute(PAIR, HELP["kernel"], palette=3, common=True)
    stride: Extent = attribute(PAIR, HELP["stride"], default=1, common=True)
    pad_mode: str = attribute(PAD_MODE, HELP["pad_mode"], default="same", common=True)
    padding: Extent = attribute(PADDING, HELP["padding"], default=0)
    dilation: Extent = attribute(PAIR, HELP["dilation"], default=1)
    group: int = attribute(COUNT, HELP["group"], default=1)
    has_bias: bool = attribute(Flag(), HELP["bias"], default=False)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    data_format: str = channels_first(default="NCHW")
    dtype: Any = weights_dtype(default="float32")

    @primitive
    def conv2d(self) -> ops.Conv2D:
        geometry = self.pad_mode, self.padding, self.stride, self.dilation, self.group
        return ops.Conv2D(self.out_channels, self.kernel_size, 1, *geometry)

    @primitive
    def bias_add(self) -> Any:
        return ops.BiasAdd()

    def construct(self, x: Operand) -> Tensor:
        return self.convolve(Tensor.wrap(self.admit(x, "N×C×H×W")))


class Conv1d(SignalFilters, family="convolution"):
    """Slides learned filters along signals of N×C×L.

    It is a Conv2d on images of height 1, so its weight is out × in × 1 × kernel.
    """

    in_channels: int = attribute(COUNT, HELP["in"], follows=INPUT)
    out_channels: int = attribute(COUNT, HELP["out"], palette=16, common=True)
    kernel_size: int = attribute(COUNT, HELP["kernel"], palette=3, common=True)
    stride: int = attribute(COUNT, HELP["stride"], default=1, common=True)
    pad_mode: str = attribute(PAD_MODE, HELP["pad_mode"], default="same", common=True)
    padding: int = attribute(Integer(0), "With pad_mode 'pad': the zeros at each end.", default=0)
    dilation: int = attribute(COUNT, HELP["dilation"], default=1)
    group: int = attribute(COUNT, HELP["group"], default=1)
    has_bias: bool = attribute(Flag(), HELP["bias"], default=False)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    dtype: Any = weights_dtype(default="float32")

    def construct(self, x: Operand) -> Tensor:
        images = Tensor.wrap(self.admit(x, "N×C×L")).expand_dims(2)
        return self.convolve(images).squeeze(2)


class Conv2dTranspose(TransposedConvolution, family="convolution"):
    """Enlarges images with learned filters: a Conv2d run backward."""

    in_channels: int = attribute(COUNT, HELP["in"], follows=INPUT)
    out_channels: int = attribute(COUNT, HELP["outputs"], palette=16, common=True)
    kernel_size: Extent = attribute(PAIR, HELP["kernel"], palette=2, common=True)
    stride: Extent = attribute(PAIR, HELP["growth"], default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, HELP["cut_mode"], default="same", common=True)
    padding: Extent = attribute(PADDING, HELP["cut"], default=0)
    output_padding: Extent = attribute(one_or(2, Integer(0)), HELP["extra"], default=0)
    dilation: Extent = attribute(PAIR, HELP["dilation"], default=1)
    group: int = attribute(COUNT, HELP["group"], default=1)
    has_bias: bool = attribute(Flag(), HELP["bias"], default=False)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    dtype: Any = weights_dtype(default="float32")

    def construct(self, x: Operand) -> Tensor:
        return self.enlarge(self.admit(x, "N×C×H×W"))


class Conv1dTranspose(SignalFilters, TransposedConvolution, family="convolution"):
    """Lengthens signals of N×C×L with learned filters: a Conv1d run backward."""

    in_channels: int = attribute(COUNT, HELP["in"], follows=INPUT)
    out_channels: int = attribute(COUNT, HELP["outputs"], palette=16, common=True)
    kernel_size: int = attribute(COUNT, HELP["kernel"], palette=2, common=True)
    stride: int = attribute(COUNT, HELP["growth"], default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, HELP["cut_mode"], default="same", common=True)
    padding: int = attribute(Integer(0), HELP["cut"], default=0)
    dilation: int = attribute(COUNT, HELP["dilation"], default=1)
    group: int = attribute(COUNT, HELP["group"], default=1)
    has_bias: bool = attribute(Flag(), HELP["bias"], default=False)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    dtype: Any = weights_dtype(default="float32")

    def construct(self, x: Operand) -> Tensor:
        return self.enlarge(Tensor.wrap(self.admit(x, "N×C×L")).expand_dims(2).value).squeeze(2)


class Conv3d(VolumeFilters, family="convolution"):
    """Slides learned filters through volumes or videos of N×C×D×H×W."""

    in_channels: int = attribute(COUNT, HELP["in"], follows=INPUT)
    out_channels: int = attribute(COUNT, HELP["out"], palette=16, common=True)
    kernel_size: Extent = attribute(TRIPLE, HELP["kernel"], palette=3, common=True)
    stride: Extent = attribute(TRIPLE, HELP["stride"], default=1, common=True)
    pad_mode: str = attribute(PAD_MODE, HELP["pad_mode"], default="same", common=True)
    padding: Extent = attribute(VOLUME_PADDING, HELP["six"], default=0)
    dilation: Extent = attribute(TRIPLE, HELP["dilation"], default=1)
    group: int = attribute(COUNT, HELP["group"], default=1)
    has_bias: bool = attribute(Flag(), HELP["bias"], default=False)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    data_format: str = channels_first(default="NCDHW")
    dtype: Any = weights_dtype(default="float32")

    def construct(self, x: Operand) -> Tensor:
        volumes = Tensor.wrap(self.admit(x, "N×C×D×H×W"))
        geometry = self.stride, self.pad_mode, self.sides(), self.dilation, self.group
        return ops.conv3d(volumes, self.weight, self.bias, *geometry)


class Conv3dTranspose(VolumeFilters, TransposedConvolution, family="convolution"):
    """Enlarges volumes with learned filters: a Conv3d run backward."""

    in_channels: int = attribute(COUNT, HELP["in"], follows=INPUT)
    out_channels: int = attribute(COUNT, HELP["outputs"], palette=16, common=True)
    kernel_size: Extent = attribute(TRIPLE, HELP["kernel"], palette=2, common=True)
    stride: Extent = attribute(TRIPLE, HELP["growth"], default=1, palette=2, common=True)
    pad_mode: str = attribute(PAD_MODE, HELP["cut_mode"], default="same", common=True)
    padding: Extent = attribute(VOLUME_PADDING, HELP["cut"], default=0)
    dilation: Extent = attribute(TRIPLE, HELP["dilation"], default=1)
    group: int = attribute(COUNT, HELP["group"], default=1)
    output_padding: Extent = attribute(one_or(3, Integer(0)), HELP["extra"], default=0)
    has_bias: bool = attribute(Flag(), HELP["bias"], default=False)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    data_format: str = channels_first(default="NCDHW")
    dtype: Any = weights_dtype(default="float32")

    def construct(self, x: Operand) -> Tensor:
        return self.enlarge(self.admit(x, "N×C×D×H×W"))

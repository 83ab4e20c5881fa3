"""Layers that drop values at random in training, so that a network cannot rely on any one."""

from typing import Any, ClassVar

from cellcraft import ops
from cellcraft.catalogue.kinds import Number, optional
from cellcraft.nn.layer import Layer, attribute
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.operands import floating
from cellcraft.ops.random_ops import drop_channels
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidValueError


class Dropout(Layer, family="regularization"):
    """In training, sets random elements to zero and scales the others up.

    The first argument is the share that is *kept*: `Dropout(0.8)` is `Dropout(p=0.2)`.
    """

    keep_prob: float = attribute(Number(0, 1), "The share kept, where p is None.", default=0.5)
    p: float | None = attribute(
        optional(Number(0, 1)), "The share dropped.", default=None, palette=0.25, common=True
    )
    dtype: Any = attribute(
        DType(*FLOATS),
        "As in MindSpore, the result has the input's dtype whatever this is.",
        default="float32",
    )

    @property
    def ratio(self) -> float:
        return 1 - self.keep_prob if self.p is None else self.p

    def check(self) -> None:
        if self.p is not None and self.keep_prob != self.attributes["keep_prob"].default:
            raise InvalidValueError("has both keep_prob and p. Give only one of them.")
        if self.ratio == 1:
            raise InvalidValueError("would drop everything. Use p below 1, or keep_prob above 0.")

    def construct(self, x: Operand) -> Tensor:
        return ops.dropout(x, self.ratio, self.training)

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}" if self.p is None else f"p={self.p}"


class ChannelDropout(Layer):
    p: float = attribute(Number(0, 1), "The share dropped.", default=0.5, common=True)

    layout: ClassVar[str]

    def construct(self, x: Operand) -> Tensor:
        values = Tensor.wrap(floating(x))
        self.expect_axes(values.value, self.layout)
        return drop_channels(values, self.p, self.training)

    def extend_repr(self) -> str:
        return f"p={self.p}"


class Dropout1d(ChannelDropout, family="regularization"):
    """In training, sets random channels of signals to zero and scales the others up."""

    layout = "N×C×L"


class Dropout2d(ChannelDropout, family="regularization"):
    """In training, sets random channels of images to zero and scales the others up."""

    layout = "N×C×H×W"


class Dropout3d(ChannelDropout, family="regularization"):
    """In training, sets random channels of volumes to zero and scales the others up."""

    layout = "N×C×D×H×W"

"""Layers that add a border along the last axes, which they name from the last backward."""

from typing import ClassVar

from cellcraft import ops
from cellcraft.catalogue.kinds import Integer, Number, one_or
from cellcraft.nn.layer import Layer, attribute
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft.ops.windows import Extent, per_axis

ENDS = "The cells added at each end, or (left, right)."
SIDES = "The cells added at each side, or (left, right, top, bottom)."
FACES = "The cells added at each side, or (left, right, top, bottom, front, back)."
VALUE = "What fills the border."


class Border(Layer):
    axes: ClassVar[int]
    mode: ClassVar[str] = "constant"

    def construct(self, x: Operand) -> Tensor:
        amounts = per_axis(self.padding, 2 * self.axes)
        return ops.pad(x, amounts, self.mode, self.attribute_values.get("value"))


class SignalBorder(Border):
    padding: Extent = attribute(one_or(2, Integer()), ENDS, palette=1, common=True)

    axes = 1


class ImageBorder(Border):
    padding: Extent = attribute(one_or(4, Integer()), SIDES, palette=1, common=True)

    axes = 2


class ConstantPad1d(SignalBorder, family="shape"):
    """Lengthens signals with one value."""

    value: float = attribute(Number(), VALUE, palette=0.0, common=True)


class ConstantPad2d(ImageBorder, family="shape"):
    """Frames images with one value."""

    value: float = attribute(Number(), VALUE, palette=0.0, common=True)


class ConstantPad3d(Border, family="shape"):
    """Surrounds volumes with one value."""

    padding: Extent = attribute(one_or(6, Integer()), FACES, palette=1, common=True)
    value: float = attribute(Number(), VALUE, palette=0.0, common=True)

    axes = 3


class ZeroPad2d(ImageBorder, family="shape"):
    """Frames images with zeros."""


class ReflectionPad1d(SignalBorder, family="shape"):
    """Lengthens signals with their mirror image."""

    mode = "reflect"


class ReflectionPad2d(ImageBorder, family="shape"):
    """Frames images with their mirror image."""

    mode = "reflect"


class ReplicationPad1d(SignalBorder, family="shape"):
    """Lengthens signals by repeating their ends."""

    mode = "replicate"


class ReplicationPad2d(ImageBorder, family="shape"):
    """Frames images by repeating their edges."""

    mode = "replicate"

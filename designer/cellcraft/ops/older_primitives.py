"""The primitives that have no function of the same meaning, as code for MindSpore 1 uses them."""

# Tensor's methods import this package back, so mypy meets these lines before the functions.
# mypy: disable-error-code="has-type"

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellcraft.ops import array_ops, filtering, indexing, loss_ops, nn_ops, random_ops, reductions
from cellcraft.ops.mapping import partial
from cellcraft.ops.methods import Axes
from cellcraft.ops.primitives import Primitive
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import Extent, explicit_pads
from cellcraft_kernel.errors import InvalidValueError


class Partial(Primitive):
    __call__ = staticmethod(partial)


class Print(Primitive):
    def __call__(self, *inputs: Any) -> None:
        print(*inputs, sep="\n")


class Sort(Primitive):
    axis: int = -1
    descending: bool = False

    def __call__(self, x: Operand) -> tuple[Tensor, Tensor]:
        return reductions.sort(x, self.axis, self.descending)


class ArgMaxWithValue(Primitive):
    """Gives the indices first, and then the values."""

    axis: int = 0
    keep_dims: bool = False

    def __call__(self, input: Operand) -> tuple[Tensor, ...]:
        return reductions.max(input, self.axis, self.keep_dims)[::-1]


class ArgMinWithValue(ArgMaxWithValue):
    def __call__(self, input: Operand) -> tuple[Tensor, ...]:
        return reductions.min(input, self.axis, self.keep_dims)[::-1]


class LpNorm(Primitive):
    axis: Axes
    p: int = 2
    keep_dims: bool = False
    epsilon: float = 1e-12

    def __call__(self, input: Operand) -> Tensor:
        x = as_tensor(input)
        powers = x * x if self.p == 2 else x.abs() ** self.p
        # Clamping before the root keeps the gradient finite at zero.
        total = reductions.sum(powers, self.axis, self.keep_dims).clamp(self.epsilon**self.p)
        return total.sqrt() if self.p == 2 else total ** (1 / self.p)


class ResizeNearestNeighbor(Primitive):
    size: Sequence[int]
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __call__(self, input_x: Operand) -> Tensor:
        x = as_tensor(input_x)
        if not (self.align_corners or self.half_pixel_centers):
            return nn_ops.interpolate(x, tuple(self.size))
        for axis, new in enumerate(self.size, 2):
            old, places = int(x.shape[axis]), np.arange(new)
            if self.align_corners:
                sources = places * (old - 1) / max(new - 1, 1) + 0.5
            else:
                sources = (places + 0.5) * old / new
            x = indexing.gather(x, sources.astype(np.int64), axis)
        return x


class ResizeBilinearV2(Primitive):
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __call__(self, x: Operand, size: Sequence[int]) -> Tensor:
        images = as_tensor(x)
        if self.align_corners or self.half_pixel_centers:
            return nn_ops.interpolate(images, tuple(size), None, "bilinear", self.align_corners)
        rows, columns = (
            _blends(int(old), new) for old, new in zip(images.shape[2:], size, strict=True)
        )
        return Tensor(rows, images.dtype) @ (images @ Tensor(columns.T, images.dtype))


def _blends(old: int, new: int) -> Any:
    """A matrix whose row `i` blends the two cells around the place `i * old / new`."""
    places = np.minimum(np.arange(new) * old / new, old - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(old)), 0)


class ResizeBilinear(Primitive):
    size: Sequence[int]
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __call__(self, x: Operand) -> Any:
        return ResizeBilinearV2(self.align_corners, self.half_pixel_centers)(x, self.size)


class Conv2DTranspose(Primitive):
    """Takes the input, the weight, and the shape of the result."""

    out_channel: int
    kernel_size: Extent
    pad_mode: str = "valid"
    pad: Extent = 0
    pad_list: None = None
    mode: int = 1
    stride: Extent = 1
    dilation: Extent = 1
    group: int = 1

    def __call__(self, dout: Operand, weight: Operand, input_size: Sequence[Any]) -> Tensor:
        if self.pad_list or self.mode != 1:
            raise InvalidValueError("Conv2DTranspose needs mode=1, and takes pad, not pad_list.")
        geometry = self.stride, 0, 0, self.group, self.dilation
        whole = filtering.conv_transpose2d(dout, weight, None, *geometry)
        excess = [had - size for had, size in zip(whole.shape[2:], input_size[2:], strict=True)]
        halves = [max(cells, 0) // 2 for cells in excess]
        top, left = halves if self.pad_mode.lower() == "same" else explicit_pads(self.pad)[:2]
        return nn_ops.pad(whole, (-left, left - excess[1], -top, top - excess[0]))


class Dropout(Primitive):
    """Gives the result, and a mask of ones where an element was kept."""

    keep_prob: float = 0.5

    def __call__(self, x: Operand) -> tuple[Tensor, Tensor]:
        kept = random_ops.bernoulli(x, self.keep_prob)
        return kept * x / self.keep_prob, kept


class StandardNormal(Primitive):
    """Each call draws anew from the process's seed, which `set_seed` fixes."""

    def __call__(self, shape: Sequence[int]) -> Tensor:
        return random_ops.randn(shape)


class UniformReal(StandardNormal):
    def __call__(self, shape: Sequence[int]) -> Tensor:
        return random_ops.rand(shape)


class KLDivLoss(Primitive):
    reduction: str = "mean"

    def __call__(self, logits: Operand, labels: Operand) -> Tensor:
        return loss_ops.kl_div(logits, labels, self.reduction)


class SigmoidCrossEntropyWithLogits(Primitive):
    def __call__(self, logits: Operand, label: Operand) -> Tensor:
        return loss_ops.binary_cross_entropy_with_logits(logits, label, reduction="none")


class SoftmaxCrossEntropyWithLogits(Primitive):
    """Gives each sample's loss, and its gradient for the scores."""

    def __call__(self, logits: Operand, labels: Operand) -> tuple[Tensor, Tensor]:
        loss = loss_ops.cross_entropy(logits, labels, reduction="none")
        return loss, as_tensor(logits).softmax(-1) - labels


class ReverseV2(Primitive):
    axis: Sequence[int]

    def __call__(self, input: Operand) -> Tensor:
        return array_ops.flip(input, self.axis)

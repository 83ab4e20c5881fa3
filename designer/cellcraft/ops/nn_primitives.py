"""The functions of the nn family as classes, as in `ops.Softmax(axis=1)(x)`."""

# Tensor's methods import this package back, so mypy meets these lines before the functions.
# mypy: disable-error-code="has-type"

from collections.abc import Sequence

import numpy as np

from cellcraft.ops import (
    activations,
    array_ops,
    creation,
    math_ops,
    nn_ops,
    reductions,
)
from cellcraft.ops.operands import floating
from cellcraft.ops.primitives import Primitive, plain
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import Extent, pair, window
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.operators.shape import resolve_axis

ReLU = plain("ReLU", activations.relu)
ReLU6 = plain("ReLU6", activations.relu6)
PReLU = plain("PReLU", activations.prelu)
Sigmoid = plain("Sigmoid", activations.sigmoid)
Tanh = plain("Tanh", activations.tanh)
HSwish = plain("HSwish", activations.hardswish)
HSigmoid = plain("HSigmoid", activations.hardsigmoid)
Softplus = plain("Softplus", activations.softplus)
Mish = plain("Mish", activations.mish)
SeLU = plain("SeLU", activations.selu)
Softsign = plain("Softsign", activations.softsign)
FastGeLU = plain("FastGeLU", activations.fast_gelu)
BiasAdd = plain("BiasAdd", nn_ops.bias_add)
Dense = plain("Dense", nn_ops.dense)


class GeLU(Primitive):
    """The tanh approximation."""

    def __call__(self, input: Operand) -> Tensor:
        return activations.gelu(input, "tanh")


class Elu(Primitive):
    alpha: float = 1.0

    def __call__(self, input_x: Operand) -> Tensor:
        return activations.elu(input_x, self.alpha)


class Softmax(Primitive):
    axis: int = -1

    def __call__(self, input: Operand) -> Tensor:
        return activations.softmax(input, self.axis)


class LogSoftmax(Softmax):
    def __call__(self, input: Operand) -> Tensor:
        return activations.log_softmax(input, self.axis)


class LayerNorm(Primitive):
    """Gives the normalised tensor, and the mean and the variance that it was normalised by."""

    begin_norm_axis: int = 1
    begin_params_axis: int = 1
    epsilon: float = 1e-7

    def __call__(self, input_x: Operand, gamma: Operand, beta: Operand) -> tuple[Tensor, ...]:
        x = as_tensor(input_x)
        first, scaled = (
            resolve_axis(axis, x.shape) for axis in (self.begin_norm_axis, self.begin_params_axis)
        )
        if first == scaled:
            y = nn_ops.layer_norm(x, x.shape[first:], gamma, beta, self.epsilon)
        else:
            y = nn_ops.layer_norm(x, x.shape[first:], eps=self.epsilon) * gamma + beta
        axes = tuple(range(first, x.ndim))
        return y, reductions.mean(x, axes, True), reductions.var(x, axes, keepdims=True)


class L2Normalize(Primitive):
    axis: int = 0
    epsilon: float = 1e-4

    def __call__(self, x: Operand) -> Tensor:
        squares = reductions.sum(math_ops.square(x), self.axis, True)
        return math_ops.div(x, math_ops.maximum(squares, self.epsilon).sqrt())


class Pad(Primitive):
    """Zeros before and after each axis, the first axis first."""

    paddings: Sequence[Sequence[int]]

    def __call__(self, input_x: Operand) -> Tensor:
        if [len(ends) for ends in self.paddings] != [2] * array_ops.rank(input_x):
            raise ShapeError(f"Pad needs one pair for each axis of {array_ops.shape(input_x)}.")
        return nn_ops.pad(input_x, [amount for ends in reversed(self.paddings) for amount in ends])


class Conv2D(Primitive):
    out_channel: int
    kernel_size: Extent
    mode: int = 1
    pad_mode: str = "valid"
    pad: Extent = 0
    stride: Extent = 1
    dilation: Extent = 1
    group: int = 1

    def __call__(self, x: Operand, weight: Operand) -> Tensor:
        shape = array_ops.shape(weight)
        if self.mode != 1 or shape[:1] + shape[2:] != (self.out_channel, *pair(self.kernel_size)):
            raise ShapeError(f"{self} needs mode=1 and a weight to match, not one of {shape}.")
        geometry = self.stride, self.pad_mode, self.pad, self.dilation, self.group
        return nn_ops.conv2d(x, weight, None, *geometry)


class MaxPool(Primitive):
    kernel_size: Extent = 1
    strides: Extent = 1
    pad_mode: str = "valid"

    def _padded(self, x: Operand, fill: float) -> Tensor:
        images, mode = as_tensor(x), self.pad_mode.lower()
        if mode not in ("valid", "same"):
            raise InvalidValueError(f"{self} needs the pad_mode 'valid' or 'same'.")
        geometry = window(images.shape[2:], self.kernel_size, self.strides, 1, mode, 0)
        top, left, bottom, right = geometry.pads
        return (
            nn_ops.pad(images, (left, right, top, bottom), value=fill)
            if any(geometry.pads)
            else images
        )

    def __call__(self, x: Operand) -> Tensor:
        lowest = float(np.finfo(floating(x).dtype).min)
        return nn_ops.max_pool2d(self._padded(x, lowest), self.kernel_size, self.strides)


class AvgPool(MaxPool):
    """Padded cells are left out of the count."""

    def __call__(self, x: Operand) -> Tensor:
        def pooled(images: Operand) -> Tensor:
            return nn_ops.avg_pool2d(self._padded(images, 0), self.kernel_size, self.strides)

        is_valid = self.pad_mode.lower() == "valid"
        return pooled(x) if is_valid else pooled(x) / pooled(creation.ones_like(x))

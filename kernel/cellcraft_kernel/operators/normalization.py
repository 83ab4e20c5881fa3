"""Normalisation: subtract a mean, divide by a deviation, then scale by gamma and shift by beta."""

import math

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Node,
    Operator,
    TensorDesc,
    Value,
    format_shape,
)
from cellcraft_kernel.operators.operands import check_same_floats, check_shape


class BatchNormalization(Operator):
    """Normalises by fixed statistics. Takes x (N×C×…), then gamma, beta, mean and variance (C)."""

    epsilon: float = 1e-5

    def infer(
        self, x: TensorDesc, gamma: TensorDesc, beta: TensorDesc, mean: TensorDesc, var: TensorDesc
    ) -> TensorDesc:
        _check_channels(x, gamma, beta, mean, var)
        return x

    def compute(self, x: Array, gamma: Array, beta: Array, mean: Array, var: Array) -> Array:
        scale = gamma / np.sqrt(var + self.epsilon)
        return np.asarray((x - _along(mean, x)) * _along(scale, x) + _along(beta, x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        x, gamma, _, mean, var = node.inputs
        backward = FixedBatchNormGradient(self.epsilon)
        dx, dgamma, dbeta, dmean = backward.all_outputs(x, gamma, mean, var, dy)
        return [dx, dgamma, dbeta, dmean, -0.5 * dgamma * gamma / (var + self.epsilon)]


class FixedBatchNormGradient(Operator):
    """From x, gamma, mean, variance and dy, the gradients of x, gamma, beta and the mean."""

    domain = INTERNAL
    epsilon: float

    def infer(
        self, x: TensorDesc, gamma: TensorDesc, mean: TensorDesc, var: TensorDesc, dy: TensorDesc
    ) -> tuple[TensorDesc, ...]:
        _check_channels(x, gamma, mean, var)
        _check_gradient(x, dy)
        return x, gamma, gamma, gamma

    def compute(
        self, x: Array, gamma: Array, mean: Array, var: Array, dy: Array
    ) -> tuple[Array, ...]:
        inverse, axes = 1 / np.sqrt(var + self.epsilon), _other_axes(x)
        dgamma, dbeta = _sum(dy * (x - _along(mean, x)), axes) * inverse, _sum(dy, axes)
        return dy * _along(gamma * inverse, x), dgamma, dbeta, -dbeta * gamma * inverse


class BatchNormTraining(Operator):
    """Normalises by the batch's statistics. Takes x, gamma, beta, the moving mean and variance.

    Gives y, the two new moving statistics, and the batch's mean and 1 / deviation. Only y has a
    gradient. `momentum` is the share of the old value, and the moving variance is unbiased.
    """

    domain = INTERNAL
    epsilon: float = 1e-5
    momentum: float = 0.9

    def infer(
        self, x: TensorDesc, gamma: TensorDesc, beta: TensorDesc, mean: TensorDesc, var: TensorDesc
    ) -> tuple[TensorDesc, ...]:
        _check_channels(x, gamma, beta, mean, var)
        if 0 in x.shape:
            raise ShapeError(f"cannot take the statistics of an empty {format_shape(x.shape)}.")
        return x, mean, mean, mean, mean

    def compute(
        self, x: Array, gamma: Array, beta: Array, moving_mean: Array, moving_var: Array
    ) -> tuple[Array, ...]:
        axes, count = _other_axes(x), x.size // x.shape[1]
        mean = _sum(x, axes) / count
        centred = x - _along(mean, x)
        var = _sum(centred * centred, axes) / count
        inverse = 1 / np.sqrt(var + self.epsilon)
        unbiased = var * (count / max(count - 1, 1))
        return (
            centred * _along(gamma * inverse, x) + _along(beta, x),
            self.momentum * moving_mean + (1 - self.momentum) * mean,
            self.momentum * moving_var + (1 - self.momentum) * unbiased,
            mean,
            inverse,
        )

    def gradient(self, node: Node, dy: Value, *_: Value) -> list[Value | None]:
        x, gamma = node.inputs[:2]
        return [*BatchNormGradient().all_outputs(x, gamma, *node.outputs[3:], dy), None, None]


class BatchNormGradient(Operator):
    """From x, gamma, the batch's mean and 1 / deviation, and dy: those of x, gamma and beta."""

    domain = INTERNAL

    def infer(
        self, x: TensorDesc, gamma: TensorDesc, mean: TensorDesc, inv: TensorDesc, dy: TensorDesc
    ) -> tuple[TensorDesc, ...]:
        _check_channels(x, gamma, mean, inv)
        _check_gradient(x, dy)
        return x, gamma, gamma

    def compute(
        self, x: Array, gamma: Array, mean: Array, inverse: Array, dy: Array
    ) -> tuple[Array, ...]:
        axes, count = _other_axes(x), math.prod((len(x), *x.shape[2:]))
        normal = (x - _along(mean, x)) * _along(inverse, x)
        dgamma, dbeta = _sum(dy * normal, axes), _sum(dy, axes)
        inner = dy - _along(dbeta / count, x) - normal * _along(dgamma / count, x)
        return inner * _along(gamma * inverse, x), dgamma, dbeta


class LayerNormalization(Operator):
    """Over the axes from `axis` on, whose shape gamma and beta have.

    Gives y, then the mean and 1 / deviation with those axes kept. Only y has a gradient.
    """

    axis: int = -1
    epsilon: float = 1e-5

    def infer(self, x: TensorDesc, gamma: TensorDesc, beta: TensorDesc) -> tuple[TensorDesc, ...]:
        check_same_floats(x, gamma, beta)
        if not -x.rank <= self.axis < x.rank or x.shape[self.axis :] != gamma.shape:
            raise ShapeError(
                f"expects an input that is {format_shape(gamma.shape)} from axis {self.axis} on, "
                f"but got {format_shape(x.shape)}."
            )
        check_shape("beta", beta, gamma.shape)
        statistic = TensorDesc(x.shape[: self.axis] + (1,) * gamma.rank, x.dtype)
        return x, statistic, statistic

    def compute(self, x: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
        mean = _mean_of_last(x, gamma)
        centred = x - mean
        inverse = 1 / np.sqrt(_mean_of_last(centred * centred, gamma) + self.epsilon)
        return centred * inverse * gamma + beta, mean, inverse

    def gradient(self, node: Node, dy: Value, *_: Value) -> tuple[Value, ...]:
        x, gamma, _beta = node.inputs
        return LayerNormGradient(self.axis).all_outputs(x, gamma, *node.outputs[1:], dy)


class LayerNormGradient(Operator):
    """From x, gamma, the mean, 1 / deviation and dy, the gradients of x, gamma and beta."""

    domain = INTERNAL
    axis: int

    def infer(
        self, x: TensorDesc, gamma: TensorDesc, mean: TensorDesc, inv: TensorDesc, dy: TensorDesc
    ) -> tuple[TensorDesc, ...]:
        statistic = LayerNormalization(self.axis).infer(x, gamma, gamma)[1]
        check_same_floats(x, mean, inv)
        check_shape("the mean", mean, statistic.shape)
        check_shape("the deviation", inv, statistic.shape)
        _check_gradient(x, dy)
        return x, gamma, gamma

    def compute(
        self, x: Array, gamma: Array, mean: Array, inverse: Array, dy: Array
    ) -> tuple[Array, ...]:
        leading = tuple(range(x.ndim - gamma.ndim))
        normal, scaled = (x - mean) * inverse, dy * gamma
        inner = (
            scaled - _mean_of_last(scaled, gamma) - normal * _mean_of_last(scaled * normal, gamma)
        )
        return inner * inverse, _sum(dy * normal, leading), _sum(dy, leading)


def _check_channels(x: TensorDesc, gamma: TensorDesc, *others: TensorDesc) -> None:
    check_same_floats(x, gamma, *others)
    if x.rank < 2:
        raise ShapeError(f"expects an input of N×C×…, but got {format_shape(x.shape)}.")
    if x.shape[1:2] != gamma.shape:
        raise ShapeError(f"expects {format_shape(gamma.shape)} channels, but got {x.shape[1]}.")
    for other in others:
        check_shape("each parameter", other, gamma.shape)


def _check_gradient(x: TensorDesc, dy: TensorDesc) -> None:
    check_same_floats(x, dy)
    check_shape("the gradient", dy, x.shape)


def _along(per_channel: Array, x: Array) -> Array:
    return per_channel.reshape(per_channel.shape + (1,) * (x.ndim - 2))


def _other_axes(x: Array) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    """NumPy adds across rows one by one, which loses digits unless the total is a double."""
    return np.asarray(x.sum(axes, np.float64), np.promote_types(x.dtype, np.float32))


def _mean_of_last(x: Array, gamma: Array) -> Array:
    axes, dtype = tuple(range(-gamma.ndim, 0)), np.promote_types(x.dtype, np.float32)
    return np.asarray(x.sum(axes, dtype, keepdims=True) / gamma.size)

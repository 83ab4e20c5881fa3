"""Activation functions. NaN passes through all of them, so a diverged run looks diverged.

The common ones have a gradient operator, which a device can run in one pass. It takes the upstream
gradient and then the activation's output `y`, or its input `x` where the output is not enough.
At a kink, slopes are those of PyTorch's layers.
"""

import math

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Node,
    TensorDesc,
    Value,
    constant,
    format_shape,
)
from cellcraft_kernel.operators.arithmetic import Binary, FloatUnary, Unary
from cellcraft_kernel.operators.broadcasting import ReduceSum, unbroadcast
from cellcraft_kernel.operators.elementary import Exp, erf
from cellcraft_kernel.operators.logic import Greater, Where
from cellcraft_kernel.operators.shape import resolve_axis

GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _if_positive(x: Value, then: Value, otherwise: Value) -> Value:
    return Where()(Greater()(x, constant(0, x.dtype)), then, otherwise)


class Relu(Unary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.maximum(x, 0))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [ReluGrad()(dy, node.output)]


class Gate(Binary, abstract=True):
    """A gradient operator that lets some elements of the upstream gradient through."""

    domain = INTERNAL

    def gradient(self, node: Node, dz: Value) -> list[Value | None]:
        return [self(dz, node.inputs[1]), None]


class ReluGrad(Gate):
    def compute(self, dy: Array, y: Array) -> Array:
        return np.where(y > 0, dy, 0)


class Clip(Unary):
    """Limits values to a range. None leaves a side open."""

    min: float | None = None
    max: float | None = None

    def compute(self, x: Array) -> Array:
        x = x if self.min is None else np.maximum(x, self.min)
        return x if self.max is None else np.minimum(x, self.max)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [ClipGrad(self.min, self.max)(dy, node.output)]


class ClipGrad(Gate):
    min: float | None = None
    max: float | None = None

    def compute(self, dy: Array, y: Array) -> Array:
        above = y > (-math.inf if self.min is None else self.min)
        return np.where(above & (y < (math.inf if self.max is None else self.max)), dy, 0)


class LeakyRelu(FloatUnary):
    alpha: float = 0.01

    def compute(self, x: Array) -> Array:
        return np.where(x > 0, x, x * self.alpha)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [_if_positive(node.inputs[0], dy, dy * self.alpha)]


class PRelu(Binary):
    def infer(self, x: TensorDesc, slope: TensorDesc) -> TensorDesc:
        if super().infer(x, slope) != x:
            raise ShapeError(
                f"cannot apply {format_shape(slope.shape)} slopes to {format_shape(x.shape)}."
            )
        return x

    def compute(self, x: Array, slope: Array) -> Array:
        return np.where(x > 0, x, x * slope)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        x, slope = node.inputs
        return [_if_positive(x, dy, dy * slope), unbroadcast(dy * Clip(max=0)(x), slope)]


class Elu(FloatUnary):
    alpha: float = 1.0

    def compute(self, x: Array) -> Array:
        return np.where(x > 0, x, self.alpha * np.expm1(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [_if_positive(node.inputs[0], dy, dy * (node.output + self.alpha))]


class Sigmoid(FloatUnary):
    def compute(self, x: Array) -> Array:
        return sigmoid(x)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [SigmoidGrad()(dy, node.output)]


class SigmoidGrad(Binary):
    domain = INTERNAL

    def compute(self, dy: Array, y: Array) -> Array:
        return np.asarray(dy * y * (1 - y))

    def gradient(self, node: Node, dz: Value) -> list[Value]:
        dy, y = node.inputs
        return [self(dz, y), dz * dy * (1 - 2 * y)]


class Tanh(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.tanh(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [TanhGrad()(dy, node.output)]


class TanhGrad(Binary):
    domain = INTERNAL

    def compute(self, dy: Array, y: Array) -> Array:
        return np.asarray(dy * (1 - y * y))

    def gradient(self, node: Node, dz: Value) -> list[Value]:
        dy, y = node.inputs
        return [self(dz, y), -2 * dz * dy * y]


class Softplus(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.logaddexp(x, 0))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * Sigmoid()(node.inputs[0])]


class HardSigmoid(FloatUnary):
    alpha: float = 0.2
    beta: float = 0.5

    def compute(self, x: Array) -> Array:
        return np.clip(x * self.alpha + self.beta, 0, 1)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [ClipGrad(0, 1)(dy * self.alpha, node.output)]


class HardSwish(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(x * np.clip(x / 6 + 0.5, 0, 1))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        gate = HardSigmoid(1 / 6)(x)
        return [dy * (gate + ClipGrad(0, 1)(x / 6, gate))]


class Gelu(FloatUnary):
    """x times the normal distribution's share below x. `approximate` is "none" or "tanh"."""

    approximate: str = "none"

    def compute(self, x: Array) -> Array:
        if self.approximate == "tanh":
            return np.asarray(0.5 * x * (1 + np.tanh(GELU_SCALE * x * (1 + GELU_CUBIC * x * x))))
        return np.asarray(0.5 * x * (1 + erf(x * math.sqrt(0.5))))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [GeluGrad(self.approximate)(dy, node.inputs[0])]


class GeluGrad(Binary):
    domain = INTERNAL
    approximate: str = "none"

    def compute(self, dy: Array, x: Array) -> Array:
        if self.approximate == "tanh":
            curve = np.tanh(GELU_SCALE * x * (1 + GELU_CUBIC * x * x))
            slope = (1 - curve * curve) * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x)
        else:
            curve = erf(x * math.sqrt(0.5))
            slope = GELU_SCALE * np.exp(-0.5 * x * x)
        return np.asarray(dy * 0.5 * (1 + curve + x * slope))


class AlongAxis(FloatUnary, abstract=True):
    axis: int = -1

    def infer(self, x: TensorDesc) -> TensorDesc:
        resolve_axis(self.axis, x.shape)
        return super().infer(x)

    def shifted(self, x: Array) -> Array:
        """`x` less its largest element, so that no exponential overflows."""
        return np.asarray(x - x.max(self.axis, keepdims=True, initial=-np.inf))


class Softmax(AlongAxis):
    def compute(self, x: Array) -> Array:
        powers = np.exp(self.shifted(x))
        return np.asarray(powers / powers.sum(self.axis, keepdims=True))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [SoftmaxGrad(self.axis)(dy, node.output)]


class SoftmaxGrad(Binary):
    domain = INTERNAL
    axis: int = -1

    def compute(self, dy: Array, y: Array) -> Array:
        return np.asarray(y * (dy - (dy * y).sum(self.axis, keepdims=True)))

    def gradient(self, node: Node, dz: Value) -> list[Value]:
        dy, y = node.inputs
        total = ReduceSum((resolve_axis(self.axis, y.shape),))
        return [self(dz, y), dz * (dy - total(dy * y)) - dy * total(dz * y)]


class LogSoftmax(AlongAxis):
    def compute(self, x: Array) -> Array:
        shifted = self.shifted(x)
        # The peak's own 1 is left out of the sum, where it would swallow small shares.
        others = np.where(shifted == 0, 0, np.exp(shifted)).sum(self.axis, keepdims=True)
        ties = (shifted == 0).sum(self.axis, x.dtype, keepdims=True) - 1
        return np.asarray(shifted - np.log1p(others + ties))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        total = ReduceSum((resolve_axis(self.axis, dy.shape),))
        return [dy - Exp()(node.output) * total(dy)]

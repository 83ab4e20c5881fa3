"""The optimizers' update rules, each a pure function of one weight.

A step takes the weight, its gradient, the rule's scalar `figures` and its `state` tensors. It gives
the new weight and the new state. What changes with the step number, such as a schedule or Adam's
bias correction, is in the figures, of which most rules have only the rate.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np

from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import INTERNAL, Array, Operator, TensorDesc
from cellcraft_kernel.operators.operands import check_same_floats, check_shape

Input = TypeVar("Input")


class OptimizerStep(Operator, abstract=True):
    domain = INTERNAL
    state: ClassVar[tuple[str, ...]] = ()
    """The names of the tensors that the rule keeps for each weight, as MindSpore has them."""

    weight_decay: float = 0.0

    def figures(self, rate: float, updates: int) -> tuple[float, ...]:
        """The scalars of the update that follows so many others."""
        return (rate,)

    def split(self, inputs: Sequence[Input]) -> tuple[list[Input], list[Input]]:
        """The inputs that it replaces (weight and state), and those that it only reads."""
        end = 2 + len(self.figures(0.0, 0))
        return [inputs[0], *inputs[end:]], list(inputs[1:end])

    def infer(self, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        check_same_floats(*inputs)
        (weight, *state), (gradient, *figures) = self.split(inputs)
        check_shape("the gradient", gradient, weight.shape)
        for figure in figures:
            check_shape("the rate", figure, ())
        if len(state) != len(self.state):
            raise InvalidValueError(f"keeps {len(self.state)} tensors, but got {len(state)}.")
        for name, desc in zip(self.state, state, strict=True):
            check_shape(name, desc, weight.shape)
        return (weight,) * (1 + len(state))

    def _decayed(self, gradient: Array, weight: Array) -> Array:
        return gradient + self.weight_decay * weight if self.weight_decay else gradient


class DescentStep(OptimizerStep):
    def compute(self, weight: Array, gradient: Array, rate: Array) -> tuple[Array, ...]:
        return (weight - rate * self._decayed(gradient, weight),)


class MomentumStep(OptimizerStep):
    state = ("moments",)
    momentum: float = 0.9
    nesterov: bool = False

    def compute(
        self, weight: Array, gradient: Array, rate: Array, velocity: Array
    ) -> tuple[Array, ...]:
        gradient = self._decayed(gradient, weight)
        velocity = self.momentum * velocity + gradient
        direction = gradient + self.momentum * velocity if self.nesterov else velocity
        return weight - rate * direction, velocity


class AdaptiveMoments(OptimizerStep, abstract=True):
    state: ClassVar[tuple[str, ...]] = ("moment1", "moment2")
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def _correction(self, updates: int) -> float:
        """What makes up for the moments' start at 0."""
        return math.sqrt(1 - self.beta2 ** (updates + 1)) / (1 - self.beta1 ** (updates + 1))

    def _moments(self, gradient: Array, mean: Array, square: Array) -> tuple[Array, Array]:
        return _blend(mean, gradient, self.beta1), _blend(square, gradient * gradient, self.beta2)


class AdamStep(AdaptiveMoments):
    nesterov: bool = False

    def figures(self, rate: float, updates: int) -> tuple[float, ...]:
        return (rate * self._correction(updates),)

    def compute(
        self, weight: Array, gradient: Array, rate: Array, mean: Array, square: Array
    ) -> tuple[Array, ...]:
        gradient = self._decayed(gradient, weight)
        mean, square = self._moments(gradient, mean, square)
        direction = _blend(mean, gradient, self.beta1) if self.nesterov else mean
        return weight - rate * direction / (np.sqrt(square) + self.epsilon), mean, square


class AmsgradStep(AdaptiveMoments):
    state = ("moment1", "moment2", "vhat")

    def figures(self, rate: float, updates: int) -> tuple[float, ...]:
        return (rate * self._correction(updates),)

    def compute(
        self, weight: Array, gradient: Array, rate: Array, mean: Array, square: Array, peak: Array
    ) -> tuple[Array, ...]:
        mean, square = self._moments(self._decayed(gradient, weight), mean, square)
        peak = np.maximum(peak, square)
        return weight - rate * mean / (np.sqrt(peak) + self.epsilon), mean, square, peak


class AdamWeightDecayStep(AdaptiveMoments):
    """The decay bypasses the moments."""

    state = ("adam_m", "adam_v")

    def compute(
        self, weight: Array, gradient: Array, rate: Array, mean: Array, square: Array
    ) -> tuple[Array, ...]:
        mean, square = self._moments(gradient, mean, square)
        direction = self._decayed(mean / (np.sqrt(square) + self.epsilon), weight)
        return weight - rate * direction, mean, square


class AdamWStep(AdaptiveMoments):
    """The decay bypasses the moments, and their bias correction too."""

    def figures(self, rate: float, updates: int) -> tuple[float, ...]:
        return rate * self._correction(updates), rate * self.weight_decay

    def compute(
        self, weight: Array, gradient: Array, rate: Array, decay: Array, mean: Array, square: Array
    ) -> tuple[Array, ...]:
        mean, square = self._moments(gradient, mean, square)
        kept = weight - decay * weight if self.weight_decay else weight
        return kept - rate * mean / (np.sqrt(square) + self.epsilon), mean, square


class RMSPropStep(OptimizerStep):
    state: ClassVar[tuple[str, ...]] = ("mean_square", "moment")
    decay: float = 0.9
    momentum: float = 0.0
    epsilon: float = 1e-10

    def compute(
        self, weight: Array, gradient: Array, rate: Array, square: Array, velocity: Array
    ) -> tuple[Array, ...]:
        gradient = self._decayed(gradient, weight)
        square = _blend(square, gradient * gradient, self.decay)
        velocity = self.momentum * velocity + rate * gradient / np.sqrt(square + self.epsilon)
        return weight - velocity, square, velocity


class CenteredRMSPropStep(OptimizerStep):
    state = ("mean_square", "moment", "mean_grad")
    decay: float = 0.9
    momentum: float = 0.0
    epsilon: float = 1e-10

    def compute(
        self, weight: Array, gradient: Array, rate: Array, square: Array, speed: Array, mean: Array
    ) -> tuple[Array, ...]:
        gradient = self._decayed(gradient, weight)
        square = _blend(square, gradient * gradient, self.decay)
        mean = _blend(mean, gradient, self.decay)
        deviation = np.sqrt(np.maximum(square - mean * mean, 0) + self.epsilon)
        speed = self.momentum * speed + rate * gradient / deviation
        return weight - speed, square, speed, mean


class AdagradStep(OptimizerStep):
    state = ("accum",)
    update_slots: bool = True

    def compute(
        self, weight: Array, gradient: Array, rate: Array, squares: Array
    ) -> tuple[Array, ...]:
        gradient = self._decayed(gradient, weight)
        if self.update_slots:
            squares = squares + gradient * gradient
        # The floor only matters where no gradient has come yet, and 0 / 0 would be NaN.
        deviation = np.sqrt(np.maximum(squares, np.finfo(squares.dtype).tiny))
        return weight - rate * gradient / deviation, squares


def _blend(old: Array, new: Array, share_of_old: float) -> Array:
    return share_of_old * old + (1 - share_of_old) * new

"""Layers that tell attention where in its sequence each step stands.

Each counts the steps of its input with one `arange`, so the length is free, and no table but a
learned one is stored.
"""

import math
from typing import Any

from cellcraft import ops
from cellcraft.catalogue.kinds import Number
from cellcraft.nn.attention import FEATURES
from cellcraft.nn.layer import COUNT, Layer, attribute, initial, weights_dtype
from cellcraft.ops.initializers import Start
from cellcraft.ops.operands import floating, like
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Dim

BASE = "The slowest wave takes about 2π times this many steps, and the fastest 2π steps."


def _angles(steps: Dim, features: Dim, base: float) -> Tensor:
    """How far each pair of features has turned at each step, as steps × pairs."""
    if not isinstance(features, int) or features % 2:
        raise ShapeError(f"needs an even number of features, which it pairs, but got {features}.")
    pairs = ops.arange(features // 2, dtype="float32")
    speeds = ops.exp(pairs * (-2 * math.log(base) / features))
    return ops.expand_dims(ops.arange(steps, dtype="float32"), 1) * speeds


class LearnedPositions(Layer, family="attention"):
    """Adds a learned vector for each step of N×T×C, as GPT-2 does."""

    context: int = attribute(COUNT, "The most steps that it takes.", palette=64, common=True)
    features: int = attribute(COUNT, "The number of features.", follows=FEATURES)
    weight_init: Start = initial("weight", default="normal")
    dtype: Any = weights_dtype(default="float32")

    def setup(self) -> None:
        self.weight = self.parameter("weight_init", (self.context, self.features))

    def construct(self, x: Operand) -> Tensor:
        sequences = Tensor.wrap(like(x, self.weight.value))
        self.expect_axes(sequences.value, "N×T×C")
        _, steps, features = sequences.shape
        self.expect_size("features", self.features, features)
        if isinstance(steps, int) and steps > self.context:
            raise ShapeError(
                f"has positions for {self.context} steps, but got {steps}. Set its context to "
                f"{steps}."
            )
        return sequences + ops.gather(self.weight, ops.arange(steps), 0)

    def extend_repr(self) -> str:
        return f"context={self.context}, features={self.features}"


class SinusoidalPositions(Layer, family="attention"):
    """Adds sines and cosines of the step's number to N×T×C, as the first Transformer did."""

    base: float = attribute(Number(1), BASE, default=10000.0)

    def construct(self, x: Operand) -> Tensor:
        sequences = Tensor.wrap(floating(x))
        self.expect_axes(sequences.value, "N×T×C")
        _, steps, features = sequences.shape
        angles = _angles(steps, features, self.base)
        waves = ops.stack((ops.sin(angles), ops.cos(angles)), 2).flatten(1)
        return sequences + _in_dtype(waves, sequences)

    def extend_repr(self) -> str:
        return f"base={self.base}"


class RotaryPositions(Layer, family="attention"):
    """Turns queries or keys by their step's number, so that their products depend on distance.

    The steps and the features are the last two axes. As in Llama, each feature of the first half is
    paired with the same one of the second.
    """

    base: float = attribute(Number(1), BASE, default=10000.0)

    def construct(self, x: Operand) -> Tensor:
        heads = Tensor.wrap(floating(x))
        self.expect_axes(heads.value, "N×heads×T×C", "N×T×C")
        steps, features = heads.shape[-2:]
        angles = _angles(steps, features, self.base)
        angles = ops.concat((angles, angles), 1)
        cosines, sines = (_in_dtype(wave(angles), heads) for wave in (ops.cos, ops.sin))
        first, second = heads[..., : features // 2], heads[..., features // 2 :]
        return heads * cosines + ops.concat((-second, first), -1) * sines

    def extend_repr(self) -> str:
        return f"base={self.base}"


def _in_dtype(waves: Tensor, other: Tensor) -> Tensor:
    """Angles are worked out in float32, since half precision cannot tell late steps apart."""
    return waves if waves.dtype == other.dtype else waves.astype(other.dtype)

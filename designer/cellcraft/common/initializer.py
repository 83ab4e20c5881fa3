"""The initializers, at MindSpore's import path."""

# ruff: noqa: I001
# fmt: off
from cellcraft.ops.initializers import (
    Constant, HeNormal, HeUniform, Initializer, Normal, One, Orthogonal, TruncatedNormal, Uniform,
    XavierNormal, XavierUniform, Zero, initializer,
)

__all__ = [
    "Constant", "HeNormal", "HeUniform", "Initializer", "Normal", "One", "Orthogonal",
    "TruncatedNormal", "Uniform", "XavierNormal", "XavierUniform", "Zero", "initializer",
]

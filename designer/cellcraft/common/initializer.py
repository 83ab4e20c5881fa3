"""The initializers, at MindSpore's import path."""

# ruff: noqa: I001
# fmt: off
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.ops.initializers import (
    Constant, HeNormal, HeUniform, Initializer, Normal, One, Orthogonal, TruncatedNormal, Uniform,
    XavierNormal, XavierUniform, Zero, initializer,
)

__all__ = [
    "Constant", "HeNormal", "HeUniform", "Initializer", "Normal", "One", "Orthogonal",
    "TruncatedNormal", "Uniform", "XavierNormal", "XavierUniform", "Zero", "initializer",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)

"""Operators on the bits of integers."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import Array, TensorDesc
from cellcraft_kernel.operators.arithmetic import Binary


class Bitwise(Binary, abstract=True):
    function: ClassVar[Callable[..., Array]]

    def infer(self, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        if a.dtype.kind not in "iu":
            raise InvalidTypeError(f"expects integers, not {a.dtype}.")
        return super().infer(a, b)

    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(type(self).function(a, b))


class BitwiseAnd(Bitwise):
    function = np.bitwise_and


class BitwiseOr(Bitwise):
    function = np.bitwise_or


class BitwiseXor(Bitwise):
    function = np.bitwise_xor


class BitShift(Bitwise):
    """Shifts the bits of integers. `direction` is "LEFT" or "RIGHT"."""

    direction: str

    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(a << b if self.direction == "LEFT" else a >> b)

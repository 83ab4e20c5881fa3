"""Arithmetic and tests that are made of the basic functions, which is how a design shows them."""

import math
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice
from cellcraft.ops import math_ops
from cellcraft.ops.array_ops import where
from cellcraft.ops.function import require_eager
from cellcraft.ops.operands import promoted
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.operators import bitwise

_ROUNDING = Attribute(Choice(None, "floor", "trunc"), "", name="rounding_mode")


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """The first tensor divided by the second, rounded down or toward zero if asked."""
    if rounding_mode is None:
        return math_ops.div(input, other)
    if _ROUNDING.parse(rounding_mode, "div") == "floor":
        return math_ops.floor_divide(input, other)
    if is_floating_point(input) or is_floating_point(other):
        return trunc(math_ops.div(input, other))
    return math_ops.floor_divide(math_ops.sub(input, fmod(input, other)), other)


def fmod(input: Operand, other: Operand) -> Tensor:
    """What is left after dividing and rounding toward zero. It has the first tensor's sign."""
    x = as_tensor(input)
    return math_ops.remainder(x.abs(), abs(other)) * x.sign()  # type: ignore[arg-type]


def trunc(input: Operand) -> Tensor:
    """Each element rounded toward zero."""
    x = as_tensor(input)
    return where(x < 0, x.ceil(), x.floor())


def frac(x: Operand) -> Tensor:
    """What follows the decimal point, with its sign."""
    return math_ops.sub(x, trunc(x))


def lerp(input: Operand, end: Operand, weight: Operand) -> Tensor:
    """The point that is `weight` of the way from the first tensor to the second."""
    return math_ops.sub(end, input) * weight + input


def addcmul(input: Operand, tensor1: Operand, tensor2: Operand, value: Operand = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return math_ops.mul(tensor1, tensor2) * value + input


def addcdiv(input: Operand, tensor1: Operand, tensor2: Operand, value: Operand = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return math_ops.div(tensor1, tensor2) * value + input


def addn(x: Any) -> Any:
    """The sum of a list of tensors."""
    return sum(x[1:], as_tensor(x[0]))


def xlogy(input: Operand, other: Operand) -> Tensor:
    """The first tensor times the logarithm of the second, and zero where the first is."""
    return math_ops.log(where(as_tensor(input) == 0, 1, other)) * input


def isinf(input: Operand) -> Tensor:
    """True where an element is infinite."""
    return ~math_ops.isfinite(input) & ~math_ops.isnan(input)


def isclose(
    input: Operand, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """True where two tensors differ by at most `atol + rtol * abs(other)`."""
    a, b = as_tensor(input), as_tensor(other)
    close: Tensor = (a == b) | (((a - b).abs() <= b.abs() * rtol + atol) & b.isfinite())
    return close | (a.isnan() & b.isnan()) if equal_nan else close


def nan_to_num(
    input: Operand,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    """Replaces NaN with zero, and the infinities with the dtype's limits, or with these numbers."""
    x = as_tensor(input)
    if x.value.dtype.kind != "f":
        return x
    limit = float(np.finfo(x.value.dtype).max)
    x = where(isinf(x) & (x > 0), limit if posinf is None else posinf, x)
    x = where(isinf(x) & (x < 0), -limit if neginf is None else neginf, x)
    return where(x.isnan(), nan or 0, x)


def logical_xor(input: Operand, other: Operand) -> Tensor:
    """True where just one of two tensors is."""
    return math_ops.not_equal(as_tensor(input).bool(), as_tensor(other).bool())


def _of_bits(logical: Any, operator: bitwise.Bitwise, input: Operand, other: Operand) -> Any:
    if as_tensor(input).dtype == as_tensor(other).dtype == "bool":
        return logical(input, other)
    require_eager("A bitwise operation on integers")
    return Tensor.wrap(operator(*promoted(input, other)))


def bitwise_and(input: Operand, other: Operand) -> Any:
    """The bits that both tensors have."""
    return _of_bits(math_ops.logical_and, bitwise.BitwiseAnd(), input, other)


def bitwise_or(input: Operand, other: Operand) -> Any:
    """The bits that either tensor has."""
    return _of_bits(math_ops.logical_or, bitwise.BitwiseOr(), input, other)


def bitwise_xor(input: Operand, other: Operand) -> Any:
    """The bits that just one of two tensors has."""
    return _of_bits(math_ops.not_equal, bitwise.BitwiseXor(), input, other)


def deg2rad(x: Operand) -> Tensor:
    """Degrees as radians."""
    return as_tensor(x) * (math.pi / 180)


def rad2deg(x: Operand) -> Tensor:
    """Radians as degrees."""
    return as_tensor(x) * (180 / math.pi)


def identity(input_x: Operand) -> Tensor:
    """The same values."""
    return Tensor.wrap(as_tensor(input_x).value) if type(input_x) is Tensor else Tensor(input_x)


def dtype(input_x: Operand) -> Any:
    """The type of a tensor's elements."""
    return as_tensor(input_x).dtype


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def is_floating_point(input: Operand) -> bool:
    return as_tensor(input).value.dtype.kind == "f"

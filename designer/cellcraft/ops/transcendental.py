"""The rarer functions of one number: circular, hyperbolic and logarithmic."""

import math

from cellcraft.ops.array_ops import where
from cellcraft.ops.function import function
from cellcraft.ops.math_ops import cos, erf, exp, log, maximum, sin, sub
from cellcraft.ops.operands import floating
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.operators import elementary, trigonometry

wrap = Tensor.wrap


@function("Atan", "math")
def atan(input: Operand) -> Tensor:
    """The angle whose tangent each element is."""
    return wrap(trigonometry.Atan()(floating(input)))


@function("Asin", "math")
def asin(input: Operand) -> Tensor:
    """The angle whose sine each element is."""
    return wrap(trigonometry.Asin()(floating(input)))


@function("Acos", "math")
def acos(input: Operand) -> Tensor:
    """The angle whose cosine each element is."""
    return wrap(trigonometry.Acos()(floating(input)))


@function("Sinh", "math")
def sinh(input: Operand) -> Tensor:
    """The hyperbolic sine of each element."""
    return wrap(trigonometry.Sinh()(floating(input)))


@function("Cosh", "math")
def cosh(input: Operand) -> Tensor:
    """The hyperbolic cosine of each element."""
    return wrap(trigonometry.Cosh()(floating(input)))


@function("Log1p", "math")
def log1p(input: Operand) -> Tensor:
    """The logarithm of one more than each element, exact near zero."""
    return wrap(elementary.Log1p()(floating(input)))


@function("Expm1", "math")
def expm1(input: Operand) -> Tensor:
    """One less than e to the power of each element, exact near zero."""
    return wrap(elementary.Expm1()(floating(input)))


# These are made of other functions, which is how a design shows them.


def tan(input: Operand) -> Tensor:
    """The tangent of each element, in radians."""
    return sin(input) / cos(input)


def atan2(input: Operand, other: Operand) -> Tensor:
    """The angle of the point whose y is the first tensor and whose x is the second."""
    y, x = as_tensor(input), as_tensor(other)
    is_steep = y.abs() > x.abs()
    longer = where(is_steep, y, x)
    angle = atan(where(is_steep, -x, y) / where(longer == 0, 1, longer))
    turns = where(is_steep, 0.5, (x < 0).astype(angle.dtype))
    return angle + where(y < 0, -turns, turns) * math.pi


def atanh(input: Operand) -> Tensor:
    """The inverse of tanh."""
    return (log1p(input) - log1p(-as_tensor(input))) / 2


def log2(input: Operand) -> Tensor:
    """The logarithm to the base 2."""
    return log(input) / math.log(2)


def log10(input: Operand) -> Tensor:
    """The logarithm to the base 10."""
    return log(input) / math.log(10)


def exp2(input: Operand) -> Tensor:
    """2 to the power of each element."""
    return 2.0 ** as_tensor(input)


def erfc(input: Operand) -> Tensor:
    """One less the error function."""
    return 1 - erf(input)


def logaddexp(input: Operand, other: Operand) -> Tensor:
    """The logarithm of the sum of two exponentials, without overflow."""
    return maximum(input, other) + log1p(exp(-sub(input, other).abs()))


def logit(input: Operand, eps: float | None = None) -> Tensor:
    """The inverse of the sigmoid. With `eps`, the input stays that far from 0 and 1."""
    chance = as_tensor(input) if eps is None else as_tensor(input).clamp(eps, 1 - eps)
    return log(chance / (1 - chance))

"""Functions of vectors, to about float32's precision. NaN passes through all of them."""

import math

from cellcraft_kernel.devices.cpu.kernels.language import inline
from cellcraft_kernel.devices.cpu.kernels.vector import (
    Vector,
    binary_exponent,
    power_of_two,
    select,
)

# ln 2 in two parts, the first of which has few enough bits to be multiplied exactly.
LN2_HEAD = 355 / 512
LN2_TAIL = math.log(2) - LN2_HEAD
LOG2_E = math.log2(math.e)
ROUNDER = 1.5 * 2**23  # floats this large have no fraction
SQRT2, SQRT_2PI = math.sqrt(2), math.sqrt(2 * math.pi)
GELU_CUBIC = 0.044715


@inline
def maximum(a: Vector, b: Vector) -> Vector:
    return select(a == a, select(a > b, a, b), a)


@inline
def clamp(x: Vector, low: float, high: float) -> Vector:
    x = select(x < low, low, x)
    return select(x > high, high, x)


@inline
def gated(gradient: Vector, y: Vector, low: float, high: float) -> Vector:
    """The gradient of a clamp whose output was `y`."""
    return select(y > low, select(y < high, gradient, 0), 0)


@inline
def exp(x: Vector) -> Vector:
    """2**n × exp(r), where r = x − n ln 2 is small enough for Taylor's series."""
    x = clamp(x, -87.5, 89.0)
    n = (x * LOG2_E + ROUNDER) - ROUNDER
    r = x - n * LN2_HEAD - n * LN2_TAIL
    series = 1 / 3 + r * (1 / 12 + r * (1 / 60 + r * (1 / 360 + r * (1 / 2520))))
    return (2 + r * (2 + r * (1 + r * series))) * power_of_two(n - 1)


@inline
def decay(x: Vector) -> Vector:
    """exp(x) for x ≤ 0 in fewer steps, to 2e-7 of exp(0). The series is fitted to 2**r."""
    x = x * LOG2_E
    x = select(x < -127, -127, x)
    n = (x + ROUNDER) - ROUNDER
    r = x - n
    series = 0.0555073375 + r * (0.00967151287 + r * 0.00132647239)
    return (1 + r * (0.693146978 + r * (0.240222421 + r * series))) * power_of_two(n)


@inline
def log(x: Vector) -> Vector:
    """n ln 2 + 2 atanh((m − 1) / (m + 1)), where m = x / 2**n is near 1."""
    n = clamp(binary_exponent(x * SQRT2), -126.0, 126.0)
    m = x * power_of_two(0 - n)
    r = (m - 1) / (m + 1)
    square = r * r
    series = r * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9)))))
    finite = select(x == math.inf, x, n * LN2_HEAD + (n * LN2_TAIL + series))
    return select(x > 0, finite, select(x == 0, -math.inf, math.nan))


@inline
def log1p(x: Vector) -> Vector:
    """Dividing by what was really added to 1 undoes the rounding of that sum."""
    total = 1 + x
    return select(total == 1, x, log(total) * (x / (total - 1)))


@inline
def tanh(x: Vector) -> Vector:
    """Near zero the exponential formula cancels, so Taylor's series takes over."""
    square = x * x
    series = 2 / 15 + square * (-17 / 315 + square * (62 / 2835))
    near_zero = x + x * square * (-1 / 3 + square * series)
    return select(square < 0.09, near_zero, 1 - 2 / (1 + exp(x + x)))


@inline
def erf(x: Vector) -> Vector:
    """Abramowitz and Stegun's formula 7.1.26."""
    t = 1 / (1 + 0.3275911 * select(x < 0, 0 - x, x))
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    size = 1 - t * (0.254829592 + t * (-0.284496736 + t * series)) * exp(0 - x * x)
    return select(x < 0, 0 - size, size)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@inline
def normal_curves(x: Vector) -> tuple[Vector, Vector]:
    """The normal distribution's share below x, as from `erf`, and its density at x."""
    t, bell = 1 / (1 + 0.3275911 / SQRT2 * select(x < 0, 0 - x, x)), decay(-0.5 * x * x)
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    tail = t * (0.254829592 + t * (-0.284496736 + t * series)) * (0.5 * bell)
    return select(x < 0, tail, 1 - tail), bell * (1 / SQRT_2PI)


@inline
def nearly_normal_curves(x: Vector) -> tuple[Vector, Vector]:
    """The same two, as GELU's approximation by tanh has them. 1 + tanh(u) is 2 sigmoid(2u)."""
    square, scale = x * x, 4 / SQRT_2PI
    share = sigmoid(x * (scale + scale * GELU_CUBIC * square))
    return share, share * (1 - share) * (scale + 3 * scale * GELU_CUBIC * square)

"""Powers, exponentials and the other functions of school mathematics, element by element."""

import math

import numpy as np

from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import INTERNAL, Array, Node, Value, constant
from cellcraft_kernel.operators.arithmetic import Binary, FloatUnary, Unary
from cellcraft_kernel.operators.broadcasting import unbroadcast
from cellcraft_kernel.operators.logic import Equal, Not, cast, keep_where


def erf(x: Array) -> Array:
    """The error function, which NumPy lacks."""
    if x.dtype == np.float64:
        return np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape)
    # Abramowitz and Stegun's formula 7.1.26, whose error of 1.5e-7 is float32's own.
    t = 1 / (1 + 0.3275911 * np.abs(x, dtype=np.float64))
    series = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t)
    return np.asarray(np.sign(x) * (1 - series * np.exp(-x * x)), x.dtype)


class Exp(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.exp(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * node.output]


class Log(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.log(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy / node.inputs[0]]


class Expm1(FloatUnary):
    domain = INTERNAL

    def compute(self, x: Array) -> Array:
        return np.asarray(np.expm1(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * (node.output + 1)]


class Log1p(FloatUnary):
    domain = INTERNAL

    def compute(self, x: Array) -> Array:
        return np.asarray(np.log1p(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy / (node.inputs[0] + 1)]


class Sqrt(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.sqrt(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * 0.5 / node.output]


class Reciprocal(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(1 / x)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [-dy * node.output * node.output]


class Sin(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.sin(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * Cos()(node.inputs[0])]


class Cos(FloatUnary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.cos(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [-dy * Sin()(node.inputs[0])]


class Erf(FloatUnary):
    def compute(self, x: Array) -> Array:
        return erf(x)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        return [dy * (2 / math.sqrt(math.pi)) * Exp()(-x * x)]


class Abs(Unary):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.abs(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * Sign()(node.inputs[0])]


class Staircase(Unary, abstract=True):
    """Constant between its jumps, so its gradient is zero."""

    def gradient(self, node: Node, dy: Value) -> list[None]:
        return [None]


class Sign(Staircase):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.sign(x))


class Floor(Staircase):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.floor(x))


class Ceil(Staircase):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.ceil(x))


class Round(Staircase):
    """Halves go to the even neighbour."""

    def compute(self, x: Array) -> Array:
        return np.round(x)


class Pow(Binary):
    def compute(self, base: Array, exponent: Array) -> Array:
        if exponent.dtype.kind == "i" and (exponent < 0).any():
            raise InvalidValueError("cannot raise integers to a negative power. Use floats.")
        return np.asarray(base**exponent)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        base, exponent = node.inputs
        zero = constant(0, dy.dtype)
        # Both formulas give 0 × ∞ where the slope is in fact zero.
        by_base = keep_where(Not()(Equal()(exponent, zero)), exponent * self(base, exponent - 1))
        by_exponent = keep_where(Not()(Equal()(base, zero)), node.output * Log()(base))
        return [unbroadcast(dy * by_base, base), unbroadcast(dy * by_exponent, exponent)]


class Extremum(Binary, abstract=True):
    """NaN in either operand wins. Operands that tie share the gradient."""

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        share = dy / (cast(Equal()(a, b), dy.dtype) + 1)
        return [unbroadcast(keep_where(Equal()(x, node.output), share), x) for x in (a, b)]


class Max(Extremum):
    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(np.maximum(a, b))


class Min(Extremum):
    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(np.minimum(a, b))

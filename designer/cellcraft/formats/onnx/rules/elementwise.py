"""Arithmetic, logic and activations. Those that ONNX defines by a function are left to that."""

from functools import reduce

import numpy as np

from cellcraft.design.operators.known import known
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import axes_of, broadcast, dtype_of, reshaped
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import OPERATORS, Operator, Value, constant, product
from cellcraft_kernel.operators import activations as act
from cellcraft_kernel.operators.arithmetic import Add, Mod
from cellcraft_kernel.operators.bitwise import BitShift, BitwiseXor
from cellcraft_kernel.operators.elementary import Max, Min, Pow
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import And, Equal, Greater, IsInf, Less, Where, cast
from cellcraft_kernel.operators.reductions import ArgMax

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish IsNaN
Log Log1p Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh"""
BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
LessOrEqual Mul Or Sub Xor"""


def _unary(name: str) -> None:
    @rule(name)
    def apply(x: Value) -> Value:
        operator: Operator = OPERATORS[name]()
        return operator(x)


def _binary(name: str) -> None:
    @rule(name)
    def apply(a: Value, b: Value) -> Value:
        return broadcast(OPERATORS[name](), a, b)


def _variadic(name: str, operator: Operator) -> None:
    @rule(name)
    def apply(*inputs: Value) -> Value:
        total = reduce(lambda a, b: broadcast(operator, a, b), inputs)
        return total / len(inputs) if name == "Mean" else total


def _along_axis(name: str) -> None:
    def hardmax(x: Value, axis: int) -> Value:
        places = reshaped(Range(0, x.shape[axis])(), x.shape[axis], *[1] * len(x.shape[axis + 1 :]))
        return cast(Equal()(ArgMax(axis)(x), places), x.dtype)

    @rule(name)
    def apply(x: Value, *, axis: int = -1, flatten: int = 0) -> Value:
        """With `flatten`, as before opset 13, all the axes from `axis` on count as one."""
        (axis,) = axes_of([axis], x)
        rows = reshaped(x, *x.shape[:axis], product(x.shape[axis:])) if flatten else x
        y = hardmax(rows, axis) if name == "Hardmax" else OPERATORS[name](axis)(rows)
        return reshaped(y, *x.shape)


for _name in UNARY.split():
    _unary(_name)
for _name in BINARY.split():
    _binary(_name)
for _name, _operator in {"Sum": Add(), "Mean": Add(), "Max": Max(), "Min": Min()}.items():
    _variadic(_name, _operator)
for _name in ("Softmax", "LogSoftmax", "Hardmax"):
    _along_axis(_name)


@rule("Mod")
def mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return broadcast(Mod(bool(fmod)), a, b)


@rule("Pow", statistics="exponent")
def power(base: Value, exponent: Value) -> Value:
    dtype = "float64" if (base.dtype.kind, exponent.dtype.kind) == ("i", "f") else base.dtype
    return cast(broadcast(Pow(), cast(base, dtype), cast(exponent, dtype)), base.dtype)


@rule("BitShift")
def shift(a: Value, b: Value, *, direction: str) -> Value:
    if direction not in ("LEFT", "RIGHT"):
        raise InvalidValueError(f"has no direction {direction!r}.")
    return broadcast(BitShift(direction), a, b)


@rule("BitwiseNot")
def invert(x: Value) -> Value:
    return BitwiseXor()(x, constant(~np.zeros((), x.dtype)))


@rule("IsInf")
def is_infinite(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    found = IsInf()(x)
    for wanted, other_sign in ((detect_negative, Greater()), (detect_positive, Less())):
        found = found if wanted else And()(found, other_sign(x, constant(0, x.dtype)))
    return found


@rule("Where")
def where(condition: Value, a: Value, b: Value) -> Value:
    return broadcast(Where(), condition, a, b)


@rule("Cast", widens=False)
def convert(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """`to` is ONNX's number of an element type: 1 is float32, 6 int32, 7 int64 and 9 bool."""
    return cast(x, dtype_of(to))


@rule("CastLike", widens=False)
def convert_like(x: Value, model: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, model.dtype)


@rule("Clip", static="min max")
def clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    bounds = {name: bound for name, bound in (("min", min), ("max", max)) if bound is not None}
    arrays = {name: known(bound) for name, bound in bounds.items()}
    fixed = {name: a.item() for name, a in arrays.items() if a is not None and a.dtype != object}
    if fixed.keys() == bounds.keys() and x.dtype.kind == "f":
        return act.Clip(**fixed)(x)
    for name, bound in bounds.items():
        x = (Max() if name == "min" else Min())(x, cast(reshaped(bound), x.dtype))
    return x


@rule("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return act.LeakyRelu(alpha)(x)


@rule("PRelu")
def parametric_relu(x: Value, slope: Value) -> Value:
    return broadcast(act.PRelu(), x, slope)


@rule("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return act.Elu(alpha)(x)


@rule("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return act.HardSigmoid(alpha, beta)(x)


@rule("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    if approximate not in ("none", "tanh"):
        raise InvalidValueError(f"has no approximation {approximate!r}.")
    return act.Gelu(approximate)(x)

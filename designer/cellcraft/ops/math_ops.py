"""Arithmetic, comparisons and matrix products. Shapes broadcast, and dtypes are promoted."""

from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Number, optional
from cellcraft.ops.function import function
from cellcraft.ops.operands import NUMBERS, floating, number, numeric, promoted, value_of
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Value, constant, format_shape
from cellcraft_kernel.operators import arithmetic, elementary, logic
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import MatMul

wrap = Tensor.wrap


def _numbers(*operands: Operand) -> list[Value]:
    values = promoted(*operands)
    if values[0].dtype.kind == "b":
        raise InvalidTypeError(
            "does not work on booleans alone. Use & and |, or convert them with astype(int32)."
        )
    return values


def _truth(operand: Operand) -> Value:
    return cast(value_of(operand), "bool")


def _remainder(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return arithmetic.Mod()(a, b)
    rest = arithmetic.Mod(fmod=True)(a, b)
    wrong_sign = logic.Less()(rest * elementary.Sign()(b), constant(0, a.dtype))
    return logic.Where()(wrong_sign, rest + b, rest)


@function("Add", "math", operator="+")
def add(input: Operand, other: Operand) -> Tensor:
    """The sum of two tensors, element by element, as in a residual connection."""
    return wrap(arithmetic.Add()(*_numbers(input, other)))


@function("Sub", "math", operator="-")
def sub(input: Operand, other: Operand) -> Tensor:
    """The first tensor less the second, element by element."""
    return wrap(arithmetic.Sub()(*_numbers(input, other)))


@function("Mul", "math", operator="*")
def mul(input: Operand, other: Operand) -> Tensor:
    """The product of two tensors, element by element, as in a gate."""
    a, b = promoted(input, other)
    return wrap(logic.And()(a, b) if a.dtype.kind == "b" else arithmetic.Mul()(a, b))


@function("Div", "math", operator="/")
def div(input: Operand, other: Operand) -> Tensor:
    """The first tensor divided by the second. Integers give float32."""
    return wrap(arithmetic.Div()(*promoted(input, other, to_float=True)))


@function("FloorDiv", "math", operator="//")
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """The quotient, rounded down."""
    a, b = _numbers(input, other)
    whole = (a - _remainder(a, b)) / b
    return wrap(elementary.Round()(whole) if a.dtype.kind == "f" else whole)


@function("Remainder", "math", operator="%")
def remainder(input: Operand, other: Operand) -> Tensor:
    """What is left after dividing and rounding down. It has the divisor's sign."""
    return wrap(_remainder(*_numbers(input, other)))


@function("Pow", "math", operator="**")
def pow(input: Operand, exponent: Operand) -> Tensor:
    """The first tensor to the power of the second."""
    base, power = _numbers(input, exponent)
    squared = isinstance(exponent, int | float) and exponent == 2
    return wrap(base * base if squared else elementary.Pow()(base, power))


@function("Maximum", "math")
def maximum(input: Operand, other: Operand) -> Tensor:
    """The larger of two tensors, element by element."""
    return wrap(elementary.Max()(*_numbers(input, other)))


@function("Minimum", "math")
def minimum(input: Operand, other: Operand) -> Tensor:
    """The smaller of two tensors, element by element."""
    return wrap(elementary.Min()(*_numbers(input, other)))


@function("MatMul", "math", operator="@")
def matmul(input: Operand, other: Operand) -> Tensor:
    """The matrix product over the last two axes. The axes before them broadcast."""
    return wrap(MatMul()(*_numbers(input, other)))


def bmm(input_x: Operand, mat2: Operand) -> Tensor:
    """The products of two batches of matrices."""
    for shape in (value_of(input_x).shape, value_of(mat2).shape):
        if len(shape) < 3:
            raise ShapeError(f"bmm expects batches of matrices, not {format_shape(shape)}.")
    return matmul(input_x, mat2)


@function(
    "Clamp",
    "math",
    min=Attribute(optional(Number()), "The lowest value, if any.", palette=0.0, common=True),
    max=Attribute(optional(Number()), "The highest value, if any.", palette=1.0, common=True),
)
def clamp(input: Operand, min: float | None = None, max: float | None = None) -> Tensor:
    """Keeps every element within two bounds."""
    bounds = [bound for bound in (min, max) if bound is not None]
    if not bounds:
        raise InvalidValueError("needs min, max or both.")
    whole = all(bound == int(bound) for bound in bounds)
    x = numeric(input) if whole else floating(input)
    # Unlike Clip's, this slope is 1 at a bound, so a value that starts there can leave it.
    for bound, beyond in ((min, logic.Less()), (max, logic.Greater())):
        if bound is not None:
            limit = number(bound if x.dtype.kind == "f" else int(bound), x.dtype)
            x = logic.Where()(beyond(x, limit), limit, x)
    return wrap(x)


def clip_by_value(
    x: Any, clip_value_min: Operand | None = None, clip_value_max: Operand | None = None
) -> Any:
    """`clamp`, for one tensor or a tuple of them, with bounds that may also be tensors."""
    low, high = clip_value_min, clip_value_max
    if isinstance(x, tuple | list):
        return type(x)(clip_by_value(each, low, high) for each in x)
    if all(bound is None or isinstance(bound, NUMBERS) for bound in (low, high)):
        return clamp(x, low, high)  # type: ignore[arg-type]
    raised = x if low is None else maximum(x, low)
    return Tensor(raised) if high is None else minimum(raised, high)


@function("Neg", "math")
def neg(input: Operand) -> Tensor:
    """Each element with the opposite sign."""
    return wrap(-_numbers(input)[0])


@function("Square", "math")
def square(input: Operand) -> Tensor:
    """Each element times itself."""
    x = numeric(input)
    return wrap(x * x)


@function("Rsqrt", "math")
def rsqrt(input: Operand) -> Tensor:
    """One over the square root of each element."""
    return wrap(elementary.Reciprocal()(elementary.Sqrt()(floating(input))))


@function("Sqrt", "math")
def sqrt(x: Operand) -> Tensor:
    """The square root of each element."""
    return wrap(elementary.Sqrt()(floating(x)))


@function("Abs", "math")
def abs(input: Operand) -> Tensor:
    """The absolute value of each element."""
    return wrap(elementary.Abs()(numeric(input)))


@function("Sign", "math")
def sign(input: Operand) -> Tensor:
    """−1, 0 or 1, by the sign of each element."""
    return wrap(elementary.Sign()(numeric(input)))


@function("Exp", "math")
def exp(input: Operand) -> Tensor:
    """e to the power of each element."""
    return wrap(elementary.Exp()(floating(input)))


@function("Log", "math")
def log(input: Operand) -> Tensor:
    """The natural logarithm of each element."""
    return wrap(elementary.Log()(floating(input)))


@function("Reciprocal", "math")
def reciprocal(input: Operand) -> Tensor:
    """One over each element."""
    return wrap(elementary.Reciprocal()(floating(input)))


@function("Sin", "math")
def sin(input: Operand) -> Tensor:
    """The sine of each element, in radians."""
    return wrap(elementary.Sin()(floating(input)))


@function("Cos", "math")
def cos(input: Operand) -> Tensor:
    """The cosine of each element, in radians."""
    return wrap(elementary.Cos()(floating(input)))


@function("Erf", "math")
def erf(input: Operand) -> Tensor:
    """The Gauss error function of each element."""
    return wrap(elementary.Erf()(floating(input)))


def _rounded(operator: elementary.Staircase, operand: Operand) -> Tensor:
    x = value_of(operand)
    return wrap(operator(x) if x.dtype.kind == "f" else x)


@function("Floor", "math")
def floor(input: Operand) -> Tensor:
    """Each element rounded down."""
    return _rounded(elementary.Floor(), input)


@function("Ceil", "math")
def ceil(input: Operand) -> Tensor:
    """Each element rounded up."""
    return _rounded(elementary.Ceil(), input)


@function("Round", "math")
def round(input: Operand) -> Tensor:
    """Each element rounded to the nearest whole number; halves go to the even one."""
    return _rounded(elementary.Round(), input)


@function("Equal", "math", operator="==")
def equal(input: Operand, other: Operand) -> Tensor:
    """True where the first tensor equals the second."""
    return wrap(logic.Equal()(*promoted(input, other)))


@function("Less", "math", operator="<")
def less(input: Operand, other: Operand) -> Tensor:
    """True where the first tensor is less than the second."""
    return wrap(logic.Less()(*promoted(input, other)))


@function("LessEqual", "math", operator="<=")
def less_equal(input: Operand, other: Operand) -> Tensor:
    """True where the first tensor is at most the second."""
    return wrap(logic.LessOrEqual()(*promoted(input, other)))


@function("Greater", "math", operator=">")
def greater(input: Operand, other: Operand) -> Tensor:
    """True where the first tensor is greater than the second."""
    return wrap(logic.Greater()(*promoted(input, other)))


@function("GreaterEqual", "math", operator=">=")
def greater_equal(input: Operand, other: Operand) -> Tensor:
    """True where the first tensor is at least the second."""
    return wrap(logic.GreaterOrEqual()(*promoted(input, other)))


@function("NotEqual", "math", operator="!=")
def not_equal(input: Operand, other: Operand) -> Tensor:
    """True where two tensors differ."""
    return wrap(logic.Not()(logic.Equal()(*promoted(input, other))))


@function("LogicalAnd", "math")
def logical_and(input: Operand, other: Operand) -> Tensor:
    """True where both tensors are."""
    return wrap(logic.And()(_truth(input), _truth(other)))


@function("LogicalOr", "math")
def logical_or(input: Operand, other: Operand) -> Tensor:
    """True where either tensor is."""
    return wrap(logic.Or()(_truth(input), _truth(other)))


@function("LogicalNot", "math")
def logical_not(input: Operand) -> Tensor:
    """True where the tensor is false or zero."""
    return wrap(logic.Not()(_truth(input)))


@function("IsNan", "math")
def isnan(input: Operand) -> Tensor:
    """True where an element is not a number."""
    return wrap(logic.IsNaN()(floating(input)))


@function("IsFinite", "math")
def isfinite(input: Operand) -> Tensor:
    """True where an element is neither infinite nor NaN."""
    x = floating(input)
    return wrap(logic.Not()(logic.Or()(logic.IsNaN()(x), logic.IsInf()(x))))

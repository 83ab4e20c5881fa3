"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Integer, Number, TupleOf, optional
from cellcraft.design.operators.known import known
from cellcraft.design.operators.registry import is_training, operator
from cellcraft.ge.operators.conventions import (
    along_channels,
    dtype_attribute,
    is_float,
    layout,
    reshape,
    whole,
)
from cellcraft.nn.layer import attribute
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import OPERATORS, Value, constant, format_shape
from cellcraft_kernel.operators import activations, dropout, elementary, logic
from cellcraft_kernel.operators.activations import Clip, Sigmoid
from cellcraft_kernel.operators.arithmetic import Mod
from cellcraft_kernel.operators.broadcasting import full_like
from cellcraft_kernel.operators.elementary import Floor, Max, Min, Pow
from cellcraft_kernel.operators.logic import Not, Where


def _kernel(name: str) -> Callable[..., Value]:
    result: Callable[..., Value] = OPERATORS[name]()
    return result


def _floor_div(a: Value, b: Value) -> Value:
    return Floor()(a / b) if is_float(a) else (a - Mod()(a, b)) / b


def _div_no_nan(a: Value, b: Value) -> Value:
    is_zero = logic.Equal()(b, constant(0, b.dtype))
    return logic.keep_where(Not()(is_zero), a / Where()(is_zero, constant(1, b.dtype), b))


def square(x: Value) -> Value:
    return x * x


_AS_IN_THE_KERNEL = {
    "Abs": "The absolute value.",
    "Neg": "The negative.",
    "Sqrt": "The square root.",
    "Reciprocal": "1 / x.",
    "Sign": "-1, 0 or 1.",
    "Floor": "Rounds down.",
    "Ceil": "Rounds up.",
    "Round": "Rounds to the nearest whole number, and a half to the even one.",
    "Erf": "The error function.",
    "Relu": "max(x, 0).",
    "Sigmoid": "1 / (1 + exp(-x)).",
    "Tanh": "The hyperbolic tangent.",
    "Softplus": "log(1 + exp(x)).",
    "HardSwish": "x * relu6(x + 3) / 6.",
    "StopGradient": "Passes x on, and no gradient back.",
    "IsInf": "Whether each element is infinite.",
    **{name: f"The function {name.lower()}." for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh")},
    **{name: f"The inverse of {name[1:]}." for name in ("Asin", "Acos", "Atan")},
    **{name: f"The inverse of {name[1:]}." for name in ("Asinh", "Acosh", "Atanh")},
}
UNARY: dict[str, tuple[Callable[[Value], Value], str]] = {
    **{name: (_kernel(name), help) for name, help in _AS_IN_THE_KERNEL.items()},
    "Identity": (lambda x: x, "Passes x on."),
    "Rsqrt": (lambda x: 1 / elementary.Sqrt()(x), "1 / sqrt(x)."),
    "Square": (square, "x * x."),
    "Log1p": (_kernel("Log1p"), "log(1 + x)."),
    "Expm1": (_kernel("Expm1"), "exp(x) - 1."),
    "Erfc": (lambda x: 1 - elementary.Erf()(x), "1 - erf(x)."),
    "Relu6": (Clip(0, 6), "min(max(x, 0), 6)."),
    "Gelu": (activations.Gelu("tanh"), "The Gaussian error linear unit, in its tanh form."),
    "Selu": (
        lambda x: activations.Elu(1.6732632423543772)(x) * 1.0507009873554805,
        "The scaled exponential linear unit.",
    ),
    "Softsign": (lambda x: x / (1 + elementary.Abs()(x)), "x / (1 + |x|)."),
    "LogicalNot": (Not(), "Whether each element is false."),
    "IsNan": (logic.IsNaN(), "Whether each element is not a number."),
    "ZerosLike": (lambda x: full_like(x, 0), "Zeros in the shape of x."),
    "OnesLike": (lambda x: full_like(x, 1), "Ones in the shape of x."),
}
BINARY: dict[str, tuple[Callable[[Value, Value], Value], str]] = {
    "Add": (_kernel("Add"), "x1 + x2"),
    "Sub": (_kernel("Sub"), "x1 - x2"),
    "Mul": (_kernel("Mul"), "x1 * x2"),
    "Div": (_kernel("Div"), "x1 / x2, toward zero for integers"),
    "RealDiv": (_kernel("Div"), "x1 / x2"),
    "DivNoNan": (_div_no_nan, "x1 / x2, or 0 where x2 is 0"),
    "FloorDiv": (_floor_div, "x1 // x2"),
    "FloorMod": (lambda a, b: a - _floor_div(a, b) * b, "x1 % x2"),
    "Mod": (Mod(fmod=True), "The remainder with the sign of x1"),
    "Pow": (Pow(), "x1 ** x2"),
    "Maximum": (Max(), "The larger of x1 and x2"),
    "Minimum": (Min(), "The smaller of x1 and x2"),
    "SquaredDifference": (lambda a, b: square(a - b), "(x1 - x2) ** 2"),
    "Equal": (logic.Equal(), "x1 == x2"),
    "NotEqual": (lambda a, b: Not()(logic.Equal()(a, b)), "x1 != x2"),
    "Less": (logic.Less(), "x1 < x2"),
    "LessEqual": (logic.LessOrEqual(), "x1 <= x2"),
    "Greater": (logic.Greater(), "x1 > x2"),
    "GreaterEqual": (logic.GreaterOrEqual(), "x1 >= x2"),
    "LogicalAnd": (logic.And(), "x1 and x2"),
    "LogicalOr": (logic.Or(), "x1 or x2"),
}


def _declare_unary(name: str, function: Callable[[Value], Value], help: str) -> None:
    operator(f"ge.{name}", help=help)(lambda x: function(x))


def _declare_binary(name: str, function: Callable[[Value, Value], Value], help: str) -> None:
    operator(f"ge.{name}", help=f"{help}, with broadcasting.")(lambda x1, x2: function(x1, x2))


for _name, _unary in UNARY.items():
    _declare_unary(_name, *_unary)
for _name, _binary in BINARY.items():
    _declare_binary(_name, *_binary)


def affine(x: Value, scale: float, shift: float = 0.0) -> Value:
    scaled = x if scale == 1 else x * scale
    return scaled + shift if shift else scaled


def _log_of_base(base: float) -> float:
    if base != -1 and not base > 0:
        raise InvalidValueError(f"needs a base above 0, or -1 for e, not {base}.")
    return 1.0 if base == -1 else math.log(base)


@operator("ge.Exp")
def exp(x: Value, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0) -> Value:
    """base ** (scale * x + shift), where a base of -1 means e."""
    return elementary.Exp()(affine(affine(x, scale, shift), _log_of_base(base)))


@operator("ge.Log")
def log(x: Value, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0) -> Value:
    """The logarithm of scale * x + shift, where a base of -1 means e."""
    return affine(elementary.Log()(affine(x, scale, shift)), 1 / _log_of_base(base))


@operator("ge.Power")
def power(x: Value, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> Value:
    """(scale * x + shift) ** power."""
    inner = affine(x, scale, shift)
    return inner if power == 1 else Pow()(inner, constant(power, x.dtype))


def count_attribute() -> Any:
    return Attribute(
        optional(Integer(1)), "The number of inputs. If it is set, it is checked.", None
    )


def check_count(tensors: tuple[Value, ...], count: int | None) -> None:
    if count not in (None, len(tensors)):
        raise InvalidValueError(f"has N={count}, but {len(tensors)} inputs.")


@operator("ge.AddN")
def add_n(*x: Value, N: int | None = count_attribute()) -> Value:
    """The sum of its inputs."""
    check_count(x, N)
    return reduce(_kernel("Add"), x)


@operator("ge.IdentityN")
def identity_n(*x: Value) -> tuple[Value, ...]:
    """Passes each of its inputs on."""
    return x


@operator("ge.Eltwise")
def eltwise(
    *x: Value,
    N: int | None = count_attribute(),
    mode: int = attribute(Integer(0, 2), "0: product, 1: sum, 2: maximum.", default=1, common=True),
    coeff: tuple[float, ...] = attribute(TupleOf(Number()), "A sum's weights.", default=()),
) -> Value:
    """The product, the weighted sum or the maximum of tensors of one shape."""
    check_count(x, N)
    if len({each.shape for each in x}) > 1:
        shapes = " and ".join(format_shape(each.shape) for each in x[:4])
        raise ShapeError(f"needs inputs of one shape, but got {shapes}.")
    if coeff and (mode != 1 or len(coeff) != len(x)):
        raise InvalidValueError("takes coefficients only for a sum, and then one for each input.")
    terms = map(affine, x, coeff) if coeff else x
    return reduce(_kernel(("Mul", "Add", "Max")[mode]), terms)


@operator("ge.LeakyRelu")
def leaky_relu(x: Value, *, negative_slope: float = 0.0) -> Value:
    """x where it is positive, and negative_slope * x elsewhere."""
    return activations.LeakyRelu(negative_slope)(x)


@operator("ge.PRelu")
def prelu(x: Value, weight: Value, *, data_format: str = layout("NCHW")) -> Value:
    """A leaky ReLU with one learned slope, or one for each channel."""
    return activations.PRelu()(x, along_channels(weight, x, data_format))


@operator("ge.Elu")
def elu(x: Value, *, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Value:
    """scale * x where x is positive, and scale * alpha * (exp(input_scale * x) - 1) elsewhere."""
    y = activations.Elu(alpha)(affine(x, input_scale))
    if input_scale != 1:
        negative = (elementary.Exp()(Clip(None, 0)(x) * input_scale) - 1) * alpha
        y = activations.Relu()(x) + negative
    return affine(y, scale)


@operator("ge.Swish")
def swish(x: Value, *, scale: float = 1.0) -> Value:
    """x * sigmoid(scale * x)."""
    return x * Sigmoid()(affine(x, scale))


@operator("ge.Threshold")
def threshold(x: Value, *, threshold: float = 0.0) -> Value:
    """1 where x is above the threshold, and 0 elsewhere."""
    return logic.cast(logic.Greater()(x, constant(threshold, x.dtype)), x.dtype)


@operator("ge.ClipByValue", static=("clip_value_min", "clip_value_max"))
def clip_by_value(x: Value, clip_value_min: Value, clip_value_max: Value) -> Value:
    """Keeps x between two bounds."""
    low, high = known(clip_value_min), known(clip_value_max)
    if low is None or high is None or low.ndim or high.ndim or object in (low.dtype, high.dtype):
        return Min()(Max()(x, clip_value_min), clip_value_max)
    return Clip(low.item(), high.item())(x)


@operator("ge.Cast")
def cast(x: Value, *, dst_type: str = dtype_attribute()) -> Value:
    """Converts to another dtype."""
    return logic.cast(x, dst_type)


@operator("ge.SelectV2")
def select_broadcasting(condition: Value, x1: Value, x2: Value) -> Value:
    """x1 where the condition holds and x2 elsewhere, with broadcasting."""
    return Where()(condition, x1, x2)


@operator("ge.Select")
def select(condition: Value, x1: Value, x2: Value) -> Value:
    """x1 where the condition holds and x2 elsewhere. A vector of conditions chooses rows."""
    spare = (1,) * (x1.desc.rank - condition.desc.rank)
    return Where()(reshape(condition, condition.shape + spare), x1, x2)


@operator("ge.Dropout")
def drop(
    x: Value,
    *,
    dropout_ratio: float = attribute(Number(0, 1), "The share to drop.", default=0.5, common=True),
) -> Value:
    """In training, zeroes elements at random and scales the rest. Otherwise it passes x on."""
    return dropout.dropout(x, dropout_ratio) if is_training() else x


@operator("ge.BiasAdd")
def bias_add(x: Value, bias: Value, *, data_format: str = layout("NHWC")) -> Value:
    """Adds a bias along the channels: the last axis for NHWC, and axis 1 for NCHW."""
    channels = x.shape[1 if data_format == "NCHW" and x.desc.rank > 1 else -1 :][:1]
    if bias.shape != channels:
        raise ShapeError(
            f"has a bias of {format_shape(bias.shape)}, but its {data_format} input of "
            f"{format_shape(x.shape)} has {format_shape(channels)} channels."
        )
    return x + along_channels(bias, x, data_format)


def _from_axis(operand: Value, x: Value, axis: int) -> Value:
    """An operand whose axes are those of x from `axis` on, in a shape that broadcasts."""
    start, rank = axis + x.desc.rank if axis < 0 else axis, operand.desc.rank
    if rank and (start < 0 or x.shape[start : start + rank] != operand.shape):
        raise ShapeError(
            f"cannot apply {format_shape(operand.shape)} values to {format_shape(x.shape)} from "
            f"axis {axis} on."
        )
    return (
        reshape(operand, operand.shape + (1,) * (x.desc.rank - start - rank)) if rank else operand
    )


def _check_span(operand: Value, num_axes: int, from_blob: bool) -> None:
    if from_blob and num_axes not in (-1, operand.desc.rank):
        raise ShapeError(f"has num_axes={num_axes}, but values of {format_shape(operand.shape)}.")


@operator("ge.Scale")
def scale_along(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = whole("The first axis of x that the scale covers.", 1),
    num_axes: int = whole("How many axes it covers. -1: all the rest.", 1),
    scale_from_blob: bool = True,
) -> Value:
    """Caffe's Scale: multiplies along some axes, and may add a bias."""
    _check_span(scale, num_axes, scale_from_blob)
    y = x * _from_axis(scale, x, axis)
    return y if bias is None else y + _from_axis(bias, x, axis)


@operator("ge.Bias")
def bias_along(
    x: Value, bias: Value, *, axis: int = 1, num_axes: int = 1, bias_from_blob: bool = True
) -> Value:
    """Caffe's Bias: adds along some axes."""
    _check_span(bias, num_axes, bias_from_blob)
    return x + _from_axis(bias, x, axis)

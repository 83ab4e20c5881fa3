"""Quantized operators, which run on the float kernels.

Whole numbers are exact in float32 up to 2**24. A sum of products of bytes that passes that is off
by one part in ten million, and is then rounded to one part in 256.
"""

from typing import Any

import numpy as np

from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.layers import conv, matmul
from cellcraft.formats.onnx.rules.operands import (
    along,
    dtype_of,
    narrowed,
    widened,
)
from cellcraft_kernel.errors import InvalidTypeError, UnsupportedError
from cellcraft_kernel.graph import Value, product
from cellcraft_kernel.operators.activations import Clip
from cellcraft_kernel.operators.elementary import Round
from cellcraft_kernel.operators.indexing import Gather, Range
from cellcraft_kernel.operators.logic import cast


def _spread(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point, in floats, in a shape that broadcasts against `x`."""
    parameter = cast(parameter, "float32")
    if block_size:
        return Gather(axis)(parameter, Range(0, x.shape[axis])() / block_size)
    return along(parameter, axis, x) if parameter.desc.rank < 2 else parameter


def centred(x: Value, zero: Value | None, axis: int, block_size: int = 0) -> Value:
    return widened(x) - _spread(zero, x, axis, block_size) if zero else widened(x)


def _rounded(x: Value, zero: Value | None, dtype: np.dtype[Any]) -> Value:
    if dtype.kind not in "iu":
        raise InvalidTypeError(f"quantizes to integers, not to {dtype}.")
    whole, limits = Round()(x) + zero if zero else Round()(x), np.iinfo(dtype)
    return narrowed(Clip(float(limits.min), float(limits.max))(whole), dtype)


def requantized(x: Value, zero: Value | None, like: Value) -> Value:
    return _rounded(x, zero and _spread(zero, x, 1), (zero or like).dtype)


@rule("QuantizeLinear", statistics="scale", widens=False)
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Value:
    if precision > 1:
        raise UnsupportedError("can only divide in float32.")
    steps = widened(x) / _spread(scale, x, axis, block_size)
    dtype = zero.dtype if zero else dtype_of(output_dtype or 2)
    return _rounded(steps, zero and _spread(zero, x, axis, block_size), dtype)


@rule("DequantizeLinear", statistics="scale", widens=False)
def dequantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    y = centred(x, zero, axis, block_size) * _spread(scale, x, axis, block_size)
    return cast(y, dtype_of(output_dtype) if output_dtype else scale.dtype)


@rule("QLinearConv", statistics="x_scale w_scale y_scale", widens=False, like="Conv")
def quantized_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
    **geometry: Any,
) -> Value:
    operands = centred(x, x_zero, 1), centred(weight, w_zero, 0), bias and widened(bias)
    sums = conv(*operands, **geometry)
    return requantized(sums * _spread(x_scale * w_scale / y_scale, sums, 1), y_zero, x)


@rule("QLinearMatMul", statistics="a_scale b_scale y_scale", widens=False)
def quantized_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    sums = matmul(centred(a, a_zero, -2), centred(b, b_zero, -1))
    factor = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / _spread(y_scale, sums, -2)
    return _rounded(sums * factor, _spread(y_zero, sums, -2), y_zero.dtype)


def _exact(terms: int, *operands: Value) -> list[Value]:
    """The terms in a dtype that holds a sum of this many products of bytes exactly."""
    return [cast(x, "float32" if terms * 255**2 <= 2**24 else "float64") for x in operands]


@rule("MatMulInteger")
def integer_matmul(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    terms = b.sizes[-2] if b.desc.rank == 2 else 2**24
    return cast(matmul(*_exact(terms, centred(a, a_zero, -2), centred(b, b_zero, -1))), "int32")


@rule("ConvInteger", like="Conv")
def integer_conv(
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    **geometry: Any,
) -> Value:
    operands = centred(x, x_zero, 1), centred(weight, w_zero, 0)
    return cast(conv(*_exact(int(product(weight.shape[1:])), *operands), **geometry), "int32")

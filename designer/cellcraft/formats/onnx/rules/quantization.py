"""Quantized operators, as float ones between Dequantize and Quantize, which the CPU fuses again.

Whole numbers are exact in float32 up to 2**24. A sum of products of bytes that passes that is off
by one part in ten million, and is then rounded to one part in 256.
"""

from typing import Any

import numpy as np

from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.layers import conv, matmul
from cellcraft.formats.onnx.rules.operands import along, dtype_of, widened
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Value, constant, product
from cellcraft_kernel.operators.indexing import Gather, Range
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.quantization import Dequantize, Quantize

ONE = constant(1, np.float32)


def _spread(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale, in float32, or a zero point, in a shape that broadcasts against `x`."""
    parameter = widened(parameter) if parameter.dtype.kind == "f" else parameter
    if block_size:
        return Gather(axis)(parameter, Range(0, x.shape[axis])() / block_size)
    return along(parameter, axis, x) if parameter.desc.rank < 2 else parameter


def centred(x: Value, zero: Value | None, axis: int) -> Value:
    return dequantize(x, ONE, zero, axis=axis)


def requantized(x: Value, zero: Value | None, like: Value, scale: Value = ONE) -> Value:
    return quantize(x, scale, zero or constant(0, like.dtype))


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
    zero = _spread(zero, x, axis, block_size) if zero else constant(0, dtype_of(output_dtype or 2))
    return Quantize()(widened(x), _spread(widened(scale), x, axis, block_size), zero)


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
    zero = _spread(zero, x, axis, block_size) if zero else constant(0, x.dtype)
    y = Dequantize()(x, _spread(widened(scale), x, axis, block_size), zero)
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
    return quantize(sums * factor, ONE, y_zero, axis=-2)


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

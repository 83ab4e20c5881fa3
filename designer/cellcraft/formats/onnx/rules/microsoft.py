"""The operators that onnxruntime's quantizer writes beside ONNX's own.

Each undoes the quantization, computes in floats, and quantizes again.
"""

from typing import Any

from cellcraft.formats.onnx.rules import layers
from cellcraft.formats.onnx.rules.declaring import RULES, rule
from cellcraft.formats.onnx.rules.operands import reshaped, widened
from cellcraft.formats.onnx.rules.quantization import centred, dequantize, requantized
from cellcraft.formats.onnx.rules.shaping import concat
from cellcraft_kernel.errors import InvalidTypeError, UnsupportedError
from cellcraft_kernel.graph import Value

DOMAIN = "com.microsoft."
SCALES = "a_scale b_scale x_scale y_scale"


def _quantized(y: Value, scale: Value | None, zero: Value | None, like: Value) -> Value:
    if scale is None:
        raise InvalidTypeError("needs a scale for its result.")
    return requantized(y, zero, like, reshaped(scale))


def _unary(name: str) -> None:
    @rule(
        f"{DOMAIN}QLinear{name}",
        statistics=SCALES,
        widens=False,
        like=name,
        also={"channels_last": 0} if "Pool" in name else {},
    )
    def apply(
        x: Value,
        x_scale: Value,
        x_zero: Value | None = None,
        y_scale: Value | None = None,
        y_zero: Value | None = None,
        **options: Any,
    ) -> Value:
        if options.pop("channels_last", 0):
            raise UnsupportedError("cannot have its channels last.")
        y = RULES[name].function(dequantize(x, x_scale, x_zero), **options)
        return _quantized(y, y_scale, y_zero, x)


def _binary(name: str) -> None:
    @rule(f"{DOMAIN}QLinear{name}", statistics=SCALES, widens=False)
    def apply(
        a: Value,
        a_scale: Value,
        a_zero: Value | None = None,
        b: Value | None = None,
        b_scale: Value | None = None,
        b_zero: Value | None = None,
        y_scale: Value | None = None,
        y_zero: Value | None = None,
    ) -> Value:
        if not (b and b_scale):
            raise InvalidTypeError("needs two operands, and a scale for each.")
        y = RULES[name].function(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
        return _quantized(y, y_scale, y_zero, a)


for _name in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool"):
    _unary(_name)
for _name in ("Add", "Mul"):
    _binary(_name)


@rule(f"{DOMAIN}QLinearSoftmax", statistics=SCALES, widens=False)
def softmax(
    x: Value,
    x_scale: Value,
    x_zero: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    axis: int = -1,
    opset: int = 13,
) -> Value:
    y = RULES["Softmax"].function(dequantize(x, x_scale, x_zero), axis=axis, flatten=opset < 13)
    return _quantized(y, y_scale, y_zero, x)


@rule(f"{DOMAIN}QLinearConcat", statistics="y_scale inputs", widens=False)
def join(y_scale: Value, y_zero: Value, *inputs: Value, axis: int) -> Value:
    """Each tensor is followed by its scale and its zero point."""
    parts = [dequantize(*inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return _quantized(concat(*parts, axis=axis), y_scale, y_zero, y_zero)


@rule(f"{DOMAIN}QGemm", statistics=SCALES, widens=False)
def gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    operands = centred(a, a_zero, 0), centred(b, b_zero, 0 if transB else 1), c and widened(c)
    y = layers.gemm(*operands, transA=transA, transB=transB) * (a_scale * b_scale * alpha)
    return _quantized(y, y_scale, y_zero, a) if y_scale else y

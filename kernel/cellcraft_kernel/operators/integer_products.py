"""What the compiler makes of Quantize, Dequantize and the products between them.

No file holds these operators. Their tensors are all floats: a quantized one is kept as its *steps*,
q − zero, times the size of a step, and is packed into bytes only for the product that reads it.
Zero points count from the dtype's lowest number, so int8 and uint8 are alike.
"""

from typing import NamedTuple

from cellcraft_kernel.graph import Composite, Dim, Node, TensorDesc, Value, product
from cellcraft_kernel.operators.activations import Clip
from cellcraft_kernel.operators.convolution import Convolution
from cellcraft_kernel.operators.elementary import Max, Min, Round
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.shape import Reshape

BYTE_SPAN = 255.0


class Requantize(Composite, abstract=True):
    """Takes x, a scale, a zero point and a step. It is Quantize, then Dequantize by that step."""

    span: float
    """The distance from the dtype's lowest number to its highest."""

    def infer(self, x: TensorDesc, *_: TensorDesc) -> TensorDesc:
        return x

    def decompose(self, x: Value, scale: Value, zero: Value, step: Value) -> Value:
        return Min()(Max()(Round()(x / scale), -zero), self.span - zero) * step


class Rounding(NamedTuple):
    least: float
    most: float
    step: float


class Integers(NamedTuple):
    """What is known of an integer product's operands, and what becomes of its result."""

    weights_fit_int8: bool
    input_is_steps: bool = False
    """Whether x already holds whole steps, so that its scale is 1 and rounding changes nothing."""
    rounding: Rounding | None = None

    def steps(self, x: Value, scale: Value, zero: Value) -> Value:
        return Requantize(BYTE_SPAN)(x, scale, zero, scale / scale)

    def rounded(self, y: Value) -> Value:
        if self.rounding is None:
            return y
        return Round()(Clip(self.rounding.least, self.rounding.most)(y)) * self.rounding.step


class IntegerConv(Convolution, Composite, abstract=True):
    """Takes x, whole weights, x's scale and zero point, and each channel's bias and factor."""

    integers: Integers = Integers(False)

    def infer(self, x: TensorDesc, weight: TensorDesc, *_: TensorDesc) -> TensorDesc:
        return self.forward().infer(x, weight)

    def decompose(
        self, x: Value, weight: Value, scale: Value, zero: Value, bias: Value, factors: Value
    ) -> Value:
        sums = self.forward()(self.integers.steps(x, scale, zero), weight, bias)
        by_channel = Reshape(factors.shape + (1,) * (x.desc.rank - 2))(factors)
        return self.integers.rounded(sums * by_channel)

    def multiply_adds(self, node: Node) -> Dim:
        return self.forward().multiply_adds(node)


class IntegerGemm(Composite, Gemm, abstract=True):  # type: ignore[misc]
    """As IntegerConv, for a matrix x and weights that have a row for each output."""

    integers: Integers = Integers(False)

    def infer(self, x: TensorDesc, weight: TensorDesc, *_: TensorDesc) -> TensorDesc:  # type: ignore[override]
        return TensorDesc((x.shape[0], weight.shape[0]))

    def decompose(
        self, x: Value, weight: Value, scale: Value, zero: Value, bias: Value, factors: Value
    ) -> Value:
        sums = Gemm(transB=True)(self.integers.steps(x, scale, zero), weight, bias)
        return self.integers.rounded(sums * factors)

    def multiply_adds(self, node: Node) -> Dim:
        return node.output.shape[0] * product(node.inputs[1].shape)

"""Element-by-element arithmetic. Operands have one dtype, and their shapes broadcast."""

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import Array, Node, Operator, TensorDesc, Value
from cellcraft_kernel.operators.broadcasting import broadcast_shapes, unbroadcast


class Unary(Operator, abstract=True):
    def infer(self, x: TensorDesc) -> TensorDesc:
        return x


class FloatUnary(Operator, abstract=True):
    def infer(self, x: TensorDesc) -> TensorDesc:
        if x.dtype.kind != "f":
            raise InvalidTypeError(
                f"expects floating-point input, not {x.dtype}. Convert it with astype(float32)."
            )
        return x


class Binary(Operator, abstract=True):
    def infer(self, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        if a.dtype != b.dtype:
            raise InvalidTypeError(f"needs operands of one dtype, not {a.dtype} and {b.dtype}.")
        shape = broadcast_shapes(a.shape, b.shape)
        return a if shape == a.shape else TensorDesc(shape, a.dtype)


class Neg(Unary):
    def compute(self, x: Array) -> Array:
        return -x

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [-dy]


class Add(Binary):
    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(a + b)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        return [unbroadcast(dy, a), unbroadcast(dy, b)]


class Sub(Binary):
    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(a - b)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        return [unbroadcast(dy, a), unbroadcast(-dy, b)]


class Mul(Binary):
    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(a * b)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        return [unbroadcast(dy * b, a), unbroadcast(dy * a, b)]


class Div(Binary):
    """Integers divide toward zero."""

    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        return [unbroadcast(dy / b, a), unbroadcast(-dy * node.output / b, b)]


class Mod(Binary):
    """The remainder has the divisor's sign, or with `fmod`, which floats need, the dividend's."""

    fmod: bool = False

    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(np.fmod(a, b) if self.fmod else np.mod(a, b))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        return [unbroadcast(dy, a), unbroadcast(dy * (node.output - a) / b, b)]

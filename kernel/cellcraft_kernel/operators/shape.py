"""Operators that rearrange a tensor's elements."""

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import (
    Array,
    Node,
    Operator,
    Shape,
    TensorDesc,
    Value,
    format_shape,
    product,
)


class Reshape(Operator):
    """`shape` is spelled out: it has no -1, and 0 means an empty axis."""

    shape: Shape

    def infer(self, x: TensorDesc) -> TensorDesc:
        if product(x.shape) != product(self.shape):
            raise ShapeError(
                f"cannot reshape {format_shape(x.shape)} to {format_shape(self.shape)}: "
                f"{product(x.shape)} elements are not {product(self.shape)}."
            )
        return TensorDesc(self.shape, x.dtype)

    def compute(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [Reshape(node.inputs[0].shape)(dy)]


class Transpose(Operator):
    perm: tuple[int, ...]

    def infer(self, x: TensorDesc) -> TensorDesc:
        if sorted(self.perm) != list(range(x.rank)):
            raise ShapeError(
                f"cannot order the {x.rank} axes of {format_shape(x.shape)} as {self.perm}."
            )
        return TensorDesc((x.shape[axis] for axis in self.perm), x.dtype)

    def compute(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [Transpose(tuple(map(self.perm.index, range(len(self.perm)))))(dy)]

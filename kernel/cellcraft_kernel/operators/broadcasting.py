"""Broadcasting, and summing, which is its gradient and has it as a gradient."""

from itertools import zip_longest

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import (
    Array,
    Node,
    Operator,
    Shape,
    TensorDesc,
    Value,
    constant,
    format_shape,
)
from cellcraft_kernel.operators.shape import Reshape


def broadcast_shapes(first: Shape, second: Shape) -> Shape:
    if first == second or not first or not second:
        return first or second
    pairs = list(zip_longest(reversed(first), reversed(second), fillvalue=1))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise ShapeError(
            f"cannot combine {format_shape(first)} with {format_shape(second)}: counted from the "
            "right, sizes must be equal or 1."
        )
    return tuple(b if a == 1 else a for a, b in reversed(pairs))


def unbroadcast(gradient: Value, like: Value) -> Value:
    """Sum a gradient over the axes along which `like` was repeated."""
    if gradient.shape == like.shape:
        return gradient
    padded = (1,) * (gradient.desc.rank - like.desc.rank) + like.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return Reshape(like.shape)(ReduceSum(axes)(gradient))


def full_like(like: Value, fill: float) -> Value:
    return Expand(like.shape)(constant(fill, like.dtype))


class Expand(Operator):
    shape: Shape

    def infer(self, x: TensorDesc) -> TensorDesc:
        return TensorDesc(broadcast_shapes(x.shape, self.shape), x.dtype)

    def compute(self, x: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(map(int, self.shape))))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [unbroadcast(dy, node.inputs[0])]


class Reduction(Operator, abstract=True):
    """Combines the elements along some axes.

    `axes` are distinct and not negative. No axes means that nothing is reduced.
    """

    axes: tuple[int, ...]
    keepdims: bool = True

    def infer(self, x: TensorDesc) -> TensorDesc:
        if not all(0 <= axis < x.rank for axis in self.axes):
            raise ShapeError(f"cannot reduce {format_shape(x.shape)} along axes {self.axes}.")
        if self.keepdims:
            return TensorDesc(self.kept_shape(x.shape), x.dtype)
        return TensorDesc((n for axis, n in enumerate(x.shape) if axis not in self.axes), x.dtype)

    def kept_shape(self, shape: Shape) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(shape))

    def spread(self, reduced: Value, x: Value) -> Value:
        """Repeat a tensor of the output's shape until it has the shape of the input `x`."""
        return Expand(x.shape)(Reshape(self.kept_shape(x.shape))(reduced))


class ReduceSum(Reduction):
    def compute(self, x: Array) -> Array:
        return np.asarray(x.sum(self.axes, keepdims=self.keepdims))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [self.spread(dy, node.inputs[0])]

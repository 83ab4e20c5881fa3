"""Operators that rearrange a tensor's elements."""

from itertools import accumulate

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Dim,
    Node,
    Operator,
    Shape,
    TensorDesc,
    Value,
    constant,
    format_shape,
    product,
)


def resolve_axis(axis: int, shape: Shape, extra: int = 0) -> int:
    """`axis` counted from the front. `extra` is the number of axes that are about to be added."""
    rank = len(shape) + extra
    if not -rank <= axis < rank:
        choice = f" Choose one from {-rank} to {rank - 1}." if rank else ""
        raise ShapeError(f"has no axis {axis} in its input of shape {format_shape(shape)}.{choice}")
    return axis % rank


def splice(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """`shape` with `sizes` in the place of one axis."""
    axis = resolve_axis(axis, shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class Identity(Operator):
    def infer(self, x: TensorDesc) -> TensorDesc:
        return x

    def compute(self, x: Array) -> Array:
        return x

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        return [dy]


class StopGradient(Identity):
    domain = INTERNAL

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        return [None]


class Penalty(Operator):
    """Gives x. Gradients that are taken through it are as if `term` had been added to the loss."""

    domain = INTERNAL

    def infer(self, x: TensorDesc, term: TensorDesc) -> TensorDesc:
        if term.shape:
            raise ShapeError(f"expects one number as its term, but got {format_shape(term.shape)}.")
        return x

    def compute(self, x: Array, term: Array) -> Array:
        return x

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        return [dy, constant(1, node.inputs[1].dtype)]


class Reshape(Operator):
    """Gives the same elements another shape, which has no -1, and in which 0 is an empty axis."""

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


class Concat(Operator):
    axis: int

    def infer(self, first: TensorDesc, *others: TensorDesc) -> TensorDesc:
        axis = resolve_axis(self.axis, first.shape)
        around = splice(first.shape, axis)
        for other in others:
            if other.rank != first.rank or splice(other.shape, axis) != around:
                raise ShapeError(
                    f"cannot join {format_shape(first.shape)} and {format_shape(other.shape)} "
                    f"along axis {self.axis}: all their other sizes must be equal."
                )
            if other.dtype != first.dtype:
                raise InvalidTypeError(f"cannot join {first.dtype} and {other.dtype}.")
        total = sum((other.shape[axis] for other in others), first.shape[axis])
        return TensorDesc(splice(first.shape, axis, total), first.dtype)

    def compute(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def gradient(self, node: Node, dy: Value) -> tuple[Value, ...]:
        sizes = tuple(part.shape[self.axis] for part in node.inputs)
        return Split(self.axis, sizes).all_outputs(dy)


class Split(Operator):
    """Cuts a tensor along an axis, into parts whose sizes `split` holds."""

    axis: int
    split: Shape

    def infer(self, x: TensorDesc) -> tuple[TensorDesc, ...]:
        size = x.shape[resolve_axis(self.axis, x.shape)]
        if not self.split or sum(self.split) != size:
            raise ShapeError(
                f"cannot split the {size} elements along axis {self.axis} of "
                f"{format_shape(x.shape)} into parts of {self.split}."
            )
        return tuple(TensorDesc(splice(x.shape, self.axis, part), x.dtype) for part in self.split)

    def compute(self, x: Array) -> tuple[Array, ...]:
        return tuple(np.split(x, list(accumulate(map(int, self.split[:-1]))), self.axis))

    def gradient(self, node: Node, *dys: Value) -> list[Value]:
        return [Concat(self.axis)(*dys)]

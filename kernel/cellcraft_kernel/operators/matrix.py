"""Matrix products."""

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import (
    Array,
    Dim,
    Node,
    Operator,
    TensorDesc,
    Value,
    format_shape,
    product,
)
from cellcraft_kernel.operators.broadcasting import broadcast_shapes, unbroadcast
from cellcraft_kernel.operators.operands import check_same_dtype, check_same_floats
from cellcraft_kernel.operators.shape import Reshape, Transpose


class Gemm(Operator):
    """`alpha * a @ b + beta * c` for matrices. A dense layer is `Gemm(transB=True)(x, w, bias)`."""

    alpha: float = 1.0
    beta: float = 1.0
    transA: bool = False
    transB: bool = False

    def infer(self, a: TensorDesc, b: TensorDesc, c: TensorDesc | None = None) -> TensorDesc:
        check_same_floats(a, b, c)
        if a.rank != 2 or b.rank != 2:
            raise ShapeError(
                f"expects two matrices, but got {format_shape(a.shape)} and "
                f"{format_shape(b.shape)}."
            )
        rows, given = a.shape[::-1] if self.transA else a.shape
        expected, columns = b.shape[::-1] if self.transB else b.shape
        if given != expected:
            raise ShapeError(f"expects {expected} input features, but got {given}.")
        if c is not None and broadcast_shapes((rows, columns), c.shape) != (rows, columns):
            raise ShapeError(f"cannot add {format_shape(c.shape)} to {rows}×{columns}.")
        return TensorDesc((rows, columns), a.dtype)

    def compute(self, a: Array, b: Array, c: Array | None = None) -> Array:
        y: Array = (a.T if self.transA else a) @ (b.T if self.transB else b)
        if self.alpha != 1:
            y *= self.alpha
        if c is not None:
            y += c if self.beta == 1 else self.beta * c
        return y

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b, *addend = node.inputs
        if self.transA:
            da = Gemm(self.alpha, transA=self.transB, transB=True)(b, dy)
        else:
            da = Gemm(self.alpha, transB=not self.transB)(dy, b)
        if self.transB:
            db = Gemm(self.alpha, transA=True, transB=self.transA)(dy, a)
        else:
            db = Gemm(self.alpha, transA=not self.transA)(a, dy)
        return [da, db, *[unbroadcast(dy if self.beta == 1 else dy * self.beta, c) for c in addend]]

    def multiply_adds(self, node: Node) -> Dim:
        return product(node.output.shape) * node.inputs[0].shape[0 if self.transA else 1]


class MatMul(Operator):
    """NumPy's `a @ b`: the leading axes broadcast, and a vector stands for a row or a column."""

    def infer(self, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        check_same_dtype(a, b)
        if not a.rank or not b.rank or a.shape[-1] != b.shape[-2 if b.rank > 1 else 0]:
            raise ShapeError(
                f"cannot multiply {format_shape(a.shape)} by {format_shape(b.shape)}: the first "
                "must have as many columns as the second has rows."
            )
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return TensorDesc(stack + a.shape[-2:-1] + (b.shape[-1:] if b.rank > 1 else ()), a.dtype)

    def compute(self, a: Array, b: Array) -> Array:
        return np.asarray(a @ b)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        left = a if a.desc.rank > 1 else Reshape((1, *a.shape))(a)
        right = b if b.desc.rank > 1 else Reshape((*b.shape, 1))(b)
        if right.desc.rank == 2:
            # One matrix serves the whole stack, so the stack is only more rows.
            left = _reshaped(left, product(left.shape[:-1]), left.shape[-1])
        stack = broadcast_shapes(left.shape[:-2], right.shape[:-2])
        dy = _reshaped(dy, *stack, left.shape[-2], right.shape[-1])
        da = unbroadcast(MatMul()(dy, transposed(right)), left)
        db = unbroadcast(MatMul()(transposed(left), dy), right)
        return [_reshaped(da, *a.shape), _reshaped(db, *b.shape)]

    def multiply_adds(self, node: Node) -> Dim:
        return product(node.output.shape) * node.inputs[0].shape[-1]


def _reshaped(x: Value, *shape: Dim) -> Value:
    return x if x.shape == shape else Reshape(shape)(x)


def transposed(x: Value) -> Value:
    """Each matrix of a stack, transposed."""
    *stack, rows, columns = range(x.desc.rank)
    return Transpose((*stack, columns, rows))(x)

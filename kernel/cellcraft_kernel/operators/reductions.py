"""Operators that combine or rank the elements along axes. ReduceSum is with broadcasting."""

import math

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Array, Node, Operator, TensorDesc, Value, constant, format_shape
from cellcraft_kernel.operators.broadcasting import ReduceSum, Reduction
from cellcraft_kernel.operators.indexing import GatherElementsGrad
from cellcraft_kernel.operators.logic import Equal, Where, cast, keep_where
from cellcraft_kernel.operators.shape import resolve_axis, splice


def _require_elements(x: TensorDesc, *axes: int) -> None:
    if any(x.shape[resolve_axis(axis, x.shape)] == 0 for axis in axes):
        raise ShapeError(f"has nothing to choose from in {format_shape(x.shape)}.")


class ReduceMean(Reduction):
    def compute(self, x: Array) -> Array:
        total = x.sum(self.axes, np.result_type(x, np.float32), keepdims=self.keepdims)
        return np.asarray(total / math.prod(x.shape[axis] for axis in self.axes))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        return [self.spread(dy / math.prod(x.sizes[axis] for axis in self.axes), x)]


class ReduceExtremum(Reduction, abstract=True):
    """NaN wins. Elements that tie share the gradient."""

    def infer(self, x: TensorDesc) -> TensorDesc:
        _require_elements(x, *self.axes)
        return super().infer(x)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        chosen = cast(Equal()(x, self.spread(node.output, x)), x.dtype)
        return [chosen * self.spread(dy / ReduceSum(self.axes, self.keepdims)(chosen), x)]


class ReduceMax(ReduceExtremum):
    def compute(self, x: Array) -> Array:
        return np.asarray(x.max(self.axes, keepdims=self.keepdims))


class ReduceMin(ReduceExtremum):
    def compute(self, x: Array) -> Array:
        return np.asarray(x.min(self.axes, keepdims=self.keepdims))


class ReduceProd(Reduction):
    def compute(self, x: Array) -> Array:
        return np.asarray(x.prod(self.axes, keepdims=self.keepdims))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        # An element's slope is the product of the others, which is zero if any of them is.
        (x,) = node.inputs
        is_zero = Equal()(x, constant(0, x.dtype))
        zeros = cast(is_zero, x.dtype)
        factors = Where()(is_zero, constant(1, x.dtype), x)
        others = ReduceProd(self.axes)(factors) / factors
        no_other_zero = Equal()(ReduceSum(self.axes)(zeros), zeros)
        return [self.spread(dy, x) * keep_where(no_other_zero, others)]


class CumSum(Operator):
    axis: int
    reverse: bool = False

    def infer(self, x: TensorDesc) -> TensorDesc:
        resolve_axis(self.axis, x.shape)
        return x

    def compute(self, x: Array) -> Array:
        if self.reverse:
            return np.flip(np.flip(x, self.axis).cumsum(self.axis), self.axis)
        return x.cumsum(self.axis)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [CumSum(self.axis, not self.reverse)(dy)]


class ArgExtremum(Operator, abstract=True):
    """The position of the largest or smallest element. Of elements that tie, the first wins."""

    axis: int = 0
    keepdims: bool = True

    def infer(self, x: TensorDesc) -> TensorDesc:
        _require_elements(x, self.axis)
        return TensorDesc(splice(x.shape, self.axis, *[1] * self.keepdims), np.int64)


class ArgMax(ArgExtremum):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.argmax(x, self.axis, keepdims=self.keepdims))


class ArgMin(ArgExtremum):
    def compute(self, x: Array) -> Array:
        return np.asarray(np.argmin(x, self.axis, keepdims=self.keepdims))


class TopK(Operator):
    """The values, best first, and their indices. Elements that tie keep their order."""

    k: int
    axis: int = -1
    largest: bool = True

    def infer(self, x: TensorDesc) -> tuple[TensorDesc, TensorDesc]:
        size = x.shape[resolve_axis(self.axis, x.shape)]
        if isinstance(size, int) and size < self.k:
            raise ShapeError(f"cannot take {self.k} of the {size} elements along axis {self.axis}.")
        shape = splice(x.shape, self.axis, self.k)
        return TensorDesc(shape, x.dtype), TensorDesc(shape, np.int64)

    def compute(self, x: Array) -> tuple[Array, Array]:
        if self.largest:
            backward = np.argsort(np.flip(x, self.axis), self.axis, kind="stable")
            order = x.shape[self.axis] - 1 - np.flip(backward, self.axis)
        else:
            order = np.argsort(x, self.axis, kind="stable")
        indices = order.take(range(self.k), self.axis)
        return np.take_along_axis(x, indices, self.axis), indices

    def gradient(self, node: Node, dy: Value, _: Value) -> list[Value]:
        return [GatherElementsGrad(node.inputs[0].shape, self.axis)(dy, node.outputs[1])]

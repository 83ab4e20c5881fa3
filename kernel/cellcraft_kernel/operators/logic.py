"""Comparisons, truth values, choosing by them, and changes of dtype."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import Array, Node, Operator, TensorDesc, Value, constant
from cellcraft_kernel.operators.arithmetic import Binary
from cellcraft_kernel.operators.broadcasting import broadcast_shapes, unbroadcast


def cast(value: Value, dtype: np.dtype[np.generic] | str) -> Value:
    """`value` in this dtype, with no operator where it has it already."""
    return value if value.dtype == dtype else Cast(np.dtype(dtype).name)(value)


def keep_where(condition: Value, value: Value) -> Value:
    """`value` where the condition holds and zero elsewhere, even where `value` is not finite."""
    return Where()(condition, value, constant(0, value.dtype))


class Cast(Operator):
    """Converts to the dtype that NumPy calls `to`.

    Floats become integers by rounding toward zero.
    """

    to: str

    def infer(self, x: TensorDesc) -> TensorDesc:
        return TensorDesc(x.shape, self.to)

    def compute(self, x: Array) -> Array:
        return x.astype(self.to)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [cast(dy, node.inputs[0].dtype)]


class Where(Operator):
    def infer(self, condition: TensorDesc, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        if condition.dtype != bool:
            raise InvalidTypeError(f"expects a condition of dtype bool, not {condition.dtype}.")
        if a.dtype != b.dtype:
            raise InvalidTypeError(f"needs choices of one dtype, not {a.dtype} and {b.dtype}.")
        shape = broadcast_shapes(condition.shape, broadcast_shapes(a.shape, b.shape))
        return TensorDesc(shape, a.dtype)

    def compute(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        condition, a, b = node.inputs
        otherwise = Where()(condition, constant(0, dy.dtype), dy)
        return [None, unbroadcast(keep_where(condition, dy), a), unbroadcast(otherwise, b)]


class Comparison(Binary, abstract=True):
    function: ClassVar[Callable[..., Array]]

    def infer(self, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        return TensorDesc(super().infer(a, b).shape, bool)

    def compute(self, a: Array, b: Array) -> Array:
        return type(self).function(a, b)


class Equal(Comparison):
    function = np.equal


class Less(Comparison):
    function = np.less


class LessOrEqual(Comparison):
    function = np.less_equal


class Greater(Comparison):
    function = np.greater


class GreaterOrEqual(Comparison):
    function = np.greater_equal


class And(Comparison):
    function = np.logical_and


class Or(Comparison):
    function = np.logical_or


class Xor(Comparison):
    function = np.logical_xor


class Predicate(Operator, abstract=True):
    function: ClassVar[Callable[..., Array]]

    def infer(self, x: TensorDesc) -> TensorDesc:
        return TensorDesc(x.shape, bool)

    def compute(self, x: Array) -> Array:
        return type(self).function(x)


class Not(Predicate):
    function = np.logical_not


class IsNaN(Predicate):
    function = np.isnan


class IsInf(Predicate):
    function = np.isinf

"""Reading a rule's operands, and making their shapes fit."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from onnx import TensorProto, helper

from cellcraft.design.operators.known import known
from cellcraft_kernel.errors import InvalidTypeError, ShapeError, TraceError, UnsupportedError
from cellcraft_kernel.graph import Dim, Operator, Symbolic, Value, current_builder, product
from cellcraft_kernel.operators.assumptions import AssumeShape
from cellcraft_kernel.operators.indexing import Slice
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.shape import Reshape, resolve_axis

PLAIN_TYPES = (*range(1, 8), *range(9, 14))
"""ONNX's numbers for the element types that NumPy and the kernel have."""


def dtype_of(code: int) -> np.dtype[Any]:
    name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
    if code not in PLAIN_TYPES:
        raise UnsupportedError(f"uses the element type {name}, which the kernel does not have.")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def _items(value: Value, role: str) -> list[Any]:
    """The elements of a small tensor, as Python values.

    Where they depend on the data, a TraceError makes the network run eagerly.
    """
    if (array := known(value)) is None:
        raise TraceError(f"has a {role} that is not known until the network runs.")
    return list(array.ravel().tolist())


def integers(value: Value, role: str) -> tuple[Any, ...]:
    if value.dtype.kind not in "iu":
        raise InvalidTypeError(f"expects whole numbers as its {role}, not {value.dtype}.")
    return tuple(_items(value, role))


def fixed_integers(value: Value, role: str) -> tuple[int, ...]:
    return tuple(map(int, integers(value, role)))


def numbers(value: Value, role: str) -> list[Any]:
    return [int(item) if isinstance(item, Symbolic) else item for item in _items(value, role)]


def axes_of(axes: Iterable[int], x: Value, extra: int = 0) -> tuple[int, ...]:
    return tuple(resolve_axis(axis, x.shape, extra) for axis in axes)


def assume(x: Value, sizes: dict[int, Dim]) -> Value:
    """`x` with these sizes along these axes, wherever a symbol leaves that open."""
    shape = list(x.shape)
    for axis, size in sizes.items():
        if -len(shape) <= axis < len(shape) and isinstance(shape[axis], Symbolic):
            shape[axis] = size
    return x if tuple(shape) == x.shape else AssumeShape(tuple(shape))(x)


def agreeing(values: Sequence[Value], but: int | None = None) -> list[Value]:
    """The values, taken to broadcast along every axis `but` one, which counts from the end."""
    sizes: dict[int, Dim] = {}
    for value in values:
        for axis, size in enumerate(value.shape, -len(value.shape)):
            if axis != but and size != 1 and (axis not in sizes or isinstance(size, int)):
                sizes[axis] = size
    return [assume(value, sizes) for value in values]


def broadcast(operator: Operator, *values: Value) -> Value:
    return operator(*agreeing(values))


def reshaped(x: Value, *shape: Dim) -> Value:
    if x.shape == shape:
        return x
    have, want = product(x.shape), product(shape)
    if have != want and Symbolic in (type(have), type(want)):
        x = AssumeShape((want,))(Reshape((have,))(x))
    return Reshape(shape)(x)


def along(parameter: Value, axis: int, x: Value) -> Value:
    """A vector, made to broadcast along one axis of `x`. One element serves all of it."""
    if parameter.desc.rank > 1:
        raise ShapeError(f"expects a vector or a scalar, but got {parameter.desc}.")
    if product(parameter.shape) == 1:
        return reshaped(parameter)
    after = x.desc.rank - resolve_axis(axis, x.shape) - 1
    return reshaped(parameter, *parameter.shape, *[1] * after)


def narrow(x: Value, axis: int, start: Dim, end: Dim) -> Value:
    return Slice((start,), (end,), (axis,), (1,))(x)


_WIDE: WeakKeyDictionary[Value, tuple[Value, ref[Any]]] = WeakKeyDictionary()


def narrowed(wide: Value, dtype: np.dtype[Any]) -> Value:
    """A float32 value in a smaller dtype, from which `widened` finds the way back for free."""
    small, builder = cast(wide, dtype), current_builder()
    if builder is not None and not builder.execute and small is not wide:
        _WIDE[small] = wide, ref(builder)
    return small


def wide_twin(x: Value) -> Value | None:
    wide, builder = _WIDE.get(x, (None, None))
    return wide if builder is not None and builder() is current_builder() else None


def widened(x: Value) -> Value:
    return wide_twin(x) or cast(x, "float32")

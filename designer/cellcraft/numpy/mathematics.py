"""Arithmetic, reductions and products, with NumPy's arguments."""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from cellcraft import ops
from cellcraft.numpy.creation import asarray
from cellcraft.ops.methods import Axes
from cellcraft.ops.rearranging import along
from cellcraft.ops.tensor import Tensor


def _as(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    return x if dtype is None else x.astype(dtype)


def unary(function: Callable[[Any], Tensor]) -> Callable[..., Tensor]:
    def call(x: Any, dtype: DTypeLike | None = None) -> Tensor:
        return _as(function(asarray(x)), dtype)

    call.__doc__ = function.__doc__
    return call


def binary(function: Callable[[Any, Any], Tensor]) -> Callable[..., Tensor]:
    def call(x1: Any, x2: Any, dtype: DTypeLike | None = None) -> Tensor:
        return _as(function(x1, x2), dtype)

    call.__doc__ = function.__doc__
    return call


def clip(x: Any, xmin: Any, xmax: Any, dtype: DTypeLike | None = None) -> Tensor:
    return _as(asarray(x).clamp(xmin, xmax), dtype)


def around(a: Any, decimals: int = 0) -> Tensor:
    return ops.round(asarray(a) * 10.0**decimals) / 10.0**decimals if decimals else ops.round(a)


def sum(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Tensor:
    total = ops.sum(a, axis, keepdims, dtype=dtype)
    return total if initial is None else total + initial


def mean(
    a: Any, axis: Axes = None, keepdims: bool = False, dtype: DTypeLike | None = None
) -> Tensor:
    return _as(ops.mean(a, axis, keepdims), dtype)


def std(x: Any, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return ops.std(x, axis, ddof, keepdims)


def var(x: Any, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return ops.var(x, axis, ddof, keepdims)


def amax(a: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.amax(a, axis, keepdims)


def amin(a: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.amin(a, axis, keepdims)


def argmax(a: Any, axis: int | None = None) -> Tensor:
    return ops.argmax(a, axis)


def argmin(a: Any, axis: int | None = None) -> Tensor:
    return ops.argmin(a, axis)


def count_nonzero(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.count_nonzero(x, axis, keepdims)


def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return ops.cumsum(asarray(a).flatten() if axis is None else a, axis or 0, dtype)


def cumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return ops.cumprod(asarray(a).flatten() if axis is None else a, axis or 0, dtype)


def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    x = asarray(a)
    for _ in range(n):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(-1))
    return x


def norm(x: Any, ord: float | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.norm(x, ord, axis, keepdims)


def dot(a: Any, b: Any) -> Tensor:
    return ops.dot(a, b) if ops.rank(a) and ops.rank(b) else ops.mul(a, b)


def inner(a: Any, b: Any) -> Tensor:
    return ops.tensor_dot(a, b, (-1, -1))


def outer(a: Any, b: Any) -> Tensor:
    return ops.outer(asarray(a).flatten(), asarray(b).flatten())


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    return ops.tensor_dot(a, b, axes)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.sum(ops.diagonal(a, offset, axis1, axis2), -1)


def isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return ops.isclose(a, b, rtol, atol, equal_nan)


def array_equal(a1: Any, a2: Any) -> Tensor:
    return ops.all(ops.equal(a1, a2)) if ops.shape(a1) == ops.shape(a2) else Tensor(False)

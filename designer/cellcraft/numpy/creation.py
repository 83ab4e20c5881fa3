"""Making tensors. As in MindSpore, Python's integers become int32 and its floats float32."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellcraft import ops
from cellcraft.ops.autodiff import tensors_in
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import UnsupportedError

Shape = int | Sequence[Any]


def _sizes(shape: Shape) -> tuple[Any, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def asarray(a: Any, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of the numbers, or of the tensors, in nested lists."""
    if isinstance(a, tuple | list) and any(True for _ in tensors_in(a)):
        a = ops.stack([asarray(item) for item in a])
    x = a if isinstance(a, Tensor) else Tensor(a, dtype)
    is_plain = not hasattr(a, "dtype") and x.dtype == "int64"
    dtype = dtype or ("int32" if is_plain else x.dtype)
    return x if x.dtype == dtype else x.astype(dtype)


def array(obj: Any, dtype: DTypeLike | None = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """`asarray`, with at least `ndmin` axes."""
    x = asarray(obj, dtype)
    if x.ndim < ndmin:
        return x.reshape(*[1] * (ndmin - x.ndim), *x.shape)
    return x.copy() if copy and x is obj else x


def copy(a: Any) -> Tensor:
    return array(a)


def zeros(shape: Shape, dtype: DTypeLike = "float32") -> Tensor:
    return ops.zeros(shape, dtype)


def ones(shape: Shape, dtype: DTypeLike = "float32") -> Tensor:
    return ops.ones(shape, dtype)


def empty(shape: Shape, dtype: DTypeLike = "float32") -> Tensor:
    """Zeros, which are one of the things that it may hold."""
    return zeros(shape, dtype)


def full(shape: Shape, fill_value: Any, dtype: DTypeLike | None = None) -> Tensor:
    return asarray(fill_value, dtype).broadcast_to(_sizes(shape))


def full_like(
    a: Any, fill_value: Any, dtype: DTypeLike | None = None, shape: Shape | None = None
) -> Tensor:
    x = asarray(a)
    return full(x.shape if shape is None else shape, fill_value, dtype or x.dtype)


def zeros_like(a: Any, dtype: DTypeLike | None = None, shape: Shape | None = None) -> Tensor:
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: DTypeLike | None = None, shape: Shape | None = None) -> Tensor:
    return full_like(a, 1, dtype, shape)


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: DTypeLike | None = None
) -> Tensor:
    is_whole = not any(isinstance(number, float) for number in (start, stop, step))
    dtype = dtype or ("int32" if is_whole else "float32")
    return ops.arange(start, stop, 1 if step is None else step, dtype=dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    ends = np.asarray(start), np.asarray(stop)
    values, step = np.linspace(*ends, num, endpoint, retstep=True, axis=axis)
    spaced = Tensor(values, dtype or "float32")
    return (spaced, Tensor(step, "float32")) if retstep else spaced


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
) -> Tensor:
    return Tensor(np.logspace(start, stop, num, endpoint, base), dtype or "float32")


def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = "float32") -> Tensor:
    return ops.triu(tri(N, M, k, dtype), k) if k else ops.eye(N, M, dtype)


def identity(n: int, dtype: DTypeLike = "float32") -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = "float32") -> Tensor:
    return ops.tril(ops.ones((N, N if M is None else M), dtype), k)


def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    if sparse:
        raise UnsupportedError("meshgrid makes no sparse grids. Use expand_dims on each vector.")
    return ops.meshgrid(*xi, indexing=indexing)


def rand(*shape: Any, dtype: DTypeLike = "float32") -> Tensor:
    return ops.rand(*shape, dtype=dtype)


def randn(*shape: Any, dtype: DTypeLike = "float32") -> Tensor:
    return ops.randn(*shape, dtype=dtype)


def randint(
    minval: int, maxval: int | None = None, shape: Shape | None = None, dtype: DTypeLike = "int32"
) -> Tensor:
    low, high = (0, minval) if maxval is None else (minval, maxval)
    return ops.randint(low, high, (1,) if shape is None else _sizes(shape), dtype=dtype)

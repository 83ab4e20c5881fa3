"""Reshaping, joining, cutting and picking, with NumPy's arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellcraft import ops
from cellcraft.numpy.creation import asarray
from cellcraft.ops.methods import Axes
from cellcraft.ops.reductions import resolve_axes
from cellcraft.ops.tensor import Tensor
from cellcraft.ops.windows import Extent, per_axis
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError


def reshape(x: Any, new_shape: Extent) -> Tensor:
    return asarray(x).reshape(new_shape)


def ravel(x: Any) -> Tensor:
    return asarray(x).flatten()


def transpose(a: Any, axes: Sequence[int] | None = None) -> Tensor:
    return asarray(a).T if axes is None else asarray(a).permute(axes)


def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    return ops.swapaxes(x, axis1, axis2)


def moveaxis(a: Any, source: Extent, destination: Extent) -> Tensor:
    return ops.movedim(a, source, destination)


def expand_dims(a: Any, axis: Extent) -> Tensor:
    x, axes = asarray(a), per_axis(axis, 1)
    for place in resolve_axes(axes, (1,) * (x.ndim + len(axes))):
        x = x.expand_dims(place)
    return x


def squeeze(a: Any, axis: Axes = None) -> Tensor:
    return ops.squeeze(a, axis)


def broadcast_to(array: Any, shape: Sequence[Any]) -> Tensor:
    return asarray(array).broadcast_to(shape)


def concatenate(arrays: Any, axis: int | None = 0) -> Tensor:
    parts = [asarray(part) for part in arrays]
    return ops.concat([*map(ravel, parts)]) if axis is None else ops.concat(parts, axis)


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate((arr, values), axis)


def stack(arrays: Any, axis: int = 0) -> Tensor:
    return ops.stack([asarray(part) for part in arrays], axis)


def hstack(tup: Any) -> Tensor:
    return ops.hstack([asarray(part) for part in tup])


def vstack(tup: Any) -> Tensor:
    return ops.vstack([asarray(part) for part in tup])


def array_split(x: Any, indices_or_sections: Extent, axis: int = 0) -> list[Tensor]:
    return list(ops.tensor_split(x, indices_or_sections, axis))


def split(x: Any, indices_or_sections: Extent, axis: int = 0) -> list[Tensor]:
    """Cuts an axis at some indices, or into a number of equal parts."""
    parts = array_split(x, indices_or_sections, axis)
    if isinstance(indices_or_sections, int) and parts[0].shape != parts[-1].shape:
        raise ShapeError(
            f"split cannot cut {ops.shape(x)[axis]} into {indices_or_sections} equal parts. "
            "Use array_split."
        )
    return parts


def tile(a: Any, reps: Any) -> Tensor:
    return asarray(a).tile(reps if isinstance(reps, Sequence) else (reps,))


def repeat(a: Any, repeats: Extent, axis: int | None = None) -> Tensor:
    return ops.repeat_interleave(asarray(a), repeats, axis)


def roll(a: Any, shift: Extent, axis: Axes = None) -> Tensor:
    if axis is None:
        return ops.roll(a, shift)
    count = max(len(per_axis(shift, 1)), len(per_axis(axis, 1)))
    return ops.roll(a, per_axis(shift, count), per_axis(axis, count))


def flip(m: Any, axis: Axes = None) -> Tensor:
    return ops.flip(m, resolve_axes(axis, ops.shape(m)))


def tril(m: Any, k: int = 0) -> Tensor:
    return ops.tril(m, k)


def triu(m: Any, k: int = 0) -> Tensor:
    return ops.triu(m, k)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.diagonal(a, offset, axis1, axis2)


def diag(v: Any, k: int = 0) -> Tensor:
    """A matrix's diagonal, or the matrix that has a vector on its diagonal."""
    if ops.rank(v) != 1:
        return diagonal(v, k)
    above, below = max(k, 0), max(-k, 0)
    return ops.pad(ops.diag(v), (above, below, below, above))


def pad(arr: Any, pad_width: Any, mode: str = "constant", *, constant_values: float = 0) -> Tensor:
    x = asarray(arr)
    ends = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if mode == "constant":
        return ops.pad(x, ends, value=constant_values)
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise UnsupportedError(
            f"pad has no mode {mode!r}. Use constant, edge, reflect, symmetric or wrap."
        )
    for axis, pair in enumerate(ends):
        if any(pair):
            x = ops.gather(x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)  # type: ignore[call-overload]
    return x


def take(a: Any, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
    x = ravel(a) if axis is None else asarray(a)
    if mode not in ("clip", "wrap", "raise"):
        raise InvalidValueError(f"take's mode is 'clip', 'wrap' or 'raise', not {mode!r}.")
    if mode == "clip":
        return x.take(indices, axis or 0)
    places = asarray(indices) % x.shape[axis or 0] if mode == "wrap" else indices
    return ops.gather(x, places, axis or 0)


def take_along_axis(arr: Any, indices: Any, axis: int | None) -> Tensor:
    x, axis = (ravel(arr), 0) if axis is None else (asarray(arr), axis)
    shape = [-1 if place == axis % x.ndim else size for place, size in enumerate(x.shape)]
    return ops.gather_elements(x, axis, ops.broadcast_to(indices, shape))


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return ops.nonzero(condition, as_tuple=True)
    are_numbers = not hasattr(x, "dtype") and not hasattr(y, "dtype")
    return ops.where(asarray(condition).bool(), asarray(x) if are_numbers else x, y)


def unique(x: Any, return_inverse: bool = False) -> Any:
    """The different elements, in the order of their first appearance."""
    found = ops.unique(x)
    return found if return_inverse else found[0]


def size(a: Any, axis: int | None = None) -> Any:
    return ops.size(a) if axis is None else ops.shape(a)[axis]

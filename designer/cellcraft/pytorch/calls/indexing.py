"""Picking elements, and putting others in their place."""

from typing import Any

import numpy as np

from cellcraft import ops
from cellcraft.design.tracing.programs.program import is_constant
from cellcraft.ops.indexing import EVERYTHING
from cellcraft.ops.tensor import Tensor, as_tensor
from cellcraft.pytorch.calls.shaping import expand
from cellcraft.pytorch.calls.table import READERS, number, reads, refuse_if
from cellcraft_kernel.graph import Symbolic


def _items(index: Any) -> list[Any]:
    def plain(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(*map(number, (item.start, item.stop, item.step)))
        return as_tensor(np.array(item)) if isinstance(item, list | np.ndarray) else number(item)

    has_slices = isinstance(index, list) and any(isinstance(i, slice | None) for i in index)
    return list(map(plain, index if isinstance(index, tuple) or has_slices else (index,)))


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == "bool"


def _is_position(item: Any) -> bool:
    return isinstance(item, int | Symbolic)


def _is_everything(item: Any) -> bool:
    return isinstance(item, slice) and item.start in (None, 0) and item.stop is item.step is None


@reads("getitem")
def get_item(x: Tensor, index: Any) -> Any:
    """Unlike NumPy, PyTorch applies the whole numbers of an index before its arrays."""
    items = _items(index)
    refuse_if(
        any(_is_mask(item) and not is_constant(item) for item in items),
        "a mask as its index, which makes the shape of its result depend on values",
    )
    if not any(isinstance(item, Tensor) for item in items):
        return x if all(i is ... or _is_everything(i) for i in items) else x[tuple(items)]
    if any(map(_is_position, items)):
        x = x[tuple(EVERYTHING if isinstance(item, Tensor) else item for item in items)]
        kept = (item for item in items if not _is_position(item))
        items = [item if isinstance(item, Tensor) or item is ... else EVERYTHING for item in kept]
    return x[tuple(items)]


@reads("setitem")
def set_item(x: Tensor, index: Any, value: Any) -> Tensor:
    """The tensor that `x` is after `x[index] = value`."""
    items, value = _items(index), number(value)
    if len(items) == 1 and _is_mask(mask := items[0]):
        refuse_if(np.ndim(value) > x.ndim - mask.ndim, "one value for each element that it picks")
        spread = mask[(..., *[None] * (x.ndim - mask.ndim))] if x.ndim > mask.ndim else mask
        return ops.where(spread, value, x)
    refuse_if(any(item is None or _is_mask(item) for item in items), "a mask or None in its index")
    refuse_if(sum(isinstance(item, Tensor) for item in items) > 1, "several arrays in its index")
    gap = next((at for at, item in enumerate(items) if item is ...), len(items))
    named = [item for item in items if item is not ...]
    items = [*named[:gap], *[EVERYTHING] * (x.ndim - len(named)), *named[gap:]]
    shape = get_item(x, tuple(items)).shape
    if isinstance(value, Tensor):
        value = value if value.dtype == x.dtype else ops.cast(value, x.dtype)
        value = expand(
            value[(0,) * (value.ndim - len(shape))] if value.ndim > len(shape) else value, shape
        )
    else:
        value = ops.full(shape, value, dtype=x.dtype)
    if any(map(_is_position, items)):
        value = value[tuple(None if _is_position(item) else EVERYTHING for item in items)]
    return _replaced(x, items, value, 0)


@reads("set_data")
def set_data(x: Tensor, value: Tensor) -> Any:
    """The tensor that `x` is after `x.data = value`: the new values, with the old gradient."""
    refuse_if((x.shape, x.dtype) != (value.shape, value.dtype), "another shape or dtype as data")
    return ops.stop_gradient(value) + (x - ops.stop_gradient(x))


def _replaced(x: Tensor, items: list[Any], value: Tensor, axis: int) -> Tensor:
    if axis == len(items):
        return value
    item, before = items[axis], [EVERYTHING] * axis
    if _is_everything(item):
        return _replaced(x, items, value, axis + 1)
    if _is_position(item):
        item = slice(item, None if item == -1 else item + 1)
    middle = _replaced(x[(*before, item)], items, value, axis + 1)
    if isinstance(item, slice) and item.step in (None, 1):
        head = [] if item.start in (None, 0) else [x[(*before, slice(item.start))]]
        tail = [] if item.stop is None else [x[(*before, slice(item.stop, None))]]
        parts = [part for part in (*head, middle, *tail) if part.shape[axis] != 0]
        return ops.concat(parts, axis) if parts[1:] else parts[0]
    sources = np.arange(int(x.shape[axis]))
    picks = item.value.array if isinstance(item, Tensor) else item
    sources[picks] = len(sources) + np.arange(len(sources[picks]))
    return ops.gather(ops.concat((x, middle), axis), Tensor(sources), axis)


@reads("where")
def _where(condition: Tensor, input: Any, other: Any) -> Tensor:
    return ops.where(condition, number(input), number(other))


@reads("masked_fill")
def _masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return ops.masked_fill(x, mask, number(value))


def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, reduction: str) -> Tensor:
    if not isinstance(source := number(source), Tensor):
        source = ops.full(index.shape, source, dtype=x.dtype)
    return ops.tensor_scatter_elements(x, index, source, dim, reduction)


@reads("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    along = tuple(EVERYTHING if axis == dim % x.ndim else None for axis in range(x.ndim))
    addends = source if alpha == 1 else source * alpha
    return _scatter(x, dim, expand(get_item(index, along), source.shape), addends, "add")


READERS.update(
    where_method=lambda x, condition, other: _where(condition, x, other),
    gather=lambda x, dim, index: ops.gather_elements(x, dim, index),
    take_along_dim=lambda x, indices, dim: ops.gather_elements(x, dim, indices),
    index_select=lambda x, dim, index: ops.gather(x, index, dim),
    scatter=lambda x, dim, index, src=None, value=None: _scatter(
        x, dim, index, value if src is None else src, "none"
    ),
    scatter_add=lambda x, dim, index, src: _scatter(x, dim, index, src, "add"),
    one_hot=lambda x, num_classes: ops.one_hot(x, num_classes),
    copy=lambda x, source, *_: set_item(x, ..., source),
    fill=lambda x, value: set_item(x, ..., value),
    zero=ops.zeros_like,
)

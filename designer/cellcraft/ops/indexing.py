"""Picking elements: `x[…]` by NumPy's rules, and the gather functions."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Integer, Kind, require
from cellcraft.ops.array_ops import AXIS, concat, stack
from cellcraft.ops.function import function, require_eager
from cellcraft.ops.membership import changes
from cellcraft.ops.operands import promoted, value_of
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidIndexError, InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Dim, Shape, Symbolic, constant, format_shape
from cellcraft_kernel.operators.broadcasting import broadcast_shapes
from cellcraft_kernel.operators.indexing import END, Gather, GatherElements, GatherND, Range, Slice
from cellcraft_kernel.operators.logic import Equal, Where, cast
from cellcraft_kernel.operators.shape import Concat, Reshape, resolve_axis

wrap = Tensor.wrap

EVERYTHING = slice(None)
_POSITION = Integer(-END, END, symbolic=True)


class Index(Kind):
    """What stands between the brackets, as a tuple of integers, slices, None and Ellipsis."""

    @property
    def expectation(self) -> str:
        return "whole numbers, slices with a step other than 0, None and ..."

    def parse(self, value: Any) -> tuple[Any, ...]:
        return tuple(map(self._item, value if isinstance(value, tuple | list) else (value,)))

    def _item(self, item: Any) -> Any:
        if item is None or item is Ellipsis:
            return item
        if not isinstance(item, slice):
            return _POSITION.parse(item)
        if item.start is item.stop is item.step is None:
            return item
        start, stop, step = (
            None if bound is None else _POSITION.parse(_plain(bound))
            for bound in (item.start, item.stop, item.step)
        )
        require(step != 0 and not isinstance(step, Symbolic))
        return slice(start, stop, step)


def _plain(bound: Any) -> Any:
    return bound.__index__() if isinstance(bound, Tensor) else bound


def _spell_out(items: tuple[Any, ...], shape: Shape) -> list[Any]:
    """The index with a slice for every axis that it leaves out or that `...` stands for."""
    named = sum(item is not None and item is not Ellipsis for item in items)
    gaps = [position for position, item in enumerate(items) if item is Ellipsis]
    if named > len(shape) or len(gaps) > 1:
        raise InvalidIndexError(
            f"An index into {format_shape(shape)} names at most {len(shape)} axes, with at most "
            f"one `...`, but this one names {named}, with {len(gaps)}."
        )
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[EVERYTHING] * (len(shape) - named), *items[gap + 1 :]]


def _check_position(item: Any, size: Dim, axis: int) -> None:
    if isinstance(item, int) and isinstance(size, int) and not -size <= item < size:
        raise InvalidIndexError(f"There is no index {item} along axis {axis}, of size {size}.")


def _bounds(item: Any, size: Dim, axis: int) -> tuple[Dim, Dim, int]:
    if isinstance(item, slice):
        step = item.step or 1
        start, end = (0, END) if step > 0 else (-1, -END)
        start = start if item.start is None else item.start
        return start, end if item.stop is None else item.stop, step
    _check_position(item, size, axis)
    return item, END if item == -1 else item + 1, 1


@function(
    "GetItem",
    "array",
    operator="[]",
    index=Attribute(Index(), "What stands between the brackets.", palette=(..., 0), common=True),
)
def getitem(input: Operand, index: Any) -> Tensor:
    """A part of a tensor, as `x[:, 0]` takes it."""
    x = value_of(input)
    items = _spell_out(index, x.shape)
    cuts = [
        (*_bounds(item, x.shape[axis], axis), axis)
        for axis, item in enumerate(item for item in items if item is not None)
        if item != EVERYTHING
    ]
    if cuts:
        starts, ends, steps, axes = zip(*cuts, strict=True)
        x = Slice(starts, ends, axes, steps)(x)
    sizes = iter(x.shape)
    kept = [(item, 1 if item is None else next(sizes)) for item in items]
    shape = tuple(size for item, size in kept if item is None or isinstance(item, slice))
    return wrap(x if cuts and shape == x.shape else Reshape(shape)(x))


@function(
    "Gather",
    "array",
    axis=replace(AXIS, palette=1),
    batch_dims=Attribute(Integer(0, 0), "Every sample uses the same indices."),
)
def gather(input_params: Operand, input_indices: Operand, axis: int, batch_dims: int = 0) -> Tensor:
    """The slices at some indices along an axis."""
    x = value_of(input_params)
    return wrap(Gather(resolve_axis(axis, x.shape))(x, value_of(input_indices)))


@function("GatherElements", "array", dim=replace(AXIS, palette=1))
def gather_elements(input: Operand, dim: int, index: Operand) -> Tensor:
    """For each element of `index`, the input's element at that position along an axis."""
    x = value_of(input)
    return wrap(GatherElements(resolve_axis(dim, x.shape))(x, value_of(index)))


@function("GatherNd", "array")
def gather_nd(input_x: Operand, indices: Operand) -> Tensor:
    """The elements or slices at some coordinates, which lie along the last axis of `indices`."""
    return wrap(GatherND()(value_of(input_x), value_of(indices)))


@function(
    "OneHot",
    "array",
    depth=Attribute(Integer(1), "The number of classes.", palette=10, common=True),
    axis=Attribute(Integer(), "Where the axis of the classes goes."),
)
def one_hot(
    indices: Operand, depth: int, on_value: Operand = 1, off_value: Operand = 0, axis: int = -1
) -> Tensor:
    """For each class number, a vector that is on at that position and off elsewhere."""
    x = value_of(indices)
    if x.dtype.kind not in "iu":
        raise InvalidTypeError(f"expects whole numbers as classes, not {x.dtype}.")
    axis = resolve_axis(axis, x.shape, extra=1)
    classes = Reshape((depth, *[1] * (len(x.shape) - axis)))(Range(0, depth)())
    spaced = Reshape((*x.shape[:axis], 1, *x.shape[axis:]))(cast(x, "int64"))
    return wrap(Where()(Equal()(spaced, classes), *promoted(on_value, off_value)))


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray | list | tuple | range)


def read(x: Any, index: Any) -> Tensor:
    """`x[index]`. Arrays in the index become a gather, so that a trace shows ordinary nodes."""
    items = index if isinstance(index, tuple) else (index,)
    if not any(map(_is_array, items)):
        return getitem(x, items)
    marked = [each for item in items for each in _positions(item)]
    spelled = _spell_out(tuple(marked), x.shape)
    _check_masks(items, spelled, x.shape)
    # Beside an array, NumPy treats an integer as an array too.
    axes = [i for i, item in enumerate(spelled) if not (item is None or isinstance(item, slice))]
    arrays = [as_tensor(spelled[axis]) for axis in axes]
    for axis, item in enumerate(item for item in spelled if item is not None):
        _check_position(item, x.shape[axis], axis)
    basic = tuple(EVERYTHING if i in axes else item for i, item in enumerate(spelled))
    if any(item != EVERYTHING for item in basic):
        x = getitem(x, basic)
    if len(arrays) == 1:
        return gather(x, arrays[0], axes[0])

    shape = reduce(broadcast_shapes, (array.shape for array in arrays))
    coordinates = stack([array.broadcast_to(shape) for array in arrays], -1)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    picked = gather_nd(x.permute(axes + others) if axes[-1] >= len(axes) else x, coordinates)
    written = [i for i, item in enumerate(marked) if isinstance(item, Tensor | int | np.integer)]
    if axes[0] == 0 or written[-1] - written[0] >= len(written):
        return picked
    # Arrays that stand side by side leave their axes in their own place.
    new, before = len(shape), axes[0]
    return picked.permute(*range(new, new + before), *range(new), *range(new + before, picked.ndim))


def _index_tensor(item: Any) -> Tensor:
    return Tensor(item, "int64") if isinstance(item, list) and not item else as_tensor(item)


def _positions(item: Any) -> list[Any]:
    """One item of an index, with a mask replaced by the coordinates of its true elements."""
    if not _is_array(item):
        return [item]
    array = _index_tensor(item)
    if array.dtype != "bool":
        return [array]
    if not array.shape:
        raise InvalidIndexError("A mask needs at least one axis.")
    return [Tensor(along) for along in np.nonzero(array.value.array)]


def _check_masks(items: tuple[Any, ...], spelled: list[Any], shape: Shape) -> None:
    sizes = iter(shape)
    indexed = [(item, next(sizes)) for item in spelled if item is not None]
    under = iter([size for item, size in indexed if isinstance(item, Tensor)])
    for array in (_index_tensor(item) for item in items if _is_array(item)):
        is_mask = array.dtype == "bool"
        covered = tuple(next(under) for _ in range(array.ndim if is_mask else 1))
        if is_mask and covered != array.shape:
            raise InvalidIndexError(
                f"The mask is {format_shape(array.shape)}, but the axes that it selects from are "
                f"{format_shape(covered)}."
            )


def _length(span: slice, size: Dim) -> Dim:
    return size if span == EVERYTHING else len(range(int(size))[span])


def _spliced(x: Tensor, index: Any, values: Operand) -> Tensor | None:
    """`x` with a box or a mask's elements replaced, in functions that a graph can hold."""
    if isinstance(index, Tensor) and index.dtype == "bool":
        mask = index.reshape(*index.shape, *[1] * (x.ndim - index.ndim))
        return None if as_tensor(values).ndim else x.masked_fill(mask, values)
    items = _spell_out(index if isinstance(index, tuple) else (index,), x.shape)
    if not all(isinstance(i, int) or (isinstance(i, slice) and i.step in (None, 1)) for i in items):
        return None
    for axis, item in enumerate(items):
        _check_position(item, x.shape[axis], axis)
    cuts = zip(items, x.shape, strict=True)
    box = tuple(_length(item, size) for item, size in cuts if isinstance(item, slice))
    piece = as_tensor(values)
    piece = piece if piece.dtype == x.dtype else piece.astype(x.dtype)
    piece = piece if piece.shape == box else piece.broadcast_to(box)
    spans = [slice(i, i + 1 or None) if isinstance(i, int) else i for i in items]
    for axis in (axis for axis, item in enumerate(items) if isinstance(item, int)):
        piece = piece.expand_dims(axis)
    for axis in reversed([axis for axis, span in enumerate(spans) if span != EVERYTHING]):
        start, stop, _ = spans[axis].indices(size := int(x.shape[axis]))
        before = [x[(*spans[:axis], slice(start))]] if start else []
        after = [x[(*spans[:axis], slice(max(start, stop), None))]] if stop < size else []
        piece = concat([*before, piece, *after], axis)
    return piece


def write(x: Any, index: Any, values: Operand) -> None:
    """`x[index] = values`. It gives `x` a new Value, so gradients and other tensors are safe."""
    if not x.value.has_array and (spliced := _spliced(x, index, values)) is not None:
        x.assign_value(spliced)
        return
    require_eager("Assigning to a constant, or by steps or arrays of indices,")
    old = x.value
    sources = np.arange(x.size)
    targets = read(Tensor(sources.reshape(x.shape)), index).value.array
    new = cast(promoted(x, values)[1], old.dtype)
    count = int(np.prod(new.sizes))
    if broadcast_shapes(new.shape, targets.shape) != targets.shape:
        raise ShapeError(
            f"Values of shape {format_shape(new.shape)} do not fit a part of shape "
            f"{format_shape(targets.shape)}."
        )
    sources[targets] = x.size + np.arange(count).reshape(new.sizes)
    both = Concat(0)(Reshape((x.size,))(old), Reshape((count,))(new))
    result = Gather(0)(both, constant(sources.reshape(x.shape)))
    if isinstance(x, Parameter):
        x.set_data(result.array)
    else:
        x.value = result
        changes.count += 1  # A Cell may hold it.

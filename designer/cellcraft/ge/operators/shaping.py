"""Operators that give a tensor another shape, or join and split tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellcraft.design.operators.known import from_items, integers, shape_of
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import (
    dtype_attribute,
    is_float,
    one_integer,
    one_number,
    reshape,
    transpose,
    whole,
    wholes,
)
from cellcraft.ge.operators.elementwise import check_count, count_attribute
from cellcraft_kernel.errors import InvalidValueError, LimitError, ShapeError
from cellcraft_kernel.graph import Dim, Shape, Value, constant, format_shape, product
from cellcraft_kernel.operators.broadcasting import Expand, broadcast_shapes
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.shape import Concat, Split, resolve_axis, splice

Ints = tuple[int, ...]
MAX_PARTS = 10_000

AXIS: Any = whole("The axis.", palette=1)
NUM_SPLIT: Any = whole("The number of parts.", palette=2, least=1)


@operator("ge.Shape")
def shape(x: Value, *, dtype: str = dtype_attribute("int32")) -> Value:
    """The sizes of x, as a vector."""
    return shape_of(x, dtype)


@operator("ge.Size")
def size(x: Value, *, dtype: str = dtype_attribute("int32")) -> Value:
    """The number of elements."""
    return reshape(from_items([product(x.shape)], dtype), ())


@operator("ge.Rank")
def rank(x: Value) -> Value:
    """The number of axes."""
    return constant(x.desc.rank, np.int32)


@operator("ge.Reshape", static=("shape",))
def reshape_span(
    x: Value,
    shape: Value,
    *,
    axis: int = whole("The first axis that is replaced.", 0),
    num_axes: int = whole("How many are replaced. -1: all the rest.", -1, least=-1),
    allowzero: bool = False,
) -> Value:
    """Gives x another shape. -1 is what is left over, and 0 keeps a size, unless allowzero."""
    start = axis if axis >= 0 else x.desc.rank + axis + 1
    stop = x.desc.rank if num_axes == -1 else start + num_axes
    if not 0 <= start <= stop <= x.desc.rank:
        raise ShapeError(f"has no {num_axes} axes from {axis} on in {format_shape(x.shape)}.")
    given = integers(shape, "shape")
    if not allowzero and 0 in given[x.desc.rank - start :]:
        raise ShapeError(f"has a 0 in {given} where {format_shape(x.shape)} has no size to keep.")
    kept = [x.shape[start + i] if n == 0 and not allowzero else n for i, n in enumerate(given)]
    sizes = [*x.shape[:start], *kept, *x.shape[stop:]]
    if sizes.count(-1) > 1 or any(isinstance(n, int) and n < -1 for n in sizes):
        raise ShapeError(f"expects sizes from 0 and at most one -1 as its shape, not {given}.")
    if -1 in sizes:
        rest = product(n for n in sizes if n != -1)
        if rest == 0 or product(x.shape) // rest * rest != product(x.shape):
            raise ShapeError(f"cannot reshape {format_shape(x.shape)} to {format_shape(sizes)}.")
        sizes[sizes.index(-1)] = product(x.shape) // rest
    return reshape(x, sizes)


@operator("ge.Flatten")
def flatten(x: Value, *, axis: int = whole("The first axis of the columns.", 1)) -> Value:
    """To a matrix: the axes before `axis` are its rows."""
    axis = axis if axis == x.desc.rank else resolve_axis(axis, x.shape)
    return reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@operator("ge.FlattenV2")
def flatten_span(x: Value, *, axis: int = 1, end_axis: int = -1) -> Value:
    """Caffe's Flatten: merges the axes from `axis` to `end_axis`."""
    start, stop = resolve_axis(axis, x.shape), resolve_axis(end_axis, x.shape) + 1
    if stop <= start:
        raise InvalidValueError(f"has its end_axis {end_axis} before its axis {axis}.")
    return reshape(x, (*x.shape[:start], product(x.shape[start:stop]), *x.shape[stop:]))


@operator("ge.Squeeze")
def squeeze(
    x: Value, *, axis: Ints = wholes("The axes to drop. None given: all.", None, ())
) -> Value:
    """Drops axes of size 1."""
    axes = {resolve_axis(each, x.shape) for each in axis}
    if any(x.shape[each] != 1 for each in axes):
        raise ShapeError(f"cannot drop the axes {axis} of {format_shape(x.shape)}: not all are 1.")
    return reshape(x, [n for i, n in enumerate(x.shape) if (i not in axes if axis else n != 1)])


@operator("ge.Unsqueeze")
def unsqueeze(x: Value, *, axes: Ints = wholes("Where the new axes go.", None, ())) -> Value:
    """Adds axes of size 1."""
    sizes = list(x.shape)
    for axis in sorted(resolve_axis(axis, x.shape, len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return reshape(x, sizes)


@operator("ge.ExpandDims", static=("axis",))
def expand_dims(x: Value, axis: Value) -> Value:
    """Adds one axis of size 1."""
    return unsqueeze(x, axes=(one_integer(axis, "axis"),))


@operator("ge.TransposeD")
def transpose_by(x: Value, *, perm: Ints = wholes("The new order.", palette=(0, 2, 3, 1))) -> Value:
    """Reorders the axes, as an attribute says."""
    return transpose(x, [resolve_axis(axis, x.shape) for axis in perm])


@operator("ge.Transpose", static=("perm",))
def transpose_by_input(x: Value, perm: Value) -> Value:
    """Reorders the axes."""
    return transpose_by(x, perm=integers(perm, "perm"))


@operator("ge.Permute")
def permute(x: Value, *, order: Ints = wholes("The first axes, in order.", None, (0,))) -> Value:
    """Caffe's Permute: the axes that `order` leaves out follow as they were."""
    return transpose(x, [*order, *(axis for axis in range(x.desc.rank) if axis not in order)])


@operator("ge.ConcatV2D", help="Joins tensors along an axis that is an attribute.")
@operator("ge.ConcatD")
def concat_along(*x: Value, concat_dim: int = AXIS, N: int | None = count_attribute()) -> Value:
    """Joins tensors along an axis that is an attribute."""
    check_count(x, N)
    return Concat(resolve_axis(concat_dim, x[0].shape))(*x)


@operator("ge.ConcatV2", many=("x",), static=("concat_dim",))
def concat_v2(
    x: tuple[Value, ...], concat_dim: Value, *, N: int | None = count_attribute()
) -> Value:
    """Joins tensors along an axis."""
    return concat_along(*x, concat_dim=one_integer(concat_dim, "concat_dim"), N=N)


@operator("ge.Concat", static=("concat_dim",))
def concat(concat_dim: Value, *x: Value, N: int | None = count_attribute()) -> Value:
    """Joins tensors along an axis, which is its first input."""
    return concat_v2(x, concat_dim, N=N)


@operator("ge.Pack")
def pack(*x: Value, axis: int = 0, N: int | None = count_attribute()) -> Value:
    """Stacks tensors along a new axis."""
    return concat_along(*(unsqueeze(each, axes=(axis,)) for each in x), concat_dim=axis, N=N)


def _check_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise LimitError(f"splits into {count:,} parts, and the limit is {MAX_PARTS:,}.")


@operator("ge.SplitVD")
def split_sizes(
    x: Value,
    *,
    size_splits: Shape = wholes("The size of each part. One may be -1.", palette=(1, -1), least=-1),
    split_dim: int = AXIS,
    num_split: int = NUM_SPLIT,
) -> tuple[Value, ...]:
    """Splits into parts whose sizes are an attribute."""
    axis, sizes = resolve_axis(split_dim, x.shape), list(size_splits)
    if len(sizes) != num_split:
        raise InvalidValueError(f"has num_split={num_split}, but {len(sizes)} sizes.")
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[axis] - sum(sizes) - 1
    return Split(axis, tuple(sizes)).all_outputs(x)


@operator("ge.SplitV", static=("size_splits", "split_dim"))
def split_v(
    x: Value, size_splits: Value, split_dim: Value, *, num_split: int = NUM_SPLIT
) -> tuple[Value, ...]:
    """Splits into parts of given sizes."""
    sizes, axis = integers(size_splits, "size_splits"), one_integer(split_dim, "split_dim")
    return split_sizes(x, size_splits=sizes, split_dim=axis, num_split=num_split)


@operator("ge.SplitD")
def split_evenly(
    x: Value, *, split_dim: int = AXIS, num_split: int = NUM_SPLIT
) -> tuple[Value, ...]:
    """Splits into equal parts, along an axis that is an attribute."""
    _check_parts(num_split)
    total = x.shape[axis := resolve_axis(split_dim, x.shape)]
    if total % num_split != 0:
        raise ShapeError(f"cannot split {total} elements into {num_split} equal parts.")
    return Split(axis, (total // num_split,) * num_split).all_outputs(x)


@operator("ge.Split", static=("split_dim",))
def split(split_dim: Value, x: Value, *, num_split: int = NUM_SPLIT) -> tuple[Value, ...]:
    """Splits into equal parts."""
    return split_evenly(x, split_dim=one_integer(split_dim, "split_dim"), num_split=num_split)


@operator("ge.Unpack")
def unpack(x: Value, *, num: int = NUM_SPLIT, axis: int = 0) -> tuple[Value, ...]:
    """Takes a tensor apart along an axis, which goes."""
    parts = split_evenly(x, split_dim=axis, num_split=num)
    return tuple(squeeze(part, axis=(axis,)) for part in parts)


def repeat(x: Value, counts: Sequence[Dim]) -> Value:
    if len(counts) != x.desc.rank:
        raise ShapeError(f"has {len(counts)} multiples for the axes of {format_shape(x.shape)}.")
    pairs = list(zip(counts, x.shape, strict=True))
    spaced = reshape(x, [size for _, n in pairs for size in (1, n)])
    tiled = Expand(tuple(size for pair in pairs for size in pair))(spaced)
    return reshape(tiled, [count * n for count, n in pairs])


@operator("ge.Tile", static=("multiples",))
def tile(x: Value, multiples: Value) -> Value:
    """Repeats x along each axis."""
    return repeat(x, integers(multiples, "multiples"))


@operator("ge.TileWithAxis")
def tile_with_axis(
    x: Value, *, axis: int = 1, tiles: int = whole("How often.", palette=2, least=1)
) -> Value:
    """Caffe's Tile: repeats x along one axis."""
    return repeat(x, splice((1,) * x.desc.rank, axis, tiles))


@operator("ge.BroadcastTo", static=("shape",))
def broadcast_to(x: Value, shape: Value) -> Value:
    """Repeats x along its axes of size 1, to fill a shape."""
    sizes = integers(shape, "shape")
    if (y := Expand(sizes)(x)).shape != sizes:
        raise ShapeError(f"cannot broadcast {format_shape(x.shape)} to {format_shape(sizes)}.")
    return y


@operator("ge.BroadcastArgs", static=("x1", "x2"))
def broadcast_args(x1: Value, x2: Value) -> Value:
    """The shape to which two shapes broadcast."""
    return from_items(broadcast_shapes(integers(x1, "x1"), integers(x2, "x2")), x1.dtype)


@operator("ge.Fill", static=("dims",))
def fill(dims: Value, value: Value) -> Value:
    """A tensor of this shape that holds one value throughout."""
    return broadcast_to(reshape(value, ()), dims)


@operator("ge.Range", static=("start", "limit", "delta"))
def count_up(start: Value, limit: Value, delta: Value) -> Value:
    """start, start + delta, … before limit."""
    first, last = one_number(start, "start"), one_number(limit, "limit")
    if (step := one_number(delta, "delta")) == 0:
        raise InvalidValueError("has a delta of 0.")
    if not is_float(start):
        return cast(Range(first, last, int(step))(), start.dtype)
    count = max(int(np.ceil((last - first) / step)), 0)
    return cast(Range(0, count)(), start.dtype) * float(step) + float(first)

"""Picking elements by position, and padding."""

from collections.abc import Sequence

import numpy as np

from cellcraft.design.operators.known import integers
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import (
    choice,
    is_float,
    one_integer,
    one_number,
    only,
    reshape,
    wholes,
)
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Dim, Value, constant, format_shape
from cellcraft_kernel.operators.indexing import (
    END,
    Gather,
    GatherElements,
    GatherND,
    Pad,
    Range,
    Slice,
)
from cellcraft_kernel.operators.logic import And, Equal, LessOrEqual, Where, cast, keep_where
from cellcraft_kernel.operators.shape import Concat, resolve_axis, splice


def window(x: Value, starts: Sequence[Dim], sizes: Sequence[Dim]) -> Value:
    """The part of x that starts at `starts`, and that must lie within it."""
    if not len(starts) == len(sizes) == x.desc.rank:
        raise ShapeError(f"needs an offset and a size for each axis of {format_shape(x.shape)}.")
    cuts = []
    for axis, (start, size, whole) in enumerate(zip(starts, sizes, x.shape, strict=True)):
        if any(isinstance(n, int) and n < 0 for n in (start, size, whole - start - size)):
            raise ShapeError(
                f"cannot take {format_shape(sizes)} from {tuple(starts)} on in "
                f"{format_shape(x.shape)}."
            )
        cuts += [(start, start + size, axis, 1)] if size != whole else []
    return Slice(*zip(*cuts, strict=True))(x) if cuts else x


@operator("ge.Slice", static=("offsets", "size"))
def slice_by_size(x: Value, offsets: Value, size: Value) -> Value:
    """A part of x. A size of -1 reaches to the end."""
    starts, sizes = integers(offsets, "offsets"), list(integers(size, "size"))
    for axis, (start, whole) in enumerate(zip(starts[: len(sizes)], x.shape, strict=False)):
        sizes[axis] = whole - start if sizes[axis] == -1 else sizes[axis]
    return window(x, starts, sizes)


@operator("ge.Crop")
def crop(
    x: Value,
    size: Value,
    *,
    axis: int = 2,
    offsets: tuple[int, ...] = wholes("One offset, or one for each cut axis.", None, (), least=0),
) -> Value:
    """Caffe's Crop: cuts the axes from `axis` on to the sizes that the second input has."""
    first = resolve_axis(axis, x.shape)
    starts = offsets if offsets[1:] else (offsets or (0,)) * (x.desc.rank - first)
    return window(x, (0,) * first + starts, x.shape[:first] + size.shape[first:])


@operator("ge.StridedSlice", static=("begin", "end", "strides"))
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """Python's x[…], as TensorFlow encodes it: bit i of a mask is about the i-th index."""
    bounds = integers(begin, "begin"), integers(end, "end"), integers(strides, "strides")
    count = len(bounds[0])
    if len(set(map(len, bounds))) > 1 or 0 in bounds[2] or ellipsis_mask.bit_count() > 1:
        raise InvalidValueError("needs as many begins as ends and strides, none of which is 0.")
    skipped = x.desc.rank - sum(not (ellipsis_mask | new_axis_mask) >> i & 1 for i in range(count))
    if skipped < 0:
        raise ShapeError(f"has too many indices for {format_shape(x.shape)}.")
    cuts: list[tuple[Dim, Dim, int, int]] = []
    result: list[int | None] = []  # The axis of x behind each axis of y, or None for a new one.
    axis = 0
    for index, (start, stop, step) in enumerate(zip(*bounds, strict=True)):
        if ellipsis_mask >> index & 1:
            result += range(axis, axis := axis + skipped)
            continue
        if new_axis_mask >> index & 1:
            result.append(None)
            continue
        if shrink_axis_mask >> index & 1:
            size = x.shape[axis]
            if isinstance(size, int) and isinstance(start, int) and not -size <= start < size:
                raise InvalidIndexError(f"has the index {start} for an axis of {size}.")
            cuts.append((start, END if start == -1 else start + 1, axis, 1))
        else:
            start = (0 if step > 0 else END) if begin_mask >> index & 1 else start
            stop = (END if step > 0 else -END) if end_mask >> index & 1 else stop
            cuts += [(start, stop, axis, int(step))] * ((start, stop, step) != (0, END, 1))
            result.append(axis)
        axis += 1
    y = Slice(*zip(*cuts, strict=True))(x) if cuts else x
    return reshape(
        y, [1 if a is None else y.shape[a] for a in (*result, *range(axis, x.desc.rank))]
    )


def _reverse(x: Value, axes: Sequence[int]) -> Value:
    cuts = [(END, -END, resolve_axis(axis, x.shape), -1) for axis in axes]
    return Slice(*zip(*cuts, strict=True))(x) if cuts else x


@operator("ge.ReverseV2", static=("axis",))
def reverse(x: Value, axis: Value) -> Value:
    """Reverses x along some axes."""
    return _reverse(x, integers(axis, "axis"))


@operator("ge.GatherV2", static=("axis",))
def gather(
    x: Value,
    indices: Value,
    axis: Value,
    *,
    batch_dims: int = 0,
    is_preprocessed: bool = False,
    negative_index_support: bool = False,
) -> Value:
    """The slices of x at the indices, along an axis."""
    only("batch_dims", batch_dims, 0)
    only("is_preprocessed", is_preprocessed, False)
    return Gather(resolve_axis(one_integer(axis, "axis"), x.shape))(x, indices)


@operator("ge.Gather")
def gather_rows(x: Value, indices: Value) -> Value:
    """The rows of x at the indices, which may be floats, as they are in Caffe."""
    return Gather(0)(x, cast(indices, "int32") if is_float(indices) else indices)


@operator("ge.GatherElements")
def gather_elements(x: Value, index: Value, *, dim: int = 0) -> Value:
    """For each element of the index, the element of x that it chooses along one axis."""
    return GatherElements(dim)(x, index)


@operator("ge.GatherNd")
def gather_nd(x: Value, indices: Value) -> Value:
    """The elements or slices of x at the coordinates in the last axis of the indices."""
    return GatherND()(x, indices)


@operator("ge.OneHot", static=("depth",))
def one_hot(x: Value, depth: Value, on_value: Value, off_value: Value, *, axis: int = -1) -> Value:
    """For each index, a row of `depth` that is on_value there and off_value elsewhere."""
    count, axis = one_integer(depth, "depth"), resolve_axis(axis, x.shape, 1)
    places = reshape(Range(0, count)(), (count, *[1] * (x.desc.rank - axis)))
    indices = reshape(cast(x, np.dtype(np.int64)), (*x.shape[:axis], 1, *x.shape[axis:]))
    return Where()(Equal()(indices, places), on_value, off_value)


@operator("ge.MatrixBandPart", static=("num_lower", "num_upper"))
def band_part(x: Value, num_lower: Value, num_upper: Value) -> Value:
    """Zeroes all but so many diagonals below and above the main one. -1 keeps them all."""
    if x.desc.rank < 2:
        raise ShapeError(f"expects matrices, but got {format_shape(x.shape)}.")
    rows, columns = x.shape[-2:]
    above = Range(0, columns)() - reshape(Range(0, rows)(), (rows, 1))
    for distance, limit in ((-above, num_lower), (above, num_upper)):
        if (most := one_integer(limit, "count of diagonals")) >= 0:
            kept = LessOrEqual()(distance, constant(most, distance.dtype))
            x = And()(kept, x) if x.dtype == bool else keep_where(kept, x)
    return x


def _pairs(x: Value, paddings: Value, contiguous: bool = True) -> tuple[int, ...]:
    """Paddings in the kernel's order: before each axis, and then after each."""
    amounts = tuple(map(int, integers(paddings, "paddings")))
    if len(amounts) != 2 * x.desc.rank:
        raise ShapeError(f"needs two paddings for each axis of {format_shape(x.shape)}.")
    return amounts[::2] + amounts[1::2] if contiguous else amounts


@operator("ge.Pad", static=("paddings",))
def pad(x: Value, paddings: Value) -> Value:
    """Adds zeros before and after each axis."""
    return Pad(_pairs(x, paddings))(x)


@operator("ge.PadV3", static=("paddings", "constant_values"))
def pad_v3(
    x: Value,
    paddings: Value,
    constant_values: Value | None = None,
    *,
    mode: str = choice("What the padding holds.", "constant", "reflect", "edge", "symmetric"),
    paddings_contiguous: bool = True,
) -> Value:
    """Pads each axis. Unless paddings_contiguous, all the amounts before come first."""
    pads = _pairs(x, paddings, paddings_contiguous)
    if mode != "symmetric":
        fill = 0.0 if constant_values is None else one_number(constant_values, "constant_values")
        return Pad(pads, mode, fill)(x)
    for axis, (before, after) in enumerate(zip(pads, pads[x.desc.rank :], strict=False)):
        if before or after:
            zeros, size = (0,) * x.desc.rank, x.shape[axis]
            head = window(x, zeros, splice(x.shape, axis, before))
            tail = window(x, splice(zeros, axis, size - after), splice(x.shape, axis, after))
            parts = _reverse(head, [axis]), x, _reverse(tail, [axis])
            x = Concat(axis)(*(part for part in parts if part.shape[axis] != 0))
    return x

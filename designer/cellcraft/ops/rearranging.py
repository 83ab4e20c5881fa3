"""Functions that move or repeat elements: rolling, patches, diagonals, grids and other joins."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, one_or, optional
from cellcraft.ops.array_ops import concat, stack, where
from cellcraft.ops.creation import eye
from cellcraft.ops.function import function
from cellcraft.ops.indexing import EVERYTHING, gather
from cellcraft.ops.methods import Axes, spread
from cellcraft.ops.nn_ops import DILATION, KERNEL, PADDING, STRIDE, pad
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import Extent, expect_images, per_axis, window
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import TensorDesc, Value, format_shape, product
from cellcraft_kernel.operators.shape import resolve_axis, splice
from cellcraft_kernel.operators.windows import Window

DOWNSCALE = Attribute(Integer(1), "How many times height and width shrink.", palette=2, common=True)


def along(x: Tensor, axis: int, item: Any) -> Tensor:
    """`x[…, item]`, with the item at one axis."""
    return x[(*[EVERYTHING] * resolve_axis(axis, x.shape), item)]


@function(
    "Roll",
    "array",
    shifts=Attribute(one_or(None, Integer()), "How far the elements move.", palette=1, common=True),
    dims=Attribute(
        optional(one_or(None, Integer())),
        "The axis of each shift; None is all elements in order.",
        palette=-1,
        common=True,
    ),
)
def roll(input: Operand, shifts: Extent, dims: Axes = None) -> Tensor:
    """Shifts the elements along axes. What leaves at one end comes in at the other."""
    x = as_tensor(input)
    if dims is None:
        return roll(x.flatten(), shifts, 0).reshape(x.shape)
    steps, axes = per_axis(shifts, 1), per_axis(dims, 1)
    if len(steps) != len(axes):
        raise InvalidValueError(f"needs one shift for each axis, but has {shifts} for {dims}.")
    for step, axis in zip(steps, axes, strict=True):
        if cut := -step % max(int(x.shape[resolve_axis(axis, x.shape)]), 1):
            x = concat((along(x, axis, slice(cut, None)), along(x, axis, slice(cut))), axis)
    return x


@function(
    "RepeatInterleave",
    "array",
    repeats=Attribute(
        one_or(None, Integer(0)), "The copies of every element, or of each.", palette=2, common=True
    ),
    axis=Attribute(optional(Integer()), "The axis; None flattens first.", palette=1, common=True),
)
def repeat_interleave(input: Operand, repeats: Extent, axis: int | None = None) -> Tensor:
    """Repeats each element in its place along an axis: 1 2 becomes 1 1 2 2."""
    x = as_tensor(input).flatten() if axis is None else as_tensor(input)
    axis, counts = resolve_axis(axis or 0, x.shape), per_axis(repeats, 1)
    size = x.shape[axis]
    if len(counts) == 1:
        spaced = x.reshape(-1, 1, product(x.shape[axis + 1 :]))
        copies = spaced.broadcast_to((-1, counts[0], -1))
        return copies.reshape(splice(x.shape, axis, size * counts[0]))
    if len(counts) != size:
        raise ShapeError(f"has {len(counts)} repeats for the {size} elements along axis {axis}.")
    TensorDesc((sum(counts),), "int64").check_size()
    return gather(x, np.repeat(np.arange(size), counts), axis)


def repeat_elements(x: Operand, rep: int, axis: int = 0) -> Tensor:
    """`repeat_interleave`, under its older name."""
    return repeat_interleave(x, rep, axis)


def patches(images: Value, geometry: Window) -> list[Tensor]:
    """For each cell of the window in row order, what it meets at every position."""
    rows, columns = geometry.positions(images.desc)
    (top, bottom), (left, right) = geometry.margins
    x = Tensor.wrap(images)
    x = pad(x, (left, right, top, bottom)) if any(geometry.pads) else x

    def cells(tap: int, count: Any, axis: int) -> slice:
        start, step = tap * geometry.dilations[axis], geometry.strides[axis]
        return slice(start, start + (count - 1) * step + 1, step)

    return [x[..., cells(i, rows, 0), cells(j, columns, 1)] for i, j in np.ndindex(geometry.kernel)]


@function(
    "UnfoldFunction", "nn", kernel_size=KERNEL, dilation=DILATION, padding=PADDING, stride=STRIDE
)
def unfold(
    input: Operand,
    kernel_size: Extent,
    dilation: Extent = 1,
    padding: Extent = 0,
    stride: Extent = 1,
) -> Tensor:
    """The patches under a sliding window, as N × (channels × cells) × positions."""
    x = value_of(input)
    expect_images(x)
    taps = patches(x, window((), kernel_size, stride, dilation, "pad", padding))
    return stack([tap.flatten(2) for tap in taps], 2).flatten(1, 2)


@function("PixelUnshuffleFunction", "nn", downscale_factor=DOWNSCALE)
def pixel_unshuffle(input: Operand, downscale_factor: int) -> Tensor:
    """Trades height and width for channels: each square of pixels becomes a group of channels."""
    x, factor = as_tensor(input), downscale_factor
    expect_images(x.value)
    batch, channels, height, width = x.shape
    if height % factor or width % factor:
        raise ShapeError(f"expects sides that {factor} divides, but got {format_shape(x.shape)}.")
    squares = x.reshape(batch, channels, height // factor, factor, width // factor, factor)
    return squares.permute(0, 1, 3, 5, 2, 4).flatten(1, 3)


# These are made of other functions, which is how a design shows them.


def narrow(input: Operand, axis: int, start: int, length: int) -> Tensor:
    """`length` elements along an axis, from `start` on."""
    x = as_tensor(input)
    size = x.shape[resolve_axis(axis, x.shape)]
    first = start + size if start < 0 else start
    part = along(x, axis, slice(first, first + length))
    if part.shape[axis] != length:
        raise InvalidIndexError(f"narrow cannot take {length} of {size} elements from {start} on.")
    return part


def index_select(input: Operand, axis: int, index: Operand) -> Tensor:
    """The slices at some indices along an axis."""
    return gather(input, index, axis)


def movedim(x: Operand, source: Extent, destination: Extent) -> Tensor:
    """Moves axes to new places. The others keep their order."""
    tensor = as_tensor(x)
    old, new = (
        [resolve_axis(a, tensor.shape) for a in per_axis(axes, 1)] for axes in (source, destination)
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise InvalidValueError(f"movedim cannot move the axes {source} to {destination}.")
    order = [axis for axis in range(tensor.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return tensor.permute(order)


def tensor_split(input: Operand, indices_or_sections: Extent, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis at some indices, or into parts whose sizes differ by at most one."""
    x, cuts = as_tensor(input), indices_or_sections
    if isinstance(cuts, int):
        count = Attribute(Integer(1, 10_000), "", name="sections").parse(cuts, "tensor_split")
        size, longer = divmod(int(x.shape[resolve_axis(axis, x.shape)]), count)
        cuts = [part * size + min(part, longer) for part in range(1, count)]
    return tuple(along(x, axis, slice(*ends)) for ends in pairwise([None, *cuts, None]))


def meshgrid(*inputs: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Each vector, repeated over the grid of all. With "xy" the first two axes change places."""
    vectors = [as_tensor(vector).flatten() for vector in spread(inputs)]
    places = list(range(len(vectors)))
    if Attribute(Choice("xy", "ij"), "", name="indexing").parse(indexing, "meshgrid") == "xy":
        places[:2] = reversed(places[:2])
    shape = [vectors[place].shape[0] for place in places]
    return tuple(
        vector.reshape([-1 if axis == place else 1 for axis in range(len(shape))]).broadcast_to(
            shape
        )
        for vector, place in zip(vectors, places, strict=True)
    )


def diagonal(input: Operand, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonal of the matrices in two axes, as a new last axis."""
    x = movedim(input, (dim1, dim2), (-2, -1))
    x = x[..., offset:] if offset >= 0 else x[..., -offset:, :]
    side = min(int(x.shape[-2]), int(x.shape[-1]))
    return x[..., :side, :side].flatten(-2)[..., :: side + 1]


def diag(input: Operand) -> Tensor:
    """A tensor with twice the axes, which has the input on its diagonal and zeros elsewhere."""
    x = as_tensor(input)
    return where(eye(x.size, dtype="bool"), x.flatten(), 0).reshape(x.shape * 2)


def trace(input: Operand) -> Any:
    """The sum of a matrix's diagonal."""
    return diagonal(input).sum(-1)


def hstack(tensors: Sequence[Operand]) -> Tensor:
    """Joins vectors end to end, and other tensors along their second axis."""
    parts = [x if x.ndim else x.flatten() for x in map(as_tensor, tensors)]
    return concat(parts, int(bool(parts) and parts[0].ndim > 1))


def vstack(inputs: Sequence[Operand]) -> Tensor:
    """Joins tensors along their first axis, with vectors as rows."""
    return concat([x if x.ndim > 1 else x.reshape(1, -1) for x in map(as_tensor, inputs)])


def unbind(input: Operand, dim: int = 0) -> tuple[Tensor, ...]:
    """Takes a tensor apart along an axis."""
    return as_tensor(input).unbind(dim)


def t(input: Operand) -> Tensor:
    """A matrix's transpose."""
    return as_tensor(input).T

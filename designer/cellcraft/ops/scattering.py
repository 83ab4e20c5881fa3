"""Copies of a tensor in which some elements, chosen by position, are new."""

from collections.abc import Sequence
from dataclasses import replace

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice
from cellcraft.ops.array_ops import AXIS
from cellcraft.ops.creation import arange, zeros
from cellcraft.ops.function import function
from cellcraft.ops.indexing import gather_nd
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.graph import product
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.scattering import ScatterElements
from cellcraft_kernel.operators.shape import resolve_axis


@function(
    "ScatterElements",
    "array",
    axis=replace(AXIS, palette=1),
    reduction=Attribute(Choice("none", "add"), "'add' adds the updates to what was there."),
)
def tensor_scatter_elements(
    input_x: Operand, indices: Operand, updates: Operand, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """Puts each update where its index says along an axis: the reverse of GatherElements."""
    x = value_of(input_x)
    operator = ScatterElements(reduction, resolve_axis(axis, x.shape))
    return Tensor.wrap(operator(x, value_of(indices), cast(value_of(updates), x.dtype)))


def scatter(input: Operand, axis: int, index: Operand, src: Operand) -> Tensor:
    """`tensor_scatter_elements`, in PyTorch's order. `src` may be one number."""
    return tensor_scatter_elements(input, index, updates_for(index, src), axis)


def updates_for(index: Operand, src: Operand) -> Tensor:
    """The part of `src` that the indices cover, or one number for each of them."""
    shape, source = as_tensor(index).shape, as_tensor(src)
    return source[tuple(map(slice, shape))] if source.ndim else source.broadcast_to(shape)


def _at_coordinates(input_x: Operand, indices: Operand, updates: Operand, reduction: str) -> Tensor:
    x, coordinates = as_tensor(input_x), as_tensor(indices)
    depth = coordinates.shape[-1]
    rows = x.reshape(product(x.shape[:depth]), -1)
    new = as_tensor(updates).reshape(-1, rows.shape[1])
    # The gather refuses coordinates that lie outside, and counts negative ones from the end.
    numbers = gather_nd(arange(rows.shape[0]).reshape(x.shape[:depth]), coordinates)
    places = numbers.reshape(-1, 1).broadcast_to(new.shape)
    return tensor_scatter_elements(rows, places, new, 0, reduction).reshape(x.shape)


def tensor_scatter_update(input_x: Operand, indices: Operand, updates: Operand) -> Tensor:
    """Puts updates at the coordinates along the last axis of `indices`."""
    return _at_coordinates(input_x, indices, updates, "none")


def tensor_scatter_add(input_x: Operand, indices: Operand, updates: Operand) -> Tensor:
    """Adds updates at the coordinates along the last axis of `indices`."""
    return _at_coordinates(input_x, indices, updates, "add")


def scatter_nd(indices: Operand, updates: Operand, shape: Sequence[int]) -> Tensor:
    """Zeros, with the updates added at some coordinates."""
    return tensor_scatter_add(zeros(shape, as_tensor(updates).dtype), indices, updates)


def unsorted_segment_sum(input_x: Operand, segment_ids: Operand, num_segments: int) -> Tensor:
    """The sum of the slices that have each id."""
    x, ids = as_tensor(input_x), as_tensor(segment_ids)
    return scatter_nd(ids.expand_dims(-1), x, (int(num_segments), *x.shape[ids.ndim :]))

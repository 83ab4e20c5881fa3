"""Functions that find, count and order elements.

Where the result's shape depends on the values, the function works in eager calls only.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.ops import reductions
from cellcraft.ops.creation import arange, ones, zeros
from cellcraft.ops.function import require_eager
from cellcraft.ops.methods import Axes
from cellcraft.ops.rearranging import along
from cellcraft.ops.scattering import tensor_scatter_elements
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array


def _values(operand: Operand, user: str) -> Array:
    require_eager(user)
    return as_tensor(operand).value.array


def nonzero(input: Operand, *, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero: a row for each, or a vector an axis."""
    values = _values(input, "nonzero")
    return tuple(map(Tensor, np.nonzero(values))) if as_tuple else Tensor(np.argwhere(values))


def masked_select(input: Operand, mask: Operand) -> Tensor:
    """A vector of the elements where the mask is true."""
    x, chosen = as_tensor(input), _values(mask, "masked_select")
    shape = np.broadcast_shapes(x.shape, chosen.shape)
    return x.broadcast_to(shape).flatten()[np.flatnonzero(np.broadcast_to(chosen, shape))]


def unique(input: Operand) -> tuple[Tensor, Tensor]:
    """The different elements in the order of their first appearance, and each element's place."""
    values = _values(input, "unique").ravel()
    _, first, places = np.unique(values, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(first))
    dtype = "int64" if values.dtype == np.int64 else "int32"
    return Tensor(values[np.sort(first)]), Tensor(ranks[places], dtype)


def bincount(input: Operand, weights: Operand | None = None, minlength: int = 0) -> Tensor:
    """How often each whole number occurs, or the sum of its weights, as float32."""
    values = _values(input, "bincount")
    if values.min(initial=0) < 0:
        raise InvalidValueError(f"bincount counts numbers from 0, but got {values.min()}.")
    amounts = ones(values.shape) if weights is None else as_tensor(weights)
    bins = zeros(max(int(values.max(initial=-1)) + 1, minlength))
    return tensor_scatter_elements(bins, input, amounts, 0, "add")


def count_nonzero(
    x: Operand, axis: Axes = (), keep_dims: bool = False, dtype: DTypeLike = "int32"
) -> Tensor:
    """The number of elements along some axes that are not zero."""
    return reductions.sum(as_tensor(x) != 0, axis, keep_dims, dtype=dtype)


def argsort(input: Operand, axis: int = -1, descending: bool = False) -> Tensor:
    """The indices that would put an axis in order."""
    return reductions.sort(input, axis, descending)[1]


def median(input: Operand, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The middle element along an axis, the lower of two, and its index."""
    values, indices = reductions.sort(input, axis)
    middle = (values.shape[axis] - 1) // 2
    item = slice(middle, middle + 1) if keepdims else middle
    return along(values, axis, item), along(indices, axis, item).long()


def searchsorted(
    sorted_sequence: Operand, values: Operand, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Where each value would go in the sorted last axis: before its equals, or after them."""
    ordered, wanted = as_tensor(sorted_sequence).expand_dims(-2), as_tensor(values).expand_dims(-1)
    before = ordered <= wanted if right else ordered < wanted
    return reductions.sum(before, -1, dtype="int32" if out_int32 else "int64")


def sequence_mask(lengths: Operand, maxlen: int | None = None) -> Tensor:
    """For each length, a vector that is true that far."""
    ends = as_tensor(lengths)
    return arange(int(ends.amax()) if maxlen is None else maxlen) < ends.expand_dims(-1)

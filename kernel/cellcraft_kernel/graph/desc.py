"""What is known of a tensor without its values."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cellcraft_kernel.errors import InvalidTypeError, LimitError, ShapeError
from cellcraft_kernel.graph.dims import Dim, Shape, Symbolic, format_shape, symbol

Array: TypeAlias = NDArray[Any]

MAX_TENSOR_BYTES = 2**31


@dataclass(frozen=True, slots=True, init=False)
class TensorDesc:
    """A shape and a dtype. A name in the shape is a size that is chosen at run time.

    >>> print(TensorDesc(("N", 1, 28, 28)))
    N×1×28×28 float32
    """

    shape: Shape
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[Dim | str], dtype: DTypeLike = np.float32) -> None:
        try:
            dims = tuple([dim if type(dim) is int and dim >= 0 else _dim(dim) for dim in shape])
            kind = np.dtype(dtype)
        except TypeError as error:
            raise InvalidTypeError(
                f"A tensor is described by a sequence of sizes and a dtype, not {shape!r} and "
                f"{dtype!r}."
            ) from error
        if kind.kind not in "biuf":
            raise InvalidTypeError(f"A tensor holds booleans, integers or floats, not {kind}.")
        object.__setattr__(self, "shape", dims)
        object.__setattr__(self, "dtype", kind)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for code that needs every size to be known."""
        return tuple(map(int, self.shape))

    def check_size(self) -> None:
        """Refuse a tensor past the limit, counting each size that is still unknown as 1."""
        needed = math.prod([dim for dim in self.shape if type(dim) is int]) * self.dtype.itemsize
        if needed > MAX_TENSOR_BYTES:
            raise LimitError(
                f"A tensor of {self} needs {needed // 2**20:,} MB, and the limit for one tensor is "
                "2 GB. Use smaller sizes or a smaller batch."
            )

    def __str__(self) -> str:
        return f"{format_shape(self.shape)} {self.dtype}"


def _dim(dim: object) -> Dim:
    if isinstance(dim, Symbolic):
        return dim
    if isinstance(dim, str) and dim:
        return symbol(dim)
    if isinstance(dim, int | np.integer) and dim >= 0:
        return int(dim)
    raise ShapeError(f'A size is a whole number from 0, or a name such as "N", not {dim!r}.')

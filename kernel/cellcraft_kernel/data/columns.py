"""A dataset's column that stays on disk, and is read a few rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from cellcraft_kernel.graph import Array, format_shape

PART_BYTES = 2**24


class Streamed:
    """Like an array, but only the rows that are asked for are ever in memory."""

    def __init__(self, length: int, read: Callable[[Array], Array]) -> None:
        """`read` takes row numbers, and returns an array with those rows."""
        example = read(np.arange(min(length, 1)))
        self._read = read
        self.shape: tuple[int, ...] = (length, *example.shape[1:])
        self.dtype, self.ndim = example.dtype, example.ndim

    def __len__(self) -> int:
        return self.shape[0]

    def row_numbers(self, rows: Any) -> Array:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        numbers = np.asarray(rows)
        if numbers.dtype == bool:
            return np.flatnonzero(numbers)
        if numbers.size and not -len(self) <= numbers.min() <= numbers.max() < len(self):
            raise IndexError(f"There are only {len(self):,} samples.")
        return np.asarray(numbers % max(len(self), 1), np.int64)

    def __getitem__(self, rows: Any) -> Array:
        numbers = self.row_numbers(rows)
        return self._read(numbers.reshape(-1)).reshape(numbers.shape + self.shape[1:])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<Streamed {format_shape(self.shape)} {self.dtype}>"


Column: TypeAlias = Array | Streamed


def row_bytes(column: Column) -> int:
    return math.prod(column.shape[1:]) * column.dtype.itemsize


def parts(column: Column) -> Iterator[tuple[int, Array]]:
    """All rows in order, in pieces of a bounded size, each with the number of its first row."""
    count = max(1, PART_BYTES // (row_bytes(column) or 1))
    for start in range(0, len(column), count):
        yield start, column[start : start + count]


def subset(column: Column, rows: Any) -> Column:
    if isinstance(column, Streamed):
        numbers = column.row_numbers(rows)
        return Streamed(len(numbers), lambda wanted: column[numbers[wanted]])
    return np.ascontiguousarray(column[rows])


def mapped(column: Column, function: Callable[[Array], Array]) -> Column:
    if isinstance(column, Streamed):
        return Streamed(len(column), lambda rows: function(column[rows]))
    return np.ascontiguousarray(function(column))

"""Samples in memory, from which a plan can gather its own batches."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Array, format_shape, next_key
from cellcraft_kernel.runtime.arguments import as_array, check_count


class Dataset:
    """`inputs` is an array with a row for each sample, or a tuple of them for several inputs.

    Iterating gives batches, of 32 unless `batch` says otherwise. A slice or a list of rows gives a
    smaller Dataset, and `len` counts samples.
    """

    def __init__(self, inputs: Any, labels: Any = None, classes: Sequence[str] = ()) -> None:
        given = [*(inputs if isinstance(inputs, tuple) else [inputs])]
        given += [] if labels is None else [labels]
        self.columns = [np.asarray(as_array(c, "A dataset's column"), order="C") for c in given]
        if len({c.shape[:1] for c in self.columns}) != 1 or not self.columns[0].ndim:
            shapes = ", ".join(format_shape(column.shape) for column in self.columns)
            raise ShapeError(f"Inputs and labels need a row for each sample, but are {shapes}.")
        self.classes = tuple(classes)
        self.batch_size = 32
        self.shuffle: bool | None = None
        self.drop_remainder = False
        self._labelled = labels is not None

    @property
    def inputs(self) -> Any:
        inputs = self.columns[:-1] if self._labelled else self.columns
        return inputs[0] if len(inputs) == 1 else tuple(inputs)

    @property
    def labels(self) -> Any:
        return self.columns[-1] if self._labelled else None

    def batch(
        self, batch_size: int, drop_remainder: bool = False, shuffle: bool | None = None
    ) -> Self:
        """The same samples in batches. Unless `shuffle` is given, only training shuffles them."""
        batched = copy.copy(self)
        batched.batch_size = check_count("batch_size", batch_size)
        batched.drop_remainder, batched.shuffle = drop_remainder, shuffle
        return batched

    def get_dataset_size(self) -> int:
        """The number of batches."""
        whole, rest = divmod(len(self), self.batch_size)
        return whole + (rest > 0 and not self.drop_remainder)

    def order(self, key: tuple[int, int], training: bool) -> Array:
        """The rows of one epoch, which depend on nothing but `key`."""
        shuffled = training if self.shuffle is None else self.shuffle
        rows = (
            np.random.default_rng(key).permutation(len(self)) if shuffled else np.arange(len(self))
        )
        return rows[: self.get_dataset_size() * self.batch_size]

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: Any) -> Self:
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise InvalidTypeError(
                f"A Dataset takes a slice or a list of rows, not {rows!r}. For one sample, index "
                "its .inputs and .labels."
            )
        part = copy.copy(self)
        part.columns = [np.ascontiguousarray(column[rows]) for column in self.columns]
        return part

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        rows = self.order(next_key() if self.shuffle else (0, 0), training=False)
        for start in range(0, len(rows), self.batch_size):
            yield tuple(column[rows[start : start + self.batch_size]] for column in self.columns)

    def __repr__(self) -> str:
        kinds = ", ".join(f"{format_shape(c.shape[1:])} {c.dtype}" for c in self.columns)
        return f"<Dataset of {len(self):,} samples ({kinds}), in batches of {self.batch_size}>"

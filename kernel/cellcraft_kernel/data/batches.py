"""One epoch of any source of data, taken a few steps at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from cellcraft_kernel.arguments import as_array, check_functions
from cellcraft_kernel.data.columns import PART_BYTES, row_bytes
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import Array


@runtime_checkable
class Pipeline(Protocol):
    """A source of batches that lets the loop choose how each epoch is shuffled."""

    def epoch(self, key: tuple[int, int]) -> Iterator[Any]: ...

    def known_size(self) -> int | None: ...


class Chunk(NamedTuple):
    """Whole columns with a row of sample numbers for each step, or else one batch."""

    columns: list[Array]
    rows: Array | None = None


class Batches:
    """A Dataset, a tuple of arrays that make one, a Pipeline, or any other iterable of batches."""

    def __init__(self, data: Any, load_func: Callable[[Any], Any] | None, batch_size: int | None):
        check_functions(load_func=load_func)
        if isinstance(data, tuple | list) and data and all(hasattr(a, "shape") for a in data):
            data = Dataset(tuple(data))
        if isinstance(data, Dataset):
            data = data.batch(
                data.batch_size if batch_size is None else batch_size,
                data.drop_remainder,
                data.shuffle,
            )
        elif batch_size or not _gives_batches(data):
            wanted = "" if batch_size else ", or an iterable of batches"
            raise InvalidTypeError(
                f"The data must be a Dataset or a tuple of arrays (inputs, labels){wanted}, not "
                f"{type(data).__name__}."
            )
        self.data, self._load_func = data, load_func
        self.steps: int | None = None
        if isinstance(data, Dataset):
            self.steps = data.get_dataset_size()
        elif isinstance(data, Pipeline):
            self.steps = data.known_size()
        elif isinstance(data, Sized):
            self.steps = len(data)

    @property
    def gives_rows(self) -> bool:
        """Whether its chunks are columns with rows of sample numbers."""
        return isinstance(self.data, Dataset) and not self._load_func

    @property
    def is_in_memory(self) -> bool:
        """Whether every chunk is the same columns, with other rows."""
        return self.gives_rows and not (self.data.is_streamed or self.data.varies)

    def start(self, key: tuple[int, int], training: bool, step: int) -> None:
        """Begin an epoch at this step. An iterator cannot go back, and so goes on where it is."""
        data = self.data
        if isinstance(data, Dataset):
            self._order = data.order(key, training)
            self._key = key if training and data.varies else None
        else:
            self._stream = data.epoch(key) if isinstance(data, Pipeline) else iter(data)
            if self._stream is not data:
                self._stream = itertools.islice(self._stream, step, None)

    def take(self, step: int, count: int, one_batch: bool) -> Chunk | None:
        """At most `count` steps of one batch size, from `step` on. None ends the epoch."""
        if isinstance(self.data, Dataset):
            size, columns = self.data.batch_size, self.data.columns
            if gathers := self.data.is_streamed or self._key is not None:
                count = min(count, PART_BYTES // (size * sum(map(row_bytes, columns)) or 1) or 1)
            rows = self._order[step * size : (step + count) * size]
            if not (size := min(size, len(rows))):
                return None
            if not (one_batch or self._load_func):
                rows = rows[: len(rows) // size * size]
                if gathers:
                    columns, rows = self.data.gather(rows, self._key), np.arange(len(rows))
                return Chunk(columns, rows.reshape(-1, size))
            batch: Any = tuple(self.data.gather(rows[:size], self._key))
        elif (batch := next(self._stream, self)) is self:
            return None
        if self._load_func:
            batch = self._load_func(batch)
        parts = batch.values() if isinstance(batch, Mapping) else batch
        parts = parts if isinstance(batch, Mapping | tuple | list) else [batch]
        return Chunk([as_array(part, "Each part of a batch") for part in parts])


def _gives_batches(data: object) -> bool:
    iterates_otherwise = isinstance(data, str | bytes | Mapping) or hasattr(data, "shape")
    return isinstance(data, Iterable) and not iterates_otherwise

"""A source of rows and the stages after it. Each stage returns a new pipeline."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.arguments import check_count, look_up
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape, next_key

Row: TypeAlias = tuple[Array, ...]
Rows: TypeAlias = Callable[[np.random.Generator], Iterator[Row]]


@dataclass(frozen=True, repr=False, eq=False)
class Stage:
    _rows: Rows
    _size: int | None
    _columns: tuple[str, ...]
    _batch_size: int = 1

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: str | Sequence[str] | None = None,
        output_columns: str | Sequence[str] | None = None,
        *,
        num_parallel_workers: int | None = None,
    ) -> Stage:
        """Pass some columns (by default the first) through each operation, in this thread."""
        _check_workers(num_parallel_workers)
        steps = list(operations) if isinstance(operations, Sequence) else [operations]
        if not all(map(callable, steps)):
            raise InvalidTypeError(
                f"map takes a function or a list of them, not {operations!r:.60}."
            )
        places = {name: place for place, name in enumerate(self._columns)}
        inputs = _names(input_columns or self._columns[0])
        taken = [look_up(places, name, "column") for name in inputs]
        outputs = _names(output_columns or inputs)

        def placed(old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
            if len(new) == len(taken):
                return tuple(new[taken.index(i)] if i in taken else v for i, v in enumerate(old))
            return (*new, *[value for i, value in enumerate(old) if i not in taken])

        def rows(random: np.random.Generator) -> Iterator[Row]:
            for row in self._rows(random):
                values = tuple(row[place] for place in taken)
                for step in steps:
                    result = step(*values)
                    values = tuple(
                        map(np.asarray, result if isinstance(result, tuple) else [result])
                    )
                yield placed(row, _row(values, outputs))

        return Stage(rows, self._size, _names(placed(self._columns, outputs)), self._batch_size)

    def shuffle(self, buffer_size: int) -> Stage:
        """Give out a random one of the next `buffer_size` rows, again and again."""
        check_count("buffer_size", buffer_size, 2)

        def rows(random: np.random.Generator) -> Iterator[Row]:
            source = self._rows(random)
            buffer = list(itertools.islice(source, buffer_size))
            for row in source:
                place = random.integers(buffer_size)
                yield buffer[place]
                buffer[place] = row
            yield from (buffer[place] for place in random.permutation(len(buffer)))

        return Stage(rows, self._size, self._columns, self._batch_size)

    def batch(
        self, batch_size: int, drop_remainder: bool = False, num_parallel_workers: int | None = None
    ) -> Stage:
        check_count("batch_size", batch_size)
        _check_workers(num_parallel_workers)
        smallest = batch_size if drop_remainder else 1

        def rows(random: np.random.Generator) -> Iterator[Row]:
            source = self._rows(random)
            while len(group := list(itertools.islice(source, batch_size))) >= smallest:
                yield tuple(map(_stacked, self._columns, zip(*group, strict=True)))

        size = self._size and (self._size + batch_size - smallest) // batch_size
        return Stage(rows, size, self._columns, batch_size)

    def repeat(self, count: int) -> Stage:
        check_count("count", count)

        def rows(random: np.random.Generator) -> Iterator[Row]:
            return (row for _ in range(count) for row in self._rows(random))

        return Stage(rows, self._size and self._size * count, self._columns, self._batch_size)

    def take(self, count: int) -> Stage:
        check_count("count", count)
        return Stage(
            lambda random: itertools.islice(self._rows(random), count),
            self._size and min(self._size, count),
            self._columns,
            self._batch_size,
        )

    def epoch(self, key: tuple[int, int]) -> Iterator[Row]:
        """The rows of one pass, shuffled as `key` decides."""
        return self._rows(np.random.default_rng(key))

    def known_size(self) -> int | None:
        return self._size

    def get_dataset_size(self) -> int:
        """The number of rows, or of batches after `batch`. It may take a pass to count them."""
        return sum(1 for _ in self.epoch((0, 0))) if self._size is None else self._size

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def create_tuple_iterator(self, *, num_epochs: int = -1, output_numpy: bool = False) -> Passes:
        return Passes(
            self, lambda row: list(row if output_numpy else map(_tensor, row)), num_epochs
        )

    def create_dict_iterator(self, num_epochs: int = -1, output_numpy: bool = False) -> Passes:
        def named(row: Row) -> dict[str, Any]:
            return dict(zip(self._columns, row if output_numpy else map(_tensor, row), strict=True))

        return Passes(self, named, num_epochs)

    def __iter__(self) -> Iterator[Any]:
        return self.create_tuple_iterator(num_epochs=1)

    def __len__(self) -> int:
        if self._size is None:
            raise InvalidTypeError("This dataset's source has no length. Call get_dataset_size().")
        return self._size


class Passes:
    """An iterator that starts again after each end, `num_epochs` times or else for ever."""

    def __init__(self, stage: Stage, present: Callable[[Row], Any], num_epochs: int) -> None:
        self._stage, self._present = stage, present
        self._left = check_count("num_epochs", num_epochs, -1)
        self._rows: Iterator[Row] | None = None

    def __iter__(self) -> Passes:
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            if not self._left:
                raise InvalidValueError(
                    "This iterator has made its num_epochs passes. Make another."
                )
            self._rows, self._left = self._stage.epoch(next_key()), self._left - 1
        if (row := next(self._rows, None)) is None:
            self._rows = None
            raise StopIteration
        return self._present(row)


class GeneratorDataset(Stage):
    """Rows from a sequence, an iterable, or a function that returns an iterator.

    A sequence is shuffled unless `shuffle` is False. Rows are read in this process, whatever
    `num_parallel_workers` allows.
    """

    def __init__(
        self,
        source: Any,
        column_names: str | Sequence[str],
        *,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
    ) -> None:
        _check_workers(num_parallel_workers)
        columns, size = _names(column_names), len(source) if isinstance(source, Sized) else None
        is_indexed = size is not None and hasattr(source, "__getitem__")
        if not (is_indexed or callable(source) or isinstance(source, Iterable)):
            raise InvalidTypeError(f"A dataset's source must give rows, but is {source!r:.60}.")
        if shuffle and not is_indexed:
            raise InvalidValueError(
                "shuffle=True needs a source with __getitem__ and __len__. Use .shuffle(n)."
            )
        limit = None if num_samples is None else check_count("num_samples", num_samples)

        def rows(random: np.random.Generator) -> Iterator[Row]:
            items: Iterable[Any]
            if is_indexed:
                order = range(len(source)) if shuffle is False else random.permutation(len(source))
                items = (source[int(index)] for index in order)
            else:
                items = source if isinstance(source, Iterable) else source()
            return (_row(item, columns) for item in itertools.islice(items, limit))

        super().__init__(rows, size and min(size, limit or size), columns)


class NumpySlicesDataset(GeneratorDataset):
    """Rows of an array, or of a tuple or a dict of arrays."""

    def __init__(
        self, data: Any, column_names: str | Sequence[str] | None = None, **options: Any
    ) -> None:
        arrays = Dataset(tuple(data.values()) if isinstance(data, Mapping) else data).columns
        names = (
            list(data) if isinstance(data, Mapping) else [f"column_{i}" for i in range(len(arrays))]
        )
        super().__init__(list(zip(*arrays, strict=True)), column_names or names, **options)


def _check_workers(count: int | None) -> None:
    """Check a number of workers.

    It is an upper bound, and one worker gives the same rows as any other number.
    """
    if count is not None:
        check_count("num_parallel_workers", count)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    given = tuple(names) if isinstance(names, list | tuple) else (names,)
    texts = tuple(name for name in given if isinstance(name, str))
    if not given or len(set(texts)) != len(given):
        raise InvalidValueError(f"Columns need names that differ, not {names!r:.60}.")
    return texts


def _row(item: Any, columns: tuple[str, ...]) -> Row:
    several = isinstance(item, tuple) or (isinstance(item, list) and len(columns) > 1)
    values = item if several else (item,)
    if len(values) != len(columns):
        raise InvalidValueError(
            f"A row needs a value for each of {', '.join(columns)}, but has {len(values)}."
        )
    return tuple(np.array(value) for value in values)


def _stacked(column: str, values: tuple[Array, ...]) -> Array:
    if len(shapes := {value.shape for value in values}) > 1:
        found = " and ".join(sorted(map(format_shape, shapes))[:3])
        raise ShapeError(f"A batch needs rows of one shape, but the column {column} has {found}.")
    return np.stack(values)


def _tensor(array: Array) -> Tensor | Array:
    return Tensor(array) if array.dtype.kind in "biuf" else array

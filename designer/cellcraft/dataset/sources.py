"""Pipelines that begin with the user's own rows."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from cellcraft.dataset.chance import Chance, drawing_from
from cellcraft.dataset.pipeline import Plan, Stage, check_workers
from cellcraft.dataset.rows import Names, Row, as_row
from cellcraft.dataset.rows import column_names as names_of
from cellcraft.dataset.samplers import Population, Sampler, chosen_sampler
from cellcraft.dataset.samples import Samples
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError


def indexed(
    item_at: Callable[[int], Any],
    among: Population,
    columns: tuple[str, ...],
    sampler: Sampler,
    classes: Mapping[str, int] | None = None,
) -> Plan:
    """The plan of a source whose rows can be read in any order."""

    def read(number: int, random: np.random.Generator) -> Row:
        with drawing_from(random):
            return as_row(item_at(number), columns)

    def rows(chance: Chance) -> Iterator[Row]:
        return Samples(sampler.rows(among, chance.order), read).each(chance.transforms)

    samples = Samples(np.sort(sampler.rows(among, np.random.default_rng(0))), read)
    return Plan(rows, len(samples.numbers), columns, classes=classes or {}, samples=samples)


class GeneratorDataset(Stage):
    """Rows from a sequence, an iterable, or a function that returns an iterator.

    A sequence is shuffled unless `shuffle` is False or a `sampler` decides. Any other source with a
    length is shuffled if `shuffle` is True, for which each pass is held in memory.
    """

    def __init__(
        self,
        source: Any,
        column_names: Names,
        *,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
    ) -> None:
        check_workers(num_parallel_workers)
        columns, size = names_of(column_names), len(source) if isinstance(source, Sized) else None
        if size is not None and hasattr(source, "__getitem__"):
            order = chosen_sampler(sampler, num_samples, shuffle, num_shards, shard_id)
            super().__init__(indexed(source.__getitem__, Population(size), columns, order))
            return
        if not (callable(source) or isinstance(source, Iterable)):
            raise InvalidTypeError(f"A dataset's source must give rows, but is {source!r:.60}.")
        if (shuffle and size is None) or sampler is not None or (num_shards or 1) > 1:
            raise InvalidValueError(
                "shuffle=True, a sampler and shards need a source with __getitem__ and __len__. "
                "Use .shuffle(n)."
            )
        limit = None if num_samples is None else check_count("num_samples", num_samples)

        def rows(chance: Chance) -> Iterator[Row]:
            items = source if isinstance(source, Iterable) else source()
            if shuffle:
                whole = [as_row(item, columns) for item in items]
                items = (whole[place] for place in chance.order.permutation(len(whole)))
            return (as_row(item, columns) for item in itertools.islice(items, limit))

        super().__init__(Plan(rows, size and min(size, limit or size), columns))


class NumpySlicesDataset(GeneratorDataset):
    """Rows of an array or a list, or of a tuple or a dict of them."""

    def __init__(self, data: Any, column_names: Names | None = None, **options: Any) -> None:
        given = tuple(data.values()) if isinstance(data, Mapping) else data
        try:
            arrays = [
                np.asarray(column) for column in (given if isinstance(given, tuple) else [given])
            ]
            rows = list(zip(*arrays, strict=True))
        except (TypeError, ValueError):
            raise ShapeError("Each column needs a row of one shape for each sample.") from None
        names = (
            list(data) if isinstance(data, Mapping) else [f"column_{i}" for i in range(len(arrays))]
        )
        super().__init__(rows, column_names or names, **options)

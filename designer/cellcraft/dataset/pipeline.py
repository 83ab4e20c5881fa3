"""The stages after a source of rows. Each stage returns a new pipeline."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from cellcraft.catalogue.absent import refuse
from cellcraft.dataset.chance import Chance, drawing_from
from cellcraft.dataset.config import pass_key
from cellcraft.dataset.passes import Passes
from cellcraft.dataset.rows import (
    Names,
    Row,
    as_row,
    as_tensors,
    check_width,
    column_names,
    places_of,
    replaced,
    stacked,
    through,
)
from cellcraft.dataset.samples import Samples, gathered
from cellcraft.dataset.splitting import part_sizes
from cellcraft_kernel.arguments import check_count, check_functions
from cellcraft_kernel.data.conversion import Convertible
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError

Rows: TypeAlias = Callable[[Chance], Iterator[Row]]


class BatchInfo(NamedTuple):
    """The last argument of a `per_batch_map`."""

    number: int

    def get_batch_num(self) -> int:
        return self.number


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """How a pipeline makes its rows, and what is known of them beforehand."""

    rows: Rows
    size: int | None
    columns: tuple[str, ...]
    batch_size: int = 1
    is_batched: bool = False
    repeats: int = 1
    """-1 is for ever."""
    classes: Mapping[str, int] = field(default_factory=dict)
    samples: Samples | None = None
    """Its samples by number, while no stage has made one depend on the others."""


class Stage(Convertible):
    """A pipeline: a source, and the stages so far. Rows are made in the calling thread."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def _then(self, rows: Rows, **changes: Any) -> Stage:
        changes.setdefault("samples", None)
        return Stage(replace(self._plan, rows=rows, **changes))

    def _each(self, change: Callable[[Row], Row], columns: Names) -> Stage:
        """A stage that makes each row from the one that it gets."""
        plan = self._plan

        def changed(row: Row, random: np.random.Generator) -> Row:
            with drawing_from(random):
                return change(row)

        def rows(chance: Chance) -> Iterator[Row]:
            return (changed(row, chance.transforms) for row in plan.rows(chance))

        samples = plan.samples.then(changed) if plan.samples and not plan.is_batched else None
        return self._then(rows, columns=column_names(columns), samples=samples)

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        *,
        num_parallel_workers: int | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: int | None = None,
    ) -> Stage:
        """Pass some columns (by default the first) through each operation."""
        check_workers(num_parallel_workers)
        steps = list(operations) if isinstance(operations, Sequence) else [operations]
        if not all(map(callable, steps)):
            raise InvalidTypeError(
                f"map takes a function or a list of them, not {operations!r:.60}."
            )
        inputs = input_columns or self._plan.columns[0]
        taken, outputs = (
            places_of(inputs, self._plan.columns),
            column_names(output_columns or inputs),
        )

        def change(row: Row) -> Row:
            values = through(steps, tuple(row[place] for place in taken))
            return replaced(row, taken, as_row(values, outputs))

        return self._each(change, replaced(self._plan.columns, taken, outputs))

    def project(self, columns: Names) -> Stage:
        """Keep these columns, in this order."""
        kept = places_of(columns, self._plan.columns)
        return self._each(lambda row: tuple(row[place] for place in kept), columns)

    def rename(self, input_columns: Names, output_columns: Names) -> Stage:
        taken, names = places_of(input_columns, self._plan.columns), column_names(output_columns)
        if len(taken) != len(names):
            raise InvalidValueError(f"rename got {len(taken)} columns, and {len(names)} new names.")
        return self._each(lambda row: row, replaced(self._plan.columns, taken, names))

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names | None = None,
        num_parallel_workers: int | None = None,
    ) -> Stage:
        """Keep the rows for whose columns (by default all) the predicate is true."""
        check_functions(predicate=predicate)
        check_workers(num_parallel_workers)
        plan = self._plan
        taken = places_of(input_columns or plan.columns, plan.columns)

        def rows(chance: Chance) -> Iterator[Row]:
            return (row for row in plan.rows(chance) if predicate(*[row[i] for i in taken]))

        return self._then(rows, size=None)

    def shuffle(self, buffer_size: int) -> Stage:
        """Give out a random one of the next `buffer_size` rows, again and again."""
        check_count("buffer_size", buffer_size, 2)

        def rows(chance: Chance) -> Iterator[Row]:
            source = self._plan.rows(chance)
            buffer = list(itertools.islice(source, buffer_size))
            for row in source:
                place = chance.order.integers(buffer_size)
                yield buffer[place]
                buffer[place] = row
            yield from (buffer[place] for place in chance.order.permutation(len(buffer)))

        return self._then(rows, samples=self._plan.samples)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: int | None = None,
    ) -> Stage:
        """Stack rows. `per_batch_map` first gets a list for each input column, and a BatchInfo."""
        check_count("batch_size", batch_size)
        check_workers(num_parallel_workers)
        check_functions(per_batch_map=per_batch_map)
        plan, smallest = self._plan, batch_size if drop_remainder else 1
        if per_batch_map is None and (input_columns or output_columns):
            raise InvalidValueError(
                "batch's input_columns and output_columns need a per_batch_map."
            )
        taken = places_of(input_columns or plan.columns, plan.columns)
        outputs = column_names(output_columns or input_columns or plan.columns)
        columns = column_names(replaced(plan.columns, taken, outputs))

        def rows(chance: Chance) -> Iterator[Row]:
            source = plan.rows(chance)
            for number in itertools.count():
                if len(group := list(itertools.islice(source, batch_size))) < smallest:
                    return
                lists: Row = tuple(map(list, zip(*group, strict=True)))
                if per_batch_map:
                    made = per_batch_map(*[lists[place] for place in taken], BatchInfo(number))
                    made = made if isinstance(made, tuple) else (made,)
                    check_width(len(made), outputs)
                    lists = replaced(lists, taken, made)
                yield tuple(map(stacked, columns, lists))

        size = plan.size and (plan.size + batch_size - smallest) // batch_size
        samples = None if per_batch_map or plan.is_batched else plan.samples
        return self._then(
            rows,
            size=size,
            columns=columns,
            batch_size=batch_size,
            is_batched=True,
            samples=samples,
        )

    def repeat(self, count: int | None = None) -> Stage:
        """Make `count` passes in each. None and -1 go on for ever."""
        plan, is_endless = self._plan, count in (None, -1)
        times = -1 if is_endless else check_count("count", count)

        def rows(chance: Chance) -> Iterator[Row]:
            for _ in itertools.repeat(None) if is_endless else range(times):
                source = plan.rows(chance)
                if (first := next(source, None)) is None:
                    return
                yield from itertools.chain([first], source)

        size = None if is_endless else plan.size and plan.size * times
        repeats = max(plan.repeats * times, -1) if plan.repeats > 0 else -1
        return self._then(
            rows, size=size, repeats=repeats, samples=plan.samples if times == 1 else None
        )

    def take(self, count: int = -1) -> Stage:
        """Keep the first `count` rows. -1 keeps all."""
        if count == -1:
            return self
        plan, most = self._plan, check_count("count", count)
        size = most if plan.repeats < 0 else plan.size and min(plan.size, most)
        return self._then(
            lambda chance: itertools.islice(plan.rows(chance), most),
            size=size,
            repeats=abs(plan.repeats),
        )

    def skip(self, count: int) -> Stage:
        plan, first = self._plan, check_count("count", count, 0)
        size = plan.size and max(plan.size - first, 0)
        return self._then(
            lambda chance: itertools.islice(plan.rows(chance), first, None), size=size
        )

    def concat(self, datasets: Stage | Sequence[Stage]) -> Stage:
        """These rows, and then those of the others."""
        plans = self._plans_with(datasets)
        if len(found := {plan.columns for plan in plans}) > 1:
            raise InvalidValueError(f"concat needs the same columns in each, not {sorted(found)}.")
        sizes = [plan.size for plan in plans if plan.size is not None]
        return self._then(
            lambda chance: (row for plan in plans for row in plan.rows(chance)),
            size=sum(sizes) if len(sizes) == len(plans) else None,
        )

    __add__ = concat

    def zip(self, datasets: Stage | Sequence[Stage]) -> Stage:
        """These columns and then those of the others, until the shortest ends."""
        plans = self._plans_with(datasets)
        sizes = [plan.size for plan in plans if plan.size is not None]

        def rows(chance: Chance) -> Iterator[Row]:
            return (sum(parts, ()) for parts in zip(*[p.rows(chance) for p in plans], strict=False))

        columns = column_names([name for plan in plans for name in plan.columns])
        return self._then(
            rows, columns=columns, size=min(sizes) if len(sizes) == len(plans) else None
        )

    def _plans_with(self, datasets: Stage | Sequence[Stage]) -> list[Plan]:
        others = datasets if isinstance(datasets, Sequence) else [datasets]
        if not all(isinstance(other, Stage) for other in others):
            raise InvalidTypeError(f"A pipeline joins only other pipelines, not {datasets!r:.60}.")
        return [stage._plan for stage in (self, *others)]  # noqa: SLF001  (its own kind)

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Stage, ...]:
        """Parts of these numbers of rows, or shares of them. No row is in two, in any epoch."""
        plan, key, total = self._plan, pass_key(), self.get_dataset_size()
        order = np.random.default_rng(key).permutation(total) if randomize else np.arange(total)

        def part(numbers: Any) -> Stage:
            if plan.samples and not plan.is_batched:
                samples = plan.samples.only(numbers)
                return self._then(
                    lambda chance: samples.each(chance.transforms),
                    size=len(numbers),
                    samples=samples,
                )
            is_kept = np.isin(np.arange(total), numbers)

            def rows(chance: Chance) -> Iterator[Row]:
                in_one_order = chance._replace(order=np.random.default_rng(key))
                return itertools.compress(plan.rows(in_one_order), is_kept)

            return self._then(rows, size=len(numbers))

        return tuple(map(part, np.split(order, np.cumsum(part_sizes(sizes, total))[:-1])))

    def apply(self, apply_func: Callable[[Stage], Stage]) -> Stage:
        return apply_func(self)

    def epoch(self, key: tuple[int, int]) -> Iterator[Row]:
        """The rows of one pass, shuffled and transformed as `key` decides."""
        return self._plan.rows(Chance.of(key))

    def known_size(self) -> int | None:
        return self._plan.size

    def to_dataset(self) -> Dataset:
        """Its samples as a `cc.data.Dataset`, whose last column of two or more is the labels."""
        plan = self._plan
        self._require_an_end()
        rows = self.epoch((0, 0))
        if plan.is_batched:
            rows = (sample for batch in rows for sample in zip(*batch, strict=True))
        dataset = gathered(plan.samples, rows, plan.columns, plan.classes)
        return dataset.batch(plan.batch_size) if plan.is_batched else dataset

    def _require_an_end(self) -> None:
        if self._plan.repeats < 0:
            raise InvalidValueError(
                "This pipeline repeats for ever. Give repeat a count, or take some."
            )

    def get_dataset_size(self) -> int:
        """The number of rows, or of batches after `batch`. It may take a pass to count them."""
        self._require_an_end()
        return sum(1 for _ in self.epoch((0, 0))) if self._plan.size is None else self._plan.size

    def get_batch_size(self) -> int:
        return self._plan.batch_size

    def get_repeat_count(self) -> int:
        return self._plan.repeats

    def get_col_names(self) -> list[str]:
        return list(self._plan.columns)

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self._plan.classes)

    def num_classes(self) -> int | None:
        return len(self._plan.classes) or None

    def output_shapes(self) -> list[list[int]]:
        return [list(np.shape(value)) for value in next(self.epoch((0, 0)), ())]

    def output_types(self) -> list[Any]:
        return [np.asarray(value).dtype for value in next(self.epoch((0, 0)), ())]

    def create_tuple_iterator(
        self,
        *,
        num_epochs: int = -1,
        output_numpy: bool = False,
        columns: Names | None = None,
        do_copy: bool = False,
    ) -> Passes:
        """Each row as a list. Its values are always copies."""
        stage = self if columns is None else self.project(columns)
        return Passes(
            stage.epoch, lambda row: list(row if output_numpy else map(as_tensors, row)), num_epochs
        )

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Passes:
        def named(row: Row) -> dict[str, Any]:
            values = row if output_numpy else map(as_tensors, row)
            return dict(zip(self._plan.columns, values, strict=True))

        return Passes(self.epoch, named, num_epochs)

    def __iter__(self) -> Iterator[Any]:
        return self.create_tuple_iterator(num_epochs=1)

    def __len__(self) -> int:
        if self._plan.size is None:
            raise InvalidTypeError("This dataset's source has no length. Call get_dataset_size().")
        return self._plan.size

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            refuse("mindspore.dataset.Dataset", name, (), f"{type(self).__name__!r} object")


def check_workers(count: int | None) -> None:
    """Check a number of workers. It is an upper bound, and one gives the same rows as any."""
    if count is not None:
        check_count("num_parallel_workers", count)

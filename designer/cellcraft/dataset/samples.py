"""A pipeline's samples by number, and as the Dataset that the Trainer and the designer work on."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from cellcraft.data.arrays import from_arrays
from cellcraft.data.memory import spool, spooled_array
from cellcraft.dataset.chance import generator
from cellcraft.dataset.rows import Row, check_one_shape, stacked
from cellcraft_kernel.data.columns import Column, Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

PROBES = 24
"""How often samples are made twice to find the columns that random transforms change."""


class Samples(NamedTuple):
    numbers: Array
    read: Callable[[int, np.random.Generator], Row]

    def then(self, change: Callable[[Row, np.random.Generator], Row]) -> Samples:
        return Samples(
            self.numbers, lambda number, random: change(self.read(number, random), random)
        )

    def only(self, places: Array) -> Samples:
        return Samples(self.numbers[places], self.read)

    def each(self, random: np.random.Generator) -> Iterator[Row]:
        return (self.read(int(number), random) for number in self.numbers)

    def varying(self) -> set[int]:
        """The places of the columns that differ from one reading to the next."""
        some, random = self.only(np.arange(PROBES) % len(self.numbers)), np.random.default_rng(0)
        pairs = zip(some.each(random), some.each(random), strict=True)
        return {
            place
            for first, second in pairs
            for place, values in enumerate(zip(first, second, strict=True))
            if values[0].tobytes() != values[1].tobytes()
        }


def gathered(
    samples: Samples | None, rows: Iterator[Row], names: tuple[str, ...], classes: Mapping[str, int]
) -> Dataset:
    """The Dataset of `samples`, or where there are none, of one pass's `rows`."""
    columns = _stored(samples.each(np.random.default_rng(0)) if samples else rows, names)
    varying = samples.varying() if samples else None
    notes: tuple[str, ...] = ()
    if samples and varying == {0}:
        columns[0] = Streamed(
            len(samples.numbers), lambda places: _drawn(samples.only(places), names)
        )
    elif varying is None or varying:
        notes = ("It holds one pass of the pipeline, so any random transforms were drawn once.",)
    labels = np.array(columns.pop()) if len(columns) > 1 else None
    class_names: list[str] = []
    if labels is not None and labels.dtype.kind in "iu":
        labels = labels.astype(np.int32)
        named = {number: name for name, number in classes.items()}
        count = max(int(labels.max()), *named, 0) + 1
        are_classes = labels.ndim == 1 and labels.min() >= 0 and count <= max(len(labels), 1000)
        class_names = [named.get(number, str(number)) for number in range(count * are_classes)]
    dataset = Dataset(tuple(columns), labels, class_names)
    if (
        isinstance(first := columns[0], np.ndarray)
        and first.dtype == np.uint8
        and first.ndim in (3, 4)
    ):
        pictures = from_arrays(first, None, None, None)
        dataset.columns[0] = pictures.columns[0]
        dataset.encoding = dataset.encoding._replace(steps=pictures.encoding.steps)
        notes += ("Its pictures of bytes became channels × height × width, from 0 to 1.",)
    return dataset.with_fields(notes=notes)


def _single(values: Array) -> Array:
    return values.astype(np.float32) if values.dtype == np.float64 else values


def _drawn(samples: Samples, names: tuple[str, ...]) -> Array:
    return _single(stacked(names[0], [row[0] for row in samples.each(generator())]))


def _exactly(name: str, value: Array, dtype: np.dtype) -> Array:
    """A value in the dtype of its column's first row. Only floats may be rounded to fit."""
    cast = value.astype(dtype, copy=False)
    if cast is not value and dtype.kind != "f" and not np.array_equal(cast, value):
        raise InvalidTypeError(
            f"The pipeline's column {name} starts as {dtype}, which cannot hold a later row's "
            f"{value.dtype} values. Give it one dtype with map and TypeCast."
        )
    return cast


def _stored(rows: Iterator[Row], names: tuple[str, ...]) -> list[Column]:
    """Each column as one array, which goes to a temporary file once it is large."""
    if (first := next(rows, None)) is None:
        raise InvalidValueError("This pipeline gives no samples.")
    for name, value in zip(names, first, strict=True):
        if np.asarray(value).dtype.kind not in "biuf":
            raise InvalidTypeError(
                f"The pipeline's column {name} does not hold numbers. Convert it with map, or "
                "leave it out with project."
            )
    kinds = [_single(np.asarray(value)) for value in first]
    with ExitStack() as stack:
        files = [stack.enter_context(spool()) for _ in names]
        for row in itertools.chain([first], rows):
            for name, file, kind, value in zip(names, files, kinds, row, strict=True):
                check_one_shape(name, (kind, value))
                file.write(_exactly(name, np.asarray(value), kind.dtype).tobytes())
        return [
            spooled_array(file, kind.dtype).reshape(-1, *kind.shape)
            for file, kind in zip(files, kinds, strict=True)
        ]

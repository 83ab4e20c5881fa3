"""Samples that are texts: a table's row as one text, and a column of texts as rows of ids."""

import bisect
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cellcraft_kernel.data.columns import Column, Streamed, mapped
from cellcraft_kernel.data.encoding import GAP_CATEGORY, EncodeRow, frame_rows
from cellcraft_kernel.data.gaps import median_rows
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.data.tokenizers import (
    PADDING,
    UNKNOWN,
    Tokenizer,
    Vocabulary,
    most_common,
)
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

TEXTS_AT_A_TIME = 2048
RANGES = 8


class RowAsText(Transform):
    """A table's row as one text: a word for each column that holds no text, and then the texts.

    A category gives a word such as `colour_red`. A number or a date gives one such as `price_3`,
    for the third of its column's ranges. A gap gives none. A sample that is a text already stays.
    """

    modality: ClassVar[str] = "text"

    names: tuple[str, ...]
    texts: tuple[str, ...]
    """The names of the columns that hold text."""
    categories: tuple[tuple[str, ...], ...]
    edges: tuple[tuple[float, ...], ...]
    """For each column of numbers or dates, where its second and later ranges begin."""
    cycles: tuple[int, ...] = ()
    day_first: tuple[bool | None, ...] = ()

    def __post_init__(self) -> None:
        if len(self.edges) != len(self.row.names) or not set(self.texts) <= set(self.names):
            raise InvalidValueError("RowAsText needs edges for each column, and texts among them.")

    @cached_property
    def row(self) -> EncodeRow:
        """What reads the cells of the other columns."""
        fills = (-1.0,) * len(self.names)
        return EncodeRow(self.names, self.categories, (), fills, self.cycles, self.day_first)

    @property
    def has_only_texts(self) -> bool:
        return len(self.texts) == len(self.names)

    def each(self, samples: Any) -> list[Any]:
        rows = [samples] if isinstance(samples, str | Mapping) else frame_rows(samples)
        if not hasattr(rows, "__iter__"):
            raise InvalidTypeError(f"The network takes texts, not {samples!r:.60}.")
        return list(map(self, rows))

    def __call__(self, image: Any) -> Any:
        if isinstance(image, str):
            return image
        values: list[Any] = []
        for column, cell in zip(self.row.columns, self.row.cells(image), strict=True):
            if column.name not in self.texts:
                values.append(column.code(cell, takes_gaps=True))
            else:
                is_gap = cell is None or (isinstance(cell, float) and math.isnan(cell))
                values.append("" if is_gap else str(cell))
        return self.joined(values)

    def joined(self, values: Sequence[Any]) -> str:
        """The text, from each column's text or code. The words lead, so no cut removes them."""
        words = []
        for column, edges, value in zip(self.row.columns, self.edges, values, strict=True):
            if not isinstance(value, str) and not math.isnan(value):
                known = column.categories
                tag = known[int(value)] if known else bisect.bisect_right(edges, value) + 1
                words += [re.sub(r"\W+", "_", f"{column.name} {tag}")] * (tag != GAP_CATEGORY)
        texts = "\n".join(value for value in values if isinstance(value, str) and value)
        return " ".join([*words, texts])


class Cells(NamedTuple):
    """The rows that a RowAsText made into texts, so that other ranges can give other words."""

    values: Column
    """For each row and column, its text or its code."""
    is_final: bool = False
    """Whether the ranges are a training part's already."""


def with_ranges(step: RowAsText, values: Column) -> RowAsText:
    """The step with the ranges of these rows."""
    some = values[median_rows(*values.shape)]
    edges = tuple(
        () if column.categories or column.name in step.texts else _edges(own.astype(np.float64))
        for column, own in zip(step.row.columns, some.T, strict=True)
    )
    return replace(step, edges=edges)


def _edges(values: Array) -> tuple[float, ...]:
    """Ranges with equally many rows. A few different values get one each."""
    values = values[~np.isnan(values)]
    edges = np.unique(values)[1:]
    if len(edges) >= RANGES:
        edges = np.unique(np.quantile(values, np.arange(1, RANGES) / RANGES, method="higher"))
    return tuple(edges.tolist())


def joined_rows(step: RowAsText, values: Column) -> Column:
    return mapped(values, lambda rows: np.array(list(map(step.joined, rows)), object))


def each_text(texts: Column) -> Iterator[str]:
    for start in range(0, len(texts), TEXTS_AT_A_TIME):
        yield from texts[start : start + TEXTS_AT_A_TIME]


def fitted(vocabulary: Vocabulary, texts: Column, most: int) -> Vocabulary:
    """The vocabulary with the most common tokens of these texts, after padding and unknown."""
    common = most_common(vocabulary.count(each_text(texts)), most - 2)
    return replace(vocabulary, tokens=(PADDING, UNKNOWN, *common))


def token_rows(texts: Column, tokenizer: Tokenizer, width: int) -> Streamed:
    """Each text's ids, cut or padded to `width`."""
    cutting = tokenizer.limited(width)
    return Streamed(len(texts), lambda rows: cutting.batch(texts[rows], width))

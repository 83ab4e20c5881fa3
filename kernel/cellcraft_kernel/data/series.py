"""The step that makes the latest rows of a table over time into a network's input."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.dates import read_date
from cellcraft_kernel.data.encoding import EncodeRow, cell_text, column_key, frame_rows
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array


class Window(EncodeRow):
    """The last `length` rows of a history, as length×features. The first column is the target.

    A history is a DataFrame or a list of rows, oldest first, and with one column also a list of
    numbers. Rows that have the column `time` are put in its order. If the step has fills, a gap
    takes the value before it.
    """

    modality: ClassVar[str] = "series"

    length: int = 1
    time: str = ""
    time_day_first: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("length", self.length)

    def each(self, samples: Any) -> list[Array]:
        samples = _as_list(samples)
        is_one = not samples or self._is_row(samples[0])
        return [self(history) for history in ([samples] if is_one else samples)]

    def _is_row(self, item: Any) -> bool:
        if isinstance(item, Mapping | str) or not hasattr(item, "__len__"):
            return True
        if hasattr(item, "columns") or len(item) != len(self.names):
            return False
        first = next(iter(item))
        return isinstance(first, str) or not hasattr(first, "__len__")

    def __call__(self, image: Any) -> Array:
        rows = self._in_order(_as_list(image))
        if len(rows) < self.length:
            raise InvalidValueError(
                f"A forecast needs the last {self.length} rows of {', '.join(self.names):.200}, "
                f"but got {len(rows)}."
            )
        rows = rows if self.fills else rows[-self.length :]
        codes = np.array([self.codes([row] if _is_cell(row) else row) for row in rows], np.float64)
        codes = carried_forward(codes)[-self.length :]
        if lacking := [self.names[place] for place in np.flatnonzero(np.isnan(codes[0]))]:
            raise InvalidValueError(f"{lacking[0]} begins with a gap. Give an earlier row too.")
        return self.expand(codes)

    def _in_order(self, rows: list[Any]) -> list[Any]:
        keys = rows[0] if rows and isinstance(rows[0], Mapping) else ()
        key = next((k for k in keys if self.time and column_key(k) == column_key(self.time)), None)
        return rows if key is None else sorted(rows, key=lambda row: self._moment(row.get(key)))

    def _moment(self, cell: Any) -> float:
        if (days := read_date(cell_text(cell), self.time_day_first)) is not None:
            return days
        with suppress(TypeError, ValueError):
            if math.isfinite(number := float(cell)):
                return number
        raise InvalidValueError(f"{self.time} must be a date or a number, not {cell!r:.60}.")


def _is_cell(row: Any) -> bool:
    return isinstance(row, str) or not hasattr(row, "__len__")


def _as_list(history: Any) -> list[Any]:
    if _is_cell(history) or isinstance(history, Mapping):
        raise InvalidTypeError(f"A history is a DataFrame or a list of rows, not {history!r:.60}.")
    return list(frame_rows(history))


def carried_forward(codes: Array) -> Array:
    """Each NaN replaced by the last number above it, which unlike a median knows no future."""
    sources = np.where(np.isnan(codes), 0, np.arange(len(codes))[:, None])
    return np.take_along_axis(codes, np.maximum.accumulate(sources), 0)

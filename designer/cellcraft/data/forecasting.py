"""A table over time as windows of its past, whose labels are the values that come next."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cellcraft.data.aligning import places_among
from cellcraft.data.coding import CodedTable, code_table
from cellcraft.data.fields import Dates, Numbers
from cellcraft.data.files import existing
from cellcraft.data.labels import find_name, listed, notes_on_labels, usual_label
from cellcraft.data.memory import settled
from cellcraft.data.options import REFUSE, UTF_8, TableOptions, column_list, spelled
from cellcraft.data.records import is_frame, sheet_of_frame
from cellcraft.data.sheets import Row, Sheet, as_cell
from cellcraft.data.table_files import opened_table
from cellcraft.data.times import order_of, with_time
from cellcraft_kernel.arguments import as_array, check_count
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding, column_key
from cellcraft_kernel.data.series import Window, carried_forward
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array


def series(
    path: Any,
    target: str | None = None,
    window: int = 30,
    horizon: int = 1,
    *,
    time: str | Sequence[str] = (),
    categories: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: str = REFUSE,
    decimal: str | None = None,
    encoding: str = UTF_8,
    header: bool | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    stream: bool | None = None,
    like: Dataset | None = None,
) -> Dataset:
    """Read a table over time, to forecast the next `horizon` values of the column `target`.

    The inputs are N×window×features: the target and the other columns in the last `window` rows.
    `time` names the column that orders the rows, or several that do so together. `missing="fill"`
    repeats the last value. `split()` keeps the order of time. The other options are `load`'s.
    Test data that lies apart takes its target, window, horizon, columns and scale from `like`.
    """
    window, horizon = check_count("window", window), check_count("horizon", horizon)
    options = TableOptions.checked(
        "data.series", categories=categories, ignore=ignore, missing=missing, decimal=decimal,
        encoding=encoding, header=header, sheet=sheet, day_first=day_first,
    )  # fmt: skip
    known = None if like is None else _window_of(like)
    if like is not None and known:
        options, time = options.like(like.read_with, None), time or like.read_with.get("time", ())
        target, window, horizon = known.names[0], known.length, like.labels.shape[1]
    with _opened(path, replace(options, label=target)) as rows:
        columns = list(filter(None, rows.names))
        unused = [*options.ignore, *options.categories, *filter(None, [target])]
        if known:
            unused += known.names
            unused += options.earlier.get("ignore", ())
        rows, time_parts = with_time(rows, column_list(time), unused)
        time_name = rows.names[0] if time_parts else ""
        table = code_table(rows, replace(options, has_labels=False, time=time_name))
    whole = _Series(table, rows.title, time_name, target)
    step = whole.take_columns_of(known) if known else whole.step(window)
    dataset = whole.windows(step, horizon, stream)
    if like is not None and like.encoding.input_scale:
        dataset = dataset.normalize(like=like)
    dataset.read_with = {**table.read_with, "columns": columns, "time": time_parts}
    dataset.name = existing(path).resolve().name if isinstance(path, str | os.PathLike) else ""
    return dataset


def last_window(path: Any, known: Window, options: TableOptions) -> Array:
    """The features of a table's latest rows, for a network that was trained with that step."""
    with _opened(path, options) as rows:
        time_name, wanted = "", set(map(column_key, known.names))
        if known.time:
            named = [name for name in rows.names if column_key(name) == column_key(known.time)]
            rows, parts = with_time(rows, named, known.names)
            time_name = rows.names[0] if parts else ""
        options = replace(
            options,
            categories=[column.name for column in known.columns if column.categories],
            ignore=[n for n in rows.names if n and n != time_name and column_key(n) not in wanted],
            missing="fill",
            day_first=known.time_day_first if options.day_first is None else options.day_first,
        )
        table = code_table(rows, replace(options, has_labels=False, time=time_name))
    return _Series(table, rows.title, time_name, known.names[0]).last_window(known)


def _window_of(like: object) -> Window:
    match like.encoding.steps if isinstance(like, Dataset) else ():
        case [Window() as step, *_]:
            return step
    raise InvalidTypeError(f"`like` must be a Dataset from cc.data.series, not {like!r:.60}.")


@contextmanager
def _opened(source: Any, options: TableOptions) -> Iterator[Sheet]:
    if isinstance(source, str | os.PathLike):
        with opened_table(existing(source), options) as sheet:
            yield sheet
        return
    if hasattr(source, "to_frame"):
        source = source.to_frame()
    if not is_frame(source):
        values = as_array(source, "A series")
        if values.ndim not in (1, 2) or not values.size:
            raise InvalidTypeError("A series is a table, or an array with a row for each time.")
        values = values.reshape(len(values), -1)
        names = [f"column {number + 1}" for number in range(values.shape[1])]
        rows = (Row(at, list(map(as_cell, row.tolist()))) for at, row in enumerate(values))
        yield Sheet("The array", names, rows, [])
        return
    if hasattr(source, "itertuples") and hasattr(source.index, "year"):  # pandas' index of times
        source = source.reset_index(allow_duplicates=True)
    yield sheet_of_frame(source, None)


class _Series:
    """A table's codes in order of time, with the target first and without the time."""

    def __init__(self, table: CodedTable, title: str, time: str, target: str | None) -> None:
        self._table, self._title, self._time, self._notes = table, title, time, list(table.notes)
        names, codes = table.step.names, table.codes[:]
        others = [place for place, name in enumerate(names) if name != time]
        first = self._target(others, target)
        self._places = [first, *(place for place in others if place != first)]
        self._day_first: bool | None = None
        if time:
            codes = self._in_order(codes, find_name(list(names), time, "column"))
        self._codes = codes[:, self._places]

    def _target(self, places: list[int], target: str | None) -> int:
        fields = self._table.inputs
        numbers = [place for place in places if isinstance(fields[place], Numbers)]
        names = [fields[place].name for place in numbers]
        if target is not None:
            place = places[find_name([fields[place].name for place in places], target, "column")]
        elif numbers:
            usual = usual_label(names)
            place = numbers[-1 if usual is None else usual]
            self._notes.append(f'The values to forecast are in "{fields[place].name}".')
        if not numbers or place not in numbers:
            raise InvalidValueError(
                f"The target must be a column of numbers. In {self._title}, those are: "
                f"{listed(names) or 'none'}."
            )
        return place

    def _in_order(self, codes: Array, place: int) -> Array:
        field = self._table.inputs[place]
        if not isinstance(field, Dates | Numbers):
            raise InvalidValueError(
                f"{self._title}, column {field.name}: a time is a date such as 2024-01-31, or a "
                f"number. For the rows' own order, use {spelled('ignore', [field.name])}."
            )
        self._day_first = field.day_first if isinstance(field, Dates) else None
        if (is_timeless := np.isnan(codes[:, place])).all():
            raise InvalidValueError(f"{self._title}, column {field.name}: every time is missing.")
        if is_timeless.any():
            self._notes.append(f"Left out {is_timeless.sum():,} row(s) without a time.")
            codes = codes[~is_timeless]
        order, notes = order_of(codes[:, place], isinstance(field, Dates), self._title)
        self._notes += notes
        return np.asarray(codes[order])

    def take_columns_of(self, known: Window) -> Window:
        """Put the columns in the order, and the categories in the numbering, of that step."""
        own = [self._table.step.columns[place] for place in self._places]
        places = [find_name([c.name for c in own], name, "column") for name in known.names]
        if extra := listed(column.name for at, column in enumerate(own) if at not in places):
            self._notes.append(f"Left out what the training data lacks: {extra}.")
        self._codes = self._codes[:, places]
        for codes, place, wanted in zip(self._codes.T, places, known.columns, strict=True):
            now, subject = own[place], f"{self._title}, column {wanted.name}:"
            if now.kind != wanted.kind and not (now.cycles and wanted.cycles):
                raise InvalidValueError(f"{subject} it was {wanted.kind}, and is {now.kind} now.")
            if now.categories:
                is_filled = ~np.isnan(codes)
                used, each = np.unique(codes[is_filled], return_inverse=True)
                names = tuple(now.categories[int(code)] for code in used)
                numbers = places_among(names, wanted.categories, f"{subject} the value")
                codes[is_filled] = np.take(numbers, each)
        return known

    def last_window(self, known: Window) -> Array:
        self.take_columns_of(known)
        codes = (carried_forward(self._codes) if known.fills else self._codes)[-known.length :]
        if len(codes) < known.length or np.isnan(codes).any():
            raise InvalidValueError(
                f"A forecast needs the last {known.length} rows of {listed(known.names)}, but "
                f"{self._title} has {'gaps in them' if len(codes) == known.length else len(codes)}."
            )
        return known.expand(codes)

    def step(self, window: int) -> Window:
        entries: dict[str, Any] = {
            name: tuple(own[place] for place in self._places) if own else ()
            for name, own in asdict(self._table.step).items()
        }
        origins = (0.0, *entries["origins"][1:])  # Forecasts are in the target's own units.
        entries["origins"] = origins if any(origins) else ()
        entries["fills"] = (0.0,) * len(entries["fills"])  # Only that there are some counts.
        return Window(**entries, length=window, time=self._time, time_day_first=self._day_first)

    def windows(self, step: Window, horizon: int, stream: bool | None) -> Dataset:
        window, truth, notes = step.length, self._codes[:, 0], self._notes
        codes = carried_forward(self._codes)
        starts = np.arange(max(len(codes) - window - horizon + 1, 0))
        # A value that was filled in is no truth to learn or to be scored on.
        unknown = np.concatenate([[0], np.cumsum(np.isnan(truth))])
        is_whole = unknown[starts + window + horizon] == unknown[starts + window]
        is_whole &= ~np.isnan(codes[starts]).any(1)
        if not (starts := starts[is_whole]).size:
            raise InvalidValueError(
                f"{self._title} has {len(codes):,} row(s), and no {window + horizon:,} in a run "
                f"for a window of {window:,} and a horizon of {horizon:,}. Use a shorter window."
            )
        gaps = (f"{n:,} in {name}" for name, n in self._table.gaps.items() if name != self._time)
        if shown := listed(gaps):
            notes.append(f"Filled gaps with the value before them: {shown}.")
        if lost := int((~is_whole).sum()):
            notes.append(
                f"Left out {lost:,} window(s) that begin with a gap or would forecast one."
            )
        features = step.expand(codes)
        inputs = Streamed(
            len(starts), lambda rows: features[starts[rows, None] + np.arange(window)]
        )
        labels = truth[starts[:, None] + window + np.arange(horizon)]
        notes += notes_on_labels(labels[:, 0], (), "regression")
        dataset = Dataset(settled(inputs, stream), labels.astype(np.float32))
        dataset.encoding = Encoding((step,), task="forecast", label=step.names[0])
        dataset.notes = tuple(notes)
        return dataset

"""The time of each row of a series, and what is irregular about those times."""

import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np

from cellcraft.data.fields import is_date
from cellcraft.data.labels import find_name, listed
from cellcraft.data.numbers import is_number
from cellcraft.data.options import spelled
from cellcraft.data.sheets import Row, Sheet
from cellcraft_kernel.data.dates import written_date
from cellcraft_kernel.data.encoding import cell_text, column_key
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

USUAL_NAMES = ("time", "timestamp", "date", "datetime", "t", "step", "year", "day", "week", "epoch")
_CALENDAR = ("year", "month", "day", "hour", "minute")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)")
_QUARTER = re.compile(r"(?i)(\d{4})[- ]?q([1-4])")
_UNITS = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}
LOOKED_AT = 20
EVEN = 0.12
"""Steps count as even within this share of the usual one, which allows for months."""
MOST_REPEATED = 0.2


def with_time(sheet: Sheet, time: Sequence[str], unused: Sequence[str]) -> tuple[Sheet, list[str]]:
    """The table, with the parts of its time joined into its first column, and those parts' names.

    `unused` are columns that are not to be taken for the time, of which there may be none.
    """
    opening = list(itertools.islice(sheet.rows, LOOKED_AT))
    sheet = sheet._replace(rows=itertools.chain(opening, sheet.rows))
    places = [find_name(sheet.names, name, "column") for name in time]
    if not time:
        places = _guessed(sheet.names, opening, set(map(column_key, unused)))
        shown = " and ".join(f'"{sheet.names[place] or "column 1"}"' for place in places)
        sheet.notes.append(
            f"The time is in {shown}."
            if places
            else "No column was taken for the time, so the rows count as evenly spaced, and in "
            "order."
        )
    if not places:
        return sheet, []
    parts = [sheet.names[place] for place in places]
    kept = [place for place in range(len(sheet.names)) if place not in places]
    join = _joined
    if list(map(column_key, parts)) == ["year", "quarter"]:
        join = _quarter
    elif all(_COMPACT.fullmatch(row.cells[places[0]]) for row in opening):
        join = _compact_date
    rows = (
        Row(at, [join([cells[place] for place in places]), *(cells[place] for place in kept)])
        for at, cells in sheet.rows
    )
    names = [" ".join(parts) or "time", *(sheet.names[place] for place in kept)]
    return sheet._replace(names=names, rows=rows), parts


def _guessed(names: list[str], opening: list[Row], unused: set[str]) -> list[int]:
    def holding(test: Callable[[str], object]) -> list[int]:
        return [
            place
            for place, name in enumerate(names)
            if column_key(name) not in unused
            and 2 * sum(bool(test(row.cells[place])) for row in opening) > len(opening)
        ]

    if dates := holding(lambda cell: is_date(cell) or _QUARTER.fullmatch(cell)):
        has_clock = any(":" in row.cells[dates[0]] for row in opening)
        return dates[:1] + ([] if has_clock else holding(_CLOCK.fullmatch)[:1])
    numbers = {column_key(names[place]): place for place in holding(is_number)}
    if "year" in numbers and "quarter" in numbers and "month" not in numbers:
        return [numbers["year"], numbers["quarter"]]
    if calendar := [numbers[key] for key in itertools.takewhile(numbers.__contains__, _CALENDAR)]:
        return calendar
    return [numbers[name] for name in USUAL_NAMES if name in numbers][:1]


def _joined(cells: list[str]) -> str:
    """A date and a time of day, or a year, a month and so on, as one date."""
    if quarter := _QUARTER.fullmatch(cells[0]):
        return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"
    if len(cells) == 1:
        return cells[0]
    if not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return " ".join(cells).strip()
    year, month, day, hour, minute = [*cells, *("1", "0", "0")[len(cells) - 2 :]][:5]
    return f"{year}-{month}-{day} {hour}:{minute:0>2}"


def _quarter(cells: list[str]) -> str:
    return _joined(["q".join(cell.removesuffix(".0") for cell in cells)])


def _compact_date(cells: list[str]) -> str:
    return _joined([_COMPACT.sub(r"\1-\2-\3", cells[0]), *cells[1:]])


def order_of(times: Array, are_dates: bool, title: str) -> tuple[Array, list[str]]:
    """The rows in order of time, with notes on gaps, uneven steps and repeats."""

    def moment(value: float) -> str:
        return written_date(value) if are_dates else cell_text(float(value))

    def span(value: float) -> str:
        if not are_dates:
            return f"{value:g}"
        unit = next((unit for unit, days in _UNITS.items() if value > 0.999 * days), "second")
        count = f"{value / _UNITS[unit]:.3g}"
        return f"{count} {unit}{'s' * (count != '1')}"

    notes, order = [], np.argsort(times, kind="stable")
    if (backward := np.flatnonzero(np.diff(times) < 0)).size:
        notes.append(
            "The rows were not in order of time, and were sorted: "
            f"{moment(times[backward[0] + 1])} came after {moment(times[backward[0]])}."
        )
    times = times[order]
    steps = np.diff(times)
    if (repeats := times[1:][steps == 0]).size:
        shown = listed(map(moment, np.unique(repeats)[:100]), 3).partition(" and ")[0]
        if len(repeats) > MOST_REPEATED * len(times):
            raise InvalidValueError(
                f"{title} has {len(repeats):,} rows that repeat a time, such as {shown}. If it "
                "holds several series, keep the rows of one. If the time is in other columns, name "
                f"them as with {spelled('time', ['Date', 'Hour'])}."
            )
        notes.append(f"{len(repeats):,} row(s) repeat a time, and count as steps: {shown}.")
    if not (steps > 0).any():
        return order, notes
    usual = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
    if (gaps := np.flatnonzero(steps > 1.5 * usual)).size:
        widest = np.sort(gaps[np.argsort(-steps[gaps], kind="stable")[:3]])
        places = ", ".join(f"{span(steps[at])} after {moment(times[at])}" for at in widest)
        notes.append(
            f"The usual step is {span(usual)}, but there are {len(gaps):,} gap(s), which windows "
            f"cross as one step: {'the longest are ' * (len(gaps) > 3)}{places}."
        )
    is_odd = (steps > 0) & (steps <= 1.5 * usual) & (np.abs(steps - usual) > EVEN * usual)
    if (odd := np.flatnonzero(is_odd)).size:
        notes.append(
            f"{len(odd):,} step(s) are uneven, and count as the usual {span(usual)}: the first is "
            f"{span(steps[odd[0]])} after {moment(times[odd[0]])}."
        )
    return order, notes

"""Dates as people write them, and the features that a network gets from one."""

import re
from datetime import datetime, timedelta

import numpy as np

from cellcraft_kernel.graph import Array

CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
"""The length of each, in days."""
_EPOCH = datetime(1970, 1, 1)
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_YEAR, _DAY, _MONTH = r"(?P<year>\d{4})", r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_NAME, _ORDINAL = r"(?P<month>[a-z]{3,9})\.?", f"{_DAY}(?:st|nd|rd|th)?"
_CLEAR = [
    re.compile(date + _TIME)
    for date in (
        f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
        rf"{_YEAR}-(?P<month>\d\d)(?P<day>)",
        rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",
        rf"{_ORDINAL}\.?[- ]{_NAME},?[- ]{_YEAR}",
        f"{_NAME}[- ]{_ORDINAL},?[- ]{_YEAR}",
        f"{_NAME}[- ]{_YEAR}(?P<day>)",
    )
]
_FORMS = {
    None: _CLEAR,
    True: [*_CLEAR, re.compile(f"{_DAY}[-/]{_MONTH}[-/]{_YEAR}{_TIME}")],
    False: [*_CLEAR, re.compile(f"{_MONTH}[-/]{_DAY}[-/]{_YEAR}{_TIME}")],
}


def read_date(text: str, day_first: bool | None) -> float | None:
    """The days since 1970, or None if it is no date. One with a time zone is taken to UTC.

    `day_first` says how to read 01/02/2024. Without it, that is no date.
    """
    text = text.lower()
    if not (match := next(filter(None, (f.fullmatch(text) for f in _FORMS[day_first])), None)):
        return None
    part = match.groupdict("0")
    named = (n for n, name in enumerate(_MONTHS, 1) if name.startswith(part["month"]))
    month = int(part["month"]) if part["month"].isdigit() else next(named, 0)
    hour = int(part["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    try:
        moment = datetime(
            int(part["year"]), month, int(part["day"] or 1), hour, int(part["minute"])
        )
    except ValueError:
        return None
    zone = timedelta(hours=int(part["hours"]), minutes=int(part["minutes"]))
    since = moment - _EPOCH + (zone if part["sign"] == "-" else -zone)
    return (since.total_seconds() + float(part["second"])) / 86_400


def written_date(days: float) -> str:
    """To the second, and without a time at midnight."""
    return str(_EPOCH + timedelta(seconds=round(days * 86_400))).removesuffix(" 00:00:00")


def phases(days: Array, count: int) -> Array:
    """The sine and cosine of each date's place in the first `count` cycles.

    So 31 December lies beside 1 January, and Sunday beside Monday.
    """
    whole = np.floor(days)
    turns = [whole % CYCLES["year"] / CYCLES["year"], whole % CYCLES["week"] / CYCLES["week"]]
    # Rounded, so that one time on different days is one value.
    angles = 2 * np.pi * np.stack([*turns, np.round(days - whole, 7)][:count], 1)
    return np.stack([np.sin(angles), np.cos(angles)], 2).reshape(len(days), 2 * count).round(7)

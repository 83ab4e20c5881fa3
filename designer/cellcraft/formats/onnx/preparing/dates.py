"""Dates, from strings to the features that `cellcraft_kernel.data.dates` makes of them."""

import math

import numpy as np

from cellcraft.formats.onnx.preparing.sketch import TEXT, Term, joined
from cellcraft_kernel.data.dates import CYCLES

_YEAR, _MONTH, _DAY = r"\d{4}", r"(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_TIME = r"([T ]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.0+)?)?Z?)?"
_SEPARATORS = "-/.T :Z"
_FIELDS = 6
_DAYS_TO_1970 = 719_468
"""From 1 March of the year 0."""


def days(texts: Term, is_gap: Term, day_first: bool | None, name: str) -> Term:
    """The days since 1970, and NaN at gaps. Months in words and time zones stop the run."""
    shape = texts.op("Shape", gives=np.int64)
    row = texts.where(~is_gap, "1970-01-01").op("Reshape", [-1])

    def matches(pattern: str, holds: bool = True) -> Term:
        return row.op("RegexFullMatch", pattern=pattern + _TIME if holds else "")

    is_year_first = matches(rf"{_YEAR}([-/.]{_MONTH}[-/.]{_DAY}|-(0[1-9]|1[0-2]))")
    is_month_first = matches(rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}", day_first is False)
    between = "[-/.]" if day_first else r"\."
    is_day_first = matches(rf"{_DAY}{between}{_MONTH}{between}{_YEAR}")
    first, second, third, hours, minutes, seconds = _numbers(row)
    year = first.where(is_year_first, third)
    month = first.where(is_month_first, second)
    day = third.at_least(1).where(is_year_first, second.where(is_month_first, first))
    whole = _days_since_1970(year, month, day)
    exists = whole < _days_since_1970(year, month + 1, 1)
    is_read = (is_year_first | is_month_first | is_day_first) & exists
    moment = (whole * 86_400 + hours * 3600 + minutes * 60 + seconds).to(np.float64) / 86_400
    moment = moment.required(is_read, f"{name} must be a date like 2024-01-31 or 2024-01-31 18:30")
    return moment.op("Reshape", shape).where(~is_gap, math.nan)


def _numbers(texts: Term) -> list[Term]:
    """The first numbers in each text, in order. One that it lacks is 0."""
    parts = texts
    for separator in _SEPARATORS:  # Each split adds an axis, which it fills up with "".
        parts = texts.sketch.add(
            "StringSplit", [parts], [TEXT, np.int64], {"delimiter": separator}
        )[0]
        parts = parts.op("Flatten", axis=1)
    is_number = parts.op("RegexFullMatch", pattern=r"\d{1,4}")
    values = parts.where(is_number, "0").to(np.int64)
    places = is_number.to(np.int64).op("CumSum", np.array(1))
    return [
        values.where(places.equals(place + 1), 0).op("ReduceSum", [1], keepdims=0)
        for place in range(_FIELDS)
    ]


def _days_since_1970(year: Term, month: Term, day: Term | int) -> Term:
    """Years are counted from March, so that a leap day comes last. Month 13 is the next January."""
    is_early = (month <= 2).to(np.int64)
    years, months = year - is_early, month + is_early * 12 - 3
    leap_days = years / 4 - years / 100 + years / 400
    return years * 365 + leap_days + (months * 153 + 2) / 5 + day - (_DAYS_TO_1970 + 1)


def phases(moments: Term, count: int) -> Term:
    """The sine and cosine of each date's place in the first `count` cycles, along a last axis."""
    rounded = moments.whole()
    whole = rounded - (rounded > moments).to(np.float64)
    turns = [whole / CYCLES["year"], whole / CYCLES["week"], (moments - whole)][:count]
    angles = [(turn - turn.whole()).column() * (2 * math.pi) for turn in turns]
    # Older runtimes have no Cos for float64.
    return joined([(angle + np.array([0, math.pi / 2])).op("Sin") for angle in angles])

"""The steps that read a table's rows. Each column is an input under its own name."""

import itertools
import math
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from cellcraft.formats.onnx.preparing import dates
from cellcraft.formats.onnx.preparing.forms import Feeds, Form, Raw, Start
from cellcraft.formats.onnx.preparing.sketch import TEXT, Term, joined
from cellcraft_kernel.data.encoding import GAPS, EncodeRow, RowColumn
from cellcraft_kernel.data.series import Window
from cellcraft_kernel.graph import Array, Origin

GAP, STRANGE = -1, -2
GAP_SPELLINGS = sorted(
    {"".join(way) for gap in GAPS for way in itertools.product(*zip(gap, gap.upper(), strict=True))}
)


def _dtype(column: RowColumn) -> np.dtype[Any]:
    """A column has an origin where float32 could not tell its numbers apart."""
    if column.categories or column.cycles:
        return TEXT
    return np.dtype(np.float64 if column.origin else np.float32)


def _looked_up(texts: Term, names: tuple[str, ...], takes_gaps: bool) -> Term:
    """Each text's place among the names, or else GAP or STRANGE."""
    places = dict.fromkeys(GAP_SPELLINGS if takes_gaps else (), GAP)
    places |= {name: place for place, name in enumerate(names)}
    return texts.op(
        "ai.onnx.ml.LabelEncoder", gives=np.int64, default_int64=STRANGE,
        keys_strings=tuple(places), values_int64s=tuple(places.values()),
    )  # fmt: skip


def _codes(column: RowColumn, cells: Term, takes_gaps: bool) -> Term:
    """Each cell's number, days or category's index, or NaN for a gap."""
    cells.sketch.origin = Origin(column.name, f"a column of {column.kind}")
    if column.categories:
        places = _looked_up(cells, column.categories, takes_gaps)
        codes = places.to(np.float64).where(places > GAP, math.nan)
        return codes.required(
            places > STRANGE, f"{column.name} has a category that was not in the training data"
        )
    if column.cycles:
        is_gap = _looked_up(cells, (), True).equals(GAP if takes_gaps else 0)
        return dates.days(cells, is_gap, column.day_first, column.name)
    numbers = cells.to(np.float64)
    is_finite = numbers.op("Abs") < math.inf
    is_read = is_finite | ~numbers.equals(numbers) if takes_gaps else is_finite
    return numbers.required(is_read, f"{column.name} must be a number")


def _features(column: RowColumn, codes: Term) -> Term:
    if column.categories:
        return codes.to(np.int64).column().equals(np.arange(len(column.categories))).to(np.float32)
    values = codes.column() - column.origin if column.origin else codes.column()
    return (joined([values, dates.phases(codes, column.cycles)]) if column.cycles else values).to(
        np.float32
    )


def _row(step: EncodeRow, cells: list[Term]) -> Term:
    blocks = []
    for column, own, fill in itertools.zip_longest(step.columns, cells, step.fills):
        codes = _codes(column, own, takes_gaps=fill is not None)
        filled = codes if fill is None else codes.where(codes.equals(codes), fill)
        blocks.append(_features(column, filled))
    return joined(blocks)


def _window(step: Window, cells: list[Term]) -> Term:
    count = cells[0].size(1)
    count = count.required(count >= step.length, f"a forecast needs the last {step.length} rows")
    wanted, rows = count + np.arange(-step.length, 0), count.counted()
    blocks = []
    for column, own in zip(step.columns, cells, strict=True):
        if not step.fills:
            blocks.append(
                _features(column, _codes(column, own.op("Gather", wanted, axis=1), False))
            )
            continue
        codes = _codes(column, own, takes_gaps=True)
        is_source = codes.equals(codes).op("Unsqueeze", [1]) & (rows <= wanted.column())
        sources = rows.where(is_source, -1).op("ReduceMax", [2], keepdims=0)
        sources = sources.required(sources >= 0, f"{column.name} begins with a gap")
        blocks.append(_features(column, codes.op("GatherElements", sources, axis=1)))
    return joined(blocks)


def _made_up(
    step: EncodeRow, start: Start, random: np.random.Generator, shape: tuple[int, ...]
) -> dict[str, Array]:
    """Cells like those of the training data. Where gaps are taken, the very last cell is one."""
    scale, feeds = start.encoding.input_scale, {}
    for column, place in zip(step.columns, step.starts, strict=False):
        mean, spread = (scale.mean[place], scale.std[place]) if scale else (0, 1)
        cells = column.origin + mean + spread * random.standard_normal(shape)
        if column.categories:
            cells = random.choice(column.categories, shape)
        elif column.cycles:
            moments = (datetime(1970, 1, 1) + timedelta(day) for day in cells.clip(-3e5, 2e6).flat)
            cells = np.reshape([each.isoformat(timespec="seconds") for each in moments], shape)
        feeds[column.name] = cells = cells.astype(_dtype(column))
        if step.fills and cells.size > 1:
            cells.flat[-1] = "" if cells.dtype == TEXT else math.nan
    return feeds


def _described(step: EncodeRow) -> str:
    kinds = {np.dtype(np.float32): "float32", np.dtype(np.float64): "float64", TEXT: "strings"}
    return ", ".join(f"{column.name} ({kinds[_dtype(column)]})" for column in step.columns)


def _rows(step: EncodeRow, columns: list[Array]) -> list[Any]:
    return [
        dict(zip(step.names, row, strict=True))
        for row in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _columns(step: EncodeRow, start: Start) -> Raw:
    return Raw(
        [start.sketch.declare(c.name, _dtype(c), start.desc.shape[:1]) for c in step.columns],
        f"N values for each column: {_described(step)}",
        lambda random, batch: _made_up(step, start, random, (batch,)),
        lambda feeds: _rows(step, [feeds[name] for name in step.names]),
    )


def _histories(step: Window, start: Start) -> Raw:
    def samples(feeds: Feeds) -> list[Any]:
        histories = zip(*(feeds[name] for name in step.names), strict=True)
        return [_rows(step, list(history)) for history in histories]

    shape = start.desc.shape[0], "rows"
    return Raw(
        [start.sketch.declare(column.name, _dtype(column), shape) for column in step.columns],
        f"N histories of {step.length} or more rows, oldest first, for each column: "
        + _described(step),
        lambda random, batch: _made_up(step, start, random, (batch, step.length + batch - 1)),
        samples,
    )


FORMS: dict[type, Form] = {EncodeRow: Form(_row, _columns), Window: Form(_window, _histories)}

"""A table's cells as text, from a CSV or TSV file or a DataFrame, with where each row stands."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft.data.numbers import is_number
from cellcraft_kernel.data.encoding import cell_text, column_key
from cellcraft_kernel.errors import FileError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import format_shape

SNIFFED_CHARACTERS = 20_000
OPENING_ROWS = 100
YEARS = range(1900, 2100)


class Row(NamedTuple):
    place: object
    """Its line in the file, or its entry in a DataFrame's index."""
    cells: list[str]


class Sheet(NamedTuple):
    title: str
    names: list[str]
    rows: Iterator[Row]
    notes: list[str]
    delimiter: str = ","


def with_labels(frame: Any, labels: Any) -> tuple[Any, str]:
    """The DataFrame with these labels as a column, row for row, and that column's name."""
    if (shape := np.asarray(labels, object).shape) != (len(frame),):
        raise ShapeError(
            f"The DataFrame has {len(frame):,} rows, but the labels are "
            f"{format_shape(shape)}. Give one for each row, or a column's name."
        )
    name = str(getattr(labels, "name", None) or "label")
    return frame.assign(**{name: list(labels)}), name


def sheet_of_frame(frame: Any) -> Sheet:
    def rows() -> Iterator[Row]:
        pairs = zip(frame.itertuples(name=None), frame.isna().to_numpy(), strict=True)
        for (place, *cells), gaps in pairs:
            yield Row(
                place, ["" if gap else cell_text(c) for c, gap in zip(cells, gaps, strict=True)]
            )

    return Sheet("The DataFrame", [str(name).strip() for name in frame.columns], rows(), [])


@contextmanager
def sheet_of_file(path: Path, encoding: str, label: object) -> Iterator[Sheet]:
    import clevercsv

    try:
        with path.open(encoding=encoding, newline="") as file:
            sample = file.read(SNIFFED_CHARACTERS) + file.readline(10 * SNIFFED_CHARACTERS)
            if "\0" in sample:
                raise UnicodeError
            dialect = clevercsv.Sniffer().sniff(sample, delimiters=",;\t|") if sample else None
            delimiter = (dialect and dialect.delimiter) or ","
            file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            yield _below_the_title(path.name, _filled_rows(path.name, reader), delimiter, label)
    except UnicodeError:
        raise FileError(
            f"{path.name} is not a table of text in {encoding.removesuffix('-sig').upper()}. Save "
            'it as "CSV UTF-8", or give its encoding, such as encoding="cp1252" or "utf-16".'
        ) from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None


def _filled_rows(title: str, reader: Any) -> Iterator[Row]:
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileError(f"{title}, row {line}: a quotation mark is amiss ({error}).") from None


def _below_the_title(title: str, rows: Iterator[Row], delimiter: str, label: object) -> Sheet:
    opening = list(itertools.islice(rows, OPENING_ROWS))
    if not opening:
        raise InvalidValueError(f"{title} is empty.")
    first, has_header = _find_header([row.cells for row in opening], label)
    header, notes = opening[first].cells, []
    if first:
        notes.append(f"The table was taken to begin in row {opening[first].place}.")
    if not has_header:
        header = [f"column {number}" for number in range(1, len(header) + 1)]
        notes.append('It has no header, so its columns are called "column 1" and so on.')
    body = itertools.chain(opening[first + has_header :], rows)
    return Sheet(title, header, _as_wide_as(header, title, body), notes, delimiter)


def _find_header(rows: list[list[str]], label: object) -> tuple[int, bool]:
    """Where the table begins below any title, and whether that row is a header or data."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    numbers = [sum(map(is_number, cells)) for cells in rows]
    # A row with few cells is a title, unless it is all numbers: then it is data with gaps.
    wide = [i for i, count in enumerate(filled) if count >= usual - 1 and count >= min(usual, 2)]
    full = [i for i in wide if filled[i] >= usual]
    first = wide[0] if numbers[full[0]] else full[0]
    if label is not None:
        for index in wide:
            if column_key(label) in map(column_key, rows[index]) and index >= first:
                return index, True
            if numbers[index] and index > first:
                break
    typical = Counter(numbers[first + 1 :]).most_common(1)
    if not numbers[first] or _counts_columns(rows[first]):
        return first, True
    # A header that is narrower than its rows is not dropped as a title, but has them refused.
    if first and not numbers[first - 1] and filled[first - 1] > 1:
        return first - 1, True
    return first, bool(typical) and 2 * numbers[first] < typical[0][0]


def _counts_columns(cells: list[str]) -> bool:
    """Whether its numbers are years, or pandas' names for columns without one: 0, 1, 2, …"""
    numbers = list(filter(is_number, cells))
    start = next((year for year in YEARS if str(year) == numbers[0]), 0)
    counts = numbers == [str(start + index) for index in range(len(numbers))]
    return counts and len(numbers) >= (2 if start else 3)


def _as_wide_as(header: list[str], title: str, rows: Iterator[Row]) -> Iterator[Row]:
    width = len(header)
    for place, cells in rows:
        if any(cells[width:]):
            raise InvalidValueError(
                f"{title}, row {place} has {len(cells)} cells, but the table has {width} columns. "
                "A value with the separator in it needs quotation marks."
            )
        yield Row(place, cells[:width] + [""] * (width - len(cells)))

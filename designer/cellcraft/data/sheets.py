"""A table's cells as text, from a CSV or TSV file or a DataFrame, with where each row stands."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cellcraft.data.numbers import is_number
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.runtime.decoding import cell_text

SNIFFED_CHARACTERS = 20_000
OPENING_ROWS = 100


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


def sheet_of_frame(frame: Any) -> Sheet:
    def rows() -> Iterator[Row]:
        pairs = zip(frame.itertuples(name=None), frame.isna().to_numpy(), strict=True)
        for (place, *cells), gaps in pairs:
            yield Row(
                place, ["" if gap else cell_text(c) for c, gap in zip(cells, gaps, strict=True)]
            )

    return Sheet("The DataFrame", [str(name).strip() for name in frame.columns], rows(), [])


@contextmanager
def sheet_of_file(path: Path, encoding: str) -> Iterator[Sheet]:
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
            yield _below_the_title(path.name, _filled_rows(path.name, reader), delimiter)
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


def _below_the_title(title: str, rows: Iterator[Row], delimiter: str) -> Sheet:
    """The header is the last row without numbers before the data, or else the first full row."""
    opening = list(itertools.islice(rows, OPENING_ROWS))
    if not opening:
        raise InvalidValueError(f"{title} is empty.")
    filled = [sum(map(bool, row.cells)) for row in opening]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    numbers = [sum(map(is_number, row.cells)) for row in opening]
    # A row with few cells is a title, unless it is all numbers: then it is data with gaps.
    wide = [i for i, count in enumerate(filled) if count >= usual - 1 and count >= min(usual, 2)]
    full = [i for i in wide if filled[i] >= usual]
    first = wide[0] if numbers[full[0]] else full[0]
    if numbers[first] and first and not numbers[first - 1] and first - 1 in wide:
        first -= 1
    header, notes = opening[first].cells, []
    typical = Counter(numbers[first + 1 :]).most_common(1)
    has_header = not numbers[first] or _counts_columns(header)
    has_header |= bool(typical) and 2 * numbers[first] < typical[0][0]
    if first:
        notes.append(f"The table was taken to begin in row {opening[first].place}.")
    if not has_header:
        header = [f"column {number}" for number in range(1, len(header) + 1)]
        notes.append('It has no header, so its columns are called "column 1" and so on.')
    body = itertools.chain(opening[first + has_header :], rows)
    return Sheet(title, header, _as_wide_as(header, title, body), notes, delimiter)


def _counts_columns(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2, … when they have no names."""
    numbers = list(filter(is_number, cells))
    return len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))


def _as_wide_as(header: list[str], title: str, rows: Iterator[Row]) -> Iterator[Row]:
    width = len(header)
    for place, cells in rows:
        if any(cells[width:]):
            raise InvalidValueError(
                f"{title}, row {place} has {len(cells)} cells, but the table has {width} columns. "
                "A value with the separator in it needs quotation marks."
            )
        yield Row(place, cells[:width] + [""] * (width - len(cells)))

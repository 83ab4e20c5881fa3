"""Where a table begins below its title, and whether its first row names the columns."""

import itertools
from collections import Counter
from collections.abc import Iterator

from cellcraft.data.fields import is_date
from cellcraft.data.labels import listed, usual_label
from cellcraft.data.numbers import is_number, read_number
from cellcraft.data.options import TableOptions, spelled
from cellcraft.data.sheets import Row, Sheet
from cellcraft_kernel.data.encoding import GAPS, column_key
from cellcraft_kernel.errors import InvalidValueError

OPENING_ROWS = 100
FEWEST_COMPARED = 10
"""With fewer rows, a first row that is unlike the others may be so by chance."""
YEARS = range(1900, 2100)
SPACES = " "
"""The delimiter of columns that are aligned by spaces, in which no cell can be empty."""


def below_the_title(
    title: str, rows: Iterator[Row], options: TableOptions, notes: list[str], delimiter: str = ""
) -> Sheet:
    rows = (row for row in rows if any(row.cells))
    opening = list(itertools.islice(rows, OPENING_ROWS))
    if not opening:
        raise InvalidValueError(f"{title} is empty.")
    cells = [row.cells for row in opening]
    first, is_header = _find_header(cells, options)
    has_header = options.header if options.header is not None else is_header
    if has_header is None:
        has_header = _looks_like_header(cells[first], cells[first + 1 :])
        if has_header:
            notes.append(
                f"Row {opening[first].place} ({listed(cells[first], 4)}) was taken as the header. "
                f"If it is a sample, use {spelled('header', False)}."
            )
    if first:
        notes.append(f"The table was taken to begin in row {opening[first].place}.")
    header = cells[first]
    if not has_header:
        header = [f"column {number}" for number in range(1, len(header) + 1)]
    if not has_header and options.header is None:
        notes.append(
            'It seems to have no header, so its columns are called "column 1" and so on. If row '
            f"{opening[first].place} is one, use {spelled('header', True)}."
        )
    body = itertools.chain(opening[first + has_header :], rows)
    sheet = Sheet(title, list(map(str, header)), body, notes, delimiter, has_header)
    return sheet._replace(rows=_under_the_header(sheet))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _find_header(rows: list[list[str]], options: TableOptions) -> tuple[int, bool | None]:
    """Where the table begins below any title, and True if that row is surely a header."""
    filled = [sum(map(bool, cells)) for cells in rows]
    if options.header is False:
        width = Counter(map(len, rows)).most_common(1)[0][0]
        for index, cells in enumerate(rows):
            if filled[index] > 1 or (len(cells) == width and any(map(_is_value, cells))):
                return index, None
        return 0, None
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    values = [sum(map(_is_value, cells)) for cells in rows]
    # A row with few cells is a title, unless it is all numbers: then it is data with gaps.
    wide = [i for i, count in enumerate(filled) if count >= usual - 1 and count >= min(usual, 2)]
    full = [i for i in wide if filled[i] >= usual]
    first = wide[0] if values[full[0]] else full[0]
    if first and first - 1 in wide and not rows[first - 1][0]:
        first -= 1  # A header above a column of row names.
    label = options.earlier.get("label") if options.label is None else options.label
    if label is not None:
        for index in wide:
            if index >= first and column_key(label) in map(column_key, rows[index]):
                return index, True
            if values[index] and index > first:
                break
    # A header that is narrower than its rows is not dropped as a title, but has them refused.
    if values[first] and first and not values[first - 1] and filled[first - 1] > 1:
        return first - 1, True
    has_values_below = 2 * sum(map(bool, values[first + 1 :])) >= len(rows) - first - 1
    has_gaps = any(cell.lower() in GAPS for cell in rows[first] if cell)
    return first, (not values[first] and has_values_below and not has_gaps) or None


def _looks_like_header(first: list[str], rows: list[list[str]]) -> bool:
    """Whether a first row is unlike those below it, though it has numbers or they have none."""
    others = [row for row in rows if row != first] or rows
    columns = [set(column) - {""} for column in itertools.zip_longest(*others, fillvalue="")]
    pairs = [(cell, below) for cell, below in zip(first, columns, strict=False) if cell and below]
    words = [(c, below) for c, below in pairs if not _is_value(c) and c.lower() not in GAPS]
    if _counts_columns(first) or any(2 * sum(map(_is_value, b)) > len(b) for _, b in words):
        return True
    recurring = sum(cell in below for cell, below in words)
    if not any(map(_is_value, first)):
        return 2 * recurring < len(words) or not pairs
    if recurring or not words:
        return False
    # Such as wavelengths above their readings, and a name above the classes.
    repeat = len(others) >= FEWEST_COMPARED and all(4 * len(b) <= len(others) for _, b in words)
    numbers = [_lies_outside(cell, below) for cell, below in pairs if is_number(cell)]
    return usual_label([cell for cell, _ in words if len(cell) > 1]) is not None or (
        repeat and 2 * sum(numbers) > len(numbers)
    )


def _lies_outside(cell: str, below: set[str]) -> bool:
    number, *numbers = (
        read_number(text, "," if "," in text else ".") for text in (cell, *filter(is_number, below))
    )
    return bool(numbers) and not min(numbers) <= number <= max(numbers)


def _counts_columns(cells: list[str]) -> bool:
    """Whether its numbers are years, or pandas' names for columns without one: 0, 1, 2, …"""
    numbers = list(filter(is_number, cells))
    start = next((year for year in YEARS if [str(year)] == numbers[:1]), 0)
    counts = numbers == [str(start + index) for index in range(len(numbers))]
    return counts and len(numbers) >= (2 if start else 3)


def _under_the_header(sheet: Sheet) -> Iterator[Row]:
    """The rows, each as wide as the header, without those that repeat it."""
    width, repeats = len(sheet.names), []
    has_words = sheet.has_header and not all(map(is_number, filter(None, sheet.names)))
    for place, cells in sheet.rows:
        if has_words and cells == sheet.names:
            repeats.append(place)
            continue
        if any(cells[width:]) or (sheet.delimiter == SPACES and len(cells) < width):
            advice = "A value with the separator in it needs quotation marks."
            if sheet.delimiter == SPACES:
                advice = (
                    "Between spaces, a gap needs a ?, and a value with a space quotation marks."
                )
            elif not sheet.delimiter:
                advice = "Give each column a name."
            raise InvalidValueError(
                f"{sheet.title}, row {place} has {len(cells)} cells, but the table has {width} "
                f"columns. {advice}"
            )
        yield Row(place, cells[:width] + [""] * (width - len(cells)))
    if repeats:
        sheet.notes.append(f"Left out the header's repeats in row(s) {listed(repeats, 3)}.")

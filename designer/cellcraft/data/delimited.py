"""Tables in text files, whose cells are divided by a separator or aligned by spaces."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cellcraft.data.files import RunningTextError
from cellcraft.data.headers import SPACES, below_the_title
from cellcraft.data.labels import listed
from cellcraft.data.numbers import is_number
from cellcraft.data.options import TableOptions
from cellcraft.data.sheets import Row, Sheet, opened_text
from cellcraft_kernel.errors import FileError

SAMPLE_CHARACTERS, FEWEST_SAMPLE_LINES, JUDGED_CELLS = 2**16, 10, 1000
_UNSPLIT = re.compile(r"[\t|]|[,;](?! [^\W\d])|\d +[-+.\d]")
"""What suggests that a cell is really several. Before a space and a word, a comma is prose."""
_SEPARATOR = re.compile(r"[\t|]|[,;]\S| \?")
"""What no sentence has. A ? after a space marks a gap."""


class Dialect(NamedTuple):
    delimiter: str
    has_quotes: bool = True
    aligned_cell: re.Pattern[str] | None = None

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str] | csv.Error]]:
        """The line on which each row begins, with its cells or its fault."""
        if self.aligned_cell:
            for place, line in enumerate(lines, 1):
                cells = [(a or b).strip() for a, b in self.aligned_cell.findall(line)]
                yield place, [line.strip()] if _is_comment(line) else cells
            return
        reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=True, strict=True,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
        )  # fmt: skip
        while True:
            place = reader.line_num + 1
            try:
                yield place, [cell.strip() for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error as error:
                yield place, error


DIALECTS = (
    Dialect("\t"),
    Dialect("\t", has_quotes=False),
    Dialect(";"),
    Dialect("|"),
    Dialect(","),
    Dialect(SPACES, aligned_cell=re.compile(r'"([^"]*)"(?!\S)|(\S+(?: \S+)*)')),
    Dialect(SPACES, aligned_cell=re.compile(r'"([^"]*)"(?!\S)|(\S+)')),
)
"""Of two that suit a file equally, the first is taken."""


@contextmanager
def sheet_of_text(path: Path, options: TableOptions) -> Iterator[Sheet]:
    with opened_text(path, options.encoding) as file:
        sample = file.readlines(SAMPLE_CHARACTERS)
        sample += [file.readline() for _ in range(FEWEST_SAMPLE_LINES - len(sample))]
        lines = [line for line in sample if line.strip()]
        dialect = _dialect_of(path, list(itertools.dropwhile(_is_comment, lines)) or lines)
        file.seek(0)
        notes: list[str] = []
        rows = _checked_rows(path.name, dialect, file, notes)
        yield below_the_title(path.name, rows, options, notes, dialect.delimiter)


def _is_comment(line: str) -> bool:
    return line.startswith("# ")


def _dialect_of(path: Path, lines: list[str]) -> Dialect:
    """The one that divides the most lines alike, and into the plainest cells."""
    fits = {dialect: _fit(dialect, lines) for dialect in DIALECTS}
    best = max(fits, key=lambda dialect: fits[dialect][0] * (1 + fits[dialect][1]))
    share = fits[best][0]
    is_long = len(lines) >= FEWEST_SAMPLE_LINES and not is_number(lines[-1].strip())
    if path.suffix.lower() == ".txt" and ((share < 0.5 and is_long) or _is_prose(best, lines)):
        raise RunningTextError(
            f"{path.name} is running text and not a table. Read it with cc.data.text."
        )
    return best if share else Dialect(",")


def _is_prose(dialect: Dialect, lines: list[str]) -> bool:
    """Whether they are sentences that happen to divide alike, or one long line of words."""
    if len(lines) == 1:
        return len(lines[0].split()) > FEWEST_SAMPLE_LINES
    rows = (cells for _, cells in dialect.rows(lines) if isinstance(cells, list))
    return (
        2 * sum(line.rstrip().endswith((".", "!", "?")) for line in lines) > len(lines)
        and not any(_SEPARATOR.search(line) for line in lines)
        and not any(is_number(cell) for cells in rows for cell in cells)
    )


def _fit(dialect: Dialect, lines: list[str]) -> tuple[float, float]:
    """The share of lines that are rows of the usual width, and of their cells that are plain."""
    rows = [cells for _, cells in dialect.rows(lines) if isinstance(cells, list) and cells[1:]]
    if not rows:
        return 0, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    cells = [cell for row in rows if len(row) == width for cell in row][-JUDGED_CELLS:]
    plain = sum(not _UNSPLIT.search(cell) or is_number(cell) for cell in cells) / len(cells)
    if dialect.aligned_cell and (plain < 0.9 or 2 * count <= len(lines)):
        return 0, 0  # Spaces also follow commas, and lie between words.
    return count / len(lines), plain


def _checked_rows(
    title: str, dialect: Dialect, lines: Iterable[str], notes: list[str]
) -> Iterator[Row]:
    joined, last = [], 0
    cells: list[str] = []
    for place, found in dialect.rows(lines):
        if isinstance(found, csv.Error):
            raise FileError(f"{title}, row {place}: a quotation mark is amiss ({found}).")
        if place > last + 1 and any("\n" in c and dialect.delimiter in c for c in cells):
            joined.append(last)
        last, cells = place, found
        yield Row(place, cells)
    if any("\n" in cell and dialect.delimiter in cell for cell in cells):
        joined.append(last)
    if joined:
        notes.append(f"Quotation marks join several lines into one in row(s) {listed(joined, 3)}.")

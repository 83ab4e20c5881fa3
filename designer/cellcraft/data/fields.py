"""The kinds of a table's column. Each makes a cell into a number, or says what is wrong with it."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from cellcraft.data.decimals import DecimalMark
from cellcraft.data.labels import listed, spelling_key
from cellcraft.data.numbers import is_number, read_number, read_plain_numbers
from cellcraft.data.options import spelled
from cellcraft_kernel.data.dates import read_date
from cellcraft_kernel.data.encoding import GAPS, column_key
from cellcraft_kernel.graph import Array

MOST_CATEGORIES = 1000
LARGEST = float(np.finfo(np.float32).max)
_AMOUNT = re.compile(
    r"[-+(]?\s*[$€£¥]\s*\d.*|.*\d\s*[%$€£¥]\)?|[-+(<>]?\d+[-/.,:]\d.*"
    r"|[-+]?\d+( \D\S*|[kmc]?[gml]|m?s|lbs?|°[cf]?)|\(\d+\)|\d+-|=.*|'[-+.,\d]+"
    r"|\d\d?-[a-z]{3}-\d+|#(div/0!|value!|ref!|name\?|num!|null!|#+)"
)
"""Money, a share, a time, a number with a unit, or a spreadsheet's leavings, in lower case."""


class BadCellError(Exception):
    """A cell is not what its column holds. The message has the remedy, but not the place."""


class Field:
    def __init__(self, index: int, name: str) -> None:
        self.index, self.name = index, name

    def is_gap(self, cell: str) -> bool:
        return cell.lower() in GAPS

    def code(self, cell: str) -> float:
        raise NotImplementedError

    def codes_at_once(self, cells: Sequence[str]) -> Array | None:
        """The codes of all, where there is a quick way."""
        return None

    @property
    def declaring(self) -> str:
        return f"If the column holds categories, say so with {spelled('categories', [self.name])}."

    @property
    def ignoring(self) -> str:
        return f"the column out with {spelled('ignore', [self.name])}"


class Numbers(Field):
    def __init__(self, index: int, name: str, decimal: DecimalMark) -> None:
        super().__init__(index, name)
        self._decimal = decimal

    def codes_at_once(self, cells: Sequence[str]) -> Array | None:
        plain = read_plain_numbers(cells, self._decimal.mark)
        return plain if plain is not None and np.abs(plain).max() <= LARGEST else None

    def code(self, cell: str) -> float:
        if abs(number := read_number(cell, self._decimal.mark)) <= LARGEST:
            return number
        fault = "is too large" if abs(number) > LARGEST else "is not a number"
        like = " like the others" if is_number(cell) and np.isnan(number) else ""
        raise BadCellError(f"{cell!r:.60} {fault}{like}.")


class Dates(Field):
    def __init__(self, index: int, name: str, day_first: bool | None) -> None:
        super().__init__(index, name)
        self.day_first = day_first

    def code(self, cell: str) -> float:
        if (days := read_date(cell, self.day_first)) is not None:
            return days
        if self.day_first is None and is_date(cell):
            raise BadCellError(
                f"{cell!r:.60} could have its day or its month first. Say which, with "
                f"{spelled('day_first', True)} or {spelled('day_first', False)}."
            )
        raise BadCellError(
            f"{cell!r:.60} is not a date like the others. Mend it, or leave {self.ignoring}."
        )


def is_amount(cell: str) -> bool:
    """Whether it is a number, or one with something about it that keeps it from being read."""
    return is_number(cell) or bool(_AMOUNT.fullmatch(column_key(cell)))


def is_date(cell: str) -> bool:
    return any(read_date(cell, day_first) is not None for day_first in (True, False))


def shown_order(cells: Sequence[str]) -> bool | None:
    """Whether the dates that have only one reading, such as 31/01/2024, have their day first."""
    for cell in dict.fromkeys(cells):
        if (is_day := read_date(cell, True) is not None) != (read_date(cell, False) is not None):
            return is_day
    return None


class Categories(Field):
    """Categories are numbered as they come."""

    def __init__(self, index: int, name: str, is_declared: bool, is_label: bool) -> None:
        """If the caller declared that it holds categories, any text at all is one."""
        super().__init__(index, name)
        self.is_declared, self.is_label = is_declared, is_label
        self.codes: dict[str, int] = {}
        self._spellings: dict[str, str] = {}

    def is_gap(self, cell: str) -> bool:
        return not cell if self.is_declared else super().is_gap(cell)

    def code(self, cell: str) -> float:
        twin = self._spellings.get(spelling_key(cell), cell)
        if _look(twin) == _look(cell):
            cell = twin
        if cell in self.codes:
            return self.codes[cell]
        if not self.is_declared:
            if is_amount(cell):
                if self.is_label and is_date(cell):
                    raise BadCellError(f"{cell!r} is a date, which is no label. {self.declaring}")
                raise BadCellError(
                    f"{cell!r:.60} is neither a plain number nor a category. Write a bare number, "
                    f"or leave {self.ignoring}. {self.declaring}"
                )
            if (other := self._spellings.setdefault(spelling_key(cell), cell)) != cell:
                raise BadCellError(
                    f"{cell!r:.60} is spelled {other!r:.60} further up. Spell them alike. "
                    f"{self.declaring}"
                )
        if len(self.codes) == MOST_CATEGORIES and not self.is_label:
            raise BadCellError(
                f"it has more than {MOST_CATEGORIES:,} categories. Leave {self.ignoring}."
            )
        return self.codes.setdefault(str(cell), len(self.codes))


def _look(text: str) -> str:
    """The same for texts that differ only in how an accent or a space is stored."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


class KnownCategories(Field):
    """The categories of the training data, in its order."""

    def __init__(self, index: int, name: str, known: Sequence[str], notes: list[str]) -> None:
        super().__init__(index, name)
        self._codes, self._notes = {name: code for code, name in enumerate(known)}, notes
        self._known, self._spellings = known, {spelling_key(name): name for name in known}

    def is_gap(self, cell: str) -> bool:
        return cell not in self._codes and super().is_gap(cell)

    def code(self, cell: str) -> float:
        if cell not in self._codes:
            if (twin := self._spellings.get(spelling_key(cell))) is None:
                raise BadCellError(
                    f"the value {cell!r:.60} is not in the training data, which has: "
                    f"{listed(self._known)}."
                )
            self._codes[cell] = self._codes[twin]
            self._notes.append(f"In {self.name}, {cell!r:.60} was read as {twin!r:.60}.")
        return self._codes[cell]

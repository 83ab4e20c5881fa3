"""A table as a Dataset. A cell that is not what its column holds is reported, and never guessed."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from cellcraft.data.labels import encode_labels, find_name, natural_order, usual_label
from cellcraft.data.memory import settled, spool, spooled_array
from cellcraft.data.numbers import GAPS, decimal_marks, is_number, read_number, read_plain_numbers
from cellcraft.data.sheets import Row, Sheet
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import EncodeRow, Encoding, column_key
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

CELLS_AT_A_TIME = 200_000
MOST_CATEGORIES = 1000
FEWEST_COUNTED = 20
FEW_CATEGORIES = 12
"""Up to this many are always categories. More, and nearly all different, are names or ids."""
LARGEST = float(np.finfo(np.float32).max)
_AMOUNT = re.compile(
    r"[-+(]?\s*[$€£¥]\s*\d.*|.*\d\s*[%$€£¥]\)?|[-+(<>]?\d+[-/.,:]\d.*"
    r"|[-+]?\d+( \D\S*|[kmc]?[gml]|m?s|lbs?|°[cf]?)"
)
"""Money, a share, a date, a time, or a number with a unit, in lower case."""


@dataclass(frozen=True)
class TableOptions:
    label: object
    task: str | None
    categories: Sequence[str]
    ignore: Sequence[str]
    drop_missing: bool
    decimal: str | None


@dataclass
class _Field:
    index: int
    name: str
    is_text: bool
    is_declared: bool
    """Whether the caller said that it holds categories, so that any text at all is one."""
    is_label: bool
    codes: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)


def read_table(sheet: Sheet, options: TableOptions, stream: bool | None) -> Dataset:
    count = max(100, CELLS_AT_A_TIME // max(len(sheet.names), 1))
    rows = list(itertools.islice(sheet.rows, count))
    if not rows:
        raise InvalidValueError(f"{sheet.title} has no rows of data.")
    reader = _Reader(sheet, options, rows)
    with spool() as file:
        while rows:
            file.write(reader.encode(rows).tobytes())
            rows = list(itertools.islice(sheet.rows, count))
        codes = spooled_array(file, np.float64).reshape(-1, len(reader.fields))
    return reader.dataset(codes, stream)


class _Reader:
    """The first rows decide what each column holds. Cells become numbers or categories' codes."""

    def __init__(self, sheet: Sheet, options: TableOptions, opening: list[Row]) -> None:
        self.sheet, self.options, self.dropped = sheet, options, 0
        self.notes, names = list(sheet.notes), sheet.names
        ignored = {find_name(names, name, "column") for name in options.ignore}
        declared = {find_name(names, name, "column") for name in options.categories}
        columns = list(zip(*(row.cells for row in opening), strict=True))
        if any(any(cells) for name, cells in zip(names, columns, strict=True) if not name):
            self.notes.append("Columns without a name were left out.")
        used = [index for index, name in enumerate(names) if name and index not in ignored]
        for index in used:
            find_name(names, names[index], "column")
        if len(used) < 2:
            raise InvalidValueError(
                f"{sheet.title} needs at least two columns, separated by commas, semicolons or "
                f"tabs, but has only: {', '.join(names[i] for i in used):.200}."
            )
        label = self._label(used)
        self.fields = []
        for index in [*(index for index in used if index != label), label]:
            is_text = index in declared or not any(map(is_number, columns[index]))
            self.fields.append(
                _Field(index, names[index], is_text, index in declared, index == label)
            )
        numeric = [cell for f in self.fields if not f.is_text for cell in set(columns[f.index])]
        self.mark = options.decimal or self._decimal_mark(numeric)

    def _label(self, used: list[int]) -> int:
        names = self.sheet.names
        if self.options.label is not None:
            return find_name(names, self.options.label, "column")
        usual = usual_label([names[index] for index in used])
        # In a table of x, y and kind, y is a coordinate.
        is_named = usual is not None and column_key(names[used[usual]]) != "y"
        label = used[usual] if usual is not None and is_named else used[-1]
        self.notes.append(f'The labels are in "{names[label]}".')
        return label

    def _decimal_mark(self, cells: list[str]) -> str:
        proven, ambiguous = decimal_marks(cells)
        if proven:
            return "," if proven == {","} else "."
        if ambiguous and ("," in ambiguous) != (self.sheet.delimiter == ";"):
            raise InvalidValueError(
                f"In {self.sheet.title}, {ambiguous} could have decimals or thousands. Say which "
                'the decimal mark is: decimal="." or decimal=",".'
            )
        return "," if self.sheet.delimiter == ";" and ambiguous else "."

    def _refuse(self, row: Row, column: _Field, complaint: str) -> NoReturn:
        raise InvalidValueError(
            f"{self.sheet.title}, row {row.place}, column {column.name}: {complaint}"
        )

    def encode(self, rows: list[Row]) -> Array:
        columns = list(zip(*(row.cells for row in rows), strict=True))
        codes = np.empty((len(rows), len(self.fields)))
        for place, column in enumerate(self.fields):
            cells = columns[column.index]
            plain = None if column.is_text else read_plain_numbers(cells, self.mark)
            if plain is not None and np.abs(plain).max() <= LARGEST:
                codes[:, place] = plain
                continue
            # Each different cell is read once, at the first row that has it.
            firsts = dict(zip(reversed(cells), reversed(rows), strict=True))
            known = {cell: self._code(column, cell, firsts[cell]) for cell in dict.fromkeys(cells)}
            codes[:, place] = [known[cell] for cell in cells]
        complete = ~np.isnan(codes).any(1)
        self.dropped += len(rows) - int(complete.sum())
        return np.asarray(codes[complete])

    def _code(self, column: _Field, cell: str, row: Row) -> float:
        if not cell or (cell.lower() in GAPS and not column.is_declared):
            if self.options.drop_missing:
                return np.nan
            shown = f" ({cell})" if cell else ""
            advice = 'Fill it in, or leave such rows out with missing="drop".'
            self._refuse(row, column, f"the value is missing{shown}. {advice}")
        declare = f"If the column holds categories, say so: categories=[{column.name!r}]."
        if not column.is_text:
            if not abs(number := read_number(cell, self.mark)) <= LARGEST:
                fault = "is too large" if abs(number) > LARGEST else "is not a number"
                like = " like the others" if is_number(cell) and np.isnan(number) else ""
                advice = self._advice_on_stray(row) or declare
                self._refuse(row, column, f"{cell!r:.60} {fault}{like}. {advice}")
            return number
        twin = column.spellings.get(column_key(cell).rstrip("."), cell)
        if unicodedata.normalize("NFC", twin) == unicodedata.normalize("NFC", cell):
            cell = twin  # They look alike, and differ only in how an accent is stored.
        if cell not in column.codes and not column.is_declared:
            if is_number(cell) or _AMOUNT.fullmatch(column_key(cell)):
                fault = "is neither a plain number nor a category. Write a bare number"
                self._refuse(row, column, f"{cell!r:.60} {fault}, or ignore the column. {declare}")
            if (other := column.spellings.setdefault(column_key(cell).rstrip("."), cell)) != cell:
                fault = f"is spelled {other!r:.60} further up. Spell them alike"
                self._refuse(row, column, f"{cell!r:.60} {fault}. {declare}")
        if len(column.codes) == MOST_CATEGORIES and not (column.is_label or cell in column.codes):
            fault = f"it has more than {MOST_CATEGORIES:,} categories"
            self._refuse(row, column, f"{fault}. Leave it out: ignore=[{column.name!r}].")
        return column.codes.setdefault(cell, len(column.codes))

    def _advice_on_stray(self, row: Row) -> str:
        """A remedy to add to the error about a row that looks like no sample at all."""
        cells = [row.cells[column.index] for column in self.fields]
        numeric = sum(not column.is_text for column in self.fields)
        has_no_numbers = not any(map(is_number, cells)) and (numeric > 1 or not all(cells))
        if has_no_numbers or column_key(cells[0]).startswith(("total", "sum")):
            return (
                "If the row is a note, units or a total, delete it. If it is the header, name the "
                "label's column."
            )
        return ""

    def dataset(self, codes: Array, stream: bool | None) -> Dataset:
        if not len(codes):
            raise InvalidValueError(f"Every row of {self.sheet.title} has a missing value.")
        *features, label = self.fields
        for column in features:
            if len(column.codes) > max(FEW_CATEGORIES, len(codes) / 2) and not column.is_declared:
                raise InvalidValueError(
                    f"{self.sheet.title}, column {column.name}: nearly every row has another text, "
                    f"such as {next(iter(column.codes))!r:.60}, which is not a number. Leave it "
                    f"out with ignore=[{column.name!r}], or keep it with categories=."
                )
        ordered = [tuple(natural_order(column.codes)) for column in features]
        step = EncodeRow(tuple(column.name for column in features), tuple(ordered))
        renumbering = {
            place: np.argsort([column.codes[name] for name in ordered[place]])
            for place, column in enumerate(features)
            if column.codes
        }

        def read(rows: Array) -> Array:
            part = np.array(codes[rows, :-1])
            for place, numbers in renumbering.items():
                part[:, place] = numbers[part[:, place].astype(int)]
            return step.expand(part)

        values = np.array(codes[:, -1])
        if label.is_text:
            values = np.array(list(label.codes), object)[values.astype(int)]
        labels, classes = encode_labels(values, self.options.task)
        dataset = Dataset(settled(Streamed(len(codes), read), stream), labels)
        dataset.encoding = Encoding((step,), classes)
        if texts := [column.name for column in features if column.is_text]:
            self.notes.append(f"Read as categories: {', '.join(texts)}.")
        for column, own in zip(features, codes[:FEWEST_COUNTED].T, strict=False):
            if len(own) == FEWEST_COUNTED and not column.is_text and (np.diff(own) == 1).all():
                self.notes.append(f"{column.name} only counts the rows, so consider ignoring it.")
        if self.dropped:
            self.notes.append(f"Left out {self.dropped:,} row(s) with a missing value.")
        dataset.notes = tuple(self.notes)
        return dataset

"""A table's cells as codes. One that is not what its column holds is reported, never guessed."""

import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cellcraft.data.decimals import DecimalMark
from cellcraft.data.fields import MOST_CATEGORIES, BadCellError, Categories, Dates, Field, Numbers
from cellcraft.data.labels import encode_labels, listed, natural_order, notes_on_labels
from cellcraft.data.memory import spool, spooled_array
from cellcraft.data.numbers import is_crowded, is_number
from cellcraft.data.options import TableOptions, spelled
from cellcraft.data.roles import FEW_CATEGORIES, assign_roles, decided
from cellcraft.data.sheets import Exact, Nested, Row, Sheet
from cellcraft.data.texts import Texts, TextStore
from cellcraft_kernel.data.columns import Column, Streamed
from cellcraft_kernel.data.encoding import GAP_CATEGORY, EncodeRow, column_key
from cellcraft_kernel.data.gaps import median_rows, with_medians
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

CELLS_AT_A_TIME = 200_000
FEWEST_COUNTED = 20
_CODE = re.compile(r"0\d{2,}")
_DATE_NAME = re.compile(r"(?i:(.*[\W_])?(date|datum|fecha|datetime)([\W_].*)?)|.*[a-z]Date")
_SERIAL_DATES = 10_000, 60_000
"""A spreadsheet's numbers for the days of 1927 to 2064."""
_SHORT_YEAR = re.compile(r"\d\d?([-/.])(\d\d?|[A-Za-z]{3})\1\d\d( .*)?")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|average|mean):?")


class CodedTable(NamedTuple):
    step: EncodeRow
    inputs: list[Field]
    codes: Streamed
    """For each row and input: its number, days, category's index or text's number, or NaN."""
    texts: Column | None
    labels: Array | None
    classes: tuple[str, ...]
    label: str
    gaps: dict[str, int]
    """How many each input has, if it has any."""
    notes: list[str]
    read_with: dict[str, Any]


def code_table(sheet: Sheet, options: TableOptions) -> CodedTable:
    count = max(100, CELLS_AT_A_TIME // max(len(sheet.names), 1))
    rows = list(itertools.islice(sheet.rows, count))
    if not rows:
        raise InvalidValueError(f"{sheet.title} has no rows of data.")
    with spool() as file, closing(TextStore()) as store:
        reader = _Reader(sheet, options, rows, store, is_whole=len(rows) < count)
        while rows:
            file.write(reader.encode(rows).tobytes())
            rows = list(itertools.islice(sheet.rows, count))
        codes = spooled_array(file, np.float64).reshape(-1, len(reader.fields))
        return reader.table(codes)


def _columns(rows: list[Row]) -> list[Sequence[str]]:
    return list(zip(*(row.cells for row in rows), strict=True))


class _Reader:
    """The first rows decide what each column holds. Cells become codes, and a gap becomes NaN."""

    def __init__(
        self,
        sheet: Sheet,
        options: TableOptions,
        opening: list[Row],
        store: TextStore,
        is_whole: bool,
    ) -> None:
        self.sheet, self.options, self.notes = sheet, options, sheet.notes
        self.decimal, columns = DecimalMark(sheet, options), _columns(opening)
        inputs, label = assign_roles(sheet, options, columns, self.decimal, store)
        self.store = store
        self.fields, self.width = [*inputs, *filter(None, [label])], len(inputs)
        self.dropped, self.unnamed, self.gap_words = 0, set[int](), set[str]()
        self.gaps = np.zeros(self.width, int)
        self.has_fractions, self.is_rounded = np.zeros((2, self.width), bool)
        self.last = opening[-1]
        self.has_texts = any(isinstance(field, Texts) for field in inputs)
        numeric = (field for field in inputs if isinstance(field, Numbers) and not options.step)
        if coded := [f.name for f in numeric if any(map(_CODE.fullmatch, columns[f.index][:100]))]:
            self.notes.append(
                f"Read as numbers, despite their leading zeros: {listed(coded)}. For codes, use "
                f"{spelled('categories', coded[:1])}."
            )
        self.low, self.high = (np.full(self.width, np.nan) for _ in range(2))
        texts = {field: dict.fromkeys(columns[field.index]) for field in self._undeclared()}
        self._refuse_free_text(texts, len(opening) if is_whole else 2 * MOST_CATEGORIES)

    @property
    def inputs(self) -> list[Field]:
        return self.fields[: self.width]

    @property
    def label(self) -> Field | None:
        return self.fields[-1] if len(self.fields) > self.width else None

    def _undeclared(self) -> list[Categories]:
        return [f for f in self.inputs if isinstance(f, Categories) and not f.is_declared]

    def _refuse_free_text(self, texts: dict[Categories, dict[str, Any]], rows: int) -> None:
        if free := [f for f, own in texts.items() if len(own) > max(FEW_CATEGORIES, rows / 2)]:
            names, example = [field.name for field in free], max(texts[free[0]], key=bool)
            if _SHORT_YEAR.fullmatch(example):
                raise InvalidValueError(
                    f"{self.sheet.title}, column {names[0]}: {example!r:.60} seems a date, but its "
                    f"year needs four digits. Save it so, or leave {free[0].ignoring}."
                )
            as_text = f", or read it as text with {spelled('text', names[:1])}"
            raise InvalidValueError(
                f"{self.sheet.title}, column {listed(names)}: nearly every row has another text, "
                f"such as {example[:50] + '…' * bool(example[50:])!r}. Leave ids out with "
                f"{spelled('ignore', names)}{as_text * self.options.has_labels}. "
                f"{free[0].declaring}"
            )

    def encode(self, rows: list[Row]) -> Array:
        columns, self.last = _columns(rows), rows[-1]
        self.fields = [
            decided(f, columns[f.index], self.options, self.decimal) for f in self.fields
        ]
        self.unnamed |= {
            i for i, name in enumerate(self.sheet.names) if not name and any(columns[i])
        }
        numeric = [field.index for field in self.fields if isinstance(field, Numbers)]
        self.decimal.consider(cell for index in numeric for cell in columns[index])
        for index in numeric if self.decimal.mark == "," else ():
            columns[index] = [
                c.replace(".", ",") if type(c) is Exact else c for c in columns[index]
            ]
        codes = np.empty((len(rows), len(self.fields)))
        for place, field in enumerate(self.fields):
            cells = columns[field.index]
            if (plain := field.codes_at_once(cells)) is not None:
                codes[:, place] = plain
                continue
            # Each different cell is read once, at the first row that has it.
            firsts = dict(zip(reversed(cells), reversed(rows), strict=True))
            known = {cell: self._code(field, cell, firsts[cell]) for cell in dict.fromkeys(cells)}
            codes[:, place] = [known[cell] for cell in cells]
        needed = codes[:, self.width :] if self.options.missing == "fill" else codes
        codes = codes[~np.isnan(needed).any(1)]
        self.dropped += len(rows) - len(codes)
        inputs = codes[:, : self.width]
        self.gaps += np.isnan(inputs).sum(0)
        self.has_fractions |= (inputs > np.floor(inputs)).any(0)
        self.is_rounded |= (np.abs(inputs.astype(np.float32) - inputs) > 0).any(0)
        self.low = np.fmin(self.low, np.fmin.reduce(inputs, 0, initial=np.nan))
        self.high = np.fmax(self.high, np.fmax.reduce(inputs, 0, initial=np.nan))
        return codes

    def _code(self, field: Field, cell: str, row: Row) -> float:
        if isinstance(cell, Nested) and not (isinstance(field, Categories) and field.is_declared):
            fault = f"{cell:.60} is not one value. Give each a column, or leave {field.ignoring}."
            self._refuse(row, field, fault)
        if not field.is_gap(cell):
            try:
                return field.code(cell)
            except BadCellError as error:
                advice = self._advice_on_stray(row) or field.declaring * isinstance(field, Numbers)
                self._refuse(row, field, f"{error} {advice}".strip())
        if self.options.missing == "error":
            shown, drop = f" ({cell})" * bool(cell), spelled("missing", "drop")
            fill = f", or fill such gaps with {spelled('missing', 'fill')}" * (field != self.label)
            self._refuse(
                row, field, f"the value is missing{shown}. Leave such rows out with {drop}{fill}."
            )
        self.gap_words.add(cell)
        return np.nan

    def _refuse(self, row: Row, field: Field, complaint: str) -> NoReturn:
        if field is self.label and self.sheet.label is None and self.options.label is None:
            other = spelled("label", self.fields[0].name)
            complaint += f" This column was taken for the labels. Name another as with {other}."
        raise InvalidValueError(
            f"{self.sheet.title}, row {row.place}, column {field.name}: {complaint}"
        ) from None

    def _advice_on_stray(self, row: Row) -> str:
        """A remedy to add to the error about a row that looks like no sample at all."""
        cells = [row.cells[field.index] for field in self.fields]
        numeric = sum(isinstance(field, Numbers) for field in self.fields)
        has_no_numbers = not any(map(is_number, cells)) and numeric + (not all(cells)) > 1
        if has_no_numbers or column_key(cells[0]).startswith(("total", "sum")):
            return (
                "If the row is a note, units or a total, delete it. If it is the header, name the "
                "label's column."
            )
        return ""

    def table(self, codes: Array) -> CodedTable:
        if not len(codes):
            raise InvalidValueError(f"Every row of {self.sheet.title} has a missing value.")
        self._refuse_free_text({field: field.codes for field in self._undeclared()}, len(codes))
        inputs = codes[:, : self.width]
        step = self.options.step or self._step(inputs)
        if self.gaps.any() and not step.fills:
            raise InvalidValueError(
                f"{self.sheet.title} has gaps, and the training data has no medians to fill them "
                f"with. Read that with {spelled('missing', 'fill')} too."
            )
        renumbering = {
            place: np.argsort([field.codes[name] for name in natural_order(field.codes)])
            for place, field in enumerate(self.inputs)
            if isinstance(field, Categories)
        }

        def read(rows: Array) -> Array:
            part = np.array(inputs[rows])
            for place, numbers in renumbering.items():
                is_known = ~np.isnan(part[:, place])
                part[is_known, place] = numbers[part[is_known, place].astype(int)]
            return part

        labels, classes = self._labels(np.array(codes[:, -1])) if self.label else (None, ())
        texts: Column | None = None
        if self.has_texts:
            texts = self.store.column() if self.store.is_large else self.store.column()[:]
        gaps = {
            f.name: int(count) for f, count in zip(self.inputs, self.gaps, strict=True) if count
        }
        notes = [*self.notes, *self._notes_on_columns(step, inputs), *self._notes_on_gaps()]
        return CodedTable(
            step, self.inputs, Streamed(len(codes), read), texts, labels, classes,
            self.label.name if self.label else "", gaps, notes, self._read_with(),
        )  # fmt: skip

    def _step(self, codes: Array) -> EncodeRow:
        if empty := [self.inputs[place].name for place in np.flatnonzero(np.isnan(self.low))]:
            raise InvalidValueError(
                f"{self.sheet.title}, column {listed(empty)}: every value is missing. Leave that "
                f"out with {spelled('ignore', empty)}."
            )
        categories, cycles, orders = list[tuple[str, ...]](), list[int](), list[bool | None]()
        for field, gaps, has_times in zip(self.inputs, self.gaps, self.has_fractions, strict=True):
            own = natural_order(field.codes) if isinstance(field, Categories) else []
            categories.append(tuple(dict.fromkeys(own + [GAP_CATEGORY] * bool(own and gaps))))
            cycles.append(2 + int(has_times) if isinstance(field, Dates) else 0)
            orders.append(field.day_first if isinstance(field, Dates) else None)
        step = EncodeRow(tuple(field.name for field in self.inputs), tuple(categories))
        if any(cycles):
            step = replace(step, cycles=tuple(cycles), day_first=tuple(orders))
        if (is_lost := self.is_rounded & is_crowded(self.low, self.high)).any():
            step = replace(step, origins=tuple(np.where(is_lost, self.low, 0).tolist()))
        if self.options.missing != "fill":
            return step
        places = [own.index(GAP_CATEGORY) if GAP_CATEGORY in own else -1 for own in categories]
        fills = np.where(list(map(bool, categories)), places, self.low)
        step = replace(step, fills=tuple(fills.tolist()))
        return with_medians(step, codes[median_rows(*codes.shape)])

    def _labels(self, values: Array) -> tuple[Array, tuple[str, ...]]:
        if isinstance(self.label, Categories):
            values = np.array(list(self.label.codes), object)[values.astype(int)]
        labels, classes = encode_labels(values, self.options.task)
        self.notes += notes_on_labels(values, classes, self.options.task)
        return labels, classes

    def _is_feature(self, field: Field) -> bool:
        return field.name != self.options.time and not self.has_texts

    def _notes_on_columns(self, step: EncodeRow, codes: Array) -> list[str]:
        def named(chosen: Iterable[object]) -> str:
            # A series has notes of its own on its time, and beside text all becomes words.
            pairs = zip(self.inputs, chosen, strict=False)
            return listed(f.name for f, is_chosen in pairs if is_chosen and self._is_feature(f))

        steps = np.diff(codes[:FEWEST_COUNTED], axis=0)
        counts = (steps == 1).all(0) & [isinstance(field, Numbers) for field in self.inputs]
        are_serial = [
            isinstance(field, Numbers)
            and _DATE_NAME.fullmatch(field.name)
            and _SERIAL_DATES[0] <= low <= high <= _SERIAL_DATES[1]
            for field, low, high in zip(self.inputs, self.low, self.high, strict=False)
        ]
        notes = {
            "Read as plain numbers, though they may be a spreadsheet's dates: {}. For their place "
            "in the year and the week, give the cells a date's format.": named(are_serial),
            "Left out the unnamed column(s) number {}.": listed(
                i + 1 for i in sorted(self.unnamed)
            ),
            "Read as categories: {}.": named(step.categories),
            "Read as dates, with their place in the year, the week and any time of day: {}.": named(
                step.cycles
            ),
            "Counted from the smallest value, to keep their precision: {}.": named(step.origins),
            "These have too many digits to tell all apart: {}.": named(
                self.is_rounded & is_crowded(self.low, self.high, np.float64)
            ),
            "Whole numbers were rounded to float32's seven digits in: {}.": named(
                self.is_rounded & ~self.has_fractions & np.equal(step.origins or 0, 0)
            ),
            "The last row has {} in it. If it is a total, delete it.": listed(
                repr(cell) for cell in self.last.cells[:2] if _TOTAL.fullmatch(cell)
            ),
            "{} only counts the rows, so consider ignoring it.": named(
                counts & (len(codes) >= FEWEST_COUNTED) & self.options.has_labels
            ),
        }
        return [note.format(names) for note, names in notes.items() if names]

    def _notes_on_gaps(self) -> list[str]:
        notes = []
        if self.dropped:
            lacking = "label" if self.options.missing == "fill" else "value"
            notes.append(f"Left out {self.dropped:,} row(s) with a missing {lacking}.")
        if words := sorted(self.gap_words - {""}):
            notes.append(f"Taken as missing: {listed(map(repr, words))}.")
        return notes

    def _read_with(self) -> dict[str, Any]:
        options, earlier = self.options, self.options.earlier
        given = ("missing", "decimal", "encoding", "day_first")
        return {
            **{name: getattr(options, name) for name in given},
            **{n: [*getattr(options, n), *earlier.get(n, ())] for n in ("categories", "ignore")},
            "text": [field.name for field in self.inputs if isinstance(field, Texts)],
            "sheet": options.sheet or earlier.get("sheet"),
            "label": self.label and self.label.name,
            "columns": list(filter(None, self.sheet.names)),
            "header": self.sheet.has_header,
            "mark": self.decimal.settled,
        }

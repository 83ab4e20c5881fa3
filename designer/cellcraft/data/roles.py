"""Which of a table's columns are inputs, which is the label, and what each holds."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cellcraft.data.decimals import DecimalMark
from cellcraft.data.fields import (
    MOST_CATEGORIES,
    Categories,
    Dates,
    Field,
    KnownCategories,
    Numbers,
    is_amount,
    is_date,
    shown_order,
)  # fmt: skip
from cellcraft.data.labels import find_name, listed, usual_label
from cellcraft.data.numbers import is_number
from cellcraft.data.options import TableOptions
from cellcraft.data.sheets import Sheet
from cellcraft.data.texts import Texts, TextStore, mean_words
from cellcraft_kernel.data.encoding import GAPS, RowColumn, column_key
from cellcraft_kernel.errors import InvalidValueError

FEW_CATEGORIES = 12
"""Up to this many are always categories. More, and nearly all different, are names or texts."""
PROSE_WORDS, JUDGED_ROWS = 6, 500
"""Names and addresses have fewer words than that."""
_ID = re.compile(r"(.*[_ ])?id|index|idx|unnamed: 0")


class Roles(NamedTuple):
    inputs: list[Field]
    label: Field | None


class _Names:
    """Finds a column by its exact name, or else whatever its letter case, in constant time."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._places = {name: index for index, name in enumerate(names)}
        self._keys = {column_key(name): index for index, name in enumerate(names)}
        self._counts, self._key_counts = Counter(names), Counter(map(column_key, names))

    def __contains__(self, name: object) -> bool:
        return column_key(name) in self._keys

    def find(self, name: object) -> int:
        if self._counts[str(name)] == 1:
            return self._places[str(name)]
        if self._key_counts[column_key(name)] == 1:
            return self._keys[column_key(name)]
        return find_name(self._names, name, "column")


def assign_roles(
    sheet: Sheet,
    options: TableOptions,
    columns: Sequence[Sequence[str]],
    decimal: DecimalMark,
    store: TextStore,
) -> Roles:
    """Decide by the options and by `columns`, which are the cells of the first rows."""
    names, step = _Names(sheet.names), options.step

    def chosen(option: str) -> set[int]:
        earlier = [name for name in options.earlier.get(option, ()) if name in names]
        return set(map(names.find, [*getattr(options, option), *earlier]))

    ignored, declared = chosen("ignore"), chosen("categories")
    used = [names.find(name) for i, name in enumerate(sheet.names) if name and i not in ignored]
    if len(used) < 1 + options.has_labels and not step:
        kind = ", separated by commas, semicolons, tabs or spaces" * bool(sheet.delimiter)
        kind = " that are not ignored" if ignored else kind
        raise InvalidValueError(
            f"{sheet.title} needs at least two columns{kind}, but has only: "
            f"{listed(sheet.names[index] for index in used) or 'none'}."
        )
    known = [names.find(name) for name in step.names] if step else []
    texts = chosen("text") - ignored
    if options.text_step:
        texts = set(map(names.find, options.text_step.texts))
    is_open = options.has_labels and not step
    unsettled = [i for i in used if i not in declared and i not in texts] if is_open else []
    free = {i: words for i in unsettled if (words := _words_if_free(columns[i]))}
    prose = {index for index, words in free.items() if words >= PROSE_WORDS}
    label = None
    if options.has_labels:
        # Names or texts that all differ are no labels, unless there is nothing else.
        likely = [index for index in used if index not in texts and index not in free]
        label = _label(sheet, options, names, likely or used, set(known))
    texts = (texts | prose) - {label}
    if len(rest := [index for index in used if index != label]) == 1 and rest[0] in free:
        texts = set(rest)
    if texts and not step:
        ids = [i for i in rest if i not in texts | declared and _is_id(sheet.names[i], columns[i])]
        used = [index for index in used if index not in ids]
        if ids:
            shown = listed(sheet.names[index] for index in ids)
            sheet.notes.append(f"Left out what only numbers the texts: {shown}.")

    def field(index: int) -> Field:
        if index in texts:
            return Texts(index, sheet.names[index], store)
        blank = Categories(index, sheet.names[index], index in declared, is_label=index == label)
        return decided(blank, columns[index], options, decimal)

    def known_field(index: int, column: RowColumn) -> Field:
        if index in texts:
            return Texts(index, column.name, store)
        if column.categories:
            return KnownCategories(index, column.name, column.categories, sheet.notes)
        if not column.cycles:
            return Numbers(index, column.name, decimal)
        orders = (options.day_first, shown_order(columns[index]), column.day_first)
        return Dates(index, column.name, next((o for o in orders if o is not None), None))

    if step:
        inputs = list(map(known_field, known, step.columns))
        if extra := sorted(set(used) - {*known, label}):
            shown = listed(sheet.names[index] for index in extra)
            sheet.notes.append(f"Left out what the training data lacks: {shown}.")
    else:
        inputs = [field(index) for index in used if index != label]
    return Roles(inputs, None if label is None else field(label))


def _words_if_free(cells: Sequence[str]) -> float:
    """The mean number of words of a column whose cells are names or texts, and otherwise 0."""
    if all(map(is_number, cells[:3])):
        return 0
    filled = [cell for cell in cells if cell.lower() not in GAPS]
    different = list(dict.fromkeys(filled))
    some = different[:JUDGED_ROWS]
    if len(different) <= min(len(filled) / 2, MOST_CATEGORIES):
        return 0
    if 2 * sum(is_amount(cell) or is_date(cell) for cell in some[:9]) > len(some[:9]):
        return 0
    words = mean_words(some)
    are_sentences = words >= PROSE_WORDS / 2 and len(different) == len(filled) > 2
    return words if len(different) > FEW_CATEGORIES or are_sentences else 0


def _is_id(name: str, cells: Sequence[str]) -> bool:
    """Whether it is named as an id and has no repeats, or counts the rows."""
    if _ID.fullmatch(column_key(name)):
        return len(set(cells)) == len(cells)
    some = [int(cell) for cell in cells[:JUDGED_ROWS] if cell.isdecimal() and len(cell) < 19]
    return len(some) > FEW_CATEGORIES and all(b == a + 1 for a, b in itertools.pairwise(some))


def decided(
    field: Field, cells: Sequence[str], options: TableOptions, decimal: DecimalMark
) -> Field:
    """The kind of column that these cells show, if it has had nothing but gaps so far."""
    if not isinstance(field, Categories) or field.is_declared or field.codes:
        return field
    cells = [cell for cell in dict.fromkeys(cells) if cell.lower() not in GAPS]
    if not field.is_label and cells and is_date(cells[0]):
        order = shown_order(cells) if options.day_first is None else options.day_first
        return Dates(field.index, field.name, order)
    return Numbers(field.index, field.name, decimal) if any(map(is_number, cells)) else field


def _label(
    sheet: Sheet, options: TableOptions, names: _Names, used: list[int], known: set[int]
) -> int | None:
    if (given := sheet.label or options.label) is not None:
        return names.find(given)
    if (earlier := options.earlier.get("label")) is not None and earlier in names:
        return names.find(earlier)
    usual = usual_label([sheet.names[index] for index in used])
    # In a table of x, y and kind, y is a coordinate.
    is_named = usual is not None and column_key(sheet.names[used[usual]]) != "y"
    guesses = [used[usual]] if usual is not None and is_named else []
    others = [index for index in used if index not in known]
    guesses += others if len(others) == 1 and earlier is None else used[-1:]
    if (label := next((index for index in guesses if index not in known), None)) is None:
        sheet.notes.append("It has no labels.")
    else:
        sheet.notes.append(f'The labels are in "{sheet.names[label]}".')
    return label

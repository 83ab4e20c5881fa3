"""The first rows of a table as they stand in it, and the role that each column is given."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from cellcraft.data import Dataset
from cellcraft.data.files import existing
from cellcraft.data.options import TableOptions, listed_names, written_names
from cellcraft.data.records import is_frame, sheet_of_frame
from cellcraft.data.table_files import opened_table
from cellcraft_kernel.data.encoding import EncodeRow, column_key
from cellcraft_kernel.data.texts import RowAsText
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets.protocol.data import PreviewColumn

SHOWN_ROWS, SHOWN_COLUMNS, SHOWN_CHARACTERS = 8, 100, 80
_OF_SAMPLES = {"input": "", "category": "categories", "text": "text", "label": "label"}
_OF_SERIES = {"input": "", "category": "categories", "time": "time", "target": "label"}


def roles_for(chosen: Mapping[str, Any]) -> dict[str, str]:
    """The roles that a column can have, each with the setting that names such columns."""
    return (_OF_SERIES if chosen["read_as"] == "series" else _OF_SAMPLES) | {"ignore": "ignore"}


def first_rows(source: Any, chosen: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """Each column's name and first cells. Nothing if the source is no table that can be opened."""
    try:
        options = TableOptions.checked(
            "The Data tab", categories=(), ignore=(), missing="error", decimal=None, day_first=None,
            encoding=chosen["encoding"] or "utf-8-sig", header=chosen["header"],
            sheet=chosen["sheet"] or None, label=chosen["label"] or None,
        )  # fmt: skip
        is_held = is_frame(source)
        with (
            nullcontext(sheet_of_frame(source, None))
            if is_held
            else opened_table(existing(source), options) as sheet
        ):
            rows = list(itertools.islice(sheet.rows, SHOWN_ROWS))
    except CellcraftError:  # Reading the data itself reports it.
        return []
    return [
        (name, [row.cells[place][:SHOWN_CHARACTERS] for row in rows])
        for place, name in enumerate(sheet.names[:SHOWN_COLUMNS])
        if name
    ]


def described(
    columns: Iterable[tuple[str, list[str]]], chosen: Mapping[str, Any], data: Dataset | None
) -> list[PreviewColumn]:
    """The columns with their roles: as they were chosen, or else as the reader found them."""
    settings = roles_for(chosen)
    roles = {column_key(n): role for role, own in settings.items() for n in _named(chosen, own)}
    kinds: dict[str, str] = {}
    if data is not None:
        step = data.encoding.steps[0]
        row = step.row if isinstance(step, RowAsText) else step
        if isinstance(row, EncodeRow):
            kinds = {column.name: column.kind for column in row.columns}
        found = {"text": data.read_with.get("text", ()), "time": data.read_with.get("time", ())}
        found["target" if "target" in settings else "label"] = [data.encoding.label]
        roles |= {column_key(name): role for role, names in found.items() for name in names}
    shown = []
    for name, cells in columns:
        role = roles.get(column_key(name), "ignore" if kinds and name not in kinds else "input")
        kind = kinds.get(name, "") if role == "input" else ""
        shown.append(PreviewColumn(name=name, cells=cells, role=role, kind=kind))
    return shown


def _named(chosen: Mapping[str, Any], setting: str) -> list[str]:
    if not setting or not chosen[setting]:
        return []
    return [chosen[setting]] if setting == "label" else listed_names(chosen[setting])


def changes(chosen: Mapping[str, Any], column: str, role: str) -> dict[str, str | None]:
    """The settings that give a column this role, and no other."""
    settings, changed = roles_for(chosen), {}
    if role not in settings:
        raise InvalidValueError(f"A column can be: {', '.join(settings)}. It cannot be {role:.40}.")
    for setting in filter(None, settings.values()):
        names = [name for name in _named(chosen, setting) if column_key(name) != column_key(column)]
        names += [column] * (setting == settings[role])
        text = "".join(names[-1:]) if setting == "label" else written_names(names)
        changed[setting] = text or None
    return changed

"""A table's columns in the Data tab, and the form for a new sample in the Inside tab."""

from typing import TypedDict


class PreviewColumn(TypedDict):
    name: str
    cells: list[str]
    role: str
    kind: str
    """What an input was found to hold."""


class TablePreview(TypedDict):
    columns: list[PreviewColumn]
    roles: list[str]


class FormEntry(TypedDict):
    name: str
    text: str
    options: list[str]
    isLong: bool

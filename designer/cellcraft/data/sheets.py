"""A table's cells as text, whatever they were read from, with where each row stands."""

import datetime
import math
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft.data.options import spelled
from cellcraft_kernel.data.encoding import cell_text
from cellcraft_kernel.errors import FileError


class Exact(str):
    """A cell that was stored as a number, so that its point is a decimal point."""

    __slots__ = ()


class Nested(str):
    """A cell that holds a list or an object."""

    __slots__ = ()


class Row(NamedTuple):
    place: object
    """Its line in the file, or its entry in a DataFrame's index."""
    cells: list[str]


class Sheet(NamedTuple):
    title: str
    names: list[str]
    rows: Iterator[Row]
    notes: list[str]
    """Reading the rows may add to them."""
    delimiter: str = ""
    """Empty for a source that stores numbers as numbers."""
    has_header: bool | None = None
    """None for a source whose columns always have names."""
    label: str | None = None
    """The column that was added for labels that came apart from the table."""


def as_cell(value: Any) -> str:
    """A value of a DataFrame, a workbook or JSON as the text that a CSV file would hold."""
    if isinstance(value, str | bool | None | datetime.date):
        return cell_text(value)
    if isinstance(value, float | int | Real | Decimal):
        return "" if isinstance(value, float) and math.isnan(value) else Exact(cell_text(value))
    return Nested(value) if isinstance(value, list | dict | np.ndarray) else cell_text(value)


@contextmanager
def opened_text(path: Path, encoding: str) -> Iterator[Any]:
    """A text file. Faults while it is read are named after it."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            if "\0" in file.read(4096):
                raise UnicodeError
            file.seek(0)
            yield file
    except UnicodeError:
        raise FileError(
            f"{path.name} is not text in {encoding.removesuffix('-sig').upper()}. Save "
            f"it as UTF-8, or give its encoding, as with {spelled('encoding', 'cp1252')} or "
            f"{spelled('encoding', 'utf-16')}."
        ) from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None

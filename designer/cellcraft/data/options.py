"""The options that a table is read with, and how a message spells one."""

import csv
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice
from cellcraft_kernel.data.encoding import EncodeRow
from cellcraft_kernel.data.texts import RowAsText
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError

Speller = Callable[[str, Any], str]


class Default(str):
    """An argument's default, which the training data's option replaces, unlike the same text."""

    __slots__ = ()


REFUSE, UTF_8 = Default("error"), Default("utf-8-sig")
LISTS = ("categories", "ignore", "text", "time")
"""The readers' options that name several columns. As text, the names stand between commas."""
_CHOICES = {
    "task": Choice(None, "classification", "regression"),
    "missing": Choice("error", "drop", "fill"),
    "decimal": Choice(None, ".", ","),
}


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `cc.data.load` that concern a table."""

    categories: Sequence[str]
    ignore: Sequence[str]
    missing: str
    decimal: str | None
    encoding: str
    header: bool | None
    sheet: str | None
    day_first: bool | None
    label: Any = None
    task: str | None = None
    text: Sequence[str] = ()
    has_labels: bool = True
    """A series has none: all its columns are inputs."""
    time: str = ""
    """The column that orders a series."""
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """What the training data was read with. A name in it counts only where this table has it."""
    step: EncodeRow | None = None
    """The training data's columns, which these are to become."""
    text_step: RowAsText | None = None
    """The training data's columns, where some of them hold text."""

    @classmethod
    def checked(cls, caller: str, **given: Any) -> "TableOptions":
        for name in given.keys() & _CHOICES:
            if given[name] is not REFUSE:
                given[name] = Attribute(_CHOICES[name], "", name=name).parse(given[name], caller)
        for name in ("header", "day_first"):
            if not isinstance(given[name], bool | None):
                raise InvalidTypeError(f"`{name}` is True, False or None, not {given[name]!r:.60}.")
        if not isinstance(given["sheet"], str | None):
            raise InvalidTypeError(f"`sheet` is a sheet's name, not {given['sheet']!r:.60}.")
        for name in given.keys() & {"categories", "ignore", "text"}:
            given[name] = column_list(given[name])
        text_encoding(given["encoding"])
        return cls(**given)

    def like(self, earlier: Mapping[str, Any], first: object) -> "TableOptions":
        """These options, and the training data's wherever none was given.

        `first` is the first step of its Encoding.
        """
        text_step = first if isinstance(first, RowAsText) else None
        step = text_step.row if text_step else first if isinstance(first, EncodeRow) else None
        earlier = {"missing": "fill" if step and step.fills else "error", **earlier}
        taken = {
            name: earlier[name]
            for name in ("missing", "decimal", "encoding", "header", "day_first")
            if name in earlier and isinstance(getattr(self, name), Default | None)
        }
        return replace(self, earlier=earlier, step=step, text_step=text_step, **taken)


def column_list(names: Any) -> list[str]:
    if not isinstance(names, str | list | tuple | set):
        raise InvalidTypeError(f"Columns are given as a list of names, not as {names!r:.60}.")
    return [names] if isinstance(names, str) else list(names)


def text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        usual = spelled("encoding", "cp1252")
        raise InvalidValueError(f"There is no encoding {name!r:.60}. Try {usual}.") from None
    return name


def _as_argument(name: str, value: Any) -> str:
    return f"{name}={json.dumps(value) if isinstance(value, str) else repr(value)}"


_speller: ContextVar[Speller] = ContextVar("speller", default=_as_argument)


def spelled(name: str, value: Any) -> str:
    """An option with a value, in words that can follow "use" or "with" in a message."""
    return _speller.get()(name, value)


def can_take_like() -> bool:
    """Whether the reader of a message calls `load` from Python."""
    return _speller.get() is _as_argument


@contextmanager
def spelling(speller: Speller) -> Iterator[None]:
    """Have errors and notes name options in other words, such as a form's."""
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)


def written_names(names: list[str]) -> str:
    """Names as one text, which `listed_names` reads back."""
    quoted = ('"{}"'.format(n.replace('"', '""')) if "," in n or '"' in n else n for n in names)
    return ", ".join(quoted)


def listed_names(text: str) -> list[str]:
    """The names between commas. One that has a comma stands in quotation marks."""
    (names,) = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [name.strip() for name in names if name.strip()]

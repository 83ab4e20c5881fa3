"""The options that a table is read with, and how a message spells one."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from cellcraft_kernel.data.encoding import EncodeRow

Speller = Callable[[str, Any], str]


class Default(str):
    """An argument's default, which the training data's option replaces, unlike the same text."""

    __slots__ = ()


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `cc.data.load` that concern a table."""

    label: Any
    task: str | None
    categories: Sequence[str]
    ignore: Sequence[str]
    missing: str
    decimal: str | None
    encoding: str
    header: bool | None
    sheet: str | None
    day_first: bool | None
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """What the training data was read with. A name in it counts only where this table has it."""
    step: EncodeRow | None = None
    """The training data's columns, which these are to become."""

    def like(self, earlier: Mapping[str, Any], step: EncodeRow | None) -> "TableOptions":
        """These options, and the training data's wherever none was given."""
        earlier = {"missing": "fill" if step and step.fills else "error", **earlier}
        taken = {
            name: earlier[name]
            for name in ("missing", "decimal", "encoding", "header", "day_first")
            if name in earlier and isinstance(getattr(self, name), Default | None)
        }
        return replace(self, earlier=earlier, step=step, **taken)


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

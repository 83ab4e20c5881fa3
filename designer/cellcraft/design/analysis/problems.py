"""What users are told about a design: a problem, and the fixes that come with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from cellcraft.design.document.instances import NodeInfo, Signal


class Undoable(Protocol):
    def editing(self) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Fix:
    label: str
    """Says where it acts, and all that it changes."""
    _design: Undoable = field(repr=False, compare=False)
    _edit: Callable[[], object] = field(repr=False, compare=False)

    def apply(self) -> None:
        """Make the edit, as one step of undo."""
        with self._design.editing():
            self._edit()


class _OnDemand:
    """A field that takes fixes, or a function that is called for them when they are first read."""

    def __get__(self, problem: Any, owner: object = None) -> tuple[Fix, ...]:
        if problem is None:
            return ()
        if callable(held := vars(problem)["fixes"]):
            held = vars(problem)["fixes"] = tuple(held())
        return tuple(held)

    def __set__(self, problem: Any, fixes: Iterable[Fix] | Callable[[], Iterable[Fix]]) -> None:
        vars(problem)["fixes"] = fixes


@dataclass(frozen=True)
class Problem:
    node: str
    """The node's address, or nothing for the design as a whole."""
    message: str
    severity: Literal["error", "warning"] = "error"
    """An error keeps the network from running."""
    fixes: _OnDemand = _OnDemand()
    """Those that worked on a copy of the design. They are tried when this is first read."""
    node_id: str = ""

    def __str__(self) -> str:
        return self.message


def error_at(info: NodeInfo, message: str, fixes: Callable[[], Iterable[Fix]]) -> Problem:
    return Problem(info.address, message, "error", fixes, info.id)


def first_signal(info: NodeInfo) -> Signal | None:
    """The tensor at a node's first port."""
    lead = next(iter(info.inputs.get(info.ports[0].name, ())), None) if info.ports else None
    return lead if isinstance(lead, Signal) else None

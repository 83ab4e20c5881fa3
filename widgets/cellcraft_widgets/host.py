"""What depends on the program that runs the cells. `editor/host.ts` is the page's side."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import IPython


class Place(NamedTuple):
    cell: str
    ordinal: int
    """Among the designers that one run of the cell makes."""


class Host:
    """A plain Python process, which has no cells. A subclass says what a notebook adds."""

    def variables(self) -> Mapping[str, Any]:
        """What the notebook's cells have defined."""
        return {}

    def running_cell(self) -> tuple[str, object] | None:
        """The id of the cell that runs, and something that differs each time that it does."""
        return None

    def after_each_cell(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` whenever a cell has run, if the host tells. Returns how to stop."""
        return lambda: None


class IPythonHost(Host):
    """The kernel of JupyterLab, Notebook, Voilà, VS Code and Colab."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def variables(self) -> Mapping[str, Any]:
        return dict(self._shell.user_ns)

    def running_cell(self) -> tuple[str, object] | None:
        request = getattr(self._shell, "parent_header", None) or {}
        notes = request.get("metadata", {})
        cell = notes.get("cellId") or notes.get("colab", {}).get("cell_id")
        return (cell, request["header"]["msg_id"]) if cell else None

    def after_each_cell(self, callback: Callable[[], None]) -> Callable[[], None]:
        def call(_: object) -> None:
            callback()

        self._shell.events.register("post_run_cell", call)
        return lambda: self._shell.events.unregister("post_run_cell", call)


class MarimoHost(Host):
    def __init__(self, context: Any) -> None:
        self._context = context

    def variables(self) -> Mapping[str, Any]:
        return dict(self._context.globals)

    def running_cell(self) -> tuple[str, object] | None:
        run = self._context.execution_context
        return (run.cell_id, _Identity(run)) if run else None


class _Identity(NamedTuple):
    """Equal only for the very same object. Two runs of a marimo cell have equal fields."""

    of: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.of is self.of


def current() -> Host:
    """The host of the calling thread: marimo serves several notebooks, each on a thread."""
    marimo = sys.modules.get("marimo._runtime.context")
    if marimo and (context := marimo.safe_get_context()):
        return MarimoHost(context)
    shell = IPython.get_ipython()
    return Host() if shell is None else IPythonHost(shell)


class _Places:
    def __init__(self) -> None:
        self._run: object = None
        self._count = 0

    def __call__(self) -> Place | None:
        """Where the designer that is being made stands. It is the same when the cell runs again."""
        if (running := current().running_cell()) is None:
            return None
        self._count = self._count + 1 if running == self._run else 1
        self._run = running
        return Place(running[0], self._count)


next_place = _Places()

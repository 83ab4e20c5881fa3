"""What the notebook's kernel tells of its cells. Outside a notebook there are none."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import IPython

_designers_made: Counter[str] = Counter()
"""By the id of the request that ran a cell."""


class Place(NamedTuple):
    cell: str
    ordinal: int
    """Among the designers that one run of the cell makes."""


def _shell() -> Any:
    return IPython.get_ipython()


def next_place() -> Place | None:
    """Where the designer that is being made stands. It is the same when the cell runs again."""
    request = getattr(_shell(), "parent_header", None) or {}
    if not (cell := request.get("metadata", {}).get("cellId")):
        return None
    run = request["header"]["msg_id"]
    _designers_made[run] += 1
    return Place(cell, _designers_made[run])


def after_each_cell(callback: Callable[[], None]) -> Callable[[], None]:
    """Call `callback` whenever a cell has run. Returns how to stop."""
    if (shell := _shell()) is None:
        return lambda: None

    def call(_: object) -> None:
        callback()

    shell.events.register("post_run_cell", call)
    return lambda: shell.events.unregister("post_run_cell", call)

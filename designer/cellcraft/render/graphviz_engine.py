"""Running Graphviz, which pygraphviz's wheels hold, so that nobody installs `dot`."""

import os
import threading
from functools import cache

_lock = threading.Lock()
"""Graphviz keeps its state in globals."""


def _render(source: str, format: str) -> bytes:
    import pygraphviz

    graph = pygraphviz.AGraph(string=source)
    try:
        return bytes(graph.draw(format=format, prog="dot"))
    finally:
        graph.close()


@cache
def _load_fonts() -> None:
    """The wheel's fontconfig complains, once, of a newer system's files, in red under the cell."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        _render("digraph { text }", "svg")
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def run_dot(source: str, format: str) -> bytes:
    """Lay out DOT text, and return it in one of Graphviz's output formats, such as "svg"."""
    with _lock:
        _load_fonts()
        return _render(source, format)

"""Running Graphviz, which pygraphviz's wheels hold, so that nobody installs `dot`."""

import threading

_lock = threading.Lock()
"""Graphviz keeps its state in globals."""


def run_dot(source: str, format: str) -> bytes:
    """Lay out DOT text, and return it in one of Graphviz's output formats, such as "svg"."""
    import pygraphviz

    with _lock:
        graph = pygraphviz.AGraph(string=source)
        try:
            return bytes(graph.draw(format=format, prog="dot"))
        finally:
            graph.close()

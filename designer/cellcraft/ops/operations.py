"""All of `ops`, at the path that MindSpore code imports as `P`."""

from typing import Any

from cellcraft import ops


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(ops, name)

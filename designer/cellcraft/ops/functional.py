"""All of `ops`, at the path that MindSpore code imports as `F`."""

from typing import Any

from cellcraft import ops


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(ops, name)

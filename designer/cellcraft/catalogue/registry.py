"""Finding a node type by its name."""

import difflib
from collections.abc import Callable, Iterable

from cellcraft.catalogue.node_type import NodeType
from cellcraft_kernel.errors import InvalidValueError

NODE_TYPES: dict[str, NodeType] = {}
"""Filled as `cellcraft.ops` and `cellcraft.nn` are imported."""

DEFERRED: dict[str, Callable[[], object]] = {}
"""For a namespace such as "onnx", what declares its many types when one is first asked for."""


def register(node_type: NodeType) -> NodeType:
    if node_type.name in NODE_TYPES:
        raise InvalidValueError(f"There is already a node type named {node_type.name}.")
    NODE_TYPES[node_type.name] = node_type
    return node_type


def find(name: str) -> NodeType:
    if name not in NODE_TYPES:
        raise InvalidValueError(f"There is no node type {name!r}.{suggestion(name, NODE_TYPES)}")
    return NODE_TYPES[name]


def suggestion(wrong: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(wrong).lower(), by_lower_case, 1, likeness)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""

"""How a node type is declared and found."""

from cellcraft.catalogue.node_type import Attribute, Follows, NodeType, Port
from cellcraft.catalogue.observer import Observer, observer
from cellcraft.catalogue.registry import NODE_TYPES, find, register, suggestion

__all__ = [
    "NODE_TYPES", "Attribute", "Follows", "NodeType", "Observer", "Port", "find", "observer",
    "register", "suggestion",
]  # fmt: skip

"""What the exercises' starting designs are made with."""

from typing import Any

from cellcraft.api.design import Design


def chain(name: str, shape: tuple[int, ...], *nodes: tuple[str, str, dict[str, Any]]) -> Design:
    """A design of nodes in a row, each given as its type, its name and its attributes."""
    design = Design(name)
    design.set("x", shape=("N", *shape))
    for type_name, node_name, attributes in nodes:
        design.add(type_name, node_name, **attributes)
    return as_new(design)


def as_new(design: Design) -> Design:
    """The design without its history, so that undo does not show how it was made."""
    return Design.from_state(design.state)

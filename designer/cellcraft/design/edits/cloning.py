"""Putting copies of nodes into a block."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from cellcraft.design.document.names import free_name
from cellcraft.design.document.structure import Block, Fixed, Link, Node


def clone(
    source: Block,
    nodes: list[Node],
    target: Block,
    ids: Mapping[str, str],
    values: Callable[[Node], Mapping[str, Any]] = lambda node: node.attributes,
    relink: Callable[[Link], Link | None] | None = None,
) -> list[Node]:
    """Put copies of `nodes` and their contents at the top of `target`, and return the outermost.

    Unless `relink` says otherwise, wires among the nodes are kept and the others dropped.
    """

    def moved(given: Link | Fixed) -> Link | Fixed | None:
        if isinstance(given, Fixed):
            return given
        if relink:
            return relink(given)
        return given._replace(node=ids[given.node]) if given.node in ids else None

    for top in nodes:
        for node in [top, *source.walk(top.id)]:
            inputs = {port: tuple(filter(None, map(moved, ss))) for port, ss in node.inputs.items()}
            is_shared = node is top or source.is_scope(node.parent)
            name = free_name(target, node.name) if is_shared and node.name else node.name
            target.put(
                replace(
                    node,
                    id=ids[node.id],
                    name=name,
                    parent=None if node is top else ids[node.parent or ""],
                    attributes=values(node),
                    inputs={port: sources for port, sources in inputs.items() if sources},
                    reuses=(ids[node.reuses[0]], *node.reuses[1:]) if node.reuses else (),
                )
            )
    return [target.nodes[ids[node.id]] for node in nodes]

"""Text that knows which of its lines are about which node."""

from __future__ import annotations

from collections.abc import Mapping

from cellcraft.design.analysis.cells import Assembly
from cellcraft.design.document.instances import NodeInfo


class Listing(str):
    lines: Mapping[str, list[int]]
    """For each node's id, the numbers of its lines, from 0."""

    def __new__(cls, text: str, lines: Mapping[str, list[int]] | None = None) -> Listing:
        listing = super().__new__(cls, text)
        listing.lines = lines or {}
        return listing


def printed_tree(assembly: Assembly, root: NodeInfo) -> Listing:
    text = repr(assembly.cell)
    rows = text.split("\n")
    lines: dict[str, list[int]] = {}
    row = 0
    for info in root.walk()[1:]:
        if info.path and info.id in assembly.members and info.is_cell:
            start = f"{'  ' * len(info.path)}({info.path[-1]}): "
            row = next((i for i in range(row, len(rows)) if rows[i].startswith(start)), row)
            lines[info.id] = [row]
    operators = {f"({i.node.name}): {i.type}": i.id for i in root.walk() if i.is_operator}
    for number, line in enumerate(rows if operators else ()):
        if id := operators.get(line.strip().rpartition("<")[0]):
            lines[id] = [number]
    reuses = [info for info in root.walk() if info.reuses and info.reuses.id in lines]
    return Listing(text, lines | {info.id: lines[info.reuses.id] for info in reuses if info.reuses})

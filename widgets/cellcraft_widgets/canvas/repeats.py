"""Equal blocks in a row, which the canvas draws once, with their number."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Link
from cellcraft.design.editor import DesignEditor
from cellcraft_widgets.canvas.cards import CONTAINERS

FEWEST = 3


class Series(NamedTuple):
    """A node that is drawn, and the equal ones that it leads, with itself first."""

    members: Sequence[NodeInfo]
    is_folded: bool = False


class Repeats:
    def __init__(self, design: DesignEditor, unfolded: Collection[str]) -> None:
        """A series is drawn in full once any member but its first is among `unfolded`."""
        self._design, self._unfolded = design, unfolded
        self._troubled = {problem.node_id for problem in design.problems}
        self._described: dict[str, object] = {}
        self._found: dict[str, list[Series]] = {}

    def inside(self, container: NodeInfo) -> list[Series]:
        """One for each child that is drawn."""
        if container.id not in self._found:
            self._found[container.id] = list(self._series(container))
        return self._found[container.id]

    def _series(self, container: NodeInfo) -> Iterator[Series]:
        rows: list[list[NodeInfo]] = []
        for child in _drawn_children(container):
            if rows and self._continues(rows[-1][-1], child, container):
                rows[-1].append(child)
            else:
                rows.append([child])
        for first, *others in rows:
            is_long = 1 + len(others) >= FEWEST
            is_folded = is_long and not any(info.id in self._unfolded for info in others)
            yield Series([first, *others] if is_long else [first], is_folded)
            if not is_folded:
                yield from (Series([info]) for info in others)

    def _continues(self, before: NodeInfo, after: NodeInfo, container: NodeInfo) -> bool:
        if before.type != after.type:
            return False
        # Plain layers that someone has just put in a row stay as they were put.
        is_numbered = container.kind != "block" and not container.is_scope
        return (
            (before.kind in CONTAINERS or (is_numbered and bool(before.slots)))
            and self._description(before) == self._description(after)
            and (container.kind == "sequential" or self._are_chained(before, after))
        )

    def _description(self, info: NodeInfo) -> object:
        """Equal for nodes that compute alike on equal shapes, unless one has a problem to show."""
        if info.id not in self._described:
            inside = info.walk()
            is_sound = self._troubled.isdisjoint(node.id for node in inside)
            # Instances of one block are wired alike.
            wiring = None if info.kind == "block" else _wiring(inside)
            self._described[info.id] = (list(map(_looks, inside)), wiring) if is_sound else info.id
        return self._described[info.id]

    def _are_chained(self, before: NodeInfo, after: NodeInfo) -> bool:
        """Whether `before` feeds only `after`, which takes nothing else that `before` does not."""
        feeders, readers = self._neighbours
        # Wires end at a block's border, but reach into a list.
        first, second = (
            {info.id for info in (each.walk() if each.kind == "list" else [each])}
            for each in (before, after)
        )

        def beyond(table: dict[str, set[str]], ids: set[str]) -> set[str]:
            return {other for id in ids for other in table.get(id, ())} - ids

        onward = beyond(readers, first)
        is_only_reader = bool(onward) and onward <= second
        return is_only_reader and beyond(feeders, second) - first <= beyond(feeders, first)

    @cached_property
    def _neighbours(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        feeders, readers = defaultdict(set), defaultdict(set)
        for wire in self._design.wires:
            feeders[wire.target.id].add(wire.source.id)
            readers[wire.source.id].add(wire.target.id)
        return feeders, readers


def _drawn_children(container: NodeInfo) -> Iterator[NodeInfo]:
    for child in container.children:
        yield from child.children if _is_scattered(child) else (child,)


def _is_scattered(info: NodeInfo) -> bool:
    """Whether it is a scope of the calls of one layer, such as a ReLU that is used throughout.

    A frame around those would pull them out of the flow, so each is drawn where it is called.
    """
    if not info.is_scope or len({child.type for child in info.children}) != 1:
        return False
    ids = {child.node.id for child in info.children}
    sources = [s for child in info.children for each in child.node.inputs.values() for s in each]
    feeders = [source.node for source in sources if isinstance(source, Link)]
    has_weights = any(child.slots or child.children for child in info.children)
    return not has_weights and len(set(feeders)) == len(feeders) > 1 and ids.isdisjoint(feeders)


def _looks(info: NodeInfo) -> object:
    weights = [slot.desc for slot in info.slots.values()]
    return (
        info.type,
        info.resolved or info.attributes,
        weights,
        info.outputs,
        info.frozen,
        info.shares is None,
    )


def _wiring(nodes: list[NodeInfo]) -> list[object]:
    """Where each node's inputs come from, among these nodes. None stands for any other."""
    places = {(info.block.id, info.node.id): place for place, info in enumerate(nodes)}
    return [
        [
            (places.get((info.block.id, source.node)), source.output)
            for sources in info.node.inputs.values()
            for source in sources
            if isinstance(source, Link)
        ]
        for info in nodes[1:]
    ]

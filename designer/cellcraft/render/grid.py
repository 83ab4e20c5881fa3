"""A layout whose time grows in proportion to the graph, for graphs that `dot` would take long on.

Every node has a row. In each cluster, members and passing wires take columns, and share one where
their rows do not overlap. Wires go sideways only between rows, so none crosses a node.
Lengths are in points, and y grows downwards.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeAlias

Point: TypeAlias = tuple[float, float]
Link: TypeAlias = tuple["Box", "Box"]

GAP_ACROSS, GAP_DOWN, PADDING, HEADER = 14, 20, 6, 24
LABEL = 14
"""Room under each node for the label of the wire that leaves it."""


@dataclass(eq=False)
class Box:
    """A node, or with members a cluster. `arrange` gives it its place, and a cluster its size."""

    parent: Box | None = None
    members: list[Box] = field(default_factory=list)
    is_input: bool = False
    width: float = 0
    height: float = 0
    title_width: float = 0
    x: float = 0
    """Its centre."""
    top: float = 0
    first_row: int = 0
    last_row: int = 0

    def add(self) -> Box:
        self.members.append(Box(self))
        return self.members[-1]

    def walk(self) -> Iterator[Box]:
        """This box and all inside it, parents first."""
        pending = [self]
        while pending:
            yield (box := pending.pop())
            pending += box.members[::-1]

    def lineage(self) -> list[Box]:
        """From the outermost box to this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


def assign_rows(nodes: Sequence[Box], links: Sequence[Link]) -> None:
    """Put each node under all that feed it. A loop is cut at its first node."""
    targets: dict[Box, list[Box]] = defaultdict(list)
    waiting = dict.fromkeys(nodes, 0)
    for source, target in links:
        targets[source].append(target)
        waiting[target] += 1
    order: list[Box] = []
    fed = {node for node in nodes if node.is_input}
    for start in sorted(nodes, key=lambda node: waiting[node] > 0):
        ready = [start] if start in waiting else []
        while ready:
            order.append(node := ready.pop())
            del waiting[node]
            targets[node] = [target for target in targets[node] if target in waiting]
            for target in targets[node]:
                target.first_row = max(target.first_row, node.first_row + 1)
                fed.update([target] if node in fed else [])
                waiting[target] -= 1
                ready += [] if waiting[target] else [target]
    for node in reversed(order):
        if node not in fed and targets[node]:  # A constant stands just above its first use.
            node.first_row = min(target.first_row for target in targets[node]) - 1
        node.last_row = node.first_row


def arrange(root: Box, links: Sequence[Link]) -> list[list[Point]]:
    """Place boxes whose nodes have rows and sizes. Returns the corners of each link's wire."""
    nodes = [box for box in root.walk() if not box.members]
    feeders: dict[Box, Box] = {}
    lanes: dict[Link, Box] = {}
    passed = [_connect(link, feeders, lanes) for link in links]
    clusters = [box for box in root.walk() if box.members]
    for cluster in reversed(clusters):
        _fill_columns(cluster, feeders)
    for cluster in clusters:
        for member in cluster.members:
            member.x += cluster.x
    tops, bottoms = _stack_rows(nodes, clusters)

    def corners(source: Box, target: Box, lane: Box | None) -> list[Point]:
        under, over = bottoms[source.first_row], tops[target.first_row]
        between = [(lane.x, under + GAP_DOWN), (lane.x, over - GAP_DOWN)] if lane else []
        start, end = (source.x, source.top + source.height), (target.x, target.top)
        return [start, (source.x, under), *between, (target.x, over), end]

    return [corners(*link, lane) for link, lane in zip(links, passed, strict=True)]


def _connect(link: Link, feeders: dict[Box, Box], lanes: dict[Link, Box]) -> Box | None:
    """Note which box follows which. A wire that passes rows gets a lane, one for each source."""
    source, target = link
    pairs = zip(source.lineage(), target.lineage(), strict=False)
    sender, receiver = next((one, other) for one, other in pairs if one is not other)
    assert sender.parent is not None
    first, last = source.first_row + 1, target.first_row - 1
    if first == last + 1:
        feeders.setdefault(receiver, sender)
        return None
    if first > last:  # It closes a loop.
        first, last = target.first_row, source.first_row
    if (lane := lanes.get((source, sender))) is None:
        lane = lanes[source, sender] = sender.parent.add()
        lane.first_row, lane.last_row = first, last
    lane.first_row, lane.last_row = min(lane.first_row, first), max(lane.last_row, last)
    return lane


def _fill_columns(cluster: Box, feeders: dict[Box, Box]) -> None:
    """Size a cluster, and centre its members in columns: under their feeders, where possible."""
    columns: dict[Box | None, int] = {}
    widths: list[float] = []
    taken: list[tuple[int, int]] = []
    free: set[int] = set()
    freed: list[int] = []
    for member in sorted(cluster.members, key=lambda m: (m.first_row, m not in feeders)):
        while taken and taken[0][0] < member.first_row:
            free.add(column := heapq.heappop(taken)[1])
            heapq.heappush(freed, column)
        column = columns.get(feeders.get(member), -1)
        while column not in free and freed:
            column = heapq.heappop(freed)
        if column not in free:
            column = len(widths)
            widths.append(0)
        free.discard(column)
        heapq.heappush(taken, (member.last_row, column))
        columns[member], widths[column] = column, max(widths[column], member.width)
    lefts = list(accumulate((width + GAP_ACROSS for width in widths), initial=0.0))
    whole = lefts[-1] - GAP_ACROSS
    for member in cluster.members:
        member.x = lefts[columns[member]] + (widths[columns[member]] - whole) / 2
    cluster.width = max(cluster.title_width, whole + 2 * PADDING)
    cluster.first_row = min(member.first_row for member in cluster.members)
    cluster.last_row = max(member.last_row for member in cluster.members)


def _stack_rows(nodes: Sequence[Box], clusters: Sequence[Box]) -> tuple[list[float], list[float]]:
    """Set each box's top. Returns where rows start and end, with their clusters' borders."""
    count = clusters[0].last_row + 1
    heights, headers, footers = [0.0] * count, [0.0] * count, [0.0] * count
    for node in nodes:
        heights[node.first_row] = max(heights[node.first_row], node.height + LABEL)
    above: dict[Box, float] = defaultdict(float)
    below: dict[Box, float] = defaultdict(float)
    for box in reversed(clusters[1:]):
        first, last = box.first_row, box.last_row
        above[box] = HEADER + max(above[m] for m in box.members if m.first_row == first)
        below[box] = PADDING + max(below[m] for m in box.members if m.last_row == last)
        headers[first], footers[last] = (
            max(headers[first], above[box]),
            max(footers[last], below[box]),
        )
    spans = [sum(parts) + GAP_DOWN for parts in zip(headers, heights, footers, strict=True)]
    tops = list(accumulate(spans, initial=0.0))
    for node in nodes:
        row = node.first_row
        node.top = tops[row] + headers[row] + (heights[row] - LABEL - node.height) / 2
    for box in clusters:
        first, last = box.first_row, box.last_row
        box.top = tops[first] + headers[first] - above[box]
        box.height = tops[last] + headers[last] + heights[last] + below[box] - box.top
    return tops, [top - GAP_DOWN for top in tops[1:]]

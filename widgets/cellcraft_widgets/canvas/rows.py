"""Arranging a graph in rows, steadily and in linear time.

The graph is cut wherever all that flows passes through one node, and Graphviz lays out each piece
alone. So an edit can rearrange only its own piece, and pieces that look alike are laid out once.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias

from cellcraft.render.graphviz_engine import run_graphviz

Link: TypeAlias = tuple[int, int]
Row: TypeAlias = list[tuple[int, float]]
"""Items, each with the x of its centre."""

LONGEST_LINK = 64
"""A wire that passes more nodes than this is drawn around them, and moves none of them."""
LARGEST_PIECE = 200
POINTS_PER_INCH = 72
GAP_ACROSS = 36
FRAME_MARGIN = 36


class Item(NamedTuple):
    width: float
    frames: tuple[str, ...] = ()
    """The frames around it, outermost first. Nothing else is placed inside a frame."""
    is_entry: bool = False
    """Entries stand side by side in the first row."""


class Rows(NamedTuple):
    rows: list[Row]
    lanes: int
    """The most wires that pass by the nodes of one piece."""


def arrange_rows(items: Sequence[Item], links: Sequence[Link]) -> Rows:
    order = sorted(_flow_order(len(items), links), key=lambda index: not items[index].is_entry)
    rank = dict(zip(order, range(len(order)), strict=True))
    sources: list[list[int]] = [[] for _ in order]
    for source, target in dict.fromkeys(links):
        if 0 < rank[target] - rank[source] <= LONGEST_LINK:
            sources[rank[target]].append(rank[source])
    ordered = [items[index] for index in order]

    rows: list[Row] = []
    lanes, axis = 0, 0.0
    for start, stop in _pieces(ordered, sources):
        if stop - start == 1:
            axis = axis if sources[start] else 0.0
            rows.append([(order[start], axis)])
            continue
        # In a piece, 0 is the node above it, from which everything in it flows.
        local = tuple(
            (max(0, source - start + 1), target - start + 1)
            for target in range(start, stop)
            for source in sources[target]
        )
        piece = _lay_out(_anonymous(ordered[start:stop]), local)
        rows += [[(order[start + i - 1], axis + x) for i, x in row] for row in piece.rows]
        axis += next(x for row in piece.rows for i, x in row if i == stop - start)
        lanes = max(lanes, piece.lanes)
    return Rows(rows, lanes)


def _flow_order(count: int, links: Sequence[Link]) -> list[int]:
    """Sources before their readers, dead ends at once, and otherwise the order given."""
    readers: list[list[int]] = [[] for _ in range(count)]
    for source, target in links:
        readers[source].append(target)
    leads_on = [bool(each) for each in readers]
    order = _sorted(readers, leads_on)
    if leads_on.count(False) < 2:
        return order
    # A branch of any length is a dead end unless it leads to the end of the longest path.
    depth = [0] * count
    for source in order:
        for reader in readers[source]:
            depth[reader] = max(depth[reader], depth[source] + 1)
    end = max(reversed(order), key=depth.__getitem__)
    on_trunk = [False] * count
    for index in reversed(order):
        on_trunk[index] = index == end or any(on_trunk[reader] for reader in readers[index])
    return _sorted(readers, on_trunk)


def _sorted(readers: list[list[int]], can_wait: list[bool]) -> list[int]:
    count = len(readers)
    waiting = [0] * count
    for reader in chain.from_iterable(readers):
        waiting[reader] += 1
    ready = [(True, index) for index in range(count) if not waiting[index]]
    placed: dict[int, None] = {}
    unplaced = (index for index in range(count) if index not in placed)
    while len(placed) < count:
        # Wires can leave a collapsed CellList and come back, so there may be a cycle to break.
        index = heapq.heappop(ready)[1] if ready else next(unplaced)
        placed[index] = None
        for reader in readers[index]:
            waiting[reader] -= 1
            if not waiting[reader] and reader not in placed:
                heapq.heappush(ready, (can_wait[reader], reader))
    return list(placed)


def _pieces(items: list[Item], sources: list[list[int]]) -> Iterator[tuple[int, int]]:
    reach = list(range(len(items)))
    members: dict[str, list[int]] = {}
    for target, item in enumerate(items):
        for source in sources[target]:
            reach[source] = target
        for frame in item.frames:
            members.setdefault(frame, []).append(target)
    # Other nodes run between the members of such a frame, and must be kept beside it.
    interleaved: dict[int, int] = {}
    for inside in members.values():
        if inside[-1] - inside[0] >= len(inside):
            interleaved[inside[0]] = max(inside[-1], interleaved.get(inside[0], 0))
    entries = sum(item.is_entry for item in items)
    start, furthest = 0, entries if entries > 1 else 0
    for index in range(len(items)):
        furthest = max(furthest, interleaved.get(index, 0))
        if furthest <= index or index + 1 - start == LARGEST_PIECE or index + 1 == len(items):
            yield start, index + 1
            start = index + 1
        furthest = max(furthest, reach[index])


def _anonymous(items: list[Item]) -> tuple[Item, ...]:
    """Number the frames, so that no user's text reaches Graphviz and equal pieces are equal."""
    names: dict[str, str] = {}
    return tuple(
        item._replace(frames=tuple(names.setdefault(f, str(len(names))) for f in item.frames))
        if item.frames
        else item
        for item in items
    )


@lru_cache(maxsize=4096)
def _lay_out(items: tuple[Item, ...], links: tuple[Link, ...]) -> Rows:
    """The links into one item are in the order of its ports."""
    last, neighbours = len(items), [(a[0], b[0]) for a, b in pairwise(links) if a[1] == b[1]]
    fed = {target for _, target in links}
    links = tuple(
        sorted({*links, *((0, index) for index in range(1, last + 1) if index not in fed)})
    )
    # Heights are measured from the last item, where the flow goes on, so no dead end is the trunk.
    depth, height = [0] * (last + 1), [-math.inf] * last + [0]
    for source, target in links:
        depth[target] = max(depth[target], depth[source] + 1)
    for source, target in reversed(links):
        height[source] = max(height[source], height[target] + 1)

    lines = [
        "newrank=true",  # Otherwise each cluster is ranked alone, and wires run upwards.
        f"nodesep={GAP_ACROSS / POINTS_PER_INCH}",
        'node[shape=box fixedsize=true label=""]',
        "0",
    ]
    for index, item in enumerate(items, 1):
        opening = "".join(
            f"subgraph cluster{frame}{{margin={FRAME_MARGIN};" for frame in item.frames
        )
        closing = "}" * len(item.frames)
        lines.append(f"{opening}{index}[width={item.width / POINTS_PER_INCH}]{closing}")
    entries = [str(index) for index, item in enumerate(items, 1) if item.is_entry]
    lines += [f"{{rank=same;{'->'.join(entries)}}}"] * (len(entries) > 1)
    # A skip connection needs only a lane at the side, which the browser finds.
    short = [link for link in links if depth[link[1]] - depth[link[0]] == 1]
    followed = {source for source, target in short if target in fed}
    kept = short + [link for link in links if link[0] not in followed and link not in short]
    wired = [link for link in kept if link[1] in fed]
    leaving, entering = Counter(link[0] for link in wired), Counter(link[1] for link in wired)
    lines += [f"0->{index}[weight=0]" for index in range(1, last + 1) if index not in fed]
    for source, target in wired:
        on_trunk = depth[source] + 1 + height[target] == height[0]
        # The heavier a link, the straighter and shorter: a branch begins high, and stays in line.
        weight = 1 if entering[target] > 1 else 2 if leaving[source] > 1 else 12
        lines.append(f"{source}->{target}[weight={weight + 6 * on_trunk}]")

    centres = {}
    for line in run_graphviz(f"digraph{{{';'.join(lines)}}}", "plain").decode().splitlines():
        kind, *fields = line.split()
        if kind == "node":
            centres[int(fields[0])] = round(float(fields[1]) * POINTS_PER_INCH), -float(fields[2])
    # Graphviz knows nothing of ports, so the mirror image may cross fewer wires.
    crossed = sum(centres[left][0] > centres[right][0] for left, right in neighbours)
    side = -1 if 2 * crossed > len(neighbours) else 1
    axis = centres.pop(0)[0]
    if not leaving[0]:
        axis = centres[last][0]
    levels: dict[float, Row] = {}
    for index, (x, y) in centres.items():
        levels.setdefault(y, []).append((index, side * (x - axis)))
    rows = [levels[y] for y in sorted(levels)]
    if rows[-1][0][0] == last and len(rows[-1]) == 1 and not any(item.frames for item in items):
        rows[-1] = [(last, 0)]  # Branches join under where they parted.
    return Rows(rows, len(links) - len(kept))

"""Boxes for nested tiles. Each container is laid out alone, around its own upright axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from cellcraft_widgets.canvas.rows import GAP_ACROSS, Item, Link, Row, arrange_rows
from cellcraft_widgets.protocol.drawing import Box

Point: TypeAlias = tuple[float, float]

GAP_DOWN = 32
TURN = 7
"""More room above a row for each wire that has to turn there, beside the one that is labelled."""
MOST_TURNS = 5
WIDEST_COLUMN = 360
HEADER = 34
PADDING = 14
FOOTER = 26
"""Under the last member of a frame: room for the shape on the wire that leaves it."""
LANE = 20
MOST_LANES = 4
BAND = 256


@dataclass(slots=True)
class Tile:
    id: str
    width: float
    height: float
    pin: Point | None = None
    """Where the user put its top centre, from the origin of the container around it."""
    children: list["Tile"] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)
    is_frame: bool = False
    """Whether wires cross its border, so that its children are laid out with its neighbours."""
    is_entry: bool = False
    stretches: bool = False
    """Whether it may be made as wide as the others of its column."""
    x: float = 0
    """Once arranged, its top centre, measured as `pin` is."""
    y: float = 0
    axis: float = 0
    """How far right of its centre the origin of its children is."""


@dataclass
class Layout:
    boxes: dict[str, Box] = field(default_factory=dict)
    origins: dict[str, Point] = field(default_factory=dict)
    """For each tile, the point from which its pin is measured."""
    insides: dict[str, Point] = field(default_factory=dict)
    """For each tile, the point from which the pins inside it are measured."""


def lay_out(root: Tile) -> Layout:
    """Lay out what is inside `root`, whose own origin is (0, 0)."""
    _arrange(root, bounded=False)
    layout = Layout()
    pending = [(child, (0.0, 0.0)) for child in root.children]
    for tile, origin in pending:
        x, y = origin[0] + tile.x, origin[1] + tile.y
        layout.boxes[tile.id] = (x - tile.width / 2, y, tile.width, tile.height)
        layout.origins[tile.id] = origin
        inner = layout.insides[tile.id] = origin if tile.is_frame else (x + tile.axis, y + HEADER)
        pending += [(child, inner) for child in tile.children]
    return layout


def _unframed(
    tiles: Sequence[Tile], frames: tuple[str, ...]
) -> Iterator[tuple[Tile, tuple[str, ...]]]:
    for tile in tiles:
        if tile.is_frame:
            yield from _unframed(tile.children, (*frames, tile.id))
        else:
            yield tile, frames


def _arrange(container: Tile, bounded: bool = True) -> None:
    linked = {id for link in container.links for id in link}
    tiles, items = [], []
    for tile, frames in _unframed(container.children, ()):
        if tile.children:
            _arrange(tile)
        # A wired tile that was dragged away keeps its row, so that nothing else moves.
        if tile.pin is None or tile.id in linked:
            tiles.append(tile)
            items.append(Item(tile.width, frames, tile.is_entry))
    index = {tile.id: position for position, tile in enumerate(tiles)}
    links = [(index[a], index[b]) for a, b in container.links]
    rows, lanes = arrange_rows(items, links)

    _align_column(tiles, items, rows)
    _stack(tiles, items, rows, links)
    row_of = {position: number for number, row in enumerate(rows) for position, _ in row}
    passed = {f for a, b in links if row_of[b] > row_of[a] + 1 for f in items[b].frames[-1:]}
    for tile in container.children:
        if tile.is_frame:
            _wrap(tile, passed)
    if bounded and tiles:
        left, right = _extent([*tiles, *(each for each in container.children if each.is_frame)])
        container.axis = -round((left + right) / 2)
    _apply_pins(container.children, bounded)
    if bounded:
        reach = max(abs(container.axis + tile.x) + tile.width / 2 for tile in container.children)
        side = PADDING + LANE * min(lanes, MOST_LANES)
        container.width = max(container.width, 2 * (reach + side))
        container.height = HEADER + max(t.y + t.height for t in container.children) + PADDING


def _align_column(tiles: list[Tile], items: list[Item], rows: list[Row]) -> None:
    """Give one width to the tiles that are alone on the axis, unless a frame would meet others."""
    alone = [row[0][0] for row in rows if len(row) == 1 and row[0][1] == 0]
    if len(alone) < len(rows) and any(item.frames for item in items):
        return
    column = [tiles[i] for i in alone if tiles[i].stretches and not tiles[i].children]
    width = min(WIDEST_COLUMN, max((tile.width for tile in column), default=0))
    for tile in column:
        tile.width = max(tile.width, width) if tile.pin is None else tile.width


def _stack(tiles: list[Tile], items: list[Item], rows: list[Row], links: list[Link]) -> None:
    """Put each tile as high as its sources and the tiles above it allow.

    So a branch goes on beside a tall neighbour. Nothing rises past the top or bottom of a frame.
    """
    spans: dict[str, list[int]] = {}
    for number, row in enumerate(rows):
        for position, _ in row:
            for frame in items[position].frames:
                spans.setdefault(frame, [number, number])[1] = number
    sources: dict[int, list[str]] = {}
    for source, target in links:
        sources.setdefault(target, []).append(tiles[source].id)
    turns = _turns(rows, links)
    above: list[Tile] = []
    floor = 0.0
    for number, row in enumerate(rows):
        around = [items[position].frames for position, _ in row] if spans else ()
        opening = closing = 0
        for frames in around:
            opening = max(opening, sum(spans[frame][0] == number for frame in frames))
            closing = max(closing, sum(spans[frame][1] == number for frame in frames))
        if opening:
            floor = max([floor, *map(_below, above)]) + HEADER * opening
        placed = []
        for position, x in row:
            tile, feeding, top = tiles[position], sources.get(position, ()), floor
            for other in above:
                is_over = abs(other.x - x) < (other.width + tile.width) / 2 + LANE
                if is_over or other.id in feeding:
                    top = max(top, _below(other))
            tile.x, tile.y = x, top + TURN * turns.get(number, 0)
            placed.append(tile)
        heights = sorted([tile.y for tile in placed])
        for position, _ in row:
            if position not in sources:  # A constant has nothing to follow but its neighbours.
                tiles[position].y = heights[-1]
        floor = heights[0]
        above = [tile for tile in above if _below(tile) > floor] + placed
        if closing:
            floor = max(map(_below, above)) + FOOTER * closing


def _below(tile: Tile) -> float:
    return tile.y + tile.height + GAP_DOWN


def _extent(tiles: list[Tile]) -> tuple[float, float]:
    return min(t.x - t.width / 2 for t in tiles), max(t.x + t.width / 2 for t in tiles)


def _turns(rows: list[Row], links: list[Link]) -> dict[int, int]:
    """For each row, how many heights the wires that turn in the gap above it need."""
    places = {item: (number, x) for number, row in enumerate(rows) for item, x in row}
    bent: dict[int, set[int]] = {}
    for source, target in links:
        (above, start), (below, end) = places[source], places[target]
        if start != end or below != above + 1:
            bent.setdefault(below, set()).add(source)
        if below > above + 1:
            bent.setdefault(above + 1, set()).add(source)
    return {row: min(MOST_TURNS, 1 + len(sources)) for row, sources in bent.items()}


def _wrap(frame: Tile, passed: set[str]) -> None:
    """Fit a frame around its children. One of those that are `passed` has a lane at each side."""
    for tile in frame.children:
        if tile.is_frame:
            _wrap(tile, passed)
    left, right = _extent(frame.children)
    side = PADDING + LANE * (frame.id in passed)
    frame.x, frame.width = (left + right) / 2, right - left + 2 * side
    frame.y = min(tile.y for tile in frame.children) - HEADER
    frame.height = max(tile.y + tile.height for tile in frame.children) + FOOTER - frame.y


def _shift(tile: Tile, across: float, down: float) -> None:
    tile.x, tile.y = tile.x + across, tile.y + down
    for child in tile.children if tile.is_frame else ():
        _shift(child, across, down)


def _bands(tile: Tile) -> range:
    return range(int(tile.y // BAND), int((tile.y + tile.height) // BAND) + 1)


def _apply_pins(tiles: list[Tile], bounded: bool) -> None:
    """Put pinned tiles where they were put, and move others out of their way."""
    taken: dict[int, list[Tile]] = {}

    def occupy(tile: Tile) -> None:
        for band in _bands(tile):
            taken.setdefault(band, []).append(tile)

    def obstacle(tile: Tile) -> Tile | None:
        for other in (other for band in _bands(tile) for other in taken.get(band, ())):
            level = other.y < tile.y + tile.height and tile.y < other.y + other.height
            if level and abs(other.x - tile.x) < (other.width + tile.width) / 2:
                return other
        return None

    for tile in tiles:
        if tile.pin is not None:
            x, y = tile.pin
            _shift(tile, x - tile.x, (max(0, y) if bounded else y) - tile.y)
            occupy(tile)
    free = [(tile, obstacle(tile)) for tile in tiles if tile.pin is None] if taken else []
    for tile, other in sorted(free, key=lambda pair: pair[1] is not None):
        side = 1 if other is None or tile.x >= other.x else -1
        while other:
            clear = other.x + side * ((other.width + tile.width) / 2 + GAP_ACROSS)
            _shift(tile, clear - tile.x, 0)
            other = obstacle(tile)
        occupy(tile)

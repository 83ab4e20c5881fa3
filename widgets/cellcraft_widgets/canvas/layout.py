"""Boxes for nested tiles. Each container is laid out alone, around its own upright axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from cellcraft_widgets.canvas.rows import GAP_ACROSS, Item, arrange_rows
from cellcraft_widgets.protocol.drawing import Box

Point: TypeAlias = tuple[float, float]

GAP_DOWN = 32
HEADER = 34
PADDING = 14
FOOTER = 26
"""Under the last member of a frame: room for the shape on the wire that leaves it."""
LANE = 18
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
    x: float = 0
    """Once arranged, its top centre, measured as `pin` is."""
    y: float = 0


@dataclass
class Layout:
    boxes: dict[str, Box] = field(default_factory=dict)
    origins: dict[str, Point] = field(default_factory=dict)
    """For each tile, the point from which its pin is measured."""


def lay_out(root: Tile) -> Layout:
    """Lay out what is inside `root`, whose own origin is (0, 0)."""
    _arrange(root, bounded=False)
    layout = Layout()
    pending = [(child, (0.0, 0.0)) for child in root.children]
    for tile, origin in pending:
        x, y = origin[0] + tile.x, origin[1] + tile.y
        layout.boxes[tile.id] = (x - tile.width / 2, y, tile.width, tile.height)
        layout.origins[tile.id] = origin
        if tile.children:
            inner = origin if tile.is_frame else (x, y + HEADER)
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
            items.append(Item(tile.width, frames))
    index = {tile.id: position for position, tile in enumerate(tiles)}
    rows, lanes = arrange_rows(items, [(index[a], index[b]) for a, b in container.links])

    spans: dict[str, list[int]] = {}
    for number, row in enumerate(rows):
        for position, _ in row:
            for frame in items[position].frames:
                spans.setdefault(frame, [number, number])[1] = number
    top = 0.0
    for number, row in enumerate(rows):
        around = [items[position].frames for position, _ in row] if spans else []
        top += HEADER * max((sum(spans[f][0] == number for f in fs) for fs in around), default=0)
        tallest = 0.0
        for position, x in row:
            tile = tiles[position]
            tile.x, tile.y, tallest = x, top, max(tallest, tile.height)
        top += FOOTER * max((sum(spans[f][1] == number for f in fs) for fs in around), default=0)
        top += tallest + GAP_DOWN

    for tile in container.children:
        if tile.is_frame:
            _wrap(tile)
    _apply_pins(container.children, bounded)
    if bounded:
        reach = max(abs(tile.x) + tile.width / 2 for tile in container.children)
        side = PADDING + LANE * min(lanes, MOST_LANES)
        container.width = max(container.width, 2 * (reach + side))
        container.height = HEADER + max(t.y + t.height for t in container.children) + PADDING


def _wrap(frame: Tile) -> None:
    for tile in frame.children:
        if tile.is_frame:
            _wrap(tile)
    left = min(tile.x - tile.width / 2 for tile in frame.children)
    right = max(tile.x + tile.width / 2 for tile in frame.children)
    frame.x, frame.width = (left + right) / 2, right - left + 2 * PADDING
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

"""From what is open in a design to its cards, wires and boxes."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from cellcraft.design.analysis.problems import Problem
from cellcraft.design.analysis.wires import Wire
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft_kernel.graph import Shape, format_shape
from cellcraft_widgets.canvas import cards
from cellcraft_widgets.canvas.cards import CONTAINERS, TERMINALS, Socket
from cellcraft_widgets.canvas.layout import Layout, Tile, lay_out
from cellcraft_widgets.canvas.repeats import Repeats, Series
from cellcraft_widgets.protocol.drawing import Card, DrawnWire

MOST_OUTPUTS, MOST_CROSSINGS = 1000, 8
LONGEST_SIZE = 12


@lru_cache(maxsize=1024)
def _shape_text(shape: Shape) -> str:
    """A shape for a wire. A size that is a long formula is left to the inspector."""
    sizes = [format_shape((size,)) for size in shape]
    if all(len(size) <= LONGEST_SIZE for size in sizes):
        return format_shape(shape)
    return "×".join(size if len(size) <= LONGEST_SIZE else "…" for size in sizes)


@dataclass(eq=False)
class Picture:
    cards: dict[str, Card] = field(default_factory=dict)
    wires: dict[str, DrawnWire] = field(default_factory=dict)
    behind: dict[str, Wire] = field(default_factory=dict)
    """The design's wire that each drawn wire stands for."""
    layout: Layout = field(default_factory=Layout)


class Painter:
    def __init__(
        self,
        design: DesignEditor,
        scope: NodeInfo,
        folds: dict[str, bool],
        repeats: Repeats,
        deck: cards.Deck,
    ) -> None:
        self.picture, self._deck = Picture(), deck
        deck.start_drawing()
        self._folds, self._positions = folds, design.positions
        self._repeats = repeats
        self._crossings: dict[tuple[str, str], dict[tuple[str, int], int]] = {}
        self._twins: dict[str, str] = {}
        """For each node of a folded series' last member, its like in the first."""
        self._problems: dict[str, Problem] = {}
        # Errors come first, and a collapsed container shows the first problem inside it.
        for problem in design.problems:
            info = design.node(problem.node_id) if problem.node_id else None
            while info and info.id not in self._problems:
                if info.id == problem.node_id or not folds.get(info.id):
                    self._problems[info.id] = problem
                info = info.parent
        self._stand_ins: dict[str, tuple[str, Tile]] = {}
        """For each node that wires can reach, the card that they reach and the tile around it."""

        root = Tile("", 0, 0)
        root.children = [self._tile(series, None, root) for series in repeats.inside(scope)]
        for wire in design.wires:
            self._wire(wire)
        self.picture.layout = layout = lay_out(root)
        for id, note in design.notes.items():
            if note.inside == scope.id:
                card = self.picture.cards[id] = cards.note_card(id, note)
                width, height = cards.card_size(card)
                layout.boxes[id] = (note.x - width / 2, note.y, width, height)

    def _tile(self, series: Series, parent: str | None, holder: Tile) -> Tile:
        info, last = series.members[0], series.members[-1]
        kind = info.kind
        is_open = kind in CONTAINERS and self._folds[info.id]
        card, size = self._deck.card(info, parent, is_open, self._problems.get(info.id))
        if last is not info:
            members = [member.id for member in series.members]
            card = card | {"repeat": {"members": members, "folded": series.is_folded}}
            if series.is_folded:
                card["rows"] = cards.for_each(card) if kind in CONTAINERS else card["rows"]
                self._twins |= {b.id: a.id for a, b in zip(info.walk(), last.walk(), strict=True)}
            size = cards.card_size(card)
        self.picture.cards[info.id] = card
        is_ordered = info.parent is not None and info.parent.kind != "block"
        pin = None if is_ordered else self._positions.get(info.id)
        tile = Tile(info.id, *size, pin, is_entry=kind == "input", stretches=kind not in TERMINALS)
        if is_open:
            tile.is_frame = kind == "list" and bool(info.children)
            inner = holder if tile.is_frame else tile
            tile.children = [
                self._tile(each, info.id, inner) for each in self._repeats.inside(info)
            ]
        hidden = [info]
        for member in hidden if not tile.is_frame else ():
            self._stand_ins[member.id] = info.id, holder
            hidden += member.children if member.kind == "list" else ()
        return tile

    def _wire(self, wire: Wire) -> None:
        origin = wire.source.id
        while origin in self._twins:
            origin = self._twins[origin]
        start, end = self._stand_ins.get(origin), self._stand_ins.get(wire.target.id)
        if start is None or end is None or start[0] == end[0]:
            return
        (source, holder), (target, _) = start, end
        output, port = wire.output, 0
        if source != origin:
            output = self._crossing(source, "out", (origin, wire.output))
        if target != wire.target.id:
            port = self._crossing(target, "in", (origin, wire.output))
            self._provide(target, "inputs", port)
        elif len(self.picture.cards[target]["inputs"]) > 1:
            sockets, socket = cards.sockets(wire.target), Socket(wire.port, wire.position)
            port = sockets.index(socket) if socket in sockets else 0
        # A node whose input is broken cannot say how many outputs it has.
        self._provide(source, "outputs", output)
        id = f"{source}:{output}>{target}:{port}"
        shape = _shape_text(wire.desc.shape) if wire.desc else ""
        self.picture.wires[id] = {
            "source": source,
            "output": output,
            "target": target,
            "port": port,
            "shape": shape,
        }
        self.picture.behind[id] = wire
        holder.links.append((source, target))

    def _crossing(self, container: str, way: str, tensor: tuple[str, int]) -> int:
        """The dot of a tensor that enters or leaves a collapsed CellList or scope."""
        dots = self._crossings.setdefault((container, way), {})
        return dots.setdefault(tensor, min(len(dots), MOST_CROSSINGS - 1))

    def _provide(self, id: str, side: Literal["inputs", "outputs"], dot: int) -> None:
        names = self.picture.cards[id][side]
        if dot >= len(names):
            card = self.picture.cards[id] = self.picture.cards[id].copy()
            card[side] = [*names, *map(str, range(len(names), min(dot + 1, MOST_OUTPUTS)))]

"""The part of a design that is in view: the open containers, and the one stepped into."""

from dataclasses import dataclass, field
from functools import lru_cache

from cellcraft.design.analysis.problems import Problem
from cellcraft.design.analysis.wires import Wire
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators import registry
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import format_shape
from cellcraft_widgets.canvas import cards
from cellcraft_widgets.canvas.cards import CONTAINERS, TERMINALS, Socket
from cellcraft_widgets.canvas.layout import Layout, Tile, lay_out
from cellcraft_widgets.protocol import Outcome, action
from cellcraft_widgets.protocol.drawing import Card, Crumb, DrawnWire, Outline

_shape_text = lru_cache(maxsize=1024)(format_shape)

MOST_OUTPUTS = 1000
OPENED_AT_ONCE = 24
"""Containers that nobody has folded yet open, level by level, while they add at most this many."""


@dataclass(eq=False)
class Picture:
    cards: dict[str, Card] = field(default_factory=dict)
    wires: dict[str, DrawnWire] = field(default_factory=dict)
    behind: dict[str, Wire] = field(default_factory=dict)
    """The design's wire that each drawn wire stands for."""
    layout: Layout = field(default_factory=Layout)


class Scene:
    """All views of a designer share one. Its methods expect the design's lock to be held."""

    def __init__(self, design: DesignEditor) -> None:
        self.design = design
        self._scope = ""
        self._open: dict[str, bool] = {}
        self._deck = cards.Deck()
        self._restarts = self._drawings = 0
        self._drawn: tuple[object, Picture] = (None, Picture())

    @property
    def scope(self) -> NodeInfo:
        """The container that fills the canvas."""
        try:
            info = self.design.node(self._scope) if self._scope else self.design.root
        except InvalidValueError:
            info = self.design.root
        return info if info.kind in CONTAINERS else self.design.root

    def restart(self) -> None:
        """Forget how the design was looked at, because it is another network now."""
        self._scope, self._open = "", {}
        self._restarts += 1
        self._drawn = (None, Picture())

    @action
    def fold(self, nodes: list[str], open: bool) -> None:
        self._open = self._open | {self.design.node(node).id: open for node in nodes}

    @action
    def enter(self, node: str | None) -> Outcome:
        left = self.scope
        self._scope = self.design.node(node).id if node else ""
        return Outcome(select=[left.id] if left.id in self.picture.cards else [])

    @action
    def reveal(self, node: str) -> Outcome:
        info = self.design.node(node)
        around = [container.id for container in _ancestors(info)]
        if self._scope not in around:
            self._scope = ""
        self._open = self._open | dict.fromkeys(around, True)
        return Outcome(select=[info.id])

    def outline(self) -> Outline:
        design, scope = self.design, self.scope
        inside = [*reversed(_ancestors(scope)), scope] if scope.id else []
        trail = [Crumb(id=info.id, name=info.name) for info in inside]
        return {
            "revision": self._drawings,
            "picture": f"{self._restarts} {scope.id}",
            "trail": [{"id": None, "name": design.name}, *trail],
            "ordered": scope.kind in ("sequential", "list"),
            "parameters": cards.parameter_count(design.root),
            "empty": len(design.root.children) <= 2
            and all(info.kind in TERMINALS for info in design.root.children),
            "canUndo": design.can_undo,
            "canRedo": design.can_redo,
        }

    @property
    def picture(self) -> Picture:
        subject = self.design.document, len(registry.registered)
        if self._drawn[0] != (subject, self._scope, self._open):
            self._drawings += 1
            self._decide_folds()
            picture = _Drawing(self.design, self.scope, self._open, self._deck).picture
            self._drawn = (subject, self._scope, self._open), picture
        return self._drawn[1]

    def _decide_folds(self) -> None:
        folds, room = dict(self._open), OPENED_AT_ONCE
        level = self.scope.children
        while containers := [info for info in level if info.kind in CONTAINERS]:
            fresh = [info for info in containers if info.id not in folds]
            room -= sum(len(info.children) for info in fresh)
            folds |= {info.id: room >= 0 for info in fresh}
            level = [child for info in containers if folds[info.id] for child in info.children]
        self._open = folds


def _ancestors(info: NodeInfo) -> list[NodeInfo]:
    found = []
    while info.parent:
        info = info.parent
        found.append(info)
    return found


class _Drawing:
    def __init__(
        self, design: DesignEditor, scope: NodeInfo, folds: dict[str, bool], deck: cards.Deck
    ) -> None:
        self.picture, self._deck = Picture(), deck
        deck.start_drawing()
        self._folds, self._positions = folds, design.positions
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
        root.children = [self._tile(info, None, root) for info in scope.children]
        for wire in design.wires:
            self._wire(wire)
        self.picture.layout = layout = lay_out(root)
        for id, note in design.notes.items():
            if note.inside == scope.id:
                card = self.picture.cards[id] = cards.note_card(id, note)
                width, height = cards.card_size(card)
                layout.boxes[id] = (note.x - width / 2, note.y, width, height)

    def _tile(self, info: NodeInfo, parent: str | None, holder: Tile) -> Tile:
        kind = info.kind
        is_open = kind in CONTAINERS and self._folds[info.id]
        card, size = self._deck.card(info, parent, is_open, self._problems.get(info.id))
        self.picture.cards[info.id] = card
        is_ordered = info.parent is not None and info.parent.kind != "block"
        pin = None if is_ordered else self._positions.get(info.id)
        tile = Tile(info.id, *size, pin)
        if is_open:
            tile.is_frame = kind == "list" and bool(info.children)
            inner = holder if tile.is_frame else tile
            tile.children = [self._tile(child, info.id, inner) for child in info.children]
        hidden = [info]
        for member in hidden if not tile.is_frame else ():
            self._stand_ins[member.id] = info.id, holder
            hidden += member.children if member.kind == "list" else ()
        return tile

    def _wire(self, wire: Wire) -> None:
        start, end = self._stand_ins.get(wire.source.id), self._stand_ins.get(wire.target.id)
        if start is None or end is None or start[0] == end[0]:
            return
        (source, holder), (target, _) = start, end
        output = wire.output if source == wire.source.id else 0
        if output >= len(outputs := self.picture.cards[source]["outputs"]):
            # A node whose input is broken cannot say how many outputs it has.
            more = map(str, range(len(outputs), min(output + 1, MOST_OUTPUTS)))
            self.picture.cards[source] = self.picture.cards[source] | {"outputs": [*outputs, *more]}
        port = 0
        if target == wire.target.id and len(self.picture.cards[target]["inputs"]) > 1:
            sockets, socket = cards.sockets(wire.target), Socket(wire.port, wire.position)
            port = sockets.index(socket) if socket in sockets else 0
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

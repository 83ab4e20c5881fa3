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
from cellcraft_widgets.protocol.drawing import Card, Crumb, Drawing, DrawnWire, Outline

_shape_text = lru_cache(maxsize=1024)(format_shape)

MOST_OUTPUTS = 1000
MOST_INSIDE = 4
OPENED_AT_ONCE = 24
"""Containers that nobody has folded yet open, level by level, while they add at most this many."""


@dataclass(eq=False)
class Picture:
    cards: dict[str, Card] = field(default_factory=dict)
    wires: dict[str, DrawnWire] = field(default_factory=dict)
    behind: dict[str, Wire] = field(default_factory=dict)
    """The design's wire that each drawn wire stands for."""
    layout: Layout = field(default_factory=Layout)


class _Viewpoint:
    """The picture of the whole network or of one container, drawn again only when it changes."""

    def __init__(self) -> None:
        self.deck = cards.Deck()
        self.subject: object = None
        self.picture = Picture()


class Scene:
    """A designer's views share its folds, and each steps inside containers by itself.

    Its methods expect the design's lock to be held.
    """

    def __init__(self, design: DesignEditor) -> None:
        self.design = design
        self.viewer = ""
        """The view whose request is being answered."""
        self._scopes: dict[str, str] = {}
        """For each view that has stepped inside a container, the container."""
        self._open: dict[str, bool] = {}
        self._viewpoints: dict[str, _Viewpoint] = {}
        self._restarts = self._revision = 0

    @property
    def scope(self) -> NodeInfo:
        """The container that fills the viewer's canvas."""
        return self._container(self._scopes.get(self.viewer, ""))

    @property
    def picture(self) -> Picture:
        return self._picture(self.scope)

    @property
    def subject(self) -> object:
        """All that the drawings depend on, other than the design."""
        return self._scopes, self._open, self._restarts

    def drawings(self) -> tuple[Drawing, dict[str, Drawing]]:
        """That of the whole network, and that of each view that has stepped inside."""
        scopes = {view: self._container(id) for view, id in self._scopes.items()}
        for id in self._viewpoints.keys() - {"", *self._scopes.values()}:
            del self._viewpoints[id]
        insides = {view: self._drawing(scope) for view, scope in scopes.items() if scope.id}
        return self._drawing(self.design.root), insides

    def restart(self) -> None:
        """Forget how the design was looked at, because it is another network now."""
        self._scopes, self._open, self._viewpoints = {}, {}, {}
        self._restarts += 1

    @action
    def fold(self, nodes: list[str], open: bool) -> None:
        self._open = self._open | {self.design.node(node).id: open for node in nodes}

    @action
    def enter(self, node: str | None) -> Outcome:
        left = self.scope
        self._step(self.design.node(node).id if node else "")
        return Outcome(select=[left.id] if left.id in self.picture.cards else [])

    @action
    def reveal(self, node: str) -> Outcome:
        info = self.design.node(node)
        around = [container.id for container in _ancestors(info)]
        if self.scope.id not in around:
            self._step("")
        self._open = self._open | dict.fromkeys(around, True)
        return Outcome(select=[info.id])

    def outline(self) -> Outline:
        return self._outline(self.scope)

    def _step(self, scope: str) -> None:
        # A view whose page is closed says nothing, so only the latest few are remembered.
        others = [(view, id) for view, id in self._scopes.items() if view != self.viewer]
        self._scopes = dict(others[1 - MOST_INSIDE :]) | ({self.viewer: scope} if scope else {})

    def _container(self, id: str) -> NodeInfo:
        try:
            info = self.design.node(id) if id else self.design.root
        except InvalidValueError:
            info = self.design.root
        return info if info.kind in CONTAINERS else self.design.root

    def _picture(self, scope: NodeInfo) -> Picture:
        viewpoint = self._viewpoints.setdefault(scope.id, _Viewpoint())
        subject = self.design.document, len(registry.registered)
        if viewpoint.subject != (subject, self._open):
            self._revision += 1
            self._decide_folds(scope)
            viewpoint.picture = _Painter(self.design, scope, self._open, viewpoint.deck).picture
            viewpoint.subject = subject, self._open
        return viewpoint.picture

    def _drawing(self, scope: NodeInfo) -> Drawing:
        picture = self._picture(scope)
        return Drawing(
            cards=picture.cards,
            boxes=picture.layout.boxes,
            wires=picture.wires,
            outline=self._outline(scope),
        )

    def _outline(self, scope: NodeInfo) -> Outline:
        design = self.design
        inside = [*reversed(_ancestors(scope)), scope] if scope.id else []
        trail = [Crumb(id=info.id, name=info.name) for info in inside]
        return {
            "revision": self._revision,
            "picture": f"{self._restarts} {scope.id}",
            "trail": [{"id": None, "name": design.name}, *trail],
            "ordered": scope.kind in ("sequential", "list"),
            "parameters": cards.parameter_count(design.root),
            "empty": len(design.root.children) <= 2
            and all(info.kind in TERMINALS for info in design.root.children),
            "canUndo": design.can_undo,
            "canRedo": design.can_redo,
        }

    def _decide_folds(self, scope: NodeInfo) -> None:
        folds, room = dict(self._open), OPENED_AT_ONCE
        level = scope.children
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


class _Painter:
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

"""The part of a design that is in view: the open containers, and the one stepped into."""

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators import registry
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_widgets.canvas import cards
from cellcraft_widgets.canvas.cards import CONTAINERS, TERMINALS
from cellcraft_widgets.canvas.folds import with_first_folds
from cellcraft_widgets.canvas.painter import Painter, Picture
from cellcraft_widgets.canvas.repeats import Repeats
from cellcraft_widgets.protocol import Outcome, action
from cellcraft_widgets.protocol.drawing import Crumb, Drawing, Outline

MOST_INSIDE = 4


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
        self._unfolded: frozenset[str] = frozenset()
        """Nodes that are to be drawn even if they repeat the one before them."""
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
        return self._scopes, self._open, self._unfolded, self._restarts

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
        self._unfolded = frozenset()
        self._restarts += 1

    @action
    def fold(self, nodes: list[str], open: bool) -> None:
        ids = [self.design.node(node).id for node in nodes]
        self._open = self._open | dict.fromkeys(ids, open)
        if open:
            self._unfolded |= set(ids)

    @action
    def fold_repeat(self, members: list[str], folded: bool) -> Outcome:
        ids = [self.design.node(node).id for node in members]
        self._unfolded = self._unfolded - set(ids) if folded else self._unfolded | set(ids)
        return Outcome(select=ids[:1])

    @action
    def enter(self, node: str | None) -> Outcome:
        left = self.scope
        self._step(self.design.node(node).id if node else "")
        return Outcome(select=[left.id] if left.id in self.picture.cards else [])

    @action
    def reveal(self, node: str) -> Outcome:
        info = self.design.node(node)
        around = [container.id for container in info.lineage()[1:]]
        if self.scope.id not in around:
            self._step("")
        self._open = self._open | dict.fromkeys(around, True)
        self._unfolded |= {info.id, *around}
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
        subject = self.design.document, len(registry.registered), self._unfolded
        if viewpoint.subject != (subject, self._open):
            self._revision += 1
            repeats = Repeats(self.design, self._unfolded)
            self._open = with_first_folds(self._open, scope, repeats)
            painter = Painter(self.design, scope, self._open, repeats, viewpoint.deck)
            viewpoint.picture = painter.picture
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
        inside = scope.lineage()[::-1] if scope.id else []
        trail = [Crumb(id=info.id, name=info.name) for info in inside]
        return {
            "revision": self._revision,
            "picture": f"{self._restarts} {scope.id}",
            "trail": [{"id": None, "name": design.name}, *trail],
            "ordered": scope.kind in ("sequential", "list"),
            "parameters": cards.parameter_count(design.root),
            "empty": len(design.root.children) <= 2
            and all(info.kind in TERMINALS for info in design.root.children),
            "imported": _is_imported(design.root),
            "canUndo": design.can_undo,
            "canRedo": design.can_redo,
        }


def _is_imported(root: NodeInfo) -> bool:
    inner = [info for info in root.members.values() if info.kind not in TERMINALS]
    is_from_file = any(info.is_operator and "outputs" in info.node.metadata for info in inner)
    return is_from_file and all(info.is_operator or info.is_scope for info in inner)

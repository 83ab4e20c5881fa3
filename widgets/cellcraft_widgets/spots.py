"""From where something was dropped on the canvas to where it goes in the design."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from cellcraft.design.analysis.wires import Wire
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError
from cellcraft_widgets.canvas.cards import Socket, sockets
from cellcraft_widgets.canvas.layout import GAP_DOWN
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.protocol import Index, Message, Point


class Outlet(Message):
    node: str
    output: Index


class Inlet(Message):
    node: str
    port: Index


class Spot(Message):
    after: str | None = None
    wire: str | None = None
    into: str | None = None
    index: Index | None = None
    at: Point | None = None
    source: Outlet | None = Field(None, alias="from")
    to: Inlet | None = None


def drawn_wire(scene: Scene, id: str) -> Wire:
    if id not in scene.picture.behind:
        raise InvalidValueError("That wire is no longer there.")
    return scene.picture.behind[id]


def socket_of(info: NodeInfo, index: int) -> Socket:
    available = sockets(info)
    if index >= len(available):
        raise InvalidIndexError(f"{info} has no input {index}.")
    return available[index]


def _in_sequence(info: NodeInfo) -> bool:
    return info.parent is not None and info.parent.kind == "sequential"


def open_for_branch(design: DesignEditor, spot: Spot) -> str | None:
    """Let a branch start in the middle of a SequentialCell. Returns what to say about that."""
    start = design.node(spot.source.node) if spot.source else None
    info = start
    while info and info.parent and _in_sequence(info):
        if info is not info.parent.children[-1]:
            assert start is not None
            sequence = info.parent
            design.unchain(start.id)
            is_listed = any(each.id == sequence.id for each in design.nodes)
            return f"A SequentialCell cannot branch, so {sequence.name} is " + (
                "a CellList now." if is_listed else "ungrouped."
            )
        info = info.parent
    return None


def _beside(info: NodeInfo) -> dict[str, Any]:
    """Unwired, in the block that `info` belongs to."""
    around = info.parent
    while around and around.kind != "block":
        around = around.parent
    return {"into": around and around.id, "loose": True}


def _where(scene: Scene, spot: Spot) -> dict[str, Any]:
    """The spot as `Design.add` takes it."""
    design = scene.design
    if spot.wire is not None:
        wire = drawn_wire(scene, spot.wire)
        return {"before": wire.target.id, "port": wire.port, "position": wire.position}
    if spot.after is not None:
        anchor = design.node(spot.after)
        return {"before" if anchor.kind == "output" else "after": anchor.id}
    if end := spot.source or spot.to:
        anchor = design.node(end.node)
        return {"before": anchor.id} if spot.to and _in_sequence(anchor) else _beside(anchor)
    container = design.node(spot.into) if spot.into else scene.scope
    return {"into": container.id or None, "position": spot.index, "loose": spot.at is not None}


def put(scene: Scene, spot: Spot, edit: Callable[..., list[str]], wired: bool = True) -> list[str]:
    """Run an edit that puts nodes where its keywords say, then wire and pin them as `spot` says.

    Nodes that cannot stand on a wire, such as a second Input, are not `wired`. Beside an operator,
    such a node feeds its first free input, as a Const does a convolution's filter.
    """
    design, before = scene.design, scene.picture.layout
    where = _where(scene, spot)
    fed = None
    if not wired and (anchor := where.get("after") or where.get("before")):
        fed = design.node(anchor)
        where = _beside(fed)
    with design.editing():
        ids = edit(**where)
        design.place(dict.fromkeys(ids))
        if not ids:
            return ids
        if fed and fed.is_operator:
            free = [p.name for p in fed.ports if not p.optional and p.name not in fed.node.inputs]
            for port in free[:1]:
                design.connect(ids[-1], fed.id, port)
        if spot.source and where.get("loose"):
            design.connect(spot.source.node, ids[0], output=spot.source.output)
        if spot.to and where.get("loose"):
            port, position = socket_of(design.node(spot.to.node), spot.to.port)
            design.connect(ids[-1], spot.to.node, port, position=position)
        if spot.at and where.get("loose"):
            x, y = before.insides.get(where["into"], (0, 0))
            design.place({ids[0]: (spot.at[0] - x, spot.at[1] - y)})
        elif spot.after in design.positions and spot.after in before.boxes and len(ids) == 1:
            _follow_pinned(scene, spot.after, before.boxes[spot.after][3], ids[0])
    return ids


def _follow_pinned(scene: Scene, anchor: str, height: float, node: str) -> None:
    """What is added after a node that the user placed goes under it, if that place is free."""
    design = scene.design
    x, y = design.positions[anchor]
    below = y + height + GAP_DOWN
    parent = design.node(anchor).parent
    taken = [design.positions.get(info.id) for info in (parent or design.root).children]
    if not any(pin and abs(pin[0] - x) < 240 and y < pin[1] < below + 100 for pin in taken):
        design.place({node: (x, below)})

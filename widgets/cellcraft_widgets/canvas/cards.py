"""What a node shows on the canvas, and the room that takes in `styles/canvas.css`."""

import math
import textwrap
from typing import NamedTuple, TypeAlias, cast

from cellcraft.design.analysis.problems import Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Note
from cellcraft_kernel.graph import format_shape
from cellcraft_widgets.canvas.layout import HEADER
from cellcraft_widgets.palette import family_title
from cellcraft_widgets.protocol.drawing import Card, CardKind

Size: TypeAlias = tuple[float, float]

CONTAINERS = ("block", "sequential", "list")
TERMINALS = ("input", "output")

TITLE_HEIGHT, PILL_HEIGHT, ROW_HEIGHT, NOTE_LINE_HEIGHT = 30, 26, 15, 18
TITLE_CHARACTER, ROW_CHARACTER, PROSE_CHARACTER = 7.4, 6.7, 6.4
NARROWEST, WIDEST, WIDTH_STEP, NOTE_WIDTH = 240, 440, 40, 180
MOST_ROWS, MOST_PROBLEM_LINES, MOST_NOTE_LINES = 8, 6, 20


class Socket(NamedTuple):
    """Where one wire enters. A port that takes many tensors has one for each, and one to spare."""

    port: str
    position: int


def sockets(info: NodeInfo) -> list[Socket]:
    return [
        Socket(port.name, position)
        for port in info.ports
        for position in range(len(info.node.inputs.get(port.name, ())) + 1 if port.many else 1)
    ]


def _rows(info: NodeInfo, is_open: bool) -> list[tuple[str, str]]:
    if is_open:
        return [] if info.children else [("Drop layers here, or type a name", "")]
    if info.kind in CONTAINERS:
        layers = sum(1 for node in info.walk() if node.kind not in CONTAINERS + TERMINALS)
        return [(f"{layers:,} node{'s' * (layers != 1)}", f"{parameter_count(info):,} parameters")]
    rows = [(name, format_shape(desc.shape)) for name, desc in info.parameters.items()]
    if len(rows) > MOST_ROWS:
        rows[MOST_ROWS - 1 :] = [(f"and {len(rows) - MOST_ROWS + 1} more", "")]
    return rows


def parameter_count(info: NodeInfo) -> int:
    """Count the parameters of a node and all inside it. Shared ones count with their owner."""
    slots = [slot for node in info.walk() if not node.shares for slot in node.slots.values()]
    return sum(math.prod(slot.desc.sizes) for slot in slots if slot.trainable)


class Deck:
    """The cards of the last drawing. An edit changes few, so most need not be made again."""

    def __init__(self) -> None:
        self._old: dict[str, tuple[object, Card, Size]] = {}
        self._new: dict[str, tuple[object, Card, Size]] = {}

    def start_drawing(self) -> None:
        self._old, self._new = self._new, {}

    def card(
        self, info: NodeInfo, parent: str | None, is_open: bool, problem: Problem | None
    ) -> tuple[Card, Size]:
        facts: object = None
        if not (info.children or info.reuses or info.shares or problem or is_open):
            facts = (
                info.node,
                info.node_type,
                info.address,
                info.attributes,
                info.slots,
                info.frozen,
                len(info.signals),
                parent,
            )
        known = self._old.get(info.id)
        if facts is None or known is None or known[0] != facts:
            card = _node_card(info, parent, is_open, problem)
            known = facts, card, card_size(card)
        self._new[info.id] = known
        return known[1], known[2]


def _node_card(info: NodeInfo, parent: str | None, is_open: bool, problem: Problem | None) -> Card:
    kind = cast(CardKind, info.kind)
    return {
        "id": info.id,
        "kind": kind,
        "parent": parent,
        "name": info.name,
        "address": info.address or info.type,
        "type": info.type,
        "caption": (info.reuses or info).caption,
        "family": family_title(info.node_type.family),
        "rows": _rows(info, is_open),
        "inputs": []
        if is_open and kind == "list" and info.children
        else [s.port for s in sockets(info)],
        "outputs": [] if is_open and kind == "list" and info.children else _outputs(info),
        "problem": {"severity": problem.severity, "message": problem.message} if problem else None,
        "open": is_open,
        "frozen": info.frozen,
        "shares": info.shares.address if info.shares else None,
    }


def _outputs(info: NodeInfo) -> list[str]:
    named = info.node_type.outputs
    count = max(len(named), len(info.signals)) if named else 0
    return [named[index] if index < len(named) else str(index) for index in range(count)]


def note_card(id: str, note: Note) -> Card:
    return {
        "id": id,
        "kind": "note",
        "parent": None,
        "name": "",
        "address": "",
        "type": "",
        "caption": note.text,
        "family": "",
        "rows": [],
        "inputs": [],
        "outputs": [],
        "problem": None,
        "open": False,
        "frozen": False,
        "shares": None,
    }


def _line_count(text: str, width: float, most: int) -> int:
    per_line = int(width / PROSE_CHARACTER)
    paragraphs = text[: per_line * most].split("\n")
    return min(most, sum(len(textwrap.wrap(line, per_line)) or 1 for line in paragraphs))


def card_size(card: Card) -> Size:
    """A card's size, or an open container's least. Widths come in steps, so that cards line up."""
    if card["kind"] == "note":
        lines = _line_count(card["caption"], NOTE_WIDTH - 34, MOST_NOTE_LINES)
        return NOTE_WIDTH, 18 + NOTE_LINE_HEIGHT * max(2, lines)
    title = len(card["name"]) + len(card["caption"])
    if card["kind"] in TERMINALS and not card["problem"]:
        return min(WIDEST, 2 * round(title * TITLE_CHARACTER / 2) + 48), PILL_HEIGHT
    icons = (card["kind"] in CONTAINERS) + card["frozen"] + bool(card["shares"])
    needed = (title + len(card["type"])) * TITLE_CHARACTER + 20 * icons
    for left, right in card["rows"]:
        needed = max(needed, (len(left) + len(right)) * ROW_CHARACTER)
    width = min(WIDEST, max(NARROWEST, WIDTH_STEP * math.ceil((needed + 34) / WIDTH_STEP)))
    if card["open"]:
        return width, HEADER + 3 * ROW_HEIGHT
    lines = len(card["rows"])
    if card["problem"]:
        lines += _line_count(card["problem"]["message"], width - 24, MOST_PROBLEM_LINES)
    return width, TITLE_HEIGHT + (lines * ROW_HEIGHT + 4 if lines else 0)

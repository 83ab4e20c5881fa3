"""What a node shows on the canvas, and the room that takes in `styles/canvas.css`."""

import math
import textwrap
from typing import NamedTuple, TypeAlias, cast

from cellcraft.design.analysis.problems import Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Note
from cellcraft.design.edits.adapters import has_adapter
from cellcraft.design.edits.composites import may_be_composite
from cellcraft_kernel.graph import format_shape
from cellcraft_widgets.canvas.families import family_of
from cellcraft_widgets.canvas.layout import HEADER
from cellcraft_widgets.palette import family_title, has_colour
from cellcraft_widgets.protocol.drawing import Card, CardKind

Size: TypeAlias = tuple[float, float]

CONTAINERS = ("block", "sequential", "list")
TERMINALS = ("input", "output")

TITLE_HEIGHT, PILL_HEIGHT, ROW_HEIGHT, NOTE_LINE_HEIGHT = 30, 26, 15, 18
ROW_CHARACTER, PROSE_CHARACTER, BOLD = 6.7, 6.4, 1.14
TITLE_CHARACTERS = (
    dict.fromkeys("ijlI.,:;/|' ", 4.1)
    | dict.fromkeys("frt()[]-", 5.2)
    | dict.fromkeys("ABCDGHKNOQRUVXZ×", 9.7)
    | dict.fromkeys("mwMW…", 12.5)
)
"""In pixels, in the widest of the usual system fonts. Any other character takes 8.2."""
NARROWEST, WIDEST, WIDTH_STEP, NOTE_WIDTH = 240, 440, 40, 180
LONGEST_NAME = 28
"""Of a parameter. One that is longer widens no card, and is shortened from the front."""
MOST_ROWS, MOST_PROBLEM_LINES, MOST_NOTE_LINES, MOST_CONTENTS = 8, 6, 20, 8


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
        count = parameter_count(info)
        return [(f"{layers:,} node{'s' * (layers != 1)}", f"{count:,} parameters" if count else "")]
    rows = [(name, format_shape(desc.shape)) for name, desc in info.parameters.items()]
    if len(rows) > MOST_ROWS:
        rows[MOST_ROWS - 1 :] = [(f"and {len(rows) - MOST_ROWS + 1} more", "")]
    return rows


def for_each(card: Card) -> list[tuple[str, str]]:
    """A collapsed container's figures, where it stands for several."""
    return [(left, right and f"{right} each") for left, right in card["rows"]]


def parameter_count(info: NodeInfo) -> int:
    """Count the parameters of a node and all inside it. Shared ones count with their owner."""
    return sum(
        math.prod(slot.desc.sizes)
        for node in info.walk()
        if not node.shares
        for slot in node.slots.values()
        if slot.trainable or has_adapter(node)
    )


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
                may_be_composite(info),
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
    is_frame = is_open and kind == "list" and bool(info.children)
    inlets = [] if is_frame else sockets(info)
    inside = [] if is_open else [node for node in info.walk() if node.kind not in CONTAINERS]
    contents = list(filter(has_colour, map(family_of, inside))) if info.children else []
    family = contents[0] if len(set(contents)) == 1 else family_of(info)
    return {
        "id": info.id,
        "kind": kind,
        "parent": parent,
        "name": info.name,
        "address": info.address or info.type,
        "type": info.type,
        "caption": (info.reuses or info).caption,
        "family": family_title(family),
        "contents": list(map(family_title, contents[:MOST_CONTENTS])),
        "rows": _rows(info, is_open),
        "inputs": [socket.port for socket in inlets],
        "optional": [index for index, each in enumerate(inlets) if _is_optional(info, each)],
        "outputs": [] if is_frame else _outputs(info),
        "repeat": None,
        "problem": {"severity": problem.severity, "message": problem.message} if problem else None,
        "open": is_open,
        "frozen": info.frozen,
        "shares": info.shares.address if info.shares else None,
        "composite": may_be_composite(info),
    }


def _is_optional(info: NodeInfo, socket: Socket) -> bool:
    """Whether the node does without a wire there: it may, holds a constant, or has others."""
    given = info.node.inputs.get(socket.port, ())
    return bool(given) or any(port.optional for port in info.ports if port.name == socket.port)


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
        "contents": [],
        "rows": [],
        "inputs": [],
        "optional": [],
        "outputs": [],
        "repeat": None,
        "problem": None,
        "open": False,
        "frozen": False,
        "shares": None,
        "composite": False,
    }


def _line_count(text: str, width: float, most: int) -> int:
    per_line = int(width / PROSE_CHARACTER)
    paragraphs = text[: per_line * most].split("\n")
    return min(most, sum(len(textwrap.wrap(line, per_line)) or 1 for line in paragraphs))


def _title_width(text: str) -> float:
    return sum(TITLE_CHARACTERS.get(character, 8.2) for character in text[:100])


def card_size(card: Card) -> Size:
    """A card's size, or an open container's least. Widths come in steps, so that cards line up."""
    if card["kind"] == "note":
        lines = _line_count(card["caption"], NOTE_WIDTH - 34, MOST_NOTE_LINES)
        return NOTE_WIDTH, 18 + NOTE_LINE_HEIGHT * max(2, lines)
    title = BOLD * _title_width(card["name"]) + _title_width(card["caption"])
    if card["kind"] in TERMINALS and not card["problem"]:
        return min(WIDEST, 2 * round(title / 2) + 44), PILL_HEIGHT
    icons = (
        (card["kind"] in CONTAINERS)
        + card["frozen"]
        + bool(card["shares"])
        + 2.5 * bool(card["repeat"])
    )
    needed = title + _title_width(card["type"]) + 20 * icons
    for left, right in card["rows"]:
        needed = max(needed, (min(len(left), LONGEST_NAME) + len(right)) * ROW_CHARACTER)
    width = min(WIDEST, max(NARROWEST, WIDTH_STEP * math.ceil((needed + 34) / WIDTH_STEP)))
    if card["open"]:
        return width, HEADER + 3 * ROW_HEIGHT
    lines = len(card["rows"])
    if card["problem"]:
        lines += _line_count(card["problem"]["message"], width - 24, MOST_PROBLEM_LINES)
    return width, TITLE_HEIGHT + (lines * ROW_HEIGHT + 4 if lines else 0)

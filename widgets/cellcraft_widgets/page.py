"""A design as one HTML file: the designer's own front end, with its answers worked out ahead."""

import base64
import copy
import gzip
import hashlib
import html
import json
from collections import defaultdict

from cellcraft.api.design import Design
from cellcraft.design.analysis.problems import Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.training.runs.origin import run_behind
from cellcraft_widgets import bundle, palette
from cellcraft_widgets.canvas import cards
from cellcraft_widgets.canvas.layout import GAP_DOWN
from cellcraft_widgets.canvas.painter import Painter, Picture
from cellcraft_widgets.canvas.repeats import Repeats
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.protocol import describe_problem
from cellcraft_widgets.protocol.drawing import Box, Card, DrawnWire
from cellcraft_widgets.protocol.page import Page, PageNode, PageNote, PageRun
from cellcraft_widgets.protocol.panels import Details
from cellcraft_widgets.questions import Questions
from cellcraft_widgets.training import status

DOCUMENT = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>{styles}</style>
<body class="cc-page">
<noscript><p>The picture needs JavaScript. This is the network:</p><pre>{tree}</pre></noscript>
<script id="cellcraft-page" type="application/gzip">{content}</script>
<script type="module">{script}</script>
</body>
</html>
"""
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{}'"
"""The browser runs the one script, and fetches nothing."""
LONGEST_PLAIN_TREE = 20_000


def as_page(design: Design) -> bytes:
    """The file. Users' texts are in it as compressed JSON, and so can never be taken for markup."""
    with design.lock:
        page = _page(design)
    packed = gzip.compress(json.dumps(page, separators=(",", ":")).encode(), 6, mtime=0)
    script, styles = (content.decode() for content in bundle.files().values())
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    tree = page["tree"]["text"]
    return DOCUMENT.format(
        policy=POLICY.format(digest),
        title=html.escape(design.name),
        styles=styles,
        tree=html.escape(tree[:LONGEST_PLAIN_TREE]) + "…" * (len(tree) > LONGEST_PLAIN_TREE),
        content=base64.b64encode(packed).decode(),
        script=script,
    ).encode(errors="replace")


def _page(design: Design) -> Page:
    first, questions = Scene(design).drawings()[0], Questions(design)
    first["outline"] = first["outline"] | {"imported": False, "empty": False}
    nodes, wires = _all_open(design)
    ids = ["", *(node["card"]["id"] for node in nodes)]
    entries = palette.entries(info.node_type for info in design.nodes)
    entries += palette.entries(design.palette())
    return {
        "first": first,
        "nodes": nodes,
        "wires": wires,
        "notes": [_note(design, id) for id in design.notes],
        "details": {id: _read_only(questions.inspect(id)) for id in ids},
        "families": list({entry["family"]: entry for entry in entries}.values()),
        "problems": [describe_problem(each, with_fixes=False) for each in design.problems],
        "tree": questions.tree(),
        "summary": questions.summary(),
        "run": _run(design),
    }


def _all_open(design: Design) -> tuple[list[PageNode], list[DrawnWire]]:
    """The picture with every container open, which the browser collapses as it is asked to."""
    if design.positions:  # They suit only the picture in which they were chosen.
        design = copy.copy(design)
        design.tidy()
    repeats = Repeats(design, {info.id for info in design.nodes})
    folds = {info.id: bool(info.children) for info in design.nodes}
    picture = Painter(design, design.root, folds, repeats, cards.Deck()).picture
    problems: dict[str, Problem | None] = defaultdict(lambda: None)
    for problem in reversed(design.problems):
        for info in design.node(problem.node_id).lineage() if problem.node_id else ():
            problems[info.id] = problem
    boxes, feeding = picture.layout.boxes, _feeding(picture)

    def closed(id: str) -> tuple[Card, Box]:
        card, (width, height) = _closed(design.node(id), picture.cards[id], problems[id])
        left, top, across, down = boxes[id]
        top = max(top, min(feeding.get(id, top), top + down - height))
        return card, (left + (across - width) / 2, top, width, height)

    nodes: list[PageNode] = [
        {"card": card, "box": boxes[id], "closed": closed(id) if card["open"] else None}
        for id, card in picture.cards.items()
        if card["kind"] != "note"
    ]
    return nodes, list(picture.wires.values())


def _feeding(picture: Picture) -> dict[str, float]:
    """For each frame, the height from which it is below all that feeds it from outside."""

    def around(id: str) -> set[str]:
        return {parent, *around(parent)} if (parent := picture.cards[id]["parent"]) else set()

    found: dict[str, float] = {}
    for wire in picture.wires.values():
        _, top, _, height = picture.layout.boxes[wire["source"]]
        for frame in around(wire["target"]) - around(wire["source"]):
            found[frame] = max(found.get(frame, top), top + height + GAP_DOWN)
    return found


def _closed(info: NodeInfo, opened: Card, problem: Problem | None) -> tuple[Card, cards.Size]:
    card = cards.Deck().card(info, opened["parent"], False, problem)[0]
    card["repeat"] = opened["repeat"]
    if card["kind"] == "list":  # Every wire that crosses its border gets one dot.
        card["inputs"], card["outputs"], card["optional"] = ["0"], ["0"], []
    widest = card | {"rows": cards.for_each(card)} if card["repeat"] else card
    return card, cards.card_size(widest)


def _note(design: Design, id: str) -> PageNote:
    note = design.notes[id]
    width, height = cards.card_size(card := cards.note_card(id, note))
    box = note.x - width / 2, note.y, width, height
    return {"card": card, "box": box, "inside": note.inside or None}


def _read_only(details: Details) -> Details:
    """A node's attributes as facts. The network's own are about editing it."""
    attributes = [(field["label"], field["text"]) for field in details["fields"]]
    return details | {
        "help": details["help"] if details["id"] else "Select a node to see its attributes.",
        "fields": [],
        "facts": list(dict(attributes * bool(details["id"]) + details["facts"]).items()),
        "composite": False,
    }


def _run(design: Design) -> PageRun | None:
    if not (found := run_behind(design)):
        return None
    record, is_out_of_date = found
    settings = ("optimizer", "learning_rate", "batch_size")
    recipe = [f"{name.replace('_', ' ')} {record.settings.get(name)}" for name in settings]
    data = f"Trained on {record.data or 'unnamed data'}, with {', '.join(recipe)}."
    return {
        "message": f"{data} {status.conclusion(record, is_out_of_date)[1]}",
        "epochs": status.epochs_done(record) or 1,
        "train": record.training,
        "test": record.validation,
        "events": record.events,
        "outOfDate": is_out_of_date,
        "chartsAccuracy": not design.encoding.task,
        "scores": [] if is_out_of_date else status.listed_scores(record),
        "trivialAnswer": next((each.trivial_answer for each in record.scores.values()), ""),
    }

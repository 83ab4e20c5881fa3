"""The Inside tab's views of a typed text, and of a layer as a map."""

from functools import lru_cache

import numpy as np

from cellcraft import inside
from cellcraft.api.design import Design
from cellcraft.inside import anatomy
from cellcraft.inside.maps import Map
from cellcraft.inside.pictures import Picture
from cellcraft.inside.reading import Reading, surprise
from cellcraft.model import Model
from cellcraft.training.stage import Stage
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, Weight
from cellcraft_kernel.numerals import decimal
from cellcraft_widgets.protocol import Index, action
from cellcraft_widgets.protocol.inside import (
    Attended,
    Chance,
    HeadView,
    LayerGuess,
    LayerMap,
    MapMethod,
    MapSource,
    TextReading,
)
from cellcraft_widgets.training.what_if import Change, WhatIf

MOST_TOKENS, MOST_CHANCES, THUMBNAIL = 96, 8, 24
MOST_POINTS, FEWEST_POINTS, MAPPED_MULTIPLY_ADDS = 500, 50, 10**10
BLUE = (47, 139, 230)


def _read(model: Model, text: str, versions: object) -> Reading:
    return inside.read(model, text, MOST_TOKENS)


class Readings:
    def __init__(self, design: Design, what_if: WhatIf) -> None:
        self._design, self._what_if = design, what_if
        self._remembered = lru_cache(maxsize=2)(_read)

    def _reading(self, model: Model, text: str) -> Reading:
        """A click on another token or head runs nothing again."""
        versions = tuple((w, w.version) for w in model.session.network.weights().values())
        return self._remembered(model, text, (versions, model.session.inputs.encoding))

    @action
    def takes_text(self) -> bool:
        first = next(iter(self._design.inputs.values()), None)
        return first is not None and first.rank == 2 and first.dtype.kind in "iu"

    @action
    def read_text(
        self, text: str, position: Index | None, layer: Index, head: Index
    ) -> TextReading | None:
        """`position` is the chosen token's, and by default the last one's."""
        ids = {info.address: info.id for info in self._design.nodes}

        def work(model: Model, when: str) -> TextReading:
            changes = self._what_if.changes
            reading = self._reading(self._what_if.altered(model), text)
            last = len(reading.tokens) - 1
            default = 0 if reading.predicts in ("class", "") else last
            place = default if position is None else min(position, last)
            plain = self._reading(model, text) if changes else None
            return {
                "tokens": reading.tokens,
                "position": place,
                "predicts": reading.predicts,
                "surprises": _surprises(reading),
                "summary": _summary(reading, plain),
                "chances": _chances(reading, plain, place) if reading.predicts else [],
                "layers": _layers(reading, place) if reading.predicts else [],
                "attention": _attended(reading, place, layer, head, ids, changes),
                "when": when,
            }

        return self._what_if.about_model(("text", text, position, layer, head), work)

    @action
    def layer_map(
        self, node: str | None, source: MapSource, method: MapMethod, text: str
    ) -> LayerMap | None:
        """By default, the node is the Embedding for its table, and else the one before the head."""
        address = self._design.node(node).address if node else None

        def mapped(model: Model, data: Dataset | str | None, count: int, when: str) -> LayerMap:
            chosen = address or _usual_node(model, source)
            found = inside.embedding_map(self._what_if.altered(model), chosen, data, method, count)
            return _layer_map(chosen, found, when)

        def of_stage(stage: Stage, when: str) -> LayerMap:
            affordable = MAPPED_MULTIPLY_ADDS // (stage.design.root.multiply_adds + 1)
            count = min(max(affordable, FEWEST_POINTS), MOST_POINTS)
            data = stage.test or stage.train
            return mapped(stage.model, data, MOST_POINTS if data.tokenizer else count, when)

        key = "map", address, source, method, text
        if source == "data":
            return self._what_if.about_stage(key, of_stage)
        given = text if source == "text" else None
        return self._what_if.about_model(key, lambda m, when: mapped(m, given, MOST_POINTS, when))


def _usual_node(model: Model, source: MapSource) -> str:
    graph = model.session.network.record(list(model.session.inputs.descs().values()), False)
    flowing, producers = graph.descendants(graph.inputs.values()), graph.producers()
    if source == "table":
        nodes = [n for n in graph.nodes if isinstance(n.inputs[0] if n.inputs else None, Weight)]
        nodes = [n for n in nodes if n.operator.name == "Gather" and n.inputs[1] in flowing]
    else:
        products = [
            n for n in graph.nodes if n.operator.multiply_adds(n) != 0 and n.inputs[0] in flowing
        ]
        head = [n for n in graph.nodes if products and n.origin == products[-1].origin]
        fed = (producers.get(value) for node in head for value in node.inputs if value in flowing)
        nodes = [node for node in fed if node and node not in head]
    if not nodes:
        raise InvalidValueError("Select a node on the canvas to see its map.")
    return anatomy.address_of(nodes[0])


def _layer_map(address: str, found: Map, when: str) -> LayerMap:
    groups = sorted(set(found.groups))
    places = found.shares.round(4).tolist()
    return {
        "address": address,
        "caption": found.caption,
        "points": [
            (x, y, label, groups.index(group))
            for (x, y), label, group in zip(places, found.labels, found.groups, strict=True)
        ],
        "groups": groups,
        "samples": found.rows,
        "when": when,
    }


def _surprises(reading: Reading) -> list[tuple[float, str]]:
    if reading.predicts != "next token":
        return []
    losses = reading.losses
    words = [f"a chance of {decimal(100 * np.exp(-x), 2)}%, loss {decimal(x)}" for x in losses[1:]]
    return list(zip(surprise(losses).tolist(), ["nothing comes before it", *words], strict=True))


def _summary(reading: Reading, plain: Reading | None) -> str:
    parts = [f"{len(reading.tokens):,} token{'s' * (len(reading.tokens) != 1)}"]
    parts += [f"{reading.left_out:,} more left out"] * bool(reading.left_out)
    if reading.predicts == "next token" and len(reading.tokens) > 1:
        was = f" (was {decimal(plain.losses[1:].mean())})" if plain else ""
        parts.append(f"mean loss {decimal(reading.losses[1:].mean())}{was}")
    return " · ".join(parts)


def _chances(reading: Reading, plain: Reading | None, place: int) -> list[Chance]:
    now = reading.probabilities(place)
    before = plain.probabilities(place) if plain else None
    # The answers that a muted part has lost stay in the list.
    best = np.argsort(-(now if before is None else np.maximum(now, before)))[:MOST_CHANCES]
    best = best[np.argsort(-now[best], kind="stable")]
    return [
        {"name": name, "share": now[at], "before": None if before is None else before[at]}
        for at, name in zip(best, reading.names(best), strict=True)
    ]


def _layers(reading: Reading, place: int) -> list[LayerGuess]:
    addresses = reading.state_nodes
    names = ["embedding", *(f"layer {number}" for number in range(len(addresses) - 1))]
    rows = zip(names if reading.attention else addresses, addresses, strict=False)
    return [
        {"name": name, "address": address, "guess": guess, "share": share}
        for (name, address), [(guess, share)] in zip(rows, reading.by_layer(place, 1), strict=True)
    ]


def _attended(
    reading: Reading,
    place: int,
    layer: int,
    head: int,
    ids: dict[str, str],
    changes: tuple[Change, ...],
) -> Attended | None:
    if not (attention := reading.attention):
        return None

    def views(layer: int) -> list[HeadView]:
        address, first = reading.head(layer, 0)
        return [
            {
                "picture": _shaded(_shrunk(weights)),
                "node": ids.get(address),
                "address": address,
                "number": number,
                "isMuted": Change(address, "head", number) in changes,
            }
            for number, weights in enumerate(attention[layer], first)
        ]

    layer = min(layer, len(attention) - 1)
    head = min(head, len(attention[layer]) - 1)
    return {
        "layers": list(map(views, range(len(attention)))),
        "layer": layer,
        "head": head,
        "picture": _shaded(attention[layer][head]),
        "row": np.nan_to_num(attention[layer][head][place]).astype(float).round(4).tolist(),
    }


def _shrunk(weights: Array) -> Array:
    """At most THUMBNAIL a side. Each pixel has the greatest weight, so that thin lines stay."""
    starts = np.arange(0, len(weights), -(-len(weights) // THUMBNAIL))
    return np.maximum.reduceat(np.maximum.reduceat(weights, starts, 0), starts, 1)


def _shaded(weights: Array) -> str:
    """Blue as opaque as the root of each weight, which suits a light page and a dark one."""
    opacity = 255 * np.sqrt(np.nan_to_num(weights).clip(0, 1))
    pixels = np.dstack([np.broadcast_to(BLUE, (*weights.shape, 3)), opacity])
    return Picture(weights, pixels.astype(np.uint8)).data_url()

"""A layer's embeddings or activations as points in a plane."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellcraft.inside.parts import Part, part_of
from cellcraft.inside.passes import as_model, model_like
from cellcraft.inside.pictures import CLASS_COLOURS
from cellcraft.inside.projection import principal_components, t_sne
from cellcraft.inside.reading import text_batch, tokenizer_of
from cellcraft.inside.results import label_text, predictions
from cellcraft.inside.rewritten import Rewritten
from cellcraft.model import Model
from cellcraft.model.datasets import to_measure
from cellcraft_kernel import svg
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array, Builder, Graph, Weight
from cellcraft_kernel.operators.reductions import ReduceMean

METHODS = ("pca", "t-sne")
MOST_POINTS, MOST_FEATURES = 2000, 8192
MOST_SKIPPED = 3000
SIDE = 420
TOKEN_KINDS = {"capitals": str.istitle, "letters": str.isalpha, "digits": str.isdigit}


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """A point for each sample or token. In a notebook it shows as a chart."""

    points: Array
    """count × 2"""
    vectors: Array
    """What they stand for, as count × features."""
    labels: list[str]
    """Each point's token, or else its label."""
    groups: list[str]
    """What colours each point: its class, or its kind of token."""
    rows: list[int]
    """Each point's row in the data. Empty where the points are tokens."""
    caption: str

    @property
    def shares(self) -> Array:
        """The points, with each axis stretched to run from 0 to 1."""
        low, high = self.points.min(0), self.points.max(0)
        spans = np.maximum(high - low, 1e-4 * (high - low).max() or 1)  # Rounding is no spread.
        return np.asarray(0.5 + (self.points - (low + high) / 2) / spans)

    def _repr_svg_(self) -> str:
        names = sorted(set(self.groups))
        colours = {name: CLASS_COLOURS[i % len(CLASS_COLOURS)] for i, name in enumerate(names)}
        marks = [svg.text(0, SIDE + 14, self.caption)]
        for (x, y), label, group in zip(self.shares, self.labels, self.groups, strict=True):
            x, y, fill = 20 + (SIDE - 40) * x, SIDE - 20 - (SIDE - 40) * y, colours[group]
            dot = svg.element("circle", cx=x, cy=y, r=3, fill=fill)
            token = svg.text(
                x, y, repr(label)[1:-1].strip() or "␣", fill=fill, text_anchor="middle"
            )
            marks.append(dot if self.rows else token)
        for index, name in enumerate(names[: len(CLASS_COLOURS)]):
            marks.append(svg.text(SIDE + 10, 20 + 18 * index, name, fill=colours[name]))
        return svg.document(SIDE + 160, SIDE + 20, marks)

    def __repr__(self) -> str:
        return f"<Map of {self.caption}>"


@converts_data
def embedding_map(
    network: Any,
    node: str,
    data: Dataset | str | None = None,
    method: str = "pca",
    count: int = 500,
) -> Map:
    """What a node gives for up to `count` samples or tokens, projected on a plane.

    `data` is a Dataset or a text. Without it, the node is an Embedding, and the points are the rows
    of its table. "pca" keeps the directions of most spread, and "t-sne" keeps neighbours together.
    """
    if method not in METHODS:
        raise InvalidValueError(f"method is one of {METHODS}, not {method!r:.60}.")
    model, count = as_model(network), check_count("count", count, 1, MOST_POINTS)
    if data is None:
        found = _of_table(model, node, count)
    elif isinstance(data, str):
        ids, length, _ = text_batch(model, data, count)
        found = _of_tokens(
            model, ids[:, :length], _activations(model, node, [ids]), ids.shape, count
        )
    elif isinstance(data, Dataset) and len(data):
        found = _of_data(model, node, to_measure(model.session, data), count)
    else:
        raise InvalidTypeError(f"Expected a Dataset with samples, or a text, not {data!r:.60}.")
    vectors = found.vectors.astype(np.float64)
    if not np.isfinite(vectors).all():
        raise InvalidValueError(f"{node} gives NaN or infinity, which have no place on a map.")
    points, kept = principal_components(vectors)
    how = f"PCA, which keeps {kept:.0%} of their spread"
    if method == "t-sne":
        points, how = t_sne(vectors), "t-SNE: neighbours are true, but long distances are not"
    what = f"{len(points):,} {found.caption}, from {vectors.shape[1]:,} dimensions"
    return replace(found, points=points, caption=f"{what} by {how}")


def table_of(part: Part) -> Weight | None:
    """The embedding table that a part looks the network's input up in."""
    flowing = part.graph.descendants(part.graph.inputs.values())
    for node in part.nodes:
        table = node.inputs[0] if node.operator.name == "Gather" else None
        if isinstance(table, Weight) and table.desc.rank == 2 and node.inputs[1] in flowing:
            return table
    return None


def _of_table(model: Model, node: str, count: int) -> Map:
    graph = model.session.network.record(list(model.session.inputs.descs().values()), False)
    if (table := table_of(part_of(model, graph, node))) is None:
        raise InvalidValueError(f"{node} is no Embedding, so its map needs data or a text.")
    rows, tokenizer = table.sizes[0], model.session.inputs.encoding.tokenizer
    ids = np.arange(min(rows, count + MOST_SKIPPED))
    labels = tokenizer.pieces(ids) if tokenizer else list(map(str, ids))
    if rows > count:  # A published vocabulary begins with bytes and spare tokens.
        words = [at for at in ids if len(word := labels[at].strip()) > 1 and word.isalpha()]
        ids = np.array(words) if len(words) >= count else ids
    noun = "rows of the table" if rows <= count else f"of the table's {rows:,} rows"
    return _token_map(table.array[ids[:count]], [labels[at] for at in ids[:count]], noun)


def _activations(model: Model, node: str, inputs: list[Array]) -> Array:
    """A node's output for these inputs. Feature maps that are large give their means."""

    def tapped(graph: Graph) -> Graph:
        part = part_of(model, graph, node)
        value = part.outputs[0]
        if value.shape[:1] != (part.batch,) or value.desc.rank < 2:
            raise InvalidValueError(f"{part.name} gives no vector for each sample. Choose another.")
        with Builder() as builder:
            if value.desc.rank > 3 and math.prod(value.sizes[1:]) > MOST_FEATURES:
                places = tuple(a for a in range(1, value.desc.rank) if a != part.channel_axis)
                value = ReduceMean(places)(value)
        return replace(graph, nodes=[*graph.nodes, *builder.graph.nodes], outputs={"y": value})

    return predictions(model_like(model, Rewritten(model.session.network, tapped)), inputs)


def _of_data(model: Model, node: str, data: Dataset, count: int) -> Map:
    rows = np.random.default_rng(0).permutation(len(data))[:count]
    columns = data.inputs if isinstance(data.inputs, tuple) else (data.inputs,)
    if data.tokenizer:
        one = columns[0][rows[:1]]
        if _activations(model, node, [one]).shape[:-1] == one.shape:
            ids = columns[0][np.sort(rows[: 4 * count // one.shape[1] + 1])]
            return _of_tokens(model, ids, _activations(model, node, [ids]), ids.shape, count)
    rows = np.sort(rows)
    vectors = _activations(model, node, [column[rows] for column in columns])
    labels = [label_text(data, row) for row in rows]
    groups = labels if data.task == "classify" else [""] * len(rows)
    are_means = vectors.ndim > 3 and vectors[0].size in vectors.shape[1:]
    noun = "samples' channel means" if are_means else "samples"
    return Map(vectors, vectors.reshape(len(rows), -1), labels, groups, rows.tolist(), noun)


def _of_tokens(model: Model, ids: Array, output: Array, shape: tuple[int, ...], count: int) -> Map:
    """`output` is for ids of this `shape`, of which `ids` may leave out the padding."""
    if output.shape[:-1] != shape:
        raise InvalidValueError("That node gives no vector for each token, so its map needs data.")
    tokenizer = tokenizer_of(model)
    vectors, flat = output[:, : ids.shape[1]].reshape(ids.size, -1), ids.ravel()
    # A token that always has the same vector, as in an Embedding, is one point.
    places = np.sort(np.unique(vectors, axis=0, return_index=True)[1])
    if model.session.inputs.encoding.task != "next_token":
        places = places[flat[places] != tokenizer.padding]
    return _token_map(vectors[places[:count]], tokenizer.pieces(flat[places[:count]]), "tokens")


def _token_map(vectors: Array, tokens: list[str], noun: str) -> Map:
    groups = [
        next((kind for kind, fits in TOKEN_KINDS.items() if fits(token.strip())), "others")
        for token in tokens
    ]
    return Map(vectors, vectors, tokens, groups, [], noun)

"""Boxes, clusters and wires as a Graphviz picture, laid out by `dot` or, if large, in a grid."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import graphviz

from cellcraft.render import grid
from cellcraft.render.graphviz_engine import run_graphviz
from cellcraft.render.grid import Box, Point

Attributes = dict[str, str]

MOST_FOR_DOT = 1000
"""Nodes, and rows that wires span, together. `dot` takes time as their square or cube."""
ARROW, LETTER, POINTS_AN_INCH = 6, 6.2, 72


class Edge(NamedTuple):
    source: Box
    target: Box
    label: str | None
    letters: int
    """The length of the label, as it shows."""


class Diagram:
    def __init__(self, **defaults: Attributes) -> None:
        """`defaults` are Graphviz's `graph_attr`, `node_attr` and `edge_attr`."""
        self._defaults: dict[str, Any] = defaults
        self.root = Box()
        self.edges: list[Edge] = []
        self._attributes: dict[Box, Attributes] = {}
        self._names: dict[Box, str] = {}

    def add(self, holder: Box, **attributes: str) -> Box:
        """Add a node, which becomes a cluster if anything is added to it."""
        box = holder.add()
        self._attributes[box], self._names[box] = attributes, f"node{len(self._names)}"
        return box

    def draw(self, format: str) -> bytes:
        if format == "dot":
            return self._source().encode()
        nodes = [box for box in self._names if not box.members]
        links = [(edge.source, edge.target) for edge in self.edges]
        grid.assign_rows(nodes, links)
        if len(nodes) + sum(abs(b.first_row - a.first_row) for a, b in links) <= MOST_FOR_DOT:
            return run_graphviz(self._source(), format)
        self._measure()
        wires = grid.arrange(self.root, links)
        for box, attributes in self._attributes.items():
            attributes |= _cluster_place(box) if box.members else _node_place(box)
        source = self._source(_wire_places(self.edges, wires), bb=_bounds(self.root))
        return run_graphviz(source, format, "nop2", is_large=True)

    def _measure(self) -> None:
        """Ask Graphviz for the size of each node, and the width of each cluster's title."""
        graph = graphviz.Digraph(**self._defaults)
        for box, name in self._names.items():
            graph.node(name, self._attributes[box]["label"], pos="0,0")
        boxes = {name.encode(): box for box, name in self._names.items()}
        for line in run_graphviz(graph.source, "plain", "nop2").splitlines():
            kind, key, *figures = [*line.split(maxsplit=6), b"", b""]
            if kind == b"node" and key in boxes:
                box = boxes[key]
                box.width, box.height = (float(size) * POINTS_AN_INCH for size in figures[2:4])
                box.title_width = box.width

    def _source(self, wires: Sequence[Attributes] | None = None, **whole: str) -> str:
        def fill(graph: Any, holder: Box) -> None:
            for box in holder.members:
                if box.members:
                    with graph.subgraph(name=f"cluster_{self._names[box]}") as cluster:
                        cluster.attr(**self._attributes[box])
                        fill(cluster, box)
                elif box in self._names:
                    graph.node(self._names[box], **self._attributes[box])

        graph = graphviz.Digraph(**self._defaults)
        graph.graph_attr.update(whole)
        fill(graph, self.root)
        for at, edge in enumerate(self.edges):
            attributes: Mapping[str, str | None] = wires[at] if wires else {"label": edge.label}
            graph.edge(self._names[edge.source], self._names[edge.target], **attributes)
        return str(graph.source)


def _point(x: float, y: float) -> str:
    """Graphviz's y grows upwards."""
    return f"{x:.1f},{-y:.1f}"


def _bounds(box: Box) -> str:
    left, right = box.x - box.width / 2, box.x + box.width / 2
    return f"{_point(left, box.top + box.height)},{_point(right, box.top)}"


def _node_place(box: Box) -> Attributes:
    return {"pos": _point(box.x, box.top + box.height / 2)}


def _cluster_place(box: Box) -> Attributes:
    middle = box.x - box.width / 2 + box.title_width / 2
    return {"bb": _bounds(box), "lp": _point(middle, box.top + grid.HEADER / 2)}


def _wire_places(edges: Iterable[Edge], wires: Iterable[list[Point]]) -> list[Attributes]:
    """Curves through each wire's corners. Wires that start alike share one label."""
    places: list[Attributes] = []
    labelled = set()
    for edge, corners in zip(edges, wires, strict=True):
        x, tip = corners[-1]
        corners[-2:] = (x, min(corners[-2][1], tip - ARROW)), (x, tip - ARROW)
        curve = [corners[0]]
        for (x0, y0), (x1, y1) in pairwise(corners):
            if (x0, y0) != (x1, y1):
                curve += [(x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)]
        places.append({"pos": f"e,{_point(x, tip)} " + " ".join(_point(*each) for each in curve)})
        if edge.label and (edge.source, edge.label) not in labelled:
            labelled.add((edge.source, edge.label))
            x, y = corners[0]
            places[-1] |= {
                "label": edge.label,
                "lp": _point(x - LETTER * edge.letters / 2 - 8, y + grid.LABEL / 2),
            }
    return places

"""The layout of graphs that are too large for `dot`, and the process that Graphviz runs in."""

import itertools
import pickle
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

import cellcraft as cc
from benchmarks.drawing import NETWORKS, design_of
from cellcraft.render import diagram, grid
from cellcraft.render.graphviz_engine import worker
from tests.designer import designs

SVG = "{http://www.w3.org/2000/svg}"
DESIGNS = {
    **{shape: lambda shape=shape: design_of(shape, 12) for shape in NETWORKS},
    "resnet8": cc.templates.resnet8,
    "awkward names": designs.awkwardly_named,
}


def drawn(design):
    """By class and title, the points of each shape in the SVG; and all its text."""
    picture, shapes = ElementTree.fromstring(design.picture()), {}
    for group in picture.iter(f"{SVG}g"):
        if group.get("class") in ("node", "edge", "cluster"):
            numbers = re.findall(r"-?[\d.]+", group.find(f"{SVG}path").get("d"))
            title = group.find(f"{SVG}title").text
            shapes.setdefault(group.get("class"), {})[title] = np.float64(numbers).reshape(-1, 2)
    return shapes, [text.text for text in picture.iter(f"{SVG}text")]


def overlap(one, other):
    return (one.min(0) < other.max(0) - 1).all() and (other.min(0) < one.max(0) - 1).all()


def holders(shapes):
    return {
        (cluster, name)
        for cluster, frame in shapes.get("cluster", {}).items()
        for name, points in (shapes["node"] | shapes["cluster"]).items()
        if (frame.min(0) < points.min(0)).all() and (points.max(0) < frame.max(0)).all()
    }


@pytest.mark.parametrize("name", DESIGNS)
def test_the_grid_shows_what_dot_does_and_nothing_covers_a_node(name, monkeypatch):
    design = DESIGNS[name]()
    expected, expected_texts = drawn(design)
    monkeypatch.setattr(diagram, "MOST_FOR_DOT", 0)
    shapes, texts = drawn(design)
    assert {k: set(v) for k, v in shapes.items()} == {k: set(v) for k, v in expected.items()}
    assert set(texts) == set(expected_texts) and Counter(texts) <= Counter(expected_texts)
    assert holders(shapes) == holders(expected)
    nodes = shapes["node"]
    assert not any(overlap(*pair) for pair in itertools.combinations(nodes.values(), 2))
    for title, curve in shapes["edge"].items():
        source, target = (nodes[end] for end in title.split("->"))
        assert (
            abs(curve[0, 1] - source[:, 1].max()) < 1 and 0 < target[:, 1].min() - curve[-1, 1] < 9
        )
        pieces = [curve[at : at + 4] for at in range(0, len(curve) - 1, 3)]
        assert not any(overlap(piece, node) for piece in pieces for node in nodes.values())


def test_a_loop_is_cut_and_wired_back():
    root = grid.Box()
    first, second, third = nodes = [root.add() for _ in range(3)]
    links = [(first, second), (second, third), (third, first)]
    grid.assign_rows(nodes, links)
    assert [node.first_row for node in nodes] == [0, 1, 2]
    assert grid.arrange(root, links)[2][2][0] != second.x


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_long_chain_is_drawn_in_the_other_formats_too(format, start):
    assert design_of("chain", 520).picture(format).startswith(start)


def test_a_crash_of_graphviz_is_an_error_and_the_next_picture_is_drawn(monkeypatch):
    design = design_of("chain", 2)
    expected = design.picture()
    with monkeypatch.context() as patch:
        patch.setattr(pickle, "dump", lambda *_: worker.process.kill())
        with pytest.raises(cc.CellcraftError, match="Graphviz stopped"):
            design.picture()
    assert design.picture() == expected


def test_a_missing_system_library_is_named(monkeypatch, tmp_path):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('no libgobject-2.0.so.0')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker.stop()
    with pytest.raises(cc.CellcraftError, match=r"no libgobject.*apt install libglib"):
        design_of("chain", 2).picture()


def test_an_interrupt_ends_the_drawing_and_leaves_no_answer_for_the_next(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    design = design_of("chain", 2)
    expected, process = design.picture(), worker.process
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pickle, "load", interrupt)
        design_of("branches", 3).picture()
    assert process.poll() is not None
    assert design.picture() == expected

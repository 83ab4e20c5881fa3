"""Operator graphs under the edits of any design."""

import random

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.design.importing import GraphImport
from tests import reference
from tests.designer import random_edits

TYPES = [
    *random_edits.SHAPE_KEEPING_TYPES,
    "ge.Relu",
    "ge.Add",
    "ge.Const",
    "ge.Reshape",
    "ge.AddN",
]
X = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype("f4")
CONV = {"strides": (1, 1, 1, 1), "pads": (1, 1, 1, 1), "data_format": "NCHW"}


def imported():
    graph, values = GraphImport("Net", "net"), np.random.default_rng(1)
    graph.input("in.0", ("N", 3, 4, 4))
    graph.constant("shared.w", values.normal(size=(3, 3, 3, 3)).astype("f4"))
    graph.constant("half", np.array(0.5, "f4"))
    graph.node("ge.Conv2D", "a/b/conv", ["in.0", "shared.w"], ["1"], CONV)
    graph.node("ge.Relu", "a/b/7", ["1"], ["2"])
    graph.node("ge.Mul", "a/#3", ["2", "half"], ["3"])
    graph.node("ge.Conv2D", "c/conv", ["3", "shared.w"], ["4"], CONV, after=["1"])
    graph.node("ge.Add", "c/add", ["4", "in.0"], ["5"])
    graph.node("ge.Tanh", "y", ["5"], ["y"])
    graph.node("tf.Odd", "9", ["5", "", "shared.w"], ["6"], {"raw": b"\xff", "table": np.ones(2)})
    graph.output("y")
    return cc.Design.from_state(graph.finish())


def saved(design, folder):
    design.save(folder / "net.design.json", overwrite=True)
    return [(folder / f"net.design.{suffix}").read_bytes() for suffix in ("json", "safetensors")]


@pytest.mark.parametrize("seed", range(12))
def test_any_edits_can_be_read_saved_and_undone(seed, tmp_path):
    chooser, design = random.Random(seed), imported()
    original = saved(design, tmp_path)
    for _ in range(30):
        if not random_edits.edit(design, chooser, TYPES):
            continue
        assert cc.Design.from_json(design.to_json()).to_json() == design.to_json()
        assert len({node.address for node in design.nodes}) == len(design.nodes)
        assert design.tree().endswith(">") and design.summary() and design.picture("dot")
        if design.outputs and all(problem.severity != "error" for problem in design.problems):
            graph = cc.nn.recording.record(design.cell, design.inputs, training=False)
            assert {name: value.desc for name, value in graph.outputs.items()} == design.outputs
    edited = saved(design, tmp_path)
    assert saved(cc.Design.open(tmp_path / "net.design.json"), tmp_path) == edited
    while design.undo():
        pass
    assert saved(design, tmp_path) == original


@pytest.mark.parametrize(
    "edit",
    [
        lambda design: design.ungroup("a/"),
        lambda design: design.group(["a/"], "Stem"),
        lambda design: design.move("y", into="c/"),
        lambda design: design.rename("a/b/conv", "other.name#1"),
        lambda design: design.release("a/b/conv", "filter"),
        lambda design: design.add("ge.Identity", before="c/conv", port="filter"),
        lambda design: design.remove("9"),
    ],
)
def test_restructuring_keeps_weights_and_results(edit):
    design = imported()
    before, weights = design.run(X)["y"], list(design.parameters.values())
    edit(design)
    assert list(map(id, design.parameters.values())) == list(map(id, weights))
    reference.assert_close(design.run(X)["y"], before)


def test_a_shared_weight_outlives_its_first_reader_and_a_copy_has_its_own():
    design = imported()
    values = design.parameters["shared.w"].asnumpy()
    design.remove("a/b/conv")
    design.duplicate(["c/conv"])
    assert list(design.parameters) == ["shared.w", "shared.w_2"]
    for parameter in design.parameters.values():
        np.testing.assert_array_equal(parameter, values)


def test_weights_that_are_lost_are_a_problem_and_not_silent_zeros():
    design = cc.Design.from_json(imported().to_json())
    assert any("no values for shared.w" in problem.message for problem in design.problems)


def test_a_held_constant_is_set_like_an_attribute():
    design = imported()
    design.set("a/#3", x2=0)
    reference.assert_close(design.run(X)["y"], np.tanh(X))


def test_cells_and_operators_train_together_and_frozen_weights_stay():
    design = imported()
    design.add("Flatten", after="y")
    design.add("Dense", after="flatten", out_channels=2)
    for frozen in (True, False):
        design.freeze("a/", frozen)
        before = {name: parameter.asnumpy().copy() for name, parameter in design.parameters.items()}
        optimizer = cc.nn.SGD(design.cell.trainable_params(), 0.1)
        cc.Model(design, cc.nn.CrossEntropyLoss(), optimizer).train_step(X, np.array([0, 1], "i4"))
        same = {
            name for name, p in design.parameters.items() if (p.asnumpy() == before[name]).all()
        }
        assert same == ({"shared.w"} if frozen else set())


def test_any_name_is_kept_shown_literally_and_compiles(tmp_path):
    names = ["a/b:0", "a/b_0", "class", "1x", "层", "<b>x</b>", '"q"', "back\\N", "op", "#1", "x.y"]
    graph = GraphImport("Net", "net")
    graph.input("in", (2,))
    for before, name in zip(["in", *names], names, strict=False):
        graph.node("ge.Neg", name, [before], [name])
    graph.output("x.y")
    cc.Design.from_state(graph.finish()).save(tmp_path / "net.design.json")
    design, module = cc.Design.open(tmp_path / "net.design.json"), {}
    exec(design.to_code("ge"), module)
    rebuilt = module["build"]()
    assert [node.name for node in rebuilt.get_all_nodes()] == ["in", *names]
    assert rebuilt.run(np.array([1.0, 2.0]))["x.y"].tolist() == [-1, -2]
    assert all(text in design.picture("svg").decode() for text in ("&lt;b&gt;x", "back\\N", "层"))


def test_a_filter_that_does_not_fit_is_described_by_its_own_channels():
    design = cc.Design.open(reference.path("models", "tensorflow", "mobilenet_025_128.pb"))
    design.set("input_1", shape=("N", 1, 28, 28))
    assert "a filter for 3 input channel(s)" in design.problems[0].message

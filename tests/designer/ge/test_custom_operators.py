"""Operators that users register."""

import subprocess
import sys

import numba
import numpy as np
import pytest

import cellcraft as cc
from cellcraft import ge
from cellcraft.design.operators.registry import OPERATOR_TYPES
from cellcraft.ge import op
from cellcraft_kernel.operators.custom import CUSTOM
from tests import reference
from tests.designer.ge.graphdefs import node, placeholder
from tests.designer.ge.round_trips import rebuilt_from_code

X = np.random.default_rng(0).normal(size=(5, 3)).astype("f4")


@pytest.fixture(autouse=True)
def forget_operators():
    built_in = set(CUSTOM)
    yield
    for name in CUSTOM.keys() - built_in:
        del CUSTOM[name]
        OPERATOR_TYPES.pop(f"custom.{name}", None)


def register_cube(with_gradient=True):
    return ge.register_operator(
        "Cube",
        lambda x, gain: gain * x**3,
        attributes={"gain": 1.0},
        gradient=(lambda x, dy, gain: 3 * gain * x**2 * dy) if with_gradient else None,
    )


def graph_with(make):
    x = op.Data("x", shape=("N", 3))
    return ge.Graph().set_inputs(x).set_outputs(make(x))


def test_a_numba_function_runs_with_its_shape_rule():
    @ge.register_operator(
        "RowExtremes", outputs=("low", "high"), shape=lambda x: [x.shape[:1], x.shape[:1]]
    )
    @numba.njit
    def extremes(x):
        low, high = np.empty(len(x), x.dtype), np.empty(len(x), x.dtype)
        for row in range(len(x)):
            low[row], high[row] = x[row].min(), x[row].max()
        return low, high

    graph = graph_with(lambda x: op.Neg("y").set_input_x_by_name(extremes(x=x), "high"))
    assert "RowExtremes" in dir(op) and str(graph.outputs["y"]) == "N float32"
    np.testing.assert_array_equal(graph.run(X)["y"], -X.max(1))


def test_inputs_may_be_optional_or_many():
    ge.register_operator("Shift", lambda x, by=1: x + by, inputs=("x", "by?"))
    ge.register_operator("Median", lambda *x: np.median(x, axis=0), inputs=("x*",))
    graph = graph_with(lambda x: op.Median("y", x=[x, op.Shift(x=x), op.Shift(x=x, by=x)]))
    reference.assert_close(graph.run(X)["y"], np.median([X, X + 1, 2 * X], axis=0))


def trained_step(design):
    optimizer = cc.nn.SGD(design.cell.trainable_params(), 0.01)
    cc.Model(design, cc.nn.MSELoss(), optimizer).train_step(X, np.ones_like(X))


def weighted_cube(x):
    weight = op.Const("w", np.full(3, 0.5, "f4"), trainable=True)
    return op.Cube("y", x=op.Mul(x1=x, x2=weight), gain=2.0)


def test_a_weight_before_it_learns_by_its_gradient():
    register_cube()
    graph = graph_with(weighted_cube)
    trained_step(graph)

    def loss(w):
        return ((2 * (X * w) ** 3 - 1) ** 2).mean()

    slopes = [(loss(0.5 + step) - loss(0.5 - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    reference.assert_close(graph.parameters["w"], 0.5 - 0.01 * np.array(slopes))


def test_training_without_a_gradient_says_so():
    register_cube(with_gradient=False)
    with pytest.raises(cc.CellcraftError, match="Cube was registered without a gradient"):
        trained_step(graph_with(weighted_cube))


def test_registering_again_changes_the_graphs_that_use_it():
    register_cube()
    graph = graph_with(lambda x: op.Cube("y", x=x))
    reference.assert_close(graph.run(X)["y"], X**3)
    ge.register_operator("Cube", lambda x: x[:, :1], shape=lambda x: (x.shape[0], 1))
    reference.assert_close(graph.run(X)["y"], X[:, :1])


def test_it_goes_among_cells_and_into_code(tmp_path):
    register_cube()
    design = cc.Design()
    design.set("x", shape=("N", 3))
    design.add("ReLU")
    design.add("custom.Cube", gain=2.0)
    for each in (design, rebuilt_from_code(design, tmp_path)):
        reference.assert_close(each.run(X)["output"], 2 * np.maximum(X, 0) ** 3)
    with pytest.raises(cc.CellcraftError, match=r"cube.*ONNX has no"):
        design.export(tmp_path / "net.onnx")


def test_a_file_has_only_its_name(tmp_path):
    register_cube()
    graph = graph_with(lambda x: op.Cube("y", x=x, gain=2.0))
    graph.save(tmp_path / "net.design.json")
    ge.save_model(tmp_path / "net", ge.build_model(graph))
    script = """
import cellcraft as cc, numpy as np, pytest
x, design = np.ones((1, 3), "f4"), cc.Design.open("net.design.json")
assert "register" in design.problems[0].message
with pytest.raises(cc.CellcraftError, match="Cube, which is not registered"):
    cc.Model.load("net.cellcraft").predict(x)
cc.ge.register_operator("Cube", lambda x, gain: x - gain, attributes={"gain": 1.0})
assert design.problems == []
assert design.run(x)["y"].tolist() == [[-1] * 3]
assert np.asarray(cc.Model.load("net.cellcraft").predict(x)).tolist() == [[-1] * 3]
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (ge.parse_tensorflow, placeholder("x", -1, 3) + node("y", "Cube", "x", gain="f: 2")),
        (
            ge.parse_caffe,
            'input: "x" input_shape { dim: [5, 3] } '
            'layer { name: "y" type: "Cube" bottom: "x" top: "y" cube_param { gain: 2 } }',
        ),
    ],
    ids=["TensorFlow", "Caffe"],
)
def test_it_stands_in_for_a_files_unknown_operator(parse, text):
    graph = parse(text.encode())
    assert [problem.node for problem in ge.check_support(graph)] == ["y"]
    register_cube()
    assert ge.check_support(graph) == []
    reference.assert_close(*graph.run(X).values(), 2 * X**3)


@pytest.mark.parametrize(
    ("compute", "cause"),
    [
        (lambda x: x[:1], "returned 1×3, where 5×3 was expected"),
        (lambda x: None, "returned None"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: np.negative(x, out=x), "read-only"),
    ],
)
def test_a_faulty_function_is_reported_at_its_node(compute, cause):
    faulty = ge.register_operator("Faulty", compute)
    with pytest.raises(cc.CellcraftError, match=f"mine .*{cause}"):
        graph_with(lambda x: faulty("mine", x=x)).run(X)


@pytest.mark.parametrize(
    ("name", "prototype", "cause"),
    [
        ("Relu", {}, "already a Relu"),
        ("my op", {}, "cannot be a name"),
        ("Mine", {"inputs": ("a?", "b")}, "come last"),
        ("Mine", {"attributes": {"x": 1}}, "distinct names"),
        ("Mine", {"shape": (3,)}, "must be a function"),
    ],
)
def test_a_faulty_prototype_is_refused(name, prototype, cause):
    with pytest.raises(cc.CellcraftError, match=cause):
        ge.register_operator(name, np.abs, **prototype)

"""The cases in samples/ are recorded from TensorFlow 2.22 by scripts/record_tensorflow_cases.py."""

import gzip
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import cellcraft as cc
from cellcraft import ge
from cellcraft_kernel.graph import substitute
from tests import reference
from tests.designer.ge.graphdefs import const, node, placeholder
from tests.designer.ge.round_trips import rebuilt_from_code, through_every_file

SAMPLES = Path(__file__).parent / "samples"
RECORDED = dict(np.load(SAMPLES / "tensorflow.npz"))
FEEDS = {key[3:]: array for key, array in RECORDED.items() if key.startswith("in:")}
CASES = [key[4:] for key in RECORDED if key.startswith("out:")]
OUTPUTS = [f"case/{name}:0" for name in CASES]


@pytest.fixture(scope="module")
def graph():
    return ge.parse_tensorflow(SAMPLES / "tensorflow.pb", outputs=OUTPUTS)


@pytest.fixture(scope="module")
def results(graph):
    return graph.run(FEEDS)


def assert_as_recorded(name, found):
    expected = RECORDED[f"out:{name}"]
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_an_operator_computes_what_tensorflow_does(name, results):
    assert_as_recorded(name, results[f"case/{name}:0"])


def test_every_shape_is_inferred_with_a_symbolic_batch(graph):
    assert graph.problems == []
    for name in CASES:
        shape = graph.outputs[f"case/{name}:0"].shape
        sizes = substitute(shape, {"N": 2})
        assert sizes == RECORDED[f"out:{name}"].shape, name
    assert str(graph.outputs["case/reshape_by_arithmetic:0"]) == "3*N×2×28 float32"


def test_the_text_form_is_the_same_graph(graph):
    text = gzip.decompress((SAMPLES / "tensorflow.pbtxt.gz").read_bytes())
    other = ge.parse_tensorflow(text, outputs=OUTPUTS)
    assert other.document.root.nodes == graph.document.root.nodes
    for mine, theirs in zip(other.parameters.values(), graph.parameters.values(), strict=True):
        np.testing.assert_array_equal(mine, theirs)


def test_the_cases_survive_onnx_and_builder_code(graph, tmp_path):
    graph.export(tmp_path / "cases.onnx", inputs=FEEDS)
    session = onnxruntime.InferenceSession(tmp_path / "cases.onnx")
    rebuilt = rebuilt_from_code(graph, tmp_path).run(FEEDS)
    for name, exported in zip(CASES, session.run(OUTPUTS, FEEDS), strict=True):
        assert_as_recorded(name, exported)
        assert_as_recorded(name, rebuilt[f"case/{name}:0"])


def parse(*nodes, **options):
    return ge.parse_tensorflow("".join(nodes).encode(), **options)


def test_same_padding_at_stride_2_pads_after_and_not_before(tmp_path):
    conv = node("y", "Conv2D", "x", "w", strides="list { i: [1, 2, 2, 1] }", padding='s: "SAME"')
    graph = parse(placeholder("x", -1, 6, 6, 1), const("w", np.ones((3, 3, 1, 1), "f4")), conv)
    x = np.arange(36, dtype="f4").reshape(1, 6, 6, 1)
    padded = np.pad(x[0, ..., 0], (0, 1))
    expected = [[padded[i : i + 3, j : j + 3].sum() for j in (0, 2, 4)] for i in (0, 2, 4)]
    for design in through_every_file(graph, tmp_path):
        reference.assert_close(design.run(x)["y:0"][0, ..., 0], expected)


def test_channels_last_keeps_its_order_into_a_dense_layer(tmp_path):
    random = np.random.default_rng(0)
    x, mix, w = (random.normal(size=s).astype("f4") for s in ((7, 2, 3, 5), (1, 1, 5, 5), (30, 4)))
    graph = parse(
        *(placeholder("x", -1, 2, 3, 5), const("mix", mix), const("w", w)),
        node("c", "Conv2D", "x", "mix", strides="list { i: [1, 1, 1, 1] }", padding='s: "VALID"'),
        *(const("shape", np.array([-1, 30])), node("flat", "Reshape", "c", "shape")),
        node("y", "MatMul", "flat", "w"),
    )
    for design in through_every_file(graph, tmp_path):
        reference.assert_close(design.run(x)["y:0"], (x @ mix[0, 0]).reshape(7, 30) @ w)


def test_weights_are_inside_their_nodes_and_scopes_are_groups():
    graph = parse(
        placeholder("x", -1, 3),
        const("dense/kernel", np.ones((3, 2), "f4")),
        node("dense/kernel/read", "Identity", "dense/kernel"),
        node("dense/MatMul", "MatMul", "x", "dense/kernel/read"),
        node("dense/Relu", "Relu", "dense/MatMul"),
        node("out", "Tanh", "dense/Relu"),
    )
    assert [info.name for info in graph.root.children] == ["x", "dense", "out", "out:0"]
    assert [info.address for info in graph.node("dense/").children] == [
        "dense/MatMul",
        "dense/Relu",
    ]
    assert list(graph.node("dense/MatMul").parameters) == ["dense/kernel"]
    assert [parameter.name for parameter in graph.cell.trainable_params()] == ["dense/kernel"]


def test_an_unknown_operator_opens_is_listed_and_can_be_cut_off(tmp_path):
    nodes = [
        *(placeholder("x", 2), node("a", "Abs", "x"), const("table", np.ones(3, "f4"))),
        *(node("odd", "Frobnicate", "a", "table", gain="f: 0.1"), node("y", "Relu", "odd:1")),
    ]
    parse(*nodes).save(tmp_path / "net.design.json")
    graph = cc.Design.open(tmp_path / "net.design.json")
    (problem,) = ge.check_support(graph, "CPU")
    assert (problem.node, graph.node("odd").attributes) == ("odd", {"gain": 0.1})
    assert graph.parameters["table"].asnumpy().tolist() == [1, 1, 1]
    assert b"Frobnicate" in graph.picture("svg")
    with pytest.raises(cc.CellcraftError, match="Frobnicate"):
        graph.run(np.ones(2))
    problem.fixes[0].apply()
    for cut in (graph, parse(*nodes, outputs=["a:0"]), parse(*nodes, options={"out_nodes": "a:0"})):
        assert cut.run(np.array([-1, 2.0]))["a:0"].tolist() == [1, 2]
    assert parse(*nodes, inputs={"odd:1": [1]}).run(np.array([-1.0]))["y:0"] == 0


def test_an_attribute_that_is_not_implemented_is_a_problem():
    graph = parse(placeholder("x", 2), node("y", "Relu", "x", ceiling="f: 6"))
    (problem,) = graph.problems
    assert problem.severity == "error" and "'ceiling'" in problem.message
    problem.fixes[0].apply()
    assert graph.problems == []


def test_a_variable_asks_for_a_frozen_graph():
    graph = parse(placeholder("x", 2), node("w", "VariableV2"), node("y", "Mul", "x", "w"))
    assert "Freeze the graph" in graph.problems[0].message


def test_a_long_chain_opens_without_recursion():
    chain = [node(f"s{n // 50}/n{n + 1}", "Neg", f"s{(n - 1) // 50}/n{n}") for n in range(5000)]
    graph = parse(placeholder("s-1/n0", 2), *chain[::-1])
    assert len(graph.root.children) == 102
    assert graph.problems == []
    assert list(map(str, graph.outputs.values())) == ["2 float32"]

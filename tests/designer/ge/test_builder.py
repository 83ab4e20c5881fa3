"""The calls of GE's manual: describing operators, and changing the graph that they make."""

import inspect

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import ge
from cellcraft.ge import op
from tests import reference
from tests.designer.ge import sample
from tests.designer.ge.round_trips import rebuilt_from_code, through_every_file

X = np.array([[-1, 2, -3, 4], [5, -6, 7, -8]], "f4")


def data(name="x", shape=("N", 4), **more):
    return op.Data(name, shape=shape, **more)


def graph_of(inputs, outputs):
    return ge.Graph().set_inputs(inputs).set_outputs(outputs)


def assert_is_the_sample(design):
    (probabilities, doubled), expected = design.run(sample.X).values(), sample.expected()
    reference.assert_close(probabilities, expected[0])
    np.testing.assert_array_equal(doubled, expected[1], strict=True)


def test_the_manuals_sample_matches_numpy_in_every_form(tmp_path):
    graph = sample.graph()
    assert graph.problems == []
    assert list(graph.outputs) == ["Softmax", "add"]
    for design in (*through_every_file(graph, tmp_path), rebuilt_from_code(graph, tmp_path)):
        assert_is_the_sample(design)


def test_inference_overrides_the_descriptors_that_the_sample_declares():
    graph = sample.graph()
    found = {name: graph.find_node_by_name(name).get_output_desc() for name in ("quant", "Conv2d1")}
    assert found["quant"].get_data_type() == "int8"
    assert found["Conv2d1"] == ge.TensorDesc((1, 1, 28, 28), ge.FORMAT_NCHW, ge.DT_INT32)


def test_without_its_descriptors_the_samples_convolution_says_what_is_wrong():
    x, weight = data(shape=(1, 1, 28, 28)), np.ones((2, 2, 1, 1), "f4")
    conv = op.Conv2D("conv", x=x, filter=weight, strides=[1, 1, 1, 1], pads=[0, 1, 0, 1])
    graph = graph_of(x, conv)
    (problem,) = graph.problems
    assert "read as NHWC, its input has 28" in problem.message
    conv.update_input_desc_x(ge.TensorDesc(format=ge.FORMAT_NCHW))
    conv.update_input_desc_filter(ge.TensorDesc(format=ge.FORMAT_HWCN))
    assert graph.outputs["conv"].shape == (1, 1, 28, 28)


def test_keywords_build_what_chained_calls_do():
    x = data()
    chained = op.LeakyRelu("y").set_input_x(x).set_attr_negative_slope(0.5)
    by_keyword = op.LeakyRelu("y", x=x, negative_slope=0.5)
    assert graph_of(x, chained).to_json() == graph_of(x, by_keyword).to_json()


def test_completion_finds_operators_setters_and_keywords():
    assert {"Data", "Const", "Conv2D", "AscendQuant"} <= set(dir(op))
    methods = "set_input_filter set_input_x_by_name set_attr_pads update_output_desc_y"
    assert set(methods.split()) <= set(dir(op.Conv2D()))
    keywords = inspect.signature(op.Conv2D).parameters
    assert list(keywords)[:4] == ["name", "x", "filter", "bias"]
    assert keywords["groups"].default == 1
    assert "top, bottom, left and right" in op.Conv2D.set_attr_pads.__doc__


def test_outputs_are_chosen_by_port_name_or_number():
    x = data()
    ones = np.ones(4, "f4")
    norm = op.LayerNorm("n", x=x, gamma=ones, beta=ones, begin_norm_axis=1, begin_params_axis=1)
    halves = op.SplitD("s", x=x, split_dim=1, num_split=2)
    right = op.Neg("right").set_input_x_by_name(halves, "y1")
    results = graph_of(x, [(norm, "variance"), (halves, [0]), right]).run(X)
    assert list(results) == ["n:2", "s", "right"]
    expected = X.var(1, keepdims=True), X[:, :2], -X[:, 2:]
    for result, values in zip(results.values(), expected, strict=True):
        reference.assert_close(result, values)
    assert list(graph_of(x, halves).outputs) == ["s:0", "s:1"]
    assert list(graph_of(x, {"half": (halves, 1)}).outputs) == ["half"]


def test_inputs_follow_their_index_and_a_port_may_take_many():
    a, b = data("a", index=1), data("b", index=0)
    joined = op.ConcatD("y", concat_dim=0, N=3).create_dynamic_input_x(3)
    for index, source in enumerate((a, b, a)):
        joined.set_dynamic_input_x(index, source)
    graph = graph_of([a, b], joined)
    assert list(graph.inputs) == ["b", "a"]
    np.testing.assert_array_equal(graph.run({"a": X, "b": -X})["y"], np.concatenate([X, -X, X]))


def test_a_const_takes_its_values_from_files_tensors_and_initializers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("w.npy", X)
    X.astype("f2").tofile("w.bin")
    consts = [
        op.Const("array", X),
        op.Const("npy", source="w.npy"),
        op.Const("bin", source=tmp_path / "w.bin", shape=(2, 4), dtype="float16"),
        op.Const("bytes").set_attr_value(ge.Tensor(ge.TensorDesc((2, 4)), X.tobytes())),
    ]
    x = data()
    graph = graph_of(x, [*consts, op.Const("ones", shape=(3,), init="ones"), op.Abs("y", x=x)])
    (tmp_path / "w.npy").unlink()
    *given, ones, _ = graph.run(X).values()
    assert [each.tolist() for each in given] == [X.tolist()] * 4
    assert (given[2].dtype, ones.tolist()) == ("float16", [1, 1, 1])


def test_only_a_trainable_const_learns():
    x = data()
    weight = op.Const("w", shape=(4, 1), init="zeros", trainable=True)
    graph = graph_of(x, op.Add(x1=op.MatMul(x1=x, x2=weight), x2=op.Const("b", np.ones(1, "f4"))))
    assert [parameter.name for parameter in graph.cell.trainable_params()] == ["w"]
    model = cc.Model(graph, cc.nn.MSELoss(), cc.nn.SGD(graph.cell.trainable_params(), 0.1))
    model.train_step(X, np.zeros((2, 1), "f4"))
    reference.assert_close(graph.parameters["w"].asnumpy()[:, 0], -0.1 * X.sum(0))


def test_a_graph_follows_its_operators_and_keeps_its_own_edits():
    x = data()
    power = op.Power("y", x=x, scale=2.0)
    graph = graph_of(x, power)
    graph.set("y", shift=1.0)
    power.set_attr_power(2.0).set_input_x(op.Abs("size", x=x))
    reference.assert_close(graph.run(X)["y"], (2 * np.abs(X) + 1) ** 2)


def chain():
    x = data()
    return graph_of(x, op.Sub("y", x1=op.Relu("relu", x=x), x2=np.arange(4, dtype="f4")))


def test_nodes_tell_their_neighbours_and_a_held_weight_is_a_const():
    graph = chain()
    x, relu, const, y = graph.get_all_nodes()
    assert [node.get_type() for node in (x, relu, const, y)] == ["Data", "Relu", "Const", "Sub"]
    assert [y.get_in_data_node(port) for port in ("x1", 1)] == [(relu, 0), (const, 0)]
    assert relu.get_out_data_nodes() == [(y, 0)]
    const.set_attr("value", np.ones(4, "f4"))
    reference.assert_close(graph.run(X)["y"], np.maximum(X, 0) - 1)


def test_each_edit_is_one_step_of_undo():
    graph = chain()
    edits = [
        lambda: graph.remove_node("relu"),
        lambda: graph.add_node_by_op(op.Neg("neg")),
        lambda: graph.add_data_edge("x", 0, "neg", "x"),
        lambda: graph.add_data_edge("neg", "y", "y", 0),
        lambda: graph.add_control_edge("x", "y"),
        lambda: graph.remove_edge("x", -1, "y", -1),
    ]
    states = []
    for edit in edits:
        states.append(graph.to_json())
        edit()
    reference.assert_close(graph.run(X)["y"], -X - np.arange(4))
    for state in reversed(states):
        graph.undo()
        assert graph.to_json() == state
    reference.assert_close(graph.run(X)["y"], np.maximum(X, 0) - np.arange(4))


def test_a_control_edge_survives_files_and_code(tmp_path):
    x = data()
    graph = graph_of(x, op.Abs("y", x=x).add_control_input(op.Neg("first", x=x)))
    graph.save(tmp_path / "net.design.json")
    opened = ge.Graph.open(tmp_path / "net.design.json")
    for each in (graph, opened, rebuilt_from_code(graph, tmp_path)):
        first, y = map(each.find_node_by_name, ("first", "y"))
        assert (y.get_in_control_nodes(), first.get_out_control_nodes()) == ([first], [y])
        reference.assert_close(each.run(X)["y"], np.abs(X))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda g: g.add_data_edge("x", 0, "y", 0), "has an edge. Remove that first"),
        (lambda g: g.add_data_edge("x", 1, "y", 0), "x has no output 1"),
        (lambda g: g.add_data_edge("x", 0, "y", 2), "has no input 2"),
        (lambda g: g.remove_edge("x", 0, "y", 0), "relu:0 feeds that"),
        (lambda g: g.remove_edge("x", -1, "y", -1), "No control edge"),
        (lambda g: g.add_control_edge("y", "relu"), "cycle|loop"),
        (lambda g: g.remove_node("rellu"), "Did you mean"),
        (lambda g: g.remove_node(op.Abs("other")), "add_node_by_op"),
        (lambda g: g.add_node_by_op(op.Abs), "Call it"),
        (lambda g: g.add_node_by_op(op.Abs("relu")), "two operators named 'relu'"),
        (lambda g: g.set_inputs([op.Abs("a")]), "An input is a Data operator"),
        (lambda g: g.set_outputs([("y", "z")]), "no output 'z'"),
    ],
)
def test_a_refused_edit_names_the_cause_and_changes_nothing(edit, cause):
    graph = chain()
    before = graph.to_json()
    with pytest.raises(cc.CellcraftError, match=cause):
        edit(graph)
    assert graph.to_json() == before


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: op.Conv2d, "Conv2D"),
        (lambda: op.Conv2D(stride=2), "strides"),
        (lambda: op.Conv2D().set_attr_stride([1, 1, 1, 1]), "set_attr_strides"),
        (lambda: op.Conv2D(strides=[2, 2]), "4"),
        (lambda: op.Conv2D().set_attr_pads(0, 1, 0, 1), "set_attr_pads"),
        (lambda: op.Abs().set_input_x("data"), "operator"),
        (lambda: op.Abs().set_input_x_by_name(data(), "z"), "no output 'z'"),
        (lambda: ge.TensorDesc((1,), "NC1HWC0"), "NCHW"),
        (lambda: ge.Tensor(ge.TensorDesc((3,)), bytes(8)), "not 3 float32"),
    ],
)
def test_a_mistake_in_describing_an_operator_says_what_is_right(mistake, cause):
    with pytest.raises(cc.CellcraftError, match=cause):
        mistake()


def test_a_refused_change_to_an_operator_leaves_it_as_it_was():
    x = data()
    first = op.Abs("first", x=x)
    last = op.Neg("last", x=first)
    graph = graph_of(x, last)
    with pytest.raises(cc.CellcraftError, match="cycle"):
        first.set_input_x(last)
    for each in (graph, graph_of(x, last)):
        reference.assert_close(each.run(X)["last"], -np.abs(X))


def test_a_long_chain_is_built_without_recursion():
    x = y = data()
    for _ in range(3000):
        y = op.Neg(x=y)
    assert len(graph_of(x, y).get_all_nodes()) == 3001

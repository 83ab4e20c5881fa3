import inspect
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from tests import reference
from tests.designer import designs
from tests.designer.designs import addresses, flow

X = np.random.default_rng(0).standard_normal((2, 4)).astype("float32")


def cell_of(construct, **members):
    net = type("Net", (nn.Cell,), {"construct": construct})()
    for name, member in members.items():
        setattr(net, name, member)
    return net


@pytest.mark.parametrize("case", reference.cases("model"))
def test_recorded_networks_give_mindspores_outputs(case):
    net, arrays = designs.recorded_network(case["id"])
    inputs = designs.numbered(arrays, "in")
    design = cc.Design.from_cell(net, *inputs)
    got = design.run(dict(zip(design.inputs, inputs, strict=True)))
    designs.assert_same_outputs(list(got.values()), designs.numbered(arrays, "eval"), case["tol"])
    assert list(design.parameters) == case["params"]


def test_one_relu_called_four_times_is_one_member_and_four_nodes():
    net, arrays = designs.recorded_network("lenet5")
    design = cc.Design.from_cell(net, arrays["in/0"])
    route = [
        "x",
        "conv1",
        "relu",
        "pool",
        "conv2",
        "relu#2",
        "pool#2",
        "flatten",
        "fc1",
        "relu#3",
        "fc2",
        "relu#4",
        "fc3",
        "output",
    ]
    assert flow(design) == sorted(pairwise(route))
    assert design.tree().count("ReLU") == 1


def test_a_design_shares_parameters_and_never_restructures_the_cell():
    net, arrays = designs.recorded_network("lenet5")
    printed = repr(net)
    design = cc.Design.from_cell(net, arrays["in/0"])
    snapshot = design.cell
    design.rename("fc3", "head")
    design.add("Tanh")
    assert design.cell.head.weight is net.fc3.weight
    assert repr(net) == repr(snapshot) == printed
    net.fc3.weight.set_data(0.0)
    net.fc3.bias.set_data(0.5)
    np.testing.assert_allclose(design.run(arrays["in/0"])["output"], np.tanh(0.5), rtol=1e-5)


def test_instances_of_other_sizes_are_one_block_with_the_authors_arguments():
    class Stage(nn.Cell):
        def __init__(self, width_in, width_out):
            super().__init__()
            self.fc = nn.Dense(width_in, width_out)
            self.norm = nn.BatchNorm1d(width_out)

        def construct(self, x):
            return self.norm(self.fc(x))

    design = cc.Design.from_cell(nn.SequentialCell(Stage(4, 6), Stage(6, 2)), X)
    assert len(design.document.blocks) == 2
    assert design.node("1").attributes == {"width_in": 6, "width_out": 2}
    assert "Stage(4, 6), Stage(6, 2)" in design.to_code()


def test_the_batch_stays_symbolic_through_shapes():
    net = cell_of(
        lambda self, x: x.reshape(x.shape[0] * 2, -1).reshape(x.shape[0], 2, 2) / x.shape[0]
    )
    design = cc.Design.from_cell(net, X)
    assert str(design.outputs["output"]) == "N×2×2 float32"
    np.testing.assert_allclose(design.run(np.ones((5, 4)))["output"], np.full((5, 2, 2), 0.2))


@pytest.mark.parametrize(
    ("construct", "pack", "signature"),
    [
        (lambda self, inputs: inputs[0] - inputs[1], lambda *xs: [xs], "(self, inputs)"),
        (lambda self, *inputs: inputs[0] - inputs[1], lambda *xs: xs, "(self, *inputs)"),
        (lambda self, a, b: a - b, lambda *xs: xs, "(self, a, b)"),
    ],
)
def test_the_way_inputs_are_passed_is_kept(construct, pack, signature):
    design = cc.Design.from_cell(cell_of(construct), *pack(X, X))
    assert f"def construct{signature}" in design.to_code()
    np.testing.assert_allclose(design.cell(*pack(3 * X, X)), 2 * X, rtol=1e-6)


def test_members_reached_through_containers_and_other_blocks():
    inner = cell_of(lambda self, x: self.fc(x), fc=nn.Dense(4, 4))
    net = cell_of(
        lambda self, x: (
            self.layers[:1](self.inner.fc(self.inner(x))) + self.heads[1](x) * self.heads[0](x)
        ),
        inner=inner,
        layers=nn.SequentialCell(nn.Dense(4, 4), nn.Dense(4, 9)),
        heads=nn.CellList([nn.Dense(4, 4), nn.Dense(4, 4)]),
    )
    design = cc.Design.from_cell(net, X)
    assert {"inner.fc#2", "layers.0#2"} <= set(addresses(design))
    assert design.tree() == repr(net)
    assert designs.errors(design) == []
    np.testing.assert_array_equal(design.cell(X), net(X))


def test_a_sequential_cell_can_be_the_whole_network():
    net = nn.SequentialCell(OrderedDict(x=nn.Dense(4, 3), output=nn.BatchNorm1d(3)))
    design = cc.Design.from_cell(net, X)
    assert design.tree() == repr(net)
    design.add("ReLU", after="x")
    assert "x.weight" in design.parameters
    assert design.run(X).popitem()[1].shape == (2, 3)


class Branching(nn.Cell):
    def construct(self, x):
        if x.sum() > 0:
            return x
        return -x


class ByMode(nn.Cell):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.ReLU(), nn.Tanh()

    def construct(self, x):
        return self.a(self.b(x)) if self.training else self.b(self.a(x))


@pytest.mark.parametrize(("kind", "cause"), [(Branching, "values"), (ByMode, "another order")])
def test_a_branch_is_refused_naming_the_cell_and_the_line(kind, cause):
    line = inspect.getsourcelines(kind.construct)[1] + 1
    with pytest.raises(
        cc.CellcraftError, match=f"{kind.__name__} cannot be drawn at line {line}.*{cause}"
    ):
        cc.Design.from_cell(nn.SequentialCell(nn.ReLU(), kind()), X)


def test_a_cell_whose_sizes_do_not_fit_opens_with_the_problem():
    net = cell_of(lambda self, x: self.b(ops.relu(self.a(x))), a=nn.Dense(4, 5), b=nn.Dense(6, 2))
    (problem,) = cc.Design.from_cell(net, X).problems
    assert "b (Dense) expects 6 input features, but relu gives 5" in problem.message


def test_without_inputs_the_calls_are_drawn_and_the_shape_is_asked_for():
    net, arrays = designs.recorded_network("resnet")
    design = cc.Design.from_cell(net)
    (problem,) = design.problems
    assert (problem.node, design.tree()) == ("x", repr(net))
    design.set("x", shape=("N", 3, 12, 12))
    reference.assert_close(design.run(arrays["in/0"])["output"], arrays["eval/0"])


def test_without_inputs_a_cell_that_reads_shapes_shows_its_members():
    net = cell_of(lambda self, x: self.fc(x.reshape(-1, x.shape[2])), fc=nn.Dense(4, 2))
    assert addresses(cc.Design.from_cell(net)) == ["x", "fc", "output"]

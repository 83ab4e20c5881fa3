"""Code that branches on `self.training`, or assigns to a part of a tensor, becomes a design."""

import runpy

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from tests import reference
from tests.designer.every_node import Calling

X = np.random.default_rng(0).standard_normal((6, 4), "float32")


class DropPath(nn.Cell):
    def __init__(self, share):
        super().__init__()
        self.dropout = nn.Dropout(p=share)

    def construct(self, x):
        if not self.training:
            return x
        return x * self.dropout(ops.ones((x.shape[0], 1)))


class Residual(nn.Cell):
    def __init__(self, share):
        super().__init__()
        self.fc, self.drop_path = nn.Dense(4, 4, "he_normal"), DropPath(share)

    def construct(self, x):
        return x + self.drop_path(self.fc(x))


class Branches(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.extra, self.last = (nn.Dense(4, 4, "he_normal") for _ in range(3))

    def construct(self, x):
        x = self.first(x).relu()
        x = self.extra(x) * 2 if self.training else x - 1
        x = ops.dropout(x, 0.0, self.training)
        return self.last(x) if self.training else self.last(x).sigmoid()


def through_code(design, tmp_path):
    design.export(tmp_path / "net.py")
    return runpy.run_path(str(tmp_path / "net.py"))["load"]()


@pytest.mark.parametrize("training", [False, True])
def test_each_mode_of_a_design_and_of_its_code_is_the_cells(training, tmp_path):
    net = Branches()
    design = cc.Design.from_cell(net, X)
    assert design.problems == []
    weights = {name: parameter.asnumpy() for name, parameter in design.parameters.items()}
    stored = cc.Design.from_json(design.to_json(), weights)
    for other in (design.cell, stored.cell, through_code(design, tmp_path)):
        reference.assert_close(other.set_train(training)(X), net.set_train(training)(X))


def test_stochastic_depth_drops_whole_samples_in_training_only(tmp_path):
    cc.set_seed(0)
    net = nn.SequentialCell(Residual(0.5), Residual(1e-9))
    design, many = cc.Design.from_cell(net, X), np.tile(X[:1], (200, 1))
    design.export(tmp_path / "net.onnx")
    for network in (design, cc.Design.open(tmp_path / "net.onnx")):
        reference.assert_close(*network.run(X).values(), net(X))
    dropped, kept = net[1](many[:1]), net[1](many[:1] + 2 * net[0].fc(many[:1]).asnumpy())
    rows = design.cell.set_train()(many).asnumpy()
    is_dropped, is_kept = (np.isclose(rows, y.asnumpy(), atol=1e-4).all(1) for y in (dropped, kept))
    assert (is_dropped ^ is_kept).all() and 70 < is_dropped.sum() < 130


def test_a_member_that_only_training_calls_learns():
    design = cc.Design.from_cell(Branches(), X)
    before = design.parameters["extra.weight"].asnumpy()
    model = cc.Model(design, nn.MSELoss(), nn.SGD(list(design.parameters.values())))
    model.train(1, (X, X))
    assert not np.array_equal(design.parameters["extra.weight"].asnumpy(), before)


def test_an_output_that_only_training_has_is_left_out_with_a_warning():
    def call(self, x):
        return (self.layer(x), x.relu()) if self.training else x.relu()

    with pytest.warns(UserWarning, match="1 more tensor.* in training"):
        design = cc.Design.from_cell(Calling(call, nn.Dense(4, 2)), X)
    assert "layer.weight" in design.parameters
    reference.assert_close(design.cell.set_train()(X), np.maximum(X, 0))


def test_a_head_that_returns_less_in_training_is_drawn_in_eval_mode_with_a_warning():
    head = Calling(lambda self, x: x if self.training else (x.sigmoid(), x))
    with pytest.warns(UserWarning, match="only the calls of eval mode"):
        design = cc.Design.from_cell(nn.SequentialCell(nn.ReLU(), head), X)
    assert len(design.run(X)) == 2


@pytest.mark.parametrize(
    "statement",
    [
        "y[:, 1:3] += x[:, :2]",
        "y[:, -1] = 5",
        "y[:, 0, 2:] = x[:, 1, :1]",
        "y[y > 0] = 7",
        "y[...] = 1",
    ],
)
def test_assigning_to_a_part_is_drawn(statement):
    def assigned(x):
        y = x * 2
        exec(statement, {"x": x, "y": y})
        return y

    cube = np.random.default_rng(0).standard_normal((2, 4, 5), "float32")
    design = cc.Design.from_cell(Calling(lambda _, x: assigned(x)), cube)
    reference.assert_close(*design.run(cube[:1]).values(), assigned(cube[:1]))


def test_changing_the_callers_tensor_or_a_constant_is_refused():
    def overwrite(self, x):
        x[:, 0] = 0
        return x

    constant = ops.ones((6, 4))
    for net, words in (
        (Calling(lambda self, x: self.layer(x) + x, Calling(overwrite)), "caller's tensor"),
        (Calling(lambda _, x: constant.add_(x)), "constant cannot change"),
    ):
        with pytest.raises(cc.CellcraftError, match=words):
            cc.Design.from_cell(net, X)
    assert constant.asnumpy().min() == 1

"""Cells, containers, and the names of their parameters."""

import copy
import threading
from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellcraft import nn, ops
from cellcraft.nn.cell import changes, in_mode
from cellcraft.nn.recording import record
from cellcraft.ops.parameter import Parameter, ParameterTuple
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError, TraceError
from cellcraft_kernel.graph import TensorDesc
from tests import reference

SENSIBLE = {
    f"sequentialcell_{edit}": f"celllist_{edit}"
    for edit in ("extend", "insert_front", "insert_negative", "insert_out_of_range")
}
"""SequentialCell has the methods that it lacks in MindSpore."""


def dense(size):
    return nn.Dense(size, size)


def names(cell):
    return [parameter.name for parameter in cell.get_parameters()]


def holding(**members):
    cell = nn.Cell()
    for name, member in members.items():
        setattr(cell, name, member)
    return cell


@pytest.mark.parametrize("case", reference.cases("container"))
def test_recorded_container_cases(case):
    expected = reference.case(SENSIBLE.get(case["id"], case["id"]))
    scope = {"nn": nn, "OrderedDict": OrderedDict, "net": nn.Cell(), "D": dense}
    if "error" in expected:
        with pytest.raises(CellcraftError) as caught:
            exec(case["code"], scope)
        assert expected["error"].split(":")[0] in [c.__name__ for c in caught.type.__mro__]
        return
    exec(case["code"], scope)
    net = scope["net"]
    # Where MindSpore's names and paths disagree, it is a quirk: here both are the path.
    assert [(path, p.name, list(p.shape)) for path, p in net.parameters_and_names()] == [
        (row["path"], row["path"], row["shape"]) for row in expected["params"]
    ]
    assert [path for path, _ in net.cells_and_names() if path] == expected["cells"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from([nn.CellList, nn.SequentialCell]),
    st.lists(st.tuples(st.sampled_from(["insert", "delete", "set", "slice"]), st.integers(-4, 4))),
)
def test_a_container_acts_as_a_list_and_names_follow_at_once(kind, edits):
    net, mirror = holding(c=kind()), []
    for edit, index in edits:
        layer = dense(1)
        if not -len(mirror) <= index < len(mirror) + (edit == "insert"):
            continue
        for target in (net.c, mirror):
            if edit == "insert":
                target.insert(index, layer)
            elif edit == "delete":
                del target[index]
            elif edit == "set":
                target[index] = layer
        if edit == "slice":
            assert list(net.c[index:]) == mirror[index:]
            repr(net.c[index:])
        assert list(net.c) == mirror
        assert [each.weight.name for each in mirror] == [
            f"c.{i}.weight" for i in range(len(mirror))
        ]


def test_a_numbered_member_never_takes_anothers_name():
    chain = nn.SequentialCell({"1": dense(1)}).append(dense(2)).append(dense(3))
    assert list(chain.name_cells()) == ["1", "2", "3"]


def test_named_members_of_a_sequence_are_attributes():
    chain = nn.SequentialCell(OrderedDict(body=dense(2), head=dense(2)))
    chain.head = nn.Dense(2, 5)
    chain.insert_child_to_cell("flat", nn.Flatten(0))
    assert chain[1] is chain.head
    assert chain(np.ones((3, 2))).shape == (15,)


def test_a_part_lists_its_parameters_under_their_full_names():
    net = holding(block=holding(fc=dense(1)))
    assert names(net.block.fc) == ["block.fc.weight", "block.fc.bias"]
    assert [path for path, _ in net.block.parameters_and_names()] == ["fc.weight", "fc.bias"]


def test_two_trees_that_share_a_parameter_each_use_their_own_name():
    first, second = holding(a=nn.LayerNorm((2,))), holding(b=nn.LayerNorm((2,)))
    second.b.gamma = first.a.gamma
    for _ in range(2):
        assert names(first)[0] == "a.gamma"
        assert "name=b.gamma" in repr(second)


def test_a_wrapper_without_a_prefix_leaves_names_alone():
    wrapper = nn.Cell(auto_prefix=False)
    wrapper.network = holding(fc=dense(1))
    assert names(wrapper) == ["fc.weight", "fc.bias"]


def test_members_can_be_replaced_and_removed():
    net = holding(a=dense(1), b=dense(2), c=dense(3), scale=Parameter(1.0))
    old = net.a
    net.a, net.b = nn.Dense(4, 4, has_bias=False), None
    del net.c
    net.scale = Tensor(5.0)
    assert names(net) == ["scale", "a.weight"]
    assert (old.weight.name, float(net.scale)) == ("weight", 5)


def test_a_parameter_tuple_makes_members_of_the_parameters_without_a_home():
    net = holding(fc=dense(1), scales=ParameterTuple([Parameter(1.0), Parameter(2.0)]))
    net.weights = ParameterTuple(net.fc.trainable_params())
    assert names(net) == ["scales.0", "scales.1", "fc.weight", "fc.bias"]


def test_tied_weights_are_listed_once_and_get_both_gradients():
    net = nn.SequentialCell(*[nn.Dense(1, 1, 3.0, has_bias=False) for _ in range(2)])
    net[1].weight = net[0].weight
    (gradient,) = ops.grad(net, None, net.trainable_params())(np.float32([[2]]))
    assert gradient.tolist() == [[12]]


def test_a_cell_cannot_contain_itself():
    net = holding(inner=holding())
    with pytest.raises(CellcraftError, match="part of itself"):
        net.inner.outer = net
    assert not hasattr(net.inner, "outer")


def test_a_deep_copy_has_its_own_parameters_and_keeps_ties():
    net = holding(chain=nn.SequentialCell(dense(2), dense(2)), table=nn.Embedding(2, 2))
    net.chain[1].weight = net.table.embedding_table
    twin = copy.deepcopy(net)
    assert twin.chain[0].bias.name == "chain.0.bias"
    assert repr(twin) == repr(net)
    assert twin.chain[1].weight is twin.table.embedding_table
    reference.assert_close(twin.chain[0].weight, net.chain[0].weight, 0)
    twin.chain[0].bias.set_data(1)
    assert net.chain[0].bias.tolist() == [0, 0]


def test_set_train_reaches_every_cell_and_a_new_cell_is_in_eval_mode():
    net = holding(chain=nn.SequentialCell(nn.Dropout()))
    assert not net.chain[0].training
    assert net.set_train().chain[0].training


def test_an_imposed_mode_is_for_one_thread_and_counts_as_no_change():
    layer, seen = nn.Dropout(), []
    before = changes.count
    with in_mode(True):
        other = threading.Thread(target=lambda: seen.append(layer.training))
        other.start()
        other.join()
        seen += [layer.training, layer.set_train(False).training]
    assert (seen, changes.count) == ([False, True, False], before)


@pytest.mark.parametrize(
    "edit",
    [
        "net.set_train()",
        "net.append(nn.ReLU())",
        "del net[0]",
        "net[0].weight.requires_grad = False",
        "net[0].activation = 'relu'",
        "net.scale = 2",
    ],
)
def test_edits_are_counted(edit):
    net = nn.SequentialCell(dense(1))
    before = changes.count
    exec(edit, {"net": net, "nn": nn})
    assert changes.count > before


def test_a_recording_names_its_weights_outputs_and_origins():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.norm, self.relu = nn.BatchNorm1d(3), nn.ReLU()

        def construct(self, x):
            return self.relu(self.norm(x)), self.relu(x)

    net = Net()
    graph = record(net, {"x": TensorDesc(("N", 3))}, training=True)
    assert list(graph.outputs) == ["output_0", "output_1"]
    assert [node.origin.address for node in graph.nodes] == ["norm", "relu", "relu#2"]
    assert set(graph.updates) == {graph.weights[f"norm.moving_{s}"] for s in ("mean", "variance")}
    assert not net.norm.training


def test_a_branch_on_values_runs_eagerly_and_cannot_be_recorded():
    class Branching(nn.Cell):
        def construct(self, x):
            return x if x.sum() > 0 else -x

    assert Branching()(np.float32([-1, -2])).tolist() == [1, 2]
    with pytest.raises(TraceError):
        record(Branching(), {"x": TensorDesc((2,))}, training=False)

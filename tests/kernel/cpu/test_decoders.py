"""What a decoder needs besides attention: whole numbers, and a head with a large vocabulary."""

from unittest import mock

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.compiler import heads
from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.devices.cpu.lowering import losses
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.errors import InvalidIndexError
from cellcraft_kernel.graph import OPERATORS, constant, current_builder
from cellcraft_kernel.operators.activations import Gelu, Tanh
from cellcraft_kernel.operators.indexing import Gather
from cellcraft_kernel.operators.logic import Less, Where, cast
from cellcraft_kernel.operators.losses import SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.reductions import CumSum
from cellcraft_kernel.operators.shape import Concat, Reshape, Transpose
from tests.kernel.cpu.comparison import check, is_native, normal, record

BINARY = "Add Sub Mul Max Min Equal Less LessOrEqual Greater GreaterOrEqual"


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_whole_numbers_stay_native_and_exact(dtype):
    def function(a, b, places):
        small = Less()(a, b)
        return (
            *[OPERATORS[name]()(a, b) for name in BINARY.split()],
            *[cast(a, to) for to in ("bool", "float32", "int32", "int64")],
            *[CumSum(axis, axis == 1)(Transpose((0, 2, 1))(a)) for axis in range(3)],
            *[Gather(1)(table, places) for table in (a, small)],
            Where()(small, -a, b),
            Concat(1)(cast(small, dtype), a),
        )

    a, b = ((2 * normal(*shape)).astype(dtype) for shape in [(4, 3, 5), (3, 1)])
    a[0, 0, :2] = np.iinfo(dtype).max, np.iinfo(dtype).min + 1
    graph, arrays = record(function, [a, b, np.int64([2, -3])], differentiate=False)
    plan = CpuPlan(graph, 2)
    assert is_native(plan)
    for got, want in zip(plan.run(arrays), ReferencePlan(graph).run(arrays), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("form", ["none", "tanh"])
def test_gelu_and_its_slope(form):
    check(Gelu(form), [np.linspace(-12, 12, 1001, dtype=np.float32)], tolerance=2e-6)


def language_model(reduction, learning):
    """The loss and some gradients of a model whose head is its embedding."""

    def function(tokens, labels, table, *bias):
        x = Reshape((60, 7))(Tanh()(Gather(0)(table, tokens)))
        scores = Reshape((60, 37))(Reshape((4, 15, 37))(Gemm(transB=True)(x, table, *bias)))
        loss = SoftmaxCrossEntropyLoss(5, reduction)(scores, Reshape((60,))(labels))
        sources = {"all": [table, *bias], "features": [x]}[learning]
        seeds = {loss: constant(3, np.float32)}
        return loss, *gradients(list(current_builder().graph.nodes), seeds, sources)

    return function


@pytest.fixture
def large_vocabulary(monkeypatch):
    monkeypatch.setattr(heads, "LARGE_VOCABULARY", 37)


@pytest.mark.usefixtures("large_vocabulary")
@pytest.mark.parametrize("rows", [13, 100])
@pytest.mark.parametrize(
    ("reduction", "learning", "biases"),
    [("mean", "all", 1), ("sum", "all", 0), ("mean", "features", 1)],
)
def test_a_head_is_fused_with_its_loss(rows, reduction, learning, biases):
    inputs = list(np.random.default_rng(0).integers(37, size=(2, 4, 15)))
    function, weights = (
        language_model(reduction, learning),
        [normal(37, 7), normal(37)][: 1 + biases],
    )
    fused = heads.fuse_heads(remove_dead_code(record(function, inputs, weights, False)[0]))
    assert not any(node.output.shape == (60, 37) for node in fused.nodes)
    with mock.patch.object(losses, "HEAD_ROWS", rows):
        for threads in (1, 2):
            check(function, inputs, weights, threads, differentiate=False)


@pytest.mark.usefixtures("large_vocabulary")
def test_a_fused_head_refuses_a_label_out_of_range():
    inputs = [np.zeros((4, 15), int), np.full((4, 15), 37)]
    graph, arrays = record(language_model("mean", "all"), inputs, [normal(37, 7)], False)
    with pytest.raises(InvalidIndexError, match="the label 37"):
        CpuPlan(graph).run(arrays)


@pytest.mark.parametrize("template", [cc.templates.gpt, cc.templates.llama])
def test_a_language_model_trains_without_python_or_its_scores(template):
    tokens = np.random.default_rng(0).integers(1024, size=(2, 2, 9))
    curves = []
    for device in ("Reference", "CPU"):
        cc.set_seed(0)
        network = template(vocabulary=1024, width=16, layers=1).cell
        loss, optimizer = nn.CrossEntropyLoss(axis=-1), nn.AdamW(network.trainable_params(), 0.01)
        model = cc.Model(network, loss, optimizer, context=cc.Context(device))
        model.state.updater.clip_norm = 0.5
        curves.append([model.train_step(*tokens) for _ in range(3)])
    np.testing.assert_allclose(*curves, rtol=1e-4)
    for each in (model, cc.Model.load(model.save())):
        plan = each.stepper.prepare(True, tokens).plan
        assert is_native(plan)
        assert [value.shape for value in plan.graph.outputs.values()] == [()]
    assert model.predict(tokens[0]).shape == (2, 9, 1024)

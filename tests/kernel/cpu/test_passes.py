"""What the compiler's passes achieve. Other tests check that they keep a graph's values."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.folding import fixed_values, fold_batch_norms, fold_constants
from cellcraft_kernel.compiler.fusion import fuse
from cellcraft_kernel.compiler.layout import Buffer, View
from cellcraft_kernel.compiler.memory import Lifetime, allocate
from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.devices.cpu.lowering import elementwise
from cellcraft_kernel.graph import constant
from cellcraft_kernel.operators.activations import Relu, Sigmoid
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.normalization import BatchNormalization
from tests.kernel.cpu.comparison import check, normal, record

seeded = settings(derandomize=True, deadline=None, database=None)
SAME = Conv((1, 1), (1, 1, 1, 1), (1, 1))


def names(nodes):
    return [node.operator.name for node in nodes]


def forward(function, inputs, weights=()):
    return record(function, inputs, weights, differentiate=False)[0]


def test_unused_nodes_go_and_constant_ones_become_values():
    def function(x):
        Relu()(x)
        return x * (constant(np.float32(2)) + 3)

    (node,) = fold_constants(remove_dead_code(forward(function, [normal(3)]))).nodes
    assert node.inputs[1].array == 5


def test_batch_norm_moves_into_fixed_filters():
    def function(x, filters, bias, *statistics):
        return BatchNormalization()(SAME(x, filters, bias), *statistics)

    weights = [normal(5, 3, 3, 3), *[normal(5, seed=seed) ** 2 for seed in range(5)]]
    graph = forward(function, [normal(2, 3, 6, 6)], weights)
    graph = remove_dead_code(fold_batch_norms(graph))
    fixed = fixed_values(graph)
    assert names(node for node in graph.nodes if node.output not in fixed) == ["Conv"]
    check(function, [normal(2, 3, 6, 6)], weights, differentiate=False)


def test_epilogues_and_formulas_are_grouped():
    def function(x, weight):
        hidden = Relu()(Gemm()(x, weight) + x)
        return hidden * Sigmoid()(hidden) + 1

    groups = fuse(forward(function, [normal(4, 4)], [normal(4, 4)]), elementwise.instructions, 36)
    expected = [["Gemm", "Add", "Relu"], ["Sigmoid", "Mul", "Add"]]
    assert [names(group.nodes) for group in groups] == expected


def test_a_long_chain_is_cut_into_formulas_that_fit():
    def function(x, *terms):
        for each in terms:
            x = Sigmoid()(x) * 0.5 + each
        return x

    check(function, [normal(3, 20)], [normal(20, seed=seed) for seed in range(60)])


def test_memory_for_inference_does_not_grow_with_depth():
    def arena(depth):
        def function(x, filters):
            for _ in range(depth):
                x = SAME(x, filters)
            return x

        graph = forward(function, [normal(1, 6, 64, 64)], [normal(6, 6, 3, 3)])
        return CpuPlan(graph)._placement.arena.size

    assert arena(50) < 1.5 * arena(5)


@seeded
@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 9), st.integers(0, 3))))
def test_buffers_that_are_needed_together_never_overlap(drawn):
    lifetimes = [Lifetime(size, first, first + length) for size, first, length in drawn]
    offsets, total = allocate(lifetimes)
    placed = list(zip(offsets, lifetimes, strict=True))
    assert all(offset % 64 == 0 and offset + life.size <= total for offset, life in placed)
    for (start, a), (other, b) in itertools.combinations(placed, 2):
        if a.first <= b.last and b.first <= a.last:
            assert start + a.size <= other or other + b.size <= start


@seeded
@given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=4))
def test_views_reshape_without_a_copy_exactly_when_numpy_does(data, sizes):
    elements, order = np.arange(math.prod(sizes)), data.draw(st.permutations(range(len(sizes))))
    array = elements.reshape(sizes).transpose(order)[::-1]
    view = View.dense(Buffer(elements.size, elements.dtype, None), tuple(sizes))
    cut = data.draw(st.integers(0, len(sizes)))
    shape = math.prod(sizes[:cut]), *sizes[cut:]
    result = view.transpose(*order).part(slice(None, None, -1)).reshape(shape)
    assert (result is not None) == np.shares_memory(array.reshape(shape), elements)
    if result:
        offsets = result.offset + np.tensordot(result.strides, np.indices(shape), 1)
        np.testing.assert_array_equal(offsets, array.reshape(shape))

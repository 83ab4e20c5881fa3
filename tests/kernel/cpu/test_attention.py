"""The CPU's attention kernels, against the operator's definition."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.graph import constant
from cellcraft_kernel.operators.attention import attention
from cellcraft_kernel.operators.shape import StopGradient, Transpose
from tests.kernel.cpu.comparison import check, normal, record

lengths = st.sampled_from([1, 2, 7, 9, 31, 32, 33, 64, 70, 131])
widths = st.sampled_from([1, 3, 8, 16, 17, 32, 40])


def masks(kind, batch, heads, queries, keys):
    """Each but the last leaves some query with nothing to see."""
    steps = np.arange(keys)
    return {
        None: [],
        "random": [(normal(batch, heads, queries, keys) > 0) & (normal(queries, 1) > -0.5)],
        "padding": [(steps >= np.arange(batch)[:, None] * 33)[:, None, None]],
        "window": [np.abs(steps + 5 - np.arange(queries)[:, None]) < 4],
        "rows": [normal(queries, 1) > 0],
        "added": [np.where(normal(heads, queries, keys) > 1, -np.inf, normal(queries, keys))],
    }[kind]


@settings(max_examples=60, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.data())
def test_attention_and_its_gradient(data):
    batch, groups, members = (data.draw(st.integers(1, 3)) for _ in range(3))
    queries, keys, features, outputs = map(data.draw, (lengths, lengths, widths, widths))
    kind = data.draw(st.sampled_from([None, "random", "padding", "window", "rows", "added"]))
    is_causal, ratio = data.draw(st.booleans()), data.draw(st.sampled_from([0, 0, 0.3]))
    order = data.draw(st.sampled_from([(0, 1, 2, 3), (0, 2, 1, 3), (2, 1, 0, 3), (0, 1, 3, 2)]))
    shapes = [
        (groups * members, queries, features),
        (groups, keys, features),
        (groups, keys, outputs),
    ]
    inputs = [normal(batch, *each, seed=n).transpose(order).copy() for n, each in enumerate(shapes)]
    given = masks(kind, batch, groups * members, queries, keys)

    def attend(*values):
        heads, mask = map(Transpose(order), values[:3]), map(StopGradient(), values[3:])
        return attention([*heads, *mask], 0.4, is_causal, ratio)

    check(attend, inputs + given, threads=data.draw(st.integers(1, 3)))


@pytest.mark.parametrize("queries", [1, 40])
def test_scores_as_low_or_as_high_as_floats_go(queries):
    lowest = np.finfo(np.float32).min
    mask = np.where(np.arange(70) < np.arange(queries)[:, None], 0, lowest).astype(np.float32)
    inputs = [30 * normal(2, queries, 8), normal(2, 70, 8), normal(2, 70, 8, seed=2)]
    check(lambda *values: attention([*values, constant(mask)], 1.0), inputs, tolerance=2e-4)


@pytest.mark.parametrize("queries", [1, 40])
def test_nan_reaches_the_output(queries):
    inputs = [normal(queries, 8), normal(70, 8), normal(70, 8)]
    inputs[1][66, 3] = np.nan
    graph, arrays = record(lambda *values: attention(values, 1.0), inputs, differentiate=False)
    assert np.isnan(CpuPlan(graph).run(arrays)[0]).all()


def test_memory_is_linear_in_the_length():
    def bytes_for(length):
        inputs = [np.zeros((1, 2, length, 16), np.float32)] * 3
        return CpuPlan(record(lambda *v: attention(v, 1.0, True), inputs)[0]).working_bytes

    assert bytes_for(40_000) < 10.1 * bytes_for(4000)


@pytest.mark.parametrize("queries", [1, 40])
def test_attention_among_fixed_weights_is_made_once_and_still_has_a_gradient(queries):
    def function(x, latents, keys, visible):
        return attention([x + attention([latents, keys, keys, visible], 0.5), keys, keys], 0.5)

    weights = [normal(2, queries, 8), normal(2, 70, 8), normal(queries, 70) > 0]
    check(function, [normal(2, queries, 8, seed=3)], weights)

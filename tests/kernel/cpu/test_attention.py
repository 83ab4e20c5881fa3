"""The CPU's attention kernels, against the operator's definition."""

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cellcraft_kernel.operators.attention import attention
from cellcraft_kernel.operators.shape import StopGradient, Transpose
from tests.kernel.cpu.comparison import check, normal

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

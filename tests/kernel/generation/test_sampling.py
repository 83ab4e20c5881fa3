import numpy as np
import pytest

import cellcraft as cc
from cellcraft_kernel.generation.sampling import Sampler

SCORES = np.log(np.array([0.1, 0.5, 0.15, 0.25], np.float32))


@pytest.mark.parametrize(
    ("temperature", "top_k", "expected"),
    [
        (1, None, [0.1, 0.5, 0.15, 0.25]),
        (0.5, 9, np.array([0.01, 0.25, 0.0225, 0.0625]) / 0.345),
        (1, 2, [0, 2 / 3, 0, 1 / 3]),
        (0, None, [0, 1, 0, 0]),
        (1e-320, None, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_by_their_chances(temperature, top_k, expected):
    sampler = Sampler(temperature, top_k, 0)
    counts = np.bincount([sampler(SCORES) for _ in range(3000)], minlength=4)
    np.testing.assert_allclose(counts / 3000, expected, atol=0.025)
    assert not counts[np.equal(expected, 0)].any()


def test_scores_that_diverged_are_refused():
    with pytest.raises(cc.CellcraftError, match="diverged"):
        Sampler(0, None, 0)(np.array([1, np.nan, 3]))

"""Which values that are not finite count as a fault."""

import numpy as np

import cellcraft as cc
from cellcraft import nn


def test_a_class_that_the_output_rules_out_is_no_fault():
    class RulingOut(nn.Cell):
        def __init__(self):
            super().__init__()
            self.scores = nn.Dense(2, 3)

        def construct(self, x):
            return self.scores(x) + cc.Tensor(np.float32([0, 0, -np.inf]))

    assert cc.inside.diagnose(RulingOut(), cc.data.moons(), nn.CrossEntropyLoss()) == []

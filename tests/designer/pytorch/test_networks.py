"""Whole networks open, compute and train as in PyTorch, and go back under their own keys."""

import pytest
import torch

from tests.designer.pytorch import agreement
from tests.designer.pytorch.networks import NETWORKS

pytestmark = pytest.mark.filterwarnings("ignore:Support for mismatched", "error:.*design")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_plain_network_agrees_at_other_sizes_and_in_training(name):
    torch.manual_seed(0)
    make, inputs = NETWORKS[name]
    module, others = make(), inputs(3, 11)
    design = agreement.imported(module, inputs(1, 7))
    assert name in ("gpt", "oddities") or design.problems == []
    agreement.assert_same_outputs(design, module, others)
    agreement.assert_goes_back(design, module, others)
    agreement.assert_trains_alike(design, module, others)

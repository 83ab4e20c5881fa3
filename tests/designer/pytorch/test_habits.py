"""What tutorials and older code do in `forward`: it is followed, or the user is told."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable

import cellcraft as cc
from tests.designer.pytorch import agreement

pytestmark = pytest.mark.filterwarnings(
    "error::cellcraft.pytorch.ImportRemark", "ignore:To copy construct"
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Net(nn.Module):
    """`step` is its `forward`, and the keywords are further members."""

    def __init__(self, step, **members):
        super().__init__()
        self.step, self.first, self.second = step, nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("average", torch.zeros(4))
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.step(self, x)


def with_a_teacher(net, x):
    with torch.no_grad():
        taught = net.second(net.first(x).tanh())
    return net.first(x) * taught


def with_new_data(net, x):
    hidden = net.first(x)
    hidden.data = hidden.data.sign()
    return net.second(hidden)


def with_clipped_data(net, x):
    hidden = net.first(x)
    hidden.data.clamp_(-0.1, 0.1)
    return net.second(hidden)


def with_prints(net, x):
    print(x, f"{x.mean():.2f}", x.sum().item())
    return net.first(x)


@pytest.mark.parametrize(
    "step",
    [
        with_a_teacher,
        with_new_data,
        with_clipped_data,
        with_prints,
        lambda net, x: net.second(Variable(net.first(x))) + net.first(Variable(x)),
        lambda net, x: net.second(torch.tensor(net.first(x))) + torch.FloatTensor(net.first(x)),
        lambda net, x: net.first(x) + x.data.new(x.size(0), 4).fill_(2) + torch.atleast_2d(x[0]),
        lambda net, x: torch.distributions.Categorical(logits=net.first(x)).entropy(),
    ],
)
def test_outputs_and_gradients_are_pytorchs(step):
    module, others = Net(step), (torch.randn(5, 4),)
    design = cc.Design.from_torch(module, torch.randn(2, 4))
    agreement.assert_same_outputs(design, module, others)
    agreement.assert_trains_alike(design, module, others)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_module_that_is_opened_without_gradients_still_learns(mode):
    module, inputs = Net(lambda net, x: net.first(x)), (torch.randn(3, 4),)
    with mode():
        design = cc.Design.from_torch(module, *inputs)
    agreement.assert_trains_alike(design, module, inputs)


def test_a_backbone_without_gradients_is_cut_off_once():
    def step(net, x):
        with torch.no_grad():
            features = net.body(x)
        return net.first(features)

    module = Net(step, body=nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4)))
    code = cc.Design.from_torch(module, torch.ones(2, 4)).to_code("torch")
    assert code.count("detach()") == code.count("self.body(x).detach()") == 1


@pytest.mark.parametrize(
    "step",
    [
        lambda net, x: F.dropout(net.first(x), 0.5),
        lambda net, x: torch.distributions.Normal(net.first(x), 1.0).rsample(),
        lambda net, x: net.first(x) + Variable(x.data.new(x.size()).normal_()),
    ],
)
def test_noise_in_eval_mode_is_drawn_anew_for_any_batch(step):
    design = cc.Design.from_torch(Net(step), torch.randn(2, 4))
    first, second = (design.run(np.ones((9, 4), "float32"))["output"] for _ in range(2))
    assert first.shape == (9, 4) and (first != second).any()


def test_a_state_of_zeros_follows_the_hidden_size():
    def step(net, x):
        state = Variable(torch.zeros(1, x.size(0), 4)), torch.zeros(1, x.size(0), 4)
        return net.first(net.lstm(x, state)[0][:, -1])

    module = Net(step, lstm=nn.LSTM(3, 4, batch_first=True))
    design = cc.Design.from_torch(module, torch.randn(2, 5, 3))
    agreement.assert_same_outputs(design, module, (torch.randn(4, 7, 3),))
    design.set("lstm", hidden_size=9)
    assert design.run(np.ones((3, 6, 3), "float32"))["output"].shape == (3, 4)


def test_only_the_length_that_is_looped_over_is_fixed():
    class Decoding(nn.Module):
        def forward(self, src, trg):
            return sum(src.mean(1) * trg[:, step] for step in range(trg.shape[1]))

    with pytest.warns(UserWarning, match="has the examples' length"):
        design = cc.Design.from_torch(Decoding(), torch.randn(2, 7), torch.randn(2, 4))
    assert [str(desc.shape) for desc in design.inputs.values()] == ["(N, T)", "(N, 4)"]


def masking(net, x):
    net.first.weight.data *= torch.eye(4)
    return net.first(x)


def clipping(net, x):
    net.first.bias.data = net.first.bias.data.clamp(-0.01, 0.01)
    return net.first(x)


def averaging(net, x):
    if net.training:
        net.average.data.mul_(0.9).add_(0.1 * x.mean(0))
    return x - net.average


def remembering(net, x):
    result = x + net.average
    net.average = result.mean(0)
    net.seen.append(result)
    return result


def reversing(net, x):
    hidden = net.first(x)
    hidden.register_hook(torch.neg)
    return hidden


@pytest.mark.parametrize(
    ("step", "wanted"),
    [
        (masking, "changes weight as it runs"),
        (clipping, "changes bias as it runs"),
        (averaging, "changes average as it runs"),
        (remembering, "carries average from one call to the next"),
        (reversing, "hooks a gradient"),
        (lambda net, x: x + random.random() + np.random.rand(), "the draws of one run"),
    ],
)
def test_what_the_design_does_not_do_is_said_and_leaves_no_trace(step, wanted):
    module = Net(step, seen=[])
    before, seed = copy.deepcopy(module.state_dict()), random.getstate()
    with pytest.warns(UserWarning) as warned:
        cc.Design.from_torch(module, torch.randn(2, 4))
    assert any(wanted in str(each.message) for each in warned)
    assert all(torch.equal(before[key], tensor) for key, tensor in module.state_dict().items())
    assert module.seen == [] and random.getstate() == seed


def test_a_hook_on_a_weight_and_a_frozen_batch_norm_are_mentioned():
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4).requires_grad_(False))
    module[0].weight.register_hook(torch.neg)
    with pytest.warns(UserWarning) as warned:
        cc.Design.from_torch(module, torch.randn(2, 4))
    said = " ".join(str(each.message) for each in warned)
    assert "0.weight has a hook" in said and "A frozen BatchNorm keeps its statistics" in said


@pytest.mark.parametrize(
    ("values", "wanted"),
    [(torch.eye(4).to_sparse(), "is sparse"), (torch.ones(4, dtype=torch.cfloat), "is complex")],
)
def test_weights_that_a_design_cannot_hold_are_refused_by_name(values, wanted):
    module = Net(lambda net, x: x, table=nn.Parameter(values))
    with pytest.raises(cc.CellcraftError, match=f"Net's table {wanted}"):
        cc.Design.from_torch(module, torch.ones(2, 4))


@pytest.mark.parametrize("is_sequential", [False, True])
def test_a_length_that_was_fixed_is_the_only_one_that_runs(is_sequential):
    module = Net(lambda net, x: sum(net.first(step) for step in x.unbind(1)))
    module = nn.Sequential(module, nn.Tanh()) if is_sequential else module
    with pytest.warns(UserWarning, match="has the examples' length"):
        design = cc.Design.from_torch(module, torch.randn(2, 5, 4))
    others = (torch.randn(3, 5, 4),)
    agreement.assert_same_outputs(design, module, others)
    agreement.assert_goes_back(design, module, others)
    with pytest.raises(cc.CellcraftError, match="cannot reshape 3×8×4"):
        design.run(np.ones((3, 8, 4), "float32"))


def test_a_parameter_without_elements_keeps_its_key(tmp_path):
    module = Net(lambda net, x: net.first(x), marker=nn.Parameter(torch.empty(0)))
    cc.Design.from_torch(module, torch.ones(2, 4)).save(tmp_path / "net.design.json")
    design = cc.Design.open(tmp_path / "net.design.json")
    agreement.assert_goes_back(design, module, (torch.randn(3, 4),))


def test_exported_code_says_that_a_buffer_needs_its_saved_values():
    module = Net(lambda net, x: x @ net.mask)
    module.register_buffer("mask", torch.ones(4, 4).tril())
    code = cc.Design.from_torch(module, torch.ones(2, 4)).to_code("torch")
    assert "# Random until load() fills it." in code

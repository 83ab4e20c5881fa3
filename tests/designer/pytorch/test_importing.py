"""What a module's design is made of, how it can be edited, and what is said of its limits."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cellcraft as cc
from cellcraft.nn.cell import in_mode
from tests.designer.pytorch import agreement, networks
from tests.designer.pytorch.test_calls import Calling

pytestmark = pytest.mark.filterwarnings("error::cellcraft.pytorch.ImportRemark")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def errors(design):
    return [problem.message for problem in design.problems if problem.severity == "error"]


def in_training(design, *inputs):
    with in_mode(True):
        return design.cell(*(each.numpy() for each in inputs)).asnumpy()


def test_classes_become_blocks_and_containers_become_ours():
    design = cc.Design.from_torch(networks.SmallGpt(), *networks.tokens(1, 5))
    assert [str(size) for size in design.inputs["idx"].shape] == ["N", "T"]
    assert design.node("transformer.h").type == "CellList"
    layers = design.node("transformer.h").children
    assert [layer.type for layer in layers] == ["Attention"] * 3
    assert len({layer.node.block for layer in layers}) == 1
    assert design.node("transformer.h.1.qkv").resolved["out_channels"] == 24
    assert "for block in self.h:" in design.to_code("torch")
    assert cc.Design.from_torch(networks.resnet(), torch.ones(1, 3, 8, 8)).node("stage").type == (
        "SequentialCell"
    )


def test_a_flatten_and_a_head_split_follow_a_new_width():
    design = cc.Design.from_torch(networks.LeNet(), torch.ones(1, 1, 14, 14))
    design.set("conv2", out_channels=5)
    assert design.node("fc1").resolved["in_channels"] == 5 * 2 * 2
    design = cc.Design.from_torch(networks.Attention(8, 2), torch.ones(1, 5, 8))
    design.set("qkv", out_channels=3 * 12)
    assert design.run(np.ones((2, 4, 8), "float32"))["output"].shape == (2, 4, 8)
    assert design.node("proj").resolved["in_channels"] == 12


def test_buffers_do_not_learn_and_outlast_a_reset():
    module = networks.Encoder()
    design = cc.Design.from_torch(module, *networks.tokens(2, 5))
    assert "position.pe" not in [each.name for each in design.cell.trainable_params()]
    design.reset_weights()
    back = design.to_torch()
    assert torch.equal(back.position.pe, module.position.pe)
    assert not torch.equal(back.embed.weight, module.embed.weight)
    assert back.head.weight is back.embed.weight


def test_the_module_is_left_as_it_was_and_shares_nothing():
    module = networks.resnet().train()
    module.stage[0].bn.eval()
    before, seed = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    design = cc.Design.from_torch(module, torch.ones(4, 3, 8, 8))
    design.parameters["fc.weight"].set_data(0.0)
    assert all(torch.equal(before[key], tensor) for key, tensor in module.state_dict().items())
    assert module.training and not module.stage[0].bn.training
    assert torch.equal(seed, torch.get_rng_state())
    assert not any("forward" in vars(each) for each in module.modules())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_weights_open_as_float32(dtype):
    module, x = networks.LeNet().to(dtype), torch.randn(2, 1, 14, 14).to(dtype)
    design = cc.Design.from_torch(module, x)
    assert module.fc1.weight.dtype == dtype
    agreement.assert_same_outputs(design, module.float(), (x.float(),))


class Modal(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, x):
        return self.step(x, self.training)


def stochastic_depth(x, training):
    if not training:
        return x
    return x * x.new_empty(x.shape[0], 1, 1).bernoulli_(0.75).div_(0.75)


def attend_to_itself(x, training):
    alone = torch.eye(x.shape[1], dtype=torch.bool)
    return F.scaled_dot_product_attention(x, x, x, alone, dropout_p=0.25 if training else 0.0)


@pytest.mark.parametrize(
    "module",
    [
        nn.Sequential(nn.Dropout(0.25)),
        Modal(lambda x, training: F.dropout(x, 0.25, training)),
        Modal(lambda x, training: F.dropout(x, 0.25) if training else x),
        Modal(stochastic_depth),
        nn.Sequential(Modal(stochastic_depth), nn.Identity()),
        Modal(attend_to_itself),
    ],
)
def test_what_drops_in_training_does_so_here_and_back_in_pytorch(module):
    x = torch.ones(2000, 3, 2)
    design = cc.Design.from_torch(module, x[:2])
    back = design.to_torch()
    np.testing.assert_allclose(design.run(x.numpy())["output"], x)
    np.testing.assert_allclose(back(x), x)
    for dropped in (in_training(design, x), back.train()(x).numpy()):
        assert np.mean(dropped == 0) == pytest.approx(0.25, abs=0.04)
        assert dropped.max() == pytest.approx(1 / 0.75)


def test_a_subclass_of_batch_norm_keeps_both_modes():
    class Activated(nn.BatchNorm2d):
        def forward(self, x):
            return super().forward(x).relu()

    module, inputs = nn.Sequential(nn.Conv2d(2, 3, 1), Activated(3)), (torch.randn(4, 2, 3, 3),)
    design = cc.Design.from_torch(module, *inputs)
    agreement.assert_goes_back(design, module, inputs)
    agreement.assert_trains_alike(design, module, inputs)


class Choosy(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x
        return -x


def test_a_branch_on_values_is_named_with_its_module_and_line():
    wanted = r"1 \(Choosy\) at line \d+ of test_importing.py \(`if x.sum\(\) > 0:`\) cannot be"
    with pytest.raises(cc.CellcraftError, match=wanted):
        cc.Design.from_torch(nn.Sequential(nn.ReLU(), Choosy()), torch.ones(2, 3))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: torch.lgamma(x), "lgamma"),
        (lambda x: torch.fft.fft(x).real, "fft_fft"),
        (lambda x: x * x[x > -9].sum(), "getitem"),
    ],
)
def test_an_unknown_call_is_a_problem_in_the_middle_of_the_network(function, name, tmp_path):
    module = nn.Sequential(nn.Linear(3, 4), Calling(function), nn.Linear(4, 2))
    cc.Design.from_torch(module, torch.ones(2, 3)).save(tmp_path / "net.design.json")
    design = cc.Design.open(tmp_path / "net.design.json")
    assert f"(torch.{name}) is used by 1 (Calling) at line" in errors(design)[0]
    assert [info.type for info in design.node("2").parent.children] == ["Dense", "Calling", "Dense"]
    design.remove("1")
    agreement.assert_same_outputs(design, module[::2], (torch.randn(5, 3),))


@pytest.mark.parametrize(
    ("module", "shape", "wanted"),
    [
        (networks.LeNet(features=400), (1, 14, 14), "fc1 (Dense) expects 400 input features"),
        (nn.Sequential(nn.Linear(3, 4), nn.Linear(5, 2), nn.ReLU()), (3,), "1 (Dense) expects 5"),
        (Calling(None, [nn.LSTM(3, 4, batch_first=True)]), (5, 2), "(LSTM) expects 3 input"),
        (Calling(lambda x: x.relu() + x[:, :2]), (3,), "add (Add) cannot combine"),
    ],
)
def test_a_module_with_a_shape_error_is_drawn_up_to_it(module, shape, wanted):
    (message,) = errors(cc.Design.from_torch(module, torch.ones(2, *shape)))
    assert wanted in message


def test_another_failure_is_named_with_its_line():
    with pytest.raises(
        cc.CellcraftError, match=r"Calling at line \d+ .* fails on the example inputs"
    ):
        cc.Design.from_torch(Calling(lambda x: x.missing), torch.ones(2, 3))


@pytest.mark.parametrize(
    "function",
    [lambda x: sum(x[:, step] for step in range(x.shape[1])), lambda x: x * x.shape[1] ** -0.5],
)
def test_a_length_that_python_computes_with_is_fixed_and_said_to_be(function):
    with pytest.warns(UserWarning, match="has the examples' length"):
        design = cc.Design.from_torch(Calling(function), torch.ones(2, 5))
    assert [str(size) for size in design.inputs["x"].shape] == ["N", "5"]
    agreement.assert_same_outputs(design, Calling(function), (torch.randn(3, 5),))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_function_is_followed_and_compiled_code_is_never_taken_for_a_constant():
    def swish(x):
        return x * torch.sigmoid(x)

    x, scripted = torch.randn(3, 4), Calling(torch.jit.script(swish))
    agreement.assert_same_outputs(cc.Design.from_torch(scripted, x[:2]), scripted, (x,))

    def compiled(x):
        with torch._C.DisableTorchFunction():
            return swish(x)

    after_weights = nn.Sequential(nn.Linear(4, 4), Calling(compiled), nn.Linear(4, 2))
    assert "Compiled code made it" in errors(cc.Design.from_torch(after_weights, x))[0]
    with pytest.warns(UserWarning) as warned:
        cc.Design.from_torch(Calling(lambda x: compiled(x) + x), x)
    assert "from the module's outputs" in str(warned[-1].message)


def test_a_branch_that_longer_inputs_would_take_is_mentioned():
    with pytest.warns(UserWarning, match="goes another way at other values of T"):
        cc.Design.from_torch(Calling(lambda x: x if x.shape[1] < 50 else -x), torch.ones(2, 5))


def test_a_buffer_that_changes_as_it_runs_is_mentioned():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(()))

        def forward(self, x):
            if self.training:
                self.total += x.sum()
            return x + 1

    with pytest.warns(UserWarning, match="changes total as it runs"):
        cc.Design.from_torch(Counting(), torch.ones(2, 5))


def test_a_batch_size_that_went_through_a_float_is_found_again():
    def through_windows(x):
        windows = x.view(-1, 2, 3).tanh()
        return windows.view(int(windows.shape[0] / (8 / 2)), 8, -1)

    design = cc.Design.from_torch(Calling(through_windows), torch.ones(1, 8, 3, 1))
    agreement.assert_same_outputs(design, Calling(through_windows), (torch.randn(5, 8, 3, 1),))


def test_resizing_to_a_skip_and_pooling_over_a_picture_follow_its_size():
    def rejoin(x):
        small = F.max_pool2d(x, 2)
        joined = torch.cat((x, F.interpolate(small, x.shape[2:], mode="bilinear")), 1)
        return joined * F.avg_pool2d(joined, joined.size(3)), F.interpolate(small, (8, 8))

    design = cc.Design.from_torch(Calling(rejoin), torch.ones(1, 2, 8, 8))
    agreement.assert_same_outputs(design, Calling(rejoin), (torch.randn(3, 2, 12, 12),))


def test_the_batch_is_found_where_steps_come_first():
    class Steps(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(3, 4)

        def forward(self, x, state):
            return self.gru(x, state)[0]

    module = Steps()
    design = cc.Design.from_torch(module, torch.randn(6, 2, 3), torch.randn(1, 2, 4))
    assert [str(desc.shape) for desc in design.inputs.values()] == ["(T, N, 3)", "(1, N, 4)"]
    agreement.assert_same_outputs(design, module, (torch.randn(9, 5, 3), torch.randn(1, 5, 4)))


@pytest.mark.parametrize(
    ("make", "inputs", "wanted"),
    [
        (lambda: nn.Linear, (torch.ones(1, 2),), "Call the class"),
        (lambda: nn.Linear(2, 2), (), "cannot be called on these inputs"),
        (lambda: nn.Linear(2, 2), (3,), "needs example inputs"),
        (lambda: nn.LazyLinear(2), (torch.ones(1, 2),), "Call it once first"),
        (lambda: nn.Linear(2, 2, device="meta"), (torch.ones(1, 2),), "meta device"),
        (lambda: Calling(lambda x: None), (torch.ones(1, 2),), "returns no tensor"),
    ],
)
def test_what_cannot_be_opened_is_refused_with_its_cause(make, inputs, wanted):
    with pytest.raises(cc.CellcraftError, match=wanted):
        cc.Design.from_torch(make(), *inputs)


@pytest.mark.parametrize(
    "inputs", [("N", 1, 14, 14), torch.ones(1, 1, 14, 14), {"x": np.ones((2, 1, 14, 14))}]
)
def test_a_designer_takes_a_module(inputs):
    designer = cc.Designer(module := networks.LeNet(), inputs=inputs)
    designer.close()
    agreement.assert_same_outputs(designer.design, module, (torch.randn(3, 1, 14, 14),))


def test_a_saved_design_trains_without_pytorch_and_keeps_its_keys(tmp_path):
    module, path = networks.Oddities(), tmp_path / "net.design.json"
    cc.Design.from_torch(module, torch.randn(4, 4)).save(path)
    script = f"""
import sys; sys.modules["torch"] = None
import numpy as np, cellcraft as cc
design = cc.Design.open({str(path)!r})
model = cc.Model(design, cc.nn.MSELoss(), cc.nn.SGD(design.cell.trainable_params(), 0.1))
model.train_step(np.eye(4, dtype="float32"), np.ones((4, 50), "float32"))
design.save({str(path)!r})
try:
    design.to_torch()
except cc.CellcraftError as error:
    print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "pip install torch" in done.stdout
    before = module.l.weight.clone()
    module.load_state_dict(cc.Design.open(path).to_torch().state_dict(), strict=True)
    assert not torch.equal(before, module.l.weight)


def test_a_state_dict_gives_a_design_its_weights(tmp_path):
    path, inputs = tmp_path / "net.design.json", (torch.randn(2, 2, 9),)
    cc.Design.from_torch(networks.signals(), *inputs).save(path)
    tuned = networks.signals().bfloat16()
    torch.save({"epoch": 3, "state_dict": tuned.state_dict()}, tmp_path / "tuned.pt")
    design = cc.Design.open(path, weights=tmp_path / "tuned.pt")
    agreement.assert_same_outputs(design, tuned.float(), inputs)
    torch.save(tuned, tmp_path / "whole.pt")
    with pytest.raises(cc.CellcraftError, match="whose code would have to run"):
        cc.Design.open(path, weights=tmp_path / "whole.pt")
    with pytest.raises(cc.CellcraftError, match="would run its code"):
        cc.Design.open(tmp_path / "program.pt2")


def test_a_drawn_design_becomes_a_module_that_pickles():
    design, x = cc.templates.lenet5(), torch.randn(2, 1, 28, 28)
    agreement.assert_same_outputs(design, pickle.loads(pickle.dumps(design.to_torch())), (x,))


@pytest.mark.parametrize("batch_statistics", [None, True, False])
def test_a_frozen_batch_norm_trains_in_pytorch_as_it_does_here(batch_statistics):
    design = cc.Design()
    design.set("x", shape=("N", 3))
    design.freeze(design.add("BatchNorm1d", use_batch_statistics=batch_statistics))
    x = torch.randn(8, 3) * 3 + 5
    module = design.to_torch().train()
    with in_mode(True):
        expected = design.cell(cc.Tensor(x.numpy())).asnumpy()
    np.testing.assert_allclose(module(x).numpy(), expected, atol=1e-5)
    assert not any(buffer.any() for name, buffer in module.named_buffers() if "mean" in name)

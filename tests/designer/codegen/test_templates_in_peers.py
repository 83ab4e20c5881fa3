"""Exported templates load every weight, and infer and train as they do here."""

import json

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests import reference
from tests.designer import designs

pytestmark = pytest.mark.peer

RATES = dict.fromkeys(cc.templates.TEMPLATES, 0.002) | {"resnet18": 1e-5}
"""At 0.002 ResNet-18 overshoots, and a rounding error grows to a hundredth within four steps."""
SCRIPT = """
import json, runpy
import numpy as np
{setup}

for name, rate in json.load(open("rates.json")).items():
    net = runpy.run_path(f"net_{{name}}.py")["load"]()
    x, y = map(tensor, np.load(f"{{name}}_in.npz").values())
    output = array(net(x))
    step = trainer(net, rate)
    losses = [float(step(x, y)) for _ in range(4)]
    np.savez(f"{{name}}_out.npz", output, losses, array(evaluating(net)(x)))
"""
SETUP = {
    "torch": """
import torch
from torch import tensor
array = lambda x: x.detach().numpy()
evaluating = lambda net: net.eval()

def trainer(net, rate):
    optimizer = torch.optim.SGD(net.train().parameters(), rate, 0.9)
    def step(x, y):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(net(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()
    return step
""",
    "mindspore": """
from mindspore import Tensor as tensor, nn
array = lambda x: x.asnumpy()
evaluating = lambda net: net.set_train(False)

def trainer(net, rate):
    optimizer = nn.Momentum(net.trainable_params(), rate, 0.9)
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
""",
}


def without_randomness(design):
    for node in design.nodes:
        if node.type in ("GaussianLatent", "DiffusionNoise"):
            design.remove(node.id, *["log_variance"] * (node.type == "GaussianLatent"))
    for node in design.nodes:
        for name in node.node_type.attributes.keys() & {"p", "dropout"}:
            design.set(node.id, **{name: 0.0})
    return design


@pytest.mark.parametrize("peer", SETUP)
def test_templates_agree_before_and_after_three_steps(peer, tmp_path):
    expected = {}
    for name, rate in RATES.items():
        design = designs.randomise(without_randomness(designs.small(name)))
        design.export(tmp_path / f"net_{name}.py", target=peer)
        (x,) = designs.examples(design, batch=8)
        output = design.run(x)["output"]
        y = np.random.default_rng(0).random(output.shape, "float32")
        np.savez(tmp_path / f"{name}_in.npz", x, y)
        net = design.cell
        model = cc.Model(net, nn.MSELoss(), nn.Momentum(net.trainable_params(), rate, 0.9))
        expected[name] = output, [model.train_step(x, y) for _ in range(4)], design.run(x)["output"]
    (tmp_path / "rates.json").write_text(json.dumps(RATES))
    reference.run_in_peer(peer, SCRIPT.format(setup=SETUP[peer]), tmp_path)
    differences = {}
    for name, ours in expected.items():
        with np.load(tmp_path / f"{name}_out.npz") as theirs:
            pairs = zip(("output", "losses", "trained"), ours, theirs.values(), strict=True)
            differences |= {
                (name, what): np.abs(a - b).max() / max(1, np.abs(b).max()) for what, a, b in pairs
            }
    assert {key: gap for key, gap in differences.items() if not gap <= 1e-4} == {}


@pytest.mark.parametrize("peer", SETUP)
def test_the_training_script_runs_from_the_command_line(peer, tmp_path):
    design = designs.small("mlp")
    design.export(tmp_path / "net.py", target=peer, training=True)
    (inputs,) = designs.examples(design, 128)
    np.savez(tmp_path / "data.npz", inputs=inputs, labels=inputs[:, :3].argmax(1))
    script = 'import runpy, sys\nsys.argv[1:] = ["data.npz"]\n'
    script += 'runpy.run_path("net.py", run_name="__main__")'
    printed = reference.run_in_peer(peer, script, tmp_path).splitlines()
    losses = [float(line.split()[-1]) for line in printed if line.startswith("epoch")]
    assert losses[-1] < losses[0] / 2
    assert len(list(tmp_path.glob("trained.*"))) == 1


RESNET18 = """
import numpy as np, torch
import torch.nn.functional as F
from safetensors.torch import load_file

w = load_file({path!r})
def unit(x, conv, bn, stride):
    kernel = w[conv + ".weight"]
    x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
    parts = "running_mean", "running_var", "weight", "bias"
    return F.batch_norm(x, *(w[f"{{bn}}.{{part}}"] for part in parts))
x = F.max_pool2d(unit(torch.tensor(np.load("x.npy")), "conv1", "bn1", 2).relu(), 3, 2, 1)
for stage in range(1, 5):
    for index in range(2):
        at, stride = f"layer{{stage}}.{{index}}.", 2 if stage > 1 and index == 0 else 1
        y = unit(unit(x, at + "conv1", at + "bn1", stride).relu(), at + "conv2", at + "bn2", 1)
        x = unit(x, at + "downsample.0", at + "downsample.1", 2) if stride == 2 else x
        x = (x + y).relu()
np.save("y.npy", F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy())
"""


def test_timms_resnet18_weights_load_and_match_pytorch(tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    design = cc.templates.resnet18()
    weights = cc.load_checkpoint(path)
    missing, unused = cc.load_param_into_net(design, weights, rename=design.name_map("torch"))
    assert missing == []
    assert {name.rpartition(".")[2] for name in unused} == {"num_batches_tracked"}
    (x,) = designs.examples(design)
    np.save(tmp_path / "x.npy", x)
    reference.run_in_peer("torch", RESNET18.format(path=path), tmp_path)
    reference.assert_close(design.run(x)["output"], np.load(tmp_path / "y.npy"), 1e-4)

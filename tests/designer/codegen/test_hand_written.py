"""Networks that people write go to a design, to each target's code, and back."""

import json
import random
import runpy
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft.common.initializer import HeNormal, initializer
from tests import reference
from tests.designer import designs, hand_written
from tests.designer.codegen.test_every_node import IMPORTS, RUN_ALL
from tests.designer.design.test_tracing import cell_of

NETWORKS = {kind.__name__: kind for kind in hand_written.NETWORKS}
every_network = pytest.mark.parametrize("name", NETWORKS)
LOAD = """
import mindspore, networks
def load():
    net, weights = networks.{name}(), mindspore.load_checkpoint("{name}.ckpt")
    for name, parameter in net.parameters_and_names():
        parameter.set_data(weights[name])
    return net
"""


def traced(name):
    cc.set_seed(0)
    net = NETWORKS[name]()
    design = cc.Design.from_cell(net, *hand_written.inputs_for(NETWORKS[name], 2))
    return net, design, hand_written.inputs_for(NETWORKS[name], 3)


def enlarged(net):
    """With weights large enough for every layer to show in the outputs."""
    normal = np.random.default_rng(0).normal
    for parameter in net.trainable_params():
        scale = max(parameter.size // parameter.shape[0], 4) ** -0.5
        parameter.set_data(normal(0, scale, parameter.shape))
    return net


def seeded_outputs(net, inputs):
    cc.set_seed(1)
    return designs.outputs(net, inputs)


@every_network
def test_it_comes_back_from_its_code(name, tmp_path):
    net, design, inputs = traced(name)
    expected = seeded_outputs(enlarged(net), inputs)
    design.export(tmp_path / "net.py")
    loaded = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    designs.assert_same_outputs(seeded_outputs(loaded, inputs), expected)
    assert repr(loaded) == repr(net)
    assert design.problems == []
    assert cc.Design.from_cell(loaded, *inputs).to_code() == design.to_code()
    for target in ("cellcraft", "mindspore", "torch"):
        assert max(map(len, design.to_code(target).splitlines())) <= 88


@every_network
def test_a_compiled_step_has_the_eager_gradients(name):
    net, _, inputs = traced(name)
    for _, cell in enlarged(net).cells_and_names():
        if isinstance(cell, nn.Dropout):
            cell.p = 0.0

    def loss_fn(outputs, labels):
        return ops.mse_loss(outputs[-1] if isinstance(outputs, tuple) else outputs, labels)

    labels = np.ones_like(designs.outputs(net, inputs)[-1])
    model = cc.Model(net, loss_fn, nn.SGD(weights := net.trainable_params()))
    compiled = model.get_gradients(*inputs, labels)
    eager = cc.grad(lambda: loss_fn(net.set_train()(*inputs), labels), None, weights)()
    assert model.eager_reason is None
    designs.assert_same_outputs(list(compiled.values()), eager, 1e-4)


def check_in_peer(peer, expected, folder):
    (folder / "names.json").write_text(json.dumps(list(NETWORKS)))
    reference.run_in_peer(peer, RUN_ALL.format(imports=IMPORTS[peer]), folder)
    assert json.loads((folder / "failures.json").read_text()) == {}
    for name, outputs in expected.items():
        with np.load(folder / f"{name}_out.npz") as theirs:
            is_random = name == "VAE"  # Its first output is of the peer's own noise.
            got = list(theirs.values())
            designs.assert_same_outputs(got[is_random:], outputs[is_random:], 1e-4)


@pytest.mark.peer
@pytest.mark.parametrize("peer", ["torch", "mindspore"])
def test_its_code_computes_the_same_in_the_peer(peer, tmp_path):
    expected = {}
    for name in NETWORKS:
        net, design, inputs = traced(name)
        expected[name] = designs.outputs(enlarged(net), inputs)
        design.export(tmp_path / f"case_{name}.py", target=peer)
        np.savez(tmp_path / f"{name}_in.npz", *inputs)
    check_in_peer(peer, expected, tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ResNet", "def __init__(self, in_channel, out_channel, stride, has_down_sample=False):"),
        ("ResNet", "self.norm3 = nn.BatchNorm2d(out_channel * 4)"),
        ("ResNet", "nn.BatchNorm2d(out_channel * 4),\n"),
        ("MobileNet", "self.fc2 = nn.Dense(channels // 4, channels, "),
        ("MobileNet", "class ConvBNReLU(nn.SequentialCell):"),
        ("DenseNet", "features = ops.concat((features, block(features)), axis=1)"),
        ("LanguageModel", "for block in self.blocks:\n            x = block(x, y)\n"),
        ("TextCNN", "[ops.amax(ops.relu(layer(x)), axis=2) for layer in self.convs]"),
        ("GoogLeNet", "return ops.concat((self.b1(x), self.b2(x), self.b3(x)), axis=1)"),
        ("ViT", "def __init__(self, cell):\n        super().__init__()\n        self.cell = cell"),
        ("ViT", "Parameter(initializer(Normal(sigma=1.0), (1, 1, 16)))"),
        ("ViT", "Tensor(0.35355338, cc.float32)"),
        ("Gated", 'Parameter(initializer("ones", shape))'),
        ("Gated", "class Scaled(nn.Cell):"),
        ("Sentiment", "def construct(self, inputs):"),
        ("Sentiment", "_, (h_n, _) = self.rnn(x)"),
    ],
)
def test_the_code_says_what_its_author_said(name, text):
    assert text in traced(name)[1].to_code()


@pytest.mark.parametrize(
    "expression",
    [
        "x - (y - 2)",
        "(x - y) * (x + y)",
        "x / (y * 3)",
        "(x * y) ** 2",
        "(2 ** x) ** y",
        "(x > 0) == (y > 0)",
        "(x + y)[0]",
        "x * y + 1",
    ],
)
def test_brackets_stand_where_they_are_needed(expression):
    x = np.ones((2, 3), "float32")
    design = cc.Design.from_cell(cell_of(eval(f"lambda self, x, y: {expression}")), x, x)
    for target in ("cellcraft", "torch"):
        assert f"return {expression}\n" in design.to_code(target)


def test_starting_values_that_are_set_later_reach_the_code():
    net = nn.SequentialCell(nn.Dense(3, 2), nn.Dense(2, 2, initializer("zeros", (2, 2))))
    net[0].weight.set_data(initializer(HeNormal(mode="fan_out"), (2, 3)))
    code = cc.Design.from_cell(net, np.ones((1, 3))).to_code()
    assert 'nn.Dense(3, 2, weight_init=HeNormal(mode="fan_out"))' in code
    assert 'nn.Dense(2, 2, weight_init="zeros")' in code


def test_load_names_the_parameters_that_were_added_to_the_code(tmp_path, capsys):
    design = designs.chain(("Dense", {"name": "fc", "out_channels": 2}), shape=("N", 3))
    design.export(path := tmp_path / "net.py")
    path.write_text(path.read_text().replace("self.fc =", "self.mix = nn.PReLU(); self.fc ="))
    net = runpy.run_path(str(path))["load"]()
    assert capsys.readouterr().out.endswith("afresh: mix.w\n")
    assert net.fc.weight.tolist() == design.parameters["fc.weight"].tolist()


def test_a_loss_cell_can_be_drawn():
    loss_fn = nn.CrossEntropyLoss(cc.Tensor([1.0, 2.0]), label_smoothing=0.1)
    net, batch = nn.WithLossCell(nn.Dense(3, 2), loss_fn), (np.ones((2, 3)), np.int32([0, 1]))
    design = cc.Design.from_cell(net, *batch)
    assert float(design.cell(*batch)) == pytest.approx(float(net(*batch)))
    assert "ops.cross_entropy(" in design.to_code()


class Improvised(nn.Cell):
    """Statements drawn from `seed`, of which instances with `extra` have more."""

    LINES = (
        "{0} = {1} + {2}", "{0} = {1} - {2} * 0.5", "{0} = ops.tanh({1}) * {2}",
        "{0} = self.fc({1})", "{0} = self.fc({1} - {2})", "{0} = {1}[:, ::-1]",
        "{0} = {1}.reshape({2}.shape[0], -1)", "{0} = ops.stack(({1}, {2}, {0})).mean(0)",
        "{0}, {1} = ops.concat(({1}, {2}), 1).chunk(2, 1)",
        "{0} = self.extra({1}) if self.extra else {1}",
    )  # fmt: skip
    LOOPS = (
        "for f in self.{3}: {0} = f({0})",
        "for f in self.{3}: {0} = {1} - ops.tanh(f({0}))",
        "for f in self.{3}: {0} = self.fc(f({0}) * {0})",
        "for f in self.{3}: {0} = {0} + f({1})",
        "{0} = ops.stack([f({1}) - {2} for f in self.{3}]).sum(0)",
    )

    def __init__(self, seed, depth, extra):
        super().__init__()
        self.fc, self.extra = nn.Dense(3, 3), nn.Dense(3, 3) if extra else None
        chooser = random.Random(seed)
        forms = chooser.choices(self.LINES, k=7) + chooser.choices(self.LOOPS, k=2)
        chooser.shuffle(forms)
        self.lines = []
        for index, form in enumerate(forms):
            if form in self.LOOPS:
                setattr(self, f"list{index}", nn.CellList(nn.Dense(3, 3) for _ in range(depth)))
            self.lines.append(form.format(*chooser.choices("abc", k=3), f"list{index}"))

    def construct(self, x):
        scope = {"self": self, "ops": ops, "a": x, "b": -x, "c": x}
        exec("\n".join(self.lines), scope)
        return scope["a"] + scope["b"] * scope["c"]


@pytest.mark.parametrize("seed", range(40))
def test_variables_and_loops_keep_the_meaning_of_any_statements(seed):
    x = np.random.default_rng(0).normal(0, 0.5, (2, 3)).astype("float32")
    parts = nn.CellList(Improvised(seed, *each) for each in ((1, False), (2, True), (3, False)))
    net = enlarged(cell_of(lambda self, x: [part(x) for part in self.parts], parts=parts))
    scope = {}
    exec(cc.Design.from_cell(net, x).to_code(), scope)
    written = scope["Net"]()
    assert cc.load_param_into_net(written, net.parameters_dict()) == ([], [])
    designs.assert_same_outputs(designs.outputs(written, [x]), designs.outputs(net, [x]))


def test_a_subclass_of_sequential_cell_can_be_the_whole_network(tmp_path):
    net, x = hand_written.ConvBNReLU(3, 4), np.ones((1, 3, 4, 4))
    net[1].beta.requires_grad = False
    cc.Design.from_cell(net, x).export(tmp_path / "net.py")
    loaded = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    assert [weight.name for weight in loaded.trainable_params()] == ["0.weight", "1.gamma"]
    assert loaded(x).tolist() == net(x).tolist()


@pytest.mark.peer
def test_the_networks_themselves_compute_the_same_in_mindspore(tmp_path):
    source = Path(hand_written.__file__).read_text().replace("cellcraft", "mindspore")
    (tmp_path / "networks.py").write_text(source)
    expected = {}
    for name in NETWORKS:
        net, _, inputs = traced(name)
        expected[name] = designs.outputs(enlarged(net), inputs)
        cc.save_checkpoint(net, tmp_path / f"{name}.ckpt")
        np.savez(tmp_path / f"{name}_in.npz", *inputs)
        (tmp_path / f"case_{name}.py").write_text(LOAD.format(name=name))
    check_in_peer("mindspore", expected, tmp_path)

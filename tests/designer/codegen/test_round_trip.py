"""Design → code → Cell → design gives the same tree and the same outputs."""

import random
import runpy
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import cellcraft as cc
from cellcraft import nn
from tests import reference
from tests.designer import designs, random_edits

WITH_LAYERS_THAT_MINDSPORE_LACKS = (
    *("gpt", "llama", "text_classifier", "vision_transformer", "diffusion"),
)


def exported(design, folder, target="cellcraft", training=False):
    design.export(folder / "net.py", target=target, training=training, check=False)
    if target == "mindspore":
        code = (folder / "net.py").read_text()
        (folder / "net.py").write_text(code.replace("mindspore", "cellcraft"))
    return runpy.run_path(str(folder / "net.py"))


def trainable_shapes(design):
    return sorted(parameter.shape for parameter in design.cell.trainable_params())


def check_round_trip(design, folder, target="cellcraft", same_names=True):
    inputs = designs.examples(designs.randomise(design))
    expected = designs.outputs(design.cell, inputs)
    net = exported(design, folder, target)["load"]()
    designs.assert_same_outputs(designs.outputs(net, inputs), expected)
    back = cc.Design.from_cell(net, *design.inputs.values())
    designs.assert_same_outputs(designs.outputs(back.cell, inputs), expected)
    assert trainable_shapes(back) == trainable_shapes(design)
    if same_names:
        assert repr(net) == back.tree() == design.tree()
    return back


@pytest.mark.parametrize("target", ["cellcraft", "mindspore"])
@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_templates_come_back(name, target, tmp_path):
    design = designs.small(name)
    if (name, target) == ("vae", "mindspore"):
        design.remove("latent", "log_variance")  # Its class has a bprop, which cannot be traced.
    lacks_layers = target == "mindspore" and name in WITH_LAYERS_THAT_MINDSPORE_LACKS
    back = check_round_trip(design, tmp_path, target, same_names=not lacks_layers)
    assert back.parameters.keys() == design.parameters.keys()
    if not lacks_layers:
        assert designs.flow(back) == designs.flow(design)
        assert len(back.document.blocks) == len(design.document.blocks)


@pytest.mark.parametrize("target", ["cellcraft", "mindspore"])
@pytest.mark.parametrize("case", reference.cases("model", "training"))
def test_recorded_networks_come_back(case, target, tmp_path):
    net, arrays = designs.recorded_network(case["id"])
    inputs = designs.numbered(arrays, "in") or [arrays["x"][0]]
    design = cc.Design.from_cell(net, *inputs)
    assert design.tree() == repr(net)
    assert check_round_trip(design, tmp_path, target).to_code(target) == design.to_code(target)


def random_design(chooser):
    """A design that runs, after edits of every kind."""
    design = designs.chain(
        ("Conv2d", {"out_channels": 3}), "BatchNorm2d", "ReLU", shape=("N", 3, 6, 6)
    )
    for _ in range(60):
        changed = random_edits.edit(design, chooser, random_edits.SHAPE_KEEPING_TYPES)
        if changed and (designs.errors(design) or len(design.nodes) > 80 or not design.inputs):
            design.undo()
    return design


@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(seed=st.integers(0, 10**6))
@example(seed=8)  # A loose node with an empty list of inputs.
@example(seed=124)  # A layer without sizes, in a block that is kept for a shared neighbour.
@example(seed=1120)  # A loose block that reads an output which an inner block no longer has.
def test_random_designs_come_back(seed, tmp_path):
    design = random_design(random.Random(seed))
    plain = all(node.node.name != "class" for node in design.nodes)
    check_round_trip(design, tmp_path, same_names=plain)


def test_any_names_give_distinct_identifiers(tmp_path):
    design = designs.awkwardly_named()
    design.rename_class('Net"); import os; ("')
    back = check_round_trip(design, tmp_path, same_names=False)
    assert len(back.parameters) == 2 * len(designs.AWKWARD_NAMES)
    assert "层.weight" in back.parameters


def test_code_passes_ruff(tmp_path):
    made = [*map(designs.small, cc.templates.TEMPLATES), designs.awkwardly_named()]
    made += [random_design(random.Random(seed)) for seed in range(5)]
    for index, design in enumerate(made):
        for target in ("cellcraft", "mindspore", "torch"):
            code = design.to_code(target, training=index % 2 == 0)
            (tmp_path / f"{target}_{index}.py").write_text(code)
    rules = "E4,E7,E9,F,W,I,B,UP"
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", rules, "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_code_reads_as_if_written_by_hand():
    code = cc.templates.resnet8().to_code("mindspore")
    assert code.count("class BasicBlock(") == 1
    assert "def __init__(self, in_channels, out_channels, stride, has_downsample=False):" in code
    assert "BasicBlock(16, 32, 2, has_downsample=True)," in code
    assert "        for block in self.blocks:\n            x = block(x)\n" in code
    assert "        if self.has_downsample:\n            x = self.downsample(x)\n" in code
    assert 'nn.Conv2d(1, 16, 3, weight_init="he_uniform")' in code


def test_code_knows_the_lines_of_each_node():
    design = cc.templates.lenet5()
    code = design.to_code()
    lines = [code.splitlines()[row].strip() for row in code.lines[design.node("fc2").id]]
    assert lines == ['self.fc2 = nn.Dense(120, 84, weight_init="he_uniform")', "x = self.fc2(x)"]


def test_tied_frozen_and_constant_weights_come_back(tmp_path):
    class Tied(nn.Cell):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(5, 4)
            self.first, self.second = nn.Dense(4, 4), nn.Dense(4, 4)
            self.second.weight = self.first.weight
            self.first.bias.requires_grad = False
            self.offsets = cc.Tensor(np.arange(4, dtype="float32"))

        def construct(self, ids):
            x = self.second(self.first(self.table(ids)) + self.offsets)
            x = cc.ops.dropout(x, 0.5, training=self.training)
            return (x @ self.table.embedding_table.T).reshape(ids.shape[0], -1)

    design = cc.Design.from_cell(Tied(), np.zeros((2, 3), "int32"))
    assert "training=self.training" in design.to_code()
    net = check_round_trip(design, tmp_path).cell
    assert net.second.weight is net.first.weight
    assert net(np.zeros((7, 3), "int32")).shape == (7, 15)


@pytest.mark.parametrize("target", ["cellcraft", "mindspore"])
def test_a_function_in_a_frozen_block_leaves_its_statistics(target, tmp_path):
    class Normalised(nn.Cell):
        def __init__(self):
            super().__init__()
            self.mean = cc.Parameter(np.zeros(4, "f"), requires_grad=False)
            self.variance = cc.Parameter(np.ones(4, "f"), requires_grad=False)
            self.scale = cc.Parameter(np.ones(4, "f"))

        def construct(self, x):
            statistics = self.mean, self.variance
            return cc.ops.batch_norm(x, *statistics, self.scale, self.scale, self.training)

    x = np.ones((2, 4, 3, 3), "f")
    design = cc.Design.from_cell(nn.SequentialCell(Normalised(), Normalised()), x)
    design.freeze("0")
    net = exported(design, tmp_path, target)["load"]()
    net.set_train()(cc.Tensor(x))
    assert [bool(block.mean.asnumpy().any()) for block in net] == [False, True]


def test_the_training_script_trains(tmp_path, capsys):
    design = designs.small("mlp")
    design.configure(optimizer="Momentum", learning_rate=0.05, epochs=12, batch_size=16)
    module = exported(design, tmp_path, training=True)
    inputs = designs.examples(design, 64)[0]
    module["train"](module["load"](), inputs, inputs[:, :3].argmax(1))
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 12
    assert losses[-1] < losses[0] / 2


def test_a_setting_cannot_put_code_into_the_script():
    design = designs.small("mlp")
    design.configure(learning_rate="__import__('os')")
    with pytest.raises(cc.CellcraftError, match="learning_rate must be"):
        design.to_code(training=True)

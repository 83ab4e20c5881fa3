import argparse
import gc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft.training.recovery import Snapshot
from tests.designer.training.stacks import SPIRALS, same, stack, trainer, weights


def found(design):
    return [(d.kind, d.node) for d in cc.inside.diagnose(design, SPIRALS[0], nn.CrossEntropyLoss())]


@pytest.mark.parametrize("optimizer", ["Adam", "Momentum"])
def test_vanishing_gradients_and_their_remedy(optimizer):
    sick = trainer(stack(*[32] * 8, activation="Sigmoid"), optimizer=optimizer)
    assert sick.train().accuracy < 0.7
    assert [(d.kind, d.node) for d in sick.diagnoses] == [("vanishing", "fc0")]
    cured = trainer(stack(*[32] * 8), optimizer=optimizer)
    assert cured.train().accuracy > 0.95
    assert cured.diagnoses == []


def test_exploding_gradients():
    design = stack(*[32] * 8)
    for name, parameter in design.parameters.items():
        parameter *= 4 if name.startswith("fc") else 1
    assert found(design) == [("exploding", "fc0")]


def test_a_loss_that_runs_away():
    run = trainer(
        stack(features=1, outputs=1), cc.data.wave().split(), optimizer="SGD", learning_rate=1.0
    )
    run.step(60)
    assert [d.kind for d in run.diagnoses] == ["exploding"]


def test_dead_relus():
    design = stack(16, 16)
    design.parameters["fc1.bias"].set_data(-50.0)
    assert found(design) == [("dead", "act1")]


def test_labels_that_do_not_fit():
    data = cc.data.Dataset(SPIRALS[0].inputs, SPIRALS[0].labels + 1)
    (diagnosis,) = cc.inside.diagnose(stack(4), data, nn.CrossEntropyLoss())
    assert (diagnosis.kind, diagnosis.node) == ("labels", "scores")
    assert "3 classes" in trainer(stack(4), (data,)).problems[0].message


def test_overfitting():
    random = np.random.default_rng(0)
    noise = cc.data.load(random.normal(size=(200, 20)), random.integers(0, 2, 200)).split(0.5)
    run = trainer(stack(64, features=20), noise, learning_rate=0.01, epochs=40)
    run.train()
    assert [(d.kind, d.node) for d in run.diagnoses] == [("overfitting", "fc0")]


def test_an_overflow_stops_the_run_at_the_last_weights_that_gave_a_loss():
    settings = {"optimizer": "SGD", "learning_rate": 1.0}
    data, design = cc.data.wave().split(), stack(features=1, outputs=1)
    run = trainer(design, data, **settings)
    record = run.train()
    assert (record.state, run.diagnoses[0].kind, run.diagnoses[0].node) == (
        "failed",
        "not_finite",
        "scores",
    )

    twin = stack(features=1, outputs=1)
    model = cc.Model(twin, nn.MSELoss(), nn.SGD(twin.cell.trainable_params(), 1.0), seed=0)
    states = [weights(twin)]

    def watch(run):
        states.append(weights(twin))
        return bool(np.isfinite(run.loss))

    model.train(60, data[0], cc.train.LambdaCallback(on_train_step_end=watch), progress=False)
    assert len(states) > 30
    assert same(weights(design), states[-3])


def test_adam_on_float16_weights_is_told_what_works():
    design = stack(8, dtype="float16")
    design.add("Cast", after="act0", dtype="float32")
    design.set("x", dtype="float16")
    run = trainer(design, epochs=1)
    assert run.train().state == "failed"
    assert "choose Momentum" in run.diagnoses[0].remedy
    run.configure(optimizer="Momentum")
    assert run.train().state == "finished"


def test_the_node_that_gives_the_first_nan_is_named():
    design = stack(8)
    design.add("Log", name="log", after="fc0")
    before, run = weights(design), trainer(design)
    assert run.train().state == "failed"
    assert "log (Log) is the first node to give NaN" in run.diagnoses[0].message
    assert same(weights(design), before)


@pytest.mark.parametrize("hidden", [-np.inf, -1e30])
@pytest.mark.parametrize("held_as", [cc.Tensor, partial(cc.Parameter, requires_grad=False)])
def test_a_mask_is_no_fault_and_hides_none(hidden, held_as):
    class Masked(nn.Cell):
        def __init__(self, after):
            super().__init__()
            self.mask, self.after = held_as(np.float32([0, 0, hidden])), after
            self.scores, self.last = nn.Dense(2, 3), nn.Dense(3, 2)

        def construct(self, x):
            return self.last(self.after(ops.softmax(self.scores(x) + self.mask)))

    assert found(Masked(lambda x: x)) == []
    assert found(Masked(lambda x: ops.sqrt(x - 2))) == [("not_finite", "sqrt")]


def test_a_layer_that_starts_at_zero_is_no_vanishing_gradient():
    design = stack(16, 16, 16)
    design.parameters["scores.weight"].set_data(1e-6 * np.eye(2, 16, dtype=np.float32))
    assert found(design) == []


def suited(name):
    """A template, and a little data of its kind."""
    template = cc.templates.TEMPLATES[name]
    train, test = (
        part[:count] for part, count in zip(cc.data.fashion_mnist(), (640, 128), strict=True)
    )
    if name in ("gpt", "llama"):
        text = cc.data.text(argparse.__file__, context=32)
        return template(text.tokenizer.size), (text[:64], text[-16:])
    if name == "text_classifier":
        lines = [line for line in Path(argparse.__file__).read_text("utf-8").split("\n") if line]
        return template(), cc.data.load(lines[:700], ["=" in line for line in lines[:700]]).split()
    if name == "forecaster":
        return template(), cc.data.series(np.sin(np.arange(700) / 5), window=16).split()
    if name in ("lstm_classifier", "transformer_encoder"):
        return template(), [cc.data.Dataset(p.inputs[:, 0], p.labels) for p in (train, test)]
    if name == "unet":
        masks = [cc.data.Dataset(p.inputs, np.int32(p.inputs[:, 0] > 0.3)) for p in (train, test)]
        return template(), masks
    return template((1, 28, 28)), (train, test)


LONG = ("resnet18", "gpt", "llama", "diffusion", "vision_transformer", "vae")


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n in LONG)) for n in cc.templates.TEMPLATES],
)
def test_a_healthy_template_gets_no_diagnosis(name):
    cc.set_seed(0)
    run = trainer(*suited(name), epochs=2)
    run.fit_network()
    assert run.diagnose() == []
    run.step()
    assert run.diagnoses == []
    record = run.train()
    assert run.diagnoses == run.diagnose() == []
    assert record.training[-1][1] < record.training[0][1]


def test_a_gradient_that_large_steps_made_vanish_is_not_blamed_on_the_activation():
    run = trainer(stack(*[32] * 8, activation="Tanh"), learning_rate=1.0, epochs=10)
    run.train()
    (diagnosis,) = run.diagnoses
    assert diagnosis.kind == "vanishing"
    assert "lower the learning rate" in diagnosis.remedy


def test_a_run_that_has_halted_holds_no_snapshots():
    trainer = cc.Trainer(cc.templates.mlp((2,), 2), cc.data.moons(), epochs=1)
    gc.collect()
    before = sum(type(each) is Snapshot for each in gc.get_objects())
    trainer.train()
    assert sum(type(each) is Snapshot for each in gc.get_objects()) == before


def test_a_model_too_large_for_two_snapshots_still_goes_back_from_a_nan(monkeypatch):
    monkeypatch.setattr("cellcraft.training.recovery.MOST_BYTES_TWICE", 0)
    data, design = cc.data.moons(), cc.templates.mlp((2,), 2)
    trainer = cc.Trainer(design, data, optimizer="SGD", learning_rate=1e6, loss="MSELoss")
    record = trainer.train()
    assert (record.state, "kept the weights after step" in record.message) == ("failed", True)
    assert all(np.isfinite(each.asnumpy()).all() for each in design.parameters.values())

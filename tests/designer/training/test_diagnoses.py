import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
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


def clothes(name):
    train, test = (
        part[:count] for part, count in zip(cc.data.fashion_mnist(), (640, 128), strict=True)
    )
    if name in ("lstm_classifier", "transformer_encoder"):
        return [cc.data.Dataset(part.inputs[:, 0], part.labels) for part in (train, test)]
    if name == "unet":
        return [cc.data.Dataset(p.inputs, np.int32(p.inputs[:, 0] > 0.3)) for p in (train, test)]
    return train, test


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n == "resnet18")) for n in cc.templates.TEMPLATES],
)
def test_a_healthy_template_gets_no_diagnosis(name):
    shape = [(1, 28, 28)] * (name in ("resnet18", "conv_bn_relu"))
    run = trainer(getattr(cc.templates, name)(*shape), clothes(name), epochs=2)
    run.fit_network()
    run.step()
    assert run.diagnoses == []
    record = run.train()
    assert run.diagnoses == []
    assert record.training[-1][1] < record.training[0][1]


def test_a_gradient_that_large_steps_made_vanish_is_not_blamed_on_the_activation():
    run = trainer(stack(*[32] * 8, activation="Tanh"), learning_rate=1.0, epochs=10)
    run.train()
    (diagnosis,) = run.diagnoses
    assert diagnosis.kind == "vanishing"
    assert "lower the learning rate" in diagnosis.remedy

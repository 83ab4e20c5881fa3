"""Each remedy's button cures its case, and undo takes it back."""

import numpy as np
import pytest

import cellcraft as cc
from tests.designer.training.stacks import same, stack, trainer, weights


def sigmoids():
    return trainer(stack(*[32] * 8, activation="Sigmoid"))


def sigmoids_in_a_repeated_dense_of_small_weights():
    design = cc.Design()
    design.set("x", shape=("N", 2))
    design.add("Dense", out_channels=32)
    design.add("Dense", "inner", out_channels=32, activation="sigmoid", weight_init="normal")
    design.repeat(design.group(["inner"], "Squashed"), 6)
    design.add("Dense", out_channels=2)
    return trainer(design, epochs=60)


def small_weights():
    return trainer(stack(*[32] * 6, weight_init="normal"), optimizer="Momentum")


def large_weights():
    run = trainer(stack(*[32] * 8))
    for name, parameter in run.design.parameters.items():
        parameter *= 6 if name.startswith("fc") else 1
    return run


def large_steps():
    return trainer(stack(*[32] * 8, activation="Tanh"), learning_rate=1.0, epochs=30)


def killing_steps():
    return trainer(stack(32, 32, 32), learning_rate=3.0)


def low_biases():
    return trainer(stack(32, 32, 32, bias_init=-1.5))


def second_softmax():
    design = stack(32, 32, 32)
    design.add("Softmax")
    return trainer(design)


RESET = ", and reset the weights"


@pytest.mark.parametrize(
    ("case", "kind", "label"),
    [
        (sigmoids, "vanishing", f"Replace Sigmoid with ReLU{RESET}"),
        (
            sigmoids_in_a_repeated_dense_of_small_weights,
            "vanishing",
            f"Replace Sigmoid with ReLU, set each weight_init to he_uniform{RESET}",
        ),
        (small_weights, "vanishing", f"Set each weight_init to he_uniform{RESET}"),
        (large_weights, "exploding", "Reset the weights"),
        (large_steps, "vanishing", f"Lower the learning rate to 0.002{RESET}"),
        (killing_steps, "dead", f"Lower the learning rate to 0.002{RESET}"),
        (
            low_biases,
            "dead",
            f"Replace ReLU with LeakyReLU{RESET}",
        ),
        (second_softmax, "softmax", "Remove the softmax"),
    ],
)
def test_a_fix_cures_its_case(case, kind, label):
    cc.set_seed(0)
    run = case()
    run.train()
    design, diagnosis = run.design, run.diagnoses[0]
    before = design.to_json(), weights(design)
    assert diagnosis.kind == kind
    {fix.label: fix for fix in diagnosis.fixes}[label].apply()
    assert design.undo()
    assert design.to_json() == before[0]
    assert same(weights(design), before[1])
    design.redo()
    assert run.train().accuracy > 0.9
    assert run.diagnoses == []


def test_the_remedy_for_vanishing_gradients_works_as_worded():
    run = sigmoids()
    run.train()
    assert run.diagnoses[0].remedy == "Replace Sigmoid with ReLU, and reset the weights."
    run.design.swap_all("Sigmoid", "ReLU")
    run.design.reset_weights()
    assert run.train().accuracy > 0.95


def test_an_outputs_sigmoid_stays():
    run = trainer(stack(*[32] * 8, activation="Sigmoid"), loss="MSELoss")
    run.design.add("Sigmoid", "squash")
    run.diagnose()[0].fixes[0].apply()
    assert [info.address for info in run.design.nodes if info.type == "Sigmoid"] == ["squash"]


def test_a_restored_stuck_run_is_diagnosed(tmp_path):
    first = sigmoids()
    first.runs = cc.Runs(tmp_path)
    first.train()
    cc.Runs(tmp_path)[1].restore(design := cc.Design())
    again = trainer(design, epochs=1)
    assert [each.kind for each in again.diagnose()] == ["vanishing"]
    again.train()
    assert [each.kind for each in again.diagnoses] == ["vanishing"]


def test_a_lower_rate_cures_an_overflow():
    design, data = stack(features=1, outputs=1), cc.data.wave().split()
    run = trainer(design, data, optimizer="SGD", learning_rate=1.0)
    assert run.train().state == "failed"
    run.diagnoses[0].fixes[0].apply()
    assert (run.train().state, run.diagnoses) == ("finished", [])


def test_momentum_cures_an_overflow_in_float16():
    design = stack(8, dtype="float16")
    design.add("Cast", after="act0", dtype="float32")
    design.set("x", dtype="float16")
    run = trainer(design, epochs=1)
    assert run.train().state == "failed"
    run.diagnoses[0].fixes[0].apply()
    assert run.train().state == "finished"


def test_keeping_the_best_epoch_cures_overfitting():
    random = np.random.default_rng(0)
    noise = cc.data.load(random.normal(size=(200, 20)), random.integers(0, 2, 200)).split(0.5)
    run = trainer(stack(64, features=20), noise, learning_rate=0.01, epochs=40)
    overfitted = run.train().loss
    run.diagnoses[0].fixes[0].apply()
    assert run.train().loss < overfitted / 2
    assert run.diagnoses == []

import gc
import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.training.curves import MOST_READINGS, Curve
from cellcraft_kernel.operators.activations import Tanh
from tests.designer.training.stacks import SPIRALS, same, stack, trainer, weights

SAMPLES = Path(__file__).with_name("samples")


def with_drawn_loss():
    design = stack(16, features=1, outputs=1)
    design.add("Input", name="target", shape=("N", 1))
    error = design.add("Sub", loose=True)
    design.connect("scores", error)
    design.connect("target", error)
    square = design.add("Square", loose=True)
    design.connect(error, square)
    mean = design.add("ReduceMean", loose=True, axis=(0, 1))
    design.connect(square, mean)
    design.connect(mean, design.add("Output", name="loss", loose=True))
    return design


@pytest.mark.parametrize(
    ("make", "data", "settings"),
    [
        (lambda: stack(8), SPIRALS, {"schedule": "stairs", "optimizer": "Momentum", "seed": 5}),
        (lambda: stack(8), SPIRALS, {"loss": "L1Loss", "schedule": "warmup", "batch_size": 50}),
        (lambda: stack(8), SPIRALS, {"target": "inputs", "schedule": "linear"}),
        (with_drawn_loss, cc.data.wave().split(), {"schedule": "cosine"}),
    ],
)
def test_the_equivalent_python_gives_the_same_weights(make, data, settings):
    design, twin = make(), make()
    run = trainer(design, data, epochs=3, **settings)
    record = run.train()
    assert record.validation[-1][1] < record.training[0][1]
    exec(run.code(), {"cc": cc, "nn": cc.nn, "design": twin, "train": data[0], "test": data[1]})
    assert same(weights(design), weights(twin))


def test_a_drawn_loss_equals_the_built_in_one():
    data = cc.data.wave().split()
    drawn, usual = (
        trainer(d, data, epochs=2).train()
        for d in (with_drawn_loss(), stack(16, features=1, outputs=1))
    )
    assert (drawn.settings["loss"], usual.settings["loss"]) == ("drawn", "MSELoss")
    assert drawn.loss == pytest.approx(usual.loss, rel=1e-3)


@pytest.mark.parametrize("name", ["moons", "circles", "xor", "sequences", "wave"])
def test_the_defaults_learn_each_toy_set(name):
    run = trainer(cc.templates.mlp(), getattr(cc.data, name)().split())
    run.fit_network()
    record = run.train()
    if name == "wave":
        assert record.loss < 0.1 * run.test_data.labels.var()
    else:
        assert record.accuracy > 0.95


def test_reset_draws_from_the_seed_and_can_be_undone():
    design = stack(8)
    run = trainer(design, epochs=1)
    run.reset()
    fresh = weights(design)
    run.train()
    trained = weights(design)
    run.reset()
    assert same(weights(design), fresh)
    design.undo()
    assert same(weights(design), trained)


def test_a_curve_keeps_its_size_and_its_means():
    curve, losses = Curve(), np.linspace(1, 0, 2_000_000)
    for start in range(0, len(losses), 5000):
        curve.add(np.arange(start, start + 5000) + 1, losses[start : start + 5000], None)
    readings = curve.readings()
    assert MOST_READINGS / 2 <= len(readings) <= MOST_READINGS
    assert readings[1][1] == pytest.approx(
        losses[int(readings[0][0]) : int(readings[1][0])].mean(), 1e-4
    )


def test_runs_are_kept_compared_and_restored(tmp_path):
    design = stack(8)
    run = trainer(design, runs=tmp_path, epochs=2)
    run.step(10)
    assert [each.record.state for each in cc.Runs(tmp_path)] == ["paused"]
    first, trained = run.train(), weights(design)
    design.set("fc0", out_channels=9)
    design.configure(optimizer="SGD")
    run.train()

    runs = cc.Runs(tmp_path)
    assert (len(runs), runs[1].record) == (2, first)
    differences = {row[0].strip(): row[1:] for row in runs.compare().rows}
    assert (differences["optimizer"], differences["fc0"]) == (
        ("Adam", "SGD"),
        ("Dense 8", "Dense 9"),
    )
    assert "scores" not in differences
    assert runs.plot().svg().count("<polyline") == 4
    runs[1].restore(design)
    assert same(weights(design), trained)
    assert design.settings == {"epochs": 2}
    runs.remove(1)
    assert [each.id for each in runs] == [2]


def test_an_edit_to_a_repeated_block_is_one_difference(tmp_path):
    design = stack(8)
    design.repeat(design.group(["fc0", "act0"], "Layer"), 3)
    run = trainer(design, runs=tmp_path, epochs=1)
    run.train()
    design.remove("blocks.0.act0")
    run.train()
    assert ("blocks.*.act0 ×3", "ReLU", "–") in run.runs.compare().rows


def test_a_run_of_version_1_still_opens():
    (run,) = cc.Runs(SAMPLES / "version1.runs")
    assert (run.record.settings["optimizer"], run.record.steps, run.record.data) == (
        "Adam",
        75,
        "Moons",
    )
    test = cc.data.moons().split()[1]
    scores = run.open().run(test.inputs)["output"]
    assert np.mean(scores.argmax(1) == test.labels) == pytest.approx(run.record.accuracy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade Cellcraft"),
        ({"training": [1]}, "damaged at training.0"),
        ({"format": 1}, "damaged"),
    ],
)
def test_a_run_that_cannot_be_read_is_named_and_hides_no_other(tmp_path, change, message):
    for name in ("0001", "0002"):
        shutil.copytree(SAMPLES / "version1.runs" / "0001", tmp_path / name)
    path = tmp_path / "0001" / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    runs = cc.Runs(tmp_path)
    assert [run.id for run in runs] == [2]
    assert message in runs.unreadable[0]


def test_a_loss_is_drawn_from_two_outputs_and_two_labels():
    design = stack(16)
    design.add("Dense", name="radius", out_channels=1, loose=True)
    design.connect("act0", "radius")
    design.add("Input", name="distance", shape=("N", 1))
    design.add("Input", name="arm", shape=("N",), dtype="int32")
    for kind, name, *sources in (
        ("CrossEntropy", "wrong", "scores", "arm"),
        ("MeanSquaredError", "far", "radius", "distance"),
        ("Add", "total", "wrong", "far"),
        ("Output", "loss", "total"),
    ):
        design.add(kind, name=name, loose=True)
        for source in sources:
            design.connect(source, name)
    x, arms = SPIRALS[0].inputs, SPIRALS[0].labels
    distances = np.linalg.norm(x, axis=1, keepdims=True)
    run = trainer(design, [cc.data.Dataset((x, distances), arms)], epochs=10)
    record = run.train()
    assert record.loss < record.training[0][1] / 2

    seen = cc.inside.look(run.model, x, distances, arms)
    scores, radius = seen["scores"].output, seen["radius"].output
    entropy = np.log(np.exp(scores).sum(1)) - scores[range(len(x)), arms]
    assert seen.loss == pytest.approx(entropy.mean() + np.mean((radius - distances) ** 2), 1e-5)


def test_stop_breaks_an_examination_off_and_starts_no_other(monkeypatch):
    run, applied, compute = trainer(stack(*[8] * 5, activation="Tanh")), [], Tanh.compute

    def stopping(self, x):
        applied.append(x)
        run.stop()
        return compute(self, x)

    monkeypatch.setattr(Tanh, "compute", stopping)
    assert run.train().state == "stopped"
    assert len(applied) == 1


def test_the_memory_of_a_long_run_stays_level():
    run = trainer(stack(4), batch_size=1, epochs=10**5)
    tracemalloc.start()
    held = []
    for steps in (10_000, 100_000):
        run.step(steps)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 100_000  # Under a byte for each step.

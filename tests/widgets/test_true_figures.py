"""The training tabs and an exercise's ticks say only what is so."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import cellcraft as cc
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft.training.runs import RunRecord
from cellcraft_widgets.exercise_panel import ExercisePanel
from cellcraft_widgets.training import status
from tests.designer.training.stacks import same, stack, trainer, weights
from tests.widgets.test_training import configure, train
from tests.widgets.view import Refusal, wait_until


@pytest.fixture
def view(watch):
    view = watch(stack(16))
    configure(view, data="moons", epochs=5)
    return view


def await_phase(view, phase):
    wait_until(lambda: view.state["training"]["phase"] == phase)
    return view.state["training"]


def test_the_summary_goes_out_of_date_with_the_network_or_its_weights(view):
    summary = train(view)["message"]
    assert "were right" in summary
    configure(view, learning_rate=0.1)
    assert view.state["training"]["message"] == summary
    view.add("Tanh")
    assert "out of date" in view.state["training"]["message"]
    assert "were right" not in view.state["training"]["message"]
    view.ask("undo")
    assert view.state["training"]["message"] == summary
    view.design.parameters["scores.weight"].set_data(0)
    wait_until(lambda: view.state["training"]["outOfDate"])


def test_stop_reports_the_accuracy_of_the_weights_that_it_keeps(view):
    configure(view, epochs=10**5, batch_size=1, learning_rate=0.3)
    view.ask("train")
    wait_until(lambda: view.state["testCurve"])
    view.ask("stop")
    message, test = await_phase(view, "stopped")["message"], cc.data.moons().split()[1]
    right = np.mean(view.design.run(test.inputs)["output"].argmax(1) == test.labels)
    assert f"{right:.1%} of the test samples" in message
    assert view.ask("runs")["rows"][0]["accuracy"] == pytest.approx(right)


def test_other_data_ends_a_run_and_takes_its_figures_away(view):
    configure(view, epochs=10**5)
    view.ask("train")
    wait_until(lambda: view.state["testCurve"])
    configure(view, data="circles")
    assert "data changed" in await_phase(view, "idle")["message"]
    assert view.state["testCurve"] == view.state["trainCurve"] == {}
    assert [(r["data"], r["state"]) for r in view.ask("runs")["rows"]] == [("Moons", "stopped")]


def test_an_interrupted_run_is_offered_and_goes_on(watch):
    whole, cut = stack(8), stack(8)
    for design in (whole, cut):
        design.configure(data="moons", epochs=3)
    trainer(whole, cc.data.moons().split()).train()
    trainer(cut, cc.data.moons().split(), runs="cellcraft.runs").step(30)
    path = Path("cellcraft.runs/0001/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"state": "running"}))
    view = watch()
    assert view.state["training"]["message"] == "Run 1 was interrupted after 1.2 of 3 epochs."
    view.ask("resume_run", id=view.state["training"]["interrupted"])
    await_phase(view, "finished")
    assert same(weights(view.design), weights(whole))
    view.ask("undo")
    assert view.design.parameters == {}


def test_the_paused_run_itself_can_go_on_from_the_runs_tab(view):
    view.ask("step")
    await_phase(view, "paused")
    view.ask("resume_run", id=1)
    assert await_phase(view, "finished")["events"] == []
    assert [(row["id"], row["state"]) for row in view.ask("runs")["rows"]] == [(1, "finished")]


def test_a_renamed_class_is_not_read_into_the_trained_scores(watch):
    for name, draw in (("circle", "ellipse"), ("cross", "line")):
        Path("shapes", name).mkdir(parents=True)
        for index in range(10):
            image = Image.new("L", (12, 12))
            getattr(ImageDraw.Draw(image), draw)((index % 3, index % 2, 10, 10), 255)
            image.save(f"shapes/{name}/{index}.png")
    view = watch()
    configure(view, data="file", data_path="shapes", epochs=10)
    view.ask("fit_network")
    train(view)
    assert view.ask("data")["notice"] == ""

    Path("shapes/circle/0.png").unlink()
    view.ask("reload_data")
    assert "that it was trained with" in view.ask("data")["notice"]
    Path("shapes/circle").rename("shapes/round")
    view.ask("reload_data")
    assert "'round' is not in the training data" in view.ask("data")["notice"]
    with pytest.raises(Refusal, match="Train it again"):
        view.ask("try_sample", sample=0)
    assert view.design.encoding.classes == ("circle", "cross")
    train(view)
    assert view.design.encoding.classes == ("cross", "round")
    assert view.ask("try_sample", sample=0)["figures"]


def test_a_tick_goes_when_the_weights_change():
    design = stack(4)
    check = Check("It has weights", lambda d: weights(d)["scores.weight"].any(), is_slow=True)
    panel = ExercisePanel(Exercise("Weights", "Keep them.", [check]), design)
    panel.requests += 1
    assert "✓" in panel.feedback
    panel._check(quick=True)  # One that was due before the click.
    assert "✓" in panel.feedback
    design.parameters["scores.weight"].set_data(0)
    wait_until(lambda: "○" in panel.feedback)
    panel.close()


def test_a_sweeps_rows_are_short_and_mark_the_best(view):
    for rate, right, state in (
        (0.0123456789, 0.8, "finished"),
        (0.5, 0.9, "pruned"),
        (1e-5, 0.7, "finished"),
    ):
        tags = {"sweep": "a", "values": {"learning_rate": rate}}
        record = RunRecord(state=state, validation=[(1, 0.1, right)], tags=tags)
        cc.Runs("cellcraft.runs").add(view.design, record)
    assert [(row["detail"][14:], row["isBest"]) for row in view.ask("runs")["rows"]] == [
        ("0.0123", True), ("0.5", False), ("1e-5", False),
    ]  # fmt: skip


def test_a_sweep_of_a_network_that_cannot_train_is_refused(view):
    view.design.set("scores", out_channels=7)
    view.ask("vary", key="learning_rate", text="0.1, 0.01")
    with pytest.raises(Refusal, match="cannot train"):
        view.ask("start_sweep", trials=2)
    assert not view.state["sweep"]["running"]


def test_a_summary_has_no_exponents():
    record = RunRecord(
        state="stopped",
        settings={"epochs": 3000},
        training=[(2030.46, 1, None)],
        validation=[(2030.46, 312457, None)],
    )
    message = "Stopped after 2,030.5 of 3,000 epochs. The test loss is 312,457."
    assert status.conclusion(record, False) == ("stopped", message)


def test_reset_calls_only_the_new_weights_fresh(view):
    train(view)
    assert view.ask("reset_weights")["message"].startswith("The weights are fresh.")
    view.design.freeze("fc0")
    assert "but for frozen" in view.ask("reset_weights")["message"]

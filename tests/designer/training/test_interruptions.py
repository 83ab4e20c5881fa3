"""A run is kept while it trains, and can go on after a pause or a kill."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cellcraft as cc
from cellcraft.training import keeping
from tests.designer.training.stacks import SPIRALS, same, stack, trainer, weights
from tests.widgets.view import wait_until

SETTINGS = {"epochs": 6, "schedule": "cosine"}
HANGS_AFTER_SAVING = f"""
import sys, time, cellcraft as cc
from cellcraft.training import keeping
from tests.designer.training.stacks import stack, trainer

class Hang(cc.train.Callback):
    every = 70
    def on_train_steps_end(self, run):
        if run.step == 70:
            time.sleep(600)

keeping.SavingPace.is_due = property(lambda _: run.record.steps == 70)
run = trainer(stack(8), runs=sys.argv[1], callbacks=Hang(), **{SETTINGS})
run.train()
"""


def test_a_killed_run_is_listed_as_interrupted_and_goes_on_to_the_same_weights(tmp_path):
    runs = cc.Runs(tmp_path)
    command = [sys.executable, "-c", HANGS_AFTER_SAVING, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3]) as process:
        try:
            wait_until(lambda: len(runs) or process.poll())
            assert runs[1].record.state == "running"
            with pytest.raises(cc.CellcraftError, match="still training"):
                runs.remove(1)
        finally:
            process.kill()
    record = runs[1].record
    assert (record.state, record.steps, record.accuracy) == ("interrupted", 70, None)

    whole, resumed = trainer(stack(8), **SETTINGS), trainer(cc.Design(), runs=runs)
    expected = whole.train()
    resumed.resume(1)
    record = resumed.train()
    assert same(weights(resumed.design), weights(whole.design))
    assert record.validation == expected.validation
    assert [(run.id, run.record.state) for run in runs] == [(1, "finished")]
    assert not list(tmp_path.glob("*/optimizer*"))


def test_a_run_that_another_trainer_took_up_is_not_overwritten(tmp_path):
    first, second = trainer(stack(8), runs=tmp_path, **SETTINGS), trainer(cc.Design())
    first.step(5)
    second.resume(first.run)
    finished = second.train()
    first.step()
    assert first.runs[1].record == finished
    assert (first.run.id, first.run.record.steps) == (2, 6)


def test_two_trainers_never_train_one_design_at_once():
    class Meanwhile(cc.train.Callback):
        def on_train_begin(self, run):
            with pytest.raises(cc.CellcraftError, match="training already"):
                other.step()

    other = trainer(design := stack(8))
    trainer(design, callbacks=Meanwhile()).step()
    assert other.step().steps == 1


def test_a_run_goes_on_without_its_optimizers_file_and_says_so(tmp_path):
    run = trainer(stack(8), runs=tmp_path, **SETTINGS)
    run.step(5)
    (tmp_path / "0001" / "optimizer.safetensors").write_bytes(b"half")
    run.resume(1)
    assert [text for _, text in run.train().events] == ["The optimizer starts afresh."]


def test_a_run_that_cannot_go_on_is_refused_and_changes_nothing(tmp_path):
    run = trainer(stack(8), runs=tmp_path, epochs=1)
    run.train()
    run.step()
    other = trainer(stack(3), cc.data.moons().split(), runs=tmp_path)
    for id, reason in ((1, "finished"), (2, f"learned from {SPIRALS[0].name}, not from Moons")):
        with pytest.raises(cc.CellcraftError, match=reason):
            other.resume(id)
    assert same(weights(other.design), weights(stack(3)))


@pytest.mark.parametrize(
    ("delete", "numbers"),
    [
        (lambda runs: runs.remove(1), [2, 3]),
        (lambda runs: shutil.rmtree(runs[1].folder), [2, 3]),
        (lambda runs: shutil.rmtree(runs.folder), [1, 2]),
    ],
)
def test_a_deleted_run_that_goes_on_overwrites_no_other(tmp_path, delete, numbers):
    runs = cc.Runs(tmp_path / "runs")
    paused = trainer(stack(8), runs=runs, epochs=2)
    paused.step()
    delete(runs)
    other = trainer(stack(4), runs=runs, epochs=1).train()
    assert [run.record for run in runs] == [other]
    records = [other, paused.train()]
    assert [(run.id, run.record) for run in runs] == list(zip(numbers, records, strict=True))


def test_a_save_that_fails_does_not_end_the_training(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping.SavingPace, "is_due", True)
    folder = tmp_path / "runs"
    folder.write_text("in the way")

    class Clear(cc.train.Callback):
        def on_train_epoch_end(self, _):
            if folder.is_file():
                wait_until(lambda: "Cannot keep runs" in run.saving_trouble)
                monkeypatch.undo()
                folder.unlink()

    run = trainer(stack(8), runs=folder, callbacks=Clear(), epochs=2)
    assert run.train() == cc.Runs(folder)[1].record


@pytest.mark.parametrize(("spent", "gap"), [(0.001, 5), (0.1, 20), (3, 50)])
def test_saves_are_spaced_by_their_cost_but_under_a_minute(monkeypatch, spent, gap):
    pace, clock = keeping.SavingPace(), [spent]
    monkeypatch.setattr(keeping, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    pace.saved(0)
    for clock[0] in (0.99 * gap, 1.01 * gap):
        assert pace.is_due == (clock[0] > gap)

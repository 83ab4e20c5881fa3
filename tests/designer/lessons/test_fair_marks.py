import re
import shutil
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import cellcraft as cc
from cellcraft.cli import app
from cellcraft.lessons import EXERCISES, Check, Exercise, checks, grade, limits
from cellcraft_kernel.errors import LimitError
from tests.reference import ROOT


def clouds(shift=1000):
    points = np.random.default_rng(0).normal(size=(200, 2)).astype("float32")
    return cc.data.load(points + shift, (points[:, 0] > 0).astype(int))


TELL_APART = Exercise("", "", [checks.accuracy(clouds, 0.9)])


@pytest.fixture(scope="module")
def trained():
    design = cc.templates.mlp((2,), 2)
    cc.Trainer(design, *clouds().split(normalize=True), epochs=15).train()
    return design


def scores(marks):
    return {mark.student: (mark.feedback and mark.feedback.score) or 0 for mark in marks}


def test_accuracy_is_checked_on_inputs_scaled_as_in_training(trained, tmp_path):
    TELL_APART.hand_in(trained, tmp_path / "a")
    assert scores(grade(TELL_APART, tmp_path)) == {"a": 1}
    scaled_otherwise = Exercise("", "", [checks.accuracy(lambda: clouds()[:99].normalize(), 0.9)])
    assert scaled_otherwise.check(trained)


def test_a_design_file_is_not_marked_on_the_weights_that_it_names(trained, tmp_path):
    trained.snapshot().save(tmp_path / "net.design.json")
    shutil.copy(tmp_path / "net.design.json", tmp_path / "copier.design.json")
    shutil.copy(tmp_path / "net.design.safetensors", tmp_path / "stray.design.safetensors")
    marks = grade(TELL_APART, tmp_path)
    assert scores(marks) == {"copier": 0, "net": 1, "stray.design.safetensors": 0}
    assert "marked untrained" in marks[0].trouble


def demanding(design):
    held = []
    while design.name == "Greedy":
        held.append(np.ones(2**21))
        time.sleep(0.01)
    time.sleep(60 * (design.name == "Slow"))
    return True


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_submission_past_a_limit_costs_only_its_own_row(tmp_path, monkeypatch, start):
    monkeypatch.setattr(limits, "START", start if sys.platform == "linux" else "spawn")
    exercise = Exercise("", "", [Check("It ends", lambda design: demanding(design))])
    for name in ("Greedy", "Honest", "Slow"):
        cc.Design(name).save(tmp_path / f"{name}.design.json")
    greedy, honest, slow = grade(exercise, tmp_path, seconds=3, megabytes=60)
    assert "memory limit, 60 MB" in greedy.trouble and greedy.feedback is None
    assert honest.feedback.score == 1
    assert "time limit, 3 s" in slow.trouble and slow.feedback is None


def test_a_limit_that_a_check_meets_is_named():
    def endless(design):
        raise LimitError("The Loop ran for 20 s.")

    feedback = Exercise("", "", [Check("It ends", endless)]).check(cc.Design())
    assert feedback.outcomes[0].found == "The Loop ran for 20 s"


def test_has_counts_none_and_an_activation_chosen_in_a_layer():
    design = cc.Design()
    design.add("Dense", out_channels=3, activation="relu")
    wanted = [checks.has("Dropout", at_most=0), checks.has("ReLU"), checks.has("Dense", at_most=1)]
    assert Exercise("", "", wanted).check(design)
    assert not Exercise("", "", [checks.has("ReLU", at_most=0)]).check(design)


@pytest.mark.parametrize("name", ["Dropuot", "dense", "Conv2"])
def test_a_misspelt_type_is_refused(name):
    with pytest.raises(cc.CellcraftError, match="Did you mean"):
        checks.has(name)


def test_other_names_are_those_of_operators_or_blocks():
    assert checks.has("Gemm", "Bottleneck").goal.endswith("1 Gemm or block named Bottleneck")


def test_a_threshold_is_shown_as_given():
    assert "87.5% " in checks.accuracy(clouds, 0.875).goal
    assert "57% " in checks.accuracy(clouds, 0.57).goal


def test_a_cell_is_handed_in_with_examples(tmp_path):
    class Distance(cc.nn.Cell):
        def construct(self, a, b):
            return ((a - b) ** 2).sum(1)

    EXERCISES["distance"].hand_in(Distance(), tmp_path / "a", *np.ones((2, 2, 3), "float32"))
    assert scores(grade(EXERCISES["distance"], tmp_path)) == {"a": 2}


@pytest.fixture
def run_grade(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("in", "course"):
        (tmp_path / name).mkdir()
    (tmp_path / "marks.csv").write_text("earlier")

    def run(source, variable="task"):
        (tmp_path / "course" / "week.py").write_text(source, "utf-8")
        return CliRunner().invoke(app, ["grade", f"course/week.py:{variable}", "in"])

    return run


START = "import cellcraft as cc\nfrom cellcraft.lessons import *\n"
TASK = START + "task = Exercise('', '', [{}])"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (TASK.format("checks.accuracy(lambda: cc.data.load('gone.csv'), 0.5)"), "at fault.*gone"),
        (TASK.format("Check('x', lambda design: open('gone.txt'))"), "at fault.*gone"),
        (START + "import not_there", "week.py fails in line 3: .*not_there"),
    ],
)
def test_a_teachers_mistake_is_the_teachers_and_spares_the_marks(
    run_grade, tmp_path, source, cause
):
    cc.Design().save("in/a.design.json")
    result = run_grade(source)
    assert result.exit_code == 2 and re.search(cause, result.output)
    assert (tmp_path / "marks.csv").read_text() == "earlier"


def test_an_empty_folder_spares_the_marks(run_grade, tmp_path):
    assert "nothing to mark" in run_grade(TASK.format("checks.runs()")).output
    assert (tmp_path / "marks.csv").read_text() == "earlier"


def test_a_module_beside_the_exercise_is_found(run_grade, tmp_path):
    (tmp_path / "course" / "beside_the_week.py").write_text("passes = lambda design: True")
    cc.Design().save("in/a.design.json")
    source = "import beside_the_week as b\n" + TASK.format("Check('x', b.passes)")
    assert "'a': 1/1" in run_grade(source).output


def test_the_manuals_exercise_is_graded_without_printing_or_writing(run_grade, tmp_path):
    page = (ROOT / "docs" / "teaching.md").read_text("utf-8")
    cc.templates.lenet5().export("in/a.cellcraft")
    result = run_grade(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], "slim")
    assert result.stdout.splitlines() == ["'a': 2/4", "Wrote 1 row(s) to marks.csv."]
    assert {path.name for path in tmp_path.iterdir()} == {"in", "course", "marks.csv"}

import csv

import numpy as np
import pytest
from typer.testing import CliRunner

import cellcraft as cc
from cellcraft.cli import app
from cellcraft.lessons import EXERCISES, Check, Exercise, checks
from tests.designer.lessons import solutions


def solved(name):
    cc.set_seed(0)
    design = EXERCISES[name].start()
    getattr(solutions, name.replace("-", "_"))(design)
    return design


@pytest.mark.parametrize("name", EXERCISES)
def test_a_check_fails_at_the_start_and_passes_on_the_solution(name):
    start = EXERCISES[name].start()
    feedback = EXERCISES[name].check(start)
    assert not feedback
    assert feedback.hint
    assert not start.can_undo
    assert (feedback := EXERCISES[name].check(solved(name))), feedback


def test_a_layer_left_lying_on_the_canvas_does_not_count():
    design = cc.Design()
    design.add("ReLU", loose=True)
    assert not Exercise("", "", [checks.has("ReLU")]).check(design)


def test_a_cell_can_be_checked():
    class Distance(cc.nn.Cell):
        def construct(self, a, b):
            return ((a - b) ** 2).sum(1)

    assert EXERCISES["distance"].check(Distance(), np.ones((2, 3)), np.ones((2, 3)))


def test_a_teachers_text_stays_text():
    feedback = Exercise("", "", [Check("<b>goal</b>", lambda design: False, "<i>")]).check(
        cc.Design()
    )
    assert "&lt;b&gt;goal&lt;/b&gt;<br>Hint: &lt;i&gt;" in feedback._repr_html_()


def test_a_folder_is_marked_whatever_is_in_it(tmp_path):
    exercise, folder = EXERCISES["distance"], tmp_path / "handed in"
    (folder / "late").mkdir(parents=True)
    for name in ("Zoë O'Neil", "=1+1", "007", "late/J. Doe"):
        whole = exercise.hand_in(solved("distance"), folder / name)
    exercise.start().save(folder / "unfinished.design.json")
    (folder / "cut short.cellcraft").write_bytes(whole.read_bytes()[:200])
    (folder / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / ".DS_Store").write_text("")

    result = CliRunner().invoke(
        app, ["grade", "distance", str(folder), "--csv", str(folder / "marks.csv")]
    )
    assert result.exit_code == 0, result.output
    with (folder / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    assert {name: row["score"] for name, row in rows.items()} == {
        **dict.fromkeys(["Zoë O'Neil", "'=1+1", "'007", "late/J. Doe"], "2"),
        **dict.fromkeys(["unfinished", "cut short", "code.py"], "0"),
    }
    assert "cut short.cellcraft" in rows["cut short"]["note"]
    assert not (tmp_path / "ran").exists()


def test_a_teachers_own_exercise_is_named_by_its_file(tmp_path):
    (tmp_path / "week1.py").write_text(
        "from cellcraft.lessons import Exercise, checks\n"
        "small = Exercise('Small', '', [checks.has('Dense'), checks.parameters_at_most(9)])"
    )
    (tmp_path / "in").mkdir()
    cc.templates.mlp().export(tmp_path / "in" / "a.cellcraft")
    arguments = [
        f"{tmp_path}/week1.py:small",
        str(tmp_path / "in"),
        "--csv",
        str(tmp_path / "m.csv"),
    ]
    assert "1/2" in CliRunner().invoke(app, ["grade", *arguments]).output
    assert CliRunner().invoke(app, ["grade", "nothing", *arguments[1:]]).exit_code != 0

"""The notebooks' own cells: what they store, what a second run does, and what they claim."""

import base64
import io
import warnings

import nbformat
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft.bundled import NOTEBOOKS, copy_notebooks
from cellcraft.lessons import EXERCISES
from cellcraft.lessons.drawing import distance_from_real
from tests.designer.lessons import solutions

LESSONS = {int(path.name[:2]): path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
over_seeds = pytest.mark.parametrize("seed", [1, 2, 3])


def code_cells(lesson):
    return [cell for cell in nbformat.read(LESSONS[lesson], 4).cells if cell.cell_type == "code"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a lesson's cells, up to one that holds `until`, and give their variables."""
    copy_notebooks(tmp_path)
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "lesson"}

    def run(lesson, seed=0, until="\0", times=1):
        if lesson == 14:
            pytest.importorskip("torch")
        for cell in code_cells(lesson):
            if until in cell.source:
                break
            with warnings.catch_warnings(action="ignore"):
                for _ in range(times):
                    exec(cell.source.replace("set_seed(0)", f"set_seed({seed})"), variables)
        return variables

    yield run
    for value in variables.values():
        if isinstance(value, cc.Designer):
            value.close()


@pytest.mark.parametrize("lesson", LESSONS)
def test_stored_pictures_are_short_and_show_in_an_untrusted_notebook(lesson):
    shown = [output.get("data", {}) for cell in code_cells(lesson) for output in cell.outputs]
    assert not any("image/svg+xml" in data or "<img" in data.get("text/html", "") for data in shown)
    files = [
        io.BytesIO(base64.b64decode(data["image/png"])) for data in shown if "image/png" in data
    ]
    assert 0 < max(Image.open(file).height for file in files) < 1100


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS)
def test_each_cell_can_be_run_twice(run, lesson):
    variables = run(lesson, times=2)
    assert variables["exercise"] in EXERCISES.values()
    assert not variables["exercise"].check(variables["mine"], quick=True)


@pytest.mark.slow
@over_seeds
def test_from_fresh_weights_one_rate_overshoots_and_one_crawls(seed):
    design, (train, test) = cc.Design(), cc.data.fashion_mnist()
    for name in ("Conv2d", "ReLU", "MaxPool2d", "Flatten", "Dense"):
        design.add(name)

    def accuracy(rate):
        trainer = cc.Trainer(design, train, test, learning_rate=rate, seed=seed)
        trainer.reset()
        return trainer.train().accuracy

    assert accuracy(0.002) > max(accuracy(0.5), accuracy(0.00001)) + 0.05


@pytest.mark.slow
@over_seeds
def test_eight_sigmoids_learn_nothing(run, seed):
    assert run(5, seed, until="cc.Designer")["record"].accuracy < 0.6


@pytest.mark.slow
@over_seeds
def test_an_lstm_learns_order_and_blind_attention_cannot(run, seed):
    lesson = run(7, seed, until="cc.Designer")
    recurrent, blind = (
        cc.inside.scores(lesson[name], lesson["test"])["accuracy"].value
        for name in ("recurrent", "blind")
    )
    assert recurrent > 0.95 and blind < 0.6


@pytest.mark.slow
@over_seeds
def test_fine_tuning_pays_only_where_the_old_task_covers_the_new(run, seed):
    lesson = run(9, seed, until="design.export")
    assert lesson["tuned"].accuracy > lesson["from_nothing"].accuracy + 0.05

    design, parts = EXERCISES["new-head"].start(), cc.lessons.other_garments()
    solutions.new_head(design)
    tuned = cc.inside.scores(design, parts[1])["accuracy"].value
    for name in ("conv1", "conv2"):
        design.freeze(name, False)
    design.reset_weights()
    assert cc.Trainer(design, *parts, epochs=20).train().accuracy == pytest.approx(tuned, abs=0.04)


@pytest.mark.slow
@over_seeds
def test_early_stopping_fires(run, seed):
    assert 3 < run(10, seed, until="def show")["stopping"].stopped_epoch < 30


@pytest.mark.slow
def test_the_sweep_prunes(run):
    assert {trial.record.state for trial in run(10, until="cc.Designer")["found"].trials} == {
        "finished",
        "pruned",
    }


@pytest.mark.slow
@over_seeds
def test_a_leak_flatters_the_score_and_spoils_the_prediction(run, seed):
    lesson = run(11, seed, until="prepare=True")
    suspect, honest, flat = lesson["suspect"], lesson["honest"], lesson["flat"]
    assert 2 * suspect.scores["MAE"].value < honest.scores["MAE"].value
    assert suspect.model.predict_labels([flat | {"Deposit": None}]).item() < 1600
    assert honest.model.predict_labels([flat]).item() == pytest.approx(2300, rel=0.1)


@pytest.mark.slow
@over_seeds
def test_attention_beats_the_last_character_and_is_missed_when_muted(run, seed):
    lesson = run(12, seed, until="cc.Designer")
    gpt, last_only = (lesson[name].scores["perplexity"].value for name in ("gpt", "last_only"))
    deaf = cc.inside.scores(lesson["deaf"], lesson["test"])["perplexity"].value
    assert 1.5 * gpt < last_only < deaf


@pytest.mark.slow
@over_seeds
def test_the_penalty_costs_some_rebuilding_and_gives_truer_samples(run, seed):
    lesson = run(13, seed, until="templates.diffusion")
    models = lesson["plain"], lesson["vae"]
    plain, vae = (cc.inside.scores(model, lesson["test"])["RMSE"].value for model in models)
    assert plain < vae
    plain, vae = (distance_from_real(model.sample(64, seed=0)) for model in models)
    assert plain > vae


@pytest.mark.slow
@over_seeds
def test_the_returned_module_has_learned_the_new_and_forgotten_some_of_the_old(run, seed):
    lesson = run(14, seed, until="wider")
    (old_up, old_down), (new_up, new_down) = (
        [lesson["accuracy"](lesson[module], lesson[part]) for part in ("upright", "test")]
        for module in ("module", "returned")
    )
    assert new_down > old_down + 0.4 and new_up < old_up - 0.05

"""Each task from a file, by a network that was fitted or offered, to a model that is reopened."""

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer.training import task_files
from tests.designer.training.stacks import same, trainer, weights

READ = {
    "regress": lambda folder: cc.data.load(task_files.houses(folder)),
    "classify": lambda folder: cc.data.load(task_files.reviews(folder)),
    "next_token": lambda folder: cc.data.text(task_files.story(folder), context=12),
    "forecast": lambda folder: cc.data.series(task_files.weather(folder), "Temp", 12, 3),
    "segment": lambda folder: cc.data.load(task_files.spots(folder), label=folder / "masks"),
}


def parts(task, folder):
    return READ[task](folder).split(normalize=task in ("regress", "forecast"))


@pytest.mark.parametrize(
    ("task", "title"),
    [
        ("regress", "MLP"),
        ("classify", "Text classifier"),
        ("forecast", "Forecaster"),
        pytest.param("segment", "U-Net", marks=pytest.mark.slow),
        pytest.param("next_token", "GPT", marks=pytest.mark.slow),
    ],
)
def test_lenet_is_offered_a_template_that_beats_the_baseline(task, title, tmp_path):
    design = cc.templates.lenet5()
    design.configure(fixes=True, learning_rate=5.0)
    run, before = trainer(design, parts(task, tmp_path), steps=60), weights(design)
    offer = run.problems[0].fixes[-1]
    assert (run.task.name, offer.label) == (task, f"Replace the network with the {title} template")
    offer.apply()
    assert design.settings["fixes"] and run.settings.learning_rate < 1
    design.undo()
    assert same(weights(design), before)
    run.use_template()
    assert run.train().main_score.beats_baseline
    design.save(tmp_path / "net.design.json")
    again = cc.inside.scores(
        cc.Design.open(tmp_path / "net.design.json"), run.test_data, run.train_data
    )
    for name, score in run.scores.items():
        assert (again[name].value, again[name].baseline) == pytest.approx(
            (score.value, score.baseline), rel=1e-4
        )


def test_no_template_is_offered_for_a_single_class():
    data = cc.data.Dataset(np.zeros((9, 3), np.float32), np.zeros(9, int))
    problem = trainer(cc.templates.lenet5(), [data]).problems[0]
    assert "one class" in problem.message and not problem.fixes


def test_fitting_never_gives_up_the_network(tmp_path):
    design = cc.templates.lenet5()
    with pytest.raises(cc.CellcraftError, match="The MLP template suits this data"):
        trainer(design, parts("regress", tmp_path)).fit_network()
    assert design.name == "LeNet5"


@pytest.mark.parametrize(
    ("task", "template"),
    [
        ("classify", cc.templates.lstm_classifier),
        ("classify", cc.templates.text_classifier),
        ("classify", lambda: cc.templates.gpt(5, 4, 8, 1, 2)),
        ("classify", cc.Design),
        ("next_token", cc.Design),
        ("next_token", lambda: cc.templates.llama(900, 8, 1, 2)),
        ("forecast", lambda: cc.templates.forecaster(4, 9)),
        ("forecast", cc.templates.mlp),
        ("segment", lambda: cc.templates.unet((3, 32, 32), 7)),
    ],
)
def test_a_network_is_fitted_to_each_task(task, template, tmp_path):
    run = trainer(template(), parts(task, tmp_path))
    run.fit_network()
    data = run.train_data
    (output,) = run.design.run(data.inputs[:2]).values()
    assert output.shape == (2, *run.task.output_shape(data))
    tables = [node for node in run.design.nodes if node.type == "Embedding"]
    assert [n.attributes["vocab_size"] for n in tables] == [t.size for t in [data.tokenizer] if t]


def test_a_decoder_keeps_its_head_tied_and_gets_enough_positions(tmp_path):
    design, data = cc.templates.gpt(5, 4, 8, 1, 2), parts("next_token", tmp_path)
    count = len(design.parameters)
    trainer(design, data).fit_network()
    assert len(design.parameters) == count
    assert design.parameters["positions.weight"].shape == (12, 8)
    assert design.parameters["embedding.embedding_table"].shape == (data[0].tokenizer.size, 8)


def test_a_network_that_reads_the_next_token_is_warned_of(tmp_path):
    run = trainer(cc.Design(), parts("next_token", tmp_path))
    run.fit_network()
    run.design.add("SelfAttention", after="embedding", heads=2)
    with pytest.warns(UserWarning, match="can see the future"):
        run.step()
    assert "future" in [each.kind for each in run.diagnoses]


def test_bare_ids_still_train_a_network_that_gives_its_classes_before_its_steps():
    ids = np.random.default_rng(0).integers(0, 3, (20, 5)).astype(np.int32)
    design = cc.Design()
    design.set("x", shape=("N", 5), dtype="int32")
    design.add("Embedding", vocab_size=3, embedding_size=3)
    design.add("Transpose", dims=(0, 2, 1))
    run = trainer(design, cc.data.Dataset(ids, ids).split(), steps=60, learning_rate=0.1)
    assert run.train().accuracy == 1


def test_the_views_show_the_data_in_its_own_terms(tmp_path):
    run = trainer(cc.Design(), parts("forecast", tmp_path))
    run.use_template()
    shown = cc.inside.forecasts(run.model, run.test_data, 20)
    known = np.loadtxt(tmp_path / "weather.csv", delimiter=",", skiprows=1, usecols=1)
    np.testing.assert_allclose(shown.truth[:, -1], known[-20:], atol=1e-4)
    np.testing.assert_allclose(shown.last_value[:, 0], known[-23:-3], atol=1e-4)
    errors = [known[-len(run.test_data) - 2 + h :][: len(run.test_data)] for h in range(3)]
    errors = np.array(errors) - known[-len(run.test_data) - 3 : -3]
    score = cc.inside.scores(run.model, run.test_data, run.train_data)["MAE"]
    assert score.baseline == pytest.approx(abs(errors).mean(), rel=1e-4)

    run = trainer(cc.Design(), parts("classify", tmp_path))
    run.use_template()
    worst, lines = (
        cc.inside.mistakes(run.model, run.test_data),
        (tmp_path / "reviews.csv").read_text(),
    )
    assert worst and all(
        f"{text},{p.caption.split(',')[0]}" in lines
        for text, p in zip(worst.texts, worst, strict=True)
    )


@pytest.mark.slow
def test_the_defaults_reach_three_quarters_on_real_reviews():
    data = cc.data.load(reference.path("data/text/amazon_cells_labelled.txt"))
    run = trainer(cc.Design(), data.split())
    run.use_template()
    assert run.train().accuracy >= 0.75

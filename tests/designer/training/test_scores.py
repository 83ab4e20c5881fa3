"""Each task's scores and baselines, against NumPy on all outputs at once."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests.designer.training.stacks import stack, trainer

RANDOM = np.random.default_rng


def figures(run):
    return {name: (score.value, score.baseline) for name, score in run.scores.items()}


def assert_figures(run, expected):
    assert list(run.scores) == list(expected)
    for name, pair in expected.items():
        assert figures(run)[name] == pytest.approx(pair, rel=1e-4, abs=1e-6), name
    assert cc.inside.scores(run.design, run.test_data, run.train_data).keys() == expected.keys()


def test_two_classes_have_an_auc_and_the_baseline_answers_as_the_training_part_suggests():
    x = RANDOM(0).integers(-2, 3, (300, 2)).astype(np.float32)  # Few points, so that scores tie.
    labels = (x[:, 0] + RANDOM(1).normal(size=300) > np.repeat([-1, 1], [200, 100])).astype(int)
    data = cc.data.Dataset(x, labels, ["no", "yes"])
    run = trainer(stack(4), (data[:200], data[200:]), epochs=2)
    run.train()
    scores, truth = run.model.predict(x[200:]).astype(float), labels[200:]
    leads = scores[:, 1] - scores[:, 0]
    pairs = np.sign(leads[truth == 1][:, None] - leads[truth == 0]) / 2 + 0.5
    right = np.mean(scores.argmax(1) == truth)
    assert_figures(run, {"accuracy": (right, truth.mean()), "AUC": (pairs.mean(), 0.5)})
    assert truth.mean() < 0.5 and run.scores["accuracy"].trivial_answer == "always yes"


def test_errors_are_in_the_units_of_the_labels():
    x = RANDOM(0).normal(size=(250, 2)).astype(np.float32)
    prices = (5e5 + 4e4 * x[:, :1] + 1e4 * RANDOM(1).normal(size=(250, 1))).astype(np.float32)
    train, test = cc.data.Dataset(x, prices).split(normalize=True)
    run = trainer(stack(8, outputs=1), (train, test), epochs=3)
    run.train()
    said, truth, known = (
        train.encoding.answers(each).astype(float)
        for each in (run.model.predict(test.inputs), test.labels, train.labels)
    )
    errors = np.stack([said - truth, known.mean() - truth])
    squared = (errors**2).mean((1, 2))
    expected = {
        "MAE": abs(errors).mean((1, 2)),
        "RMSE": squared**0.5,
        "R²": 1 - squared / truth.var(),
    }
    assert_figures(run, {name: tuple(pair) for name, pair in expected.items()})


def test_all_background_is_no_good_segmentation_and_void_pixels_do_not_count():
    pictures = RANDOM(0).random((30, 1, 8, 8), np.float32)
    masks = np.digitize(pictures[:, 0], [0.8, 0.93]).astype(np.int32)
    masks[:, 0] = -100
    design = cc.Design()
    design.set("x", shape=("N", 1, 8, 8))
    design.add("Conv2d", out_channels=3, kernel_size=1, has_bias=True)
    run = trainer(design, cc.data.Dataset(pictures, masks).split(), steps=60, learning_rate=0.3)
    run.train()
    truth = run.test_data.labels[:, 1:]
    answers = run.model.predict(run.test_data.inputs).argmax(1)[:, 1:], np.zeros_like(truth)

    def mean(overlap):
        return tuple(np.mean([overlap(a == c, truth == c) for c in range(3)]) for a in answers)

    assert_figures(
        run,
        {
            "IoU": mean(lambda a, b: (a & b).sum() / (a | b).sum()),
            "Dice": mean(lambda a, b: 2 * (a & b).sum() / (a.sum() + b.sum())),
            "pixel accuracy": tuple(np.mean(a == truth) for a in answers),
        },
    )
    assert run.record.accuracy == pytest.approx(run.scores["pixel accuracy"].value, rel=1e-4)


def surprise(scores, labels):
    logarithms = scores - np.log(np.exp(scores.astype(float)).sum(-1, keepdims=True))
    return -np.take_along_axis(logarithms, labels[..., None], -1)[..., 0]


def test_perplexity_where_the_context_is_as_long_as_the_vocabulary():
    ids = (np.arange(40)[:, None] + np.arange(7) ** 2).astype(np.int32) % 6
    data = cc.data.Dataset(ids[:, :-1], ids[:, 1:])
    run = trainer(cc.templates.gpt(6, 6, 8, 1, 2), (data[:32], data[32:]), steps=20)
    record = run.train()
    scores, truth = run.model.predict(ids[32:, :-1]), ids[32:, 1:]
    counts = np.bincount(ids[:32, 1:].ravel()) + 1
    losses = surprise(scores, truth).mean(), -np.log(counts / counts.sum())[truth].mean()
    assert_figures(run, {"perplexity": tuple(np.exp(losses)), "loss": losses})
    assert record.loss == pytest.approx(losses[0], rel=1e-4)
    assert record.accuracy == pytest.approx(np.mean(scores.argmax(-1) == truth), rel=1e-4)
    assert "nn.CrossEntropyLoss(axis=-1)" in run.code()


@pytest.mark.parametrize("axis", [-1, 2, -2])
def test_cross_entropy_takes_the_classes_on_any_axis(axis):
    scores = RANDOM(0).normal(size=(2, 3, 4, 5)).astype(np.float32)
    last = np.moveaxis(scores, axis, -1)
    labels = RANDOM(1).integers(0, last.shape[-1], last.shape[:-1])
    each = nn.CrossEntropyLoss(reduction="none", axis=axis)(cc.Tensor(scores), cc.Tensor(labels))
    np.testing.assert_allclose(each.asnumpy(), surprise(last, labels), rtol=1e-5)
    with pytest.raises(cc.CellcraftError, match="expects labels of"):
        nn.CrossEntropyLoss(axis=axis)(cc.Tensor(scores), cc.Tensor(labels.swapaxes(0, 1)))


def test_a_saved_model_of_tokens_is_measured_as_before():
    ids = RANDOM(0).integers(0, 7, (8, 5)).astype(np.int32)
    net = nn.SequentialCell(nn.Embedding(7, 4), nn.Dense(4, 7))
    loss, optimizer = nn.CrossEntropyLoss(axis=-1), nn.AdamW(net.trainable_params(), 0.1)
    model = cc.Model(net, loss, optimizer, metrics=["accuracy", "loss"])
    model.train(5, (ids, ids), progress=False)
    scores = model.predict(ids[:3, :4])
    expected = {
        "accuracy": np.mean(scores.argmax(-1) == ids[:3, :4]),
        "loss": surprise(scores, ids[:3, :4]).mean(),
    }
    for each in (model, cc.Model.load(model.save(), metrics=["accuracy", "loss"])):
        assert each.eval((ids[:3, :4], ids[:3, :4])) == pytest.approx(expected, rel=1e-5)


def test_an_autoencoder_is_scored_on_its_inputs_though_the_data_has_labels():
    pictures = RANDOM(0).random((40, 1, 4, 4), np.float32)
    data = cc.data.Dataset(pictures, np.arange(40) % 2)
    run = trainer(cc.templates.autoencoder((1, 4, 4)), (data[:30], data[30:]), epochs=1)
    run.train()
    errors = (run.model.predict(pictures[30:]), pictures[:30].mean(0))
    expected = [abs(each - pictures[30:]).mean() for each in errors]
    for scores in (run.scores, cc.inside.scores(run.design, data[30:], data[:30])):
        assert [scores["MAE"].value, scores["MAE"].baseline] == pytest.approx(expected, rel=1e-4)

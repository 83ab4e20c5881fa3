"""New data does not silently change what a trained network means."""

import warnings

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests.designer.training.stacks import stack, trainer

ROWS = [{"mass": 1100.0, "soil": "clay"}, {"mass": 2900.0, "soil": "sand"}]
STILL = {"learning_rate": 1e-12, "optimizer": "SGD", "epochs": 1}


@pytest.fixture
def table(tmp_path):
    """Plants by mass and soil. A kind follows from the mass, and so does a price."""

    def table(count=120, kinds=("fern", "moss", "reed"), soils=("clay", "sand"), **more):
        masses = np.linspace(1000, more.get("heaviest", 3000), count)
        rows = [
            {
                "mass": mass,
                "soil": soils[row % len(soils)],
                "y": kinds[row * len(kinds) // count] if kinds else mass * more.get("price", 100),
            }
            for row, mass in enumerate(masses)
        ]
        names = more.get("columns", ("mass", "soil", "y"))
        lines = [names, *([str(row[name]) for name in names] for row in rows)]
        (tmp_path / "plants.csv").write_text("\n".join(map(",".join, lines)))
        return cc.data.load(tmp_path / "plants.csv", label="y").split(normalize=True)

    return table


def trained(data):
    design = stack(16, features=3, outputs=len(data[0].classes) or 1)
    trainer(design, data, epochs=60, learning_rate=0.02).train()
    return design


def scores(design):
    return cc.Model(design).predict_with_preprocess(ROWS)


@pytest.mark.parametrize(
    "change",
    [
        {"count": 140, "heaviest": 3600},
        {"columns": ("soil", "y", "mass")},
        {"soils": ("sand",)},
        {"kinds": ("moss", "reed")},
    ],
)
@pytest.mark.parametrize("through", ["Trainer", "Model"])
def test_data_that_fits_takes_the_trained_scale_and_classes(table, change, through):
    design = trained(table())
    before, encoding, other = scores(design), design.encoding, table(**change)
    assert other[0].encoding != encoding
    if through == "Trainer":
        trainer(design, other, **STILL).train()
    else:
        model = cc.Model(
            design, nn.CrossEntropyLoss(), nn.SGD(design.cell.trainable_params(), 1e-12)
        )
        with pytest.warns(UserWarning, match="trained one"):
            model.fit(1, *other, progress=False)
    assert design.encoding == encoding
    np.testing.assert_allclose(scores(design), before, atol=1e-4)


def test_figures_on_such_data_are_those_of_its_raw_rows(table):
    design = trained(table())
    train, test = table(kinds=("moss", "reed"), columns=("soil", "mass", "y"))
    raw = test.encoding.unscaled(test.inputs)
    rows = [{"soil": "clay" if clay > 0.5 else "sand", "mass": mass} for clay, _, mass in raw]
    model = cc.Model(design, nn.CrossEntropyLoss())
    truth = np.mean(np.array(model.predict_labels(rows)) == np.array(test.classes)[test.labels])
    assert 0.2 < truth < 1
    assert model.eval(test)["accuracy"] == pytest.approx(truth)
    assert np.trace(cc.inside.confusion(design, test).array) / len(test) == pytest.approx(truth)
    assert trainer(design, (train, test), **STILL).train().accuracy == pytest.approx(truth, 1e-4)


def test_more_rows_do_not_shift_a_predicted_price(table):
    design = trained(table(kinds=()))
    before = cc.Model(design).predict_labels(ROWS)
    np.testing.assert_allclose(before.ravel(), [110_000, 290_000], rtol=0.05)
    trainer(design, table(kinds=(), count=140, heaviest=3500), **STILL).train()
    np.testing.assert_allclose(cc.Model(design).predict_labels(ROWS), before, rtol=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"kinds": ("weed", "moss", "reed")}, "'weed' is not in the training data"),
        ({}, {"soils": ("clay", "loam")}, "'loam' is not in the training data"),
        ({}, {"heaviest": 3e6}, "inputs lie far"),
        ({"kinds": ()}, {"kinds": (), "price": 0.001}, "labels vary far less"),
    ],
)
def test_data_that_does_not_fit_says_so_and_changes_nothing_until_it_trains(
    table, first, second, reason
):
    design = trained(table(**first))
    encoding, other = design.encoding, table(**second)
    run = trainer(design, other, epochs=1)
    assert run.model.classes == encoding.classes
    with pytest.warns(UserWarning, match=reason):
        run.model.eval(other[1])
    assert design.encoding == encoding
    with pytest.warns(UserWarning, match=reason):
        record = run.train()
    assert reason in record.events[0][1]
    assert design.encoding == other[0].encoding


def test_a_head_that_was_resized_takes_the_datas_own_classes(table):
    design = trained(table())
    design.set("scores", out_channels=2)
    run = trainer(design, table(kinds=("moss", "reed")), epochs=1)
    assert run.problems == []
    with pytest.warns(UserWarning, match="no longer has the 3 classes"):
        run.train()
    assert design.encoding.classes == ("moss", "reed")


def test_a_model_file_that_learns_other_classes_takes_their_scale_too(table):
    design = trained(table())
    saved = cc.Model(design, nn.CrossEntropyLoss(), nn.SGD(design.cell.trainable_params())).save()
    model, (other, _) = cc.Model.load(saved), table(kinds=("a", "b", "c"), heaviest=5000)
    with pytest.warns(UserWarning, match="new meaning"):
        model.train(1, other, progress=False)
    assert model.classes == ("a", "b", "c")
    np.testing.assert_allclose(
        other.encoding.unscaled(model.preprocess(ROWS))[:, 0], [1100, 2900], 1e-5
    )


def test_the_same_data_again_and_reset_weights_raise_no_warning(table):
    design = trained(table())
    other = trainer(design, table(kinds=("a", "b", "c")), epochs=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        trainer(design, table(), epochs=1).train()
        other.reset()
        other.train()
    assert design.encoding.classes == ("a", "b", "c")


def test_a_model_follows_its_designs_meaning_and_gives_it_the_loss(table):
    design = stack(16, features=3, outputs=3)
    model, (train, _) = cc.Model(design), table()
    learner = cc.Model(
        design, nn.CrossEntropyLoss(label_smoothing=0.1), nn.Adam(design.cell.trainable_params())
    )
    learner.train(1, train, progress=False)
    assert model.classes == ("fern", "moss", "reed")
    assert design.loss.build().label_smoothing == 0.1
    design.replace(stack(4))
    assert (model.classes, model.has_preprocess()) == ((), False)

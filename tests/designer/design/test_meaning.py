import copy
import pickle

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.design.weights.meaning import Meaning, TrainedLoss
from cellcraft_kernel.data.encoding import EncodeRow, Encoding, Standardize

X = np.float32([[1, 2, 3], [0, -1, 4]])
ROWS = EncodeRow(("área", "side"), ((), ("north", "south")))
MEANING = Meaning(
    Encoding((ROWS, Standardize((1.5, 0, 0), (2, 1, 1))), (), Standardize((9.0,) * 3, (3.0,) * 3)),
    TrainedLoss.of(nn.HuberLoss(delta=2)),
)


def trained():
    """Its first layer uses the weights of its last."""
    design = cc.Design()
    design.set("x", shape=("N", 3))
    design.add("Dense", name="a", out_channels=3)
    design.add("Tanh")
    design.add("Dense", name="b", out_channels=3)
    design.share("a", "b")
    for parameter in design.parameters.values():
        parameter.set_data(np.random.default_rng(0).normal(size=parameter.shape))
    design.meaning = MEANING
    return design


def replacing(design):
    other = cc.templates.mlp()
    other.replace(design)
    return other


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d)), replacing]
)
def test_a_copy_has_the_shared_weights_and_their_meaning(again):
    design = trained()
    twin = again(design)
    assert twin.meaning == MEANING
    np.testing.assert_array_equal(twin.run(X)["output"], design.run(X)["output"])


def test_a_shared_weight_is_found_under_the_name_of_its_first_user():
    design = trained()
    arrays = {name: parameter.asnumpy() for name, parameter in design.parameters.items()}
    twin = cc.Design.from_json(design.to_json(), arrays)
    np.testing.assert_array_equal(twin.run(X)["output"], design.run(X)["output"])


def test_designs_have_one_meaning_as_long_as_they_have_the_same_parameters():
    design, other = trained(), Meaning(Encoding(classes=("a", "b", "c")))
    shallow, deep, widened = copy.copy(design), copy.deepcopy(design), copy.copy(design)
    widened.add("Dense", out_channels=7)
    widened.meaning = Meaning()
    assert design.meaning == MEANING
    shallow.meaning = other
    assert (design.meaning, deep.meaning) == (other, MEANING)


def test_the_meaning_goes_with_the_weights_and_comes_back_with_them():
    design = trained()
    for edit in (design.reset_weights, lambda: design.replace(cc.templates.mlp())):
        edit()
        assert (design.encoding, design.loss) == (Encoding(), None)
        design.undo()
        assert design.meaning == MEANING


@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(np.float32([1, 2, 3]), label_smoothing=0.1),
        nn.SoftmaxCrossEntropyWithLogits(True, "mean"),
        cc.train.OneHot(nn.RMSELoss()),
    ],
)
def test_a_stored_loss_computes_what_it_did(loss):
    meaning = MEANING._replace(loss=TrainedLoss.of(loss))
    stored = Meaning.from_text(meaning.to_text(), "net")
    scores, labels = cc.Tensor(X), cc.Tensor(np.int32([2, 0]))
    assert stored == meaning
    assert float(stored.loss.build()(scores, labels)) == float(loss(scores, labels))


@pytest.mark.parametrize(
    ("old", "new"),
    [("EncodeRow", "Future"), ("HuberLoss", "eval"), ("label_scale", "scale"), ("1.5", '"x"')],
)
def test_a_damaged_meaning_is_refused_by_name(old, new):
    with pytest.raises(cc.CellcraftError, match=r"net\.safetensors is damaged"):
        Meaning.from_text(MEANING.to_text().replace(old, new), "net.safetensors")


def prices(tmp_path, factor=1):
    rows = [f"{area},{factor * 2000 * area}" for area in range(40, 200)]
    (tmp_path / "prices.csv").write_text("\n".join(["area,price", *rows]))
    return cc.data.load(tmp_path / "prices.csv", label="price").normalize()


def fit(cell, data):
    model = cc.Model(cell, nn.MAELoss(), nn.Adam(cell.trainable_params(), 0.05))
    model.fit(2, data, progress=False)
    return model.predict_labels([{"area": 100}])


def test_a_trained_cell_is_exported_with_its_meaning(tmp_path):
    net = nn.Dense(1, 1)
    expected = fit(net, prices(tmp_path))
    cc.export(net, X[:, :1], file_name=tmp_path / "net", file_format="MINDIR")
    opened = cc.Design.open(tmp_path / "net.mindir")
    np.testing.assert_allclose(cc.Model(opened).predict_labels([{"area": 100}]), expected, 1e-5)
    assert opened.loss.name == "MAELoss"


def test_a_design_and_its_cell_are_trained_as_one(tmp_path):
    net = nn.Dense(1, 1)
    design = cc.Design.from_cell(net, X[:, :1])
    cc.Trainer(design, prices(tmp_path), epochs=1).train()
    assert cc.Design.from_cell(net, X[:, :1]).meaning == design.meaning != Meaning()
    expected = fit(design.cell, prices(tmp_path, factor=1000))
    np.testing.assert_allclose(cc.Model(design).predict_labels([{"area": 100}]), expected, 1e-5)


def test_a_cell_saves_its_meaning_and_takes_that_of_a_checkpoint(tmp_path):
    net, other = nn.Dense(1, 1), nn.Dense(1, 1)
    expected = fit(net, prices(tmp_path))
    fit(other, prices(tmp_path, factor=1000))
    cc.save_checkpoint(net, tmp_path / "net.ckpt")
    cc.load_checkpoint(tmp_path / "net.ckpt", other)
    model = cc.Model(cc.Design.from_cell(other, X[:, :1]))
    np.testing.assert_allclose(model.predict_labels([{"area": 100}]), expected, 1e-5)

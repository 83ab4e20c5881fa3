"""`export(prepare=True)`: onnxruntime gives Cellcraft's answers from raw input."""

import json
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft.dataset import vision
from cellcraft.design.weights.meaning import Meaning
from cellcraft.formats.onnx.preparing.preparation import FORMS
from cellcraft_kernel.data.encoding import (
    EncodeRow,
    Encoding,
    FitDeepPicture,
    FitPicture,
    Standardize,
)
from cellcraft_kernel.data.preprocessing import TRANSFORMS, make_batch
from cellcraft_kernel.data.published import FILTERS, FitAsPublished
from cellcraft_kernel.data.series import Window
from cellcraft_kernel.data.tokenizers import Vocabulary
from tests import reference
from tests.designer import designs

RANDOM = np.random.default_rng(0)
CITIES = ("Oslo", "São Paulo", "3")
BOTH = "Cellcraft and onnxruntime"


def meaning(design, *steps, **more):
    design.meaning = Meaning(Encoding(steps, **more))
    return design


def passing(shape, *steps, **more):
    """A design that gives its input, so that its prepared file gives what its steps do."""
    return meaning(designs.chain("Identity", shape=("N", *shape)), *steps, **more)


def run(path, **feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    types = {"tensor(string)": object, "tensor(float)": "f4", "tensor(double)": "f8"}
    arrays = {i.name: np.asarray(feeds[i.name], types.get(i.type)) for i in session.get_inputs()}
    return dict(
        zip([o.name for o in session.get_outputs()], session.run(None, arrays), strict=True)
    )


@pytest.fixture
def prepared(tmp_path):
    def export(design, **options):
        report = design.export(tmp_path / "net.onnx", prepare=True, **options)
        assert (report.checked_with, report.unchecked_because) == (BOTH, None)
        return tmp_path / "net.onnx"

    return export


def houses():
    step = EncodeRow(("size m²", "x", "id"), ((), CITIES, ()), (0, 0, 2e9), (80, -1, 2e9 + 3))
    scale = Standardize((80, 0.3, 0.3, 0.3, 4), (20, 0.5, 0.5, 0.5, 2))
    design = designs.randomise(designs.chain(("Dense", {"out_channels": 1}), shape=("N", 5)))
    return meaning(design, step, scale, label_scale=Standardize((4e5,), (9e4,)), label="price")


HOUSES = {
    "size m²": [55, np.nan, 120],
    "x": ["São Paulo", "3", "N/A"],
    "id": [2e9 + 1, 2e9, np.nan],
}


def rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_a_table_takes_its_columns_with_gaps_and_gives_the_labels_units(prepared):
    design = houses()
    (price,) = run(prepared(design), **HOUSES).values()
    np.testing.assert_allclose(price, cc.Model(design).predict_labels(rows(HOUSES)), 1e-6)


def test_a_value_that_cellcraft_refuses_stops_the_run_with_the_columns_name(prepared):
    path = prepared(houses())
    with pytest.raises(Exception, match="x has a category that was not in the training data"):
        run(path, **HOUSES | {"x": ["Oslo", "Rome", "3"]})
    with pytest.raises(Exception, match="size m² must be a number"):
        run(path, **HOUSES | {"size m²": [1, np.inf, 2]})


@pytest.mark.parametrize("day_first", [None, True, False])
def test_dates_are_read_from_strings(day_first, prepared):
    step = EncodeRow(("when",), ((),), (19_000,), (19_500.25,), (3,), (day_first,))
    dates = ["2024-02-29", "1969-12-31 23:59", "2000/3/1T07:05:09Z", "2021-11", "5.6.1900", "NaT"]
    dates += ["01/02/2024", "3-4-2023 8:15"] * (day_first is not None)
    path = prepared(passing((7,), step))
    np.testing.assert_allclose(
        run(path, when=dates)["output"], step.each([[d] for d in dates]), 1e-6, 1e-6
    )
    for wrong in ["2023-02-29", "2024-01-31T10:00+02:00", *["01/02/2024"] * (day_first is None)]:
        with pytest.raises(Exception, match="when must be a date like"):
            run(path, when=[wrong])


def test_dates_need_a_later_opset_and_say_so(tmp_path):
    design = passing((5,), EncodeRow(("when",), ((),), cycles=(2,)))
    with pytest.raises(cc.CellcraftError, match=r"when \(a column of dates\).*needs opset 20"):
        design.export(tmp_path / "net.onnx", prepare=True, opset=17)


def test_a_series_takes_longer_histories_and_carries_values_over_gaps(prepared):
    step = Window(("load", "city"), ((), CITIES), fills=(0, -1), length=3)
    history = {"load": [1, 2, np.nan, np.nan, 5], "city": ["3", "Oslo", "", "3", ""]}
    path = prepared(passing((3, 4), step))
    got = run(path, **{name: [cells] for name, cells in history.items()})["output"]
    assert np.array_equal(got, step.each([rows(history)]))
    with pytest.raises(Exception, match="needs the last 3 rows"):
        run(path, load=[[1, 2]], city=[["3", "3"]])


@pytest.mark.parametrize(
    "step",
    [
        *(FitPicture(channels, 12, 16) for channels in (1, 3)),
        *(FitAsPublished(3, 12, 12, (14,), filter) for filter in FILTERS),
        FitAsPublished(1, 12, 16, (9, 12), "bicubic"),
    ],
    ids=repr,
)
def test_pictures_of_any_size_become_the_very_bytes_that_pillow_makes(step, prepared):
    path = prepared(passing((step.channels, step.height, step.width), step))
    for shape in ((12, 16, 3), (24, 32, 1), (50, 37, 4), (5, 9, 3), (18, 150, 3)):
        pictures = RANDOM.integers(256, size=(2, *shape), dtype=np.uint8)
        assert np.array_equal(run(path, x=pictures)["output"], step.each(list(pictures))), shape


@pytest.mark.parametrize(
    ("steps", "shape", "raw"),
    [
        ([FitDeepPicture(1, 6, 5, 100, 4000)], (1, 6, 5), RANDOM.uniform(0, 4e3, (2, 20, 9))),
        (
            [
                *(vision.Resize(9, vision.Inter.BICUBIC), vision.CenterCrop(8)),
                *(vision.Rescale(1 / 255, 0), vision.Normalize([0.4] * 3, [0.2, 0.3, 0.4])),
                vision.HWC2CHW(),
            ],
            (3, 8, 8),
            RANDOM.integers(256, size=(2, 23, 31, 3), dtype=np.uint8),
        ),
        ([Standardize((1, 2), (3, 4), axis=0)], (2, 3, 2), RANDOM.random((4, 2, 3, 2))),
    ],
    ids=["deep", "MindSpore's", "array"],
)
def test_other_steps(steps, shape, raw, prepared):
    got = run(prepared(passing(shape, *steps)), x=raw)["output"]
    reference.assert_close(got, make_batch(list(raw), steps, "x"))


def test_every_step_that_is_not_of_text_has_a_form():
    own = [kind for kind in TRANSFORMS.values() if kind.__module__.startswith("cellcraft_kernel")]
    assert {kind for kind in own if kind.modality != "text"} == FORMS.keys()


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
def test_a_classifier_gives_the_class_and_the_chances_whatever_it_ends_in(last, prepared):
    design = meaning(designs.chain(last, shape=("N", 3)), classes=("cat", "dog", "猫"))
    got = run(prepared(design), x=np.log([[1, 2, 5], [6, 1, 1]]))
    assert got["label"].tolist() == ["猫", "cat"]
    reference.assert_close(got["probabilities"], np.array([[1, 2, 5], [6, 1, 1]]) / 8)


def test_a_segmenter_gives_each_pixels_class(prepared):
    design = designs.randomise(designs.small("unet"))
    meaning(design, FitPicture(1, 8, 8), classes=("a", "b", "c"), task="segment")
    pictures = RANDOM.integers(256, size=(2, 20, 30, 3), dtype=np.uint8)
    got = run(prepared(design), **dict.fromkeys(design.inputs, pictures))
    assert np.array_equal(got["label"], cc.Model(design).predict_labels(list(pictures)))
    assert got["probabilities"].shape == (2, 3, 8, 8)


def test_a_language_model_has_its_tokenizer_beside_it_and_gives_the_next_token(prepared):
    design = designs.randomise(designs.small("gpt"))
    meaning(design, Vocabulary(("a", "'", "\n"), "characters", 4), task="next_token")
    path = prepared(design)
    feeds = runpy.run_path(str(path.with_name("net_tokenizer.py")))["encode"]("aa'\na'a")
    assert run(path, **feeds)["label"].tolist() == cc.Model(design).predict_labels(["aa'\na'a"])
    assert json.loads(path.with_name("net_tokenizer.json").read_text()) == ["a", "'", "\n"]


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_prepared_file_opens_as_its_network_with_its_encoding(precision, prepared):
    design = houses()
    again = cc.Design.open(prepared(design, precision=precision))
    assert (again.encoding, again.inputs, again.outputs) == (
        design.encoding,
        design.inputs,
        design.outputs,
    )
    assert again.parameters.keys() == design.parameters.keys()
    expected = cc.Model(design).predict_labels(rows(HOUSES))
    np.testing.assert_allclose(cc.Model(again).predict_labels(rows(HOUSES)), expected, 1e-3)
    np.testing.assert_allclose(run(prepared(again), **HOUSES)["output"], expected, 1e-3)


def test_a_prepared_file_that_was_reworked_elsewhere_is_not_prepared_twice(prepared):
    model = onnx.load(prepared(passing((2,), Standardize((1, 2), (3, 4)))))
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [name.replace("network/", "renamed/") for name in names]
    again = cc.Design.open(model.SerializeToString())
    assert again.encoding.steps == ()
    assert again.run(np.float32([[4, 10]]))["output"].tolist() == [[1, 2]]


def test_the_check_runs_from_raw_input_and_catches_a_wrong_step(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMS, Standardize, FORMS[Standardize]._replace(apply=lambda _, x: x))
    with pytest.raises(cc.CellcraftError, match="was not written"):
        houses().export(tmp_path / "net.onnx", prepare=True, inputs=HOUSES)
    assert list(tmp_path.iterdir()) == []


def test_float16_halves_the_file_and_keeps_what_it_cannot_hold(tmp_path):
    design = cc.templates.mlp((50,))
    sizes = []
    for precision in ("float32", "float16"):
        report = design.export(tmp_path / "net.onnx", precision=precision)
        sizes.append(report.files[0].stat().st_size)
    assert sizes[1] < 0.55 * sizes[0]
    assert report.checked_with == BOTH and 0 < report.largest_difference < 1e-2
    name, weight = next(iter(design.parameters.items()))
    weight.set_data(np.full(weight.shape, 1e5))
    design.export(tmp_path / "net.onnx", precision="float16")
    assert (cc.Design.open(tmp_path / "net.onnx").parameters[name].asnumpy() == 1e5).all()


ALONE = """
import importlib.util, json, numpy as np, onnxruntime
assert not importlib.util.find_spec("onnx") and not importlib.util.find_spec("PIL")
from text_tokenizer import encode
raw = json.load(open("raw.json"))
feeds = {
    "table": {"size": np.float32(raw["size"]), "city": np.array(raw["city"], object)},
    "picture": {"x": np.load("pictures.npy")},
    "text": encode(raw["texts"]),
}
for name, given in feeds.items():
    session = onnxruntime.InferenceSession(name + ".onnx", providers=["CPUExecutionProvider"])
    print(json.dumps([result.tolist() for result in session.run(None, given)]))
"""


def trained(design, data, path):
    cc.Trainer(design, *data.split(), epochs=2).train()
    design.save(path.with_suffix(".design.json"))
    again = cc.Design.open(path.with_suffix(".design.json"))
    assert again.export(path.with_suffix(".onnx"), prepare=True).checked_with == BOTH
    return cc.Model(again)


@pytest.mark.peer
@pytest.mark.parametrize("peer", ["onnxruntime", "onnxruntime-old"])
def test_an_environment_with_only_onnxruntime_gives_cellcrafts_answers(peer, tmp_path):
    lines = [f"{40 + n},{CITIES[n % 2]},{3000 * n + 5e4 * (n % 2) + 0.5}" for n in range(80)]
    (tmp_path / "houses.csv").write_text("\n".join(["size,city,price", *lines]), "utf-8")
    words = {
        "good": "a fine and lovely film, it's great",
        "bad": "a dull and awful film, it's poor",
    }
    lines = [f'"{" ".join(RANDOM.permutation(words[k].split()))}",{k}' for k in [*words] * 40]
    (tmp_path / "reviews.csv").write_text("\n".join(["review,mood", *lines]))
    for number in range(24):
        (folder := tmp_path / "photos" / ("dark", "light")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        pixels = RANDOM.integers(120, size=(30 + number, 40, 3)) + 130 * (number % 2)
        Image.fromarray(np.uint8(pixels)).save(folder / f"{number}.png")
    reviews = cc.data.load(tmp_path / "reviews.csv", label="mood", text=["review"])
    made = {
        "table": (cc.templates.mlp((3,), 1), cc.data.load(tmp_path / "houses.csv", label="price")),
        "picture": (
            cc.templates.lenet5((3, 16, 16), 2),
            cc.data.load(tmp_path / "photos", size=16),
        ),
        "text": (cc.templates.text_classifier(reviews.tokenizer.size, 2), reviews),
    }
    models = {name: trained(*pair, tmp_path / name) for name, pair in made.items()}
    columns = {"size": [50, 99], "city": ["São Paulo", "Oslo"]}
    texts = ["It's a LOVELY film!", "dull, unheard-of and awful"]
    pictures = np.uint8(
        RANDOM.integers(120, size=(2, 77, 50, 3)) + np.reshape([0, 130], (2, 1, 1, 1))
    )
    np.save(tmp_path / "pictures.npy", pictures)
    (tmp_path / "raw.json").write_text(json.dumps(columns | {"texts": texts}))
    (price,), *others = map(json.loads, reference.run_in_peer(peer, ALONE, tmp_path).splitlines())
    np.testing.assert_allclose(price, models["table"].predict_labels(rows(columns)), 1e-5)
    for name, raw, (labels, chances) in zip(
        ("picture", "text"), (list(pictures), texts), others, strict=True
    ):
        assert labels == models[name].predict_labels(raw)
        scores = np.exp(models[name].predict_with_preprocess(raw))
        reference.assert_close(chances, scores / scores.sum(1, keepdims=True))

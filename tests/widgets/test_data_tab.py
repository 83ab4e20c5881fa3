from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft import dataset as ds
from cellcraft.dataset import vision
from cellcraft_widgets.training import sources
from tests.widgets.test_training import configure, train
from tests.widgets.view import Refusal

PEOPLE = pd.DataFrame(
    {
        "Name, full": [f"P{n}" for n in range(20)],
        "Age": [None, *range(19)],
        "Fare": 7,
        "Lived": ["y", "n"] * 10,
    }
)


def fields(view):
    return {field["name"]: field for field in view.ask("data")["fields"]}


def test_errors_name_fields_and_what_they_advise_works(watch):
    PEOPLE.to_excel("a.xlsx", index=False)
    view = watch()
    configure(view, data="file", data_path="a.xlsx")
    assert '“"Name, full"” in the Ignore field' in view.ask("data")["fault"]
    configure(view, ignore='"Name, full"')
    assert "Missing set to “fill”" in view.ask("data")["fault"]
    configure(view, missing="fill")
    answer = view.ask("data")
    assert "16 training and 4 test samples" in answer["summary"]
    assert "sheet" in fields(view)
    assert fields(view)["label"]["options"] == list(PEOPLE)


def test_lists_show_words_and_take_them_back(watch):
    PEOPLE.to_csv("a.csv", index=False)
    view = watch()
    configure(view, data="file", data_path="a.csv")
    shown = fields(view)
    assert shown["read_as"]["options"] == ["automatic", "running text", "series"]
    assert shown["task"]["text"] == "automatic"
    assert shown["header"]["options"] == ["automatic", "yes", "no"]
    for name, text, value in [
        ("header", "no", False),
        ("decimal", ",", ","),
        ("read_as", "running text", "running text"),
    ]:
        view.ask("assign", node="", name=name, text=text)
        assert view.design.settings[name] == value
        assert fields(view)[name]["text"] == text
    view.ask("assign", node="", name="header", text="automatic")
    assert "header" not in view.design.settings


@pytest.mark.parametrize(
    ("template", "can_fit", "offer"),
    [("mlp", True, None), ("lenet5", False, "MLP")],
)
def test_fitting_is_offered_only_where_an_edit_helps(watch, template, can_fit, offer):
    Path("a.csv").write_text("x,y,Kind\n" + "".join(f"{n},1,{'ab'[n % 2]}\n" for n in range(20)))
    view = watch(getattr(cc.templates, template)())
    configure(view, data="file", data_path="a.csv")
    answer = view.ask("data")
    assert (answer["canFit"], answer.get("template")) == (can_fit, offer)


def test_options_stay_with_their_file(watch):
    PEOPLE.to_csv("a.csv", index=False)
    Path("b.csv").write_text("x,y,z,Kind\n" + "1,2,3,a\n2,3,4,b\n" * 5)
    view = watch()
    configure(view, data="file", label="Lived", data_path="a.csv", ignore="Fare", test_share=0.5)
    assert view.design.settings["label"] == "Lived"
    configure(view, data_path="b.csv")
    assert view.design.settings == {"data": "file", "data_path": "b.csv", "test_share": 0.5}
    assert "Kind" in str(view.ask("data")["figures"][0])
    view.design.undo()
    assert view.design.settings["ignore"] == "Fare"


def test_pictures_take_a_mean_and_a_deviation(watch):
    for index in range(10):
        (folder := Path("pets", "ab"[index % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((4, 4, 3), 51, "u1")).save(folder / f"{index}.png")
    view = watch()
    configure(view, data="file", data_path="pets", mean="0.1, 0.2, 0.4")
    assert "only once both are given" in view.ask("data")["summary"]
    configure(view, deviation=0.5)
    view.add("Dense 2")
    view.ask("fit_network")
    configure(view, epochs=1)
    train(view)
    scale = view.design.encoding.input_scale
    assert (scale.mean, scale.std) == ((0.1, 0.2, 0.4), (0.5, 0.5, 0.5))


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("source", ["given", "notebook"])
def test_a_pipeline_trains_a_network_that_reads_its_batches(watch, monkeypatch, source, is_random):
    labels = np.arange(80) % 2
    pictures = np.random.default_rng(0).integers(0, 50, (80, 4, 4, 1), np.uint8)
    pictures[labels == 1, :2] += 200
    steps = [vision.RandomHorizontalFlip()] * is_random + [vision.ToTensor()]
    rows = ds.NumpySlicesDataset((pictures, labels), ["image", "label"], shuffle=True)
    pipeline = rows.map(steps, "image").batch(8)
    view = watch(data=pipeline if source == "given" else None)
    if source == "notebook":
        monkeypatch.setattr(sources, "notebook_variables", lambda: {"rows": pipeline})
        configure(view, data="notebook", variable="rows")
    assert "64 training and 16 test samples" in view.ask("data")["summary"]
    view.add("Flatten")
    view.add("Dense 2")
    view.ask("fit_network")
    configure(view, epochs=20, learning_rate=0.05)
    assert train(view)["phase"] == "finished"
    for images, expected in pipeline:
        (scores,) = view.design.run(images.asnumpy()).values()
        np.testing.assert_array_equal(np.argmax(scores, 1), expected.asnumpy())


def roles(view):
    return {column["name"]: column["role"] for column in view.ask("table_preview")["columns"]}


def test_roles_are_chosen_on_the_preview_of_a_table_that_is_refused(watch):
    PEOPLE.fillna(3).to_csv("a.csv", index=False)
    view = watch()
    configure(view, data="file", data_path="a.csv")
    assert view.ask("data")["fault"]
    assert view.ask("table_preview")["columns"][0]["cells"][:2] == ["P0", "P1"]
    view.ask("choose_role", column="Name, full", role="ignore")
    assert roles(view) == {
        "Name, full": "ignore",
        "Age": "input",
        "Fare": "input",
        "Lived": "label",
    }
    view.ask("choose_role", column="Name, full", role="text")
    view.ask("choose_role", column="Age", role="label")
    assert roles(view) == {"Name, full": "text", "Age": "label", "Fare": "input", "Lived": "input"}
    assert "ignore" not in view.design.settings


def test_a_folder_of_masks_elsewhere_waits_for_the_user(watch, tmp_path_factory):
    Path("images").mkdir()
    view = watch()
    configure(view, data="file", data_path="images", label=tmp_path_factory.mktemp("masks"))
    assert "outside this folder" in view.ask("data")["fault"]


DAYS = pd.DataFrame(
    {
        "Date": pd.date_range("2024-01-01", periods=40),
        "Sky": ["a", "b"] * 20,
        "Temp": np.arange(40) * 1.5,
    }
)


@pytest.mark.parametrize(
    ("name", "content", "options", "noun"),
    [
        ("a.csv", DAYS.to_csv(index=False), {}, "row"),
        ("a.csv", DAYS.to_csv(index=False), {"read_as": "series", "window": 4}, "window"),
        ("a.txt", "".join(f"it is {n} times good\t{n % 2}\n" for n in range(20)), {}, "text"),
        ("a.txt", "So the story goes.\nOn and on\nand on.\n" * 9, {"context": 8}, "text"),
    ],
    ids=["table", "series", "texts", "running text"],
)
def test_a_test_sample_typed_again_gets_the_same_answer(watch, name, content, options, noun):
    Path(name).write_text(content, "utf-8")
    view = watch(cc.templates.lenet5())
    configure(view, data="file", data_path=name, **options)
    assert not view.ask("data")["fault"]
    view.ask("use_template")
    scope = {"designer": view}
    exec(view.ask("training_plan")["code"].partition("trainer =")[0], scope)
    assert f"{len(scope['train'])} training" in view.ask("data")["summary"]
    expected = view.ask("try_sample", sample=1)
    texts = [entry["text"] for entry in view.ask("sample_form", sample=1)]
    view.ask("type_sample", texts=texts)
    assert expected["noun"] == noun
    assert view.ask("try_sample", sample=None)["figures"][1] == expected["figures"][1]
    with pytest.raises(Refusal):
        view.ask("type_sample", texts=["€"] * (len(texts) + (content[:2] == "it")))
    assert [entry["text"] for entry in view.ask("sample_form", sample=None)] == texts


def test_a_picture_gets_its_mask(watch):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
        for number in range(5):
            Image.fromarray(np.eye(8, k=number, dtype=bool)).save(f"{folder}/{number}.png")
    view = watch(cc.templates.lenet5())
    configure(view, data="file", data_path="images")
    assert "masks, name their folder" in view.ask("data")["fault"]
    assert fields(view)["label"]["label"] == "Masks"
    configure(view, label="masks")
    assert view.ask("data")["figures"][1]["title"] == "Pixels by class"
    view.ask("use_template")
    view.ask("upload_picture", buffers=[Path("images/0.png").read_bytes()])
    assert view.ask("try_sample", sample=None)["figures"][1]["title"] == "Prediction"

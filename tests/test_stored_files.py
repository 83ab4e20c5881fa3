"""What users stored with any release opens whole. `scripts/store_files.py` wrote each folder."""

import json
import shutil

import numpy as np
import pytest

import cellcraft as cc
from scripts.store_files import facts
from tests.reference import ROOT, assert_close


@pytest.fixture(params=sorted((ROOT / "tests" / "stored").iterdir()), ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def assert_as_stored(design, stored):
    found = facts(design)
    assert {name: found[name] for name in stored["facts"]} == stored["facts"]
    assert_close(*design.run(np.float32(stored["x"])).values(), stored["y"])


@pytest.mark.parametrize("name", ["layers", "onnx", "ge", "flowers"])
def test_a_design_opens_and_saves_again(folder, expected, name):
    design = cc.Design.open(folder / f"{name}.design.json")
    assert_as_stored(design, expected["designs"][name])
    design.save(folder / f"{name}.design.json")
    assert_as_stored(cc.Design.open(folder / f"{name}.design.json"), expected["designs"][name])


def test_a_model_file_predicts_from_a_raw_row_and_trains_on(folder, expected):
    model = cc.Model.load(folder / "flowers.cellcraft")
    assert_close(model.predict_with_preprocess([expected["model"]["row"]]), expected["model"]["y"])
    model.train(1, cc.data.load(folder / "flowers.csv", label="kind").batch(8), progress=False)
    assert not np.allclose(
        model.predict_with_preprocess([expected["model"]["row"]]), expected["model"]["y"]
    )


def test_a_model_file_gives_its_design_the_encoding(folder, expected):
    cc.Design.open(folder / "flowers.cellcraft").save(folder / "again.design.json")
    design = cc.Design.open(folder / "again.design.json")
    assert sorted(design.encoding.classes) == ["iris", "rose"]
    predicted = cc.Model(design).predict_with_preprocess([expected["model"]["row"]])
    assert_close(predicted, expected["model"]["y"])


def test_each_file_that_kept_scales_and_a_loss_gives_them_back(folder, expected):
    """Version 1 kept them only in model files, so its folder has no such network."""
    stored = expected.get("prices", {"files": []})
    designs = [cc.Design.open(folder / name) for name in stored["files"]]
    if designs:
        designs.append(cc.Design.from_json(designs[0].to_json()))
        cc.load_checkpoint(folder / "prices.ckpt", designs[-1])
    assert bool(designs) == ("loss" in expected["designs"]["flowers"]["facts"])
    for design in designs:
        assert_close(cc.Model(design).predict_labels([stored["row"]]), stored["price"])
        assert facts(design)["loss"] == stored["loss"]


def test_a_run_has_its_record_and_its_trained_network(folder, expected):
    (run,) = cc.Runs(folder / "flowers.runs")
    assert (run.record.steps, run.record.settings["epochs"]) == (expected["steps"], 3)
    stored = expected["designs"]["flowers"]
    assert_close(*run.open().run(np.float32(stored["x"])).values(), stored["y"])
    assert facts(run.open())["classes"] == stored["facts"].get("classes", [])


def test_an_export_says_so_where_the_design_file_kept_no_classes(folder):
    design = cc.Design.open(folder / "flowers.design.json")
    report = str(design.export(folder / "out.cellcraft"))
    assert ("It has no classes or scaling" in report) == (not design.encoding.classes)

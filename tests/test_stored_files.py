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
    assert facts(design) == stored["facts"]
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


def test_a_run_has_its_record_and_its_trained_network(folder, expected):
    (run,) = cc.Runs(folder / "flowers.runs")
    assert (run.record.steps, run.record.settings["epochs"]) == (expected["steps"], 3)
    stored = expected["designs"]["flowers"]
    assert_close(*run.open().run(np.float32(stored["x"])).values(), stored["y"])

"""An export replaces the file that was named, and of the files beside it only its own."""

import os
import runpy
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from tests.designer import designs
from tests.reference import ROOT


@pytest.fixture
def design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    design = cc.Design()
    design.add("Dense", out_channels=64)
    return designs.randomise(design)


def names(report):
    return [file.name for file in report.files]


def assert_same_weights(network, design):
    for ours, theirs in zip(network.get_parameters(), design.parameters.values(), strict=True):
        np.testing.assert_array_equal(ours.asnumpy(), theirs.asnumpy())


@pytest.mark.parametrize(
    ("name", "options", "usual", "other"),
    [
        ("net.py", {"target": "torch"}, "net.safetensors", "net-2.safetensors"),
        ("net.py", {"target": "mindspore"}, "net.ckpt", "net-2.ckpt"),
        ("net.onnx", {"external_data": True}, "net.onnx.data", "net-2.onnx.data"),
    ],
)
def test_a_strangers_file_is_spared_and_the_exports_own_is_replaced(
    design, name, options, usual, other
):
    Path(usual).write_text("mine")
    for _ in range(2):
        design.reset_weights()
        report = design.export(name, **options)
        assert names(report) == [name, other]
        assert f"{usual} is not from this export" in str(report)
        assert other.encode() in Path(name).read_bytes()
    assert Path(usual).read_text() == "mine"
    assert sorted(map(str, Path().iterdir())) == sorted([name, usual, other])


def test_exporting_again_replaces_the_weights_unless_others_were_saved_there(design):
    _, side = names(design.export("net.py"))
    design.reset_weights()
    assert names(design.export("net.py")) == ["net.py", side]
    cc.save_checkpoint(cc.templates.mlp(), side)
    theirs = Path(side).read_bytes()
    design.export("net.py")
    assert Path(side).read_bytes() == theirs
    assert_same_weights(runpy.run_path("net.py")["load"](), design)


def test_code_that_is_named_like_a_design_spares_the_designs_weights(design):
    design.save("p.design.json")
    design.export("p.design.py", target="torch")
    assert_same_weights(cc.Design.open("p.design.json").cell, design)


def test_an_export_clears_what_a_killed_one_left(design):
    for name in (".export-abandons", ".export-underway"):
        Path(name).mkdir()
        Path(name, "net.onnx").touch()
    os.utime(".export-abandons", (0, 0))
    design.export("net.dot")
    assert sorted(map(str, Path().iterdir())) == [".export-underway", "net.dot"]


@pytest.mark.parametrize("name", ["NET.CKPT", "NET.SAFETENSORS"])
def test_a_checkpoint_in_capitals_gives_a_design_its_weights_without_a_warning(design, name):
    design.save("net.design.json")
    Path("net.design.safetensors").unlink()
    cc.save_checkpoint(design, name)
    assert Path(name).is_file()
    with warnings.catch_warnings(action="error"):
        assert_same_weights(cc.Design.open("net.design.json", name).cell, design)


def test_caffes_two_files_find_each_other_in_capitals(tmp_path):
    sample = ROOT / "tests" / "designer" / "ge" / "samples" / "caffe_trained"
    network, weights = (
        shutil.copy(sample.with_suffix(suffix), tmp_path / f"G{suffix.upper()}")
        for suffix in (".prototxt", ".caffemodel")
    )
    assert cc.Design.open(weights).to_json() == cc.Design.open(network, weights).to_json()
    with pytest.warns(UserWarning, match=r"open it with G\.CAFFEMODEL"):
        cc.Design.open(network)

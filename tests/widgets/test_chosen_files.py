"""Open says what it did with each file, and an export names every file that it would replace."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from tests.designer import designs
from tests.reference import ROOT
from tests.widgets.view import Refusal

CAFFE = ROOT / "tests" / "designer" / "ge" / "samples" / "caffe_trained"


@pytest.fixture
def view(watch):
    return watch()


@pytest.fixture
def trained(view):
    design = cc.Design()
    design.add("Dense", "body", out_channels=64)
    design.add("Dense", "head", out_channels=2)
    designs.randomise(design).save("net.design.json")
    cc.save_checkpoint(design, "net.ckpt")
    return design


def choose(view, *names):
    for name in names:
        view.ask("receive", [Path(name).read_bytes()], name=name, offset=0)
    return view.ask("open", names=list(names))["message"]


def same_weights(design, other):
    theirs = other.parameters
    return [
        name
        for name, own in design.parameters.items()
        if np.array_equal(own.asnumpy(), theirs[name].asnumpy())
    ]


@pytest.mark.parametrize("weights", ["net.ckpt", "net.design.safetensors"])
@pytest.mark.parametrize("spelled", [str, str.upper])
def test_weights_that_fit_all_are_said_to(view, trained, weights, spelled):
    names = [Path(name).rename(spelled(name)).name for name in (weights, "net.design.json")]
    message = choose(view, *names)
    assert f"All 4 of its weights are from {names[0]}" in message and "untrained" not in message
    assert len(same_weights(view.design, trained)) == 4


def test_a_checkpoint_that_fits_a_part_names_the_rest(view, trained):
    trained.set("head", out_channels=3)
    cc.save_checkpoint(trained, "wider.ckpt")
    message = choose(view, "net.design.json", "wider.ckpt")
    assert "2 of its 4" in message and "head.weight and head.bias" in message


def test_a_design_with_a_layer_that_its_weights_file_lacks_names_it(view, trained):
    shutil.copy("net.design.safetensors", "old.design.safetensors")
    trained.add("Dense", "more")
    trained.save("net.design.json")
    assert "more.weight" in choose(view, "net.design.json", "old.design.safetensors")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["net.design.json", "other.ckpt"], "other.ckpt fits none"),
        (["net.design.json", "other.design.json"], "json and other.design.json each hold a net"),
        (["net.design.json", "net.ckpt", "other.ckpt"], "net.ckpt and other.ckpt each hold weig"),
        (["net.ckpt"], "together with the file of its network"),
        (["net.design.safetensors"], r"together with its \.design\.json"),
        (["G.CAFFEMODEL"], r"together with its \.prototxt"),
        (["notes.txt"], "notes.txt is not a kind of file"),
    ],
)
def test_what_cannot_be_opened_as_chosen_changes_nothing(view, trained, names, message):
    other = cc.Design()
    other.add("Dense", "else_")
    other.save("other.design.json")
    cc.save_checkpoint(other, "other.ckpt")
    shutil.copy(CAFFE.with_suffix(".caffemodel"), "G.CAFFEMODEL")
    Path("notes.txt").touch()
    with pytest.raises(Refusal, match=message):
        choose(view, *names)
    assert not view.design.can_undo


def test_a_caffe_model_in_capitals_gets_its_weights_and_alone_says_that_it_has_none(view):
    for suffix in (".prototxt", ".caffemodel"):
        shutil.copy(CAFFE.with_suffix(suffix), f"G{suffix.upper()}")
    assert "choose its .caffemodel" in choose(view, "G.PROTOTXT")
    assert "of its weights are from G.CAFFEMODEL" in choose(view, "G.CAFFEMODEL", "G.PROTOTXT")
    expected = cc.Design.open(CAFFE.with_suffix(".prototxt"), CAFFE.with_suffix(".caffemodel"))
    assert same_weights(view.design, expected) == list(expected.parameters)


def test_external_data_is_read_and_a_stray_file_is_named(view, trained):
    trained.export("net.onnx", external_data=True)
    Path("notes.txt").touch()
    message = choose(view, "notes.txt", "net.onnx.data", "net.onnx", "net.design.safetensors")
    assert "from net.onnx.data. It has no use for notes.txt and net.design.safetensors" in message


def test_replace_names_every_file_that_it_would_replace(watch, trained):
    view, export = watch(trained), {"label": "Python for MindSpore", "name": "net"}
    with pytest.raises(Refusal, match=r"^net\.ckpt already exists\. "):
        view.ask("export", **export, replace=False)
    Path("net.py").write_text("edited")
    with pytest.raises(Refusal, match=r"net\.py already exists, and so does net\.ckpt"):
        view.ask("export", **export, replace=False)
    assert Path("net.py").read_text() == "edited"
    view.ask("export", **export, replace=True)
    assert "net.ckpt" in Path("net.py").read_text()


def test_a_design_exported_over_its_own_file_is_no_conflict(watch):
    view = watch(cc.templates.mlp())
    view.ask("save_as", name="net")
    view.ask("export", label="Design with its weights", name="net", replace=True)
    view.add("ReLU")
    assert view.state["file"]["state"] == "saved"


@pytest.mark.parametrize(
    ("label", "typed", "name"),
    [
        ("DOT graph", "net.DOT", "net.dot"),
        ("DOT graph", "net.onnx", "net.dot"),
        ("DOT graph", "net.design.json", "net.dot"),
        ("DOT graph", " net.v2. ", "net.v2.dot"),
        ("Design with its weights", "net.json", "net.design.json"),
        ("Design with its weights", "net.design", "net.design.json"),
    ],
)
def test_a_name_gets_one_suffix(view, label, typed, name):
    assert view.ask("download", label=label, name=typed)["names"][0] == name


def test_code_for_a_cell_loads_the_trained_weights_and_replaces_no_file(watch, trained):
    view = watch(trained)
    usual = view.ask("code_cell", target="Cellcraft")["weights"]
    assert view.ask("code_cell", target="Cellcraft")["weights"] == usual
    cc.save_checkpoint(cc.templates.mlp(), usual)
    theirs, cell = Path(usual).read_bytes(), {}
    exec(view.ask("code_cell", target="Cellcraft")["text"], cell)
    (x,) = designs.examples(trained)
    np.testing.assert_allclose(cell["load"]()(cc.Tensor(x)), trained.run(x)["output"], atol=1e-5)
    assert Path(usual).read_bytes() == theirs

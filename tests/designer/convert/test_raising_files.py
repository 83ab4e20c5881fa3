"""`Design.as_layers` on public models, on MindSpore's files and on what PyTorch exports."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer.convert.graphs import after_a_step
from tests.designer.files import models

NETWORKS = Path(__file__).with_name("torch_networks.py")
FOLDED = {"temperature.dynamo"}
"""The exporter stores exp(heat) in place of the parameter, and that is what learns."""


def public(name):
    index = json.loads(reference.path("models", "index.json").read_text())
    entry = next(each for each in index if each["name"] == name)
    files = [reference.path("models", file) for file in entry["files"]]
    with np.load(reference.path("models", entry["reference"])) as stored:
        inputs = {key: stored[f"in:{key}"] for key in entry["inputs"]}
        outputs = [stored[f"out:{key}"] for key in entry["outputs"]]
    shapes = {key: array.shape for key, array in inputs.items()}
    return cc.Design.open(*files, inputs=shapes, outputs=list(entry["outputs"])), inputs, outputs


def count(design, *types):
    return sum(node.type in types for node in design.nodes)


@pytest.mark.parametrize(
    ("name", "transposes"),
    [
        ("mtcnn_det2", 0),
        ("wechat_sr", 0),
        ("mnist_8", 0),
        ("fsrcnn_x2", 1),
        ("kws_cnn", 1),
        pytest.param("mobilenet_025_128", 2, marks=pytest.mark.slow),
    ],
)
def test_a_public_model_gives_its_recorded_outputs_as_layers(name, transposes, tmp_path):
    design, inputs, outputs = public(name)
    raised = design.as_layers()
    assert not any(node.is_operator for node in raised.nodes)
    assert count(raised, "Transpose") == transposes
    raised.export(tmp_path / "net.py")
    code = runpy.run_path(str(tmp_path / "net.py"))["load"]()(*map(cc.Tensor, inputs.values()))
    for results in (raised.run(inputs).values(), code if isinstance(code, tuple) else [code]):
        for got, wanted in zip(results, outputs, strict=True):
            reference.assert_close(got, wanted, 1e-3)


def test_a_raised_layer_is_resized_and_the_next_follows():
    design, (inputs, outputs) = (
        cc.Design.open(models.path_of("mnist_8")),
        models.recorded("mnist_8"),
    )
    raised = design.as_layers()
    raised.set("Convolution28", out_channels=12)
    raised.set("Convolution110", out_channels=20)
    assert raised.parameters["Times212.weight"].shape == (10, 320)
    for name, got in raised.run(inputs).items():
        reference.assert_close(got, outputs[name], 1e-4)


def test_a_mindir_file_gets_the_names_of_its_checkpoint():
    folder = reference.path("mindspore", "models")
    raised = cc.Design.open(folder / "resnet.mindir").as_layers()
    assert raised.parameters.keys() == cc.load_checkpoint(folder / "resnet.ckpt").keys()
    assert count(raised, "Residual") == 2


def test_a_template_comes_back_from_ge_operators():
    design = cc.templates.lenet5()
    raised = design.as_operators().as_layers()
    for kind in ("Conv2d", "Dense", "MaxPool2d"):
        assert count(raised, kind) >= count(design, kind) > 0


def test_a_block_may_be_given_layers_that_differ_in_kind(tmp_path):
    """Its caller then makes them, and must not take the block's arguments for its own."""
    design = cc.Design()
    design.add("Conv2d", name="conv", out_channels=2)
    design.add("ReLU", name="bend")
    design.repeat(design.group(["conv", "bend"], "Unit"), 2)
    first, second = (node for node in design.nodes if node.type == "Conv2d")
    for name in ("out_channels", "pad_mode", "padding"):
        design.expose(first.id, name)
    design.set(second.parent.id, out_channels=3, pad_mode="pad", padding=(0, 1, 0, 1))
    assert "def __init__(self):" in design.to_code("torch").partition("class Net")[2]


@pytest.mark.peer
def test_one_step_of_sgd_is_pytorchs_from_both_exporters(tmp_path):
    reference.run_in_peer("torch", NETWORKS.read_text(), tmp_path)
    files = [path for path in sorted(tmp_path.glob("*.onnx")) if path.stem not in FOLDED]
    assert len(files) > 40
    for path in files:
        design = cc.Design.open(path)
        raised = design.as_layers()
        for node in (node for node in raised.nodes if node.type.startswith("BatchNorm")):
            raised.set(node.id, use_batch_statistics=False)
        with np.load(tmp_path / f"{path.name.partition('.')[0]}.npz") as step:
            for each in (design, raised):
                got = after_a_step(each, step["x"], step["target"])
                np.testing.assert_allclose(got, step["after"], atol=2e-5, err_msg=path.name)


def test_a_graph_that_cannot_run_is_raised_with_its_problems():
    design = cc.Design.open(reference.path("models", "tensorflow", "kws_cnn.pb"))
    with pytest.warns(UserWarning, match="not checked, because the design cannot run"):
        assert len(design.as_layers().problems) == len(design.problems)

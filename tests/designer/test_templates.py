import runpy

import numpy as np
import onnxruntime
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.graph import substitute
from tests import reference
from tests.designer import designs


def suitable_data(name, design, count):
    """Three noisy patterns to tell apart, or for an image as output, the input's bright parts."""
    random = np.random.default_rng(0)
    (given,), (result,) = design.inputs.values(), design.outputs.values()
    shape, output = (substitute(desc.shape[1:], {"T": 6}) for desc in (given, result))
    labels = random.integers(3, size=count)
    if given.dtype.kind == "i":  # Texts of the label's token and noise; a decoder counts on by one.
        x = np.where(random.random((count, 6)) < 0.8, labels[:, None], 1).astype("int32")
        if output[1:]:
            return x, np.eye(3, dtype="float32")[(x + 1) % 3]
        return x + 1, np.eye(3, dtype="float32")[labels]
    x = random.standard_normal((3, *shape))[labels] + random.normal(0, 0.5, (count, *shape))
    if len(output) == 1:
        return x.astype("float32"), np.eye(3, dtype="float32")[labels]
    return x.astype("float32"), np.broadcast_to(x[:, :1] > 0, (count, *output)).astype("float32")


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_every_template_beats_the_constant_predictor(name):
    design = designs.small(name)
    x, y = suitable_data(name, design, 320)
    net = design.cell
    model = cc.Model(
        net, nn.MSELoss(), nn.Adam(net.trainable_params(), 0.001 if name == "resnet18" else 0.004)
    )
    for step in range(96):
        rows = slice(step % 16 * 16, step % 16 * 16 + 16)
        model.train_step(x[rows], y[rows])
    error = np.mean((design.run(x[256:])["output"] - y[256:]) ** 2)
    assert error < 0.7 * np.mean((y[:256].mean(0) - y[256:]) ** 2)


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_onnxruntime_agrees_at_any_batch_size_and_length(name, tmp_path):
    design = designs.randomise(designs.small(name))
    report = design.export(tmp_path / "net.onnx")
    assert report.checked_with == "Cellcraft and onnxruntime"
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    for batch, length in ((1, 9), (7, 1)):
        (x,) = designs.examples(design, batch, length=length)
        (output,) = session.run(["output"], dict.fromkeys(design.inputs, x))
        reference.assert_close(output, design.run(x)["output"], 1e-4)


@pytest.mark.parametrize("name", ["gpt", "llama", "text_classifier", "forecaster"])
def test_ge_code_takes_any_length(name, tmp_path):
    design = designs.randomise(designs.small(name))
    assert design.export(tmp_path / "net.py", "ge").checked_with == "Cellcraft"
    graph = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    (x,) = designs.examples(design, length=3)
    reference.assert_close(*graph.run(x).values(), design.run(x)["output"], 1e-4)


def test_a_model_file_opens_as_its_design(tmp_path):
    design = designs.randomise(designs.small("resnet8"))
    assert design.export(tmp_path / "net.cellcraft").largest_difference < 1e-4
    for source in (tmp_path / "net.cellcraft", (tmp_path / "net.cellcraft").read_bytes()):
        opened = cc.Design.open(source)
        (x,) = designs.examples(design)
        assert opened.to_json() == design.to_json()
        np.testing.assert_array_equal(opened.run(x)["output"], design.run(x)["output"])


def test_an_export_that_differs_leaves_the_earlier_file(tmp_path, monkeypatch):
    from cellcraft.formats.onnx import spelling

    monkeypatch.setitem(spelling._ALWAYS, "Gemm", {"alpha": 2.0})
    (tmp_path / "net.onnx").write_bytes(b"earlier")
    with pytest.raises(cc.CellcraftError, match=r"was not written.*differs"):
        designs.small("mlp").export(tmp_path / "net.onnx")
    assert (tmp_path / "net.onnx").read_bytes() == b"earlier"


def test_any_names_survive_in_onnx(tmp_path):
    design = designs.awkwardly_named()
    design.export(tmp_path / "net.onnx")
    assert b"back\\N.weight" in (tmp_path / "net.onnx").read_bytes()
    assert onnxruntime.InferenceSession(tmp_path / "net.onnx").get_inputs()[0].name == "in put"

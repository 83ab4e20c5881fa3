"""From an empty canvas to a trained network and its exports."""

import re
import runpy

import numpy as np
import onnxruntime
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.canvas import Canvas


def export(canvas, kind):
    canvas.button("Export").click()
    canvas.dialog.get_by_role("option", name=re.compile(f"^{kind}")).click()
    canvas.dialog.get_by_role("button", name="Save").click()
    expect(canvas.dialog).to_have_count(0)


def test_draw_train_export_and_restart(show, notebook, tmp_path):
    path = tmp_path / "net.design.json"
    notebook.execute("cc.set_seed(1)")
    canvas = show(f"path={str(path)!r}")
    expect(canvas.surface).to_contain_text("Build a network")

    canvas.drop_from_palette("Conv2d", canvas.on_wire("x", "output"))
    canvas.expect_selected("conv2d")
    canvas.fill("out_channels", "16")
    expect(canvas.wire("conv2d", "output")).to_have_text("N×16×28×28")
    expect(canvas.node("conv2d")).to_contain_text("conv2d.weight16×1×3×3")
    canvas.type("ReLU", "maxpool2d 2 stride=2", "conv2d 32 3", "ReLU", "maxpool2d 2 stride=2")
    canvas.type("flatten", "dense 12")
    canvas.expect_selected("dense")
    expect(canvas.node("dense")).to_contain_text("12×1568")

    canvas.button("Train").click()
    canvas.tab("Training").get_by_role("button", name="Set dense's out_channels to 10").click()
    expect(canvas.node("dense")).to_contain_text("10×1568")
    canvas.fill("Epochs", "3")
    accuracy = canvas.train()
    assert accuracy >= 0.8
    expect(canvas.root.get_by_role("figure", name="Accuracy")).to_contain_text("test 8")
    for kind in ("ONNX", "Python for Cellcraft", "SVG"):
        export(canvas, kind)

    test = cc.data.fashion_mnist()[1]
    design = cc.Design.open(path)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    network = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    assert repr(network) == notebook.ask("repr(designer.design.cell)")
    for batch in (1, 7):
        images = test.inputs[:batch]
        expected = design.run({"x": images})["output"]
        np.testing.assert_allclose(session.run(None, {"x": images})[0], expected, atol=1e-4)
        np.testing.assert_allclose(network(cc.Tensor(images)).asnumpy(), expected, atol=1e-4)
    scores = session.run(None, {"x": test.inputs})[0]
    assert abs(np.mean(scores.argmax(1) == test.labels) - accuracy) < 0.002
    assert "conv2d.weight" in (tmp_path / "net.svg").read_text()

    weights = "designer.design.parameters['dense.bias'].asnumpy().tolist()"
    trained = notebook.ask(weights)
    notebook.restart_kernel()
    expect(canvas.banners).to_contain_text("kernel that held this design is gone")
    notebook.run_all()
    expect(Canvas(notebook).node("dense")).to_contain_text("10×1568")
    assert notebook.ask(weights) == trained

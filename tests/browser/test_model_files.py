"""An engineer's afternoon: open a model file, change it, fine-tune it, and export it."""

import numpy as np
import onnx
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.test_whole_journey import export
from tests.designer.files import models

BODY = {
    "Convolution28": "Parameter5",
    "Plus30": "Parameter6",
    "Convolution110": "Parameter87",
    "Plus112": "Parameter88",
}


def test_mnist_8_gets_a_new_head_and_is_fine_tuned(show, notebook, tmp_path):
    path, source = tmp_path / "net.design.json", models.path_of("mnist_8")
    notebook.execute("cc.set_seed(1)")
    canvas = show(f"path={str(path)!r}")
    with canvas.page.expect_file_chooser() as chooser:
        canvas.button("Open a file").click()
    chooser.value.set_files(source)
    expect(canvas.node("Convolution28")).to_be_attached()

    for address in ("Times212_reshape1", "Plus214", "Times212"):
        canvas.select(address)
        canvas.press("Delete")
        expect(canvas.node(address)).to_have_count(0)
    canvas.press("0")
    canvas.select(*BODY)
    canvas.press("Alt+z")
    canvas.press("0")
    canvas.select("Input3")
    canvas.fill("shape", '("N", 1, 28, 28)')
    canvas.focus()
    canvas.press("0")
    canvas.select("Times212_reshape0")
    canvas.type("dense 10")
    canvas.tab("Problems").get_by_role("button", name="shape to (-1, 256)").click()
    expect(canvas.wire("dense", "Plus214_Output_0")).to_have_text("N×10")

    accuracy = canvas.train()
    assert accuracy > 0.6
    export(canvas, "ONNX")

    before, after = onnx.load(source), onnx.load(tmp_path / "net.onnx")
    for name in BODY.values():
        assert models.weights_of(after)[name] == models.weights_of(before)[name]
    test, design = cc.data.fashion_mnist()[1], cc.Design.open(path)
    for batch in (1, 7):
        inputs = {"Input3": test.inputs[:batch]}
        (expected,) = design.run(inputs).values()
        np.testing.assert_allclose(models.in_onnxruntime(after, inputs)[0], expected, atol=1e-4)
    (scores,) = models.in_onnxruntime(after, {"Input3": test.inputs})
    assert abs(np.mean(scores.argmax(1) == test.labels) - accuracy) < 0.002


def test_a_prepared_int8_model_is_measured_before_it_is_saved(show, notebook, tmp_path):
    notebook.execute(
        "design, parts = cc.templates.mlp((2,), 2), cc.data.moons().split(normalize=True)\n"
        "cc.Trainer(design, *parts, epochs=5).train();"
    )
    canvas = show(f"design, data=parts, path={str(tmp_path / 'net.design.json')!r}")
    canvas.button("Export").click()
    first = canvas.dialog.get_by_role("option").first
    expect(first).to_contain_text("Prepared ONNX model")
    first.click()
    canvas.dialog.get_by_label("Opset").select_option("18")
    canvas.dialog.get_by_label("Weights").select_option("int8")
    expect(canvas.dialog.get_by_role("table")).to_contain_text("Test accuracy", timeout=60_000)
    canvas.dialog.get_by_role("button", name="Save").click()
    expect(canvas.dialog).to_have_count(0, timeout=60_000)
    model = onnx.load(tmp_path / "net.onnx")
    assert model.opset_import[0].version == 18
    assert "DequantizeLinear" in {node.op_type for node in model.graph.node}
    assert [each.name for each in model.graph.output] == ["label", "probabilities"]


def test_an_opened_file_is_offered_as_layers(show):
    canvas = show("")
    with canvas.page.expect_file_chooser() as chooser:
        canvas.button("Open a file").click()
    chooser.value.set_files(models.path_of("mnist_8"))
    canvas.button("Convert to layers").click()
    expect(canvas.node("Plus30")).to_have_count(0)
    expect(canvas.button("Convert to layers")).to_have_count(0)
    canvas.select("Convolution110")
    canvas.fill("out_channels", "20")
    expect(canvas.wire("Times212_reshape0", "Times212")).to_have_text("1×320")


def test_the_export_menu_names_the_node_that_stands_in_the_way(show, notebook):
    notebook.execute("design = cc.Design(); design.add('TopK', name='best', k=2)")
    canvas = show("design")
    canvas.button("Export").click()
    expect(canvas.dialog.get_by_role("option", name="MindIR")).to_contain_text("best (TopK)")
    expect(canvas.dialog.get_by_role("option", name="ONNX model .onnx", exact=True)).to_be_visible()

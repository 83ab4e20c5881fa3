"""GE's manual on the canvas: its sample graph from the palette, and edits of parsed ones."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from playwright.sync_api import expect

import cellcraft as cc
from tests import reference
from tests.browser.test_teaching import choose, fit_to_data, shoot
from tests.browser.test_whole_journey import export
from tests.designer.ge import sample


def add(canvas, line, name):
    canvas.type(line)
    canvas.answer("F2", name)


def give(canvas, variable):
    """A Const that is typed beside an operator feeds its first free input."""
    add(canvas, f"ge.Const source={variable}", variable)


@pytest.mark.slow
def test_the_manuals_sample_graph_is_built_from_the_palette(show, notebook, tmp_path):
    np.savez(tmp_path / "constants.npz", x=sample.X, **sample.CONSTANTS)
    notebook.execute("import numpy as np; globals().update(np.load('constants.npz'))")
    canvas = show()
    canvas.select("x")
    canvas.fill("shape", "1×1×28×28")
    canvas.inspector.locator("summary").click()
    canvas.inspector.get_by_label("dtype", exact=True).select_option("float16")
    canvas.select("x")
    add(canvas, "ge.Add", "add")
    canvas.connect("x", "add", port=1)
    canvas.select("output")
    canvas.answer("F2", "sum")
    canvas.focus()
    canvas.drop_from_palette("ge.AscendQuant", canvas.empty_point())
    canvas.connect("x", "ascend_quant")
    canvas.select("ascend_quant")
    for line, name, variable in [
        ("ge.Conv2D pads=0,1,0,1 data_format=NCHW filter_format=HWCN", "conv", "conv_weight"),
        ("ge.AscendDequant", "dequant", "deq_scale"),
        ("ge.BiasAdd data_format=NCHW", "bias_add_1", "bias_1"),
        ("ge.Reshape shape=1,-1", "reshape", None),
        ("ge.MatMul", "matmul_1", "kernel_1"),
        ("ge.BiasAdd data_format=NCHW", "bias_add_2", "bias_2"),
        ("ge.Relu6", "relu6", None),
        ("ge.MatMul", "matmul_2", "kernel_2"),
        ("ge.BiasAdd data_format=NCHW", "bias_add_3", "bias_3"),
        ("ge.SoftmaxV2", "softmax", None),
        ("Output", "probabilities", None),
    ]:
        add(canvas, line, name)
        if variable:
            give(canvas, variable)
            expect(canvas.wire(variable, name)).to_be_attached()
            canvas.press("0")
            canvas.select(name)
        canvas.expect_selected(name)

    assert notebook.ask("[p.message for p in designer.design.problems]") == []
    results = notebook.ask("{k: v.tolist() for k, v in designer.design.run(x).items()}")
    probabilities, doubled = sample.expected()
    reference.assert_close(results["probabilities"], probabilities)
    np.testing.assert_array_equal(results["sum"], doubled)


def test_an_abs_is_dropped_on_the_wire_from_the_const(show, notebook):
    file = reference.path("models", "tensorflow", "ge_sample_tf_test.pb")
    canvas = show(f"cc.ge.parse_tensorflow({str(file)!r})")
    canvas.drop_from_palette("ge.Abs", canvas.on_wire("const1", "input3_add"))
    expect(canvas.wire("const1", "abs")).to_be_attached()
    expect(canvas.wire("abs", "input3_add")).to_be_attached()

    canvas.select("const1")
    canvas.fill("value", "-2")
    expect(canvas.node("const1")).to_contain_text("-2")
    run = "designer.design.run(dict.fromkeys(['input1', 'input2'], np.ones((3, 3, 3, 3))))"
    assert notebook.ask(f"np.unique({run}['output:0']).tolist()", "import numpy as np") == [4]


def test_cells_are_seen_as_operators_and_undo_brings_them_back(show):
    canvas = show("cc.templates.lenet5()")
    canvas.press("Alt+o")
    expect(canvas.node("conv1")).to_contain_text("ge.Conv2D")
    expect(canvas.node("conv1")).to_contain_text("conv1.weight")
    canvas.press("Control+z")
    expect(canvas.node("conv1")).to_contain_text("Conv2d")


def test_a_custom_operator_joins_the_palette_of_an_open_designer(show, notebook):
    canvas = show()
    notebook.execute("cc.ge.register_operator('Cubed', lambda x: x**3)")
    canvas.drop_from_palette("custom.Cubed", canvas.on_wire("x", "output"))
    expect(canvas.wire("cubed", "output")).to_have_text("N×1×28×28")
    run = "designer.design.run(np.full((1, 1, 28, 28), 2.0))['output']"
    assert notebook.ask(f"np.unique({run}).tolist()", "import numpy as np") == [8]


def write_pictures(folder):
    clothes = cc.data.fashion_mnist()[0]
    for name in ("Bag", "Sneaker", "Trouser"):
        (folder / name).mkdir(parents=True)
        own = clothes.inputs[clothes.labels == clothes.classes.index(name)]
        for index, image in enumerate(own[:100]):
            picture = Image.fromarray((255 * image[0]).astype(np.uint8)).resize((48, 48))
            picture.convert("RGB").save(folder / name / f"{index}.png")


@pytest.mark.slow
def test_a_caffe_model_is_cut_given_a_new_head_trained_and_exported(show, notebook, tmp_path):
    write_pictures(tmp_path / "clothes")
    stem = reference.path("models", "caffe") / "cifar10_quick_v1"
    files = [stem.with_suffix(suffix) for suffix in (".prototxt", ".caffemodel")]
    notebook.execute("cc.set_seed(1)")
    canvas = show("path='net.design.json'")
    for count, news in ((1, "untrained"), (2, "All 10 of its weights are from")):
        with canvas.page.expect_file_chooser() as chooser:
            canvas.button("Open a file").click()
        chooser.value.set_files(files[:count])
        expect(canvas.toast).to_contain_text(news)
        shoot(canvas, tmp_path, f"opened_{count}")

    canvas.focus()
    canvas.press("0")
    canvas.title("ip1").click(button="right")
    canvas.root.get_by_role("button", name="Delete from here on").click()
    canvas.expect_selected("pool3")
    canvas.type("flatten", "dense 3")
    canvas.expect_selected("dense")
    canvas.press("0")
    canvas.select("conv1", "conv2")
    canvas.press("Alt+z")
    shoot(canvas, tmp_path, "head")

    canvas.tab("Data")
    choose(canvas, "Data", "file")
    canvas.fill("Data path", "clothes")
    status = canvas.root.get_by_label("Data status")
    expect(status).to_contain_text("3×48×48, in 3 classes")
    canvas.fill("Picture size", "32")
    expect(status).to_contain_text("3×32×32, in 3 classes")
    fit_to_data(canvas)
    canvas.tab("Training")
    canvas.fill("Epochs", "5")
    assert canvas.train() > 0.9
    export(canvas, "ONNX")
    expect(canvas.toast).to_contain_text("Sneaker")
    shoot(canvas, tmp_path, "exported")

    before, after = cc.Design.open(*files), cc.Design.open(tmp_path / "net.design.json")
    same = [
        name
        for name, parameter in before.parameters.items()
        if name in after.parameters and np.array_equal(parameter, after.parameters[name])
    ]
    assert same == ["conv1/weight", "conv1/bias", "conv2/weight", "conv2/bias"]
    test = cc.data.load(tmp_path / "clothes", size=32).split(0.2, seed=0, normalize=True)[1]
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    (scores,) = session.run(None, {"data": test.inputs})
    assert np.mean(scores.argmax(1) == test.labels) > 0.9

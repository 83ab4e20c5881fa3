"""GE's manual on the canvas: its sample graph from the palette, and its edit of a parsed one."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests import reference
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

"""Exports that check themselves, imported graphs as code, and `diff`."""

import json
import runpy

import numpy as np
import onnx
import pytest

import cellcraft as cc
from cellcraft.formats.mindir import primitives
from cellcraft.formats.onnx import spelling
from cellcraft.formats.onnx.messages import OnnxCall
from tests import reference
from tests.designer import designs, every_node
from tests.designer.codegen.test_every_node import IMPORTS, RUN_ALL
from tests.designer.files import models

AS_CODE = (
    "mnist_8",
    "super_resolution_10",
    "yunet",
    "silero_vad_flat",
    "ultraface_rfb320",
    "magika",
)


def chain():
    dense = [("Dense", {"name": name, "out_channels": 4}) for name in ("first", "second")]
    return designs.chain(dense[0], ("Tanh", {"name": "curve"}), dense[1], shape=("N", 3))


@pytest.mark.parametrize("inputs", [None, {"x": np.full((2, 3), 0.01)}], ids=["seeded", "small"])
@pytest.mark.parametrize("suffix", ["onnx", "mindir"])
def test_a_mismatch_names_the_first_node_and_leaves_the_earlier_file(
    suffix, inputs, tmp_path, monkeypatch
):
    monkeypatch.setitem(primitives.PRIMITIVES, "Tanh", primitives.PRIMITIVES["Cos"])
    monkeypatch.setattr(
        spelling, "OnnxCall", lambda kind, *rest: OnnxCall(kind.replace("Tanh", "Cos"), *rest)
    )
    (path := tmp_path / f"net.{suffix}").write_bytes(b"earlier")
    with pytest.raises(cc.CellcraftError, match=r"first node that differs is curve \(Tanh\)"):
        chain().export(path, inputs=inputs)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"earlier")]


def test_onnxruntime_catches_what_our_own_rules_get_wrong(tmp_path, monkeypatch):
    model = models.parse(
        "g (float[N, 3] x) => (float[N, 3] y) { a = Neg(x) [odd] b = Asinh(a) y = Neg(b) }"
    )
    monkeypatch.setattr("cellcraft_kernel.operators.trigonometry.Asinh.function", np.sin)
    with pytest.raises(cc.CellcraftError, match=r"in onnxruntime.*differs is odd \(onnx.Asinh\)"):
        cc.Design.open(model.SerializeToString()).export(tmp_path / "net.onnx")


def test_a_design_that_random_inputs_do_not_suit_is_written_unchecked(tmp_path):
    model = models.parse("""g (int64[N] x) => (float[N] y) <float[2] w = {1, 2}, int64 k = {7}> {
        i = Sub(x, k)  y = Gather(w, i) }""")
    design = cc.Design.open(model.SerializeToString())
    assert "random inputs do not suit it" in design.export(tmp_path / "net.onnx").unchecked_because
    onnx.checker.check_model(tmp_path / "net.onnx")
    assert design.export(tmp_path / "net.onnx", inputs={"x": [7, 8]}).largest_difference == 0


def test_an_obstacle_is_known_before_anything_is_written(tmp_path):
    design = designs.chain(("TopK", {"name": "best", "k": 2}))
    problems = design.export_problems()
    assert [name for name, problem in problems.items() if problem] == [".mindir", ".ms"]
    assert problems[".mindir"].node_id == design.node("best").id
    with pytest.raises(cc.CellcraftError, match=r"best \(TopK\).*MindIR"):
        design.export(tmp_path / "net.mindir")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_every_template_goes_to_mindir_with_any_batch(name, tmp_path):
    design = designs.randomise(designs.small(name))
    assert not any(design.export_problems().values())
    design.export(tmp_path / "net.mindir")
    again = cc.Design.open(tmp_path / "net.mindir")
    only_for_training = {key for key in design.parameters if key.startswith("log_variance.")}
    assert again.parameters.keys() == design.parameters.keys() - only_for_training
    for batch, length in ((1, 9), (7, 1)):
        inputs = designs.examples(design, batch, length=length)
        designs.assert_same_outputs(*[designs.outputs(d.cell, inputs) for d in (again, design)])


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("net.ms", {"opset": 17}, "opset is for a .onnx"),
        ("net.onnx", {"opset": 99}, "opset"),
        ("net.onnx", {"key": models.KEY}, "key is for a .mindir"),
        ("net.mindir", {"key": b"short"}, "16, 24 or 32"),
        ("net.mindir", {"inputs": {"y": 1}}, "an array for each"),
        ("missing/net.onnx", {}, "Cannot write"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(name, options, words, tmp_path):
    with pytest.raises(cc.CellcraftError, match=words):
        chain().export(tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", AS_CODE)
def test_an_imported_model_as_code(name, tmp_path):
    design, (inputs, expected) = cc.Design.open(models.path_of(name)), models.recorded(name)
    design.export(tmp_path / "net.py")
    net = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    got = designs.outputs(net, [inputs[key] for key in design.inputs])
    designs.assert_same_outputs(got, [expected[key] for key in design.outputs], 1e-4)


def test_the_code_of_an_imported_model_has_layers_that_the_canvas_can_point_at():
    design = cc.Design.open(models.path_of("mnist_8"))
    code = design.to_code("torch")
    line = code.split("\n")[code.lines[design.node("Convolution28").id][0]]
    assert line.strip().startswith("self.Convolution28 = nn.Conv2d(1, 8, 5, padding=2")


def test_every_node_type_comes_back_from_onnx_as_code(tmp_path):
    for name, (design, inputs, expected) in every_node.cases().items():
        design.export(tmp_path / "net.onnx")
        cc.Design.open(tmp_path / "net.onnx").export(tmp_path / "net.py")
        got = designs.outputs(runpy.run_path(str(tmp_path / "net.py"))["load"](), inputs)
        for mine, theirs in zip(got, expected, strict=True):
            np.testing.assert_allclose(
                np.float64(mine), np.float64(theirs), 1e-4, 1e-4, err_msg=name
            )


@pytest.mark.slow
def test_a_network_that_magnifies_rounding_is_written_and_says_so(tmp_path):
    reference.require_torch()
    design = cc.Design.open(models.path_of("magika"))
    report = design.export(tmp_path / "net.py", "torch")
    assert "magnifies rounding" in report.unchecked_because
    real = design.export(tmp_path / "net.py", "torch", inputs=models.recorded("magika")[0])
    assert (real.checked_with, real.unchecked_because) == ("PyTorch", None)


@pytest.mark.peer
@pytest.mark.parametrize("peer", ["torch", "mindspore"])
def test_imported_models_as_code_in_the_peer(peer, tmp_path):
    expected = {}
    for name in AS_CODE:
        design, (inputs, outputs) = cc.Design.open(models.path_of(name)), models.recorded(name)
        design.export(tmp_path / f"case_{name}.py", target=peer)
        np.savez(tmp_path / f"{name}_in.npz", *[inputs[key] for key in design.inputs])
        expected[name] = [outputs[key] for key in design.outputs]
    (tmp_path / "names.json").write_text(json.dumps(AS_CODE))
    reference.run_in_peer(peer, RUN_ALL.format(imports=IMPORTS[peer]), tmp_path)
    assert json.loads((tmp_path / "failures.json").read_text()) == {}
    for name, outputs in expected.items():
        with np.load(tmp_path / f"{name}_out.npz") as got:
            designs.assert_same_outputs(list(got.values()), outputs, 1e-3)


def test_diff_finds_nodes_attributes_weights_and_the_first_differing_result(tmp_path):
    old = chain()
    old.save(tmp_path / "old.design.json")
    new = cc.Design.open(tmp_path / "old.design.json")
    assert not cc.diff(tmp_path / "old.design.json", new)
    new.parameters["second.bias"].set_data(np.full(4, 0.5))
    found = cc.diff(old, new)
    assert [change[:2] for change in found.changes] == [
        ("weight", "second.bias"),
        ("output", "output"),
    ]
    assert (found.first_differing_node, found.largest_difference) == ("second", pytest.approx(0.5))
    new.remove("curve")
    new.set("second", has_bias=False)
    assert str(cc.diff(old, new)).splitlines()[:4] == [
        "curve (Tanh) was removed.",
        "second (Dense): has_bias was True and is False.",
        "second (Dense): x was curve and is first.",
        "The weight second.bias was removed.",
    ]
    assert cc.diff(old, new).first_differing_node == "curve"


def test_diff_of_imported_models_sees_a_held_constant():
    old, new = (cc.Design.open(models.path_of("mnist_8")) for _ in range(2))
    new.set("Times212_reshape0", shape=(-1, 256))
    assert str(cc.diff(old, new)).splitlines() == [
        "Times212_reshape0 (onnx.Reshape): shape was [1, 256] and is [-1, 256].",
        "Their outputs agree to 0.0e+00.",
    ]


def test_without_the_check_a_mismatch_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(primitives.PRIMITIVES, "Tanh", primitives.PRIMITIVES["Cos"])
    report = chain().export(tmp_path / "net.mindir", check=False)
    assert str(report) == "Wrote net.mindir. Not checked: the check was turned off."


def test_an_imported_graph_whose_shapes_do_not_fit_is_written_unchecked(tmp_path):
    design = cc.Design.open(models.path_of("mnist_8"), inputs={"Input3": (2, 1, 28, 28)})
    assert "Times212_reshape0" in design.export(tmp_path / "net.onnx").unchecked_because
    assert not cc.diff(design, tmp_path / "net.onnx")


@pytest.mark.filterwarnings("ignore:The network runs eagerly")
@pytest.mark.parametrize("shape", ["", "n = NonZero(x)"], ids=["traced", "eager"])
def test_random_results_are_not_compared(shape, tmp_path):
    model = models.parse(f"""g (float[N, 30] x) => (float[N, 30] y)
        <float p = {{0.5}}, bool on = {{1}}> {{ {shape}  y = Dropout(x, p, on) }}""")
    if shape:
        model.graph.output.append(onnx.helper.make_tensor_value_info("n", 7, (2, None)))
    report = cc.Design.open(model.SerializeToString()).export(tmp_path / "net.onnx")
    assert report.unchecked_because == "its results are random."


def test_noise_goes_to_onnx(tmp_path):
    design = cc.Design.from_cell(
        every_node.Calling(lambda _, x: cc.ops.rand_like(x)), models.normal(1, 9)
    )
    design.export(tmp_path / "net.onnx")
    (name,) = design.inputs
    (y,) = models.in_onnxruntime(tmp_path / "net.onnx", {name: models.normal(1000, 9)})
    assert (y.mean(), y.var()) == pytest.approx((1 / 2, 1 / 12), abs=0.02)


ROUNDING = """g (float[N, 400] x) => (float[N, 400] y)
    <float s = {0.05}, uint8 z = {128}, float k = {40}> {
    [odd] a = Asinh(x)  [round] q = QuantizeLinear(a, s, z)  d = DequantizeLinear(q, s, z)
    m = Mul(d, k)  y = Sin(m) }"""


def test_a_rounding_that_goes_the_other_way_is_reported_and_a_wrong_node_is_refused(
    tmp_path, monkeypatch
):
    design = cc.Design.open(models.parse(ROUNDING).SerializeToString())
    function = "cellcraft_kernel.operators.trigonometry.Asinh.function"
    monkeypatch.setattr(function, staticmethod(lambda x: np.arcsinh(x) + 5e-4))
    report = design.export(tmp_path / "net.onnx")
    assert report.largest_difference > 0.5
    assert "a rounding at round (onnx.QuantizeLinear)" in report.unchecked_because
    monkeypatch.setattr(function, np.sin)
    with pytest.raises(cc.CellcraftError, match=r"differs is odd \(onnx.Asinh\)"):
        design.export(tmp_path / "net.onnx")


@pytest.mark.peer
def test_reflection_and_integer_tables_in_pytorch(tmp_path):
    model = models.parse("""g (float[N, 1, H, 5] x) => (float[N, 1, ?, 200] y)
        <int64[8] p = {0, 0, 2, 1, 0, 0, 1, 3}> { r = Pad<mode = "reflect">(x, p)
        y = Gather<axis = 3>(r, table) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(200) % 9, "table"))
    cc.Design.open(model.SerializeToString()).export(tmp_path / "net.py", target="torch")
    np.save(tmp_path / "x.npy", x := models.normal(2, 1, 4, 5))
    script = """import numpy as np, runpy, torch
np.save("y.npy", runpy.run_path("net.py")["load"]()(torch.tensor(np.load("x.npy"))).numpy())"""
    reference.run_in_peer("torch", script, tmp_path)
    reference.assert_close(np.load(tmp_path / "y.npy"), models.in_onnxruntime(model, {"x": x})[0])


def test_an_export_tells_how_the_training_data_was_prepared(tmp_path):
    rows = [f"{n},{n % 3},{2 * n},{('cat', 'dog')[n % 2]}" for n in range(40)]
    (tmp_path / "pets.csv").write_text("\n".join(["a,b,c,kind", *rows]))
    data = cc.data.load(tmp_path / "pets.csv", label="kind")
    design = designs.chain(("Dense", {"out_channels": 2}), shape=("N", 3))
    assert design.export(tmp_path / "net.onnx").left_to_you is None
    optimizer = cc.nn.SGD(design.cell.trainable_params())
    cc.Model(design, cc.nn.CrossEntropyLoss(), optimizer).train(1, data.batch(8), progress=False)
    report = str(design.export(tmp_path / "net.onnx"))
    assert "Prepare its inputs as in training" in report
    assert "Its classes are 'cat', 'dog'." in report
    notes = {e.key: json.loads(e.value) for e in onnx.load(tmp_path / "net.onnx").metadata_props}
    assert notes["cellcraft.classes"] == ["cat", "dog"]
    assert notes["cellcraft.preprocess"][0]["names"] == ["a", "b", "c"]

"""The opset of a written ONNX file, and ONNX's checker."""

import numpy as np
import onnx
import pytest

import cellcraft as cc
from tests import reference
from tests.designer import designs, every_node
from tests.designer.files import models, runtimes

WRAPPING = """g (float[N, 3] x) => (float[N, 5] y) <int64[4] p = {0, 1, 0, 1}> {
    [round] y = Pad<mode = "wrap">(x, p) }"""


def opened(text, opset=21):
    return cc.Design.open(models.parse(text, opset).SerializeToString())


def versions(path):
    model = onnx.load(path)
    return model.opset_import[0].version, model.ir_version


@pytest.mark.parametrize(
    ("opset", "expected"), [(None, (17, 8)), (13, (13, 7)), (21, (21, 10))], ids=str
)
def test_layers_get_the_lowest_opset_or_the_one_asked_for(opset, expected, tmp_path):
    design = designs.randomise(designs.small("gpt"))
    report = design.export(tmp_path / "net.onnx", opset=opset)
    assert report.checked_with == "Cellcraft and onnxruntime"
    assert versions(tmp_path / "net.onnx") == expected


def test_a_new_layer_that_the_files_opset_lacks_takes_it_to_the_lowest_that_serves(tmp_path):
    design = opened("g (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }", opset=8)
    design.add("GELU", before="y", approximate=False)
    design.export(tmp_path / "net.onnx")
    assert versions(tmp_path / "net.onnx") == (17, 8)
    assert [each.name for each in onnx.load(tmp_path / "net.onnx").graph.output] == ["y"]


def test_a_new_head_keeps_the_outputs_name(tmp_path):
    design = opened("g (float[N, 2] x) => (float[N, 2] chances) { chances = Softmax(x) }")
    cc.Trainer(design, cc.data.Dataset(models.normal(9, 2), np.arange(9) % 3)).fit_network()
    design.export(tmp_path / "net.onnx")
    (output,) = onnx.load(tmp_path / "net.onnx").graph.output
    assert (output.name, output.type.tensor_type.shape.dim[1].dim_value) == ("chances", 3)


def test_an_imported_operator_is_spelled_out_for_an_older_opset(tmp_path):
    text = "g (float[N, 3] x) => (float[N, 3] y) { a = Gelu(x) y = Mish(a) }"
    opened(text).export(tmp_path / "net.onnx", opset=17)
    assert versions(tmp_path / "net.onnx") == (17, 8)
    inputs = {"x": models.normal(4, 3)}
    sources = tmp_path / "net.onnx", models.parse(text)
    reference.assert_close(*[models.in_onnxruntime(each, inputs)[0] for each in sources])


def test_an_opset_that_cannot_serve_is_refused_with_the_node_and_the_one_that_can(tmp_path):
    with pytest.raises(cc.CellcraftError, match=r"round \(onnx.Pad\).*opset 17.*needs opset 19"):
        opened(WRAPPING).export(tmp_path / "net.onnx", opset=17)
    assert list(tmp_path.iterdir()) == []


def test_what_the_checker_rejects_is_not_written_even_unchecked(tmp_path):
    design = opened("g (int32[N, 3] x) => (int32[N, 3] y) { [root] y = Sqrt(x) }")
    assert design.export_problems()[".onnx"].node == "root"
    with pytest.raises(cc.CellcraftError, match=r"root \(onnx.Sqrt\) is rejected by ONNX's check"):
        design.export(tmp_path / "net.onnx", check=False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.peer
@pytest.mark.parametrize("peer", ["onnxruntime", "onnxruntime-old"])
def test_an_old_onnxruntime_runs_every_template_and_node_type(peer, tmp_path):
    cases = runtimes.templates(batch=3) | every_node.cases()
    # It needs opset 22: before that, ONNX counts a last window that lies in the padding.
    del cases["ceil_mode"]
    runtimes.check_in(peer, cases, 2e-4, tmp_path)

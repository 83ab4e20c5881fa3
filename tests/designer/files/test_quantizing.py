"""`Design.quantize`, against the float32 design and against onnxruntime."""

import gzip

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnxruntime import quantization

import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.devices.cpu.schedule import Schedule
from tests import reference
from tests.designer.files.models import normal, parse
from tests.kernel.cpu.comparison import note_kernels


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def in_onnxruntime(path, inputs):
    """Its results, and the operators that it has made of the file's."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    nodes = onnx.load(options.optimized_model_filepath).graph.node
    return session.run(None, {session.get_inputs()[0].name: inputs})[0], {n.op_type for n in nodes}


@pytest.fixture(scope="module")
def trained():
    cc.set_seed(0)
    design = cc.templates.resnet8(shape=(3, 12, 12), classes=3)
    labels = np.arange(48) % 3
    pictures = normal(48, 3, 12, 12) + np.eye(3, dtype=np.float32)[labels, :, None, None]
    data = cc.data.Dataset(pictures, labels, ["red", "green", "blue"]).normalize()
    optimizer = nn.Adam(design.cell.trainable_params(), 0.01)
    cc.Model(design, nn.CrossEntropyLoss(), optimizer).train(6, data.batch(8))
    return design, data, design.quantize(data)


def test_a_resnet_shrinks_and_onnxruntime_runs_it_on_integers(trained, tmp_path):
    design, data, small = trained
    got, want = (cc.Model(each).predict(data.inputs) for each in (small, design))
    assert 0 < error(got, want) < 0.03
    design.export(tmp_path / "float.onnx", check=False)
    report = small.export(tmp_path / "int8.onnx")
    assert report.checked_with == "Cellcraft and onnxruntime"
    sizes = [(tmp_path / name).stat().st_size for name in ("int8.onnx", "float.onnx")]
    assert sizes[0] < 0.45 * sizes[1]
    theirs, operators = in_onnxruntime(tmp_path / "int8.onnx", data.inputs)
    assert error(got, theirs) < 0.003
    assert {"QLinearConv", "QGemm"} <= operators
    assert not operators & {"Conv", "FusedConv", "Gemm", "BatchNormalization"}


@pytest.mark.parametrize("name", ["small.design.json", "small.cellcraft"])
def test_it_keeps_its_meaning_through_a_file(trained, tmp_path, name):
    design, data, small = trained
    (small.save if name.endswith("json") else small.export)(tmp_path / name)
    reopened = cc.Design.open(tmp_path / name)
    assert (reopened.name, reopened.encoding) == (design.name, design.encoding)
    assert reopened.encoding.classes == ("red", "green", "blue")
    assert (list(reopened.inputs), reopened.outputs) == (list(design.inputs), small.outputs)
    got, want = (cc.Model(each).predict(data.inputs) for each in (reopened, small))
    np.testing.assert_array_equal(got, want)
    assert not reopened.problems
    assert b"QuantizeLinear" in reopened.picture()


def test_raw_rows_are_prepared_as_the_training_data_was():
    frame = pd.DataFrame(normal(60, 2) * [1000, 1] + [5000, 0], columns=["area", "slope"])
    data = cc.data.load(frame.assign(dear=frame.area > 5000), label="dear").normalize()
    design = cc.templates.mlp((2,), 2)
    cc.Trainer(design, data, epochs=1).train()
    want = design.quantize(data).run(data.inputs)["output"]
    for raw in (frame, frame.to_dict("records")):
        assert error(design.quantize(raw).run(data.inputs)["output"], want) < 1e-3
    with pytest.raises(cc.CellcraftError, match="A Dataset is prepared already"):
        cc.Model(design).predict_labels(data)


def test_a_decoder_with_its_embedding(tmp_path):
    cc.set_seed(0)
    design = cc.templates.gpt(vocabulary=1100, context=8, width=32, layers=1, heads=2)
    tokens = np.random.default_rng(0).integers(1100, size=(20, 8), dtype=np.int32)
    small = design.quantize(tokens)
    assert all(p.size < 2048 for p in small.parameters.values() if p.dtype == cc.float32)
    got, want = (cc.Model(each).predict(tokens[:3, :5]) for each in (small, design))
    assert error(got, want) < 0.05
    small.export(tmp_path / "int8.onnx", check=False)
    assert error(got, in_onnxruntime(tmp_path / "int8.onnx", tokens[:3, :5])[0]) < 0.02


def test_an_old_import_with_a_fixed_batch():
    design = cc.Design.open(reference.path("models", "onnx", "mnist_8.onnx"))
    content = reference.path("data", "mnist", "t10k-images-idx3-ubyte.gz").read_bytes()
    digits = np.frombuffer(gzip.decompress(content), np.uint8, 9 * 784, 16)
    digits = digits.reshape(9, 1, 28, 28).astype(np.float32)
    got, want = (cc.Model(each).predict(digits[:1]) for each in (design.quantize(digits), design))
    assert 0 < error(got, want) < 0.05


def dense(weights):
    model = parse("g (float[N, 40] x) => (float[N, 3] y) { y = Gemm(x, w, b) }", 17)
    arrays = {"w": weights, "b": np.float32([1, -2, 300])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in arrays.items())
    return cc.Design.open(model.SerializeToString())


def test_dead_channels_keep_their_bias_and_outliers_their_floats():
    design, x = dense(normal(40, 3) * np.float32([1, 0, 1e-12])), normal(200, 40)
    np.testing.assert_allclose(design.quantize(x).run(x)["y"][:, 1:], [[-2, 300]] * 200, 1e-5)
    x[0, 0] = 1e4
    got, want = (each.run(x)["y"][1:, 0] for each in (design.quantize(x), design))
    assert error(got, want) < 0.02


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (None, "needs samples"),
        (np.zeros((0, 40)), "needs samples"),
        ({"z": np.zeros((2, 40))}, r"each of its inputs \(x\)"),
        (np.zeros((2, 41)), "41"),
        (np.full((2, 40), np.nan), "not finite"),
        ("forty", "array of numbers"),
    ],
)
def test_bad_samples_are_refused(samples, message):
    with pytest.raises(cc.CellcraftError, match=message):
        dense(normal(40, 3)).quantize(samples)


def test_it_is_not_quantized_twice():
    with pytest.raises(cc.CellcraftError, match="nothing to quantize"):
        dense(normal(40, 3)).quantize(normal(9, 40)).quantize(normal(9, 40))


@pytest.mark.parametrize("weights", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
def test_dynamic_quantization_runs_on_the_integer_kernels(tmp_path, monkeypatch, weights):
    model = parse(
        """g (float[N, 3, 6, 100] x) => (float[N, 4, 300] y) <int64[3] s = {0, 4, -1}> {
        c = Conv<pads = [1, 1, 1, 1]>(x, filters)  r = Reshape(c, s)
        m = MatMul(r, matrix)  y = Add(m, bias) }""",
        17,
    )
    for name, shape in {"filters": (4, 3, 3, 3), "matrix": (600, 300), "bias": (300,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), name))
    quantization.quantize_dynamic(model, tmp_path / "int8.onnx", weight_type=weights)
    kernels, x = note_kernels(monkeypatch), normal(2, 3, 6, 100) + 1
    monkeypatch.setattr(Schedule, "add_numpy_call", refuse)
    got = cc.Design.open(tmp_path / "int8.onnx").run(x)["y"]
    assert error(got, in_onnxruntime(tmp_path / "int8.onnx", x)[0]) < 1e-3
    assert "product" not in kernels


def refuse(schedule, call, add=Schedule.add_numpy_call):
    """Lets NumPy do only what is done once."""
    assert all(access.view.buffer.is_fixed for access in call.accesses), call.node.operator
    add(schedule, call)

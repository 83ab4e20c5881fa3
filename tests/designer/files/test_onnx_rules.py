"""Operators as exporters and quantizers write them, which ONNX's node tests do not cover."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import cellcraft as cc
from cellcraft.formats.onnx.rules import RULES
from tests import reference
from tests.designer.files.models import in_onnxruntime, normal, parse

SAMPLING = """g (float[N, 3, H, W] x) => (float[N, 3, ?, ?] y)
    <float[1, 2, 3] w = {{0.9, 0.4, 0.13, -0.3, 1.2, 0.21}}> {{
    size = Shape(x)  n = Shape<end = 1>(x)  one = Constant<value_ints = [1, 1]>()
    copies = Concat<axis = 0>(n, one)  theta = Expand(w, copies)
    grid = AffineGrid<align_corners = {0}>(theta, size)
    y = GridSample<align_corners = {0}, mode = "{1}", padding_mode = "{2}">(x, grid) }}"""
TRAINED = {
    "sampling": (SAMPLING.format(0, "linear", "zeros"), (2, 3, 5, 4)),
    "sampling_to_the_border": (SAMPLING.format(1, "linear", "border"), (1, 3, 5, 4)),
    "spectrum_as_pytorch_writes_it": (
        """g (float[N, T] x) => (float[N, ?, 4, 2] y)
        <float[1] w = {2}, int64 step = {3}, float[6] window = {0.1, 0.5, 1, 1, 0.4, 0.2}> {
        s = Mul(x, w)  y = STFT(s, step, window) }""",
        (2, 20),
    ),
    "spectrum_of_complex_numbers": (
        """g (float[N, T, 2] x) => (float[N, ?, 5, 2] y)
        <float[2] w = {2, -1}, int64 step = {2}, int64 length = {5}> {
        s = Mul(x, w)  y = STFT<onesided = 0>(s, step, , length) }""",
        (1, 12, 2),
    ),
}


@pytest.mark.parametrize("name", TRAINED)
def test_an_operator_has_the_values_and_slopes_of_onnxruntime(name, tmp_path):
    model, x = parse(TRAINED[name][0]), normal(*TRAINED[name][1])
    design, (expected,) = cc.Design.open(model.SerializeToString()), in_onnxruntime(model, {"x": x})
    assert not any("slow" in node.caption for node in design.nodes)
    reference.assert_close(design.run(x)["y"], expected)
    assert design.export(tmp_path / "net.onnx").checked_with == "Cellcraft and onnxruntime"

    (weight,), shares = design.cell.trainable_params(), normal(*expected.shape, seed=1)
    (gradient,) = cc.grad(lambda x: (design.cell(x) * shares).sum(), None, [weight])(cc.Tensor(x))
    step, totals = normal(*weight.shape, seed=2), []
    for sign in (1, -1):
        moved = weight.asnumpy() + sign * 5e-4 * step
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(moved, "w"))
        totals.append((np.float64(in_onnxruntime(model, {"x": x})[0]) * shares).sum())
    slope = (totals[0] - totals[1]) / 1e-3
    assert (gradient.asnumpy() * step).sum() == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_keeps_its_old_words_in_an_old_opset(mode, tmp_path):
    model = parse(
        f"""g (float[1, 2, 4, 4] x, float[1, 3, 3, 2] grid) => (float[1, 2, 3, 3] y) {{
        y = GridSample<mode = "{mode}">(x, grid) }}""",
        16,
    )
    report = cc.Design.open(model.SerializeToString()).export(tmp_path / "net.onnx")
    assert report.checked_with == "Cellcraft and onnxruntime"
    written = onnx.load(tmp_path / "net.onnx")
    assert written.opset_import == model.opset_import
    assert written.graph.node[0].attribute == model.graph.node[0].attribute


class OneBatch(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


def test_what_onnxruntimes_quantizer_writes_runs_and_is_written_back(tmp_path):
    model = parse(
        """g (float[N, 2, 8, 8] x) => (float[N, 8, 1, 1] m, float[N, 5] y) {
        c = Conv(x, kernel)  a = Sigmoid(c)  b = LeakyRelu<alpha = 0.2>(c)  s = Add(a, b)
        t = Mul(a, b)  j = Concat<axis = 1>(s, t)
        p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(j)  m = GlobalAveragePool(p)
        f = Flatten(m)  d = Gemm<transB = 1>(f, matrix, bias)  y = Softmax(d) }""",
        17,
    )
    for name, shape in {"kernel": (4, 2, 3, 3), "matrix": (5, 8), "bias": (5,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape) / 4, name))
    inputs, path = {"x": normal(6, 2, 8, 8)}, tmp_path / "small.onnx"
    quantization.quantize_static(
        model, path, OneBatch(inputs), quantization.QuantFormat.QOperator, per_channel=True,
        activation_type=quantization.QuantType.QUInt8, weight_type=quantization.QuantType.QUInt8,
    )  # fmt: skip
    foreign = {f"{n.domain}.{n.op_type}" for n in onnx.load(path).graph.node if n.domain}
    assert foreign == {name for name in RULES if "." in name}
    design = cc.Design.open(path)
    for got, want in zip(design.run(inputs).values(), in_onnxruntime(path, inputs), strict=True):
        np.testing.assert_allclose(got, want, atol=0.01)
    assert design.export(tmp_path / "net.onnx").checked_with == "Cellcraft and onnxruntime"


def test_the_largest_8_bit_products_pass_the_check_on_any_processor(tmp_path):
    model = parse(
        """g (uint8[1, 4] x) => (int32[1, 1] y) <int8[4, 1] w = {127, 127, 127, 127}> {
        y = MatMulInteger(x, w) }"""
    )
    design, x = cc.Design.open(model.SerializeToString()), np.full((1, 4), 255, np.uint8)
    assert design.run(x)["y"].item() == 4 * 255 * 127
    report = design.export(tmp_path / "net.onnx", inputs={"x": x})
    assert (report.checked_with, report.largest_difference) == ("Cellcraft and onnxruntime", 0)

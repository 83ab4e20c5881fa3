"""Matrix products, convolution, pooling, normalisation, dropout, recurrence and cross-entropy."""

import numpy as np
import onnx
import onnxruntime
import pytest

from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.errors import InvalidIndexError, ShapeError
from cellcraft_kernel.graph import OPSET, Builder, TensorDesc, constant
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.dropout import Dropout
from cellcraft_kernel.operators.losses import SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.normalization import BatchNormalization, LayerNormalization
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.recurrent import GRU, LSTM, Recurrence

IMAGE = (2, 4, 7, 6)
LENGTHS = np.int32([4, 2])
CASES = [
    (Gemm(transB=True), [(3, 4), (5, 4), (5,)]),
    (Gemm(0.5, 2.0, transA=True), [(4, 3), (4, 5), (3, 1)]),
    (Gemm(transA=True, transB=True), [(4, 3), (5, 4)]),
    (MatMul(), [(2, 1, 3, 4), (5, 4, 2)]),
    (MatMul(), [(2, 3, 4), (4, 2)]),
    (MatMul(), [(4,), (3, 4, 2)]),
    (MatMul(), [(2, 3, 4), (4,)]),
    (Conv((2, 1), (0, 1, 2, 3), (1, 2), 2), [IMAGE, (6, 2, 3, 2), (6,)]),
    (Conv((3,), (1, 0), (1,)), [(2, 3, 9), (4, 3, 2)]),
    (Conv((1, 2, 1), (1, 0, 0, 0, 1, 1), (1, 1, 1)), [(1, 2, 3, 4, 3), (2, 2, 2, 2, 2)]),
    (ConvTranspose((2, 3), (1, 0, 0, 1), (2, 1), 2, (1, 2)), [IMAGE, (4, 3, 3, 2), (6,)]),
    (MaxPool((2, 2), (2, 2), (1, 1, 1, 1), ceil_mode=True), [(1, 2, 5, 5)]),
    (MaxPool((3, 2), (2, 3), (0, 1, 1, 0), (1, 2), True), [IMAGE]),
    (AveragePool((3, 3), (2, 2), (1, 0, 1, 1)), [IMAGE]),
    (AveragePool((3, 3), (2, 2), (1, 1, 1, 1), ceil_mode=True, count_include_pad=True), [IMAGE]),
    (BatchNormalization(0.01), [IMAGE, (4,), (4,), (4,), np.float64([1, 2, 0.5, 3])]),
    (LayerNormalization(1), [(2, 3, 4), (3, 4), (3, 4)]),
    (LSTM(3), [(4, 2, 5), (1, 12, 5), (1, 12, 3), (1, 24), (1, 2, 3), (1, 2, 3)]),
    (
        LSTM(3, "bidirectional"),
        [(4, 2, 5), (2, 12, 5), (2, 12, 3), (2, 24), (2, 2, 3), (2, 2, 3), LENGTHS],
    ),
    (GRU(3, "bidirectional"), [(4, 2, 5), (2, 9, 5), (2, 9, 3), (2, 18), (2, 2, 3), LENGTHS]),
    (SoftmaxCrossEntropyLoss(ignore_index=1), [(3, 4), np.int64([0, 1, 3])]),
    (SoftmaxCrossEntropyLoss(reduction="none"), [(2, 3, 2), np.int64([[0, 1], [2, 2]])]),
]
every_case = pytest.mark.parametrize(("operator", "inputs"), CASES, ids=[c[0].name for c in CASES])


def draw(inputs, dtype):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=i) if isinstance(i, tuple) else i for i in inputs]
    return [a.astype(dtype) if a.dtype.kind == "f" else a for a in arrays]


@every_case
def test_values_are_those_of_onnxruntime(operator, inputs):
    arrays = draw(inputs, np.float32)
    outputs = operator.all_outputs(*map(constant, arrays))
    feeds = {f"in{index}": array for index, array in enumerate(arrays)}
    names = list(feeds)
    if isinstance(operator, Recurrence):
        names.insert(4, names.pop() if arrays[-1] is LENGTHS else "")
    results = [f"out{index}" for index in range(len(outputs))]
    attributes = {k: v for k, v in operator.attributes.items() if v not in (None, ())}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator.name, names, results, **attributes)],
        "case",
        [],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in feeds.items()],
    )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    for got, want in zip(outputs, expected, strict=True):
        assert got.shape == got.array.shape == want.shape
        np.testing.assert_allclose(got.array, want, atol=2e-5)


@every_case
def test_gradients_are_the_slopes_along_random_directions(operator, inputs):
    arrays, random = draw(inputs, np.float64), np.random.default_rng(1)
    values = [constant(array) for array in arrays]
    with Builder(execute=True) as tape:
        outputs = operator.all_outputs(*values)
    outputs = outputs[:1] if isinstance(operator, LayerNormalization) else outputs
    seeds = {output: constant(random.normal(size=output.shape)) for output in outputs}

    def total(moved, shift):
        shifted = [constant(v.array + shift) if v is moved else v for v in values]
        pairs = zip(operator.all_outputs(*shifted), seeds.values(), strict=False)
        return sum((output.array * seed.array).sum() for output, seed in pairs)

    floats = [value for value in values if value.dtype.kind == "f"]
    for value, gradient in zip(floats, gradients(tape.graph.nodes, seeds, floats), strict=True):
        shift = 1e-6 * random.normal(size=value.shape)
        slope = (total(value, shift) - total(value, -shift)) / 2
        assert gradient.array.shape == value.shape
        assert (gradient.array * shift).sum() == pytest.approx(slope, rel=1e-5)


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    pool = MaxPool((2, 2), (2, 2), (1, 1, 1, 1), ceil_mode=True)
    assert pool.infer(TensorDesc(("N", 1, 5, 5))) == TensorDesc(("N", 1, 3, 3))


def test_a_kernel_larger_than_the_image_is_refused():
    with pytest.raises(ShapeError, match="5×5 window, which does not fit in its 4×4 input"):
        Conv((1, 1), (0,) * 4, (1, 1)).infer(TensorDesc((1, 1, 4, 4)), TensorDesc((1, 1, 5, 5)))


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_is_named(label):
    with pytest.raises(InvalidIndexError, match=f"label {label}, but the network has 3 outputs"):
        SoftmaxCrossEntropyLoss()(constant(np.zeros((1, 3))), constant([label]))


def test_dropout_masks_are_repeatable_and_independent():
    def mask(seed, step, stream):
        return Dropout(0.25, stream).compute(np.ones(100_000), np.int64([seed, step]))

    first = mask(1, 2, 3)
    assert np.array_equal(first, mask(1, 2, 3))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.005)
    for other in mask(2, 2, 3), mask(1, 3, 3), mask(1, 2, 4), np.roll(first, 1):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.015

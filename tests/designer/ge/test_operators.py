"""What GE's prototypes say, in NumPy, where the cases from TensorFlow and Caffe do not reach."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import cellcraft as cc
from cellcraft import ge
from cellcraft.ge import op
from tests import reference
from tests.designer.ge.round_trips import through_every_file

random = np.random.default_rng(0)
X = random.normal(size=(2, 4, 5, 6)).astype("f4")
ROWS, ROW = X[:, 0, 0], X[0, 1, 0]
PICKS = random.integers(0, 6, (2, 3))


def graph_of(kind, x, **given):
    """The operator, with the array `x` as the graph's input at its first port."""
    start, make = op.Data("in", shape=x.shape, dtype=x.dtype), getattr(op, kind)
    port = make.node_type.ports[0]
    made = make("y", **{port.name: [start, start] if port.many else start}, **given)
    return ge.Graph().set_inputs(start).set_outputs([(made, 0)])


def run(kind, x, **given):
    return graph_of(kind, x, **given).run(x)["y"]


def windows(x, size, stride, pads, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), pads[:2], pads[2:]], constant_values=fill)
    return sliding_window_view(padded, size, (2, 3))[:, :, :: stride[0], :: stride[1]]


def convolved(x, filter, stride=(1, 1), pads=(0, 0, 0, 0)):
    wide = "f8" if x.dtype.kind == "f" else "i8"
    seen = windows(x.astype(wide), filter.shape[2:], stride, pads)
    return np.einsum("nchwij,ocij->nohw", seen, filter.astype(wide))


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-7)


POOL = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 3], "pads": [1, 0, 0, 1]}
SEEN = windows(X, (3, 2), (2, 3), (1, 0, 0, 1), np.nan)
ONES = np.ones(6, "f4")
# The operator, its first input, its other inputs and attributes, and its result.
CASES = [
    ("Acosh", 1 + X**2, {}, np.arccosh(1 + X**2)),
    ("Gelu", X, {}, X / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3)))),
    ("HardSwish", X, {}, X * (X + 3).clip(0, 6) / 6),
    ("Elu", X, {"alpha": 2, "scale": 3, "input_scale": 4},
     np.where(X > 0, 3 * X, 6 * np.expm1(4 * X))),
    ("LogicalAnd", X > 0, {"x2": ROW > 0}, (X > 0) & (ROW > 0)),
    ("Rank", X, {}, 4),
    ("MaxPoolV3", X, POOL, np.nanmax(SEEN, (4, 5))),
    ("MaxPoolV3", X, {**POOL, "global_pooling": True}, X.max((2, 3), keepdims=True)),
    ("AvgPoolV2", X, POOL, np.nanmean(SEEN, (4, 5))),
    ("AvgPoolV2", X, {**POOL, "exclusive": False}, np.nansum(SEEN, (4, 5)) / 6),
    ("AvgPoolV2", X, {**POOL, "divisor_override": 5}, np.nansum(SEEN, (4, 5)) / 5),
    ("Pooling", X, {"window": [2, 2], "stride": [2, 2], "ceil_mode": 1},
     windows(X, (2, 2), (2, 2), (0, 0, 0, 0)).max((4, 5))),
    ("GlobalAveragePool", X, {}, X.mean((2, 3), keepdims=True)),
    ("MatMulV2", ROWS, {"x2": ROWS, "bias": ROW, "transpose_x1": True}, ROWS.T @ ROWS + ROW),
    ("LayerNorm", X, {"gamma": ROW, "beta": ONES, "begin_norm_axis": 2, "begin_params_axis": -1},
     normalised(X, (2, 3)) * ROW + 1),
    ("SoftmaxV2", X, {"axes": [1, 3]}, np.exp(X) / np.exp(X).sum((1, 3), keepdims=True)),
    ("ConcatV2D", X, {"concat_dim": -1}, np.concatenate([X, X], -1)),
    ("Flatten", X, {"axis": 2}, X.reshape(8, 30)),
    ("Unsqueeze", ROWS, {"axes": [0, -1]}, ROWS[None, :, :, None]),
    ("TransposeD", X, {"perm": [3, 0, 2, 1]}, X.transpose(3, 0, 2, 1)),
    ("GatherElements", ROWS, {"index": PICKS, "dim": 1}, np.take_along_axis(ROWS, PICKS, 1)),
    ("PadV3", ROWS, {"paddings": [1, 0, 0, 2], "mode": "edge", "paddings_contiguous": False},
     np.pad(ROWS, [(1, 0), (0, 2)], "edge")),
    ("DepthToSpace", X, {"block_size": 2, "mode": "CRD", "data_format": "NCHW"},
     X.reshape(2, 1, 2, 2, 5, 6).transpose(0, 1, 4, 2, 5, 3).reshape(2, 1, 10, 12)),
    ("Cast", X * 9, {"dst_type": 3}, (X * 9).astype("i4")),
    ("ReduceMean", X, {"axes": np.zeros(0, "i4")}, X),
    ("ReduceMeanD", X, {"axes": []}, X.mean()),
    ("ReduceSumD", X, {"axes": [0, -1], "keep_dims": True}, X.sum((0, 3), keepdims=True)),
    ("ReduceMaxD", X, {"axes": [1]}, X.max(1)),
    ("ReduceMinD", X, {"axes": [1]}, X.min(1)),
    ("ReduceProdD", X, {"axes": [1]}, X.prod(1)),
    ("ReduceAllD", X > -1, {"axes": [1]}, (X > -1).all(1)),
    ("ReduceAnyD", X > 1, {"axes": [1]}, (X > 1).any(1)),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "x", "given", "expected"), CASES, ids=[c[0] for c in CASES])
def test_an_operator_follows_its_prototype(kind, x, given, expected):
    graph = graph_of(kind, x, **given)
    assert graph.outputs["y"].shape == np.shape(expected)
    reference.assert_close(graph.run(x)["y"].astype("f8"), np.asarray(expected, "f8"))


def test_concat_takes_its_axis_first():
    x = op.Data("x", shape=ROWS.shape)
    graph = ge.Graph().set_inputs(x).set_outputs(op.Concat("y", concat_dim=1, x=[x, op.Neg(x=x)]))
    np.testing.assert_array_equal(graph.run(ROWS)["y"], np.hstack([ROWS, -ROWS]))


def test_every_operator_has_a_case():
    samples = Path(__file__).parent / "samples"
    graphs = (
        ge.parse_caffe(samples / "caffe.caffemodel"),
        ge.parse_tensorflow(samples / "tensorflow.pb"),
    )
    recorded = {node.type for graph in graphs for node in graph.get_all_nodes()}
    in_test_caffe = {"Normalize", "Permute", "ShuffleChannel", "Swish"}
    here = {"AscendQuant", "AscendDequant", "Concat", *(case[0] for case in CASES)}
    assert set(dir(op)) - recorded - in_test_caffe - here == {"Constant"}  # Another name for Const.


def test_every_operator_can_be_added_with_its_starting_values():
    for name in set(dir(op)) - {"Data", "Constant"}:
        design = cc.Design()
        design.add(f"ge.{name}")
        assert not any("needs a value" in problem.message for problem in design.problems), name


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("format", "filter_format"), [("NCHW", "NCHW"), ("NCHW", "HWCN"), ("NHWC", "HWCN")]
)
def test_a_convolutions_layout_comes_from_its_descriptors(format, filter_format, dtype):
    def laid_out(array, letters):
        return array.transpose(["NCHW".index(letter) for letter in letters])

    x, filter = X.astype(dtype), random.normal(size=(7, 4, 3, 2)).astype(dtype)
    given, weights = laid_out(x, format), laid_out(filter, filter_format)
    start = op.Data("x", ge.TensorDesc(given.shape, format, dtype))
    conv = op.Conv2D("y", x=op.Identity(x=start), pads=[2, 0, 1, 3])
    conv.set_input_filter(ge.Tensor(ge.TensorDesc(weights.shape, filter_format, dtype), weights))
    conv.set_attr_strides([{"H": 2, "W": 3}.get(letter, 1) for letter in format])
    found = ge.Graph().set_inputs(start).set_outputs(conv).run(given)["y"]
    expected = laid_out(convolved(x, filter, (2, 3), (2, 0, 1, 3)), format)
    assert found.dtype == dtype
    reference.assert_close(found, expected, 1e-3 if dtype == "float16" else 1e-5)


HALVES = np.array([-300, -2.5, -1.5, -0.75, 0.5, 1.5, 2.5, 126.6, 300], "f4")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [-128, -2, -2, -1, 0, 2, 2, 127, 127]),
        ({"round_mode": "Floor"}, [-128, -3, -2, -1, 0, 1, 2, 126, 127]),
        ({"round_mode": "Ceil"}, [-128, -2, -1, 0, 1, 2, 3, 127, 127]),
        ({"round_mode": "Trunc"}, [-128, -2, -1, 0, 0, 1, 2, 126, 127]),
        ({"scale": 4, "offset": -3}, [-128, -13, -9, -6, -1, 3, 7, 127, 127]),
        ({"scale": 2, "offset": -3, "sqrt_mode": True}, [-128, -13, -9, -6, -1, 3, 7, 127, 127]),
    ],
)
def test_quantising_multiplies_rounds_and_saturates(given, expected):
    found = run("AscendQuant", HALVES, **{"scale": 1, "offset": 0, **given})
    np.testing.assert_array_equal(found, np.array(expected, "i1"), strict=True)


@pytest.mark.parametrize(("channels", "size"), [(3, 2), (1024, 1), (64, 3), (2500, 2)])
def test_int8_products_are_exact_in_int32(channels, size, tmp_path):
    # With values of one sign, the longest sums are far beyond what a float32 holds exactly.
    x = random.integers(-128, -100, (2, channels, 8, 8), "i1")
    filter = random.integers(-128, -100, (16, channels, size, size), "i1")
    bias = random.integers(-9, 9, 16, "i4")
    geometry = {"strides": [1, 1, 1, 1], "pads": [1, 0, 0, 1], "data_format": "NCHW"}
    expected = convolved(x, filter, pads=(1, 0, 0, 1)) + bias[:, None, None]
    graph = graph_of("Conv2D", x, filter=filter, bias=bias, **geometry)
    for design in through_every_file(graph, tmp_path):
        np.testing.assert_array_equal(design.run(x)["y"], expected.astype("i4"), strict=True)
    exported = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"in": x})[0]
    np.testing.assert_array_equal(exported, expected)
    rows, columns = x.reshape(2, -1), x.reshape(-1, 2)
    product = run("MatMulV2", rows, x2=columns)
    np.testing.assert_array_equal(product, rows.astype("i4") @ columns.astype("i4"), strict=True)


SUMS = random.integers(-(10**5), 10**5, (2, 3, 4, 5), "i4")
SCALES = np.array([0.25, -1e-3, 1], "f4")
BITS = SCALES.view("u4").astype("u8")
SCALED = SUMS * SCALES[:, None, None].astype("f8")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"deq_scale": BITS}, SCALED),
        ({"deq_scale": np.array([0x3F800000], "u8")}, SUMS),
        ({"deq_scale": np.array([1], "u8")}, 0 * SUMS),
        ({"deq_scale": np.array([0.5], "f2"), "sqrt_mode": True}, SUMS / 4),
        ({"deq_scale": BITS, "relu_flag": True}, np.maximum(SCALED, 0)),
    ],
)
def test_dequantising_reads_a_uint64_as_a_floats_bits(given, expected):
    np.testing.assert_allclose(run("AscendDequant", SUMS, **given), expected, 1e-6, 1e-30)


def test_a_scale_may_come_at_run_time_and_the_result_may_be_float16():
    x, scale = op.Data("x", shape=SUMS.shape, dtype="int32"), op.Data("s", shape=[3], dtype="u8")
    y = op.AscendDequant("y", x=x, deq_scale=scale, dtype=ge.DT_FLOAT16)
    graph = ge.Graph().set_inputs([x, scale]).set_outputs(y)
    found = graph.run({"x": SUMS // 2, "s": BITS})["y"]
    assert found.dtype == "float16"
    np.testing.assert_allclose(found, SUMS // 2 * SCALES[:, None, None], 1e-3)
    with pytest.raises(cc.CellcraftError, match="high 32 bits"):
        graph.run({"x": SUMS, "s": BITS + np.uint64(1 << 40)})


INT8 = np.ones((1, 1, 1, 1), "i1")
UNIT = {"filter": INT8, "strides": [1, 1, 1, 1], "pads": [0, 0, 0, 0]}


@pytest.mark.parametrize(
    ("kind", "x", "given", "cause"),
    [
        ("AscendDequant", SUMS, {"deq_scale": BITS + np.uint64(1 << 32)}, "high 32 bits"),
        ("AscendDequant", X, {"deq_scale": BITS[:1]}, "turns int32 into"),
        ("AscendQuant", X, {"scale": 1, "offset": 0, "dst_type": 3}, "only 'int8'"),
        ("Conv2D", INT8, {**UNIT, "offset_x": 5}, "offset_x=5"),
        ("Conv2D", INT8, {**UNIT, "offset_w": INT8}, "offset_w"),
        ("Conv2D", INT8, {**UNIT, "strides": [2, 1, 1, 1]}, "N and C must be 1"),
        ("MatMul", INT8[0, 0], {"x2": INT8[0, 0]}, "Use MatMulV2"),
        ("GatherV2", X, {"indices": PICKS, "axis": 3, "batch_dims": 1}, "batch_dims=1"),
        ("FullyConnection", ROWS, {"w": ROWS, "num_output": 3}, "delete this one and add a Dense"),
    ],
)
def test_what_cannot_be_computed_is_a_problem(kind, x, given, cause):
    (problem,) = ge.check_support(graph_of(kind, x, **given))
    assert problem.node == "y" and cause in problem.message

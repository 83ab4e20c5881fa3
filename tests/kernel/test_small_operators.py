"""Element-wise, shape, indexing and reduction operators, against ONNX and finite differences."""

import numpy as np
import onnx
import onnxruntime
import pytest

from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.errors import InvalidIndexError
from cellcraft_kernel.graph import OPERATORS, OPSET, Builder, Operator, TensorDesc, constant, symbol
from cellcraft_kernel.operators import activations, indexing
from cellcraft_kernel.operators.indexing import END
from tests.kernel import test_layer_operators

X, ROW = (3, 4, 5), (4, 1)
POSITIVE = np.random.default_rng(5).uniform(0.5, 2, X)
TRUTHS = np.random.default_rng(6).random(X) > 0.5
WITH_ZEROS = np.float64([[0, 2, 3], [0, 0, 5], [1, 2, 3]])


def case(name, *inputs, **attributes):
    return OPERATORS[name](**attributes), inputs


PLAIN = (
    "Neg Abs Sign Floor Ceil Round Exp Sin Cos Erf Relu Sigmoid Tanh Softplus HardSwish Identity"
)
COMPARISONS = "Equal Less LessOrEqual Greater GreaterOrEqual"
CASES = [
    *[case(name, X) for name in [*PLAIN.split(), "IsNaN", "IsInf"]],
    *[case(name, POSITIVE) for name in ("Log", "Sqrt", "Reciprocal")],
    *[case(name, X, ROW) for name in ["Add", "Sub", "Mul", "Max", "Min", *COMPARISONS.split()]],
    *[case(name, TRUTHS, TRUTHS[0]) for name in ("And", "Or", "Xor")],
    *[case(name, X) for name in ("Atan", "Sinh", "Cosh", "Asinh")],
    *[case(name, POSITIVE - 1.25) for name in ("Tan", "Asin", "Acos", "Atanh")],
    case("Acosh", POSITIVE + 1),
    *[case(f"Bitwise{kind}", np.int32([12, -7]), np.int32([10])) for kind in ("And", "Or", "Xor")],
    case("BitShift", np.uint8([200, 3]), np.uint8([2]), direction="LEFT"),
    case("ScatterND", X, np.int64([[0, 3], [2, -1]]), (2, 5)),
    case("ScatterElements", (2, 3), np.int64([[0, 0], [-1, 1]]), (2, 2), axis=1, reduction="add"),
    case("Not", TRUTHS),
    case("Div", ROW, POSITIVE),
    case("Div", np.int32([7, -7, 7]), np.int32([2, 2, -2])),
    case("Mod", X, POSITIVE, fmod=True),
    case("Mod", np.int32([7, -7, 7]), np.int32([3, 3, -3])),
    case("Pow", POSITIVE, ROW),
    case("Where", TRUTHS, X, ROW),
    case("Cast", X, to="float64"),
    case("Clip", X, min=-0.5, max=1.0),
    case("LeakyRelu", X, alpha=0.3),
    case("PRelu", X, ROW),
    case("Elu", X, alpha=0.7),
    case("HardSigmoid", X, alpha=0.4, beta=0.6),
    *[case("Gelu", X, approximate=curve) for curve in ("none", "tanh")],
    *[case(name, X, axis=1) for name in ("Softmax", "LogSoftmax", "ArgMax", "ArgMin")],
    *[case(f"Reduce{kind}", X, axes=(0, 2), keepdims=False) for kind in ("Sum", "Mean", "Max")],
    case("ReduceMin", X, axes=(1,)),
    case("ReduceProd", WITH_ZEROS, axes=(1,)),
    case("CumSum", X, axis=1, reverse=True),
    *[case("TopK", X, k=2, axis=1, largest=largest) for largest in (True, False)],
    case("Reshape", X, shape=(6, 10)),
    case("Transpose", X, perm=(2, 0, 1)),
    case("Expand", ROW, shape=X),
    case("Concat", X, (3, 2, 5), axis=1),
    case("Split", X, axis=-1, split=(2, 3)),
    case("Slice", X, starts=(1, -1), ends=(END, -END), axes=(0, 2), steps=(1, -2)),
    case("Gather", X, np.int64([[0, 3], [-1, 1]]), axis=1),
    case("GatherElements", (2, 3), np.int64([[0, 0], [-1, 1]]), axis=1),
    case("GatherND", X, np.int64([[0, 3], [0, 3], [2, -1]])),
    case("Range", start=7, limit=-2, delta=-3),
    case("Pad", X, pads=(0, 1, 2, 1, 0, 3), constant_value=2.0),
    *[case("Pad", X, pads=(0, 1, 2, 0, 0, 3), mode=mode) for mode in ("reflect", "edge", "wrap")],
    *[
        case("Resize", (1, 2, 4, 5), sizes=(7, 3), axes=(2, 3), mode=mode, **placing)
        for mode, placing in [
            ("nearest", {}),
            ("nearest", {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}),
            ("linear", {}),
            ("cubic", {"exclude_outside": True}),
            ("nearest", {"nearest_mode": "ceil"}),
            ("linear", {"coordinate_transformation_mode": "align_corners"}),
        ]
    ],
]
AS_INPUTS = {
    "Clip": ["min", "max"],
    "CumSum": ["axis"],
    "Expand": ["shape"],
    "Pad": ["pads", "constant_value"],
    "Range": ["start", "limit", "delta"],
    "Reshape": ["shape"],
    "Resize": [None, None, "sizes"],
    "Slice": ["starts", "ends", "axes", "steps"],
    "Split": ["split"],
    "TopK": ["k"],
    **{f"Reduce{kind}": ["axes"] for kind in ("Sum", "Mean", "Max", "Min", "Prod")},
}
"""The attributes that ONNX passes as inputs."""

CLOCK, CHANNELS = np.int64([1, 2]), [(3,)] * 4
INTERNAL_CASES = [
    case("Attention", (4, 3, 2), (2, 5, 2), (2, 5, 3), scale=0.7, is_causal=True),
    case("Attention", (3, 4, 2), (3, 5, 2), (3, 5, 1), TRUTHS & (POSITIVE[..., :1] > 1), scale=1.0),
    case("Attention", (2, 3, 2), (2, 4, 2), (2, 4, 2), (3, 4), scale=0.5),
    case("Attention", (3, 2), (4, 2), (4, 2), np.int64([1, 2]), scale=0.5, ratio=0.4, stream=1),
    *[case(name, X, X) for name in ("ReluGrad", "SigmoidGrad", "TanhGrad", "SoftmaxGrad")],
    case("ClipGrad", X, X, min=0.0, max=1.0),
    case("SliceGrad", (2,), starts=(1,), ends=(4,), axes=(0,), steps=(2,), shape=(5,)),
    case("GatherGrad", (3, 2), np.int64([1, 1, 0]), shape=(4, 2), axis=0),
    case("GatherElementsGrad", (2, 2), np.int64([[1, 1], [0, 2]]), shape=(2, 3), axis=1),
    case("GatherNDGrad", (2, 3), np.int64([[1], [1]]), shape=(2, 3)),
    case("ResizeGrad", (2, 7), sizes=(3,), axes=(1,), mode="linear"),
    *[case(name, POSITIVE) for name in ("Expm1", "Log1p")],
    case("AssumeShape", X, shape=X),
    case("Require", X, np.array(True), message="never"),
    case("LabelMask", (2, 3), np.int64([2, 0])),
    case("Dropout", X, CLOCK, ratio=0.5, stream=1),
    case("Noise", X, CLOCK, stream=1),
    case("BatchNormTraining", (4, 3, 2), *CHANNELS),
    case(
        "ConvWeightGradient", (2, 2, 5), (2, 3, 4),
        strides=(1,), pads=(0, 0), dilations=(1,), kernel_shape=(2,),
    ),
    case(
        "AveragePoolGradient", (1, 2, 2),
        kernel_shape=(3,), strides=(2,), pads=(0, 0), input_sizes=(5,),
    ),
]  # fmt: skip
draw = test_layer_operators.draw


def each_of(cases):
    return pytest.mark.parametrize(("operator", "inputs"), cases, ids=[c[0].name for c in cases])


def in_onnxruntime(operator, arrays, count):
    attributes, feeds = operator.attributes, {f"in{i}": array for i, array in enumerate(arrays)}
    names = [*feeds, *[name or "" for name in AS_INPUTS.get(operator.name, [])]]
    for name in filter(None, names[len(arrays) :]):
        value = attributes.pop(name)
        value = [value] if name == "k" else value
        feeds[name] = np.array(value, np.float32 if isinstance(value, float) else np.int64)
    assert attributes.pop("from_end", True)  # ONNX has no other way.
    if "to" in attributes:
        attributes["to"] = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(attributes["to"]))
    results = [f"out{index}" for index in range(count)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator.name, names, results, **attributes)],
        "case",
        [],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in feeds.items()],
    )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})


@each_of(CASES)
def test_values_are_those_of_onnxruntime(operator, inputs):
    arrays = draw(inputs, np.float32)
    outputs = operator.all_outputs(*map(constant, arrays))
    for got, want in zip(outputs, in_onnxruntime(operator, arrays, len(outputs)), strict=True):
        assert (got.shape, got.array.shape, got.dtype) == (want.shape, want.shape, want.dtype)
        np.testing.assert_allclose(got.array, want, rtol=1e-5, atol=1e-6)


def has_gradient(kind):
    has_own_rule = kind.__name__ not in ("StopGradient", "Penalty", "Custom")
    return has_own_rule and kind.gradient is not Operator.gradient


@each_of([each for each in CASES + INTERNAL_CASES if has_gradient(type(each[0]))])
def test_gradients_are_the_finite_differences(operator, inputs):
    values, random = [constant(a) for a in draw(inputs, np.float64)], np.random.default_rng(1)
    with Builder(execute=True) as tape:
        outputs = operator.all_outputs(*values)
    outputs = outputs[:1] if operator.name in ("BatchNormTraining", "TopK") else outputs
    seeds = {output: constant(random.normal(size=output.shape)) for output in outputs}

    def total(moved, position, shift):
        array = moved.array.copy()
        array[position] += shift
        shifted = operator.all_outputs(*[constant(array) if v is moved else v for v in values])
        return sum((y.array * s.array).sum() for y, s in zip(shifted, seeds.values(), strict=False))

    floats = [value for value in values if value.dtype.kind == "f"]
    for value, gradient in zip(floats, gradients(tape.graph.nodes, seeds, floats), strict=True):
        slopes = [
            (total(value, position, 1e-6) - total(value, position, -1e-6)) / 2e-6
            for position in np.ndindex(value.shape)
        ]
        np.testing.assert_allclose(gradient.array, np.reshape(slopes, value.shape), atol=1e-6)


def test_every_gradient_rule_has_a_case():
    checked = {operator.name for operator, _ in CASES + INTERNAL_CASES + test_layer_operators.CASES}
    assert {name for name, kind in OPERATORS.items() if has_gradient(kind)} <= checked


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        *[case(name, [np.nan]) for name in ("Relu", "LeakyRelu", "Elu", "HardSigmoid", "Softmax")],
        case("Clip", [np.nan], min=0, max=6),
        *[case(name, [1.0], [np.nan]) for name in ("Max", "Min")],
        case("ReduceMax", [1.0, np.nan, 2.0], axes=(0,)),
    ],
)
def test_nan_passes_through(operator, inputs):
    assert np.isnan(operator(*map(constant, inputs)).array).all()


def test_large_scores_do_not_overflow():
    scores = constant([1000, 0, -1000], np.float32)
    assert activations.Softmax()(scores).array.tolist() == [1, 0, 0]
    assert activations.LogSoftmax()(scores).array.tolist() == [0, -1000, -2000]
    assert activations.Sigmoid()(scores).array.tolist() == [1, 0.5, 0]
    assert activations.Softplus()(scores).array[0] == 1000


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_is_named(index):
    with pytest.raises(InvalidIndexError, match=f"index {index}, but there are only 3"):
        indexing.Gather()(constant(np.zeros(3)), constant([0, index]))


def test_a_slice_of_a_symbolic_axis_has_a_symbolic_size():
    every_other = indexing.Slice((1,), (END,), (0,), (2,))
    assert every_other.infer(TensorDesc(("N", 3))).shape == (symbol("N") // 2, 3)

"""The cases in samples/ are recorded from Caffe 1.0 by scripts/record_caffe_cases.py."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import cellcraft as cc
from cellcraft import ge
from cellcraft.formats.caffe.layers import RULES
from tests import reference
from tests.designer.ge.round_trips import rebuilt_from_code, through_every_file

SAMPLES = Path(__file__).parent / "samples"
PROTOTXT, WEIGHTS = SAMPLES / "caffe.prototxt", SAMPLES / "caffe.caffemodel"
RECORDED = dict(np.load(SAMPLES / "caffe.npz"))
FEEDS = {key[3:]: array for key, array in RECORDED.items() if key.startswith("in:")}
CASES = [key[4:] for key in RECORDED if key.startswith("out:")]
X = np.random.default_rng(0).normal(size=(2, 4, 3, 5)).astype("f4")


@pytest.fixture(scope="module")
def graph():
    return ge.parse_caffe(PROTOTXT, WEIGHTS)


@pytest.fixture(scope="module")
def results(graph):
    return graph.run(FEEDS)


def assert_as_recorded(name, found):
    expected = RECORDED[f"out:{name}"]
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_a_layer_computes_what_caffe_does(name, results):
    assert_as_recorded(name, results[name])


def test_a_caffemodel_is_a_whole_network_too():
    results = ge.parse_caffe(WEIGHTS.read_bytes()).run(FEEDS)
    for name in CASES:
        assert_as_recorded(name, results[name])


def test_without_weights_the_layers_have_the_same_shapes():
    # Only the weights tell the sizes of these three.
    unsized = ["scale_span", "lstm_static", "rnn_static"]
    with pytest.warns(UserWarning, match="For trained weights, open it with caffe.caffemodel"):
        assert [problem.node for problem in ge.check_support(ge.parse_caffe(PROTOTXT))] == unsized
    others = [name for name in CASES if name not in unsized]
    fresh = ge.parse_caffe(PROTOTXT.read_bytes(), outputs=others)
    graph = ge.parse_caffe(PROTOTXT, WEIGHTS, outputs=others)
    assert fresh.outputs == graph.outputs
    shapes = [{name: p.shape for name, p in g.parameters.items()} for g in (fresh, graph)]
    assert shapes[0] == shapes[1]


def test_the_cases_survive_onnx_and_builder_code(graph, tmp_path):
    graph.export(tmp_path / "cases.onnx", inputs=FEEDS)
    exported = onnxruntime.InferenceSession(tmp_path / "cases.onnx").run(CASES, FEEDS)
    rebuilt = rebuilt_from_code(graph, tmp_path).run(FEEDS)
    for name, result in zip(CASES, exported, strict=True):
        assert_as_recorded(name, result)
        assert_as_recorded(name, rebuilt[name])


def test_training_changes_the_weights_as_caffes_solver_does():
    recorded = np.load(SAMPLES / "caffe_trained.npz")
    files = SAMPLES / "caffe_trained.prototxt", SAMPLES / "caffe_trained.caffemodel"
    graph = ge.parse_caffe(*files, phase="TRAIN")
    assert list(graph.outputs) == ["total_loss", "main", "side"]
    optimizer = cc.nn.SGD(graph.cell.trainable_params(), float(recorded["rate"]))
    model = cc.Model(graph, optimizer=optimizer)
    for _ in range(recorded["steps"]):
        model.train_step(*(recorded[f"in:{name}"] for name in graph.inputs))
    for key in (key for key in recorded if key.startswith("weight:")):
        _, name, index = key.split(":")
        held = graph.find_node_by_name(name).get_in_data_node(1 + int(index))[0]
        reference.assert_close(held.get_attr("value"), recorded[key])


def layer(name, kind, *bottoms, top=None, fields=""):
    wires = "".join(f' bottom: "{each}"' for each in bottoms)
    return f'layer {{ name: "{name}" type: "{kind}"{wires} top: "{top or name}" {fields} }}\n'


def parse(*layers, shape=X.shape, **options):
    start = f'input: "x" input_shape {{ dim: {list(shape)} }}\n'
    return ge.parse_caffe((start + "".join(layers)).encode(), **options)


def depthwise(weights):
    return X * weights["y/weight"].reshape(4, 1, 1) + weights["y/bias"].reshape(4, 1, 1)


# What came after Caffe 1.0, or from the widely used forks of it, by its definition.
DEPTHWISE = "convolution_param { num_output: 4 kernel_size: 1 }"
LATER_LAYERS = {
    "Swish": ("swish_param { beta: 2 }", lambda _: X / (1 + np.exp(-2 * X))),
    "Clip": ("clip_param { min: -0.5 max: 1 }", lambda _: X.clip(-0.5, 1)),
    "ReLU6": ("", lambda _: X.clip(0, 6)),
    "Permute": ("permute_param { order: [0, 2] }", lambda _: X.transpose(0, 2, 1, 3)),
    "ShuffleChannel": ("shuffle_channel_param { group: 2 }", lambda _: X[:, [0, 2, 1, 3]]),
    "Normalize": (
        "norm_param { across_spatial: false channel_shared: false scale_filler { value: 20 } }",
        lambda _: 20 * X / np.linalg.norm(X, axis=1, keepdims=True),
    ),
    "ConvolutionDepthwise": (DEPTHWISE, depthwise),
    "DepthwiseConvolution": (DEPTHWISE, depthwise),
}


@pytest.mark.parametrize("kind", LATER_LAYERS)
def test_a_later_layer_follows_its_definition(kind):
    fields, expected = LATER_LAYERS[kind]
    graph = parse(layer("y", kind, "x", fields=fields))
    weights = {name: parameter.asnumpy() for name, parameter in graph.parameters.items()}
    reference.assert_close(graph.run(X)["y"], expected(weights))


def test_every_layer_has_a_case():
    recorded = re.findall(r'type: "(\w+)"', PROTOTXT.read_text())
    assert RULES.keys() - {*recorded, *LATER_LAYERS} == set()


def test_a_window_that_starts_in_the_trailing_padding_is_dropped(tmp_path):
    x = -np.arange(1, 26, dtype="f4").reshape(1, 1, 5, 5)
    pooling = "pooling_param { kernel_size: 2 stride: 2 pad: 1 }"
    graph = parse(layer("y", "Pooling", "x", fields=pooling), shape=x.shape)
    for design in through_every_file(graph, tmp_path):
        assert design.run(x)["y"].tolist() == [[[[-1, -2, -4], [-6, -7, -9], [-16, -17, -19]]]]


def test_each_write_in_place_is_a_new_value():
    graph = parse(
        layer("a", "Power", "x", fields="power_param { scale: 2 }"),
        layer("before", "TanH", "a"),
        layer("relu", "ReLU", "a", top="a"),
        layer("left", "Sigmoid", "a"),
        layer("right", "Exp", "a"),
    )
    wires = {(w.source.address, w.target.address) for w in graph.wires if w.target.is_operator}
    assert wires == {
        ("x", "a"),
        ("a", "before"),
        ("a", "relu"),
        ("relu", "left"),
        ("relu", "right"),
    }
    results, rectified = graph.run(X), np.maximum(2 * X, 0)
    reference.assert_close(results["before"], np.tanh(2 * X))
    reference.assert_close(results["left"], 1 / (1 + np.exp(-rectified)))
    reference.assert_close(results["right"], np.exp(rectified))


def test_any_blob_can_be_given_a_loss_weight():
    graph = parse(
        layer("size", "AbsVal", "x", fields="loss_weight: 0.5"),
        layer("unused", "EuclideanLoss", "x", "size", fields="loss_weight: 0"),
    )
    assert list(graph.outputs) == ["total_loss", "unused"]
    reference.assert_close(graph.run(X)["total_loss"], 0.5 * np.abs(X).sum())


def test_the_phase_chooses_the_layers():
    layers = [
        layer("y", "ReLU", "x", fields="include { phase: TRAIN }"),
        layer("y", "TanH", "x", fields="exclude { phase: TRAIN }"),
        layer("z", "Exp", "x", fields='include { stage: "deploy" }'),
    ]
    for phase, kind in (("TRAIN", "Relu"), ("TEST", "Tanh")):
        assert [node.type for node in parse(*layers, phase=phase).get_all_nodes()] == ["Data", kind]


@pytest.mark.parametrize(
    ("filler", "mean", "deviation"),
    [
        ("value: 0.5", 0.5, 0),
        ('type: "gaussian" mean: 1 std: 0.1', 1, 0.1),
        ('type: "uniform" min: 1 max: 2', 1.5, 12**-0.5),
        ('type: "xavier"', 0, 60**-0.5),
        ('type: "xavier" variance_norm: FAN_OUT', 0, 500**-0.5),
        ('type: "xavier" variance_norm: AVERAGE', 0, 280**-0.5),
        ('type: "msra"', 0, 30**-0.5),
        ('type: "msra" variance_norm: FAN_OUT', 0, 250**-0.5),
        ('type: "msra" variance_norm: AVERAGE', 0, 140**-0.5),
    ],
)
def test_weights_start_from_their_fillers(filler, mean, deviation):
    fields = f"inner_product_param {{ num_output: 500 weight_filler {{ {filler} }} }}"
    weight = parse(layer("y", "InnerProduct", "x", fields=fields)).parameters["y/weight"].asnumpy()
    assert weight.mean() == pytest.approx(mean, abs=0.01)
    assert weight.std() == pytest.approx(deviation, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("Python", 'python_param { module: "os" }', "never runs code"),
        ("PriorBox", "prior_box_param { min_size: 30 }", "not one of Caffe's own"),
        ("Pooling", "pooling_param { pool: STOCHASTIC kernel_size: 2 }", "stochastically"),
        ("ReLU", "relu_param { ceiling: 6 }", "relu_param.ceiling"),
        ("ReLU", "quantization_param { bits: 8 }", "quantization_param"),
        ("ReLU", "propagate_down: false", "gradient"),
    ],
)
def test_what_is_not_implemented_is_a_problem_and_can_be_cut_off(kind, fields, cause):
    layers = layer("a", "AbsVal", "x"), layer("odd", kind, "a", fields=fields)
    (problem,) = ge.check_support(parse(*layers))
    assert problem.node == "odd" and cause in problem.message
    reference.assert_close(parse(*layers, outputs=["a"]).run(X)["a"], np.abs(X))


def test_a_renamed_layer_starts_afresh_and_says_so():
    files = SAMPLES / "caffe_trained.prototxt", SAMPLES / "caffe_trained.caffemodel"
    with pytest.warns(UserWarning, match="has no weights for bend,"):
        graph = ge.parse_caffe(files[0].read_bytes().replace(b'"prelu"', b'"bend"'), files[1])
    assert graph.parameters["bend/slope"].asnumpy().tolist() == [0.25] * 3
    trained = ge.parse_caffe(*files).parameters["conv/weight"]
    np.testing.assert_array_equal(graph.parameters["conv/weight"], trained)

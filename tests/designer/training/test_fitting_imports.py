"""Fit the network, on classifiers, encoders and fixed batch sizes as files spell them."""

import numpy as np
import onnx
import pytest

import cellcraft as cc
from tests import reference
from tests.designer.convert.graphs import drawn, expected, model, opened, output
from tests.designer.files.models import path_of

BODY = "h = MatMul(x, W1) r = Relu(h)"
STORED = {"W1": drawn(4, 8), "W2": drawn(8, 2), "b2": drawn(2), "flat": drawn(16), "s": [8, 2]}
HEADS = {
    "Keras": "m = MatMul(r, W2) a = Add(m, b2) y = Softmax(a)",
    "an Identity last": "m = MatMul(r, W2) a = Add(b2, m) p = Softmax(a) y = Identity(p)",
    "no softmax": "m = MatMul(r, W2) y = Add(m, b2)",
    "no bias": "m = MatMul(r, W2) y = LogSoftmax(m)",
    "a sigmoid": "m = Gemm(r, W2, b2) y = Sigmoid(m)",
    "a reshaped weight": "w = Reshape(flat, s) m = MatMul(r, w) y = Add(m, b2)",
}


def trainer(design, *sample, classes=3, **settings):
    data = cc.data.Dataset(drawn(12, *sample), np.arange(12) % classes)
    return cc.Trainer(design, data, batch_size=6, **settings)


def types(design):
    inner = (node for node in design.nodes if node.live and node.kind not in ("input", "output"))
    return [node.type.removeprefix("onnx.") for node in inner]


@pytest.mark.parametrize("head", HEADS)
def test_any_spelling_of_a_head_gives_way(head):
    text = f"{BODY} {HEADS[head]}"
    design = opened(
        model(text, {k: v for k, v in STORED.items() if f" {k}" in text or f"({k}" in text})
    )
    trainer(design, 4).fit_network()
    assert types(design) == ["MatMul", "Relu", "Dense"]
    assert design.problems == []


@pytest.mark.parametrize("raised", [False, True])
def test_a_softmax_is_not_applied_twice(raised):
    stored = {name: STORED[name] for name in ("W1", "W2", "b2")}
    design = opened(model(f"{BODY} {HEADS['an Identity last']}", stored))
    design, x = design.as_layers() if raised else design, drawn(3, 4)
    probabilities = output(design, x)
    run = trainer(design, 4, classes=2, epochs=1)
    run.fit_network()
    reference.assert_close(cc.ops.softmax(cc.Tensor(output(design, x))).asnumpy(), probabilities)
    design.undo()
    run.train()
    assert "softmax" in [each.kind for each in run.diagnoses]


@pytest.mark.parametrize(
    ("text", "weight", "sample", "added"),
    [
        ("h = MatMul(x, W) y = Tanh(h)", (4, 6), (5, 4), ["ReduceMean", "Dense"]),
        ("h = Conv(x, W) y = Tanh(h)", (6, 4, 3), (4, 9), ["ReduceMean", "Dense"]),
        (
            "h = Conv(x, W) y = Tanh(h)",
            (6, 2, 3, 3),
            (2, 7, 7),
            ["AdaptiveAvgPool2d", "Flatten", "Dense"],
        ),
    ],
)
def test_an_encoder_gets_a_pooling_head(text, weight, sample, added):
    design = opened(model(text, {"W": drawn(*weight)}, ("N", *sample)))
    run = trainer(design, *sample)
    run.fit_network()
    assert types(design)[2:] == added
    assert design.parameters["dense.weight"].shape == (3, 6)
    assert run.step().steps == 1


def test_an_encoder_with_a_mask_averages_only_what_it_shows():
    parsed = model("h = MatMul(x, W) y = Tanh(h)", {"W": drawn(4, 6)}, ("N", "T", 4))
    parsed.graph.input.append(onnx.helper.make_tensor_value_info("attention_mask", 7, ("N", "T")))
    design, x, mask = opened(parsed), drawn(12, 5, 4), np.tile([1, 1, 1, 0, 0], (12, 1))
    cc.Trainer(design, cc.data.Dataset((x, mask), np.arange(12) % 3)).fit_network()
    short = {"x": x[:, :3], "attention_mask": mask[:, :3]}
    reference.assert_close(output(design, {"x": x, "attention_mask": mask}), output(design, short))


def test_a_convolution_that_is_the_classifier_gives_way():
    design = cc.Design.open(path_of("squeezenet_fp16"))
    convolutions = types(design).count("Conv")
    trainer(design, 3, 224, 224).fit_network()
    assert types(design).count("Conv") == convolutions - 1
    assert types(design)[-3:] == ["AdaptiveAvgPool2d", "Flatten", "Dense"]


def reshapes(*shapes):
    steps = [f"r{at + 1} = Reshape(r{at}, s{at})" for at in range(len(shapes))]
    text = " ".join([*steps, f"y = Softmax(r{len(shapes)})"]).replace("r0", "x")
    return text, {f"s{at}": shape for at, shape in enumerate(shapes)}


BUILT_IN = {
    "(1, -1)": (1, *reshapes([1, -1])),
    "(1, 12)": (1, *reshapes([1, 12])),
    "(4, -1)": (4, *reshapes([4, -1])),
    "(2, 12)": (2, *reshapes([2, 12])),
    "rows": (1, *reshapes([3, 4], [1, 3, 2, 2], [6, 2], [1, 6, 2], [1, -1])),
    "steps first": (
        2,
        """t = Transpose<perm = [1, 0, 2]>(x) h = Reshape(t, heads) p = Softmax(h)
        r = Reshape(p, rows) b = Reshape(r, back) y = Transpose<perm = [1, 0, 2]>(b)""",
        {"heads": [-1, 4, 2], "rows": [6, 4], "back": [3, 2, 4]},
    ),
    "by a wire": (
        1,
        "s = Concat<axis = 0>(a, b) r = Reshape(x, s) y = Softmax(r)",
        {"a": [1], "b": [-1]},
    ),
    "Flatten": (1, "f = Flatten<axis = 0>(x) y = Softmax(f)", {}),
    "Resize": (1, 'y = Resize(x, "", "", sizes)', {"sizes": [1, 3, 8]}),
    "a class token": (1, "y = Concat<axis = 1>(token, x)", {"token": drawn(1, 1, 4)}),
    "an initial state": (
        1,
        """t = Transpose<perm = [1, 0, 2]>(x) all, h = GRU<hidden_size = 2>(t, W, R, "", "", start)
        y = Transpose<perm = [1, 0, 2]>(h)""",
        {"W": drawn(1, 6, 4), "R": drawn(1, 6, 2), "start": drawn(1, 1, 2)},
    ),
}


@pytest.mark.parametrize("case", BUILT_IN)
def test_a_built_in_batch_size_is_found_and_freed(case):
    size, text, stored = BUILT_IN[case]
    text = "g = Mul(x, gain) " + text.replace("(x", "(g").replace(" x)", " g)")
    parsed, x = model(text, stored | {"gain": drawn(4)}, (size, 3, 4)), drawn(3 * size, 3, 4)
    wanted = np.concatenate([expected(parsed, part) for part in np.split(x, 3)])
    design = opened(parsed)
    data = cc.data.Dataset(x, wanted)
    cc.Trainer(design, data).fit_network()
    reference.assert_close(output(design, x), wanted)
    assert design.problems == []
    if case != "steps first":  # Only the size that it was built for tells what its -1 meant.
        design = opened(parsed, inputs={"x": ("N", 3, 4)})
        assert "a batch of" in design.problems[0].message
        design.problems[0].fixes[0].apply()
        reference.assert_close(output(design, x), wanted)
        assert design.export_problems()[".onnx"] is None


def test_a_batch_size_that_cannot_be_freed_is_named():
    design = opened(model("s = Squeeze(x, first) y = Softmax(s)", {"first": [0]}, (1, 3, 4)))
    with pytest.raises(cc.CellcraftError, match=r"Squeeze\) has a batch of one built into it"):
        trainer(design, 3, 4).fit_network()

"""Which of an imported file's tensors learn, and which are shared."""

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer.convert.graphs import after_a_step, drawn, learning, model, opened

ANGLES = np.arange(5)[:, None] * 0.1 ** np.arange(2)
FIXED = {
    "a Constant node": (
        "k = Constant<value = float[4] {1, 2, 3, 4}>() h = MatMul(x, W) y = Mul(h, k)",
        {},
    ),
    "a Constant node that a product reads": (
        "k = Constant<value = float[4, 1] {1, 2, 3, 4}>() h = MatMul(x, W) y = MatMul(h, k)",
        {},
    ),
    "the input's scaling": (
        "a = Sub(x, mean) b = Div(a, std) y = MatMul(b, W)",
        {"mean": drawn(4), "std": drawn(4)},
    ),
    "a nameless scale": ("h = MatMul(x, W) y = Mul(h, val_3)", {"val_3": [0.125]}),
    "an epsilon": ("h = MatMul(x, W) y = Add(h, eps)", {"eps": 1e-5}),
    "a mask of ones": ("h = MatMul(x, W) y = Mul(h, bias)", {"bias": np.tri(5, 4)}),
    "a mask to add": ("h = MatMul(x, W) y = Add(h, later)", {"later": np.tri(5, 4) * -1e9}),
    "a table of sinusoids": (
        "h = MatMul(x, W) y = Add(h, table)",
        {"table": np.hstack([np.sin(ANGLES), np.cos(ANGLES)])},
    ),
    "rotary frequencies": (
        """t = Range(zero, five, one) c = Unsqueeze(t, last) a = MatMul(c, rates) s = Sin(a)
        h = MatMul(x, W) y = Mul(h, s)""",
        {"zero": 0.0, "five": 5.0, "one": 1.0, "last": [1], "rates": drawn(1, 4)},
    ),
}


@pytest.mark.parametrize("case", FIXED)
def test_a_constant_of_the_architecture_does_not_learn(case, tmp_path):
    text, stored = FIXED[case]
    design = opened(model(text, stored | {"W": drawn(4, 4)}, ("N", 5, 4)))
    design.export(tmp_path / "net.onnx", check=False)
    for each in (design, cc.Design.open(tmp_path / "net.onnx")):
        assert learning(each) == {"W"}
        assert each.problems == []


def test_a_named_scalar_and_the_weights_before_a_sine_learn():
    text = "h = MatMul(x, W) s = Sin(h) e = Exp(logit_scale) y = Mul(s, e)"
    design = opened(model(text, {"W": drawn(4, 2), "logit_scale": 0.3}))
    assert learning(design) == {"W", "logit_scale"}


def test_constant_nodes_learn_in_a_file_that_has_no_other_weights():
    text = "W = Constant<value = float[4, 1] {1, 2, 3, 4}>() y = MatMul(x, W)"
    assert learning(opened(model(text))) == {"W"}


@pytest.mark.parametrize(
    ("text", "learns"),
    [("h = MatMul(x, W) y = Add(h, places)", True), ("h = Add(x, places) y = MatMul(h, W)", False)],
)
def test_a_guess_is_listed_until_it_is_changed_or_confirmed(text, learns, tmp_path):
    design = opened(model(text, {"W": drawn(4, 4), "places": drawn(5, 4)}, ("N", 5, 4)))
    design.save(tmp_path / "net.design.json")
    design = cc.Design.open(tmp_path / "net.design.json")
    values = design.parameters["places"].asnumpy()
    for fix, wanted in enumerate((not learns, learns)):
        (problem,) = design.problems
        assert problem.severity == "warning" and "places" in problem.message
        assert ("places" in learning(design)) == learns
        problem.fixes[fix].apply()
        assert ("places" in learning(design)) == wanted and design.problems == []
        np.testing.assert_array_equal(design.parameters["places"].asnumpy(), values)
        design.undo()


@pytest.mark.parametrize(
    "norm",
    [
        "v = Identity(scale) m = Identity(shift) y = BatchNormalization(h, scale, shift, m, v)",
        "y = BatchNormalization(h, scale, shift, shift, scale)",
    ],
)
def test_a_fresh_batch_norm_learns_its_scale_and_keeps_its_variance(norm):
    weight, x, target = drawn(4, 3), drawn(8, 4), drawn(8, 3)
    stored = {"W": weight, "scale": np.ones(3), "shift": np.zeros(3)}
    design, root = opened(model(f"h = MatMul(x, W) {norm}", stored)), np.sqrt(1 + 1e-5)
    hidden = x @ weight / root
    step = 0.1 * 2 * (hidden - target) / hidden.size
    wanted = x @ (weight - x.T @ step / root) / root * (1 - (step * hidden).sum(0)) - step.sum(0)
    assert design.problems == []
    reference.assert_close(after_a_step(design, x, target), wanted)


def test_two_fresh_norms_are_apart_until_told_otherwise():
    text = "a = LayerNormalization(x, gamma) b = MatMul(a, W) y = LayerNormalization(b, gamma)"
    design = opened(model(text, {"W": drawn(4, 4), "gamma": np.ones(4)}))
    assert len(learning(design)) == 3
    design.problems[0].fixes[0].apply()
    assert learning(design) == {"W", "gamma"} and design.problems == []


def test_a_layer_that_is_called_twice_keeps_its_bias_of_zeros_shared():
    design = opened(
        model("h = Gemm(x, W, b) y = Gemm(h, W, b)", {"W": drawn(4, 4), "b": np.zeros(4)})
    )
    assert learning(design) == {"W", "b"} and design.problems == []

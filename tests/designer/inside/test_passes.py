"""Against a convolutional network written out in NumPy, with gradients by finite differences."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import inside, nn

X = np.float32(np.random.default_rng(0).normal(size=(3, 2, 6, 6)))
LABELS = np.int32([2, 0, 1])


@pytest.fixture
def design():
    design = cc.Design()
    design.set("x", shape=("N", 2, 6, 6))
    design.add("Conv2d", name="conv", out_channels=4, kernel_size=3, pad_mode="valid")
    design.add("Tanh", name="tanh")
    design.add("Flatten")
    design.add("Dense", name="scores", out_channels=3)
    return design


def by_hand(design):
    kernel, matrix, bias = (p.asnumpy().astype(float) for p in design.parameters.values())

    def convolve(x, kernel=kernel):
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, kernel)

    def score(maps):
        return maps.reshape(len(maps), -1) @ matrix.T + bias

    def loss(maps):
        scores = score(maps)
        return np.mean(np.log(np.exp(scores).sum(1)) - scores[range(3), LABELS])

    return kernel, convolve, score, loss


def slope(function, at):
    at, result = at.astype(float), np.empty(at.shape)
    for index in np.ndindex(at.shape):
        nudge = np.zeros(at.shape)
        nudge[index] = 1e-5
        result[index] = (function(at + nudge) - function(at - nudge)) / 2e-5
    return result


def test_activations_and_gradients_are_right(design):
    kernel, convolve, _, loss = by_hand(design)
    seen = inside.look(design, X, LABELS, loss_fn=nn.CrossEntropyLoss())
    maps = convolve(X)
    assert seen.loss == pytest.approx(loss(np.tanh(maps)), abs=1e-5)
    pairs = [
        (seen["conv"].output, maps),
        (seen["tanh"].feature_maps(1).array, np.tanh(maps)[1]),
        (seen["conv"].filters().array, kernel),
        (seen["tanh"].gradient, slope(loss, np.tanh(maps))),
        (seen["tanh"].input_gradient, slope(lambda m: loss(np.tanh(m)), maps)),
        (
            seen["conv"].weight_gradients["conv.weight"],
            slope(lambda k: loss(np.tanh(convolve(X, k))), kernel),
        ),
    ]
    for shown, expected in pairs:
        np.testing.assert_allclose(shown, expected, atol=1e-5)
    assert (
        seen["conv"].histograms()["activations"].counts.tolist()
        == np.histogram(maps, 31)[0].tolist()
    )
    names = ["conv", "tanh", "flatten", "scores", "loss_fn"]
    turns = [(step.node.address, step.backward) for step in seen.steps()]
    assert turns == [(name, False) for name in names] + [(name, True) for name in names[::-1]]


def test_saliency_and_grad_cam_are_right(design):
    _, convolve, score, _ = by_hand(design)
    maps = np.tanh(convolve(X[:1]))
    best = score(maps).argmax()
    pixels = slope(lambda x: score(np.tanh(convolve(x)))[0, best], X[:1])
    np.testing.assert_allclose(
        inside.saliency(design, X[0]).array, np.abs(pixels[0]).max(0), atol=1e-5
    )
    importance = slope(lambda m: score(m)[0, 1], maps)[0].mean((1, 2))
    expected = np.maximum(np.einsum("c,chw->hw", importance, maps[0]), 0)
    assert expected.any()
    np.testing.assert_allclose(inside.grad_cam(design, X[0], target=1).array, expected, atol=1e-5)


def test_attention_weights_are_right():
    design = cc.templates.transformer_encoder((5, 3))
    values = inside.look(design, np.float32(np.random.default_rng(0).normal(size=(2, 5, 3))))[
        "layers.0"
    ]
    weight, bias = (values.weights[f"layers.0.self_attn.in_proj_{n}"] for n in ("weight", "bias"))
    query, key, _ = (
        (values.inputs[0][1] @ weight.T + bias).reshape(5, 3, 4, 16).transpose(1, 2, 0, 3)
    )
    powers = np.exp(query @ key.transpose(0, 2, 1) / 4)
    np.testing.assert_allclose(
        values.attention(1).array, powers / powers.sum(2, keepdims=True), atol=1e-5
    )


def test_looking_changes_nothing_and_every_node_is_timed():
    design, images = cc.templates.conv_bn_relu((2, 6, 6)), X
    before = {name: p.asnumpy().copy() for name, p in design.parameters.items()}
    seen = inside.look(design, images, training=True)
    assert abs(seen["build_block.0.bn"].output.mean()) < 1e-4
    assert inside.timings(design, images).keys() == seen.nodes.keys()
    for name, parameter in design.parameters.items():
        np.testing.assert_array_equal(parameter.asnumpy(), before[name])


def test_results_follow_from_the_predictions(design):
    inputs = np.float32(np.random.default_rng(1).normal(size=(90, 2, 6, 6)))
    data = cc.data.Dataset(inputs, np.arange(90) % 3, ["<b>a", "b", "c"])
    scores = design.run(inputs)["output"]
    said, confusion = scores.argmax(1), inside.confusion(design, data)
    assert confusion.array[1, 2] == np.sum((data.labels == 1) & (said == 2))
    chance = np.exp(scores)[range(90), data.labels] / np.exp(scores).sum(1)
    worst = inside.mistakes(design, data, 30)
    assert worst.rows[0] == np.where(said == data.labels, 2, chance).argmin()
    assert "<b>" not in worst._repr_html_() + confusion._repr_html_()


def test_the_decision_boundary_is_drawn_with_y_upward():
    net = nn.Dense(2, 2, cc.Tensor([[0.0, -1.0], [0.0, 1.0]]))
    picture = inside.decision_boundary(net, cc.data.circles())
    assert (picture.array[0] == 1).all()
    assert (picture.array[-1] == 0).all()
    assert picture._repr_png_().startswith(b"\x89PNG")

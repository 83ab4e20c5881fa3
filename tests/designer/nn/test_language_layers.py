"""Positions, self-attention and the gated MLP, beside their formulas in plain NumPy."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests import reference
from tests.designer import designs

X = np.random.default_rng(0).standard_normal((2, 5, 16), "float32")


def called(layer, *inputs):
    return designs.outputs(layer, inputs)[0]


def turned(x, base):
    """Each pair of features as a complex number, times e^(i·step·speed)."""
    half = x.shape[-1] // 2
    turns = np.exp(1j * np.arange(x.shape[-2])[:, None] * base ** (-np.arange(half) / half))
    pairs = (x[..., :half] + 1j * x[..., half:]) * turns
    return np.concatenate([pairs.real, pairs.imag], -1).astype("float32")


def test_sinusoidal_positions_are_those_of_the_paper():
    step, feature = np.mgrid[:5, :16]
    angles = step / 10000 ** (feature // 2 * 2 / 16)
    waves = np.where(feature % 2, np.cos(angles), np.sin(angles)).astype("float32")
    reference.assert_close(called(nn.SinusoidalPositions(), X), X + waves)


def test_causal_attention_with_groups_and_rotary_positions():
    layer = nn.CausalSelfAttention(16, 4, 2, 100, has_bias=False, output_init="he_normal")
    q, k, v = (
        (X @ part.weight.asnumpy().T).reshape(2, 5, -1, 4).swapaxes(1, 2)
        for part in (layer.query, layer.key, layer.value)
    )
    scores = turned(q, 100) @ turned(k, 100).repeat(2, 1).swapaxes(2, 3) / 2
    weights = np.tril(np.exp(scores))
    heads = weights / weights.sum(3, keepdims=True) @ v.repeat(2, 1)
    want = heads.swapaxes(1, 2).reshape(X.shape) @ layer.project.weight.asnumpy().T
    reference.assert_close(called(layer, X), want)


def test_the_gated_mlp():
    layer = nn.GatedMLP(16, 8, output_init="he_normal")
    gate, up = (X @ part.weight.asnumpy().T for part in (layer.gate, layer.up))
    want = gate / (1 + np.exp(-gate)) * up @ layer.down.weight.asnumpy().T
    reference.assert_close(called(layer, X), want)


def test_padding_changes_nothing_for_the_text_classifier():
    design = designs.small("text_classifier")
    short, padded, empty = (
        design.run(np.int32([ids]))["output"] for ids in ([3, 1, 2], [3, 1, 2, 0, 0], [0, 0])
    )
    reference.assert_close(padded, short)
    assert np.isfinite(empty).all()
    assert np.abs(design.run(np.int32([[2, 1, 3]]))["output"] - short).max() > 1e-7


def test_the_gpt_has_gpt2s_size_starting_values_and_tied_head():
    cc.set_seed(0)
    design = cc.templates.gpt(65, 64, 128, 4, 4)
    weights = {name: each.asnumpy() for name, each in design.parameters.items()}
    in_a_block = 12 * 128**2 + 13 * 128
    assert sum(w.size for w in weights.values()) == (65 + 64 + 2) * 128 + 4 * in_a_block
    assert weights["blocks.0.mlp.up.weight"].std() == pytest.approx(0.02, 0.05)
    assert weights["blocks.0.mlp.down.weight"].std() == pytest.approx(0.02 / 8**0.5, 0.05)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: called(nn.LearnedPositions(4, 16), X), "Set its context to 5"),
        (lambda: called(nn.RotaryPositions(), X[..., :3]), "even number of features"),
        (lambda: nn.SelfAttention(16, 4, 3), "key_value_heads to a number that divides 4"),
        (lambda: nn.SelfAttention(12, 4, rotary_base=100), "3 features in each head"),
        (lambda: called(nn.SelfAttention(16, 4), X, X[0]), "a mask of shape 2×5"),
        (lambda: cc.templates.gpt(layers=0), "layers must be"),
    ],
)
def test_what_does_not_fit_is_named(call, words):
    with pytest.raises(cc.CellcraftError, match=words):
        call()


def test_the_offline_data_suits_its_templates():
    manual, opinions, visitors = cc.data.python_manual(32), cc.data.opinions(), cc.data.visitors()
    assert 'The "while" statement' in manual.tokenizer.decode(manual.inputs[:])
    assert (manual.task, opinions.classes) == ("next_token", ("blame", "praise"))
    assert (visitors.task, visitors.inputs.shape[1:]) == ("forecast", (30, 1))

"""Recurrent layers with other activations, and Caffe's stages."""

import pytest

import cellcraft as cc
from tests import reference
from tests.designer.convert.graphs import drawn, expected, model, opened, output

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
STAGED = """
layer { name: "d" type: "Input" top: "data" include { phase: TRAIN } input_param { shape { dim: 2 } } }
layer { name: "d" type: "Input" top: "data" include { phase: TEST stage: "held-out" }
        input_param { shape { dim: 3 } } }
layer { name: "d" type: "Input" top: "data" include { phase: TEST stage: "seen" }
        input_param { shape { dim: 4 } } }
layer { name: "relu" type: "ReLU" bottom: "data" top: "relu" }"""  # noqa: E501


def recurrent(kind, options):
    rows, sides = 3 * GATES[kind], 1 + ("bidirectional" in options)
    stored = {"W": drawn(sides, rows, 4), "R": drawn(sides, rows, 3), "B": drawn(sides, 2 * rows)}
    return model(f"y = {kind}<hidden_size = 3, {options}>(x, W, R, B)", stored, (5, "N", 4))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", 'activations = ["Sigmoid", "Relu", "Relu"]'),
        ("LSTM", 'activations = ["HardSigmoid", "Tanh", "Softsign"]'),
        (
            "LSTM",
            'activations = ["HardSigmoid", "LeakyRelu", "Tanh"], activation_alpha = [0.3, 0.1], '
            "activation_beta = [0.4]",
        ),
        ("LSTM", "clip = 0.3"),
        ("GRU", 'activations = ["HardSigmoid", "Relu"], linear_before_reset = 1'),
        (
            "GRU",
            'activations = ["Sigmoid", "Relu", "Sigmoid", "Relu"], direction = "bidirectional"',
        ),
        ("RNN", 'activations = ["Sigmoid"]'),
    ],
)
def test_other_activations_run_as_in_onnxruntime(kind, options):
    parsed, x = recurrent(kind, options), 3 * drawn(5, 2, 4)
    reference.assert_close(output(opened(parsed), x), expected(parsed, x))


def test_an_unknown_activation_is_named():
    (problem,) = opened(recurrent("RNN", 'activations = ["Mish"]')).problems
    assert "the activation 'mish'" in problem.message


def test_a_staged_network_opens_at_its_first_stage_or_the_one_that_it_names():
    with pytest.warns(UserWarning, match="opened at the stage held-out"):
        assert cc.Design.open(STAGED.encode()).inputs["data"].shape == (3,)
    named = cc.Design.open(f'state {{ stage: "seen" }}{STAGED}'.encode())
    assert named.inputs["data"].shape == (4,)
    with pytest.raises(cc.CellcraftError, match="only at the stage held-out"):
        cc.Design.open(f'state {{ stage: "other" }}{STAGED}'.encode())

"""Whole networks, as people build them, on the tuned device and on the reference."""

from unittest import mock

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.devices.cpu import library, plan
from tests import reference
from tests.kernel.cpu.comparison import normal

TEMPLATES = [
    "mlp", "lenet5", "vgg", "resnet8", "mobilenet", "unet", "autoencoder", "lstm_classifier",
    "transformer_encoder",
]  # fmt: skip


@pytest.fixture
def only_native():
    with mock.patch.object(plan, "_run_in_numpy", lambda node, _: pytest.fail(str(node))):
        yield


def trained(network, loss, inputs, labels, device):
    optimizer = nn.Momentum(network.trainable_params(), 0.01, 0.9)
    model = cc.Model(network, loss, optimizer, context=cc.Context(device, threads=2))
    return [model.train_step(inputs, labels) for _ in range(2)], model.predict(inputs[:1])


def assert_devices_agree(make_network, loss, inputs, labels):
    results = []
    for device in ("CPU", "Reference"):
        cc.set_seed(0)
        results.append(trained(make_network(), loss, inputs, labels, device))
    for got, want in zip(*results, strict=True):
        reference.assert_close(got, want, 1e-3)


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates_train_natively_as_the_reference_does(name, only_native):
    template = getattr(cc.templates, name)
    (desc,) = template().inputs.values()
    inputs = normal(5, *desc.shape[1:])
    targets = normal(*cc.Model(template()).predict(inputs).shape)
    assert_devices_agree(lambda: template().cell, nn.MSELoss(), inputs, targets)


@pytest.mark.parametrize(
    "name",
    ["BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "L1Loss", "NLLLoss", "SmoothL1Loss"],
)
def test_losses_and_other_layers_stay_native(name, only_native):
    def network():
        layers = [
            nn.Embedding(9, 12),
            nn.GroupNorm(2, 4),
            nn.GELU(),
            nn.Dropout(p=0.2),
            nn.Flatten(),
        ]
        return nn.SequentialCell([*layers, nn.Dense(48, 3), nn.PReLU()])

    takes_classes = name in ("CrossEntropyLoss", "NLLLoss")
    labels = np.arange(6) % 3 if takes_classes else np.abs(normal(6, 3)) % 1
    tokens = np.arange(24, dtype=np.int32).reshape(6, 4) % 9
    assert_devices_agree(network, getattr(nn, name)(), tokens, labels)


def test_changing_a_layers_size_compiles_nothing():
    design, inputs = cc.templates.mlp(), normal(2, 1, 28, 28)
    model, last = cc.Model(design), [node for node in design.nodes if node.type == "Dense"][-1]
    model.predict(inputs)
    with mock.patch.object(library.subprocess, "Popen", side_effect=AssertionError):
        design.set(last.address, out_channels=37)
        assert model.predict(inputs).shape == (2, 37)

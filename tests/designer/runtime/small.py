"""Small networks and data for the runtime's tests."""

import subprocess
import sys

import numpy as np

import cellcraft as cc
from cellcraft import nn
from tests import reference


class Net(nn.Cell):
    def __init__(self, norm=False, dropout=0.0):
        super().__init__()
        self.fc1 = nn.Dense(6, 8, weight_init="he_uniform")
        self.norm = nn.BatchNorm1d(8) if norm else nn.Identity()
        self.relu = nn.ReLU()
        self.drop = nn.Dropout(p=dropout)
        self.fc2 = nn.Dense(8, 3, weight_init="he_uniform")

    def construct(self, x):
        return self.fc2(self.drop(self.relu(self.norm(self.fc1(x)))))


class Pair(nn.Cell):
    """Two inputs and two outputs."""

    output_names = ("total", "mapped")

    def __init__(self):
        super().__init__()
        self.fc = nn.Dense(2, 4, weight_init="ones")

    def construct(self, a, b):
        return a + b, self.fc(b)


def samples(count=64, seed=0):
    """Points whose class is the largest of their first three features."""
    x = np.random.default_rng(seed).standard_normal((count, 6), np.float32)
    return x, x[:, :3].argmax(1).astype(np.int32)


def dataset(count=100, batch=16):
    return cc.data.Dataset(*samples(count)).batch(batch)


def model(optimizer=nn.Adam, rate=0.02, norm=False, dropout=0.0, **options):
    """Two calls with the same arguments give twins."""
    cc.set_seed(1)
    net = Net(norm, dropout)
    return cc.Model(net, nn.CrossEntropyLoss(), optimizer(net.trainable_params(), rate), **options)


def assert_same_weights(first, second, tolerance=0):
    first, second = (m if isinstance(m, dict) else m.get_feature_maps() for m in (first, second))
    assert first.keys() == second.keys()
    for name, values in first.items():
        np.testing.assert_allclose(values, second[name], rtol=0, atol=tolerance, err_msg=name)


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=reference.ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout

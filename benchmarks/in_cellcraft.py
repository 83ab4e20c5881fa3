"""The workloads as ordinary Cells, run through `Model.train_step` and `Model.predict`."""

import dataclasses
import importlib.metadata
from collections.abc import Callable, Sequence

import numpy as np

import cellcraft as cc
from cellcraft import Tensor, nn, ops
from workloads import (
    ADAM_RATE,
    LEARNING_RATE,
    MOMENTUM,
    BatchNorm,
    Conv,
    Dense,
    EncoderLayer,
    Layer,
    Lstm,
    MaxPool,
    Residual,
    Skip,
    Step,
    Up,
    Workload,
    make_batch,
)

VERSION = importlib.metadata.version("cellcraft")
START = {"weight_init": "he_uniform"}


class Wired(nn.Cell):
    """`wiring(x, *cells)`."""

    def __init__(self, wiring: Callable[..., Tensor], *cells: nn.Cell) -> None:
        super().__init__()
        self.wiring, self.parts = wiring, nn.CellList(list(cells))

    def construct(self, x: Tensor) -> Tensor:
        return self.wiring(x, *self.parts)


def convert(layer: Layer) -> nn.Cell:
    match layer:
        case Conv(cin, cout, kernel, stride, pad, groups, bias):
            return nn.Conv2d(cin, cout, kernel, stride, "pad", pad, 1, groups, bias, **START)
        case Dense(cin, cout):
            return nn.Dense(cin, cout, **START)
        case BatchNorm(channels):
            return nn.BatchNorm2d(channels)
        case MaxPool(kernel, stride, pad):
            return nn.MaxPool2d(kernel, stride, "pad", pad)
        case Residual(body, shortcut):
            branches = chain(body), chain(shortcut) if shortcut else nn.Identity()
            return Wired(lambda x, body, shortcut: ops.relu(body(x) + shortcut(x)), *branches)
        case EncoderLayer(width, heads, hidden):
            return nn.TransformerEncoderLayer(width, heads, hidden, 0.0, batch_first=True)
        case Lstm(cin, hidden):
            return Wired(lambda x, lstm: lstm(x)[0][:, -1], nn.LSTM(cin, hidden, batch_first=True))
        case Up(cin, cout):
            return nn.Conv2dTranspose(cin, cout, 2, 2, **START)
        case Skip(body):
            return Wired(lambda x, body: ops.cat((x, body(x)), 1), chain(body))
        case "relu":
            return nn.ReLU()
        case "relu6":
            return nn.ReLU6()
        case "flatten":
            return nn.Flatten()
        case "spatial_mean":
            return Wired(lambda x: x.mean(axis=(2, 3)))
        case "sequence_mean":
            return Wired(lambda x: x.mean(axis=1))


def chain(layers: Sequence[Layer]) -> nn.Cell:
    return nn.SequentialCell([convert(layer) for layer in layers])


def make_model(network: nn.Cell, threads: int, **settings: str) -> cc.Model:
    optimizer = nn.Momentum(network.trainable_params(), LEARNING_RATE, MOMENTUM)
    context = cc.Context(threads=threads, **settings)
    return cc.Model(network, nn.CrossEntropyLoss(), optimizer, context=context)


def build(workload: Workload, train: bool, threads: int, **settings: str) -> list[Step]:
    cc.set_seed(0)
    inputs, labels = make_batch(workload, train)
    if workload.gpt:
        network = cc.templates.gpt(**dataclasses.asdict(workload.gpt)).cell
        optimizer = nn.Adam(network.trainable_params(), ADAM_RATE)
        context = cc.Context(threads=threads, **settings)
        model = cc.Model(network, nn.CrossEntropyLoss(axis=-1), optimizer, context=context)
    else:
        model = make_model(chain(workload.layers), threads, **settings)
    return [(lambda: model.train_step(inputs, labels)) if train else lambda: model.predict(inputs)]


def load(path: str, inputs: np.ndarray, threads: int) -> Step:
    model = cc.Model(cc.Design.open(path).cell, context=cc.Context(threads=threads))
    return lambda: model.predict(inputs)

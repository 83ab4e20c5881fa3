"""The workloads in PyTorch, in each of its two memory formats."""

from collections.abc import Sequence

import torch
from torch import nn

from workloads import (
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

VERSION = torch.__version__


class Mean(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(1)


class Block(nn.Module):
    def __init__(self, layer: Residual) -> None:
        super().__init__()
        self.body, self.shortcut = chain(layer.body), chain(layer.shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


class LastOutput(nn.LSTM):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x)[0][:, -1]


class Joined(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat((x, super().forward(x)), 1)


def convert(layer: Layer) -> nn.Module:
    match layer:
        case Conv(cin, cout, kernel, stride, pad, groups, bias):
            return nn.Conv2d(cin, cout, kernel, stride, pad, groups=groups, bias=bias)
        case Dense(cin, cout):
            return nn.Linear(cin, cout)
        case BatchNorm(channels):
            return nn.BatchNorm2d(channels)
        case MaxPool(kernel, stride, pad):
            return nn.MaxPool2d(kernel, stride, pad)
        case Residual():
            return Block(layer)
        case EncoderLayer(width, heads, hidden):
            return nn.TransformerEncoderLayer(width, heads, hidden, 0.0, batch_first=True)
        case Lstm(cin, hidden):
            return LastOutput(cin, hidden, batch_first=True)
        case Up(cin, cout):
            return nn.ConvTranspose2d(cin, cout, 2, 2, bias=False)
        case Skip(body):
            return Joined(*map(convert, body))
        case "relu":
            return nn.ReLU(inplace=True)
        case "relu6":
            return nn.ReLU6()
        case "flatten":
            return nn.Flatten()
        case "spatial_mean":
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case "sequence_mean":
            return Mean()


def chain(layers: Sequence[Layer]) -> nn.Module:
    return nn.Sequential(*map(convert, layers))


def variants(workload: Workload) -> list[str]:
    return ["contiguous", "channels_last"][: 1 + (len(workload.sample) == 3)]


def build(workload: Workload, train: bool, threads: int, variant: str) -> Step:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    model = chain(workload.layers).train(train)
    inputs, labels = map(torch.from_numpy, make_batch(workload, train))
    if variant == "channels_last":
        model = model.to(memory_format=torch.channels_last)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    if not train:
        return torch.inference_mode()(lambda: model(inputs))
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step

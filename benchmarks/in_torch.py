"""The workloads in PyTorch, eager or compiled, in float32 or under autocast."""

from collections.abc import Sequence

import torch
from torch import nn

from workloads import (
    ADAM_RATE,
    LEARNING_RATE,
    MOMENTUM,
    BatchNorm,
    Conv,
    Dense,
    EncoderLayer,
    Gpt,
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


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.split, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU(), narrow)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.split(self.norm(x)).chunk(3, 2)
        parts = [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts]
        heads = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.join(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Decoder(nn.Module):
    """Gives a row of scores for each token."""

    def __init__(self, gpt: Gpt) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(gpt.vocabulary, gpt.width))
        self.positions = nn.Parameter(0.02 * torch.randn(gpt.context, gpt.width))
        blocks = [DecoderBlock(gpt.width, gpt.heads) for _ in range(gpt.layers)]
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(gpt.width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.blocks(nn.functional.embedding(tokens, self.table) + self.positions)
        return nn.functional.linear(x.flatten(0, 1), self.table)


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
        case Gpt():
            return Decoder(layer)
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


def build(
    workload: Workload, train: bool, threads: int, compiled: bool = False, narrow: bool = False
) -> list[Step]:
    """A step for each memory format that may be the faster."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    formats = [torch.contiguous_format]
    if len(workload.sample) == 3:
        formats = [torch.channels_last] + formats * (not compiled and not narrow)
    return [_step(workload, train, each, compiled, narrow) for each in formats]


def _step(
    workload: Workload, train: bool, layout: torch.memory_format, compiled: bool, narrow: bool
) -> Step:
    torch.manual_seed(0)
    model = chain(workload.layers).train(train)
    inputs, labels = map(torch.from_numpy, make_batch(workload, train))
    if layout == torch.channels_last:
        model, inputs = model.to(memory_format=layout), inputs.contiguous(memory_format=layout)
    if not train:
        return torch.inference_mode()(lambda: model(inputs))
    if workload.gpt:
        labels = labels.flatten()
        optimizer = torch.optim.Adam(model.parameters(), ADAM_RATE, fused=True)
    else:
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=narrow):
            return nn.functional.cross_entropy(model(x), y)

    if compiled:
        # Every workload has the same `loss_of`, and past the limit it would run eagerly.
        torch._dynamo.config.recompile_limit = 1000
        # One thread runs the code for two, which halves the time that a first run takes to compile.
        options = (
            {"cpp.threads": 2, "cpp.dynamic_threads": True} if torch.get_num_threads() <= 2 else {}
        )
        loss_of = torch.compile(loss_of, dynamic=False, options=options)

    def step() -> float:
        optimizer.zero_grad()
        loss = loss_of(inputs, labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step

"""Networks as people write them in plain PyTorch. `NETWORKS` gives each with a maker of inputs."""

import math
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import nn


class LeNet(nn.Module):
    def __init__(self, features=16 * 2 * 2):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 6, 3), nn.Conv2d(6, 16, 3)
        self.pool = nn.MaxPool2d(2)
        self.fc1, self.fc2 = nn.Linear(features, 12), nn.Linear(12, 10)
        self.features = features

    def forward(self, x):
        x = self.pool(F.relu(self.conv1(x)))
        x = self.pool(F.relu(self.conv2(x)))
        x = F.relu(self.fc1(x.view(len(x), -1)))
        return F.log_softmax(self.fc2(x), dim=1)


class Residual(nn.Module):
    def __init__(self, planes, width, stride):
        super().__init__()
        self.conv = nn.Conv2d(planes, width, 3, stride, 1, bias=False)
        self.bn = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.shortcut = nn.Sequential()
        if stride != 1:
            self.shortcut = nn.Sequential(
                nn.Conv2d(planes, width, 1, stride), nn.BatchNorm2d(width)
            )

    def forward(self, x):
        out = self.relu(self.bn(self.conv(x))).clone()
        out += self.shortcut(x)
        return self.relu(out)


def resnet():
    stage = nn.Sequential(Residual(4, 4, 1), Residual(4, 4, 1), Residual(4, 8, 2))
    head = {"pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(8, 3)}
    return nn.Sequential(OrderedDict(stem=nn.Conv2d(3, 4, 3, padding="same"), stage=stage, **head))


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6, padding_idx=0)
        self.lstm = nn.LSTM(6, 5, num_layers=2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(10, 4, batch_first=True)
        self.out = nn.Linear(14, 2)

    def forward(self, tokens):
        start = torch.zeros(4, tokens.size(0), 5, device=tokens.device)
        steps, (hidden, _) = self.lstm(self.embedding(tokens), (start, start))
        return self.out(torch.cat((hidden[-2], hidden[-1], self.gru(steps)[0][:, -1]), dim=1))


class DoubleConv(nn.Sequential):
    def __init__(self, inputs, outputs):
        first, second = (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.Conv2d(outputs, outputs, 3, 1, 1),
        )
        super().__init__(first, nn.GroupNorm(2, outputs), nn.SiLU(), second)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([DoubleConv(3, 4), DoubleConv(4, 8)])
        self.middle = DoubleConv(8, 8)
        self.grow = nn.ModuleList(
            [nn.ConvTranspose2d(8, 8, 2, 2), nn.Upsample(None, 2, "bilinear")]
        )
        self.up = nn.ModuleList([DoubleConv(16, 4), DoubleConv(8, 2)])

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x, skip = grow(x), skips.pop()
            gap = skip.size(3) - x.size(3)
            x = block(torch.cat([skip, F.pad(x, [0, gap, 0, gap])], 1))
        return x


class PositionalEncoding(nn.Module):
    def __init__(self, width, longest=40):
        super().__init__()
        angles = torch.arange(longest)[:, None] * torch.exp(-torch.arange(0, width, 2.0))
        self.register_buffer("pe", torch.stack((angles.sin(), angles.cos()), -1).flatten(1))

    def forward(self, x):
        return x + self.pe[: x.size(1)]


class Encoder(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.embed, self.position = nn.Embedding(20, 8), PositionalEncoding(8)
        layer = nn.TransformerEncoderLayer(8, 2, 12, dropout, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8))
        self.head = nn.Linear(8, 20, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        mask = nn.Transformer.generate_square_subsequent_mask(ids.size(1))
        x = self.position(self.embed(ids) * math.sqrt(8))
        return self.head(self.encoder(x, mask, src_key_padding_mask=ids == 99))


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.transformer = nn.Transformer(8, 2, 1, 1, 12, 0.0, batch_first=True)

    def forward(self, src, tgt):
        return self.transformer(src, tgt)


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(
            *(nn.ConvTranspose2d(6, 8, 4, 1, 0, bias=False), nn.BatchNorm2d(8), nn.ReLU(True)),
            *(nn.ConvTranspose2d(8, 4, 3, 2, 1, 1), nn.InstanceNorm2d(4), nn.LeakyReLU(0.2, True)),
            *(nn.ReflectionPad2d(1), nn.Conv2d(4, 3, 3), nn.Tanh()),
        )

    def forward(self, z):
        return self.main(z.view(z.size(0), 6, 1, 1))


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.register_buffer("bias", torch.tril(torch.ones(16, 16)).view(1, 1, 16, 16))

    def forward(self, x):
        batch, steps, width = x.size()
        q, k, v = (
            part.view(batch, steps, self.heads, width // self.heads).transpose(1, 2)
            for part in self.qkv(x).split(width, dim=2)
        )
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        scores = scores.masked_fill(self.bias[:, :, :steps, :steps] == 0, float("-inf"))
        y = F.softmax(scores, dim=-1) @ v
        return self.proj(y.transpose(1, 2).contiguous().view(batch, steps, width))


class SmallGpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding(20, 8),
                "wpe": nn.Embedding(16, 8),
                "h": nn.ModuleList([Attention(8, 2) for _ in range(3)]),
                "ln_f": nn.LayerNorm(8, bias=False),
            }
        )

    def forward(self, idx):
        assert idx.size(1) <= 16
        x = self.transformer.wte(idx) + self.transformer.wpe(torch.arange(idx.size(1)))
        for block in self.transformer.h:
            x = block(x)
        return F.linear(self.transformer.ln_f(x), self.transformer.wte.weight)


class Oddities(nn.Module):
    """What a Cell cannot do: state in attributes, hooks, borrowed modules and odd names."""

    class Keeper(nn.Module):
        def forward(self, x, layer):
            self.kept = x.tanh()
            return layer(x)

    def __init__(self):
        super().__init__()
        self.keeper, self.l = self.Keeper(), nn.Linear(4, 4)
        self.scales = nn.ParameterList([torch.randn(4), torch.randn(4)])
        self.branches = nn.ModuleDict({"in": nn.Linear(4, 4), "1x1": nn.PReLU(4)})
        self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.norm = nn.BatchNorm1d(4, affine=False)
        self.unused = nn.Linear(2, 2)
        self.l.register_forward_hook(lambda module, inputs, output: output * 2)
        self.register_buffer("table", torch.randn(50, 4), persistent=False)

    def forward(self, x):
        x = self.keeper(x, self.l) * self.scales[0] + self.keeper.kept * self.scales[1]
        x = self.norm(
            self.frozen(self.normed(self.branches["1x1"](self.branches["in"].forward(x))))
        )
        with torch.no_grad():
            level = x.abs().mean()
        y = x.clone()
        y[:, 1:3] += level
        y[:, 0].sigmoid_()
        return y @ self.table.T


def images(channels, side):
    return lambda batch, length: (torch.randn(batch, channels, side, side),)


def tokens(batch, length):
    return (torch.arange(batch * length).reshape(batch, length) * 7 % 20,)


def vectors(size):
    return lambda batch, length: (torch.randn(batch, size),)


def signals():
    layers = nn.Conv1d(2, 4, 3, 2, 1), nn.BatchNorm1d(4), nn.GELU(), nn.MaxPool1d(2)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(4, 2))


NETWORKS = {
    "lenet": (LeNet, images(1, 14)),
    "resnet": (resnet, images(3, 8)),
    "lstm": (Sentiment, tokens),
    "unet": (UNet, images(3, 8)),
    "encoder": (Encoder, tokens),
    "translator": (Translator, lambda n, t: (torch.randn(n, t, 8), torch.randn(n, t * 2 - 7, 8))),
    "generator": (Generator, vectors(6)),
    "gpt": (SmallGpt, tokens),
    "signals": (signals, lambda batch, length: (torch.randn(batch, 2, length),)),
    "oddities": (Oddities, vectors(4)),
    "one_layer": (lambda: nn.LSTM(3, 4, batch_first=True), lambda n, t: (torch.randn(n, t, 3),)),
}

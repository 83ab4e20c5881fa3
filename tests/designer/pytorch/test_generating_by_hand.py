"""Decoders as people write them in PyTorch get a cache too."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

import cellcraft as cc

WORDS, WIDTH, CONTEXT = 31, 16, 12


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.query, self.value = (nn.Linear(WIDTH, WIDTH // 2) for _ in range(3))
        self.register_buffer("past", torch.ones(CONTEXT, CONTEXT).tril())

    def forward(self, x):
        length = x.shape[1]
        scores = self.query(x) @ self.key(x).transpose(-2, -1) * WIDTH**-0.5
        scores = scores.masked_fill(self.past[:length, :length] == 0, -math.inf)
        return functional.softmax(scores, dim=-1) @ self.value(x)


class Heads(nn.ModuleList):
    def forward(self, x):
        return x + torch.cat([head(x) for head in self], dim=-1)


class Einsum(nn.Linear):
    def forward(self, x):
        count, length, _ = x.shape
        q, k, v = super().forward(x).view(count, length, 3, 2, -1).unbind(2)
        future = torch.full((length, length), -math.inf).triu(1)
        weights = (torch.einsum("nthd,nshd->nhts", q, k) + future).softmax(-1)
        return x + torch.einsum("nhts,nshd->nthd", weights, v).reshape(count, length, WIDTH)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 24)

    def forward(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        return self.layer(x.transpose(0, 1), mask).transpose(0, 1)


class Decoder(nn.Module):
    def __init__(self, block, ending):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks, self.head = nn.Sequential(block(), block()), nn.Linear(WIDTH, WORDS)
        self.ending = ending

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        return self.head(self.ending(self.blocks(x)))


@pytest.mark.peer
@pytest.mark.parametrize(
    ("block", "ending"),
    [
        (lambda: Heads([Head(), Head()]), lambda x: x.reshape(-1, WIDTH)),
        (lambda: Einsum(WIDTH, 3 * WIDTH), lambda x: x[:, [-1], :]),
        (Encoder, lambda x: x),
    ],
    ids=["a module for each head", "einsum, last token only", "time first"],
)
def test_it_is_cached_and_writes_what_pytorch_does(block, ending):
    torch.manual_seed(0)
    module, tokens = Decoder(block, ending).eval(), [1, 2, 3]
    model = cc.Model(cc.Design.from_torch(module, torch.randint(WORDS, (2, 7))))
    for _ in range(15):
        scores = module(torch.tensor([tokens[-CONTEXT:]])).reshape(-1, WORDS)
        tokens.append(int(scores[-1].argmax()))
    assert model.generator.remarks == []
    assert model.generate(tokens[:3], 15, 0) == tokens

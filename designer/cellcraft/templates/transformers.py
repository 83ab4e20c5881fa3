"""The templates that are made of attention: two decoders, and classifiers of texts and pictures."""

import math
from typing import Any

from cellcraft import nn, ops
from cellcraft.ops.initializers import Normal
from cellcraft.ops.tensor import Tensor
from cellcraft.templates.networks import dense

SMALL = Normal(0.02)
"""GPT-2's starting values."""


def residual_start(layers: int) -> Normal:
    """Smaller still, so that the two additions of each layer do not make the sum grow."""
    return Normal(float(f"{SMALL.sigma / math.sqrt(2 * layers):.3g}"))


class FeedForward(nn.Cell):
    def __init__(self, width: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.up = nn.Dense(width, hidden, SMALL)
        self.gelu = nn.GELU()
        self.down = nn.Dense(hidden, width, residual_start(layers))

    def construct(self, x: Tensor) -> Any:
        return self.down(self.gelu(self.up(x)))


class DecoderBlock(nn.Cell):
    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm((width,), epsilon=1e-5)
        self.attention = nn.CausalSelfAttention(
            width, heads, weight_init=SMALL, output_init=residual_start(layers)
        )
        self.norm2 = nn.LayerNorm((width,), epsilon=1e-5)
        self.mlp = FeedForward(width, 4 * width, layers)

    def construct(self, x: Tensor) -> Any:
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Cell):
    def __init__(self, vocabulary: int, context: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width, embedding_table=SMALL)
        self.positions = nn.LearnedPositions(context, width, SMALL)
        self.blocks = nn.CellList([DecoderBlock(width, heads, layers) for _ in range(layers)])
        self.norm = nn.LayerNorm((width,), epsilon=1e-5)
        self.head = nn.Dense(width, vocabulary, SMALL, has_bias=False)
        self.head.weight = self.embedding.embedding_table

    def construct(self, tokens: Tensor) -> Any:
        x = self.positions(self.embedding(tokens))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


class LlamaBlock(nn.Cell):
    def __init__(self, width: int, heads: int, key_value_heads: int, layers: int) -> None:
        super().__init__()
        starts: dict[str, Any] = {"weight_init": SMALL, "output_init": residual_start(layers)}
        self.norm1 = nn.RMSNorm((width,))
        self.attention = nn.CausalSelfAttention(
            width, heads, key_value_heads, rotary_base=10000.0, has_bias=False, **starts
        )
        self.norm2 = nn.RMSNorm((width,))
        # Three matrices of 8/3 of the width hold as many weights as GPT's two of 4 times.
        self.mlp = nn.GatedMLP(width, 16 * math.ceil(width / 6), **starts)

    def construct(self, x: Tensor) -> Any:
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Llama(nn.Cell):
    def __init__(
        self, vocabulary: int, width: int, layers: int, heads: int, key_value_heads: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width, embedding_table=SMALL)
        self.blocks = nn.CellList(
            [LlamaBlock(width, heads, key_value_heads, layers) for _ in range(layers)]
        )
        self.norm = nn.RMSNorm((width,))
        self.head = nn.Dense(width, vocabulary, SMALL, has_bias=False)
        self.head.weight = self.embedding.embedding_table

    def construct(self, tokens: Tensor) -> Any:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


class EncoderBlock(nn.Cell):
    def __init__(self, width: int, heads: int, layers: int, rotary: float | None = None) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm((width,), epsilon=1e-5)
        self.attention = nn.SelfAttention(
            width, heads, rotary_base=rotary, output_init=residual_start(layers)
        )
        self.norm2 = nn.LayerNorm((width,), epsilon=1e-5)
        self.mlp = FeedForward(width, 2 * width, layers)

    def construct(self, x: Tensor, mask: Tensor | None = None) -> Any:
        x = x + self.attention(self.norm1(x), mask)
        return x + self.mlp(self.norm2(x))


class MaskedMean(nn.Cell):
    def construct(self, x: Tensor, mask: Tensor) -> Any:
        weights = ops.expand_dims(mask.astype(x.dtype), 2)
        count = ops.clamp(ops.sum(weights, 1), min=1.0)
        return ops.sum(x * weights, 1) / count


class TextClassifier(nn.Cell):
    def __init__(self, vocabulary: int, classes: int, width: int, padding: int) -> None:
        super().__init__()
        self.padding = padding
        self.embedding = nn.Embedding(vocabulary, width, embedding_table=SMALL)
        self.dropout = nn.Dropout(p=0.3)
        self.encoder = EncoderBlock(width, 4, 1, rotary=10000.0)
        self.pool = MaskedMean()
        self.head = nn.SequentialCell(dense(width, width), nn.ReLU(), dense(width, classes))

    def construct(self, tokens: Tensor) -> Any:
        mask = tokens != self.padding
        x = self.encoder(self.dropout(self.embedding(tokens)), mask)
        return self.head(self.pool(x, mask))


class PatchEmbedding(nn.Cell):
    def __init__(self, channels: int, width: int, patch: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            channels, width, patch, patch, has_bias=True, weight_init="xavier_uniform"
        )

    def construct(self, x: Tensor) -> Any:
        return self.conv(x).flatten(2).swapaxes(1, 2)


class VisionTransformer(nn.Cell):
    def __init__(
        self, shape: tuple[int, ...], classes: int, patch: int, width: int, layers: int, heads: int
    ) -> None:
        super().__init__()
        channels, rows, columns = shape
        self.patches = PatchEmbedding(channels, width, patch)
        count = math.ceil(rows / patch) * math.ceil(columns / patch)
        self.positions = nn.LearnedPositions(count, width, Normal(0.2))
        self.blocks = nn.CellList([EncoderBlock(width, heads, layers) for _ in range(layers)])
        self.norm = nn.LayerNorm((width,), epsilon=1e-5)
        self.head = nn.Dense(width, classes, SMALL)

    def construct(self, x: Tensor) -> Any:
        x = self.positions(self.patches(x))
        for block in self.blocks:
            x = block(x)
        return self.head(ops.mean(self.norm(x), 1))

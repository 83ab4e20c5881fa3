"""The Transformer: its two kinds of layer, their stacks, and the whole."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from cellcraft import ops
from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number
from cellcraft.nn.attention import (
    BATCH_FIRST,
    FEATURES,
    HEADS,
    MultiheadAttention,
    check_heads,
    projection,
)
from cellcraft.nn.cell import Cell, check_cell
from cellcraft.nn.containers import CellList
from cellcraft.nn.dropout import Dropout
from cellcraft.nn.layer import COUNT, Layer, attribute, weights_dtype
from cellcraft.nn.normalization import LayerNorm
from cellcraft.ops.initializers import initializer
from cellcraft.ops.operands import like
from cellcraft.ops.tensor import Operand, Tensor


class FeedForwardActivation(Choice):
    """ReLU or the exact GELU, by name or as the function or the layer that computes it."""

    def parse(self, value: Any) -> Any:
        layer = type(value).__name__ if isinstance(value, Layer) else None
        if value is ops.relu or layer == "ReLU":
            return "relu"
        if value is ops.gelu or (layer == "GELU" and not value.approximate):
            return "gelu"
        return super().parse(value)


class TransformerLayer(Layer):
    """Attention and then a small network at each step, each part with a residual and a norm."""

    d_model: int = attribute(COUNT, "The number of features.", follows=FEATURES)
    nhead: int = attribute(COUNT, HEADS, palette=1, common=True)
    dim_feedforward: int = attribute(
        COUNT, "The width of the network at each step.", default=2048, palette=128, common=True
    )
    dropout: Any = attribute(
        Number(0, 1), "The share dropped, in and after each part.", default=0.1
    )
    activation: Any = attribute(
        FeedForwardActivation("relu", "gelu"), "That network's activation.", default="relu"
    )
    layer_norm_eps: float = attribute(Number(0), "The norms' epsilon.", default=1e-5)
    batch_first: bool = attribute(Flag(), BATCH_FIRST, default=False, palette=True)
    norm_first: bool = attribute(Flag(), "Whether each norm precedes its part.", default=False)
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("activation", "norm_first")
    attentions: ClassVar[tuple[str, ...]]

    def check(self) -> None:
        check_heads(self.d_model, self.nhead, "nhead")

    def setup(self) -> None:
        size, share, dtype = self.d_model, self.dropout, self.dtype
        for name in self.attentions:
            attention = MultiheadAttention(
                size, self.nhead, share, batch_first=self.batch_first, dtype=dtype
            )
            setattr(self, name, attention)
        self.dense1 = projection(size, self.dim_feedforward, dtype)
        self.set_child("dropout", Dropout(p=share))
        self.dense2 = projection(self.dim_feedforward, size, dtype)
        numbers = range(1, len(self.attentions) + 2)
        for number in numbers:
            setattr(
                self, f"norm{number}", LayerNorm((size,), epsilon=self.layer_norm_eps, dtype=dtype)
            )
        for number in numbers:
            setattr(self, f"dropout{number}", Dropout(p=share))

    def transform(self, sequences: Operand, *attend: Callable[[Tensor], Any]) -> Any:
        def feed_forward(x: Tensor) -> Any:
            return self.dense2(self.dropout(getattr(ops, self.activation)(self.dense1(x))))

        x = Tensor.wrap(like(sequences, self.dense1.weight.value))
        self.expect_axes(x.value, "N×T×C" if self.batch_first else "T×N×C")
        self.expect_size("d_model", self.d_model, x.shape[2])
        for number, part in enumerate((*attend, feed_forward), 1):
            norm, drop = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + drop(part(norm(x))) if self.norm_first else norm(x + drop(part(x)))
        return x


class TransformerEncoderLayer(TransformerLayer, family="attention"):
    """Self-attention and then a small network at each step, both with a residual and a norm."""

    attentions = ("self_attn",)

    def construct(
        self,
        src: Operand,
        src_mask: Operand | None = None,
        src_key_padding_mask: Operand | None = None,
    ) -> Any:
        return self.transform(
            src, lambda x: self.self_attn(x, x, x, src_key_padding_mask, False, src_mask)[0]
        )


class TransformerDecoderLayer(TransformerLayer, family="attention"):
    """Self-attention, attention to an encoder's output, and then a small network at each step."""

    attentions = ("self_attn", "multihead_attn")

    def construct(
        self,
        tgt: Operand,
        memory: Operand,
        tgt_mask: Operand | None = None,
        memory_mask: Operand | None = None,
        tgt_key_padding_mask: Operand | None = None,
        memory_key_padding_mask: Operand | None = None,
    ) -> Any:
        def recall(x: Tensor) -> Any:
            return self.multihead_attn(
                x, memory, memory, memory_key_padding_mask, False, memory_mask
            )[0]

        return self.transform(
            tgt, lambda x: self.self_attn(x, x, x, tgt_key_padding_mask, False, tgt_mask)[0], recall
        )


def _copies(layer: Cell, num_layers: int, owner: Cell) -> CellList:
    count = Attribute(Integer(1, 1000), "", name="num_layers").parse(
        num_layers, type(owner).__name__
    )
    check_cell(layer, owner)
    return CellList([copy.deepcopy(layer) for _ in range(count)])


class TransformerEncoder(Cell):
    """A stack of copies of `encoder_layer`, and an optional norm after them."""

    def __init__(
        self, encoder_layer: TransformerEncoderLayer, num_layers: int, norm: Cell | None = None
    ) -> None:
        super().__init__()
        self.layers = _copies(encoder_layer, num_layers, self)
        self.norm = norm

    def construct(
        self,
        src: Operand,
        src_mask: Operand | None = None,
        src_key_padding_mask: Operand | None = None,
    ) -> Any:
        for layer in self.layers:
            src = layer(src, src_mask, src_key_padding_mask)
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Cell):
    """A stack of copies of `decoder_layer`, and an optional norm after them."""

    def __init__(
        self, decoder_layer: TransformerDecoderLayer, num_layers: int, norm: Cell | None = None
    ) -> None:
        super().__init__()
        self.layers = _copies(decoder_layer, num_layers, self)
        self.norm = norm

    def construct(
        self,
        tgt: Operand,
        memory: Operand,
        tgt_mask: Operand | None = None,
        memory_mask: Operand | None = None,
        tgt_key_padding_mask: Operand | None = None,
        memory_key_padding_mask: Operand | None = None,
    ) -> Any:
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        for layer in self.layers:
            tgt = layer(tgt, memory, *masks)
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Cell):
    """An encoder that reads `src`, and a decoder that reads `tgt` and attends to the encoder."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = "float32",
    ) -> None:
        def stack(whole: Any, layer: Any, count: int) -> Any:
            sizes = d_model, nhead, dim_feedforward, dropout
            made = layer(*sizes, activation, layer_norm_eps, batch_first, norm_first, dtype)
            return whole(made, count, LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype))

        super().__init__()
        self.encoder = custom_encoder or stack(
            TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        )
        self.decoder = custom_decoder or stack(
            TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        )
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

    def construct(
        self,
        src: Operand,
        tgt: Operand,
        src_mask: Operand | None = None,
        tgt_mask: Operand | None = None,
        memory_mask: Operand | None = None,
        src_key_padding_mask: Operand | None = None,
        tgt_key_padding_mask: Operand | None = None,
        memory_key_padding_mask: Operand | None = None,
    ) -> Any:
        memory = self.encoder(src, src_mask, src_key_padding_mask)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks)

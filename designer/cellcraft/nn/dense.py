"""Layers that are a matrix: multiplied by, or looked up in."""

import math
from typing import Any

import numpy as np

from cellcraft import ops
from cellcraft.catalogue.kinds import Flag, Integer, optional
from cellcraft.nn.activations import Activation, get_activation
from cellcraft.nn.layer import COUNT, Layer, attribute, initial, size_of_axis, weights_dtype
from cellcraft.ops.initializers import Start, Uniform
from cellcraft.ops.operands import value_of
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, Weight
from cellcraft_kernel.operators.indexing import Gather

ADAPTER_SLOTS = ("adapter_down", "adapter_up")
"""The two thin matrices of a low-rank adapter, whose product is added to the weight."""


class Dense(Layer, family="dense"):
    """Connects every input feature to every output: `x @ weight.T + bias`, on the last axis."""

    in_channels: int = attribute(
        COUNT, "The number of input features.", follows=size_of_axis(-1, "input features")
    )
    out_channels: int = attribute(COUNT, "The number of outputs.", palette=10, common=True)
    weight_init: Start | None = initial("weight", default="normal", palette="he_uniform")
    bias_init: Start | None = initial("bias", default="zeros")
    has_bias: bool = attribute(Flag(), "Whether a learned number is added.", default=True)
    activation: Any = attribute(
        Activation(), "The function that follows, if any.", default=None, common=True
    )
    dtype: Any = weights_dtype(default="float32")
    adapter_rank: int | None = attribute(
        optional(COUNT),
        "The rank of an adapter (LoRA), which learns while the weight and the bias stay fixed.",
        default=None,
        common=True,
    )

    adjustable = ("activation",)

    def setup(self) -> None:
        inputs, outputs, rank = self.in_channels, self.out_channels, self.adapter_rank
        self.weight = self.parameter("weight_init", (outputs, inputs), rank is None)
        self.bias = self.parameter("bias_init", (outputs,), rank is None) if self.has_bias else None
        if rank is not None:
            start = Uniform(1 / math.sqrt(inputs))
            self.adapter_down = Parameter.starting_as(start, (rank, inputs), self.dtype)
            self.adapter_up = Parameter.starting_as("zeros", (outputs, rank), self.dtype)

    def check(self) -> None:
        chosen = self.attribute_values["activation"]
        self.set_child("activation", get_activation(chosen) if isinstance(chosen, str) else chosen)

    def construct(self, x: Operand) -> Any:
        shape = ops.shape(x)
        if not shape:
            raise ShapeError("expects input features, but got a scalar.")
        self.expect_size("in_channels", self.weight.shape[1], shape[-1])
        y = ops.dense(x, self.weight, self.bias)
        if self.adapter_rank is not None:
            y = y + ops.dense(ops.dense(x, self.adapter_down), self.adapter_up)
        return y if self.activation is None else self.activation(y)

    def extend_repr(self) -> str:
        text = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        text += ", has_bias=True" if self.has_bias else ""
        text += f", adapter_rank={self.adapter_rank}" if self.adapter_rank else ""
        return text if self.activation is None else f"{text}, activation={self.activation}"


class Embedding(Layer, family="dense"):
    """Looks up a learned vector for each whole number, such as a word's."""

    vocab_size: int = attribute(COUNT, "The number of different ids.", palette=1000, common=True)
    embedding_size: int = attribute(COUNT, "The length of each vector.", palette=32, common=True)
    use_one_hot: bool = attribute(
        Flag(), "Whether to multiply by one-hot vectors, for the same result.", default=False
    )
    embedding_table: Any = initial("embedding_table", default="normal")
    dtype: Any = weights_dtype(default="float32")
    padding_idx: int | None = attribute(
        optional(Integer(0)), "The id whose vector starts as zeros.", default=None
    )
    padding_learns: bool = attribute(
        Flag(), "Whether training changes that vector. In PyTorch it does not.", default=True
    )

    def check(self) -> None:
        if self.padding_idx is not None and self.padding_idx >= self.vocab_size:
            raise InvalidValueError(
                f"has padding_idx {self.padding_idx}, but its ids end at {self.vocab_size - 1}."
            )

    def setup(self) -> None:
        shape, row = (self.vocab_size, self.embedding_size), self.padding_idx
        drawn = self.parameter("embedding_table", shape).value

        def with_empty_row() -> Array:
            return np.where(np.arange(shape[0])[:, None] == row, 0, drawn.array)

        table = drawn if row is None else Weight(drawn.desc, with_empty_row)
        self.embedding_table = Parameter.from_weight(table)

    def construct(self, ids: Operand) -> Tensor:
        table = self.embedding_table
        if self.use_one_hot:
            vectors = ops.matmul(ops.one_hot(ids, table.shape[0]), table)
        else:
            vectors = Tensor.wrap(Gather(from_end=False)(table.value, value_of(ids)))
        if self.padding_learns or self.padding_idx is None:
            return vectors
        is_padding = ops.expand_dims(ops.equal(ids, self.padding_idx), -1)
        return ops.where(is_padding, ops.stop_gradient(vectors), vectors)

    def extend_repr(self) -> str:
        table = self.embedding_table
        return (
            f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}, "
            f"use_one_hot={self.use_one_hot}, embedding_table={table}, dtype={table.dtype}, "
            f"padding_idx={self.padding_idx}"
        )

"""Attention, in which each step of a sequence looks at all the others."""

import math
from collections.abc import Callable
from typing import Any

from cellcraft import ops
from cellcraft.catalogue.kinds import Choice, Flag, Number, optional
from cellcraft.nn.dense import Dense
from cellcraft.nn.layer import COUNT, Layer, attribute, size_of_axis, weights_dtype
from cellcraft.ops.initializers import HeUniform, Uniform
from cellcraft.ops.operands import like
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Shape, format_shape

FEATURES = size_of_axis(-1, "features")
HEADS = "The number of heads, each of which attends with its share of the features."
BATCH_FIRST = "Whether the input is N×T×C, and not T×N×C."


def projection(inputs: int, outputs: int, dtype: str, has_bias: bool = True) -> Dense:
    """Weight and bias both start uniform within 1 / sqrt(inputs)."""
    starts = HeUniform(math.sqrt(5)), Uniform(1 / math.sqrt(inputs))
    return Dense(inputs, outputs, *starts, has_bias, dtype=dtype)


def check_heads(features: int, heads: int, field: str) -> None:
    if features % heads:
        raise InvalidValueError(
            f"cannot share {features} features among {heads} heads. Set {field} to a number that "
            f"divides {features}."
        )


def _penalty(mask: Tensor, queries: Tensor) -> Tensor:
    """What a mask adds to the scores: −∞ where it is true, or its own numbers."""
    if mask.dtype == "bool":
        return ops.where(mask, -math.inf, ops.zeros((), queries.dtype))
    if mask.value.dtype.kind != "f":
        raise InvalidTypeError(f"expects a mask of booleans or floats, not {mask.value.dtype}.")
    return mask.astype(queries.dtype)


class MultiheadAttention(Layer, family="attention", outputs=("attn_output", "attn_weights")):
    """For each query, a mean of the values, weighted by how well their keys match it.

    It gives `(output, weights)`, or `(output,)` without `need_weights`. A true element of a mask
    hides a key. Without the weights it is faster, and its memory is linear in the length.
    """

    embed_dim: int = attribute(COUNT, "The number of features.", follows=FEATURES)
    num_heads: int = attribute(COUNT, HEADS, palette=1, common=True)
    dropout: float = attribute(Number(0, 1), "The share of the weights dropped.", default=0.0)
    has_bias: bool = attribute(Flag(), "Whether the projections have biases.", default=True)
    add_bias_kv: bool = attribute(Choice(False), "No learned key is added.", default=False)
    add_zero_attn: bool = attribute(Choice(False), "No key of zeros is added.", default=False)
    kdim: int | None = attribute(optional(COUNT), "The keys' features, if other.", default=None)
    vdim: int | None = attribute(optional(COUNT), "The values' features, if other.", default=None)
    batch_first: bool = attribute(Flag(), BATCH_FIRST, default=False, palette=True)
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("num_heads", "dropout", "batch_first")

    def check(self) -> None:
        check_heads(self.embed_dim, self.num_heads, "num_heads")

    def setup(self) -> None:
        size = self.embed_dim
        widths = {"q": size, "k": self.kdim or size, "v": self.vdim or size}
        shapes = {f"{part}_proj_weight": (size, width) for part, width in widths.items()}
        self.in_proj_weight: Parameter | None = None
        if set(widths.values()) == {size}:
            shapes = {"in_proj_weight": (3 * size, size)}
        for name, shape in shapes.items():
            setattr(self, name, Parameter.starting_as("xavier_uniform", shape, self.dtype))
        self.in_proj_bias = (
            Parameter.starting_as("zeros", (3 * size,), self.dtype) if self.has_bias else None
        )
        self.out_proj = projection(size, size, self.dtype, self.has_bias)

    def _steps(self, x: Tensor) -> Shape:
        """The first two sizes, with -1 for the length, so that an opened layer takes any."""
        batch = x.shape[0 if self.batch_first else 1]
        if batch == 0:  # Nothing to work the length out from.
            return x.shape[:2]
        return (batch, -1) if self.batch_first else (-1, batch)

    def _project(self, inputs: list[Tensor], is_self_attention: bool) -> list[Tensor]:
        """The queries, keys and values, each as N × heads × T × features of a head."""
        size, packed, bias = self.embed_dim, self.in_proj_weight, self.in_proj_bias
        if packed is not None and is_self_attention:
            parts = ops.dense(inputs[0].flatten(0, 1), packed, bias).split(size, 1)
        else:
            separate = (getattr(self, f"{part}_proj_weight") for part in "qkv")
            weights = separate if packed is None else packed.split(size)
            biases = (None,) * 3 if bias is None else bias.split(size)
            parts = tuple(map(ops.dense, inputs, weights, biases))
        order = (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)
        return [
            part.reshape(*self._steps(x), self.num_heads, size // self.num_heads).permute(order)
            for part, x in zip(parts, inputs, strict=True)
        ]

    def _mask(
        self, queries: Tensor, keys: Tensor, padding: Operand | None, mask: Operand | None
    ) -> Tensor | None:
        """What both masks add to the scores."""
        (batch, heads, rows, _), columns = queries.shape, keys.shape[2]
        shapes: dict[str, dict[Shape, Callable[[Tensor], Tensor]]] = {
            "attn_mask": {
                (rows, columns): lambda penalty: penalty,
                (batch * heads, rows, columns): lambda p: p.reshape(batch, heads, rows, columns),
            },
            "key_padding_mask": {(batch, columns): lambda penalty: penalty[:, None, None]},
        }
        penalties = []
        for (name, aligned), given in zip(shapes.items(), (mask, padding), strict=True):
            if given is not None:
                hidden = as_tensor(given)
                if hidden.shape not in aligned:
                    raise ShapeError(
                        f"expects {name} of shape {' or '.join(map(format_shape, aligned))}, but "
                        f"got {format_shape(hidden.shape)}."
                    )
                penalties.append(aligned[hidden.shape](_penalty(hidden, queries)))
        return sum(penalties[1:], penalties[0]) if penalties else None

    def construct(
        self,
        query: Operand,
        key: Operand,
        value: Operand,
        key_padding_mask: Operand | None = None,
        need_weights: bool = True,
        attn_mask: Operand | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        inputs = [Tensor.wrap(like(x, self.out_proj.weight.value)) for x in (query, key, value)]
        for x, field in zip(inputs, ("embed_dim", "kdim", "vdim"), strict=True):
            self.expect_axes(x.value, "N×T×C" if self.batch_first else "T×N×C")
            self.expect_size(field, getattr(self, field) or self.embed_dim, x.shape[2])
        is_self_attention = inputs[0].value is inputs[1].value is inputs[2].value
        queries, keys, values = self._project(inputs, is_self_attention)
        if queries.shape[0] != keys.shape[0] or keys.shape != values.shape:
            raise ShapeError(
                "expects one batch size, and as many keys as values, but got "
                f"{', '.join(format_shape(x.shape) for x in inputs)}."
            )

        mask = self._mask(queries, keys, key_padding_mask, attn_mask)
        if need_weights:
            scores = queries @ keys.swapaxes(2, 3) * (1 / math.sqrt(queries.shape[3]))
            weights = ops.softmax(scores if mask is None else scores + mask)
            weights = ops.dropout(weights, self.dropout, self.training)
            heads = weights @ values
        else:
            heads = ops.scaled_dot_product_attention(
                queries, keys, values, mask, self.dropout, training=self.training
            )
        heads = heads.permute((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3))
        output = self.out_proj(heads.flatten(2))
        if not need_weights:
            return (output,)
        return output, weights.mean(1) if average_attn_weights else weights

    def extend_repr(self) -> str:
        return f"embed_dim={self.embed_dim}, num_heads={self.num_heads}"

"""Self-attention as today's language models have it, and the gated MLP that follows it there."""

from typing import Any, ClassVar

from cellcraft import ops
from cellcraft.catalogue.kinds import Choice, Flag, Number, optional
from cellcraft.nn.attention import FEATURES, HEADS, check_heads
from cellcraft.nn.dense import Dense
from cellcraft.nn.layer import COUNT, Layer, attribute, weights_dtype
from cellcraft.nn.positions import RotaryPositions
from cellcraft.ops.initializers import Initial, Start
from cellcraft.ops.operands import like
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import format_shape

WEIGHT_INIT = "The starting values of the weights that read the input."
OUTPUT_INIT = "The starting values of the last weight. Deep networks learn best from small ones."


class _SelfAttention(Layer):
    features: int = attribute(COUNT, "The number of features.", follows=FEATURES)
    heads: int = attribute(COUNT, HEADS, palette=4, common=True)
    key_value_heads: int | None = attribute(
        optional(COUNT),
        "The heads of keys and values, if fewer: each then serves a group of query heads.",
        default=None,
        common=True,
    )
    rotary_base: float | None = attribute(
        optional(Number(1)), "The base of rotary positions, such as 10000, if any.", default=None
    )
    dropout: float = attribute(Number(0, 1), "The share of the weights dropped.", default=0.0)
    has_bias: bool = attribute(Flag(), "Whether the projections have biases.", default=True)
    weight_init: Start = attribute(
        Initial("xavier_uniform"),
        WEIGHT_INIT,
        default="xavier_uniform",
        initializes="query.weight key.weight value.weight",
    )
    output_init: Start = attribute(
        Initial("normal"), OUTPUT_INIT, default="normal", initializes="project.weight"
    )
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("dropout",)
    is_causal: ClassVar[bool]

    def check(self) -> None:
        check_heads(self.features, self.heads, "heads")
        if self.heads % (self.key_value_heads or 1):
            raise InvalidValueError(
                f"cannot share {self.heads} heads among {self.key_value_heads} groups. Set "
                f"key_value_heads to a number that divides {self.heads}."
            )
        if self.rotary_base and self.features // self.heads % 2:
            raise InvalidValueError(
                f"has {self.features // self.heads} features in each head, and rotary positions "
                "need an even number. Change its heads."
            )

    def setup(self) -> None:
        def dense(outputs: int, start: Start) -> Dense:
            return Dense(self.features, outputs, start, has_bias=self.has_bias, dtype=self.dtype)

        shared = self.features // self.heads * (self.key_value_heads or self.heads)
        self.query = dense(self.features, self.weight_init)
        self.key = dense(shared, self.weight_init)
        self.value = dense(shared, self.weight_init)
        self.rotary = RotaryPositions(self.rotary_base) if self.rotary_base else None
        self.project = dense(self.features, self.output_init)

    def _split(self, x: Tensor) -> Tensor:
        """N×T×C as N × heads × T × features of a head."""
        (batch, steps, features), size = x.shape, self.features // self.heads
        return x.reshape(batch, steps, features // size, size).swapaxes(1, 2)

    def attend(self, x: Operand, mask: Operand | None = None) -> Any:
        sequences = Tensor.wrap(like(x, self.query.weight.value))
        self.expect_axes(sequences.value, "N×T×C")
        self.expect_size("features", self.features, sequences.shape[2])
        queries, keys, values = (
            self._split(part(sequences)) for part in (self.query, self.key, self.value)
        )
        if self.rotary is not None:
            queries, keys = self.rotary(queries), self.rotary(keys)
        heads = ops.scaled_dot_product_attention(
            queries,
            keys,
            values,
            None if mask is None else _visible_keys(as_tensor(mask), sequences),
            self.dropout,
            self.is_causal,
            training=self.training if self.dropout else True,
            enable_gqa=keys.shape[1] != self.heads,
        )
        return self.project(heads.swapaxes(1, 2).flatten(2))

    def extend_repr(self) -> str:
        groups = f", key_value_heads={self.key_value_heads}" if self.key_value_heads else ""
        return f"features={self.features}, heads={self.heads}{groups}"


def _visible_keys(mask: Tensor, sequences: Tensor) -> Tensor:
    if mask.shape != sequences.shape[:2]:
        raise ShapeError(
            f"expects a mask of shape {format_shape(sequences.shape[:2])}, with a number for each "
            f"step, but got {format_shape(mask.shape)}."
        )
    return (mask if mask.dtype == "bool" else mask != 0)[:, None, None]


class SelfAttention(_SelfAttention, family="attention"):
    """Each step of N×T×C gathers from all steps, except where the N×T mask is 0, as at padding."""

    is_causal = False

    def construct(self, x: Operand, mask: Operand | None = None) -> Any:
        return self.attend(x, mask)


class CausalSelfAttention(_SelfAttention, family="attention"):
    """Each step of N×T×C gathers from itself and the steps before it, and never sees the future."""

    is_causal = True

    def construct(self, x: Operand) -> Any:
        return self.attend(x)


class GatedMLP(Layer, family="dense"):
    """Two widenings, one of which gates the other: `down(silu(gate(x)) * up(x))`, as in Llama."""

    features: int = attribute(COUNT, "The number of features, in and out.", follows=FEATURES)
    hidden: int = attribute(COUNT, "The number of features within.", palette=128, common=True)
    activation: str = attribute(
        Choice("silu", "gelu", "relu", "sigmoid"), "The gate's function.", default="silu"
    )
    has_bias: bool = attribute(Flag(), "Whether the three layers have biases.", default=False)
    weight_init: Start = attribute(
        Initial("xavier_uniform"),
        WEIGHT_INIT,
        default="xavier_uniform",
        initializes="gate.weight up.weight",
    )
    output_init: Start = attribute(
        Initial("normal"), OUTPUT_INIT, default="normal", initializes="down.weight"
    )
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("activation",)

    def setup(self) -> None:
        options = {"has_bias": self.has_bias, "dtype": self.dtype}
        self.gate = Dense(self.features, self.hidden, self.weight_init, **options)
        self.up = Dense(self.features, self.hidden, self.weight_init, **options)
        self.down = Dense(self.hidden, self.features, self.output_init, **options)

    def construct(self, x: Operand) -> Any:
        if shape := ops.shape(x):
            self.expect_size("features", self.features, shape[-1])
        return self.down(getattr(ops, self.activation)(self.gate(x)) * self.up(x))

    def extend_repr(self) -> str:
        return f"features={self.features}, hidden={self.hidden}, activation={self.activation}"

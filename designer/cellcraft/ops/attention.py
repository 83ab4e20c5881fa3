"""Attention as one function of queries, keys and values."""

import math

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag, Number, optional
from cellcraft.ops import reductions
from cellcraft.ops.activations import softmax
from cellcraft.ops.array_ops import triu, where
from cellcraft.ops.creation import full
from cellcraft.ops.function import function
from cellcraft.ops.math_ops import maximum
from cellcraft.ops.nn_ops import dropout
from cellcraft.ops.operands import floating, like
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import format_shape


@function(
    "ScaledDotProductAttention",
    "nn",
    dropout_p=Attribute(Number(0, 1), "The share of the weights that is dropped."),
    is_causal=Attribute(Flag(), "Whether a query sees no key after its own step.", common=True),
    scale=Attribute(optional(Number()), "What multiplies the scores; None is 1 / √features."),
    training=Attribute(Flag(), "Whether it drops anything. It does not follow the Cell's mode."),
)
def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    training: bool = True,
) -> Tensor:
    """For each query, a mean of the values, weighted by how well their keys match it.

    Each input is …×steps×features. A mask of booleans is true where a query may see a key, and one
    of floats is added to the scores. A query that may see no key gives zeros.
    """
    queries = Tensor.wrap(floating(query))
    keys, values = (Tensor.wrap(like(x, queries.value)) for x in (key, value))
    if (
        min(queries.ndim, keys.ndim, values.ndim) < 2
        or queries.shape[-1] != keys.shape[-1]
        or keys.shape[-2] != values.shape[-2]
    ):
        shapes = ", ".join(format_shape(x.shape) for x in (queries, keys, values))
        raise ShapeError(
            "expects queries and keys with the same features, and as many keys as values, but got "
            f"{shapes}."
        )
    scale = 1 / math.sqrt(queries.shape[-1]) if scale is None else scale
    scores = queries @ keys.swapaxes(-2, -1) * scale
    # A finite penalty keeps a row of hidden keys, and its gradient, from becoming NaN.
    penalty = float(np.finfo(scores.value.dtype).min) / 2
    if is_causal:
        scores = scores + triu(full(scores.shape[-2:], penalty, dtype=scores.dtype), 1)
    visible = None if attn_mask is None else as_tensor(attn_mask)
    if visible is not None and visible.dtype == "bool":
        scores = scores + where(visible, 0.0, full((), penalty, dtype=scores.dtype))
    elif visible is not None:
        if visible.value.dtype.kind != "f":
            raise InvalidTypeError(f"expects a mask of booleans or floats, not {visible.dtype}.")
        scores, visible = scores + maximum(visible, penalty), visible > -math.inf
    output = dropout(softmax(scores.astype(queries.dtype)), dropout_p, training) @ values
    return output if visible is None else output * reductions.any(visible, -1, True)

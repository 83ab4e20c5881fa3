"""Attention as one function of queries, keys and values."""

import math

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag, Number, optional
from cellcraft.ops.function import function
from cellcraft.ops.operands import floating, like
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Shape, Value, format_shape
from cellcraft_kernel.operators.attention import attention
from cellcraft_kernel.operators.broadcasting import Expand, broadcast_shapes
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.shape import Reshape


@function(
    "ScaledDotProductAttention",
    "nn",
    dropout_p=Attribute(Number(0, 1), "The share of the weights that is dropped."),
    is_causal=Attribute(Flag(), "Whether a query sees no key after its own step.", common=True),
    scale=Attribute(optional(Number()), "What multiplies the scores; None is 1 / √features."),
    training=Attribute(Flag(), "Whether it drops anything. It does not follow the Cell's mode."),
    enable_gqa=Attribute(Flag(), "Whether several heads of queries share a head of keys."),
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
    enable_gqa: bool = False,
) -> Tensor:
    """For each query, a mean of the values, weighted by how well their keys match it.

    Each input is …×steps×features. A mask of booleans is true where a query may see a key, and one
    of floats is added to the scores. A query that may see no key gives zeros. With
    `enable_gqa`, the keys and values may have fewer heads (axis -3), each serving a run of the
    queries' heads.
    """
    queries = floating(query)
    keys, values = (like(x, queries) for x in (key, value))
    if (
        min(x.desc.rank for x in (queries, keys, values)) < 2
        or queries.shape[-1] != keys.shape[-1]
        or keys.shape[-2] != values.shape[-2]
    ):
        shapes = ", ".join(format_shape(x.shape) for x in (queries, keys, values))
        raise ShapeError(
            "expects queries and keys with the same features, and as many keys as values, but got "
            f"{shapes}."
        )
    mask = None if attn_mask is None else _mask(as_tensor(attn_mask).value, queries)
    stack = broadcast_shapes(queries.shape[:-2], mask.shape[:-2] if mask else ())
    groups = broadcast_shapes(keys.shape[:-2], values.shape[:-2])
    if enable_gqa and stack and groups:
        outer = broadcast_shapes(stack[:-1], groups[:-1])
        stack, groups = outer + stack[-1:], outer + groups[-1:]
    else:
        stack = groups = broadcast_shapes(stack, groups)
    scale = 1 / math.sqrt(queries.shape[-1]) if scale is None else scale
    inputs = [_stacked(queries, stack), _stacked(keys, groups), _stacked(values, groups)]
    inputs += [mask] if mask else []
    return Tensor.wrap(attention(inputs, scale, is_causal, dropout_p if training else 0.0))


def _mask(mask: Value, queries: Value) -> Value:
    if mask.dtype.kind not in "bf":
        raise InvalidTypeError(f"expects a mask of booleans or floats, not {mask.dtype}.")
    mask = mask if mask.dtype == bool else cast(mask, queries.dtype)
    return mask if mask.desc.rank > 1 else Reshape((1, 1, *mask.shape)[-2:])(mask)


def _stacked(x: Value, stack: Shape) -> Value:
    return x if x.shape[:-2] == stack else Expand(stack + x.shape[-2:])(x)

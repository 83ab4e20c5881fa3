"""The pattern of attention: softmax(queries @ keys.T * scale + mask) @ values."""

import math

from cellcraft import ops
from cellcraft.convert.raising.matching import Either, Made, Match, Op, Pattern, Rule
from cellcraft.ops.tensor import Tensor

HIDDEN = -1e9
"""A score that is set this low is hidden just as well by adding this to it."""
SCALED = ("queries", "keys", "scores")


def _scale(match: Match) -> float | None:
    """The product of all that multiplies or divides the scores, if each is a number."""
    scale = 1.0
    for what in SCALED:
        for name, power in ((f"{what} factor", 1), (f"{what} divisor", -1)):
            number = match.stored.number(match[name]) if name in match.found else 1
            if not number:
                return None
            scale *= number**power
    return scale


def _attention(match: Match) -> Made | None:
    queries, keys, values = match["queries"], match["keys"], match["values"]
    rank, scale = queries.desc.rank, _scale(match)
    if rank < 3 or scale is None or match["main"].operator.axis % rank != rank - 1:
        return None
    *stack, rows, columns = order = list(range(keys.desc.rank))
    if swap := match.get("swap"):  # The transpose of each matrix, with the stack as one axis.
        if swap.operator.perm != (0, 2, 1) or swap.inputs[0].shape[1:] != keys.shape[-2:]:
            return None
    else:
        *stack, rows, columns = (
            match["transpose"].operator.perm if match.get("transpose") else order
        )
        order = [*stack, columns, rows]
    shape = tuple(keys.shape[axis] for axis in order)
    stacks = {
        each[:-2] for each in (queries.shape, shape, values.shape, match["main"].output.shape)
    }
    fill = match.stored.number(match["fill"]) if match.get("fill") else HIDDEN
    if len(stacks) > 1 or shape[-1] != queries.shape[-1] or fill is None or fill > HIDDEN:
        return None
    size = queries.shape[-1]
    is_usual = isinstance(size, int) and math.isclose(scale, size**-0.5, rel_tol=1e-5)

    def apply(q: Tensor, k: Tensor, v: Tensor, *masks: Tensor) -> Tensor:
        k = k if order == sorted(order) else ops.transpose(k, tuple(order))
        mask = masks[0] if masks else None
        if mask is not None and match.get("fill"):
            low, zero = (ops.full((), n, dtype=q.dtype) for n in (fill, 0.0))
            mask = ops.where(mask, *((low, zero) if match.get("hidden") else (zero, low)))
        return ops.scaled_dot_product_attention(q, k, v, mask, scale=None if is_usual else scale)

    masks = [match[name] for name in ("mask", "hidden", "visible") if name in match.found]
    masks = [] if match.get("mask") and match.stored.number(match["mask"]) == 0 else masks
    is_matrix = all(mask.desc.rank > 1 for mask in masks)
    return Made(apply, [queries, keys, values, *masks]) if is_matrix else None


def _scaled(pattern: Pattern, what: str) -> Either:
    return Either(
        Op("Mul", pattern, f"{what} factor"), Op("Div", pattern, f"{what} divisor"), pattern
    )


_TRANSPOSED_KEYS = Either(
    Op("Reshape", Op("Transpose", Op("Reshape", "keys"), named="swap")),
    Op("Transpose", "keys", named="transpose"),
    "keys",
)
_SCORES = _scaled(
    Op("MatMul", _scaled("queries", "queries"), _scaled(_TRANSPOSED_KEYS, "keys")), "scores"
)
_MASKED = Either(
    Op("Add", _SCORES, "mask"),
    Op("Where", "hidden", "fill", _SCORES),
    Op("Where", "visible", _SCORES, "fill"),
    _SCORES,
)
_WEIGHTS = Op("Softmax", _MASKED, named="main")
RULES = [
    Rule(
        Op("MatMul", Either(_WEIGHTS, Op("Where", Op("IsNaN", _WEIGHTS), 0, _WEIGHTS)), "values"),
        _attention,
    )
]

"""What a hand-written training step needs: clipping gradients, and changing Parameters."""

from collections.abc import Sequence
from typing import TypeVar

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Number
from cellcraft.ops import math_ops, reductions
from cellcraft.ops.array_ops import stack
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidTypeError

Result = TypeVar("Result")

_LIMIT = Attribute(Number(0), "", name="limit")


def clip_by_global_norm(
    x: Sequence[Operand], clip_norm: float = 1.0, use_norm: None = None
) -> tuple[Tensor, ...]:
    """Scales all the tensors by one factor, so that their joint length is at most `clip_norm`."""
    if use_norm is not None:
        raise InvalidTypeError("clip_by_global_norm measures the norm itself. Leave use_norm None.")
    limit = _LIMIT.parse(clip_norm, "clip_by_global_norm")
    length = reductions.norm(stack([reductions.norm(each) for each in x]))
    factor = math_ops.minimum(limit / math_ops.maximum(length, 1e-30), 1.0)
    return tuple(math_ops.mul(each, factor) for each in x)


def clip_by_norm(x: Sequence[Operand] | Tensor, max_norm: float) -> tuple[Tensor, ...] | Tensor:
    """`clip_by_global_norm`, which also takes one tensor alone."""
    if isinstance(x, Tensor):
        return clip_by_global_norm([x], max_norm)[0]
    return clip_by_global_norm(x, max_norm)


def _parameter(variable: object) -> Parameter:
    if not isinstance(variable, Parameter):
        raise InvalidTypeError(f"Only a Parameter can change, not a {type(variable).__name__}.")
    return variable


def assign(variable: Parameter, value: Operand) -> Parameter:
    """Gives a Parameter new values."""
    return _parameter(variable).set_data(value)


def assign_add(variable: Parameter, value: Operand) -> Parameter:
    """Adds to a Parameter's values."""
    return assign(variable, math_ops.add(variable, value))


def assign_sub(variable: Parameter, value: Operand) -> Parameter:
    """Subtracts from a Parameter's values."""
    return assign(variable, math_ops.sub(variable, value))


def depend(value: Result, expr: object) -> Result:
    """`value`, once `expr` is done. Calls here happen in the order that Python makes them."""
    return value

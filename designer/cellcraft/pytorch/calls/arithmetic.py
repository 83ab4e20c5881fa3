"""Arithmetic, comparisons, products and reductions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from cellcraft import ops
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch.calls.table import READERS, number, reads, refuse_if


@reads("trunc fix")
def _truncated(x: Tensor) -> Any:
    return ops.sign(x) * ops.floor(ops.abs(x))


def _binary(function: Callable[[Any, Any], Any], reflected: bool, x: Any, other: Any) -> Any:
    left, right = number(x), number(other)
    if not isinstance(left, Tensor) and not isinstance(right, Tensor):
        left = ops.full((), left)  # The other is a size.
    return function(right, left) if reflected else function(left, right)


def _logical(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def of_truths(*operands: Any) -> Any:
        is_true = [isinstance(x, bool) or getattr(x, "dtype", "") == "bool" for x in operands]
        refuse_if(not all(is_true), "whole numbers, and not booleans, as operands")
        return function(*operands)

    return of_truths


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "truediv true_divide": ops.div,
    "floordiv floor_divide": ops.floor_divide,
    "mod remainder": ops.remainder,
    "fmod": lambda a, b: a - _truncated(ops.div(a, b)) * b,
    "matmul mm bmm mv dot vdot": ops.matmul,
    "maximum fmax": ops.maximum,
    "minimum fmin": ops.minimum,
    "eq": ops.equal,
    "ne not_equal": ops.not_equal,
    "lt less": ops.less,
    "le less_equal": ops.less_equal,
    "gt greater": ops.greater,
    "ge greater_equal": ops.greater_equal,
    "logical_and": ops.logical_and,
    "logical_or": ops.logical_or,
    "logical_xor": lambda a, b: ops.not_equal(a != 0, b != 0),
    "and bitwise_and": _logical(ops.logical_and),
    "or bitwise_or": _logical(ops.logical_or),
    "xor bitwise_xor": _logical(ops.not_equal),
    "atan2 arctan2": ops.atan2,
    "logaddexp": ops.logaddexp,
    "hypot": lambda a, b: ops.sqrt(a * a + b * b),
}
for _names, _function in _BINARY.items():
    reads(_names)(partial(_binary, _function, False))
for _names, _function in {
    "rmul": ops.mul,
    "rdiv rtruediv": ops.div,
    "rfloordiv": ops.floor_divide,
    "rmod": ops.remainder,
    "rpow": ops.pow,
    "rmatmul": ops.matmul,
    "rand": _logical(ops.logical_and),
    "ror": _logical(ops.logical_or),
}.items():
    reads(" ".join(f"__{name}__" for name in _names.split()))(partial(_binary, _function, True))

for _name in ("tan", "atanh", "erfc", "exp2", "log2", "log10", "logit", "mish", "selu"):
    reads(_name)(getattr(ops, _name))
READERS.update(
    absolute=ops.abs,
    negative=ops.neg,
    expit=ops.sigmoid,
    sgn=ops.sign,
    arctan=ops.atan,
    einsum=lambda equation, *x: ops.einsum(
        equation, *(x[0] if isinstance(x[0], list | tuple) else x)
    ),
    isinf=lambda x: ops.equal(ops.abs(x), math.inf),
    isneginf=lambda x: ops.equal(x, -math.inf),
    isposinf=lambda x: ops.equal(x, math.inf),
    inner=lambda x, other: x @ (other if other.ndim == 1 else ops.swapaxes(other, -2, -1)),
    tensordot=lambda a, b, dims=2: ops.tensor_dot(a, b, dims),
    trace=ops.trace,
    frac=lambda x: x - _truncated(x),
    lerp=lambda x, end, weight: x + (end - x) * weight,
    addcmul=lambda x, a, b, value=1: x + _scaled(a * b, value),
    addcdiv=lambda x, a, b, value=1: x + _scaled(a / b, value),
    cosine_similarity=lambda x1, x2, dim=1, eps=1e-8: ops.cosine_similarity(x1, x2, dim, eps),
)


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


@reads("add __radd__")
def _add(x: Any, other: Any, alpha: float = 1) -> Any:
    if type(other) is int and other == 0:  # As `sum` begins.
        return x
    both = all(getattr(each, "dtype", "") == "bool" for each in (x, other))
    return _binary(ops.logical_or if both else ops.add, False, x, _scaled(other, alpha))


@reads("mul multiply")
def _mul(x: Any, other: Any) -> Any:
    is_one = type(other) in (int, float) and other == 1
    return x if is_one else _binary(ops.mul, False, x, other)


@reads("sub subtract")
def _sub(x: Any, other: Any, alpha: float = 1) -> Any:
    return _binary(ops.sub, False, x, _scaled(other, alpha))


@reads("rsub __rsub__")
def _reflected_sub(x: Any, other: Any, alpha: float = 1) -> Any:
    return _binary(ops.sub, True, _scaled(x, alpha), other)


@reads("div divide")
def _div(x: Any, other: Any, rounding_mode: str | None = None) -> Any:
    quotient = _binary(ops.floor_divide if rounding_mode == "floor" else ops.div, False, x, other)
    return _truncated(quotient) if rounding_mode == "trunc" else quotient


@reads("pow")
def _pow(x: Any, exponent: Any) -> Any:
    return _binary(ops.pow, False, x, exponent)


@reads("invert bitwise_not")
def _invert(x: Tensor) -> Any:
    return ops.logical_not(x) if x.dtype == "bool" else -1 - x


@reads("clamp clip")
def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Any:
    bounds = [number(bound) for bound in (min, max)]
    low, high = (None if isinstance(b, float) and math.isinf(b) else b for b in bounds)
    if all(isinstance(bound, int | float | None) for bound in (low, high)):
        return x if low is high is None else ops.clamp(x, low, high)
    x = x if low is None else ops.maximum(x, low)
    return x if high is None else ops.minimum(x, high)


READERS.update(
    clamp_min=lambda x, min: _clamp(x, min),
    clamp_max=lambda x, max: _clamp(x, None, max),
)


@reads("nan_to_num")
def _nan_to_num(x: Tensor, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = 3.4028234663852886e38
    x = ops.where(ops.isnan(x), nan or 0.0, x)
    x = ops.where(x == math.inf, largest if posinf is None else posinf, x)
    return ops.where(x == -math.inf, -largest if neginf is None else neginf, x)


@reads("addmm baddbmm addmv")
def _add_product(x: Tensor, *given: Any, beta: float = 1, alpha: float = 1, **named: Any) -> Any:
    left, right = *given, *(named[key] for key in sorted(named))
    product = _scaled(left @ right, alpha)
    return product + _scaled(x, beta) if beta else product


# Reductions


def _axes(dim: Any) -> Any:
    return tuple(dim) or None if isinstance(dim, list | tuple) else dim


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def read(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        x = x if dtype is None or x.dtype == dtype else ops.cast(x, dtype)
        return function(x, _axes(dim), keepdim)

    return read


for _name in ("sum", "mean", "prod", "amax", "amin", "any", "all", "logsumexp"):
    reads(_name)(_reduction(getattr(ops, _name)))


def _extreme(reduce: Any, position: Any, of_two: Any) -> Callable[..., Any]:
    def read(x: Tensor, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
        if other is not None or isinstance(dim, Tensor):
            return _binary(of_two, False, x, dim if other is None else other)
        return reduce(x) if dim is None else (reduce(x, dim, keepdim), position(x, dim, keepdim))

    return read


def _spread(function: Callable[..., Any], with_mean: bool) -> Callable[..., Any]:
    def read(
        x: Tensor,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: int | None = None,
    ) -> Any:
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (_axes(dim), unbiased)
        spread = function(x, dim, int(unbiased) if correction is None else correction, keepdim)
        return (spread, ops.mean(x, dim, keepdim)) if with_mean else spread

    return read


READERS.update(
    max=_extreme(ops.amax, ops.argmax, ops.maximum),
    min=_extreme(ops.amin, ops.argmin, ops.minimum),
    var=_spread(ops.var, False),
    std=_spread(ops.std, False),
    var_mean=_spread(ops.var, True),
    std_mean=_spread(ops.std, True),
    count_nonzero=lambda x, dim=None: ops.sum(x != 0, _axes(dim)),
    argsort=lambda x, dim=-1, descending=False, stable=False: ops.sort(x, dim, descending)[1],
    sort=lambda x, dim=-1, descending=False, stable=False: ops.sort(x, dim, descending),
    topk=lambda x, k, dim=-1, largest=True, sorted=True: ops.topk(x, k, dim, largest),
)


@reads("norm linalg_norm linalg_vector_norm")
def _norm(
    x: Tensor,
    p: Any = None,
    dim: Any = None,
    keepdim: bool = False,
    dtype: Any = None,
    ord: Any = None,
) -> Any:
    power = ord if p is None else p
    if power in (None, "fro", 2):
        return ops.norm(x, None, _axes(dim), keepdim)
    if power in (1, math.inf):
        return (ops.sum if power == 1 else ops.amax)(ops.abs(x), _axes(dim), keepdim)
    return ops.norm(x, power, _axes(dim), keepdim)


@reads("normalize")
def _normalize(x: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Any:
    return x / ops.clamp(_norm(x, p, dim, True), eps)


@reads("_weight_norm")
def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Any:
    others = tuple(axis for axis in range(v.ndim) if axis != dim % v.ndim)
    return v * (g / ops.norm(v, None, others, True))


@reads("cdist")
def _distances(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: Any = None) -> Any:
    return _norm(ops.expand_dims(x1, -2) - ops.expand_dims(x2, -3), p, -1)


@reads("diff")
def _diff(x: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    parts = [part for part in (prepend, x, append) if part is not None]
    x, before = ops.concat(parts, dim) if parts[1:] else x, [slice(None)] * (dim % x.ndim)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x

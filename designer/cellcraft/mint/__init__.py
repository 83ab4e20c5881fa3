"""`mindspore.mint`: the common functions and layers under PyTorch's names and arguments."""

# ruff: noqa: I001
# fmt: off
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.mint import nn
from cellcraft.mint.functions import (
    add, all, allclose, amax, amin, any, argmin, argsort, bernoulli, cat, chunk, clamp, clone,
    cumsum, equal, flatten, gather, index_select, linspace, max, mean, meshgrid, min, multinomial,
    narrow, norm, ones, permute, prod, randint, randperm, repeat_interleave, scatter, scatter_add,
    select, softmax, sort, split, squeeze, stack, std, sub, topk, transpose, var, where, zeros,
)
from cellcraft.ops import (
    abs, acos, addmm, arange, argmax, asin, atan, atan2, atanh, baddbmm, bitwise_and, bitwise_or,
    bitwise_xor, bmm, broadcast_to, cdist, ceil, cos, cosh, cumprod, div, divide, dot, einsum, eq,
    erf, erfc, exp, exp2, expm1, eye, flip, floor, floor_divide, fmod, frac, full, full_like, ge,
    greater, greater_equal, gt, isclose, isfinite, isinf, isnan, le, lerp, less, less_equal, log,
    log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or, logical_xor, logsumexp, lt,
    masked_select, matmul, maximum, minimum, mm, mul, nan_to_num, ne, neg, negative, nonzero,
    not_equal, ones_like, outer, pow, rand, rand_like, randn, randn_like, reciprocal, remainder,
    reshape, roll, round, rsqrt, searchsorted, sigmoid, sign, sin, sinh, sqrt, square, sum,
    swapaxes, t, tan, tanh, tile, trace, tril, triu, trunc, unbind, unsqueeze, xlogy, zeros_like,
)

clip, concat, empty = clamp, cat, zeros

__all__ = [
    "abs", "acos", "add", "addmm", "all", "allclose", "amax", "amin", "any", "arange", "argmax",
    "argmin", "argsort", "asin", "atan", "atan2", "atanh", "baddbmm", "bernoulli", "bitwise_and",
    "bitwise_or", "bitwise_xor", "bmm", "broadcast_to", "cat", "cdist", "ceil", "chunk", "clamp",
    "clip", "clone", "concat", "cos", "cosh", "cumprod", "cumsum", "div", "divide", "dot", "einsum",
    "empty", "eq", "equal", "erf", "erfc", "exp", "exp2", "expm1", "eye", "flatten", "flip",
    "floor", "floor_divide", "fmod", "frac", "full", "full_like", "gather", "ge", "greater",
    "greater_equal", "gt", "index_select", "isclose", "isfinite", "isinf", "isnan", "le", "lerp",
    "less", "less_equal", "linspace", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "lt", "masked_select", "matmul", "max",
    "maximum", "mean", "meshgrid", "min", "minimum", "mm", "mul", "multinomial", "nan_to_num",
    "narrow", "ne", "neg", "negative", "nn", "nonzero", "norm", "not_equal", "ones", "ones_like",
    "outer", "permute", "pow", "prod", "rand", "rand_like", "randint", "randn", "randn_like",
    "randperm", "reciprocal", "remainder", "repeat_interleave", "reshape", "roll", "round", "rsqrt",
    "scatter", "scatter_add", "searchsorted", "select", "sigmoid", "sign", "sin", "sinh", "softmax",
    "sort", "split", "sqrt", "square", "squeeze", "stack", "std", "sub", "sum", "swapaxes", "t",
    "tan", "tanh", "tile", "topk", "trace", "transpose", "tril", "triu", "trunc", "unbind",
    "unsqueeze", "var", "where", "xlogy", "zeros", "zeros_like",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)

"""`mindspore.numpy`: NumPy's common functions, on Tensors. They are made of `ops`."""

# ruff: noqa: I001
# fmt: off
from math import inf, nan, pi
from typing import TYPE_CHECKING

from cellcraft import ops
from cellcraft.catalogue.absent import module_getattr
from cellcraft.numpy.arranging import (
    append, array_split, broadcast_to, concatenate, diag, diagonal, expand_dims, flip, hstack,
    moveaxis, pad, ravel, repeat, reshape, roll, size, split, squeeze, stack, swapaxes, take,
    take_along_axis, tile, transpose, tril, triu, unique, vstack, where,
)
from cellcraft.numpy.creation import (
    arange, array, asarray, copy, empty, eye, full, full_like, identity, linspace, logspace,
    meshgrid, ones, ones_like, rand, randint, randn, tri, zeros, zeros_like,
)
from cellcraft.numpy.mathematics import (
    amax, amin, argmax, argmin, around, array_equal, binary, clip, count_nonzero, cumprod, cumsum,
    diff, dot, inner, isclose, mean, norm, outer, std, sum, tensordot, trace, unary, var,
)
from cellcraft.ops.dtypes import bool_, float16, float32, float64, int8, int16, int32, int64, uint8

absolute = unary(ops.abs)
arccos = unary(ops.acos)
arcsin = unary(ops.asin)
arctan = unary(ops.atan)
arctanh = unary(ops.atanh)
ceil = unary(ops.ceil)
cos = unary(ops.cos)
cosh = unary(ops.cosh)
deg2rad = unary(ops.deg2rad)
exp = unary(ops.exp)
exp2 = unary(ops.exp2)
expm1 = unary(ops.expm1)
floor = unary(ops.floor)
isfinite = unary(ops.isfinite)
isinf = unary(ops.isinf)
isnan = unary(ops.isnan)
log = unary(ops.log)
log10 = unary(ops.log10)
log1p = unary(ops.log1p)
log2 = unary(ops.log2)
logical_not = unary(ops.logical_not)
negative = unary(ops.neg)
rad2deg = unary(ops.rad2deg)
reciprocal = unary(ops.reciprocal)
rint = unary(ops.round)
sign = unary(ops.sign)
sin = unary(ops.sin)
sinh = unary(ops.sinh)
sqrt = unary(ops.sqrt)
square = unary(ops.square)
tan = unary(ops.tan)
tanh = unary(ops.tanh)
trunc = unary(ops.trunc)

add = binary(ops.add)
arctan2 = binary(ops.atan2)
bitwise_and = binary(ops.bitwise_and)
bitwise_or = binary(ops.bitwise_or)
bitwise_xor = binary(ops.bitwise_xor)
divide = binary(ops.div)
equal = binary(ops.equal)
floor_divide = binary(ops.floor_divide)
fmod = binary(ops.fmod)
greater = binary(ops.greater)
greater_equal = binary(ops.greater_equal)
less = binary(ops.less)
less_equal = binary(ops.less_equal)
logaddexp = binary(ops.logaddexp)
logical_and = binary(ops.logical_and)
logical_or = binary(ops.logical_or)
logical_xor = binary(ops.logical_xor)
matmul = binary(ops.matmul)
maximum = binary(ops.maximum)
minimum = binary(ops.minimum)
multiply = binary(ops.mul)
not_equal = binary(ops.not_equal)
power = binary(ops.pow)
remainder = binary(ops.remainder)
subtract = binary(ops.sub)

abs, max, min, mod, round, true_divide = absolute, amax, amin, remainder, around, divide

__all__ = [
    "abs", "absolute", "add", "amax", "amin", "append", "arange", "arccos", "arcsin", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "around", "array", "array_equal", "array_split",
    "asarray", "bitwise_and", "bitwise_or", "bitwise_xor", "bool_", "broadcast_to",
    "ceil", "clip", "concatenate", "copy", "cos", "cosh", "count_nonzero", "cumprod", "cumsum",
    "deg2rad", "diag", "diagonal", "diff", "divide", "dot", "empty", "equal", "exp", "exp2",
    "expand_dims", "expm1", "eye", "flip", "float16", "float32", "float64", "floor", "floor_divide",
    "fmod", "full", "full_like", "greater", "greater_equal", "hstack", "identity", "inf", "inner",
    "int8", "int16", "int32", "int64", "isclose", "isfinite", "isinf", "isnan", "less",
    "less_equal", "linspace", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "matmul", "max", "maximum", "mean",
    "meshgrid", "min", "minimum", "mod", "moveaxis", "multiply", "nan", "negative", "norm",
    "not_equal", "ones", "ones_like", "outer", "pad", "pi", "power", "rad2deg", "rand", "randint",
    "randn", "ravel", "reciprocal", "remainder", "repeat", "reshape", "rint", "roll", "round",
    "sign", "sin", "sinh", "size", "split", "sqrt", "square", "squeeze", "stack", "std", "subtract",
    "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace",
    "transpose", "tri", "tril", "triu", "true_divide", "trunc", "uint8", "unique", "var",
    "vstack", "where", "zeros", "zeros_like",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)

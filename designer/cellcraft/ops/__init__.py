"""Operations on Tensors, in three families (array, math, nn), as functions and as classes."""

# ruff: noqa: I001
# fmt: off
from cellcraft.ops.activations import (
    elu, gelu, hardsigmoid, hardswish, leaky_relu, log_softmax, prelu, relu, relu6, sigmoid, silu,
    softmax, softplus, tanh,
)
from cellcraft.ops.array_ops import (
    broadcast_to, cast, chunk, concat, expand_dims, flatten, flip, masked_fill, permute, rank,
    reshape, shape, size, split, squeeze, stack, stop_gradient, swapaxes, tile, transpose, tril,
    triu, unsqueeze, unstack, where,
)
from cellcraft.ops.autodiff import GradOperation, grad, value_and_grad
from cellcraft.ops.contraction import einsum
from cellcraft.ops.creation import (
    arange, eye, full, full_like, ones, ones_like, rand, rand_like, randn, randn_like,
    standard_normal, zeros, zeros_like,
)
from cellcraft.ops.indexing import gather, gather_elements, gather_nd, getitem, one_hot
from cellcraft.ops.loss_ops import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, huber_loss, kl_div,
    l1_loss, mse_loss, nll_loss, smooth_l1_loss,
)
from cellcraft.ops.math_ops import (
    abs, add, bmm, ceil, clamp, clip_by_value, cos, div, equal, erf, exp, floor, floor_divide,
    greater, greater_equal, isfinite, isnan, less, less_equal, log, logical_and, logical_not,
    logical_or, matmul, maximum, minimum, mul, neg, not_equal, pow, reciprocal, remainder, round,
    rsqrt, sign, sin, sqrt, square, sub,
)
from cellcraft.ops.nn_ops import (
    adaptive_avg_pool2d, avg_pool2d, bias_add, conv2d, dense, dropout, interpolate, layer_norm,
    max_pool2d, pad, pixel_shuffle,
)
from cellcraft.ops.primitives import (
    Abs, Add, Argmax, Argmin, Assign, AssignAdd, AssignSub, AvgPool, BatchMatMul, BiasAdd,
    BroadcastTo, Cast, Ceil, Concat, Conv2D, Cos, CumSum, Dense, Depend, Div, Elu, Equal, Erf, Exp,
    ExpandDims, Eye, Fill, Flatten, Floor, FloorDiv, FloorMod, Gather, GatherD, GatherNd, GeLU,
    Greater, GreaterEqual, HSigmoid, HSwish, IsFinite, IsNan, L2Normalize, Less, LessEqual, Log,
    LogSoftmax, LogicalAnd, LogicalNot, LogicalOr, MaskedFill, MatMul, MaxPool, Maximum, Minimum,
    Mul, Neg, NotEqual, OneHot, Ones, OnesLike, PReLU, Pad, Pow, Primitive, Rank, ReLU, ReLU6,
    RealDiv, Reciprocal, ReduceAll, ReduceAny, ReduceMax, ReduceMean, ReduceMin, ReduceProd,
    ReduceSum, Reshape, Round, Rsqrt, Select, Shape, Sigmoid, Sign, Sin, Size, Slice, Softmax,
    Softplus, Split, Sqrt, Square, Squeeze, Stack, StridedSlice, Sub, Tanh, Tile, TopK, Transpose,
    Unstack, Zeros, ZerosLike,
)
from cellcraft.ops.reductions import (
    all, amax, amin, any, argmax, argmin, cosine_similarity, cumsum, logsumexp, max, mean, min,
    norm, prod, sort, std, sum, topk, var,
)
from cellcraft.ops.updates import (
    assign, assign_add, assign_sub, clip_by_global_norm, clip_by_norm, depend,
)

cat, floor_div, select = concat, floor_divide, where

__all__ = [
    "Abs", "Add", "Argmax", "Argmin", "Assign", "AssignAdd", "AssignSub", "AvgPool", "BatchMatMul",
    "BiasAdd", "BroadcastTo", "Cast", "Ceil", "Concat", "Conv2D", "Cos", "CumSum", "Dense",
    "Depend", "Div", "Elu", "Equal", "Erf", "Exp", "ExpandDims", "Eye", "Fill", "Flatten", "Floor",
    "FloorDiv", "FloorMod", "Gather", "GatherD", "GatherNd", "GeLU", "GradOperation", "Greater",
    "GreaterEqual", "HSigmoid", "HSwish", "IsFinite", "IsNan", "L2Normalize", "Less", "LessEqual",
    "Log", "LogSoftmax", "LogicalAnd", "LogicalNot", "LogicalOr", "MaskedFill", "MatMul", "MaxPool",
    "Maximum", "Minimum", "Mul", "Neg", "NotEqual", "OneHot", "Ones", "OnesLike", "PReLU", "Pad",
    "Pow", "Primitive", "Rank", "ReLU", "ReLU6", "RealDiv", "Reciprocal", "ReduceAll", "ReduceAny",
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Reshape", "Round", "Rsqrt",
    "Select", "Shape", "Sigmoid", "Sign", "Sin", "Size", "Slice", "Softmax", "Softplus", "Split",
    "Sqrt", "Square", "Squeeze", "Stack", "StridedSlice", "Sub", "Tanh", "Tile", "TopK",
    "Transpose", "Unstack", "Zeros", "ZerosLike", "abs", "adaptive_avg_pool2d", "add", "all",
    "amax", "amin", "any", "arange", "argmax", "argmin", "assign", "assign_add", "assign_sub",
    "avg_pool2d", "bias_add", "binary_cross_entropy", "binary_cross_entropy_with_logits", "bmm",
    "broadcast_to", "cast", "cat", "ceil", "chunk", "clamp", "clip_by_global_norm", "clip_by_norm",
    "clip_by_value", "concat", "conv2d", "cos", "cosine_similarity", "cross_entropy", "cumsum",
    "dense", "depend", "div", "dropout", "einsum", "elu", "equal", "erf", "exp", "expand_dims",
    "eye", "flatten", "flip", "floor", "floor_div", "floor_divide", "full", "full_like", "gather",
    "gather_elements", "gather_nd", "gelu", "getitem", "grad", "greater", "greater_equal",
    "hardsigmoid", "hardswish", "huber_loss", "interpolate", "isfinite", "isnan", "kl_div",
    "l1_loss", "layer_norm", "leaky_relu", "less", "less_equal", "log", "log_softmax",
    "logical_and", "logical_not", "logical_or", "logsumexp", "masked_fill", "matmul", "max",
    "max_pool2d", "maximum", "mean", "min", "minimum", "mse_loss", "mul", "neg", "nll_loss", "norm",
    "not_equal", "one_hot", "ones", "ones_like", "pad", "permute", "pixel_shuffle", "pow", "prelu",
    "prod", "rand", "rand_like", "randn", "randn_like", "rank", "reciprocal", "relu", "relu6",
    "remainder", "reshape", "round", "rsqrt", "select", "shape", "sigmoid", "sign", "silu", "sin",
    "size", "smooth_l1_loss", "softmax", "softplus", "sort", "split", "sqrt", "square", "squeeze",
    "stack", "standard_normal", "std", "stop_gradient", "sub", "sum", "swapaxes", "tanh", "tile",
    "topk", "transpose", "tril", "triu", "unsqueeze", "unstack", "value_and_grad", "var", "where",
    "zeros", "zeros_like",
]

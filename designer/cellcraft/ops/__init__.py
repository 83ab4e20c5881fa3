"""Operations on Tensors, in three families (array, math, nn), as functions and as classes."""

# ruff: noqa: I001
# fmt: off
from cellcraft.ops.activations import (
    celu, elu, fast_gelu, gelu, glu, hardsigmoid, hardswish, hardtanh, leaky_relu, log_softmax,
    logsigmoid, mish, prelu, relu, relu6, selu, sigmoid, silu, softmax, softmin, softplus, softsign,
    tanh,
)
from cellcraft.ops.array_ops import (
    broadcast_to, cast, chunk, concat, expand_dims, flatten, flip, masked_fill, permute, rank,
    reshape, shape, size, split, squeeze, stack, stop_gradient, swapaxes, tile, transpose, tril,
    triu, unsqueeze, unstack, where,
)
from cellcraft.ops.attention import scaled_dot_product_attention
from cellcraft.ops.autodiff import GradOperation, grad, value_and_grad
from cellcraft.ops.contraction import einsum
from cellcraft.ops.creation import (
    arange, eye, fill, full, full_like, linspace, ones, ones_like, scalar_to_tensor, tuple_to_array,
    zeros, zeros_like,
)
from cellcraft.ops.filtering import (
    adaptive_avg_pool1d, adaptive_max_pool2d, avg_pool1d, conv1d, conv3d, conv_transpose2d,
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
from cellcraft.ops.modes import batch_norm, if_training
from cellcraft.ops.nn_ops import (
    adaptive_avg_pool2d, avg_pool2d, bias_add, conv2d, dense, dropout, interpolate, layer_norm,
    max_pool2d, pad, pixel_shuffle,
)
from cellcraft.ops.normalizing import group_norm
from cellcraft.ops.primitives import (
    Abs, Add, Argmax, Argmin, Assign, AssignAdd, AssignSub, AvgPool, BatchMatMul, BiasAdd,
    BroadcastTo, Cast, Ceil, Concat, Conv2D, Cos, CumSum, Dense, Depend, Div, Elu, Equal, Erf, Exp,
    ExpandDims, Eye, Fill, Flatten, Floor, FloorDiv, FloorMod, Gather, GatherD, GatherNd, GeLU,
    Greater, GreaterEqual, HSigmoid, HSwish, IsFinite, IsNan, L2Normalize, LayerNorm, Less,
    LessEqual, Log, LogSoftmax, LogicalAnd, LogicalNot, LogicalOr, MaskedFill, MatMul, MaxPool,
    Maximum, Minimum, Mul, Neg, NotEqual, OneHot, Ones, OnesLike, PReLU, Pad, Pow, Primitive, Rank,
    ReLU, ReLU6, RealDiv, Reciprocal, ReduceAll, ReduceAny, ReduceMax, ReduceMean, ReduceMin,
    ReduceProd, ReduceSum, Reshape, Round, Rsqrt, Select, Shape, Sigmoid, Sign, Sin, Size, Slice,
    Softmax, Softplus, Split, Sqrt, Square, Squeeze, Stack, StridedSlice, Sub, Tanh, Tile, TopK,
    Transpose, Unstack, Zeros, ZerosLike,
)
from cellcraft.ops.products import addmm, baddbmm, cdist, cumprod, dot, mm, outer, tensor_dot
from cellcraft.ops.random_ops import (
    bernoulli, dropout2d, multinomial, normal, rand, rand_like, randint, randn, randn_like,
    randperm, shuffle, standard_normal, uniform,
)
from cellcraft.ops.rearranging import (
    diag, diagonal, hstack, index_select, meshgrid, movedim, narrow, pixel_unshuffle,
    repeat_elements, repeat_interleave, roll, t, tensor_split, trace, unbind, unfold, vstack,
)
from cellcraft.ops.reductions import (
    all, amax, amin, any, argmax, argmin, cosine_similarity, cumsum, logsumexp, max, mean, min,
    norm, prod, sort, std, sum, topk, var,
)
from cellcraft.ops.scattering import (
    scatter, scatter_nd, tensor_scatter_add, tensor_scatter_elements, tensor_scatter_update,
    unsorted_segment_sum,
)
from cellcraft.ops.transcendental import (
    acos, asin, atan, atan2, atanh, cosh, erfc, exp2, expm1, log10, log1p, log2, logaddexp, logit,
    sinh, tan,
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
    "GreaterEqual", "HSigmoid", "HSwish", "IsFinite", "IsNan", "L2Normalize", "LayerNorm", "Less",
    "LessEqual", "Log", "LogSoftmax", "LogicalAnd", "LogicalNot", "LogicalOr", "MaskedFill",
    "MatMul", "MaxPool", "Maximum", "Minimum", "Mul", "Neg", "NotEqual", "OneHot", "Ones",
    "OnesLike", "PReLU", "Pad", "Pow", "Primitive", "Rank", "ReLU", "ReLU6", "RealDiv",
    "Reciprocal", "ReduceAll", "ReduceAny", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd",
    "ReduceSum", "Reshape", "Round", "Rsqrt", "Select", "Shape", "Sigmoid", "Sign", "Sin", "Size",
    "Slice", "Softmax", "Softplus", "Split", "Sqrt", "Square", "Squeeze", "Stack", "StridedSlice",
    "Sub", "Tanh", "Tile", "TopK", "Transpose", "Unstack", "Zeros", "ZerosLike", "abs", "acos",
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool2d", "add", "addmm", "all",
    "amax", "amin", "any", "arange", "argmax", "argmin", "asin", "assign", "assign_add",
    "assign_sub", "atan", "atan2", "atanh", "avg_pool1d", "avg_pool2d", "baddbmm", "batch_norm",
    "bernoulli", "bias_add", "binary_cross_entropy", "binary_cross_entropy_with_logits", "bmm",
    "broadcast_to", "cast", "cat", "cdist", "ceil", "celu", "chunk", "clamp", "clip_by_global_norm",
    "clip_by_norm", "clip_by_value", "concat", "conv1d", "conv2d", "conv3d", "conv_transpose2d",
    "cos", "cosh", "cosine_similarity", "cross_entropy", "cumprod", "cumsum", "dense", "depend",
    "diag", "diagonal", "div", "dot", "dropout", "dropout2d", "einsum", "elu", "equal", "erf",
    "erfc", "exp", "exp2", "expand_dims", "expm1", "eye", "fast_gelu", "fill", "flatten", "flip",
    "floor", "floor_div", "floor_divide", "full", "full_like", "gather", "gather_elements",
    "gather_nd", "gelu", "getitem", "glu", "grad", "greater", "greater_equal", "group_norm",
    "hardsigmoid", "hardswish", "hardtanh", "hstack", "huber_loss", "if_training", "index_select",
    "interpolate", "isfinite", "isnan", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "less",
    "less_equal", "linspace", "log", "log1p", "log2", "log10", "log_softmax", "logaddexp",
    "logical_and", "logical_not", "logical_or", "logit", "logsigmoid", "logsumexp", "masked_fill",
    "matmul", "max", "max_pool2d", "maximum", "mean", "meshgrid", "min", "minimum", "mish", "mm",
    "movedim", "mse_loss", "mul", "multinomial", "narrow", "neg", "nll_loss", "norm", "normal",
    "not_equal", "one_hot", "ones", "ones_like", "outer", "pad", "permute", "pixel_shuffle",
    "pixel_unshuffle", "pow", "prelu", "prod", "rand", "rand_like", "randint", "randn",
    "randn_like", "randperm", "rank", "reciprocal", "relu", "relu6", "remainder", "repeat_elements",
    "repeat_interleave", "reshape", "roll", "round", "rsqrt", "scalar_to_tensor",
    "scaled_dot_product_attention", "scatter", "scatter_nd", "select", "selu", "shape", "shuffle",
    "sigmoid", "sign", "silu", "sin", "sinh", "size", "smooth_l1_loss", "softmax", "softmin",
    "softplus", "softsign", "sort", "split", "sqrt", "square", "squeeze", "stack",
    "standard_normal", "std", "stop_gradient", "sub", "sum", "swapaxes", "t", "tan", "tanh",
    "tensor_dot", "tensor_scatter_add", "tensor_scatter_elements", "tensor_scatter_update",
    "tensor_split", "tile", "topk", "trace", "transpose", "tril", "triu", "tuple_to_array",
    "unbind", "unfold", "uniform", "unsorted_segment_sum", "unsqueeze", "unstack", "value_and_grad",
    "var", "vstack", "where", "zeros", "zeros_like",
]

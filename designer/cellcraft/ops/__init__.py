"""Operations on Tensors, in three families (array, math, nn), as functions and as classes."""

# ruff: noqa: I001
# fmt: off
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.ops import functional as functional, operations as operations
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
from cellcraft.ops.custom_gradient import HookBackward
from cellcraft.ops.elementwise import (
    addcdiv, addcmul, addn, bitwise_and, bitwise_or, bitwise_xor, deg2rad, div, dtype, fmod, frac,
    identity, is_floating_point, is_tensor, isclose, isinf, lerp, logical_xor, nan_to_num, rad2deg,
    trunc, xlogy,
)
from cellcraft.ops.filtering import (
    adaptive_avg_pool1d, adaptive_max_pool2d, avg_pool1d, conv1d, conv3d, conv_transpose2d,
)
from cellcraft.ops.indexing import gather, gather_elements, gather_nd, getitem, one_hot
from cellcraft.ops.loss_ops import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, huber_loss, kl_div,
    l1_loss, mse_loss, nll_loss, smooth_l1_loss,
)
from cellcraft.ops.mapping import HyperMap, Map, MultitypeFuncGraph, constexpr, partial, vmap
from cellcraft.ops.math_ops import (
    abs, add, bmm, ceil, clamp, clip_by_value, cos, equal, erf, exp, floor, floor_divide, greater,
    greater_equal, isfinite, isnan, less, less_equal, log, logical_and, logical_not, logical_or,
    matmul, maximum, minimum, mul, neg, not_equal, pow, reciprocal, remainder, round, rsqrt, sign,
    sin, sqrt, square, sub,
)
from cellcraft.ops.modes import batch_norm, if_training
from cellcraft.ops.nn_ops import (
    adaptive_avg_pool2d, avg_pool2d, bias_add, conv2d, dense, dropout, interpolate, layer_norm,
    max_pool2d, pad, pixel_shuffle,
)
from cellcraft.ops.nn_primitives import (
    AvgPool, BiasAdd, Conv2D, Dense, Elu, FastGeLU, GeLU, HSigmoid, HSwish, L2Normalize, LayerNorm,
    LogSoftmax, MaxPool, Mish, PReLU, Pad, ReLU, ReLU6, SeLU, Sigmoid, Softmax, Softplus, Softsign,
    Tanh,
)
from cellcraft.ops.normalizing import group_norm
from cellcraft.ops.older_primitives import (
    ArgMaxWithValue, ArgMinWithValue, Conv2DTranspose, Dropout, KLDivLoss, LpNorm, Partial, Print,
    ResizeBilinear, ResizeBilinearV2, ResizeNearestNeighbor, ReverseV2,
    SigmoidCrossEntropyWithLogits, SoftmaxCrossEntropyWithLogits, Sort, StandardNormal, UniformReal,
)
from cellcraft.ops.primitives import (
    ACos, Abs, Add, AddN, Argmax, Argmin, Asin, Assign, AssignAdd, AssignSub, Atan, Atan2,
    BatchMatMul, BroadcastTo, Cast, Ceil, Concat, Cos, CumSum, DType, Depend, Div, Equal, Erf, Exp,
    ExpandDims, Expm1, Eye, Fill, FillV2, Flatten, Floor, FloorDiv, FloorMod, Gather, GatherD,
    GatherNd, Greater, GreaterEqual, Identity, Inv, IsFinite, IsInf, IsNan, Less, LessEqual,
    LinSpace, Log, Log1p, LogicalAnd, LogicalNot, LogicalOr, MaskedFill, MaskedSelect, MatMul,
    Maximum, Minimum, Mod, Mul, Neg, NonZero, NotEqual, OneHot, Ones, OnesLike, Pow, Primitive,
    Range, Rank, RealDiv, Reciprocal, ReduceAll, ReduceAny, ReduceMax, ReduceMean, ReduceMin,
    ReduceProd, ReduceSum, Reshape, Round, Rsqrt, ScalarToTensor, ScatterNd, Select, Shape, Sign,
    Sin, Size, Slice, Split, Sqrt, Square, Squeeze, Stack, StridedSlice, Sub, Tan, TensorScatterAdd,
    TensorScatterUpdate, Tile, TopK, Transpose, TupleToArray, Unique, UnsortedSegmentSum, Unstack,
    Zeros, ZerosLike,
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
from cellcraft.ops.searching import (
    argsort, bincount, count_nonzero, masked_select, median, nonzero, searchsorted, sequence_mask,
    unique,
)
from cellcraft.ops.transcendental import (
    acos, asin, atan, atan2, atanh, cosh, erfc, exp2, expm1, log10, log1p, log2, logaddexp, logit,
    sinh, tan,
)
from cellcraft.ops.updates import (
    assign, assign_add, assign_sub, clip_by_global_norm, clip_by_norm, depend,
)

cat, floor_div, select = concat, floor_divide, where
absolute, clip, divide, multiply, negative, subtract = abs, clamp, div, mul, neg, sub
eq, ne, gt, ge, lt, le = equal, not_equal, greater, greater_equal, less, less_equal
argwhere, inv, moveaxis, numel, pows, top_k = nonzero, reciprocal, movedim, size, pow, topk
reduce_max, reduce_mean, reduce_min, reduce_sum = amax, mean, amin, sum

__all__ = [
    "ACos", "Abs", "Add", "AddN", "ArgMaxWithValue", "ArgMinWithValue", "Argmax", "Argmin", "Asin",
    "Assign", "AssignAdd", "AssignSub", "Atan", "Atan2", "AvgPool", "BatchMatMul", "BiasAdd",
    "BroadcastTo", "Cast", "Ceil", "Concat", "Conv2D", "Conv2DTranspose", "Cos", "CumSum", "DType",
    "Dense", "Depend", "Div", "Dropout", "Elu", "Equal", "Erf", "Exp", "ExpandDims", "Expm1", "Eye",
    "FastGeLU", "Fill", "FillV2", "Flatten", "Floor", "FloorDiv", "FloorMod", "Gather", "GatherD",
    "GatherNd", "GeLU", "GradOperation", "Greater", "GreaterEqual", "HSigmoid", "HSwish",
    "HookBackward", "HyperMap", "Identity", "Inv", "IsFinite", "IsInf", "IsNan", "KLDivLoss",
    "L2Normalize", "LayerNorm", "Less", "LessEqual", "LinSpace", "Log", "Log1p", "LogSoftmax",
    "LogicalAnd", "LogicalNot", "LogicalOr", "LpNorm", "Map", "MaskedFill", "MaskedSelect",
    "MatMul", "MaxPool", "Maximum", "Minimum", "Mish", "Mod", "Mul", "MultitypeFuncGraph", "Neg",
    "NonZero", "NotEqual", "OneHot", "Ones", "OnesLike", "PReLU", "Pad", "Partial", "Pow",
    "Primitive", "Print", "Range", "Rank", "ReLU", "ReLU6", "RealDiv", "Reciprocal", "ReduceAll",
    "ReduceAny", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Reshape",
    "ResizeBilinear", "ResizeBilinearV2", "ResizeNearestNeighbor", "ReverseV2", "Round", "Rsqrt",
    "ScalarToTensor", "ScatterNd", "SeLU", "Select", "Shape", "Sigmoid",
    "SigmoidCrossEntropyWithLogits", "Sign", "Sin", "Size", "Slice", "Softmax",
    "SoftmaxCrossEntropyWithLogits", "Softplus", "Softsign", "Sort", "Split", "Sqrt", "Square",
    "Squeeze", "Stack", "StandardNormal", "StridedSlice", "Sub", "Tan", "Tanh", "TensorScatterAdd",
    "TensorScatterUpdate", "Tile", "TopK", "Transpose", "TupleToArray", "UniformReal", "Unique",
    "UnsortedSegmentSum", "Unstack", "Zeros", "ZerosLike", "abs", "absolute", "acos",
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool2d", "add", "addcdiv",
    "addcmul", "addmm", "addn", "all", "amax", "amin", "any", "arange", "argmax", "argmin",
    "argsort", "argwhere", "asin", "assign", "assign_add", "assign_sub", "atan", "atan2", "atanh",
    "avg_pool1d", "avg_pool2d", "baddbmm", "batch_norm", "bernoulli", "bias_add",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "bincount", "bitwise_and",
    "bitwise_or", "bitwise_xor", "bmm", "broadcast_to", "cast", "cat", "cdist", "ceil", "celu",
    "chunk", "clamp", "clip", "clip_by_global_norm", "clip_by_norm", "clip_by_value", "concat",
    "constexpr", "conv1d", "conv2d", "conv3d", "conv_transpose2d", "cos", "cosh",
    "cosine_similarity", "count_nonzero", "cross_entropy", "cumprod", "cumsum", "deg2rad", "dense",
    "depend", "diag", "diagonal", "div", "divide", "dot", "dropout", "dropout2d", "dtype", "einsum",
    "elu", "eq", "equal", "erf", "erfc", "exp", "exp2", "expand_dims", "expm1", "eye", "fast_gelu",
    "fill", "flatten", "flip", "floor", "floor_div", "floor_divide", "fmod", "frac", "full",
    "full_like", "gather", "gather_elements", "gather_nd", "ge", "gelu", "getitem", "glu", "grad",
    "greater", "greater_equal", "group_norm", "gt", "hardsigmoid", "hardswish", "hardtanh",
    "hstack", "huber_loss", "identity", "if_training", "index_select", "interpolate", "inv",
    "is_floating_point", "is_tensor", "isclose", "isfinite", "isinf", "isnan", "kl_div", "l1_loss",
    "layer_norm", "le", "leaky_relu", "lerp", "less", "less_equal", "linspace", "log", "log1p",
    "log2", "log10", "log_softmax", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logit", "logsigmoid", "logsumexp", "lt", "masked_fill", "masked_select",
    "matmul", "max", "max_pool2d", "maximum", "mean", "median", "meshgrid", "min", "minimum",
    "mish", "mm", "moveaxis", "movedim", "mse_loss", "mul", "multinomial", "multiply", "nan_to_num",
    "narrow", "ne", "neg", "negative", "nll_loss", "nonzero", "norm", "normal", "not_equal",
    "numel", "one_hot", "ones", "ones_like", "outer", "pad", "partial", "permute", "pixel_shuffle",
    "pixel_unshuffle", "pow", "pows", "prelu", "prod", "rad2deg", "rand", "rand_like", "randint",
    "randn", "randn_like", "randperm", "rank", "reciprocal", "reduce_max", "reduce_mean",
    "reduce_min", "reduce_sum", "relu", "relu6", "remainder", "repeat_elements",
    "repeat_interleave", "reshape", "roll", "round", "rsqrt", "scalar_to_tensor",
    "scaled_dot_product_attention", "scatter", "scatter_nd", "searchsorted", "select", "selu",
    "sequence_mask", "shape", "shuffle", "sigmoid", "sign", "silu", "sin", "sinh", "size",
    "smooth_l1_loss", "softmax", "softmin", "softplus", "softsign", "sort", "split", "sqrt",
    "square", "squeeze", "stack", "standard_normal", "std", "stop_gradient", "sub", "subtract",
    "sum", "swapaxes", "t", "tan", "tanh", "tensor_dot", "tensor_scatter_add",
    "tensor_scatter_elements", "tensor_scatter_update", "tensor_split", "tile", "top_k", "topk",
    "trace", "transpose", "tril", "triu", "trunc", "tuple_to_array", "unbind", "unfold", "uniform",
    "unique", "unsorted_segment_sum", "unsqueeze", "unstack", "value_and_grad", "var", "vmap",
    "vstack", "where", "xlogy", "zeros", "zeros_like",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)

"""The functions as classes, as in `ops.ReduceMean(keep_dims=True)(x, (2, 3))`.

A primitive keeps the arguments of its constructor and passes them on to a function.
"""

# Tensor's methods import this package back, so mypy meets these lines before the functions.
# mypy: disable-error-code="has-type"

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, dataclass_transform

from cellcraft.ops import (
    activations,
    array_ops,
    creation,
    indexing,
    math_ops,
    nn_ops,
    reductions,
    updates,
)
from cellcraft.ops.dtypes import int32
from cellcraft.ops.methods import Axes
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import Extent, pair
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.operators.shape import resolve_axis


@dataclass_transform(frozen_default=True)
class Primitive:
    __call__: Callable[..., Any]

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"ops.{type(self).__name__}({arguments})"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__ and cls.__annotations__:
            dataclasses.dataclass(frozen=True, repr=False)(cls)


def _plain(name: str, function: Callable[..., Any]) -> type[Primitive]:
    return type(
        name, (Primitive,), {"__call__": staticmethod(function), "__doc__": function.__doc__}
    )


# The math family

Add = _plain("Add", math_ops.add)
Sub = _plain("Sub", math_ops.sub)
Mul = _plain("Mul", math_ops.mul)
Div = _plain("Div", math_ops.div)
RealDiv = _plain("RealDiv", math_ops.div)
FloorDiv = _plain("FloorDiv", math_ops.floor_divide)
FloorMod = _plain("FloorMod", math_ops.remainder)
Pow = _plain("Pow", math_ops.pow)
Maximum = _plain("Maximum", math_ops.maximum)
Minimum = _plain("Minimum", math_ops.minimum)
Neg = _plain("Neg", math_ops.neg)
Abs = _plain("Abs", math_ops.abs)
Sign = _plain("Sign", math_ops.sign)
Exp = _plain("Exp", math_ops.exp)
Log = _plain("Log", math_ops.log)
Sqrt = _plain("Sqrt", math_ops.sqrt)
Rsqrt = _plain("Rsqrt", math_ops.rsqrt)
Square = _plain("Square", math_ops.square)
Reciprocal = _plain("Reciprocal", math_ops.reciprocal)
Sin = _plain("Sin", math_ops.sin)
Cos = _plain("Cos", math_ops.cos)
Erf = _plain("Erf", math_ops.erf)
Floor = _plain("Floor", math_ops.floor)
Ceil = _plain("Ceil", math_ops.ceil)
Round = _plain("Round", math_ops.round)
Equal = _plain("Equal", math_ops.equal)
NotEqual = _plain("NotEqual", math_ops.not_equal)
Less = _plain("Less", math_ops.less)
LessEqual = _plain("LessEqual", math_ops.less_equal)
Greater = _plain("Greater", math_ops.greater)
GreaterEqual = _plain("GreaterEqual", math_ops.greater_equal)
LogicalAnd = _plain("LogicalAnd", math_ops.logical_and)
LogicalOr = _plain("LogicalOr", math_ops.logical_or)
LogicalNot = _plain("LogicalNot", math_ops.logical_not)
IsNan = _plain("IsNan", math_ops.isnan)
IsFinite = _plain("IsFinite", math_ops.isfinite)


class MatMul(Primitive):
    """The matrix product, with either operand's last two axes exchanged first."""

    transpose_a: bool = False
    transpose_b: bool = False

    def __call__(self, a: Operand, b: Operand) -> Tensor:
        return math_ops.matmul(
            array_ops.swapaxes(a, -1, -2) if self.transpose_a else a,
            array_ops.swapaxes(b, -1, -2) if self.transpose_b else b,
        )


class BatchMatMul(MatMul):
    """The products of two batches of matrices."""


class Reduce(Primitive):
    keep_dims: bool = False


class ReduceSum(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        kept = as_tensor(x).value.dtype
        dtype = kept if kept.kind in "iu" else None
        return reductions.sum(x, None if axis == () else axis, self.keep_dims, dtype=dtype)


class ReduceMean(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        return reductions.mean(x, None if axis == () else axis, self.keep_dims)


class ReduceProd(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        return reductions.prod(x, None if axis == () else axis, self.keep_dims)


class ReduceMax(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        return reductions.amax(x, None if axis == () else axis, self.keep_dims)


class ReduceMin(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        return reductions.amin(x, None if axis == () else axis, self.keep_dims)


class ReduceAll(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        return reductions.all(x, None if axis == () else axis, self.keep_dims)


class ReduceAny(Reduce):
    def __call__(self, x: Operand, axis: Axes = ()) -> Tensor:
        return reductions.any(x, None if axis == () else axis, self.keep_dims)


class Argmax(Primitive):
    axis: int = -1
    output_type: Any = int32

    def __call__(self, input_x: Operand) -> Tensor:
        return reductions.argmax(input_x, self.axis).astype(self.output_type)


class Argmin(Argmax):
    def __call__(self, input_x: Operand) -> Tensor:
        return reductions.argmin(input_x, self.axis).astype(self.output_type)


class CumSum(Primitive):
    exclusive: bool = False
    reverse: bool = False

    def __call__(self, input: Operand, axis: int) -> Tensor:
        x = array_ops.flip(input, (axis,)) if self.reverse else as_tensor(input)
        if self.exclusive:
            later_axes = x.ndim - 1 - resolve_axis(axis, x.shape)
            x = nn_ops.pad(x, (0, 0) * later_axes + (1, -1))
        totals = reductions.cumsum(x, axis)
        return totals.flip((axis,)) if self.reverse else totals


class TopK(Primitive):
    sorted: bool = True

    def __call__(self, input_x: Operand, k: int) -> tuple[Tensor, Tensor]:
        return reductions.topk(input_x, k, sorted=self.sorted)


# The array family

Cast = _plain("Cast", array_ops.cast)
Reshape = _plain("Reshape", array_ops.reshape)
Transpose = _plain("Transpose", array_ops.transpose)
ExpandDims = _plain("ExpandDims", array_ops.expand_dims)
Tile = _plain("Tile", array_ops.tile)
Select = _plain("Select", array_ops.where)
MaskedFill = _plain("MaskedFill", array_ops.masked_fill)
Shape = _plain("Shape", array_ops.shape)
Size = _plain("Size", array_ops.size)
Rank = _plain("Rank", array_ops.rank)
Flatten = _plain("Flatten", array_ops.flatten)
Zeros = _plain("Zeros", creation.zeros)
Ones = _plain("Ones", creation.ones)
ZerosLike = _plain("ZerosLike", creation.zeros_like)
OnesLike = _plain("OnesLike", creation.ones_like)
Eye = _plain("Eye", creation.eye)
GatherD = _plain("GatherD", indexing.gather_elements)
GatherNd = _plain("GatherNd", indexing.gather_nd)
Assign = _plain("Assign", updates.assign)
AssignAdd = _plain("AssignAdd", updates.assign_add)
AssignSub = _plain("AssignSub", updates.assign_sub)
Depend = _plain("Depend", updates.depend)


class Concat(Primitive):
    axis: int = 0

    def __call__(self, tensors: Sequence[Operand]) -> Tensor:
        return array_ops.concat(tensors, self.axis)


class Stack(Concat):
    def __call__(self, tensors: Sequence[Operand]) -> Tensor:
        return array_ops.stack(tensors, self.axis)


class Unstack(Primitive):
    axis: int = 0

    def __call__(self, input_x: Operand) -> tuple[Tensor, ...]:
        return array_ops.unstack(input_x, self.axis)


class Split(Primitive):
    axis: int = 0
    output_num: int = 1

    def __call__(self, input_x: Operand) -> tuple[Tensor, ...]:
        parts = array_ops.chunk(input_x, self.output_num, self.axis)
        if len(parts) != self.output_num or parts[0].shape != parts[-1].shape:
            raise ShapeError(
                f"Split cannot cut {array_ops.shape(input_x)} into {self.output_num} equal parts "
                f"along axis {self.axis}."
            )
        return parts


class Squeeze(Primitive):
    axis: Axes = ()

    def __call__(self, input: Operand) -> Tensor:
        return array_ops.squeeze(input, None if self.axis == () else self.axis)


class BroadcastTo(Primitive):
    shape: Sequence[int]

    def __call__(self, input: Operand) -> Tensor:
        return array_ops.broadcast_to(input, self.shape)


class Gather(Primitive):
    batch_dims: int = 0

    def __call__(self, input_params: Operand, input_indices: Operand, axis: int) -> Tensor:
        return indexing.gather(input_params, input_indices, axis, self.batch_dims)


class Slice(Primitive):
    """`size` elements from `begin` along each axis; a size of -1 takes the rest."""

    def __call__(self, input_x: Operand, begin: Sequence[int], size: Sequence[Any]) -> Tensor:
        x = as_tensor(input_x)
        if not len(begin) == len(size) == x.ndim:
            raise ShapeError(f"Slice needs a begin and a size for each axis of {x.shape}.")
        pairs = list(zip(begin, size, strict=True))
        part = x[tuple(slice(start, None if n == -1 else start + n) for start, n in pairs)]
        if any(n not in (-1, got) for n, got in zip(size, part.shape, strict=True)):
            raise ShapeError(f"Slice cannot take {size} from {begin} out of {x.shape}.")
        return part


class StridedSlice(Primitive):
    def __call__(
        self, input_x: Operand, begin: Sequence[int], end: Sequence[int], strides: Sequence[int]
    ) -> Tensor:
        if not len(begin) == len(end) == len(strides):
            raise InvalidValueError("StridedSlice needs begin, end and strides of one length.")
        return indexing.getitem(input_x, tuple(map(slice, begin, end, strides)))


class Fill(Primitive):
    def __call__(self, type: Any, shape: Sequence[int], value: Operand) -> Tensor:
        return creation.full(shape, value, dtype=type)


class OneHot(Primitive):
    axis: int = -1

    def __call__(
        self, indices: Operand, depth: int, on_value: Operand, off_value: Operand
    ) -> Tensor:
        return indexing.one_hot(indices, depth, on_value, off_value, self.axis)


# The nn family

ReLU = _plain("ReLU", activations.relu)
ReLU6 = _plain("ReLU6", activations.relu6)
PReLU = _plain("PReLU", activations.prelu)
Sigmoid = _plain("Sigmoid", activations.sigmoid)
Tanh = _plain("Tanh", activations.tanh)
HSwish = _plain("HSwish", activations.hardswish)
HSigmoid = _plain("HSigmoid", activations.hardsigmoid)
Softplus = _plain("Softplus", activations.softplus)
BiasAdd = _plain("BiasAdd", nn_ops.bias_add)
Dense = _plain("Dense", nn_ops.dense)


class GeLU(Primitive):
    """The tanh approximation."""

    def __call__(self, input: Operand) -> Tensor:
        return activations.gelu(input, "tanh")


class Elu(Primitive):
    alpha: float = 1.0

    def __call__(self, input_x: Operand) -> Tensor:
        return activations.elu(input_x, self.alpha)


class Softmax(Primitive):
    axis: int = -1

    def __call__(self, input: Operand) -> Tensor:
        return activations.softmax(input, self.axis)


class LogSoftmax(Softmax):
    def __call__(self, input: Operand) -> Tensor:
        return activations.log_softmax(input, self.axis)


class LayerNorm(Primitive):
    """Gives the normalised tensor, and the mean and the variance that it was normalised by."""

    begin_norm_axis: int = 1
    begin_params_axis: int = 1
    epsilon: float = 1e-7

    def __call__(self, input_x: Operand, gamma: Operand, beta: Operand) -> tuple[Tensor, ...]:
        x = as_tensor(input_x)
        first, scaled = (
            resolve_axis(axis, x.shape) for axis in (self.begin_norm_axis, self.begin_params_axis)
        )
        if first == scaled:
            y = nn_ops.layer_norm(x, x.shape[first:], gamma, beta, self.epsilon)
        else:
            y = nn_ops.layer_norm(x, x.shape[first:], eps=self.epsilon) * gamma + beta
        axes = tuple(range(first, x.ndim))
        return y, reductions.mean(x, axes, True), reductions.var(x, axes, keepdims=True)


class L2Normalize(Primitive):
    axis: int = 0
    epsilon: float = 1e-4

    def __call__(self, x: Operand) -> Tensor:
        squares = reductions.sum(math_ops.square(x), self.axis, True)
        return math_ops.div(x, math_ops.maximum(squares, self.epsilon).sqrt())


class Pad(Primitive):
    """Zeros before and after each axis, the first axis first."""

    paddings: Sequence[Sequence[int]]

    def __call__(self, input_x: Operand) -> Tensor:
        if [len(ends) for ends in self.paddings] != [2] * array_ops.rank(input_x):
            raise ShapeError(f"Pad needs one pair for each axis of {array_ops.shape(input_x)}.")
        return nn_ops.pad(input_x, [amount for ends in reversed(self.paddings) for amount in ends])


class Conv2D(Primitive):
    out_channel: int
    kernel_size: Extent
    mode: int = 1
    pad_mode: str = "valid"
    pad: Extent = 0
    stride: Extent = 1
    dilation: Extent = 1
    group: int = 1

    def __call__(self, x: Operand, weight: Operand) -> Tensor:
        shape = array_ops.shape(weight)
        if self.mode != 1 or shape[:1] + shape[2:] != (self.out_channel, *pair(self.kernel_size)):
            raise ShapeError(f"{self} needs mode=1 and a weight to match, not one of {shape}.")
        geometry = self.stride, self.pad_mode, self.pad, self.dilation, self.group
        return nn_ops.conv2d(x, weight, None, *geometry)


class MaxPool(Primitive):
    kernel_size: Extent = 1
    strides: Extent = 1
    pad_mode: str = "valid"

    def __post_init__(self) -> None:
        if self.pad_mode.lower() != "valid":
            name = type(self).__name__
            raise InvalidValueError(f"ops.{name} has only pad_mode='valid'. Use nn.{name}2d.")

    def __call__(self, x: Operand) -> Tensor:
        return nn_ops.max_pool2d(x, self.kernel_size, self.strides)


class AvgPool(MaxPool):
    def __call__(self, x: Operand) -> Tensor:
        return nn_ops.avg_pool2d(x, self.kernel_size, self.strides)

"""The functions as classes, as in `ops.ReduceMean(keep_dims=True)(x, (2, 3))`.

A primitive keeps the arguments of its constructor and passes them on to a function.
"""

# Tensor's methods import this package back, so mypy meets these lines before the functions.
# mypy: disable-error-code="has-type"

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self, dataclass_transform

from cellcraft.ops import (
    array_ops,
    creation,
    elementwise,
    indexing,
    math_ops,
    nn_ops,
    reductions,
    scattering,
    searching,
    transcendental,
    updates,
)
from cellcraft.ops.dtypes import int32
from cellcraft.ops.methods import Axes
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.operators.shape import resolve_axis


@dataclass_transform(frozen_default=True)
class Primitive:
    __call__: Callable[..., Any]

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"ops.{type(self).__name__}({arguments})"

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """Says how to split the work among devices, which on one device is not split."""
        return self

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("cellcraft.") and cls.__annotations__:
            dataclasses.dataclass(frozen=True, repr=False)(cls)


def plain(name: str, function: Callable[..., Any]) -> type[Primitive]:
    """The class of a primitive that has no arguments of its own."""
    return type(
        name, (Primitive,), {"__call__": staticmethod(function), "__doc__": function.__doc__}
    )


# The math family

Add = plain("Add", math_ops.add)
Sub = plain("Sub", math_ops.sub)
Mul = plain("Mul", math_ops.mul)
Div = plain("Div", math_ops.div)
RealDiv = plain("RealDiv", math_ops.div)
FloorDiv = plain("FloorDiv", math_ops.floor_divide)
FloorMod = plain("FloorMod", math_ops.remainder)
Pow = plain("Pow", math_ops.pow)
Maximum = plain("Maximum", math_ops.maximum)
Minimum = plain("Minimum", math_ops.minimum)
Neg = plain("Neg", math_ops.neg)
Abs = plain("Abs", math_ops.abs)
Sign = plain("Sign", math_ops.sign)
Exp = plain("Exp", math_ops.exp)
Log = plain("Log", math_ops.log)
Sqrt = plain("Sqrt", math_ops.sqrt)
Rsqrt = plain("Rsqrt", math_ops.rsqrt)
Square = plain("Square", math_ops.square)
Reciprocal = plain("Reciprocal", math_ops.reciprocal)
Sin = plain("Sin", math_ops.sin)
Cos = plain("Cos", math_ops.cos)
Erf = plain("Erf", math_ops.erf)
Floor = plain("Floor", math_ops.floor)
Ceil = plain("Ceil", math_ops.ceil)
Round = plain("Round", math_ops.round)
Equal = plain("Equal", math_ops.equal)
NotEqual = plain("NotEqual", math_ops.not_equal)
Less = plain("Less", math_ops.less)
LessEqual = plain("LessEqual", math_ops.less_equal)
Greater = plain("Greater", math_ops.greater)
GreaterEqual = plain("GreaterEqual", math_ops.greater_equal)
LogicalAnd = plain("LogicalAnd", math_ops.logical_and)
LogicalOr = plain("LogicalOr", math_ops.logical_or)
LogicalNot = plain("LogicalNot", math_ops.logical_not)
IsNan = plain("IsNan", math_ops.isnan)
IsFinite = plain("IsFinite", math_ops.isfinite)
IsInf = plain("IsInf", elementwise.isinf)
Mod = plain("Mod", elementwise.fmod)
AddN = plain("AddN", elementwise.addn)
Inv = plain("Inv", math_ops.reciprocal)
Tan = plain("Tan", transcendental.tan)
Atan = plain("Atan", transcendental.atan)
Atan2 = plain("Atan2", transcendental.atan2)
Asin = plain("Asin", transcendental.asin)
ACos = plain("ACos", transcendental.acos)
Log1p = plain("Log1p", transcendental.log1p)
Expm1 = plain("Expm1", transcendental.expm1)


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
        return reductions.topk(input_x, k)  # Without `sorted`, any order will do.


# The array family

Cast = plain("Cast", array_ops.cast)
Reshape = plain("Reshape", array_ops.reshape)
Transpose = plain("Transpose", array_ops.transpose)
ExpandDims = plain("ExpandDims", array_ops.expand_dims)
Tile = plain("Tile", array_ops.tile)
Select = plain("Select", array_ops.where)
MaskedFill = plain("MaskedFill", array_ops.masked_fill)
Shape = plain("Shape", array_ops.shape)
Size = plain("Size", array_ops.size)
Rank = plain("Rank", array_ops.rank)
Flatten = plain("Flatten", array_ops.flatten)
Zeros = plain("Zeros", creation.zeros)
Ones = plain("Ones", creation.ones)
ZerosLike = plain("ZerosLike", creation.zeros_like)
OnesLike = plain("OnesLike", creation.ones_like)
Eye = plain("Eye", creation.eye)
GatherD = plain("GatherD", indexing.gather_elements)
GatherNd = plain("GatherNd", indexing.gather_nd)
Identity = plain("Identity", elementwise.identity)
DType = plain("DType", elementwise.dtype)
TupleToArray = plain("TupleToArray", creation.tuple_to_array)
ScalarToTensor = plain("ScalarToTensor", creation.scalar_to_tensor)
LinSpace = plain("LinSpace", creation.linspace)
Range = plain("Range", creation.arange)
FillV2 = plain("FillV2", creation.full)
ScatterNd = plain("ScatterNd", scattering.scatter_nd)
TensorScatterUpdate = plain("TensorScatterUpdate", scattering.tensor_scatter_update)
TensorScatterAdd = plain("TensorScatterAdd", scattering.tensor_scatter_add)
UnsortedSegmentSum = plain("UnsortedSegmentSum", scattering.unsorted_segment_sum)
MaskedSelect = plain("MaskedSelect", searching.masked_select)
NonZero = plain("NonZero", searching.nonzero)
Unique = plain("Unique", searching.unique)
Assign = plain("Assign", updates.assign)
AssignAdd = plain("AssignAdd", updates.assign_add)
AssignSub = plain("AssignSub", updates.assign_sub)
Depend = plain("Depend", updates.depend)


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

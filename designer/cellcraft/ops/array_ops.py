"""Functions that rearrange, join, split and convert tensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, TupleOf, one_or, optional
from cellcraft.ops.dtypes import DType
from cellcraft.ops.function import function
from cellcraft.ops.methods import Axes
from cellcraft.ops.operands import promoted, value_of
from cellcraft.ops.reductions import resolve_axes
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, LimitError, ShapeError
from cellcraft_kernel.graph import MAX_NODES, Dim, Shape, Value, format_shape, product
from cellcraft_kernel.operators import logic
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.indexing import END, Range, Slice
from cellcraft_kernel.operators.shape import (
    Concat,
    Identity,
    Reshape,
    Split,
    StopGradient,
    Transpose,
    resolve_axis,
    splice,
)

wrap = Tensor.wrap

AXIS = Attribute(Integer(), "The axis; negative ones count from the last.", common=True)
SIZES = TupleOf(Integer(-1, symbolic=True))
START_DIM = Attribute(Integer(), "The first of the axes that become one.")
END_DIM = Attribute(Integer(), "The last of the axes that become one.")
DIAGONAL = Attribute(
    Integer(-(2**31), 2**31), "Where the triangle ends: 0 is the main diagonal, 1 the one above."
)


def shape(input_x: Operand) -> tuple[Any, ...]:
    return value_of(input_x).shape


def size(input_x: Operand) -> Any:
    return product(value_of(input_x).shape)


def rank(input_x: Operand) -> int:
    return len(value_of(input_x).shape)


@function(
    "Cast", "array", dtype=Attribute(DType(), "The new dtype.", palette="float32", common=True)
)
def cast(input: Operand, dtype: DTypeLike) -> Tensor:
    """Converts the elements to another dtype."""
    x = value_of(input)
    return wrap(Identity()(x) if x.dtype == dtype else logic.Cast(str(dtype))(x))


@function("StopGradient", "array")
def stop_gradient(value: Operand) -> Tensor:
    """The same values, through which no gradient flows back."""
    return wrap(StopGradient()(value_of(value)))


@function(
    "Reshape",
    "array",
    shape=Attribute(SIZES, "The new shape; one size may be -1.", palette=(-1, 1), common=True),
)
def reshape(input: Operand, shape: Sequence[Dim]) -> Tensor:
    """The same elements, in the same order, in another shape."""
    x, sizes = value_of(input), tuple(shape)
    if -1 in sizes:
        total, known = product(x.shape), product(size for size in sizes if size != -1)
        if sizes.count(-1) > 1 or known == 0 or total // known * known != total:
            raise ShapeError(
                f"cannot reshape {format_shape(x.shape)} to {sizes}: the sizes beside one -1 must "
                f"divide its {total} elements."
            )
        sizes = splice(sizes, sizes.index(-1), total // known)
    return wrap(Reshape(sizes)(x))


@function(
    "FlattenFunction",
    "array",
    order=Attribute(Choice("C"), "Elements keep their order, the last axis running fastest."),
    start_dim=START_DIM,
    end_dim=END_DIM,
)
def flatten(input: Operand, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """Merges neighbouring axes into one: by default, all but the batch."""
    x = value_of(input)
    if len(x.shape) < 2 and start_dim in (-1, 0, 1) and end_dim in (-1, 0):
        return wrap(Reshape((product(x.shape),))(x))
    first, end = resolve_axis(start_dim, x.shape), resolve_axis(end_dim, x.shape) + 1
    if first >= end:
        raise InvalidValueError(f"has start_dim {start_dim} after end_dim {end_dim}.")
    return wrap(Reshape((*x.shape[:first], product(x.shape[first:end]), *x.shape[end:]))(x))


@function(
    "Squeeze",
    "array",
    axis=Attribute(
        optional(one_or(None, Integer())), "The axes to drop; None is all of size 1.", common=True
    ),
)
def squeeze(input: Operand, axis: Axes = None) -> Tensor:
    """Drops axes of size 1."""
    x = value_of(input)
    axes = resolve_axes(axis, x.shape)
    kept = (size for position, size in enumerate(x.shape) if size != 1 or position not in axes)
    return wrap(Reshape(tuple(kept))(x))


def _with_axis(x: Value, axis: int) -> Value:
    axis = resolve_axis(axis, x.shape, extra=1)
    return Reshape((*x.shape[:axis], 1, *x.shape[axis:]))(x)


@function("ExpandDims", "array", axis=replace(AXIS, palette=1))
def expand_dims(input_x: Operand, axis: int) -> Tensor:
    """Adds an axis of size 1."""
    return wrap(_with_axis(value_of(input_x), axis))


def unsqueeze(input: Operand, dim: int) -> Tensor:
    """Adds an axis of size 1."""
    return expand_dims(input, dim)


@function(
    "Transpose",
    "array",
    dims=Attribute(
        TupleOf(Integer()), "The input's axes, in their new order.", palette=(0, 2, 1), common=True
    ),
)
def transpose(input: Operand, dims: Sequence[int]) -> Tensor:
    """Puts the axes in another order."""
    x = value_of(input)
    return wrap(Transpose(tuple(resolve_axis(axis, x.shape) for axis in dims))(x))


def permute(input: Operand, axis: Sequence[int]) -> Tensor:
    """Puts the axes in another order."""
    return transpose(input, axis)


@function("SwapAxes", "array", axis0=replace(AXIS, palette=-2), axis1=replace(AXIS, palette=-1))
def swapaxes(input: Operand, axis0: int, axis1: int) -> Tensor:
    """Exchanges two axes."""
    x = value_of(input)
    first, second = resolve_axis(axis0, x.shape), resolve_axis(axis1, x.shape)
    swap = {first: second, second: first}
    return wrap(Transpose(tuple(swap.get(axis, axis) for axis in range(len(x.shape))))(x))


@function(
    "BroadcastTo",
    "array",
    shape=Attribute(SIZES, "The new shape; -1 keeps a size.", palette=(-1, -1), common=True),
)
def broadcast_to(input: Operand, shape: Sequence[Dim]) -> Tensor:
    """Repeats the axes of size 1 until the tensor has a shape."""
    x = value_of(input)
    old: Shape = (1,) * (len(shape) - len(x.shape)) + x.shape
    new = tuple(had if size == -1 else size for had, size in zip(old, shape, strict=False))
    if len(old) > len(new) or any(had not in (1, size) for had, size in zip(old, new, strict=True)):
        raise ShapeError(
            f"cannot repeat {format_shape(x.shape)} to {tuple(shape)}: only sizes of 1 can grow."
        )
    return wrap(Expand(new)(x))


@function(
    "Tile",
    "array",
    dims=Attribute(
        TupleOf(Integer(0, symbolic=True)), "The copies along each axis.", palette=(2,), common=True
    ),
)
def tile(input: Operand, dims: Sequence[Dim]) -> Tensor:
    """Lays copies of the tensor side by side."""
    x = value_of(input)
    sizes = (1,) * (len(dims) - len(x.shape)) + x.shape
    pairs = list(zip((1,) * (len(sizes) - len(dims)) + tuple(dims), sizes, strict=True))
    spaced = Reshape(tuple(n for _, size in pairs for n in (1, size)))(x)
    repeated = Expand(tuple(n for pair in pairs for n in pair))(spaced)
    return wrap(Reshape(tuple(copies * size for copies, size in pairs))(repeated))


@function(
    "Flip",
    "array",
    dims=Attribute(TupleOf(Integer()), "The axes to reverse.", palette=(-1,), common=True),
)
def flip(input: Operand, dims: Sequence[int]) -> Tensor:
    """Reverses the order of the elements along some axes."""
    x = value_of(input)
    axes = resolve_axes(dims, x.shape) if dims else ()
    return wrap(Slice((-1,) * len(axes), (-END,) * len(axes), axes, (-1,) * len(axes))(x))


def _parts(tensors: Sequence[Operand]) -> list[Value]:
    if not isinstance(tensors, tuple | list) or not tensors:
        raise InvalidTypeError("expects a tuple or a list of one or more tensors.")
    return promoted(*tensors)


@function("Concat", "array", axis=replace(AXIS, palette=1))
def concat(tensors: Sequence[Operand], axis: int = 0) -> Tensor:
    """Joins tensors end to end along an axis. Axis 1 joins their channels."""
    parts = _parts(tensors)
    return wrap(Concat(resolve_axis(axis, parts[0].shape))(*parts))


@function("Stack", "array", axis=replace(AXIS, palette=1))
def stack(tensors: Sequence[Operand], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    parts = _parts(tensors)
    for part in parts:
        if part.shape != parts[0].shape:
            raise ShapeError(
                f"needs tensors of one shape, not {format_shape(parts[0].shape)} and "
                f"{format_shape(part.shape)}."
            )
    axis = resolve_axis(axis, parts[0].shape, extra=1)
    return wrap(Concat(axis)(*[_with_axis(part, axis) for part in parts]))


def _cut(x: Value, axis: int, sizes: int | Sequence[int]) -> tuple[Value, ...]:
    axis = resolve_axis(axis, x.shape)
    if isinstance(sizes, int):
        count, rest = divmod(int(x.shape[axis]), sizes)
        if count > MAX_NODES:
            raise LimitError(f"would make {count:,} parts, and the limit is {MAX_NODES:,}.")
        sizes = (sizes,) * count + (rest,) * (rest > 0 or count == 0)
    return Split(axis, tuple(sizes)).all_outputs(x)


@function(
    "Split",
    "array",
    outputs=("first", "second"),
    split_size_or_sections=Attribute(
        one_or(None, Integer(1)), "The size of every part, or of each.", palette=1, common=True
    ),
    axis=replace(AXIS, palette=1),
)
def split(
    tensor: Operand, split_size_or_sections: int | Sequence[int], axis: int = 0
) -> tuple[Tensor, ...]:
    """Cuts a tensor into parts of given sizes along an axis."""
    return tuple(map(wrap, _cut(value_of(tensor), axis, split_size_or_sections)))


@function(
    "Chunk",
    "array",
    outputs=("first", "second"),
    chunks=Attribute(Integer(1), "The number of parts.", palette=2, common=True),
    axis=replace(AXIS, palette=1),
)
def chunk(input: Operand, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts a tensor into equal parts along an axis. The last may be smaller."""
    x = value_of(input)
    length = int(x.shape[resolve_axis(axis, x.shape)])
    return tuple(map(wrap, _cut(x, axis, max(-(-length // chunks), 1))))


@function("Unstack", "array", outputs=("first", "second"), axis=replace(AXIS, palette=1))
def unstack(input_x: Operand, axis: int = 0) -> tuple[Tensor, ...]:
    """Takes a tensor apart along an axis, which the parts no longer have."""
    x = value_of(input_x)
    return tuple(wrap(Reshape(splice(x.shape, axis))(part)) for part in _cut(x, axis, 1))


@function("Where", "array")
def where(condition: Operand, input: Operand, other: Operand) -> Tensor:
    """The first tensor where the condition is true, and the second elsewhere."""
    return wrap(logic.Where()(value_of(condition), *promoted(input, other)))


@function("MaskedFill", "array")
def masked_fill(input_x: Operand, mask: Operand, value: Operand) -> Tensor:
    """The tensor, with one value wherever the mask is true."""
    x = value_of(input_x)
    fill = logic.cast(promoted(input_x, value)[1], x.dtype)
    return wrap(logic.Where()(value_of(mask), fill, x))


def _triangle(x: Value, keeps: logic.Comparison, diagonal: int) -> Tensor:
    if len(x.shape) < 2:
        raise ShapeError(f"expects a matrix or a batch of them, not {format_shape(x.shape)}.")
    *_, rows, columns = x.shape
    ends = Reshape((rows, 1))(Range(diagonal, rows + diagonal)())
    return wrap(logic.keep_where(keeps(Range(0, columns)(), ends), x))


@function("Tril", "array", diagonal=DIAGONAL)
def tril(input: Operand, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix, with zeros above it."""
    return _triangle(value_of(input), logic.LessOrEqual(), diagonal)


@function("Triu", "array", diagonal=DIAGONAL)
def triu(input: Operand, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix, with zeros below it."""
    return _triangle(value_of(input), logic.GreaterOrEqual(), diagonal)

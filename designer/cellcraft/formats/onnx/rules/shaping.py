"""Operators that make tensors, read their shapes, or rearrange them."""

import math
from typing import Any

import numpy as np

from cellcraft.design.operators.known import shape_of
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import (
    agreeing,
    assume,
    axes_of,
    dtype_of,
    fixed_integers,
    integers,
    narrow,
    numbers,
    reshaped,
)
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Dim, Value, constant, format_shape, product
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import Equal, cast
from cellcraft_kernel.operators.reductions import ReduceProd
from cellcraft_kernel.operators.shape import Concat, Identity, Split, Transpose, splice


@rule("Identity", widens=False)
def identity(x: Value) -> Value:
    return Identity()(x)


@rule("Shape", widens=False)
def read_shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    axes = range(x.desc.rank)[start:end]
    whole = shape_of(x)
    return whole if len(axes) == x.desc.rank else narrow(whole, 0, axes.start, axes.stop)


@rule("Size", widens=False)
def count(x: Value) -> Value:
    return ReduceProd((0,), keepdims=False)(shape_of(x))


@rule("ConstantOfShape", static="shape")
def filled(shape: Value, *, value: Any = None) -> Value:
    fill = np.float32(0) if value is None else np.asarray(getattr(value, "array", value))
    if fill.dtype.kind not in "biuf":
        raise UnsupportedError(f"cannot fill a tensor with {fill.dtype}.")
    return Expand(integers(shape, "shape"))(constant(fill.reshape(())))


@rule("Range", static="start limit delta")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    step: int = numbers(delta, "delta")[0]
    if not step:
        raise InvalidValueError("cannot count in steps of 0.")
    if start.dtype.kind != "f":
        (first,), (last,) = integers(start, "start"), integers(limit, "limit")
        return cast(Range(first, last, step)(), start.dtype)
    steps: int = math.ceil((numbers(limit, "limit")[0] - numbers(start, "start")[0]) / step)
    return cast(Range(0, steps)(), start.dtype) * step + reshaped(start)


@rule("EyeLike", widens=False)
def eye(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = x.shape
    ones = Equal()(reshaped(Range(k, rows + k)(), rows, 1), Range(0, columns)())
    return cast(ones, x.dtype if dtype is None else dtype_of(dtype))


@rule("Reshape", static="shape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    given = integers(shape, "shape")
    if not allowzero and 0 in given[x.desc.rank :]:
        raise ShapeError(f"has a 0 in {given} where {format_shape(x.shape)} has no size to copy.")
    sizes = [x.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(given)]
    rest = product(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and rest != 0:
        sizes[sizes.index(-1)] = product(x.shape) // rest
    return reshaped(x, *sizes)


@rule("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axes_of([axis - (axis > 0)], x, extra=not x.shape)
    return reshaped(x, product(x.shape[:axis]), product(x.shape[axis:]))


@rule("Squeeze", static="axes")
def squeeze(x: Value, axes: Value | None = None) -> Value:
    if axes is None:
        return reshaped(x, *[size for size in x.shape if size != 1])
    gone = axes_of(fixed_integers(axes, "axes"), x)
    x = assume(x, dict.fromkeys(gone, 1))
    if any(x.shape[axis] != 1 for axis in gone):
        raise ShapeError(f"cannot drop axes {gone} of {format_shape(x.shape)}: they must be 1.")
    return reshaped(x, *[size for axis, size in enumerate(x.shape) if axis not in gone])


@rule("Unsqueeze", static="axes")
def unsqueeze(x: Value, axes: Value) -> Value:
    added, shape = fixed_integers(axes, "axes"), list(x.shape)
    for axis in sorted(axes_of(added, x, len(added))):
        shape.insert(axis, 1)
    return reshaped(x, *shape)


@rule("Transpose")
def transpose(x: Value, *, perm: tuple[int, ...] | None = None) -> Value:
    return Transpose(tuple(range(x.desc.rank))[::-1] if perm is None else tuple(perm))(x)


@rule("Concat")
def concat(*inputs: Value, axis: int) -> Value:
    (axis,) = axes_of([axis], inputs[0])
    return Concat(axis)(*agreeing(inputs, but=axis - inputs[0].desc.rank))


@rule("Split", static="split")
def divide(
    x: Value, split: Value | None = None, *, axis: int = 0, num_outputs: int | None = None
) -> tuple[Value, ...]:
    (axis,) = axes_of([axis], x)
    if split is not None:
        parts = integers(split, "split")
    elif num_outputs and 0 < num_outputs <= 2**16:
        each = (x.shape[axis] + num_outputs - 1) // num_outputs
        parts = (*[each] * (num_outputs - 1), x.shape[axis] - each * (num_outputs - 1))
    else:
        raise InvalidValueError("needs the sizes of its parts, or num_outputs.")
    return Split(axis, parts).all_outputs(assume(x, {axis: sum(parts)}))


@rule("Expand", static="shape")
def expand(x: Value, shape: Value) -> Value:
    sizes = integers(shape, "shape")
    pairs = zip(range(-1, -x.desc.rank - 1, -1), reversed(sizes), strict=False)
    return Expand(sizes)(assume(x, {axis: size for axis, size in pairs if size != 1}))


@rule("Tile", static="repeats")
def tile(x: Value, repeats: Value) -> Value:
    for axis, times in zip(range(x.desc.rank), integers(repeats, "repeats"), strict=True):
        if times != 1:
            shape, size = x.shape, x.shape[axis]
            copies = Expand(splice(shape, axis, times, size))(
                reshaped(x, *splice(shape, axis, 1, size))
            )
            x = reshaped(copies, *splice(shape, axis, times * size))
    return x


@rule("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    parts: tuple[Dim, ...] = (*block, depth) if mode == "DCR" else (depth, *block)
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    moved = Transpose(order)(reshaped(x, batch, *parts, height, width))
    return reshaped(moved, batch, depth, height * blocksize, width * blocksize)


@rule("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    moved = Transpose(order)(reshaped(x, batch, channels, rows, blocksize, columns, blocksize))
    return reshaped(moved, batch, channels * blocksize**2, rows, columns)

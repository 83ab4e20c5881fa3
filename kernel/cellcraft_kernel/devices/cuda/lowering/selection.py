"""Operators that rearrange or pick elements. Many are only another view."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cuda.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cuda.program import with_units
from cellcraft_kernel.devices.cuda.source import Store
from cellcraft_kernel.devices.cuda.terms import Formula, coordinate, load, where
from cellcraft_kernel.operators import indexing, shape
from cellcraft_kernel.operators.assumptions import AssumeShape, Require
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.resize import Resize, ResizeGrad


def _allocate_output(context: LoweringContext) -> View:
    output = context.group.nodes[0].output
    return context.allocate(output.sizes, output.dtype)


def _zeros(context: LoweringContext) -> View:
    zeros = _allocate_output(context)
    context.store([(zeros, 0)])
    return zeros


@lowers(shape.Identity, shape.StopGradient, shape.Penalty, AssumeShape, Expand)
def expand(context: LoweringContext, _: object, x: View, *unread: View) -> View:
    return x.broadcast(context.group.nodes[0].output.sizes)


@lowers(Require)
def require(context: LoweringContext, _: Require, x: View, condition: View) -> View:
    context.report(np.logical_not(load(condition)))
    return x


@lowers(shape.Reshape)
def reshape(context: LoweringContext, _: shape.Reshape, x: View) -> View:
    return context.reshaped(x, context.group.nodes[0].output.sizes)


@lowers(shape.Transpose)
def transpose(_: LoweringContext, operator: shape.Transpose, x: View) -> View:
    return x.transpose(*operator.perm)


@lowers(indexing.Slice)
def slice_(_: LoweringContext, operator: indexing.Slice, x: View) -> View:
    return x.part(*operator.slices(len(x.shape)))


@lowers(indexing.SliceGrad)
def slice_gradient(context: LoweringContext, operator: indexing.SliceGrad, dy: View) -> View:
    dx = _zeros(context)
    context.store([(dx.part(*operator.slices(len(dx.shape))), load(dy))])
    return dx


def _parts(whole: View, axis: int, sizes: Sequence[int]) -> list[View]:
    starts, axis = accumulate(sizes, initial=0), axis % len(whole.shape)
    return [whole.narrow(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@lowers(shape.Split)
def split(_: LoweringContext, operator: shape.Split, x: View) -> list[View]:
    return _parts(x, operator.axis, [int(size) for size in operator.split])


@lowers(shape.Concat)
def concat(context: LoweringContext, operator: shape.Concat, *parts: View) -> View:
    y = _allocate_output(context)
    targets = _parts(y, operator.axis, [part.shape[operator.axis] for part in parts])
    for target, part in zip(targets, parts, strict=True):
        context.store([(target, load(part))])
    return y


@lowers(indexing.Pad)
def pad(context: LoweringContext, operator: indexing.Pad, x: View) -> View:
    return context.padded(x, operator.pairs, operator.mode, operator.constant_value)


@lowers(indexing.Range)
def range_(context: LoweringContext, operator: indexing.Range) -> Formula:
    counter = coordinate(context.group.nodes[0].output.sizes, 0).astype(np.int64)
    return counter * operator.delta + int(operator.start)


def _shift(
    context: LoweringContext, indices: View, x: View, axis: int, from_end: bool = True
) -> Formula:
    """How far into `x` the indices lead. One out of range is reported, and leads nowhere."""
    index, size = load(indices).astype(np.int64), x.shape[axis]
    lowest = -size if from_end and indices.buffer.dtype.kind == "i" else 0
    is_wrong = (index < lowest) | (index >= size)
    context.report(is_wrong)
    return where(is_wrong, 0, where(index < 0, index + size, index)) * x.strides[axis]


def _chosen(context: LoweringContext, operator: object, x: View, indices: View) -> Formula:
    """The elements of `x` that a gather reads, and to which its gradient adds."""
    rank, count = len(x.shape), len(indices.shape)
    if not x.size:  # There is nothing to read, and every index of the empty axis is wrong.
        x = context.allocate((1,), x.buffer.dtype).restride(x.shape, (0,) * rank)
    match operator:
        case indexing.Gather(axis=axis) | indexing.GatherGrad(axis=axis):
            axis, from_end = axis % rank, getattr(operator, "from_end", True)
            shift = _shift(context, with_units(indices, count, rank - axis - 1), x, axis, from_end)
            return load(with_units(x.part(*[slice(None)] * axis, 0), axis, count), shift)
        case indexing.GatherElements(axis=axis) | indexing.GatherElementsGrad(axis=axis):
            strides = [0 if n == axis % rank else stride for n, stride in enumerate(x.strides)]
            return load(x.restride(indices.shape, strides), _shift(context, indices, x, axis))
    depth = indices.shape[-1]
    columns = [indices.part(*[slice(None)] * (count - 1), axis) for axis in range(depth)]
    first, *others = (
        _shift(context, with_units(column, count - 1, rank - depth), x, axis)
        for axis, column in enumerate(columns)
    )
    return load(x.part(*[0] * depth), sum(others, first))


lowers(indexing.Gather, indexing.GatherElements, indexing.GatherND)(_chosen)


@lowers(indexing.GatherGrad, indexing.GatherElementsGrad, indexing.GatherNDGrad)
def scatter(context: LoweringContext, operator: indexing.Scatter, dy: View, indices: View) -> View:
    dx = _zeros(context)
    context.launch([Store(_chosen(context, operator, dx, indices), load(dy), adds=True)])
    return dx


@lowers(Resize, ResizeGrad)
def resize(context: LoweringContext, operator: Resize, x: View) -> View:
    backwards, dtype = isinstance(operator, ResizeGrad), x.buffer.dtype
    for axis, size in zip(operator.axes, map(int, operator.sizes), strict=True):
        y = context.allocate((*x.shape[:axis], size, *x.shape[axis + 1 :]), dtype)
        old, new = (y, x) if backwards else (x, y)
        sources, weights = zip(*operator.taps(old.shape[axis], new.shape[axis]), strict=True)
        # The taps are a new first axis.
        along = (len(sources), *[-1 if n == axis else 1 for n in range(len(x.shape))])
        cells = context.picked(old, {axis: np.stack(sources).reshape(along)})
        value = load(x) if backwards else cells
        if weights[0] is not None:
            shares = np.stack(weights).reshape(along).astype(np.result_type(dtype, np.float32))
            value = value * load(context.constant(shares))
        if backwards:
            context.store([(y, 0)])
            context.launch([Store(cells, value, adds=True)])
        else:
            context.store([(y, context.total(value, [0]))])
        x = y
    return x

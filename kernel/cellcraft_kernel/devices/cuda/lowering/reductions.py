"""Operators that combine elements along axes: reductions, softmax, cross-entropy and pooling."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, dense_strides
from cellcraft_kernel.devices.cuda.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cuda.program import with_units
from cellcraft_kernel.devices.cuda.source import Store
from cellcraft_kernel.devices.cuda.terms import Formula, Position, coordinate, load, where
from cellcraft_kernel.graph import Array
from cellcraft_kernel.operators import losses, pooling, reductions
from cellcraft_kernel.operators.activations import AlongAxis, LogSoftmax, Softmax, SoftmaxGrad
from cellcraft_kernel.operators.broadcasting import ReduceSum, Reduction
from cellcraft_kernel.operators.windows import Window

COMBINED_BY: dict[Any, np.ufunc] = {
    ReduceSum: np.add,
    reductions.ReduceMean: np.add,
    reductions.ReduceProd: np.multiply,
    reductions.ReduceMax: np.maximum,
    reductions.ReduceMin: np.minimum,
    reductions.ArgMax: np.maximum,
    reductions.ArgMin: np.minimum,
}


def _as_output(context: LoweringContext, formula: Formula) -> View:
    """The formula's values, without the axes of size 1 that the node's output lacks."""
    output = context.group.nodes[0].output
    return context.reshaped(context.computed(formula.astype(output.dtype)), output.sizes)


@lowers(*[kind for kind in COMBINED_BY if issubclass(kind, Reduction)])
def reduce(context: LoweringContext, operator: Reduction, x: View) -> View:
    if isinstance(operator, reductions.ReduceMean):
        total = context.total(load(x).astype(np.result_type(x.buffer.dtype, "f4")), operator.axes)
        return _as_output(context, total / math.prod(x.shape[axis] for axis in operator.axes))
    return _as_output(context, context.reduce(COMBINED_BY[type(operator)], load(x), operator.axes))


@lowers(reductions.ArgMax, reductions.ArgMin)
def find_extremum(context: LoweringContext, operator: reductions.ArgExtremum, x: View) -> View:
    values, axis = load(x), operator.axis
    best = context.kept(context.reduce(COMBINED_BY[type(operator)], values, [axis]))
    places = where((values == best) | np.isnan(values), coordinate(x.shape, axis), x.shape[axis])
    return _as_output(context, context.reduce(np.minimum, places, [axis]))


@lowers(reductions.TopK)
def top(context: LoweringContext, operator: reductions.TopK, x: View) -> list[View]:
    """An element's rank is the number of its rivals, along a new first axis, that beat it."""
    results = [context.allocate(v.sizes, v.dtype) for v in context.group.nodes[0].outputs]
    axis = operator.axis % len(x.shape)
    rivals = with_units(x, axis).transpose(
        axis + 1, *range(axis + 1), *range(axis + 2, len(x.shape) + 1)
    )
    own, place, rival = load(x), coordinate(x.shape, axis), load(rivals)
    high, low = (rival, own) if operator.largest else (own, rival)
    ties = (high == low) | (np.isnan(high) & np.isnan(low))
    beats = where(ties, coordinate(rivals.shape, 0) < place, (high > low) | np.isnan(high))
    rank = load(context.computed(context.total(beats.astype(np.int32), [0]), x.shape))
    targets = [
        load(with_units(y.part(*[slice(None)] * axis, 0), axis), rank * y.strides[axis])
        for y in results
    ]
    values = own, place.astype(np.int64)
    context.launch(
        [Store(*pair, when=rank < operator.k) for pair in zip(targets, values, strict=True)]
    )
    return results


@lowers(reductions.CumSum)
def cumulative_sum(context: LoweringContext, operator: reductions.CumSum, x: View) -> View:
    """Each pass adds what lies twice as far back as the last did."""
    axis = operator.axis % len(x.shape)
    places = np.arange(size := x.shape[axis]).reshape(-1, *[1] * (len(x.shape) - axis - 1))
    for power in range(max(size - 1, 0).bit_length()):
        sources = places + (2**power if operator.reverse else -(2**power))
        earlier = context.picked(x, {axis: np.where(sources < size, sources, -1)})
        x = context.computed(load(x) + earlier)
    return x


def _shifted(context: LoweringContext, x: View, axis: int) -> tuple[Formula, Formula]:
    """`x` less its largest element along the axis, and the sum of the exponentials of that."""
    shifted = load(x) - context.kept(context.reduce(np.maximum, load(x), [axis]))
    return shifted, context.kept(context.total(np.exp(shifted), [axis]))


@lowers(Softmax, LogSoftmax)
def softmax(context: LoweringContext, operator: AlongAxis, x: View) -> Formula:
    shifted, total = _shifted(context, x, operator.axis)
    return np.exp(shifted) / total if isinstance(operator, Softmax) else shifted - np.log(total)


@lowers(SoftmaxGrad)
def softmax_gradient(context: LoweringContext, operator: SoftmaxGrad, dy: View, y: View) -> Formula:
    return load(y) * (load(dy) - context.kept(context.total(load(dy) * load(y), [operator.axis])))


def _labels(
    context: LoweringContext, operator: losses.Labelled, scores: View, labels: View
) -> tuple[Formula, Formula]:
    """Which samples count, and which of their scores is the label's."""
    label = load(with_units(labels, 1)).astype(np.int64)
    is_class = (label >= 0) & (label < scores.shape[1])
    counts, is_allowed = is_class, is_class
    if (ignored := operator.ignore_index) is not None:
        counts, is_allowed = is_class & (label != ignored), is_class | (label == ignored)
    context.report(np.logical_not(is_allowed))
    return counts, counts & (label == coordinate(scores.shape, 1))


def _count(context: LoweringContext, counts: Formula) -> Formula:
    return np.maximum(context.total(counts.astype(np.int32), range(len(counts.shape))), 1)


@lowers(losses.LabelMask)
def label_mask(
    context: LoweringContext, operator: losses.LabelMask, scores: View, labels: View
) -> Formula:
    return _labels(context, operator, scores, labels)[1]


@lowers(losses.SoftmaxCrossEntropyLoss)
def cross_entropy(
    context: LoweringContext, operator: losses.CrossEntropy, x: View, labels: View
) -> View:
    (counts, chosen), (shifted, total) = (
        _labels(context, operator, x, labels),
        _shifted(context, x, 1),
    )
    axes = [1] if operator.reduction == "none" else range(len(x.shape))
    loss = context.total(where(chosen, np.log(total) - shifted, 0), axes)
    if operator.reduction == "mean":
        loss = loss / _count(context, counts).astype(loss.dtype)
    return _as_output(context, loss)


@lowers(losses.SoftmaxCrossEntropyGradient)
def cross_entropy_gradient(
    context: LoweringContext, operator: losses.CrossEntropy, x: View, labels: View, dy: View
) -> Formula:
    (counts, chosen), (shifted, total) = (
        _labels(context, operator, x, labels),
        _shifted(context, x, 1),
    )
    share = load(with_units(dy, 1) if dy.shape else dy)
    if operator.reduction == "mean":
        share = context.kept(share / _count(context, counts).astype(share.dtype))
    return where(counts, np.exp(shifted) / total - chosen, 0) * share


# In pooling, the window's taps are new axes before the batch.


def _tables(window: Window, sizes: Sizes, source: Callable[..., Array]) -> dict[int, Array]:
    """For each spatial axis, `source(axis, place, distance of the tap, stride)`."""
    rank, tables = len(sizes), {}
    places = np.indices((*window.kernel, 1, 1, *sizes), sparse=True)
    for axis, (_, stride, pad, dilation) in enumerate(zip(*window, strict=False)):
        distance = places[axis] * dilation - pad
        tables[2 + axis] = source(axis, places[rank + 2 + axis], distance, stride)
    return tables


def _under(
    context: LoweringContext, window: Window, x: View, positions: Sizes, fill: float
) -> Formula:
    """The cell that each tap meets at each position."""

    def cell(axis: int, position: Array, distance: Array, stride: int) -> Array:
        cells = position * stride + distance
        return np.where(cells < x.shape[2 + axis], cells, -1)

    return context.picked(x, _tables(window, positions, cell), fill)


def _over(context: LoweringContext, window: Window, y: View, sizes: Sizes) -> Formula:
    """The result to which each tap takes each cell, or zero."""

    def position(axis: int, cell: Array, distance: Array, stride: int) -> Array:
        positions, rest = np.divmod(cell - distance, stride)
        return np.where((rest == 0) & (positions < y.shape[2 + axis]), positions, -1)

    return context.picked(y, _tables(window, sizes, position))


def _across_taps(
    context: LoweringContext, combine: np.ufunc, window: Window, cells: Formula
) -> Formula:
    rank = len(window.kernel)
    return context.reduce(combine, cells, range(rank)) if cells.shape else cells


@lowers(pooling.MaxPool)
def max_pool(context: LoweringContext, operator: pooling.MaxPool, x: View) -> Formula:
    positions, window = context.group.nodes[0].output.sizes[2:], operator.window
    return _across_taps(context, np.maximum, window, _under(context, window, x, positions, -np.inf))


@lowers(pooling.MaxPoolGradient)
def max_pool_gradient(
    context: LoweringContext, operator: pooling.MaxPoolGradient, x: View, y: View, dy: View
) -> Formula:
    if not x.size:
        return 0
    window, sizes = operator.window, x.shape[2:]
    taps = (*window.kernel, *[1] * len(x.shape))
    tap: Formula = Position(taps, dense_strides(taps))
    wins = _under(context, window, x, y.shape[2:], -np.inf) == load(y)
    first = _across_taps(context, np.minimum, window, where(wins, tap, math.prod(taps)))
    winners = _over(context, window, context.computed(first, y.shape), sizes)
    shares = where(winners == tap, _over(context, window, dy, sizes), 0)
    return _across_taps(context, np.add, window, shares)


@lowers(pooling.AveragePool)
def average_pool(context: LoweringContext, operator: pooling.AveragePool, x: View) -> Formula:
    positions, window = context.group.nodes[0].output.sizes[2:], operator.window
    total = _across_taps(context, np.add, window, _under(context, window, x, positions, 0))
    return total / load(context.constant(operator.counts(x.shape[2:], positions)))


@lowers(pooling.AveragePoolGradient)
def average_pool_gradient(
    context: LoweringContext, operator: pooling.AveragePoolGradient, dy: View
) -> Formula:
    window, sizes = operator.window, operator.input_sizes
    share = context.computed(
        load(dy) / load(context.constant(operator.counts(sizes, dy.shape[2:])))
    )
    return _across_taps(context, np.add, window, _over(context, window, share, sizes))

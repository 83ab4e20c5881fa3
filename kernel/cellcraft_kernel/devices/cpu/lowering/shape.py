"""Operators that rearrange or repeat elements, most of which are only another view."""

from itertools import accumulate
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import (
    LoweringContext,
    all_floats,
    lowers,
    stored_dtype,
)
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.assumptions import AssumeShape
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum
from cellcraft_kernel.operators.indexing import Pad, Slice, SliceGrad
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import (
    Concat,
    Identity,
    Penalty,
    Reshape,
    Split,
    StopGradient,
    Transpose,
)


def _any_dtype(node: Node) -> bool:
    return True


def _in_words(node: Node) -> bool:
    """Whether the kernel that copies can move the elements."""
    return stored_dtype(node.output).itemsize in (4, 8)


@lowers(Identity, StopGradient, Penalty, AssumeShape, Expand, accepts=_any_dtype)
def expand(context: LoweringContext, node: Node, _: Finish) -> View:
    return context.view(node.inputs[0]).broadcast(node.output.sizes)


@lowers(Transpose, accepts=_any_dtype)
def transpose(context: LoweringContext, node: Node, _: Finish) -> View:
    return context.view(node.inputs[0]).transpose(*node.operator.attributes["perm"])


@lowers(Slice, accepts=_any_dtype)
def slice_(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    return context.view(node.inputs[0]).part(*operator.slices(node.output.desc.rank))


@lowers(Split, accepts=_any_dtype)
def split(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    operator: Any = node.operator
    x, starts = context.view(node.inputs[0]), accumulate(operator.split, initial=0)
    axis = operator.axis % len(x.shape)
    return [x.narrow(axis, start, n) for start, n in zip(starts, operator.split, strict=False)]


@lowers(Reshape, accepts=_in_words)
def reshape(context: LoweringContext, node: Node, _: Finish) -> View:
    return strided.reshaped(context.program, context.view(node.inputs[0]), node.output.sizes)


@lowers(Concat, accepts=_in_words)
def concat(context: LoweringContext, node: Node, _: Finish) -> View:
    parts = [context.view(value) for value in node.inputs]
    model = max(parts, key=lambda part: (not part.is_broadcast, part.buffer.is_batched, part.size))
    order = context.orders.get(node.output, model.order)
    y = context.program.allocate(node.output.sizes, order, model.buffer.dtype)
    axis, start = node.operator.attributes["axis"] % len(y.shape), 0
    for part in parts:
        strided.copy(context.program, y.narrow(axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return y


@lowers(SliceGrad)
def slice_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    dy = context.view(node.inputs[0])
    dx = strided.allocate_like(context.program, dy, node.output.sizes)
    strided.fill(context.program, dx, 0)
    strided.copy(context.program, dx.part(*operator.slices(len(dx.shape))), dy)
    return dx


@lowers(
    Pad, accepts=lambda node: all_floats(node) and node.operator.attributes["mode"] == "constant"
)
def pad(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    x = context.view(node.inputs[0])
    return strided.padded(context.program, x, operator.pairs, operator.constant_value, x.order)


@lowers(ReduceSum, ReduceMean)
def reduce(context: LoweringContext, node: Node, _: Finish) -> View:
    x, axes = context.view(node.inputs[0]), node.operator.attributes["axes"]
    count = (
        np.prod([x.shape[axis] for axis in axes]) if isinstance(node.operator, ReduceMean) else 1
    )
    sums = strided.summed(context.program, x, axes, 1 / float(count))
    return strided.reshaped(context.program, sums, node.output.sizes)

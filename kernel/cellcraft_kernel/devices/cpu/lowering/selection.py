"""Operators that read indices, labels or the clock."""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import View, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Argument, Work, shared
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import (
    LoweringContext,
    floats_and_indices,
    lowers,
)
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import FLOAT, Program
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.dropout import Dropout
from cellcraft_kernel.operators.indexing import Gather, GatherGrad
from cellcraft_kernel.operators.losses import (
    LabelMask,
    SoftmaxCrossEntropyGradient,
    SoftmaxCrossEntropyLoss,
)
from cellcraft_kernel.operators.resize import Resize, ResizeGrad


def _index_rows(
    program: Program,
    table: View,
    picked: View,
    planes: int,
    indices: View,
    weights: View | None = None,
    scatters: bool = False,
    accumulate: bool = False,
    from_end: bool = True,
) -> None:
    """Move rows between dense tensors of planes × size × width and planes × indices × width."""
    width = picked.size // planes // indices.size
    sizes: dict[str, Argument]
    if planes == 1 and not scatters:
        work = program.divide_rows(indices, indices.size)
        sizes = {"planes": 1, "count": work.portion(indices.size)}
        operands = {"table": Access(table), "indices": work.reads(indices)}
        operands["weights"] = work.reads(weights)
    else:
        work = program.divide_rows(picked if scatters else table, planes)
        sizes = {"planes": work.portion(planes), "count": indices.size}
        operands = {"table": (work.writes if scatters else work.reads)(table)}
        operands |= {"indices": shared(indices), "weights": shared(weights)}
    program.call(
        "index_rows", work, **sizes, **operands,
        picked=(work.reads if scatters else work.writes)(picked),
        size=table.size // planes // width, width=width, index_size=indices.buffer.dtype.itemsize,
        scatters=scatters, accumulate=accumulate or scatters, from_end=from_end,
        fault=program.fault,
    )  # fmt: skip


@lowers(Gather, accepts=floats_and_indices)
def gather(context: LoweringContext, node: Node, _: Finish) -> View:
    table, indices = map(context.dense, node.inputs)
    planes = math.prod(table.shape[: node.operator.attributes["axis"]])
    picked = context.program.allocate(node.output.sizes)
    from_end = node.operator.attributes["from_end"]
    _index_rows(context.program, table, picked, planes, indices, from_end=from_end)
    return picked


@lowers(GatherGrad, accepts=floats_and_indices)
def gather_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    picked, indices = map(context.dense, node.inputs)
    table = context.program.allocate(node.output.sizes)
    strided.fill(context.program, table, 0)
    planes = math.prod(table.shape[: node.operator.attributes["axis"]])
    _index_rows(context.program, table, picked, planes, indices, scatters=True)
    return table


@lowers(Resize, ResizeGrad)
def resize(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, order = context.program, context.view(node.inputs[0]).order
    x, scatters = context.dense(node.inputs[0], order), isinstance(operator, ResizeGrad)
    for axis, size in zip(operator.axes, operator.sizes, strict=True):
        y = strided.allocate_like(program, x, (*x.shape[:axis], size, *x.shape[axis + 1 :]), order)
        table, picked = (y, x) if scatters else (x, y)
        if scatters:
            strided.fill(program, table, 0)
        planes = math.prod(x.shape[outer] for outer in order[: order.index(axis)])
        for tap, (sources, weights) in enumerate(
            operator.taps(table.shape[axis], picked.shape[axis])
        ):
            factors = None if weights is None else program.constant(weights.astype(FLOAT))
            indices = program.constant(sources)
            _index_rows(program, table, picked, planes, indices, factors, scatters, tap > 0)
        x = y
    return x


@lowers(Dropout, accepts=lambda node: node.output.dtype == FLOAT)
def dropout(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, (x, clock) = context.program, map(context.dense, node.inputs)
    y, work = program.allocate(x.shape), program.divide_rows(x, x.size)
    program.call(
        "dropout", work, x=work.reads(x), y=work.writes(y),
        first=work.start(x.size), count=work.portion(x.size), clock=shared(clock),
        stream=operator.stream, threshold=operator.threshold, scale=float(operator.scale),
    )  # fmt: skip
    return y


def _labelled(context: LoweringContext, node: Node, scores: View) -> tuple[Work, dict[str, Any]]:
    labels, ignored = context.dense(node.inputs[1]), node.operator.attributes["ignore_index"]
    work = context.program.divide_rows(scores, labels.size)
    ignores = ignored is not None and abs(ignored) < 2**63
    return work, {
        "labels": work.reads(labels),
        "label_size": labels.buffer.dtype.itemsize,
        "rows": work.portion(labels.size),
        "width": scores.shape[1],
        "ignores": ignores,
        "ignored": ignored if ignores else 0,
        "fault": context.program.fault,
    }


@lowers(LabelMask, accepts=floats_and_indices)
def label_mask(context: LoweringContext, node: Node, _: Finish) -> View:
    program, scores = context.program, context.view(node.inputs[0])
    mask = strided.allocate_like(program, scores, scores.shape, channels_last(len(scores.shape)))
    strided.fill(program, mask, 0)
    work, arguments = _labelled(context, node, mask)
    program.call("label_mask", work, mask=work.writes(mask), **arguments)
    return mask


def _cross_entropy(context: LoweringContext, node: Node) -> tuple[View, View, Any]:
    """Each label's loss, its gradient, and the share that it has in the node's reduction."""
    operator: Any = node.operator
    program, order = context.program, channels_last(node.inputs[0].desc.rank)
    key = node.inputs[:2], operator.ignore_index, operator.reduction
    if key not in context.saved:
        scores = context.dense(node.inputs[0], order)
        losses, slopes = (
            program.allocate(node.inputs[1].sizes),
            program.allocate(scores.shape, order),
        )
        work, arguments = _labelled(context, node, scores)
        program.call(
            "cross_entropy", work, scores=work.reads(scores), **arguments,
            losses=work.writes(losses), slopes=work.writes(slopes),
        )  # fmt: skip
        share: Any = 1 / losses.size if operator.reduction == "mean" else 1.0
        if operator.reduction == "mean" and arguments["ignores"]:
            # Counting needs only the labels, so no gradient has to wait for the whole batch.
            count = program.allocate(())
            program.call(
                "count_labels", Work(), labels=shared(context.dense(node.inputs[1])),
                label_size=arguments["label_size"], rows=losses.size, ignored=arguments["ignored"],
                count=Access(count, writes=True),
            )  # fmt: skip
            share = 1 / np.maximum(term(count), 1)
        context.saved[key] = losses, slopes, share
    results: tuple[View, View, Any] = context.saved[key]
    return results


@lowers(SoftmaxCrossEntropyLoss, accepts=floats_and_indices)
def cross_entropy(context: LoweringContext, node: Node, _: Finish) -> View:
    losses, _slopes, share = _cross_entropy(context, node)
    if node.output.shape:
        return losses
    loss = strided.summed(context.program, losses, tuple(range(len(losses.shape)))).restride((), ())
    return strided.computed(context.program, term(loss) * share, loss)


@lowers(SoftmaxCrossEntropyGradient, accepts=floats_and_indices)
def cross_entropy_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    _losses, slopes, share = _cross_entropy(context, node)
    dy = context.view(node.inputs[2])
    if dy.shape:
        dy = dy.restride((dy.shape[0], 1, *dy.shape[1:]), (dy.strides[0], 0, *dy.strides[1:]))
    return strided.computed(context.program, term(slopes) * (term(dy) * share), slopes)

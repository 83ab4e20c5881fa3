"""Operators that read labels."""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import View, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Work, shared
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.bfloat16 import multiply
from cellcraft_kernel.devices.cpu.lowering.context import (
    LoweringContext,
    floats_and_indices,
    lowers,
)
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.records import LINE
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.head import HeadCrossEntropy
from cellcraft_kernel.operators.losses import (
    LabelMask,
    SoftmaxCrossEntropyGradient,
    SoftmaxCrossEntropyLoss,
)

HEAD_ROWS = 252
"""The rows of scores that a head makes at a time. Fewer would pass through its weight too often."""


def _ignoring(node: Node) -> dict[str, int]:
    ignored = node.operator.attributes["ignore_index"]
    ignores = ignored is not None and abs(ignored) < 2**63
    return {"ignores": ignores, "ignored": ignored if ignores else 0}


def _labelled(
    program: Program, node: Node, scores: View, labels: View
) -> tuple[Work, dict[str, Any]]:
    work = program.divide_rows(scores, labels.size)
    return work, {
        "labels": work.reads(labels),
        "label_size": labels.buffer.dtype.itemsize,
        "rows": work.portion(labels.size),
        "fault": program.fault,
        **_ignoring(node),
    }


@lowers(LabelMask, accepts=floats_and_indices)
def label_mask(context: LoweringContext, node: Node, _: Finish) -> View:
    program, scores = context.program, context.view(node.inputs[0])
    mask = strided.allocate_like(program, scores, scores.shape, channels_last(len(scores.shape)))
    strided.fill(program, mask, 0)
    work, arguments = _labelled(program, node, mask, context.dense(node.inputs[1]))
    program.call("label_mask", work, mask=work.writes(mask), width=mask.shape[1], **arguments)
    return mask


def _share(program: Program, node: Node, labels: View) -> Any:
    """The share that each label's loss has in the node's reduction: a number or a term."""
    if node.operator.attributes["reduction"] != "mean":
        return 1.0
    if not (ignoring := _ignoring(node))["ignores"]:
        return 1 / labels.size
    # Counting needs only the labels, so no gradient has to wait for the whole batch.
    count = program.allocate(())
    program.call(
        "count_labels", Work(), labels=shared(labels), label_size=labels.buffer.dtype.itemsize,
        rows=labels.size, ignored=ignoring["ignored"], count=Access(count, writes=True),
    )  # fmt: skip
    return 1 / np.maximum(term(count), 1)


def _reduced(program: Program, losses: View, share: Any) -> View:
    loss = strided.summed(program, losses, tuple(range(len(losses.shape)))).restride((), ())
    return strided.computed(program, term(loss) * share, loss)


def _cross_entropy(context: LoweringContext, node: Node) -> tuple[View, View, Any]:
    """Each label's loss, its gradient, and the share that it has in the node's reduction."""
    operator: Any = node.operator
    program, order = context.program, channels_last(node.inputs[0].desc.rank)
    key = node.inputs[:2], operator.ignore_index, operator.reduction
    if key not in context.saved:
        scores, labels = context.dense(node.inputs[0], order), context.dense(node.inputs[1])
        losses, slopes = program.allocate(labels.shape), program.allocate(scores.shape, order)
        work, arguments = _labelled(program, node, scores, labels)
        program.call(
            "cross_entropy", work, scores=work.reads(scores), **arguments,
            width=scores.shape[1], stride=scores.shape[1], factor=shared(program.number(1)),
            losses=work.writes(losses), slopes=work.writes(slopes),
        )  # fmt: skip
        context.saved[key] = losses, slopes, _share(program, node, labels)
    results: tuple[View, View, Any] = context.saved[key]
    return results


@lowers(SoftmaxCrossEntropyLoss, accepts=floats_and_indices)
def cross_entropy(context: LoweringContext, node: Node, _: Finish) -> View:
    losses, _slopes, share = _cross_entropy(context, node)
    return losses if node.output.shape else _reduced(context.program, losses, share)


@lowers(SoftmaxCrossEntropyGradient, accepts=floats_and_indices)
def cross_entropy_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    _losses, slopes, share = _cross_entropy(context, node)
    dy = context.view(node.inputs[2])
    if dy.shape:
        dy = dy.restride((dy.shape[0], 1, *dy.shape[1:]), (dy.strides[0], 0, *dy.strides[1:]))
    return strided.computed(context.program, term(slopes) * (term(dy) * share), slopes)


@lowers(HeadCrossEntropy, accepts=floats_and_indices)
def head(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    """A block of rows at a time: their scores, which become their slopes, and the gradients."""
    program, (x, labels) = context.program, map(context.dense, node.inputs[:2])
    weight, biases = context.view(node.inputs[2], (1, 0)), list(map(context.dense, node.inputs[3:]))
    (rows, _features), classes = x.shape, weight.shape[0]
    share, factor = _share(program, node, labels), program.allocate(())
    strided.evaluate(program, [(factor, term(share) * node.operator.attributes["seed"])])
    losses, dx = program.allocate((rows,)), strided.allocate_like(program, x, x.shape, (0, 1))
    dweight, dbias = program.allocate(weight.shape, weight.order), program.allocate((classes,))
    wants_dx, wants_dweight, wants_dbias = (value in context.needed for value in node.outputs[1:])
    # Rows that lie an odd number of lines apart do not compete for the same places in the cache.
    stride = (math.ceil(classes / LINE) | 1) * LINE
    block = math.ceil(rows / max(1, round(rows / HEAD_ROWS)))

    for first in range(0, rows, block):
        count = min(block, rows - first)
        own_x, own_dx, own_labels, own_losses = (
            view.narrow(0, first, count) for view in (x, dx, labels, losses)
        )
        padded = program.allocate((count, stride))
        scores = padded.narrow(1, 0, classes)
        bias = biases[0].broadcast(scores.shape) if biases else None
        multiply(program, ("ik", "jk", "ij"), own_x, weight, scores, Finish(bias=bias))
        work, arguments = _labelled(program, node, padded, own_labels)
        program.call(
            "cross_entropy", work, scores=work.reads(padded), slopes=work.writes(padded),
            width=classes, stride=stride, factor=shared(factor), losses=work.writes(own_losses),
            **arguments,
        )  # fmt: skip
        if wants_dx:
            multiply(program, ("ij", "jk", "ik"), scores, weight, own_dx)
        if wants_dweight:
            finish = Finish(addend=dweight if first else None)
            multiply(program, ("ij", "ik", "jk"), scores, own_x, dweight, finish)
        if wants_dbias:
            sums = term(strided.summed(program, scores, (0,)).part(0))
            strided.evaluate(program, [(dbias, sums + term(dbias) if first else sums)])
    return [_reduced(program, losses, share), dx, dweight, dbias]

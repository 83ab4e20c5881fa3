"""Attention and its gradient, each as one call that passes through the heads."""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, axis_last, dense_strides
from cellcraft_kernel.devices.cpu.calls import Access, Argument, Linear, Loop, Work, shared, table
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import FLOAT, Program
from cellcraft_kernel.devices.cpu.records import HEAD_COLUMNS, TILE_KEYS
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.graph import Node, Value
from cellcraft_kernel.operators.attention import Attending, Attention, AttentionGradient
from cellcraft_kernel.operators.dropout import Dropout


def _in_float32(node: Node) -> bool:
    return bool(node.output.dtype == FLOAT)


@lowers(Attention, accepts=_in_float32)
def attention(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, heads = context.program, _Heads(context, operator, node.inputs)
    y = _result(context, node.output, heads.views["queries"])
    peaks, shares = (program.allocate(y.shape[:-1]) for _ in range(2))
    context.saved[Attention, node.output] = peaks, shares
    work, arguments = heads.arguments({"y": y, "peaks": peaks, "shares": shares}, written=3)
    (queries, features), (keys, value_features) = heads.matrices
    width = 2 * host().lanes
    if 4 * queries <= width and not operator.ratio:
        program.call("attention.single.forward", work, **arguments, scratch=program.scratch(keys))
    else:
        scratch = program.scratch((TILE_KEYS + features + value_features) * width)
        arguments |= heads.dropout()
        program.call("attention.forward.tiled", work, **arguments, scratch=scratch)
    return y


@lowers(AttentionGradient, accepts=_in_float32)
def attention_gradient(context: LoweringContext, node: Node, finish: Finish) -> list[View]:
    operator: Any = node.operator
    dy, y, *inputs = node.inputs
    if (Attention, y) not in context.saved:  # The forward pass is not part of this graph.
        attention(context, Node(Attention(**operator.attributes), tuple(inputs), (y,)), finish)
    heads, (peaks, shares) = _Heads(context, operator, tuple(inputs)), context.saved[Attention, y]
    slopes = {
        f"d{name}": _result(context, value, heads.views[name])
        for name, value in zip(("queries", "keys", "values"), node.outputs, strict=True)
    }
    given = {"y": _rows(context, y), "peaks": peaks, "shares": shares, "dy": _rows(context, dy)}
    work, arguments = heads.arguments(given | slopes, written=3)
    (_, features), (_, value_features) = heads.matrices
    rows = 2 * TILE_KEYS + 2 * features + value_features + 1
    scratch = context.program.scratch(rows * 2 * host().lanes)
    context.program.call(
        "attention.backward.tiled", work, **arguments, **heads.dropout(), scratch=scratch
    )
    return list(slopes.values())


class _Heads:
    """The inputs of a call, and the loops that pass through its heads."""

    ROWS = (
        ("queries", "query_row"), ("keys", "key_row"), ("values", "value_row"), ("y", "y_row"),
        ("dy", "dy_row"), ("dqueries", "dquery_row"), ("dkeys", "dkey_row"),
        ("dvalues", "dvalue_row"),
    )  # fmt: skip

    def __init__(self, context: LoweringContext, operator: Attending, inputs: tuple[Value, ...]):
        self.context, self.operator, self.inputs = context, operator, inputs
        queries, keys, values = (_rows(context, value) for value in inputs[:3])
        self.views = {"queries": queries, "keys": keys, "values": values}
        self.matrices = queries.shape[-2:], values.shape[-2:]
        self.stack, self.groups = queries.shape[:-2], keys.shape[:-2]
        if mask := operator.mask_among(inputs[3:]):
            scores = (*queries.shape[:-1], keys.shape[-2])
            self.views["mask"] = _penalties(context, mask).broadcast(scores)
        self.first_head = Linear()

    def _strides(self, shape: Sizes, strides: Sizes) -> Sizes:
        """A tensor's stride for each axis of the groups, and then from member to member."""
        strides = strides[: len(self.stack)]
        if shape[: len(self.stack)] == self.groups:
            return *strides, 0
        return *strides[:-1], strides[-1] * (self.stack[-1] // self.groups[-1]), strides[-1]

    def arguments(self, others: dict[str, View], written: int) -> tuple[Work, dict[str, Argument]]:
        """What all the kernels take. The last `written` of the other tensors are results."""
        views, is_backward = self.views | others, "dy" in others
        sizes = (*self.groups, math.prod(self.stack) // math.prod(self.groups))
        strides = dict.fromkeys(HEAD_COLUMNS, (0,) * len(sizes))
        strides |= {name: self._strides(view.shape, view.strides) for name, view in views.items()}
        strides["number"] = self._strides(self.stack, dense_strides(self.stack))
        strides["member"] = (*[0] * len(self.groups), 1)
        loops = list(map(Loop, sizes, zip(*strides.values(), strict=True)))
        # The members of a group add to the same gradients, so one thread takes them all.
        free, members = (loops[:-1], loops[-1:]) if is_backward else (loops, [])
        work = self._divide(free, [views.get(name) for name in strides])
        loops = free + members

        steps = dict(zip(strides, work.steps(loops, len(strides)), strict=True))
        self.first_head = Linear(per_first=steps["number"])
        results, mask = list(views)[-written:], views.get("mask")
        (queries, features), (keys, value_features) = self.matrices
        columns = len(HEAD_COLUMNS) if is_backward else HEAD_COLUMNS.index("member")
        return work, {
            "mask": None,
            **{name: Access(view, steps[name], name in results) for name, view in views.items()},
            **{row: views[name].strides[-2] for name, row in self.ROWS if name in views},
            "heads": work.extent(loops), "head_offsets": table(loops, *range(columns)),
            "query_count": queries, "key_count": keys,
            "features": features, "value_features": value_features,
            "mask_by_query": mask.strides[-2] if mask and queries > 1 else 0,
            "mask_by_key": mask.strides[-1] if mask else 0,
            "scale": float(self.operator.scale), "is_causal": self.operator.is_causal,
        }  # fmt: skip

    def _divide(self, loops: list[Loop], views: list[View | None]) -> Work:
        """Mark the loop over the samples, or else the longest."""
        if work := self.context.program.divide_by_sample(loops, views):
            return work
        if not loops:
            return Work()
        place = max(range(len(loops)), key=lambda place: loops[place].size)
        loops[place] = loops[place]._replace(is_divided=True)
        cost = self.views["queries"].size * self.matrices[1][0] // 8 + 1
        return Work.of(loops[place].size, cost)

    def dropout(self) -> dict[str, Argument]:
        dropout = Dropout(self.operator.ratio, self.operator.stream)
        return {
            "clock": shared(self.context.dense(self.inputs[-1])) if dropout.ratio else None,
            "stream": dropout.stream, "threshold": dropout.threshold,
            "survivor_scale": float(dropout.scale), "first_head": self.first_head,
        }  # fmt: skip


def _rows(context: LoweringContext, value: Value) -> View:
    """The value with its features side by side. Its rows may lie anywhere."""
    view = context.view(value)
    if view.strides[-1] == 1 or view.shape[-1] == 1:
        return view
    return context.dense(value, axis_last(view.order, len(view.shape) - 1))


def _result(context: LoweringContext, value: Value, like: View) -> View:
    order = axis_last(context.orders.get(value, like.order), len(like.shape) - 1)
    return context.program.allocate(value.sizes, order)


def _penalties(context: LoweringContext, mask: Value) -> View:
    """What the mask adds to the scores, with the queries side by side. Layers share it."""
    if (Attending, mask) not in context.saved:
        context.saved[Attending, mask] = _transposed_penalties(
            context.program, context.view(mask), mask.dtype == bool
        )
    penalties: View = context.saved[Attending, mask]
    return penalties


def _transposed_penalties(program: Program, mask: View, is_boolean: bool) -> View:
    mask = mask.part(*[slice(None if stride else 1) for stride in mask.strides])
    *stack, queries, keys = range(len(mask.shape))
    with program.hoisted(mask.buffer.is_fixed):
        if is_boolean:
            penalty = term(np.where(term(mask), 0, -math.inf))
            mask = strided.computed(program, penalty, mask)
        return strided.dense(program, mask, (*stack, keys, queries))

"""Rewrites a decoder's graph as a step: the same network, for a few tokens that follow a cache.

What does not depend on the tokens, such as a mask or the positions' angles, is computed for the
cache's whole capacity, once, and each step picks its own rows of that table.
"""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from cellcraft_kernel.generation.decoder import LENGTH
from cellcraft_kernel.generation.time_axes import Role, Timing
from cellcraft_kernel.graph import (
    Array,
    Borrowed,
    Builder,
    Graph,
    Node,
    Operator,
    TensorDesc,
    Value,
    Weight,
    constant,
)
from cellcraft_kernel.operators.assumptions import Require
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.decoding import CachedMix, CachedScores
from cellcraft_kernel.operators.indexing import END, Gather, Slice
from cellcraft_kernel.operators.logic import Greater, cast
from cellcraft_kernel.operators.matrix import transposed
from cellcraft_kernel.operators.shape import Identity, Reshape, Transpose, splice

SCORES = "scores"
MOVEMENTS = (Identity, Reshape, Transpose, Expand, Slice, Gather)


def step_graph(graph: Graph, timings: dict[Node, Timing], rows: int, capacity: int) -> Graph:
    """The step for `rows` tokens.

    It takes them, their positions, and then the caches. It gives each cache's new rows and, for a
    single token, its scores. Otherwise the layers that only lead to the scores are left unused.
    """
    with Builder() as builder:
        writer = _StepWriter(builder, graph, rows, capacity)
        for node in graph.nodes:
            builder.origin = node.origin
            if node in timings:
                writer.add_timed(node, timings[node])
            else:
                writer.add_table(node)
    if rows == 1:
        (scores,) = graph.outputs.values()
        builder.graph.outputs[SCORES] = writer.value(scores)
    return builder.graph


class _StepWriter:
    def __init__(self, builder: Builder, graph: Graph, rows: int, capacity: int) -> None:
        self._step, self._rows, self._capacity = builder.graph, rows, capacity
        (tokens,) = graph.inputs.values()
        self._values = {tokens: builder.input("tokens", TensorDesc((1, rows), tokens.dtype))}
        self._varying = {tokens}
        self._positions = builder.input("positions", TensorDesc((rows,), np.int32))
        self._made: dict[Hashable, tuple[Value, ...]] = {}
        """Layers repeat their masks and angles, which are made only once."""

    def value(self, original: Value) -> Value:
        if original in self._values or isinstance(original, Weight) or original.array.size > 4096:
            return self._values.get(original, original)
        return self._made.setdefault((original.desc, original.array.tobytes()), (original,))[0]

    def _once(self, operator: Operator, *inputs: Value) -> tuple[Value, ...]:
        if (operator, inputs) not in self._made:
            self._made[operator, inputs] = operator.all_outputs(*inputs)
        return self._made[operator, inputs]

    def add_table(self, node: Node) -> None:
        operator = node.operator.with_sizes({LENGTH: self._capacity})
        results = self._once(operator, *map(self.value, node.inputs))
        self._values.update(zip(node.outputs, results, strict=True))

    def add_timed(self, node: Node, timing: Timing) -> None:
        operands = list(map(self._operand, node.inputs, timing.inputs))
        operator = node.operator.with_sizes({LENGTH: self._capacity})
        if timing.role in (Role.SCORES, Role.MIX):
            results: tuple[Value, ...] = (self._cached(timing.role, *operands),)
        elif timing.role is Role.LAST:
            results = (self._last(operator, operands, timing.inputs[0] or 0),)
        elif isinstance(operator, Require) and node.inputs[1] not in self._varying:
            results = (operands[0],)  # The trial run of the whole network has met it.
        else:
            results = self._shortened(operator, node, timing.output).all_outputs(*operands)
        self._values.update(zip(node.outputs, results, strict=True))
        self._varying.update(node.outputs)

    def _operand(self, original: Value, axis: int | None) -> Value:
        """The step's part of an input: of a table with an axis of time, the step's own rows."""
        value = self.value(original)
        if axis is None or original in self._varying:
            return value
        if (value, axis) not in self._made:
            is_mask = value.dtype == bool  # Kernels pick rows of floats.
            picked = Gather(axis)(cast(value, "float32") if is_mask else value, self._positions)
            picked = Greater()(picked, constant(0, np.float32)) if is_mask else picked
            self._made[value, axis] = (picked,)
        return self._made[value, axis][0]

    def _shortened(self, operator: Operator, node: Node, axis: int | None) -> Operator:
        """The operator for the step's rows, if it states the length of the text."""
        if axis is None:
            return operator
        if isinstance(operator, Slice):
            return _without_axis(operator, axis, node.output.desc.rank)
        if shape := operator.attributes.get("shape"):
            place = axis - node.output.desc.rank
            if place >= -len(shape):
                return replace(operator, shape=splice(shape, place, self._rows))
        return operator

    def _last(self, operator: Operator, operands: list[Value], axis: int) -> Value:
        last = Slice((-1,), (END,), (axis,), (1,))(operands[0])
        if isinstance(operator, Slice):
            return _without_axis(operator, axis, last.desc.rank)(last)
        return Reshape(splice(last.shape, axis, *operands[1].shape))(last)

    def _cached(self, role: Role, own: Value, other: Value) -> Value:
        """One of attention's products, with a new cache for its keys or values."""
        new = transposed(other) if role is Role.SCORES else other
        stack = np.broadcast_shapes(own.sizes[:-2], new.sizes[:-2])
        own, new = (
            Reshape((math.prod(stack), *each.shape[-2:]))(Expand(stack + each.shape[-2:])(each))
            for each in (own, new)
        )
        new = Slice((0,), (END,), (0,), (self._repeats(new),))(new)
        name = f"cache {len(self._step.outputs)}"
        cache = Borrowed(TensorDesc(splice(new.shape, 1, self._capacity), new.dtype))
        self._step.inputs[name], self._step.outputs[name] = cache, new
        operator = CachedScores() if role is Role.SCORES else CachedMix()
        result = operator(own, new, cache, self._positions)
        return Reshape(stack + result.shape[1:])(result)

    def _repeats(self, heads: Value) -> int:
        """How many neighbouring heads are copies of one, as with grouped keys and values.

        Numbering the elements before they are moved about shows which of them are the same.
        """
        moves, source = [], heads
        for node in reversed(self._step.nodes):
            if source in node.outputs:
                known = all(v.has_array and not isinstance(v, Weight) for v in node.inputs[1:])
                if not (isinstance(node.operator, MOVEMENTS) and known):
                    break
                moves.append(node)
                source = node.inputs[0]
        numbers: Array = np.arange(math.prod(source.sizes)).reshape(source.sizes)
        for node in reversed(moves):
            numbers = np.asarray(
                node.operator.compute(numbers, *[v.array for v in node.inputs[1:]])
            )
        count = len(numbers)
        return next(
            run
            for run in range(count, 0, -1)
            if count % run == 0 and np.array_equal(numbers, numbers[::run].repeat(run, 0))
        )


def _without_axis(operator: Slice, axis: int, rank: int) -> Operator:
    parts = zip(operator.starts, operator.ends, operator.axes, operator.steps, strict=True)
    others = [part for part in parts if part[2] % rank != axis]
    return Slice(*zip(*others, strict=True)) if others else Identity()

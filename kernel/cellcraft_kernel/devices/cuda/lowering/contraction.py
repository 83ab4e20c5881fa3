"""Sums of products of two views, with an epilogue: what products and convolutions come down to."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cuda.lowering.context import LoweringContext
from cellcraft_kernel.devices.cuda.program import CELL, DEPTH, Launch, Program, Tiling, with_units
from cellcraft_kernel.devices.cuda.source import Argument
from cellcraft_kernel.devices.cuda.terms import Formula, broadcast, load, where
from cellcraft_kernel.graph import Array


class Result(NamedTuple):
    """Where sums go, and what happens to them first: see `fusion.FusedGroup`.

    `addend` and `gate` have the strides of `y`.
    """

    y: View
    bias: View | None = None
    addend: View | None = None
    gate: View | None = None
    scale: float = 1.0
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of_group(
        cls, context: LoweringContext, bias: View | None = None, scale: float = 1.0
    ) -> Self:
        group = context.group
        output = group.nodes[0].output
        addend, gate = (
            context.reshaped(context.dense(context.view(value)), output.sizes) if value else None
            for value in (group.addend, group.gate)
        )
        bias = context.view(group.bias) if group.bias else bias
        y = context.allocate(output.sizes, output.dtype)
        bias = bias and bias.broadcast(y.shape)
        return cls(y, bias, addend, gate, scale * group.scale, group.low, group.high)

    def arranged(self, arrange: Callable[[View], View]) -> "Result":
        bias, addend, gate = (view and arrange(view) for view in self[1:4])
        return self._replace(y=arrange(self.y), bias=bias, addend=addend, gate=gate)

    def finished(self, sums: Formula) -> Formula:
        sums = sums if self.scale == 1 else sums * self.scale
        for view in filter(None, (self.bias, self.addend)):
            sums = sums + load(view)
        if self.gate:
            return where((load(self.gate) > self.low) & (load(self.gate) < self.high), sums, 0)
        sums = sums if self.low == -math.inf else np.maximum(sums, self.low)
        return sums if self.high == math.inf else np.minimum(sums, self.high)


def contract(program: Program, a: View, b: View, result: Result) -> None:
    """Sum `a × b` along the axes that the result lacks. The three have one rank and broadcast."""
    y, shape = result.y, broadcast((a.shape, b.shape))
    if not y.size:
        return
    terms = [axis for axis, size in enumerate(shape) if size != y.shape[axis]]
    rows, columns = (
        [axis for axis, size in enumerate(y.shape) if size > 1 and other.shape[axis] == 1]
        for other in (b, a)
    )
    height, width = (math.prod(shape[axis] for axis in axes) for axes in (rows, columns))
    if y.buffer.dtype != np.float32 or min(height, width) < CELL or 0 in shape:
        # A tile would be mostly empty, as in a depthwise convolution.
        program.store([(y, result.finished(program.total(load(a) * load(b), terms)))])
    elif height < width:
        _tiled(program, b, a, result, columns, rows, terms)
    else:
        _tiled(program, a, b, result, rows, columns, terms)


def _tiled(program: Program, a: View, b: View, result: Result, *roles: list[int]) -> None:
    threads, blocks, serial = program.geometry
    shape = broadcast((a.shape, b.shape))
    roles = ([axis for axis in range(len(shape)) if not any(axis in r for r in roles)], *roles)
    stacks, rows, columns, terms = counts = [math.prod(shape[n] for n in axes) for axes in roles]

    column_threads = math.isqrt(threads)
    while column_threads > CELL and columns <= CELL * column_threads // 2:
        column_threads //= 2
    tiling = Tiling(threads // column_threads, column_threads)
    tiles = (
        stacks * -(-rows // (CELL * tiling.row_threads)) * -(-columns // (CELL * column_threads))
    )
    # A weight's gradient has few tiles and long sums, so several blocks share each.
    splits = max(1, min(terms // (4 * serial), blocks // tiles))
    partial = program.allocate((splits, *result.y.shape))
    made = result if splits == 1 else Result(partial.part(0))

    y, bias, addend, gate = made.y, *(view or made.y for view in made[1:4])
    views = [view.broadcast(shape) for view in (a, b, y, bias)]
    tables = [np.stack([_offsets(view, axes) for view in views]) for axes in roles]
    steps = [[_step(table[operand]) for table in tables] for operand in range(3)]
    numbers = [*counts, splits, -(-terms // (splits * DEPTH)) * DEPTH, y.size]
    flags = [steps[0][3] < steps[0][1], steps[1][3] < steps[1][2], steps[2][1] < steps[2][2]]
    arguments: list[Argument] = [
        *[view.buffer for view in (*views, addend, gate)],
        *[np.int32(view.offset) for view in views],
        *[np.int32(view.offset - y.offset) for view in (addend, gate)],
        *[program.constant(table).buffer for table in tables],
        *map(np.int32, numbers),
        *map(np.int32, [*flags, *[view is not None for view in made[1:4]]]),
        *map(np.float32, (made.scale, made.low, made.high)),
    ]
    program.launches.append(Launch(tiling, tiles * splits, arguments))
    if splits > 1:
        result = result.arranged(lambda view: with_units(view, 0))
        program.store([(result.y, result.finished(program.total(load(partial), [0])))])


def _offsets(view: View, axes: list[int]) -> Array:
    """Where the view's elements along these axes lie, in row order."""
    offsets = np.zeros(1, np.int32)
    for axis in axes:
        steps = np.arange(view.shape[axis], dtype=np.int32) * view.strides[axis]
        offsets = np.add.outer(offsets, steps).ravel()
    return offsets


def _step(offsets: Array) -> float:
    return abs(int(offsets[1])) if len(offsets) > 1 else math.inf

"""Pooling. An average is a depthwise convolution whose filters are all ones."""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import View, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Work, loops_over, merged, table
from cellcraft_kernel.devices.cpu.lowering import convolution, strided, windows
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import PLAIN, Finish
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.pooling import (
    AveragePool,
    AveragePoolGradient,
    MaxPool,
    MaxPoolGradient,
)
from cellcraft_kernel.operators.reductions import ReduceMax, ReduceMin
from cellcraft_kernel.operators.windows import Window


def _windows(
    program: Program, canvas: View, y: View, window: Window, may_divide_image: bool
) -> tuple[Work, tuple[int, ...], dict[str, Any]]:
    """The work, the steps of the canvas and of y, and the arguments that both kernels take."""
    seen, rank = windows.sliding(canvas, window, y.shape[2:]), len(y.shape) - 1
    corners = seen.restride(seen.shape[:rank], seen.strides[:rank])
    results = windows.pixels(y)
    loops = loops_over([corners, results.restride(results.shape[:rank], results.strides[:rank])])
    work = Work()
    if loops and (may_divide_image or y.shape[0] > 1):
        outermost = loops[:1]
        by_sample = program.divide_by_sample(outermost, [canvas, y])
        work = by_sample or Work.of(loops[0].size, seen.size)
        loops[0] = loops[0]._replace(is_divided=True)
    loops = merged(loops)
    taps = loops_over([seen.restride(window.kernel, seen.strides[rank:-1])])
    arguments = {
        "windows": work.extent(loops),
        "window_offsets": table(loops, 0, 1),
        "taps": math.prod(window.kernel),
        "tap_offsets": table(taps, 0),
        "channels": y.shape[1],
    }
    return work, work.steps(loops, 2), arguments


@lowers(MaxPool)
def max_pool(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, shape = context.program, node.output.sizes
    x = context.view(node.inputs[0])
    canvas = windows.canvas(program, x, operator.window, shape[2:], -math.inf)
    y = program.allocate(shape, channels_last(len(shape)))
    work, steps, arguments = _windows(program, canvas, y, operator.window, may_divide_image=True)
    x_access, y_access = Access(canvas, steps[0]), Access(y, steps[1], writes=True)
    program.call("max_pool", work, x=x_access, y=y_access, **arguments)
    return y


@lowers(MaxPoolGradient)
def max_pool_gradient(context: LoweringContext, node: Node, finish: Finish) -> View:
    operator: Any = node.operator
    program, window, order = context.program, operator.window, channels_last(node.output.desc.rank)
    x, y, dy = (context.dense(value, order) for value in node.inputs)
    canvas = windows.canvas(program, x, window, y.shape[2:], -math.inf)
    shares, dx = windows.blank_canvas(program, x, x.shape, window, y.shape[2:])
    if not windows.covers(window, shares, y.shape[2:]):
        strided.fill(program, shares, 0)
    adds = windows.overlaps(window)
    work, steps, arguments = _windows(program, canvas, y, window, may_divide_image=not adds)
    is_gated = finish.gate is not None and finish.gate[:3] == x[:3] and finish.gate.is_dense(order)
    program.call(
        "max_pool_gradient", work, **arguments,
        x=Access(canvas, steps[0]), dx=Access(shares, steps[0], writes=True),
        y=Access(y, steps[1]), dy=Access(dy, steps[1]),
        accumulate=adds, is_gated=is_gated, low=finish.low, high=finish.high,
    )  # fmt: skip
    return (PLAIN if is_gated else finish).apply(program, dx)


@lowers(ReduceMax, ReduceMin)
def reduce_extremum(context: LoweringContext, node: Node, _: Finish) -> View:
    program, axes = context.program, node.operator.attributes["axes"]
    is_minimum, x = isinstance(node.operator, ReduceMin), context.view(node.inputs[0])
    x = strided.computed(program, -term(x), x) if is_minimum else x
    # The contiguous axis goes last, so that the others are reduced a vector at a time.
    outer = tuple(axis for axis in axes if x.shape[axis] > 1 and x.strides[axis] != 1)
    y = _maxima(program, x, outer) if outer else x
    y = y if y.size == math.prod(node.output.sizes) else _maxima(program, y, axes)
    y = strided.computed(program, -term(y), y) if is_minimum else y
    return strided.reshaped(program, y, node.output.sizes)


def _maxima(program: Program, x: View, axes: tuple[int, ...]) -> View:
    """Pooling whose window is the reduced axes, and whose channels are the innermost other one."""
    y = program.allocate(tuple(1 if a in axes else n for a, n in enumerate(x.shape)), x.order)
    loops = sorted(loops_over([x, y.broadcast(x.shape)]), key=lambda loop: -loop.strides[1])
    taps, kept = (
        [loop for loop in loops if bool(loop.strides[1]) == keeps] for keeps in (False, True)
    )
    channels = kept.pop().size if kept and kept[-1].strides == (1, 1) else 1
    work = program.divide_by_sample(kept, [x]) or Work()
    steps = work.steps(kept, 2)
    program.call(
        "max_pool", work, x=Access(x, steps[0]), y=Access(y, steps[1], writes=True),
        windows=work.extent(kept), window_offsets=table(kept, 0, 1),
        taps=work.extent(taps), tap_offsets=table(taps, 0), channels=channels,
    )  # fmt: skip
    return y


def _ones(program: Program, channels: int, window: Window) -> View:
    shape = (channels, 1, *window.kernel)
    return program.constant(np.ones(shape, np.float32), (*range(2, len(shape)), 1, 0))


@lowers(AveragePool)
def average_pool(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, x, shape = context.program, context.view(node.inputs[0]), node.output.sizes
    ones = _ones(program, shape[1], operator.window)
    sums = program.allocate(shape, channels_last(len(shape)))
    convolution.convolve(program, x, ones, operator.window, shape[1], sums, PLAIN)
    counts = program.constant(operator.counts(x.shape[2:], shape[2:]))
    return strided.computed(program, term(sums) / term(counts), sums)


@lowers(AveragePoolGradient)
def average_pool_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, shape = context.program, node.output.sizes
    dy = context.dense(node.inputs[0], channels_last(len(shape)))
    counts = program.constant(operator.counts(shape[2:], dy.shape[2:]))
    shares = strided.computed(program, term(dy) / term(counts), dy)
    ones = _ones(program, shape[1], operator.window)
    return convolution.spread(program, shares, ones, operator.window, shape[1], shape)

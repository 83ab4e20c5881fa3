"""Convolution and its two gradients, each a contraction over a view of sliding windows.

Images have channels last and filters are taps… × inputs × outputs. In the labels, n is the sample,
p a position, t a tap, g the group, and i and o a channel of Conv's input and of its output.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

from cellcraft_kernel.compiler.layout import Sizes, View, channels_last
from cellcraft_kernel.devices.cpu.lowering import bfloat16, strided, windows, winograd
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import PLAIN, Finish, contract, term_cost
from cellcraft_kernel.devices.cpu.lowering.packing import BFLOAT16, FLOAT32, Arithmetic, packed
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose, ConvWeightGradient
from cellcraft_kernel.operators.integer_products import IntegerConv
from cellcraft_kernel.operators.pooling import MaxPool
from cellcraft_kernel.operators.windows import Window

MOST_PHASES = 16


def _labels(window: Window) -> tuple[list[str], list[str], list[str]]:
    """The axis labels of the input's windows, of the filters, and of the output."""
    positions, taps = ([f"{name}{axis}" for axis in range(len(window.kernel))] for name in "pt")
    return ["n", *positions, *taps, "g", "i"], ["g", "o", "i", *taps], ["n", *positions, "g", "o"]


def filter_order(rank: int) -> Sizes:
    return (*range(2, rank), 1, 0)


def _grouped(view: View, groups: int) -> View:
    return view.split(len(view.shape) - 1, groups)


def _operands(
    context: LoweringContext, node: Node, finish: Finish
) -> tuple[View, View, Window, Finish]:
    operator: Any = node.operator
    x, filters, *bias = node.inputs
    rank = x.desc.rank
    if bias:
        by_channel = context.dense(bias[0]).reshape(bias[0].sizes + (1,) * (rank - 2))
        finish = finish._replace(bias=by_channel)
    weights = context.view(filters, filter_order(rank))
    return context.view(x), weights, operator.window(filters.sizes[2:]), finish


def _uses_winograd(context: LoweringContext, node: Node, filters: View) -> bool:
    operator: Any = node.operator
    image = node.inputs[1] if isinstance(operator, ConvWeightGradient) else node.output
    window = operator.window(filters.shape[2:])
    may = context.winograd and operator.group == 1
    return may and winograd.pays(context.program, window, image.sizes, filters)


def _in_bfloat16(program: Program, x: View, filters: View, groups: int, y: View) -> bool:
    """Whether to sum over x's channels in pairs, which must not straddle two groups."""
    channels = x.shape[1] // groups
    terms, filled = filters.size // y.shape[1], bfloat16.filled_share(channels)
    return (groups == 1 or filled == 1) and bfloat16.pays(
        program, y.size, terms, filled, x, filters
    )


@lowers(Conv)
def conv(context: LoweringContext, node: Node, finish: Finish) -> View:
    x, filters, window, finish = _operands(context, node, finish)
    program, groups, shape = context.program, node.operator.attributes["group"], node.output.sizes
    if _uses_winograd(context, node, filters):
        image = context.dense(node.inputs[0], channels_last(4))
        return winograd.convolve(program, image, filters, window.pads, shape, finish)
    with result_image(context, x, shape, finish) as y:
        return convolve(program, x, filters, window, groups, y, finish)


@contextlib.contextmanager
def result_image(context: LoweringContext, x: View, shape: Sizes, finish: Finish) -> Iterator[View]:
    """Room for a convolution to write to, inside the border that its reader needs."""
    program, order = context.program, channels_last(len(shape))
    pairs, value = ([], 0) if finish.addend or finish.gate else _border_wanted(context)
    if not any(map(any, pairs)):
        yield program.allocate(shape, order)
        return
    whole = strided.allocate_like(program, x, strided.padded_shape(shape, pairs), order)
    with program.schedule.disjoint_writes(whole.buffer):
        y = strided.fill_border(program, whole, pairs, value)
        program.canvases[y] = whole
        yield y


def _border_wanted(context: LoweringContext) -> tuple[list[tuple[int, int]], float]:
    """The padding, and its value, into which the result's only reader would copy it."""
    result, readers = context.result, context.users.get(context.result, [])
    if len(readers) == 1 and readers[0].inputs[0] is result:
        (reader,), operator = readers, readers[0].operator
        sizes = result.sizes[2:], reader.output.sizes[2:]
        if isinstance(operator, MaxPool):
            return windows.margins(operator.window, *sizes), -math.inf
        if isinstance(operator, Conv | IntegerConv):
            is_packed = isinstance(operator, IntegerConv) or bfloat16.is_fast(context.program)
            if operator.group > 1 or (max(operator.strides) > 1 and not is_packed):
                return windows.margins(operator.window(reader.inputs[1].sizes[2:]), *sizes), 0
    return [], 0


def _canvas(program: Program, x: View, window: Window, groups: int, positions: Sizes) -> View:
    # A product reads its input a number at a time, so a few planes are not worth interleaving.
    any_order = groups == 1 and x.shape[1] <= 4
    return windows.canvas(program, x, window, positions, any_order=any_order)


def convolve(
    program: Program, x: View, filters: View, window: Window, groups: int, y: View, finish: Finish
) -> View:
    if _in_bfloat16(program, x, filters, groups, y):
        canvas, window = windows.in_words(program, x, window, y.shape[2:], BFLOAT16)
        filters = packed(program, filters, 1, BFLOAT16)
        return slide(program, canvas, filters, window, groups, y, finish, BFLOAT16)
    canvas = _canvas(program, x, window, groups, y.shape[2:])
    return slide(program, canvas, filters, window, groups, y, finish, FLOAT32)


def slide(
    program: Program,
    canvas: View,
    filters: View,
    window: Window,
    groups: int,
    y: View,
    finish: Finish,
    arithmetic: Arithmetic,
) -> View:
    """Convolve an image that has its border already."""
    seen = windows.sliding(canvas, window, y.shape[2:])
    finish = finish.laid_out(program, y).map(lambda v: _grouped(windows.pixels(v), groups))
    operands = _grouped(seen, groups), filters.split(0, groups), _grouped(windows.pixels(y), groups)
    contract(program, _labels(window), *operands, finish, arithmetic=arithmetic)
    return y


@lowers(ConvWeightGradient)
def weight_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, groups, rank = context.program, operator.group, node.output.desc.rank
    window = operator.window(operator.kernel_shape)
    dy = context.dense(node.inputs[1], channels_last(rank))
    result = program.allocate(node.output.sizes, filter_order(rank))
    if _uses_winograd(context, node, result):
        image = context.dense(node.inputs[0], channels_last(4))
        winograd.filter_gradient(program, image, dy, window.pads, result)
        return result
    x, arithmetic = context.view(node.inputs[0]), FLOAT32
    terms, filled = dy.size // dy.shape[1], max(map(bfloat16.filled_share, dy.shape[2:]))
    if x.shape[1] > groups and bfloat16.pays(program, result.size, terms, filled, x, dy):
        arithmetic = BFLOAT16
        canvas, dy, window = windows.in_word_halves(program, x, dy, window, arithmetic)
    else:
        canvas = _canvas(program, x, window, groups, dy.shape[2:])
    seen = _grouped(windows.sliding(canvas, window, dy.shape[2:]), groups)
    inputs, filters, outputs = _labels(window)
    target = result
    if groups == 1 and window.dilations[-1] == 1 and canvas.is_dense(channels_last(rank)):
        # With few outputs, a row of the window makes longer columns than they do.
        run = result.shape[1] * window.kernel[-1]
        rows, columns = result.size // result.shape[0], result.shape[0]
        if rows // run * term_cost(columns, run) < 0.8 * term_cost(rows, columns):
            target = program.allocate(result.shape, channels_last(rank))
    upstream, by_group = _grouped(windows.pixels(dy), groups), target.split(0, groups)
    labels = inputs, outputs, [filters[axis] for axis in by_group.order]
    contract(
        program, labels, seen, upstream, by_group.transpose(*by_group.order), arithmetic=arithmetic
    )
    if target is not result:
        strided.copy(program, result, target)
    return result


@lowers(ConvTranspose)
def conv_transpose(context: LoweringContext, node: Node, finish: Finish) -> View:
    dy, filters, window, finish = _operands(context, node, finish)
    groups, shape = node.operator.attributes["group"], node.output.sizes
    if _uses_winograd(context, node, filters):
        image, backward = context.dense(node.inputs[0], channels_last(4)), slice(None, None, -1)
        flipped = filters.transpose(1, 0, 2, 3).part(slice(None), slice(None), backward, backward)
        pads = tuple(2 - pad for pad in window.pads)
        return winograd.convolve(context.program, image, flipped, pads, shape, finish)
    return spread(context.program, dy, filters, window, groups, shape, finish)


def spread(
    program: Program,
    dy: View,
    filters: View,
    window: Window,
    groups: int,
    shape: Sizes,
    finish: Finish = PLAIN,
) -> View:
    """The gradient of `convolve` for its input, which has `shape`."""
    phases = [
        [_phase(phase, size, *geometry) for phase in range(min(geometry[1], size, MOST_PHASES + 1))]
        for size, *geometry in zip(
            shape[2:], *window[:2], window.pads, window.dilations, strict=False
        )
    ]
    is_narrow = groups == 1 and shape[1] <= host().lanes * 3 // 4 and window.kernel[-1] > 1
    if is_narrow or math.prod(map(len, phases)) > MOST_PHASES or not all(map(all, phases)):
        return finish.apply(program, _scatter(program, dy, filters, window, groups, shape))
    return _gather(program, dy, filters, window, groups, shape, finish, phases)


def _scatter(
    program: Program, dy: View, filters: View, window: Window, groups: int, shape: Sizes
) -> View:
    """Add each position's share to its window, whose rows are longer than a few channels are."""
    canvas, dx = windows.blank_canvas(program, dy, shape, window, dy.shape[2:])
    if not windows.covers(window, canvas, dy.shape[2:]):
        strided.fill(program, canvas, 0)
    seen = _grouped(windows.sliding(canvas, window, dy.shape[2:]), groups)
    inputs, taps, outputs = _labels(window)
    rank, adds = len(window.kernel), windows.overlaps(window)
    # Neighbours in a tile must not overlap, or each would wait for the store before it.
    order = (0, *range(rank, 0, -1), *range(rank + 1, len(inputs))) if adds else range(len(inputs))
    labels = outputs, taps, [inputs[axis] for axis in order]
    by_tap = strided.dense(program, filters, (0, *range(2, rank + 2), 1)).split(0, groups)
    upstream = _grouped(windows.pixels(dy), groups)
    bfloat16.multiply(program, labels, upstream, by_tap, seen.transpose(*order), accumulate=adds)
    return dx


def _phase(
    phase: int, size: int, kernel: int, stride: int, pad: int, gap: int
) -> tuple[slice, slice, range, int] | None:
    """The cells of one axis that are `phase` past a multiple of the stride meet the same taps.

    Returns those cells, their taps, the position at which the first cell meets each, and the
    number of cells. Each further cell meets them one position on.
    """
    taps = [tap for tap in range(kernel) if (phase + pad - tap * gap) % stride == 0]
    if not taps:
        return None
    common = math.gcd(stride, gap)
    first, last = ((phase + pad - tap * gap) // stride for tap in (taps[0], taps[-1]))
    cells = slice(phase, None, stride)
    positions = range(first, last - 1, -gap // common)
    return cells, slice(taps[0], None, stride // common), positions, len(range(size)[cells])


def _gather(
    program: Program,
    dy: View,
    filters: View,
    window: Window,
    groups: int,
    shape: Sizes,
    finish: Finish,
    phases: list[list[Any]],
) -> View:
    """A convolution of the padded gradient for each combination of phases."""
    pairs = [(0, 0), (0, 0)] + [
        (
            max(0, *[-positions[-1] for _, _, positions, _ in axis]),
            max(0, *[positions[0] + count - size for _, _, positions, count in axis]),
        )
        for axis, size in zip(phases, dy.shape[2:], strict=True)
    ]
    order = channels_last(len(shape))
    dx, arithmetic = program.allocate(shape, order), FLOAT32
    if _in_bfloat16(program, dy, filters, groups, dx):
        arithmetic = BFLOAT16
        canvas = packed(program, dy, 1, arithmetic, margins=pairs)
        filters = packed(program, filters, 0, arithmetic)
    else:
        canvas = strided.padded(program, dy, pairs, 0, order) if any(map(any, pairs)) else dy
    finish = finish.laid_out(program, dx)
    inputs, taps, outputs = _labels(window)
    labels = [*inputs[:-1], "o"], taps, [*outputs[:-1], "i"]
    whole, steps = slice(None), canvas.strides[2:]
    for combination in itertools.product(*phases):
        cells, chosen, positions, counts = zip(*combination, strict=True)
        shift = sum(
            step * (before + each[0])
            for step, (before, _), each in zip(steps, pairs[2:], positions, strict=True)
        )
        by_tap = [step * each.step for step, each in zip(steps, positions, strict=True)]
        seen = canvas.restride(
            (shape[0], *counts, *map(len, positions), canvas.shape[1]),
            (canvas.strides[0], *steps, *by_tap, canvas.strides[1]),
            shift,
        )

        def phased(image: View, cells: tuple[slice, ...] = cells) -> View:
            return _grouped(windows.pixels(image.part(whole, whole, *cells)), groups)

        used = filters.part(whole, whole, *chosen).split(0, groups)
        operands = _grouped(seen, groups), used, phased(dx)
        contract(program, labels, *operands, finish.map(phased), arithmetic=arithmetic)
    return dx

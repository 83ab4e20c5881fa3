"""Matrix products and convolutions.

A convolution's three tensors are seen along the same axes: samples, groups, output channels, input
channels, positions, and the kernel's taps. Any two of them contract to the third.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

from cellcraft_kernel.compiler.layout import Sizes, View
from cellcraft_kernel.devices.cuda.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cuda.lowering.contraction import Result, contract
from cellcraft_kernel.devices.cuda.program import Program, with_units
from cellcraft_kernel.devices.cuda.terms import load
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose, ConvWeightGradient
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.windows import Window


def multiply(program: Program, a: View, b: View, result: Result) -> None:
    """`a @ b`, for stacks of matrices."""
    rank = len(result.y.shape)
    a, b = (with_units(view, 0, rank - len(view.shape)) for view in (a, b))
    result = result.arranged(lambda view: with_units(view, rank - 1))
    contract(program, with_units(a, rank), with_units(b, rank - 2), result)


@lowers(Gemm)
def gemm(context: LoweringContext, operator: Gemm, a: View, b: View, c: View | None = None) -> View:
    if c and operator.beta != 1:
        c = context.computed(load(c) * operator.beta)
    result = Result.of_group(context, c, operator.alpha)
    a = a.transpose(1, 0) if operator.transA else a
    multiply(context, a, b.transpose(1, 0) if operator.transB else b, result)
    return result.y


@lowers(MatMul)
def matmul(context: LoweringContext, _: MatMul, a: View, b: View) -> View:
    result = stacked = Result.of_group(context)
    if len(b.shape) == 1:
        b, stacked = with_units(b, 1), stacked.arranged(lambda y: with_units(y, len(y.shape)))
    if len(a.shape) == 1:
        a, stacked = with_units(a, 0), stacked.arranged(lambda y: with_units(y, len(y.shape) - 1))
    multiply(context, a, b, stacked)
    return result.y


def _grouped(x: View, groups: int, is_input: bool) -> View:
    """N×C×… along the first four axes and the positions, with no taps."""
    x = with_units(x.split(1, groups), 2 if is_input else 3)
    return with_units(x, len(x.shape), len(x.shape) - 4)


def _filters(weight: View, groups: int) -> View:
    return with_units(with_units(weight.split(0, groups), 3, len(weight.shape) - 2), 0)


def _sliding(x: View, positions: Sizes, strides: Sizes, taps: Sizes, gaps: Sizes) -> View:
    """From what `_grouped` gives, the cells under a window at each position."""
    spacing = x.strides[4 : 4 + len(taps)] * 2
    steps = [step * space for step, space in zip(strides + gaps, spacing, strict=True)]
    return x.restride((*x.shape[:4], *positions, *taps), (*x.strides[:4], *steps))


def _windows(program: Program, x: View, groups: int, window: Window, positions: Sizes) -> View:
    x = _grouped(program.padded(x, [(0, 0), (0, 0), *window.margins]), groups, is_input=True)
    return _sliding(x, positions, window.strides, window.kernel, window.dilations)


def _with_bias(context: LoweringContext, x: View, bias: View | None) -> Result:
    return Result.of_group(context, bias and with_units(bias, 1, len(x.shape) - 2))


@lowers(Conv)
def conv(
    context: LoweringContext, operator: Conv, x: View, weight: View, bias: View | None = None
) -> View:
    result, groups = _with_bias(context, x, bias), operator.group
    windows = _windows(context, x, groups, operator.window(weight.shape[2:]), result.y.shape[2:])
    grouped = result.arranged(lambda y: _grouped(y, groups, is_input=False))
    contract(context, windows, _filters(weight, groups), grouped)
    return result.y


@lowers(ConvWeightGradient)
def weight_gradient(
    context: LoweringContext, operator: ConvWeightGradient, x: View, dy: View
) -> View:
    result, groups = Result.of_group(context), operator.group
    windows = _windows(context, x, groups, operator.window(operator.kernel_shape), dy.shape[2:])
    grouped = result.arranged(lambda weight: _filters(weight, groups))
    contract(context, windows, _grouped(dy, groups, is_input=False), grouped)
    return result.y


class Phase(NamedTuple):
    """Along one axis of a transposed convolution, the outputs that the same taps reach."""

    outputs: slice
    taps: slice
    source: int
    """The input that the first of the taps brings to the first of the outputs."""
    gap: int
    """How much further on the next tap's input lies."""


def _phases(size: int, kernel: int, stride: int, pad: int, dilation: int) -> list[Phase]:
    phases, common = [], math.gcd(stride, dilation)
    for first in range(min(stride, size)):
        reaching = (tap for tap in range(kernel) if (first + pad - tap * dilation) % stride == 0)
        tap = next(reaching, kernel)
        source = (first + pad - tap * dilation) // stride
        taps = slice(tap, None, stride // common)
        phases.append(Phase(slice(first, None, stride), taps, source, -dilation // common))
    return phases


@lowers(ConvTranspose)
def conv_transpose(
    context: LoweringContext,
    operator: ConvTranspose,
    x: View,
    weight: View,
    bias: View | None = None,
) -> View:
    """An ordinary convolution for each phase of the strides, so that no zeros are inserted."""
    result, groups, whole = _with_bias(context, x, bias), operator.group, slice(None)
    window, sizes = operator.window(weight.shape[2:]), result.y.shape[2:]
    margins = [
        (max(0, (span - 1 - pad) // stride), max(0, (size - 1 + pad) // stride + 1 - given))
        for size, given, span, stride, pad in zip(
            sizes, x.shape[2:], window.spans, window.strides, window.pads, strict=False
        )
    ]
    x = _grouped(context.padded(x, [(0, 0), (0, 0), *margins]), groups, is_input=False)

    def part(phases: tuple[Phase, ...], y: View) -> View:
        return _grouped(y.part(whole, whole, *[p.outputs for p in phases]), groups, is_input=True)

    for phases in itertools.product(*map(_phases, sizes, *window)):
        outputs = result.arranged(partial(part, phases))
        filters = weight.part(whole, whole, *[phase.taps for phase in phases])
        shift = sum(
            (phase.source + before) * stride
            for phase, (before, _), stride in zip(phases, margins, x.strides[4:], strict=False)
        )
        windows = _sliding(
            x._replace(offset=x.offset + shift),
            outputs.y.shape[4 : 4 + len(sizes)],
            (1,) * len(sizes),
            filters.shape[2:],
            tuple(phase.gap for phase in phases),
        )
        contract(context, windows, _filters(filters, groups), outputs)
    return result.y

"""Quantized products, in the narrowest integers that the processor multiplies exactly."""

import math
from typing import Any

from cellcraft_kernel.compiler.layout import View, channels_last
from cellcraft_kernel.devices.cpu.lowering import convolution, strided, windows
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, all_floats, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish, contract
from cellcraft_kernel.devices.cpu.lowering.packing import (
    BYTES,
    SHORTS,
    WHOLE,
    Arithmetic,
    Grid,
    pack,
    packed,
    with_rows,
)
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.integer_products import (
    BYTE_SPAN,
    IntegerConv,
    IntegerGemm,
    Integers,
    Requantize,
)


def arithmetic_for(integers: Integers, channels: int, groups: int = 1) -> Arithmetic:
    """`channels` are those of a group. No word may hold channels of two groups."""
    choices = [BYTES] * (host().multiplies_bytes and integers.weights_fit_int8)
    choices += [SHORTS] * host().multiplies_shorts
    return next((each for each in choices if groups == 1 or channels % each.per_word == 0), WHOLE)


def _operands(
    context: LoweringContext, node: Node, weights: View, arithmetic: Arithmetic, finish: Finish
) -> tuple[Grid, View, Finish]:
    """How the input is packed, the packed weights, and the epilogue, with a vector of channels."""
    program, integers = context.program, node.operator.attributes["integers"]
    scale, zero, bias, factors = map(context.dense, node.inputs[2:])
    one = program.number(1)
    if arithmetic is BYTES:
        bias = _less_zero_points(program, bias, weights, zero)
    if arithmetic is not WHOLE:
        any_weight = Grid(one, program.number(BYTE_SPAN), 2 * BYTE_SPAN)
        weights = packed(program, weights, 1, arithmetic, any_weight)
    finish = finish._replace(bias=bias, factors=factors, rounding=integers.rounding)
    return Grid(scale, zero, BYTE_SPAN, arithmetic is BYTES, one), weights, finish


def _less_zero_points(program: Program, bias: View, weights: View, zero: View) -> View:
    """Bytes are steps plus the zero point, which adds that many times the weights to each sum."""
    with program.hoisted(weights.buffer.is_fixed):
        totals = strided.summed(program, weights, tuple(range(1, len(weights.shape))))
        totals = strided.reshaped(program, totals, bias.shape)
    with program.hoisted(all(view.buffer.is_fixed for view in (bias, totals, zero))):
        return strided.computed(program, term(bias) - term(totals) * term(zero), bias)


@lowers(IntegerGemm)
def integer_gemm(context: LoweringContext, node: Node, finish: Finish) -> View:
    program, x = context.program, context.view(node.inputs[0])
    arithmetic = arithmetic_for(node.operator.attributes["integers"], x.shape[1])
    weights = context.view(node.inputs[1])
    grid, weights, finish = _operands(context, node, weights, arithmetic, finish)
    y = program.allocate(node.output.sizes)
    x, finish = packed(program, x, 1, arithmetic, grid), finish.laid_out(program, y)
    contract(program, ("ik", "jk", "ij"), x, weights, y, finish, arithmetic=arithmetic)
    return y


@lowers(IntegerConv)
def integer_conv(context: LoweringContext, node: Node, finish: Finish) -> View:
    operator: Any = node.operator
    program, groups, shape = context.program, operator.group, node.output.sizes
    x, filters = context.view(node.inputs[0]), context.view(node.inputs[1])
    window = operator.window(filters.shape[2:])
    arithmetic = arithmetic_for(operator.integers, filters.shape[1], groups)
    grid, filters, finish = _operands(context, node, filters, arithmetic, finish)
    filters = strided.dense(program, filters, convolution.filter_order(len(shape)))
    if arithmetic is WHOLE and operator.integers.input_is_steps:
        canvas = windows.canvas(program, x, window, shape[2:])
    else:
        if groups > 1 and x.strides[1] != 1:
            x = strided.copied(program, x, channels_last(len(shape)))
        canvas, window = windows.in_words(program, x, window, shape[2:], arithmetic, grid)
    by_channel = shape[1:2] + (1,) * (len(shape) - 2)
    assert finish.bias and finish.factors
    bias, factors = finish.bias.reshape(by_channel), finish.factors.reshape(by_channel)
    finish = finish._replace(bias=bias, factors=factors)
    with convolution.result_image(context, x, shape, finish) as y:
        return convolution.slide(program, canvas, filters, window, groups, y, finish, arithmetic)


def _is_uniform(node: Node) -> bool:
    return all_floats(node) and all(math.prod(value.sizes) == 1 for value in node.inputs[1:])


@lowers(Requantize, accepts=_is_uniform)
def requantize(context: LoweringContext, node: Node, _: Finish) -> View:
    program, (x, scale, zero, step) = context.program, map(context.view, node.inputs)
    x = with_rows(program, x if x.shape else x.broadcast((1,)))
    y = strided.allocate_like(program, x, x.shape)
    grid = Grid(scale, zero, node.operator.attributes["span"], step=step)
    pack(program, y, x, x.order[-1], WHOLE, grid)
    return y if node.output.shape else y.part(0)

"""Normalisation, and softmax, which also works along rows."""

from functools import partial
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, axis_last, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Work, private, shared
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, all_floats, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.lowering.strided import computed, partial_sums, total
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.graph import Node, Value
from cellcraft_kernel.operators.activations import LogSoftmax, Softmax, SoftmaxGrad
from cellcraft_kernel.operators.normalization import (
    BatchNormalization,
    BatchNormGradient,
    BatchNormTraining,
    FixedBatchNormGradient,
    LayerNormalization,
    LayerNormGradient,
)

LEAST_REMADE = 65536
"""The backward pass reads a batch norm's input anyway. To normalise so many elements again is
quicker than to keep the result, which would have left the cache by then."""


def _image(context: LoweringContext, value: Value) -> View:
    return context.dense(value, channels_last(value.desc.rank))


def _rows(
    program: Program, x: View, width: int, name: str = "width"
) -> tuple[Work, dict[str, Any]]:
    work = program.divide_rows(x, x.size // width)
    return work, {"rows": work.portion(x.size // width), name: width}


def _normalize(
    program: Program, x: View, mean: View, scale: View, beta: View, finish: Finish
) -> View:
    y = program.allocate(x.shape, channels_last(len(x.shape)))
    finish = finish.laid_out(program, y)
    work, rows = _rows(program, x, x.shape[1], "channels")
    program.call(
        "batch_normalize", work, x=work.reads(x), y=work.writes(y), **rows,
        mean=shared(mean), scale=shared(scale), beta=shared(beta),
        addend=work.reads(finish.addend), low=finish.low, high=finish.high,
    )  # fmt: skip
    return y


@lowers(BatchNormalization)
def batch_norm(context: LoweringContext, node: Node, finish: Finish) -> View:
    program, epsilon = context.program, node.operator.attributes["epsilon"]
    gamma, beta, mean, variance = map(context.dense, node.inputs[1:])
    with program.hoisted(gamma.buffer.is_fixed and variance.buffer.is_fixed):
        scale = computed(program, term(gamma) / np.sqrt(term(variance) + epsilon), gamma)
    return _normalize(program, _image(context, node.inputs[0]), mean, scale, beta, finish)


@lowers(BatchNormTraining)
def batch_norm_training(context: LoweringContext, node: Node, finish: Finish) -> list[View]:
    operator: Any = node.operator
    program, x = context.program, _image(context, node.inputs[0])
    gamma, beta, moving_mean, moving_variance = map(context.dense, node.inputs[1:])
    channels, count = x.shape[1], x.size // x.shape[1]
    moments = partial_sums(program, program.allocate((4, channels)))
    work, rows = _rows(program, x, channels, "channels")
    program.call("batch_moments", work, x=work.reads(x), moments=private(moments), **rows)
    mean, variance, inverse, scale, *moved = (program.allocate((channels,)) for _ in range(6))
    program.call(
        "batch_statistics", Work(),
        moments=shared(moments), threads=program.threads, thread_stride=moments.strides[0],
        channels=channels, epsilon=float(operator.epsilon), gamma=shared(gamma),
        mean=Access(mean, writes=True), variance=Access(variance, writes=True),
        inverse=Access(inverse, writes=True), scale=Access(scale, writes=True),
    )  # fmt: skip
    news = term(mean), term(variance) * (count / max(count - 1, 1))
    blends = [
        operator.momentum * term(old) + (1 - operator.momentum) * new
        for old, new in zip((moving_mean, moving_variance), news, strict=True)
    ]
    strided.evaluate(program, list(zip(moved, blends, strict=True)))
    normalize = partial(_normalize, program, x, mean, scale, beta, finish)
    if not finish.addend and x.size >= LEAST_REMADE:
        context.recipes[context.result] = normalize
    return [normalize(), *moved, mean, inverse]


def _gradient_sums(program: Program, x: View, dy: View, mean: View, inverse: Any) -> list[View]:
    """The gradients of gamma and beta."""
    sums = partial_sums(program, program.allocate((2, x.shape[1])))
    work, rows = _rows(program, x, x.shape[1], "channels")
    program.call(
        "batch_gradient_sums", work, x=work.reads(x), dy=work.reads(dy), **rows,
        mean=shared(mean), sums=private(sums),
    )  # fmt: skip
    dbeta, products = (total(program, sums.part(slice(None), row)) for row in range(2))
    results = [program.allocate(mean.shape) for _ in range(2)]
    strided.evaluate(program, list(zip(results, (products * inverse, dbeta), strict=True)))
    return results


@lowers(BatchNormGradient)
def batch_norm_gradient(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    program, x, dy = (
        context.program,
        _image(context, node.inputs[0]),
        _image(context, node.inputs[4]),
    )
    gamma, mean, inverse = map(context.dense, node.inputs[1:4])
    dgamma, dbeta = _gradient_sums(program, x, dy, mean, term(inverse))
    dx = program.allocate(x.shape, channels_last(len(x.shape)))
    work, rows = _rows(program, x, x.shape[1], "channels")
    program.call(
        "batch_gradient", work, x=work.reads(x), dy=work.reads(dy), dx=work.writes(dx), **rows,
        share=x.shape[1] / x.size, gamma=shared(gamma), mean=shared(mean), inverse=shared(inverse),
        dgamma=shared(dgamma), dbeta=shared(dbeta),
    )  # fmt: skip
    return [dx, dgamma, dbeta]


@lowers(FixedBatchNormGradient)
def fixed_batch_norm_gradient(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    program, x, dy = (
        context.program,
        _image(context, node.inputs[0]),
        _image(context, node.inputs[4]),
    )
    gamma, mean, variance = map(context.dense, node.inputs[1:4])
    inverse = 1 / np.sqrt(term(variance) + node.operator.attributes["epsilon"])
    dgamma, dbeta = _gradient_sums(program, x, dy, mean, inverse)
    scale = computed(program, term(gamma) * inverse, gamma)
    by_channel = scale.restride(x.shape, (0, 1, *[0] * (len(x.shape) - 2)))
    dx = computed(program, term(dy) * term(by_channel), dy)
    return [dx, dgamma, dbeta, computed(program, -term(dbeta) * term(scale), scale)]


def _row_order(x: View, width_axes: int) -> Sizes:
    """x's own order, but with its last axes innermost."""
    leading = len(x.shape) - width_axes
    return (*[axis for axis in x.order if axis < leading], *range(leading, len(x.shape)))


@lowers(LayerNormalization)
def layer_norm(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    program, (gamma, beta) = context.program, map(context.dense, node.inputs[1:])
    order = _row_order(context.view(node.inputs[0]), len(gamma.shape))
    x = context.dense(node.inputs[0], order)
    y, mean, inverse = (program.allocate(value.sizes, order) for value in node.outputs)
    work, rows = _rows(program, x, gamma.size)
    program.call(
        "layer_normalize", work, x=work.reads(x), y=work.writes(y), **rows,
        epsilon=float(node.operator.attributes["epsilon"]), gamma=shared(gamma), beta=shared(beta),
        mean=work.writes(mean), inverse=work.writes(inverse),
    )  # fmt: skip
    return [y, mean, inverse]


@lowers(LayerNormGradient)
def layer_norm_gradient(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    program, gamma = context.program, context.dense(node.inputs[1])
    order = _row_order(context.view(node.inputs[0]), len(gamma.shape))
    x, mean, inverse, dy = (context.dense(node.inputs[n], order) for n in (0, 2, 3, 4))
    dx, dgamma, dbeta = (
        program.allocate(x.shape, order),
        *(partial_sums(program, gamma) for _ in "gb"),
    )
    work, rows = _rows(program, x, gamma.size)
    program.call(
        "layer_gradient", work, x=work.reads(x), dy=work.reads(dy), dx=work.writes(dx), **rows,
        gamma=shared(gamma), mean=work.reads(mean), inverse=work.reads(inverse),
        dgamma=private(dgamma), dbeta=private(dbeta),
    )  # fmt: skip
    return [dx, *(computed(program, total(program, sums), gamma) for sums in (dgamma, dbeta))]


def _along_axis(context: LoweringContext, node: Node) -> tuple[list[View], View, int]:
    """The inputs and room for the output, all with the node's axis innermost, and its size."""
    shape = node.output.sizes
    axis = node.operator.attributes["axis"] % len(shape)
    order = axis_last(context.view(node.inputs[-1]).order, axis)
    inputs = [context.dense(value, order) for value in node.inputs]
    return inputs, context.program.allocate(shape, order), shape[axis]


@lowers(Softmax, LogSoftmax)
def softmax(context: LoweringContext, node: Node, _: Finish) -> View:
    (x,), y, width = _along_axis(context, node)
    work, rows = _rows(context.program, x, width)
    logarithm = isinstance(node.operator, LogSoftmax)
    context.program.call(
        "softmax", work, x=work.reads(x), y=work.writes(y), logarithm=logarithm, **rows
    )
    return y


@lowers(
    SoftmaxGrad,
    accepts=lambda node: all_floats(node) and node.inputs[0].shape == node.inputs[1].shape,
)
def softmax_gradient(context: LoweringContext, node: Node, finish: Finish) -> View:
    (dy, y), dx, width = _along_axis(context, node)
    work, rows = _rows(context.program, y, width)
    context.program.call(
        "softmax_gradient", work, dy=work.reads(dy), y=work.reads(y), dx=work.writes(dx), **rows,
        scale=float(finish.scale),
    )  # fmt: skip
    return dx

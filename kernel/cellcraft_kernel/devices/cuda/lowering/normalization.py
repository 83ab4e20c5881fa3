"""Batch and layer normalisation. The variance is taken around the mean, in a pass of its own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cuda.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cuda.program import with_units
from cellcraft_kernel.devices.cuda.terms import Formula, load
from cellcraft_kernel.operators import normalization


def _along(x: View, *per_channel: View) -> list[Formula]:
    return [load(with_units(view, 1, len(x.shape) - 2)) for view in per_channel]


def _other_axes(x: View) -> list[int]:
    return [0, *range(2, len(x.shape))]


def _per_channel(context: LoweringContext, x: View, *formulas: Formula) -> list[View]:
    views = [context.allocate(x.shape[1:2], x.buffer.dtype) for _ in formulas]
    context.store(zip([with_units(v, 1, len(x.shape) - 2) for v in views], formulas, strict=True))
    return views


def _mean(context: LoweringContext, values: Formula, axes: Sequence[int]) -> Formula:
    return context.total(values, axes) / math.prod(values.shape[axis] for axis in axes)


@lowers(normalization.BatchNormalization)
def fixed_batch_norm(_: LoweringContext, operator: Any, x: View, *parameters: View) -> Formula:
    gamma, beta, mean, variance = _along(x, *parameters)
    return (load(x) - mean) * (gamma / np.sqrt(variance + operator.epsilon)) + beta


@lowers(normalization.FixedBatchNormGradient)
def fixed_batch_norm_gradient(
    context: LoweringContext, operator: Any, x: View, *others: View
) -> list[Any]:
    (gamma, mean, variance), dy, axes = _along(x, *others[:3]), load(others[3]), _other_axes(x)
    inverse, dbeta = 1 / np.sqrt(variance + operator.epsilon), context.total(dy, axes)
    dgamma = context.total(dy * (load(x) - mean), axes) * inverse
    return [
        dy * gamma * inverse,
        *_per_channel(context, x, dgamma, dbeta, -dbeta * gamma * inverse),
    ]


@lowers(normalization.BatchNormTraining)
def batch_norm(context: LoweringContext, operator: Any, x: View, *parameters: View) -> list[Any]:
    gamma, beta, moving_mean, moving_variance = _along(x, *parameters)
    axes, count, momentum = _other_axes(x), x.size // x.shape[1], operator.momentum
    (means,) = _per_channel(context, x, _mean(context, load(x), axes))
    (mean,) = _along(x, means)
    centred = load(x) - mean
    variance = _mean(context, centred * centred, axes)
    *moved, inverse = _per_channel(
        context,
        x,
        momentum * moving_mean + (1 - momentum) * mean,
        momentum * moving_variance + (1 - momentum) * count / max(count - 1, 1) * variance,
        1 / np.sqrt(variance + operator.epsilon),
    )
    return [centred * (gamma * _along(x, inverse)[0]) + beta, *moved, means, inverse]


@lowers(normalization.BatchNormGradient)
def batch_norm_gradient(context: LoweringContext, _: object, x: View, *others: View) -> list[Any]:
    (gamma, mean, inverse), dy, axes = _along(x, *others[:3]), load(others[3]), _other_axes(x)
    normal, count = (load(x) - mean) * inverse, x.size // x.shape[1]
    sums = _per_channel(context, x, context.total(dy * normal, axes), context.total(dy, axes))
    dgamma, dbeta = _along(x, *sums)
    return [(dy - (dbeta + normal * dgamma) / count) * (gamma * inverse), *sums]


@lowers(normalization.LayerNormalization)
def layer_norm(
    context: LoweringContext, operator: Any, x: View, gamma: View, beta: View
) -> list[Any]:
    axes = range(-len(gamma.shape), 0)
    mean = context.computed(_mean(context, load(x), axes))
    centred = load(x) - load(mean)
    variance = _mean(context, centred * centred, axes)
    inverse = context.computed(1 / np.sqrt(variance + operator.epsilon))
    return [centred * load(inverse) * load(gamma) + load(beta), mean, inverse]


@lowers(normalization.LayerNormGradient)
def layer_norm_gradient(context: LoweringContext, _: object, *views: View) -> list[Any]:
    x, gamma, mean, inverse, dy = map(load, views)
    axes, leading = range(-len(gamma.shape), 0), range(len(x.shape) - len(gamma.shape))
    normal, scaled = (x - mean) * inverse, dy * gamma
    level, tilt = (context.kept(_mean(context, each, axes)) for each in (scaled, scaled * normal))
    dx = (scaled - level - normal * tilt) * inverse
    return [dx, context.total(dy * normal, leading), context.total(dy, leading)]

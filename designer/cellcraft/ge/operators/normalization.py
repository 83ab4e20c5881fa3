"""Normalisation, and softmax."""

from typing import Any

from cellcraft.catalogue.kinds import Flag, Number, optional
from cellcraft.design.operators.registry import is_training, operator
from cellcraft.ge.operators.conventions import (
    along_channels,
    choice,
    layout,
    only,
    relayout,
    reshape,
    transpose,
    whole,
    wholes,
)
from cellcraft.ge.operators.elementwise import affine, square
from cellcraft.nn.layer import attribute
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Value, Weight, assign, constant, format_shape, product
from cellcraft_kernel.operators.activations import LogSoftmax, Softmax
from cellcraft_kernel.operators.broadcasting import ReduceSum, full_like
from cellcraft_kernel.operators.elementary import Pow, Sqrt
from cellcraft_kernel.operators.indexing import Pad
from cellcraft_kernel.operators.logic import Equal, Where, cast
from cellcraft_kernel.operators.normalization import (
    BatchNormalization,
    BatchNormTraining,
    LayerNormalization,
)
from cellcraft_kernel.operators.pooling import AveragePool
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import resolve_axis

AXES: Any = wholes("The axes that are normalised together.", None, (-1,))


def _over_axes(kind: Any, x: Value, axes: tuple[int, ...]) -> Value:
    chosen = sorted({resolve_axis(axis, x.shape) for axis in axes or (-1,)})
    if len(chosen) == 1:
        result: Value = kind(chosen[0])(x)
        return result
    order = [axis for axis in range(x.desc.rank) if axis not in chosen] + chosen
    moved, kept = transpose(x, order), x.desc.rank - len(chosen)
    y = kind(-1)(reshape(moved, (*moved.shape[:kept], product(moved.shape[kept:]))))
    return transpose(reshape(y, moved.shape), [order.index(axis) for axis in range(len(order))])


@operator("ge.SoftmaxV2")
def softmax(x: Value, *, axes: tuple[int, ...] = AXES, half_to_float: bool = False) -> Value:
    """Turns scores into probabilities."""
    widen = half_to_float and x.dtype == "float16"
    return _over_axes(Softmax, cast(x, "float32") if widen else x, axes)


@operator("ge.LogSoftmaxV2", outputs=("logsoftmax",))
def log_softmax(logits: Value, *, axes: tuple[int, ...] = AXES) -> Value:
    """The logarithm of the softmax."""
    return _over_axes(LogSoftmax, logits, axes)


def _moments(x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    mean = ReduceMean(axes)(x)
    return mean, ReduceMean(axes)(square(x - mean))


def _with_channels_second(x: Value, data_format: str, back: bool = False) -> Value:
    rank = x.desc.rank
    if rank < 2:
        raise ShapeError(f"expects a batch with channels, but got {format_shape(x.shape)}.")
    order = (0, *range(2, rank), 1) if back else (0, rank - 1, *range(1, rank - 1))
    return x if data_format[1] == "C" else transpose(x, order)


@operator(
    "ge.BatchNorm",
    outputs=("y", "batch_mean", "batch_variance", *(f"reserve_space_{n}" for n in (1, 2, 3))),
    statistics=("mean", "variance"),
)
def batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value | None = None,
    variance: Value | None = None,
    *,
    epsilon: float = 1e-4,
    data_format: str = layout("NHWC"),
    is_training: bool = attribute(
        Flag(), "Whether the batch's own statistics are used.", default=True
    ),
    exponential_avg_factor: float = 1.0,
) -> tuple[Value, ...]:
    """scale * (x - mean) / sqrt(variance + epsilon) + offset, for each channel."""
    inner = cast(_with_channels_second(x, data_format), scale.dtype)
    if is_training:
        only("exponential_avg_factor", exponential_avg_factor, 1.0)
        axes = (0, *range(2, x.desc.rank))
        mean, variance = (reshape(m, inner.shape[1:2]) for m in _moments(inner, axes))
        count = ReduceSum(axes, False)(full_like(inner, 1))
        reported = variance * count / Where()(Equal()(count, full_like(count, 1)), count, count - 1)
    elif mean is None or variance is None:
        raise InvalidValueError("needs a mean and a variance, unless is_training is set.")
    else:
        reported = variance
    y = BatchNormalization(epsilon)(inner, scale, offset, mean, variance)
    y = cast(_with_channels_second(y, data_format, back=True), x.dtype)
    return y, mean, reported, mean, variance, variance


@operator("ge.BNInference", statistics=("mean", "variance", "momentum"))
def caffe_batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    momentum: Value,
    scale: Value | None = None,
    offset: Value | None = None,
    *,
    epsilon: float = 1e-5,
    use_global_stats: bool | None = attribute(
        optional(Flag()),
        "Whether the stored statistics are used. None: unless training.",
        default=True,
    ),
    moving_average_fraction: float = attribute(
        Number(0, 1), "How much of the stored sums a training step keeps.", default=0.999
    ),
    mode: int = 1,
    data_format: str = layout("NCHW"),
) -> Value:
    """Caffe's BatchNorm. mean and variance are sums, which are divided by `momentum`."""
    only("mode", mode, 1)
    x = _with_channels_second(x, data_format)
    scale, offset = scale or full_like(mean, 1), offset or full_like(mean, 0)
    if use_global_stats or (use_global_stats is None and not is_training()):
        count, zero = reshape(momentum, ()), constant(0, momentum.dtype)
        share = Where()(Equal()(count, zero), zero, 1 / count)
        y = BatchNormalization(epsilon)(x, scale, offset, mean * share, variance * share)
    elif is_training():
        y, *batch, _, _ = BatchNormTraining(epsilon, 0.0).all_outputs(
            x, scale, offset, mean, variance
        )
        for total, term in zip(
            (mean, variance, momentum), (*batch, full_like(momentum, 1)), strict=True
        ):
            if isinstance(total, Weight):
                assign(total, total * moving_average_fraction + term)
    else:
        moments = (reshape(m, mean.shape) for m in _moments(x, (0, *range(2, x.desc.rank))))
        y = BatchNormalization(epsilon)(x, scale, offset, *moments)
    return _with_channels_second(y, data_format, back=True)


@operator("ge.LayerNorm", outputs=("y", "mean", "variance"))
def layer_norm(
    x: Value,
    gamma: Value,
    beta: Value,
    *,
    begin_norm_axis: int = whole("The axes from this one on are normalised together.", 0),
    begin_params_axis: int = whole("gamma and beta cover the axes from this one on.", 0),
    epsilon: float = 1e-7,
) -> tuple[Value, ...]:
    """Normalises over the last axes, then scales by gamma and shifts by beta."""
    first, covered = (
        resolve_axis(begin_norm_axis, x.shape),
        resolve_axis(begin_params_axis, x.shape),
    )
    if not gamma.shape == beta.shape == x.shape[covered:]:
        raise ShapeError(
            f"expects gamma and beta of {format_shape(x.shape[covered:])} for "
            f"begin_params_axis={begin_params_axis}, but got {format_shape(gamma.shape)} and "
            f"{format_shape(beta.shape)}."
        )
    mean, variance = _moments(x, tuple(range(first, x.desc.rank)))
    if first == covered:
        return LayerNormalization(first, epsilon)(x, gamma, beta), mean, variance
    return (x - mean) / Sqrt()(variance + epsilon) * gamma + beta, mean, variance


@operator("ge.LRN")
def local_response(
    x: Value,
    *,
    depth_radius: int = whole("The window is 2 * depth_radius + 1 across.", 5, least=0),
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = choice("Where the window lies.", "ACROSS_CHANNELS", "WITHIN_CHANNEL"),
    data_format: str = layout("NHWC"),
) -> Value:
    """x / (bias + alpha * the sum of the squares under a window) ** beta."""
    x, size = relayout(x, data_format, "NCHW"), 2 * depth_radius + 1
    squares, window = square(x), (size, size)
    if norm_region == "ACROSS_CHANNELS":
        squares = reshape(squares, (x.shape[0], 1, x.shape[1], product(x.shape[2:])))
        window = (size, 1)
    padded = Pad((0, 0, window[0] // 2, window[1] // 2) * 2)(squares)
    means = reshape(AveragePool(window, (1, 1), (0, 0, 0, 0))(padded), x.shape)
    base = affine(means, alpha * window[0] * window[1], bias)
    return relayout(x * Pow()(base, constant(-beta, x.dtype)), "NCHW", data_format)


@operator("ge.MVN")
def mean_variance(
    x: Value, *, normalize_variance: bool = True, across_channels: bool = False, eps: float = 1e-9
) -> Value:
    """Caffe's MVN: each channel of each sample less its mean, over its deviation plus eps."""
    mean, variance = _moments(x, tuple(range(2 - across_channels, x.desc.rank)))
    return (x - mean) / (Sqrt()(variance) + eps) if normalize_variance else x - mean


@operator("ge.Normalize")
def normalize(x1: Value, x2: Value, *, across_spatial: bool = True, eps: float = 1e-10) -> Value:
    """SSD's Normalize: x1 over its L2 norm across the channels, times the scales x2."""
    axes = tuple(range(1, x1.desc.rank)) if across_spatial else (resolve_axis(1, x1.shape),)
    return x1 / Sqrt()(ReduceSum(axes)(square(x1)) + eps) * along_channels(x2, x1, "NCHW")

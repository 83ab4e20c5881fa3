"""`torch.nn.functional`: what the layers compute, with the weights as arguments."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from cellcraft import nn, ops
from cellcraft.codegen.torch_layers import short
from cellcraft.ops.tensor import Tensor
from cellcraft.ops.windows import pair
from cellcraft.pytorch.calls.table import READERS, number, reads, refuse_if, sizes
from cellcraft.pytorch.sizes import Side
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph.dims import symbols_in


def _extent(given: Any) -> Any:
    return short(tuple(given)) if isinstance(given, list | tuple) else given


def _as_images(function: Callable[..., Tensor], x: Tensor, *more: Any, **named: Any) -> Tensor:
    """Applies a function of images to signals, as images of height 1."""
    return ops.squeeze(function(ops.expand_dims(x, 2), *more, **named), 2)


def _convolution(
    axes: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    stride, padding, dilation = map(_extent, (stride, padding, dilation))
    mode = padding if isinstance(padding, str) else "pad" if padding else "valid"
    padding = padding if mode == "pad" else 0
    if axes > 1:
        convolve = ops.conv2d if axes == 2 else ops.conv3d
        return convolve(x, weight, bias, stride, mode, padding, dilation, groups)
    geometry = (1, stride), mode, (0, padding) if padding else 0, (1, dilation), groups
    return _as_images(ops.conv2d, x, ops.expand_dims(weight, 2), bias, *geometry)


@reads("conv_transpose1d")
def _transposed_1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    geometry = (1, _extent(stride)), (0, _extent(padding)), (0, _extent(output_padding)), groups
    filters = ops.expand_dims(weight, 2)
    return _as_images(ops.conv_transpose2d, x, filters, bias, *geometry, (1, _extent(dilation)))


@reads("fold")
def _fold(
    x: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    """A transposed convolution, whose filters each put a patch's cell in its place."""
    sides, kernel, gaps, pads, steps = map(
        pair, map(_extent, (output_size, kernel_size, dilation, padding, stride))
    )
    free = [
        n + 2 * p - d * (k - 1) - 1 for n, p, d, k in zip(sides, pads, gaps, kernel, strict=True)
    ]
    stops, rests = zip(*map(divmod, free, steps), strict=True)
    cells = math.prod(kernel)
    channels = x.shape[1] // cells
    filters = ops.tile(ops.reshape(ops.eye(cells), (cells, 1, *kernel)), (channels, 1, 1, 1))
    grid = ops.reshape(x, (x.shape[0], -1, *(count + 1 for count in stops)))
    return ops.conv_transpose2d(grid, filters, None, steps, pads, rests, channels, gaps)


def _are_sides(given: tuple[Any, ...]) -> bool:
    return bool(given) and all(isinstance(each, Side) for each in given)


def _covers(x: Tensor, kernel_size: Any, axes: int) -> bool:
    """Whether a window was made as large as its input, so that it pools globally at any size."""
    kernel = (sizes((kernel_size,)) * axes)[:axes]
    is_measured = _are_sides(kernel) or bool(symbols_in(kernel))
    return is_measured and kernel == x.shape[-axes:]


@cache
def _volume_pool(layer: Any, kernel: Any, stride: Any, *others: Any) -> Any:
    """There is no function for these. Equal calls get one layer, as a block's calls must agree."""
    return layer(kernel, stride, "pad", *others)


def _max_pool(
    axes: int,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    kernel, step, pad, gap = map(_extent, (kernel_size, stride or kernel_size, padding, dilation))
    if _covers(x, kernel_size, axes) and not padding:
        return ops.amax(x, tuple(range(-axes, 0)), True)
    if axes == 3:
        return _volume_pool(nn.MaxPool3d, kernel, step, pad, gap, False, ceil_mode)(x)
    if axes == 2:
        return ops.max_pool2d(x, kernel, step, pad, gap, False, ceil_mode)
    geometry = (1, kernel), (1, step), (0, pad), (1, gap)
    return _as_images(ops.max_pool2d, x, *geometry, False, ceil_mode)


def _average_pool(
    axes: int,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    refuse_if(divisor_override, "a divisor_override")
    if _covers(x, kernel_size, axes) and not padding:
        return ops.mean(x, tuple(range(-axes, 0)), True)
    kernel, step, pad = map(_extent, (kernel_size, stride or kernel_size, padding))
    if axes == 3:
        return _volume_pool(nn.AvgPool3d, kernel, step, pad, ceil_mode, count_include_pad)(x)
    if axes == 2:
        return ops.avg_pool2d(x, kernel, step, pad, ceil_mode, count_include_pad)
    geometry = (1, kernel), (1, step), (0, pad)
    return _as_images(ops.avg_pool2d, x, *geometry, ceil_mode, count_include_pad)


def _adaptive(reduce: Any, pool: Any, axes: int, x: Tensor, output_size: Any, **_: Any) -> Any:
    size = _extent(output_size)
    if size == 1 and (axes != 2 or x.ndim != 4):
        return reduce(x, tuple(range(-axes, 0)), True)
    return pool(x, size) if axes == 2 else _as_images(pool, x, (1, size))


for _axes in (1, 2, 3):
    READERS[f"conv{_axes}d"] = partial(_convolution, _axes)
    READERS[f"adaptive_avg_pool{_axes}d"] = partial(
        _adaptive, ops.mean, ops.adaptive_avg_pool2d, _axes
    )
    READERS[f"adaptive_max_pool{_axes}d"] = partial(
        _adaptive, ops.amax, ops.adaptive_max_pool2d, _axes
    )
    READERS[f"max_pool{_axes}d"] = partial(_max_pool, _axes)
    READERS[f"avg_pool{_axes}d"] = partial(_average_pool, _axes)


@reads("pad")
def _pad(x: Tensor, pad: Any, mode: str = "constant", value: float | None = None) -> Tensor:
    amounts, value = sizes((pad,)), number(value)
    if all(amount == 0 for amount in amounts):
        return x
    if value is not None and math.isinf(value):
        value = math.copysign(float(np.finfo(np.float32).max), value)
    if all(isinstance(amount, int) for amount in amounts):
        return ops.pad(x, amounts, mode, value or None)
    refuse_if(mode != "constant", "amounts that change with its input")
    for at in range(0, len(amounts), 2):
        axis = x.ndim - 1 - at // 2
        before, after = (
            [ops.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), value or 0, dtype=x.dtype)]
            if n != 0
            else []
            for n in amounts[at : at + 2]
        )
        x = ops.concat([*before, x, *after], axis) if before or after else x
    return x


@reads("interpolate")
def _interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """What `ops.interpolate` lacks becomes one matrix for each axis, which PyTorch works out."""
    wanted = () if size is None else sizes((size,))
    if wanted == x.shape[2:]:
        return x
    size = _extent(wanted) if wanted else None
    if _are_sides(wanted) and not any(n % old for n, old in zip(wanted, x.shape[2:], strict=False)):
        # To another picture's size is by a factor, which also holds for larger inputs.
        size, scale_factor = None, [n / old for n, old in zip(wanted, x.shape[2:], strict=True)]
    scales = sizes((scale_factor,))
    is_whole = size is not None or recompute_scale_factor or all(s == int(s) for s in scales)
    if mode in ("nearest", "linear", "bilinear", "trilinear") and is_whole and not antialias:
        scale = None if scale_factor is None else _extent(scales)
        return ops.interpolate(x, size, scale, mode, align_corners, recompute_scale_factor)
    if x.ndim != 4:
        raise ShapeError(f"It resizes {x.ndim - 2} axes in {mode} mode, and not two.")
    for axis in (2, 3):
        steps = torch.eye(int(x.shape[axis]), dtype=torch.float64)[None, :, :, None]
        own = sizes((scale_factor if size is None else size,))[axis - 4 :][0]
        extent = {"scale_factor": (own, 1.0)} if size is None else {"size": (own, 2)}
        options = {"align_corners": align_corners, "recompute_scale_factor": recompute_scale_factor}
        resized = torch.nn.functional.interpolate(
            steps.expand(-1, -1, -1, 2), mode=mode, antialias=antialias, **extent, **options
        )
        matrix = resized[0, :, :, 0].numpy().astype(x.value.dtype)
        x = Tensor(matrix.T, x.dtype) @ x if axis == 2 else x @ Tensor(matrix, x.dtype)
    return x


@reads("batch_norm")
def _batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    def or_else(given: Tensor | None, make: Callable[..., Tensor]) -> Tensor:
        return make((x.shape[1],), x.dtype) if given is None else given

    statistics = or_else(running_mean, ops.zeros), or_else(running_var, ops.ones)
    affine = or_else(weight, ops.ones), or_else(bias, ops.zeros)
    return ops.batch_norm(x, *statistics, *affine, training, momentum, eps)


@reads("instance_norm")
def _instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if use_input_stats:
        return ops.group_norm(x, x.shape[1], weight, bias, eps)
    return _batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)


@reads("rms_norm")
def _rms_norm(x: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    mean_square = ops.mean(ops.square(x), tuple(range(-len(normalized_shape), 0)), True)
    y = x * ops.rsqrt(mean_square + (float(np.finfo(x.value.dtype).eps) if eps is None else eps))
    return y if weight is None else y * weight


@reads("embedding")
def _embedding(
    ids: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    refuse_if(max_norm is not None or scale_grad_by_freq, "max_norm or scale_grad_by_freq")
    vectors = ops.gather(weight, ids, 0)
    if padding_idx is None:
        return vectors
    is_padding = ops.expand_dims(ids == padding_idx % weight.shape[0], -1)
    return ops.where(is_padding, ops.stop_gradient(vectors), vectors)


@reads("embedding_bag")
def _bags(
    ids: Tensor, weight: Tensor, mode: str = "mean", norm_type: float = 2, **others: Any
) -> Any:
    others.pop("sparse", None)
    is_plain = all(each is None or each is False for each in others.values())
    refuse_if(not is_plain, "offsets or options, and not only a row of ids for each bag")
    return READERS["amax" if mode == "max" else mode](ops.gather(weight, ids, 0), 1)


@reads("scaled_dot_product_attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    is_grouped = enable_gqa and query.shape[-3] != key.shape[-3]
    if scale is not None and math.isclose(scale, query.shape[-1] ** -0.5):
        scale = None
    return ops.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa=is_grouped
    )


def _softmax(function: Any, x: Tensor, dim: int | None = None, dtype: Any = None) -> Any:
    """Without `dim`, PyTorch chooses one by the number of axes."""
    return function(x, int(x.ndim not in (0, 1, 3)) if dim is None else dim)


@reads("softplus")
def _softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return ops.softplus(x) if beta == 1 else ops.softplus(x * beta) / beta


def _channel_dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Any:
    return x * ops.dropout(ops.ones((*x.shape[:2], *[1] * (x.ndim - 2)), x.dtype), p, training)


def _glu(x: Tensor, dim: int = -1) -> Any:
    values, gates = ops.chunk(x, 2, dim)
    return values * ops.sigmoid(gates)


def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    y = ops.einsum("...i,oij,...j->...o", input1, weight, input2)
    return y if bias is None else y + bias


def _loss(function: Callable[..., Tensor], *fields: str) -> Callable[..., Tensor]:
    """`fields` are the keywords that ours has too. The others must be unset."""

    def read(x: Tensor, target: Tensor, **named: Any) -> Tensor:
        refuse_if(
            any(v not in (None, False) for k, v in named.items() if k not in fields), "options"
        )
        return function(x, target, **{key: named[key] for key in fields if key in named})

    return read


READERS.update(
    dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), _channel_dropout),
    softmax=partial(_softmax, ops.softmax),
    log_softmax=partial(_softmax, ops.log_softmax),
    log_sigmoid=lambda x: -ops.softplus(-x),
    hardtanh=lambda x, min_val=-1.0, max_val=1.0: ops.clamp(x, min_val, max_val),
    celu=lambda x, alpha=1.0: ops.elu(x / alpha) * alpha,
    threshold=lambda x, threshold, value: ops.where(x > threshold, x, value),
    _threshold=lambda x, threshold, value: ops.where(x > threshold, x, value),
    hardshrink=lambda x, lambd=0.5: ops.where(ops.abs(x) > lambd, x, 0.0),
    softshrink=lambda x, lambd=0.5: x - ops.clamp(x, -lambd, lambd),
    glu=_glu,
    bilinear=_bilinear,
    pairwise_distance=lambda x1, x2, p=2.0, eps=1e-6, keepdim=False: ops.norm(
        x1 - x2 + eps, p, -1, keepdim
    ),
    layer_norm=lambda x, normalized_shape, weight=None, bias=None, eps=1e-5: ops.layer_norm(
        x, tuple(normalized_shape), weight, bias, eps
    ),
    group_norm=ops.group_norm,
    cross_entropy=_loss(
        ops.cross_entropy, "weight", "ignore_index", "reduction", "label_smoothing"
    ),
    nll_loss=_loss(ops.nll_loss, "weight", "ignore_index", "reduction"),
    mse_loss=_loss(ops.mse_loss, "reduction"),
    l1_loss=_loss(ops.l1_loss, "reduction"),
    huber_loss=_loss(ops.huber_loss, "reduction", "delta"),
    smooth_l1_loss=_loss(ops.smooth_l1_loss, "reduction", "beta"),
    kl_div=_loss(ops.kl_div, "reduction"),
    binary_cross_entropy=_loss(ops.binary_cross_entropy, "weight", "reduction"),
    binary_cross_entropy_with_logits=_loss(
        ops.binary_cross_entropy_with_logits, "weight", "reduction", "pos_weight"
    ),
)

"""`mint.nn.functional`: what layers compute, with PyTorch's arguments and defaults."""

from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from cellcraft import ops
from cellcraft.catalogue.absent import module_getattr
from cellcraft.mint.functions import norm
from cellcraft.ops import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    conv_transpose2d,
    cross_entropy,
    dropout,
    dropout2d,
    elu,
    gelu,
    group_norm,
    hardsigmoid,
    hardswish,
    hardtanh,
    l1_loss,
    layer_norm,
    logsigmoid,
    mish,
    mse_loss,
    nll_loss,
    pixel_shuffle,
    prelu,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    tanh,
    unfold,
)
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import Extent

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d", "batch_norm",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d", "conv3d",
    "conv_transpose2d", "cross_entropy", "dropout", "dropout2d", "elu", "embedding", "gelu", "glu",
    "group_norm", "hardsigmoid", "hardswish", "hardtanh", "interpolate", "l1_loss", "layer_norm",
    "leaky_relu", "linear", "log_softmax", "logsigmoid", "max_pool2d", "mish", "mse_loss",
    "nll_loss", "normalize", "one_hot", "pad", "pixel_shuffle", "prelu", "relu", "relu6", "selu",
    "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus", "tanh", "unfold",
]  # fmt: skip


def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    return ops.dense(input, weight, bias)


def embedding(input: Operand, weight: Operand, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at some ids. The row at `padding_idx` gets no gradient."""
    rows = ops.gather(weight, input, 0)
    if padding_idx is None:
        return rows
    is_padding = as_tensor(input).expand_dims(-1) == padding_idx % ops.shape(weight)[0]
    return ops.where(is_padding, rows.detach(), rows)


def _convolution(function: Any) -> Any:
    def convolve(
        input: Operand,
        weight: Operand,
        bias: Operand | None = None,
        stride: Extent = 1,
        padding: Extent | str = 0,
        dilation: Extent = 1,
        groups: int = 1,
    ) -> Any:
        mode, amount = (padding, 0) if isinstance(padding, str) else ("pad", padding)
        return function(input, weight, bias, stride, mode, amount, dilation, groups)

    convolve.__doc__ = function.__doc__
    return convolve


conv1d, conv2d, conv3d = map(_convolution, (ops.conv1d, ops.conv2d, ops.conv3d))


def max_pool2d(
    input: Operand,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    *,
    ceil_mode: bool = False,
) -> Tensor:
    return ops.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode=ceil_mode)


def avg_pool2d(
    input: Operand,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    return ops.avg_pool2d(
        input, kernel_size, stride or kernel_size, padding, ceil_mode, count_include_pad
    )


def batch_norm(
    input: Operand,
    running_mean: Operand,
    running_var: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    weight = ops.ones_like(running_mean) if weight is None else weight
    bias = ops.zeros_like(running_mean) if bias is None else bias
    return ops.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def normalize(input: Operand, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Scales each vector along an axis to length 1."""
    return as_tensor(input) / norm(input, p, dim, True).clamp(eps)


def leaky_relu(input: Operand, negative_slope: float = 0.01) -> Tensor:
    return ops.leaky_relu(input, negative_slope)


def glu(input: Operand, dim: int = -1) -> Tensor:
    return ops.glu(input, dim)


def softplus(input: Operand, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = as_tensor(input) * beta
    return ops.where(scaled > threshold, input, ops.softplus(scaled) / beta)


def _scores_and_axis(
    input: Operand, dim: int | None, dtype: DTypeLike | None
) -> tuple[Operand, int]:
    """Without `dim`, it is axis 0 of a vector or of three axes, and otherwise axis 1."""
    axis = int(ops.rank(input) not in (0, 1, 3)) if dim is None else dim
    return input if dtype is None else ops.cast(input, dtype), axis


def softmax(input: Operand, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return ops.softmax(*_scores_and_axis(input, dim, dtype))


def log_softmax(
    input: Operand, dim: int | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    return ops.log_softmax(*_scores_and_axis(input, dim, dtype))


def one_hot(tensor: Operand, num_classes: int = -1) -> Tensor:
    return ops.one_hot(tensor, int(ops.amax(tensor)) + 1 if num_classes == -1 else num_classes)


def pad(input: Operand, pad: Extent, mode: str = "constant", value: float | None = None) -> Tensor:
    return ops.pad(input, pad, mode, value)  # type: ignore[arg-type]


interpolate = ops.interpolate


def binary_cross_entropy(
    input: Operand, target: Operand, weight: Operand | None = None, reduction: str = "mean"
) -> Tensor:
    return ops.binary_cross_entropy(input, target, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    reduction: str = "mean",
    pos_weight: Operand | None = None,
) -> Tensor:
    return ops.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


def smooth_l1_loss(
    input: Operand, target: Operand, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    return ops.smooth_l1_loss(input, target, beta, reduction)


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)

"""Layers with PyTorch's arguments, defaults and parameter names.

Where one of `nn`'s layers has the same parameters, this is a subclass of it, and so is drawn as
that layer. The others are small Cells around a function.
"""

import math
from typing import Any

from cellcraft import nn, ops
from cellcraft.mint.nn import functional
from cellcraft.nn.cell import Cell
from cellcraft.ops.initializers import HeUniform, Normal, Start, Uniform, initializer
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft.ops.windows import Extent, pair, per_axis
from cellcraft_kernel.errors import UnsupportedError


def _starts(fan_in: int, dtype: Any) -> dict[str, Any]:
    """Weight and bias both start uniform within 1 / sqrt(fan_in)."""
    bias = Uniform(1 / math.sqrt(max(fan_in, 1)))
    return {"weight_init": HeUniform(math.sqrt(5)), "bias_init": bias, "dtype": dtype or "float32"}


def _parameter(start: Start, shape: Extent, dtype: Any, learns: bool = True) -> Parameter:
    return Parameter(initializer(start, shape, dtype or "float32"), requires_grad=learns)


def _require_zeros(padding_mode: str) -> None:
    if padding_mode != "zeros":
        raise UnsupportedError(
            f"A convolution pads with zeros, not by {padding_mode!r}. Put a padding layer first."
        )


class Linear(nn.Dense):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Start | None = None,
        bias_init: Start | None = None,
        dtype: Any = None,
    ) -> None:
        given = {"weight_init": weight_init, "bias_init": bias_init}
        starts: dict[str, Any] = _starts(in_features, dtype)
        starts |= {name: start for name, start in given.items() if start is not None}
        super().__init__(in_features, out_features, has_bias=bias, **starts)
        self.in_features, self.out_features = in_features, out_features


class Conv2d(nn.Conv2d):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent | str = 0,
        dilation: Extent = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        _require_zeros(padding_mode)
        mode, sides = (padding, 0) if isinstance(padding, str) else ("pad", _sides(padding))
        starts = _starts(in_channels // groups * math.prod(pair(kernel_size)), dtype)
        geometry = kernel_size, stride, mode, sides, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, bias, **starts)


def _sides(padding: Extent) -> Extent:
    return padding if isinstance(padding, int) else tuple(end for n in padding for end in (n, n))


class ConvTranspose2d(nn.Conv2dTranspose):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent = 0,
        output_padding: Extent = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Extent = 1,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        _require_zeros(padding_mode)
        starts = _starts(out_channels // groups * math.prod(pair(kernel_size)), dtype)
        geometry = kernel_size, stride, "pad", _sides(padding), output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, bias, **starts)


class Conv1d(Cell):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent | str = 0,
        dilation: Extent = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        _require_zeros(padding_mode)
        shape = (out_channels, in_channels // groups, *per_axis(kernel_size, 1))
        starts = _starts(math.prod(shape[1:]), dtype)
        self.weight = _parameter(starts["weight_init"], shape, dtype)
        self.bias = _parameter(starts["bias_init"], out_channels, dtype) if bias else None
        self.geometry = stride, padding, dilation, groups

    def construct(self, input: Operand) -> Any:
        return functional.conv1d(input, self.weight, self.bias, *self.geometry)


class Embedding(Cell):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.padding_idx = (
            num_embeddings,
            embedding_dim,
            padding_idx,
        )
        self.weight = _parameter(Normal(1.0), (num_embeddings, embedding_dim), dtype)
        if padding_idx is not None:
            self.weight[padding_idx] = 0.0

    def construct(self, input: Operand) -> Tensor:
        return functional.embedding(input, self.weight, self.padding_idx)


class Normalization(Cell):
    def __init__(self, shape: Extent, eps: float, scales: bool, shifts: bool, dtype: Any) -> None:
        super().__init__()
        self.eps = eps
        self.weight = _parameter("ones", shape, dtype) if scales else None
        self.bias = _parameter("zeros", shape, dtype) if shifts else None


class LayerNorm(Normalization):
    def __init__(
        self,
        normalized_shape: Extent,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            normalized_shape, eps, elementwise_affine, elementwise_affine and bias, dtype
        )
        self.normalized_shape = per_axis(normalized_shape, 1)

    def construct(self, input: Operand) -> Tensor:
        return ops.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Normalization):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_channels, eps, affine, affine, dtype)
        self.num_groups = num_groups

    def construct(self, input: Operand) -> Tensor:
        return ops.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class BatchNorm1d(Normalization):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_features, eps, affine, affine, dtype)
        self.momentum, self.track_running_stats = momentum, track_running_stats
        for name, start in (("running_mean", "zeros"), ("running_var", "ones")):
            self.register_buffer(
                name, initializer(start, num_features, dtype or "float32"), track_running_stats
            )

    def construct(self, input: Operand) -> Tensor:
        tensors = input, self.running_mean, self.running_var, self.weight, self.bias
        uses_the_batch = self.training or not self.track_running_stats
        return functional.batch_norm(*tensors, uses_the_batch, self.momentum, self.eps)


class BatchNorm2d(BatchNorm1d):
    pass


class BatchNorm3d(BatchNorm1d):
    pass


class MaxPool2d(nn.MaxPool2d):
    def __init__(
        self,
        kernel_size: Extent = 1,
        stride: Extent | None = None,
        padding: Extent = 0,
        dilation: Extent = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            kernel_size, stride or kernel_size, "pad", padding, dilation, return_indices, ceil_mode
        )


class AvgPool2d(nn.AvgPool2d):
    def __init__(
        self,
        kernel_size: Extent,
        stride: Extent | None = None,
        padding: Extent = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: None = None,
    ) -> None:
        counting = ceil_mode, count_include_pad, divisor_override
        super().__init__(kernel_size, stride or kernel_size, "pad", padding, *counting)


class Dropout(nn.Dropout):
    """`inplace` only saves memory in MindSpore. Here the input stays as it is."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(p=p)


class GELU(nn.GELU):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__({"none": False, "tanh": True}.get(approximate, approximate))  # type: ignore[arg-type]


class Softmax(nn.Softmax):
    def __init__(self, dim: int | None = None) -> None:
        if dim is None:
            raise UnsupportedError("Softmax needs its dim, which is 1 for N×classes.")
        super().__init__(dim)


class LogSoftmax(nn.LogSoftmax):
    def __init__(self, dim: int) -> None:
        super().__init__(dim)


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss):
    def __init__(
        self,
        weight: Operand | None = None,
        reduction: str = "mean",
        pos_weight: Operand | None = None,
    ) -> None:
        super().__init__(reduction, weight, pos_weight)


class SmoothL1Loss(nn.SmoothL1Loss):
    def __init__(self, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(beta, reduction)

"""Layers that bring values to mean 0 and variance 1, then scale by gamma and shift by beta."""

from collections.abc import Sequence
from typing import Any, ClassVar

from cellcraft.catalogue import Follows
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number, TupleOf
from cellcraft.nn.layer import (
    COUNT,
    Layer,
    attribute,
    channels_first,
    initial,
    size_of_axis,
    weights_dtype,
)
from cellcraft.ops.initializers import Start
from cellcraft.ops.operands import like
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Value, assign, constant, product
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.normalization import (
    BatchNormalization,
    BatchNormTraining,
    LayerNormalization,
)
from cellcraft_kernel.operators.shape import Reshape, resolve_axis

CHANNELS = size_of_axis(1, "channels")
EPSILON = "Added to the variance, so that nothing is divided by zero."
AFFINE = "Whether gamma and beta learn. They exist either way."


class BatchNorm(Layer):
    num_features: int = attribute(COUNT, "The number of channels.", follows=CHANNELS)
    eps: float = attribute(Number(0), EPSILON, default=1e-5)
    momentum: float = attribute(
        Number(0, 1), "The share of the old value in the moving statistics.", default=0.9
    )
    affine: bool = attribute(Flag(), AFFINE, default=True)
    gamma_init: Start = initial("gamma", default="ones")
    beta_init: Start = initial("beta", default="zeros")
    moving_mean_init: Start = initial("moving_mean", default="zeros")
    moving_var_init: Start = initial("moving_variance", default="ones")
    use_batch_statistics: bool | None = attribute(
        Choice(None, True, False),
        "True or False fixes which statistics are used; None takes the batch's in training.",
        default=None,
    )
    data_format: str = channels_first(default="NCHW")
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("eps", "momentum", "use_batch_statistics")
    layouts: ClassVar[tuple[str, ...]]

    def setup(self) -> None:
        shape = (self.num_features,)
        self.moving_mean = self.parameter("moving_mean_init", shape, trainable=False)
        self.moving_variance = self.parameter("moving_var_init", shape, trainable=False)
        self.gamma = self.parameter("gamma_init", shape, self.affine)
        self.beta = self.parameter("beta_init", shape, self.affine)

    def construct(self, x: Operand) -> Tensor:
        values = like(x, self.gamma.value)
        self.expect_axes(values, *self.layouts)
        self.expect_size("num_features", self.num_features, values.shape[1])
        mean, variance = self.moving_mean.value, self.moving_variance.value
        inputs = values, self.gamma.value, self.beta.value, mean, variance
        if not (self.training if self.use_batch_statistics is None else self.use_batch_statistics):
            return Tensor.wrap(BatchNormalization(self.eps)(*inputs))
        operator = BatchNormTraining(self.eps, self.momentum)
        y, new_mean, new_variance, *_ = operator.all_outputs(*inputs)
        assign(mean, new_mean)
        assign(variance, new_variance)
        return Tensor.wrap(y)

    def extend_repr(self) -> str:
        # The manual's printed tree shows the share of the new value.
        return (
            f"num_features={self.num_features}, eps={self.eps}, momentum={1 - self.momentum}, "
            f"gamma={self.gamma}, beta={self.beta}, moving_mean={self.moving_mean}, "
            f"moving_variance={self.moving_variance}"
        )


class BatchNorm2d(BatchNorm, family="normalization"):
    """Normalises each channel of images over the batch, which makes deep networks trainable."""

    layouts = ("N×C×H×W",)


class BatchNorm1d(BatchNorm, family="normalization"):
    """Normalises each feature of vectors or signals over the batch."""

    layouts = ("N×C", "N×C×L")


def _standardised(x: Value, axis: int, epsilon: float) -> Value:
    ones, zeros = (Expand(x.shape[axis:])(constant(fill, x.dtype)) for fill in (1, 0))
    return LayerNormalization(axis, epsilon)(x, ones, zeros)


class LayerNorm(Layer, family="normalization"):
    """Normalises the last axes of each sample on its own, as Transformers do."""

    normalized_shape: Sequence[int] = attribute(
        TupleOf(COUNT),
        "The shape of gamma and beta: the input's, from begin_params_axis on.",
        follows=Follows(
            lambda shape, others: tuple(shape[others.get("begin_params_axis", -1) :]),
            "as its input's last sizes",
        ),
    )
    begin_norm_axis: int = attribute(Integer(), "The first axis that is normalised.", default=-1)
    begin_params_axis: int = attribute(Integer(), "The first axis of gamma and beta.", default=-1)
    gamma_init: Start = initial("gamma", default="ones")
    beta_init: Start = initial("beta", default="zeros")
    epsilon: float = attribute(Number(0), EPSILON, default=1e-7)
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("epsilon",)

    def setup(self) -> None:
        self.gamma = self.parameter("gamma_init", self.normalized_shape)
        self.beta = self.parameter("beta_init", self.normalized_shape)

    def construct(self, input_x: Operand) -> Tensor:
        gamma, beta = self.gamma.value, self.beta.value
        x = like(input_x, gamma)
        axis = resolve_axis(self.begin_norm_axis, x.shape)
        parameters_axis = resolve_axis(self.begin_params_axis, x.shape)
        self.expect_size("normalized_shape", gamma.shape, x.shape[parameters_axis:])
        if axis == parameters_axis:
            return Tensor.wrap(LayerNormalization(axis, self.epsilon)(x, gamma, beta))
        return Tensor.wrap(_standardised(x, axis, self.epsilon) * gamma + beta)

    def extend_repr(self) -> str:
        # MindSpore prints no "=" after gamma.
        return (
            f"normalized_shape={self.normalized_shape}, begin_norm_axis={self.begin_norm_axis}, "
            f"begin_params_axis={self.begin_params_axis}, gamma{self.gamma}, beta={self.beta}"
        )


class GroupNorm(Layer, family="normalization"):
    """Normalises groups of channels in each sample on its own, so any batch size works."""

    num_groups: int = attribute(COUNT, "The number of groups.", palette=1, common=True)
    num_channels: int = attribute(COUNT, "The number of channels.", follows=CHANNELS)
    eps: float = attribute(Number(0), EPSILON, default=1e-5)
    affine: bool = attribute(Flag(), AFFINE, default=True)
    gamma_init: Start = initial("gamma", default="ones")
    beta_init: Start = initial("beta", default="zeros")
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("num_groups", "eps")

    def check(self) -> None:
        if self.num_channels % self.num_groups:
            raise InvalidValueError(
                f"cannot split {self.num_channels} channels into {self.num_groups} groups. Set "
                f"num_groups to a number that divides {self.num_channels}."
            )

    def setup(self) -> None:
        self.gamma = self.parameter("gamma_init", (self.num_channels,), self.affine)
        self.beta = self.parameter("beta_init", (self.num_channels,), self.affine)

    def construct(self, x: Operand) -> Tensor:
        values = like(x, self.gamma.value)
        self.expect_axes(values, "N×C", "N×C×L", "N×C×H×W", "N×C×D×H×W")
        batch, channels, *sizes = values.shape
        self.expect_size("num_channels", self.num_channels, channels)
        each = channels // self.num_groups * product(sizes)
        groups = _standardised(Reshape((batch, self.num_groups, each))(values), 2, self.eps)
        by_channel = Reshape((channels, *[1] * len(sizes)))
        scaled = Reshape(values.shape)(groups) * by_channel(self.gamma.value)
        return Tensor.wrap(scaled + by_channel(self.beta.value))

    def extend_repr(self) -> str:
        return f"num_groups={self.num_groups}, num_channels={self.num_channels}"

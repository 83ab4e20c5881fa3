"""Layers that bring values to mean 0 and variance 1, then scale by gamma and shift by beta."""

from collections.abc import Sequence
from typing import Any, ClassVar

from cellcraft import ops
from cellcraft.catalogue import Follows
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number, TupleOf
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.nn.layer import (
    COUNT,
    Layer,
    attribute,
    channels_first,
    initial,
    primitive,
    size_of_axis,
    weights_dtype,
)
from cellcraft.ops.initializers import Start
from cellcraft.ops.normalizing import standardised
from cellcraft.ops.operands import like
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import assign
from cellcraft_kernel.operators.normalization import (
    BatchNormalization,
    BatchNormTraining,
    LayerNormalization,
)
from cellcraft_kernel.operators.shape import resolve_axis

CHANNELS = size_of_axis(1, "channels")
EPSILON = "Added to the variance, so that nothing is divided by zero."
AFFINE = "Whether gamma and beta learn. They exist either way."
SHARE_OF_OLD = "The share of the old value in the moving statistics."
WHICH_STATISTICS = (
    "True or False fixes which statistics are used; None takes the batch's in training."
)


class BatchNorm(Layer):
    num_features: int = attribute(COUNT, "The number of channels.", follows=CHANNELS)
    eps: float = attribute(Number(0), EPSILON, default=1e-5)
    momentum: float = attribute(Number(0, 1), SHARE_OF_OLD, default=0.9)
    affine: bool = attribute(Flag(), AFFINE, default=True)
    gamma_init: Start = initial("gamma", default="ones")
    beta_init: Start = initial("beta", default="zeros")
    moving_mean_init: Start = initial("moving_mean", default="zeros")
    moving_var_init: Start = initial("moving_variance", default="ones")
    use_batch_statistics: bool | None = attribute(
        Choice(None, True, False), WHICH_STATISTICS, default=None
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


class SyncBatchNorm(BatchNorm2d):
    """A BatchNorm2d, since there are no other devices to share the batch's statistics with."""


class BatchNorm1d(BatchNorm, family="normalization"):
    """Normalises each feature of vectors or signals over the batch."""

    layouts = ("N×C", "N×C×L")


class BatchNorm3d(Layer, family="normalization"):
    """Normalises each channel of volumes over the batch. Its parameters are those of `bn2d`."""

    num_features: int = attribute(COUNT, "The number of channels.", follows=CHANNELS)
    eps: float = attribute(Number(0), EPSILON, default=1e-5)
    momentum: float = attribute(Number(0, 1), SHARE_OF_OLD, default=0.9)
    affine: bool = attribute(Flag(), AFFINE, default=True)
    gamma_init: Start = initial("bn2d.gamma", default="ones")
    beta_init: Start = initial("bn2d.beta", default="zeros")
    moving_mean_init: Start = initial("bn2d.moving_mean", default="zeros")
    moving_var_init: Start = initial("bn2d.moving_variance", default="ones")
    use_batch_statistics: bool | None = attribute(
        Choice(None, True, False), WHICH_STATISTICS, default=None
    )
    dtype: Any = weights_dtype(default="float32")

    def setup(self) -> None:
        self.bn2d = BatchNorm2d(**self.attribute_values)

    def construct(self, x: Operand) -> Any:
        volumes = Tensor.wrap(like(x, self.bn2d.gamma.value))
        self.expect_axes(volumes.value, "N×C×D×H×W")
        return self.bn2d(volumes.flatten(2, 3)).reshape(volumes.shape)


class InstanceNorm(Layer):
    """It keeps moving statistics, as MindSpore's checkpoints do, and never normalises by them."""

    num_features: int = attribute(COUNT, "The number of channels.", follows=CHANNELS)
    eps: float = attribute(Number(0), EPSILON, default=1e-5)
    momentum: float = attribute(
        Number(0, 1), "The share of the new value in the moving statistics.", default=0.1
    )
    affine: bool = attribute(Flag(), AFFINE, default=True)
    gamma_init: Start = initial("gamma", default="ones")
    beta_init: Start = initial("beta", default="zeros")
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("eps", "momentum")
    layout: ClassVar[str]

    def setup(self) -> None:
        shape = (self.num_features,)
        self.moving_mean = Parameter.starting_as("zeros", shape, self.dtype, False)
        self.moving_variance = Parameter.starting_as("ones", shape, self.dtype, False)
        self.gamma = self.parameter("gamma_init", shape, self.affine)
        self.beta = self.parameter("beta_init", shape, self.affine)

    def construct(self, x: Operand) -> Tensor:
        values = Tensor.wrap(like(x, self.gamma.value))
        self.expect_axes(values.value, self.layout)
        self.expect_size("num_features", self.num_features, values.shape[1])
        if self.training:
            cells = values.detach().flatten(2)
            measured = cells.mean(2), cells.var(2, int(cells.shape[2] != 1))
            for moving, new in zip((self.moving_mean, self.moving_variance), measured, strict=True):
                assign(moving.value, (moving + (new.mean(0) - moving) * self.momentum).value)
        return ops.group_norm(values, self.num_features, self.gamma, self.beta, self.eps)

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}, momentum={self.momentum}"


class InstanceNorm1d(InstanceNorm, family="normalization"):
    """Normalises each channel of each signal on its own."""

    layout = "N×C×L"


class InstanceNorm2d(InstanceNorm, family="normalization"):
    """Normalises each channel of each image on its own, as style transfer and GANs do."""

    layout = "N×C×H×W"


class InstanceNorm3d(InstanceNorm, family="normalization"):
    """Normalises each channel of each volume on its own."""

    layout = "N×C×D×H×W"


def hold_statistics(frozen: Cell) -> None:
    """Have a layer, and those inside it, train as in eval mode and keep its moving statistics."""
    for _, layer in members.walk(frozen):
        if isinstance(layer, InstanceNorm):
            layer.momentum = 0.0
        elif isinstance(layer, BatchNorm) and layer.use_batch_statistics:
            layer.momentum = 1.0
        elif isinstance(layer, BatchNorm):
            layer.use_batch_statistics = False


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

    @primitive
    def layer_norm(self) -> ops.LayerNorm:
        return ops.LayerNorm(self.begin_norm_axis, self.begin_params_axis, self.epsilon)

    def construct(self, input_x: Operand) -> Tensor:
        gamma, beta = self.gamma.value, self.beta.value
        x = like(input_x, gamma)
        axis = resolve_axis(self.begin_norm_axis, x.shape)
        parameters_axis = resolve_axis(self.begin_params_axis, x.shape)
        self.expect_size("normalized_shape", gamma.shape, x.shape[parameters_axis:])
        if axis == parameters_axis:
            return Tensor.wrap(LayerNormalization(axis, self.epsilon)(x, gamma, beta))
        return Tensor.wrap(standardised(x, axis, self.epsilon) * gamma + beta)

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
        self.expect_size("num_channels", self.num_channels, values.shape[1])
        return ops.group_norm(Tensor.wrap(values), self.num_groups, self.gamma, self.beta, self.eps)

    def extend_repr(self) -> str:
        return f"num_groups={self.num_groups}, num_channels={self.num_channels}"

"""MindSpore's names for mixed precision.

Here a layer computes in the dtype of its Parameters at every `amp_level`, so a level changes
neither speed nor results. The scalers and managers do scale, and leave out a step that overflows.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cellcraft import ops
from cellcraft.catalogue import Attribute
from cellcraft.catalogue.absent import module_getattr
from cellcraft.catalogue.kinds import Choice
from cellcraft.nn.cell import Cell
from cellcraft.nn.loss_scaling import (
    DynamicLossScaleUpdateCell,
    FixedLossScaleUpdateCell,
    TrainOneStepWithLossScaleCell,
    all_finite,
)
from cellcraft.nn.optimizers import Optimizer, updater_of
from cellcraft.nn.training import TrainOneStepCell, WithLossCell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.arguments import check_positive

__all__ = [
    "DynamicLossScaleManager", "DynamicLossScaler", "FixedLossScaleManager", "LossScaleManager",
    "LossScaler", "StaticLossScaler", "all_finite", "auto_mixed_precision", "build_train_network",
    "custom_mixed_precision",
]  # fmt: skip

LEVEL = Attribute(Choice("O0", "O1", "O2", "O3", "auto"), "", name="amp_level")


def auto_mixed_precision(network: Cell, amp_level: str = "O0", dtype: Any = "float16") -> Cell:
    """The network itself, which goes on computing in the dtype of its Parameters."""
    LEVEL.parse(amp_level, "auto_mixed_precision")
    return network.to_float(dtype)


def custom_mixed_precision(
    network: Cell, *, white_list: Any = None, black_list: Any = None, dtype: Any = "float16"
) -> Cell:
    """The network itself, which goes on computing in the dtype of its Parameters."""
    return network.to_float(dtype)


class LossScaler:
    """Multiplies a loss, and divides it and its gradients, by `scale_value`."""

    scale_value: Parameter

    def scale(self, inputs: Any) -> Any:
        return ops.HyperMap()(lambda x: x * self.scale_value.astype(x.dtype), inputs)

    def unscale(self, inputs: Any) -> Any:
        return ops.HyperMap()(lambda x: x / self.scale_value.astype(x.dtype), inputs)

    def adjust(self, grads_finite: Any) -> bool:
        """Take note of whether a step's gradients were finite. True if the scale can change."""
        return False


class StaticLossScaler(LossScaler):
    def __init__(self, scale_value: float) -> None:
        start = Tensor(check_positive("scale_value", scale_value), "float32")
        self.scale_value = Parameter(start, "scale_value", requires_grad=False)


class DynamicLossScaler(StaticLossScaler):
    """Divides the scale after an overflow, and multiplies it after `scale_window` good steps."""

    def __init__(self, scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(scale_value)
        self._update = DynamicLossScaleUpdateCell(scale_value, scale_factor, scale_window)

    def adjust(self, grads_finite: Any) -> bool:
        self._update(self.scale_value, not grads_finite)
        return True


class LossScaleManager:
    """Describes the scaling for `build_train_network` or a Model."""

    _update: FixedLossScaleUpdateCell
    _drops = True

    def get_loss_scale(self) -> float:
        return self._update.get_loss_scale()

    def get_drop_overflow_update(self) -> bool:
        return self._drops

    def get_update_cell(self) -> Cell | None:
        return self._update if self._drops else None


class FixedLossScaleManager(LossScaleManager):
    """Without `drop_overflow_update`, it is the optimizer's `loss_scale` that divides again."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        self._update, self._drops = FixedLossScaleUpdateCell(loss_scale), drop_overflow_update


class DynamicLossScaleManager(LossScaleManager):
    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        self._update = DynamicLossScaleUpdateCell(init_loss_scale, scale_factor, scale_window)


def fold_loss_scale(optimizer: Optimizer, manager: LossScaleManager | None) -> None:
    """Let a compiled step, which does not scale its loss, make the updates of one that does."""
    if manager is not None and not manager.get_drop_overflow_update():
        updater_of(optimizer).loss_scale = optimizer.loss_scale / manager.get_loss_scale()


def build_train_network(
    network: Cell,
    optimizer: Optimizer,
    loss_fn: Callable[..., Any] | None = None,
    level: str = "O0",
    *,
    loss_scale_manager: LossScaleManager | None = None,
    keep_batchnorm_fp32: bool = True,
) -> Cell:
    """A Cell whose every call is one step of training."""
    LEVEL.parse(level, "build_train_network")
    with_loss = network if loss_fn is None else WithLossCell(network, loss_fn)
    if loss_scale_manager and (update := loss_scale_manager.get_update_cell()):
        return TrainOneStepWithLossScaleCell(with_loss, optimizer, update).set_train()
    fold_loss_scale(optimizer, loss_scale_manager)
    return TrainOneStepCell(with_loss, optimizer).set_train()


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)

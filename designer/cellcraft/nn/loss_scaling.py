"""Scaling a loss up and its gradients down again, as training in float16 needs."""

from collections.abc import Sequence
from typing import Any

from cellcraft import ops
from cellcraft.nn.cell import Cell, check_cell
from cellcraft.nn.optimizers import Optimizer
from cellcraft.ops.function import require_eager
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.arguments import check_count, check_positive


def all_finite(inputs: Sequence[Operand]) -> Tensor:
    """Whether none of the tensors holds an infinity or a NaN."""
    return ops.all(ops.stack([ops.all(ops.isfinite(each)) for each in inputs]))


class FixedLossScaleUpdateCell(Cell):
    """Keeps the scale as it is."""

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = check_positive("loss_scale_value", loss_scale_value)

    def get_loss_scale(self) -> float:
        return self.loss_scale_value

    def construct(self, loss_scale: Parameter, overflow: Any) -> Any:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Divides the scale after an overflow, and multiplies it after `scale_window` good steps."""

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor = check_positive("scale_factor", scale_factor)
        self.scale_window = check_count("scale_window", scale_window)
        self.good_steps = 0

    def construct(self, loss_scale: Parameter, overflow: Any) -> Any:
        self.good_steps = 0 if overflow else self.good_steps + 1
        if overflow:
            loss_scale.set_data(ops.maximum(loss_scale / self.scale_factor, 1.0))
        elif self.good_steps == self.scale_window:
            self.good_steps, larger = 0, loss_scale * self.scale_factor
            loss_scale.set_data(ops.where(larger.isfinite(), larger, loss_scale))
        return overflow


class TrainOneStepWithLossScaleCell(Cell):
    """Each call is one eager step, which is left out if a gradient overflows.

    `scale_sense` is the scale, or a Cell that updates it. It returns the loss, whether there was an
    overflow, and the scale.
    """

    def __init__(self, network: Cell, optimizer: Optimizer, scale_sense: Any) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer = check_cell(network, self), optimizer
        self.loss_scaling_manager = scale_sense if isinstance(scale_sense, Cell) else None
        start = scale_sense.get_loss_scale() if self.loss_scaling_manager else scale_sense
        self.scale_sense = Parameter(Tensor(start, "float32"), requires_grad=False)
        # What MindSpore's subclasses build their own step from.
        self.weights, self.hyper_map = optimizer.parameters, ops.HyperMap()
        self.grad = ops.GradOperation(get_by_list=True, sens_param=True)
        self.grad_reducer, self.reducer_flag = tuple, False

    def set_sense_scale(self, sens: Operand) -> None:
        self.scale_sense.set_data(sens)

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[bool, Any]:
        return False, compute_input

    def get_overflow_status(self, status: Any, compute_output: Sequence[Operand]) -> Tensor:
        return ~all_finite(compute_output)

    def process_loss_scale(self, overflow: Any) -> Any:
        manager = self.loss_scaling_manager
        return overflow if manager is None else manager(self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        require_eager("A TrainOneStepWithLossScaleCell")
        scale = Tensor(self.scale_sense)

        def scaled(*given: Any) -> tuple[Tensor, Tensor]:
            loss = self.network(*given)
            return loss * scale, loss

        (_, loss), gradients = ops.value_and_grad(scaled, None, self.weights, True)(*inputs)
        gradients = tuple(gradient / scale for gradient in gradients)
        overflow = self.get_overflow_status(False, gradients)
        if not self.process_loss_scale(overflow):
            self.optimizer(gradients)
        return loss, overflow, Tensor(self.scale_sense)

"""The Cells that wrap a network for training."""

from collections.abc import Callable
from typing import Any

from cellcraft.nn.cell import Cell, check_cell
from cellcraft.nn.networks import OwnModeNetwork
from cellcraft.nn.optimizers import Optimizer, updater_of
from cellcraft.ops.function import require_eager
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import constant
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.stepper import Stepper

__all__ = ["TrainOneStepCell", "WithEvalCell", "WithLossCell"]


class WithLossCell(Cell):
    """Takes data and a label, and returns the loss."""

    def __init__(self, backbone: Cell, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = check_cell(backbone, self), loss_fn

    def construct(self, data: Tensor, label: Tensor) -> Any:
        return self._loss_fn(self._backbone(data), label)

    @property
    def backbone_network(self) -> Cell:
        return self._backbone


def loss_of(cell: WithLossCell) -> Callable[..., Any]:
    return cell._loss_fn  # noqa: SLF001  (a Cell leaves plain names to its members)


class WithEvalCell(Cell):
    """Takes data and a label, and returns the loss, the network's output and the label."""

    def __init__(self, network: Cell, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn = check_cell(network, self), loss_fn

    def construct(self, data: Tensor, label: Tensor) -> tuple[Any, Any, Tensor]:
        outputs = self._network(data)
        return self._loss_fn(outputs, label), outputs, label


class TrainOneStepCell(Cell):
    """Each call is one compiled step of a network that returns its loss. It returns the mean loss.

    As in MindSpore, call `set_train()` on it first for Dropout and BatchNorm to train.
    """

    def __init__(
        self,
        network: Cell,
        optimizer: Optimizer,
        sens: float | None = None,
        return_grad: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        if sens not in (None, 1):
            raise UnsupportedError("TrainOneStepCell has no sens. Multiply the loss by it instead.")
        self.network, self.optimizer = check_cell(network, self), optimizer
        self.return_grad = return_grad
        session = Session(OwnModeNetwork(network))
        self._stepper = Stepper(TrainingState(session, None, updater_of(optimizer)))

    @property
    def weights(self) -> Any:
        return self.optimizer.parameters

    def construct(self, *inputs: Tensor) -> Any:
        require_eager("A TrainOneStepCell")
        if not self.return_grad:
            return Tensor.wrap(constant(self._stepper.run_batch(True, inputs)[0]))
        loss, gradients = self._stepper.loss_and_gradients(inputs)
        self._stepper.apply_gradients(gradients)
        names = {path: parameter.name for path, parameter in self.network.parameters_and_names()}
        return Tensor(loss), {names[path]: Tensor(array) for path, array in gradients.items()}

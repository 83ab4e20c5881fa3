"""The methods of `cc.Model` for a loop of the user's own: single steps, and their state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cellcraft_kernel.arguments import check_flags
from cellcraft_kernel.graph import Array
from cellcraft_kernel.runtime.stepwise import NodeCallback
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.stepper import Stepper


class Stepping:
    state: TrainingState
    stepper: Stepper

    def train_step(
        self, *batch: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> float:
        """Learn from one batch, and return the loss from before the update."""
        return float(self.stepper.run_batch(True, batch, before, after)[0])

    def run_step(
        self, *batch: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> float:
        """`train_step` in train mode. In eval mode it returns the loss and changes nothing."""
        self.state.require_loss()
        return float(self.stepper.run_batch(self.state.train_mode, batch, before, after)[0])

    def get_gradients(self, *batch: Any) -> dict[str, Array]:
        """The loss's gradient for each weight that learns. It changes nothing by itself.

        The moving statistics that the batch gave wait for `apply_gradients`.
        """
        return self.stepper.loss_and_gradients(batch)[1]

    def apply_gradients(self, gradients: Mapping[str, Any]) -> None:
        """Make one update of the optimizer, from a gradient for each weight that learns."""
        self.stepper.apply_gradients(gradients)

    def unsupported_on_gpu(self, *batch: Any) -> list[str]:
        """A sentence for each node that the GPU has no kernel for. It needs no card.

        With an optimizer it checks a training step on the batch, and otherwise `predict`.
        """
        return self.stepper.unsupported_on_gpu(batch)

    # The state of training

    def set_train(self, mode: bool = True) -> None:
        """Choose what `run_step` does. A model that has an optimizer starts in train mode."""
        check_flags(mode=mode)
        self.state.train_mode = bool(mode)

    def is_train(self) -> bool:
        return self.state.train_mode

    def is_eval(self) -> bool:
        return not self.state.train_mode

    def set_loss_name(self, loss_name: str) -> None:
        """For a network that computes its own loss, choose the output that is the loss."""
        self.state.set_loss_name(loss_name)

    def get_learning_rate(self) -> float:
        """The rate of the next update (the first group's), or 0.0 without an optimizer."""
        return self.state.learning_rate

    def set_learning_rate(self, learning_rate: float) -> None:
        """Replace any schedule. Other parameter groups keep their ratio to the first."""
        self.state.learning_rate = learning_rate

    def setup_virtual_batch(
        self, multiplier: int, lr: float | None = None, momentum: float | None = None
    ) -> None:
        """Update once in `multiplier` steps, by their mean gradient. Below 2 it is turned off.

        `lr` and BatchNorm's `momentum` hold while it is on. None or -1 leaves each as it is.
        """
        self.state.set_virtual_batch(multiplier, lr, momentum)

    def get_optimizer_params(self) -> dict[str, Array]:
        """`learning_rate`, `global_step`, and the state of each weight, as `moment1.fc.weight`."""
        return self.state.optimizer_params()

    def set_optimizer_params(self, params: Mapping[str, Any]) -> None:
        """Set any of `get_optimizer_params`. A schedule stays if it gives the rate that is set."""
        self.state.set_optimizer_params(params)

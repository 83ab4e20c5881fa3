"""What steers training between steps: modes, rates, virtual batches, gradients and state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import check_count, check_flags, check_number
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    constant,
)
from cellcraft_kernel.runtime.context import TrainCfg
from cellcraft_kernel.runtime.session import fitted
from cellcraft_kernel.runtime.stepwise import rollback
from cellcraft_kernel.training.steps import GRADIENTS, TrainingSteps, VirtualBatch
from cellcraft_kernel.training.updater import filled


class TrainSession(TrainingSteps):
    # Modes and settings

    def _apply_train_cfg(self, train_cfg: TrainCfg) -> None:
        if not isinstance(train_cfg, TrainCfg):
            raise InvalidTypeError(f"train_cfg must be a TrainCfg, not {train_cfg!r:.60}.")
        if train_cfg.loss_name is not None:
            self.set_loss_name(train_cfg.loss_name)
        self.setup_virtual_batch(train_cfg.accumulation)

    def set_train(self, mode: bool = True) -> None:
        """Choose what `run_step` does. A model that has an optimizer starts in train mode."""
        check_flags(mode=mode)
        self._training = bool(mode)

    def is_train(self) -> bool:
        return self._training

    def is_eval(self) -> bool:
        return not self._training

    def set_loss_name(self, loss_name: str) -> None:
        """For a network that computes its own loss, choose the output that is the loss."""
        self._check_loss_name(loss_name)
        with self._lock:
            self._loss_name = loss_name
            self._cache.clear()

    def _check_loss_name(self, loss_name: str) -> None:
        TrainCfg(loss_name)
        if self._loss:
            raise InvalidValueError(
                "A loss name chooses one of the network's outputs, but this model has a loss_fn."
            )
        if self.eager_reason is None and self._known_inputs():
            self.get_output_by_tensor_name(loss_name)

    def get_learning_rate(self) -> float:
        """The rate of the next update (the first group's), or 0.0 without an optimizer."""
        if self._updater is None:
            return 0.0
        return self._updater.learning_rate if self._virtual.rate is None else self._virtual.rate

    def set_learning_rate(self, learning_rate: float) -> None:
        """Replace any schedule. Other parameter groups keep their ratio to the first."""
        with self._lock:
            self._require_updater().learning_rate = learning_rate
            self._virtual.rate = None

    def setup_virtual_batch(
        self, multiplier: int, lr: float | None = None, momentum: float | None = None
    ) -> None:
        """Update once in `multiplier` steps, by their mean gradient. Below 2 it is turned off.

        `lr` and BatchNorm's `momentum` hold while it is on. None or -1 leaves each as it is.
        """
        virtual = VirtualBatch(
            max(check_count("multiplier", multiplier, -(2**63)), 1),
            None if lr in (None, -1) else check_number("lr", lr),
            None if momentum in (None, -1) else check_number("momentum", momentum, below=1),
        )
        if virtual.momentum is not None and self.eager_reason:
            raise UnsupportedError("A virtual batch's momentum needs a network that can be traced.")
        with self._lock:
            self._virtual = virtual if virtual.multiplier > 1 else VirtualBatch()
            self._cache.clear()

    def _settings(self) -> dict[str, dict[str, Callable[[str], Any]]]:
        train = {"loss_name": str, "accumulation": int, "learning_rate": float}
        return {**super()._settings(), "train": dict(train)}

    def _configure_rest(self, values: Mapping[str, Mapping[str, Any]]) -> None:
        train = values["train"]
        TrainCfg(accumulation=train.get("accumulation", 1))
        if "loss_name" in train:
            self._check_loss_name(train["loss_name"])
        if "learning_rate" in train:
            self.set_learning_rate(train["learning_rate"])
        if "loss_name" in train:
            self.set_loss_name(train["loss_name"])
        if "accumulation" in train:
            self.setup_virtual_batch(train["accumulation"])

    # Gradients and the optimizer's state

    def get_gradients(self, *batch: Any) -> dict[str, Array]:
        """The loss's gradient for each weight that learns. It changes nothing by itself.

        The moving statistics that the batch gave wait for `apply_gradients`.
        """
        return self._loss_and_gradients(batch or self._bound_step())[1]

    def _loss_and_gradients(self, batch: Sequence[Any]) -> tuple[Array, dict[str, Array]]:
        with self._lock:
            program, arrays = self._prepare(GRADIENTS, batch)
            learning = self._learning()
            with rollback(w for name, w in self._weights().items() if name not in learning) as undo:
                loss, *slopes = program.plan.run(arrays, self._position.seed, self._position.step)
                self._held_statistics = undo()
            return loss, dict(zip(learning, slopes, strict=True))

    def apply_gradients(self, gradients: Mapping[str, Any]) -> None:
        """Make one update of the optimizer, from a gradient for each weight that learns."""
        with self._lock:
            updater, learning = self._require_updater(), self._learning()
            arrays = fitted(learning, gradients, "gradient")
            if missing := [name for name in learning if name not in gradients]:
                raise InvalidValueError(f"Gradients are missing for {', '.join(missing)}.")
            figures = [constant(figure) for figure in updater.figure_arrays(self._virtual.rate)]
            with rollback(self._changing_weights()):
                updater.apply({w: constant(array) for w, array in arrays.items()}, figures)
                for weight, array in self._held_statistics.items():
                    weight.assign(array)
            self._held_statistics = {}
            updater.updates += 1
            self._position.step += 1

    def get_optimizer_params(self) -> dict[str, Array]:
        """`learning_rate`, `global_step`, and the state of each weight, as `moment1.fc.weight`."""
        with self._lock:
            if self._updater is None:
                return {}
            return {
                "learning_rate": np.array(self._updater.learning_rate),
                "global_step": np.array(self._updater.updates),
                **{name: state.array.copy() for name, state in self._state().items()},
            }

    def set_optimizer_params(self, params: Mapping[str, Any]) -> None:
        """Set any of `get_optimizer_params`. A schedule stays if it gives the rate that is set."""
        with self._lock:
            updater = self._require_updater()
            scalars = {"learning_rate": np.float64, "global_step": np.int64}
            holders = {n: filled(constant(0, dtype), 0) for n, dtype in scalars.items()}
            arrays = fitted({**holders, **self._state()}, params, "optimizer parameter")
            rate, step = (arrays.pop(holder, None) for holder in holders.values())
            updates = (
                updater.updates if step is None else check_count("global_step", step.item(), 0)
            )
            new_rate = None if rate is None else check_number("learning_rate", rate.item())
            updater.updates = updates
            if new_rate is not None and new_rate != updater.learning_rate:
                updater.learning_rate = new_rate
            for state, array in arrays.items():
                state.assign(array)

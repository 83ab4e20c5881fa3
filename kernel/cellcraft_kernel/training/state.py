"""What training holds besides the network: the loss, the optimizer, and where the run stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import check_count, check_number
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array, TensorDesc, Weight, constant, next_key
from cellcraft_kernel.operators.dropout import stream_key
from cellcraft_kernel.runtime.context import TrainCfg
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.session import Session, fitted
from cellcraft_kernel.training.updater import Updater, filled


@dataclass
class Position:
    """Where a run stands. With the weights, it decides every later mask and shuffle."""

    seed: int = field(default_factory=lambda: stream_key(*next_key(), 0) >> 1)
    step: int = 0
    epoch: int = 0
    """How many epochs are complete."""
    step_in_epoch: int = 0
    steps_per_epoch: int | None = None


@dataclass
class VirtualBatch:
    """Several batches whose gradients make one update."""

    multiplier: int = 1
    rate: float | None = None
    momentum: float | None = None
    pending: int = 0
    """How many batches' gradients are in `sums`."""
    sums: dict[Weight, Weight] = field(default_factory=dict)


class TrainingState:
    """A batch is the network's inputs and then, if there is a `loss`, the labels.

    Without one, the network takes the whole batch, and one of its outputs is the loss.
    """

    def __init__(
        self, session: Session, loss: Network | None = None, updater: Updater | None = None
    ) -> None:
        self.session, self.loss, self.updater = session, loss, updater
        self.train_mode = updater is not None
        self.position = Position()
        self.virtual = VirtualBatch()
        self.loss_name: str | None = None
        self.last_batch: list[TensorDesc] = []
        """The inputs and labels of the step that was recorded last."""
        self.held_statistics: dict[Weight, Array] = {}
        """New moving statistics, which wait for their batch's gradients to be applied."""

    # The loss

    @property
    def has_loss(self) -> bool:
        return bool(self.loss or self.updater or self.loss_name)

    def require_loss(self) -> None:
        if not self.has_loss:
            raise InvalidValueError("The model has no loss. Give it one, or call predict.")

    @property
    def label_names(self) -> list[str]:
        """What a batch holds after the network's inputs, under the names that it is bound by."""
        return ["labels"] * (self.loss is not None)

    def check_loss_name(self, loss_name: str) -> None:
        TrainCfg(loss_name)
        if self.loss:
            raise InvalidValueError(
                "A loss name chooses one of the network's outputs, but this model has a loss_fn."
            )
        if self.session.eager_reason is None and self.session.inputs.known():
            self.session.outputs.port(loss_name)

    def set_loss_name(self, loss_name: str) -> None:
        self.check_loss_name(loss_name)
        with self.session.lock:
            self.loss_name = loss_name
            self.session.forget_steps()

    # Weights

    def weights(self) -> dict[str, Weight]:
        """The weights of the loss and the network."""
        of_loss = self.loss.weights() if self.loss else {}
        return {**{f"loss_fn.{k}": w for k, w in of_loss.items()}, **self.session.network.weights()}

    def learning(self) -> dict[str, Weight]:
        """The optimizer's weights that may learn, by name and in the optimizer's order."""
        names = {weight: name for name, weight in reversed(self.weights().items())}
        held = self.require_updater().state
        if stale := [weight for weight in held if weight not in names]:
            raise InvalidValueError(
                f"{len(stale)} of the optimizer's {len(held)} parameters are not the network's "
                f"(the first is {stale[0].desc}). An edit may have replaced them: make a new "
                "optimizer from the network's trainable_params()."
            )
        fixed = self.session.network.fixed_weights()
        if not (learning := {names[w]: w for w in held if w.trainable and w not in fixed}):
            raise InvalidValueError("All of the optimizer's parameters are frozen.")
        return learning

    def changing_weights(self) -> list[Weight]:
        """Everything that a step may assign to."""
        return [*self.weights().values(), *self.slots().values(), *self.virtual.sums.values()]

    def replace_weights(self, replaced: Mapping[Weight, Weight]) -> None:
        """Train each new weight in place of the old one, from fresh state."""
        self.held_statistics, self.virtual.sums, self.virtual.pending = {}, {}, 0
        if self.updater:
            for old, new in replaced.items():
                self.updater.replace(old, new)

    # The optimizer

    def require_updater(self) -> Updater:
        if self.updater is None:
            raise InvalidValueError("The model has no optimizer. Give it one to train it.")
        return self.updater

    def slots(self) -> dict[str, Weight]:
        """The optimizer's state for each weight, by names such as `moment1.fc.weight`."""
        held = self.updater.state if self.updater else {}
        return {
            f"{slot}.{name}": state
            for name, weight in self.weights().items()
            for slot, state in held.get(weight, {}).items()
        }

    def gradient_sums(self) -> dict[str, Weight]:
        """What a virtual batch has added up for each weight, by names such as `sum.fc.weight`."""
        sums = self.virtual.sums
        if self.virtual.multiplier == 1:
            return {}
        for weight in self.learning().values():
            sums.setdefault(weight, filled(weight, 0))
        return {f"sum.{name}": sums[weight] for name, weight in self.learning().items()}

    @property
    def learning_rate(self) -> float:
        if self.updater is None:
            return 0.0
        return self.updater.learning_rate if self.virtual.rate is None else self.virtual.rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: float) -> None:
        with self.session.lock:
            self.require_updater().learning_rate = learning_rate
            self.virtual.rate = None

    def set_virtual_batch(
        self, multiplier: int, lr: float | None = None, momentum: float | None = None
    ) -> None:
        virtual = VirtualBatch(
            max(check_count("multiplier", multiplier, -(2**63)), 1),
            None if lr in (None, -1) else check_number("lr", lr),
            None if momentum in (None, -1) else check_number("momentum", momentum, below=1),
        )
        if virtual.momentum is not None and self.session.eager_reason:
            raise UnsupportedError("A virtual batch's momentum needs a network that can be traced.")
        with self.session.lock:
            self.virtual = virtual if virtual.multiplier > 1 else VirtualBatch()
            self.session.forget_steps()

    def optimizer_params(self) -> dict[str, Array]:
        with self.session.lock:
            if self.updater is None:
                return {}
            return {
                "learning_rate": np.array(self.updater.learning_rate),
                "global_step": np.array(self.updater.updates),
                **{name: state.array.copy() for name, state in self.slots().items()},
            }

    def set_optimizer_params(self, params: Mapping[str, Any]) -> None:
        with self.session.lock:
            updater = self.require_updater()
            scalars = {"learning_rate": np.float64, "global_step": np.int64}
            holders = {n: filled(constant(0, dtype), 0) for n, dtype in scalars.items()}
            arrays = fitted({**holders, **self.slots()}, params, "optimizer parameter")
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

"""The Train button: a run on Fashion-MNIST in the background, and its curves."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cellcraft import data, nn, ops
from cellcraft.design.problems import Problem
from cellcraft.front import Design
from cellcraft.model import Context, Model
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.devices import cpu
from cellcraft_kernel.devices.availability import device_status, list_devices
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.runtime.run_context import Callback, RunContext
from cellcraft_widgets import settings
from cellcraft_widgets.protocol import Json, Outcome, SharedState, action, describe_problem

MOST_READINGS = 150
PUBLISH_SECONDS = 0.2
INVITATION = "Press Train to learn Fashion-MNIST: pictures of ten kinds of clothes."

OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "Adam": nn.Adam,
    "Momentum": partial(nn.Momentum, momentum=0.9),
    "SGD": nn.SGD,
}


class OneHotSquaredError(nn.Cell):
    """The mean squared distance of the scores from 1 for the right class and 0 for the others."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.targets = Tensor(np.eye(classes, dtype=np.float32))
        self.distance = nn.MSELoss()

    def construct(self, scores: Tensor, labels: Tensor) -> Any:
        return self.distance(scores, ops.gather(self.targets, labels, 0))


class Trainer:
    def __init__(self, design: Design, state: SharedState, on_end: Callable[[], None]) -> None:
        self._design, self._state, self._on_end = design, state, on_end
        self._run: _Run | None = None
        self.obstacles: list[Problem] = []
        """Why Train was last refused."""
        self.device = "CPU"
        """Where the next run goes. It belongs to this machine, so the design does not keep it."""
        state.update(device=self.device)
        self._show("idle", INVITATION)

    def _show(self, phase: str, message: str, problems: Sequence[Problem] = ()) -> None:
        described = [describe_problem(p, settings.offers_fixes(self._design)) for p in problems]
        status = {"phase": phase, "message": message, "fraction": 0, "epochs": 1}
        self._state.update(training=status | {"problems": described}, trainCurve={}, testCurve={})

    @property
    def _is_running(self) -> bool:
        return self._run is not None and not self._run.is_over

    def _find_obstacles(self) -> list[Problem]:
        """What keeps the network from training. A misfit comes first, since it causes errors."""
        samples = data.fashion_mnist()[0]
        design = self._design
        misfits = design.fit_problems(samples.inputs.shape[1:], len(samples.classes))
        found = misfits + [problem for problem in design.problems if problem.severity == "error"]
        if not found and not any(each.requires_grad for each in design.parameters.values()):
            found.append(
                Problem("", "Nothing can learn: add a layer with weights, or unfreeze one.")
            )
        return found

    def review(self) -> None:
        """After an edit, bring a refusal up to date."""
        if self.obstacles and not self._refuse():
            self._show("idle", "The network fits the data now. Press Train.")

    def _refuse(self) -> bool:
        self.obstacles = obstacles = self._find_obstacles()
        if obstacles:
            self._show("refused", "This network cannot train on Fashion-MNIST yet.", obstacles)
        return bool(obstacles)

    @action
    def devices(self) -> list[Json]:
        return [status._asdict() for status in list_devices()]

    @action
    def use_device(self, name: str) -> Outcome:
        status = device_status(name)
        if not status.available:
            raise InvalidValueError(status.detail)
        self.device = status.name
        self._state.update(device=self.device)
        return Outcome(
            message=f"The next run uses the {self.device}." if self._is_running else None
        )

    @action
    def train(self) -> None:
        if self._is_running:
            raise InvalidValueError("It is training already.")
        if not self._refuse():
            self._run = _Run(self._design, self._state, self.device, self._on_end)

    @action
    def stop(self) -> None:
        if self._run is not None:
            self._run.stop()

    def close(self) -> None:
        if self._run is not None:
            self._run.stop()
            self._run.join()

    @action
    def reset_weights(self) -> Outcome:
        if self._is_running:
            raise InvalidValueError("Stop the training first.")
        self._design.reset_weights()
        self._show("idle", INVITATION)
        return Outcome(message="The weights are fresh. Undo brings the trained ones back.")


class _Run(Callback):
    """Trains the network as it was when Train was pressed, on the design's own Parameters."""

    def __init__(
        self, design: Design, state: SharedState, device: str, on_end: Callable[[], None]
    ) -> None:
        self._design, self._state, self._on_end = design, state, on_end
        chosen = {name: settings.read(design, name) for name in settings.TRAINING}
        self._epochs = chosen["epochs"]
        self._train, self._test = (
            part.batch(chosen["batch_size"]) for part in data.fashion_mnist()
        )
        self._cell = design.cell
        is_squared = chosen["loss"] == "MSELoss"
        loss = OneHotSquaredError(len(self._train.classes)) if is_squared else nn.CrossEntropyLoss()
        optimizer = OPTIMIZERS[chosen["optimizer"]](
            self._cell.trainable_params(), chosen["learning_rate"]
        )
        # One core is left for the browser and for other cells.
        context = Context(device, threads=max(1, cpu.default_threads() - 1))
        self._model = Model(self._cell, loss, optimizer, context=context)

        self._steps_per_epoch = self._train.get_dataset_size()
        self._total = self._epochs * self._steps_per_epoch
        self._window = math.ceil(self._total / MOST_READINGS)
        self._pending: list[tuple[float, float]] = []
        self._steps, self._published = 0, 0.0
        self._curves: dict[str, Json] = {"trainCurve": {}, "testCurve": {}}
        self._verdict = ""
        self._lock = threading.Lock()
        self._stopping = self._has_begun = self.is_over = False
        self._report("preparing", "Getting ready…")
        self._thread = threading.Thread(target=self._work, name="cellcraft-training", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._model.stop()
        if not self._has_begun:
            self._report("stopped", "Stopped before the first step.", is_last=True)

    def join(self) -> None:
        if self._has_begun:
            self._thread.join()

    def _report(self, phase: str, message: str, is_last: bool = False) -> None:
        with self._lock:
            if self.is_over:
                return
            self.is_over, self._published = is_last, time.monotonic()
            status = {"phase": phase, "message": message, "epochs": self._epochs, "problems": []}
            curves = {name: dict(curve) for name, curve in self._curves.items()}
            self._state.update(training=status | {"fraction": self._steps / self._total}, **curves)

    def _work(self) -> None:
        try:
            cpu.warm()
            self._has_begun, started = True, time.monotonic()
            self._model.fit(self._epochs, self._train, self._test, callbacks=[self], progress=False)
            done = f"{self._steps / self._steps_per_epoch:.3g} of {self._epochs} epochs"
            if self._steps < self._total or self._stopping:
                phase, message = "stopped", f"Stopped after {done}. {self._verdict}"
            else:
                phase, message = (
                    "finished",
                    f"Finished in {time.monotonic() - started:.1f} s. {self._verdict}",
                )
        except CellcraftError as error:
            phase, message = "stopped", str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("Training failed")
            phase, message = "stopped", f"Training failed inside Cellcraft: {error!r}"
        trained = set(map(id, self._cell.get_parameters()))
        if not trained <= set(map(id, self._design.parameters.values())):
            message += " Layers that were resized or replaced meanwhile are untrained."
        # "Finished" comes once the weights are saved, but Stop answers first.
        report = partial(self._report, phase, message.strip(), is_last=True)
        for step in (report, self._on_end) if self._stopping else (self._on_end, report):
            step()

    def _record(self, curve: str, loss: float, accuracy: float) -> None:
        figures = [round(value, 5) if math.isfinite(value) else None for value in (loss, accuracy)]
        self._curves[curve][str(self._steps)] = [self._steps / self._steps_per_epoch, *figures]

    def on_train_epoch_begin(self, run: RunContext) -> bool:
        return not self._stopping

    def on_train_steps_end(self, run: RunContext) -> bool:
        accuracies = run.losses * math.nan if run.accuracies is None else run.accuracies
        for reading in zip(run.losses.tolist(), accuracies.tolist(), strict=True):
            self._steps += 1
            self._pending.append(reading)
            if len(self._pending) == self._window:
                losses, shares = zip(*self._pending, strict=True)
                self._record("trainCurve", sum(losses) / len(losses), sum(shares) / len(shares))
                self._pending.clear()
        if not np.isfinite(run.losses).all():
            self._verdict = "The loss blew up. Reset the weights, and lower the learning rate."
            return False
        if time.monotonic() - self._published > PUBLISH_SECONDS:
            step = f"step {run.step_in_epoch:,} of {self._steps_per_epoch:,}"
            self._report("running", f"Epoch {run.epoch} of {self._epochs}, {step}")
        return not self._stopping

    def on_train_epoch_end(self, run: RunContext) -> None:
        if "accuracy" in run.results:
            accuracy = run.results["accuracy"]
            self._record("testCurve", run.results["eval_loss"], accuracy)
            self._verdict = f"{accuracy:.1%} of the {len(self._test):,} test images were right."

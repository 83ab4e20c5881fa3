"""One run: its stages between edits, its curves, and its regular examination."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellcraft.api.design import Design
from cellcraft.design.weights.resizing import DESCENTS, WeightChanges
from cellcraft.inside import diagnoses
from cellcraft.inside.passes import run_pass
from cellcraft.model import ENCODINGS, Context, Model
from cellcraft.model.sources import adopt_encoding
from cellcraft.training.blas import one_blas_thread
from cellcraft.training.curves import Curve
from cellcraft.training.optimizer_state import OptimizerMemory
from cellcraft.training.recovery import Guard
from cellcraft.training.runs import RunRecord
from cellcraft.training.settings import DRAWN, LOSS_OUTPUT, OPTIMIZERS, Settings
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import LimitError, UnsupportedError
from cellcraft_kernel.runtime.stepwise import RunStopped
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_kernel.training.state import Position

EXAMINATION_SHARE, EXAMINATION_SECONDS = 0.02, 0.3
"""Examinations take at most this share of the time, and come at most this often."""
PROBE_MULTIPLY_ADDS = 10**8
MOST_EVENTS = 200
STUCK_SHARE = 0.4
"""A run whose loss is above this share of its first one has not got going."""


class Stage:
    """A design at one revision, made ready to train. Later edits do not reach it."""

    def __init__(
        self,
        design: Design,
        settings: Settings,
        train: Dataset,
        test: Dataset | None,
        threads: int | None,
    ) -> None:
        self.settings, self.train, self.test = settings, train, test
        self.cell, self.revision = design.cell, design.revision
        self.design = Design()
        self.design.replace(design)
        self.design.configure(**dataclasses.asdict(settings) | {"device": None})
        weights = self.design.cell.trainable_params()
        self.model = Model(
            self.design,
            settings.loss_fn(train),
            OPTIMIZERS[settings.optimizer](weights, settings.rate(train)),
            context=Context(settings.device, threads, max_plans=16),
            seed=settings.seed,
        )
        if settings.loss == DRAWN:
            self.model.set_loss_name(LOSS_OUTPUT)
        adopt_encoding(self.model.stepper, train)
        ENCODINGS[design] = train.encoding
        affordable = PROBE_MULTIPLY_ADDS // (design.root.multiply_adds + 1)
        self.probe = diagnoses.probe_batch(train, min(max(affordable, 4), diagnoses.SAMPLES))

    def changes_since(self, earlier: "Stage") -> WeightChanges:
        before, outcomes = set(earlier.model.state.weights().values()), dict[str, set[str]]()
        for name, parameter in self.design.parameters.items():
            weight = parameter.value
            outcome = "kept" if weight in before else "restored" if weight.version else "reset"
            if outcome == "reset" and weight in DESCENTS:
                outcome = "resized"
            outcomes.setdefault(name.rpartition(".")[0] or name, set()).add(outcome)
        return WeightChanges.of(outcomes)


class ActiveRun(Callback):
    def __init__(self, stage: Stage, data_name: str) -> None:
        self.stage, self.state, self.message = stage, "running", ""
        self.position = Position(stage.settings.seed)
        self.seconds = 0.0
        self.diagnoses: list[diagnoses.Diagnosis] = []
        self.events: list[tuple[float, str]] = []
        self._record = RunRecord(name=stage.design.name, data=data_name)
        self._training = Curve(stage.settings.epochs * stage.train.get_dataset_size())
        self._validation = Curve(stage.settings.epochs // 2)
        self._memory, self._due = OptimizerMemory(), 0.0
        self._at_start: tuple[float, list[diagnoses.Diagnosis]] | None = None
        self._attach(stage)

    @property
    def epochs(self) -> float:
        """How many are done, with the fraction of the one in progress."""
        return (
            self.position.epoch + self.position.step_in_epoch / self.stage.train.get_dataset_size()
        )

    def record(self) -> RunRecord:
        stage = self.stage
        figures: dict[str, Any] = {
            "state": self.state,
            "message": self.message,
            "settings": dataclasses.asdict(stage.settings),
            "parameters": sum(int(np.prod(p.shape)) for p in stage.design.parameters.values()),
            "seconds": round(self.seconds, 3),
            "steps": self.position.step,
            "training": self._training.readings(),
            "validation": self._validation.readings(end_exactly=True),
            "events": list(self.events),
            "diagnoses": list(map(str, self.diagnoses)),
        }
        return self._record.model_copy(update=figures)

    def lend_state(self, stage: Stage) -> None:
        """Let a stage that the run has not entered yet show, and save, the optimizer's state."""
        if stage.settings.optimizer == self.stage.settings.optimizer and self.state == "paused":
            self._memory.hand_to(stage.model.state.require_updater())
            stage.model.state.require_updater().updates = self.position.step

    def _attach(self, stage: Stage) -> None:
        updater, position = stage.model.state.require_updater(), self.position
        self._memory.hand_to(updater)
        steps = stage.train.get_dataset_size()
        position.step_in_epoch = (
            position.step_in_epoch * steps // (position.steps_per_epoch or steps)
        )
        position.seed, position.steps_per_epoch = stage.settings.seed, steps
        updater.updates, stage.model.state.position, self.stage = position.step, position, stage

    def enter(self, stage: Stage) -> None:
        """Go on with an edited design or other settings, and note what changed."""
        if stage is self.stage:
            return
        before, after = (dataclasses.asdict(each.settings) for each in (self.stage, stage))
        notes = [f"{name} is now {v}." for name, v in after.items() if v != before[name]]
        if stage.cell is not self.stage.cell:
            notes.append(f"The network was edited. {stage.changes_since(self.stage)}")
            self._due, self._at_start = 0.0, None
        if after["optimizer"] != before["optimizer"]:
            self._memory = OptimizerMemory()
        if notes:
            self.events = [*self.events, (round(self.epochs, 6), " ".join(notes))][-MOST_EVENTS:]
        self._attach(stage)

    def advance(
        self,
        epochs: int,
        steps: int | None,
        callbacks: Sequence[Callback],
        should_yield: Callable[[], bool],
    ) -> bool:
        """Train until there, or until `should_yield`. False means that the run is not to go on."""
        stage, model, position = self.stage, self.stage.model, self.position
        self._guard = Guard(model, stage.train)
        self._should_yield, self._is_finite, self._has_yielded = should_yield, True, False
        goal = position.epoch + epochs, None if steps is None else position.step + steps
        if not self._due:
            self._examine()
        self._clock = time.monotonic()
        test = Batches(stage.test, None, None) if stage.test else None
        model.loop.train(epochs, Batches(stage.train, None, None), [self, *callbacks], steps, test)
        self._tick()
        if not (self._is_finite and self._guard.check(now=True)):
            self.diagnoses = [self._guard.recover()]
            self.state, self.message = "failed", str(self.diagnoses[0])
            return False
        self._examine()
        arrived = position.epoch == goal[0] or position.step == goal[1]
        return arrived or self._has_yielded or should_yield()

    def _tick(self) -> None:
        now = time.monotonic()
        self.seconds, self._clock = self.seconds + now - self._clock, now

    @one_blas_thread()
    def _examine(self) -> None:
        """Pause, Stop and edits do not wait for it: the former diagnoses then stand."""
        started, stage = time.monotonic(), self.stage
        try:
            seen = run_pass(stage.model, stage.probe, True, True, should_stop=self._should_yield)
        except RunStopped:
            return
        except (UnsupportedError, LimitError):
            self._due = float("inf")
            return
        curves = self._training.readings(), self._validation.readings()
        found = [*diagnoses.of_pass(seen), *diagnoses.of_curves(*curves, seen)]
        # Adam soon scales tiny gradients up, which hides why such a network is still stuck.
        if self._at_start is None:
            self._at_start = seen.loss or 0, [each for each in found if each.kind == "vanishing"]
        if not self._at_start[1]:
            # The gradient did get through at first, so large steps have spoilt the weights.
            remedy = "It flowed at first. Reset the weights, and lower the learning rate."
            found = [
                dataclasses.replace(each, remedy=remedy) if each.kind == "vanishing" else each
                for each in found
            ]
        elif (seen.loss or 0) > STUCK_SHARE * self._at_start[0]:
            found += [
                dataclasses.replace(each, message=each.message.replace(" is ", " began ", 1))
                for each in self._at_start[1]
            ]
        self.diagnoses = list({each.kind: each for each in reversed(found)}.values())[::-1]
        spent = time.monotonic() - started
        self._due = started + max(EXAMINATION_SECONDS, spent / EXAMINATION_SHARE)

    def on_train_epoch_begin(self, run: RunContext) -> bool:
        self._has_yielded = self._should_yield()
        return not self._has_yielded

    def on_train_steps_end(self, run: RunContext) -> bool:
        self._tick()
        finite = np.isfinite(run.losses)
        good = len(finite) if finite.all() else int(finite.argmin())
        if good:
            steps = run.step_in_epoch - len(finite) + np.arange(1, good + 1)
            epochs = run.epoch - 1 + steps / (run.steps_per_epoch or 1)
            accuracies = None if run.accuracies is None else run.accuracies[:good]
            self._training.add(epochs, run.losses[:good], accuracies)
        self._is_finite = good == len(finite) and self._guard.check()
        if self._is_finite and self._clock > self._due:
            self._examine()
        # At an epoch's end the validation comes first.
        self._has_yielded = run.step_in_epoch != run.steps_per_epoch and self._should_yield()
        return self._is_finite and not self._has_yielded

    def on_train_epoch_end(self, run: RunContext) -> None:
        if "eval_loss" in run.results:
            figures = (run.epoch, run.results["eval_loss"], run.results.get("accuracy", np.nan))
            self._validation.add(*np.array(figures)[:, None])

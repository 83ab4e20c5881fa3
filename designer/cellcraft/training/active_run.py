"""One run: its stages between edits, its curves, and what is known of its present weights."""

import dataclasses
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cellcraft.training.curves import Curve, reading
from cellcraft.training.examination import Examiner
from cellcraft.training.optimizer_state import OptimizerMemory
from cellcraft.training.recovery import Guard
from cellcraft.training.runs import RunRecord
from cellcraft.training.runs.record import Progress, Reading
from cellcraft.training.stage import Stage
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.graph import Array
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_kernel.training.state import Position

MOST_EVENTS = 200


class ActiveRun(Callback):
    def __init__(self, stage: Stage, data_name: str) -> None:
        self.stage, self.state, self.message = stage, "running", ""
        self.position = Position(stage.settings.seed)
        self.seconds = 0.0
        self.examiner = Examiner()
        self.events: list[tuple[float, str]] = []
        self.is_tested = False
        """Whether the last figure on the test data is that of the present weights."""
        self._record = RunRecord(name=stage.design.name, data=data_name, token=secrets.token_hex(8))
        self._training = Curve()
        self._validation = Curve()
        self._last_test: Reading | None = None
        """A test between the ends of epochs. It ends the curve until the run goes on."""
        self._memory = OptimizerMemory()
        self._attach(stage)

    def take_up(self, record: RunRecord, optimizer: Mapping[str, Array]) -> None:
        """Stand where a run that was kept stood, paused. The stage has that run's weights."""
        assert record.progress is not None
        stage = self.stage
        vars(self.position).update(record.progress, step=record.steps)
        self._attach(stage)
        self.state, self.seconds, self.events = "paused", record.seconds, list(record.events)
        self._record.started, self._record.tags = record.started, record.tags
        self._training.take_over(record.training, record.steps)
        at_ends = [each for each in record.validation if not each[0] % 1]
        self._validation.take_over(at_ends, self.position.epoch)
        notes = _changed_settings(record.settings, stage)
        if record.progress.steps_per_epoch != self.position.steps_per_epoch:
            notes.append(f"An epoch now has {self.position.steps_per_epoch:,} steps.")
        slots = stage.model.state.slots()
        if all(name in optimizer and optimizer[name].shape == w.shape for name, w in slots.items()):
            for name, slot in slots.items():
                slot.assign(optimizer[name])
        else:
            notes.append("The optimizer starts afresh.")
        self.note("It went on after an interruption." * (record.state == "interrupted"), *notes)

    def optimizer_state(self) -> dict[str, Array]:
        return {name: slot.array for name, slot in self.stage.model.state.slots().items()}

    def note(self, *remarks: str) -> None:
        """Mark the present place on the curves."""
        if text := " ".join(filter(None, remarks)):
            self.events = [*self.events, (round(self.epochs, 6), text)][-MOST_EVENTS:]

    def forget_figures(self) -> None:
        """After the network or its weights were changed from outside."""
        self.examiner, self.is_tested, self._last_test = Examiner(self.epochs), False, None

    @property
    def epochs(self) -> float:
        """How many are done, with the fraction of the one in progress."""
        return (
            self.position.epoch + self.position.step_in_epoch / self.stage.train.get_dataset_size()
        )

    def record(self) -> RunRecord:
        stage, position, last = self.stage, self.position, self._last_test
        validation = self._validation.readings(end_exactly=True)
        if last:
            validation = [*(each for each in validation if each[0] < last[0]), last]
        figures: dict[str, Any] = {
            "state": self.state,
            "message": self.message,
            "settings": dataclasses.asdict(stage.settings),
            "parameters": sum(int(np.prod(p.shape)) for p in stage.design.parameters.values()),
            "seconds": round(self.seconds, 3),
            "steps": self.position.step,
            "training": self._training.readings(),
            "validation": validation,
            "is_tested": self.is_tested if stage.test else self.state != "failed",
            "progress": Progress(
                epoch=position.epoch,
                step_in_epoch=position.step_in_epoch,
                steps_per_epoch=position.steps_per_epoch or 1,
            ),
            "events": list(self.events),
            "diagnoses": list(map(str, self.examiner.diagnoses)),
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
        notes = _changed_settings(dataclasses.asdict(self.stage.settings), stage)
        if stage.cell is not self.stage.cell:
            notes.append(f"The network was edited. {stage.changes_since(self.stage)}")
        if stage.cell is not self.stage.cell or stage.meaning != self.stage.meaning:
            self.forget_figures()
        if stage.settings.optimizer != self.stage.settings.optimizer:
            self._memory = OptimizerMemory()
        self.note(*notes)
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
        if not self.examiner.due:
            self._examine()
        self._clock = time.monotonic()
        test = Batches(stage.test, None, None) if stage.test else None
        model.loop.train(epochs, Batches(stage.train, None, None), [self, *callbacks], steps, test)
        self._tick()
        if not (self._is_finite and self._guard.check(now=True)):
            self.forget_figures()
            self.examiner.diagnoses = [diagnosis := self._guard.recover()]
            self.state, self.message = "failed", str(diagnosis)
            return False
        self._examine()
        arrived = position.epoch == goal[0] or position.step == goal[1]
        return arrived or self._has_yielded or should_yield()

    def _tick(self) -> None:
        now = time.monotonic()
        self.seconds, self._clock = self.seconds + now - self._clock, now

    def _examine(self) -> None:
        curves = self._training.readings(), self._validation.readings()
        self.examiner.examine(self.stage, curves, self._should_yield)

    def test(self) -> None:
        """Measure the present weights on the test data, unless the model is stopped meanwhile."""
        stage, watch = self.stage, _WholePass()
        if stage.test and not self.is_tested:
            results = stage.model.loop.eval(Batches(stage.test, None, None), [watch])
            if watch.is_complete:
                self._last_test = reading(self.epochs, results["loss"], results.get("accuracy"))
                self.is_tested = True

    def on_train_epoch_begin(self, run: RunContext) -> bool:
        self._has_yielded = self._should_yield()
        return not self._has_yielded

    def on_train_steps_end(self, run: RunContext) -> bool:
        self._tick()
        self.is_tested, self._last_test = False, None
        finite = np.isfinite(run.losses)
        good = len(finite) if finite.all() else int(finite.argmin())
        if good:
            steps = run.step_in_epoch - len(finite) + np.arange(1, good + 1)
            epochs = run.epoch - 1 + steps / (run.steps_per_epoch or 1)
            accuracies = None if run.accuracies is None else run.accuracies[:good]
            self._training.add(epochs, run.losses[:good], accuracies)
        self._is_finite = good == len(finite) and self._guard.check()
        if self._is_finite and self._clock > self.examiner.due:
            self._examine()
        # At an epoch's end the validation comes first.
        self._has_yielded = run.step_in_epoch != run.steps_per_epoch and self._should_yield()
        return self._is_finite and not self._has_yielded

    def on_train_epoch_end(self, run: RunContext) -> None:
        if "eval_loss" in run.results:
            figures = (run.epoch, run.results["eval_loss"], run.results.get("accuracy", np.nan))
            self._validation.add(*np.array(figures)[:, None])
            self.is_tested = True


class _WholePass(Callback):
    is_complete = False

    def on_eval_end(self, run: RunContext) -> None:
        self.is_complete = run.step_in_epoch == run.steps_per_epoch


def _changed_settings(before: Mapping[str, Any], stage: Stage) -> list[str]:
    after = dataclasses.asdict(stage.settings)
    return [f"{name} is now {value}." for name, value in after.items() if value != before.get(name)]

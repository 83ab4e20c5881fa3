"""One run: its stages between edits, its curves, and what is known of its present weights."""

import dataclasses
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cellcraft.training.best import BestWeights, is_lower
from cellcraft.training.curves import Curve, reading
from cellcraft.training.examination import Examiner
from cellcraft.training.optimizer_state import OptimizerMemory
from cellcraft.training.recovery import Guard
from cellcraft.training.runs import RunRecord
from cellcraft.training.runs.record import BestTest, Progress, Reading
from cellcraft.training.stage import Stage
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.graph import Array
from cellcraft_kernel.numerals import decimal
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_kernel.training.scoring import Score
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
        self._scores: dict[str, Score] = {}
        self._best: BestWeights | None = None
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
        tests = list(record.validation)
        if tests and tests[-1][0] % 1 and tests[-1][0] == round(self.epochs, 6):
            tests = tests if self.is_test_due else tests[:-1]
        self._validation.take_over(tests, max(self.position.epoch, len(tests)))
        self._best = BestWeights.kept(stage.model, record.best, optimizer) if record.best else None
        notes = _changed_settings(record.settings, stage)
        if record.progress.steps_per_epoch != self.position.steps_per_epoch:
            notes.append(f"An epoch now has {self.position.steps_per_epoch:,} steps.")
        slots = stage.model.state.slots() | stage.model.state.gradient_sums()
        if all(name in optimizer and optimizer[name].shape == w.shape for name, w in slots.items()):
            for name, slot in slots.items():
                slot.assign(optimizer[name])
        else:
            notes.append("The optimizer starts afresh.")
        self.note("It went on after an interruption." * (record.state == "interrupted"), *notes)

    def optimizer_state(self) -> dict[str, Array]:
        """What the run needs besides its weights to go on."""
        state = self.stage.model.state
        held = {name: slot.array for name, slot in (state.slots() | state.gradient_sums()).items()}
        return held | (self._best.arrays if self._best else {})

    def note(self, *remarks: str) -> None:
        """Mark the present place on the curves."""
        if text := " ".join(filter(None, remarks)):
            self.events = [*self.events, (round(self.epochs, 6), text)][-MOST_EVENTS:]

    def forget_figures(self) -> None:
        """After the network or its weights were changed from outside."""
        self.examiner, self.is_tested, self._last_test = Examiner(self.epochs), False, None
        self._scores, self._best = {}, None

    @property
    def is_test_due(self) -> bool:
        """Whether the run stands at one of the tests that come within its epochs."""
        every, position = self.stage.steps_between_tests, self.position
        return bool(every and position.step_in_epoch and position.step % every == 0)

    @property
    def epochs(self) -> float:
        """How many are done, with the fraction of the one in progress."""
        return (
            self.position.epoch + self.position.step_in_epoch / self.stage.train.get_dataset_size()
        )

    @property
    def last_epoch(self) -> int:
        """The epoch in which the run is to end."""
        position, settings = self.position, self.stage.settings
        if settings.budget is None:
            return settings.epochs
        left = settings.budget - position.step + position.step_in_epoch
        return position.epoch - (-left // self.stage.train.get_dataset_size())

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
            "scores": self._scores if self.is_tested or self.state == "running" else {},
            "best": self._best and self._best.test,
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
            updates = self.position.step // stage.settings.accumulation
            stage.model.state.require_updater().updates = updates

    def _attach(self, stage: Stage) -> None:
        updater, position = stage.model.state.require_updater(), self.position
        self._memory.hand_to(updater)
        steps = stage.train.get_dataset_size()
        position.step_in_epoch = (
            position.step_in_epoch * steps // (position.steps_per_epoch or steps)
        )
        position.seed, position.steps_per_epoch = stage.settings.seed, steps
        virtual, former = stage.model.state.virtual, self.stage.model.state.virtual
        updater.updates, virtual.pending = divmod(position.step, virtual.multiplier)
        if virtual.pending and virtual is not former:
            stage.model.state.gradient_sums()
            for weight in virtual.sums.keys() & former.sums.keys():
                virtual.sums[weight].assign(former.sums[weight].array)
        stage.model.state.position, self.stage = position, stage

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
        if stage.settings.keep != "best":
            self._best = None
        self.note(*notes)
        self._attach(stage)

    def advance(
        self,
        last_epoch: int,
        last_steps: Sequence[int | None],
        callbacks: Sequence[Callback],
        should_yield: Callable[[], bool],
    ) -> bool:
        """Train until this epoch ends, the first of these steps or a test comes, or `should_yield`.

        False means that the run is not to go on.
        """
        stage, model, position = self.stage, self.stage.model, self.position
        self._guard = Guard(model, stage.train)
        self._should_yield, self._is_finite, self._has_yielded = should_yield, True, False
        every = stage.steps_between_tests
        next_test = every and (position.step // every + 1) * every
        last_step = min(filter(None, [*last_steps, next_test]), default=None)
        epochs, steps = last_epoch - position.epoch, last_step and last_step - position.step
        if not self.examiner.due:
            self._examine()
        self._clock = time.monotonic()
        test = Batches(stage.test, None, None) if stage.test else None
        watching = [*filter(None, [stage.scorer]), self, *callbacks]
        model.loop.train(epochs, Batches(stage.train, None, None), watching, steps, test)
        self._tick()
        is_good = self._is_finite and self._guard.check(now=True)
        diagnosis = None if is_good else self._guard.recover()
        del self._guard  # Its snapshots are several times the size of the weights.
        if diagnosis:
            self.forget_figures()
            self.examiner.diagnoses = [diagnosis]
            self.state, self.message = "failed", str(diagnosis)
            return False
        if self.is_test_due:
            self.test()
            self._tick()
        self._examine()
        arrived = position.epoch == last_epoch or position.step == last_step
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
            watching = [watch, *filter(None, [stage.scorer])]
            results = stage.model.loop.eval(Batches(stage.test, None, None), watching)
            if watch.is_complete:
                self._count_test(results["loss"], results.get("accuracy"), self.is_test_due)

    def _count_test(self, loss: float, accuracy: float | None, is_regular: bool) -> None:
        """Note a test of the present weights. Only regular ones stay on the curve."""
        figures = reading(self.epochs, loss, accuracy)
        self._scores, self.is_tested = self.stage.scores(), True
        if is_regular:
            self._validation.add(*np.array((self.epochs, loss, accuracy), float)[:, None])
            best = self._best.test if self._best else None
            if self.stage.settings.keep == "best" and is_lower(figures, best):
                test = BestTest(reading=figures, scores=self._scores)
                self._best = BestWeights.of(self.stage.model, test)
        else:
            self._last_test = figures

    def is_past_best(self) -> bool:
        """Whether the run has better weights to end with than the present ones, as far as known."""
        tests = self.record().validation
        if self._best is None or self._best.test.is_restored:
            return False
        is_best = tests[-1][0] == self._best.test.reading[0] or is_lower(tests[-1], self._best.test)
        return not (self.is_tested and is_best)

    def go_back_to_best(self) -> None:
        if self._best and self.is_past_best():
            self._best.restore(self.stage.model)
            test = self._best.test.model_copy(update={"is_restored": True})
            self._best, self._scores, self.is_tested = BestWeights(test, {}), test.scores, True
            self.note(f"It kept the weights of epoch {decimal(test.reading[0])}, its best.")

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
            self._count_test(run.results["eval_loss"], run.results.get("accuracy"), True)


class _WholePass(Callback):
    is_complete = False

    def on_eval_end(self, run: RunContext) -> None:
        self.is_complete = run.step_in_epoch == run.steps_per_epoch


def _changed_settings(before: Mapping[str, Any], stage: Stage) -> list[str]:
    after = dataclasses.asdict(stage.settings)
    changed = {name: value for name, value in after.items() if value != before.get(name, value)}
    return [f"{name} is now {value}." for name, value in changed.items()]

"""One variant. It trains an epoch to a task, so a worker's death costs at most that epoch."""

import copy
import dataclasses
import math
import re
import time
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from cellcraft.api.design import Design
from cellcraft.cluster.shipment import worker_context
from cellcraft.model import Model
from cellcraft.model.datasets import KEPT, to_measure
from cellcraft.training.best import is_lower
from cellcraft.training.fitting import terminals
from cellcraft.training.runs import RunRecord
from cellcraft.training.runs.record import BestTest
from cellcraft.training.settings import Settings
from cellcraft.training.sweeps.space import Space
from cellcraft.training.trainer import Trainer, draw_weights
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import Baseline, task_of
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_kernel.training.scoring import Score, Scorer, scores_of

Data = tuple[Dataset, Dataset]


class Epoch(NamedTuple):
    saved: bytes
    figures: dict[str, float | None]
    seconds: float
    steps: int
    scores: dict[str, Score]


def train_epoch(
    data: Data, saved: bytes, settings: Settings, inputs: int, baseline: Baseline | None
) -> Epoch:
    """The task that a worker runs. With a baseline, it also tallies the task's scores."""
    started = time.perf_counter()
    train, test = (settings.prepare(part, inputs) for part in data)
    model = Model.load(saved, context=worker_context(settings.device, settings.precision))
    before, task, learned = model.state.position.step, task_of(train), _Results()
    left = settings.budget and settings.budget - before
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # The record says if the loss diverged.
        warnings.filterwarnings("ignore", re.escape(KEPT))  # The scale of frozen layers.
        model.train(1, train, [learned], max_steps=left, progress=False)
        test = to_measure(model.session, test)
        scorer = Scorer(lambda: task.tally(test, task.output_shape(train)))
        tested = model.eval(test, [scorer] if baseline else [])
    results = learned.results | {"eval_loss": tested["loss"], "accuracy": tested.get("accuracy")}
    figures = {
        name: v if v is not None and math.isfinite(v) else None for name, v in results.items()
    }
    steps, scores = model.state.position.step - before, scores_of(scorer.tally, baseline)
    return Epoch(model.save(), figures, time.perf_counter() - started, steps, scores)


class _Results(Callback):
    """The training figures of an epoch, also of one that the budget cuts short."""

    def on_train_end(self, run: RunContext) -> None:
        self.results = dict(run.results)


class Trial:
    """A variant that cannot be trained is born with the state "failed" and its problem."""

    def __init__(
        self,
        base: Design,
        space: Space,
        values: Mapping[str, Any],
        data: Data,
        settings: Mapping[str, Any],
    ) -> None:
        self.record = RunRecord(name=base.name, state="running", data=data[0].name)
        self.design = copy.copy(base)
        self.design.configure(sweep=None)
        try:
            varied = space.apply(self.design, values)
            trainer = Trainer(self.design, *data, **{**settings, **varied})
            # Every variant draws its starting weights from one seed, so that luck differs least.
            draw_weights(self.design, Settings.in_force(base, data[0], settings).seed)
            stage = trainer.current_stage()
            stage.design.meaning = stage.meaning
            self._saved, self.settings = stage.model.save(), stage.settings
            self._baseline = stage.baseline if stage.scorer else None
            self._steps_per_epoch, self._best = stage.train.get_dataset_size(), self._saved
        except CellcraftError as error:
            self.fail(str(error))
            return
        self.record.settings = dataclasses.asdict(self.settings)
        self.record.parameters = self.design.summary().parameters

    def fail(self, message: str) -> None:
        self.record.state, self.record.message = "failed", message

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self._saved, self.settings, len(terminals(self.design, "input")), self._baseline

    def advance(self, epoch: Epoch) -> None:
        record, figures = self.record, epoch.figures
        record.seconds, record.steps = record.seconds + epoch.seconds, record.steps + epoch.steps
        self._saved, record.scores = epoch.saved, epoch.scores
        number = round(record.steps / self._steps_per_epoch, 6)
        record.training.append((number, figures["loss"], figures.get("train_accuracy")))
        record.validation.append((number, figures["eval_loss"], figures.get("accuracy")))
        if None in (figures["loss"], figures["eval_loss"]):
            self.fail("The loss is no longer a finite number. Its learning rate may be too high.")
            return
        if self.settings.keep == "best" and is_lower(record.validation[-1], record.best):
            record.best = BestTest(reading=record.validation[-1], scores=epoch.scores)
            self._best = epoch.saved
        if len(record.training) == self.settings.epochs:
            record.state = "finished"
            if record.best and self._best is not self._saved:
                record.best.is_restored = True
                self._saved, record.scores = self._best, record.best.scores

    def outcome(self) -> Design:
        """The design, with the weights that it has by now."""
        return Design.open(self._saved) if self.record.steps else self.design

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
from cellcraft.model.datasets import KEPT
from cellcraft.training.fitting import terminals
from cellcraft.training.runs import RunRecord
from cellcraft.training.settings import Settings
from cellcraft.training.sweeps.space import Space
from cellcraft.training.trainer import Trainer, draw_weights
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import CellcraftError

Data = tuple[Dataset, Dataset]


class Epoch(NamedTuple):
    saved: bytes
    figures: dict[str, float | None]
    seconds: float
    steps: int


def train_epoch(data: Data, saved: bytes, settings: Settings, inputs: int) -> Epoch:
    """The task that a worker runs."""
    started = time.perf_counter()
    train, test = (settings.prepare(part, inputs) for part in data)
    model = Model.load(saved, context=worker_context(settings.device))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # The record says if the loss diverged.
        warnings.filterwarnings("ignore", re.escape(KEPT))  # The scale of frozen layers.
        history = model.fit(1, train, test, progress=False).history
    figures = {name: float(v[-1]) if math.isfinite(v[-1]) else None for name, v in history.items()}
    return Epoch(model.save(), figures, time.perf_counter() - started, train.get_dataset_size())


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
            draw_weights(self.design, Settings.of(base, data[0], settings).seed)
            stage = trainer.current_stage()
            stage.design.meaning = stage.meaning
            self._saved, self.settings = stage.model.save(), stage.settings
        except CellcraftError as error:
            self.fail(str(error))
            return
        self.record.settings = dataclasses.asdict(self.settings)
        self.record.parameters = self.design.summary().parameters

    def fail(self, message: str) -> None:
        self.record.state, self.record.message = "failed", message

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self._saved, self.settings, len(terminals(self.design, "input"))

    def advance(self, epoch: Epoch) -> None:
        record, figures = self.record, epoch.figures
        self._saved, number = epoch.saved, len(record.training) + 1
        record.training.append((number, figures["loss"], figures.get("train_accuracy")))
        record.validation.append((number, figures["eval_loss"], figures.get("accuracy")))
        record.seconds, record.steps = record.seconds + epoch.seconds, record.steps + epoch.steps
        if None in (figures["loss"], figures["eval_loss"]):
            self.fail("The loss is no longer a finite number. Its learning rate may be too high.")
        elif number == self.settings.epochs:
            record.state = "finished"

    def outcome(self) -> Design:
        """The design, with the weights that it has by now."""
        return Design.open(self._saved) if self.record.steps else self.design

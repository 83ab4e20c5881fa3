"""A design at one revision, with the Model and the data that train it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from cellcraft.api.design import Design
from cellcraft.design.weights.meaning import Meaning, TrainedLoss
from cellcraft.design.weights.resizing import DESCENTS, WeightChanges
from cellcraft.inside import diagnoses
from cellcraft.model import Context, Model
from cellcraft.training.fitting import agrees
from cellcraft.training.settings import DRAWN, LOSS_OUTPUT, OF_THE_MACHINE, Settings
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import NEXT_TOKEN, Baseline, task_of
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.training.scoring import Score, Scorer, scores_of

PROBE_MULTIPLY_ADDS = 10**8


class Stage:
    """A design at one revision, made ready to train. Later edits do not reach it.

    `given` are the settings that were chosen in place of the design's. Its copy of the design keeps
    those, and leaves defaults as defaults.
    """

    def __init__(
        self,
        design: Design,
        settings: Settings,
        given: Mapping[str, Any],
        train: Dataset,
        test: Dataset | None,
        threads: int | None,
    ) -> None:
        self.settings, self.train, self.test = settings, train, test
        self.cell, self.revision = design.cell, design.revision
        self.design = Design()
        self.design.replace(design)
        chosen = {name: getattr(settings, name) for name in given}
        if "epochs" in chosen and not settings.steps:
            chosen["steps"] = None
        self.design.configure(**chosen | dict.fromkeys(OF_THE_MACHINE))
        weights, loss_fn = self.design.cell.trainable_params(), settings.loss_fn(train)
        self.model = Model(
            self.design,
            loss_fn,
            settings.optimizer_for(weights, train),
            context=Context(settings.device, threads, max_plans=16, precision=settings.precision),
            seed=settings.seed,
        )
        if settings.loss == DRAWN:
            self.model.set_loss_name(LOSS_OUTPUT)
        self.model.setup_virtual_batch(settings.accumulation)
        self.task = task_of(train)
        self.steps_between_tests = settings.steps_between_tests(train, test)
        loss, updater = TrainedLoss.of(loss_fn, LOSS_OUTPUT), self.model.state.require_updater()
        length = {
            n: getattr(settings, n) for n in ("batch_size", "epochs", "steps", "accumulation")
        }
        self.meaning = Meaning(train.encoding, loss and loss.trained_by(updater, length))
        """What the design means once this stage has trained it."""
        self.model.session.inputs.own_encoding = train.encoding
        affordable = PROBE_MULTIPLY_ADDS // (design.root.multiply_adds + 1)
        self.probe = diagnoses.probe_batch(train, min(max(affordable, 4), diagnoses.SAMPLES))

    @cached_property
    def scorer(self) -> Scorer | None:
        """What tallies the task's scores in a test, where the outputs are answers to the task."""
        settings, test, task = self.settings, self.test, self.task
        if not test or test.labels is None:
            return None
        wanted = task.output_shape(self.train)
        if settings.loss == DRAWN:
            answers = [d for name, d in self.design.outputs.items() if name != LOSS_OUTPUT]
            if not (answers and answers[0] and agrees(answers[0].shape[1:], wanted)):
                return None
        elif not task.has_classes and (settings.takes_classes or "Logits" in settings.loss):
            return None
        return Scorer(lambda: task.tally(test, wanted))

    @cached_property
    def sees_future(self) -> bool:
        """Whether a network that is to predict each next token can read it."""
        with suppress(CellcraftError):  # One that cannot generate cannot be asked.
            return self.task is NEXT_TOKEN and self.model.generator.sees_future
        return False

    @cached_property
    def baseline(self) -> Baseline:
        return self.task.baseline(self.train, self.test or self.train)

    def scores(self) -> dict[str, Score]:
        """The scores of the latest test."""
        return scores_of(self.scorer.tally, self.baseline) if self.scorer else {}

    def changes_since(self, earlier: "Stage") -> WeightChanges:
        before, outcomes = set(earlier.model.state.weights().values()), dict[str, set[str]]()
        for name, parameter in self.design.parameters.items():
            weight = parameter.value
            outcome = "kept" if weight in before else "restored" if weight.version else "reset"
            if outcome == "reset" and weight in DESCENTS:
                outcome = "resized"
            outcomes.setdefault(name.rpartition(".")[0] or name, set()).add(outcome)
        return WeightChanges.of(outcomes)

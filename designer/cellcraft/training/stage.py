"""A design at one revision, with the Model and the data that train it."""

from collections.abc import Mapping
from typing import Any

from cellcraft.api.design import Design
from cellcraft.design.weights.meaning import Meaning, TrainedLoss
from cellcraft.design.weights.resizing import DESCENTS, WeightChanges
from cellcraft.inside import diagnoses
from cellcraft.model import Context, Model
from cellcraft.training.settings import DRAWN, LOSS_OUTPUT, OPTIMIZERS, Settings
from cellcraft_kernel.data.dataset import Dataset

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
        self.design.configure(
            **{name: getattr(settings, name) for name in given} | {"device": None}
        )
        weights, loss_fn = self.design.cell.trainable_params(), settings.loss_fn(train)
        self.model = Model(
            self.design,
            loss_fn,
            OPTIMIZERS[settings.optimizer](weights, settings.rate(train)),
            context=Context(settings.device, threads, max_plans=16),
            seed=settings.seed,
        )
        if settings.loss == DRAWN:
            self.model.set_loss_name(LOSS_OUTPUT)
        self.meaning = Meaning(train.encoding, TrainedLoss.of(loss_fn, LOSS_OUTPUT))
        """What the design means once this stage has trained it."""
        self.model.session.inputs.own_encoding = train.encoding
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

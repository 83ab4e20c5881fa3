"""Optuna's part: which variant comes next, and which is not worth another epoch."""

import random
from collections.abc import Iterable
from typing import Any

from cellcraft.cluster.connection import require
from cellcraft.training.runs import Run, RunRecord
from cellcraft.training.sweeps.space import Point, Space

TRIALS_BEFORE_PRUNING = 3


def score(loss: float | None, accuracy: float | None) -> float:
    """Higher is better: the accuracy, or where there are no classes, minus the loss."""
    return accuracy if accuracy is not None else -(float("inf") if loss is None else loss)


def final_score(record: RunRecord) -> float:
    """What trials are ranked by: IoU for pixels, and accuracy only where that is the main score."""
    if "IoU" in record.scores:
        return record.scores["IoU"].value
    is_telling = "accuracy" in record.scores or not record.scores
    return score(record.loss, record.accuracy if is_telling else None)


def _judged(record: RunRecord) -> list[Any]:
    """A trial's score after each epoch. The first release's trials have only their curves."""
    noted = record.tags.get("judged")
    return noted if isinstance(noted, list) else [score(*rest) for _, *rest in record.validation]


def best_trials(runs: Iterable[Run]) -> set[int]:
    """The number of each sweep's best trial among those that trained to the end."""
    finished = [
        run for run in runs if run.record.state == "finished" and "sweep" in run.record.tags
    ]
    ranked = sorted(finished, key=lambda run: (final_score(run.record), -run.id))
    return set({str(run.record.tags["sweep"]): run.id for run in ranked}.values())


def point_of(record: RunRecord) -> Point:
    point = record.tags.get("point")
    return dict(point) if isinstance(point, dict) else {}


class Study:
    def __init__(self, space: Space, seed: int, prune: bool, earlier: list[RunRecord]) -> None:
        optuna = require("optuna")
        self._states, self._space = optuna.trial.TrialState, space
        self._distributions = space.distributions()
        self._random = random.Random(seed)
        self._tried = {repr(sorted(point_of(record).items())) for record in earlier}
        self.count = len(earlier)
        level = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=(seed + len(earlier)) % 2**32),
            pruner=optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING)
            if prune
            else optuna.pruners.NopPruner(),
        )
        optuna.logging.set_verbosity(level)
        for record in (record for record in earlier if record.state != "failed"):
            remembered = optuna.trial.create_trial(
                state=self._states.PRUNED if record.state == "pruned" else self._states.COMPLETE,
                value=final_score(record),
                params=point_of(record),
                distributions=self._distributions,
                intermediate_values=dict(enumerate(_judged(record), 1)),
            )
            self._study.add_trial(remembered)

    def ask(self) -> Any:
        """A trial of a variant that has not been tried."""
        ticket = self._study.ask(self._distributions)
        point = ticket.params
        if repr(sorted(point.items())) in self._tried:
            self._study.tell(ticket, state=self._states.FAIL)
            while repr(sorted(point.items())) in self._tried:
                point = {k: self._random.randrange(len(v)) for k, v in self._space.choices.items()}
            self._study.enqueue_trial(point)
            ticket = self._study.ask(self._distributions)
        self._tried.add(repr(sorted(ticket.params.items())))
        self.count += 1
        return ticket

    def judge(self, ticket: Any, record: RunRecord) -> None:
        if record.state != "failed":
            epoch, now = len(record.validation), final_score(record)
            record.tags["judged"] = [*_judged(record)[: epoch - 1], now]
            ticket.report(now, epoch)
        if record.state == "running" and ticket.should_prune():
            record.state = "pruned"

    def conclude(self, ticket: Any, record: RunRecord) -> None:
        if record.state == "finished":
            self._study.tell(ticket, final_score(record))
        else:
            pruned = record.state == "pruned"
            self._study.tell(ticket, state=self._states.PRUNED if pruned else self._states.FAIL)

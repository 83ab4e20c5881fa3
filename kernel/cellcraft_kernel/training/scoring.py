"""A Task's scores, tallied from the outputs of an evaluation as they pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cellcraft_kernel.data.tallies import Tally
from cellcraft_kernel.data.tasks import Baseline
from cellcraft_kernel.numerals import decimal, percent
from cellcraft_kernel.training.run_context import Callback, RunContext

SHARES = frozenset(("accuracy", "pixel accuracy", "IoU", "Dice"))
ERRORS = frozenset(("perplexity", "loss", "MAE", "RMSE"))
"""The scores that are better when they are lower."""


@dataclass(frozen=True)
class Score:
    """A figure on the test data, beside that of an answer that needs no network."""

    name: str
    value: float
    baseline: float | None = None
    trivial_answer: str = ""
    """What the baseline answers, such as "always the mean"."""

    @property
    def merit(self) -> float:
        """The value, signed so that more is better."""
        return -self.value if self.name in ERRORS else self.value

    @property
    def beats_baseline(self) -> bool:
        if self.baseline is None:
            return False
        return self.value < self.baseline if self.name in ERRORS else self.value > self.baseline

    def as_text(self, figure: float | None) -> str:
        """A figure of this kind: a share in percent, and anything else to a few digits."""
        if figure is None:
            return "–"
        if self.name in SHARES:
            return percent(figure)
        return f"{round(figure, 3) + 0.0:.3f}" if self.name in ("R²", "AUC") else decimal(figure, 4)

    def __str__(self) -> str:
        beside = f" ({self.trivial_answer}: {self.as_text(self.baseline)})"
        return f"{self.name} {self.as_text(self.value)}{beside * (self.baseline is not None)}"


def scores_of(tally: Tally, baseline: Baseline | None = None) -> dict[str, Score]:
    """A tally's finite scores by name, the main one first."""
    answer, trivial = baseline or ("", {})
    return {
        name: Score(name, value, trivial.get(name), answer)
        for name, value in tally.scores().items()
        if math.isfinite(value)
    }


class Scorer(Callback):
    """Gives the outputs of each evaluation to a new tally."""

    def __init__(self, new_tally: Callable[[], Tally]) -> None:
        self._new_tally, self.tally = new_tally, new_tally()

    def on_eval_begin(self, run: RunContext) -> None:
        self.tally = self._new_tally()

    def on_eval_steps_end(self, run: RunContext) -> None:
        if run.predictions is not None and run.labels is not None:
            outputs, labels = (a.reshape(-1, *a.shape[2:]) for a in (run.predictions, run.labels))
            with np.errstate(all="ignore"):
                self.tally.add(outputs, labels)

"""Looking for what goes wrong in a run, as often as it can afford."""

import time
from collections.abc import Callable

from cellcraft.inside import diagnoses
from cellcraft.inside.diagnoses import Diagnosis, Start
from cellcraft.inside.passes import run_pass
from cellcraft.training.blas import one_blas_thread
from cellcraft.training.cures import Cure, cures
from cellcraft.training.fitting import second_softmax
from cellcraft.training.runs.record import Reading
from cellcraft.training.stage import Stage
from cellcraft_kernel.errors import LimitError, UnsupportedError
from cellcraft_kernel.generation.generator import SEES_FUTURE
from cellcraft_kernel.runtime.stepwise import RunStopped

EXAMINATION_SHARE, EXAMINATION_SECONDS = 0.02, 0.3
"""Examinations take at most this share of the time, and come at most this often."""


class Examiner:
    """The diagnoses of one network. An edit calls for another Examiner."""

    def __init__(self, since: float = 0.0) -> None:
        self._since = round(since, 6)
        """The epoch before which the curves are another network's."""
        self.diagnoses: list[Diagnosis] = []
        self.due = 0.0
        self._start: Start | None = None
        self._cures: dict[str, tuple[Stage, list[Cure]]] = {}

    @one_blas_thread()
    def examine(
        self,
        stage: Stage,
        curves: tuple[list[Reading], list[Reading]],
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Renew the diagnoses. If it is told to stop meanwhile, the former ones stand."""
        started = time.monotonic()
        try:
            seen = run_pass(stage.model, stage.probe, True, True, should_stop=should_stop)
            self._start = self._start or diagnoses.start_of(stage.model, stage.probe, seen)
        except RunStopped:
            return
        except (UnsupportedError, LimitError):
            self.due = float("inf")
            return
        training, validation = ([r for r in curve if r[0] > self._since] for curve in curves)
        # A run that keeps its best epoch loses nothing by going past it.
        validation = [] if stage.settings.keep == "best" else validation
        found = diagnoses.of_pass(seen, self._start)
        found += diagnoses.of_curves(training, validation, seen)
        if softmax := second_softmax(stage.design, stage.settings.loss):
            message = (
                f"{softmax} comes before a loss that applies a softmax too, so it learns slowly."
            )
            remedy = "Remove the softmax."
            found.append(Diagnosis("softmax", softmax.address, message, remedy, "softmax"))
        if stage.sees_future:
            message, _, remedy = SEES_FUTURE.rpartition(". ")
            found.append(Diagnosis("future", "", f"{message}.", remedy))
        self.diagnoses = list({each.kind: each for each in reversed(found)}.values())[::-1]
        spent = time.monotonic() - started
        self.due = started + max(EXAMINATION_SECONDS, spent / EXAMINATION_SHARE)

    def cures(self, diagnosis: Diagnosis, stage: Stage) -> list[Cure]:
        """The cures of one of its diagnoses, which are worked out once for each stage."""
        cause = diagnosis.cause
        if cause not in self._cures or self._cures[cause][0] is not stage:
            self._cures[cause] = stage, cures(cause, stage.design, stage.settings)
        return self._cures[cause][1]

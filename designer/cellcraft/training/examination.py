"""Looking for what goes wrong in a run, as often as it can afford."""

import dataclasses
import time
from collections.abc import Callable

from cellcraft.inside import diagnoses
from cellcraft.inside.diagnoses import Diagnosis
from cellcraft.inside.passes import run_pass
from cellcraft.training.blas import one_blas_thread
from cellcraft.training.fitting import second_softmax
from cellcraft.training.runs.record import Reading
from cellcraft.training.stage import Stage
from cellcraft_kernel.errors import LimitError, UnsupportedError
from cellcraft_kernel.runtime.stepwise import RunStopped

EXAMINATION_SHARE, EXAMINATION_SECONDS = 0.02, 0.3
"""Examinations take at most this share of the time, and come at most this often."""
STUCK_SHARE = 0.4
"""A run whose loss is above this share of its first one has not got going."""


class Examiner:
    """The diagnoses of one network. An edit calls for another Examiner."""

    def __init__(self, since: float = 0.0) -> None:
        self._since = round(since, 6)
        """The epoch before which the curves are another network's."""
        self.diagnoses: list[Diagnosis] = []
        self.due = 0.0
        self._at_start: tuple[float, list[Diagnosis]] | None = None

    @one_blas_thread()
    def examine(
        self,
        stage: Stage,
        curves: tuple[list[Reading], list[Reading]],
        should_stop: Callable[[], bool],
    ) -> None:
        """Renew the diagnoses. If it is told to stop meanwhile, the former ones stand."""
        started = time.monotonic()
        try:
            seen = run_pass(stage.model, stage.probe, True, True, should_stop=should_stop)
        except RunStopped:
            return
        except (UnsupportedError, LimitError):
            self.due = float("inf")
            return
        training, validation = ([r for r in curve if r[0] > self._since] for curve in curves)
        found = [*diagnoses.of_pass(seen), *diagnoses.of_curves(training, validation, seen)]
        if softmax := second_softmax(stage.design, stage.settings.loss):
            message = (
                f"{softmax} comes before a loss that applies a softmax too, so it learns slowly."
            )
            found.append(Diagnosis("softmax", softmax.address, message, "Remove the softmax."))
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
        self.due = started + max(EXAMINATION_SECONDS, spent / EXAMINATION_SHARE)

"""The sentences in which the Training tab says how a run stands."""

import time

from cellcraft.training.runs import Run, RunRecord
from cellcraft_kernel.numerals import decimal, percent
from cellcraft_kernel.training.run_context import RunContext
from cellcraft_widgets.protocol.training import Phase

INVITATION = "Press Train to learn from what the Data tab has chosen."
OUT_OF_DATE = "The network or its weights have changed since, so the curves are out of date."


def epochs_done(record: RunRecord | None) -> float:
    return record.training[-1][0] if record and record.training else 0.0


def _so_far(record: RunRecord) -> str:
    done, planned = epochs_done(record), record.settings.get("epochs")
    whole = f"{planned:,} epoch{'s' * (planned != 1)}" if type(planned) is int else "its epochs"
    return f"{decimal(done, max(3, len(str(int(done))) + 1))} of {whole}"


def conclusion(record: RunRecord, is_out_of_date: bool) -> tuple[Phase, str]:
    """How a run halted, and how good its weights are, as long as those are the design's."""
    endings: dict[str, tuple[Phase, str]] = {
        "finished": ("finished", f"Finished in {record.seconds:,.1f} s."),
        "paused": ("paused", f"Paused at step {record.steps:,}, after {_so_far(record)}."),
    }
    phase, ending = endings.get(record.state, ("stopped", f"Stopped after {_so_far(record)}."))
    if is_out_of_date:
        verdict = OUT_OF_DATE
    elif not record.is_tested:
        verdict = "These weights were not tested." * bool(record.steps)
    elif record.validation and record.accuracy is not None:
        verdict = f"{percent(record.accuracy)} of the test samples were right."
    elif record.validation and record.loss is not None:
        verdict = f"The test loss is {decimal(record.loss)}."
    else:
        verdict = ""
    return phase, f"{ending} {verdict}".strip()


def interruption(run: Run) -> str:
    return f"Run {run.id} was {run.record.state} after {_so_far(run.record)}."


def after_reset(fresh: int, kept: int) -> str:
    """What Reset weights did, from how many weights it drew and how many it left."""
    if not kept:
        return "The weights are fresh. Undo brings the trained ones back."
    if not fresh:
        return "Nothing was reset: all weights are frozen or constant."
    return "The weights are fresh, but for frozen and constant ones. Undo brings them back."


class Speedometer:
    """Tells the speed of a run and the time that is left, smoothed over its latest reports."""

    def __init__(self) -> None:
        self._last, self._speed = (0.0, 0), 0.0

    def start(self, run: RunContext) -> None:
        self._last = time.monotonic(), run.step

    def report(self, run: RunContext) -> str:
        now, (then, step) = time.monotonic(), self._last
        latest = (run.step - step) / max(now - then, 1e-9)
        speed = self._speed = 0.7 * (self._speed or latest) + 0.3 * latest
        self._last, each = (now, run.step), run.steps_per_epoch or 1
        left = ((run.last_epoch - run.epoch + 1) * each - run.step_in_epoch) / speed
        place = f"Epoch {run.epoch:,} of {run.last_epoch:,}"
        return f"{place} · {decimal(speed, 2)} steps/s · {_duration(left)} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

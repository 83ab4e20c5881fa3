"""The sentences in which the Training tab says how a run stands."""

import time

from cellcraft.training.runs import Run, RunRecord
from cellcraft_kernel.numerals import decimal
from cellcraft_kernel.training.run_context import RunContext
from cellcraft_widgets.protocol.training import Phase

INVITATION = "Press Train to learn from what the Data tab has chosen."
OUT_OF_DATE = "The network or its weights have changed since, so the curves are out of date."


def epochs_done(record: RunRecord | None) -> float:
    return record.training[-1][0] if record and record.training else 0.0


def _budget(record: RunRecord) -> tuple[int, int] | None:
    """A run's updates and the batches that make each, if it is measured in steps."""
    steps, accumulation = (record.settings.get(name) for name in ("steps", "accumulation"))
    if type(steps) is int and type(accumulation) is int and steps and accumulation:
        return steps, accumulation
    return None


def epochs_planned(record: RunRecord) -> float:
    if (budget := _budget(record)) and record.progress:
        left = budget[0] * budget[1] - record.steps
        return round(epochs_done(record) + left / record.progress.steps_per_epoch, 4) or 1.0
    return float(str(record.settings.get("epochs", 1)))


def _so_far(record: RunRecord) -> str:
    if budget := _budget(record):
        return f"{record.steps // budget[1]:,} of {budget[0]:,} steps"
    done, planned = epochs_done(record), record.settings.get("epochs")
    whole = f"{planned:,} epoch{'s' * (planned != 1)}" if type(planned) is int else "its epochs"
    return f"{decimal(done, max(3, len(str(int(done))) + 1))} of {whole}"


def conclusion(record: RunRecord, is_out_of_date: bool) -> tuple[Phase, str]:
    """How a run halted, and how good its weights are, as long as those are the design's."""
    where = "" if _budget(record) else f" at step {record.steps:,},"
    endings: dict[str, tuple[Phase, str]] = {
        "finished": ("finished", f"Finished in {record.seconds:,.1f} s."),
        "paused": ("paused", f"Paused{where} after {_so_far(record)}."),
    }
    phase, ending = endings.get(record.state, ("stopped", f"Stopped after {_so_far(record)}."))
    if is_out_of_date:
        verdict = OUT_OF_DATE
    elif not record.is_tested:
        verdict = "These weights were not tested." * bool(record.steps)
    elif score := record.main_score:
        value = score.as_text(score.value)
        verdict = f"The test {score.name} is {value}."
        verdict = (
            f"{value} of the test samples were right." if score.name == "accuracy" else verdict
        )
        if score.baseline is not None and not score.beats_baseline:
            verdict += f" That is no better than the baseline, {score.as_text(score.baseline)}."
    elif record.validation and record.loss is not None:
        verdict = f"The test loss is {decimal(record.loss)}."
    else:
        verdict = ""
    return phase, f"{ending} {verdict}".strip()


def listed_scores(record: RunRecord) -> list[tuple[str, str, str, bool]]:
    scores = record.scores.values()
    return [(s.name, s.as_text(s.value), s.as_text(s.baseline), s.beats_baseline) for s in scores]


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

    def report(self, run: RunContext, record: RunRecord) -> str:
        now, (then, step) = time.monotonic(), self._last
        latest = (run.step - step) / max(now - then, 1e-9)
        speed = self._speed = 0.7 * (self._speed or latest) + 0.3 * latest
        self._last, each = (now, run.step), run.steps_per_epoch or 1
        left = ((run.last_epoch - run.epoch + 1) * each - run.step_in_epoch) / speed
        place = f"Epoch {run.epoch:,} of {run.last_epoch:,}"
        if budget := _budget(record):
            steps, accumulation = budget
            place = f"Step {run.step // accumulation:,} of {steps:,}"
            left, speed = (steps * accumulation - run.step) / speed, speed / accumulation
        return f"{place} · {decimal(speed, 2)} steps/s · {_duration(left)} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

"""Train, Pause, Step, Stop and Reset: a Trainer on a background thread, and its live figures."""

import dataclasses
import itertools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from cellcraft.api.design import Design
from cellcraft.design.analysis.problems import Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.inside import Diagnosis
from cellcraft.training.runs import RunRecord, Runs, folder_for
from cellcraft.training.trainer import Trainer
from cellcraft_kernel.devices import cpu
from cellcraft_kernel.devices.availability import device_status, list_devices
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_widgets import settings
from cellcraft_widgets.protocol import Outcome, SharedState, action, describe_problem
from cellcraft_widgets.protocol.training import DeviceChoice, Phase, PinnedDiagnosis, TrainingPlan
from cellcraft_widgets.training.data_tab import DataTab
from cellcraft_widgets.training.sources import Parts

FIRST_PAUSE, LONGEST_PAUSE, PAUSE_GROWTH = 0.25, 1.0, 1.2
"""The seconds between updates grow, since late ones show little and cost as much as early ones."""
INVITATION = "Press Train to learn from what the Data tab has chosen."
PREAMBLE = "import cellcraft as cc\nfrom cellcraft import nn\n\ndesign = designer.design"


class Controls(Callback):
    def __init__(
        self, design: Design, state: SharedState, on_end: Callable[[], None], data: Any
    ) -> None:
        self._design, self._state, self._on_end = design, state, on_end
        self.data = DataTab(design, data, self._make_trainer)
        self.obstacles: list[Problem] = []
        """Why Train was last refused."""
        self.is_running = self._has_begun = False
        self._device = "CPU"
        """It belongs to this machine, so the design does not keep it."""
        self._trainer: Trainer | None = None
        self._thread: threading.Thread | None = None
        self._wish: Callable[[], None] | None = None
        self._ticks, self._published = itertools.count(), 0.0
        self._pace, self._speed, self._pause = (0.0, 0), 0.0, FIRST_PAUSE
        state.update(device=self._device)
        self._show("idle", INVITATION)

    def _make_trainer(self, parts: Parts) -> Trainer:
        # One core is left for the browser and for other cells.
        threads = max(1, cpu.default_threads() - 1)
        return Trainer(
            self._design,
            parts.train,
            parts.test,
            threads=threads,
            callbacks=self,
            device=self._device,
        )

    @property
    def epochs_done(self) -> float:
        record = self._trainer.record if self._trainer else None
        return record.training[-1][0] if record and record.training else 0.0

    def _show(
        self,
        phase: Phase,
        message: str,
        record: RunRecord | None = None,
        problems: Sequence[Problem] = (),
    ) -> None:
        shown = record or RunRecord()
        done = shown.training[-1][0] if shown.training else 0
        epochs = max(float(str(shown.settings.get("epochs", 1))), done)
        diagnoses = self._trainer.diagnoses if record and self._trainer else []
        self._published = time.monotonic()
        self._state.update(
            training={
                "phase": phase,
                "message": message,
                "fraction": done / epochs,
                "epochs": epochs,
                "tick": next(self._ticks),
                "problems": [
                    describe_problem(p, settings.offers_fixes(self._design)) for p in problems
                ],
                "diagnoses": list(map(self._describe, diagnoses)),
                "events": shown.events[-20:],
            },
            trainCurve={f"at {reading[0]}": reading for reading in shown.training},
            testCurve={f"at {reading[0]}": reading for reading in shown.validation},
        )

    def _describe(self, diagnosis: Diagnosis) -> PinnedDiagnosis:
        """A diagnosis for the view. `nodes` adds its containers, for when those are collapsed."""
        nodes, info = (
            [],
            None if self._trainer is None else self._trainer.trained_node(diagnosis.node),
        )
        while isinstance(info, NodeInfo):
            nodes.append(info.id)
            info = info.parent
        return {"nodes": nodes, "message": diagnosis.message, "remedy": diagnosis.remedy}

    def review(self) -> None:
        """After an edit, bring a refusal up to date, and put away a run on other data."""
        if self._trainer and not self.is_running and not self.data.is_chosen(self._trainer):
            self.end_run()
            self._trainer = None
        if self.obstacles and not self._refuse():
            self._show("idle", "The network fits the data now. Press Train.")

    def _refuse(self) -> bool:
        try:
            trainer = self.data.trainer
            self.obstacles, name = trainer.problems, trainer.train_data.name or "this data"
            message = f"This network cannot train on {name} yet."
        except CellcraftError as error:
            self.obstacles, message = [Problem("", str(error))], "See to this in the Data tab."
        if self.obstacles:
            self._show("refused", message, problems=self.obstacles)
        return bool(self.obstacles)

    def _start(self, work: Callable[[Trainer], RunRecord]) -> None:
        if self.is_running:
            raise InvalidValueError("It is training already.")
        if self._refuse():
            return
        trainer = self.data.trainer
        if self._trainer and self._trainer is not trainer:
            self._trainer.stop()
        trainer.runs = Runs(folder_for(self._design))
        trainer.configure(device=self._device)
        self._trainer, self._wish, self.is_running, self._has_begun = trainer, None, True, False
        record = trainer.record
        self._show(
            "preparing", "Getting ready…", record if record and record.state == "paused" else None
        )
        self._thread = threading.Thread(
            target=self._work, args=[trainer, work], name="cellcraft-training", daemon=True
        )
        self._thread.start()

    def _work(self, trainer: Trainer, work: Callable[[Trainer], RunRecord]) -> None:
        fault = ""
        try:
            cpu.warm()
            if threading.current_thread() is not self._thread:
                return
            self._has_begun = True
            work(trainer)
        except CellcraftError as error:
            fault = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("Training failed")
            fault = f"Training failed inside Cellcraft: {error!r}"
        try:
            self._on_end()
        finally:
            self.is_running = False
            self._conclude(trainer, fault)

    def _conclude(self, trainer: Trainer, fault: str = "") -> None:
        record = trainer.record or RunRecord(state="stopped")
        done = record.training[-1][0] if record.training else 0
        so_far = f"{done:.3g} of {record.settings.get('epochs')} epochs"
        endings: dict[str, tuple[Phase, str]] = {
            "finished": ("finished", f"Finished in {record.seconds:.1f} s."),
            "paused": ("paused", f"Paused at step {record.steps:,}, after {so_far}."),
        }
        phase, message = endings.get(record.state, ("stopped", f"Stopped after {so_far}."))
        if record.validation and record.accuracy is not None:
            message += f" {record.accuracy:.1%} of the test samples were right."
        elif record.validation and record.loss is not None:
            message += f" The test loss is {record.loss:.3g}."
        remark = "" if record.state == "failed" else record.message
        self._show(phase, f"{message} {fault or remark}".strip(), trainer.record)

    def on_train_epoch_begin(self, run: RunContext) -> None:
        if self._wish:
            self._wish()

    def on_train_begin(self, run: RunContext) -> None:
        self._pace, self._pause = (time.monotonic(), run.step), FIRST_PAUSE

    def on_train_steps_end(self, run: RunContext) -> None:
        now, (then, step) = time.monotonic(), self._pace
        if now - self._published < self._pause or not self._trainer:
            return
        self._pause = min(self._pause * PAUSE_GROWTH, LONGEST_PAUSE)
        speed = (run.step - step) / max(now - then, 1e-9)
        self._pace, self._speed = (now, run.step), 0.7 * (self._speed or speed) + 0.3 * speed
        record, each = self._trainer.record, run.steps_per_epoch or 1
        left = ((run.last_epoch - run.epoch + 1) * each - run.step_in_epoch) / self._speed
        pace = f"{self._speed:,.0f} steps/s" if self._speed >= 10 else f"{self._speed:.2g} steps/s"
        self._show(
            "running",
            f"Epoch {run.epoch:,} of {run.last_epoch:,} · {pace} · {_duration(left)} left",
            record,
        )

    def _interrupt(self, wish: Callable[[], None]) -> None:
        self._wish = wish
        wish()
        if self.is_running and not self._has_begun:
            self._thread, self.is_running = None, False
            self._show("stopped", "Stopped before the first step.")

    def close(self) -> None:
        if self._trainer and self.is_running:
            self._interrupt(self._trainer.stop)
        if self._thread:
            self._thread.join()

    @action
    def train(self) -> None:
        self._start(Trainer.train)

    @action
    def step(self) -> None:
        self._start(Trainer.step)

    @action
    def pause(self) -> None:
        if self._trainer and self.is_running:
            self._interrupt(self._trainer.pause)

    @action
    def stop(self) -> None:
        if self._trainer and self.is_running:
            self._interrupt(self._trainer.stop)
        elif self._trainer and (record := self._trainer.record) and record.state == "paused":
            self._trainer.stop()
            self._conclude(self._trainer)

    def end_run(self) -> None:
        """End the run, as is needed before the weights are replaced."""
        if self.is_running:
            raise InvalidValueError("Pause or stop the training first.")
        if self._trainer:
            self._trainer.stop()
        self._show("idle", INVITATION)

    @action
    def reset_weights(self) -> Outcome:
        self.end_run()
        try:
            self.data.trainer.reset()
        except CellcraftError:
            self._design.reset_weights()
        return Outcome(message="The weights are fresh. Undo brings the trained ones back.")

    @action
    def training_plan(self) -> TrainingPlan:
        try:
            trainer = self.data.trainer
            values = dataclasses.asdict(trainer.settings)
            code = f"{PREAMBLE}\n{self.data.code}\n\n{trainer.code()}\n"
        except CellcraftError as error:
            values = {name: attribute.default for name, attribute in settings.TRAINING.items()}
            code = "".join(f"# {line}\n" for line in str(error).splitlines())
        shown = {name: values[name] for name in settings.TRAINING}
        return {"fields": settings.describe(self._design, shown), "code": code}

    @action
    def devices(self) -> list[DeviceChoice]:
        return [DeviceChoice(name=n, available=a, detail=d) for n, a, d in list_devices()]

    @action
    def use_device(self, name: str) -> None:
        status = device_status(name)
        if not status.available:
            raise InvalidValueError(status.detail)
        self._device = status.name
        if self._trainer:
            self._trainer.configure(device=status.name)
        self._state.update(device=status.name)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

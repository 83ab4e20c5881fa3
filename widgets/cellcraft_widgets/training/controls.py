"""Train, Pause, Step, Stop and Reset: a Trainer on a background thread, and its live figures."""

import dataclasses
import itertools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from cellcraft.api.design import Design
from cellcraft.codegen.recipe import BETAS
from cellcraft.design.analysis.problems import Problem
from cellcraft.inside import Diagnosis
from cellcraft.training.basis import Basis
from cellcraft.training.keeping import SavingPace
from cellcraft.training.runs import Run, RunRecord, Runs, folder_for
from cellcraft.training.trainer import Trainer
from cellcraft_kernel.data.tasks import CLASSIFY
from cellcraft_kernel.devices import cpu
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_widgets import settings
from cellcraft_widgets.problem_list import ProblemList
from cellcraft_widgets.protocol import Outcome, SharedState, action
from cellcraft_widgets.protocol.panels import ListedProblem
from cellcraft_widgets.protocol.training import DeviceChoice, Phase, PinnedDiagnosis, TrainingPlan
from cellcraft_widgets.training import devices, status
from cellcraft_widgets.training.data_tab import DataTab, notice
from cellcraft_widgets.training.sources import Parts
from cellcraft_widgets.watching import Watch

FIRST_PAUSE, LONGEST_PAUSE, PAUSE_GROWTH = 0.25, 1.0, 1.2
"""The seconds between updates grow, since late ones show little and cost as much as early ones."""
PREAMBLE = "import cellcraft as cc\nfrom cellcraft import nn\n\ndesign = designer.design"


class Controls(Callback):
    def __init__(
        self, design: Design, state: SharedState, save: Callable[[], None], data: Any
    ) -> None:
        self._design, self._state, self._save = design, state, save
        self.data = DataTab(design, data, self._make_trainer, self.review)
        self.obstacles: list[Problem] = []
        """Why Train was last refused."""
        self._refusal = ProblemList(design)
        self.is_running = self._has_begun = self._is_abandoned = False
        self._device = devices.settings_for("CPU")
        """It belongs to this machine, so the design does not keep it."""
        self._trainer: Trainer | None = None
        self._thread: threading.Thread | None = None
        self._wish: Callable[[], None] | None = None
        self._ticks, self._published = itertools.count(), 0.0
        self._speedometer, self._pause = status.Speedometer(), FIRST_PAUSE
        self._saving, self._watch = SavingPace(), Watch(design, self.review)
        self._concluded: tuple[str, bool] | None = None
        """While a run's summary shows: its fault, and whether it says that it is out of date."""
        self._diagnoses: list[Diagnosis] = []
        self._examined: Basis | None = None
        """While the diagnoses of a restored run show, the network that they are about."""
        state.update(device=devices.label(self._device))
        self.invite()

    def invite(self) -> None:
        """With no run to show, offer to train, or to go on with one that was paused or cut off."""
        if self._trainer is None:
            run = Runs(folder_for(self._design)).latest()
            if run and run.record.can_go_on:
                self._show("idle", status.interruption(run), interrupted=run.id)
            else:
                self._show("idle", status.INVITATION)

    def _make_trainer(self, parts: Parts) -> Trainer:
        # One core is left for the browser and for other cells.
        threads = max(1, cpu.default_threads() - 1)
        return Trainer(
            self._design,
            parts.train,
            parts.test,
            threads=threads,
            callbacks=self,
            **self._device,
        )

    @property
    def _is_paused(self) -> bool:
        record = self._trainer.record if self._trainer else None
        return record is not None and record.state == "paused"

    @property
    def epochs_done(self) -> float:
        return status.epochs_done(self._trainer.record if self._trainer else None)

    def _show(
        self,
        phase: Phase,
        message: str,
        record: RunRecord | None = None,
        problems: Sequence[ListedProblem] = (),
        out_of_date: bool = False,
        interrupted: int | None = None,
        diagnoses: Sequence[Diagnosis] = (),
    ) -> None:
        self._concluded = None
        self._watch.end()
        if not problems:
            self._refusal.close()
        shown = record or RunRecord()
        done = status.epochs_done(record)
        epochs, scores = max(status.epochs_planned(shown), done), shown.scores.values()
        task = self._trainer.task if record and self._trainer else CLASSIFY
        self._diagnoses = self._trainer.diagnoses if record and self._trainer else list(diagnoses)
        self._examined = Basis.of(self._design) if diagnoses else None
        self._published = time.monotonic()
        self._state.update(
            training={
                "phase": phase,
                "message": message,
                "fraction": done / epochs,
                "epochs": epochs,
                "chartsAccuracy": task is CLASSIFY,
                "scores": status.listed_scores(shown),
                "trivialAnswer": next((s.trivial_answer for s in scores), ""),
                "tick": next(self._ticks),
                "problems": list(problems),
                "diagnoses": list(map(self._describe, self._diagnoses)),
                "events": shown.events[-20:],
                "outOfDate": out_of_date,
                "interrupted": interrupted,
            },
            trainCurve={f"at {reading[0]}": reading for reading in shown.training},
            testCurve={f"at {reading[0]}": reading for reading in shown.validation},
        )

    def _describe(self, diagnosis: Diagnosis) -> PinnedDiagnosis:
        """A diagnosis for the view. `nodes` adds its containers, for when those are collapsed."""
        if self._trainer and not self._examined:
            info = self._trainer.trained_node(diagnosis.node)
        else:
            info = self._design.derived.by_address.get(diagnosis.node)
        labels = [fix.label for fix in diagnosis.fixes]
        return {
            "nodes": [each.id for each in info.lineage()] if info else [],
            "message": diagnosis.message,
            "remedy": diagnosis.remedy,
            "fixes": labels * settings.offers_fixes(self._design),
        }

    def examine_restored(self, run: Run) -> str:
        """Show what still ails a run that was just restored, and return the first thing."""
        with suppress(CellcraftError):  # The chosen data may not suit it.
            if run.record.diagnoses and (found := self.data.trainer.diagnose(run)):
                self._show("idle", f"This is run {run.id}, as it ended.", diagnoses=found)
                self._watch.start(Basis.of(self._design))
                return found[0].message
        return ""

    @action
    def cure(self, label: str) -> Outcome:
        """Carry out a remedy. A run that is training goes on with it, and any other is ended."""
        fixes = [fix for each in self._diagnoses for fix in each.fixes if fix.label == label]
        if not (fixes and settings.offers_fixes(self._design)):
            raise InvalidValueError("That remedy is no longer on offer.")
        if not self.is_running:
            self.end_run()
        fixes[0].apply()
        then = "The run goes on" if self.is_running else "Press Train"
        return Outcome(message=f"Done. {then}. Undo takes it back.")

    def require_fitting_data(self) -> None:
        """Refuse to read a trained network's outputs as classes or units that it never learned."""
        if (trainer := self.data.trainer).meeting()[0].misfit:
            raise InvalidValueError(notice(trainer))

    def review(self) -> None:
        """After a change, bring a refusal or a summary up to date, and end a run on other data."""
        with self._design.lock:
            trainer = self._trainer
            if trainer and not self.data.is_chosen(trainer):
                self._abandon(trainer)
            elif trainer and self._concluded and self._concluded[1] != trainer.is_out_of_date:
                self._conclude(trainer, self._concluded[0])
            if self._examined and self._examined != Basis.of(self._design):
                self._show("idle", status.INVITATION)
            if self.obstacles and not self._refuse():
                self._show("idle", "The network fits the data now. Press Train.")

    def _abandon(self, trainer: Trainer) -> None:
        """End the run of a Trainer whose data is no longer the chosen one."""
        if not self.is_running:
            self.end_run()
            self._trainer = None
        elif not self._is_abandoned:
            self._is_abandoned = True
            self._show("preparing", "The data has changed, so the run is stopping…")
            self._interrupt(trainer.stop)

    def _refuse(self) -> bool:
        try:
            trainer = self.data.trainer
            self.obstacles, name = trainer.problems, trainer.train_data.name or "this data"
            message = f"This network cannot train on {name} yet."
        except CellcraftError as error:
            self.obstacles, message = [Problem("", str(error))], "See to this in the Data tab."
        if self.obstacles:
            self._refusal.show(
                self.obstacles, lambda listed: self._show("refused", message, problems=listed)
            )
        return bool(self.obstacles)

    def _start(self, work: Callable[[Trainer], object]) -> None:
        if self.is_running:
            raise InvalidValueError("It is training already.")
        self.data.take_up_given()
        if self._refuse():
            return
        trainer = self.data.trainer
        if self._trainer and self._trainer is not trainer:
            self._trainer.put_away()
        trainer.runs = Runs(folder_for(self._design))
        trainer.configure(**self._device)
        self._launch(trainer, work, "Getting ready…")

    def _launch(self, trainer: Trainer, work: Callable[[Trainer], object], message: str) -> None:
        self._trainer, self._wish, self.is_running = trainer, None, True
        self._has_begun = self._is_abandoned = False
        self._saving = SavingPace()
        self._show("preparing", message, trainer.record if self._is_paused else None)
        self._thread = threading.Thread(
            target=self._work, args=[trainer, work], name="cellcraft-training", daemon=True
        )
        self._thread.start()

    def _work(self, trainer: Trainer, work: Callable[[Trainer], object]) -> None:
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
            self._save()
        finally:
            with self._design.lock:
                self.is_running = False
                self._conclude(trainer, fault)

    def _conclude(self, trainer: Trainer, fault: str = "") -> None:
        if self._is_abandoned:
            self._trainer, kept = (
                None,
                f" It is run {trainer.run.id} in Runs." if trainer.run else "",
            )
            self._show(
                "idle", f"The run was stopped, since the data changed.{kept} {fault}".strip()
            )
            return
        record, basis = trainer.record or RunRecord(state="stopped"), Basis.of(self._design)
        is_stale = trainer.is_out_of_date
        phase, message = status.conclusion(record, is_stale)
        remark = fault or ("" if record.state == "failed" else record.message)
        self._show(phase, f"{message} {remark}".strip(), trainer.record, out_of_date=is_stale)
        self._concluded = fault, is_stale
        if not is_stale:
            self._watch.start(basis)

    def on_train_epoch_begin(self, run: RunContext) -> None:
        if self._wish:
            self._wish()

    def on_train_begin(self, run: RunContext) -> None:
        self._speedometer.start(run)
        self._pause = FIRST_PAUSE

    def on_train_steps_end(self, run: RunContext) -> None:
        now = time.monotonic()
        if self._saving.is_due and not run.stop_requested:
            self._save()
            self._saving.saved(now)
        if now - self._published < self._pause or not self._trainer or self._wish:
            return
        self._pause = min(self._pause * PAUSE_GROWTH, LONGEST_PAUSE)
        trouble = self._trainer.saving_trouble
        record = self._trainer.record or RunRecord()
        message = self._speedometer.report(run, record) + f" · Not kept: {trouble}" * bool(trouble)
        self._show("running", message, record)

    def _interrupt(self, wish: Callable[[], None]) -> None:
        self._wish = wish
        wish()
        if self.is_running and not self._has_begun:
            self._thread, self.is_running = None, False
            self._show("stopped", "Stopped before the first step.")
        elif self.is_running and self._trainer and not self._is_abandoned:
            doing = "Testing the weights…" if self._trainer.test_data else "Halting…"
            self._show("running", doing, self._trainer.record)

    def close(self) -> None:
        if self._trainer and self.is_running:
            self._interrupt(self._trainer.stop)
        if self._thread:
            self._thread.join()
        self._watch.end()
        self._refusal.close()

    @action
    def train(self) -> None:
        self._start(Trainer.work)

    @action
    def step(self) -> None:
        self._start(lambda trainer: trainer.work(steps=1))

    @action
    def pause(self) -> None:
        if self._trainer and self.is_running:
            self._interrupt(self._trainer.pause)

    @action
    def stop(self) -> None:
        if self._trainer and self.is_running:
            self._interrupt(self._trainer.stop)
        elif self._trainer and self._is_paused:
            if (record := self._trainer.record) and record.is_tested:
                self._trainer.stop()
                self._save()  # It may have gone back to its best weights.
                self._conclude(self._trainer)
            else:
                self._launch(self._trainer, Trainer.stop, "Testing the weights…")

    def go_on(self, run: Run, restore: Callable[[], None]) -> None:
        """Train on from where a kept run stood, once `restore` has put it on the canvas."""
        if self.is_running:
            raise InvalidValueError("Pause or stop the training first.")
        if self._trainer and self._trainer.run and self._trainer.run.folder == run.folder:
            self._trainer = None  # Putting it away would end the very run that is to go on.
        with self._design.editing():
            restore()
            self.data.trainer.take_up(run)
        self.train()

    def end_run(self) -> None:
        """End the run, as is needed before the weights are replaced."""
        if self.is_running:
            raise InvalidValueError("Pause or stop the training first.")
        if self._trainer:
            self._trainer.put_away()
        self._show("idle", status.INVITATION)

    @action
    def reset_weights(self) -> Outcome:
        self.end_run()
        before = {parameter.value for parameter in self._design.parameters.values()}
        try:
            self.data.trainer.reset()
        except CellcraftError:
            self._design.reset_weights()
        after = {parameter.value for parameter in self._design.parameters.values()}
        return Outcome(message=status.after_reset(len(after - before), len(after & before)))

    @action
    def training_plan(self) -> TrainingPlan:
        try:
            trainer = self.data.trainer
            values = dataclasses.asdict(trainer.settings)
            code = f"{PREAMBLE}\n{self.data.code}\n\n{trainer.code()}\n"
        except CellcraftError as error:
            values = {name: attribute.default for name, attribute in settings.TRAINING.items()}
            code = "".join(f"# {line}\n" for line in str(error).splitlines())
        unused: tuple[str, ...] = () if values["optimizer"].startswith("Adam") else BETAS
        unused += ("final_learning_rate",) * (values["schedule"] in ("constant", "warmup"))
        shown = {name: values[name] for name in settings.TRAINING if name not in unused}
        return {"fields": settings.describe(self._design, shown), "code": code}

    @action
    def devices(self) -> list[DeviceChoice]:
        return devices.choices()

    @action
    def use_device(self, name: str) -> None:
        self._device = devices.settings_for(name)
        if self._trainer:
            self._trainer.configure(**self._device)
        self._state.update(device=devices.label(self._device))

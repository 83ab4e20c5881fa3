"""Runs of one design on one set of data."""

import os
import threading
from collections.abc import Iterable
from typing import Any

from cellcraft.api.design import Design
from cellcraft.data.aligning import require_alike
from cellcraft.design.analysis.problems import Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.inside.diagnoses import Diagnosis
from cellcraft.model import Model
from cellcraft.training.active_run import ActiveRun, Stage
from cellcraft.training.fitting import terminals
from cellcraft.training.obstacles import obstacles, size_advice
from cellcraft.training.runs import Run, RunRecord, Runs
from cellcraft.training.settings import Settings, check_names
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph.randomness import seeded
from cellcraft_kernel.training.loop import as_callbacks
from cellcraft_kernel.training.run_context import Callback

MOST_FIXES = 8


class Trainer:
    """Trains a design, and follows edits to it and to its settings, even while it runs.

    A run lasts from the first `train` or `step` until its last epoch, `stop` or `reset`. The
    keywords override `design.settings`. With `runs`, a folder, each run is kept on disk.
    """

    def __init__(
        self,
        design: Design,
        train: Dataset,
        test: Dataset | None = None,
        *,
        runs: Runs | str | os.PathLike[str] | None = None,
        threads: int | None = None,
        callbacks: Callback | Iterable[Callback] = (),
        **settings: Any,
    ) -> None:
        if not isinstance(design, Design):
            raise InvalidTypeError(f"Expected a Design, not {design!r:.60}. See Design.from_cell.")
        for part in (train, train if test is None else test):
            if not isinstance(part, Dataset) or not len(part):
                raise InvalidTypeError(f"Expected a Dataset with samples, not {part!r:.60}.")
        if test is not None:
            require_alike(train, test)
        check_names(settings)
        self.design, self.train_data, self.test_data = design, train, test
        self.runs = runs if runs is None or isinstance(runs, Runs) else Runs(runs)
        self.run: Run | None = None
        """Where the present or latest run is kept."""
        self._threads, self._given = threads, settings
        self._callbacks = as_callbacks(callbacks)
        self._active: ActiveRun | None = None
        self._stage: Stage | None = None
        self._busy, self._halt = threading.Lock(), ""
        _ = self.settings

    # What would be trained

    @property
    def settings(self) -> Settings:
        with self.design.lock:
            return Settings.of(self.design, self.train_data, self._given)

    def configure(self, **settings: Any) -> None:
        """Override more settings. A run in progress takes them up at once."""
        check_names(settings)
        with self.design.lock:
            Settings.of(self.design, self.train_data, self._given | settings)
            self._given |= settings
            if self._stage:
                self._stage.revision = -1

    def _prepared(self, data: Dataset, settings: Settings) -> Dataset:
        return settings.prepare(data, len(terminals(self.design, "input")))

    @property
    def problems(self) -> list[Problem]:
        """What keeps the design from training on this data, each with any fixes."""
        with self.design.lock:
            settings = self.settings
            return obstacles(self.design, self._prepared(self.train_data, settings), settings)

    def fit_network(self) -> None:
        """Apply the fixes that make the input and the output suit the data, as one step of undo."""
        with self.design.editing():
            advice = size_advice(self.design, self.train_data)
            for _ in range(MOST_FIXES):
                if not (problems := self.problems):
                    return
                if not (fixes := [fix for problem in problems for fix in problem.fixes]):
                    break
                fixes[0].apply()
            raise InvalidValueError(
                f"The network cannot be fitted to the data: {problems[0]}{advice}"
            )

    def current_stage(self) -> Stage:
        """The design as it is now, made ready to train."""
        with self.design.lock:
            stage, settings = self._stage, self.settings
            if problems := self.problems:
                raise InvalidValueError(problems[0].message)
            if stage is None or (stage.cell, stage.settings) != (self.design.cell, settings):
                train = self._prepared(self.train_data, settings)
                test = self.test_data and self._prepared(self.test_data, settings)
                stage = self._stage = Stage(self.design, settings, train, test, self._threads)
                if self._active and self._is_open:
                    self._active.lend_state(stage)
            stage.revision = self.design.revision
            return stage

    @property
    def model(self) -> Model:
        """The Model of the design as it is now, with the data's preprocessing and class names."""
        return self.current_stage().model

    def code(self) -> str:
        """Python that trains `design` on `train` and `test` as this does."""
        settings = self.settings
        return settings.code(self._prepared(self.train_data, settings), self.test_data is not None)

    # How it goes

    @property
    def record(self) -> RunRecord | None:
        """The present or latest run, with its curves."""
        return self._active.record() if self._active else None

    @property
    def diagnoses(self) -> list[Diagnosis]:
        return list(self._active.diagnoses) if self._active else []

    def trained_node(self, address: str) -> NodeInfo | None:
        """The node at this address in the network that the run last trained."""
        nodes = self._active.stage.design.nodes if self._active else []
        return next((info for info in nodes if info.address == address), None)

    @property
    def _is_open(self) -> bool:
        return self._active is not None and self._active.state in ("running", "paused")

    def train(self, epochs: int | None = None) -> RunRecord:
        """Go on to the end of the run, or for `epochs` more. Ctrl-C pauses it."""
        return self._work(None if epochs is None else check_count("epochs", epochs), None)

    def step(self, steps: int = 1) -> RunRecord:
        """Learn from one more batch, or several, and pause."""
        return self._work(None, check_count("steps", steps))

    def _work(self, epochs: int | None, steps: int | None) -> RunRecord:
        if not self._busy.acquire(blocking=False):
            raise InvalidValueError("It is training already.")
        try:
            self._halt = ""
            if self._active and not self._is_open:
                self._stage = None
            stage = self.current_stage()
            if self._active is None or not self._is_open:
                self._active, self.run = ActiveRun(stage, self.train_data.name), None
            active = self._active
            active.state, active.message = "running", ""
            try:
                self._follow(active, epochs, steps)
            except Exception as error:
                active.state, active.message = "failed", str(error)
                raise
            finally:
                if active.state == "running":
                    active.state = self._halt or "paused"
                self._keep(active)
            return active.record()
        finally:
            self._busy.release()

    def _follow(self, active: ActiveRun, epochs: int | None, steps: int | None) -> None:
        last_epoch = None if epochs is None else active.position.epoch + epochs
        last_step = None if steps is None else active.position.step + steps
        while active.state == "running" and not self._halt:
            try:
                stage = self.current_stage()
            except InvalidValueError as error:
                active.message = f"An edit keeps it from going on: {error}"
                return
            active.enter(stage)
            position, planned = active.position, stage.settings.epochs
            if position.epoch >= planned and last_epoch is None:
                active.state = "finished"
            elif position.epoch == last_epoch or position.step == last_step:
                active.state = "finished" if position.epoch == planned else "paused"
            elif not active.advance(
                (planned if last_epoch is None else last_epoch) - position.epoch,
                None if last_step is None else last_step - position.step,
                self._callbacks,
                self._is_overtaken,
            ):
                active.state = "stopped" if active.state == "running" else active.state

    def _is_overtaken(self) -> bool:
        """Whether the run is to halt, or the design has changed since its stage was made."""
        stage = self._active and self._active.stage
        is_current = stage and stage is self._stage and stage.revision == self.design.revision
        return bool(self._halt) or not is_current

    def _keep(self, active: ActiveRun) -> None:
        if self.runs is not None and active.position.step:
            record, design = active.record(), active.stage.design
            if self.run is None or not self.run.folder.is_dir():
                self.run = self.runs.add(design, record)
            else:
                self.run = Runs(self.run.folder.parent).update(self.run.id, record, design)

    def pause(self) -> None:
        """From any thread: make `train` return after the step in progress."""
        self._interrupt("paused")

    def stop(self) -> None:
        """From any thread: end the run. The next `train` begins another, from these weights."""
        self._interrupt("stopped")
        if self._busy.acquire(blocking=False):
            try:
                if self._active and self._is_open:
                    self._active.state = "stopped"
                    self._keep(self._active)
            finally:
                self._busy.release()

    def _interrupt(self, state: str) -> None:
        self._halt = state
        if self._active:
            self._active.stage.model.stop()

    def reset(self) -> None:
        """End the run, and draw new weights from the seed. Undo brings the trained ones back."""
        if self._busy.locked():
            raise InvalidValueError("Pause or stop the training first.")
        self.stop()
        with self.design.lock:
            # Parameters take their seeds when they are first asked for: the old ones, then the new.
            _ = self.design.parameters
            with seeded(self.settings.seed):
                self.design.reset_weights()
                _ = self.design.parameters
        self._active = self._stage = self.run = None

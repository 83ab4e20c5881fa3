"""Keeping a run on disk: now and then while it trains, and whenever it halts."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait

import filelock

from cellcraft.design.editor import DesignEditor
from cellcraft.training.active_run import ActiveRun
from cellcraft.training.runs import Run, RunRecord, Runs
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.training.run_context import Callback, RunContext

FIRST_SECONDS, LEAST_SECONDS, MOST_SECONDS = 2.0, 5.0, 50.0
SAVING_SHARE = 0.005
LOCK_SECONDS = 10.0


class SavingPace:
    """Spaces saves so that they take `SAVING_SHARE` of the time, within the limits above."""

    def __init__(self) -> None:
        self._due = time.monotonic() + FIRST_SECONDS

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def saved(self, started: float) -> None:
        """Count a save that began at this time, and has just ended."""
        spent = time.monotonic() - started
        self._due = started + min(max(spent / SAVING_SHARE, LEAST_SECONDS), MOST_SECONDS)


class Keeper(Callback):
    """Weights are read between two steps, and written on another thread while training goes on."""

    def __init__(self, active: ActiveRun, runs: Runs | None, run: Run | None = None) -> None:
        self.active, self.runs, self.run = active, runs, run
        self.trouble = ""
        """Why the latest save during training failed, if it did."""
        self._lock: filelock.BaseFileLock | None = None
        self._pace: SavingPace | None = None
        self._writing: Future[None] | None = None

    def on_train_steps_end(self, run: RunContext) -> None:
        pace = self._pace = self._pace or SavingPace()
        is_busy = self._writing is not None and not self._writing.done()
        if self.runs is None or is_busy or run.stop_requested or not pace.is_due:
            return
        started, active = time.monotonic(), self.active
        moment = active.record(), active.stage.design.snapshot(), active.optimizer_state()

        def write() -> None:
            try:
                self._write(*moment)
                self.trouble = ""
            except CellcraftError as error:
                self.trouble = str(error)
            pace.saved(started)

        writer = ThreadPoolExecutor(1, "cellcraft-saving")
        self._writing = writer.submit(write)
        writer.shutdown(wait=False)

    def keep(self, with_weights: bool = True) -> None:
        """Write the run as it halted. Without weights, only a change of its state is written."""
        active, self._pace = self.active, None
        try:
            wait([self._writing] if self._writing else [])
            if self.runs is not None and active.position.step and (with_weights or self._is_own()):
                record = active.record()
                state = active.optimizer_state() if record.can_go_on else None
                self._write(record, active.stage.design if with_weights else None, state)
        finally:
            self._unlock()

    def _is_own(self) -> bool:
        """Whether the run on disk is as this left it: not deleted, nor taken up by another."""
        with contextlib.suppress(CellcraftError):
            if run := self.run:
                return Runs(run.folder.parent)[run.id].record.token == run.record.token
        return False

    def _write(
        self, record: RunRecord, design: DesignEditor | None, optimizer: dict[str, Array] | None
    ) -> None:
        assert self.runs is not None
        if (former := self.run) and self._is_own():
            runs, id = Runs(former.folder.parent), former.id
        else:
            self._unlock()
            runs, id, former = self.runs, self.runs.reserve(), None
        if self._lock is None:
            try:
                self._lock = runs.lock(id).acquire(LOCK_SECONDS).lock
            except OSError as error:
                raise FileError(f"Cannot keep run {id} in {runs.folder}: {error}") from error
        if former and former.record.is_tested and design is not None:
            # A kill must not leave the former figure beside the new weights.
            runs.update(id, former.record.model_copy(update={"is_tested": False}))
        if optimizer is not None:
            runs.keep_optimizer(id, optimizer)
        self.run = runs.update(id, record, design)
        if optimizer is None:
            runs.keep_optimizer(id, None)

    def _unlock(self) -> None:
        if lock := self._lock:
            self._lock = None
            lock.release()

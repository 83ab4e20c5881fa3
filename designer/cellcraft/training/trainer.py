"""Runs of one design on one set of data."""

import os
import threading
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from cellcraft.api.design import Design
from cellcraft.data.aligning import Meeting, as_trained, require_alike
from cellcraft.design.analysis.problems import Fix, Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.inside.diagnoses import Diagnosis
from cellcraft.model import Model
from cellcraft.training.active_run import ActiveRun
from cellcraft.training.basis import Basis
from cellcraft.training.cures import Cure
from cellcraft.training.examination import Examiner
from cellcraft.training.fitting import as_read_by, first_ends, improvements, terminals
from cellcraft.training.keeping import Keeper
from cellcraft.training.obstacles import obstacles, size_advice
from cellcraft.training.runs import Run, RunRecord, Runs
from cellcraft.training.settings import Settings, check_names, overriding
from cellcraft.training.stage import Stage
from cellcraft.training.suitable_template import TemplateFix, template_fix, template_for
from cellcraft.training.token_fitting import token_improvements
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import NEXT_TOKEN, Task, task_of
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.generation.generator import SEES_FUTURE
from cellcraft_kernel.graph.randomness import seeded
from cellcraft_kernel.training.loop import as_callbacks
from cellcraft_kernel.training.run_context import Callback
from cellcraft_kernel.training.scoring import Score

MOST_FIXES = 8
QUICK_TEST_MULTIPLY_ADDS = 2 * 10**10
"""About a second's work. A test that takes more does not follow every `step`."""
_busy: WeakKeyDictionary[Design, threading.Lock] = WeakKeyDictionary()
"""Held while a design trains, since two runs at once would falsify each other's figures."""


class Trainer:
    """Trains a design, and follows edits to it and to its settings, even while it runs.

    A run lasts from the first `train` or `step` until its last epoch, `stop` or `reset`. The
    keywords override `design.settings`. With `runs`, a folder, each run is kept on disk.
    """

    @converts_data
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
        train, test = as_read_by(design, train), test and as_read_by(design, test)
        self.design, self.train_data, self.test_data = design, train, test
        self.runs = runs if runs is None or isinstance(runs, Runs) else Runs(runs)
        self._threads, self._given = threads, settings
        self._callbacks = as_callbacks(callbacks)
        self._active: ActiveRun | None = None
        self._keeper: Keeper | None = None
        self._stage: Stage | None = None
        self._met: tuple[object, Meeting, Dataset | None] | None = None
        self._basis: Basis | None = None
        """The design as the run left it when it halted."""
        self._busy, self._halt = _busy.setdefault(design, threading.Lock()), ""
        self._halting, self.is_testing = threading.Lock(), False
        _ = self.settings

    # What would be trained

    @property
    def settings(self) -> Settings:
        with self.design.lock:
            return Settings.in_force(self.design, self.train_data, self._given)

    @property
    def task(self) -> Task:
        """What the design is to learn: by the run's settings while there is one."""
        if self._active:
            return self._active.stage.task
        return task_of(self._prepared(self.train_data, self.settings))

    def configure(self, **settings: Any) -> None:
        """Override more settings. A run in progress takes them up at once."""
        check_names(settings)
        with self.design.lock:
            Settings.in_force(self.design, self.train_data, self._given | overriding(settings))
            self._given |= overriding(settings)
            if self._stage:
                self._stage.revision = -1

    def _prepared(self, data: Dataset, settings: Settings) -> Dataset:
        return settings.prepare(data, len(terminals(self.design, "input")))

    def meeting(self) -> tuple[Meeting, Dataset | None]:
        """The training and the test data, prepared, and in the design's Encoding if they fit it."""
        with self.design.lock:
            design, settings = self.design, self.settings
            takes, gives = first_ends(design)
            key = design.encoding, takes, gives, settings, len(terminals(design, "input"))
            if self._met is None or self._met[0] != key:
                train = self._prepared(self.train_data, settings)
                test = self.test_data and self._prepared(self.test_data, settings)
                met = as_trained(train, design.encoding, takes, gives)
                if test and any(test.encoding) and met.data is not train:
                    other = as_trained(test, met.data.encoding, None, None)
                    is_fit = not other.misfit
                    met, test = (met, other.data) if is_fit else (other._replace(data=train), test)
                self._met = key, met, test
            return self._met[1:]

    @property
    def problems(self) -> list[Problem]:
        """What keeps the design from training on this data, each with any fixes."""
        with self.design.lock:
            return obstacles(self.design, self.meeting()[0].data, self.settings)

    def fit_network(self) -> None:
        """Apply the fixes that make the input and the output suit the data, as one step of undo."""
        with self.design.editing():
            advice = size_advice(self.design, self.train_data)
            if template := template_for(self.meeting()[0].data):
                advice += f" The {template.title} template suits this data."
            for _ in range(MOST_FIXES):
                problems = self.problems
                fixes = [f for each in problems for f in each.fixes if type(f) is not TemplateFix]
                if not problems:
                    fixes = improvements(self.design, self.settings.loss)
                    fixes += token_improvements(self.design, self.meeting()[0].data)
                if not fixes:
                    break
                fixes[0].apply()
            if problems := self.problems:
                raise InvalidValueError(
                    f"The network cannot be fitted to the data: {problems[0]}{advice}"
                )

    def use_template(self) -> None:
        """Replace the network with a template that suits the data, as one step of undo."""
        with self.design.editing():
            data = self._prepared(self.train_data, self.settings)
            if (template := template_for(data)) is None:
                raise InvalidValueError("No template suits this data. Draw a network for it.")
            template_fix(self.design, template).apply()

    def current_stage(self) -> Stage:
        """The design as it is now, made ready to train."""
        with self.design.lock:
            stage, settings = self._stage, self.settings
            if problems := self.problems:
                raise InvalidValueError(problems[0].message)
            met, test = self.meeting()
            wanted = self.design.cell, settings, met.data.encoding
            if stage is None or (stage.cell, stage.settings, stage.train.encoding) != wanted:
                stage = Stage(self.design, settings, self._given, met.data, test, self._threads)
                self._stage = stage
                if self._active and self._is_open:
                    self._active.lend_state(stage)
            stage.revision = self.design.revision
            return stage

    @property
    def model(self) -> Model:
        """The Model of the design as it is now, with its preprocessing and class names.

        Those are the data's, unless the design was trained with others.
        """
        return self.current_stage().model

    def code(self) -> str:
        """Python that trains `design` on `train` and `test` as this does."""
        settings = self.settings
        test = self.test_data and self._prepared(self.test_data, settings)
        return settings.code(self._prepared(self.train_data, settings), test)

    # How it goes

    @property
    def record(self) -> RunRecord | None:
        """The present or latest run, with its curves."""
        return self._active.record() if self._active else None

    @property
    def scores(self) -> dict[str, Score]:
        """The task's scores on the test data, each beside its baseline, and the main one first.

        There are none for weights that the run has not tested.
        """
        return {} if self.is_out_of_date or not (record := self.record) else record.scores

    @property
    def run(self) -> Run | None:
        """Where the present or latest run is kept."""
        return self._keeper.run if self._keeper else None

    @property
    def saving_trouble(self) -> str:
        return self._keeper.trouble if self._keeper else ""

    @property
    def is_out_of_date(self) -> bool:
        """Whether the network or its weights have changed since the run halted."""
        return self._basis is not None and self._basis != Basis.of(self.design)

    @property
    def diagnoses(self) -> list[Diagnosis]:
        """What is going wrong in the run. There are none for a network that has changed since."""
        if self._active is None or self.is_out_of_date:
            return []
        return self._with_fixes(self._active.examiner, self._active.stage)

    def diagnose(self, run: Run | None = None) -> list[Diagnosis]:
        """Examine the design as it is, without training. `run` is the one that left it so."""
        stage, examiner, record = self.current_stage(), Examiner(), run.record if run else None
        examiner.examine(stage, (record.training, record.validation) if record else ([], []))
        return self._with_fixes(examiner, stage)

    def _with_fixes(self, examiner: Examiner, stage: Stage) -> list[Diagnosis]:
        def fixes(diagnosis: Diagnosis) -> tuple[Fix, ...]:
            cures = examiner.cures(diagnosis, stage)
            return tuple(Fix(each.label, self.design, partial(self._cure, each)) for each in cures)

        return [replace(each, fixes=fixes(each)) for each in examiner.diagnoses]

    def _cure(self, cure: Cure) -> None:
        cure.edit(self.design)
        # The design has those settings now, where undo can reach them.
        self._given = {name: v for name, v in self._given.items() if name not in cure.settings}
        if cure.resets:
            draw_weights(self.design, self.settings.seed)

    def trained_node(self, address: str) -> NodeInfo | None:
        """The node at this address in the network that the run last trained."""
        nodes = self._active.stage.design.nodes if self._active else []
        return next((info for info in nodes if info.address == address), None)

    @property
    def _is_open(self) -> bool:
        return self._active is not None and self._active.state in ("running", "paused")

    def train(self, epochs: int | None = None) -> RunRecord:
        """Go on to the end of the run, or for `epochs` more. Ctrl-C pauses it."""
        self._warn_of_misfit()
        return self.work(None if epochs is None else check_count("epochs", epochs), None)

    def step(self, steps: int = 1) -> RunRecord:
        """Learn from one more batch, or several, and pause."""
        self._warn_of_misfit()
        return self.work(None, check_count("steps", steps))

    def _warn_of_misfit(self) -> None:
        if (misfit := self.meeting()[0].misfit) and not self.problems:
            warnings.warn(f"{misfit} Training gives the network a new meaning.", stacklevel=3)
        if self.task is NEXT_TOKEN and not self._is_open and self.current_stage().sees_future:
            warnings.warn(SEES_FUTURE, stacklevel=3)

    def work(self, epochs: int | None = None, steps: int | None = None) -> RunRecord:
        """Train for so many epochs or steps, or else to the end of the run."""
        if not self._busy.acquire(blocking=False):
            raise InvalidValueError("The design is training already.")
        try:
            self._halt = ""
            if self._active and not self._is_open:
                self._stage = None
            stage = self.current_stage()
            if self._active is None or not self._is_open:
                self._begin(ActiveRun(stage, self.train_data.name))
            assert self._active and self._keeper
            active, self._keeper.runs = self._active, self.runs
            if self._were_weights_changed(active):
                active.forget_figures()
                active.note("The weights were changed from outside.")
            active.state, active.message, self._basis = "running", "", None
            try:
                self._follow(active, [self._keeper, *self._callbacks], epochs, steps)
            except Exception as error:
                active.state, active.message = "failed", str(error)
                raise
            finally:
                self._halt_run(active, self._keeper, steps is None or _is_quick_to_test(active))
            return active.record()
        finally:
            self._busy.release()

    def _begin(self, active: ActiveRun, run: Run | None = None) -> None:
        self._active, self._keeper, self._basis = active, Keeper(active, self.runs, run), None

    def _were_weights_changed(self, active: ActiveRun) -> bool:
        """Whether something else has trained or set the weights that the run left."""
        return self._basis is not None and self._basis != Basis.of(active.stage.design)

    def _halt_run(self, active: ActiveRun, keeper: Keeper, may_test: bool) -> None:
        """Test the weights as they are now, and keep them with that figure."""
        try:
            if active.position.step and active.state != "failed":
                with self._halting:
                    self.is_testing = may_test or active.state != "paused" or bool(self._halt)
                if self.is_testing:
                    active.test()
        finally:
            self.is_testing = False
            if active.state == "running" or (active.state, self._halt) == ("paused", "stopped"):
                active.state = self._halt or "paused"
            is_unedited = Basis.of(active.stage.design) == Basis.of(self.design)
            if active.state in ("finished", "stopped") and is_unedited:
                active.go_back_to_best()
            self._basis = Basis.of(active.stage.design)
            self.design.last_run = active.record(), self._basis
            keeper.keep()

    def _follow(
        self, active: ActiveRun, callbacks: list[Callback], epochs: int | None, steps: int | None
    ) -> None:
        last_epoch = None if epochs is None else active.position.epoch + epochs
        last_step = None if steps is None else active.position.step + steps
        while active.state == "running" and not self._halt:
            try:
                stage = self._enter_stage(active)
            except InvalidValueError as error:
                active.message = f"An edit keeps it from going on: {error}"
                return
            position, budget, planned = active.position, stage.settings.budget, active.last_epoch
            if position.step >= budget if budget else position.epoch >= (last_epoch or planned):
                is_early = not budget and last_epoch is not None and position.epoch != planned
                active.state = "paused" if is_early else "finished"
            elif position.epoch == last_epoch or position.step == last_step:
                active.state = "paused"
            elif not active.advance(
                last_epoch or planned, [last_step, budget], callbacks, self._is_overtaken
            ):
                active.state = "stopped" if active.state == "running" else active.state

    def _enter_stage(self, active: ActiveRun) -> Stage:
        """Move the run to the design as it is now, which from here on means what the data does."""
        with self.design.lock:
            stage = self.current_stage()
            active.enter(stage)
            if misfit := self.meeting()[0].misfit:
                active.note(misfit, "It learns this data from here on.")
            self.design.meaning = stage.design.meaning = stage.meaning
            return stage

    def _is_overtaken(self) -> bool:
        """Whether the run is to halt, or the design has changed since its stage was made."""
        stage = self._active and self._active.stage
        is_current = stage and stage is self._stage and stage.revision == self.design.revision
        return bool(self._halt) or not is_current

    def pause(self) -> None:
        """From any thread: make `train` test the weights and return, after the step in progress."""
        self._interrupt("paused")

    def stop(self) -> None:
        """From any thread: end the run. The next `train` begins another, from these weights.

        The weights are tested first, unless it is called again meanwhile.
        """
        self._interrupt("stopped")
        self._close(may_test=True)

    def put_away(self) -> None:
        """End a paused run as it is, without a test."""
        self._close(may_test=False)

    def _close(self, may_test: bool) -> None:
        if self._busy.acquire(blocking=False):
            try:
                if (active := self._active) and self._keeper and self._is_open:
                    active.state = "stopped"
                    has_work = not active.is_tested or active.is_past_best()
                    if may_test and has_work and not self._were_weights_changed(active):
                        self._halt_run(active, self._keeper, may_test)
                    else:
                        self._keeper.keep(with_weights=False)
            finally:
                self._busy.release()

    def _interrupt(self, state: str) -> None:
        with self._halting:
            insists, self._halt = self._halt == "stopped", state
            if self._active and (insists or not self.is_testing):
                self._active.stage.model.stop()

    def resume(self, run: Run | int) -> None:
        """Take up a paused or interrupted run, with its optimizer's state: `train` then goes on.

        The design gets that run's network, weights and settings, as one step of undo.
        """
        if isinstance(run, Run):
            run = Runs(run.folder.parent)[run.id]
        elif self.runs is None:
            raise InvalidValueError("Give the Trainer runs=, the folder that the run is in.")
        else:
            run = self.runs[run]
        with self.design.editing():
            run.restore(self.design)
            self.take_up(run)

    def take_up(self, run: Run) -> None:
        """`resume`, for a design that the run was just restored to."""
        record = run.record
        if self._busy.locked():
            raise InvalidValueError("Pause or stop the training first.")
        if not record.can_go_on:
            state = "was kept by an earlier Cellcraft" if record.state == "paused" else record.state
            raise InvalidValueError(
                f"Run {run.id} cannot go on ({state}). Restore it, and train it in a new run."
            )
        if record.data != self.train_data.name:
            names = (name or "unnamed data" for name in (record.data, self.train_data.name))
            raise InvalidValueError("Run {} learned from {}, not from {}.".format(run.id, *names))
        if not (self.run and self.run.folder == run.folder):
            self.put_away()
        self._active = self._stage = None
        active = ActiveRun(self.current_stage(), record.data)
        active.take_up(record, run.optimizer_state())
        if record.diagnoses:
            active.examiner.examine(active.stage, (record.training, record.validation))
        self.runs = self.runs if self.runs is not None else Runs(run.folder.parent)
        self._begin(active, run)
        self._basis = Basis.of(active.stage.design)

    def reset(self) -> None:
        """End the run, and draw new weights from the seed. Undo brings the trained ones back."""
        if self._busy.locked():
            raise InvalidValueError("Pause or stop the training first.")
        self.put_away()
        draw_weights(self.design, self.settings.seed)
        self._active = self._keeper = self._stage = self._basis = None


def draw_weights(design: Design, seed: int) -> None:
    """Reset a design's weights, to values that the seed decides."""
    with design.lock:
        # Parameters take their seeds when they are first asked for: the old ones, then the new.
        _ = design.parameters
        with seeded(seed):
            design.reset_weights()
            _ = design.parameters


def _is_quick_to_test(active: ActiveRun) -> bool:
    stage = active.stage
    return len(stage.test or ()) * stage.design.root.multiply_adds <= QUICK_TEST_MULTIPLY_ADDS

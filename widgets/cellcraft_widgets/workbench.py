"""All that a designer does, with no Jupyter: requests come in, and replies and patches go out."""

import gc
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from cellcraft.api.design import Design
from cellcraft.design.history import State
from cellcraft.design.operators import registry
from cellcraft.templates import TEMPLATES
from cellcraft_kernel.devices import cpu
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets import palette, settings
from cellcraft_widgets.autosave import Autosave
from cellcraft_widgets.bundle import Bundle
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.composites import Composites
from cellcraft_widgets.edits import Edits
from cellcraft_widgets.pretrained import Pretrained
from cellcraft_widgets.problem_list import ProblemList
from cellcraft_widgets.protocol import (
    Actions,
    Download,
    Json,
    Outcome,
    Send,
    SharedState,
    action,
)
from cellcraft_widgets.protocol.actions import Downloaded
from cellcraft_widgets.questions import CODE_TARGETS, Questions
from cellcraft_widgets.training.controls import Controls
from cellcraft_widgets.training.insight import Insight
from cellcraft_widgets.training.readings import Readings
from cellcraft_widgets.training.runs_tab import RunsTab
from cellcraft_widgets.training.sweeping import Sweeping
from cellcraft_widgets.training.what_if import WhatIf
from cellcraft_widgets.training.writing import Writing
from cellcraft_widgets.transfer import Transfer, export_choices

_log = logging.getLogger(__name__)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Deriving a large design makes many objects but no garbage, so a search is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Workbench:
    def __init__(self, design: Design, send: Send, data: Any = None) -> None:
        self.design, self._senders = design, [send]
        self.is_closed = False
        self.state = SharedState(self._send)
        self.autosave = Autosave(design, self.state, lambda: controls.end_run())
        self._scene = Scene(design)
        self._problems = ProblemList(design)
        self._trainer = controls = Controls(design, self.state, self.autosave.save_now, data)
        self._sweeping = Sweeping(design, self.state, controls.data)
        self._what_if = what_if = WhatIf(design, self.state, controls)
        self._writing = Writing(design, self.state, controls, what_if)
        transfer = Transfer(design, self._scene, controls.end_run, controls.data)
        self._actions = Actions(
            [
                *(Bundle(), self._sweeping, Composites(design, self._scene)),
                *(self, self.state, self.autosave, self._scene, self._trainer),
                *(controls.data, Insight(design, controls, what_if), RunsTab(design, controls)),
                *(what_if, Readings(design, what_if), self._writing),
                *(Edits(design, self._scene), Questions(design)),
                *(transfer, Pretrained(self.state, transfer.show)),
            ]
        )
        self._answering: int | None = None
        self._drawn: object = None
        self._redraws = ThreadPoolExecutor(1, "cellcraft-canvas")
        self._redraw_is_due = False
        self.state.update(
            templates=palette.templates(TEMPLATES),
            choices={
                "code": list(CODE_TARGETS),
                "exports": export_choices(),
            },
            compilation=None,
        )
        self._draw()
        self._unsubscribe = design.subscribe(self._follow_edit)
        registry.registration_listeners.append(self._draw_soon)

    def compile_kernels(self) -> None:
        """Start the compilation that a machine needs once, so that Train seldom has to wait."""

        def show(done: int, total: int) -> None:
            self.state.update(compilation=(done, total) if done < total else None)

        def work() -> None:
            try:
                cpu.warm(show)
            except CellcraftError:
                show(0, 0)  # Train meets the same error, and says it.

        threading.Thread(target=work, name="cellcraft-compilation", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        """Whether a run or a sweep is under way."""
        return self._trainer.is_running or self._sweeping.is_running

    def stop_work(self) -> None:
        self._trainer.close()
        self._sweeping.stop_sweep()

    def attach(self, send: Send, data: Any) -> None:
        """Serve a newer designer too, whose `data` is for the next run."""
        self._trainer.data.give(data)
        self._senders = [*self._senders, send]

    def detach(self, send: Send) -> None:
        """Stop serving a designer. The workbench closes with the newest."""
        if self._senders[-1:] == [send]:
            self.close()
        self._senders = [other for other in self._senders if other != send]

    def _send(self, message: Json, buffers: list[bytes]) -> None:
        for send in self._senders:
            send(message, buffers)

    def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        self._unsubscribe()
        registry.registration_listeners.remove(self._draw_soon)
        self.stop_work()
        self.autosave.close()
        self._redraws.shutdown()
        self._problems.close()
        self._what_if.close()
        self._writing.close()

    def _follow_edit(self) -> None:
        """An edit from Python is saved at once, and a loop of them is drawn only now and then."""
        if self._answering == threading.get_ident():
            return
        self.autosave.save()
        self._draw_soon()

    def _draw_soon(self) -> None:
        if not self._redraw_is_due:
            self._redraw_is_due = True
            self._redraws.submit(self._draw).add_done_callback(lambda done: done.result())

    def _draw(self) -> None:
        design = self.design
        with design.lock, _collector_paused():
            self._redraw_is_due = False
            subject = design.revision, len(registry.registered)
            if self._drawn == (subject, self._scene.subject):
                return
            whole, insides = self._scene.drawings()
            self._drawn = subject, self._scene.subject
            self.state.update(
                **whole,
                insides=insides,
                palette=palette.entries(design.palette()),
            )
            self._problems.show(
                self.design.problems, lambda listed: self.state.update(problems=listed)
            )
            self._trainer.review()
            self._what_if.review()

    def answer(self, request: object, buffers: list[bytes]) -> None:
        """Carry out a view's request. One without an id cannot be answered, and is ignored."""
        if not isinstance(request, dict) or not isinstance(request.get("id"), str):
            return
        reply: Json = {"type": "reply", "id": request["id"]}
        files: list[bytes] = []
        try:
            result = self._perform(request, buffers)
            if isinstance(result, Download):
                files = list(result.files.values())
                result = Downloaded(names=list(result.files), message=result.message)
            reply["result"] = asdict(result) if isinstance(result, Outcome) else result
        except CellcraftError as error:
            reply["error"] = str(error)
        except Exception as error:
            _log.exception("The designer could not answer %.200r", request)
            reply["error"] = f"That failed inside Cellcraft, through no fault of yours: {error!r}"
        self._send(reply, files)

    def _perform(self, request: Json, buffers: list[bytes]) -> Any:
        with self.design.lock, _collector_paused():
            before, self._answering = self.design.state, threading.get_ident()
            self._scene.viewer = str(request.get("view"))
            try:
                return self._with_weight_changes(self._actions.perform(request, buffers), before)
            finally:
                self._answering = None
                self._draw()
                if self.design.state is not before:
                    self.autosave.save()

    def _with_weight_changes(self, result: Any, before: State) -> Any:
        """After an edit or an undo on a trained network, say what was kept and what was not."""
        outcome = result or Outcome()
        if isinstance(outcome, Outcome) and self.design.state.pool is not before.pool:
            changes = self.design.weight_changes
            if changes.is_notable and not outcome.message:
                return Outcome(outcome.select, str(changes))
        return result

    @action
    def fix(self, message: str, label: str) -> None:
        """A fix is named by its words, so that a click on a stale list cannot apply another."""
        if not settings.offers_fixes(self.design):
            raise InvalidValueError("Fixes are turned off for this design.")
        for problem in (*self.design.problems, *self._trainer.obstacles):
            for fix in problem.fixes if problem.message == message else ():
                if fix.label == label:
                    return fix.apply()
        raise InvalidValueError("That problem is no longer there.")

"""An exercise's checks, under the canvas."""

import html
import threading

import anywidget
import traitlets

from cellcraft.api.design import Design
from cellcraft.lessons.exercise import Exercise
from cellcraft.training.basis import Basis
from cellcraft_widgets import bundle
from cellcraft_widgets.watching import Watch

CHECK_AFTER_SECONDS = 0.3


class ExercisePanel(anywidget.AnyWidget):
    """Quick checks follow every edit, and those that run the network on data wait for a click.

    Every tick is checked again, or taken away, once the network or its weights change.
    """

    _esm = bundle.STATIC / "exercise.js"
    _css = bundle.STATIC / "loader.css"
    task = traitlets.Unicode().tag(sync=True)
    feedback = traitlets.Unicode().tag(sync=True)
    is_checking = traitlets.Bool().tag(sync=True)
    requests = traitlets.Int().tag(sync=True)
    """How often Check was pressed."""

    def __init__(self, exercise: Exercise, design: Design) -> None:
        super().__init__(task=f"<b>{html.escape(exercise.title)}.</b> {html.escape(exercise.task)}")
        self._exercise, self._design = exercise, design
        self._timer: threading.Timer | None = None
        self._checking = threading.Lock()
        self._checked: tuple[int, Basis] | None = None
        self.observe(lambda _: self._check(quick=False), "requests")
        self._watch = Watch(design, self._check_soon)
        self._unsubscribe = design.subscribe(self._check_soon)
        self._check(quick=True)

    def close(self) -> None:
        self._unsubscribe()
        self._unsubscribe = lambda: None  # A widget is closed once more when it is collected.
        if self._timer is not None:
            self._timer.cancel()
        with self._checking:
            self._watch.end()
        super().close()

    def _check_soon(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = threading.Timer(CHECK_AFTER_SECONDS, self._check, [True])
        self._timer.daemon = True
        self._timer.start()

    def _check(self, quick: bool) -> None:
        with self._checking:
            revision, basis = self._design.revision, Basis.of(self._design)
            # A quick check that was due before a click must not take that click's ticks away.
            if not quick or self._checked != (revision, basis):
                self.is_checking = not quick
                self.feedback = self._feedback(quick)
                self.is_checking, self._checked = False, (revision, basis)
            self._watch.start(basis)

    def _feedback(self, quick: bool) -> str:
        try:
            return self._exercise.check(self._design, quick=quick)._repr_html_()
        except Exception as error:  # A teacher's check may fail, and a thread would hide that.
            return f"The check itself failed: {html.escape(repr(error))}"

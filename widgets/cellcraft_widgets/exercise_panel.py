"""An exercise's checks, under the canvas."""

import html
import threading

import ipywidgets

from cellcraft.api.design import Design
from cellcraft.lessons.exercise import Exercise
from cellcraft.training.basis import Basis
from cellcraft_widgets.watching import Watch

CHECK_AFTER_SECONDS = 0.3


class ExercisePanel:
    """Quick checks follow every edit, and those that run the network on data wait for a click.

    Every tick is checked again, or taken away, once the network or its weights change.
    """

    def __init__(self, exercise: Exercise, design: Design) -> None:
        self._exercise, self._design = exercise, design
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._feedback = ipywidgets.HTML(style={"font_size": "14px"})
        self._button = ipywidgets.Button(description="Check", button_style="primary")
        self._button.on_click(lambda _: self._check(quick=False))
        task = f"<b>{html.escape(exercise.title)}.</b> {html.escape(exercise.task)}"
        heading = ipywidgets.HTML(f'<span class="mathjax_ignore">{task}</span>')
        self.widget = ipywidgets.VBox([heading, self._feedback, self._button])
        self.widget.add_class("cellcraft-exercise")
        self._watch = Watch(design, self._check_soon)
        self._unsubscribe = design.subscribe(self._check_soon)
        self._check(quick=True)

    def close(self) -> None:
        self._unsubscribe()
        if self._timer is not None:
            self._timer.cancel()
        with self._lock:
            self._watch.end()
        self.widget.close()

    def _check_soon(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = threading.Timer(CHECK_AFTER_SECONDS, self._check, [True])
        self._timer.daemon = True
        self._timer.start()

    def _check(self, quick: bool) -> None:
        with self._lock:
            self._button.description = "Check" if quick else "Checking…"
            basis = Basis.of(self._design)
            try:
                self._feedback.value = self._exercise.check(self._design, quick=quick)._repr_html_()
            except Exception as error:  # A teacher's check may fail, and a thread would hide that.
                self._feedback.value = f"The check itself failed: {html.escape(repr(error))}"
            self._button.description = "Check"
            self._watch.start(basis)

"""The Jupyter widget."""

import os
from contextlib import ExitStack
from typing import Any

import anywidget
import ipywidgets
import traitlets

from cellcraft.api.design import Design
from cellcraft.design.weights.meaning import TrainedLoss
from cellcraft.lessons.exercise import Exercise
from cellcraft.model import Model
from cellcraft_widgets import bundle
from cellcraft_widgets.exercise_panel import ExercisePanel
from cellcraft_widgets.opening import Opening
from cellcraft_widgets.still import StillPicture, display_live
from cellcraft_widgets.succession import open_workbench


class Designer(anywidget.AnyWidget):
    """A canvas on which to draw, train and export a network.

    `source` is a Design, a Cell, a PyTorch module, a file or an Exercise. `inputs` gives examples
    or shapes.
    Every edit is saved to `path`. If that file exists already, it wins over `source`.
    `data` is what to train on: a Dataset, or a training and a test part.
    """

    _esm = bundle.STATIC / "loader.js"
    _css = bundle.STATIC / "loader.css"
    _digest = traitlets.Unicode().tag(sync=True)
    _channel = traitlets.Unicode().tag(sync=True)
    """The id of the plain widget that carries the messages. anywidget drops all of its own, for
    good, if a busy browser takes over two seconds to load it."""

    def __init__(
        self,
        source: Any = None,
        path: str | os.PathLike[str] | None = None,
        inputs: Any = None,
        data: Any = None,
    ) -> None:
        self.comm, self._closing = None, ExitStack()  # `close` runs even if what follows raises.
        exercise = source if isinstance(source, Exercise) else None
        opening = Opening(exercise.start() if exercise else source, path, inputs)
        channel = ipywidgets.Widget()
        self._closing.callback(channel.close)
        workbench = open_workbench(opening, channel.send, data)
        super().__init__(_digest=bundle.digest(), _channel=channel.model_id)
        self._design = design = workbench.design
        self._model: tuple[TrainedLoss | None, Model] | None = None
        self._still = StillPicture(design, channel.model_id)
        self._panel = ExercisePanel(exercise, design) if exercise else None
        self._closing.callback(self._still.close)
        if self._panel:
            self._closing.callback(self._panel.close)
        self._closing.callback(workbench.detach, channel.send)
        channel.on_msg(
            lambda _, request, buffers: workbench.answer(request, list(map(bytes, buffers)))
        )
        workbench.compile_kernels()

    @property
    def design(self) -> Design:
        """What the canvas shows. An edit on either side is on the other at once."""
        return self._design

    @property
    def model(self) -> Model:
        """The network on the canvas as a Model, which follows its edits and its training.

        It has the preprocessing, classes and loss that it was trained with, so `predict_labels` and
        `generate` take raw samples.
        """
        loss = self._design.loss
        if self._model is None or self._model[0] != loss:
            self._model = loss, Model(self._design, loss.build() if loss else None)
        return self._model[1]

    def close(self) -> None:
        """Stop training, save, and take the canvas away. The design stays usable."""
        self._closing.close()
        super().close()

    def _ipython_display_(self, **_: object) -> None:
        display_live(self, f"The designer of {self._design.name}")
        self._still.display()
        if self._panel:
            display_live(self._panel, "The exercise's checks")

    def _display_(self) -> object:
        """What marimo shows. It keeps no outputs in the notebook, so it needs no still picture."""
        import marimo

        return marimo.vstack([marimo.ui.anywidget(each) for each in (self, self._panel) if each])

"""The Jupyter widget."""

import os
from pathlib import Path
from typing import Any

import anywidget
from IPython.display import display

from cellcraft.api.design import Design
from cellcraft.lessons.exercise import Exercise
from cellcraft_widgets.exercise_panel import ExercisePanel
from cellcraft_widgets.opening import open_design
from cellcraft_widgets.still import StillPicture
from cellcraft_widgets.workbench import Workbench

STATIC = Path(__file__).parent / "static"


class Designer(anywidget.AnyWidget):
    """A canvas on which to draw, train and export a network.

    `source` is a Design, a Cell, a file or an Exercise, and `inputs` gives examples or shapes.
    Every edit is saved to `path`. If that file exists already, it wins over `source`.
    `data` is what to train on: a Dataset, or a training and a test part.
    """

    _esm = STATIC / "designer.js"
    _css = STATIC / "designer.css"
    _parts: tuple[Workbench | StillPicture | ExercisePanel, ...] = ()

    def __init__(
        self,
        source: Any = None,
        path: str | os.PathLike[str] | None = None,
        inputs: Any = None,
        data: Any = None,
    ) -> None:
        self.comm = None  # `close` runs even if what follows raises.
        exercise = source if isinstance(source, Exercise) else None
        design, file, overruled = open_design(
            exercise.start() if exercise else source, path, inputs
        )
        super().__init__()
        self._design = design
        workbench = Workbench(design, self.send, data)
        self._still = StillPicture(design)
        self._panel = ExercisePanel(exercise, design) if exercise else None
        self._parts = (workbench, self._still, *([self._panel] if self._panel else []))
        if file is not None:
            workbench.autosave.keep(file, overruled)
        self.on_msg(
            lambda _, request, buffers: workbench.answer(request, list(map(bytes, buffers)))
        )
        workbench.compile_kernels()

    @property
    def design(self) -> Design:
        """What the canvas shows. An edit on either side is on the other at once."""
        return self._design

    def close(self) -> None:
        """Stop training, save, and take the canvas away. The design stays usable."""
        parts, self._parts = self._parts, ()
        for part in parts:
            part.close()
        super().close()

    def _ipython_display_(self) -> None:
        if bundle := self._repr_mimebundle_():
            display(bundle[0], metadata=bundle[1], raw=True)  # type: ignore[no-untyped-call]
        self._still.display()
        if self._panel:
            display(self._panel.widget)  # type: ignore[no-untyped-call]

"""The loss curve of a History, as SVG."""

import os
from dataclasses import dataclass

import numpy as np

from cellcraft_kernel import svg
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Array

WIDTH, HEIGHT = 560, 240
LEFT, RIGHT, TOP, BOTTOM = 56, 540, 28, 204
MOST_POINTS = 240


@dataclass(frozen=True, repr=False)
class LossChart:
    losses: Array
    eval_losses: list[tuple[int, float]]
    """Each with the number of steps after which it was taken."""

    def svg(self) -> str:
        count = len(self.losses)
        width = count // MOST_POINTS + 1
        parts = [np.arange(start, min(start + width, count)) for start in range(0, count, width)]
        with np.errstate(all="ignore"):
            curve = [(part.mean() + 1, self.losses[part].mean()) for part in parts]
        curve, dots = ([p for p in ps if np.isfinite(p[1])] for ps in (curve, self.eval_losses))
        values = [0.0, *[loss for _, loss in curve + dots]]
        axes = svg.Axes(LEFT, TOP, RIGHT - LEFT, BOTTOM - TOP, count, min(values), max(values))
        marks = [
            svg.text(LEFT, 14, "training loss", fill=svg.BLUE),
            *[svg.text(LEFT + 100, 14, "evaluation loss", fill=svg.ORANGE)] * bool(dots),
            *axes.grid(sorted({count * quarter // 4 for quarter in range(5)})),
            svg.text((LEFT + RIGHT) / 2, BOTTOM + 32, "step", text_anchor="middle"),
            axes.line(curve, svg.BLUE),
            *(axes.dot(point, svg.ORANGE) for point in dots),
        ]
        return svg.document(WIDTH, HEIGHT, marks)

    _repr_svg_ = svg

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.svg().encode())

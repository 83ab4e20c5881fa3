"""The loss curve as SVG, which a notebook shows with no plotting library."""

import os
from dataclasses import dataclass

import numpy as np

from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Array

WIDTH, HEIGHT = 560, 240
LEFT, RIGHT, TOP, BOTTOM = 56, 540, 28, 204
MOST_POINTS = 240
INK, TRAINING, EVALUATION = "#808080", "#3b82f6", "#e8710a"
"""Colours that read on both a light and a dark page."""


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
        low, high = min(values), max(values) if any(values) else 1.0

        def x(step: float) -> str:
            return f"{LEFT + (RIGHT - LEFT) * step / max(count, 1):.1f}"

        def y(loss: float) -> str:
            return f"{BOTTOM - (BOTTOM - TOP) * (loss - low) / (high - low):.1f}"

        marks = [f'<text x="{LEFT}" y="14" fill="{TRAINING}">training loss</text>']
        if dots:
            marks.append(
                f'<text x="{LEFT + 100}" y="14" fill="{EVALUATION}">evaluation loss</text>'
            )
        for level in np.linspace(low, high, 5):
            marks.append(
                f'<path d="M{LEFT} {y(level)}H{RIGHT}" stroke="{INK}" opacity=".25"/>'
                f'<text x="{LEFT - 8}" y="{y(level)}" dy="4" text-anchor="end">{level:.3g}</text>'
            )
        for step in sorted({count * quarter // 4 for quarter in range(5)}):
            marks.append(
                f'<text x="{x(step)}" y="{BOTTOM + 16}" text-anchor="middle">{step}</text>'
            )
        marks.append(f'<text x="{x(count / 2)}" y="{BOTTOM + 32}" text-anchor="middle">step</text>')
        points = " ".join(f"{x(step)},{y(loss)}" for step, loss in curve)
        marks.append(f'<polyline points="{points}" fill="none" stroke="{TRAINING}"/>')
        marks += [f'<circle cx="{x(s)}" cy="{y(v)}" r="3" fill="{EVALUATION}"/>' for s, v in dots]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
            f'font-family="sans-serif" font-size="12" fill="{INK}">{"".join(marks)}</svg>'
        )

    _repr_svg_ = svg

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.svg().encode())

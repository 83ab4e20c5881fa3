"""Several runs side by side: their curves as SVG, and their settings as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cellcraft.inside.pictures import CLASS_COLOURS
from cellcraft_kernel import svg

PANEL, LEFT, WIDTH, TOP, HEIGHT = 330, 48, 264, 24, 150


@dataclass(frozen=True, repr=False)
class Overlay:
    curves: Mapping[str, Sequence[tuple[float, float | None, float | None]]]
    """By name, readings of (epoch, loss, accuracy)."""

    def _panel(self, title: str, column: int) -> list[str]:
        lines = [
            [(r[0], value) for r in readings if (value := r[column]) is not None]
            for readings in self.curves.values()
        ]
        if not (points := [point for line in lines for point in line]):
            return []
        left, last = LEFT + PANEL * (column - 1), max(epoch for epoch, _ in points) or 1
        values = [0, *(value for _, value in points), *[1] * (column == 2)]
        axes = svg.Axes(left, TOP, WIDTH, HEIGHT, last, min(values), max(values))
        return [
            svg.text(left, 14, f"{title} by epoch", font_weight=600),
            *axes.grid(last * quarter / 4 for quarter in range(5)),
            *(axes.line(line, _colour(index), 2) for index, line in enumerate(lines)),
        ]

    def svg(self) -> str:
        base = TOP + HEIGHT + 38
        legend = [
            svg.text(LEFT, base + 16 * index, name, fill=_colour(index))
            for index, name in enumerate(self.curves)
        ]
        marks = [*self._panel("Loss", 1), *self._panel("Accuracy", 2), *legend]
        return svg.document(2 * PANEL, base + 16 * len(legend), marks)

    _repr_svg_ = svg


def _colour(index: int) -> str:
    return CLASS_COLOURS[index % len(CLASS_COLOURS)]

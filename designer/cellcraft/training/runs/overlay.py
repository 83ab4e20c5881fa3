"""Several runs side by side: their curves as SVG, and their settings as a table."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cellcraft.inside.pictures import CLASS_COLOURS
from cellcraft_kernel.training.chart import INK

PANEL, LEFT, WIDTH, TOP, HEIGHT = 330, 48, 264, 24, 150


@dataclass(frozen=True, repr=False)
class Overlay:
    curves: Mapping[str, Sequence[tuple[float, float | None, float | None]]]
    """By name, readings of (epoch, loss, accuracy)."""

    def _panel(self, title: str, column: int) -> str:
        lines = [
            [(r[0], value) for r in readings if (value := r[column]) is not None]
            for readings in self.curves.values()
        ]
        if not (points := [point for line in lines for point in line]):
            return ""
        last = max(epoch for epoch, _ in points) or 1
        low = min(0, *(value for _, value in points))
        span = 1 if column == 2 else (max(value for _, value in points) - low or 1)
        marks = [f'<text x="{LEFT}" y="14" font-weight="600">{title} by epoch</text>']
        for part in (0, 0.25, 0.5, 0.75, 1):
            x, y = LEFT + WIDTH * part, TOP + HEIGHT * (1 - part)
            marks.append(
                f'<path d="M{LEFT} {y}h{WIDTH}" stroke="{INK}" opacity=".25"/>'
                f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{low + span * part:.3g}</text>'
                f'<text x="{x}" y="{TOP + HEIGHT + 16}" text-anchor="middle">'
                f"{last * part:.3g}</text>"
            )
        for index, line in enumerate(lines):
            places = [
                f"{LEFT + WIDTH * epoch / last:.1f},{TOP + HEIGHT * (1 - (v - low) / span):.1f}"
                for epoch, v in line
            ]
            marks.append(
                f'<polyline points="{" ".join(places + places[-1:])}" fill="none" '
                f'stroke="{_colour(index)}" stroke-width="2" stroke-linecap="round"/>'
            )
        return f'<g transform="translate({PANEL * (column - 1)})">{"".join(marks)}</g>'

    def svg(self) -> str:
        base = TOP + HEIGHT + 38
        legend = "".join(
            f'<text x="{LEFT}" y="{base + 16 * index}" fill="{_colour(index)}">'
            f"{html.escape(name)}</text>"
            for index, name in enumerate(self.curves)
        )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL}" '
            f'height="{base + 16 * len(self.curves)}" font-family="sans-serif" font-size="12" '
            f'fill="{INK}">{self._panel("Loss", 1)}{self._panel("Accuracy", 2)}{legend}</svg>'
        )

    _repr_svg_ = svg


def _colour(index: int) -> str:
    return CLASS_COLOURS[index % len(CLASS_COLOURS)]

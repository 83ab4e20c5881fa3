"""Charts as SVG, which a notebook shows with no plotting library."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cellcraft_kernel.numerals import decimal

INK, BLUE, ORANGE = "#808080", "#3b82f6", "#e8710a"
"""Colours that read on both a light and a dark page."""

Point = tuple[float, float]


def element(tag: str, content: str = "", **attributes: str | float) -> str:
    """One element around `content`, which is SVG. In a name, `_` stands for `-`."""
    texts = {
        name.replace("_", "-"): html.escape(value) if isinstance(value, str) else f"{value:.5g}"
        for name, value in attributes.items()
    }
    start = " ".join([tag, *(f'{name}="{text}"' for name, text in texts.items())])
    return f"<{start}>{content}</{tag}>" if content else f"<{start}/>"


def text(x: float, y: float, words: str, **attributes: str | float) -> str:
    return element("text", html.escape(words), x=x, y=y, **attributes)


def document(width: float, height: float, marks: Iterable[str], ink: str = INK) -> str:
    return element(
        "svg",
        "\n".join(marks),
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        font_family="sans-serif",
        font_size=12,
        fill=ink,
    )


@dataclass(frozen=True)
class Axes:
    """A box on the page that shows x from 0 to `last`, and y from `low` to `high`."""

    left: float
    top: float
    width: float
    height: float
    last: float
    low: float
    high: float

    def place(self, point: Point) -> Point:
        across, up = (
            point[0] / (self.last or 1),
            (point[1] - self.low) / (self.high - self.low or 1),
        )
        return self.left + self.width * across, self.top + self.height * (1 - up)

    def grid(self, ticks: Iterable[float]) -> list[str]:
        """Five levels with their figures, and the figures of these `ticks` along x."""
        marks = []
        for quarter in range(5):
            level = self.low + (self.high - self.low or 1) * quarter / 4
            x, y = self.place((0, level))
            marks.append(
                element("path", d=f"M{x:g} {y:g}h{self.width:g}", stroke=INK, opacity=0.25)
            )
            marks.append(text(x - 6, y + 4, decimal(level), text_anchor="end"))
        for tick in ticks:
            x, y = self.place((tick, self.low))
            marks.append(text(x, y + 16, decimal(tick), text_anchor="middle"))
        return marks

    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> str:
        """A line through the points. A single one shows as a dot."""
        points = [*points] * (2 if len(points) == 1 else 1)
        places = " ".join(f"{x:.1f},{y:.1f}" for x, y in map(self.place, points))
        style = {"fill": "none", "stroke": colour, "stroke_linecap": "round"}
        return element("polyline", "", points=places, stroke_width=width, **style)

    def dot(self, point: Point, colour: str) -> str:
        x, y = self.place(point)
        return element("circle", cx=x, cy=y, r=3, fill=colour)

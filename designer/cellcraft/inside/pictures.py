"""Numbers as pictures that a notebook shows, with no plotting library."""

import base64
import html
import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellcraft_kernel import svg
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Array
from cellcraft_kernel.numerals import decimal

CLASS_COLOURS = (
    "#2f7ed8", "#e8890c", "#12a076", "#cc6aa3", "#56b4e9",
    "#c9462b", "#8a6fd1", "#a39a16", "#8c6d4f", "#7f8b96",
)  # fmt: skip
SIGNED = ("#1d5fb0", "#8db9e6", "#f4f4f4", "#f2b272", "#c4500a")
"""From negative, over white for zero, to positive."""
HEAT = ("#14112e", "#5b2a86", "#c2417a", "#f48c3a", "#fdf0a0")
GREY = ("#000000", "#ffffff")
NOT_FINITE = (0, 220, 90)
MOST_TILES, LONGEST_TILE_SIDE, SHOWN_WIDTH = 64, 128, 320


def rgb(colours: Sequence[str]) -> Array:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], float)


def coloured(shares: Array, colours: Sequence[str]) -> Array:
    """Values from 0 to 1 as red, green and blue, on one more axis."""
    stops = np.linspace(0, 1, len(colours))
    pixels = np.stack([np.interp(shares, stops, channel) for channel in rgb(colours).T], -1)
    return np.where(np.isfinite(shares)[..., None], pixels, NOT_FINITE).round().astype(np.uint8)


def largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)], dtype=np.float64).max(initial=0)) or 1.0


def signed(values: Array) -> Array:
    return coloured(0.5 + values / largest(values) / 2, SIGNED)


def photo(sample: Array) -> Array:
    """A sample of C×H×W, as it looks. Values outside 0 to 1 are stretched to that range."""
    sample = np.nan_to_num(np.asarray(sample, float))
    low, high = sample.min(), sample.max()
    if low < -0.5 or high > 1.5:
        sample = (sample - low) / (high - low or 1)
    if len(sample) == 3:
        return np.asarray(sample.transpose(1, 2, 0).clip(0, 1) * 255).round().astype(np.uint8)
    return coloured(sample.mean(0), GREY)


def tiled(tiles: Array) -> Array:
    """Tiles of K×H×W×3 in rows, with transparent gaps."""
    count, height, width = tiles.shape[:3]
    across = min(count, math.ceil(math.sqrt(1.5 * count * height / width)))
    down = math.ceil(count / across)
    sheet = np.zeros((down * across, height + 1, width + 1, 4), np.uint8)
    sheet[:count, :-1, :-1, :3], sheet[:count, :-1, :-1, 3] = tiles, 255
    grid = sheet.reshape(down, across, height + 1, width + 1, 4).swapaxes(1, 2)
    return grid.reshape(down * (height + 1), -1, 4)[:-1, :-1]


def planes(values: Array) -> Array:
    """Any array as a bounded number of planes, K×H×W. A vector is wrapped into rows."""
    values = np.asarray(values, float)
    if not values.size:
        return np.zeros((1, 1, 1))
    if values.ndim < 2:
        width = min(values.size, max(16, math.ceil(2 * math.sqrt(values.size))))
        values = np.pad(values.reshape(-1), (0, -values.size % width)).reshape(-1, width)
    values = values.reshape(-1, *values.shape[-2:])[:MOST_TILES]
    down, across = (math.ceil(side / LONGEST_TILE_SIDE) for side in values.shape[1:])
    return values[:, ::down, ::across]


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """Numbers shown as an image: `array` has them, and `pixels` is H×W×3 or H×W×4 bytes."""

    array: Array
    pixels: Array
    caption: str = ""

    @classmethod
    def of(cls, array: Array, caption: str = "") -> "Picture":
        """Each plane as a tile: blue is negative, white is zero, and orange is positive."""
        return cls(array, tiled(signed(planes(array))), caption)

    def png(self, scale: int = 1) -> bytes:
        from PIL import Image

        file = io.BytesIO()
        enlarged = self.pixels.repeat(scale, 0).repeat(scale, 1)
        Image.fromarray(enlarged).save(file, "PNG", compress_level=3)
        return file.getvalue()

    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png()).decode()}"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self._repr_png_())

    def _repr_png_(self) -> bytes:
        return self.png(max(1, SHOWN_WIDTH // max(self.pixels.shape[:2])))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Picture of {self.array.shape}{self.caption and ': '}{self.caption}>"


class Gallery(list[Picture]):
    """Small pictures, which a notebook shows with their captions."""

    def _repr_html_(self) -> str:
        figures = "".join(
            '<figure style="margin:4px;max-width:170px;font-size:11px">'
            f'<img src="{picture.data_url()}" style="height:72px;image-rendering:pixelated">'
            f"<figcaption>{html.escape(picture.caption)}</figcaption></figure>"
            for picture in self
        )
        return f'<div style="display:flex;flex-wrap:wrap">{figures}</div>'


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """Counts of the values that are finite, as `numpy.histogram` gives them."""

    counts: Array
    edges: Array

    @classmethod
    def of(cls, values: Array, bins: int = 31) -> "Histogram":
        finite = np.asarray(values[np.isfinite(values)], np.float64)
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        margin = max(abs(low), 1) / 2 if high - low <= 1e-9 * abs(high) else 0
        return cls(*np.histogram(finite, bins, (low - margin, high + margin)))

    def _repr_svg_(self) -> str:
        width, heights = 300 / len(self.counts), 90 * self.counts / (self.counts.max() or 1)
        bars = [
            svg.element("rect", x=i * width, y=90 - h, width=width - 1, height=h, fill=svg.BLUE)
            for i, h in enumerate(heights)
        ]
        low, high = map(decimal, self.edges[[0, -1]])
        ends = svg.text(0, 104, low), svg.text(300, 104, high, text_anchor="end")
        return svg.document(300, 108, [*bars, *ends])

"""What the pixels of a folder's masks stand for."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft.data.labels import listed
from cellcraft.data.options import spelled
from cellcraft_kernel.data.encoding import DEEP_MODES, opened_picture
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.operators.losses import IGNORED

WHITE, GREY = 255, 0x010101
MOST_CLASSES = 200
FEWEST_BLENDS, LEAST_DISTANCE = 12, 32
"""Edges were smoothed if so many colours fill no area. The others must then differ by so much."""


class MaskCoding(NamedTuple):
    """How a mask's pixels become classes."""

    reading: str
    """As "index" into a palette, as "level" of grey, as "colour", as the "nearest" colour, or as
    "soft" black and white."""
    values: tuple[int, ...]
    """That of each class, in rising order."""
    void: int | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        if len(self.values) == 2 and self.values[0] == 0:
            return "background", "foreground"
        return tuple(self.spelled(value) if value else "background" for value in self.values)

    def spelled(self, value: int) -> str:
        return f"#{value:06x}" if self.reading in ("colour", "nearest") else str(value)

    def labels(self, image: Any, name: str) -> Array:
        if self.reading == "nearest":
            colours = [*self.values, *[self.void] * (self.void in range(2**24))]
            found = _nearest(pixel_values(image, "colour"), np.array(colours))
        else:
            found = pixel_values(image, self.reading)
        places = np.searchsorted(self.values, found).clip(max=len(self.values) - 1)
        is_void = found == self.void
        if (strange := found[(np.array(self.values)[places] != found) & ~is_void]).size:
            raise FileError(
                f"{name} has pixels of {self.spelled(int(strange[0]))}, which is no class of the "
                f"training data. That has: {listed(map(self.spelled, self.values))}."
            )
        return np.where(is_void, IGNORED, places).astype(np.int32)


def pixel_values(image: Any, reading: str) -> Array:
    """A whole number for each pixel. A colour is 0xRRGGBB, and what is transparent is black."""
    if image.mode.startswith(DEEP_MODES) or (reading == "index" and image.mode == "P"):
        return np.asarray(image).astype(np.int64)
    pixels = np.asarray(image.convert("RGBA")).astype(np.int64)
    colours = pixels[..., 0] << 16 | pixels[..., 1] << 8 | pixels[..., 2]
    if (pixels[..., 3] < WHITE).any() and not colours.any():
        colours = pixels[..., 3] * GREY  # It is drawn in its transparency alone.
    colours[pixels[..., 3] == 0] = 0
    if reading == "soft":
        return np.asarray(((colours >> 8 & WHITE) > WHITE // 2) * WHITE)
    # A colour among greys must not pass for one of them.
    is_level = (colours % GREY == 0) & (reading != "colour")
    return np.where(is_level, colours // GREY, colours)


def _channels(colours: Array) -> Array:
    return np.stack([colours >> 16, colours >> 8 & WHITE, colours & WHITE], -1)


def _nearest(found: Array, colours: Array) -> Array:
    distinct, places = np.unique(found, return_inverse=True)
    distances = np.square(_channels(distinct)[:, None] - _channels(colours)).sum(2)
    return np.asarray(colours[distances.argmin(1)][places].reshape(found.shape))


def _filling(found: Array) -> list[int]:
    """The values that fill some square of 3×3 pixels, which the blends along an edge never do."""
    is_inner = np.ones_like(found[2:, 2:], bool)
    height, width = is_inner.shape
    for down, right in np.ndindex(3, 3):
        is_inner &= found[down : down + height, right : right + width] == found[1:-1, 1:-1]
    return list(np.unique(found[1:-1, 1:-1][is_inner]).tolist())


def _unblended(counts: Counter[int], filling: set[int]) -> list[int] | None:
    """The colours that the masks were drawn in, if most of those found are blends of them."""
    blends = len(counts) - len(filling)
    is_mostly_filled = 2 * sum(counts[colour] for colour in filling) > counts.total()
    if blends < max(FEWEST_BLENDS, 2 * len(filling)) or not is_mostly_filled:
        return None
    colours = np.array(sorted(filling))
    distances = np.abs(_channels(colours)[:, None] - _channels(colours)).max(2)
    if len(colours) < 2 or (distances < LEAST_DISTANCE).sum() > len(colours):
        raise FileError(
            f"The masks have {len(counts):,} or more different values, and most lie only along "
            "edges. Save them as PNG, with one colour for each class and no smoothed edges."
        )
    return list(colours.tolist())


def survey_masks(paths: list[Path], void: int | None) -> tuple[MaskCoding, list[str]]:
    """The coding that suits these masks, and notes on it. `void` is the user's word on that."""
    counts, palette, modes = Counter[int](), set[tuple[int, int]](), set[str]()
    filling = set[int]()
    for path in paths:
        with opened_picture(path) as image:
            modes.add("I" if image.mode.startswith(DEEP_MODES) else image.mode)
            if image.mode == "F" and (np.asarray(image) % 1 != 0).any():
                raise FileError(f"{path.name} has fractions, where a mask has a class's number.")
            pixels = pixel_values(image, "colour")
            found = pixels.ravel()
            filling.update(_filling(pixels))
            values, own = np.unique(found, return_counts=True)
            counts.update(dict(zip(values[:4096].tolist(), own.tolist(), strict=False)))
            if image.mode == "P":
                indices, firsts = np.unique(np.asarray(image), return_index=True)
                palette.update(zip(indices.tolist(), found[firsts].tolist(), strict=True))
    if "I" in modes and len(modes) > 1:
        raise FileError("Some masks have 8 bits and some have more. Save them all alike.")
    reading, found_values = _reading(counts, palette, modes)
    notes = []
    if reading == "soft":
        notes.append("The masks have soft edges. Pixels over half white count as foreground.")
    elif reading != "index" and "I" not in modes and (drawn := _unblended(counts, filling)):
        reading, found_values = "nearest", drawn
        notes.append("The masks have soft edges. Each pixel there takes the nearest colour.")
    if len(found_values) > MOST_CLASSES:
        raise FileError(
            f"The masks have {len(found_values):,} or more different {reading}s, which cannot all "
            "be classes. Save them as PNG, with one colour for each class and no smoothed edges."
        )
    others = [value for value in found_values if value != WHITE]
    # 0, 128 and 255 are three classes that were spread out to be seen.
    is_apart = reading == "index" or (reading == "level" and max(others, default=0) < WHITE // 3)
    if void is None and WHITE in found_values and len(others) > 1 and is_apart:
        void = WHITE
        notes.append(f"Pixels of 255 have no class. If they do, use {spelled('void', -1)}.")
    coding = MaskCoding(reading, tuple(value for value in found_values if value != void), void)
    if len(coding.values) < 2:
        raise FileError(
            f"The masks need two classes, but have only: {listed(map(coding.spelled, others))}."
        )
    kinds = {"index": "palette indices", "colour": "colours", "nearest": "colours"}.get(
        reading, "grey levels"
    )
    shown = listed(map(coding.spelled, coding.values))
    return coding, [f"The classes are the masks' {kinds}: {shown}.", *notes]


def _reading(
    counts: Counter[int], palette: set[tuple[int, int]], modes: set[str]
) -> tuple[str, list[int]]:
    """How the masks are best read, and the values that they then have."""
    if modes == {"I"}:
        return "level", sorted(counts)
    channels = _channels(np.array(list(counts)))
    levels, weights = channels[:, 1], np.array(list(counts.values()))
    is_plain = (levels < WHITE // 8) | (levels > WHITE - WHITE // 8)
    has_blur = len(np.unique(levels[levels > 2 * WHITE // 3])) > 3
    is_nearly_grey = np.ptp(channels, axis=1).max() < WHITE // 8
    if is_nearly_grey and has_blur and weights[is_plain].sum() > 0.75 * weights.sum():
        return "soft", [0, WHITE]
    # An optimizer gives each file a palette of its own, and then only the colours agree.
    indices = sorted({index for index, _ in palette})
    if modes == {"P"} and len(indices) == len(palette) and len(counts) in (1, len(indices)):
        return "index", indices
    if all(colour % GREY == 0 for colour in counts):
        return "level", sorted(colour // GREY for colour in counts)
    return "colour", sorted(counts)

"""What a folder's pictures are like, and what reading them will change."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft_kernel.data.encoding import DEEP_MODES, FitDeepPicture, FitPicture, opened_picture
from cellcraft_kernel.errors import FileError

ORIENTATION, SIDEWAYS = 0x0112, (5, 6, 7, 8)
"""The EXIF tag, and its values for a photo that is stored with width and height swapped."""


def upright_size(image: Any) -> tuple[int, int]:
    """Its height and its width."""
    is_sideways = "exif" in image.info and image.getexif().get(ORIENTATION) in SIDEWAYS
    return (image.width, image.height) if is_sideways else (image.height, image.width)


class Survey:
    """It reads the pictures' headers, and the pixels of those with more than 8 bits."""

    def __init__(self, paths: list[Path]) -> None:
        self.sizes: Counter[tuple[int, int]] = Counter()
        """How often each upright (height, width) occurs."""
        self._counts: Counter[str] = Counter()
        self._low, self._high = math.inf, -math.inf
        for path in paths:
            with opened_picture(path) as image:
                is_finite = self._add(image)
            if not is_finite:
                raise FileError(f"{path} has pixels that are NaN or infinite. Give them a value.")

    def _add(self, image: Any) -> bool:
        is_deep = image.mode.startswith(DEEP_MODES)
        self.sizes[upright_size(image)] += 1
        self._counts.update(
            deep=is_deep,
            floats=image.mode == "F",
            colour=not is_deep and image.mode not in ("1", "L", "LA"),
            narrowed=not is_deep and any(";16" in str(tile.args) for tile in image.tile[:1]),
            frames=image.format != "MPO" and getattr(image, "is_animated", False),
        )
        if is_deep:
            levels = np.asarray(image)
            self._low = min(self._low, float(levels.min()))
            self._high = max(self._high, float(levels.max()))
        return not is_deep or bool(np.isfinite(levels).all())

    def step(self, height: int, width: int) -> FitPicture:
        """The step that reads them at this size, with the range that their levels fill."""
        shape, low, high = (
            (3 if self._counts["colour"] else 1, height, width),
            self._low,
            self._high,
        )
        if not self._counts["deep"]:
            return FitPicture(*shape)
        are_whole = not self._counts["floats"]
        is_wide = high - low >= 2**15 or self._counts["deep"] < self.sizes.total()
        if are_whole and low >= 0 and 2**15 <= high < 2**16 and is_wide:
            return FitPicture(*shape)
        if 0 <= low <= high / 2 or low == high > 0:
            usual = 2.0 ** int(high).bit_length() - 1 if are_whole else 1.0
            low, high = 0.0, usual if usual / 2 <= high <= usual else high
        return FitDeepPicture(*shape, low, high if high > low else low + 1)

    def notes(self, step: FitPicture) -> list[str]:
        counts, size = self._counts, (step.height, step.width)
        held = f"with levels from {self._low:g} to {self._high:g}"
        if isinstance(step, FitDeepPicture):
            deep = f"{held} were scaled so that {step.black:g} is black and {step.white:g} white"
        else:
            deep = f"{held} were reduced to 8 bits, in which whole numbers are divided by 256"
        changes = {
            "were scaled and cropped to {}×{}".format(*size): self.sizes.total() - self.sizes[size],
            deep: counts["deep"],
            "have 16-bit channels, of which only the upper 8 bits were read": counts["narrowed"],
            "have several frames, of which only the first was read": counts["frames"],
            "were made grey, like the training data": counts["colour"] * (step.channels == 1),
        }
        return [f"{count:,} picture(s) {change}." for change, count in changes.items() if count]

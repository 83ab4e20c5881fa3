"""Files of pictures as a Dataset's inputs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellcraft.data.mask_values import MaskCoding
from cellcraft.data.memory import settled
from cellcraft_kernel.data.columns import Column, Streamed
from cellcraft_kernel.data.encoding import FitPicture
from cellcraft_kernel.graph import Array

SUFFIXES = {
    ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm",
    ".pbm", ".avif",
}  # fmt: skip
LARGEST_KEPT_SIDE = 128


class PictureOptions(NamedTuple):
    """The arguments of `cc.data.load` that concern pictures, and what `like` adds to them."""

    size: tuple[int, int] | None
    void: int | None
    fit: FitPicture | None
    coding: MaskCoding | None


def picture_column(paths: list[Path], fit: FitPicture, stream: bool | None) -> Column:
    def read(rows: Array) -> Array:
        batch = np.empty((len(rows), fit.channels, fit.height, fit.width), np.float32)
        for place, row in enumerate(rows):
            batch[place] = fit(paths[row])
        return batch

    return settled(Streamed(len(paths), read), stream)

"""A folder of pictures, with a subfolder for each class."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from cellcraft.data.labels import natural_order
from cellcraft.data.memory import settled
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding, FitPicture, opened_picture
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array

SUFFIXES = {
    ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm",
    ".pbm", ".avif",
}  # fmt: skip
LARGEST_KEPT_SIDE = 128
COMMON_SIDE = 64
GREY_MODES = ("1", "L", "LA", "I", "I;16", "F")
ORIENTATION, SIDEWAYS = 0x0112, (5, 6, 7, 8)
"""The EXIF tag, and its values for a photo that is stored with width and height swapped."""


def read_folder(
    folder: Path, size: tuple[int, int] | None, stream: bool | None, fit: FitPicture | None
) -> Dataset:
    pictures, strays = find_pictures(folder)
    if len(pictures) < 2:
        raise FileError(
            f"{folder.name} needs a subfolder of pictures for each of at least two classes, but "
            f"has {len(pictures)}. It holds: {', '.join([*pictures, *strays][:8]) or 'nothing'}."
        )
    if {"train", "test", "val", "valid", "validation"} >= {name.lower() for name in pictures}:
        raise FileError(
            f"{folder.name} holds {' and '.join(pictures)}, which are parts of the data and not "
            "classes. Load each of those folders by itself, the second with like=train."
        )
    paths = [path for own in pictures.values() for path in own]
    sizes, is_grey = _survey(paths)
    usual = sizes.most_common(1)[0][0]
    height, width = size or (usual if max(usual) <= LARGEST_KEPT_SIDE else (COMMON_SIDE,) * 2)
    fit = fit or FitPicture(1 if is_grey else 3, height, width)
    height, width = fit.height, fit.width

    def read(rows: Array) -> Array:
        batch = np.empty((len(rows), fit.channels, height, width), np.float32)
        for place, row in enumerate(rows):
            batch[place] = fit(paths[row])
        return batch

    counts = [len(own) for own in pictures.values()]
    labels = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    dataset = Dataset(settled(Streamed(len(paths), read), stream), labels)
    dataset.encoding = Encoding((fit,), tuple(pictures))
    if resized := len(paths) - sizes[height, width]:
        dataset.notes += (f"{resized:,} picture(s) were scaled and cropped to {height}×{width}.",)
    if strays:
        shown = ", ".join(strays[:3]) + ", …" * (len(strays) > 3)
        dataset.notes += (f"Left out {len(strays):,} that are no picture of a class: {shown}.",)
    return dataset


def _is_shown(name: str) -> bool:
    """Hidden files, and what macOS and Jupyter leave behind, are passed over in silence."""
    return not name.startswith(".") and name != "__MACOSX"


def find_pictures(folder: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """The pictures under each subfolder, and the names of all else."""

    def refuse(error: OSError) -> None:
        raise FileError(f"Cannot read {error.filename}: {error.strerror}.")

    pictures, strays = {}, []
    _, folders, files = next(os.walk(folder, onerror=refuse))
    for name in natural_order(filter(_is_shown, folders)):
        found = []
        for place, inner, names in os.walk(folder / name, onerror=refuse):
            inner[:] = natural_order(filter(_is_shown, inner))
            found += [Path(place, each) for each in natural_order(filter(_is_shown, names))]
        if own := [path for path in found if path.suffix.lower() in SUFFIXES]:
            pictures[name] = own
            strays += [
                str(p.relative_to(folder)) for p in found if p.suffix.lower() not in SUFFIXES
            ]
        else:
            strays.append(f"{name}/")
    return pictures, strays + natural_order(filter(_is_shown, files))


def _survey(paths: list[Path]) -> tuple[Counter[tuple[int, int]], bool]:
    """How often each upright (height, width) occurs, and whether all are grey. It reads headers."""
    sizes: Counter[tuple[int, int]] = Counter()
    is_grey = True
    for path in paths:
        with opened_picture(path) as image:
            is_sideways = "exif" in image.info and image.getexif().get(ORIENTATION) in SIDEWAYS
            sizes[image.size if is_sideways else image.size[::-1]] += 1
            is_grey &= image.mode in GREY_MODES
    return sizes, is_grey

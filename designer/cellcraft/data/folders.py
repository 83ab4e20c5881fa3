"""A folder of pictures, with a subfolder for each class."""

import os
import re
from pathlib import Path

import numpy as np

from cellcraft.data.labels import listed, natural_order
from cellcraft.data.memory import settled
from cellcraft.data.options import can_take_like
from cellcraft.data.survey import Survey
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding, FitPicture
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array

SUFFIXES = {
    ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm",
    ".pbm", ".avif",
}  # fmt: skip
LARGEST_KEPT_SIDE = 128
COMMON_SIDE = 64
_TRAINING = re.compile(r"(?i)(?<![a-z])train(ing)?(set|data)?(?![a-z])")
_HELD_OUT = re.compile(
    r"(?i)(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval(uation)?|pred|holdout)(set|data)?(?![a-z])"
)
_PICTURES = re.compile(r"(?i)(.*[-_ ]|jpeg|png)?(images?|imgs?)")
_MASKS = re.compile(
    r"(?i)(.*[-_ ]|ped)?(masks?|labels?|annotations?|segmentation.*|gt|ground.?truth)"
)


def read_folder(
    folder: Path, size: tuple[int, int] | None, stream: bool | None, fit: FitPicture | None
) -> Dataset:
    pictures, strays = find_pictures(folder)
    _require_classes(folder, pictures, strays)
    paths = [path for own in pictures.values() for path in own]
    survey = Survey(paths)
    usual = survey.sizes.most_common(1)[0][0]
    height, width = size or (usual if max(usual) <= LARGEST_KEPT_SIDE else (COMMON_SIDE,) * 2)
    fit = fit or survey.step(height, width)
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
    notes = survey.notes(fit)
    if inner := {p.parent.relative_to(folder) for p in paths if p.parent.parent != folder}:
        shown = listed(sorted(path.as_posix() for path in inner), 3)
        notes.append(f"The top folders are the classes, also of the pictures in {shown}.")
    if hidden := _count_pictures(folder) - len(paths) - sum(map(_is_picture, strays)):
        notes.append(f"Left out {hidden:,} hidden picture(s).")
    if strays:
        notes.append(
            f"Left out {len(strays):,} that are no picture of a class: {listed(strays, 3)}."
        )
    dataset.notes = tuple(notes)
    return dataset


def _require_classes(folder: Path, pictures: dict[str, list[Path]], strays: list[str]) -> None:
    """Refuse a folder whose subfolders are something other than classes."""
    masks = [name for name in pictures if _MASKS.fullmatch(name)]
    if masks and (images := [name for name in pictures if _PICTURES.fullmatch(name)]):
        raise FileError(
            f"{folder.name} holds {images[0]} and {masks[0]}, which are pictures with their masks "
            "and not classes. Masks cannot be read from a folder. Give both as arrays, in a "
            "cc.data.Dataset."
        )
    parts = [name for name in pictures if _TRAINING.search(name) or _HELD_OUT.search(name)]
    # A train is also a vehicle, but then its folder lies among others and has none inside.
    nested = [name for name in parts if pictures[name][-1].parent != folder / name]
    if len(parts) > 1 and (len(parts) == len(pictures) or len(nested) > 1):
        advice = "Load each of those folders by itself, the second with like=train"
        raise FileError(
            f"{folder.name} holds {' and '.join(parts)}, which are parts of the data and not "
            f"classes. {advice if can_take_like() else 'Choose one of those folders'}."
        )
    if not pictures and sum(name.lower().endswith(".txt") for name in strays) > len(strays) / 2:
        raise FileError(f"{folder.name} holds texts, and only pictures can be read from a folder.")
    if len(pictures) < 2:
        raise FileError(
            f"{folder.name} needs a subfolder of pictures for each of at least two classes, but "
            f"has {len(pictures)}. It holds: {listed([*pictures, *strays], 8) or 'nothing'}."
        )


def _is_picture(name: str) -> bool:
    """Whether it is named as one. macOS keeps a file's attributes in ._ and its name."""
    return Path(name).suffix.lower() in SUFFIXES and not name.startswith("._")


def _count_pictures(folder: Path) -> int:
    """All that lie under it, hidden or not. Links are followed only where they are classes."""
    _, folders, files = next(os.walk(folder))
    inner = (name for top in folders for _, _, names in os.walk(folder / top) for name in names)
    return sum(map(_is_picture, [*files, *inner]))


def _is_shown(name: str) -> bool:
    """Hidden files, and what macOS and Jupyter leave behind, are no data."""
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
            links = [path for each in inner if (path := Path(place, each)).is_symlink()]
            strays += [f"{link.relative_to(folder)}/ (a link)" for link in links]
        if own := [path for path in found if _is_picture(path.name)]:
            pictures[name] = own
        strays += [str(p.relative_to(folder)) for p in found if not _is_picture(p.name)]
        strays += [] if found else [f"{name}/"]
    return pictures, strays + natural_order(filter(_is_shown, files))

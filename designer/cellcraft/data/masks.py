"""Pictures with a folder of masks, which give each pixel a class."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.data.files import files_under, is_shown, refuse_folder
from cellcraft.data.labels import listed
from cellcraft.data.mask_values import MaskCoding, survey_masks
from cellcraft.data.memory import settled
from cellcraft.data.pictures import LARGEST_KEPT_SIDE, SUFFIXES, PictureOptions, picture_column
from cellcraft.data.survey import Survey, upright_size
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding, FitPicture, opened_picture
from cellcraft_kernel.errors import FileError, InvalidTypeError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.operators.losses import IGNORED

_PICTURES = re.compile(r"(?i)(.*[-_ ]|jpeg|png)?(images?|imgs?)")
_MASKS = re.compile(
    r"(?i)(.*[-_ ]|ped)?(masks?|labels?|annotations?|segmentation.*|gt|ground.?truth|trimaps?)"
)
_MASK_WORDS = frozenset(("mask", "masks", "label", "labels", "gt", "seg", "segmentation", "anno"))
_PICTURE_WORDS = frozenset(("image", "img"))
SIDE_MULTIPLE = 16
"""Networks for masks halve the sides a few times."""

Key = tuple[str, ...]


def paired_folders(folder: Path) -> tuple[Path, Path] | None:
    """The subfolders of pictures and of masks, if it has two that are named so."""
    names = sorted(filter(is_shown, next(os.walk(folder, onerror=refuse_folder))[1]))
    pictures, masks = ([n for n in names if kind.fullmatch(n)] for kind in (_PICTURES, _MASKS))
    if not (pictures and masks):
        return None
    if pictures[1:] or masks[1:]:
        raise FileError(
            f"{folder.name} holds several sets of pictures or masks: {listed(pictures + masks)}. "
            "Choose a folder of pictures, and name the folder of its masks."
        )
    return folder / pictures[0], folder / masks[0]


def masks_folder(folder: Path, label: Any) -> Path:
    """It is sought in the pictures' folder, beside that, and in the working folder."""
    if not isinstance(label, str | os.PathLike):
        raise InvalidTypeError(f"A folder's label is its folder of masks, not {label!r:.60}.")
    given = Path(os.path.expanduser(label))  # noqa: PTH111  (never raises, whatever the name)
    places = (folder / given, folder.resolve().parent / given, given)
    if (masks := next(filter(os.path.isdir, places), None)) is None:
        raise FileError(
            f"There is no folder of masks {os.fspath(label)!r:.200} in or beside {folder.name}. "
            "For a subfolder of each class, name no masks."
        )
    return masks


def named_folders(folder: Path, label: Any) -> tuple[Path, Path]:
    """The folders of pictures and of masks. `folder` may be the one that holds both."""
    masks = masks_folder(folder, label)
    inner = [path for path in folder.iterdir() if _PICTURES.fullmatch(path.name) and path.is_dir()]
    return inner[0] if masks.parent == folder and len(inner) == 1 else folder, masks


def read_masks(folder: Path, masks: Path, options: PictureOptions, stream: bool | None) -> Dataset:
    pairs, notes = _pairs(folder, masks)
    paths, mask_paths = [own for own, _ in pairs], [mask for _, mask in pairs]
    for path, mask in pairs:
        _require_same_shape(path, mask)
    survey = Survey(paths)
    fit = options.fit or survey.step(*(options.size or _size(survey)))
    coding, remarks = (
        (options.coding, []) if options.coding else survey_masks(mask_paths, options.void)
    )

    def read(rows: Array) -> Array:
        labels = np.empty((len(rows), fit.height, fit.width), np.int32)
        for place, row in enumerate(rows):
            labels[place] = _fitted_labels(mask_paths[row], coding, fit)
        return labels

    inputs = picture_column(paths, fit, stream)
    dataset = Dataset(inputs, settled(Streamed(len(paths), read), isinstance(inputs, Streamed)))
    dataset.encoding = Encoding((fit,), coding.classes, task="segment", label=masks.resolve().name)
    dataset.notes = (*notes, *survey.notes(fit), *remarks)
    dataset.read_with = {"coding": coding, "label": masks.resolve().name}
    return dataset


def _size(survey: Survey) -> tuple[int, int]:
    """The usual size. A large one shrinks but keeps its shape, so that little is cropped."""
    usual = survey.sizes.most_common(1)[0][0]
    if max(usual) <= LARGEST_KEPT_SIDE:
        return usual
    scale = LARGEST_KEPT_SIDE / max(usual) / SIDE_MULTIPLE
    height, width = (SIDE_MULTIPLE * max(round(side * scale), 1) for side in usual)
    return height, width


def _fitted_labels(path: Path, coding: MaskCoding, fit: FitPicture) -> Array:
    from PIL import Image, ImageOps

    with opened_picture(path) as image:
        labels = coding.labels(ImageOps.exif_transpose(image), path.name)
    # Where a crop reaches past the picture, Pillow gives 0, which here becomes no class.
    resized = fit.resized(Image.fromarray(labels - IGNORED), blends=False)
    return np.asarray(np.asarray(resized) + IGNORED)


def _require_same_shape(picture: Path, mask: Path) -> None:
    sizes = []
    for path in (picture, mask):
        with opened_picture(path) as image:
            sizes.append(upright_size(image))
    (height, width), (down, across) = sizes
    if abs(height * across / (width * down) - 1) > 0.02:
        raise FileError(
            f"{picture.name} is {height}×{width} when upright, but its mask {mask.name} is "
            f"{down}×{across}. Give both the same shape."
        )


def _words(path: Path) -> Key:
    return tuple(re.findall(r"\d+|[^\W\d_]+", path.stem.casefold()))


def _as_named(paths: list[Path]) -> list[Key]:
    return [(path.stem,) for path in paths]


def _without_usual_words(paths: list[Path]) -> list[Key]:
    usual = _MASK_WORDS | _PICTURE_WORDS
    return [tuple(word for word in _words(path) if word not in usual) for path in paths]


def _without_shared_ends(paths: list[Path]) -> list[Key]:
    """Such as 21 of both 21_training.tif and 21_manual1.gif."""
    keys = list(map(_words, paths))
    for end, rest in ((-1, slice(-1)), (0, slice(1, None))):
        while all(len(key) > 1 and key[end] == keys[0][end] for key in keys):
            keys = [key[rest] for key in keys]
    return keys


def _pairs(folder: Path, masks: Path) -> tuple[list[tuple[Path, Path]], list[str]]:
    """Each picture with its mask, by the rule for names that pairs the most."""
    folder, masks = folder.resolve(), masks.resolve()
    (pictures, strays), (drawn, others) = (files_under(each, SUFFIXES) for each in (folder, masks))
    if folder == masks:
        drawn, others = [path for path in drawn if _MASK_WORDS.intersection(_words(path))], []
    if masks.is_relative_to(folder):
        pictures = list(itertools.filterfalse(set(drawn).__contains__, pictures))
    for place, found in ((folder, pictures), (masks, drawn)):
        if not found:
            kind = "pictures" if found is pictures else "masks that are pictures, such as PNG"
            raise FileError(f"{place.name} has no {kind}.")

    def paired(rule: Callable[[list[Path]], list[Key]], by_folder: bool) -> list[tuple[Path, Path]]:
        sides = []
        for top, paths in ((folder, pictures), (masks, drawn)):
            places = [path.parent.relative_to(top).parts * by_folder for path in paths]
            keys = list(zip(places, rule(paths), strict=True))
            counts = Counter(keys)
            sides.append({k: path for k, path in zip(keys, paths, strict=True) if counts[k] == 1})
        return [(path, sides[1][key]) for key, path in sides[0].items() if key in sides[1]]

    rules = (_as_named, _without_usual_words, _without_shared_ends)
    pairs = max((paired(rule, by_folder) for rule in rules for by_folder in (True, False)), key=len)
    if not pairs:
        raise FileError(
            f"No picture of {folder.name}, such as {pictures[0].name}, has one mask of its name in "
            f"{masks.name}, which has {listed((path.name for path in drawn), 3)}."
        )
    picture, mask = (path.name for path in pairs[0])
    notes = [f"The masks are in {masks.name}: the picture {picture} has the mask {mask}."]
    used = {path for pair in pairs for path in pair}
    for lack, names in (
        ("picture(s) without one mask", [path.name for path in pictures if path not in used]),
        ("mask(s) without one picture", [path.name for path in drawn if path not in used]),
        ("file(s) that are no picture", [*strays, *others]),
    ):
        notes += [f"Left out {len(names):,} {lack}: {listed(names, 3)}."] * bool(names)
    return pairs, notes

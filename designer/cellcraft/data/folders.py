"""A folder of pictures or of texts, with a subfolder for each class."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cellcraft.data.files import TEXT_SUFFIXES, RunningTextError, is_shown, refuse_folder
from cellcraft.data.labels import listed, natural_order
from cellcraft.data.options import can_take_like
from cellcraft.data.pictures import LARGEST_KEPT_SIDE, SUFFIXES, PictureOptions, picture_column
from cellcraft.data.survey import Survey
from cellcraft.data.texts import TextOptions, read_text_files, text_dataset
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array

COMMON_SIDE = 64
_TRAINING = re.compile(r"(?i)(?<![a-z])train(ing)?(set|data)?(?![a-z])")
_HELD_OUT = re.compile(
    r"(?i)(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval(uation)?|pred|holdout)(set|data)?(?![a-z])"
)


def read_folder(
    folder: Path, options: PictureOptions, tokens: TextOptions, encoding: str, stream: bool | None
) -> Dataset:
    """Read a folder as pictures or as texts, whichever it has more of."""
    pictures, strays = find_pictures(folder)
    count = sum(map(len, pictures.values()))
    if sum(map(_is_text, strays)) > count:
        texts, others = _find(folder, _is_text)
        if not texts and not pictures and any(name.endswith(TEXT_SUFFIXES) for name in others):
            raise RunningTextError(
                f"{folder.name} holds texts, but no subfolder for each class. As running text, "
                "read it with cc.data.text."
            )
        if sum(map(len, texts.values())) > count:
            _require_classes(folder, texts, others, "texts")
            paths, labels, notes = _samples(folder, texts, others, "text")
            meaning = Encoding(classes=tuple(texts))
            dataset = text_dataset(
                read_text_files(paths, encoding), labels, meaning, tokens, stream
            )
            return dataset.with_fields(
                notes=(*notes, *dataset.notes), read_with={"encoding": encoding}
            )
    _require_classes(folder, pictures, strays, "pictures")
    paths, labels, notes = _samples(folder, pictures, strays, "picture")
    survey = Survey(paths)
    usual = survey.sizes.most_common(1)[0][0]
    size = options.size or (usual if max(usual) <= LARGEST_KEPT_SIDE else (COMMON_SIDE,) * 2)
    fit = options.fit or survey.step(*size)
    dataset = Dataset(picture_column(paths, fit, stream), labels)
    dataset.encoding = Encoding((fit,), tuple(pictures))
    if hidden := _count_pictures(folder) - len(paths) - sum(map(_is_picture, strays)):
        notes.insert(len(notes) - bool(strays), f"Left out {hidden:,} hidden picture(s).")
    dataset.notes = (*survey.notes(fit), *notes)
    return dataset


def _samples(
    folder: Path, classes: dict[str, list[Path]], strays: list[str], noun: str
) -> tuple[list[Path], Array, list[str]]:
    """All files, their labels, and notes on them."""
    paths, notes = [path for own in classes.values() for path in own], []
    labels = np.repeat(np.arange(len(classes), dtype=np.int32), list(map(len, classes.values())))
    if inner := {p.parent.relative_to(folder) for p in paths if p.parent.parent != folder}:
        shown = listed(sorted(path.as_posix() for path in inner), 3)
        notes.append(f"The top folders are the classes, also of the {noun}s in {shown}.")
    if strays:
        notes.append(
            f"Left out {len(strays):,} that are no {noun} of a class: {listed(strays, 3)}."
        )
    return paths, labels, notes


def _require_classes(
    folder: Path, classes: dict[str, list[Path]], strays: list[str], noun: str
) -> None:
    """Refuse a folder whose subfolders are something other than classes."""
    parts = [name for name in classes if _TRAINING.search(name) or _HELD_OUT.search(name)]
    # A train is also a vehicle, but then its folder lies among others and has none inside.
    nested = [name for name in parts if classes[name][-1].parent != folder / name]
    if len(parts) > 1 and (len(parts) == len(classes) or len(nested) > 1):
        advice = "Load each of those folders by itself, the second with like=train"
        raise FileError(
            f"{folder.name} holds {' and '.join(parts)}, which are parts of the data and not "
            f"classes. {advice if can_take_like() else 'Choose one of those folders'}."
        )
    if len(classes) < 2:
        raise FileError(
            f"{folder.name} needs a subfolder of {noun} for each of at least two classes, but "
            f"has {len(classes)}. It holds: {listed([*classes, *strays], 8) or 'nothing'}."
            + " If the pictures have masks, name their folder."
            * any(map(_is_picture, strays))
        )


def _is_picture(name: str) -> bool:
    """Whether it is named as one. macOS keeps a file's attributes in ._ and its name."""
    return Path(name).suffix.lower() in SUFFIXES and not name.startswith("._")


def _is_text(name: str) -> bool:
    """Collections of messages often number their files, and give them no suffix."""
    return Path(name).suffix.lower() in (*TEXT_SUFFIXES, "") and not name.endswith(("/", ")"))


def _count_pictures(folder: Path) -> int:
    """All that lie under it, hidden or not. Links are followed only where they are classes."""
    _, folders, files = next(os.walk(folder))
    inner = (name for top in folders for _, _, names in os.walk(folder / top) for name in names)
    return sum(map(_is_picture, [*files, *inner]))


def find_pictures(folder: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """The pictures under each subfolder, and the names of all else."""
    return _find(folder, _is_picture)


def _find(
    folder: Path, is_sample: Callable[[str], bool]
) -> tuple[dict[str, list[Path]], list[str]]:
    classes, strays = {}, []
    _, folders, files = next(os.walk(folder, onerror=refuse_folder))
    for name in natural_order(filter(is_shown, folders)):
        found = []
        for place, inner, names in os.walk(folder / name, onerror=refuse_folder):
            inner[:] = natural_order(filter(is_shown, inner))
            found += [Path(place, each) for each in natural_order(filter(is_shown, names))]
            links = [path for each in inner if (path := Path(place, each)).is_symlink()]
            strays += [f"{link.relative_to(folder)}/ (a link)" for link in links]
        if own := [path for path in found if is_sample(path.name)]:
            classes[name] = own
        strays += [str(p.relative_to(folder)) for p in found if not is_sample(p.name)]
        strays += [] if found else [f"{name}/"]
    return classes, strays + natural_order(filter(is_shown, files))

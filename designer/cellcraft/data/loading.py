"""One door for every source of data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, one_or, optional
from cellcraft.data import arrays
from cellcraft.data.aligning import aligned, with_trained_features, with_trained_inputs
from cellcraft.data.files import TEXT_SUFFIXES, RunningTextError, existing
from cellcraft.data.folders import read_folder
from cellcraft.data.labels import encode_labels, notes_on_labels
from cellcraft.data.masks import named_folders, paired_folders, read_masks
from cellcraft.data.options import REFUSE, UTF_8, TableOptions
from cellcraft.data.pictures import PictureOptions
from cellcraft.data.records import is_frame, sheet_of_frame
from cellcraft.data.table_files import TABLE_SUFFIXES, check_sheet, opened_table
from cellcraft.data.tables import read_table
from cellcraft.data.texts import MOST_WORDS, TextOptions, objects, text_dataset
from cellcraft.design.view import DesignView
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding, FitPicture
from cellcraft_kernel.data.series import Window
from cellcraft_kernel.data.tokenizers import LONGEST, Tokenizer
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array

_KINDS = {
    "size": optional(one_or(2, Integer(1, 4096))),
    "stream": Choice(None, False, True),
    "context": optional(Integer(1, LONGEST)),
    "vocabulary": Integer(3),
    "void": optional(Integer(-1)),
}


@converts_data
def load(
    path: Any,
    label: Any = None,
    *,
    task: str | None = None,
    categories: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: str = REFUSE,
    decimal: str | None = None,
    encoding: str = UTF_8,
    size: int | tuple[int, int] | None = None,
    stream: bool | None = None,
    like: Dataset | DesignView | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    text: Sequence[str] = (),
    tokens: str | Tokenizer | None = None,
    context: int | None = None,
    vocabulary: int = MOST_WORDS,
    void: int | None = None,
) -> Dataset:
    """Read a table, an array file, a folder of pictures or texts, a DataFrame, array or pipeline.

    `label` names a table's column, an NPZ's array, or the folder of the pictures' masks. For a bare
    array or a list of texts it is the labels. Test data that lies apart takes the options,
    features, classes and scale of `like`, the training data. With a design as `like`, samples are
    read and scaled as it expects, and keep their own classes. docs/data.md describes each source
    and its options.
    """
    size, stream = _checked("size", size), _checked("stream", stream)
    if not isinstance(like, Dataset | DesignView | None):
        raise InvalidTypeError(f"`like` must be a Dataset or a Design, not {like!r:.60}.")
    if not isinstance(tokens, str | Tokenizer | None):
        raise InvalidTypeError(
            f'`tokens` is "characters", "words" or a model\'s name, not {tokens!r:.60}.'
        )
    if isinstance(path, tuple) and len(path) == 2 and label is None:
        path, label = path
    options = TableOptions.checked(
        "data.load", label=label, task=task, categories=categories, ignore=ignore, missing=missing,
        decimal=decimal, encoding=encoding, header=header, sheet=sheet, day_first=day_first,
        text=text,
    )  # fmt: skip
    trained = Encoding() if like is None else like.encoding
    first = next(iter(trained.steps), None)
    earlier: Mapping[str, Any] = getattr(like, "read_with", {"label": trained.label or None})
    if isinstance(first, Window):
        raise InvalidValueError(
            "That is a series. Read more of it with cc.data.series(…, like=train)."
        )
    if like is not None:
        options = options.like(earlier, first)
    width = None
    if isinstance(like, Dataset):
        options = replace(options, task="classification" if like.classes else "regression")
        width = like.columns[0].shape[1] if like.tokenizer else None
    sides = (size, size) if isinstance(size, int) else size and (size[0], size[1])
    fit = first if isinstance(first, FitPicture) else None
    pictures = PictureOptions(sides, _checked("void", void), fit, earlier.get("coding"))
    limits = _checked("context", context), _checked("vocabulary", vocabulary)
    named, given = (None, tokens) if isinstance(tokens, Tokenizer) else (tokens, None)
    texts = TextOptions(named, *limits, trained.tokenizer or given, width)
    dataset = _read(path, options, pictures, texts, stream)
    if isinstance(like, DesignView):
        return with_trained_inputs(dataset, like.encoding)
    if like is not None and isinstance(path, Dataset):
        dataset = with_trained_features(dataset, like.encoding)
    return dataset if like is None else aligned(dataset, like)


def _checked(name: str, value: Any) -> Any:
    return Attribute(_KINDS[name], "", name=name).parse(value, "data.load")


def _read(
    path: Any,
    options: TableOptions,
    pictures: PictureOptions,
    texts: TextOptions,
    stream: bool | None,
) -> Dataset:
    label, task = options.label, options.task
    if isinstance(path, Dataset):
        return path
    if not isinstance(path, str | os.PathLike):
        if is_frame(path):
            return read_table(sheet_of_frame(path, label), options, texts, stream)
        if _are_texts(path):
            return _from_texts(list(path), label, task, texts, stream)
        return arrays.from_arrays(path, _labels(label), task, stream)

    file = existing(path)
    suffix = file.suffix.lower()
    check_sheet(file, options)
    if file.is_dir():
        if folders := paired_folders(file) if label is None else named_folders(file, label):
            dataset = read_masks(*folders, pictures, stream)
        else:
            dataset = read_folder(file, pictures, texts, options.encoding, stream)
    elif suffix in TABLE_SUFFIXES:
        with opened_table(file, options) as sheet:
            dataset = read_table(sheet, options, texts, stream)
    elif suffix in TEXT_SUFFIXES:
        raise RunningTextError(f"{file.name} is running text. Read it with cc.data.text.")
    elif suffix == ".npz":
        inputs, labels, rest = arrays.read_npz(file, label)
        dataset = arrays.from_arrays(inputs, labels, task, stream)
        dataset.notes += (f"Left out the arrays {', '.join(rest)}.",) if rest else ()
    else:
        inputs = _read_array(file)
        label = arrays.labels_beside(file) if label is None and arrays.is_idx(file) else label
        dataset = arrays.from_arrays(inputs, _labels(label), task, stream)
    dataset.name = file.resolve().name
    return dataset


def _are_texts(samples: Any) -> bool:
    is_listed = isinstance(samples, list | tuple) or len(getattr(samples, "shape", ())) == 1
    return is_listed and len(samples) > 0 and all(isinstance(each, str) for each in samples)


def _from_texts(
    texts: list[str], label: Any, task: str | None, options: TextOptions, stream: bool | None
) -> Dataset:
    if label is None:
        return text_dataset(objects(texts), None, Encoding(), options, stream)
    if (given := np.asarray(label)).shape[:1] != (len(texts),):
        raise ShapeError(f"There are {len(texts):,} texts. Give a list with a label for each.")
    labels, classes = encode_labels(given, task)
    dataset = text_dataset(objects(texts), labels, Encoding(classes=classes), options, stream)
    dataset.notes += tuple(notes_on_labels(given, classes, task))
    return dataset


def _read_array(file: Path) -> Array:
    if file.suffix.lower() == ".npy":
        return arrays.read_npy(file)
    if arrays.is_idx(file):
        return arrays.read_idx(file)
    raise FileError(
        f"{file.name} is not of a kind that holds data: CSV, TSV, a workbook, Parquet, JSON Lines "
        "(.jsonl), NPZ, NPY, IDX, or a folder."
    )


def _labels(label: Any) -> Any:
    return _read_array(Path(label)) if isinstance(label, str | os.PathLike) else label

"""One door for every source of data."""

import os
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, one_or, optional
from cellcraft.data import arrays
from cellcraft.data.aligning import aligned, with_trained_inputs
from cellcraft.data.folders import read_folder
from cellcraft.data.sheets import sheet_of_file, sheet_of_frame, with_labels
from cellcraft.data.tables import TableOptions, read_table
from cellcraft.design.view import DesignView
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import EncodeRow, FitPicture
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data")
_KINDS = {
    "task": Choice(None, "classification", "regression"),
    "missing": Choice("error", "drop"),
    "decimal": Choice(None, ".", ","),
    "size": optional(one_or(2, Integer(1, 4096))),
    "stream": Choice(None, False, True),
}


@converts_data
def load(
    path: Any,
    label: Any = None,
    *,
    task: str | None = None,
    categories: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: str = "error",
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    size: int | tuple[int, int] | None = None,
    stream: bool | None = None,
    like: Dataset | DesignView | None = None,
) -> Dataset:
    """Read a table, an NPZ, NPY or IDX file, a folder of pictures, a DataFrame, array or pipeline.

    `label` names a table's column or an NPZ's array. For a bare array it is the labels, or their
    file. Test data that lies apart takes the features, classes and scale of `like`, the training
    data. With a design as `like`, samples are read and scaled as it expects, and keep their own
    classes. docs/data.md describes each source and its options.
    """
    given = {"task": task, "missing": missing, "decimal": decimal, "size": size, "stream": stream}
    for name, value in given.items():
        Attribute(_KINDS[name], "", name=name).parse(value, "data.load")
    if isinstance(path, tuple) and len(path) == 2 and label is None:
        path, label = path
    if hasattr(path, "itertuples") and hasattr(label, "__len__") and not isinstance(label, str):
        path, label = with_labels(path, label)
    categories, fit = _names(categories), None
    if like is not None:
        if not isinstance(like, Dataset | DesignView):
            raise InvalidTypeError(f"`like` must be a Dataset or a Design, not {like!r:.60}.")
        if isinstance(like, Dataset):
            task = "classification" if like.classes else "regression"
        match like.encoding.steps:
            case [EncodeRow() as row, *_]:
                categories += compress(row.names, row.categories)
            case [FitPicture() as step, *_]:
                fit = step
    options = TableOptions(label, task, categories, _names(ignore), missing == "drop", decimal)
    sides = (size, size) if isinstance(size, int) else size and (size[0], size[1])
    dataset = _read(path, options, encoding, stream, lambda at: read_folder(at, sides, stream, fit))
    if isinstance(like, DesignView):
        return with_trained_inputs(dataset, like.encoding)
    return dataset if like is None else aligned(dataset, like)


def _read(
    path: Any,
    options: TableOptions,
    encoding: str,
    stream: bool | None,
    read_pictures: Callable[[Path], Dataset],
) -> Dataset:
    label, task = options.label, options.task
    if isinstance(path, Dataset):
        return path
    if hasattr(path, "itertuples"):
        return read_table(sheet_of_frame(path), options, stream)
    if not isinstance(path, str | os.PathLike):
        return arrays.from_arrays(path, _labels(label), task, stream)

    file = Path(os.path.expanduser(path))  # noqa: PTH111  (never raises, whatever the name)
    suffix = file.suffix.lower()
    if not os.path.exists(file):  # noqa: PTH110  (likewise)
        raise FileError(f"There is no file or folder {os.fspath(path)!r:.200} in {Path.cwd()}.")
    if file.is_dir():
        dataset = read_pictures(file)
    elif suffix in TABLE_SUFFIXES:
        with sheet_of_file(file, _text_encoding(encoding), label) as sheet:
            dataset = read_table(sheet, options, stream)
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


def _read_array(file: Path) -> Array:
    if file.suffix.lower() == ".npy":
        return arrays.read_npy(file)
    if arrays.is_idx(file):
        return arrays.read_idx(file)
    raise FileError(
        f"{file.name} is not of a kind that holds data: CSV, TSV, NPZ, NPY, IDX, or a folder of "
        "pictures. Save a spreadsheet as CSV."
    )


def _labels(label: Any) -> Any:
    return _read_array(Path(label)) if isinstance(label, str | os.PathLike) else label


def _names(names: Any) -> list[str]:
    if not isinstance(names, str | list | tuple | set):
        raise InvalidTypeError(f"Columns are given as a list of names, not as {names!r:.60}.")
    return [names] if isinstance(names, str) else list(names)


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        raise InvalidValueError(f'There is no encoding {name!r:.60}. Try "cp1252".') from None
    return name

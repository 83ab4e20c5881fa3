"""One door for every source of data."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, one_or, optional
from cellcraft.data import arrays
from cellcraft.data.aligning import aligned, with_trained_features, with_trained_inputs
from cellcraft.data.delimited import sheet_of_text
from cellcraft.data.files import existing, text_encoding
from cellcraft.data.folders import read_folder
from cellcraft.data.options import Default, TableOptions
from cellcraft.data.records import is_frame, sheet_of_frame, sheet_of_json_lines, sheet_of_parquet
from cellcraft.data.tables import read_table
from cellcraft.data.workbooks import sheet_of_workbook
from cellcraft.design.view import DesignView
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import EncodeRow, FitPicture
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SHEET_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".test", ".dat"), sheet_of_text),
    **dict.fromkeys(WORKBOOK_SUFFIXES, sheet_of_workbook),
    **dict.fromkeys((".jsonl", ".ndjson"), sheet_of_json_lines),
    **dict.fromkeys((".parquet", ".pq"), sheet_of_parquet),
}
TABLE_SUFFIXES = tuple(_SHEET_READERS)
_REFUSE, _UTF_8 = Default("error"), Default("utf-8-sig")
_KINDS = {
    "task": Choice(None, "classification", "regression"),
    "missing": Choice("error", "drop", "fill"),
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
    missing: str = _REFUSE,
    decimal: str | None = None,
    encoding: str = _UTF_8,
    size: int | tuple[int, int] | None = None,
    stream: bool | None = None,
    like: Dataset | DesignView | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
) -> Dataset:
    """Read a table, an NPZ, NPY or IDX file, a folder of pictures, a DataFrame, array or pipeline.

    `label` names a table's column or an NPZ's array. For a bare array it is the labels, or their
    file. Test data that lies apart takes the options, features, classes and scale of `like`, the
    training data. With a design as `like`, samples are read and scaled as it expects, and keep
    their own classes. docs/data.md describes each source and its options.
    """
    task, decimal = _checked("task", task), _checked("decimal", decimal)
    size, stream = _checked("size", size), _checked("stream", stream)
    missing = missing if missing is _REFUSE else _checked("missing", missing)
    for name, value in (("header", header), ("day_first", day_first)):
        if not isinstance(value, bool | None):
            raise InvalidTypeError(f"`{name}` is True, False or None, not {value!r:.60}.")
    if not isinstance(sheet, str | None):
        raise InvalidTypeError(f"`sheet` is a sheet's name, not {sheet!r:.60}.")
    if not isinstance(like, Dataset | DesignView | None):
        raise InvalidTypeError(f"`like` must be a Dataset or a Design, not {like!r:.60}.")
    if isinstance(path, tuple) and len(path) == 2 and label is None:
        path, label = path
    options = TableOptions(
        label=label, task=task, categories=_names(categories), ignore=_names(ignore),
        missing=missing, decimal=decimal, encoding=text_encoding(encoding), header=header,
        sheet=sheet, day_first=day_first,
    )  # fmt: skip
    first = next(iter(like.encoding.steps), None) if like is not None else None
    if like is not None:
        earlier = like.read_with if isinstance(like, Dataset) else {}
        options = options.like(earlier, first if isinstance(first, EncodeRow) else None)
    if isinstance(like, Dataset):
        options = replace(options, task="classification" if like.classes else "regression")
    fit = first if isinstance(first, FitPicture) else None
    sides = (size, size) if isinstance(size, int) else size and (size[0], size[1])
    dataset = _read(path, options, stream, lambda at: read_folder(at, sides, stream, fit))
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
    stream: bool | None,
    read_pictures: Callable[[Path], Dataset],
) -> Dataset:
    label, task = options.label, options.task
    if isinstance(path, Dataset):
        return path
    if not isinstance(path, str | os.PathLike):
        if is_frame(path):
            return read_table(sheet_of_frame(path, label), options, stream)
        return arrays.from_arrays(path, _labels(label), task, stream)

    file = existing(path)
    suffix = file.suffix.lower()
    if options.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InvalidValueError(f"{file.name} is no workbook, so it has no sheet to choose.")
    if file.is_dir():
        dataset = read_pictures(file)
    elif suffix in TABLE_SUFFIXES:
        with _SHEET_READERS[suffix](file, options) as sheet:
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
        f"{file.name} is not of a kind that holds data: CSV, TSV, a workbook, Parquet, JSON Lines "
        "(.jsonl), NPZ, NPY, IDX, or a folder of pictures."
    )


def _labels(label: Any) -> Any:
    return _read_array(Path(label)) if isinstance(label, str | os.PathLike) else label


def _names(names: Any) -> list[str]:
    if not isinstance(names, str | list | tuple | set):
        raise InvalidTypeError(f"Columns are given as a list of names, not as {names!r:.60}.")
    return [names] if isinstance(names, str) else list(names)

"""Tables whose columns always have names: DataFrames, Parquet and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.data.options import TableOptions
from cellcraft.data.sheets import Row, Sheet, as_cell, opened_text
from cellcraft_kernel.data.encoding import column_key
from cellcraft_kernel.errors import FileError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import format_shape

BATCH_CELLS = 200_000


def is_frame(value: Any) -> bool:
    """Whether it is a DataFrame of pandas, Polars, PyArrow or the like."""
    from narwhals import dependencies

    return dependencies.is_into_dataframe(value) or dependencies.is_polars_lazyframe(value)


def column_names(frame: Any) -> list[str]:
    import narwhals

    is_pandas = hasattr(frame, "itertuples")
    names = frame.columns if is_pandas else narwhals.from_native(frame).collect_schema()
    return [str(name).strip() for name in names]


def sheet_of_frame(frame: Any, label: Any) -> Sheet:
    """`label` is a column's name, or else the labels themselves, which become a column."""
    import narwhals

    names, notes = column_names(frame), []
    if hasattr(frame, "itertuples"):  # narwhals has no index, and refuses names that repeat.
        rows = _pandas_rows(frame)
        if named := [str(name) for name in frame.index.names if name is not None]:
            notes.append(f"The index ({', '.join(named)}) is no column, and was left out.")
    else:
        frame = narwhals.from_native(frame).lazy().collect()
        rows = _numbered(frame.iter_rows(), 0)
    sheet = Sheet("The DataFrame", names, rows, notes)
    if hasattr(label, "__len__") and not isinstance(label, str):
        return _with_labels(sheet, frame, label)
    return sheet


def _pandas_rows(frame: Any) -> Iterator[Row]:
    pairs = zip(frame.itertuples(name=None), frame.isna().to_numpy().tolist(), strict=True)
    for (place, *values), gaps in pairs:
        yield Row(place, ["" if gap else as_cell(v) for v, gap in zip(values, gaps, strict=True)])


def _numbered(rows: Iterable[Iterable[Any]], start: int) -> Iterator[Row]:
    return (Row(place, list(map(as_cell, values))) for place, values in enumerate(rows, start))


def _with_labels(sheet: Sheet, frame: Any, labels: Any) -> Sheet:
    if (values := np.asarray(labels, object)).shape != (len(frame),):
        raise ShapeError(
            f"The DataFrame has {len(frame):,} rows, but the labels are "
            f"{format_shape(values.shape)}. Give one for each row, or a column's name."
        )
    name, cells = str(getattr(labels, "name", None) or "label"), list(map(as_cell, values))
    if hasattr(frame, "index") and hasattr(labels, "loc") and not labels.index.equals(frame.index):
        sheet.notes.append("The labels have another index, and were matched by their order.")
    if name in sheet.names:
        own = frame[frame.columns[sheet.names.index(name)]]
        if list(map(as_cell, np.asarray(own, object))) == cells:
            return sheet._replace(label=name)
        sheet.notes.append(
            f'The column "{name}" is not the labels that were given, and is an input.'
        )
    while column_key(name) in map(column_key, sheet.names):
        name += " (given)"
    rows = (Row(at, [*row, cell]) for (at, row), cell in zip(sheet.rows, cells, strict=True))
    return sheet._replace(names=[*sheet.names, name], rows=rows, label=name)


@contextmanager
def sheet_of_parquet(path: Path, options: TableOptions) -> Iterator[Sheet]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise UnsupportedError(f"{path.name} needs PyArrow. Run `pip install pyarrow`.") from None
    try:
        with parquet.ParquetFile(path) as file:
            # pandas stores an index that has no name under one of its own making.
            names = ["" if n.startswith("__index_level_") else n for n in file.schema_arrow.names]
            batches = file.iter_batches(max(100, BATCH_CELLS // max(len(names), 1)))
            rows = (
                r for b in batches for r in zip(*(c.to_pylist() for c in b.columns), strict=True)
            )
            yield Sheet(path.name, [name.strip() for name in names], _numbered(rows, 1), [])
    except (ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise FileError(f"{path.name} cannot be read as Parquet: {error}") from None


@contextmanager
def sheet_of_json_lines(path: Path, options: TableOptions) -> Iterator[Sheet]:
    """The file is read twice, since any line may bring a new key."""
    with opened_text(path, options.encoding) as file:
        keys = dict.fromkeys(key for _, record in _records(path.name, file) for key in record)
        file.seek(0)
        rows = (
            Row(place, [as_cell(record.get(key)) for key in keys])
            for place, record in _records(path.name, file)
        )
        yield Sheet(path.name, list(keys), rows, [])


def _records(title: str, lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    decoder = json.JSONDecoder(object_pairs_hook=_with_unique_keys)
    for place, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if not isinstance(record := decoder.decode(line), dict):
                raise ValueError(f"it is {line.strip():.40}")
        except (ValueError, RecursionError) as error:
            raise FileError(
                f"{title}, row {place}: each line must be one JSON object, such as "
                f'{{"x": 1, "label": "a"}} ({getattr(error, "msg", error)}).'
            ) from None
        yield place, record


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := {key.strip(): value for key, value in pairs}) < len(pairs):
        raise ValueError("a key occurs twice")
    return record

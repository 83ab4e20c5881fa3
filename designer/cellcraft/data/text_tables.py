"""A table with columns of text, whose other columns become words of that text."""

import numpy as np

from cellcraft.data.coding import CodedTable
from cellcraft.data.labels import listed
from cellcraft.data.texts import TextOptions, Texts, objects, text_dataset
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.gaps import median_rows
from cellcraft_kernel.data.texts import RowAsText
from cellcraft_kernel.graph import Array

RANGES = 8


def dataset_of_texts(
    table: CodedTable, known: RowAsText | None, options: TextOptions, stream: bool | None
) -> Dataset:
    """`known` is the training data's step, if these rows are to take it."""
    assert table.texts is not None
    step, cells = known or _step(table), table.texts
    places = [place for place, field in enumerate(table.inputs) if isinstance(field, Texts)]

    def read(rows: Array) -> Array:
        codes = table.codes[rows]
        values = codes.astype(object)
        for place in places:
            values[:, place] = cells[codes[:, place].astype(np.int64)]
        return objects(list(map(step.joined, values)))

    texts = Streamed(len(table.codes), read)
    meaning = Encoding((step,), table.classes, label=table.label)
    is_large = stream or isinstance(cells, Streamed)
    dataset = text_dataset(texts if is_large else texts[:], table.labels, meaning, options, stream)
    notes = [f"Read as text: {listed(step.texts)}."]
    if others := [name for name in step.names if name not in step.texts]:
        notes.append(
            f"Each of these adds a word to the text, for its category or for one of {RANGES} "
            f"ranges of its values: {listed(others)}."
        )
    dataset.notes = (*table.notes, *notes, *dataset.notes)
    return dataset


def _step(table: CodedTable) -> RowAsText:
    row, some = table.step, table.codes[median_rows(*table.codes.shape)]
    texts = tuple(field.name for field in table.inputs if isinstance(field, Texts))
    edges = tuple(
        () if column.categories or column.name in texts else _edges(values[~np.isnan(values)])
        for column, values in zip(row.columns, some.T, strict=True)
    )
    return RowAsText(row.names, texts, row.categories, edges, row.cycles, row.day_first)


def _edges(values: Array) -> tuple[float, ...]:
    """Ranges with equally many rows. A few different values get one each."""
    edges = np.unique(values)[1:]
    if len(edges) >= RANGES:
        edges = np.unique(np.quantile(values, np.arange(1, RANGES) / RANGES, method="higher"))
    return tuple(edges.tolist())

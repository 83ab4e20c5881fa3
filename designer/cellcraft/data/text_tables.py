"""A table with columns of text, whose other columns become words of that text."""

import numpy as np

from cellcraft.data.coding import CodedTable
from cellcraft.data.labels import listed
from cellcraft.data.texts import TextOptions, Texts, text_dataset
from cellcraft_kernel.data.columns import Column, Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.texts import RANGES, Cells, RowAsText, joined_rows, with_ranges
from cellcraft_kernel.graph import Array


def dataset_of_texts(
    table: CodedTable, known: RowAsText | None, options: TextOptions, stream: bool | None
) -> Dataset:
    """`known` is the training data's step, if these rows are to take it."""
    assert table.texts is not None
    cells = table.texts
    places = [place for place, field in enumerate(table.inputs) if isinstance(field, Texts)]

    def read(rows: Array) -> Array:
        codes = table.codes[rows]
        values = codes.astype(object)
        for place in places:
            values[:, place] = cells[codes[:, place].astype(np.int64)]
        return values

    streamed = Streamed(len(table.codes), read)
    values = streamed if stream or isinstance(cells, Streamed) else streamed[:]
    step = known or _step(table, values)
    meaning = Encoding((step,), table.classes, label=table.label)
    dataset = text_dataset(joined_rows(step, values), table.labels, meaning, options, stream)
    dataset.cells = None if step.has_only_texts else Cells(values, is_final=bool(known))
    notes = [f"Read as text: {listed(step.texts)}."]
    if others := [name for name in step.names if name not in step.texts]:
        notes.append(
            f"Each of these adds a word to the text, for its category or for one of {RANGES} "
            f"ranges of its values: {listed(others)}."
        )
    dataset.notes = (*table.notes, *notes, *dataset.notes)
    return dataset


def _step(table: CodedTable, values: Column) -> RowAsText:
    row = table.step
    texts = tuple(field.name for field in table.inputs if isinstance(field, Texts))
    no_edges = ((),) * len(row.names)
    step = RowAsText(row.names, texts, row.categories, no_edges, row.cycles, row.day_first)
    return step if step.has_only_texts else with_ranges(step, values)

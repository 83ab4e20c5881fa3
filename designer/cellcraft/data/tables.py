"""A table as a Dataset."""

import numpy as np

from cellcraft.data.coding import CodedTable, code_table
from cellcraft.data.labels import listed
from cellcraft.data.memory import settled
from cellcraft.data.options import TableOptions
from cellcraft.data.sheets import Sheet
from cellcraft.data.text_tables import dataset_of_texts
from cellcraft.data.texts import TextOptions
from cellcraft_kernel.data.columns import Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.gaps import Gaps


def read_table(
    sheet: Sheet, options: TableOptions, tokens: TextOptions, stream: bool | None
) -> Dataset:
    table = code_table(sheet, options)
    if table.texts is None:
        dataset = _dataset_of_features(table, options, stream)
    else:
        dataset = dataset_of_texts(table, options.text_step, tokens, stream)
    dataset.read_with = table.read_with
    return dataset


def _dataset_of_features(table: CodedTable, options: TableOptions, stream: bool | None) -> Dataset:
    step, codes = table.step, table.codes
    features = Streamed(len(codes), lambda rows: step.expand(codes[rows]))
    dataset = Dataset(settled(features, stream), table.labels)
    dataset.encoding = Encoding((step,), table.classes, label=table.label)
    if options.missing == "fill":
        mask = Streamed(len(codes), lambda rows: np.isnan(codes[rows]))
        dataset.gaps = Gaps(settled(mask, dataset.is_streamed), bool(options.step))
    dataset.notes = tuple(table.notes)
    if shown := listed(f"{count:,} in {name}" for name, count in table.gaps.items()):
        dataset.notes += (f"Filled gaps with the median, or as a category of their own: {shown}.",)
    return dataset

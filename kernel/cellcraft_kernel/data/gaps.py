"""Where a table had no value, so that other medians can take those places later."""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np

from cellcraft_kernel.data.columns import Column, Streamed
from cellcraft_kernel.data.encoding import EncodeRow
from cellcraft_kernel.graph import Array

MEDIAN_CELLS = 2**24
"""A larger table's medians are those of evenly spaced rows with about so many cells."""


class Gaps(NamedTuple):
    mask: Column
    """For each row and each of the table's columns, whether the cell was empty."""
    is_final: bool = False
    """Whether the medians are a training part's already."""


def median_rows(length: int, width: int) -> slice:
    return slice(None, None, max(1, length // max(MEDIAN_CELLS // width, 1000)))


def with_medians(step: EncodeRow, codes: Array) -> EncodeRow:
    """The step that fills gaps with the medians of `codes`, in which a gap is NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Of a column that has only gaps here.
        medians = np.nanmedian(codes, 0)
    is_kept = np.isnan(medians) | [bool(categories) for categories in step.categories]
    return dataclasses.replace(step, fills=tuple(np.where(is_kept, step.fills, medians).tolist()))


def refitted(step: EncodeRow, features: Column, mask: Column) -> EncodeRow:
    """The step with the medians of these samples."""
    rows = median_rows(len(features), features.shape[1])
    codes = features[rows][:, step.starts[:-1]] + np.array(step.origins or 0, np.float64)
    return with_medians(step, np.where(mask[rows], np.nan, codes))


def refilled(step: EncodeRow, features: Column, mask: Column) -> Column:
    """The features with this step's fills in their gaps."""
    fills, widths = step.expand(np.array([step.fills])), np.diff(step.starts)

    def read(rows: Array) -> Array:
        return np.where(np.repeat(mask[rows], widths, 1), fills, features[rows])

    column = Streamed(len(features), read)
    return column if isinstance(features, Streamed) else column[:]

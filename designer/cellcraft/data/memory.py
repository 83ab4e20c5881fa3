"""Whether data is held in memory or streamed from disk."""

import tempfile
from typing import IO, Any

import numpy as np

from cellcraft_kernel.data.columns import Column, Streamed, parts, row_bytes
from cellcraft_kernel.graph import Array
from cellcraft_kernel.machine import free_memory

SPOOL_BYTES = 2**26


def settled(column: Streamed, stream: bool | None) -> Column:
    """Read a column whole, or leave it on disk. By default it may take a quarter of free memory."""
    if stream is None:
        stream = len(column) * row_bytes(column) > free_memory() / 4
    if stream:
        return column
    whole = np.empty(column.shape, column.dtype)
    for start, part in parts(column):
        whole[start : start + len(part)] = part
    return whole


def spool() -> IO[bytes]:
    """A nameless file for converted data. It reaches the disk only once it is large."""
    return tempfile.SpooledTemporaryFile(SPOOL_BYTES)


def spooled_array(file: IO[bytes], dtype: Any, offset: int = 0) -> Array:
    """What was written to a spool, as a flat array that outlives the file's closing."""
    if file.tell() > SPOOL_BYTES:
        file.flush()
        return np.memmap(file, dtype, "r", offset)
    file.seek(offset)
    return np.frombuffer(file.read(), dtype)

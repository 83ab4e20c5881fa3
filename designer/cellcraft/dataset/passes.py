"""Going through a pipeline again and again, each time in the order of a new pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from cellcraft.dataset.config import pass_key
from cellcraft.dataset.rows import Row
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import InvalidValueError

Epoch: TypeAlias = Callable[[tuple[int, int]], Iterator[Row]]
"""From a pass's key, its rows."""


class Passes:
    """An iterator that starts again after each end, `num_epochs` times or else for ever."""

    def __init__(self, epoch: Epoch, present: Callable[[Row], Any], num_epochs: int) -> None:
        self._epoch, self._present = epoch, present
        self._left = check_count("num_epochs", num_epochs, -1)
        self._rows: Iterator[Row] | None = None

    def __iter__(self) -> Passes:
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            if not self._left:
                raise InvalidValueError(
                    "This iterator has made its num_epochs passes. Make another."
                )
            self._rows, self._left = self._epoch(pass_key()), self._left - 1
        if (row := next(self._rows, None)) is None:
            self._rows = None
            raise StopIteration
        return self._present(row)

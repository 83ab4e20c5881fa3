"""A learning curve that takes the same memory however long the run."""

import math
from collections.abc import Sequence

import numpy as np

from cellcraft.training.runs.record import Reading
from cellcraft_kernel.graph import Array

MOST_READINGS = 300


class Curve:
    """Each reading is the mean of `width` figures. When it is full, neighbours merge."""

    def __init__(self) -> None:
        self._width = 1
        self._sums: list[list[float]] = []
        """For each reading: its last epoch, its count, and its total loss and accuracy."""
        self._latest: list[float] | None = None

    def add(self, epochs: Array, losses: Array, accuracies: Array | None) -> None:
        figures = np.stack([losses, losses * math.nan if accuracies is None else accuracies], 1)
        self._latest, start = [float(epochs[-1]), 1, *figures[-1].tolist()], 0
        while start < len(figures):
            if not self._sums or self._sums[-1][1] >= self._width:
                self._make_room()
            last = self._sums[-1]
            stop = min(start + self._width - int(last[1]), len(figures))
            loss, accuracy = figures[start:stop].sum(0, np.float64).tolist()
            last[:] = (
                float(epochs[stop - 1]),
                last[1] + stop - start,
                last[2] + loss,
                last[3] + accuracy,
            )
            start = stop

    def take_over(self, readings: Sequence[Reading], figures: int) -> None:
        """Begin with the readings of a run that was kept, which were made of so many figures."""
        width = self._width = max(1, round(figures / max(len(readings), 1)))
        self._sums = [
            [epoch, width, *(math.nan if figure is None else width * figure for figure in means)]
            for epoch, *means in readings[-MOST_READINGS:]
        ]

    def _make_room(self) -> None:
        if len(self._sums) == MOST_READINGS:
            pairs = zip(self._sums[::2], self._sums[1::2], strict=True)
            self._sums = [[b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]] for a, b in pairs]
            self._width *= 2
        self._sums.append([0, 0, 0, 0])

    def readings(self, end_exactly: bool = False) -> list[Reading]:
        """The curve's points.

        With `end_exactly`, the last is the last figure itself, not a mean.
        """
        sums = [*self._sums[:-1], self._latest] if end_exactly and self._latest else self._sums
        return [
            reading(epoch, loss / count, accuracy / count)
            for epoch, count, loss, accuracy in sums
            if count
        ]


def reading(epoch: float, loss: float, accuracy: float | None) -> Reading:
    return round(epoch, 6), _rounded(loss), _rounded(accuracy)


def _rounded(figure: float | None) -> float | None:
    return float(f"{figure:.5g}") if figure is not None and math.isfinite(figure) else None

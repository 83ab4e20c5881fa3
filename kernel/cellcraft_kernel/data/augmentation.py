"""Random flips, crops and shifts, which depend only on the seed, the epoch and the sample."""

from typing import NamedTuple

import numpy as np

from cellcraft_kernel.graph import Array


class Augmentation(NamedTuple):
    flip: bool
    margin: int
    """An image's border is repeated this far, and a window of its old size is cut anywhere."""

    def apply(self, images: Array, rows: Array, key: tuple[int, int]) -> Array:
        draws = _draws(rows, key)
        if margin := self.margin:
            padding = [(0, 0)] * (images.ndim - 2) + [(margin, margin)] * 2
            windows = np.lib.stride_tricks.sliding_window_view(
                np.pad(images, padding, "edge"), images.shape[-2:], (-2, -1)
            )
            tops, lefts = (draws[axis] % (2 * margin + 1) for axis in (0, 1))
            images = windows[np.arange(len(rows)), ..., tops, lefts, :, :]
        if self.flip:
            mirrored = (draws[2] % 2 == 1).reshape(-1, *[1] * (images.ndim - 1))
            images = np.where(mirrored, images[..., ::-1], images)
        return np.ascontiguousarray(images)


def slid(columns: list[Array], rows: Array, key: tuple[int, int]) -> list[Array]:
    """Windows that lie end to end, each moved on by a random part of its length.

    So an epoch is one pass over a text, and yet any token can start a window. What would pass the
    end of the text starts again at its beginning.
    """
    count, length = columns[0].shape
    starts = (rows * length + _draws(rows, key)[0] % length) % ((count - 1) * length + 1)
    places = starts[:, None] + np.arange(length)
    return [column.reshape(-1)[places] for column in columns]


def _draws(rows: Array, key: tuple[int, int]) -> Array:
    """Three numbers for each row, from SplitMix64's mixing of its number."""
    offsets = np.random.SeedSequence(key).generate_state(3, np.uint64)[:, None]
    mixed = rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + offsets
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed >> np.uint64(33), np.int64)

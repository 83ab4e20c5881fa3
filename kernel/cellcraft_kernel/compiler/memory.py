"""Places buffers in one arena, where those that are never needed at once share memory."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

ALIGNMENT = 64


class Lifetime(NamedTuple):
    """`size` bytes that are needed from moment `first` to moment `last`, both included."""

    size: int
    first: int
    last: int


def allocate(lifetimes: Sequence[Lifetime]) -> tuple[list[int], int]:
    """An offset for each lifetime, in the smallest gap that is free, and the arena's size."""
    # One spare line each keeps equal buffers from competing for the same sets of the cache.
    sizes = [(-(-size // ALIGNMENT) + 1) * ALIGNMENT for size, _, _ in lifetimes]
    events = [(life.first, False, index) for index, life in enumerate(lifetimes)]
    events += [(life.last, True, index) for index, life in enumerate(lifetimes)]
    offsets, top = [0] * len(lifetimes), 0
    gaps: list[tuple[int, int]] = []  # (start, end), in order
    for _, is_end, index in sorted(events):
        size = sizes[index]
        if is_end:
            _release(gaps, offsets[index], offsets[index] + size)
            continue
        fitting = [(end - start, n) for n, (start, end) in enumerate(gaps) if end - start >= size]
        if fitting:
            place = min(fitting)[1]
            start, end = gaps[place]
            gaps[place : place + 1] = [(start + size, end)] if start + size < end else []
        else:
            start = gaps.pop()[0] if gaps and gaps[-1][1] == top else top
            top = start + size
        offsets[index] = start
    return offsets, top


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    place = bisect.bisect(gaps, (start, end))
    if place < len(gaps) and gaps[place][0] == end:
        end = gaps.pop(place)[1]
    if place and gaps[place - 1][1] == start:
        place -= 1
        start = gaps.pop(place)[0]
    gaps.insert(place, (start, end))

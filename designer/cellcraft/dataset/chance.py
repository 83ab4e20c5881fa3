"""Where a pipeline's random numbers come from, so that an epoch depends on its key alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

import numpy as np

from cellcraft_kernel.graph import next_key

_drawing: ContextVar[np.random.Generator | None] = ContextVar("transforms", default=None)


class Chance(NamedTuple):
    """Two generators, so that a split can fix the order of rows while their transforms vary."""

    order: np.random.Generator
    transforms: np.random.Generator

    @classmethod
    def of(cls, key: tuple[int, int]) -> Self:
        return cls(np.random.default_rng(key), np.random.default_rng((*key, 1)))


@contextmanager
def drawing_from(random: np.random.Generator) -> Iterator[None]:
    token = _drawing.set(random)
    try:
        yield
    finally:
        _drawing.reset(token)


def generator() -> np.random.Generator:
    """What a random transform draws from: its pipeline's generator, or else the process's seed."""
    return _drawing.get() or np.random.default_rng(next_key())

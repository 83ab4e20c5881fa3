"""The process's seed, from which initial weights, shuffles and dropout masks are drawn."""

import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from cellcraft_kernel.errors import InvalidValueError

_seed = secrets.randbits(63)
_draws = itertools.count()
_own: ContextVar[tuple[int, Iterator[int]] | None] = ContextVar("own_seed", default=None)


def set_seed(seed: int) -> None:
    """Make everything random that follows repeatable."""
    global _seed, _draws
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InvalidValueError(f"A seed is a whole number from 0 to 2**63 - 1, not {seed!r}.")
    _seed, _draws = int(seed), itertools.count()


def next_key() -> tuple[int, int]:
    """A pair that no other call since `set_seed` returns: a clock, or a seed for NumPy."""
    seed, draws = _own.get() or (_seed, _draws)
    return seed, next(draws)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from this seed inside the block, and leave the process's own draws as they are."""
    token = _own.set((seed, itertools.count()))
    try:
        yield
    finally:
        _own.reset(token)

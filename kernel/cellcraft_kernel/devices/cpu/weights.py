"""Keeps a plan's copies of the weights that it trains and the Weights themselves in step."""

import os
import threading
import weakref
from functools import partial

import numpy as np

from cellcraft_kernel.graph import Array, Weight


class WeightBlock:
    """The block of trained weights, and the lock that a step holds.

    A trained Weight refers to nothing else of its plan, so it keeps no arena alive.
    """

    def __init__(self, block: Array) -> None:
        self._block = block
        self.snapshot: Array | None = None
        """The block after the latest run, from which readers get all weights of the same step."""
        self.renew_locks()
        _WEIGHT_BLOCKS.add(self)

    def renew_locks(self) -> None:
        self.lock = threading.RLock()  # a user's own operator may read a weight in mid-step
        self.turnstile = threading.Lock()
        """Held while waiting for `lock`, so that a training loop cannot keep a reader out."""

    def read(self, stored: Array, dtype: np.dtype[np.generic]) -> Array:
        if (snapshot := self.snapshot) is None:
            with self.turnstile, self.lock:
                snapshot = self.snapshot = self._block.copy()
        offset = stored.ctypes.data - self._block.ctypes.data if stored.size else 0
        values = np.ndarray(stored.shape, stored.dtype, snapshot, offset, stored.strides)
        return np.array(values, dtype, order="C")


_WEIGHT_BLOCKS: weakref.WeakSet[WeightBlock] = weakref.WeakSet()


def _renew_locks() -> None:
    """The thread that held one at a fork does not exist in the child."""
    for weight_block in _WEIGHT_BLOCKS:
        weight_block.renew_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class WeightCopies:
    """The weights that a plan trains, as they lie in its WeightBlock."""

    def __init__(self, weight_block: WeightBlock, copies: dict[Weight, Array]) -> None:
        self._weight_block = weight_block
        self._weights, self._copies = list(copies), list(copies.values())
        self._versions = [-1] * len(copies)
        self._fetches = [partial(weight_block.read, copy, w.dtype) for w, copy in copies.items()]

    def changed(self) -> list[tuple[int, int, Array]]:
        """The weights that are newer than their copies. Reading them may wait for other plans."""
        versions = [weight.version for weight in self._weights]
        if versions == self._versions:
            return []
        return [
            (place, version, self._weights[place].array)
            for place, version in enumerate(versions)
            if version > self._versions[place]
        ]

    def load(self, changed: list[tuple[int, int, Array]]) -> None:
        for place, version, values in changed:
            if version > self._versions[place]:
                self._copies[place][...] = values
                self._versions[place] = version

    def publish(self) -> None:
        """Tell the Weights where their new values are. It is harmless to do so twice."""
        self._weight_block.snapshot = None
        versions = self._versions
        for place, fetch in enumerate(self._fetches):
            if self._weights[place].defer(fetch, versions[place]):
                versions[place] += 1

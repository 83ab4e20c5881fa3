"""The values that a design's weights had when it left a state, for undo to bring back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.graph import Array, Weight


class Values(NamedTuple):
    version: int
    fetch: Callable[[], Array]
    nbytes: int

    @classmethod
    def of(cls, weight: Weight) -> Values:
        nbytes = 0 if weight.is_unused else math.prod(weight.sizes) * weight.dtype.itemsize
        return cls(weight.version, weight.remember(), nbytes)

    def holds(self, weight: Weight) -> bool:
        return self.version == weight.version and bool(self.nbytes or weight.is_unused)


class Moment(NamedTuple):
    """Arrays are never changed in place, so moments share those that training has not replaced."""

    values: Mapping[Weight, Values] = {}
    meaning: Meaning = Meaning()

    def then(self, pool: WeightPool) -> Moment:
        """The moment that this pool is at now."""
        values = {
            weight: old
            if (old := self.values.get(weight)) and old.holds(weight)
            else Values.of(weight)
            for weight in pool.weights()
        }
        return Moment(values, pool.meaning)

    def bytes_beyond(self, later: Moment) -> int:
        """The memory that keeping this moment takes, beside the later one."""
        others = later.values
        return sum(own.nbytes for key, own in self.values.items() if others.get(key) is not own)

    def restore(self, pool: WeightPool) -> set[Weight]:
        """Give a claimed pool's weights these values. Returns those that had others."""
        rewound = set()
        for weight, first in pool.first_values().items():
            # A weight that nobody had asked for at this moment was as it is made.
            version, fetch, _ = self.values.get(weight) or (0, first, 0)
            if fetch and weight.version != version and not np.array_equal(weight.array, fetch()):
                weight.defer(fetch)
                rewound.add(weight)
        pool.meaning = self.meaning
        return rewound

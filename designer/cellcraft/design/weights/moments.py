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


class Moment(NamedTuple):
    """Arrays are never changed in place, so moments share those that training has not replaced."""

    values: Mapping[Weight, Values] = {}
    meaning: Meaning = Meaning()

    def then(self, pool: WeightPool) -> Moment:
        """The moment that this pool is at now."""
        weights, known = pool.weights(), self.values
        versions = [weight.version for weight in weights]
        if weights == list(known) and versions == [old.version for old in known.values()]:
            return Moment(known, pool.meaning)
        values = {
            weight: old
            if (old := known.get(weight)) and old.version == version
            else Values(version, weight.remember())
            for weight, version in zip(weights, versions, strict=True)
        }
        return Moment(values, pool.meaning)

    def bytes_beyond(self, later: Moment) -> int:
        """The memory that keeping this moment takes, beside the later one."""
        if later.values is self.values:
            return 0
        return sum(
            math.prod(weight.sizes) * weight.dtype.itemsize
            for weight, own in self.values.items()
            if later.values.get(weight) is not own and not weight.is_unused
        )

    def restore(self, pool: WeightPool) -> set[Weight]:
        """Give a claimed pool's weights these values. Returns those that had others."""
        rewound = set()
        for weight, first in pool.first_values().items():
            # A weight that nobody had asked for at this moment was as it is made.
            version, fetch = self.values.get(weight) or (0, first)
            if fetch and weight.version != version and not np.array_equal(weight.array, fetch()):
                weight.defer(fetch)
                rewound.add(weight)
        pool.meaning = self.meaning
        return rewound

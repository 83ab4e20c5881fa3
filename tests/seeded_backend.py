"""A Hypothesis backend whose examples depend on the test's strategies and on nothing else.

The default one mixes in the literals of whatever modules are imported, so that its examples follow
the order of the tests and change with unrelated edits. Shrinking stays Hypothesis's own.
"""

import math
import sys
from random import Random

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

ODD_FLOATS = [0.0, -0.0, 0.5, 1.0, -1.0, 1e-300, 2.0**63, sys.float_info.max]
MOST_EXTRA_ITEMS = 20


class SeededProvider(PrimitiveProvider):
    lifetime = "test_function"

    def __init__(self, conjecturedata, /):
        super().__init__(conjecturedata)
        self.random = Random(0)

    def draw_boolean(self, p=0.5):
        return self.random.random() < p

    def draw_integer(self, min_value=None, max_value=None, *, weights=None, shrink_towards=0):
        if weights and self.draw_boolean(sum(weights.values())):
            return self.random.choices(list(weights), list(weights.values()))[0]
        reach = 2 ** self.random.choice([2, 4, 8, 16, 32, 64, 128])
        low = min(max_value or 0, 0) - reach if min_value is None else min_value
        high = max(low, 0) + reach if max_value is None else max_value
        return self.random.randint(low, high)

    def draw_float(self, *, min_value=-math.inf, max_value=math.inf, allow_nan=True, **limits):
        if allow_nan and self.draw_boolean(0.05):
            return math.nan
        ordinary = [self.random.gauss(0, 10**power) for power in (0, 0, 2, 9)]
        least = limits["smallest_nonzero_magnitude"]
        within = [x for x in ODD_FLOATS + ordinary if min_value < x < max_value]
        within = [x for x in within if x == 0 or abs(x) >= least]
        return self.random.choice([min_value, max_value, *within])

    def draw_string(self, intervals, *, min_size=0, max_size=math.inf):
        def character():
            reach = self.random.choice([min(128, len(intervals)), len(intervals)])
            return chr(intervals[self.random.randrange(reach)])

        return "".join(character() for _ in self._items(min_size, max_size))

    def draw_bytes(self, min_size=0, max_size=math.inf):
        return self.random.randbytes(len(self._items(min_size, max_size)))

    def _items(self, min_size, max_size):
        return range(self.random.randint(min_size, min(max_size, min_size + MOST_EXTRA_ITEMS)))


NAME = "seeded"
AVAILABLE_PROVIDERS[NAME] = SeededProvider

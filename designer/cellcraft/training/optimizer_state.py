"""An optimizer's state, which stays with each weight while the design is edited."""

from weakref import WeakKeyDictionary

import numpy as np

from cellcraft.design.weights.resizing import DESCENTS
from cellcraft_kernel.graph import Weight
from cellcraft_kernel.training.updater import Updater


class OptimizerMemory:
    """A weight that undo brings back finds its state again, and a resized one keeps what fits."""

    def __init__(self) -> None:
        self._states: WeakKeyDictionary[Weight, dict[str, Weight]] = WeakKeyDictionary()

    def hand_to(self, updater: Updater) -> None:
        for weight, fresh in updater.state.items():
            if weight not in self._states:
                self._inherit(weight, fresh)
                self._states[weight] = fresh
            updater.state[weight] = self._states[weight]

    def _inherit(self, weight: Weight, fresh: dict[str, Weight]) -> None:
        line, ancestor = [], weight
        while ancestor not in self._states:
            descent = DESCENTS.get(ancestor)
            if descent is None or (parent := descent.parent()) is None:
                return
            line.append((ancestor, descent))
            ancestor = parent
        for name, state in fresh.items():
            values, start = self._states[ancestor][name].array, state.array.flat[0]
            for child, descent in reversed(line):
                before, values = values, np.full(child.sizes, start, state.dtype)
                values[descent.new] = before[descent.old]
            state.assign(values)

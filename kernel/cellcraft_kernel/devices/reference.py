"""The plain device: each operator's NumPy definition, one node after another."""

import threading
from collections.abc import Sequence

import numpy as np

from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.graph import Array, Builder, Graph, constant, replay


class ReferencePlan(Plan):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        with self._lock, Builder(execute=True):
            clock = constant((seed, step), np.int64)
            outputs = replay(self.graph, [constant(array) for array in inputs], clock)
            return [value.array.copy() for value in outputs.values()]

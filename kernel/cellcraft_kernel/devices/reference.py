"""The plain device: each operator's NumPy definition, one node after another."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.errors import CellcraftError, InvalidIndexError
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


def explain_fault(graph: Graph, inputs: Sequence[Array], seed: int, step: int) -> CellcraftError:
    """A kernel only says that something was out of range. The operators say what and where."""
    try:
        ReferencePlan(replace(graph, updates={})).run(inputs, seed, step)
    except CellcraftError as error:
        return error
    return InvalidIndexError("A label or an index is out of range.")

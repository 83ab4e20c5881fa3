"""What a device makes of a graph whose shapes are concrete."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Array, Graph


class Feed(NamedTuple):
    """One input over many steps: step `i` reads `source[rows[i]]`.

    `rows` is (steps, batch) for samples, and (steps,) for a figure such as the learning rate.
    """

    source: Array
    rows: Array


class StopFlag:
    """Set from any thread, it ends `run_steps` after the step in progress."""

    def __init__(self) -> None:
        self.cell = np.zeros(1, np.int64)

    def set(self) -> None:
        self.cell[0] = 1

    def clear(self) -> None:
        self.cell[0] = 0

    def is_set(self) -> bool:
        return bool(self.cell[0])


class Plan(ABC):
    """A compiled graph. Any thread may call it; a step happens whole or not at all.

    Inputs have exactly the graph's shapes and dtypes, and the arrays returned belong to the caller.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.working_bytes = 0
        """The memory that it keeps between runs for its own use, apart from weights."""

    @abstractmethod
    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        """Run the graph once, apply its updates, and return its outputs in order."""

    def run_steps(
        self, feeds: Sequence[Feed], seed: int, first_step: int, stop: StopFlag
    ) -> list[Array]:
        """Run a step for each row of the feeds, and return each output stacked over the steps.

        The length of the results is the number of steps that were done before `stop` was set or a
        step failed. Only the first step's failure is raised, so the caller never loses count.
        """
        steps = len(feeds[0].rows)
        results = [np.empty((steps, *v.sizes), v.dtype) for v in self.graph.outputs.values()]
        for index in range(steps):
            if stop.is_set():
                return [result[:index] for result in results]
            inputs = [np.asarray(feed.source[feed.rows[index]]) for feed in feeds]
            try:
                outputs = self.run(inputs, seed, first_step + index)
            except CellcraftError:
                if index == 0:
                    raise
                return [result[:index] for result in results]
            for result, output in zip(results, outputs, strict=True):
                result[index] = output
        return results

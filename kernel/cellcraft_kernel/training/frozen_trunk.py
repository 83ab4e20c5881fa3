"""Computes each sample's features once, where the first layers of a network do not learn."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.devices.plan import Feed, StopFlag
from cellcraft_kernel.graph import Array, Graph, Node, Value, Weight
from cellcraft_kernel.machine import free_memory
from cellcraft_kernel.runtime.compiled_steps import CompiledStep

LEAST_WORK_PER_FEATURE = 100
"""Multiply-adds. A feature that takes fewer is made faster than it is fetched."""
MEMORY_SHARE = 0.25
"""Of the free memory, the most that the features of one set of data may take."""


class FrozenTrunk:
    """A step in two parts: a trunk whose results are kept for each sample, and all the rest."""

    def __init__(self, step: CompiledStep, trunk: Graph, rest: Graph) -> None:
        self._trunk, self._rest = step.context.compile(trunk), step.context.compile(rest)
        self._weights, self._versions = trunk.used_weights(), list[int]()
        self.forget()

    def forget(self) -> None:
        self._columns: Sequence[Array] | None = None
        self._features: list[Array] = []
        self._is_known = np.zeros(0, bool)

    @classmethod
    def of(
        cls, step: CompiledStep, learning: Collection[Weight], columns: Sequence[Array]
    ) -> "FrozenTrunk | None":
        """The step in two parts, if that spares most of its work and changes no result."""
        if not isinstance(step.source, Graph) or step.context.device.upper() != "CPU":
            return None
        graph = remove_dead_code(step.source)
        trunk, rest = _split(graph, len(step.inputs), {*learning, *graph.updates})
        numbers = sum(math.prod(value.sizes) for value in trunk.outputs.values())
        if not numbers or _work(trunk) < max(_work(rest), LEAST_WORK_PER_FEATURE * numbers):
            return None
        made = cls(step, trunk, rest)
        return made if made._keeps_samples_apart(columns) else None

    def has_room_for(self, columns: Sequence[Array]) -> bool:
        """Turn to these samples, if they are new, and say whether their features fit in memory."""
        if columns is not self._columns:
            self.forget()
            self._columns, samples = columns, len(columns[0])
            made = self._trunk.graph.outputs.values()
            size = sum(math.prod(value.sizes[1:]) * value.dtype.itemsize for value in made)
            if samples * size <= MEMORY_SHARE * free_memory():
                self._features = [np.empty((samples, *v.sizes[1:]), v.dtype) for v in made]
                self._is_known = np.zeros(samples, bool)
        return bool(self._features)

    @property
    def _batch(self) -> int:
        return next(iter(self._trunk.graph.outputs.values())).sizes[0]

    def _keeps_samples_apart(self, columns: Sequence[Array]) -> bool:
        """Whether a sample's features are the same in another place and in other company."""
        rows, inputs = np.arange(self._batch), columns[: len(self._trunk.graph.inputs)]
        others = rows[::-1] // 2
        first, second = (self._trunk.run([c[each] for c in inputs]) for each in (rows, others))
        return all(
            np.allclose(a[others], b, 1e-5, 1e-6) for a, b in zip(first, second, strict=True)
        )

    def run_steps(
        self, feeds: Sequence[Feed], seed: int, first_step: int, stop: StopFlag
    ) -> list[Array]:
        """Run steps as the whole step's plan would, computing only the features that are new."""
        rows = feeds[0].rows
        if (versions := [weight.version for weight in self._weights]) != self._versions:
            self._is_known[:], self._versions = False, versions
        if len(missing := rows[~self._is_known[rows]]):
            batches = np.resize(missing, (math.ceil(len(missing) / self._batch), self._batch))
            inputs = [Feed(source, batches) for source, _ in feeds[: len(self._trunk.graph.inputs)]]
            results = self._trunk.run_steps(inputs, seed, first_step, stop)
            done = batches[: len(results[0])]
            for kept, result in zip(self._features, results, strict=True):
                kept[done] = result
            self._is_known[done] = True
        # With the flag set no step runs, and otherwise the first has its features.
        ready = max(int(self._is_known[rows].all(1).cumprod().sum()), 1)
        by_name = {str(place): feed for place, feed in enumerate(feeds)}
        by_name |= {
            n: Feed(f, rows) for n, f in zip(self._trunk.graph.outputs, self._features, strict=True)
        }
        chosen = [by_name[name] for name in self._rest.graph.inputs]
        return self._rest.run_steps([Feed(s, r[:ready]) for s, r in chosen], seed, first_step, stop)


def _split(graph: Graph, inputs: int, changing: set[Weight]) -> tuple[Graph, Graph]:
    """The part that follows from the first `inputs` and from weights that stay, and the rest.

    What passes between them has a row for each sample.
    """
    samples = dict(list(graph.inputs.items())[:inputs])
    varying = graph.descendants(samples.values())
    unsettled = graph.descendants([*list(graph.inputs.values())[inputs:], *changing, graph.clock])
    batch = next(iter(samples.values())).shape[:1]
    wanted: set[Value] = {*graph.outputs.values(), *graph.updates.values()}
    features: list[Value] = []
    others: list[Node] = []
    for node in reversed(graph.nodes):
        used = [value for value in node.outputs if value in wanted]
        if all(v in varying and v not in unsettled and v.shape[:1] == batch for v in used):
            features += used
        else:
            others.append(node)
            wanted.update(node.inputs)
    named = {f"feature {place}": value for place, value in enumerate(features)}
    still_read = {name: value for name, value in graph.inputs.items() if value in wanted}
    trunk = remove_dead_code(Graph(samples, graph.nodes, named))
    return trunk, replace(graph, inputs=named | still_read, nodes=others[::-1])


def _work(graph: Graph) -> int:
    return sum(int(node.operator.multiply_adds(node)) for node in graph.nodes)

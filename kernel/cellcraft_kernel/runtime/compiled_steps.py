"""A step made ready for inputs of given shapes, and the bounded cache of them."""

import itertools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Graph, TensorDesc
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.stepwise import EagerPlan, NodeCallback, WatchedPlan

SPARE_BYTES = 64 * 2**20
"""The working memory that a recipe's steps may keep, besides that of the two used last."""


@dataclass(eq=False)
class CompiledStep:
    source: Graph | EagerPlan
    context: Context
    inputs: dict[str, TensorDesc]
    """The network's own inputs, without labels or rates."""
    labels: TensorDesc | None
    casts: list[np.dtype[Any]] | None
    """The dtypes that the caller's arrays must be given, unless they have them."""
    last_used: int = field(default=0, init=False)

    @cached_property
    def plan(self) -> Plan:
        return self.context.compile(self.source) if isinstance(self.source, Graph) else self.source

    @property
    def working_bytes(self) -> int:
        return self.plan.working_bytes if "plan" in vars(self) else 0

    @cached_property
    def is_random(self) -> bool:
        graph = self.source
        return isinstance(graph, Graph) and any(graph.clock in node.inputs for node in graph.nodes)

    @property
    def output_names(self) -> list[str]:
        source = self.source
        return list(source.outputs) if isinstance(source, Graph) else source.output_names

    def watched(self, before: NodeCallback | None, after: NodeCallback | None) -> Plan:
        if not isinstance(self.source, Graph):
            raise UnsupportedError("Node callbacks need a network that can be traced.")
        return WatchedPlan(self.source, before, after)


class StepCache:
    """Keeps the steps used last. A key starts with the network's revision and the recipe's key."""

    def __init__(self) -> None:
        self.steps: dict[tuple[Hashable, ...], CompiledStep] = {}
        self.ticks = itertools.count(1)
        self._lock = threading.RLock()

    def add(self, key: tuple[Hashable, ...], build: Callable[[], CompiledStep]) -> CompiledStep:
        with self._lock:
            if key not in self.steps:
                step = build()
                current = [item for item in self.steps.items() if item[0][0] == key[0]]
                current.sort(key=lambda item: -item[1].last_used)
                spare = 0
                for item in [item for item in current if item[0][1] == key[1]][1:]:
                    if (spare := spare + item[1].working_bytes) > SPARE_BYTES:
                        current.remove(item)
                self.steps = dict([*current[: step.context.max_plans - 1], (key, step)])
            return self.steps[key]

    def clear(self) -> None:
        with self._lock:
            self.steps = {}

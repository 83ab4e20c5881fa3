"""A graph of operators, with no side effects but its list of updates."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from cellcraft_kernel.graph.desc import TensorDesc
from cellcraft_kernel.graph.value import Value, Weight

if TYPE_CHECKING:
    from cellcraft_kernel.graph.operator import Operator

MAX_NODES = 100_000


class Origin(NamedTuple):
    """The node that the user drew or wrote, such as `Origin("features.0", "Conv2d")`."""

    address: str
    type: str

    def __str__(self) -> str:
        return f"{self.address} ({self.type})" if self.address else self.type


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    operator: Operator
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origin: Origin | None = None

    @property
    def output(self) -> Value:
        return self.outputs[0]


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run.

    A value that no node produces is one of `inputs`, the `clock`, a Weight, or else a constant.
    Every node reads a Weight as it was before the run; `updates` take effect together at the end.
    """

    inputs: dict[str, Value] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    updates: dict[Weight, Value] = field(default_factory=dict)
    weights: dict[str, Weight] = field(default_factory=dict)
    """Names for weights, where they have any. Running a graph does not need them."""
    clock: Value = field(default_factory=lambda: Value(TensorDesc((2,), "int64")))
    """The run's (seed, step), from which random operators derive their numbers."""

    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    def users(self) -> dict[Value, list[Node]]:
        users: dict[Value, list[Node]] = {}
        for node in self.nodes:
            for value in node.inputs:
                users.setdefault(value, []).append(node)
        return users

    def descendants(self, sources: Iterable[Value]) -> set[Value]:
        """These values, and all that are computed from them."""
        found = set(sources)
        for node in self.nodes:
            if not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    def used_weights(self) -> list[Weight]:
        """Every weight that is read or updated, in order of first use."""
        values = [value for node in self.nodes for value in node.inputs]
        values += [*self.outputs.values(), *self.updates.values(), *self.updates]
        return list(dict.fromkeys(value for value in values if isinstance(value, Weight)))

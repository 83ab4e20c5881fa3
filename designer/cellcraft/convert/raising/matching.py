"""Patterns of kernel operators, and finding them in a graph.

A pattern is an `Op` with patterns for its inputs, `Either` of several, a number, which stands for a
constant that is that number throughout, or a name, which stands for any value, and for the same one
wherever it occurs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cellcraft.convert.raising.tensors import Arrange, StoredTensors
from cellcraft.nn.cell import Cell
from cellcraft_kernel.graph import Array, Graph, Node, Value

COMMUTATIVE = ("Add", "Mul")
Pattern: TypeAlias = "Op | Either | str | float"
Found: TypeAlias = Mapping[str, Any]


class Op:
    """The first output of an operator. With `named`, its Node is found under that name."""

    def __init__(self, operator: str, *inputs: Pattern, named: str = "") -> None:
        self.operator, self.inputs, self.named = operator, inputs, named


class Either:
    """The first of these patterns that leads to a match."""

    def __init__(self, *patterns: Pattern) -> None:
        self.patterns = patterns


def perhaps_reshaped(pattern: Pattern) -> Either:
    return Either(Op("Reshape", pattern), pattern)


class Made(NamedTuple):
    """What stands for a match: `apply`, on the tensors of these values and on any plain numbers."""

    apply: Callable[..., Any]
    operands: Sequence[Any]


class Rule(NamedTuple):
    pattern: Pattern
    make: Callable[[Match], Made | None]
    """It gives None if the match is not what it looks like, and then has made no Parameter."""


@dataclass(frozen=True)
class Match:
    found: Found
    nodes: tuple[Node, ...]
    """The last to run is first."""
    matcher: Matcher

    @property
    def stored(self) -> StoredTensors:
        return self.matcher.stored

    def __getitem__(self, name: str) -> Any:
        return self.found[name]

    def get(self, name: str) -> Any:
        return self.found.get(name)

    @property
    def output(self) -> Value:
        return self.nodes[0].output

    def holds(self, *names: str) -> bool:
        """Whether a layer can hold the values of those of these names that were found."""
        return all(self.stored.holds(self[name]) for name in names if name in self.found)

    def fill(
        self, layer: Cell, slot: str, value: Value | None, arrange: Arrange = np.asarray
    ) -> None:
        """Give a layer a value as its Parameter. Without one, the Parameter stays as it starts."""
        own = getattr(layer, slot)

        def fitted(array: Array) -> Array:
            return arrange(array).reshape(own.shape)

        if value is None or not self.stored.holds(value):
            own.requires_grad = False
        else:
            setattr(layer, slot, self.stored.parameter(value, fitted))


class Matcher:
    def __init__(self, graph: Graph, stored: StoredTensors) -> None:
        self.stored, self.makers = stored, graph.producers()
        paddings = (n.operator.attributes["pads"] for n in graph.nodes if n.operator.name == "Conv")
        self.pads_unevenly = any(p[: len(p) // 2] != p[len(p) // 2 :] for p in paddings)
        """Whether the graph's author padded as TensorFlow does, which is pad_mode "same"."""
        self.batches = {value.shape[:1] for value in graph.inputs.values()}
        self.ranks = {node: rank for rank, node in enumerate(graph.nodes)}
        self._users, self._outputs = graph.users(), set(graph.outputs.values())

    def first(self, rules: Sequence[Rule], node: Node) -> tuple[Made, Match] | None:
        """What the first rule that fits makes of the pattern that ends in a node."""
        for rule in rules:
            for found, nodes in self._search(rule.pattern, node.output, {}, ()):
                match = Match(found, nodes, self)
                if self.is_closed(nodes) and (made := rule.make(match)):
                    return made, match
        return None

    def is_closed(self, nodes: Sequence[Node]) -> bool:
        """Whether others read nothing of these nodes but constants and the first one's outputs."""
        return all(
            value not in self._outputs and all(user in nodes for user in self._users.get(value, ()))
            for node in nodes[1:]
            for value in node.outputs
            if not self.stored.holds(value)
        )

    def _search(
        self, pattern: Pattern, value: Value, found: Found, nodes: tuple[Node, ...]
    ) -> Iterator[tuple[Found, tuple[Node, ...]]]:
        if isinstance(pattern, str):
            if found.get(pattern, value) is value:
                yield {**found, pattern: value}, nodes
        elif isinstance(pattern, Either):
            for each in pattern.patterns:
                yield from self._search(each, value, found, nodes)
        elif not isinstance(pattern, Op):
            number = self.stored.number(value)
            if number is not None and math.isclose(number, pattern, rel_tol=1e-6):
                yield found, nodes
        elif (node := self.makers.get(value)) and value is node.output:
            if node.operator.name == "StopGradient" and nodes:
                yield from self._search(pattern, node.inputs[0], found, (*nodes, node))
            elif node.operator.name == pattern.operator and len(node.inputs) == len(pattern.inputs):
                if found.get(pattern.named, node) is not node:
                    return
                found = {**found, pattern.named: node} if pattern.named else found
                orders = [node.inputs, node.inputs[::-1]][: 1 + (pattern.operator in COMMUTATIVE)]
                for inputs in orders:
                    yield from self._search_all(pattern.inputs, inputs, found, (*nodes, node))

    def _search_all(
        self,
        patterns: Sequence[Pattern],
        values: Sequence[Value],
        found: Found,
        nodes: tuple[Node, ...],
    ) -> Iterator[tuple[Found, tuple[Node, ...]]]:
        if not patterns:
            yield found, nodes
            return
        for further in self._search(patterns[0], values[0], found, nodes):
            yield from self._search_all(patterns[1:], values[1:], *further)


def lies_along(value: Value, axis: int, x: Value) -> bool:
    """Whether a value has one element for each place along an axis of x, as it broadcasts."""
    shape = (1,) * (x.desc.rank - value.desc.rank) + value.shape
    return shape == tuple(n if at == axis % x.desc.rank else 1 for at, n in enumerate(x.shape))


def reduced_axes(match: Match, *operators: str) -> tuple[int, ...]:
    """The axes of x that all of a match's reductions work along, if they stay in place."""
    x = match["x"]
    reductions = [node for node in match.nodes if node.operator.name in operators]
    each = {
        tuple(sorted(a % x.desc.rank for a in n.operator.attributes["axes"])) for n in reductions
    }
    axes = min(each)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    reduced = {node.output for node in reductions}
    for node in reversed(match.nodes):
        if not reduced.isdisjoint(node.inputs):
            if node.output.shape != x.shape:
                reduced.add(node.output)
            elif any(v.shape not in (kept, x.shape) for v in reduced.intersection(node.inputs)):
                return ()
    return axes if len(each) == 1 else ()

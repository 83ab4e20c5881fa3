"""The tensors of a graph that are known before it runs, and the Parameters that they become."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from cellcraft.convert.raising.lowering import Lowered
from cellcraft.design.weights.pool import parameter_of
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import OPERATORS, Array, Graph, Node, Value, Weight, constant
from cellcraft_kernel.graph.dims import symbols_in

REARRANGING = ("Reshape", "Transpose", "Slice", "Split", "Concat", "Cast")
LARGEST_FILLED = 2**16
"""Elements. A larger broadcast constant is made when the network runs."""

Arrange = Callable[[Array], Array]


class Claim(NamedTuple):
    """A Parameter that was made of a value."""

    value: Value
    arrange: Arrange
    parameter: Parameter


class StoredTensors:
    """Constants are worked out. A weight is followed only while its elements are merely moved, so
    that a layer can hold them in its own order and learn just as the original does.

    The weights that are named in `as_they_are` are not followed at all.
    """

    def __init__(self, lowered: Lowered, graph: Graph, as_they_are: Collection[str]) -> None:
        self.names: dict[Value, str] = {}
        """The file's name for each Parameter's weight, each constant, and each input of ids."""
        self.overlapping: set[str] = set()
        """The weights of which two Parameters have some elements in common, but not all."""
        self._given_names, self._makers = lowered.names, graph.producers()
        self._arrays: dict[Value, Array] = {}
        self._sources: dict[Value, tuple[Value, ...]] = {}
        self._claims: dict[Value, list[Claim]] = {}
        self._opaque = {value for value, name in lowered.names.items() if name in as_they_are}
        for node in graph.nodes:
            self._follow(node)

    def _follow(self, node: Node) -> None:
        name = node.operator.name
        if name not in OPERATORS or not _is_concrete(node) or not all(map(self.holds, node.inputs)):
            return
        sources = list(map(self.sources, node.inputs))
        is_moved = name in REARRANGING and all(sources) and node.output.dtype.kind == "f"
        is_large = name == "Expand" and math.prod(node.output.sizes) > LARGEST_FILLED
        if is_moved if any(sources) else not is_large:
            results = node.operator.all_outputs(*(constant(self.array(v)) for v in node.inputs))
            self._arrays |= {old: new.array for old, new in zip(node.outputs, results, strict=True)}
            weights = tuple(dict.fromkeys(weight for each in sources for weight in each))
            self._sources |= dict.fromkeys(node.outputs, weights)

    def holds(self, value: Value) -> bool:
        """Whether a layer could hold a value: it is a constant, or weights in some order."""
        return (value.has_array and value not in self._opaque) or value in self._arrays

    def array(self, value: Value) -> Array:
        return value.array if value.has_array else self._arrays[value]

    def sources(self, value: Value) -> tuple[Value, ...]:
        """The weights whose elements a value has."""
        return (value,) if isinstance(value, Weight) else self._sources.get(value, ())

    def is_constant(self, value: Value) -> bool:
        return self.holds(value) and not self.sources(value)

    def number(self, value: Value) -> float | None:
        """The number that a constant is throughout."""
        node = self._makers.get(value)
        is_spread = node and node.operator.name in ("Expand", "Reshape", "Slice", "AssumeShape")
        if node and is_spread and (number := self.number(node.inputs[0])) is not None:
            return number
        if not self.is_constant(value) or not (array := self.array(value)).size:
            return None
        is_uniform = array.flat[0] == array.flat[-1] and (array == array.flat[0]).all()
        return (
            float(str(array.flat[0]) if array.dtype.kind == "f" else array.flat[0])
            if is_uniform
            else None
        )

    def name(self, value: Value) -> str:
        """What the design calls the stored tensor that a value is, or is a rearrangement of."""
        while value not in self._given_names:
            node = self._makers.get(value)
            if node is None or node.operator.name not in REARRANGING:
                return ""
            value = node.inputs[0]
        return self._given_names[value]

    def parameter(self, value: Value, arrange: Arrange = np.asarray) -> Parameter:
        """A Parameter of a value's elements, so arranged. The same elements give the same one."""
        sources = self.sources(value)
        earlier = [claim for source in sources for claim in self._claims.get(source, ())]
        offsets: dict[Value, int] = {}
        places = arrange(self._places(value, offsets)) if earlier else np.empty(0)
        for claim in earlier:
            theirs = claim.arrange(self._places(claim.value, offsets))
            if np.array_equal(places, theirs):
                return claim.parameter
            if np.isin(places, theirs).any():
                self.overlapping.update(self._given_names[source] for source in sources)
        parameter = parameter_of(arrange(self.array(value)))
        parameter.requires_grad = any(
            isinstance(each, Weight) and each.trainable for each in sources
        )
        self.names[parameter.value] = self.name(value)
        for source in sources:
            self._claims.setdefault(source, []).append(Claim(value, arrange, parameter))
        return parameter

    def _places(self, value: Value, offsets: dict[Value, int]) -> Array:
        """For each element of a value, a number that stands for the weight's element that it is."""
        if isinstance(value, Weight):
            start = offsets.setdefault(value, sum(math.prod(each.sizes) for each in offsets))
            return np.arange(start, start + math.prod(value.sizes)).reshape(value.sizes)
        node = self._makers[value]
        inputs = [self._places(each, offsets) for each in node.inputs]
        if node.operator.name == "Cast":
            return inputs[0]
        return node.operator.all_outputs(*map(constant, inputs))[node.outputs.index(value)].array


def _is_concrete(node: Node) -> bool:
    shapes = tuple(value.shape for value in node.outputs)
    return not symbols_in((*shapes, *node.operator.attributes.values()))

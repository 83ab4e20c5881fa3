"""A network seen as a decoder: which input takes the tokens, how many, and where the scores are."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    Builder,
    Graph,
    Symbolic,
    TensorDesc,
    Value,
    constant,
    replay,
    substitute,
    symbol,
)
from cellcraft_kernel.operators.indexing import Gather, Slice
from cellcraft_kernel.runtime.network import Network

LONGEST = 2**20
"""The context of a network that states no limit."""

COMPANIONS: dict[str, Callable[[int], Array]] = {
    "mask": np.ones,
    "position": np.arange,
    "token_type": np.zeros,
}
"""What a further input holds for a text of some length, by a word in the input's name."""


class Decoder:
    """A network that takes N×T tokens, and scores the next token after each or after the last.

    `context` is the most tokens that it reads, and with `is_fixed` the only number.
    """

    def __init__(
        self, network: Network, declared: Mapping[str, TensorDesc] | None, longest: int | None
    ) -> None:
        self.network = network
        self.inputs = dict(declared or {"tokens": TensorDesc(("N", "T"), np.int32)})
        self._name = next((n for n in self.inputs if not _companion(n)), next(iter(self.inputs)))
        tokens = self.inputs[self._name]
        if tokens.rank != 2 or tokens.dtype.kind not in "iu":
            raise UnsupportedError(
                f"To generate, a network takes tokens, as N×T whole numbers, but its input "
                f"{self._name} is {tokens}."
            )
        for name, desc in self.inputs.items():
            if name != self._name and not (_companion(name) and desc.rank == 2):
                raise UnsupportedError(
                    f"To generate, a network takes tokens, and perhaps their mask and positions, "
                    f"but this one also takes {name} ({desc})."
                )
        self.dtype = tokens.dtype
        batch, length = tokens.shape
        self.batch = batch if isinstance(batch, int) else 1
        self.is_fixed = isinstance(length, int)
        self.context = (
            length if isinstance(length, int) else min(longest or LONGEST, *self._table_limits())
        )

    def arrays(self, tokens: Array) -> list[Array]:
        """The network's inputs for one text."""
        rows = [
            tokens if name == self._name else COMPANIONS[_companion(name)](len(tokens))
            for name in self.inputs
        ]
        return [
            np.tile(row.astype(desc.dtype), (self.batch, 1))
            for row, desc in zip(rows, self.inputs.values(), strict=True)
        ]

    def record(self, length: int) -> Graph:
        """The graph from so many tokens to the scores. Any further inputs are constants in it."""
        arrays = dict(zip(self.inputs, self.arrays(np.zeros(length, self.dtype)), strict=True))
        with Builder() as builder:
            tokens = builder.input(self._name, TensorDesc((self.batch, length), self.dtype))
            inputs = [tokens if n == self._name else constant(a) for n, a in arrays.items()]
            outputs = self.network.apply(inputs, False)
        name = scores_name(list(outputs))
        builder.graph.outputs = {name: outputs[name]}
        return remove_dead_code(builder.graph)

    def _table_limits(self) -> Iterator[int]:
        """The length at which each table of positions or of masks runs out."""
        yield LONGEST
        descs = [TensorDesc((self.batch, symbol("T")), d.dtype) for d in self.inputs.values()]
        try:
            graph = self.network.record(descs, False)
        except Exception:  # Users' code fails on a symbolic size in ways of its own.
            return
        varying = depending_on(graph, graph.inputs[list(graph.inputs)[self._place]])
        for node in graph.nodes:
            if node.output in varying:
                continue
            match node.operator:
                case Slice(ends=ends, axes=axes):
                    for end, axis in zip(ends, axes, strict=True):
                        size = node.inputs[0].shape[axis]
                        if isinstance(end, Symbolic) and isinstance(size, int):
                            yield size - substitute(end, {"T": 0})
                case Gather(axis=axis) if symbol("T") in node.inputs[1].shape:
                    if isinstance(size := node.inputs[0].shape[axis], int):
                        first, second = (self._highest(graph, node.inputs[1], n) for n in (1, 2))
                        if second == first + 1:
                            yield size - first

    @property
    def _place(self) -> int:
        return list(self.inputs).index(self._name)

    def _highest(self, graph: Graph, indices: Value, length: int) -> int:
        """The highest of some indices that depend only on the text's length."""
        part = remove_dead_code(Graph(graph.inputs, graph.nodes, {"indices": indices}))
        inputs = [constant(array) for array in self.arrays(np.zeros(length, self.dtype))]
        with Builder(execute=True):
            return int(replay(part, inputs)["indices"].array.max())


def scores_name(outputs: list[str]) -> str:
    return "logits" if "logits" in outputs else outputs[0]


def depending_on(graph: Graph, source: Value) -> set[Value]:
    found = {source}
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def _companion(name: str) -> str:
    return next((word for word in COMPANIONS if word in name.lower()), "")

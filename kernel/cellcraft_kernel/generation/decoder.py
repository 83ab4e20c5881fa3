"""A network seen as a decoder: which input takes the tokens, how many, and where the scores are."""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    Builder,
    Dim,
    Graph,
    Symbolic,
    TensorDesc,
    Value,
    constant,
    replay,
    substitute,
    symbol,
)
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.indexing import Gather, Range, Slice
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.runtime.network import Network

LENGTH = "T"
LONGEST = 2**20
"""The context of a network that states no limit."""
LONGEST_TRIED = 4097

COMPANIONS: dict[str, Callable[[Dim], Value]] = {
    "mask": lambda _: constant(1),
    "position": lambda length: Range(0, length)(),
    "token_type": lambda _: constant(0),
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
        self.flexible: Graph | None = None
        """The graph for any length, if the network's code can do without knowing it."""
        if not self.is_fixed:
            # Users' code fails on a symbolic size in ways of its own.
            with contextlib.suppress(Exception):
                self.flexible = self.record(symbol(LENGTH))
        if isinstance(length, int):
            self.context = length
        elif self.flexible:
            self.context = min([longest or LONGEST, *_table_limits(self.flexible)])
        else:
            self.context = longest or self._longest_accepted()

    def _longest_accepted(self) -> int:
        """The longest text that records without an error, for code that checks the length."""

        def refuses(length: int) -> bool:
            try:
                self.record(length)
            except Exception:
                return True
            return False

        if not refuses(LONGEST_TRIED) or refuses(2):
            return LONGEST
        return bisect.bisect_left(range(2, LONGEST_TRIED), True, key=refuses) + 1

    def _all_inputs(self, tokens: Value) -> list[Value]:
        return [
            tokens
            if name == self._name
            else Expand(tokens.shape)(
                cast(COMPANIONS[_companion(name)](tokens.shape[1]), desc.dtype)
            )
            for name, desc in self.inputs.items()
        ]

    def arrays(self, tokens: Sequence[int]) -> list[Array]:
        """The network's inputs for one text."""
        with Builder(execute=True):
            inputs = self._all_inputs(constant([tokens] * self.batch, self.dtype))
        return [value.array for value in inputs]

    def record(self, length: Dim) -> Graph:
        """The graph from so many tokens to the scores. It makes any further inputs itself."""
        with Builder() as builder:
            tokens = builder.input(self._name, TensorDesc((self.batch, length), self.dtype))
            outputs = self.network.apply(self._all_inputs(tokens), False)
        name = scores_name(list(outputs))
        builder.graph.outputs = {name: outputs[name]}
        return remove_dead_code(builder.graph)


def _table_limits(graph: Graph) -> Iterator[int]:
    """The length at which each table of positions or of masks runs out."""
    (tokens,) = graph.inputs.values()
    varying = graph.descendants([tokens])

    def highest(indices: Value, length: int) -> int:
        part = remove_dead_code(Graph(graph.inputs, graph.nodes, {"indices": indices}))
        text = constant(np.zeros((int(tokens.shape[0]), length), tokens.dtype))
        with Builder(execute=True):
            return int(replay(part, [text])["indices"].array.max())

    for node in graph.nodes:
        match None if node.output in varying else node.operator:
            case Slice(ends=ends, axes=axes):
                for end, axis in zip(ends, axes, strict=True):
                    size = node.inputs[0].shape[axis]
                    if isinstance(end, Symbolic) and isinstance(size, int):
                        yield size - substitute(end, {LENGTH: 0})
            case Gather(axis=axis) if symbol(LENGTH) in node.inputs[1].shape:
                if isinstance(size := node.inputs[0].shape[axis], int):
                    first, second = (highest(node.inputs[1], length) for length in (1, 2))
                    if second == first + 1:
                        yield size - first


def scores_name(outputs: list[str]) -> str:
    return "logits" if "logits" in outputs else outputs[0]


def _companion(name: str) -> str:
    return next((word for word in COMPANIONS if word in name.lower()), "")

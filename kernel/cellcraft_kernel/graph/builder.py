"""The one place where an operator is applied: executed, recorded in a graph, or both.

Layers and gradient rules call operators and never know which it is. Outside any `with Builder()`
block, operators execute and nothing is recorded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Self

import numpy as np

from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph.desc import TensorDesc
from cellcraft_kernel.graph.graph import Graph, Node, Origin
from cellcraft_kernel.graph.randomness import next_key
from cellcraft_kernel.graph.value import Value, Weight, constant

if TYPE_CHECKING:
    from cellcraft_kernel.graph.operator import Operator


class Builder:
    """Records the operators that are applied inside its `with` block.

    With `execute` it also computes them, which makes `graph` the tape of an eager call.
    """

    def __init__(self, execute: bool = False) -> None:
        self.execute = execute
        self.graph = Graph()
        self.origin: Origin | None = None
        self._visits: Counter[str] = Counter()
        self._streams = 0
        self._tokens: list[Token[Builder | None]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._tokens.pop())

    def input(self, name: str, desc: TensorDesc) -> Value:
        self.graph.inputs[name] = value = Value(desc)
        return value

    def new_stream(self) -> int:
        """A number for one random operator, which no other in the graph has."""
        self._streams += 1
        return self._streams

    def visit(self, address: str) -> str:
        """Count a visit to one of the user's nodes. The second is called `address#2`."""
        self._visits[address] += 1
        return address if self._visits[address] == 1 else f"{address}#{self._visits[address]}"

    def forget_visits(self) -> None:
        self._visits.clear()


_current: ContextVar[Builder | None] = ContextVar("builder", default=None)
current_builder = _current.get


def is_executing() -> bool:
    builder = _current.get()
    return builder is None or builder.execute


def apply(operator: Operator, inputs: tuple[Value, ...]) -> tuple[Value, ...]:
    builder = _current.get()
    inferred = operator.infer(*[value.desc for value in inputs])
    descs = inferred if isinstance(inferred, tuple) else (inferred,)
    for desc in descs:
        desc.check_size()
    if builder is None or builder.execute:
        with np.errstate(all="ignore"):
            computed = operator.compute(*[value.array for value in inputs])
            arrays = computed if isinstance(computed, tuple) else (computed,)
            outputs = tuple(
                [Value(d, np.asarray(a, d.dtype)) for d, a in zip(descs, arrays, strict=True)]
            )
    else:
        outputs = tuple([Value(desc) for desc in descs])
        if updates := builder.graph.updates:
            inputs = tuple(updates.get(v, v) if isinstance(v, Weight) else v for v in inputs)
    if builder is not None:
        builder.graph.nodes.append(Node(operator, inputs, outputs, builder.origin))
    return outputs


def assign(weight: Weight, value: Value) -> None:
    """Give `weight` new values, which the operators applied after this call will read."""
    builder = _current.get()
    if builder is None or builder.execute:
        weight.assign(value.array)
    else:
        builder.graph.updates[weight] = value


def random_source() -> tuple[Value, int]:
    """The clock for one random operator to read, and a stream number that is its alone."""
    builder = _current.get()
    if builder is None or builder.execute:
        return constant(next_key(), np.int64), 0
    return builder.graph.clock, builder.new_stream()


@contextmanager
def located(address: str, type_name: str) -> Iterator[None]:
    """Credit the operators applied inside, and their errors, to one of the user's nodes.

    The outermost claim wins, so a layer's inner layers stay inside it. A second visit to one
    address becomes `address#2`.
    """
    builder = _current.get()
    if builder is not None and builder.origin is not None:
        yield
        return
    if builder is not None:
        address = builder.visit(address)
        builder.origin = Origin(address, type_name)
    try:
        yield
    except CellcraftError as error:
        error.origin = Origin(address, type_name)
        raise
    finally:
        if builder is not None:
            builder.origin = None

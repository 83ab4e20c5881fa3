"""Writes the kernel that evaluates some formulas, a thread for each element.

Sizes, strides and numbers are the kernel's arguments. Its text depends only on the formulas and
on how many loops they need, so layers of other sizes share it, and no text of a user's is in it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.compiler.layout import Buffer, Sizes
from cellcraft_kernel.devices.cuda.terms import Element, Number, Position, Reduction, Term, walk

Argument = Buffer | np.generic


class Store(NamedTuple):
    target: Element
    value: Term
    when: Term | None = None
    adds: bool = False
    """Add to the target atomically, for when several elements may have the same one."""

    @property
    def terms(self) -> list[Term]:
        return [*self.target.operands, self.value, *([] if self.when is None else [self.when])]


Use = tuple[Position, Reduction | None]
"""A position, and the reduction in whose loop it is used."""


class Loop(NamedTuple):
    size: int
    strides: dict[Use, int]


def _stride(position: Position, axis: int) -> int:
    has_axis = -axis <= len(position.shape) and position.shape[axis] != 1
    return position.strides[axis] if has_axis else 0


def _merged(loops: Iterable[Loop]) -> list[Loop]:
    """As few loops as pass through the same elements in the same order."""
    merged: list[Loop] = []
    for size, strides in loops:
        if size == 1:
            continue
        if merged and all(merged[-1].strides[use] == size * step for use, step in strides.items()):
            size *= merged.pop().size
        merged.append(Loop(size, strides))
    return merged


def _uses(terms: Iterable[Term], reduction: Reduction | None) -> list[Use]:
    return [(each, reduction) for each in walk(terms) if isinstance(each, Position)]


class KernelWriter:
    """Each thread reads all that it needs before it writes, so a target may also be a source."""

    def __init__(self, shape: Sizes, stores: Sequence[Store]) -> None:
        self.arguments: list[Argument] = []
        self._parameters: list[str] = []
        self._buffers: dict[Buffer, str] = {}
        self._lines: list[str] = []
        self._depth = 1

        needed = [each for store in stores for each in store.terms]
        uses = _uses(needed, None)
        for each in walk(needed):
            uses += _uses([each.body], each) if isinstance(each, Reduction) else []
        loops = _merged(
            Loop(
                shape[axis],
                {
                    (position, inside): _stride(position, axis)
                    * (inside is None or axis not in inside.axes)
                    for position, inside in uses
                },
            )
            for axis in range(-len(shape), 0)
        )
        count = self._argument("count", np.int64(math.prod(shape)))
        self._open(f"for item in range(cuda.grid(1), {count}, cuda.gridsize(1)):")
        names = self._evaluate(needed, self._counters("item", loops), None)
        for store in stores:
            self._write(store, names)

    @property
    def text(self) -> str:
        return "\n".join([f"def evaluate({', '.join(self._parameters)}):", *self._lines, ""])

    def _argument(self, role: str, value: Argument) -> str:
        self.arguments.append(value)
        self._parameters.append(f"{role}{len(self._parameters)}")
        return self._parameters[-1]

    def _buffer(self, buffer: Buffer) -> str:
        if buffer not in self._buffers:
            self._buffers[buffer] = self._argument("buffer", buffer)
        return self._buffers[buffer]

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def _open(self, text: str) -> None:
        self._line(text)
        self._depth += 1

    def _assign(self, role: str, dtype: Any, expression: str) -> str:
        """The cast undoes numba's widening of integers, and of floats that meet them."""
        name = f"{role}{len(self._lines)}"
        self._line(f"{name} = np.{_type_name(dtype)}({expression})")
        return name

    def _counters(self, flat: str, loops: list[Loop]) -> dict[str, Loop]:
        """Take one number apart into a counter for each loop."""
        counters, rest = {}, self._assign("rest", np.uint32, flat)
        for loop in reversed(loops[1:]):
            size = self._argument("size", np.uint32(loop.size))
            counters[self._assign("counter", np.int32, f"{rest} % {size}")] = loop
            rest = self._assign("rest", np.uint32, f"{rest} // {size}")
        if loops:
            counters[self._assign("counter", np.int32, rest)] = loops[0]
        return counters

    def _evaluate(
        self, results: list[Term], counters: dict[str, Loop], inside: Reduction | None
    ) -> dict[Term, str]:
        names: dict[Term, str] = {}
        for each in walk(results):
            operands = [names[operand] for operand in each.operands]
            if isinstance(each, Number):
                names[each] = self._argument("number", each.value)
            elif isinstance(each, Position):
                names[each] = self._position((each, inside), counters)
            elif isinstance(each, Element):
                element = f"{self._buffer(each.buffer)}[{operands[0]}]"
                names[each] = self._assign("value", each.dtype, element)
            elif isinstance(each, Reduction):
                assert inside is None
                names[each] = self._reduce(each, operands[0], counters)
            else:
                names[each] = self._assign("value", each.dtype, each.template.format(*operands))
        return names

    def _position(self, use: Use, counters: dict[str, Loop]) -> str:
        addends = [self._argument("offset", np.int32(use[0].offset))]
        for counter, loop in counters.items():
            if (stride := loop.strides[use]) == 1:
                addends.append(counter)
            elif stride:
                addends.append(f"{counter} * {self._argument('stride', np.int32(stride))}")
        return self._assign("index", np.int32, " + ".join(addends))

    def _reduce(self, reduction: Reduction, part: str, counters: dict[str, Loop]) -> str:
        body, uses = reduction.body, _uses([reduction.body], reduction)
        loops = _merged(
            Loop(body.shape[axis], {use: _stride(use[0], axis) for use in uses})
            for axis in reduction.axes
        )
        total = self._assign("total", body.dtype, self._argument("number", reduction.start.value))
        count = self._argument("count", np.int64(math.prod(loop.size for loop in loops)))
        parts = self._argument("parts", np.int32(reduction.parts))
        self._open(f"for term in range({part}, {count}, {parts}):")
        value = self._evaluate([body], counters | self._counters("term", loops), reduction)[body]
        combined = reduction.template.format(total, value)
        self._line(f"{total} = np.{_type_name(body.dtype)}({combined})")
        self._depth -= 1
        return total

    def _write(self, store: Store, names: dict[Term, str]) -> None:
        buffer, index = self._buffer(store.target.buffer), names[store.target.operands[0]]
        value = names[store.value]
        line = f"{buffer}[{index}] = {value}"
        line = f"cuda.atomic.add({buffer}, {index}, {value})" if store.adds else line
        self._line(line if store.when is None else f"if {names[store.when]}: {line}")


def _type_name(dtype: Any) -> str:
    return "bool_" if np.dtype(dtype).kind == "b" else np.dtype(dtype).name

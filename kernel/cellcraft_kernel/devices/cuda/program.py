"""A list of kernel launches, and the ways to add to it. Nothing here touches the card."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cellcraft_kernel.compiler.layout import Buffer, Sizes, View
from cellcraft_kernel.devices.cuda.source import Argument, KernelWriter, Store
from cellcraft_kernel.devices.cuda.terms import (
    Formula,
    Number,
    Reduction,
    broadcast,
    load,
    term,
    where,
)
from cellcraft_kernel.graph import Array, Origin

CELL = 4
"""In a tiled product, each thread computes CELL × CELL results."""
DEPTH = 16
"""How many terms of a tiled product's sums are in shared memory at a time."""


class Geometry(NamedTuple):
    threads: int = 256
    """In a block. It is a square number."""
    blocks: int = 512
    """How many keep a card busy."""
    serial: int = 32
    """How many terms of a sum are too few to share among threads."""


class Tiling(NamedTuple):
    """How a block's threads are arranged over one tile of a product."""

    row_threads: int
    column_threads: int


class Launch(NamedTuple):
    kernel: str | Tiling
    """The text of a kernel, or which tiled product."""
    blocks: int
    arguments: Sequence[Argument]


class Program:
    def __init__(self, geometry: Geometry, status: View | None = None) -> None:
        self.geometry = geometry
        self.launches: list[Launch] = []
        self.origin: Origin | None = None
        self.constants: dict[Buffer, Array] = {}
        self._by_content: dict[tuple[np.dtype[Any], bytes], Buffer] = {}
        self.status = status or self.allocate((4,), np.int64)
        """The seed, the step, whether an index was out of range, and how many steps are done."""
        self.clock = self.status.narrow(0, 0, 2)
        self.step, self.fault, self.done = (self.status.part(place) for place in (1, 2, 3))

    def allocate(self, shape: Sizes, dtype: DTypeLike = np.float32) -> View:
        return View.dense(Buffer(math.prod(shape), np.dtype(dtype), self.origin), shape)

    def constant(self, array: Array) -> View:
        key = array.dtype, array.tobytes()
        if key not in self._by_content:
            buffer = self._by_content[key] = self.allocate(array.shape, array.dtype).buffer
            self.constants[buffer] = np.frombuffer(key[1], array.dtype)
        return View.dense(self._by_content[key], array.shape)

    def launch(self, stores: Sequence[Store], shape: Sizes | None = None) -> None:
        shape = broadcast(store.target.shape for store in stores) if shape is None else shape
        if count := math.prod(shape):
            writer = KernelWriter(shape, stores)
            blocks = min(-(-count // self.geometry.threads), self.geometry.blocks)
            self.launches.append(Launch(writer.text, blocks, writer.arguments))

    def store(self, pairs: Iterable[tuple[View, Any]], unless_faulty: bool = False) -> None:
        """Compute formulas into views of one shape, in one kernel."""
        when = load(self.fault) == 0 if unless_faulty else None
        self.launch([Store(load(to), term(value, to.buffer.dtype), when) for to, value in pairs])

    def computed(self, formula: Formula, shape: Sizes | None = None) -> View:
        target = self.allocate(formula.shape if shape is None else shape, formula.dtype)
        self.store([(target, formula)])
        return target

    def kept(self, formula: Formula) -> Formula:
        """The formula computed once, for one that is costly and will be read many times."""
        return load(self.computed(formula))

    def dense(self, view: View) -> View:
        return view if view.is_dense() else self.computed(load(view))

    def reshaped(self, view: View, shape: Sizes) -> View:
        if not view.size:
            return self.allocate(shape, view.buffer.dtype)
        return view.reshape(shape) or self.reshaped(self.computed(load(view)), shape)

    def reduce(self, combine: np.ufunc, body: Formula, axes: Iterable[int]) -> Formula:
        """Combine along axes, which stay with size 1. A long run is shared out in a fixed order."""
        rank = len(body.shape)
        axes = tuple(sorted(axis % rank - rank for axis in axes))
        if not axes:
            return body
        threads, blocks, serial = self.geometry
        terms = math.prod(body.shape[axis] for axis in axes)
        results = max(math.prod(body.shape) // max(terms, 1), 1)
        if (parts := min(terms // serial, threads * blocks // results)) > 2:
            return self.reduce(combine, self.kept(Reduction(combine, body, axes, parts)), axes)
        return Reduction(combine, body, axes)

    def total(self, body: Formula, axes: Iterable[int]) -> Formula:
        return self.reduce(np.add, body, axes)

    def report(self, is_wrong: Formula) -> None:
        """Raise the fault flag if this holds anywhere. From then on, no weight changes."""
        self.launch([Store(load(self.fault), Number(1, np.int64), is_wrong)], is_wrong.shape)

    def picked(self, view: View, tables: Mapping[int, Array], fill: float = 0) -> Formula:
        """Along each axis with a table, the elements that it lists, and `fill` where it says -1.

        The tables broadcast against the view.
        """
        if not view.size:
            return Number(fill, view.buffer.dtype)
        shift: Formula = None
        inside: Formula = None
        for axis, table in tables.items():
            offsets = np.maximum(table, 0) * view.strides[axis]
            step = load(self.constant(offsets.astype(np.int32)))
            shift, view = step if shift is None else shift + step, view.narrow(axis, 0, 1)
            if (table < 0).any():
                is_listed = load(self.constant(table >= 0))
                inside = is_listed if inside is None else inside & is_listed
        values = load(view, shift)
        return values if inside is None else where(inside, values, Number(fill, values.dtype))

    def padded(
        self, view: View, pairs: Sequence[tuple[int, int]], mode: Any = "constant", fill: float = 0
    ) -> View:
        tables = {}
        for axis, (size, pair) in enumerate(zip(view.shape, pairs, strict=True)):
            if any(pair):
                sources = np.pad(np.arange(1, size + 1), pair, mode) - 1
                tables[axis] = sources.reshape(-1, *[1] * (len(pairs) - axis - 1))
        shape = tuple(size + sum(pair) for size, pair in zip(view.shape, pairs, strict=True))
        return self.computed(self.picked(view, tables, fill), shape) if tables else view


def with_units(view: View, axis: int, count: int = 1) -> View:
    """The view with `count` more axes of size 1, before `axis`."""
    return view.restride(
        (*view.shape[:axis], *[1] * count, *view.shape[axis:]),
        (*view.strides[:axis], *[0] * count, *view.strides[axis:]),
    )

"""Where a tensor's elements lie in memory.

A View is a buffer, an offset and a stride for each axis, as in NumPy, so transposing, slicing,
broadcasting and most reshaping move nothing. An *order* lists axes from the outermost in memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cellcraft_kernel.graph import Graph, Origin, Value
from cellcraft_kernel.operators.convolution import Convolution
from cellcraft_kernel.operators.pooling import Pooling
from cellcraft_kernel.operators.shape import Concat, Reshape, Transpose

Sizes: TypeAlias = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Buffer:
    size: int
    dtype: np.dtype[Any]
    origin: Origin | None
    is_batched: bool = False
    """It consists of one equal slab for each sample of the batch."""
    is_fixed: bool = False
    """No step changes it."""


class View(NamedTuple):
    buffer: Buffer
    offset: int
    shape: Sizes
    strides: Sizes

    @classmethod
    def dense(cls, buffer: Buffer, shape: Sizes, order: Sizes | None = None) -> View:
        return cls(buffer, 0, shape, dense_strides(shape, order))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Sizes:
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest and the highest element of the buffer that the view reaches."""
        lowest = highest = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                lowest += (size - 1) * stride
            else:
                highest += (size - 1) * stride
        return lowest, highest

    @property
    def is_broadcast(self) -> bool:
        return any(n > 1 and not stride for n, stride in zip(self.shape, self.strides, strict=True))

    def has_strides(self, strides: Sizes) -> bool:
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, strides, strict=True)
        )

    def is_dense(self, order: Sizes | None = None) -> bool:
        return self.has_strides(dense_strides(self.shape, order))

    def restride(self, shape: Iterable[int], strides: Iterable[int], shift: int = 0) -> View:
        return View(self.buffer, self.offset + shift, tuple(shape), tuple(strides))

    def transpose(self, *axes: int) -> View:
        return self.restride([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def broadcast(self, shape: Sizes) -> View:
        if shape == self.shape:
            return self
        strides = [0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True)]
        return self.restride(shape, [0] * (len(shape) - len(strides)) + strides)

    def part(self, *parts: slice | int) -> View:
        """A view of part of this one, as NumPy's `array[parts]` is."""
        shape, strides, shift = [], [], 0
        for part, size, stride in zip(parts, self.shape, self.strides, strict=False):
            if isinstance(part, int):
                shift += part * stride
                continue
            chosen = range(size)[part]
            shape.append(len(chosen))
            strides.append(stride * chosen.step if len(chosen) > 1 else stride)
            shift += chosen.start * stride if chosen else 0
        rest = slice(len(parts), None)
        return self.restride((*shape, *self.shape[rest]), (*strides, *self.strides[rest]), shift)

    def narrow(self, axis: int, start: int, count: int) -> View:
        return self.part(*[slice(None)] * axis, slice(start, start + count))

    def split(self, axis: int, outer: int) -> View:
        """One axis as two, the first of size `outer`."""
        inner, stride = self.shape[axis] // outer, self.strides[axis]
        return self.restride(
            (*self.shape[:axis], outer, inner, *self.shape[axis + 1 :]),
            (*self.strides[:axis], inner * stride, stride, *self.strides[axis + 1 :]),
        )

    def reshape(self, shape: Sizes) -> View | None:
        """The same elements in another shape, or None if axes to merge are unevenly spaced."""
        strides = [0] * len(shape)
        for old, new in matching_axes(self.shape, shape):
            step = self.strides[old[-1]]
            expected = step
            for axis in reversed(old):
                if self.strides[axis] != expected:
                    return None
                expected *= self.shape[axis]
            for axis in reversed(new):
                strides[axis], step = step, step * shape[axis]
        return self.restride(shape, strides)

    def order_for_reshape(self, shape: Sizes) -> Sizes:
        """The order nearest to this one in which `reshape` succeeds."""
        runs = [old for old, _ in matching_axes(self.shape, shape)]
        runs.sort(key=lambda run: -max(abs(self.strides[axis]) for axis in run))
        units = [axis for axis, size in enumerate(self.shape) if size == 1]
        return (*units, *[axis for run in runs for axis in run])


def dense_strides(shape: Sizes, order: Sizes | None = None) -> Sizes:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def matching_axes(old: Sizes, new: Sizes) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements in two shapes, without axes of 1."""
    olds, news = ([axis for axis, n in enumerate(shape) if n > 1][::-1] for shape in (old, new))
    runs = []
    while olds:
        left, right = [olds.pop()], [news.pop()]
        while gap := math.prod(old[a] for a in left) - math.prod(new[a] for a in right):
            (left if gap < 0 else right).append((olds if gap < 0 else news).pop())
        runs.append((left, right))
    return runs


def channels_last(rank: int) -> Sizes:
    return (0, *range(2, rank), 1)


def axis_last(order: Sequence[int], axis: int) -> Sizes:
    return (*[each for each in order if each != axis], axis)


def preferred_orders(graph: Graph) -> dict[Value, Sizes]:
    """For the values whose readers care, the order that spares them a copy."""
    orders: dict[Value, Sizes] = {}
    for node in reversed(graph.nodes):
        if 0 in node.output.shape:
            continue
        wanted = orders.get(node.output)
        match node.operator:
            case Convolution() | Pooling():
                orders[node.inputs[0]] = channels_last(node.inputs[0].desc.rank)
            case Reshape() if any(
                len(old) > 1 for old, _ in matching_axes(node.inputs[0].sizes, node.output.sizes)
            ):
                orders[node.inputs[0]] = tuple(range(node.inputs[0].desc.rank))
            case Transpose(perm=perm) if wanted:
                orders[node.inputs[0]] = tuple(perm[axis] for axis in wanted)
            case Concat() if wanted:
                orders.update(dict.fromkeys(node.inputs, wanted))
    return orders

"""Calls of kernels, described so that any thread can run any range of a call's items.

A kernel knows nothing of threads. Each of its arguments is a linear function of the range: a
pointer moves on by a step for each item skipped, and a count grows with the items taken.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from cellcraft_kernel.compiler.layout import Sizes, View
from cellcraft_kernel.graph import Node

LEAST_SHARE = 4096
"""The elements below which a part of a call is not worth another thread's while."""


class Linear(NamedTuple):
    """See `records.ARGUMENT`."""

    base: int = 0
    per_first: int = 0
    per_count: int = 0
    per_thread: int = 0
    if_later: int = 0


class Access(NamedTuple):
    """A pointer. `view` covers all that the whole call touches through it.

    With `is_private`, the view's first axis holds a copy for each thread.
    """

    view: View
    step: int = 0
    writes: bool = False
    is_private: bool = False


class Loop(NamedTuple):
    """One axis of a call, with a stride for each tensor. The items divide at most one loop."""

    size: int
    strides: Sizes
    is_divided: bool = False


class Table(NamedTuple):
    """The offsets, into each of some tensors, of every point of nested loops."""

    loops: tuple[Loop, ...]
    start: Sizes


Argument: TypeAlias = int | float | Linear | Access | Table | bytes | list[Access] | None
"""None is a null pointer, `bytes` a pointer to them, and a list all the remaining arguments."""


class Work(NamedTuple):
    """What a call is divided into: the samples of the batch, or items of its own."""

    items: int = 1
    by_sample: bool = False
    grain: int = 1
    weights: int = 0
    """The floats that the call passes through for every chunk of samples, however few."""

    @classmethod
    def of(cls, items: int, elements: int, multiple: int = 1) -> Work:
        """Items of a call's own, which cost as much in all as touching `elements` elements."""
        least = math.ceil(LEAST_SHARE * items / elements)
        grain = math.ceil(least / multiple) * multiple
        return cls(items, grain=grain if 2 * grain <= items else items)

    def portion(self, total: int) -> Linear:
        """The part of `total` that belongs to the items at hand."""
        return Linear(per_count=total // self.items)

    def start(self, total: int) -> Linear:
        """The part of `total` that belongs to the items before them."""
        return Linear(per_first=total // self.items)

    def reads(self, dense: View | None) -> Access | None:
        """A dense tensor, of which each item has an equal part."""
        return None if dense is None else Access(dense, dense.size // self.items)

    def writes(self, dense: View) -> Access:
        return Access(dense, dense.size // self.items, writes=True)

    def extent(self, loops: Sequence[Loop]) -> int | Linear:
        """The number of points in nested loops."""
        total = math.prod([loop.size for loop in loops])
        return self.portion(total) if any(loop.is_divided for loop in loops) else total

    def steps(self, loops: Sequence[Loop], tensors: int) -> Sizes:
        """How far each tensor's pointer moves from one item to the next."""
        for loop in loops:
            if loop.is_divided:
                return tuple([stride * (loop.size // self.items) for stride in loop.strides])
        return (0,) * tensors


class Call(NamedTuple):
    kernel: str
    work: Work
    arguments: dict[str, Argument]
    accesses: list[Access]


class NumpyCall(NamedTuple):
    """A node that no kernel covers, which Python runs between two native stretches."""

    node: Node
    accesses: list[Access]


def shared(view: View | None) -> Access | None:
    """A tensor that every item reads."""
    return None if view is None else Access(view)


def private(copies: View) -> Access:
    return Access(copies, writes=True, is_private=True)


def loops_over(views: Sequence[View]) -> list[Loop]:
    """A loop for each axis of views of one shape, but those of size 1."""
    by_axis = zip(*[view.strides for view in views], strict=True)
    return [Loop(n, strides) for n, strides in zip(views[0].shape, by_axis, strict=True) if n > 1]


def merged(loops: Sequence[Loop]) -> list[Loop]:
    """The same nest, in which each loop that only continues the next is one with it."""
    result: list[Loop] = []
    for loop in loops:
        if (
            result
            and not loop.is_divided
            and result[-1].strides == tuple([loop.size * stride for stride in loop.strides])
        ):
            result[-1] = Loop(result[-1].size * loop.size, loop.strides, result[-1].is_divided)
        else:
            result.append(loop)
    return result


def table(loops: Sequence[Loop], *tensors: int, start: Sizes = ()) -> Table:
    """Offsets into the chosen tensors. The divided loop goes outermost, to be cut short."""
    ordered = sorted(loops, key=lambda loop: not loop.is_divided)
    chosen = [Loop(n, tuple([steps[t] for t in tensors]), flag) for n, steps, flag in ordered]
    return Table(tuple(chosen), start or (0,) * len(tensors))

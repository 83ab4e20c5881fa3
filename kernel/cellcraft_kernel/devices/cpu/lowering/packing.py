"""Tensors as words of narrow numbers: what the products of `kernels/narrow.py` multiply.

A word holds neighbours along one summed axis. To the planner it is a float, and that axis is so
many times shorter, so a product of words is posed exactly as one of floats is.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cellcraft_kernel.compiler.layout import View, axis_last
from cellcraft_kernel.devices.cpu.calls import Access, Loop, table
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.program import Program


class Arithmetic(NamedTuple):
    """What the micro-kernel multiplies. Its kernels' names begin with `prefix`."""

    prefix: str
    per_word: int


FLOAT32 = Arithmetic("", 1)
BFLOAT16 = Arithmetic("narrow.bfloat16.", 2)
WIDENED = Arithmetic("narrow.widened.", 2)
"""Floats by weights that are stored as bfloat16, and are widened as they are loaded."""
BYTES = Arithmetic("narrow.bytes.", 4)
"""Unsigned bytes in `a`, by signed ones in `b`."""
SHORTS = Arithmetic("narrow.shorts.", 2)
WHOLE = Arithmetic("narrow.whole.", 1)
"""Whole numbers in floats, which any processor multiplies."""


class Grid(NamedTuple):
    """How floats become whole numbers: x / scale, rounded, between −zero and span − zero."""

    scale: View
    zero: View
    span: float
    adds_zero: bool = False
    step: View | None = None
    """What WHOLE numbers are then multiplied by."""


def packed(
    program: Program,
    source: View,
    axis: int,
    arithmetic: Arithmetic,
    grid: Grid | None = None,
    margins: Sequence[tuple[int, int]] = (),
) -> View:
    """The source in words along `axis`, with so many zeros before and after each other axis."""
    margins = tuple(margins) or ((0, 0),) * len(source.shape)
    key = source, axis, arithmetic, grid, margins
    if key not in program.words:
        read = [source, *([grid.scale, grid.zero, grid.step or source] if grid else [])]
        with program.hoisted(all(view.buffer.is_fixed for view in read)):
            program.words[key] = _packed(program, source, axis, arithmetic, grid, margins)
    return program.words[key]


def _packed(
    program: Program,
    source: View,
    axis: int,
    arithmetic: Arithmetic,
    grid: Grid | None,
    margins: Sequence[tuple[int, int]],
) -> View:
    sizes = list(source.shape)
    sizes[axis] = math.ceil(sizes[axis] / arithmetic.per_word)
    shape = strided.padded_shape(tuple(sizes), margins)
    for other, stride in enumerate(source.strides):
        if not stride and other != axis and margins[other] == (0, 0):
            source, sizes[other] = source.narrow(other, 0, 1), 1
    source = with_rows(program, source)
    order = axis_last(source.order, _innermost(source))
    room = strided.padded_shape(tuple(sizes), margins)
    whole = strided.allocate_like(program, source, room, order)
    border: View | float = 0
    if grid and grid.adds_zero and any(map(any, margins)):
        zeros = program.number(0).broadcast((arithmetic.per_word,))
        border = packed(program, zeros, 0, arithmetic, grid).part(0)
    with program.schedule.disjoint_writes(whole.buffer):
        inside = strided.fill_border(program, whole, margins, border)
        pack(program, inside, source, axis, arithmetic, grid)
    return whole.broadcast(shape)


def with_rows(program: Program, view: View) -> View:
    """The view, or a copy of it, whose innermost axis is contiguous."""
    has_rows = view.size == 1 or view.strides[_innermost(view)] == 1
    return view if has_rows else strided.copied(program, view, view.order)


def _innermost(view: View) -> int:
    return next((axis for axis in reversed(view.order) if view.shape[axis] > 1), 0)


def pack(
    program: Program,
    target: View,
    source: View,
    axis: int,
    arithmetic: Arithmetic,
    grid: Grid | None,
) -> None:
    """Fill the target. Both have the same innermost axis, which is contiguous in both."""
    per_word, gap = arithmetic.per_word, source.strides[axis]
    complete, rest = divmod(source.shape[axis], per_word)
    is_along = gap == 1 and source.shape[axis] > 1
    grid = grid or Grid(program.number(1), program.number(0), 0)

    def call(target: View, source: View, missing: int) -> None:
        strides = [
            step * per_word if at == axis else step for at, step in enumerate(source.strides)
        ]
        views = [target, source.restride(target.shape, strides)]
        contiguous = Loop(1, (1, per_word if is_along else 1))
        if is_along and missing:  # Such a row neither runs on into the next, nor is divided.
            contiguous = contiguous._replace(size=target.shape[axis])
            views = [view.narrow(axis, 0, 1) for view in views]
        work, loops = strided.nest(program, views, guide=0, elements=source.size)
        if loops[-1].strides != contiguous.strides or (is_along and missing):
            loops.append(contiguous)
        *planes, rows, columns = loops
        steps = work.steps(loops, 2)
        program.call(
            f"{arithmetic.prefix}pack_{'along' if is_along else 'across'}", work,
            target=Access(target, steps[0], writes=True), source=Access(source, steps[1]),
            planes=work.extent(planes), plane_offsets=table(planes, 0, 1),
            rows=work.extent([rows]), target_row=rows.strides[0], source_row=rows.strides[1],
            width=work.extent([columns]), gap=gap, missing=missing,
            scale=Access(grid.scale), zero=Access(grid.zero), span=float(grid.span),
            adds_zero=grid.adds_zero, step=Access(grid.step or grid.scale),
        )  # fmt: skip

    if is_along or not rest:
        call(target, source, -rest % per_word)
        return
    if complete:
        call(target.narrow(axis, 0, complete), source.narrow(axis, 0, complete * per_word), 0)
    last = source.narrow(axis, complete * per_word, rest)
    call(target.narrow(axis, complete, 1), last, per_word - rest)

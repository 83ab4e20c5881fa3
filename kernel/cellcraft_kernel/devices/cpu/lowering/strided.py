"""Copies, sums and formulas over views of any strides, of which other lowerings are made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View
from cellcraft_kernel.devices.cpu.calls import (
    Access,
    Loop,
    Work,
    loops_over,
    merged,
    private,
    table,
)
from cellcraft_kernel.devices.cpu.lowering.instructions import assemble, with_products_fused
from cellcraft_kernel.devices.cpu.lowering.terms import Term, in_order, term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.records import BLOCK, LINE, Opcode

MOST_INTERLEAVED = 3
"""So few rows, such as a picture's colours, are copied into columns a number at a time."""


def nest(
    program: Program, views: Sequence[View], guide: int, elements: int = 0
) -> tuple[Work, list[Loop]]:
    """Loops that pass through view `guide` in memory order. View 0 is the one written.

    `elements` is the cost of the call, if that is not the size of a view.
    """
    loops = sorted(loops_over(views), key=lambda loop: -abs(loop.strides[guide]))
    work = program.divide_by_sample(loops, views)
    loops = merged(loops)
    if work is None:
        work = Work()
        free = [place for place, loop in enumerate(loops) if loop.strides[0]]
        place = next((p for p in free if loops[p].size >= 4 * program.threads), None)
        if place is not None:
            loops[place] = loop = loops[place]._replace(is_divided=True)
            is_innermost = any(abs(stride) == 1 for stride in loop.strides)
            work = Work.of(loop.size, elements or views[0].size, LINE if is_innermost else 1)
    unit = Loop(1, (0,) * len(views))
    return work, [unit] * (2 - len(loops)) + loops


def _move(
    program: Program, kernel: str, work: Work, loops: list[Loop], views: list[View], **more: Any
) -> None:
    *planes, rows, columns = loops
    steps = work.steps(loops, 2)
    more.setdefault("target", Access(views[0], steps[0], writes=True))
    program.call(
        kernel, work, source=Access(views[1], steps[1]), **more,
        planes=work.extent(planes), plane_offsets=table(planes, 0, 1),
        rows=work.extent([rows]), target_row=rows.strides[0], source_row=rows.strides[1],
        width=work.extent([columns]), target_column=columns.strides[0],
        source_column=columns.strides[1],
    )  # fmt: skip


def copy(program: Program, target: View, source: View) -> None:
    if not target.size:
        return
    views = [target, source.broadcast(target.shape)]
    if target.buffer.dtype.itemsize == 8:
        _copy_doubles(program, views)
        return
    work, loops = nest(program, views, guide=0)
    if loops[-1].strides[1] > 1:
        # The kernel transposes squares whose rows are contiguous in the source.
        loops[:-1] = sorted(loops[:-1], key=lambda loop: loop.strides[1] == 1)
        if loops[-1].size <= MOST_INTERLEAVED and loops[-2].size > LINE:
            loops[-2:] = loops[-1], loops[-2]
    _move(program, "copy", work, loops, views)


def _copy_doubles(program: Program, views: list[View]) -> None:
    """Elements of eight bytes, such as labels, move as pairs of floats."""
    loops = [Loop(n, (2 * steps[0], 2 * steps[1])) for n, steps, _ in loops_over(views)]
    _move(program, "copy", Work(), [Loop(1, (0, 0)), *merged([*loops, Loop(2, (1, 1))])], views)


def fill(program: Program, target: View, value: float | View) -> None:
    if target.size:
        copy(program, target, value if isinstance(value, View) else program.number(value))


def copied(program: Program, source: View, order: Sizes | None = None) -> View:
    with program.hoisted(source.buffer.is_fixed):
        target = program.allocate(source.shape, order, source.buffer.dtype)
        copy(program, target, source)
    return target


def dense(program: Program, view: View, order: Sizes | None = None) -> View:
    """The view itself if it has no gaps and this order, and else a copy that does."""
    return view if view.is_dense(order) else copied(program, view, order)


def reshaped(program: Program, view: View, shape: Sizes) -> View:
    if result := view if view.shape == shape else view.reshape(shape):
        return result
    return reshaped(program, copied(program, view, view.order_for_reshape(shape)), shape)


def allocate_like(program: Program, model: View, shape: Sizes, order: Sizes | None = None) -> View:
    """A tensor that is to be filled before anything of `model`, with its samples, reaches it."""
    view = program.allocate(shape, order or model.order)
    axis = (order or model.order or (0,))[0]
    view.buffer.is_batched = (
        bool(shape)
        and shape[axis] == model.shape[axis]
        and program.is_sample_axis(model.buffer, shape[axis], model.strides[axis])
    )
    return view


def padded(
    program: Program, x: View, pairs: Sequence[tuple[int, int]], value: float, order: Sizes
) -> View:
    """A dense copy with so many cells of `value` before and after each axis."""
    whole = allocate_like(program, x, padded_shape(x.shape, pairs), order)
    with program.schedule.disjoint_writes(whole.buffer):
        copy(program, fill_border(program, whole, pairs, value), x)
    return whole


def padded_shape(shape: Sizes, pairs: Sequence[tuple[int, int]]) -> Sizes:
    return tuple(size + sum(pair) for size, pair in zip(shape, pairs, strict=True))


def fill_border(
    program: Program, whole: View, pairs: Sequence[tuple[int, int]], value: float | View
) -> View:
    """Fill the padding around a view with a value. Returns the inside."""
    inside = whole
    for axis in whole.order:
        before, after = pairs[axis]
        end = inside.shape[axis] - after
        if before == after > 0:
            ends = inside.restride(
                (2, *inside.shape), (end * inside.strides[axis], *inside.strides)
            )
            fill(program, ends.narrow(axis + 1, 0, before), value)
        else:
            fill(program, inside.narrow(axis, 0, before), value)
            fill(program, inside.narrow(axis, end, after), value)
        inside = inside.narrow(axis, before, end - before)
    return inside


def partial_sums(program: Program, like: View, zeroed: bool = True) -> View:
    """A copy of a dense tensor for each thread to add to, along a new first axis."""
    spacing = -(-like.size // LINE) * LINE + LINE
    copies = program.allocate((program.threads, spacing))
    if zeroed:
        fill(program, copies, 0)
    return copies.restride((program.threads, *like.shape), (spacing, *like.strides))


def total(program: Program, copies: View) -> Any:
    """The term that adds up `partial_sums`, always in the same order."""
    return sum_of(program, [copies.part(thread) for thread in range(copies.shape[0])])


def sum_of(program: Program, views: list[View]) -> Any:
    while len(views) > 8:
        views = [*views[8:], computed(program, sum_of(program, views[:8]), views[0])]
    return sum(map(term, views[1:]), term(views[0]))


def computed(program: Program, result: Term, like: View) -> View:
    """The formula's values, in a tensor of the shape and order of `like`."""
    if result.opcode == Opcode.LOAD and result.source.shape == like.shape:
        view: View = result.source
        return view
    target = program.allocate(like.shape, like.order)
    evaluate(program, [(target, result)])
    return target


def summed(program: Program, source: View, axes: Sizes, scale: float = 1.0) -> View:
    """`scale` times the sums along `axes`, which are kept with size 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    target = allocate_like(program, source, shape)
    views = [target.broadcast(source.shape), source]
    work, loops = nest(program, views, guide=1)
    if not work.by_sample or work.steps(loops, 2)[0]:
        fill(program, target, 0)
        _move(program, "add_up", work, loops, views, scale=scale)
        return target
    copies = partial_sums(program, target)
    _move(program, "add_up", work, loops, views, scale=scale, target=private(copies))
    return computed(program, total(program, copies), target)


def evaluate(program: Program, assignments: Sequence[tuple[View, Term]]) -> None:
    """Compute formulas into targets of one shape. They read what was there before."""
    first = assignments[0][0]
    results = [result for _, result in assignments]
    if program.schedule is program.step:  # What is made once rounds as constant folding does.
        results = with_products_fused(results)
    terms = in_order(results)
    sources = list(dict.fromkeys(each.source for each in terms if each.opcode == Opcode.LOAD))
    views = [target for target, _ in assignments]
    views += [_alongside(program, source.broadcast(first.shape), first) for source in sources]
    work, loops = nest(program, views, guide=0)
    *planes, rows, columns = loops
    tensors = {source: len(assignments) + place for place, source in enumerate(sources)}

    def is_invariant(each: Term) -> bool:
        if each.opcode != Opcode.LOAD:
            return each.opcode == Opcode.NUMBER
        passed = loops if columns.size > BLOCK else loops[:-1]
        return not any(loop.strides[tensors[each.source]] for loop in passed)

    fixed = [each for each in terms if is_invariant(each)]
    varying = [each for each in terms if not is_invariant(each)]
    code, invariants = assemble(fixed, varying, results, views, tensors)
    steps = work.steps(loops, len(views))
    program.call(
        "evaluate", work,
        program=np.array(code, np.int32).tobytes(), instructions=len(code), invariants=invariants,
        registers=Access(program.registers, is_private=True),
        planes=work.extent(planes), plane_offsets=table(planes, *range(len(views))),
        rows=work.extent([rows]), width=work.extent([columns]),
        strides=np.array([rows.strides, columns.strides], np.int32).T.tobytes(),
        tensors=len(views),
        addresses=[Access(view, steps[n], n < len(assignments)) for n, view in enumerate(views)],
    )  # fmt: skip


def _alongside(program: Program, source: View, target: View) -> View:
    """A source that runs across the target's rows is transposed first, which is much faster."""
    axes = [axis for axis in target.order if target.shape[axis] > 1]
    if not axes or source.strides[axes[-1]] <= 1 or source.is_broadcast or 1 not in source.strides:
        return source
    return copied(program, source, target.order)

"""Sums of products of two views, as `np.einsum` names them, on the micro-kernel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, dense_strides
from cellcraft_kernel.devices.cpu.calls import (
    Access,
    Argument,
    Linear,
    Loop,
    Work,
    merged,
    private,
    table,
)
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.packing import FLOAT32, WIDENED, Arithmetic, packed
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.records import COPIED_COLUMNS, COPIED_TERMS, LINE
from cellcraft_kernel.devices.cpu.target import DEPTHWISE, Tile, host

A, B, C, BIAS = range(4)
AHEAD = 2 * LINE
BLOCK_FLOATS = 16384
"""How much of `b` to use for every row before moving on."""
# With small tiles, a copy of an operand pays from so many rows, columns and terms.
COPYING_ROWS, COPYING_COLUMNS, COPYING_TERMS = 32, 32, 64
MOST_REPACKED = 2**20
"""Floats in a weight that learns. A larger one is not copied at every step, to save memory."""


class Finish(NamedTuple):
    """A `fusion.Group`'s epilogue. The views have the result's shape, or broadcast to it."""

    scale: float = 1.0
    bias: View | None = None
    addend: View | None = None
    gate: View | None = None
    low: float = -math.inf
    high: float = math.inf
    factors: View | None = None
    """Only for whole numbers, whose epilogue begins with (sums + bias) × factors."""
    rounding: tuple[float, float, float] | None = None
    """Then they may be rounded: to at least and at most so many steps, of this size."""

    def map(self, change: Any) -> "Finish":
        views = {name: view for name, view in self._asdict().items() if isinstance(view, View)}
        return self._replace(**{name: change(view) for name, view in views.items()})

    def laid_out(self, program: Program, result: View) -> "Finish":
        """Kernels read the addend and the gate at the offsets of the dense result."""
        addend, gate = (
            v and strided.dense(program, v, result.order) for v in (self.addend, self.gate)
        )
        bias, factors = (
            v and strided.dense(program, v).broadcast(result.shape)
            for v in (self.bias, self.factors)
        )
        return self._replace(bias=bias, factors=factors, addend=addend, gate=gate)

    def arguments(self, steps: Sizes) -> dict[str, Argument]:
        """For the micro-kernel. `steps` take each tensor from one item of work to the next."""
        return {
            "finishes": (self._replace(**_RESCALING) if self.factors else self) != PLAIN,
            "scale": float(self.scale), "low": float(self.low), "high": float(self.high),
            "bias": self.bias and Access(self.bias, steps[BIAS]),
            "factors": self.factors and Access(self.factors, steps[BIAS]),
            "rounding": self.rounding and np.array(self.rounding, np.float32).tobytes(),
            "addend": self.addend and Access(self.addend, steps[C]),
            "gate": self.gate and Access(self.gate, steps[C]),
        }  # fmt: skip

    def apply(self, program: Program, result: View) -> View:
        """Apply the epilogue in a pass of its own, where the kernel could not."""
        value = term(result) if self.scale == 1 else term(result) * self.scale
        value = sum((term(view) for view in (self.bias, self.addend) if view), value)
        if self.gate:
            gate = term(self.gate)
            value = np.where((gate > self.low) & (gate < self.high), value, 0)
        elif (self.low, self.high) != (-math.inf, math.inf):
            value = np.clip(value, self.low, self.high)
        return strided.computed(program, value, result)


PLAIN = Finish()
_RESCALING: dict[str, Any] = dict.fromkeys(("bias", "factors", "rounding"))


def contract(
    program: Program,
    labels: tuple[Sequence[Any], Sequence[Any], Sequence[Any]],
    a: View,
    b: View,
    c: View,
    finish: Finish = PLAIN,
    accumulate: bool = False,
    arithmetic: Arithmetic = FLOAT32,
) -> None:
    """Write the sum of a × b over the labels that `c` lacks. `c`'s contiguous axis is the columns.

    With `accumulate` it is added to `c`, whose elements may overlap but for those of two samples.
    The addend may be `c` itself. `a` and `b` hold the words of the `arithmetic`.
    """
    is_added = finish.addend == c
    finish = finish._replace(addend=None) if is_added else finish
    loops = _loops(labels, [a, b, c, finish.bias])
    may_swap = not finish.factors and arithmetic is not WIDENED
    if may_swap and (place := _contiguous(loops)) is not None and not loops[place].strides[B]:
        a, b = b, a
        loops = [Loop(size, (steps[B], steps[A], *steps[C:])) for size, steps, _ in loops]
    loops, columns = _take_columns(loops, has_bias=finish.bias is not None)
    rows = math.prod(loop.size for loop in loops if _is_row(loop))
    is_depthwise = columns.strides[A] != 0
    is_shared = program.is_large and b.buffer.is_fixed
    tile = DEPTHWISE if is_depthwise else _best_tile(rows, columns.size, is_shared)
    width = panel_stride = tile.vectors * host().lanes
    may_copy = host().has_small_tiles and arithmetic is FLOAT32 and not is_depthwise
    is_worth_packing = b.buffer.is_fixed or (may_copy and _pays_to_repack(b, loops, rows))
    wants_panels = is_worth_packing and columns.size > width and not is_depthwise
    if columns.strides[B] != 1 or wants_panels or arithmetic is WIDENED:
        b, loops, panel_stride = _pack(program, b, loops, columns, width)
    if arithmetic is WIDENED:
        b, panel_stride = packed(program, b, len(b.shape) - 1, WIDENED), panel_stride // 2
        loops = [_with(loop, B, loop.strides[B] // 2) for loop in loops]
    columns = _with(columns, B, 1)

    work, loops, columns = _divide(program, loops, columns, [a, b, c], tile, accumulate, finish)
    terms = merged([loop for loop in loops if not loop.strides[C]])
    row_loops = merged([loop for loop in loops if _is_row(loop)])
    batches = merged([loop for loop in loops if loop.strides[C] and not _is_row(loop)])
    steps = work.steps(loops, 4)
    count = work.extent([columns])
    if columns.is_divided:
        # Items are whole panels; the last one's missing columns are taken off by `column_limit`.
        steps = (width * is_depthwise, panel_stride, width, width)
        count = Linear(per_count=width)

    target, adds = Access(c, steps[C], writes=True), Linear(accumulate or is_added)
    # A sum over the samples goes on from chunk to chunk, in a copy of `c` for each thread.
    sums_samples = any(loop.is_divided for loop in terms)
    if sums_samples:
        adds = Linear(if_later=1)
        if program.threads > 1:
            target = private(strided.partial_sums(program, c, zeroed=False))
    own = PLAIN if sums_samples else finish
    term_count = math.prod(loop.size for loop in terms)
    common: dict[str, Argument] = {
        "a": Access(a, steps[A]), "b": Access(b, steps[B]), "c": target,
        "batches": work.extent(batches), "columns": count, "accumulate": adds,
        "column_limit": Linear(columns.size, per_first=-width * columns.is_divided),
    }  # fmt: skip
    # The processor does not foresee terms that lie far apart.
    is_transposed = bool(row_loops) and row_loops[-1].strides[A] == 1 and rows > 2 * LINE
    is_plain = may_copy and own == PLAIN and panel_stride == width and not accumulate
    if is_plain and is_transposed and _pays_to_copy(row_loops[-1].size, columns.size, term_count):
        _call_transposed(program, work, batches, row_loops, terms, common)
    else:
        blocks = 1 if own.factors else math.ceil(term_count * width / BLOCK_FLOATS)
        # While the rows pass over one block of packed weights, the next block is prefetched.
        is_streamed = panel_stride != width and rows > tile.rows
        program.call(
            arithmetic.prefix + tile.kernel, work, **common,
            batch_offsets=table(batches, A, B, C, BIAS),
            rows=work.extent(row_loops), row_offsets=table(row_loops, A, C),
            **_term_tables(work, terms, tile), panel_stride=panel_stride,
            term_block=term_count if rows <= tile.rows else math.ceil(term_count / blocks),
            prefetch_stride=min(LINE, math.ceil(width * tile.rows / rows)) * is_streamed,
            a_ahead=AHEAD * is_transposed, is_cold=term_count * tile.vectors >= 64,
            **own.arguments(steps),
        )  # fmt: skip
    if target.is_private:
        strided.evaluate(program, [(c, strided.total(program, target.view))])
    if own != finish:
        strided.copy(program, c, finish.apply(program, c))


def _pays_to_repack(b: View, loops: list[Loop], rows: int) -> bool:
    """Whether `b` is like a weight that learns, and enough rows read it to pay for its panels."""
    is_transposed = any(_is_row(loop) and loop.strides[A] == 1 for loop in loops)
    is_weight = not b.buffer.is_batched and b.size <= min(b.buffer.size, MOST_REPACKED)
    return is_weight and rows >= COPYING_ROWS and not is_transposed


def _pays_to_copy(rows: int, columns: int, terms: int) -> bool:
    return rows > COPYING_ROWS and columns >= COPYING_COLUMNS and terms >= COPYING_TERMS


def _call_transposed(
    program: Program,
    work: Work,
    batches: list[Loop],
    rows: list[Loop],
    terms: list[Loop],
    common: dict[str, Argument],
) -> None:
    *runs, run = rows
    program.call(
        "transposed.product", work, **common,
        scratch=program.scratch((COPIED_TERMS + 2) * (COPIED_COLUMNS + 3 * host().lanes)),
        batch_offsets=table(batches, A, B, C),
        runs=work.extent(runs), run_offsets=table(runs, A, C),
        rows=work.extent([run]), c_row=run.strides[C],
        terms=work.extent(terms), term_offsets=table(terms, A, B),
    )  # fmt: skip


def _contiguous(loops: list[Loop]) -> int | None:
    """Which loop passes through neighbours in `c`."""
    return max((n for n, loop in enumerate(loops) if loop.strides[C] == 1), default=None)


def _take_columns(loops: list[Loop], has_bias: bool) -> tuple[list[Loop], Loop]:
    """The other loops, with the terms last and in `a`'s order, and the longest run of columns."""
    columns, place = Loop(1, (0, 1, 1, 1)), _contiguous(loops)
    if place is not None:
        steps = loops[place].strides
        if steps[A] in (0, 1) and (steps[BIAS] == 1 or not has_bias):
            columns = loops.pop(place)
    for loop in sorted(loops, key=lambda loop: loop.strides[C]):
        if len(joined := merged([loop, columns])) == 1:
            loops.remove(loop)
            columns = joined[0]
    loops.sort(key=lambda loop: -math.inf if loop.strides[C] else -abs(loop.strides[A]))
    return loops, columns


def _term_tables(work: Work, terms: list[Loop], tile: Tile) -> dict[str, Argument]:
    """Terms go in pairs where the tile takes them and they are neighbours in `a`."""
    if not (tile.takes_pairs and terms and terms[-1].strides[A] == 1 and not terms[-1].is_divided):
        singles = {"terms": work.extent(terms), "term_offsets": table(terms, A, B)}
        return {**singles, "pairs": 0, "pair_offsets": None, "pair_stride": 0}
    *outer, (size, strides, _) = terms
    pairs = [*outer, Loop(size // 2, tuple(2 * stride for stride in strides))]
    return {
        "terms": work.extent(outer) if size % 2 else 0,
        "term_offsets": table(outer, A, B, start=(size - 1, (size - 1) * strides[B])),
        "pairs": work.extent(pairs),
        "pair_offsets": table(pairs, A, B),
        "pair_stride": strides[B],
    }


def _loops(labels: Sequence[Sequence[Any]], views: Sequence[View | None]) -> list[Loop]:
    """A loop for each label: the result's in its order, then the summed ones in `a`'s."""
    sizes: dict[Any, int] = {}
    strides: dict[Any, list[int]] = {
        label: [0] * 4 for label in (*labels[C], *labels[A], *labels[B])
    }
    for tensor, (names, view) in enumerate(zip((*labels, labels[C]), views, strict=True)):
        if view:
            for label, size, stride in zip(names, view.shape, view.strides, strict=True):
                assert sizes.setdefault(label, size) == size
                strides[label][tensor] = stride
    return [Loop(sizes[label], tuple(strides[label])) for label in strides if sizes[label] > 1]


def _with(loop: Loop, tensor: int, stride: int) -> Loop:
    return loop._replace(strides=(*loop.strides[:tensor], stride, *loop.strides[tensor + 1 :]))


def _is_row(loop: Loop) -> bool:
    return loop.strides[C] != 0 and loop.strides[B] == 0 and loop.strides[BIAS] == 0


def _tile_cost(tile: Tile, rows: int, columns: int) -> float:
    """The cost of one term, in multiply-adds of vectors. A load costs about 1.7 of them."""
    tiles = math.ceil(rows / tile.rows) * math.ceil(columns / (tile.vectors * host().lanes))
    loads = tile.rows + tile.vectors + 1
    return tiles * (max(tile.rows * tile.vectors, 1.7 * loads, 8) + loads / 4)


def _best_tile(rows: int, columns: int, is_shared: bool = False) -> Tile:
    """Weights that plans for any number of rows are to share need tiles of one width."""
    tiles = host().tiles
    if is_shared and columns > tiles[0].vectors * host().lanes:
        tiles = tuple(tile for tile in tiles if tile.vectors == tiles[0].vectors)
    return min(tiles, key=lambda tile: _tile_cost(tile, rows, columns))


def term_cost(rows: int, columns: int) -> float:
    """The cost of one term with the best tile, for choosing between two ways to pose a product."""
    return _tile_cost(_best_tile(rows, columns), rows, columns)


def _pack(
    program: Program, b: View, loops: list[Loop], columns: Loop, width: int
) -> tuple[View, list[Loop], int]:
    """Copy `b` so that its columns are contiguous and, if it is weights, so is each panel."""
    places = [place for place, loop in enumerate(loops) if loop.strides[B]]
    panel_stride = width
    if b.buffer.is_batched:
        places.sort(key=lambda place: -abs(loops[place].strides[B]))
        width = columns.size
    sizes = tuple(loops[place].size for place in places)
    old = tuple(loops[place].strides[B] for place in places)
    outer = 0 if b.buffer.is_batched else sum(loops[place].strides[C] != 0 for place in places)
    whole, rest = divmod(columns.size, width)
    shape = (*sizes[:outer], whole + bool(rest), *sizes[outer:], width)
    step = columns.strides[B]
    source = b.restride(shape, (*old[:outer], width * step, *old[outer:], step))
    if (panels := program.copies.get((source, rest))) is None:
        with program.hoisted(b.buffer.is_fixed):
            panels = program.copies[source, rest] = program.allocate(shape)
            for first, many, count in [(0, whole, width), (whole, bool(rest), rest)]:
                parts = [v.narrow(outer, first, many) for v in (panels, source)]
                strided.copy(program, *[part.narrow(len(shape) - 1, 0, count) for part in parts])
    new: Sizes = dense_strides(shape)
    loops = list(loops)
    for place, stride in zip(places, new[:outer] + new[outer + 1 : -1], strict=True):
        loops[place] = _with(loops[place], B, stride)
    return panels, loops, new[outer] if shape[outer] > 1 else panel_stride


def _divide(
    program: Program,
    loops: list[Loop],
    columns: Loop,
    operands: list[View],
    tile: Tile,
    overlaps: bool,
    finish: Finish,
) -> tuple[Work, list[Loop], Loop]:
    """Choose the items: samples where that pays, and else batches, columns or rows."""
    width = tile.vectors * host().lanes
    result = columns.size * math.prod(loop.size for loop in loops if loop.strides[C])
    weights = columns.size * math.prod(loop.size for loop in loops if loop.strides[B])
    marked = list(loops)
    if work := program.divide_by_sample(marked, operands[:C]):
        loop = next(loop for loop in marked if loop.is_divided)
        apart = loop.size * loop.strides[C] >= operands[C].buffer.size
        if loop.strides[C] and (apart or not overlaps):
            return work._replace(weights=weights * _is_row(loop)), marked, columns
        # A sum over the samples passes through the whole result for every chunk and thread.
        is_small = result < sum(view.buffer.size for view in operands[:C]) / 2
        if is_small and not overlaps and not finish.factors:  # Only whole sums can be rescaled.
            return work._replace(weights=2 * result), marked, columns
    if overlaps or program.threads == 1:
        return Work(), loops, columns

    cost = math.prod(loop.size for loop in loops) * columns.size // 16 + 1

    def idle_share(items: int) -> float:
        return math.ceil(items / program.threads) * program.threads / items

    panels = math.ceil(columns.size / width)
    # Threads should each keep to their own part of the largest tensor, and to the part that they
    # wrote or will read in the calls around this one, which is one along its outermost axis.
    largest = max(
        (C, A, B), key=lambda tensor: min(operands[tensor].size, operands[tensor].buffer.size)
    )
    free = {n: loop for n, loop in enumerate(loops) if loop.strides[C]} | {-1: columns}
    ranked = sorted(free, key=lambda n: (-abs(free[n].strides[largest]), -abs(free[n].strides[C])))
    choices = {
        n: idle_share(panels if n < 0 else free[n].size) + 0.15 * rank
        for rank, n in enumerate(ranked)
    }
    place = min(choices, key=choices.__getitem__)
    if place < 0:
        return Work.of(panels, cost), loops, columns._replace(is_divided=True)
    loops[place] = loops[place]._replace(is_divided=True)
    return Work.of(loops[place].size, cost), loops, columns

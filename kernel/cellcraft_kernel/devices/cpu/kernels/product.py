"""The one micro-kernel: c[batch, row, column] = Σ a[batch, row, term] × b[batch, term, column].

Tables say where each batch, row and term lies, so the same code is a dense layer, a convolution,
either of its gradients, or attention. Only columns are contiguous. A tile of the result stays in
registers for the length of the sum.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir

from cellcraft_kernel.devices.cpu.kernels.functions import clamp, gated
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    inline,
    kernel,
    local_array,
    opaque,
    prefetch,
)
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    Vector,
    add_pairs,
    interleave,
    lanewise,
    load,
    load_pair,
    store,
    zeros,
)
from cellcraft_kernel.devices.cpu.records import LINE
from cellcraft_kernel.devices.cpu.target import DEPTHWISE, host

TALLEST = 9
DOUBLE = 2 * LANES


@lanewise
def add_product(builder: ir.IRBuilder, sums: Any, a: Any, b: Any) -> Any:
    return builder.fadd(sums, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


@inline
def nothing(*_: Any) -> None:
    """Stands in for a step that a kernel lacks."""


class Arithmetic(NamedTuple):
    """What the kernel does with its operands: floats, unless `narrow.py` says otherwise."""

    multiply_add: Callable[..., Vector] = add_product
    add_pairs: Callable[..., Vector] = add_pairs
    load_b: Callable[..., Vector] = load
    columns_per_word: int = 1
    """In `b`."""
    rescale: Callable[..., None] = nothing
    """What first happens to whole sums. It takes the bias."""


def pair_summing(arithmetic: Arithmetic) -> Callable[..., None]:
    multiply_add, add_pairs, load_b, _, _ = arithmetic

    @inline
    def sum_pairs(
        tile: Vector, height: int, a_rows: Any, b: Floats, pairs: int, offsets: Offsets, gap: int
    ) -> None:
        """Start a tile of one vector with terms that are neighbours in `a`.

        Such a tile otherwise loads a number for every multiply-add, and the loads set its pace.
        """
        sums = local_array(TALLEST, zeros(DOUBLE))
        for row in range(height):
            sums[row] = zeros(DOUBLE)
        for pair in range(pairs):
            b_first = b + offsets[2 * pair + 1]
            b_pairs = interleave(load_b(b_first, zeros()), load_b(b_first + gap, zeros()))
            for row in range(height):
                a_pair = load_pair(a_rows[row] + offsets[2 * pair], b_pairs)
                sums[row] = multiply_add(sums[row], a_pair, b_pairs)
        for row in range(height):
            tile[row] = add_pairs(sums[row])

    return sum_pairs


@inline
def prefetch_rows(panel: Floats, rows: int, row_offsets: Offsets, width: int) -> None:
    for row in range(rows):
        for line in range(0, width, LINE):
            prefetch(panel + row_offsets[2 * row + 1] + line)


@inline
def finished(result: Vector, shift: Vector, place: int, finish: Any) -> Vector:
    """One row of a tile after its epilogue."""
    scale, addend, gate, low, high = finish
    result = result * scale + shift
    if addend:
        result += load(addend + place, result)
    if gate:
        return gated(result, load(gate + place, result), low, high)
    return clamp(result, low, high)


@cache
def tiled_product(width: int, arithmetic: Arithmetic) -> Callable[..., None]:
    """The kernel for tiles of so many columns."""
    multiply_add, _, load_b, columns_per_word, rescale = arithmetic
    start_tile = pair_summing(arithmetic) if width == LANES else nothing
    b_width, adds_bias = width // columns_per_word, rescale is nothing

    def product(
        a: Floats,
        b: Floats,
        c: Floats,
        batches: int,
        batch_offsets: Offsets,  # into a, b, c and bias
        rows: int,
        row_offsets: Offsets,  # into a and c
        terms: int,
        term_offsets: Offsets,  # into a and b
        pairs: int,  # more terms, two at a time; see `sum_pairs`
        pair_offsets: Offsets,
        pair_stride: int,
        columns: int,
        column_limit: int,  # cuts the last tile short
        panel_stride: int,  # in b, from one tile's columns to the next tile's
        term_block: int,  # so many terms of a panel stay in cache while the rows pass
        prefetch_stride: int,
        a_ahead: int,  # if not 0, how far along its rows to prefetch a transposed `a`
        is_cold: int,  # whether c is worth prefetching
        accumulate: int,
        finishes: int,  # whether any of the following applies
        scale: float,
        bias: Floats,
        factors: Floats,  # for `rescale`, laid out like the bias
        rounding: Floats,
        addend: Floats,  # laid out like c, as is `gate`
        gate: Floats,
        low: float,
        high: float,
        # These are constants in each entry point, so that the loops over the tile unroll.
        height: int,
        is_depthwise: int,  # whether `a` has columns too
        takes_pairs: int,
    ) -> None:
        tile, a_rows = local_array(TALLEST, zeros(width)), local_array(TALLEST, a)
        finish, companion = (scale, addend, gate, low, high), gate if gate else addend
        batch, column = 0, 0
        while batch < batches:
            starts = batch_offsets + 4 * batch
            a_panel = a + starts[0] + (column if is_depthwise else 0)
            b_panel = b + starts[1] + column // width * panel_stride
            c_panel, lanes = starts[2] + column, column_limit - column
            for first_term in range(0, max(terms, 1), term_block):
                end_term = min(first_term + term_block, terms)
                upcoming = b_panel + end_term * b_width
                adds = accumulate != 0 or first_term != 0
                is_last = finishes != 0 and end_term == terms
                for first_row in range(0, rows, height):
                    offsets, existing = row_offsets + 2 * first_row, min(height, rows - first_row)
                    for row in range(height):
                        a_rows[row] = opaque(a_panel + offsets[2 * min(row, existing - 1)])
                        tile[row] = zeros(width)
                    if is_cold:
                        prefetch_rows(c + c_panel, existing, offsets, width)
                        prefetch_rows(
                            companion + c_panel, existing * bool(companion), offsets, width
                        )

                    if takes_pairs and pairs and first_term == 0:
                        start_tile(tile, height, a_rows, b_panel, pairs, pair_offsets, pair_stride)
                    for term in range(first_term, end_term):
                        a_offset = term_offsets[2 * term]
                        b_vector = load_b(b_panel + term_offsets[2 * term + 1], tile[0])
                        if width > 2 * LANES and prefetch_stride:
                            prefetch(upcoming)
                            upcoming = upcoming + prefetch_stride
                        if width > 2 * LANES and a_ahead:
                            prefetch(a_rows[0] + a_offset + a_ahead)
                        for row in range(height):
                            a_term = a_rows[row] + a_offset
                            if is_depthwise:
                                tile[row] = multiply_add(tile[row], load(a_term, width), b_vector)
                            else:
                                tile[row] = multiply_add(tile[row], a_term[0], b_vector)

                    channel = starts[3] + column
                    rescale(tile, height, bias + channel, factors + channel, rounding)
                    shift = load(bias + channel, width) if adds_bias and bias else zeros(width)
                    if existing == height and not (adds or bool(companion)):
                        # The usual case, without a choice to make for each row.
                        if is_last:
                            for row in range(height):
                                tile[row] = clamp(tile[row] * scale + shift, low, high)
                        for row in range(height):
                            store(c + c_panel + offsets[2 * row + 1], tile[row], lanes)
                        continue
                    for row in range(height):
                        if row < existing:
                            place = c_panel + offsets[2 * row + 1]
                            if adds:
                                tile[row] += load(c + place, width)
                            if is_last:
                                tile[row] = finished(tile[row], shift, place, finish)
                            store(c + place, tile[row], lanes)
            column += width
            if column >= columns:
                batch, column = batch + 1, 0

    return product


def declare_products(arithmetic: Arithmetic, prefix: str = "") -> None:
    for tile in (*host().tiles, DEPTHWISE):
        kernel(
            tiled_product(tile.vectors * LANES, arithmetic),
            prefix + tile.kernel,
            height=tile.rows,
            is_depthwise=tile.is_depthwise,
            takes_pairs=tile.takes_pairs,
        )


declare_products(Arithmetic())

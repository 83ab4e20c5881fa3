"""Products and transposes of matrices so small that they stay in the first-level cache.

A matrix is a pointer and the distance from one row to the next.
"""

from typing import Any

from llvmlite import ir
from numba import types

from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    inline,
    local_array,
    opaque,
    primitive,
)
from cellcraft_kernel.devices.cpu.kernels.vector import LANES, load, store, transpose_square, zeros

WIDTH = 2 * LANES
HEIGHT = 8 if LANES == 16 else 6


@primitive(lambda mask: types.boolean)
def any_lane(builder: ir.IRBuilder, _: ir.Type, mask: Any) -> Any:
    bits = builder.bitcast(builder.extract_value(mask, 0), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@inline
def multiply(c: Any, a: Any, a_term: int, b: Any, sizes: tuple[int, int, int], adds: bool) -> None:
    """c = a @ b, or c += a @ b. `a_term` is the stride along a's rows: it may be transposed."""
    (c_start, c_row), (a_start, a_row), (b_start, b_row), (rows, terms, columns) = c, a, b, sizes
    tile, a_rows = local_array(HEIGHT, zeros(WIDTH)), local_array(HEIGHT, a_start)
    for column in range(0, columns, WIDTH):
        for first_row in range(0, rows, HEIGHT):
            for row in range(HEIGHT):
                existing = min(first_row + row, rows - 1)
                a_rows[row] = opaque(a_start + existing * a_row)
                tile[row] = (
                    load(c_start + existing * c_row + column, WIDTH) if adds else zeros(WIDTH)
                )
            for term in range(terms):
                b_vector = load(b_start + term * b_row + column, WIDTH)
                for row in range(HEIGHT):
                    tile[row] += a_rows[row][term * a_term] * b_vector
            for row in range(HEIGHT):
                if first_row + row < rows:
                    store(c_start + (first_row + row) * c_row + column, tile[row], columns - column)


@inline
def transpose(target: Any, source: Any, rows: int, columns: int, scale: float) -> None:
    """Write `scale` times the source's rows as the target's columns."""
    (into, target_row), (out_of, source_row) = target, source
    square = local_array(LANES, zeros())
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            for lane in range(LANES):
                square[lane] = (
                    load(out_of + min(row + lane, rows - 1) * source_row + column) * scale
                )
            transpose_square(square)
            for lane in range(LANES):
                if column + lane < columns:
                    store(into + (column + lane) * target_row + row, square[lane], rows - row)


@inline
def clear(start: Floats, row_stride: int, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(0, columns, LANES):
            store(start + row * row_stride + column, zeros(), columns - column)

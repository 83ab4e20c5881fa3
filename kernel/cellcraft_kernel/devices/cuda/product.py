"""The tiled matrix product, which is also the convolutions' implicit GEMM.

No operand need be a matrix in memory. An element's address is the sum of three entries of tables:
one for its place in the stack, and one each for its row, column or term. So the windows of a
convolution are read where they lie. A table has a run of entries for each of A, B, Y and BIAS.
"""

# numba infers the types in a kernel.
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

from collections.abc import Callable

import numpy as np

from cellcraft_kernel.devices.cuda.driver import cuda
from cellcraft_kernel.devices.cuda.program import CELL, DEPTH, Tiling

A, B, Y, BIAS = range(4)


@cuda.jit(device=True, inline="always")
def _stage(tile, size, source, start, lines, first_line, terms, first_term, along_terms):
    """Copy `size` lines of DEPTH terms to shared memory, with zeros past the ends of the tables.

    Neighbouring threads read neighbouring memory, whichever way that runs.
    """
    for cell in range(cuda.threadIdx.x, DEPTH * size, cuda.blockDim.x):
        term = cell % DEPTH if along_terms else cell // size
        line = cell // DEPTH if along_terms else cell % size
        value = np.float32(0)
        if first_line + line < len(lines) and first_term + term < len(terms):
            value = source[start + lines[first_line + line] + terms[first_term + term]]
        tile[term, line] = value


def tiled_product(tiling: Tiling) -> Callable[..., None]:
    """A kernel in which each block computes one tile, or its share of the tile's sums."""
    row_threads, column_threads = tiling
    height, width = CELL * row_threads, CELL * column_threads
    # One more column puts the cells of each term in another bank of shared memory.
    a_pitch, b_pitch = height + 1, width + 1

    def product(
        a, b, y, bias, addend, gate,
        a_start, b_start, y_start, bias_start, addend_shift, gate_shift,
        stack_table, row_table, column_table, term_table, stacks, rows, columns, terms,
        splits, split_terms, split_stride, a_along_terms, b_along_terms, y_along_rows,
        has_bias, has_addend, has_gate, scale, low, high,
    ):  # fmt: skip
        a_tile = cuda.shared.array((DEPTH, a_pitch), np.float32)
        b_tile = cuda.shared.array((DEPTH, b_pitch), np.float32)
        sums = cuda.local.array((CELL, CELL), np.float32)
        for i in range(CELL):
            for j in range(CELL):
                sums[i, j] = 0

        row_tiles, column_tiles = (rows + height - 1) // height, (columns + width - 1) // width
        block, thread = cuda.blockIdx.x, cuda.threadIdx.x
        first_column = block % column_tiles * width
        first_row = block // column_tiles % row_tiles * height
        split = block // (column_tiles * row_tiles) % splits
        stack = block // (column_tiles * row_tiles * splits)
        own_row = thread % row_threads if y_along_rows else thread // column_threads
        own_column = thread // row_threads if y_along_rows else thread % column_threads

        a_first = a_start + stack_table[A * stacks + stack]
        b_first = b_start + stack_table[B * stacks + stack]
        a_rows, b_columns = row_table[:rows], column_table[B * columns : (B + 1) * columns]
        a_terms, b_terms = term_table[:terms], term_table[B * terms : (B + 1) * terms]
        for first in range(split * split_terms, min(terms, (split + 1) * split_terms), DEPTH):
            _stage(a_tile, height, a, a_first, a_rows, first_row, a_terms, first, a_along_terms)
            _stage(
                b_tile, width, b, b_first, b_columns, first_column, b_terms, first, b_along_terms
            )
            cuda.syncthreads()
            for term in range(min(DEPTH, terms - first)):
                for i in range(CELL):
                    left = a_tile[term, own_row + i * row_threads]
                    for j in range(CELL):
                        sums[i, j] += left * b_tile[term, own_column + j * column_threads]
            cuda.syncthreads()

        y_first = y_start + stack_table[Y * stacks + stack] + split * split_stride
        bias_first = bias_start + stack_table[BIAS * stacks + stack]
        for i in range(CELL):
            for j in range(CELL):
                row = first_row + own_row + i * row_threads
                column = first_column + own_column + j * column_threads
                if row < rows and column < columns:
                    place = y_first + row_table[Y * rows + row] + column_table[Y * columns + column]
                    value = sums[i, j] * scale
                    if has_bias:
                        along = row_table[BIAS * rows + row] + column_table[BIAS * columns + column]
                        value += bias[bias_first + along]
                    if has_addend:
                        value += addend[place + addend_shift]
                    if has_gate:
                        level = gate[place + gate_shift]
                        value = value if low < level < high else np.float32(0)
                    elif value < low:
                        value = low
                    elif value > high:
                        value = high
                    y[place] = value

    return product

"""The product of a transposed matrix, as in a weight's gradient, on copies that stay in cache.

Each term of such a sum lies on another line of the cache in both operands. Layers are usually a
power of two wide, so those lines fall into the same few sets and evict each other. A small tile
then waits for memory up to half the time. Here a block of `b` is copied into contiguous panels,
and `a` passes over them a copied strip at a time.
"""

from cellcraft_kernel.devices.cpu.kernels.blocks import WIDTH, multiply
from cellcraft_kernel.devices.cpu.kernels.language import Floats, Offsets, kernel, prefetch
from cellcraft_kernel.devices.cpu.kernels.vector import LANES, load, store
from cellcraft_kernel.devices.cpu.records import COPIED_COLUMNS, COPIED_TERMS, LINE

STRIP = 3 * LANES
"""Rows: whole vectors, and whole tiles."""
PANEL = COPIED_TERMS * WIDTH + LINE
"""Floats. The extra line puts the same term of each panel into another set."""


def product(
    a: Floats,
    b: Floats,
    c: Floats,
    scratch: Floats,  # (COPIED_TERMS + 2) × (COPIED_COLUMNS + 3 × LANES)
    batches: int,
    batch_offsets: Offsets,  # into a, b and c
    runs: int,  # of rows that are neighbours in `a`
    run_offsets: Offsets,  # into a and c
    rows: int,  # in a run
    c_row: int,
    terms: int,
    term_offsets: Offsets,  # into a and b
    columns: int,
    column_limit: int,
    accumulate: int,
) -> None:
    strip, panels = scratch, scratch + COPIED_TERMS * STRIP
    columns = min(columns, column_limit)
    for batch in range(batches):
        starts = batch_offsets + 3 * batch
        for first_column in range(0, columns, COPIED_COLUMNS):
            width = min(COPIED_COLUMNS, columns - first_column)
            for first_term in range(0, terms, COPIED_TERMS):
                offsets, count = (
                    term_offsets + 2 * first_term,
                    min(COPIED_TERMS, terms - first_term),
                )
                adds = accumulate != 0 or first_term != 0
                for term in range(count):
                    source = b + starts[1] + first_column + offsets[2 * term + 1]
                    for column in range(0, width, WIDTH):
                        place = panels + column // WIDTH * PANEL + term * WIDTH
                        store(place, load(source + column, WIDTH))
                for run in range(runs):
                    for row in range(0, rows, STRIP):
                        for term in range(count):
                            source = a + starts[0] + run_offsets[2 * run] + row + offsets[2 * term]
                            store(strip + term * STRIP, load(source, STRIP))
                            prefetch(source + (2 * STRIP - LANES))
                        block = (
                            c + starts[2] + run_offsets[2 * run + 1] + row * c_row + first_column
                        )
                        for column in range(0, width, WIDTH):
                            panel = panels + column // WIDTH * PANEL, WIDTH
                            sizes = min(STRIP, rows - row), count, min(WIDTH, width - column)
                            multiply((block + column, c_row), (strip, 1), STRIP, panel, sizes, adds)


kernel(product, "transposed.product")

"""The one micro-kernel: c[batch, row, column] = Σ a[batch, row, term] × b[batch, term, column].

Tables say where each batch, row and term lies, so the same code is a dense layer, a convolution,
either of its gradients, or attention. Only columns are contiguous. A tile of the result stays in
registers for the length of the sum.
"""

from collections.abc import Callable

from cellcraft_kernel.devices.cpu.kernels.functions import clamp, gated
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    kernel,
    local_array,
    opaque,
    prefetch,
)
from cellcraft_kernel.devices.cpu.kernels.vector import LANES, load, store, zeros
from cellcraft_kernel.devices.cpu.target import host


def tiled_product(height: int, width: int, depthwise: bool = False) -> Callable[..., None]:
    """The kernel for one size of tile. With `depthwise`, `a` has columns too."""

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
        columns: int,
        column_limit: int,  # cuts the last tile short
        panel_stride: int,  # in b, from one tile's columns to the next tile's
        term_block: int,  # so many terms of a panel stay in cache while the rows pass
        prefetch_stride: int,
        accumulate: int,
        finishes: int,  # whether any of the following applies
        scale: float,
        bias: Floats,
        addend: Floats,  # laid out like c, as is `gate`
        gate: Floats,
        low: float,
        high: float,
    ) -> None:
        tile = local_array(height, zeros(width))
        a_rows = local_array(height, a)
        for batch in range(batches):
            offsets = batch_offsets + 4 * batch
            for column in range(0, columns, width):
                a_panel = a + offsets[0] + (column if depthwise else 0)
                b_panel = b + offsets[1] + column // width * panel_stride
                c_panel = offsets[2] + column
                for first_term in range(0, terms, term_block):
                    end_term = min(first_term + term_block, terms)
                    upcoming = b_panel + end_term * width
                    adds = accumulate != 0 or first_term != 0
                    is_last = finishes != 0 and end_term == terms

                    for first_row in range(0, rows, height):
                        for row in range(height):
                            existing_row = min(first_row + row, rows - 1)
                            a_rows[row] = opaque(a_panel + row_offsets[2 * existing_row])
                            tile[row] = zeros(width)

                        for term in range(first_term, end_term):
                            a_offset = term_offsets[2 * term]
                            b_vector = load(b_panel + term_offsets[2 * term + 1], width)
                            if width > 2 * LANES and height > 1:
                                prefetch(upcoming)
                                upcoming = upcoming + prefetch_stride
                            for row in range(height):
                                if depthwise:
                                    tile[row] += load(a_rows[row] + a_offset, width) * b_vector
                                else:
                                    tile[row] += a_rows[row][a_offset] * b_vector

                        if not (adds or is_last) and column_limit - column >= width:
                            for row in range(height):
                                existing_row = min(first_row + row, rows - 1)
                                store(c + c_panel + row_offsets[2 * existing_row + 1], tile[row])
                            continue
                        for row in range(height):
                            if first_row + row < rows:
                                place = c_panel + row_offsets[2 * (first_row + row) + 1]
                                result = tile[row]
                                if adds:
                                    result += load(c + place, width)
                                if is_last:
                                    result *= scale
                                    if bias:
                                        result += load(bias + offsets[3] + column, width)
                                    if addend:
                                        result += load(addend + place, width)
                                    if gate:
                                        result = gated(result, load(gate + place, width), low, high)
                                    else:
                                        result = clamp(result, low, high)
                                store(c + place, result, column_limit - column)

    return product


for _tile in host().tiles:
    kernel(tiled_product(_tile.rows, _tile.vectors * LANES), _tile.kernel)
kernel(tiled_product(9, LANES, depthwise=True), "product_depthwise")

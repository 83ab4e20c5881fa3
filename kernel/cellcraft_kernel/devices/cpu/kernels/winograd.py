"""Winograd's F(4×4, 3×3): a 3×3 convolution in a quarter of the multiplications.

A 6×6 patch d of the input becomes Bᵀ d B. Each of those 36 numbers meets the transformed filters in
an ordinary product, and a result m becomes the 4×4 tile Aᵀ m A. Images are dense with channels
last, a *strip* is one row of tiles, and transformed data is tile × 36 × channels.
"""

from cellcraft_kernel.devices.cpu.kernels.functions import clamp, gated
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    inline,
    kernel,
    local_array,
    prefetch,
)
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    Vector,
    first_lanes,
    load,
    select,
    store,
    zeros,
)


@inline
def apply_b_transposed(line: Vector, step: int) -> None:
    """Six vectors, `step` apart in a local array, become six."""
    d0, d1, d2 = line[0], line[step], line[2 * step]
    d3, d4, d5 = line[3 * step], line[4 * step], line[5 * step]
    even, odd = d4 - 4 * d2, d3 - 4 * d1
    near_even, near_odd = d4 - d2, d3 - d1
    line[0] = 4 * d0 + (d4 - 5 * d2)
    line[step], line[2 * step] = even + odd, even - odd
    line[3 * step], line[4 * step] = near_even + 2 * near_odd, near_even - 2 * near_odd
    line[5 * step] = 4 * d1 + (d5 - 5 * d3)


@inline
def apply_a_transposed(line: Vector, step: int) -> None:
    """Six vectors become four."""
    inner_sum, inner_gap = line[step] + line[2 * step], line[step] - line[2 * step]
    outer_sum, outer_gap = line[3 * step] + line[4 * step], line[3 * step] - line[4 * step]
    line[0] += inner_sum + outer_sum
    line[step] = inner_gap + 2 * outer_gap
    line[2 * step] = inner_sum + 4 * outer_sum
    line[3 * step] = inner_gap + 8 * outer_gap + line[5 * step]


@inline
def apply_a(line: Vector, step: int) -> None:
    """Four vectors become six: the gradient of `apply_a_transposed`."""
    y0, y1, y2, y3 = line[0], line[step], line[2 * step], line[3 * step]
    even, odd = y0 + y2, y1 + y3
    far_even, far_odd = y0 + 4 * y2, y1 + 4 * y3
    line[step], line[2 * step] = even + odd, even - odd
    line[3 * step], line[4 * step] = far_even + 2 * far_odd, far_even - 2 * far_odd
    line[5 * step] = y3


@inline
def spread(line: Vector, step: int, size: int) -> None:
    if size == 6:
        apply_b_transposed(line, step)
    else:
        apply_a(line, step)


def winograd_input(
    image: Floats,
    transformed: Floats,
    first_strip: int,
    strips: int,
    first_tile_row: int,
    tiles_down: int,
    tiles_across: int,
    tile_stride: int,
    height: int,
    width: int,
    channels: int,
    top: int,  # the padding, which is zero
    left: int,
    size: int,  # 6, or 4 for the output's gradient y, whose tiles become A y Aᵀ
) -> None:
    patch = local_array(36, zeros())
    offsets, masks = local_array(6, width), local_array(6, first_lanes(0))
    for strip in range(strips):
        sample, tile_row = divmod(first_strip + strip, tiles_down)
        y = 4 * (first_tile_row + tile_row) - top
        for tile in range(tiles_across):
            for column in range(size):
                x = 4 * tile - left + column
                offsets[column] = min(max(x, 0), width - 1) * channels
                masks[column] = first_lanes(LANES if 0 <= x < width else 0)
            for channel in range(0, channels, LANES):
                for row in range(size):
                    line = patch + 6 * row
                    if 0 <= y + row < height:
                        cells = image + (sample * height + y + row) * width * channels + channel
                        for column in range(size):
                            line[column] = select(masks[column], load(cells + offsets[column]), 0)
                        spread(line, 1, size)
                    else:
                        for column in range(6):
                            line[column] = zeros()
                target = transformed + (strip * tiles_across + tile) * tile_stride + channel
                for column in range(6):
                    spread(patch + column, 6, size)
                    for row in range(6):
                        point = 6 * row + column
                        store(target + point * channels, patch[point], channels - channel)


kernel(winograd_input, "winograd_input", size=6)
kernel(winograd_input, "winograd_gradient", size=4)


@kernel
def winograd_output(
    image: Floats,
    transformed: Floats,
    first_strip: int,
    strips: int,
    first_tile_row: int,
    tiles_down: int,
    tiles_across: int,
    tile_stride: int,
    height: int,
    width: int,
    channels: int,
    bias: Floats,
    addend: Floats,
    gate: Floats,
    low: float,
    high: float,
) -> None:
    companion = gate if gate else addend if addend else image
    patch = local_array(36, zeros())
    for strip in range(strips):
        sample, tile_row = divmod(first_strip + strip, tiles_down)
        for tile in range(tiles_across):
            y, x = 4 * (first_tile_row + tile_row), 4 * tile
            for channel in range(0, channels, LANES):
                source = transformed + (strip * tiles_across + tile) * tile_stride + channel
                for column in range(6):
                    for row in range(6):
                        patch[6 * row + column] = load(source + (6 * row + column) * channels)
                    apply_a_transposed(patch + column, 6)
                shift = load(bias + channel) if bias else zeros()
                for row in range(4):
                    apply_a_transposed(patch + 6 * row, 1)
                    for column in range(4):
                        if y + row < height and x + column < width:
                            at = ((sample * height + y + row) * width + x + column) * channels
                            at += channel
                            prefetch(image + at + 4 * width * channels)
                            prefetch(companion + at + 4 * width * channels)
                            result = patch[6 * row + column] + shift
                            if addend:
                                result += load(addend + at)
                            if gate:
                                result = gated(result, load(gate + at), low, high)
                            else:
                                result = clamp(result, low, high)
                            store(image + at, result, channels - channel)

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
from cellcraft_kernel.devices.cpu.kernels.words import store_bfloat16, with_upper_halves

POINTS, NARROW_POINTS = (1.0, 2.0), (0.625, 1.5)


FLOATS, ALONG, ACROSS = range(3)
"""A tile is stored as floats, or in words that pair its channels, or it with the next tile."""


@inline
def points(is_narrow: int) -> tuple[float, float]:
    """The polynomials are evaluated at 0, at infinity, and at plus and minus these two."""
    return NARROW_POINTS if is_narrow else POINTS


@inline
def apply_b_transposed(line: Vector, step: int, is_narrow: int) -> None:
    """Six vectors, `step` apart in a local array, become six."""
    near, far = points(is_narrow)
    product, total = (near * far) * (near * far), near * near + far * far
    d0, d1, d2 = line[0], line[step], line[2 * step]
    d3, d4, d5 = line[3 * step], line[4 * step], line[5 * step]
    even, odd = d4 - far * far * d2, d3 - far * far * d1
    far_even, far_odd = d4 - near * near * d2, d3 - near * near * d1
    line[0] = product * d0 + (d4 - total * d2)
    line[step], line[2 * step] = even + near * odd, even - near * odd
    line[3 * step], line[4 * step] = far_even + far * far_odd, far_even - far * far_odd
    line[5 * step] = product * d1 + (d5 - total * d3)


@inline
def apply_a_transposed(line: Vector, step: int, is_narrow: int) -> None:
    """Six vectors become four."""
    near, far = points(is_narrow)
    inner_sum, inner_gap = line[step] + line[2 * step], line[step] - line[2 * step]
    outer_sum, outer_gap = line[3 * step] + line[4 * step], line[3 * step] - line[4 * step]
    line[0] += inner_sum + outer_sum
    line[step] = near * inner_gap + far * outer_gap
    line[2 * step] = near * near * inner_sum + far * far * outer_sum
    line[3 * step] = near * near * near * inner_gap + far * far * far * outer_gap + line[5 * step]


@inline
def apply_a(line: Vector, step: int, is_narrow: int) -> None:
    """Four vectors become six: the gradient of `apply_a_transposed`."""
    near, far = points(is_narrow)
    y0, y1, y2, y3 = line[0], line[step], line[2 * step], line[3 * step]
    even, odd = y0 + near * near * y2, y1 + near * near * y3
    far_even, far_odd = y0 + far * far * y2, y1 + far * far * y3
    line[step], line[2 * step] = even + near * odd, even - near * odd
    line[3 * step], line[4 * step] = far_even + far * far_odd, far_even - far * far_odd
    line[5 * step] = y3


@inline
def spread(line: Vector, step: int, size: int, is_narrow: int) -> None:
    if size == 6:
        apply_b_transposed(line, step, is_narrow)
    else:
        apply_a(line, step, is_narrow)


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
    form: int,  # in words, each point has room for whole vectors of channels
) -> None:
    room = channels if form == FLOATS else (channels + LANES - 1) // LANES * LANES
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
                        spread(line, 1, size, form)
                    else:
                        for column in range(6):
                            line[column] = zeros()
                place = strip * tiles_across + tile
                if form == ACROSS:
                    place = strip * ((tiles_across + 1) // 2) + tile // 2
                target = transformed + place * tile_stride
                for column in range(6):
                    spread(patch + column, 6, size, form)
                    for row in range(6):
                        value, at = patch[6 * row + column], (6 * row + column) * room + channel
                        if form == ALONG:
                            value = select(first_lanes(channels - channel), value, 0)
                            store_bfloat16(target + (at >> 1), value)
                        elif form == ACROSS:
                            earlier = load(target + at) if tile % 2 else zeros()
                            store(target + at, with_upper_halves(earlier, value))
                        else:
                            store(target + at, value, channels - channel)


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
    is_narrow: int,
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
                    apply_a_transposed(patch + column, 6, is_narrow)
                shift = load(bias + channel) if bias else zeros()
                for row in range(4):
                    apply_a_transposed(patch + 6 * row, 1, is_narrow)
                    for column in range(4):
                        if y + row < height and x + column < width:
                            at = ((sample * height + y + row) * width + x + column) * channels
                            at += channel
                            prefetch(image + at + 4 * width * channels)
                            prefetch(companion + at + 4 * width * channels)
                            if gate and addend:
                                prefetch(addend + at + 4 * width * channels)
                            result = patch[6 * row + column] + shift
                            if addend:
                                result += load(addend + at)
                            if gate:
                                result = gated(result, load(gate + at), low, high)
                            else:
                                result = clamp(result, low, high)
                            store(image + at, result, channels - channel)


kernel(winograd_input, "winograd_input", size=6, form=FLOATS)
kernel(winograd_input, "winograd_gradient", size=4, form=FLOATS)
kernel(winograd_output, is_narrow=False)
kernel(winograd_input, "winograd.bfloat16.input", size=6, form=ALONG)
kernel(winograd_input, "winograd.bfloat16.input_across", size=6, form=ACROSS)
kernel(winograd_input, "winograd.bfloat16.gradient", size=4, form=ACROSS)
kernel(winograd_output, "winograd.bfloat16.output", is_narrow=True)

"""The micro-kernel on numbers narrower than float32, and the kernels that pack them into words.

Each arithmetic is a family of its own, so only those that a plan uses are ever compiled.
"""

from collections.abc import Callable
from typing import Any

from cellcraft_kernel.devices.cpu.kernels.functions import ROUNDER, clamp
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    inline,
    kernel,
    local_array,
)
from cellcraft_kernel.devices.cpu.kernels.product import Arithmetic, declare_products
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    Vector,
    first_lanes,
    load,
    select,
    store,
    zeros,
)
from cellcraft_kernel.devices.cpu.kernels.words import (
    Narrowing,
    add_bfloat16_products,
    add_byte_products,
    add_integer_pairs,
    add_short_products,
    as_floats,
    joining,
    load_widened,
    low_bits,
    to_bfloat16,
)


@inline
def rescale(tile: Vector, height: int, bias: Floats, factors: Floats, rounding: Floats) -> None:
    """Take sums of whole numbers to the result's units, and round them to its steps if it has any.

    `rounding` holds the least and the most steps, and the size of one.
    """
    shift, factor = load(bias, tile[0]), load(factors, tile[0])
    for row in range(height):
        tile[row] = (tile[row] + shift) * factor
    if rounding:
        least, most, step = rounding[0], rounding[1], rounding[2]
        for row in range(height):
            tile[row] = ((clamp(tile[row], least, most) + ROUNDER) - ROUNDER) * step


@inline
def rescale_integers(
    tile: Vector, height: int, bias: Floats, factors: Floats, rounding: Floats
) -> None:
    for row in range(height):
        tile[row] = as_floats(tile[row])
    rescale(tile, height, bias, factors, rounding)


@inline
def unchanged(x: Vector, grid: Any) -> Vector:
    return x


@inline
def steps_in_low_bits(x: Vector, grid: Any) -> Vector:
    """ROUNDER plus x / scale, rounded, which leaves the whole number in the float's last bits."""
    scale, inverse, low, high, shift, _ = grid
    x = clamp(x, low, high)
    steps = x * inverse
    steps += (x - steps * scale) * inverse  # One step of Newton's method gives the true quotient.
    return (steps + ROUNDER) + shift


@inline
def steps_as_floats(x: Vector, grid: Any) -> Vector:
    return (steps_in_low_bits(x, grid) - ROUNDER) * grid[5]


def packing(
    per_word: int, convert: Callable[..., Vector], narrowing: Narrowing, is_along: bool
) -> Callable[..., None]:
    """The kernel whose words hold a row's neighbours if `is_along`, or else values `gap` apart."""
    join = joining(per_word, narrowing, is_along)

    @inline
    def words(parts: Vector, source: Floats, gap: int, count: int, grid: Any) -> Vector:
        """One vector of them. Past the first `count` values of the source they hold zeros."""
        for part in range(per_word):
            exists = count > part * LANES
            values = load(source + part * gap * exists)
            parts[part] = convert(select(first_lanes(count - part * LANES), values, 0), grid)
        return join(parts)

    def pack(
        target: Floats,
        source: Floats,
        planes: int,
        plane_offsets: Offsets,  # into target and source
        rows: int,
        target_row: int,
        source_row: int,
        width: int,  # in words
        gap: int,
        missing: int,  # the values that a row's last word lacks, or every word if not `is_along`
        # Whole numbers are x / scale, and lie between −zero and span − zero.
        scale: Floats,
        zero: Floats,
        span: float,
        adds_zero: int,
        step: Floats,  # by which those that stay floats are multiplied
    ) -> None:
        parts, size, origin = local_array(4, zeros()), scale[0], zero[0]
        ends = -origin * size, (span - origin) * size
        inverse = 1 / size if size != 0 else 0.0
        grid = size, inverse, min(ends), max(ends), origin * adds_zero, step[0]
        full, by_column = per_word * LANES, per_word if is_along else 1
        gap = LANES if is_along else gap
        whole = max(0, width - bool(missing) * (1 if is_along else width)) // LANES * LANES
        for plane in range(planes):
            for row in range(rows):
                into = target + plane_offsets[2 * plane] + row * target_row
                out_of = source + plane_offsets[2 * plane + 1] + row * source_row
                for column in range(0, whole, LANES):
                    store(into + column, words(parts, out_of + column * by_column, gap, full, grid))
                for column in range(whole, width, LANES):
                    left = width - column
                    count = left * per_word - missing if is_along else full - missing * LANES
                    last = words(parts, out_of + column * by_column, gap, count, grid)
                    store(into + column, last, left)

    return pack


def declare(name: str, arithmetic: Arithmetic, *words: Any) -> None:
    """A family: the products, and the kernels that make their `words`, as `packing` takes them."""
    declare_products(arithmetic, f"narrow.{name}.")
    per_word, convert, narrowing = words
    for direction, is_along in (("along", True), ("across", False)):
        kernel(packing(per_word, convert, narrowing, is_along), f"narrow.{name}.pack_{direction}")


_INTEGERS = Arithmetic(add_pairs=add_integer_pairs, rescale=rescale_integers)
_BFLOAT16 = 2, unchanged, to_bfloat16

declare("bfloat16", Arithmetic(add_bfloat16_products), *_BFLOAT16)
declare("widened", Arithmetic(load_b=load_widened, columns_per_word=2), *_BFLOAT16)
declare("bytes", _INTEGERS._replace(multiply_add=add_byte_products), 4, steps_in_low_bits, low_bits)
declare(
    "shorts", _INTEGERS._replace(multiply_add=add_short_products), 2, steps_in_low_bits, low_bits
)
declare("whole", Arithmetic(rescale=rescale), 1, steps_as_floats, low_bits)

"""Arithmetic on whole numbers, one at a time. It serves positions and masks, which are small."""

from typing import Any

from numba import int64

from cellcraft_kernel.devices.cpu.kernels.language import (
    Offsets,
    address_of,
    floats_at,
    inline,
    integer_at,
    kernel,
    words_at,
)
from cellcraft_kernel.devices.cpu.records import AS_FLOATS, Opcode


@inline
def read(tensor: Offsets, size: int, index: int) -> Any:
    if size == AS_FLOATS:
        return int64(floats_at(address_of(tensor))[index] != 0)
    return integer_at(tensor, size, index)


@inline
def write(tensor: Offsets, size: int, index: int, value: int) -> None:
    if size == AS_FLOATS:
        floats_at(address_of(tensor))[index] = value
    elif size == 8:
        words_at(address_of(tensor))[index] = value
    else:
        tensor[index] = value


@inline
def operate(opcode: int, a: int, b: int, c: int) -> Any:
    if opcode == Opcode.ADD:
        return a + b
    if opcode == Opcode.SUBTRACT:
        return a - b
    if opcode == Opcode.MULTIPLY:
        return a * b
    if opcode == Opcode.MAXIMUM:
        return max(a, b)
    if opcode == Opcode.MINIMUM:
        return min(a, b)
    if opcode == Opcode.LESS:
        return int64(a < b)
    if opcode == Opcode.LESS_OR_EQUAL:
        return int64(a <= b)
    if opcode == Opcode.EQUAL:
        return int64(a == b)
    return b if a else c


def calculate(
    opcode: int,
    y: Offsets,
    a: Offsets,
    b: Offsets,
    c: Offsets,
    sizes: Offsets,  # of an element of each of the four, or AS_FLOATS
    rows: int,
    row_offsets: Offsets,  # into each
    width: int,
    strides: Offsets,
) -> None:
    """It goes in order, so an operand may be what it has just written."""
    for row in range(rows):
        starts = row_offsets + 4 * row
        for column in range(width):
            first = read(a, sizes[1], starts[1] + column * strides[1])
            second = read(b, sizes[2], starts[2] + column * strides[2])
            third = read(c, sizes[3], starts[3] + column * strides[3])
            write(
                y, sizes[0], starts[0] + column * strides[0], operate(opcode, first, second, third)
            )


kernel(calculate, "indices.calculate")

"""Copies, sums and element-wise programs, over planes of rows of strided tensors."""

from numba import int64

from cellcraft_kernel.devices.cpu.kernels.functions import (
    erf,
    exp,
    log,
    maximum,
    nearly_normal_curves,
    normal_curves,
    sigmoid,
    tanh,
)
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    Rest,
    address_of,
    floats_at,
    inline,
    kernel,
    local_array,
    prefetch,
)
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    Vector,
    first_lanes,
    lane_sum,
    load,
    select,
    sqrt,
    store,
    transpose_square,
    zeros,
)
from cellcraft_kernel.devices.cpu.records import BLOCK, LINE, MAX_INSTRUCTIONS, Opcode

WIDE = 4 * LANES
SUMMED_ROWS = 32  # short runs keep the rows in cache and the rounding error small


@inline
def copy_rows(
    target: Floats,
    target_row: int,
    target_column: int,
    source: Floats,
    source_row: int,
    source_column: int,
    rows: int,
    width: int,
) -> None:
    for row in range(rows):
        into, out_of = target + row * target_row, source + row * source_row
        if target_column == 1 and source_column == 1:
            for column in range(0, width, LANES):
                store(into + column, load(out_of + column), width - column)
        elif target_column == 1 and source_column == 0:
            repeated = select(first_lanes(LANES), out_of[0], 0)
            for column in range(0, width, LANES):
                store(into + column, repeated, width - column)
        else:
            for column in range(width):
                into[column * target_column] = out_of[column * source_column]


@kernel
def copy(
    target: Floats,
    source: Floats,
    planes: int,
    plane_offsets: Offsets,  # into target and source
    rows: int,
    target_row: int,
    source_row: int,
    width: int,
    target_column: int,
    source_column: int,
) -> None:
    square = local_array(LANES, zeros())
    for plane in range(planes):
        into, out_of = target + plane_offsets[2 * plane], source + plane_offsets[2 * plane + 1]
        if target_column != 1 or source_row != 1 or source_column <= 1:
            copy_rows(
                into, target_row, target_column, out_of, source_row, source_column, rows, width
            )
            continue
        for column in range(0, width, LANES):
            for row in range(0, rows, LANES):
                for lane in range(LANES):
                    existing_column = min(column + lane, width - 1)
                    square[lane] = load(out_of + existing_column * source_column + row)
                transpose_square(square)
                for lane in range(LANES):
                    if row + lane < rows:
                        store(
                            into + (row + lane) * target_row + column, square[lane], width - column
                        )


@kernel
def add_up(
    target: Floats,
    source: Floats,
    planes: int,
    plane_offsets: Offsets,  # into target and source
    rows: int,
    target_row: int,
    source_row: int,
    width: int,
    target_column: int,
    source_column: int,
    scale: float,
) -> None:
    """Add `scale` times the source to a target whose stride is 0 along the axes to be summed."""
    for plane in range(planes):
        into, out_of = target + plane_offsets[2 * plane], source + plane_offsets[2 * plane + 1]
        if source_column == 1 and target_column == 1:
            run = SUMMED_ROWS if target_row == 0 else 1
            for first_row in range(0, rows, run):
                for column in range(0, width, LANES):
                    total = zeros()
                    for row in range(first_row, min(first_row + run, rows)):
                        total += load(out_of + row * source_row + column)
                    place = into + first_row * target_row + column
                    store(place, load(place) + total * scale, width - column)
        elif source_column == 1 and target_column == 0:
            for row in range(rows):
                total = zeros()
                for first_column in range(0, width, 16 * BLOCK):
                    part = zeros()
                    for column in range(first_column, min(first_column + 16 * BLOCK, width), LANES):
                        values = load(out_of + row * source_row + column)
                        part += select(first_lanes(width - column), values, 0)
                    total += part
                place = into + row * target_row
                store(place, place[0] + lane_sum(total) * scale, 1)
        else:
            for row in range(rows):
                for column in range(width):
                    value = out_of[row * source_row + column * source_column]
                    into[row * target_row + column * target_column] += value * scale


@inline
def operate(opcode: int, a: Vector, b: Vector, third: Floats) -> Vector:
    if opcode == Opcode.ADD:
        return a + b
    if opcode == Opcode.MULTIPLY:
        return a * b
    if opcode == Opcode.SUBTRACT:
        return a - b
    if opcode == Opcode.ADD_PRODUCT:
        return load(third, WIDE) + a * b
    if opcode == Opcode.SUBTRACT_PRODUCT:
        return load(third, WIDE) - a * b
    if opcode == Opcode.DIVIDE:
        return a / b
    if opcode == Opcode.MAXIMUM:
        return maximum(a, b)
    if opcode == Opcode.MINIMUM:
        return select(a == a, select(a < b, a, b), a)
    if opcode == Opcode.LESS:
        return select(a < b, 1, 0)
    if opcode == Opcode.LESS_OR_EQUAL:
        return select(a <= b, 1, 0)
    if opcode == Opcode.EQUAL:
        return select(a == b, 1, 0)
    if opcode == Opcode.SELECT:
        return select(a == 0, load(third, WIDE), b)
    if opcode == Opcode.SQRT:
        return sqrt(a)
    if opcode == Opcode.EXP:
        return exp(a)
    if opcode == Opcode.LOG:
        return log(a)
    if opcode == Opcode.TANH:
        return tanh(a)
    if opcode == Opcode.SIGMOID:
        return sigmoid(a)
    return erf(a)


@inline
def execute_gelu(opcode: int, register: Floats, a: Floats, b: Floats, count: int) -> None:
    """x times a share, or that product's slope times `b`."""
    for at in range(0, count, WIDE):
        x = load(a + at, WIDE)
        share, density = normal_curves(x) if opcode < Opcode.TANH_GELU else nearly_normal_curves(x)
        if opcode == Opcode.GELU or opcode == Opcode.TANH_GELU:
            store(register + at, x * share)
        else:
            store(register + at, load(b + at, WIDE) * (share + x * density))


@inline
def execute(opcode: int, register: Floats, operands: tuple[Floats, ...], count: int) -> None:
    a, b, c = operands
    for at in range(0, count, WIDE):
        store(register + at, operate(opcode, load(a + at, WIDE), load(b + at, WIDE), c + at))


@inline
def execute_any(opcode: int, register: Floats, operands: tuple[Floats, ...], count: int) -> None:
    """The commonest instructions get loops of their own, with no choice inside."""
    if opcode == Opcode.MULTIPLY:
        execute(Opcode.MULTIPLY.value, register, operands, count)
    elif opcode == Opcode.ADD:
        execute(Opcode.ADD.value, register, operands, count)
    elif opcode == Opcode.SUBTRACT:
        execute(Opcode.SUBTRACT.value, register, operands, count)
    elif opcode == Opcode.ADD_PRODUCT:
        execute(Opcode.ADD_PRODUCT.value, register, operands, count)
    elif opcode == Opcode.SUBTRACT_PRODUCT:
        execute(Opcode.SUBTRACT_PRODUCT.value, register, operands, count)
    elif opcode >= Opcode.GELU:
        execute_gelu(opcode, register, operands[0], operands[1], count)
    else:
        execute(opcode, register, operands, count)


@kernel
def evaluate(
    program: Offsets,  # for each instruction: its opcode, and three operands
    instructions: int,
    invariants: int,  # the first so many load what is the same in every block
    registers: Floats,  # a block for each instruction
    planes: int,
    plane_offsets: Offsets,  # into each tensor
    rows: int,
    width: int,
    strides: Offsets,  # for each tensor: from row to row, and from column to column
    tensors: int,
    addresses: Rest,
) -> None:
    """Interpret a program a block at a time, so that what it computes on the way stays in cache.

    An operand is the number of an earlier instruction. The first operand of LOAD and STORE is
    that of a tensor instead, and NUMBER's is the bits of a float.
    """
    results = local_array(MAX_INSTRUCTIONS, registers)
    rows_at_once = max(1, BLOCK // width)
    start = 0
    for plane in range(planes):
        for row in range(0, rows, rows_at_once):
            height = min(rows_at_once, rows - row)
            for column in range(0, width, BLOCK):
                length = min(BLOCK, width - column)
                for index in range(start, instructions):
                    instruction, register = program + 4 * index, registers + index * BLOCK
                    opcode, first, second = int64(instruction[0]), instruction[1], instruction[2]
                    results[index] = register
                    if opcode == Opcode.NUMBER:
                        number = floats_at(address_of(instruction + 1))
                        copy_rows(register, 0, 1, number, 0, 0, 1, height * length)
                        continue
                    # A program ends in a STORE, so arithmetic always has a next instruction.
                    computes = opcode > Opcode.STORE
                    stores_next = computes and instruction[4] == Opcode.STORE
                    tensor = instruction[5] if stores_next else 0 if computes else first
                    by_row, by_column = strides[2 * tensor], strides[2 * tensor + 1]
                    place = floats_at(addresses[tensor]) + plane_offsets[plane * tensors + tensor]
                    place = place + row * by_row + column * by_column
                    is_dense = by_column == 1 and (height == 1 or by_row == length)
                    if computes:
                        fills_vectors = height * length % WIDE == 0
                        if stores_next and instruction[6] == index and is_dense and fills_vectors:
                            results[index] = place
                        operands = results[first], results[second], results[instruction[3]]
                        execute_any(opcode, results[index], operands, height * length)
                        continue
                    if by_column == 1 and by_row > width >= WIDE:
                        # The processor does not foresee rows that lie far apart.
                        for ahead in range(height, 2 * height):
                            for at in range(0, length, LINE):
                                prefetch(place + ahead * by_row + at)
                    if opcode == Opcode.LOAD and is_dense:
                        results[index] = place
                    elif opcode == Opcode.LOAD:
                        copy_rows(register, length, 1, place, by_row, by_column, height, length)
                    elif not is_dense or address_of(results[second]) != address_of(place):
                        copy_rows(
                            place, by_row, by_column, results[second], length, 1, height, length
                        )
                start = invariants

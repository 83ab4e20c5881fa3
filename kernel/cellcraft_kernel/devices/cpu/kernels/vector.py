"""A vector of floats for numba.

`+ - * /` and comparisons work lane by lane, and a number beside a vector stands for itself in
every lane. A vector has `LANES` lanes, or a constant multiple that takes several registers.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array, unpack_tuple
from numba.extending import lower_builtin, models, register_model, type_callable

from cellcraft_kernel.devices.cpu.kernels.language import call_intrinsic, define, primitive
from cellcraft_kernel.devices.cpu.target import host

Vector: TypeAlias = Any

LANES = host().lanes
FLOAT, INTEGER = ir.FloatType(), ir.IntType(32)
FLOATS, INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(INTEGER, LANES)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int, is_mask: bool = False) -> None:
        self.lanes, self.is_mask = lanes, is_mask
        super().__init__(f"{'mask' if is_mask else 'vector'}{lanes}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """An array of registers. LLVM would round one long vector up to a power of two."""

    def __init__(self, manager: Any, vector: VectorType) -> None:
        register = ir.VectorType(ir.IntType(1) if vector.is_mask else FLOAT, LANES)
        super().__init__(manager, vector, ir.ArrayType(register, vector.lanes // LANES))


def repeat(builder: ir.IRBuilder, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    first = builder.insert_element(empty, scalar, INTEGER(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INTEGER, lanes)(None))


def _first_lanes(builder: ir.IRBuilder, count: Any, start: int = 0) -> Any:
    numbers = INTEGERS(list(range(start, start + LANES)))
    return builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(count, INTEGER)))


def _lanewise(name: Any, body: Callable[..., Any], is_mask: bool = False) -> None:
    def lanes_of(operands: Any) -> int:
        return max(each.lanes if isinstance(each, VectorType) else 0 for each in operands)

    def typer(a: Any, b: Any = None, c: Any = None) -> VectorType | None:
        return VectorType(lanes, is_mask) if (lanes := lanes_of((a, b, c))) else None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> Any:
        count = lanes_of(signature.args) // LANES
        registers = [
            unpack_tuple(builder, value, count)
            if isinstance(kind, VectorType)
            else [repeat(builder, context.cast(builder, value, kind, types.float32))] * count
            for kind, value in zip(signature.args, operands, strict=True)
        ]
        return pack_array(builder, [body(builder, *each) for each in zip(*registers, strict=True)])

    if name is body:
        define(name, typer, emit)
        return
    type_callable(name)(lambda _: typer)
    for pair in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        lower_builtin(name, *pair)(emit)


def lanewise(body: Callable[..., Any]) -> Callable[..., Vector]:
    """Declare an operation whose body emits LLVM code for one register of each operand."""
    _lanewise(body, body)
    return body


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" lets a product and the sum that uses it become one fused multiply-add.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(relation, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), _arithmetic(_instruction))
    _lanewise(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), _comparison(_relation), is_mask=True)


@lanewise
def select(builder: ir.IRBuilder, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(mask, chosen, otherwise)


@lanewise
def sqrt(builder: ir.IRBuilder, x: Any) -> Any:
    return call_intrinsic(builder, f"llvm.sqrt.v{x.type.count}f32", x.type, x)


@lanewise
def power_of_two(builder: ir.IRBuilder, exponent: Any) -> Any:
    """Two to the power of whole numbers from -126 to 127. Zero at -127."""
    # Adding 2**23 leaves a whole number in the low bits of a float.
    biased = builder.bitcast(builder.fadd(exponent, exponent.type(2.0**23 + 127)), INTEGERS)
    return builder.bitcast(builder.shl(biased, INTEGERS(23)), exponent.type)


@lanewise
def binary_exponent(builder: ir.IRBuilder, x: Any) -> Any:
    """The floor of the logarithm to base 2, for positive numbers."""
    biased = builder.lshr(builder.bitcast(x, INTEGERS), INTEGERS(23))
    return builder.sitofp(builder.sub(biased, INTEGERS(127)), x.type)


def _vector_of(lanes: Any) -> VectorType | None:
    """The vector type for `lanes`, which is left out, a constant, or a vector of that length."""
    if lanes is None or isinstance(lanes, VectorType):
        return lanes or VectorType(LANES)
    return VectorType(lanes.literal_value) if isinstance(lanes, types.IntegerLiteral) else None


@primitive(lambda lanes=None: _vector_of(lanes))
def zeros(builder: ir.IRBuilder, result: ir.Type, lanes: Any = None) -> Any:
    return result(None)


@primitive(lambda pointer, lanes=None: _vector_of(lanes))
def load(builder: ir.IRBuilder, result: ir.Type, pointer: Any, lanes: Any = None) -> Any:
    """A whole vector. Lanes past the end of the data hold rubbish, which must not be stored."""
    places = _places(builder, pointer, result.count)
    return pack_array(builder, [builder.load(place, align=4) for place in places])


@primitive(lambda pointer, vector, count=None: types.none)
def store(builder: ir.IRBuilder, _: ir.Type, pointer: Any, vector: Any, count: Any = None) -> None:
    """Write the vector, or at most its first `count` lanes."""
    registers = unpack_tuple(builder, vector)
    pairs = list(zip(registers, _places(builder, pointer, len(registers)), strict=True))

    def store_all() -> None:
        for register, place in pairs:
            builder.store(register, place, align=4)

    def store_some() -> None:
        for index, pair in enumerate(pairs):
            name, mask = (
                f"llvm.masked.store.v{LANES}f32.p0",
                _first_lanes(builder, count, index * LANES),
            )
            call_intrinsic(builder, name, ir.VoidType(), *pair, INTEGER(4), mask)

    if count is None:
        store_all()
        return
    with builder.if_else(builder.icmp_signed(">=", count, count.type(len(pairs) * LANES))) as cases:
        for case, emit in zip(cases, (store_all, store_some), strict=True):
            with case:
                emit()


def _places(builder: ir.IRBuilder, pointer: Any, count: int) -> list[Any]:
    starts = [builder.gep(pointer, [INTEGER(index * LANES)]) for index in range(count)]
    return [builder.bitcast(start, FLOATS.as_pointer()) for start in starts]


@primitive(lambda count: VectorType(LANES, is_mask=True))
def first_lanes(builder: ir.IRBuilder, result: ir.Type, count: Any) -> Any:
    """A mask of the first `count` lanes."""
    return pack_array(builder, [_first_lanes(builder, count)])


@primitive(lambda pointer, like: like)
def load_pair(builder: ir.IRBuilder, result: ir.Type, pointer: Any, like: Any) -> Any:
    """Two neighbouring floats, repeated through a vector as long as `like`."""
    pair = builder.load(builder.bitcast(pointer, ir.DoubleType().as_pointer()), align=4)
    return pack_array(
        builder, [builder.bitcast(repeat(builder, pair, LANES // 2), FLOATS)] * result.count
    )


def _shuffle_by_fours(builder: ir.IRBuilder, a: Any, b: Any, pattern: list[int]) -> Any:
    """The same choice from every four lanes, which is the cheapest kind. `b`'s count from LANES."""
    lanes = [start + place for start in range(0, LANES, 4) for place in pattern]
    return builder.shuffle_vector(a, b, INTEGERS(lanes))


@primitive(lambda a, b: VectorType(2 * a.lanes))
def interleave(builder: ir.IRBuilder, result: ir.Type, a: Any, b: Any) -> Any:
    """A pair of lanes for each lane of `a` and `b`."""
    halves = [0, LANES, 1, LANES + 1], [2, LANES + 2, 3, LANES + 3]
    pairs = zip(unpack_tuple(builder, a), unpack_tuple(builder, b), strict=True)
    return pack_array(
        builder, [_shuffle_by_fours(builder, *p, half) for p in pairs for half in halves]
    )


@primitive(lambda pairs: VectorType(pairs.lanes // 2))
def add_pairs(builder: ir.IRBuilder, result: ir.Type, pairs: Any) -> Any:
    """`add_pairs(interleave(a, b))` is `a + b`."""
    return fold_pairs(builder, pairs, builder.fadd)


def fold_pairs(builder: ir.IRBuilder, pairs: Any, add: Callable[..., Any]) -> Any:
    registers, sides = (
        unpack_tuple(builder, pairs),
        ([0, 2, LANES, LANES + 2], [1, 3, LANES + 1, LANES + 3]),
    )
    sums = [
        add(*[_shuffle_by_fours(builder, low, high, side) for side in sides])
        for low, high in zip(registers[::2], registers[1::2], strict=True)
    ]
    return pack_array(builder, sums)


def _fold(builder: ir.IRBuilder, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for bit in reversed(range(LANES.bit_length() - 1)):
        partners = INTEGERS([lane ^ 1 << bit for lane in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, partners))
    return vector


@lanewise
def lane_sum(builder: ir.IRBuilder, x: Any) -> Any:
    """The sum of the lanes, in every lane."""
    return _fold(builder, x, builder.fadd)


@lanewise
def lane_maximum(builder: ir.IRBuilder, x: Any) -> Any:
    """The largest lane, in every lane. NaN may be passed over."""
    return _fold(builder, x, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@primitive(lambda square: types.none)
def transpose_square(builder: ir.IRBuilder, _: ir.Type, square: Any) -> None:
    """Exchange the rows and columns of a local array of `LANES` vectors."""
    places = [builder.gep(square, [INTEGER(row), INTEGER(0)]) for row in range(LANES)]
    rows, half = [builder.load(place) for place in places], LANES // 2
    zipped = [source + lane for lane in range(LANES) for source in (0, LANES)]
    halves = [INTEGERS(part) for part in (zipped[:LANES], zipped[LANES:])]
    for _round in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in halves]
    for place, row in zip(places, rows, strict=True):
        builder.store(row, place)

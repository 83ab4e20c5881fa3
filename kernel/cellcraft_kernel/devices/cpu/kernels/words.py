"""Narrow numbers, two or four to a word, and the instructions that multiply them.

A word takes a float's place in memory and in a vector, so tables, loads and stores serve it
unchanged. So does a sum of integers, until `as_floats`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array, unpack_tuple

from cellcraft_kernel.devices.cpu.kernels.language import call_intrinsic, primitive
from cellcraft_kernel.devices.cpu.kernels.vector import (
    FLOATS,
    INTEGER,
    INTEGERS,
    LANES,
    Vector,
    VectorType,
    fold_pairs,
    lanewise,
)
from cellcraft_kernel.devices.cpu.target import host

BITS = 32 * LANES
HAS_BFLOAT16 = LANES == 16 and host().has("avx512bf16")
SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
Narrowing = Callable[[ir.IRBuilder, list[Any]], Any]
"""Emits code that makes several registers into one of narrow elements, in the same order."""


def _as(kind: ir.Type, builder: ir.IRBuilder, *registers: Any) -> list[Any]:
    return [builder.bitcast(register, kind) for register in registers]


@lanewise
def add_bfloat16_products(builder: ir.IRBuilder, sums: Any, a: Any, b: Any) -> Any:
    """A bfloat16 is the upper half of a float, which is all that other processors need to know."""
    words = _as(INTEGERS, builder, a, b)
    if HAS_BFLOAT16:
        return call_intrinsic(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, *words)
    upper = [builder.and_(word, INTEGERS(-(2**16))) for word in words]
    lower = [builder.shl(word, INTEGERS(16)) for word in words]
    for halves in (upper, lower):
        sums = builder.fadd(sums, builder.fmul(*_as(FLOATS, builder, *halves)))
    return sums


@lanewise
def add_byte_products(builder: ir.IRBuilder, sums: Any, unsigned: Any, signed: Any) -> Any:
    """VNNI's instruction, which never saturates."""
    name, words = f"llvm.x86.avx512.vpdpbusd.{BITS}", _as(INTEGERS, builder, sums, unsigned, signed)
    return builder.bitcast(call_intrinsic(builder, name, INTEGERS, *words), FLOATS)


@lanewise
def add_short_products(builder: ir.IRBuilder, sums: Any, a: Any, b: Any) -> Any:
    """AVX2 has an instruction for bytes too, but its sums saturate at 16 bits."""
    name = "llvm.x86.avx2.pmadd.wd" if LANES == 8 else "llvm.x86.avx512.pmaddw.d.512"
    products = call_intrinsic(builder, name, INTEGERS, *_as(SHORTS, builder, a, b))
    return builder.bitcast(builder.add(builder.bitcast(sums, INTEGERS), products), FLOATS)


@primitive(lambda pairs: VectorType(pairs.lanes // 2))
def add_integer_pairs(builder: ir.IRBuilder, result: ir.Type, pairs: Any) -> Any:
    def add(a: Any, b: Any) -> Any:
        return builder.bitcast(builder.add(*_as(INTEGERS, builder, a, b)), FLOATS)

    return fold_pairs(builder, pairs, add)


@lanewise
def as_floats(builder: ir.IRBuilder, integers: Any) -> Any:
    return builder.sitofp(builder.bitcast(integers, INTEGERS), FLOATS)


@primitive(lambda pointer, like: like)
def load_widened(builder: ir.IRBuilder, result: ir.Type, pointer: Any, like: Any) -> Any:
    """A vector as long as `like`, from half as many words of bfloat16."""
    halves = builder.bitcast(pointer, ir.VectorType(ir.IntType(16), LANES).as_pointer())
    loaded = [builder.load(builder.gep(halves, [INTEGER(n)]), align=4) for n in range(result.count)]
    upper = [builder.shl(builder.zext(each, INTEGERS), INTEGERS(16)) for each in loaded]
    return pack_array(builder, _as(FLOATS, builder, *upper))


def _shuffled(builder: ir.IRBuilder, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INTEGER, len(order))(order))


def low_bits(builder: ir.IRBuilder, registers: list[Any]) -> Any:
    """Each lane's last 16 bits, if there are two registers, or 8, if there are four."""
    count = len(registers)
    registers = _as(ir.VectorType(ir.IntType(32 // count), count * LANES), builder, *registers)
    if count == 1:
        return registers[0]
    firsts = list(range(0, 2 * count * LANES, count))
    halves = [
        _shuffled(builder, registers[n], registers[n + 1], firsts) for n in range(0, count, 2)
    ]
    if count == 2:
        return halves[0]
    return _shuffled(builder, halves[0], halves[1], list(range(4 * LANES)))


def to_bfloat16(builder: ir.IRBuilder, registers: list[Any]) -> Any:
    """To the nearest, and halves to even."""
    if HAS_BFLOAT16:
        name = "llvm.x86.avx512bf16.cvtne2ps2bf16.512"
        return call_intrinsic(builder, name, SHORTS, *reversed(registers))

    def rounded(x: Any) -> Any:
        bits = builder.bitcast(x, INTEGERS)
        is_odd = builder.and_(builder.lshr(bits, INTEGERS(16)), INTEGERS(1))
        upper = builder.lshr(builder.add(builder.add(bits, INTEGERS(0x7FFF)), is_odd), INTEGERS(16))
        return builder.select(builder.fcmp_unordered("uno", x, x), INTEGERS(0x7FC0), upper)

    return low_bits(builder, list(map(rounded, registers)))


@primitive(lambda pointer, vector: types.none)
def store_bfloat16(builder: ir.IRBuilder, _: ir.Type, pointer: Any, vector: Any) -> None:
    """Write a vector of `LANES` as half as many words."""
    narrow = to_bfloat16(builder, [*unpack_tuple(builder, vector)] * 2)
    half = _shuffled(builder, narrow, narrow, list(range(LANES)))
    builder.store(half, builder.bitcast(pointer, half.type.as_pointer()), align=4)


@lanewise
def with_upper_halves(builder: ir.IRBuilder, words: Any, x: Any) -> Any:
    """Words that hold `x` as bfloat16, and what was in the upper halves of these."""
    order = [place for lane in range(LANES) for place in (2 * lane + 1, 2 * LANES + lane)]
    both = _shuffled(builder, builder.bitcast(words, SHORTS), to_bfloat16(builder, [x, x]), order)
    return builder.bitcast(both, FLOATS)


def joining(count: int, narrowing: Narrowing, is_along: bool) -> Callable[[Any], Vector]:
    """An operation that makes one vector of words from a local array of `count` vectors.

    A word has neighbouring lanes if `is_along`, and else the same lane of each vector.
    """

    @primitive(lambda parts: VectorType(LANES))
    def join(builder: ir.IRBuilder, result: ir.Type, parts: Any) -> Any:
        vectors = [builder.load(builder.gep(parts, [INTEGER(part)])) for part in range(count)]
        narrow = narrowing(builder, [unpack_tuple(builder, vector)[0] for vector in vectors])
        if not is_along:
            order = [part * LANES + lane for lane in range(LANES) for part in range(count)]
            narrow = _shuffled(builder, narrow, narrow, order)
        return pack_array(builder, [builder.bitcast(narrow, FLOATS)])

    return join

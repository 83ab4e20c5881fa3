"""Dropout's random numbers, a vector at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array

from cellcraft_kernel.devices.cpu.kernels.language import WORD, Words, inline, primitive
from cellcraft_kernel.devices.cpu.kernels.vector import INTEGER, INTEGERS, LANES, VectorType, repeat


@primitive(lambda key, number: types.int64)
def mix_key(builder: ir.IRBuilder, result: ir.Type, key: Any, number: Any) -> Any:
    """One round of `operators.dropout.stream_key`."""
    key = builder.add(builder.add(key, number), WORD(0x9E3779B97F4A7C15))
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
        key = builder.mul(builder.xor(key, builder.lshr(key, WORD(shift))), WORD(factor))
    return key


@inline
def stream_key(clock: Words, stream: int) -> Any:
    return mix_key(mix_key(mix_key(0, clock[0]), clock[1]), stream)


@primitive(lambda key, first, stride, threshold: VectorType(LANES, is_mask=True))
def survivors(
    builder: ir.IRBuilder, result: ir.Type, key: Any, first: Any, stride: Any, threshold: Any
) -> Any:
    """Where `operators.dropout.random_bits` reach the threshold, for elements `stride` apart."""

    def spread(word: Any) -> Any:
        return repeat(builder, builder.trunc(word, INTEGER))

    bits = builder.add(spread(first), builder.mul(spread(stride), INTEGERS(list(range(LANES)))))
    for half in (key, builder.lshr(key, WORD(32))):
        bits = builder.add(bits, spread(half))
        for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
            bits = builder.xor(bits, builder.lshr(bits, INTEGERS(shift)))
            bits = builder.mul(bits, INTEGERS(factor))
    return pack_array(builder, [builder.icmp_unsigned(">=", bits, spread(threshold))])

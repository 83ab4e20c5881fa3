"""Measures one core's peak: fused multiply-adds on registers, with nothing else to do."""

import ctypes
import time

import llvmlite.binding as llvm
from llvmlite import ir

from cellcraft_kernel.devices.cpu.target import host

CHAINS = 12
ROUNDS = 500_000


def _loop() -> ir.Module:
    module, word = ir.Module(), ir.IntType(64)
    vector = ir.VectorType(ir.FloatType(), host().lanes)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()]), "peak")
    entry, body, end = (function.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    places = [builder.gep(function.args[0], [word(index)]) for index in range(CHAINS + 1)]
    factor, *starts = (builder.load(place, align=4) for place in places)
    builder.branch(body)
    builder.position_at_end(body)
    done, chains = builder.phi(word), [builder.phi(vector) for _ in starts]
    results = [
        builder.fadd(builder.fmul(chain, factor, flags=["contract"]), factor, flags=["contract"])
        for chain in chains
    ]
    following = builder.add(done, word(1))
    for phi, first, later in zip(
        [done, *chains], [word(0), *starts], [following, *results], strict=True
    ):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, body)
    builder.cbranch(builder.icmp_signed("<", following, word(ROUNDS)), body, end)
    builder.position_at_end(end)
    for place, result in zip(places, results, strict=False):
        builder.store(result, place, align=4)
    builder.ret_void()
    return module


def peak_flops() -> float:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(_loop())), host().machine())
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("peak"))
    zeros, times = (ctypes.c_float * (host().lanes * (CHAINS + 1)))(), []
    for _ in range(200):
        start = time.perf_counter()
        run(zeros)
        times.append(time.perf_counter() - start)
    return 2 * host().lanes * CHAINS * ROUNDS / min(times)

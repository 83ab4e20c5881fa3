"""Runs a graph on the CPU device and on the reference device, with guards around every buffer."""

import contextlib
import re
from unittest import mock

import numpy as np

from cellcraft_kernel.compiler import memory
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.devices.cpu import CpuPlan, calls, jobs, placement
from cellcraft_kernel.devices.cpu.lowering import graph as lowering
from cellcraft_kernel.devices.cpu.lowering import normalization
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.graph import Builder, TensorDesc, Weight
from tests import reference

GUARD = 128
NAN_BYTE = 0xFF


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def weight(values):
    return Weight(TensorDesc(values.shape, values.dtype), values.copy)


def record(function, inputs, weights=(), differentiate=True):
    """A graph of `function(*inputs, *weights)` and of its gradients, and the arrays to feed it."""
    inputs = list(inputs)
    with Builder() as builder:
        values = [
            builder.input(f"x{n}", TensorDesc(a.shape, a.dtype)) for n, a in enumerate(inputs)
        ]
        values += [weight(each) for each in weights]
        results = function(*values)
        results = list(results) if isinstance(results, tuple | list) else [results]
        if differentiate:
            inputs.append(normal(*results[0].sizes, seed=1))
            seed = builder.input("seed", results[0].desc)
            sources = [value for value in values if value.dtype == np.float32]
            results += gradients(list(builder.graph.nodes), {results[0]: seed}, sources)
        builder.graph.outputs = {f"y{n}": value for n, value in enumerate(results)}
    return builder.graph, inputs


@contextlib.contextmanager
def guarded():
    """Plans made inside share no memory between buffers, and start with NaN in every byte.

    They also use every thread and small chunks, however small the graph. Yields a function that
    checks that a plan wrote nothing outside its buffers.
    """

    def apart(lifetimes):
        ends = np.cumsum([GUARD] + [-(-size // 64) * 64 + GUARD for size, _, _ in lifetimes])
        return ends[:-1].tolist(), int(ends[-1])

    def poisoned(size, allocate=placement.aligned):
        block = allocate(size)
        block[:] = NAN_BYTE
        return block

    def check_guards(plan):
        where = plan._placement
        for block in (where.arena, where.trained):
            outside = np.ones(len(block), bool)
            for start, end in where.occupied(block):
                outside[start:end] = False
            assert (block[outside] == NAN_BYTE).all()
        for buffer, block in where.apart.items():
            if buffer.is_fixed:
                assert not np.ptp(block[buffer.size * buffer.dtype.itemsize :])

    with (
        mock.patch.object(memory, "allocate", apart),
        mock.patch.object(placement, "aligned", poisoned),
        mock.patch.object(placement.Placement, "_chunk", lambda *_: 2),
        mock.patch.object(lowering, "WORK_PER_THREAD", 1),
        mock.patch.object(normalization, "LEAST_REMADE", 0),
        mock.patch.object(calls, "LEAST_SHARE", 1),
    ):
        yield check_guards


def note_kernels(monkeypatch):
    """A set that gets the name, without its tile, of each kernel that a plan's step calls."""
    used, call = set(), Program.call

    def noting(program, kernel, /, *work, **arguments):
        if program.schedule is program.step:
            used.add(re.sub(r"_\d+x\d+$", "", kernel))
        call(program, kernel, *work, **arguments)

    monkeypatch.setattr(Program, "call", noting)
    return used


def is_native(plan):
    return all(isinstance(stretch, jobs.Job) for stretch in plan._step)


def check(
    function,
    inputs,
    weights=(),
    threads=2,
    differentiate=True,
    native=True,
    tolerance=5e-5,
    precision="float32",
):
    graph, arrays = record(function, inputs, weights, differentiate)
    expected = ReferencePlan(graph).run(arrays, 5, 7)
    with guarded() as check_guards:
        careful = CpuPlan(graph, threads, precision=precision)
        careful.run(arrays, 5, 7)  # Its first run makes the fixed tensors.
    for plan in (careful, CpuPlan(graph, threads, precision=precision)):
        assert is_native(plan) == native
        for _ in range(2):
            for got, want in zip(plan.run(arrays, 5, 7), expected, strict=True):
                assert got.dtype == want.dtype
                reference.assert_close(got.astype(float), want.astype(float), tolerance)
    check_guards(careful)

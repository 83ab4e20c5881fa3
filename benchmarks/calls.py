"""Where one workload's step spends its time, call by call, on one thread.

    uv run python benchmarks/calls.py resnet8 [--infer] [--precision bfloat16|int8]

It replays the plan's own table from Python, and credits each call with its shortest time.
"""

import argparse
import ctypes
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np

from cellcraft_kernel.devices.cpu.calls import Call, Linear
from cellcraft_kernel.devices.cpu.linker import Linker
from cellcraft_kernel.devices.cpu.thread_pool import Entry
from in_cellcraft import build, load
from speed import PUBLISHED_INT8, int8_file
from workloads import WORKLOADS

SIZES = (
    "batches",
    "planes",
    "rows",
    "terms",
    "pairs",
    "columns",
    "width",
    "channels",
    "strips",
    "windows",
)


def describe(call: Call, chunk: int) -> str:
    sizes = []
    for name in SIZES:
        size = call.arguments.get(name, 1)
        if (size := size.per_count * chunk if isinstance(size, Linear) else size) > 1:
            sizes.append(f"{name}={size}")
    origin = next((a.view.buffer.origin for a in call.accesses if a.writes), None)
    return f"{call.kernel:20} {' '.join(sizes):44} {origin or ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", choices=[*WORKLOADS, *PUBLISHED_INT8])
    parser.add_argument("--infer", action="store_true")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--least", type=float, default=1, help="the least percentage to list")
    options = parser.parse_args()
    if options.precision == "int8" or options.workload in PUBLISHED_INT8:
        with tempfile.TemporaryDirectory() as folder:
            path, shape = int8_file(options.workload, Path(folder))
            step = load(path, np.random.default_rng(0).random(shape, np.float32), 1)
    else:
        precision = options.precision
        (step,) = build(WORKLOADS[options.workload], not options.infer, 1, precision=precision)
    with mock.patch.object(Linker, "stretches", autospec=True, side_effect=Linker.stretches) as spy:
        step()
    linker, stages = spy.call_args.args

    turns, labels = [], []
    for number, stage in enumerate(stages):
        if stage.numpy_call:
            print(f"Not timed, in NumPy: {stage.numpy_call.node.operator}")
        chunk = linker.placement.chunks.get(stage, 0)
        for first in range(0, stage.samples or 1, chunk or 1):
            for call in stage.calls:
                count = min(chunk, stage.samples - first) if chunk else call.work.items
                kernel, forms = linker.arguments(call, chunk)
                words = forms @ (1, first, count, 0, first > 0)
                turns.append((Entry(kernel), ctypes.c_void_p(words.ctypes.data), words))
                labels.append((number, chunk, call.kernel, describe(call, chunk or count)))

    shortest, deadline = np.full(len(turns), np.inf), time.perf_counter() + 1.5
    while time.perf_counter() < deadline:
        stamps = [time.perf_counter()]
        for kernel, address, _ in turns:
            kernel(address)
            stamps.append(time.perf_counter())
        shortest = np.minimum(shortest, np.diff(stamps))

    by_call, by_kernel, total = Counter(), Counter(), shortest.sum()
    for label, seconds in zip(labels, shortest, strict=True):
        by_call[label] += seconds
        by_kernel[label[2]] += seconds
    for (number, chunk, _, text), seconds in by_call.items():
        if 100 * seconds / total >= options.least:
            print(f"stage {number:3}, chunk {chunk:2} {1e6 * seconds:8.1f} µs  {text}")
    print(", ".join(f"{name} {1e6 * seconds:.0f}" for name, seconds in by_kernel.most_common()))
    print(f"{1e6 * total:.0f} µs in {len(turns)} calls and {len(stages)} stages")


if __name__ == "__main__":
    main()

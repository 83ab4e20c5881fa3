"""Measures the figures other than step times that docs/performance.md gives.

    uv run python benchmarks/limits.py [FIGURE…]

The exit status is 1 if one is past its limit.
"""

import argparse
import contextlib
import gc
import itertools
import os
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np
import psutil

import cellcraft as cc
from cellcraft_kernel.devices.cpu import warm
from contender import Contender
from in_cellcraft import chain, make_model
from workloads import WORKLOADS, Dense, Workload, basic_block, make_batch

RESNET = WORKLOADS["resnet8"]


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    limit: float
    is_least: bool = False

    @property
    def is_met(self) -> bool:
        return self.value >= self.limit if self.is_least else self.value <= self.limit

    def __str__(self) -> str:
        limit = f"at {'least' if self.is_least else 'most'} {self.limit:.3g}{self.unit}"
        measured = f"{self.value:.3g}{self.unit}{' (missed)' * (not self.is_met)}"
        return f"| {self.name} | {measured} | {limit} |"


def _first_step() -> float:
    start = time.perf_counter()
    with contextlib.closing(Contender("cellcraft", os.cpu_count() or 1)) as contender:
        contender.ask("build", "lenet5", True, ["cellcraft"])
        return time.perf_counter() - start


def startup() -> Iterator[Figure]:
    name = "Process start to the first lenet5 step"
    # Python keeps its bytecode, as it does for users.
    with mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE=""):
        yield Figure(f"{name}, warm cache", min(_first_step() for _ in range(3)), " s", 1.5)
        with tempfile.TemporaryDirectory() as empty:
            os.environ["CELLCRAFT_CACHE"] = empty
            yield Figure(f"{name}, empty cache", _first_step(), " s", 15)


def eager() -> Iterator[Figure]:
    x, multiply = cc.Tensor(np.ones((4, 4), np.float32)), cc.ops.Mul()
    seconds = min(timeit.repeat(lambda: multiply(x, x), number=100, repeat=100)) / 100
    yield Figure("An eager `ops.Mul()` on 4×4", 1e6 * seconds, " µs", 30)


def _resident() -> float:
    return psutil.Process().memory_info().rss / 2**20


def edits() -> Iterator[Figure]:
    design = cc.templates.resnet8(RESNET.sample)
    last = [node.address for node in design.nodes if node.type == "Dense"][-1]
    inputs, labels = make_batch(RESNET, train=True)
    planning, resident = [], []
    for edit in range(220):
        design.set(last, out_channels=11 + edit % 20)
        model, times = make_model(design.cell, threads=2), [time.perf_counter()]
        for _ in range(2):
            model.train_step(inputs, labels)
            times.append(time.perf_counter())
        planning.append(times[1] - times[0] - (times[2] - times[1]))
        resident.append(_resident())
    yield Figure(
        "Planning resnet8's step after an edit, median", 1e3 * np.median(planning), " ms", 100
    )
    for_undo = 200 * 4 * design.summary().parameters / 2**20
    gained = max(resident[-20:]) - max(resident[:20]) - for_undo
    yield Figure("Memory gained over 200 edits, besides undo's trained weights", gained, " MB", 20)


def memory() -> Iterator[Figure]:
    peaks = {}
    for name in ("cellcraft", "torch"):
        with contextlib.closing(Contender(name, 2, at_its_best=False)) as contender:
            contender.ask("build", "resnet8", True, [name], 1)
            contender.ask("time", 1)
            peaks[name] = contender.ask("peak_memory") / 2**20
    yield Figure(
        "Peak memory training resnet8 (the limit is PyTorch's)",
        peaks["cellcraft"],
        " MB",
        peaks["torch"],
    )
    model, batch = make_model(chain(RESNET.layers), 1), make_batch(replace(RESNET, batch=2), True)
    resident = []
    for steps in (100, 10_000):
        for _ in range(steps):
            model.train_step(*batch)
        resident.append(_resident())
    yield Figure(
        "Memory gained over 10,000 resnet8 steps of batch 2", resident[1] - resident[0], " MB", 2
    )


def _step_cost(workload: Workload) -> np.ndarray:
    """Seconds and megabytes."""
    gc.collect()
    batch, before = make_batch(workload, train=True), _resident()
    model = make_model(chain(workload.layers), threads=1)
    seconds = min(timeit.repeat(lambda: model.train_step(*batch), number=1, repeat=8))
    return np.array([seconds, _resident() - before])


def scaling() -> Iterator[Figure]:
    def deep(blocks: int) -> Workload:
        body = (basic_block(16, 16, 1),) * blocks
        return replace(RESNET, layers=(*RESNET.layers[:3], *body, "spatial_mean", Dense(16, 10)))

    pairs = {"batch": (RESNET, replace(RESNET, batch=640)), "depth": (deep(3), deep(30))}
    for name, (small, large) in pairs.items():
        ratios = _step_cost(large) / _step_cost(small)
        for cost, ratio in zip(("time", "memory"), ratios, strict=True):
            yield Figure(f"Ten times a ResNet's {name}: {cost}", ratio, "×", 12.5)


def _epoch_rates(name: str, threads: int) -> list[float]:
    """Steps a second: by `train_step`, by `train`, and by `train` beside a busy main thread."""
    workload, steps = WORKLOADS[name], 900 if name == "mlp" else 300
    model, batch = make_model(chain(workload.layers), threads), make_batch(workload, train=True)
    data = make_batch(replace(workload, batch=workload.batch * steps), train=True)

    def single_steps() -> None:
        for _ in range(steps):
            model.train_step(*batch)

    def epoch() -> None:
        model.train(1, data, batch_size=workload.batch, progress=False)

    def beside_busy_thread() -> None:
        training = threading.Thread(target=epoch)
        training.start()
        while training.is_alive():
            sum(range(1000))

    ways = single_steps, epoch, beside_busy_thread
    rounds = [[timeit.timeit(way, number=1) for way in ways] for _ in range(4)]
    return [steps / min(times) for times in zip(*rounds, strict=True)]


def epochs() -> Iterator[Figure]:
    for name, threads in itertools.product(("mlp", "lenet5"), (1, 2)):
        single, whole, busy = _epoch_rates(name, threads)
        title = (
            f"Share of the step rate in an epoch of {name}, {threads} thread{'s' * (threads > 1)}"
        )
        yield Figure(title, 100 * whole / single, "%", 90, is_least=True)
        yield Figure(
            "The same, while the main thread is busy", 100 * busy / single, "%", 70, is_least=True
        )


def main() -> int:
    measures = {each.__name__: each for each in (startup, eager, scaling, edits, memory, epochs)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figures", nargs="*", default=list(measures), help=", ".join(measures))
    names = parser.parse_args().figures
    if unknown := set(names) - set(measures):
        parser.error(f"there is no figure {', '.join(unknown)}")
    warm()
    print("| figure | measured | limit |\n|---|--:|--:|")
    missed = False
    for name in names:
        for figure in measures[name]():
            print(figure, flush=True)
            missed |= not figure.is_met
    return missed


if __name__ == "__main__":
    sys.exit(main())

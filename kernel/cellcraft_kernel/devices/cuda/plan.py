"""A graph compiled for the card, where a step is the replay of one CUDA graph."""

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.devices.cuda.borrowed import BorrowedArray
from cellcraft_kernel.devices.cuda.feeding import Feeder
from cellcraft_kernel.devices.cuda.lowering.graph import lower
from cellcraft_kernel.devices.cuda.placement import Placement, bound_calls
from cellcraft_kernel.devices.cuda.weights import copy_of
from cellcraft_kernel.devices.plan import Feed, Plan, StopFlag
from cellcraft_kernel.devices.reference import explain_fault
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError
from cellcraft_kernel.graph import Array, Graph


class CudaPlan(Plan):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._lowered = program, inputs, outputs = lower(graph, driver.GEOMETRY)
        first, last = ([view.buffer for view in views] for views in (inputs, outputs))
        placement = Placement(program, first, last, [v.buffer for v in program.weights.values()])
        with driver.LOCK, placement.explaining_shortage():
            self._copies = {weight: copy_of(weight) for weight in program.weights}
            self._arrays = placement.arrays()
        self._arrays |= {v.buffer: self._copies[w].array for w, v in program.weights.items()}
        self._status = self._arrays[program.status.buffer]
        self._calls = bound_calls(program, self._arrays)
        self._feeders: weakref.WeakKeyDictionary[StopFlag, Feeder] = weakref.WeakKeyDictionary()

    @cached_property
    def _launch(self) -> Callable[[], None]:
        return driver.capture(self._calls)

    def run(
        self, inputs: Sequence[Array | BorrowedArray], seed: int = 0, step: int = 0
    ) -> list[Array]:
        with driver.LOCK:
            for view, values in zip(self._lowered.inputs, inputs, strict=True):
                if isinstance(values, BorrowedArray):
                    self._arrays[view.buffer].copy_to_device(values.elements)
                else:
                    driver.upload(self._arrays[view.buffer], values)
            failed, _ = self._replay(self._launch, 1, seed, step, None)
            if not failed:
                outputs = self._lowered.outputs
                return [driver.download(self._arrays[view.buffer], view.shape) for view in outputs]
        raise explain_fault(self.graph, [np.asarray(values) for values in inputs], seed, step)

    def run_steps(
        self, feeds: Sequence[Feed], seed: int, first_step: int, stop: StopFlag
    ) -> list[Array]:
        steps, done, failed = len(feeds[0].rows), 0, False
        for feed, view in zip(feeds, self._lowered.inputs, strict=True):
            _check(feed, (steps, *view.shape))
        with driver.LOCK:
            feeder = self._feeders.get(stop)
            if feeder is None or not feeder.suits(feeds, stop):
                feeder = Feeder(self._lowered, self._arrays, self._calls, feeds, stop)
                self._feeders[stop] = feeder
            bursts = [feeder.results(0)]
            while done < steps and not failed and not stop.is_set():
                count = min(feeder.capacity, steps - done)
                feeder.load(feeds, slice(done, done + count))
                failed, count = self._replay(feeder.launch, count, seed, first_step + done, stop)
                bursts.append(feeder.results(count))
                done += count
        if failed and not done:
            batch = [
                np.asarray(source[rows[0]], value.dtype)
                for (source, rows), value in zip(feeds, self.graph.inputs.values(), strict=True)
            ]
            raise explain_fault(self.graph, batch, seed, first_step)
        return [np.concatenate(parts) for parts in zip(*bursts, strict=True)]

    def _replay(
        self, launch: Callable[[], None], times: int, seed: int, step: int, stop: StopFlag | None
    ) -> tuple[bool, int]:
        """Start steps on current weights, and wait once. Gives the fault flag and `done`."""
        for weight, copy in self._copies.items():
            copy.refresh(weight)
        driver.upload(self._status, np.array([seed, step, 0, 0], np.int64))
        try:
            for _ in range(times):
                if stop and stop.is_set():
                    break
                launch()
        finally:
            for weight in self.graph.updates:
                self._copies[weight].publish(weight)
        _, _, fault, done = driver.download(self._status, (4,)).tolist()
        return bool(fault), done


def _check(feed: Feed, shape: tuple[int, ...]) -> None:
    source, rows = feed
    if rows.shape + source.shape[1:] != shape:
        raise InvalidValueError(f"Rows {rows.shape} of {source.shape} do not make {shape}.")
    if rows.size and not 0 <= rows.min() <= rows.max() < len(source):
        raise InvalidIndexError(f"A feed names rows outside the {len(source)} of its source.")

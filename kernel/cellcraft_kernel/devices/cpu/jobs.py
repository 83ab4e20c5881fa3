"""One call into native code: a stretch of stages, run once or for many steps."""

import ctypes
import statistics
from collections.abc import Sequence
from time import perf_counter

import numpy as np

from cellcraft_kernel.devices.cpu import records
from cellcraft_kernel.devices.cpu.thread_pool import IDLE, ThreadPool
from cellcraft_kernel.devices.plan import Feed, StopFlag
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError
from cellcraft_kernel.graph import Array

TRIAL_CALLS, SETTLED_CALLS = 7, 1000
LONGEST_TRIED = 0.002
"""Seconds. A longer job always repays its threads."""


class Job:
    def __init__(self, stages: Array, fault: Array, threads: int, bind: bool) -> None:
        self.stages, self._pool_kind = stages, (threads, bind)
        self._record = record = np.zeros(1, records.JOB)
        self._address, self._counter = record.ctypes.data, ctypes.c_int64()
        record["stages"], record["stage_count"] = stages.ctypes.data, len(stages)
        record["steps"], record["fault"] = 1, fault.ctypes.data
        record["shares"] = threads
        record["step_counter"] = ctypes.addressof(self._counter)

    def __call__(self) -> int:
        """Run the job on an idle thread pool. Returns the number of whole steps."""
        idle = IDLE[self._pool_kind]
        try:
            pool = idle.pop()
        except IndexError:
            pool = ThreadPool(*self._pool_kind)
        try:
            return pool.run(self._address)
        finally:
            idle.append(pool)

    def repeat(
        self,
        feeds: Sequence[Feed],
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        step_counter: Array,
        stop: StopFlag,
    ) -> list[Array]:
        """Make this a job of a step for each row of the feeds. Returns where the outputs go."""
        steps, record = len(feeds[0].rows), self._record
        self._feeds = [_checked(*each, steps) for each in zip(feeds, inputs, strict=True)]
        self._inward = np.zeros(len(inputs), records.FEED)
        for entry, (source, rows), target in zip(self._inward, self._feeds, inputs, strict=True):
            entry["source"], entry["row_bytes"] = source.ctypes.data, source[:1].nbytes
            entry["rows"], entry["count"] = rows.ctypes.data, rows[:1].size
            entry["target"] = target.ctypes.data
        self._results = [np.empty((steps, *output.shape), output.dtype) for output in outputs]
        self._outward = np.zeros(len(outputs), records.RESULT)
        for entry, output, result in zip(self._outward, outputs, self._results, strict=True):
            entry["source"], entry["size"] = output.ctypes.data, output.nbytes
            entry["target"] = result.ctypes.data
        record["feeds"], record["feed_count"] = self._inward.ctypes.data, len(inputs)
        record["results"], record["result_count"] = self._outward.ctypes.data, len(outputs)
        record["steps"], record["stop"] = steps, stop.cell.ctypes.data
        record["step_counter"] = step_counter.ctypes.data
        return self._results


class TimedJob(Job):
    """A job that its caller does alone, whenever that has proved the faster.

    Whether other threads speed a small job up depends on how far apart their cores are, on what
    else those run, and on whether the threads have fallen asleep since the last call. So now and
    then it times some calls each way. The shares stay the same, and with them the result's bits.
    """

    def __init__(self, stages: Array, fault: Array, threads: int, bind: bool) -> None:
        super().__init__(stages, fault, threads, bind)
        self._together, self._alone = self._pool_kind, (1, False)
        self._settled_calls, self._times = 0, list[float]()

    def __call__(self) -> int:
        if self._settled_calls:
            self._settled_calls -= 1
            return Job.__call__(self)
        times = self._times
        self._pool_kind = self._together if len(times) < TRIAL_CALLS else self._alone
        start = perf_counter()
        steps = Job.__call__(self)
        times.append(perf_counter() - start)
        if len(times) == TRIAL_CALLS and min(times) > LONGEST_TRIED:
            self._settle(self._together)
        elif len(times) >= 2 * TRIAL_CALLS:
            together, alone = map(statistics.median, (times[:TRIAL_CALLS], times[TRIAL_CALLS:]))
            self._settle(self._together if together < alone else self._alone)
        return steps

    def _settle(self, pool_kind: tuple[int, bool]) -> None:
        self._pool_kind, self._settled_calls, self._times = pool_kind, SETTLED_CALLS, []


def _checked(feed: Feed, target: Array, steps: int) -> Feed:
    """The feed as native code reads it: contiguous, in the input's dtype, and within bounds."""
    source, rows = feed.source, np.array(feed.rows, np.int64, order="C")
    if rows.shape + source.shape[1:] != (steps, *target.shape):
        raise InvalidValueError(
            f"Rows {rows.shape} of {source.shape} do not make {steps} inputs of {target.shape}."
        )
    if rows.size and not 0 <= rows.min() <= rows.max() < len(source):
        raise InvalidIndexError(f"A feed names rows outside the {len(source)} of its source.")
    if source.flags.c_contiguous and source.dtype == target.dtype:
        return Feed(source, rows)
    chosen = np.ascontiguousarray(source[rows.ravel()], target.dtype)
    return Feed(chosen, np.arange(rows.size, dtype=np.int64).reshape(rows.shape))

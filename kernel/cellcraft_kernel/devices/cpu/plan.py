"""A graph compiled for the CPU: tables of calls that native code runs, many steps at a time."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cellcraft_kernel.devices.cpu import records
from cellcraft_kernel.devices.cpu.calls import NumpyCall
from cellcraft_kernel.devices.cpu.crew import IDLE, Crew, Entry
from cellcraft_kernel.devices.cpu.library import LIBRARY
from cellcraft_kernel.devices.cpu.linker import Linker
from cellcraft_kernel.devices.cpu.lowering.graph import lower
from cellcraft_kernel.devices.cpu.placement import Placement
from cellcraft_kernel.devices.cpu.weights import Shelf, WeightCopies
from cellcraft_kernel.devices.plan import Feed, Plan, StopFlag
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.errors import CellcraftError, InvalidIndexError, InvalidValueError
from cellcraft_kernel.graph import Array, Graph

MAX_THREADS = 256
Result = TypeVar("Result")


class _Job:
    """One native stretch, ready to be called."""

    def __init__(self, stages: Array, fault: Array) -> None:
        self.stages = stages
        self.record = np.zeros(1, records.JOB)
        self.record["stages"], self.record["stage_count"] = stages.ctypes.data, len(stages)
        self.record["steps"], self.record["fault"] = 1, fault.ctypes.data
        self._steps_done = ctypes.c_int64()
        self._unused_counter = ctypes.c_int64()
        self.record["step_counter"] = ctypes.addressof(self._unused_counter)
        self._crew = ctypes.c_int64.from_address(self.record["crew"].ctypes.data)
        self._arguments = (ctypes.c_int64 * 2)(
            self.record.ctypes.data, ctypes.addressof(self._steps_done)
        )
        self._lead = Entry(LIBRARY.kernels["lead"].address)

    def run(self, threads: int, bind: bool) -> int:
        """Returns the number of whole steps."""
        idle = IDLE[threads, bind]
        try:
            crew = idle.pop()
        except IndexError:
            crew = Crew(threads, bind)
        try:
            self._crew.value = crew.address
            self._lead(self._arguments)
        finally:
            idle.append(crew)
        return self._steps_done.value


class CpuPlan(Plan):
    """`threads` is an upper bound: a small graph uses fewer, and `self.threads` says how many.

    With `bind_threads` each worker keeps to one core, where the system allows. Without `winograd`,
    3×3 convolutions are slower and their rounding errors a few times smaller.
    """

    def __init__(
        self, graph: Graph, threads: int = 1, bind_threads: bool = False, winograd: bool = True
    ) -> None:
        super().__init__(graph)
        if not 1 <= threads <= MAX_THREADS:
            raise InvalidValueError(f"The CPU runs on 1 to {MAX_THREADS} threads, not {threads}.")
        lowered = lower(graph, threads, winograd)
        self.threads, self._bind = lowered.program.threads, bind_threads
        self._placement = placement = Placement(lowered)
        self._inputs = [placement.array(view) for view in lowered.inputs]
        self._outputs = [placement.array(view) for view in lowered.outputs]
        self._dtypes = [value.dtype for value in graph.outputs.values()]
        self._clock = placement.array(lowered.clock)
        self._fault = placement.array(lowered.program.fault.view)
        self._shelf = Shelf(placement.trained)
        copies = {weight: placement.array(view) for weight, view in lowered.weights.items()}
        self._weights = WeightCopies(self._shelf, copies, list(graph.updates))
        LIBRARY.wait()
        self._linker = Linker(placement)
        self._setup, self._step = (
            [
                each if isinstance(each, NumpyCall) else _Job(each, self._fault)
                for each in self._linker.stretches(schedule.stages)
            ]
            for schedule in (lowered.program.setup, lowered.program.step)
        )

    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        def one_step() -> list[Array] | None:
            for target, values in zip(self._inputs, inputs, strict=True):
                target[...] = values
            if not self._run_stretches(self._step):
                return None
            return [
                a.astype(dtype, "C") for a, dtype in zip(self._outputs, self._dtypes, strict=True)
            ]

        outputs = self._exclusively(one_step, seed, step)
        if outputs is None:
            raise self._explain_fault(inputs, seed, step)
        return outputs

    def run_steps(
        self, feeds: Sequence[Feed], seed: int, first_step: int, stop: StopFlag
    ) -> list[Array]:
        values = [*self.graph.inputs.values(), *self.graph.outputs.values()]
        job = self._step[0] if len(self._step) == 1 else None
        if not isinstance(job, _Job) or any(value.dtype == bool for value in values):
            return super().run_steps(feeds, seed, first_step, stop)
        steps = len(feeds[0].rows)
        packed = [
            _packed(feed, target, steps) for feed, target in zip(feeds, self._inputs, strict=True)
        ]
        results = [np.empty((steps, *output.shape), output.dtype) for output in self._outputs]
        inward = np.array(
            [
                (
                    source.ctypes.data,
                    rows.ctypes.data,
                    rows[:1].size,
                    source[:1].nbytes,
                    to.ctypes.data,
                )
                for (source, rows), to in zip(packed, self._inputs, strict=True)
            ],
            records.FEED,
        )
        outward = np.array(
            [
                (output.ctypes.data, output.nbytes, result.ctypes.data)
                for output, result in zip(self._outputs, results, strict=True)
            ],
            records.RESULT,
        )
        looping = _Job(job.stages, self._fault)
        record = looping.record
        record["feeds"], record["feed_count"] = inward.ctypes.data, len(inward)
        record["results"], record["result_count"] = outward.ctypes.data, len(outward)
        record["steps"], record["stop"] = steps, stop.cell.ctypes.data
        record["step_counter"] = self._clock[1:].ctypes.data

        def many_steps() -> tuple[int, bool]:
            return looping.run(self.threads, self._bind), bool(self._fault[0])

        done, failed = self._exclusively(many_steps, seed, first_step) or (0, True)
        if failed and not done:
            raise self._explain_fault(
                [source[rows[0]] for source, rows in packed], seed, first_step
            )
        return [result[:done] for result in results]

    def _exclusively(self, task: Callable[[], Result], seed: int, step: int) -> Result | None:
        """Do `task` on current weights, and publish them even if it is interrupted."""
        weights, shelf = self._weights, self._shelf
        changed = weights.changed()
        with shelf.turnstile:
            pass
        with shelf.lock:
            self._clock[0], self._clock[1], self._fault[0] = seed, step, 0
            if changed:
                weights.load(changed)
            if weights.needs_setup:
                if not self._run_stretches(self._setup):
                    return None
                weights.needs_setup = False
            try:
                return task()
            finally:
                try:
                    weights.publish()
                except KeyboardInterrupt:
                    weights.publish()
                    raise

    def _run_stretches(self, stretches: Sequence[_Job | NumpyCall]) -> bool:
        for stretch in stretches:
            if isinstance(stretch, NumpyCall):
                self._run_in_numpy(stretch)
            elif not stretch.run(self.threads, self._bind):
                return False
        return True

    def _run_in_numpy(self, call: NumpyCall) -> None:
        node, arrays = call.node, [self._placement.array(access.view) for access in call.accesses]
        inputs = [np.asarray(a, v.dtype) for a, v in zip(arrays, node.inputs, strict=False)]
        try:
            with np.errstate(all="ignore"):
                computed = node.operator.compute(*inputs)
                results = computed if isinstance(computed, tuple) else (computed,)
                for target, value, result in zip(
                    arrays[len(inputs) :], node.outputs, results, strict=True
                ):
                    target[...] = np.asarray(result, value.dtype)
        except CellcraftError as error:
            error.origin = node.origin
            raise

    def _explain_fault(self, inputs: Sequence[Array], seed: int, step: int) -> CellcraftError:
        """A kernel only says that something was out of range. The operators say what and where."""
        try:
            ReferencePlan(replace(self.graph, updates={})).run(inputs, seed, step)
        except CellcraftError as error:
            return error
        return InvalidIndexError("A label or an index is out of range.")


def _packed(feed: Feed, target: Array, steps: int) -> Feed:
    """The feed as native code reads it: contiguous, in the input's dtype, and within bounds."""
    source, rows = feed.source, np.ascontiguousarray(feed.rows, np.int64)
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


def warm(progress: Callable[[int, int], None] | None = None) -> None:
    """Load every kernel, and first compile those that the cache lacks. Reports (done, total)."""
    LIBRARY.wait(progress)

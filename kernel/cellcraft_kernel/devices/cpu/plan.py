"""A graph compiled for the CPU: tables of calls that native code runs, many steps at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cellcraft_kernel.devices.cpu.calls import NumpyCall
from cellcraft_kernel.devices.cpu.jobs import Job
from cellcraft_kernel.devices.cpu.library import LIBRARY
from cellcraft_kernel.devices.cpu.linker import Linker
from cellcraft_kernel.devices.cpu.lowering.graph import lower
from cellcraft_kernel.devices.cpu.placement import Placement
from cellcraft_kernel.devices.cpu.schedule import Schedule
from cellcraft_kernel.devices.cpu.weights import WeightBlock, WeightCopies
from cellcraft_kernel.devices.plan import Feed, Plan, StopFlag
from cellcraft_kernel.devices.reference import explain_fault
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.graph import Array, Graph, Node

Result = TypeVar("Result")
Stretch = Callable[[], int]
"""A native job or a node in NumPy. It returns 0 if a label or an index was out of range."""


class CpuPlan(Plan):
    """A graph compiled to calls of the CPU's kernels, with its memory.

    `threads` is an upper bound: a small graph uses fewer, and `self.threads` says how many.

    With `bind_threads` each worker keeps to one core, where the system allows. Without `winograd`,
    3×3 convolutions are slower and their rounding errors a few times smaller.
    """

    def __init__(
        self, graph: Graph, threads: int = 1, bind_threads: bool = False, winograd: bool = True
    ) -> None:
        super().__init__(graph)
        if threads < 1:
            raise InvalidValueError(f"The CPU needs at least 1 thread, not {threads}.")
        lowered = lower(graph, threads, winograd)
        self.threads = lowered.program.threads
        self._placement = placement = Placement(lowered)
        self._inputs = [placement.array(view) for view in lowered.inputs]
        self._outputs = [placement.array(view) for view in lowered.outputs]
        self._dtypes = [value.dtype for value in graph.outputs.values()]
        self._clock = placement.array(lowered.clock)
        self._fault = placement.array(lowered.program.fault.view)
        self._weight_block = WeightBlock(placement.trained)
        copies = {weight: placement.array(view) for weight, view in lowered.weights.items()}
        self._weights = WeightCopies(self._weight_block, copies, list(graph.updates))
        LIBRARY.wait()
        self._linker = Linker(placement)
        self._new_job = partial(Job, fault=self._fault, threads=self.threads, bind=bind_threads)
        self._setup = self._link(lowered.program.setup)
        self._step = self._link(lowered.program.step)

    def _link(self, schedule: Schedule) -> list[Stretch]:
        stretches: list[Stretch] = []
        for each in self._linker.stretches(schedule.stages):
            if isinstance(each, NumpyCall):
                arrays = [self._placement.array(access.view) for access in each.accesses]
                stretches.append(partial(_run_in_numpy, each.node, arrays))
            else:
                stretches.append(self._new_job(each))
        return stretches

    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        outputs = self._exclusively(self._one_step, inputs, seed, step)
        if outputs is None:
            raise explain_fault(self.graph, inputs, seed, step)
        return outputs

    def _one_step(self, inputs: Sequence[Array]) -> list[Array] | None:
        for target, values in zip(self._inputs, inputs, strict=True):
            target[...] = values
        for stretch in self._step:
            if not stretch():
                return None
        return list(map(np.array, self._outputs, self._dtypes))

    def run_steps(
        self, feeds: Sequence[Feed], seed: int, first_step: int, stop: StopFlag
    ) -> list[Array]:
        values = [*self.graph.inputs.values(), *self.graph.outputs.values()]
        only = self._step[0] if len(self._step) == 1 else None
        if not isinstance(only, Job) or any(value.dtype == bool for value in values):
            return super().run_steps(feeds, seed, first_step, stop)
        job = self._new_job(only.stages)
        results = job.repeat(feeds, self._inputs, self._outputs, self._clock[1:], stop)
        done, failed = self._exclusively(self._many_steps, job, seed, first_step) or (0, True)
        if failed and not done:
            inputs = [np.asarray(source[rows[0]]) for source, rows in feeds]
            raise explain_fault(self.graph, inputs, seed, first_step)
        return [result[:done] for result in results]

    def _many_steps(self, job: Job) -> tuple[int, bool]:
        return job(), bool(self._fault[0])

    def _exclusively(
        self, task: Callable[[Any], Result], argument: Any, seed: int, step: int
    ) -> Result | None:
        """Do `task` on current weights, and publish them even if it is interrupted."""
        weights, weight_block = self._weights, self._weight_block
        changed = weights.changed()
        with weight_block.turnstile:
            pass
        with weight_block.lock:
            self._clock[0], self._clock[1], self._fault[0] = seed, step, 0
            if changed:
                weights.load(changed)
            if weights.needs_setup:
                if not all(stretch() for stretch in self._setup):
                    return None
                weights.needs_setup = False
            if not self.graph.updates:
                return task(argument)
            try:
                return task(argument)
            finally:
                try:
                    weights.publish()
                except KeyboardInterrupt:
                    weights.publish()
                    raise


def _run_in_numpy(node: Node, arrays: list[Array]) -> int:
    """Run a node's NumPy definition. `arrays` are its inputs and then its outputs."""
    inputs = [np.asarray(a, value.dtype) for a, value in zip(arrays, node.inputs, strict=False)]
    targets = arrays[len(inputs) :]
    try:
        with np.errstate(all="ignore"):
            computed = node.operator.compute(*inputs)
            results = computed if isinstance(computed, tuple) else (computed,)
            for target, value, result in zip(targets, node.outputs, results, strict=True):
                target[...] = np.asarray(result, value.dtype)
    except CellcraftError as error:
        error.origin = node.origin
        raise
    return 1


def warm(progress: Callable[[int, int], None] | None = None) -> None:
    """Load every kernel, and first compile those that the cache lacks. Reports (done, total)."""
    LIBRARY.wait(progress)

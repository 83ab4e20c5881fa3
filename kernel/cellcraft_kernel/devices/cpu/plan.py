"""A graph compiled for the CPU: tables of calls that native code runs, many steps at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.calls import NumpyCall
from cellcraft_kernel.devices.cpu.fixed_tensors import FixedTensors
from cellcraft_kernel.devices.cpu.jobs import Job, TimedJob
from cellcraft_kernel.devices.cpu.library import FAMILIES, LIBRARY, every_family
from cellcraft_kernel.devices.cpu.linker import Linker
from cellcraft_kernel.devices.cpu.lowering.graph import lower
from cellcraft_kernel.devices.cpu.placement import Placement
from cellcraft_kernel.devices.cpu.schedule import Stage
from cellcraft_kernel.devices.cpu.weights import WeightBlock, WeightCopies
from cellcraft_kernel.devices.plan import Feed, Plan, StopFlag
from cellcraft_kernel.devices.reference import explain_fault
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.graph import Array, Borrowed, Graph, Node

Result = TypeVar("Result")
Stretch = Callable[[], int]
"""A native job or a node in NumPy. It returns 0 if a label or an index was out of range."""


class CpuPlan(Plan):
    """A graph compiled to calls of the CPU's kernels, with its memory.

    `threads` is an upper bound: a small graph uses fewer, and `self.threads` says how many.

    With `bind_threads` each worker keeps to one core, where the system allows. Without `winograd`,
    3×3 convolutions are slower and their rounding errors a few times smaller.

    With a `precision` of "bfloat16", products round their operands to it where that is faster. With
    "bfloat16 weights" they round only fixed weights, which changes nothing if those came as such.
    """

    def __init__(
        self,
        graph: Graph,
        threads: int = 1,
        bind_threads: bool = False,
        winograd: bool = True,
        precision: str = "float32",
    ) -> None:
        super().__init__(graph)
        if threads < 1:
            raise InvalidValueError(f"The CPU needs at least 1 thread, not {threads}.")
        lowered = lower(graph, threads, winograd, precision)
        self.threads = lowered.program.threads
        self._fixed = fixed = FixedTensors(lowered)
        inputs = zip(graph.inputs.values(), lowered.inputs, strict=True)
        borrowed = {view.buffer for value, view in inputs if isinstance(value, Borrowed)}
        placement = Placement(lowered, fixed.stages, fixed.buffers | borrowed, fixed.missing_bytes)
        self._placement, self.working_bytes = placement, placement.arena.size
        self._inputs = list(map(placement.array_unless_apart, lowered.inputs))
        self._outputs = [placement.array(view) for view in lowered.outputs]
        self._dtypes = [value.dtype for value in graph.outputs.values()]
        self._clock = placement.array(lowered.clock)
        self._fault = placement.array(lowered.program.fault.view)
        self._weight_block = WeightBlock(placement.trained)
        copies = {weight: placement.array(lowered.weights[weight]) for weight in graph.updates}
        self._weights = WeightCopies(self._weight_block, copies)
        LIBRARY.wait()
        self._linker = Linker(placement)
        kind = TimedJob if self.threads > 1 and not graph.updates else Job
        self._new_job = partial(kind, fault=self._fault, threads=self.threads, bind=bind_threads)
        self._setup = [call for stage in fixed.stages for call in self._link([stage])]
        self._step = self._link(lowered.program.step.stages)

    def _link(self, stages: list[Stage]) -> list[Stretch]:
        stretches: list[Stretch] = []
        for each in self._linker.stretches(stages):
            if isinstance(each, NumpyCall):
                placement, views = self._placement, [access.view for access in each.accesses]
                operands = list(map(placement.array_unless_apart, views))
                stretches.append(partial(_run_in_numpy, each.node, operands, placement))
            else:
                stretches.append(self._new_job(each))
        return stretches

    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        outputs = self._exclusively(self._one_step, inputs, seed, step)
        if outputs is None:
            raise explain_fault(self.graph, inputs, seed, step)
        return outputs

    def _one_step(self, inputs: Sequence[Array]) -> list[Array] | None:
        lent = []
        for target, values in zip(self._inputs, inputs, strict=True):
            if isinstance(target, View):
                lent.append(self._placement.lend(target, values))
            else:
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
        targets = [target for target in self._inputs if not isinstance(target, View)]
        is_plain = len(targets) == len(feeds) and all(value.dtype != bool for value in values)
        if not isinstance(only, Job) or not is_plain:
            return super().run_steps(feeds, seed, first_step, stop)
        job = self._new_job(only.stages)
        results = job.repeat(feeds, targets, self._outputs, self._clock[1:], stop)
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
        weights, fixed, weight_block = self._weights, self._fixed, self._weight_block
        while True:
            changed, current = weights.changed(), fixed.changed()
            with weight_block.turnstile:
                pass
            with weight_block.lock:
                self._clock[0], self._clock[1], self._fault[0] = seed, step, 0
                if changed:
                    weights.load(changed)
                # This reference keeps the blocks alive, should another plan retire them meanwhile.
                if current is None:
                    held = fixed.held
                elif (held := fixed.renew(current, self._placement, self._setup)) is None:
                    return None
                if held is not None:
                    return (
                        self._publishing(task, argument) if self.graph.updates else task(argument)
                    )

    def _publishing(self, task: Callable[[Any], Result], argument: Any) -> Result:
        try:
            return task(argument)
        finally:
            try:
                self._weights.publish()
            except KeyboardInterrupt:
                self._weights.publish()
                raise


def _run_in_numpy(node: Node, operands: list[Array | View], placement: Placement) -> int:
    """Run a node's NumPy definition on its inputs and then its outputs. A View may have moved."""
    arrays = [placement.array(each) if isinstance(each, View) else each for each in operands]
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


def warm(progress: Callable[[int, int], None] | None = None, everything: bool = False) -> None:
    """Load the kernels, and first compile those that the cache lacks. Reports (done, total).

    Without `everything`, it leaves those that only some networks or precisions need.
    """
    LIBRARY.wait(progress, every_family() if everything else FAMILIES)

"""The calls and buffers that a graph is lowered to."""

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import Buffer, Sizes, View
from cellcraft_kernel.devices.cpu.calls import Access, Argument, Call, Loop, Work
from cellcraft_kernel.devices.cpu.records import BLOCK, LINE, MAX_INSTRUCTIONS
from cellcraft_kernel.devices.cpu.schedule import Schedule, keeps_to_sample
from cellcraft_kernel.errors import LimitError
from cellcraft_kernel.graph import Array, Origin

FLOAT = np.dtype(np.float32)


class Program:
    """`setup` runs when a fixed weight has changed, and `step` at every run.

    `samples` is the batch size, or 0 if the batch is too small to divide among the threads.
    """

    def __init__(self, threads: int, samples: int, precision: str = "float32") -> None:
        self.threads, self.precision = threads, precision
        self.samples = samples if samples >= max(threads, 2) else 0
        self.is_large = False
        """Whether its fixed weights are too many to pack in a second way for another shape."""
        self.setup, self.step = Schedule(), Schedule()
        self.schedule = self.step
        self.origin: Origin | None = None
        self.constants: dict[Buffer, Array] = {}
        self.copies: dict[tuple[View, int], View] = {}
        """Packed operands, for the next product that needs the same."""
        self.words: dict[Hashable, View] = {}
        """The same, for operands in narrow numbers."""
        self.canvases: dict[View, View] = {}
        """For an image that was written inside the border that its reader needs, the whole."""
        self._numbers: dict[float, View] = {}
        self._scratches: dict[int, View] = {}
        self.fault = Access(self.allocate((1,), dtype=np.dtype(np.int64)))
        """Set by a kernel that meets a label or an index out of range, which ends the step."""
        self.registers = self.allocate((threads, MAX_INSTRUCTIONS * BLOCK))

    def allocate(self, shape: Sizes, order: Sizes | None = None, dtype: Any = FLOAT) -> View:
        if math.prod(shape) >= 2**31:
            raise LimitError(
                f"{self.origin or 'The network'} needs a working tensor of "
                f"{math.prod(shape):,} elements, and the limit is 2**31. Use a smaller batch."
            )
        is_fixed = self.schedule is self.setup
        buffer = Buffer(math.prod(shape), dtype, self.origin, is_fixed=is_fixed)
        return View.dense(buffer, shape, order)

    def constant(self, array: Array, order: Sizes | None = None) -> View:
        view = self.allocate(array.shape, order, array.dtype)
        view.buffer.is_fixed = True
        self.constants[view.buffer] = array.transpose(order) if order else array
        return view

    def number(self, value: float) -> View:
        if value not in self._numbers:
            self._numbers[value] = self.constant(np.array(value, FLOAT))
        return self._numbers[value]

    def scratch(self, floats: int) -> Access:
        """Room for each thread. No call leaves anything in it, so all calls share it."""
        padded = -(-floats // LINE) * LINE
        if padded not in self._scratches:
            room = self._scratches[padded] = self.allocate((self.threads, padded))
            room.buffer.is_fixed = False
        return Access(self._scratches[padded], is_private=True)

    @contextlib.contextmanager
    def hoisted(self, is_fixed: bool) -> Iterator[None]:
        """Send the calls made inside to the setup, if `is_fixed`."""
        before = self.schedule
        self.schedule = self.setup if is_fixed else before
        try:
            yield
        finally:
            self.schedule = before

    def call(self, kernel: str, work: Work, **arguments: Argument) -> None:
        accesses = [each for each in arguments.values() if type(each) is Access]
        accesses += next((each for each in arguments.values() if type(each) is list), [])
        for access in accesses:
            lowest, highest = access.view.extent
            if lowest < 0 or highest >= access.view.buffer.size:
                raise AssertionError(f"{kernel} would leave its buffer: {access}")
            if access.writes and work.by_sample and keeps_to_sample(access, work.items):
                access.view.buffer.is_batched = True
        self.schedule.add(Call(kernel, work, arguments, accesses))

    def is_sample_axis(self, buffer: Buffer, size: int, stride: int) -> bool:
        return buffer.is_batched and size * stride == buffer.size and size % self.samples == 0

    def divide_by_sample(self, loops: list[Loop], views: Sequence[View | None]) -> Work | None:
        """Mark the loop that passes through the batch, if there is one."""
        for tensor, view in enumerate(views):
            for place, loop in enumerate(loops if view else ()):
                if view and self.is_sample_axis(view.buffer, loop.size, loop.strides[tensor]):
                    loops[place] = loop._replace(is_divided=True)
                    return Work(self.samples, by_sample=True)
        return None

    def divide_rows(self, dense: View, rows: int) -> Work:
        """The work of a kernel that takes a dense tensor as `rows` independent rows."""
        if self.is_sample_axis(dense.buffer, rows, dense.size // rows):
            return Work(self.samples, by_sample=True)
        return Work.of(rows, dense.size)

"""Steps that find their own batches and file their own results, so that none waits for the host."""

import weakref
from collections.abc import Sequence

import numpy as np

from cellcraft_kernel.compiler.layout import View, dense_strides
from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.devices.cuda.lowering.graph import Lowered
from cellcraft_kernel.devices.cuda.placement import Arrays, Placement, bound_calls
from cellcraft_kernel.devices.cuda.program import Program, with_units
from cellcraft_kernel.devices.cuda.source import Store
from cellcraft_kernel.devices.cuda.terms import load
from cellcraft_kernel.devices.plan import Feed, StopFlag
from cellcraft_kernel.graph import Array

MOST_STEPS = 256
BURST_BYTES = 2**26
"""About how much memory the inputs and outputs of one burst of steps may take."""

Held = dict[int, tuple["weakref.ref[Array]", driver.DeviceArray]]
_RESIDENT: weakref.WeakKeyDictionary[StopFlag, Held] = weakref.WeakKeyDictionary()
"""The datasets on the card. A run has one StopFlag, so they stay for as long as it does."""


def resident_copy(feed: Feed, run: StopFlag) -> driver.DeviceArray | None:
    """The feed's samples on the card, if they leave half of its free memory for other things.

    A source that these steps use up, such as rates or augmented samples, is not worth keeping.
    """
    source, rows = feed
    held = {key: pair for key, pair in _RESIDENT.get(run, {}).items() if pair[0]() is not None}
    _RESIDENT[run] = held
    if rows.ndim != 2:
        return None
    if id(source) not in held:
        fits = source.size < 2**31 and source.nbytes <= driver.free_memory() / 2
        if rows.size >= len(source) or not fits or source.dtype == np.float16:
            return None
        array = driver.allocate(source.size, source.dtype)
        driver.upload(array, source)
        held[id(source)] = weakref.ref(source), array
    return held[id(source)][1]


class Feeder:
    """A plan's launches between others that gather the inputs and keep the outputs of step `done`.

    An input without a resident source gets its values for a whole burst from the host.
    """

    def __init__(
        self,
        lowered: Lowered,
        arrays: Arrays,
        body: list[driver.Call],
        feeds: Sequence[Feed],
        run: StopFlag,
    ) -> None:
        geometry, status = lowered.program.geometry, lowered.program.status
        before, after = Program(geometry, status), Program(geometry, status)
        step_bytes = sum(v.size * v.buffer.dtype.itemsize for v in lowered.inputs + lowered.outputs)
        self.capacity = max(1, min(MOST_STEPS, BURST_BYTES // max(step_bytes, 1)))
        given, done = dict(arrays), load(before.done)
        self._sources = [resident_copy(feed, run) for feed in feeds]
        self._tables: list[View] = []
        for target, feed, source in zip(lowered.inputs, feeds, self._sources, strict=True):
            if source is None:
                table = before.allocate((self.capacity, *target.shape), target.buffer.dtype)
                values = load(table.part(0), done * target.size)
            else:
                table = before.allocate((self.capacity, target.shape[0]), np.int32)
                samples = before.allocate(feed.source.shape, feed.source.dtype)
                given[samples.buffer] = source
                rows = with_units(table.part(0), 1, len(target.shape) - 1)
                row = load(rows, done * target.shape[0])
                values = load(samples.part(0), row * dense_strides(samples.shape)[0])
            before.store([(target, values)])
            self._tables.append(table)

        is_sound = load(after.fault) == 0
        self._results = [
            after.allocate((self.capacity, *v.shape), v.buffer.dtype) for v in lowered.outputs
        ]
        for result, output in zip(self._results, lowered.outputs, strict=True):
            after.launch([Store(load(result.part(0), done * output.size), load(output))])
        after.store([(counter, load(counter) + is_sound) for counter in (after.step, after.done)])

        own = [view.buffer for view in self._tables + self._results]
        placement = Placement(Program(geometry, status), own, own, given)
        with placement.explaining_shortage():
            self._arrays = given | placement.arrays()
        calls = [*bound_calls(before, self._arrays), *body, *bound_calls(after, self._arrays)]
        self.launch = driver.capture(calls)

    def suits(self, feeds: Sequence[Feed], run: StopFlag) -> bool:
        return all(
            source is None or source is resident_copy(feed, run)
            for feed, source in zip(feeds, self._sources, strict=True)
        )

    def load(self, feeds: Sequence[Feed], steps: slice) -> None:
        for feed, source, table in zip(feeds, self._sources, self._tables, strict=True):
            rows = feed.rows[steps]
            driver.upload(self._arrays[table.buffer], feed.source[rows] if source is None else rows)

    def results(self, count: int) -> list[Array]:
        return [
            driver.download(self._arrays[view.buffer], (count, *view.shape[1:]))
            for view in self._results
        ]

"""Where each buffer of a program lives, and how many samples a thread takes at a time.

Weights that are trained have a block of their own, which may outlive the plan. A buffer that only
carries samples within one stage is *local*: it needs room for just one chunk for each thread, and
so never leaves the cache. Buffers that are kept *apart*, as fixed tensors are, lie in blocks that
others own, and can be moved. All the rest share an arena, by their lifetimes.
"""

import math
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from cellcraft_kernel.compiler import memory
from cellcraft_kernel.compiler.layout import Buffer, Sizes, View
from cellcraft_kernel.compiler.memory import ALIGNMENT, Lifetime
from cellcraft_kernel.devices.cpu.calls import Access, Linear
from cellcraft_kernel.devices.cpu.lowering.graph import Lowered
from cellcraft_kernel.devices.cpu.records import SLACK_BYTES
from cellcraft_kernel.devices.cpu.schedule import Stage, keeps_to_sample
from cellcraft_kernel.errors import LimitError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.machine import free_memory

CACHE_BYTES = 1024 * 1024
"""What a core's own caches hold."""
CALL_COST = 2000
"""Starting a call takes about as long as fetching so many bytes from beyond them."""
SURELY_FREE = 64 * 2**20
_WITH_ROOM: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def _bytes(buffer: Buffer) -> int:
    return buffer.size * buffer.dtype.itemsize


class Placement:
    def __init__(
        self, lowered: Lowered, setup: list[Stage], apart: Collection[Buffer], also: int
    ) -> None:
        """`also` is the bytes that the buffers kept apart will add to the process."""
        program = lowered.program
        self._threads = program.threads
        stages = setup + program.step.stages
        self.chunks = {stage: self._chunk(stage) for stage in stages if stage.samples}

        trained = [view.buffer for view in lowered.weights.values() if not view.buffer.is_fixed]
        ends = [*lowered.inputs, *lowered.outputs, *lowered.weights.values(), lowered.clock]
        lasting = {view.buffer: None for view in [*ends, program.fault.view]}
        lasting |= dict.fromkeys(program.constants)
        spans: dict[Buffer, tuple[int, int]] = {}
        for moment, stage in enumerate(stages):
            for access in stage.accesses:
                spans[access.view.buffer] = spans.get(access.view.buffer, (moment,))[0], moment
        lasting |= {b: None for b, (first, last) in spans.items() if first < len(setup) <= last}
        spans |= dict.fromkeys(lasting, (-1, len(stages)))
        for buffer in [*trained, *apart]:
            spans.pop(buffer, None)
        self.apart: weakref.WeakValueDictionary[Buffer, Array] = weakref.WeakValueDictionary()
        """Where the buffers that are kept apart now lie."""
        self._starts: dict[Buffer, int] = {}
        self._pointers: dict[Buffer, list[tuple[Array, int]]] = {buffer: [] for buffer in apart}

        self._local: dict[Buffer, tuple[int, int]] = {}  # offset and size
        local_size = max([0, *[self._place_locals(stage, spans) for stage in self.chunks]])
        lifetimes = [Lifetime(_bytes(buffer), *span) for buffer, span in spans.items()]
        offsets, shared_size = memory.allocate(lifetimes)
        weight_offsets, weight_size = memory.allocate([Lifetime(_bytes(b), 0, 0) for b in trained])
        arena_size = shared_size + self._threads * local_size
        _check_free_memory(arena_size + weight_size + also, [*spans, *trained, *apart])

        self.arena, self.trained = aligned(arena_size), aligned(weight_size)
        self._local_size = local_size
        self._places = {b: (self.arena, at) for b, at in zip(spans, offsets, strict=True)}
        self._places |= {
            b: (self.trained, at) for b, at in zip(trained, weight_offsets, strict=True)
        }
        self._places |= {b: (self.arena, shared_size + at) for b, (at, _) in self._local.items()}
        self._addresses = {id(block): block.ctypes.data for block in (self.arena, self.trained)}
        for buffer, values in program.constants.items():
            if buffer not in apart:
                self.array(View.dense(buffer, values.shape))[...] = values

    def _chunk(self, stage: Stage) -> int:
        """Small chunks pass through the weights too often, and large ones overflow the cache."""
        share = math.ceil(stage.samples / self._threads)
        by_call = [
            sum(4 * min(abs(each.step), each.view.size // stage.samples) for each in call.accesses)
            for call in stage.calls
        ]
        weights = 4 * sum(call.work.weights for call in stage.calls)

        def missed(working_set: float) -> float:
            return max(0, 1 - CACHE_BYTES / 2 / max(working_set, 1))

        def cost(chunk: int) -> float:
            samples = share * sum(size * missed(1.5 * size * chunk) for size in by_call) / 2
            refetched = weights * (0.3 + missed(weights + chunk * sum(by_call) / 3))
            return samples + math.ceil(share / chunk) * (refetched + CALL_COST * len(by_call))

        counts: list[int] = [2**power for power in range(share.bit_length() + 1)]
        return min([math.ceil(share / count) for count in counts], key=cost)

    def _place_locals(self, stage: Stage, spans: dict[Buffer, tuple[int, int]]) -> int:
        """Take the stage's local buffers out of `spans`. Returns what one thread needs for them."""
        uses: dict[Buffer, tuple[int, int]] = {}
        crossing = set()
        for moment, call in enumerate(stage.calls):
            for access in call.accesses:
                buffer = access.view.buffer
                uses[buffer] = uses.get(buffer, (moment,))[0], moment
                first, last = spans.get(buffer, (0, 1))
                if first != last or not keeps_to_sample(access, stage.samples):
                    crossing.add(buffer)
        local = [buffer for buffer in uses if buffer not in crossing]
        chunk = self.chunks[stage]
        lifetimes = [Lifetime(_bytes(b) // stage.samples * chunk, *uses[b]) for b in local]
        offsets, size = memory.allocate(lifetimes)
        for buffer, offset, lifetime in zip(local, offsets, lifetimes, strict=True):
            self._local[buffer] = offset, lifetime.size
            del spans[buffer]
        return size

    def pointer(self, access: Access) -> Linear:
        view, size = access.view, access.view.buffer.dtype.itemsize
        if view.buffer in self._pointers:
            start = self._starts.get(view.buffer, 0) + view.offset * size
        else:
            block, offset = self._places[view.buffer]
            start = self._addresses[id(block)] + offset + view.offset * size
        if view.buffer in self._local:
            return Linear(start, per_thread=self._local_size)
        per_thread = view.strides[0] * size if access.is_private else 0
        return Linear(start, per_first=access.step * size, per_thread=per_thread)

    def follow(self, access: Access, record: Array) -> None:
        """Keep the address in this ARGUMENT record up to date, if its buffer can be moved."""
        buffer = access.view.buffer
        if buffer in self._pointers:
            self._pointers[buffer].append((record, access.view.offset * buffer.dtype.itemsize))

    def move(self, buffer: Buffer, block: Array) -> None:
        """Have a buffer that is kept apart lie in this block, which the caller keeps alive."""
        if self.apart.get(buffer) is block:
            return
        self.apart.pop(buffer, None)  # An interrupted move is then made again.
        start = self._starts[buffer] = block.ctypes.data
        for record, offset in self._pointers[buffer]:
            record[0] = start + offset
        self.apart[buffer] = block

    def lend(self, view: View, values: Array) -> Array:
        """Move an input to the values if `room_for` made them, or else to a copy. Return it."""
        fits = values.shape == view.shape and values.dtype == view.buffer.dtype
        if not (fits and _WITH_ROOM.get(id(values)) is values):
            given, values = values, room_for(view.shape, view.buffer.dtype)
            values[...] = given
        self.move(view.buffer, values)
        return values

    def array_unless_apart(self, view: View) -> Array | View:
        return view if view.buffer in self._pointers else self.array(view)

    def occupied(self, block: Array) -> Iterator[tuple[int, int]]:
        """The ranges of bytes in `arena` or `trained` that belong to some buffer."""
        for buffer, (home, start) in self._places.items():
            if home is block and buffer in self._local:
                for thread in range(self._threads):
                    own = start + thread * self._local_size
                    yield own, own + self._local[buffer][1]
            elif home is block:
                yield start, start + _bytes(buffer)

    def array(self, view: View) -> Array:
        block, offset = self._places.get(view.buffer) or (self.apart[view.buffer], 0)
        size = view.buffer.dtype.itemsize
        strides = [stride * size for stride in view.strides]
        return np.ndarray(
            view.shape, view.buffer.dtype, block, offset + view.offset * size, strides
        )


def aligned(size: int) -> Array:
    """At least so many zero bytes, from the start of a line of the cache."""
    block = np.zeros(size + SLACK_BYTES + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :]


def room_for(shape: Sizes, dtype: np.dtype[Any]) -> Array:
    """An array of zeros that plans can borrow, as kernels may read a little past its end."""
    array: Array = np.ndarray(shape, dtype, aligned(math.prod(shape) * dtype.itemsize))
    _WITH_ROOM[id(array)] = array
    return array


def new_block(buffer: Buffer) -> Array:
    return aligned(_bytes(buffer))


def _check_free_memory(needed: int, buffers: list[Buffer]) -> None:
    if needed <= SURELY_FREE or needed <= (free := free_memory()):
        return
    by_node: Counter[object] = Counter()
    for buffer in buffers:
        by_node[buffer.origin or "the input"] += _bytes(buffer)
    ((node, most),) = by_node.most_common(1)
    raise LimitError(
        f"Running the network needs {needed // 2**20:,} MB of memory, and {free // 2**20:,} MB are "
        f"free. {node} needs most, {most // 2**20:,} MB. Use a smaller batch or smaller layers."
    )

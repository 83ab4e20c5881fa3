"""The tensors that no step changes, which plans share: fixed weights and what is made of them.

A tensor is known by its recipe: the weights and constants that it comes from, and the calls of the
setup that make it. Plans with the same recipe read one block of memory. A block is never written
to again: when a weight changes, a new block takes its place, so a run that is under way elsewhere
keeps the values that it began with. What only the setup reads is freed as soon as it has been read.
"""

import hashlib
import mmap
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cellcraft_kernel.compiler.layout import Buffer, View
from cellcraft_kernel.devices.cpu.calls import Access
from cellcraft_kernel.devices.cpu.lowering.graph import Lowered
from cellcraft_kernel.devices.cpu.placement import Placement, new_block
from cellcraft_kernel.devices.cpu.records import SLACK_BYTES
from cellcraft_kernel.devices.cpu.schedule import Stage
from cellcraft_kernel.graph import Array, Weight
from cellcraft_kernel.operators.custom import Custom

SMALL_CONSTANT = 2**14
"""Elements. A smaller constant that only the step reads is not worth sharing."""
LARGE_WEIGHT = 2**18
"""Elements. A smaller weight is copied, which starts it at a line of the cache."""

Current = Mapping[Weight, tuple[int, Array]]
"""The version and the values of each weight."""


@dataclass(eq=False)
class Shared:
    """The latest block that was made by one recipe."""

    weights: tuple[Weight, ...]
    made: tuple[int, Array] | None = None
    """The sum of the weights' versions, and the block."""
    readers: "weakref.WeakSet[FixedTensors]" = field(default_factory=weakref.WeakSet)


class Registry:
    def __init__(self) -> None:
        self.by_recipe: weakref.WeakValueDictionary[bytes, Shared] = weakref.WeakValueDictionary()
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


REGISTRY = Registry()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=REGISTRY.renew_lock)


class FixedTensors:
    """One plan's fixed tensors. `buffers` are those that live outside its arena.

    `held` keeps the blocks that the step reads. It is None while any of them is out of date.
    """

    def __init__(self, lowered: Lowered) -> None:
        program = lowered.program
        self.stages = [alone for stage in program.setup.stages for alone in stage.taken_apart()]
        """The setup, a call at a time."""
        self.held: list[Array] | None = None
        self._touched = [_fixed_buffers(stage) for stage in self.stages]
        self._weights = {v.buffer: (w, v) for w, v in lowered.weights.items() if v.buffer.is_fixed}
        self._versions: list[int] = []
        in_setup = {buffer for touched in self._touched for buffer in touched}
        self._constants = {
            buffer: values
            for buffer, values in program.constants.items()
            if buffer in in_setup or buffer.size > SMALL_CONSTANT
        }
        self.buffers = {*self._weights, *self._constants, *in_setup}
        recipes, sources = self._recipes()
        read = {buffer: None for stage in program.step.stages for buffer in _fixed_buffers(stage)}
        self._shared: dict[Buffer, Shared] = {}
        with REGISTRY.lock:
            for buffer in filter(self.buffers.__contains__, read):
                shared = Shared(tuple(sources.get(buffer, ())))
                self._shared[buffer] = REGISTRY.by_recipe.setdefault(recipes[buffer], shared)
                self._shared[buffer].readers.add(self)

    def _recipes(self) -> tuple[dict[Buffer, bytes], dict[Buffer, set[Weight]]]:
        """A digest of how each buffer is made, and the weights that go into it.

        A weight is named by its identity, which holds for as long as a Shared refers to it.
        """
        recipes = {buffer: _digest(buffer.size, buffer.dtype) for buffer in self.buffers}
        sources = {buffer: {weight} for buffer, (weight, _) in self._weights.items()}
        for buffer, (weight, view) in self._weights.items():
            recipes[buffer] = _digest(id(weight), view.strides, buffer.dtype)
        for buffer, values in self._constants.items():
            recipes[buffer] = _digest(buffer.dtype, hashlib.sha256(values.tobytes()).digest())

        def described(argument: object) -> object:
            if isinstance(argument, Access):
                return recipes.get(argument.view.buffer), argument.view[1:], argument[1:]
            return list(map(described, argument)) if isinstance(argument, list) else argument

        for stage, touched in zip(self.stages, self._touched, strict=True):
            if stage.numpy_call:
                # An operator of the user's own may be defined again under the same name.
                operator = stage.numpy_call.node.operator
                name = uuid.uuid4() if isinstance(operator, Custom) else operator
                recipe = _digest(name, described(stage.accesses))
            else:
                ((kernel, work, arguments, _),) = stage.calls
                recipe = _digest(kernel, work, list(arguments), described([*arguments.values()]))
            weights = set().union(*[sources.get(buffer, ()) for buffer in touched])
            for place, buffer in enumerate(touched):
                if touched[buffer]:
                    recipes[buffer], sources[buffer] = _digest(recipe, place), weights
        return recipes, sources

    @property
    def missing_bytes(self) -> int:
        """The memory that this plan's step needs, and that no other plan has taken already."""
        missing = [buffer for buffer, shared in self._shared.items() if shared.made is None]
        return sum(buffer.size * buffer.dtype.itemsize for buffer in missing)

    def changed(self) -> Current | None:
        """The weights, if the tensors are out of date. Reading them may wait for other plans."""
        versions = [weight.version for weight, _ in self._weights.values()]
        if self.held is not None and versions == self._versions:
            return None
        weights = zip(self._weights.values(), versions, strict=True)
        return {weight: (version, weight.array) for (weight, _), version in weights}

    def renew(
        self, current: Current, placement: Placement, calls: Sequence[Callable[[], int]]
    ) -> list[Array] | None:
        """Point the step at blocks of these weights. None says that an index was out of range.

        `calls` run the `stages`, and only those that make a missing block are called.
        """
        self.held = None
        blocks: dict[Buffer, Array] = {}
        missing: dict[Buffer, int] = {}
        for buffer, shared in self._shared.items():
            age = sum(current[weight][0] for weight in shared.weights)
            if (made := shared.made) and made[0] == age:
                blocks[buffer] = made[1]
            else:
                missing[buffer] = age
        self._retire(missing)
        if not self._make(set(missing), blocks, current, placement, calls):
            return None
        with REGISTRY.lock:
            for buffer, age in missing.items():
                if (made := self._shared[buffer].made) is None or made[0] < age:
                    self._shared[buffer].made = age, blocks[buffer]
                elif made[0] == age:
                    blocks[buffer] = made[1]
        for buffer in self._shared:
            placement.move(buffer, blocks[buffer])
        self._versions = [version for version, _ in current.values()]
        self.held = held = [blocks[buffer] for buffer in self._shared]
        return held

    def _retire(self, missing: dict[Buffer, int]) -> None:
        """Have every plan let go of the blocks that are older than these."""
        with REGISTRY.lock:
            for buffer, age in missing.items():
                if (shared := self._shared[buffer]).made and shared.made[0] < age:
                    shared.made = None
                    for reader in shared.readers:
                        reader.held = None

    def _make(
        self,
        missing: set[Buffer],
        blocks: dict[Buffer, Array],
        current: Current,
        placement: Placement,
        calls: Sequence[Callable[[], int]],
    ) -> bool:
        """Add the missing buffers to `blocks`."""
        needed, last_use = set(missing), dict[Buffer, int]()
        chosen = []
        for place in reversed(range(len(calls))):
            touched = self._touched[place]
            if any(writes and buffer in needed for buffer, writes in touched.items()):
                chosen.append(place)
                # A call may write several buffers, and a finished block must not be one of them.
                needed.update(b for b, writes in touched.items() if writes or b not in blocks)
                for buffer in touched:
                    last_use.setdefault(buffer, place)
        working = {buffer: block for buffer, block in blocks.items() if buffer not in needed}

        def provide(buffer: Buffer) -> Array:
            if buffer in working:
                return working[buffer]
            weight, view = self._weights.get(buffer, (None, None))
            if weight and view and _can_be_read_in_place(values := current[weight][1], view):
                working[buffer] = values.reshape(-1).view(np.uint8)
                return working[buffer]
            working[buffer] = new_block(buffer)
            placement.move(buffer, working[buffer])
            if weight and view:
                placement.array(view)[...] = current[weight][1]
            elif (known := self._constants.get(buffer)) is not None:
                placement.array(View.dense(buffer, known.shape))[...] = known
            return working[buffer]

        for place in reversed(chosen):
            for buffer in self._touched[place]:
                placement.move(buffer, provide(buffer))
            if not calls[place]():
                return False
            for buffer in self._touched[place]:
                if last_use[buffer] == place and buffer not in missing:
                    del working[buffer]
        blocks.update({buffer: provide(buffer) for buffer in missing})
        return True


def _can_be_read_in_place(values: Array, view: View) -> bool:
    """Whether a large weight, such as an embedding, needs no copy. Its array is never written to.

    Kernels read a little past the end, which is harmless within the same page of memory.
    """
    return (
        values.size >= LARGE_WEIGHT
        and values.dtype == view.buffer.dtype
        and values.flags.c_contiguous
        and values.flags.aligned
        and view.is_dense()
        and -(values.ctypes.data + values.nbytes) % mmap.PAGESIZE >= SLACK_BYTES
    )


def _fixed_buffers(stage: Stage) -> dict[Buffer, bool]:
    """Those that a stage touches, and whether it writes them."""
    touched: dict[Buffer, bool] = {}
    for access in stage.accesses:
        if (buffer := access.view.buffer).is_fixed:
            touched[buffer] = touched.get(buffer, False) or access.writes
    return touched


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()

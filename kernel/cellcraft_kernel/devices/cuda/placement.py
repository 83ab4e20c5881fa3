"""Gives a program's buffers memory on the card, and its launches compiled kernels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cellcraft_kernel.compiler import memory
from cellcraft_kernel.compiler.layout import Buffer
from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.devices.cuda.kernel_cache import compiled
from cellcraft_kernel.devices.cuda.program import Launch, Program
from cellcraft_kernel.errors import LimitError

Arrays = dict[Buffer, driver.DeviceArray]


def signature_of(launch: Launch) -> str:
    names = [
        argument.dtype.name.replace("bool", "boolean") + "[::1]" * isinstance(argument, Buffer)
        for argument in launch.arguments
    ]
    return f"void({', '.join(names)})"


def bound_calls(program: Program, arrays: Mapping[Buffer, Any]) -> list[driver.Call]:
    return [
        driver.Call(
            compiled(launch.kernel, signature_of(launch)),
            launch.blocks,
            program.geometry.threads,
            [arrays[each] if isinstance(each, Buffer) else each for each in launch.arguments],
        )
        for launch in program.launches
    ]


def _bytes(buffer: Buffer) -> int:
    return max(buffer.size, 1) * buffer.dtype.itemsize


class Placement:
    """One arena, in which buffers that are never needed at once share memory.

    `first` are written before the launches, `last` are read after them, and `given` lie elsewhere.
    """

    def __init__(
        self,
        program: Program,
        first: Iterable[Buffer],
        last: Iterable[Buffer],
        given: Iterable[Buffer],
    ) -> None:
        self._program, self._given = program, set(given)
        lasting = [*program.constants, program.status.buffer]
        moments = [[*first, *lasting], *[launch.arguments for launch in program.launches]]
        self._lives: dict[Buffer, memory.Lifetime] = {}
        for moment, used in enumerate([*moments, [*last, *lasting]]):
            for each in used:
                if isinstance(each, Buffer) and each not in self._given:
                    start = self._lives[each].first if each in self._lives else moment
                    self._lives[each] = memory.Lifetime(_bytes(each), start, moment)
        self._offsets, self.size = memory.allocate(list(self._lives.values()))

    def arrays(self) -> Arrays:
        arena = driver.allocate(self.size, np.dtype(np.uint8))
        arrays = {
            buffer: arena[offset : offset + _bytes(buffer)].view(buffer.dtype)
            for buffer, offset in zip(self._lives, self._offsets, strict=True)
        }
        for buffer, values in self._program.constants.items():
            driver.upload(arrays[buffer], values)
        return arrays

    @contextmanager
    def explaining_shortage(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            shares: Counter[object] = Counter()
            for buffer in self._lives:
                shares[buffer.origin or "The data"] += _bytes(buffer)
            needed, ((hungriest, _),) = (
                self.size + sum(map(_bytes, self._given)),
                shares.most_common(1),
            )
            raise LimitError(
                f"This needs {needed / 2**20:,.0f} MB on the GPU, which has "
                f"{driver.free_memory() / 2**20:,.0f} MB free. {hungriest} needs most. Use a "
                'smaller batch, close other programs that use the card, or use device="CPU".'
            ) from None

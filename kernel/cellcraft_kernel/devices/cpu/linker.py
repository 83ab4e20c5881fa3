"""Gives a program's buffers their addresses, and writes its calls as records for the runner."""

from collections.abc import Iterator

import numpy as np

from cellcraft_kernel.devices.cpu import records
from cellcraft_kernel.devices.cpu.calls import Access, Argument, Call, Linear, NumpyCall, Table
from cellcraft_kernel.devices.cpu.library import LIBRARY
from cellcraft_kernel.devices.cpu.placement import Placement
from cellcraft_kernel.devices.cpu.schedule import Stage
from cellcraft_kernel.graph import Array


class Linker:
    """Owns every array whose address a record holds."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self._tables: dict[Table | bytes, int] = {}
        self._kept: list[Array] = []

    def stretches(self, stages: list[Stage]) -> Iterator[Array | NumpyCall]:
        """An array of STAGE records for each run of native stages, and the calls between."""
        waiting: list[Stage] = []
        for stage in [*stages, None]:
            if stage and not stage.numpy_call:
                waiting.append(stage)
                continue
            if waiting:
                yield self._stages(waiting)
                waiting = []
            if stage and stage.numpy_call:
                yield stage.numpy_call

    def _stages(self, stages: list[Stage]) -> Array:
        rows = []
        for stage in stages:
            chunk = self.placement.chunks.get(stage, 0)
            calls = [self._call(call, chunk) for call in stage.calls]
            start = self._keep(np.array(calls, records.CALL))
            rows.append((start, len(calls), stage.samples, chunk, not stage.is_serial))
        return np.array(rows, records.STAGE)

    def _call(self, call: Call, chunk: int) -> tuple[int, ...]:
        kernel, forms = self.arguments(call, chunk)
        return kernel, self._keep(forms), len(forms), call.work.items, call.work.grain

    def arguments(self, call: Call, chunk: int) -> tuple[int, Array]:
        """The kernel's address, and a row of ARGUMENT's fields for each of its arguments."""
        kernel = LIBRARY.kernels[call.kernel]
        assert len(kernel.parameters) == len(call.arguments), call.kernel
        given = [call.arguments[name] for name in kernel.parameters]
        flat = [each for one in given for each in (one if isinstance(one, list) else [one])]
        assert len(flat) <= records.MAX_ARGUMENTS
        forms = np.array([self._argument(each, call, chunk) for each in flat], np.int64)
        for argument, record in zip(flat, forms, strict=True):
            if type(argument) is Access:
                self.placement.follow(argument, record)
        return kernel.address, forms

    def _argument(self, argument: Argument, call: Call, chunk: int) -> tuple[int, ...]:
        match argument:
            case Linear():
                return argument
            case Access():
                return self.placement.pointer(argument)
            case Table(loops, start):
                if chunk and loops and loops[0].is_divided:
                    first = loops[0]._replace(size=loops[0].size // call.work.items * chunk)
                    argument = Table((first, *loops[1:]), start)
                word = self._table(argument)
            case bytes():
                word = self._table(argument)
            case float():
                with np.errstate(over="ignore"):
                    word = int(np.float32(argument).view(np.uint32))
            case _:
                word = int(argument or 0)  # type: ignore[arg-type]
        return word, 0, 0, 0, 0

    def _table(self, table: Table | bytes) -> int:
        if table not in self._tables:
            if isinstance(table, bytes):
                offsets = np.frombuffer(table, np.int32).copy()
            else:
                offsets = np.array([table.start], np.int32)
                for loop in table.loops:
                    steps = np.arange(loop.size, dtype=np.int32)[:, None] * np.array(
                        loop.strides, np.int32
                    )
                    offsets = (offsets[:, None] + steps).reshape(-1, len(table.start))
            self._tables[table] = self._keep(offsets)
        return self._tables[table]

    def _keep(self, array: Array) -> int:
        self._kept.append(array)
        return array.ctypes.data

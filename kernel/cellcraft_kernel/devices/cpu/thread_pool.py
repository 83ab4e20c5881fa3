"""Worker threads. They live in native code, never hold the GIL, and sleep when there is no work."""

import contextlib
import ctypes
import os
import threading
from collections import defaultdict

import numpy as np

from cellcraft_kernel.devices.cpu import records
from cellcraft_kernel.devices.cpu.library import LIBRARY
from cellcraft_kernel.devices.cpu.placement import aligned
from cellcraft_kernel.graph import Array

Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
"""A kernel's entry point. ctypes lets go of the GIL for the length of a call."""


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _aligned(count: int, record: np.dtype[np.void]) -> Array:
    return aligned(count * record.itemsize)[: count * record.itemsize].view(record)


class ThreadPool:
    """The threads that run one job at a time. The job's caller is thread 0."""

    def __init__(self, threads: int, bind: bool) -> None:
        python = ctypes.pythonapi
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", python))
        take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
            ("PyThread_acquire_lock", python)
        )
        self._workers, self._record = _aligned(threads, records.WORKER), _aligned(1, records.POOL)
        self._record["threads"], self._record["workers"] = threads, self._workers.ctypes.data
        # Python's own locks are the one way to sleep that every system has, and need no GIL.
        self._record["acquire"] = _address(python.PyThread_acquire_lock)
        self._record["release"] = _address(python.PyThread_release_lock)
        self._job, self._step = (
            ctypes.c_int64.from_address(self._record[name].ctypes.data) for name in ("job", "step")
        )
        self._work = Entry(LIBRARY.kernels["work"].address)
        self._arguments = [
            (ctypes.c_int64 * 2)(self._record.ctypes.data, n) for n in range(threads)
        ]
        for thread in range(threads):
            self._workers["lock"][thread] = lock = new_lock()
            take_lock(lock, 1)
        for thread in range(1, threads):
            name = f"cellcraft-worker-{thread}"
            threading.Thread(
                target=self._serve, args=(thread, bind), name=name, daemon=True
            ).start()

    def run(self, job: int) -> int:
        """Do the job at this address. Returns the number of whole steps."""
        self._job.value = job
        self._work(self._arguments[0])
        return self._step.value

    def _serve(self, thread: int, bind: bool) -> None:
        if bind and hasattr(os, "sched_setaffinity"):
            cores = sorted(os.sched_getaffinity(0))
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, [cores[thread % len(cores)]])
        self._work(self._arguments[thread])


IDLE: dict[tuple[int, bool], list[ThreadPool]] = defaultdict(list)
"""By size and binding. Plans share pools, and one that finds none idle starts another."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=IDLE.clear)

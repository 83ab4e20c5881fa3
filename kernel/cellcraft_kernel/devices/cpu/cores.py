"""How many cores this process may keep busy."""

import contextlib
import ctypes
import os
import sys

from cellcraft_kernel.machine import control_groups

MOST_BY_DEFAULT = 8
"""Beyond this, a notebook-sized batch leaves each thread too few samples."""


def default_threads() -> int:
    """The physical cores within the process's affinity and its container's CPU quota."""
    import psutil

    logical = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    physical = _performance_cores() or psutil.cpu_count(logical=False) or logical
    return max(1, int(min(allowed, physical, MOST_BY_DEFAULT, *_quotas())))


def _performance_cores() -> int:
    """A Mac's, or 0. Threads get equal shares, so one on an efficiency core holds the others up."""
    count, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    if sys.platform == "darwin":
        name, nothing = b"hw.perflevel0.physicalcpu", ctypes.c_size_t(0)
        ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(count), ctypes.byref(size), None, nothing)
    return count.value


def _quotas() -> list[float]:
    quotas = []
    for folder in control_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota.isdigit():
                    quotas.append(int(quota) / int(period))
    return quotas

"""How many cores this process may keep busy."""

import contextlib
import os
from pathlib import Path

ROOT = Path("/")
MOST_BY_DEFAULT = 8
"""Beyond this, a notebook-sized batch leaves each thread too few samples."""


def default_threads() -> int:
    """The physical cores within the process's affinity and its container's CPU quota."""
    import psutil

    logical = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    physical = psutil.cpu_count(logical=False) or logical
    return max(1, int(min(allowed, physical, MOST_BY_DEFAULT, *_quotas())))


def control_groups(controller: str) -> list[Path]:
    """The folders of Linux's control groups, of version 1 or 2, whose limits bind this process."""
    folders = []
    with contextlib.suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group, mount = Path(name.lstrip("/")), ROOT / "sys/fs/cgroup" / controllers
                folders += [mount / each for each in (group, *group.parents)]
    return folders


def _quotas() -> list[float]:
    quotas = []
    for folder in control_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota.isdigit():
                    quotas.append(int(quota) / int(period))
    return quotas

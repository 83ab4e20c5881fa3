"""What the machine, and the container that this process is in, leave it."""

import contextlib
import os
from pathlib import Path

import platformdirs

ROOT = Path("/")
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""For cgroup 2 and 1: the limit, the use, and how the entries of `memory.stat` begin."""
CACHED = ("active_file", "inactive_file")
"""The cache of files counts as used, but Linux gives it up before it kills a process."""

process_limit: int | None = None
"""The bytes beyond which whatever started this process, such as Dask, would kill it."""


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


def free_memory() -> int:
    """The bytes that can still be taken, given what all processes of the container hold."""
    import psutil

    free = [psutil.virtual_memory().available]
    if process_limit:
        free.append(process_limit - psutil.Process().memory_info().rss)
    for folder in control_groups("memory"):
        for limit_file, use_file, prefix in MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):  # No limit is written "max".
                limit, used = (int((folder / name).read_text()) for name in (limit_file, use_file))
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = sum(int(counts.get(prefix + name, 0)) for name in CACHED)
                free.append(limit - used + cached)
    return max(0, min(free))


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    return Path(os.environ.get("CELLCRAFT_CACHE") or platformdirs.user_cache_dir("cellcraft"))

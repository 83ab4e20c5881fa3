"""The user's Dask client, or a local cluster that lasts for one job."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from cellcraft_kernel.devices import cpu
from cellcraft_kernel.errors import InvalidTypeError, LimitError, UnsupportedError
from cellcraft_kernel.machine import free_memory

MAX_LOCAL_WORKERS = 64
WORKERS_SHARE = 0.8
"""Of the free memory. The rest is the driver's, so that it is never the notebook that is killed."""
LEAST_WORKER_BYTES = 400 * 2**20
NEVER_SPILL = {f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")}
"""A worker holds nothing that could go to disk, so one that paused would never go on."""


def require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"Sweeps and workers need Dask and Optuna, and {module} is not installed. In "
            'Cellcraft\'s folder, run `uv sync --extra cluster` or `pip install ".[cluster]"`.'
        ) from error


@contextmanager
def connected(client: Any, workers: int) -> Iterator[Any]:
    """`client` itself, which is left running, or else a client of `workers` new processes."""
    distributed = require("distributed")
    if client is not None:
        if not isinstance(client, distributed.Client):
            raise InvalidTypeError(f"client must be a dask.distributed.Client, not {client!r:.60}.")
        yield client
        return
    with (
        local_cluster(workers) as cluster,
        distributed.Client(cluster, set_as_default=False) as own,
    ):
        yield own


def local_cluster(workers: int) -> Any:
    """Processes that share this machine's cores and free memory, and listen on loopback only."""
    if workers > MAX_LOCAL_WORKERS:
        raise LimitError(
            f"A local cluster has at most {MAX_LOCAL_WORKERS} workers, not {workers:,}. For more, "
            "pass a client of your own."
        )
    memory = int(free_memory() * WORKERS_SHARE / workers)
    if memory < LEAST_WORKER_BYTES:
        raise LimitError(
            f"{workers} worker(s) would have {memory // 2**20} MB of memory each, and need at "
            f"least {LEAST_WORKER_BYTES // 2**20}. Use fewer workers, or free some memory."
        )
    cpu.warm()  # Otherwise every worker would compile the same kernels.
    try:
        return require("distributed").LocalCluster(
            n_workers=workers,
            threads_per_worker=max(1, cpu.default_threads() // workers),
            memory_limit=memory,
            config=NEVER_SPILL,
            processes=True,  # Without processes, Dask looks for an outside address.
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        raise UnsupportedError(
            "The local workers did not start. Each one imports the script that starts "
            'it, so in a script, put this call under `if __name__ == "__main__":`.'
        ) from error


def default_workers() -> int:
    """One for each core, as far as the free memory holds them."""
    fitting = int(free_memory() * WORKERS_SHARE / LEAST_WORKER_BYTES)
    return max(1, min(cpu.default_threads(), fitting // 2))


def count_workers(client: Any) -> int:
    return len(client.nthreads())

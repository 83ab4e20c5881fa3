"""The user's Dask client, or a local cluster that lasts for one job."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from cellcraft_kernel.devices import cpu
from cellcraft_kernel.errors import InvalidTypeError, LimitError, UnsupportedError

MAX_LOCAL_WORKERS = 64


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
    """Processes that share this machine's cores, and listen on loopback only."""
    if workers > MAX_LOCAL_WORKERS:
        raise LimitError(
            f"A local cluster has at most {MAX_LOCAL_WORKERS} workers, not {workers:,}. For more, "
            "pass a client of your own."
        )
    cpu.warm()  # Otherwise every worker would compile the same kernels.
    return require("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=max(1, cpu.default_threads() // workers),
        processes=True,  # Without processes, Dask looks for an outside address.
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )


def count_workers(client: Any) -> int:
    return len(client.nthreads())

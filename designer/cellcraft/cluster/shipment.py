"""What the driver sends to the workers once, and the tasks that use it there.

A task depends on nothing but its arguments, so Dask can run it again anywhere if a worker dies.
"""

from __future__ import annotations

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, NamedTuple

from cellcraft.cluster.connection import require
from cellcraft.cluster.versions import check_versions
from cellcraft_kernel import machine
from cellcraft_kernel.errors import CellcraftError, LimitError
from cellcraft_kernel.operators.custom import CUSTOM
from cellcraft_kernel.runtime.context import Context

USABLE_SHARE = 0.9
"""Of a worker's memory limit. Dask kills it at 95%."""
WORKER_WAIT_SECONDS = 120

one_task_at_a_time = threading.Lock()
"""A task uses all of its worker's threads itself, so tasks take turns."""


class Cargo(NamedTuple):
    content: Any
    operators: dict[str, Any]


class Shipment:
    """`content`, held by every worker, and sent again when a task is lost with its workers."""

    def __init__(self, client: Any, content: Any) -> None:
        self._client, self._cargo = client, Cargo(content, dict(CUSTOM))
        self.sendings = 0
        self._send()

    def _send(self) -> None:
        self.sendings += 1
        with self.reaching():
            # A call that is under way when the client gives up reconnecting never returns.
            while self._client.status == "connecting":
                time.sleep(0.1)
            if self._client.status != "running":
                raise ConnectionError("the scheduler does not answer")
            self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
            check_versions(self._client)
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            self._memory = min((worker["memory_limit"] or 0 for worker in workers), default=0)
            (self._held,) = self._client.scatter([self._cargo], broadcast=True, hash=False)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Put into words what Dask raises for a cluster that does not answer."""
        try:
            yield
        except CellcraftError:
            raise
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise CellcraftError(
                f"No worker can be reached ({error}). What was trained so far is kept: once the "
                "cluster is back, go on with a new client."
            ) from error

    def submit(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The future of `task(content, *arguments)`."""
        with self.reaching(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Weights, which change.
            return self._client.submit(_run, task, self._held, arguments, pure=False, **options)

    def was_lost(self, error: BaseException, sending: int | None = None) -> bool:
        """Whether a task failed because its workers are gone. If so, the content is sent again.

        `sending` is what `sendings` was when the task was submitted.
        """
        if not isinstance(error, CancelledError | require("distributed").KilledWorker):
            return False
        if sending in (None, self.sendings):
            self._send()
        return True

    def deaths(self, times: int) -> str:
        """Why a task that was lost so often in a row is given up."""
        each = f": a worker may take {self._memory // 2**20:,} MB" * bool(self._memory)
        return (
            f"It ended its worker {times} times in a row. The usual cause is too little "
            f"memory{each}. Use a smaller batch, smaller layers, or workers with more memory."
        )


def _run(task: Callable[..., Any], cargo: Cargo, arguments: tuple[Any, ...]) -> Any:
    CUSTOM.update(cargo.operators)
    limit = require("distributed").get_worker().memory_manager.memory_limit
    machine.process_limit = limit and int(limit * USABLE_SHARE)
    with one_task_at_a_time:
        try:
            return task(cargo.content, *arguments)
        except MemoryError as error:
            raise LimitError(f"The worker ran out of memory. {error}") from None


def worker_context(device: str, precision: str) -> Context:
    """A Context with as many threads as this worker was given."""
    threads = require("distributed").get_worker().state.nthreads
    return Context(device, threads, precision=precision)

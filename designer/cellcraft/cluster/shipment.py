"""What the driver sends to the workers once, and the tasks that use it there.

A task depends on nothing but its arguments, so Dask can run it again anywhere if a worker dies.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from cellcraft.cluster.connection import require
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.operators.custom import CUSTOM
from cellcraft_kernel.runtime.context import Context

RESENDINGS = 3
WORKER_WAIT_SECONDS = 120

one_task_at_a_time = threading.Lock()
"""A task uses all of its worker's threads itself, so tasks take turns."""


class Cargo(NamedTuple):
    content: Any
    operators: dict[str, Any]


class Shipment:
    """`content`, held by every worker, and sent again only if all that held it have died."""

    def __init__(self, client: Any, content: Any) -> None:
        self._client, self._cargo = client, Cargo(content, dict(CUSTOM))
        self.sendings = 0
        self._send()

    def _send(self) -> None:
        self.sendings += 1
        self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        (self._held,) = self._client.scatter([self._cargo], broadcast=True, hash=False)

    def submit(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The future of `task(content, *arguments)`."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Weights, which change.
            return self._client.submit(_run, task, self._held, arguments, pure=False, **options)

    def was_lost(self, error: BaseException, sending: int | None = None) -> bool:
        """Whether a task failed because the content is gone, in which case it is sent again.

        `sending` is what `sendings` was when the task was submitted.
        """
        if not isinstance(error, CancelledError | require("distributed").KilledWorker):
            return False
        if sending not in (None, self.sendings):
            return True
        if self.sendings > RESENDINGS:
            raise CellcraftError(
                "The workers keep dying. Their logs say why: most often, too little memory."
            ) from error
        self._send()
        return True


def _run(task: Callable[..., Any], cargo: Cargo, arguments: tuple[Any, ...]) -> Any:
    CUSTOM.update(cargo.operators)
    with one_task_at_a_time:
        return task(cargo.content, *arguments)


def worker_context(device: str) -> Context:
    """A Context with as many threads as this worker was given."""
    return Context(device=device, threads=require("distributed").get_worker().state.nthreads)

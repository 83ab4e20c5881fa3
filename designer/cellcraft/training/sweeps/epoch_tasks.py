"""The epochs that a sweep has handed to its workers, and who is to blame when a worker dies.

Dask gives a dead worker's task to the next, so one variant that needs too much memory takes other
trials' epochs down with it. Each trial that lost an epoch therefore tries again alone, and only one
that ends its worker then too is failed.
"""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from cellcraft.cluster.connection import count_workers
from cellcraft.cluster.shipment import Shipment
from cellcraft.training.sweeps.trial import Data, Epoch, Trial, train_epoch
from cellcraft_kernel.errors import CellcraftError

MOST_LOSSES = 3
"""How often in a row an epoch may be lost with its worker. After the first time it runs alone."""


class _Task(NamedTuple):
    trial: Trial
    ticket: Any
    losses: int = 0


class EpochTasks:
    def __init__(self, client: Any, data: Data) -> None:
        self._client, self._shipment = client, Shipment(client, data)
        self._waiting: deque[_Task] = deque()
        self._running: dict[Any, tuple[_Task, int]] = {}
        self._news = threading.Event()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    @property
    def workers(self) -> int:
        with self._shipment.reaching():
            return count_workers(self._client)

    def start(self, trial: Trial, ticket: Any) -> None:
        self._waiting.append(_Task(trial, ticket))
        self._submit()

    def _submit(self) -> None:
        while self._waiting:
            together = [self._waiting[0], *(task for task, _ in self._running.values())]
            if len(together) > 1 and any(task.losses for task in together):
                return
            task = self._waiting.popleft()
            future = self._shipment.submit(train_epoch, *task.trial.arguments)
            future.add_done_callback(lambda _: self._news.set())
            self._running[future] = task, self._shipment.sendings

    def finished(self, timeout: float) -> Iterator[tuple[Trial, Any, Epoch | str]]:
        """The epochs that have ended within so many seconds, each with its result or its fault."""
        self._news.wait(timeout)
        self._news.clear()
        for future in [future for future in self._running if future.done()]:
            task, sending = self._running.pop(future)
            if (result := self._result(future, task, sending)) is None:
                self._waiting.appendleft(task._replace(losses=task.losses + 1))
            else:
                yield task.trial, task.ticket, result
        self._submit()

    def _result(self, future: Any, task: _Task, sending: int) -> Epoch | str | None:
        with self._shipment.reaching():
            try:
                epoch: Epoch = future.result()
                return epoch
            except CellcraftError as error:
                return str(error)
            except BaseException as error:
                if not self._shipment.was_lost(error, sending):
                    raise
        return self._shipment.deaths(MOST_LOSSES) if task.losses + 1 == MOST_LOSSES else None

    def cancel(self) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._running))

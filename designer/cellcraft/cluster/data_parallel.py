"""Training steps whose batch is split among workers.

Each worker finds the gradients of its shard. The driver adds them in the shards' order, whichever
worker came back first, and makes the update, so it alone holds the optimizer's state.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cellcraft.cluster.connection import connected, count_workers
from cellcraft.cluster.shipment import Shipment, worker_context
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.devices.plan import StopFlag
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array, constant
from cellcraft_kernel.training.stepper import Stepper


@dataclass
class Job:
    load: Callable[..., Any]
    saved: bytes
    device: str
    columns: Sequence[Array]
    model: Any = field(default=None, repr=False)
    """Loaded by the first task on each worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.load, self.saved, self.device, self.columns)


class Shard(NamedTuple):
    loss: float
    gradients: dict[str, Array]
    statistics: dict[str, Array]
    seconds: float


def _work(job: Job, weights: dict[str, Array], rows: Array, seed: int, step: int) -> Shard:
    started = time.perf_counter()
    model = job.model = job.model or job.load(job.saved, context=worker_context(job.device))
    state = model.state
    named = state.weights()
    for name, values in weights.items():
        named[name].assign(values)
    state.position.seed, state.position.step = seed, step
    loss, gradients = model.stepper.loss_and_gradients([column[rows] for column in job.columns])
    moved = state.held_statistics
    statistics = {name: moved[weight] for name, weight in named.items() if weight in moved}
    return Shard(float(loss), gradients, statistics, time.perf_counter() - started)


class ShardedSteps:
    """Stands in for a Model's own training steps."""

    def __init__(self, model: Any, client: Any, shards: int) -> None:
        self._model, self._client, self._shards = model, client, shards
        self._shipment: Shipment | None = None
        self._statistics: set[str] = set()
        self._is_summed = self._reports_sum = False
        self.seconds = self.waiting_seconds = 0.0
        """The time of all steps, and the part in which neither driver nor worker computed."""

    def __call__(self, columns: Sequence[Array], rows: Array, stop: StopFlag) -> list[Array]:
        if self._shipment is None:
            sample = [column[:1] for column in columns]
            model = self._model
            self._is_summed, self._reports_sum = _is_summed(model.stepper, sample)
            job = Job(type(model).load, model.save(), model.context.device, columns)
            self._shipment = Shipment(self._client, job)
        losses = []
        for batch in rows:
            if stop.is_set():
                break
            losses.append(self._step(self._shipment, batch))
        return [np.array(losses, np.float32)]

    def _step(self, shipment: Shipment, rows: Array) -> float:
        state, started = self._model.state, time.perf_counter()
        parts = [part for part in np.array_split(rows, self._shards) if len(part)]
        named, position = state.weights(), state.position
        weights = {name: named[name].array for name in (*state.learning(), *self._statistics)}
        while True:
            futures = [
                # Each shard has a seed of its own, or all would drop the same elements.
                shipment.submit(_work, weights, part, position.seed ^ index, position.step)
                for index, part in enumerate(parts)
            ]
            try:
                shards: list[Shard] = self._client.gather(futures)
                break
            except BaseException as error:
                if not shipment.was_lost(error):
                    raise
        self.waiting_seconds += time.perf_counter() - started - max(s.seconds for s in shards)

        shares = [len(part) / len(rows) for part in parts]
        factors = [1.0] * len(parts) if self._is_summed else shares
        statistics = _combine([shard.statistics for shard in shards], shares)
        self._statistics = set(statistics)
        state.held_statistics = {named[name]: values for name, values in statistics.items()}
        self._model.apply_gradients(_combine([shard.gradients for shard in shards], factors))
        self.seconds += time.perf_counter() - started
        reported = factors if self._reports_sum else shares
        return sum(shard.loss * factor for shard, factor in zip(shards, reported, strict=True))


def _combine(parts: list[dict[str, Array]], factors: list[float]) -> dict[str, Array]:
    return {
        name: np.asarray(sum(part[name] * f for part, f in zip(parts, factors, strict=True)))
        for name in parts[0]
    }


def _is_summed(stepper: Stepper, sample: list[Array]) -> tuple[bool, bool]:
    """Whether the loss that is differentiated, and the one reported, grow with the batch.

    A mean over a sample and its copy is that sample's loss, and a sum is twice as much.
    """

    def losses(copies: int) -> list[float]:
        batch = [constant(np.concatenate([column] * copies)) for column in sample]
        each, outputs = stepper.evaluate.forward(batch, False)
        assert each is not None
        return [abs(float(each.array.sum())), abs(float(next(iter(outputs.values())).array))]

    differentiated, reported = (
        two > 1.5 * one for one, two in zip(losses(1), losses(2), strict=True)
    )
    return differentiated, reported


@contextmanager
def sharded(
    model: Any, batches: Batches, workers: int | None, client: Any
) -> Iterator[ShardedSteps]:
    """Have the Model's loop train on the workers, for the length of the `with` block."""
    shards = None if workers is None else check_count("workers", workers)
    if not batches.is_in_memory or any(model.loop.node_callbacks):
        raise UnsupportedError(
            "Workers are sent the data once, so it must be a Dataset or a tuple of arrays, with no "
            "load_func, augmentation or kernel callbacks."
        )
    if model.state.virtual.multiplier > 1:
        raise UnsupportedError("Workers already split each batch. Turn virtual batches off.")
    with connected(client, shards or 1) as connection:
        steps = ShardedSteps(model, connection, shards or count_workers(connection) or 1)
        model.stepper.remote = steps
        try:
            yield steps
        finally:
            model.stepper.remote = None

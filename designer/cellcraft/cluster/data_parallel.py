"""Training steps whose batch is split among workers.

Each worker finds the gradients of its shard. The driver adds them in the shards' order, whichever
worker came back first, and makes the update, so it alone holds the optimizer's state.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cellcraft.cluster.connection import connected, count_workers
from cellcraft.cluster.shipment import Shipment, worker_context
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.devices.plan import StopFlag
from cellcraft_kernel.errors import CellcraftError, UnsupportedError
from cellcraft_kernel.graph import Array, constant
from cellcraft_kernel.operators.losses import IGNORED
from cellcraft_kernel.training.stepper import Stepper

MOST_LOSSES = 4
"""How often in a row one step may be lost with its workers."""
Part: TypeAlias = Array | list[Array]
"""A shard's rows of the columns that the workers hold, or else its samples themselves."""


@dataclass
class Job:
    load: Callable[..., Any]
    saved: bytes
    device: str
    precision: str
    columns: Sequence[Array]
    model: Any = field(default=None, repr=False)
    """Loaded by the first task on each worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.load, self.saved, self.device, self.precision, self.columns)


class Shard(NamedTuple):
    loss: float
    gradients: dict[str, Array]
    statistics: dict[str, Array]
    seconds: float


def _work(job: Job, weights: dict[str, Array], part: Part, seed: int, step: int) -> Shard:
    started = time.perf_counter()
    context = worker_context(job.device, job.precision)
    model = job.model = job.model or job.load(job.saved, context=context)
    state = model.state
    named = state.weights()
    for name, values in weights.items():
        named[name].assign(values)
    state.position.seed, state.position.step = seed, step
    batch = part if isinstance(part, list) else [column[part] for column in job.columns]
    loss, gradients = model.stepper.loss_and_gradients(batch)
    moved = state.held_statistics
    statistics = {name: moved[weight] for name, weight in named.items() if weight in moved}
    return Shard(float(loss), gradients, statistics, time.perf_counter() - started)


class ShardedSteps:
    """Stands in for a Model's own training steps.

    Data that is the same in every epoch is sent once. Other data is read and augmented by the
    driver, as it would be without workers, and goes out with each step.
    """

    def __init__(self, model: Any, client: Any, shards: int, is_sent_once: bool) -> None:
        self._model, self._client, self._shards = model, client, shards
        self._is_sent_once = is_sent_once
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
            held = columns if self._is_sent_once else ()
            job = Job(
                type(model).load, model.save(), model.context.device, model.context.precision, held
            )
            self._shipment = Shipment(self._client, job)
        losses = []
        for batch in rows:
            if stop.is_set():
                break
            losses.append(self._step(self._shipment, columns, batch))
        return [np.array(losses, np.float32)]

    def _step(self, shipment: Shipment, columns: Sequence[Array], rows: Array) -> float:
        state, started = self._model.state, time.perf_counter()
        cut = [part for part in np.array_split(rows, self._shards) if len(part)]
        counted = [(part, count) for part in cut if (count := _count(columns[-1][part]))]
        kept, counts = zip(*counted or [(rows, 1)], strict=True)
        parts = [part if self._is_sent_once else [c[part] for c in columns] for part in kept]
        named = state.weights()
        weights = {name: named[name].array for name in (*state.learning(), *self._statistics)}
        shards = self._gathered(shipment, weights, parts)
        self.waiting_seconds += time.perf_counter() - started - max(s.seconds for s in shards)

        shares = [count / sum(counts) for count in counts]
        factors = [1.0] * len(parts) if self._is_summed else shares
        statistics = _combine([shard.statistics for shard in shards], shares)
        self._statistics = set(statistics)
        state.held_statistics = {named[name]: values for name, values in statistics.items()}
        self._model.apply_gradients(_combine([shard.gradients for shard in shards], factors))
        self.seconds += time.perf_counter() - started
        reported = factors if self._reports_sum else shares
        return sum(shard.loss * factor for shard, factor in zip(shards, reported, strict=True))

    def _gathered(
        self, shipment: Shipment, weights: dict[str, Array], parts: list[Part]
    ) -> list[Shard]:
        position = self._model.state.position
        for _ in range(MOST_LOSSES):
            futures = [
                # Each shard has a seed of its own, or all would drop the same elements.
                shipment.submit(_work, weights, part, position.seed ^ index, position.step)
                for index, part in enumerate(parts)
            ]
            with shipment.reaching():
                try:
                    return list(self._client.gather(futures))
                except BaseException as error:
                    if not shipment.was_lost(error):
                        raise
        raise CellcraftError(f"Step {position.step + 1} failed. {shipment.deaths(MOST_LOSSES)}")


def _count(labels: Array) -> int:
    """What a mean loss divides by: the labels, less the ignored ones, such as void pixels."""
    return int((labels != IGNORED).sum()) if labels.dtype.kind == "i" else labels.size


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
    if not batches.gives_rows or any(model.loop.node_callbacks):
        raise UnsupportedError(
            "Workers share out a batch's samples, so the data must be a Dataset or a tuple of "
            "arrays, with no load_func or kernel callbacks."
        )
    if model.state.virtual.multiplier > 1:
        raise UnsupportedError("Workers already split each batch. Turn virtual batches off.")
    with connected(client, shards or 1) as connection:
        steps = ShardedSteps(
            model, connection, shards or count_workers(connection) or 1, batches.is_in_memory
        )
        model.stepper.remote = steps
        try:
            yield steps
        finally:
            model.stepper.remote = None

"""Going back from a NaN to the last good step, and finding where the NaN began."""

import dataclasses
import time

import numpy as np

from cellcraft.inside.diagnoses import OVERFLOW_REMEDY, Diagnosis, first_not_finite
from cellcraft.inside.passes import run_pass
from cellcraft.model import Model
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.training.run_context import Callback, RunContext

COST_SHARE = 0.01
"""Snapshots are spaced so that they take at most this share of the time."""
MOST_BYTES_TWICE = 2**28
"""Of a larger snapshot only one is kept."""


class Snapshot:
    """A model's weights, optimizer state and position. Training on from it gives the same bits."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.position = dataclasses.replace(model.state.position)
        self._updates = model.state.require_updater().updates
        self._pending = model.state.virtual.pending
        self._arrays = {weight: weight.array for weight in model.state.changing_weights()}
        self.size = sum(array.nbytes for array in self._arrays.values())
        self.is_finite = all(np.isfinite(array).all() for array in self._arrays.values())

    def restore(self) -> None:
        for weight, array in self._arrays.items():
            weight.assign(array)
        vars(self._model.state.position).update(vars(self.position))
        self._model.state.require_updater().updates = self._updates
        self._model.state.virtual.pending = self._pending


class _Watch(Callback):
    is_good = True

    def steps_end(self, run: RunContext) -> bool:
        self.is_good = bool(np.isfinite(run.losses).all())
        return self.is_good


class Guard:
    """Keeps two snapshots, since the newer one's weights may be finite and yet too large."""

    def __init__(self, model: Model, data: Dataset) -> None:
        self._model, self._data = model, data
        self._older = self._newer = Snapshot(model)
        self._due = 0.0

    def check(self, now: bool = False) -> bool:
        """Whether the weights are finite, as far as it was time to look."""
        if (started := time.monotonic()) < self._due and not now:
            return True
        snapshot = Snapshot(self._model)
        self._due = started + (time.monotonic() - started) / COST_SHARE
        if snapshot.is_finite and snapshot.position.step > self._newer.position.step:
            self._older = self._newer if snapshot.size <= MOST_BYTES_TWICE else snapshot
            self._newer = snapshot
        return snapshot.is_finite

    def _advance(self, steps: int) -> bool:
        watch = _Watch()
        if steps:
            self._model.loop.train(2**40, Batches(self._data, None, None), [watch], steps)
        return watch.is_good

    def recover(self) -> Diagnosis:
        """Bisect for the first bad step, examine it, and leave the model before it."""
        model, good, bad = self._model, self._older, self._model.state.position.step
        while (gap := bad - good.position.step) > 1:
            good.restore()
            if self._advance(gap // 2) and (snapshot := Snapshot(model)).is_finite:
                good = snapshot
            else:
                bad = good.position.step + gap // 2
        good.restore()
        position, size = good.position, self._data.batch_size
        key = (position.seed, position.epoch)
        rows = self._data.order(key, True)[position.step_in_epoch * size :][:size]
        seen = run_pass(model, self._data.gather(rows, key), training=True, has_labels=True)
        is_data = not all(np.isfinite(array).all() for array in seen.inputs)
        if not is_data and not np.isfinite(seen.loss or 0) and good is not self._older:
            # These weights overflow by themselves, so the last good ones are a step earlier.
            self._older.restore()
            self._advance(position.step - 1 - self._older.position.step)
        steepest = max(
            seen,
            key=lambda node: max(
                (np.abs(g).max(initial=0) for g in node.weight_gradients.values()), default=0
            ),
        )
        is_half = any(weight.dtype == np.float16 for weight in model.state.changing_weights())
        half = "Adam's small numbers do not fit weights of float16: choose Momentum or SGD."
        found = first_not_finite(seen) or Diagnosis(
            "not_finite",
            steepest.address,
            f"The update of {steepest} overflows to infinity.",
            half if is_half else OVERFLOW_REMEDY,
            "float16" if is_half else "rate",
        )
        last = model.state.position.step
        kept = f"Training stopped at step {bad:,}, and kept the weights after step {last:,}."
        return dataclasses.replace(found, message=f"{found.message} {kept}")

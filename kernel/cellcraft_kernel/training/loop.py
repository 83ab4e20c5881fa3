"""Epochs of training and evaluation, about 50 ms of steps to each native call."""

import math
import sys
import threading
import time
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import check_count, converted
from cellcraft_kernel.data.batches import Batches, Chunk
from cellcraft_kernel.data.tasks import TASKS
from cellcraft_kernel.devices.plan import StopFlag
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.runtime.stepwise import NodeCallback, RunStopped, is_false
from cellcraft_kernel.training.evaluator import Evaluator
from cellcraft_kernel.training.interpreter import interrupts_deferred, quick_switching
from cellcraft_kernel.training.metrics import Loss, Metric, as_metrics
from cellcraft_kernel.training.run_context import Callback, RunContext
from cellcraft_kernel.training.state import Position
from cellcraft_kernel.training.stepper import Stepper

CHUNK_SECONDS = 0.05
LONGEST_CHUNK_SECONDS = 0.25
CHUNK_BYTES = 2**24
HOOKS = ("begin", "epoch_begin", "step_begin", "step_end", "steps_end", "epoch_end", "end")


class TrainLoop:
    """Drives a Stepper through epochs. Callbacks get `model` as theirs."""

    def __init__(
        self,
        stepper: Stepper,
        model: object,
        metrics: Any = None,
        run_type: type[RunContext] = RunContext,
    ) -> None:
        self.stepper, self.state, self.run_type = stepper, stepper.state, run_type
        # The model owns its loop. Without a cycle, dropping it frees its plans at once.
        self.model = weakref.ref(model)
        self.metrics: dict[str, Metric] = as_metrics(metrics)
        self.evaluator: Evaluator | None = None
        self.node_callbacks: tuple[NodeCallback | None, NodeCallback | None] = (None, None)
        self.running: set[StopFlag] = set()
        """A flag for each call of `train` or `eval` that is in progress."""
        self._training = threading.Lock()

    def stop(self) -> None:
        """From any thread: end what is running after the step in progress."""
        for flag in list(self.running):
            flag.set()

    def reset(self) -> None:
        with self.state.session.lock:
            self.state.position.epoch = self.state.position.step_in_epoch = 0

    def train(
        self,
        epochs: int,
        batches: Batches,
        callbacks: Sequence[Callback],
        max_steps: int | None = None,
        validation: Batches | None = None,
        validation_epochs: Callable[[int], bool] = lambda _: True,
        epochs_done: int | None = None,
    ) -> None:
        """Train for this many more epochs, of which the first may be one that was cut short."""
        check_count("The number of epochs", epochs, 0)
        self.state.require_updater()
        if not self._training.acquire(blocking=False):
            raise InvalidValueError("The model is already training. Call stop() first.")
        try:
            position = self.state.position
            if epochs_done not in (None, position.epoch):
                position.epoch, position.step_in_epoch = epochs_done or 0, 0
            if position.steps_per_epoch != batches.steps:
                position.steps_per_epoch, position.step_in_epoch = batches.steps, 0
            with (
                quick_switching(),
                _Run(self, "train", batches, callbacks, position, epochs, max_steps) as run,
            ):
                run.context.validates = validation is not None
                while position.epoch < run.context.last_epoch and run.epoch():
                    if validation and validation_epochs(run.context.epoch):
                        results = self._evaluate(validation, callbacks, None, inside=run)
                        if run.stopped:
                            break
                        run.context.results |= results
                    run.call("epoch_end")
        finally:
            self.stepper.forget_features()
            self._training.release()

    def eval(
        self, batches: Batches, callbacks: Sequence[Callback], max_steps: int | None = None
    ) -> dict[str, Any]:
        """Each metric's value. Without metrics: the loss, and the accuracy where there is one."""
        if not (self.metrics or self.state.has_loss):
            raise InvalidValueError("The model has nothing to measure. Give it a loss or metrics.")
        results = self._evaluate(batches, callbacks, max_steps)
        if "eval_loss" in results and not self.metrics:
            return {"loss": results.pop("eval_loss"), **results}
        return {name: results[name] for name in self.metrics or results if name in results}

    def _evaluate(
        self,
        batches: Batches,
        callbacks: Sequence[Callback],
        max_steps: int | None,
        inside: "_Run | None" = None,
    ) -> dict[str, Any]:
        for metric in self.metrics.values():
            metric.clear()
        position = Position(self.state.position.seed)
        with _Run(self, "eval", batches, callbacks, position, 1, max_steps, inside) as run:
            run.epoch()
            if position.step:
                run.context.results |= {name: m.eval() for name, m in self.metrics.items()}
                run.call("epoch_end")
        results = run.context.results
        if inside and "loss" in results:
            del results["loss"]  # That name is taken by the training loss.
        return results


class _Run:
    """One call of `train` or `eval`."""

    def __init__(
        self,
        loop: TrainLoop,
        mode: str,
        batches: Batches,
        callbacks: Sequence[Callback],
        position: Position,
        epochs: int,
        max_steps: int | None,
        inside: "_Run | None" = None,
    ) -> None:
        self.loop, self.batches, self.position = loop, batches, position
        self.training = mode == "train"
        self.evaluator = None if self.training else loop.evaluator
        self.stepper = (
            self.evaluator.following(loop.state.session) if self.evaluator else loop.stepper
        )
        self.steps_left = 2**62 if max_steps is None else check_count("max_steps", max_steps)
        total = max_steps
        if batches.steps is not None:
            total = min(max(epochs * batches.steps - position.step_in_epoch, 0), self.steps_left)
        self.context = loop.run_type(
            loop.model(), mode, batches.steps, total, position.epoch + epochs
        )
        self.context.epoch, self.context.step = position.epoch, position.step
        self.flag: StopFlag = inside.flag if inside else StopFlag()
        self.is_nested = inside is not None
        self.hooks = {name: _hooks(callbacks, mode, name, self.is_nested) for name in HOOKS}
        self.periods = [c.every for c in callbacks if c.every and self.training]
        self.chunk_steps, self.diverged = 1, False
        self.sums: Counter[str] = Counter()

    def __enter__(self) -> "_Run":
        with ExitStack() as on_error:
            on_error.push(self)
            self.loop.running.add(self.flag)
            self.call("begin")
            on_error.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_nested:
            self.loop.running.discard(self.flag)
        with ExitStack() as endings:
            for hook in reversed(self.hooks["end"]):
                endings.callback(hook, self.context)

    @property
    def stopped(self) -> bool:
        return self.flag.is_set() or self.context.stop_requested

    def call(self, name: str) -> None:
        for hook in self.hooks[name]:
            if is_false(hook(self.context)):
                self.context.request_stop()

    def epoch(self) -> bool:
        """Run the rest of the epoch, and return whether its end was reached."""
        context, position = self.context, self.position
        if self.stopped or not self.steps_left:
            return False
        context.epoch, context.step_in_epoch = position.epoch + 1, position.step_in_epoch
        context.results = {}
        self.sums.clear()
        self.call("epoch_begin")
        self.batches.start((position.seed, position.epoch), self.training, position.step_in_epoch)
        while position.epoch < context.epoch:
            if self.stopped or not self.steps_left:
                return False
            started = time.perf_counter()
            watched = any(self.loop.node_callbacks)
            if chunk := self.batches.take(position.step_in_epoch, self._chunk_length(), watched):
                self._advance(chunk, started)
            elif position.step_in_epoch:
                position.epoch, position.step_in_epoch = position.epoch + 1, 0
            else:
                raise InvalidValueError(
                    f"The data has no batches for epoch {context.epoch}. It may be empty, smaller "
                    "than one batch with drop_remainder, or a generator, which lasts one epoch."
                )
        return True

    def _chunk_length(self) -> int:
        if self.hooks["step_begin"] or self.hooks["step_end"]:
            return 1
        until = [period - self.position.step % period for period in self.periods]
        return min(self.chunk_steps, self.steps_left, *until)

    def _advance(self, chunk: Chunk, started: float) -> None:
        stepper, position, (columns, rows) = self.stepper, self.position, chunk
        self.call("step_begin")
        if self.stopped:
            return
        # Compiling comes first, since an interrupt may break that off at once.
        if rows is None:
            compiled = stepper.prepare(self.training, columns)
        elif casts := (compiled := stepper.prepare_rows(self.training, columns, rows)).casts:
            columns = [converted(c, d, "The data") for c, d in zip(columns, casts, strict=True)]
            if chunk.columns is self.batches.data.columns:
                self.batches.data.columns = columns
            compiled = stepper.prepare_rows(self.training, columns, rows)
        if not any(self.loop.node_callbacks):
            _ = compiled.plan
        with stepper.session.lock, interrupts_deferred(self.flag):
            entered = time.perf_counter()
            try:
                if rows is None:
                    results = stepper.run_batch(self.training, columns, *self.loop.node_callbacks)
                    outputs = [result[None] for result in results]
                else:
                    recurs = self._recurs(rows)
                    outputs = stepper.run_rows(self.training, columns, rows, self.flag, recurs)
            except RunStopped:
                self.flag.set()
                return
            native, done = time.perf_counter() - entered, len(outputs[0])
            position.step += 0 if self.training else done
            position.step_in_epoch += done
            self.context.step, self.context.step_in_epoch = position.step, position.step_in_epoch
            if position.step_in_epoch == self.batches.steps:
                position.epoch, position.step_in_epoch = position.epoch + 1, 0
        if done:
            self.steps_left -= done
            labels = np.atleast_1d(columns[-1])
            if self.training and labels.dtype.kind == "f":
                labels = np.empty((len(labels), 0))  # They give no accuracy: spare the copy.
            self._report(outputs, labels[None] if rows is None else labels[rows[:done]])
            # While another thread is busy, each return to Python waits for the GIL. Longer calls
            # then keep that wait a small share.
            overhead = time.perf_counter() - started - native
            seconds = min(max(CHUNK_SECONDS, 10 * overhead), LONGEST_CHUNK_SECONDS)
            size = sum(output.nbytes for output in outputs) or 1
            self.chunk_steps = max(1, int(done * min(seconds / (native or 1), CHUNK_BYTES / size)))

    def _recurs(self, rows: Array) -> bool:
        """Whether these are full batches of samples that each epoch will see again, unchanged."""
        in_training = self.training or (self.is_nested and not self.evaluator)
        batches = self.batches
        return in_training and batches.is_in_memory and rows.shape[1] == batches.data.batch_size

    def _report(self, outputs: list[Array], labels: Array) -> None:
        """Pass the figures of a chunk, each stacked over its steps, to metrics and callbacks."""
        if self.evaluator and not self.evaluator.indexes:
            for metric in self.loop.metrics.values():
                self.evaluator.feed(metric, outputs)
        elif self.evaluator:
            losses, predictions, labels = self.evaluator.chosen(outputs)
            self._measure(losses, [predictions], labels)
        elif self.stepper.state.has_loss:
            self._measure(outputs[0], outputs[1:], labels)
        else:
            self._measure(np.empty(0), outputs, labels)
        self.call("step_end")
        self.call("steps_end")
        self.context.predictions = self.context.labels = None
        if self.training and not (
            self.diverged or self.stopped or math.isfinite(self.sums["loss"])
        ):
            self.diverged = True
            warnings.warn(
                f"By step {self.context.step} the loss is no longer a finite number. Lower the "
                "learning rate, or look for NaN in the data.",
                RuntimeWarning,
                stacklevel=2,
            )

    def _measure(self, losses: Array, predictions: list[Array], labels: Array) -> None:
        context, sums = self.context, self.sums
        samples = labels.shape[1] if labels.ndim > 1 else 1
        context.losses = losses
        by_class = self._classes_first(predictions[0], labels) if predictions else np.empty(0)
        context.accuracies = _accuracies(by_class, labels)
        if predictions and not self.training:
            context.predictions, context.labels = predictions[0], labels
        names = ("loss", "train_accuracy") if self.training else ("eval_loss", "accuracy")
        for name, figures in zip(names, (losses, context.accuracies), strict=True):
            if figures is not None and len(figures):
                sums[name] += sum(figures.tolist()) * samples
                sums[f"{name} samples"] += len(figures) * samples
                context.results[name] = sums[name] / sums[f"{name} samples"]
        for metric in () if self.training else self.loop.metrics.values():
            if not (len(losses) if isinstance(metric, Loss) else predictions):
                raise InvalidValueError(
                    f"{type(metric).__name__} has nothing to measure: a model needs a loss_fn for "
                    "the loss, and an output other than the loss for the other metrics."
                )
            for step in range(len(labels)):
                if isinstance(metric, Loss):
                    metric.update(losses[step], samples)
                else:
                    given = by_class if metric.takes_class_scores else predictions[0]
                    metric.update(given[step], labels[step])

    def _classes_first(self, outputs: Array, labels: Array) -> Array:
        """The outputs of several steps, with any scores for classes where N×C×… has them."""
        state = self.stepper.state
        axis = state.loss.class_axis if state.loss else None
        if axis is None and outputs.shape[:-1] == labels.shape and labels.dtype.kind in "iu":
            # A loss of the user's own, or from an older file, does not say where it takes them.
            is_unclear = outputs.shape[:2] + outputs.shape[3:] == labels.shape
            task = TASKS.get(state.session.inputs.encoding.task)
            axis = -1 if not is_unclear else task.class_axis if task else 1
        if axis is None or outputs.ndim <= 3:
            return outputs
        return np.moveaxis(outputs, axis + (axis >= 0), 2)


def as_callbacks(callbacks: Any) -> list[Callback]:
    several = isinstance(callbacks, list | tuple)
    given = list(callbacks) if several else [] if callbacks is None else [callbacks]
    for callback in given:
        if not isinstance(callback, Callback):
            raise InvalidTypeError(f"A callback must be a Callback, not {callback!r:.60}.")
    return given


def _hooks(
    callbacks: Sequence[Callback], mode: str, name: str, only_specific: bool
) -> list[Callable[[RunContext], Any]]:
    hooks = []
    for callback in callbacks:
        general = getattr(callback, name)
        # Python's attribute cache would keep each new copy of the name.
        if specific := getattr(callback, sys.intern(f"on_{mode}_{name}"), None):
            hooks.append(specific)
        elif not only_specific and getattr(general, "__func__", None) is not getattr(
            Callback, name
        ):
            hooks.append(general)
    return hooks


def _accuracies(scores: Array, labels: Array) -> Array | None:
    """Each step's accuracy, if the scores are steps×N×C×… and the labels classes of steps×N×…."""
    fits = scores.ndim > 2 and scores.shape[:2] + scores.shape[3:] == labels.shape
    if not fits or labels.dtype.kind not in "iu" or scores.shape[2] < 2 or not labels.size:
        return None
    right, counted = (
        each.reshape(len(labels), -1).sum(1) for each in (scores.argmax(2) == labels, labels >= 0)
    )
    return np.asarray(right / np.maximum(counted, 1))

"""The built-in callbacks. All but LearningRateScheduler leave steps to run many at a time."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import check_count, check_functions, check_number, look_up
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.files import as_path
from cellcraft_kernel.graph import Array
from cellcraft_kernel.training.chart import LossChart
from cellcraft_kernel.training.loop import HOOKS
from cellcraft_kernel.training.run_context import Callback, RunContext


class Progress(Callback):
    """A progress bar, with the epoch's figures so far."""

    _bar: Any = None

    def begin(self, run: RunContext) -> None:
        from tqdm.auto import tqdm

        self._bar, self._step = tqdm(total=run.total_steps, unit="step"), run.step

    def steps_end(self, run: RunContext) -> None:
        self._bar.set_description(f"Epoch {run.epoch}/{run.last_epoch}", refresh=False)
        self._bar.set_postfix_str(_describe(run.results), refresh=False)
        self._bar.update(run.step - self._step)
        self._step = run.step

    epoch_end = steps_end

    def end(self, run: RunContext) -> None:
        if self._bar is not None:
            self._bar.close()


class LossMonitor(Callback):
    """Prints the loss at every `per_print_times` steps, and the results of evaluation."""

    def __init__(self, per_print_times: int = 1) -> None:
        self.per_print_times = check_count("per_print_times", per_print_times, 0)

    def on_train_steps_end(self, run: RunContext) -> None:
        for back, loss in enumerate(run.losses.tolist(), 1 - len(run.losses)):
            if self.per_print_times and (run.step + back) % self.per_print_times == 0:
                print(f"epoch: {run.epoch} step: {run.step_in_epoch + back}, loss is {loss}")

    def on_train_epoch_end(self, run: RunContext) -> None:
        if "eval_loss" in run.results:
            print(f"Eval result: epoch {run.epoch}, {_describe(run.results)}")


class TimeMonitor(Callback):
    """Prints how long each epoch took."""

    def __init__(self, data_size: int | None = None) -> None:
        self.data_size = data_size and check_count("data_size", data_size)

    def epoch_begin(self, run: RunContext) -> None:
        self._started, self._step = time.perf_counter(), run.step

    def epoch_end(self, run: RunContext) -> None:
        elapsed = 1000 * (time.perf_counter() - self._started)
        each = elapsed / (self.data_size or run.step - self._step or 1)
        print(f"{run.mode.title()} epoch time: {elapsed:.3f} ms, per step time: {each:.3f} ms")


class History(Callback):
    """Keeps `losses` by step and `history` by epoch. In a notebook it shows as its plot."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}
        self._losses: list[float] = []
        self._eval_losses: list[tuple[int, float]] = []

    @property
    def losses(self) -> Array:
        return np.array(self._losses)

    def steps_end(self, run: RunContext) -> None:
        self._losses += run.losses.tolist()

    def epoch_end(self, run: RunContext) -> None:
        self.epoch["epoch"].append(run.epoch)
        for name, value in run.results.items():
            self.history.setdefault(name, []).append(value)
        if "eval_loss" in run.results:
            self._eval_losses.append((len(self._losses), run.results["eval_loss"]))

    def plot(self) -> LossChart:
        return LossChart(self.losses, list(self._eval_losses))

    def _repr_svg_(self) -> str:
        return self.plot().svg()

    def __repr__(self) -> str:
        last = _describe({name: values[-1] for name, values in self.history.items()})
        return f"<History of {len(self._losses):,} steps{last and ': '}{last}>"


class Checkpoint(Callback):
    """Saves the model with its training state: after each epoch, or `every` so many steps.

    `{epoch}` and `{step}` in the path are filled in. Without them, each save replaces the last.
    """

    def __init__(
        self, path: str | os.PathLike[str], every: int | None = None, key: bytes | None = None
    ) -> None:
        self.path, self._key = str(as_path(path)), key
        self.every = None if every is None else check_count("every", every)

    def on_train_steps_end(self, run: RunContext) -> None:
        if self.every and run.step % self.every == 0:
            self._save(run)

    def on_train_epoch_end(self, run: RunContext) -> None:
        if not self.every:
            self._save(run)

    def _save(self, run: RunContext) -> None:
        path = self.path.replace("{epoch}", str(run.epoch)).replace("{step}", str(run.step))
        run.model.save(path, training=True, key=self._key)


class Watcher(Callback):
    """Follows one of each epoch's results, and counts the epochs since it was at its best."""

    def __init__(self, monitor: str, min_delta: float, patience: int, verbose: bool, mode: str):
        if not isinstance(monitor, str):
            raise InvalidTypeError(f'monitor is a name such as "eval_loss", not {monitor!r:.60}.')
        falls = any(word in monitor.lower() for word in ("loss", "mae", "mse"))
        self._sign = look_up({"min": 1, "max": -1, "auto": 1 if falls else -1}, mode, "mode")
        self.monitor, self.verbose = monitor, verbose
        self.min_delta = abs(check_number("min_delta", min_delta, -math.inf))
        self.patience = check_count("patience", patience, 0)

    def on_train_begin(self, run: RunContext) -> None:
        self.best, self.wait = self._sign * math.inf, 0

    def _improved(self, run: RunContext) -> bool | None:
        """Whether the watched figure improved. None for an epoch that was skipped in evaluation."""
        if self.monitor not in run.results and run.validates and "eval_loss" not in run.results:
            return None
        if self.monitor not in run.results:
            raise InvalidValueError(
                f"{type(self).__name__} watches {self.monitor!r}, but an epoch gives "
                f"{', '.join(run.results)}. Model.fit with a valid_dataset adds eval_loss and the "
                "model's metrics."
            )
        value = float(np.mean(run.results[self.monitor]))
        improved = self._sign * (value - self.best) < -self.min_delta
        self.best, self.wait = (value, 0) if improved else (self.best, self.wait + 1)
        return improved


class EarlyStopping(Watcher):
    """Stops at the end of an epoch once `monitor` has not improved for `patience` epochs."""

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.baseline = None if baseline is None else check_number("baseline", baseline, -math.inf)
        self.restore_best_weights = restore_best_weights

    def on_train_begin(self, run: RunContext) -> None:
        super().on_train_begin(run)
        self.best = self.best if self.baseline is None else self.baseline
        self.stopped_epoch = 0
        self._best_weights: dict[str, Array] = {}

    def on_train_epoch_end(self, run: RunContext) -> None:
        improved = self._improved(run)
        if improved and self.restore_best_weights:
            self._best_weights = run.model.get_feature_maps()
        if improved is False and self.wait >= self.patience:
            self.stopped_epoch = run.epoch
            run.model.update_feature_maps(self._best_weights)
            run.request_stop()
            if self.verbose:
                print(f"Epoch {run.epoch}: early stopping")


class KeepBest(Callback):
    """Ends training with the weights that had the lowest loss on `data`.

    They are tested after each epoch, `every` so many steps, and at the end.
    """

    def __init__(self, data: Any, every: int | None = None) -> None:
        self.data, self.every = data, every and check_count("every", every)

    def on_train_begin(self, run: RunContext) -> None:
        self.best, self._tested = math.inf, run.step
        self._best_weights: dict[str, Array] = {}

    def _test(self, run: RunContext) -> None:
        if run.step != self._tested:
            self._tested = run.step
            run.model.eval(self.data, LambdaCallback(on_eval_epoch_end=self._compare))

    def _compare(self, test: RunContext) -> None:
        if (loss := test.results["eval_loss"]) < self.best:
            self.best, self._best_weights = loss, test.model.get_feature_maps()

    def on_train_steps_end(self, run: RunContext) -> None:
        if self.every and run.step % self.every == 0:
            self._test(run)

    def on_train_epoch_end(self, run: RunContext) -> None:
        self._test(run)

    def on_train_end(self, run: RunContext) -> None:
        self._test(run)
        run.model.update_feature_maps(self._best_weights)


class ReduceLROnPlateau(Watcher):
    """Multiplies the rate by `factor` once `monitor` has not improved for `patience` epochs."""

    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.factor = check_number("factor", factor, below=1)
        self.cooldown = check_count("cooldown", cooldown, 0)
        self.min_lr = check_number("min_lr", min_lr)
        self._resting_until = 0

    def on_train_epoch_end(self, run: RunContext) -> None:
        improved, rate = self._improved(run), run.model.get_learning_rate()
        if run.epoch <= self._resting_until:
            self.wait = 0
        elif improved is False and self.wait >= self.patience and rate > self.min_lr:
            run.model.set_learning_rate(max(rate * self.factor, self.min_lr))
            self.wait, self._resting_until = 0, run.epoch + self.cooldown
            if self.verbose:
                print(f"Epoch {run.epoch}: the rate is now {run.model.get_learning_rate():g}")


class LearningRateScheduler(Callback):
    """After each step, sets the rate to `function(rate, steps made)`.

    That makes steps run one by one. `per_epoch` calls `function(rate, epochs made)` after each
    epoch instead, and a schedule given to the optimizer costs nothing either.
    """

    def __init__(
        self, learning_rate_function: Callable[[float, int], float], per_epoch: bool = False
    ) -> None:
        if not callable(learning_rate_function):
            raise InvalidTypeError(f"Expected a function, not {learning_rate_function!r:.60}.")

        def adjust(run: RunContext) -> None:
            rate = run.model.get_learning_rate()
            new = float(learning_rate_function(rate, run.epoch if per_epoch else run.step))
            if new != rate:
                run.model.set_learning_rate(new)

        setattr(self, "on_train_epoch_end" if per_epoch else "on_train_step_end", adjust)


class LambdaCallback(Callback):
    """Hooks given as functions: `LambdaCallback(on_train_epoch_end=print)`."""

    def __init__(self, **hooks: Callable[[RunContext], Any] | None) -> None:
        check_functions(**hooks)
        known = dict.fromkeys(f"on_{mode}_{name}" for mode in ("train", "eval") for name in HOOKS)
        for name, function in hooks.items():
            look_up(known, name, "hook")
            setattr(self, name, function)


def _describe(results: dict[str, Any]) -> str:
    return ", ".join(f"{name} {v:.4g}" for name, v in results.items() if isinstance(v, float))

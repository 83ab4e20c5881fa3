"""What callbacks are, and what they are told."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellcraft_kernel.graph import Array


@dataclass
class RunContext:
    model: Any
    mode: str
    """"train" or "eval"."""
    steps_per_epoch: int | None
    total_steps: int | None
    """How many steps this call will make, where that is known."""
    last_epoch: int
    epoch: int = 0
    """The epoch in progress, from 1. It counts on from one call of `train` to the next."""
    step: int = 0
    """How many steps have been made: in the model's life when training, else in this call."""
    step_in_epoch: int = 0
    losses: Array = field(default_factory=lambda: np.empty(0))
    """The loss of each step since the last call of `steps_end`."""
    accuracies: Array | None = None
    """Likewise the share of each batch that was right, where labels are classes."""
    results: dict[str, Any] = field(default_factory=dict)
    """This epoch so far: "loss" and "train_accuracy". After evaluation, "eval_loss" and metrics."""
    validates: bool = False
    """Whether the run evaluates the model at the end of epochs."""
    stop_requested: bool = False
    predictions: Array | None = field(default=None, init=False)
    """Each step's first output, during `steps_end` of an evaluation."""
    labels: Array | None = field(default=None, init=False)
    """The labels that go with `predictions`."""

    @property
    def loss(self) -> float | None:
        return float(self.losses[-1]) if len(self.losses) else None

    def request_stop(self) -> None:
        """End the run before its next step."""
        self.stop_requested = True


class Callback:
    """Override the hooks that you need. One that returns False stops the run.

    Steps run in native code, many at a time, and `steps_end` gets their figures afterwards.
    Overriding `step_begin` or `step_end` makes them run one by one, which is slower. A method such
    as `on_train_epoch_end` or `on_eval_end` takes a hook's place in that mode.
    """

    every: int | None = None
    """Makes sure that `steps_end` is called at each multiple of this many steps."""

    def begin(self, run: RunContext) -> bool | None:
        return None

    def epoch_begin(self, run: RunContext) -> bool | None:
        return None

    def step_begin(self, run: RunContext) -> bool | None:
        return None

    def step_end(self, run: RunContext) -> bool | None:
        return None

    def steps_end(self, run: RunContext) -> bool | None:
        return None

    def epoch_end(self, run: RunContext) -> bool | None:
        return None

    def end(self, run: RunContext) -> bool | None:
        """Called however the run ends, even by an error or an interrupt."""
        return None

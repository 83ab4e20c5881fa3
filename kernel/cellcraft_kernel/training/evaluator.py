"""A network of its own for evaluation, whose outputs go to the metrics."""

import inspect
from collections.abc import Sequence
from typing import Any

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, Value
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.training.metrics import Metric
from cellcraft_kernel.training.recipes import Evaluate
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.stepper import Stepper


class Evaluator:
    """Evaluates with a network of its own.

    Its network takes a whole batch. `indexes` are the places of loss, predictions and labels.

    Without them, each metric gets all outputs.
    """

    def __init__(self, network: Network, indexes: Any) -> None:
        if indexes is not None and not (isinstance(indexes, list | tuple) and len(indexes) == 3):
            raise InvalidValueError(
                "eval_indexes lists where the loss, the predictions and the labels are among "
                f"eval_network's outputs, as in [0, 1, 2], not {indexes!r:.60}."
            )
        self.indexes = [check_count("Each of eval_indexes", index, 0) for index in indexes or ()]
        state = TrainingState(Session(network))
        self._stepper = Stepper(state, _AllOutputs(state, self.indexes))

    def following(self, trained: Session) -> Stepper:
        """Its stepper: on the trained session's device, and never amid one of that one's steps."""
        session = self._stepper.session
        session.lock = trained.lock
        if session.context != trained.context:
            session.context = trained.context
        return self._stepper

    def chosen(self, outputs: list[Array]) -> tuple[Array, Array, Array]:
        """Mean losses, predictions and labels, from outputs that are stacked over steps."""
        losses, predictions, labels = (outputs[index] for index in self.indexes)
        return losses.reshape(len(losses), -1).mean(1), predictions, labels

    def feed(self, metric: Metric, outputs: list[Array]) -> None:
        """Give a metric all the outputs of each step."""
        try:
            inspect.signature(metric.update).bind(*outputs)
        except TypeError:
            raise InvalidValueError(
                f"{type(metric).__name__} cannot take eval_network's {len(outputs)} output(s). "
                "Choose the loss, the predictions and the labels with eval_indexes."
            ) from None
        for step in zip(*outputs, strict=True):
            metric.update(*step)


class _AllOutputs(Evaluate):
    """Gives the network the whole batch, and has no loss of its own."""

    def __init__(self, state: TrainingState, indexes: list[int]) -> None:
        super().__init__(state)
        self.indexes = indexes

    def count_inputs(self, arrays: int) -> int:
        return arrays

    def forward(self, batch: Sequence[Value], training: bool) -> tuple[None, dict[str, Value]]:
        outputs = self.state.session.network.apply(batch, False)
        if max(self.indexes, default=0) >= len(outputs):
            raise InvalidValueError(
                f"eval_indexes is {self.indexes}, but eval_network has {len(outputs)} output(s)."
            )
        return None, outputs

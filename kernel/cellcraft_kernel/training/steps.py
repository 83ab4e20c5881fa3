"""Training: one graph holds the forward pass, the loss, the backward pass and the update."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.devices.plan import Feed, StopFlag
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import (
    Array,
    Graph,
    TensorDesc,
    Value,
    Weight,
    assign,
    current_builder,
    next_key,
)
from cellcraft_kernel.operators.broadcasting import full_like
from cellcraft_kernel.operators.dropout import stream_key
from cellcraft_kernel.operators.normalization import BatchNormTraining
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.runtime.compiled_steps import CompiledStep
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.session import PREDICT, Session
from cellcraft_kernel.runtime.stepwise import NodeCallback, Step
from cellcraft_kernel.training.updater import Updater, filled

# The other kinds of program. Each gives the loss, if there is one, and then the predictions;
# GRADIENTS gives gradients in place of those.
EVALUATE, TRAIN, ACCUMULATE, GRADIENTS = "evaluate", "train", "accumulate", "gradients"
LOSS = ""
"""The loss's name among a program's outputs, which no output of a network has."""


@dataclass
class Position:
    """Where a run stands. With the weights, it decides every later mask and shuffle."""

    seed: int = field(default_factory=lambda: stream_key(*next_key(), 0) >> 1)
    step: int = 0
    epoch: int = 0
    """How many epochs are complete."""
    step_in_epoch: int = 0
    steps_per_epoch: int | None = None


@dataclass
class VirtualBatch:
    multiplier: int = 1
    rate: float | None = None
    momentum: float | None = None
    pending: int = 0
    """How many batches' gradients are in `sums`."""
    sums: dict[Weight, Weight] = field(default_factory=dict)


class TrainingSteps(Session):
    """A batch is the network's inputs and then, if there is a `loss`, the labels.

    Without one, the network takes the whole batch, and one of its outputs is the loss.
    """

    def __init__(
        self,
        network: Network,
        loss: Network | None = None,
        updater: Updater | None = None,
        context: Context | None = None,
    ) -> None:
        super().__init__(network, context)
        self._loss, self._updater = loss, updater
        self._training = updater is not None
        self._position = Position()
        self._virtual = VirtualBatch()
        self._loss_name: str | None = None
        self._last_batch: list[TensorDesc] = []
        self._held_statistics: dict[Weight, Array] = {}
        self._remote_steps: Callable[[Sequence[Array], Array, StopFlag], list[Array]] | None = None
        """What makes the loop's training steps, while other processes do."""

    # Steps

    def train_step(
        self, *batch: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> float:
        """Learn from one batch, and return the loss from before the update."""
        return float(self._run_batch(True, batch or self._bound_step(), before, after)[0])

    def run_step(
        self, *batch: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> float:
        """`train_step` in train mode. In eval mode it returns the loss and changes nothing."""
        self._require_loss()
        return float(self._run_batch(self._training, batch or self._bound_step(), before, after)[0])

    def unsupported_on_gpu(self, *batch: Any) -> list[str]:
        """A sentence for each node that the GPU has no kernel for. It needs no card.

        With an optimizer it checks a training step on the batch, and otherwise `predict`.
        """
        from cellcraft_kernel.devices.cuda.lowering.graph import unsupported

        with self._lock:
            source = self._prepare(TRAIN if self._updater else PREDICT, batch)[0].source
        if isinstance(source, Graph):
            return unsupported(source)
        return [f"The GPU needs a network that can be traced: {self.eager_reason}"]

    def get_predictions(self) -> list[Array]:
        """The network's outputs in the last step or `predict`, without the loss."""
        if self._last is None:
            raise InvalidValueError("There are no predictions yet. Run a step first.")
        return [array for name, array in self._last_outputs().items() if name != LOSS]

    def _run_batch(
        self,
        training: bool,
        batch: Sequence[Any],
        before: NodeCallback | None = None,
        after: NodeCallback | None = None,
    ) -> list[Array]:
        with self._lock:
            kind, position = self._next_kind(training), self._position
            program, arrays = self._prepare(kind, batch)
            plan = program.watched(before, after) if before or after else program.plan
            if kind == TRAIN:
                arrays += self._require_updater().figure_arrays(self._virtual.rate)
            witness = next(iter(plan.graph.updates), None)
            version = witness and witness.version
            try:
                outputs = plan.run(arrays, position.seed, position.step)
            except KeyboardInterrupt:
                if witness and witness.version != version and not (before or after):
                    # Python only sees the signal once native code has finished the step.
                    self._count_steps(kind, 1)
                raise
            self._count_steps(kind, 1)
            self._last = program, outputs
            return outputs

    def _run_rows(
        self, training: bool, columns: Sequence[Array], rows: Array, stop: StopFlag
    ) -> list[Array]:
        """Up to a step for each row of sample numbers. Each output is stacked over the steps."""
        with self._lock:
            if training and self._remote_steps:
                return self._remote_steps(columns, rows, stop)
            kind, position = self._next_kind(training), self._position
            program = self._prepare_rows(training, columns, rows)
            if not isinstance(program.source, Graph) or (training and self._virtual.multiplier > 1):
                outputs = self._run_batch(training, [column[rows[0]] for column in columns])
                return [output[None] for output in outputs]
            feeds = [Feed(column, rows) for column in columns]
            if training:
                updater = self._require_updater()
                updates = range(updater.updates, updater.updates + len(rows))
                figures = np.array([updater.figures(update) for update in updates], np.float32)
                feeds += [Feed(figure.copy(), np.arange(len(rows))) for figure in figures.T]
            outputs = program.plan.run_steps(feeds, position.seed, position.step, stop)
            if done := len(outputs[0]):
                self._count_steps(kind, done)
                self._last = program, [output[-1, ...].copy() for output in outputs]
            return outputs

    def _prepare_rows(self, training: bool, columns: Sequence[Array], rows: Array) -> CompiledStep:
        return self._prepare(self._next_kind(training), [c[: rows.shape[1]] for c in columns])[0]

    def _next_kind(self, training: bool) -> str:
        if not training:
            return EVALUATE
        return ACCUMULATE if self._virtual.pending + 1 < self._virtual.multiplier else TRAIN

    def _count_steps(self, kind: str, steps: int) -> None:
        if kind == TRAIN:
            self._require_updater().updates += steps
            self._virtual.pending = 0
        elif kind == ACCUMULATE:
            self._virtual.pending += steps
        if kind != EVALUATE:
            self._position.step += steps

    # What a step is made of

    def _revision(self) -> Hashable:
        return self._network.revision(), self._loss and self._loss.revision()

    @property
    def _has_loss(self) -> bool:
        return bool(self._loss or self._updater or self._loss_name)

    def _count_inputs(self, kind: str, arrays: int) -> int:
        if kind not in (PREDICT, EVALUATE):
            self._require_updater()
        if kind == PREDICT or (self._has_loss and not self._loss):
            return arrays
        if arrays < 2:
            raise InvalidValueError(
                f"A batch needs the network's inputs and then labels, but got {arrays} array(s)."
            )
        return arrays - 1

    def _record(self, kind: str, arrays: list[Array]) -> CompiledStep:
        if kind != PREDICT and not all(array.size for array in arrays):
            raise InvalidValueError("The batch is empty.")
        program = super()._record(kind, arrays)
        if program.labels:
            self._last_batch = [*program.inputs.values(), program.labels]
        return program

    def _step(self, kind: str, arrays: int) -> tuple[Step, list[TensorDesc]]:
        if kind == PREDICT:
            return super()._step(kind, arrays)
        if kind == EVALUATE:
            return lambda batch: self._forward(batch, False)[1], []
        updater, virtual = self._require_updater(), self._virtual
        weights = list(self._learning().values())
        for weight in weights if virtual.multiplier > 1 else ():
            virtual.sums.setdefault(weight, filled(weight, 0))

        def step(inputs: Sequence[Value]) -> dict[str, Value]:
            losses, outputs = self._forward(inputs[:arrays], True)
            builder = current_builder()
            assert builder is not None and losses is not None
            # As in MindSpore, a loss that was not reduced is summed for its gradient.
            slopes = gradients(builder.graph.nodes, {losses: full_like(losses, 1)}, weights)
            if kind == GRADIENTS:
                return {LOSS: outputs[LOSS], **{str(i): slope for i, slope in enumerate(slopes)}}
            found = dict(zip(weights, slopes, strict=True))
            for weight in weights if virtual.multiplier > 1 else ():
                total = virtual.sums[weight] + found[weight]
                if kind == TRAIN:
                    found[weight] = total / virtual.multiplier
                assign(virtual.sums[weight], full_like(total, 0) if kind == TRAIN else total)
            if kind == TRAIN:
                updater.apply(found, inputs[arrays:])
            return outputs

        return step, [TensorDesc(())] * len(updater.figures(0)) if kind == TRAIN else []

    def _forward(
        self, batch: Sequence[Value], training: bool
    ) -> tuple[Value | None, dict[str, Value]]:
        """The loss as it came, and the outputs of a step: its mean, then the predictions."""
        if not self._has_loss:
            return None, self._network.apply(batch[:-1], training)
        if self._loss:
            outputs = self._network.apply(batch[:-1], training)
            losses, *_ = self._loss.apply([*outputs.values(), batch[-1]], training).values()
        else:
            outputs = self._network.apply(batch, training)
            name = next(iter(outputs)) if self._loss_name is None else self._loss_name
            losses = look_up(outputs, name, "output")
            del outputs[name]
        if losses.dtype.kind != "f":
            raise InvalidTypeError(f"A loss must be a float, but is {losses.desc}.")
        axes = tuple(range(losses.desc.rank))
        return losses, {LOSS: ReduceMean(axes, False)(losses) if axes else losses, **outputs}

    def _adjusted(self, kind: str, graph: Graph) -> Graph:
        if (momentum := self._virtual.momentum) is not None:
            for index, node in enumerate(graph.nodes):
                if isinstance(node.operator, BatchNormTraining):
                    operator = BatchNormTraining(node.operator.epsilon, momentum)
                    graph.nodes[index] = dataclasses.replace(node, operator=operator)
        return graph

    def _weights(self) -> dict[str, Weight]:
        of_loss = self._loss.weights() if self._loss else {}
        return {**{f"loss_fn.{k}": w for k, w in of_loss.items()}, **self._network.weights()}

    def _learning(self) -> dict[str, Weight]:
        """The optimizer's weights that may learn, by name and in the optimizer's order."""
        names = {weight: name for name, weight in reversed(self._weights().items())}
        held = self._require_updater().state
        if stale := [weight for weight in held if weight not in names]:
            raise InvalidValueError(
                f"{len(stale)} of the optimizer's {len(held)} parameters are not the network's "
                f"(the first is {stale[0].desc}). An edit may have replaced them: make a new "
                "optimizer from the network's trainable_params()."
            )
        fixed = self._network.fixed_weights()
        if not (learning := {names[w]: w for w in held if w.trainable and w not in fixed}):
            raise InvalidValueError("All of the optimizer's parameters are frozen.")
        return learning

    def _changing_weights(self) -> list[Weight]:
        return [*self._weights().values(), *self._state().values(), *self._virtual.sums.values()]

    def _state(self) -> dict[str, Weight]:
        held = self._updater.state if self._updater else {}
        return {
            f"{slot}.{name}": state
            for name, weight in self._weights().items()
            for slot, state in held.get(weight, {}).items()
        }

    def _require_updater(self) -> Updater:
        if self._updater is None:
            raise InvalidValueError("The model has no optimizer. Give it one to train it.")
        return self._updater

    def _require_loss(self) -> None:
        if not self._has_loss:
            raise InvalidValueError("The model has no loss. Give it one, or call predict.")

    def _bindable_names(self) -> list[str]:
        return super()._bindable_names() + ["labels"] * (self._loss is not None)

    def _bound_step(self) -> list[Array]:
        return self._bound_batch(self._bindable_names() if self._bound_inputs else None)

    def _adopt(self, network: Network, replaced: Mapping[Weight, Weight]) -> None:
        super()._adopt(network, replaced)
        self._held_statistics, self._virtual.sums, self._virtual.pending = {}, {}, 0
        for old, new in replaced.items() if self._updater else ():
            self._require_updater().replace(old, new)

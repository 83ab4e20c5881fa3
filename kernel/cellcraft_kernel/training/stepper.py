"""Running steps of training and evaluation, singly or many to a native call, and counting them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from cellcraft_kernel.devices.plan import Feed, StopFlag
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, Graph, constant
from cellcraft_kernel.runtime.compiled_steps import CompiledStep
from cellcraft_kernel.runtime.recipe import PREDICT
from cellcraft_kernel.runtime.session import fitted
from cellcraft_kernel.runtime.stepwise import NodeCallback, rollback
from cellcraft_kernel.training.frozen_trunk import FrozenTrunk
from cellcraft_kernel.training.recipes import Accumulate, Differentiate, Evaluate, Train
from cellcraft_kernel.training.state import TrainingState

RemoteSteps: TypeAlias = Callable[[Sequence[Array], Array, StopFlag], list[Array]]


class Stepper:
    def __init__(self, state: TrainingState, evaluate: Evaluate | None = None) -> None:
        self.state, self.session = state, state.session
        self.evaluate, self.train = evaluate or Evaluate(state), Train(state)
        self._accumulate, self._differentiate = Accumulate(state), Differentiate(state)
        self._trunks: WeakKeyDictionary[CompiledStep, FrozenTrunk | None] = WeakKeyDictionary()
        self.remote: RemoteSteps | None = None
        """What makes the steps of `run_rows` in training, while other processes do."""

    def prepare(self, training: bool, batch: Sequence[Any]) -> CompiledStep:
        """The step that would run next on this batch."""
        return self.session.prepare(self._next(training), batch)[0]

    def prepare_rows(self, training: bool, columns: Sequence[Array], rows: Array) -> CompiledStep:
        return self.prepare(training, [column[: rows.shape[1]] for column in columns])

    def run_batch(
        self,
        training: bool,
        batch: Sequence[Any],
        before: NodeCallback | None = None,
        after: NodeCallback | None = None,
    ) -> list[Array]:
        """One step, on the bound batch if none is given. It gives the loss and the predictions."""
        session, state = self.session, self.state
        batch = batch or session.inputs.bound_batch(state.label_names)
        with session.lock:
            recipe, position = self._next(training), state.position
            step, arrays = session.prepare(recipe, batch)
            plan = step.watched(before, after) if before or after else step.plan
            if recipe is self.train:
                arrays += state.require_updater().figure_arrays(state.virtual.rate)
            witness = next(iter(plan.graph.updates), None)
            version = witness and witness.version
            try:
                outputs = plan.run(arrays, position.seed, position.step)
            except KeyboardInterrupt:
                if witness and witness.version != version and not (before or after):
                    # Python only sees the signal once native code has finished the step.
                    self._count(recipe, 1)
                raise
            self._count(recipe, 1)
            session.outputs.last = step, outputs
            return outputs

    def run_rows(
        self,
        training: bool,
        columns: Sequence[Array],
        rows: Array,
        stop: StopFlag,
        recurs: bool = False,
    ) -> list[Array]:
        """Up to a step for each row of sample numbers. Each output is stacked over the steps.

        With `recurs`, the columns stay as they are until `forget_features`.
        """
        state = self.state
        with self.session.lock:
            if training and self.remote:
                return self.remote(columns, rows, stop)
            recipe, position = self._next(training), state.position
            step = self.prepare_rows(training, columns, rows)
            if not isinstance(step.source, Graph) or (training and state.virtual.multiplier > 1):
                outputs = self.run_batch(training, [column[rows[0]] for column in columns])
                return [output[None] for output in outputs]
            feeds = [Feed(column, rows) for column in columns]
            if training:
                updater = state.require_updater()
                updates = range(updater.updates, updater.updates + len(rows))
                figures = np.array([updater.figures(update) for update in updates], np.float32)
                feeds += [Feed(figure.copy(), np.arange(len(rows))) for figure in figures.T]
            runner = (self._trunk(step, columns) if recurs else None) or step.plan
            outputs = runner.run_steps(feeds, position.seed, position.step, stop)
            if done := len(outputs[0]):
                self._count(recipe, done)
                self.session.outputs.last = step, [output[-1, ...].copy() for output in outputs]
            return outputs

    def _trunk(self, step: CompiledStep, columns: Sequence[Array]) -> FrozenTrunk | None:
        if step not in self._trunks:
            self._trunks[step] = FrozenTrunk.of(step, self.state.learning().values(), columns)
        trunk = self._trunks[step]
        return trunk if trunk and trunk.has_room_for(columns) else None

    def forget_features(self) -> None:
        for trunk in filter(None, self._trunks.values()):
            trunk.forget()

    def _next(self, training: bool) -> Evaluate:
        if not training:
            return self.evaluate
        virtual = self.state.virtual
        return self._accumulate if virtual.pending + 1 < virtual.multiplier else self.train

    def _count(self, recipe: Evaluate, steps: int) -> None:
        state = self.state
        if recipe is self.train:
            state.require_updater().updates += steps
            state.virtual.pending = 0
        elif recipe is self._accumulate:
            state.virtual.pending += steps
        if recipe is not self.evaluate:
            state.position.step += steps

    def loss_and_gradients(self, batch: Sequence[Any]) -> tuple[Array, dict[str, Array]]:
        """The first half of a step, which changes no weight. `apply_gradients` is the second."""
        state = self.state
        batch = batch or self.session.inputs.bound_batch(state.label_names)
        with self.session.lock:
            step, arrays = self.session.prepare(self._differentiate, batch)
            learning = state.learning()
            with rollback(w for name, w in state.weights().items() if name not in learning) as undo:
                loss, *slopes = step.plan.run(arrays, state.position.seed, state.position.step)
                state.held_statistics = undo()
            return loss, dict(zip(learning, slopes, strict=True))

    def apply_gradients(self, gradients: Mapping[str, Any]) -> None:
        """Update the weights by these gradients, and take over the statistics that wait."""
        state = self.state
        with self.session.lock:
            updater, learning = state.require_updater(), state.learning()
            arrays = fitted(learning, gradients, "gradient")
            if missing := [name for name in learning if name not in gradients]:
                raise InvalidValueError(f"Gradients are missing for {', '.join(missing)}.")
            figures = [constant(figure) for figure in updater.figure_arrays(state.virtual.rate)]
            with rollback(state.changing_weights()):
                updater.apply({w: constant(array) for w, array in arrays.items()}, figures)
                for weight, array in state.held_statistics.items():
                    weight.assign(array)
            state.held_statistics = {}
            updater.updates += 1
            state.position.step += 1

    def unsupported_on_gpu(self, batch: Sequence[Any]) -> list[str]:
        """A sentence for each node of a training step, or of `predict`, that has no GPU kernel."""
        from cellcraft_kernel.devices.cuda.lowering.graph import unsupported

        with self.session.lock:
            recipe = self.train if self.state.updater else PREDICT
            source = self.session.prepare(recipe, batch)[0].source
        if isinstance(source, Graph):
            return unsupported(source)
        return [f"The GPU needs a network that can be traced: {self.session.eager_reason}"]

"""What training's steps compute: one graph holds the forward pass, loss, gradients and update."""

import dataclasses
from collections.abc import Hashable, Sequence

from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.compiler.heads import LARGE_VOCABULARY
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array, Graph, TensorDesc, Value, Weight, assign, current_builder
from cellcraft_kernel.operators.broadcasting import full_like
from cellcraft_kernel.operators.normalization import BatchNormTraining
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.runtime.compiled_steps import CompiledStep
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.recipe import Recipe
from cellcraft_kernel.runtime.stepwise import Step
from cellcraft_kernel.training.state import TrainingState

LOSS = ""
"""The loss's name among a step's outputs, which no output of a network has."""


class Evaluate(Recipe):
    """Gives the loss, if there is one, and then the predictions. It changes nothing."""

    def __init__(self, state: TrainingState) -> None:
        self.state = state

    def key(self) -> Hashable:
        loss = self.state.loss
        return type(self).__name__, loss and loss.revision()

    def check(self, batch: list[Array]) -> None:
        if not all(array.size for array in batch):
            raise InvalidValueError("The batch is empty.")

    def count_inputs(self, arrays: int) -> int:
        if self.state.has_loss and not self.state.loss:
            return arrays
        if arrays < 2:
            raise InvalidValueError(
                f"A batch needs the network's inputs and then labels, but got {arrays} array(s)."
            )
        return arrays - 1

    def step(self, network: Network, arrays: int) -> tuple[Step, list[TensorDesc]]:
        return lambda batch: self.forward(batch, False)[1], []

    def forward(
        self, batch: Sequence[Value], training: bool
    ) -> tuple[Value | None, dict[str, Value]]:
        """The loss as it came, and the outputs of a step: its mean, then the predictions."""
        state, network = self.state, self.state.session.network
        if not state.has_loss:
            return None, network.apply(batch[:-1], training)
        if state.loss:
            outputs = network.apply(batch[:-1], training)
            losses, *_ = state.loss.apply([*outputs.values(), batch[-1]], training).values()
        else:
            outputs = network.apply(batch, training)
            name = next(iter(outputs)) if state.loss_name is None else state.loss_name
            losses = look_up(outputs, name, "output")
            del outputs[name]
        if losses.dtype.kind != "f":
            raise InvalidTypeError(f"A loss must be a float, but is {losses.desc}.")
        axes = tuple(range(losses.desc.rank))
        return losses, {LOSS: ReduceMean(axes, False)(losses) if axes else losses, **outputs}

    def adjust(self, graph: Graph) -> None:
        if (momentum := self.state.virtual.momentum) is not None:
            for index, node in enumerate(graph.nodes):
                if isinstance(node.operator, BatchNormTraining):
                    operator = BatchNormTraining(node.operator.epsilon, momentum)
                    graph.nodes[index] = dataclasses.replace(node, operator=operator)

    def changing_weights(self, network: Network) -> list[Weight]:
        return self.state.changing_weights()

    def recorded(self, step: CompiledStep) -> None:
        if step.labels:
            self.state.last_batch = [*step.inputs.values(), step.labels]


class Differentiate(Evaluate):
    """Gives the loss in train mode, and then a gradient for each weight that learns."""

    def count_inputs(self, arrays: int) -> int:
        self.state.require_updater()
        return super().count_inputs(arrays)

    def step(self, network: Network, arrays: int) -> tuple[Step, list[TensorDesc]]:
        weights = list(self.state.learning().values())
        self.state.gradient_sums()  # They are made before the step that adds to them is recorded.

        def step(inputs: Sequence[Value]) -> dict[str, Value]:
            losses, outputs = self.forward(inputs[:arrays], True)
            builder = current_builder()
            assert builder is not None and losses is not None
            # As in MindSpore, a loss that was not reduced is summed for its gradient.
            slopes = gradients(builder.graph.nodes, {losses: full_like(losses, 1)}, weights)
            outputs = {name: y for name, y in outputs.items() if not self._is_too_wide(y)}
            return self._finish(dict(zip(weights, slopes, strict=True)), outputs, inputs[arrays:])

        return step, self._figures()

    def recorded(self, step: CompiledStep) -> None:
        super().recorded(step)
        state = self.state
        state.session.network.note_loss(state.loss, state.loss_name, state.require_updater())

    def _is_too_wide(self, output: Value) -> bool:
        """Whether it scores a large vocabulary at every token, which a step need not keep."""
        is_by_token = self.state.loss is not None and self.state.loss.class_axis == -1
        return is_by_token and output.desc.rank > 2 and output.sizes[-1] >= LARGE_VOCABULARY

    def _figures(self) -> list[TensorDesc]:
        """The inputs that the step takes after the batch."""
        return []

    def _finish(
        self, slopes: dict[Weight, Value], outputs: dict[str, Value], figures: Sequence[Value]
    ) -> dict[str, Value]:
        """Use the gradients, and return the step's outputs."""
        return {LOSS: outputs[LOSS], **{str(i): slope for i, slope in enumerate(slopes.values())}}


class Accumulate(Differentiate):
    """Adds the gradients to the virtual batch's sums, and gives the loss and the predictions."""

    def _finish(
        self, slopes: dict[Weight, Value], outputs: dict[str, Value], figures: Sequence[Value]
    ) -> dict[str, Value]:
        sums = self.state.virtual.sums
        for weight, slope in slopes.items():
            assign(sums[weight], sums[weight] + slope)
        return outputs


class Train(Differentiate):
    """Updates the weights, and gives the loss and the predictions from before the update."""

    def _figures(self) -> list[TensorDesc]:
        return [TensorDesc(())] * len(self.state.require_updater().figures(0))

    def _finish(
        self, slopes: dict[Weight, Value], outputs: dict[str, Value], figures: Sequence[Value]
    ) -> dict[str, Value]:
        virtual = self.state.virtual
        for weight in slopes if virtual.multiplier > 1 else ():
            total = virtual.sums[weight] + slopes[weight]
            slopes[weight] = total / virtual.multiplier
            assign(virtual.sums[weight], full_like(total, 0))
        self.state.require_updater().apply(slopes, figures)
        return outputs

"""The methods of `cc.Model` that run its network, and describe its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from cellcraft.model import sampling
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, constant
from cellcraft_kernel.runtime.ports import InputPort, Port
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.runtime.stepwise import NodeCallback
from cellcraft_kernel.training.recipes import LOSS
from cellcraft_kernel.training.state import TrainingState


class Predicting:
    session: Session
    state: TrainingState

    def predict(
        self, *inputs: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> Any:
        """Run the network in eval mode, and return its output, or a tuple of several.

        They are Tensors if the first input is one, and otherwise arrays. Without inputs it reads
        those that were bound or set. `before` and `after` are called at each of the user's nodes,
        and stop the run by returning False.
        """
        outputs = self.session.predict(inputs, before, after)
        results: Sequence[Any] = outputs
        if inputs and isinstance(inputs[0], Tensor):
            results = [Tensor.wrap(constant(array)) for array in outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def set_preprocess(self, steps: Sequence[Transform], name: str | None = None) -> None:
        """Give the input `name`, or else the first, steps that are saved with the model."""
        self.session.inputs.set_steps(steps, name)

    def has_preprocess(self) -> bool:
        return any(self.session.inputs.steps().values())

    def preprocess(self, *inputs: Any) -> Any:
        """From a sequence of raw samples for each input, the batch for it (or a tuple of them)."""
        batches = self.session.inputs.encode(inputs)
        return batches[0] if len(batches) == 1 else tuple(batches)

    def predict_with_preprocess(
        self, *inputs: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> Any:
        return self.predict(*self.session.inputs.encode(inputs), before=before, after=after)

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each score, from the Dataset that the model was trained on."""
        return self.session.inputs.encoding.classes

    def predict_labels(self, *inputs: Any) -> Any:
        """For raw samples, a list of class names, or numbers in the units of the labels.

        For masks it gives each pixel's index into `classes`, and for prompts each one's next token.
        """
        encoding = self.session.inputs.encoding
        if encoding.task == "next_token" and encoding.tokenizer and len(inputs) == 1:
            rows = encoding.tokenizer.prompts(inputs[0])  # Padding would come before the answer.
            return [encoding.answers(self.session.predict([row[None]])[0])[0] for row in rows]
        batches = self.session.inputs.encode(inputs) if self.has_preprocess() else inputs
        return encoding.answers(self.session.predict(batches)[0])

    def sample(self, count: int = 16, seed: int | None = None, steps: int = 40) -> Array:
        """New samples from a VAE or a diffusion model, as a batch like those that it learned from.

        A diffusion model takes `steps` steps from noise to each.
        """
        seed = None if seed is None else check_count("seed", seed, 0)
        count, steps = check_count("count", count, 1), check_count("steps", steps, 1)
        return sampling.sample(self.session, count, seed, steps)

    @property
    def can_sample(self) -> bool:
        """Whether the network is a VAE or a diffusion model that `sample` works for."""
        return sampling.can_sample(self.session)

    @property
    def eager_reason(self) -> str | None:
        """Why the network could not be traced, if it could not."""
        return self.session.eager_reason

    # Inputs and outputs

    def get_inputs(self) -> list[InputPort]:
        return self.session.inputs.ports()

    def get_input_by_tensor_name(self, name: str) -> InputPort:
        return self.session.inputs.port(name)

    def get_outputs(self) -> list[Port]:
        return self.session.outputs.ports()

    def get_output_tensor_names(self) -> list[str]:
        return [port.name for port in self.get_outputs()]

    def get_output_by_tensor_name(self, name: str) -> Port:
        return self.session.outputs.port(name)

    def get_outputs_by_node_name(self, name: str) -> list[Port]:
        """The model's outputs that come from the node at this address."""
        return self.session.outputs.ports_of_node(name)

    def get_predictions(self) -> list[Array]:
        """The network's outputs in the last step or `predict`, without the loss.

        A training step does not keep N×T×V scores over 1,024 tokens or more.
        """
        if self.session.outputs.last is None:
            raise InvalidValueError("There are no predictions yet. Run a step first.")
        return [array for name, array in self.session.outputs.values().items() if name != LOSS]

    def resize(self, dims: Mapping[str, Any] | Sequence[Any]) -> None:
        """Declare the inputs' shapes: a list in order, or a dict by name. A name is a free size."""
        self.session.resize(dims)

    def bind(
        self, inputs: Mapping[str, Any] | None = None, outputs: Mapping[str, Any] | None = None
    ) -> None:
        """Use the caller's own memory, in place of any bound before.

        A run without inputs reads `inputs` as they then are, and `predict` fills `outputs`.
        """
        self.session.bind(inputs, outputs, self.state.label_names)

    def bind_textures(
        self, inputs: Mapping[str, Any] | None = None, outputs: Mapping[str, Any] | None = None
    ) -> None:
        """Use RGBA float textures of the current OpenGL context, by their ids or moderngl's.

        They are copied: `predict()` reads `inputs` as they then are, and every `predict` writes
        `outputs`. It must be called where that context is current. `bind` ends the binding.
        """
        self.session.bind_textures(inputs, outputs)

"""What is known of a network's inputs: their shapes, bound memory, and how raw samples are read."""

from collections.abc import Sequence
from typing import Any

from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import Transform, make_batch
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array, TensorDesc
from cellcraft_kernel.runtime.network import Network, check_input_count
from cellcraft_kernel.runtime.ports import InputPort


class Inputs:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.resized: dict[str, TensorDesc] | None = None
        """Shapes that were declared in place of the network's own."""
        self.seen: dict[str, TensorDesc] = {}
        """The shapes in the last call."""
        self.bound: dict[str, Array] = {}
        self.given_steps: dict[str, list[Transform]] = {}
        """Preprocessing that was set by name, which takes the place of the Encoding's."""
        self.own_encoding = Encoding()
        """It holds unless the network keeps one."""

    def take_over(self, other: "Inputs") -> None:
        """Copy all that another session knows of the same network, except its bound memory."""
        vars(self).update(vars(other), bound={}, given_steps=dict(other.given_steps))

    # Shapes

    def declared(self) -> dict[str, TensorDesc] | None:
        return self.resized or self.network.input_descs()

    def known(self) -> dict[str, TensorDesc]:
        """The declared inputs, or else those of the last call. Empty if there are neither."""
        return self.declared() or self.seen

    def descs(self) -> dict[str, TensorDesc]:
        """The known inputs, or an error that says how to declare them."""
        if not (descs := self.known()):
            raise InvalidValueError(
                "The shapes of the model's inputs are not known yet. Run it once, or declare "
                'them, as in Model(net, inputs=[("N", 1, 28, 28)]).'
            )
        return descs

    # Values

    def ports(self) -> list[InputPort]:
        return [InputPort(name, desc, self.bound) for name, desc in self.descs().items()]

    def port(self, name: str) -> InputPort:
        return look_up({port.name: port for port in self.ports()}, name, "input")

    def bound_batch(self, further: Sequence[str] = ()) -> list[Array]:
        """The arrays that are bound to the inputs, and then to the `further` names."""
        names = [*self.descs(), *further] if self.bound else ["the inputs"]
        if missing := [name for name in names if name not in self.bound]:
            raise InvalidValueError(
                f"There are no values for {', '.join(missing)}. Pass them, or bind them."
            )
        return [self.bound[name] for name in names]

    # Raw samples

    @property
    def encoding(self) -> Encoding:
        """How raw samples become the first input, and what the outputs stand for."""
        return self.network.encoding() or self.own_encoding

    def adopt(self, encoding: Encoding) -> None:
        """Take on the Encoding of the data that the network is about to learn from."""
        self.own_encoding = Encoding() if self.network.note_encoding(encoding) else encoding

    def steps(self) -> dict[str, list[Transform]]:
        """The preprocessing of each input that has some."""
        steps = list(self.encoding.steps)
        return dict.fromkeys(list(self.known())[:1] if steps else (), steps) | self.given_steps

    def set_steps(self, steps: Sequence[Transform], name: str | None) -> None:
        if not isinstance(steps, list | tuple) or not all(isinstance(s, Transform) for s in steps):
            raise InvalidTypeError(
                f"Expected a list of steps from cellcraft.dataset.vision, not {steps!r:.60}."
            )
        port = self.ports()[0] if name is None else self.port(name)
        self.given_steps[port.name] = list(steps)

    def encode(self, samples: Sequence[Any]) -> list[Array]:
        """From a sequence of raw samples for each input, the batch for it."""
        if not any((steps := self.steps()).values()):
            raise InvalidValueError("The model has no preprocessing. Give it some: set_preprocess.")
        if any(isinstance(raw, Dataset) for raw in samples):
            raise InvalidTypeError(
                "A Dataset is prepared already. Give raw samples, such as rows, texts or files, "
                "or give the Dataset to eval."
            )
        names = check_input_count(list(self.descs()), len(samples))
        return [
            make_batch(raw, steps.get(name, ()), name)
            for name, raw in zip(names, samples, strict=True)
        ]

"""The activation functions, as layers."""

from typing import Any

from cellcraft import ops
from cellcraft.catalogue import NODE_TYPES, Attribute
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number, require
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.nn.layer import COUNT, Layer, attribute, initial
from cellcraft.ops.tensor import Operand, Tensor


class ReLU(Layer, family="activation"):
    """Keeps positive values and sets the others to zero. The usual choice."""

    def construct(self, input: Operand) -> Tensor:
        return ops.relu(input)


class ReLU6(Layer, family="activation"):
    """Keeps values from 0 to 6, and clamps the others."""

    def construct(self, x: Operand) -> Tensor:
        return ops.relu6(x)


class LeakyReLU(Layer, family="activation"):
    """Keeps positive values and scales the others down, so that no unit stops learning."""

    alpha: float = attribute(Number(), "The slope below zero.", default=0.2, common=True)

    def construct(self, x: Operand) -> Tensor:
        return ops.leaky_relu(x, self.alpha)


class PReLU(Layer, family="activation"):
    """A LeakyReLU that learns its slope."""

    channel: int = attribute(COUNT, "1 slope for all, or one for each channel.", default=1)
    w: Any = initial("w", default=0.25)

    def setup(self) -> None:
        self.w = self.parameter("w", (self.channel,))

    def construct(self, x: Operand) -> Tensor:
        return ops.prelu(x, self.w)


class ELU(Layer, family="activation"):
    """Keeps positive values, and bends the others smoothly toward −alpha."""

    alpha: float = attribute(Number(), "How far below zero it levels out.", default=1.0)

    def construct(self, x: Operand) -> Tensor:
        return ops.elu(x, self.alpha)


class GELU(Layer, family="activation"):
    """A smooth ReLU, usual in Transformers."""

    approximate: bool = attribute(Flag(), "Whether to use the tanh approximation.", default=True)

    def construct(self, x: Operand) -> Tensor:
        return ops.gelu(x, "tanh" if self.approximate else "none")


class SiLU(Layer, family="activation"):
    """A smooth ReLU: x times its sigmoid. Also called Swish."""

    def construct(self, x: Operand) -> Tensor:
        return ops.silu(x)


class Sigmoid(Layer, family="activation"):
    """Squashes each value into the range from 0 to 1."""

    def construct(self, x: Operand) -> Tensor:
        return ops.sigmoid(x)


class Tanh(Layer, family="activation"):
    """Squashes each value into the range from −1 to 1."""

    def construct(self, x: Operand) -> Tensor:
        return ops.tanh(x)


class HSwish(Layer, family="activation"):
    """A cheap SiLU: x times its hard sigmoid."""

    def construct(self, input: Operand) -> Tensor:
        return ops.hardswish(input)


class HSigmoid(Layer, family="activation"):
    """A cheap Sigmoid: a straight line from 0 at −3 to 1 at 3, and level beyond."""

    def construct(self, input_x: Operand) -> Tensor:
        return ops.hardsigmoid(input_x)


class Softmax(Layer, family="activation"):
    """Turns scores into probabilities. Cross-entropy losses do this themselves."""

    axis: int = attribute(Integer(), "The axis along which the classes lie.", default=-1)

    def construct(self, input: Operand) -> Tensor:
        return ops.softmax(input, self.axis)


class LogSoftmax(Layer, family="activation"):
    """Turns scores into the logarithms of probabilities, as NLLLoss expects."""

    axis: int = attribute(Integer(), "The axis along which the classes lie.", default=-1)

    def construct(self, x: Operand) -> Tensor:
        return ops.log_softmax(x, self.axis)


class Mish(Layer, family="activation"):
    """A smooth ReLU: x times the tanh of its softplus."""

    def construct(self, input: Operand) -> Tensor:
        return ops.mish(input)


class SeLU(Layer, family="activation"):
    """An ELU that is scaled so that deep networks keep their mean and variance."""

    def construct(self, input: Operand) -> Tensor:
        return ops.selu(input)


class CELU(Layer, family="activation"):
    """An ELU whose slope has no kink at zero, whatever its alpha."""

    alpha: float = attribute(Number(1e-30), "How far below zero it levels out.", default=1.0)

    def construct(self, x: Operand) -> Tensor:
        return ops.celu(x, self.alpha)


class Hardtanh(Layer, family="activation"):
    """Keeps values within two bounds, and clamps the others."""

    min_val: float = attribute(Number(), "The lowest value.", default=-1.0, common=True)
    max_val: float = attribute(Number(), "The highest value.", default=1.0, common=True)

    def construct(self, x: Operand) -> Tensor:
        return ops.hardtanh(x, self.min_val, self.max_val)


class Softsign(Layer, family="activation"):
    """Squashes each value into the range from −1 to 1, more gently than Tanh."""

    def construct(self, x: Operand) -> Tensor:
        return ops.softsign(x)


class LogSigmoid(Layer, family="activation"):
    """The logarithm of the sigmoid, without overflow."""

    def construct(self, input_x: Operand) -> Tensor:
        return ops.logsigmoid(input_x)


class GLU(Layer, family="activation"):
    """Cuts an axis in two, and gates the first half with the sigmoid of the second."""

    axis: int = attribute(Integer(), "The axis to halve.", default=-1, common=True)

    def construct(self, x: Operand) -> Tensor:
        return ops.glu(x, self.axis)


ACTIVATIONS: dict[str, Any] = {
    name.lower(): each.target for name, each in NODE_TYPES.items() if each.family == "activation"
}


class Activation(Choice):
    """The name of an activation layer, None, or any Cell or function of one tensor."""

    def __init__(self) -> None:
        super().__init__(None, *ACTIVATIONS)

    def parse(self, value: Any) -> Any:
        name = type(value).__name__.lower()
        if type(value) is ACTIVATIONS.get(name) and not members.own_parameters(value):
            usual = all(value.attribute_values[n] == a.default for n, a in value.attributes.items())
            return name if usual else value
        if callable(value):
            require(not isinstance(value, type), TypeError)
            return value
        return super().parse(value)


def get_activation(name: str | None) -> Cell | None:
    """The activation layer of this name, such as "relu"."""
    choice = Attribute(Choice(None, *ACTIVATIONS), "", name="name").parse(name, "get_activation")
    return ACTIVATIONS[choice]() if choice else None

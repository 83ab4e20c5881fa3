"""The activation functions of the nn family."""

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, Number
from cellcraft.ops.function import function
from cellcraft.ops.operands import floating, like, numeric
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.operators import activations
from cellcraft_kernel.operators.shape import Reshape, resolve_axis

wrap = Tensor.wrap

AXIS = Attribute(Integer(), "The axis along which the classes lie.", common=True)


@function("Relu", "nn")
def relu(input: Operand) -> Tensor:
    """Keeps positive values and sets the others to zero."""
    return wrap(activations.Relu()(numeric(input)))


@function("Relu6", "nn")
def relu6(x: Operand) -> Tensor:
    """Keeps values from 0 to 6, and clamps the others."""
    return wrap(activations.Clip(0, 6)(numeric(x)))


@function("LeakyRelu", "nn", alpha=Attribute(Number(), "The slope below zero.", common=True))
def leaky_relu(input: Operand, alpha: float = 0.2) -> Tensor:
    """Keeps positive values and scales the others down."""
    return wrap(activations.LeakyRelu(alpha)(floating(input)))


@function("Prelu", "nn")
def prelu(input: Operand, weight: Operand) -> Tensor:
    """Keeps positive values and scales the others by one slope, or by one for each channel."""
    slopes = floating(weight)
    x = like(input, slopes)
    channels = x.shape[1] if len(x.shape) > 1 else 1
    if slopes.shape not in ((), (1,), (channels,)):
        raise ShapeError(f"expects 1 or {channels} slopes, but has {slopes.desc}.")
    shape = () if slopes.shape in ((), (1,)) else (channels, *[1] * (len(x.shape) - 2))
    return wrap(activations.PRelu()(x, Reshape(shape)(slopes)))


@function("Elu", "nn", alpha=Attribute(Number(), "How far below zero it levels out.", common=True))
def elu(input_x: Operand, alpha: float = 1.0) -> Tensor:
    """Keeps positive values, and bends the others smoothly toward −alpha."""
    return wrap(activations.Elu(alpha)(floating(input_x)))


@function("Gelu", "nn", approximate=Attribute(Choice("none", "tanh"), "'none' is the exact curve."))
def gelu(input: Operand, approximate: str = "none") -> Tensor:
    """A smooth ReLU: x times the chance that a normal variable is below x."""
    return wrap(activations.Gelu(approximate)(floating(input)))


@function("Silu", "nn")
def silu(input: Operand) -> Tensor:
    """A smooth ReLU: x times its sigmoid."""
    x = floating(input)
    return wrap(x * activations.Sigmoid()(x))


@function("SigmoidFunction", "nn")
def sigmoid(input: Operand) -> Tensor:
    """Squashes each value into the range from 0 to 1."""
    return wrap(activations.Sigmoid()(floating(input)))


@function("TanhFunction", "nn")
def tanh(input: Operand) -> Tensor:
    """Squashes each value into the range from −1 to 1."""
    return wrap(activations.Tanh()(floating(input)))


@function("HardSwish", "nn")
def hardswish(input: Operand) -> Tensor:
    """x times its hard sigmoid."""
    return wrap(activations.HardSwish()(floating(input)))


@function("HardSigmoid", "nn")
def hardsigmoid(input: Operand) -> Tensor:
    """A straight line from 0 at −3 to 1 at 3, and level beyond."""
    return wrap(activations.HardSigmoid(1 / 6)(floating(input)))


@function("Softplus", "nn")
def softplus(input: Operand) -> Tensor:
    """A smooth ReLU that is always positive: log(1 + exp(x))."""
    return wrap(activations.Softplus()(floating(input)))


@function("SoftmaxFunction", "nn", axis=AXIS)
def softmax(input: Operand, axis: int = -1) -> Tensor:
    """Turns scores into probabilities that add up to 1."""
    x = floating(input)
    return wrap(activations.Softmax(resolve_axis(axis, x.shape))(x))


@function("LogSoftmaxFunction", "nn", axis=AXIS)
def log_softmax(logits: Operand, axis: int = -1) -> Tensor:
    """The logarithm of the softmax, without overflow."""
    x = floating(logits)
    return wrap(activations.LogSoftmax(resolve_axis(axis, x.shape))(x))


# These are made of the functions above, which is how a design shows them.


def mish(x: Operand) -> Tensor:
    """x times the tanh of its softplus."""
    return tanh(softplus(x)) * x


def selu(input_x: Operand) -> Tensor:
    """An ELU with the two constants under which mean 0 and variance 1 are kept."""
    below = elu(as_tensor(input_x).clamp(max=0))
    return (relu(input_x) + below * 1.6732632423543772) * 1.0507009873554805


def celu(x: Operand, alpha: float = 1.0) -> Tensor:
    """An ELU whose slope has no kink at zero."""
    return elu(as_tensor(x) / alpha) * alpha


def hardtanh(input: Operand, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Keeps values within two bounds."""
    return as_tensor(input).clamp(min_val, max_val)


def softsign(x: Operand) -> Tensor:
    """x divided by one more than its absolute value."""
    return as_tensor(x) / (as_tensor(x).abs() + 1)


def logsigmoid(x: Operand) -> Tensor:
    """The logarithm of the sigmoid, without overflow."""
    return -softplus(-as_tensor(x))


def softmin(x: Operand, axis: int = -1) -> Tensor:
    """The softmax of the negated scores."""
    return softmax(-as_tensor(x), axis)


def fast_gelu(x: Operand) -> Tensor:
    """A cheap GELU: x times the sigmoid of 1.702 x."""
    return sigmoid(as_tensor(x) * 1.702) * x


def glu(x: Operand, axis: int = -1) -> Tensor:
    """The first half of an axis, times the sigmoid of the second half."""
    whole = as_tensor(x)
    if (size := whole.shape[resolve_axis(axis, whole.shape)]) % 2 or not size:
        raise ShapeError(f"needs an even size along axis {axis}, but got {size}.")
    halves: tuple[Tensor, ...] = whole.chunk(2, axis)
    return halves[0] * sigmoid(halves[1])

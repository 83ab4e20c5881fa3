"""Functions that do one thing in training and another otherwise."""

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag, Number
from cellcraft.ops.function import function
from cellcraft.ops.operands import floating, like, promoted
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Weight, assign, format_shape
from cellcraft_kernel.operators.normalization import BatchNormalization, BatchNormTraining
from cellcraft_kernel.operators.shape import Identity


@function("IfTraining", "nn", training=Attribute(Flag(), "Whether it gives the first tensor."))
def if_training(in_training: Operand, otherwise: Operand, training: bool = True) -> Tensor:
    """The first tensor in training and the second otherwise, as a branch on the mode gives."""
    first, second = promoted(in_training, otherwise)
    if first.shape != second.shape:
        raise ShapeError(
            f"needs one shape in both modes, not {format_shape(first.shape)} and "
            f"{format_shape(second.shape)}."
        )
    return Tensor.wrap(Identity()(first if training else second))


@function(
    "BatchNormFunction",
    "nn",
    training=Attribute(Flag(), "Whether it uses the batch's statistics, and updates the others."),
    momentum=Attribute(Number(0, 1), "The share of the new value in the running statistics."),
    eps=Attribute(Number(0), "Added to the variance, so that nothing is divided by zero."),
)
def batch_norm(
    input_x: Operand,
    running_mean: Operand,
    running_var: Operand,
    weight: Operand,
    bias: Operand,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel with running statistics, or in training with the batch's own."""
    mean = floating(running_mean)
    x, variance, gamma, beta = (like(each, mean) for each in (input_x, running_var, weight, bias))
    if not training:
        return Tensor.wrap(BatchNormalization(eps)(x, gamma, beta, mean, variance))
    y, *updated = BatchNormTraining(eps, 1 - momentum).all_outputs(x, gamma, beta, mean, variance)
    for statistic, new in zip((mean, variance), updated, strict=False):
        if isinstance(statistic, Weight):
            assign(statistic, new)
    return Tensor.wrap(y)

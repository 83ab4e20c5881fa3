"""Losses as functions, from which a network can compute its own. The Cells in `nn` have options."""

from cellcraft.ops.activations import log_softmax
from cellcraft.ops.array_ops import expand_dims
from cellcraft.ops.function import function
from cellcraft.ops.indexing import gather_elements
from cellcraft.ops.math_ops import neg, square, sub
from cellcraft.ops.operands import value_of
from cellcraft.ops.reductions import mean
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import format_shape


@function("CrossEntropy", "nn")
def cross_entropy(input: Operand, target: Operand) -> Tensor:
    """A loss: the mean of minus the log-probability that scores (N×C) give each class (N)."""
    scores, classes = value_of(input), value_of(target)
    fits = scores.desc.rank > 1 and scores.shape[:1] + scores.shape[2:] == classes.shape
    if not fits or classes.dtype.kind not in "iu":
        raise ShapeError(
            f"expects scores of N×classes and N whole numbers, but got {scores.desc} and "
            f"{classes.desc}."
        )
    return neg(mean(gather_elements(log_softmax(input, 1), 1, expand_dims(target, 1))))


@function("MeanSquaredError", "nn")
def mse_loss(input: Operand, target: Operand) -> Tensor:
    """A loss: the mean squared difference between two tensors of one shape."""
    shapes = value_of(input).shape, value_of(target).shape
    if shapes[0] != shapes[1]:
        raise ShapeError(f"expects one shape, but got {' and '.join(map(format_shape, shapes))}.")
    return mean(square(sub(input, target)))

"""The normalisations as functions that take their weights as inputs."""

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Integer, Number
from cellcraft.ops.function import function
from cellcraft.ops.operands import floating, like
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Value, constant, format_shape, product
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.normalization import LayerNormalization
from cellcraft_kernel.operators.shape import Reshape


def standardised(x: Value, axis: int, epsilon: float) -> Value:
    """With mean 0 and variance 1 over the axes from `axis` on."""
    ones, zeros = (Expand(x.shape[axis:])(constant(fill, x.dtype)) for fill in (1, 0))
    return LayerNormalization(axis, epsilon)(x, ones, zeros)


@function(
    "GroupNormFunction",
    "nn",
    num_groups=Attribute(Integer(1), "The number of groups.", palette=1, common=True),
    eps=Attribute(Number(0), "Added to the variance, so that nothing is divided by zero."),
)
def group_norm(
    input: Operand,
    num_groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises groups of channels in each sample, then scales and shifts each channel."""
    x = floating(input)
    if len(x.shape) < 2 or x.shape[1] % num_groups:
        raise ShapeError(
            f"cannot split the channels of {format_shape(x.shape)} into {num_groups} groups."
        )
    batch, channels, *sizes = x.shape
    grouped = Reshape((batch, num_groups, channels // num_groups * product(sizes)))(x)
    y = Reshape(x.shape)(standardised(grouped, 2, eps))
    by_channel = Reshape((channels, *[1] * len(sizes)))
    y = y if weight is None else y * by_channel(like(weight, x))
    return Tensor.wrap(y if bias is None else y + by_channel(like(bias, x)))

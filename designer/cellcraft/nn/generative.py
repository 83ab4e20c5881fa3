"""The two layers that make a network a generator, which `Model.sample` draws from."""

import math

from cellcraft import ops
from cellcraft.catalogue.kinds import Number
from cellcraft.nn.layer import Layer, attribute
from cellcraft.ops.operands import floating, like
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import format_shape
from cellcraft_kernel.operators.shape import Identity, Penalty


class GaussianLatent(Layer, family="regularization"):
    """A VAE's code: in training a draw around the mean, and otherwise the mean.

    Training also makes the codes' divergence from a standard normal distribution small. That
    penalty acts through the gradients, and is no part of the loss that is reported.
    """

    divergence_weight: float = attribute(
        Number(0),
        "What one sample's divergence counts for beside the loss. More gives smoother samples.",
        default=0.0003,
        common=True,
    )

    def construct(self, mean: Operand, log_variance: Operand) -> Tensor:
        centre = Tensor.wrap(floating(mean))
        spread = Tensor.wrap(like(log_variance, centre.value))
        if centre.shape != spread.shape or centre.ndim < 2:
            raise ShapeError(
                "expects a mean and a log_variance of one shape, such as N×C, but got "
                f"{format_shape(centre.shape)} and {format_shape(spread.shape)}."
            )
        if not self.training:
            return Tensor.wrap(Identity()(centre.value))
        code = centre + ops.exp(spread / 2) * ops.randn_like(centre)
        divergence = (ops.square(centre) + ops.exp(spread) - spread - 1).mean(0).sum() / 2
        return Tensor.wrap(Penalty()(code.value, (divergence * self.divergence_weight).value))

    def extend_repr(self) -> str:
        return f"divergence_weight={self.divergence_weight}"


class DiffusionNoise(Layer, family="regularization"):
    """In training, mixes each sample with noise, by a random share from none to all.

    A network that learns to give the clean sample back is a diffusion model. The mix is
    `cos(angle) * x + sin(angle) * noise`, for an angle up to a quarter turn.
    """

    def construct(self, x: Operand) -> Tensor:
        clean = Tensor.wrap(floating(x))
        if clean.ndim < 2:
            raise ShapeError(f"expects a batch of samples, but got {format_shape(clean.shape)}.")
        if not self.training:
            return Tensor.wrap(Identity()(clean.value))
        one_each = clean[(slice(None), *[slice(1)] * (clean.ndim - 1))]
        angle = ops.rand_like(one_each) * (math.pi / 2)
        return ops.cos(angle) * clean + ops.sin(angle) * ops.randn_like(clean)

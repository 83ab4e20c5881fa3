"""Normalising by the root mean square."""

from collections.abc import Sequence
from typing import Any

from cellcraft import ops
from cellcraft.catalogue import Follows
from cellcraft.catalogue.kinds import Number, TupleOf
from cellcraft.nn.layer import COUNT, Layer, attribute, initial, weights_dtype
from cellcraft.ops.initializers import Start
from cellcraft.ops.operands import like
from cellcraft.ops.tensor import Operand, Tensor


class RMSNorm(Layer, family="normalization"):
    """Divides the last axes of each sample by their root mean square: a LayerNorm with no mean."""

    normalized_shape: Sequence[int] = attribute(
        TupleOf(COUNT),
        "The shape of gamma: the last sizes of the input.",
        follows=Follows(
            lambda shape, others: tuple(shape[-len(others.get("normalized_shape", (1,))) :]),
            "as its input's last sizes",
        ),
    )
    eps: float = attribute(
        Number(0), "Added to the mean square, so that nothing is divided by zero.", default=1e-6
    )
    gamma_init: Start = initial("gamma", default="ones")
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("eps",)

    def setup(self) -> None:
        self.gamma = self.parameter("gamma_init", self.normalized_shape)

    def construct(self, x: Operand) -> Tensor:
        values, count = Tensor.wrap(like(x, self.gamma.value)), self.gamma.ndim
        self.expect_size("normalized_shape", self.gamma.shape, values.shape[-count:])
        mean_square = ops.mean(ops.square(values), tuple(range(-count, 0)), True)
        return values * ops.rsqrt(mean_square + self.eps) * self.gamma

    def extend_repr(self) -> str:
        return f"normalized_shape={self.normalized_shape}, eps={self.eps}"

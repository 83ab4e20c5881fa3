"""One step of each recurrent layer, for a loop that `construct` runs itself."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from cellcraft import ops
from cellcraft.catalogue.kinds import Flag
from cellcraft.nn.layer import COUNT, Layer, attribute, size_of_axis, weights_dtype
from cellcraft.nn.recurrent import NONLINEARITY
from cellcraft.ops.initializers import Uniform
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidTypeError


class RecurrentCell(Layer):
    input_size: int = attribute(
        COUNT, "The number of input features.", follows=size_of_axis(-1, "input features")
    )
    hidden_size: int = attribute(COUNT, "The size of the state.", palette=32, common=True)
    has_bias: bool = attribute(Flag(), "Whether the gates have biases.", default=True)

    gates: ClassVar[int]

    def setup(self) -> None:
        def drawn(*columns: int) -> Parameter:
            start = Uniform(1 / math.sqrt(self.hidden_size))
            return Parameter.starting_as(
                start, (self.gates * self.hidden_size, *columns), self.dtype
            )

        self.weight_ih, self.weight_hh = drawn(self.input_size), drawn(self.hidden_size)
        self.bias_ih = drawn() if self.has_bias else None
        self.bias_hh = drawn() if self.has_bias else None

    def project(self, x: Operand, hidden: Operand) -> tuple[Tensor, Tensor]:
        """What the input and the state each add to the gates."""
        for operand, field in ((x, "input_size"), (hidden, "hidden_size")):
            values = as_tensor(operand).value
            self.expect_axes(values, "N×C")
            self.expect_size(field, getattr(self, field), values.shape[1])
        from_input = ops.dense(x, self.weight_ih, self.bias_ih)
        return from_input, ops.dense(hidden, self.weight_hh, self.bias_hh)

    def extend_repr(self) -> str:
        return f"input_size={self.input_size}, hidden_size={self.hidden_size}"


class RNNCell(RecurrentCell, family="recurrent"):
    """One step of an RNN: the next state, from an input and the last state."""

    nonlinearity: str = attribute(NONLINEARITY, "What follows the step.", default="tanh")
    dtype: Any = weights_dtype(default="float32")

    gates = 1

    def construct(self, x: Operand, hx: Operand) -> Any:
        return getattr(ops, self.nonlinearity)(ops.add(*self.project(x, hx)))


class LSTMCell(RecurrentCell, family="recurrent", outputs=("h", "c"), tuple_ports=("hx",)):
    """One step of an LSTM: the next `(h, c)`, from an input and the last."""

    dtype: Any = weights_dtype(default="float32")

    gates = 4

    def construct(self, x: Operand, hx: Sequence[Operand]) -> tuple[Tensor, Tensor]:
        if not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise InvalidTypeError("expects its state as a pair, (h, c).")
        admit, keep, candidate, emit = ops.add(*self.project(x, hx[0])).chunk(4, 1)
        cell = keep.sigmoid() * hx[1] + admit.sigmoid() * candidate.tanh()
        return emit.sigmoid() * cell.tanh(), cell


class GRUCell(RecurrentCell, family="recurrent"):
    """One step of a GRU: the next state, from an input and the last state."""

    dtype: Any = weights_dtype(default="float32")

    gates = 3

    def construct(self, x: Operand, hx: Operand) -> Any:
        outer, inner = (sums.chunk(3, 1) for sums in self.project(x, hx))
        reset, keep = (ops.sigmoid(outer[gate] + inner[gate]) for gate in (0, 1))
        candidate = ops.tanh(outer[2] + reset * inner[2])
        return candidate + keep * ops.sub(hx, candidate)

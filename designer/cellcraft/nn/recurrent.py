"""Layers that read a sequence step by step and carry a state along."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from cellcraft import ops
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number
from cellcraft.nn.layer import COUNT, Layer, attribute, size_of_axis, weights_dtype
from cellcraft.ops.initializers import Uniform
from cellcraft.ops.operands import like
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Value, format_shape
from cellcraft_kernel.operators import recurrent

NONLINEARITY = Choice("tanh", "relu")


class Recurrent(Layer):
    input_size: int = attribute(
        COUNT, "The number of features at each step.", follows=size_of_axis(-1, "input features")
    )
    hidden_size: int = attribute(COUNT, "The size of the state.", palette=32, common=True)
    num_layers: int = attribute(Integer(1, 1000), "How many are stacked.", default=1, common=True)
    has_bias: bool = attribute(Flag(), "Whether the gates have biases.", default=True)
    batch_first: bool = attribute(
        Flag(), "Whether the input is N×T×C, and not T×N×C.", default=False, palette=True
    )
    dropout: float = attribute(Number(0, 1), "The share dropped between layers.", default=0.0)
    bidirectional: bool = attribute(
        Flag(), "Whether it also reads backward, which doubles the output.", default=False
    )
    dtype: Any = weights_dtype(default="float32")

    adjustable = ("batch_first", "dropout")
    states: ClassVar[int] = 1
    gate_order: ClassVar[tuple[int, ...]] = (0,)
    """The gates of MindSpore's weights, in the order in which the kernel takes them."""

    def run_level(self, *inputs: Value) -> Sequence[Value]:
        """One level over all steps, with the inputs and outputs of the kernel's Recurrence."""
        raise NotImplementedError

    @property
    def direction(self) -> str:
        return "bidirectional" if self.bidirectional else "forward"

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def setup(self) -> None:
        start = Uniform(1 / math.sqrt(self.hidden_size))
        rows, stacked = (
            len(self.gate_order) * self.hidden_size,
            self.hidden_size * len(self.suffixes),
        )
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[: 4 if self.has_bias else 2]
        for kind in kinds:
            for level in range(self.num_layers):
                inputs = stacked if level else self.input_size
                columns = {"weight_ih": (inputs,), "weight_hh": (self.hidden_size,)}.get(kind, ())
                for suffix in self.suffixes:
                    parameter = Parameter.starting_as(start, (rows, *columns), self.dtype)
                    setattr(self, f"{kind}_l{level}{suffix}", parameter)

    def _joined(self, level: int, *kinds: str) -> Tensor:
        """These Parameters end to end, with their gates reordered, for each direction."""
        blocks: list[Tensor] = []
        for suffix in self.suffixes:
            for kind in kinds:
                gates = ops.split(getattr(self, f"{kind}_l{level}{suffix}"), self.hidden_size)
                blocks += [gates[position] for position in self.gate_order]
        return ops.concat(blocks).reshape(len(self.suffixes), -1, *blocks[0].shape[1:])

    def _initial_states(self, given: Sequence[Operand] | None, x: Tensor) -> list[Sequence[Tensor]]:
        """For each state, its part for each level."""
        sides = len(self.suffixes)
        if given is None:
            zeros = ops.zeros((sides, x.shape[1], self.hidden_size), x.dtype)
            return [[zeros] * self.num_layers] * self.states
        shape = (self.num_layers * sides, x.shape[1], self.hidden_size)
        states = [Tensor.wrap(like(state, x.value)) for state in given]
        for state in states:
            if state.shape != shape:
                raise ShapeError(
                    f"expects an initial state of {format_shape(shape)} (layers × directions, "
                    f"batch, hidden_size), but got {format_shape(state.shape)}."
                )
        return [state.split(sides) for state in states]

    def scan(
        self, sequences: Operand, given: Sequence[Operand] | None, seq_length: Operand | None
    ) -> list[Tensor]:
        """The last level's output at each step, and then each final state of all levels."""
        x = Tensor.wrap(like(sequences, self.weight_ih_l0.value))
        self.expect_axes(x.value, "N×T×C" if self.batch_first else "T×N×C")
        self.expect_size("input_size", self.input_size, x.shape[2])
        x = x.swapaxes(0, 1) if self.batch_first else x
        steps, batch, _ = x.shape
        initial = self._initial_states(given, x)
        lengths = [] if seq_length is None else [ops.cast(seq_length, "int32")]
        sides, size = len(self.suffixes), self.hidden_size
        finals = []
        for level in range(self.num_layers):
            if level:
                x = ops.dropout(x, self.dropout, self.training)
            weights = self._joined(level, "weight_ih"), self._joined(level, "weight_hh")
            if self.has_bias:
                bias = self._joined(level, "bias_ih", "bias_hh")
            else:
                bias = ops.zeros((sides, 2 * len(self.gate_order) * size), x.dtype)
            inputs = x, *weights, bias, *[state[level] for state in initial], *lengths
            y, *last = map(Tensor.wrap, self.run_level(*[each.value for each in inputs]))
            x = (y.swapaxes(1, 2) if sides > 1 else y).reshape(steps, batch, sides * size)
            finals.append(last)
        states = [ops.concat(s) if len(s) > 1 else s[0] for s in zip(*finals, strict=True)]
        return [x.swapaxes(0, 1) if self.batch_first else x, *states]

    def extend_repr(self) -> str:
        shown = ("input_size", "hidden_size", "num_layers", "batch_first", "bidirectional")
        return ", ".join(f"{name}={getattr(self, name)}" for name in shown)


class LSTM(Recurrent, family="recurrent", outputs=("output", "h_n", "c_n"), tuple_ports=("hx",)):
    """Reads sequences with a long short-term memory. It gives `output, (h_n, c_n)`."""

    states, gate_order = 2, (0, 3, 1, 2)

    def run_level(self, *inputs: Value) -> Sequence[Value]:
        return recurrent.LSTM(self.hidden_size, self.direction).all_outputs(*inputs)

    def construct(
        self, x: Operand, hx: Sequence[Operand] | None = None, seq_length: Operand | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise InvalidTypeError("expects its initial state as a pair, (h_0, c_0).")
        output, hidden, cell = self.scan(x, hx, seq_length)
        return output, (hidden, cell)


class GRU(Recurrent, family="recurrent", outputs=("output", "h_n")):
    """Reads sequences with gated recurrent units, a lighter LSTM. It gives `output, h_n`."""

    gate_order = (1, 0, 2)

    def run_level(self, *inputs: Value) -> Sequence[Value]:
        return recurrent.GRU(self.hidden_size, self.direction).all_outputs(*inputs)

    def construct(
        self, x: Operand, hx: Operand | None = None, seq_length: Operand | None = None
    ) -> tuple[Tensor, Tensor]:
        output, hidden = self.scan(x, None if hx is None else [hx], seq_length)
        return output, hidden


class RNN(Recurrent, family="recurrent", outputs=("output", "h_n")):
    """The plainest recurrent layer: one Dense step on input and state. It gives `output, h_n`.

    Its steps are unrolled, so a design needs to know their number.
    """

    nonlinearity: str = attribute(NONLINEARITY, "What follows each step.", default="tanh")

    def run_level(self, *inputs: Value) -> Sequence[Value]:
        x, w, r, bias, initial, *lengths = map(Tensor.wrap, inputs)
        activate, sequences, finals = getattr(ops, self.nonlinearity), [], []
        for side, backwards in enumerate(recurrent.BACKWARDS[self.direction]):
            w_bias, r_bias = bias[side].chunk(2)
            steps = ops.unstack(ops.dense(x, w[side], w_bias + r_bias))
            state, weight, outputs = initial[side], r[side], list(steps)
            for t in range(len(steps))[:: -1 if backwards else 1]:
                outputs[t] = new = activate(steps[t] + ops.dense(state, weight))
                for length in lengths:
                    running = length.expand_dims(1) > t
                    outputs[t], new = ops.where(running, new, 0), ops.where(running, new, state)
                state = new
            sequences.append(ops.stack(outputs))
            finals.append(state)
        return ops.stack(sequences, 1).value, ops.stack(finals).value

    def construct(
        self, x: Operand, hx: Operand | None = None, seq_length: Operand | None = None
    ) -> tuple[Tensor, Tensor]:
        output, hidden = self.scan(x, None if hx is None else [hx], seq_length)
        return output, hidden

"""LSTM and GRU over whole sequences.

With T steps, a batch of N, H hidden units, G gates and D directions, the inputs are

    x (T×N×inputs), w (D × GH × inputs), r (D × GH × H), bias (D × 2GH: w's, then r's),
    each initial state (D×N×H) and, optionally, lengths (N, int32),

and the outputs are y (T×D×N×H) and each final state. Past a sequence's length its state stays as it
is and y is zero. All is as in ONNX, but that `lengths` comes last here and fifth there.

A gradient operator takes y, a gradient for each output, and then the forward inputs. Since y holds
every hidden state, it finds all the gates again in one matrix product, and nothing else is stored.
"""

from typing import ClassVar

import numpy as np

from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import (
    INTERNAL,
    OPERATORS,
    Array,
    Dim,
    Node,
    Operator,
    TensorDesc,
    Value,
    format_shape,
    product,
)
from cellcraft_kernel.operators.activations import sigmoid
from cellcraft_kernel.operators.operands import check_same_floats, check_shape

BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


class Recurrence(Operator, abstract=True):
    gates: ClassVar[int]
    states: ClassVar[int]

    hidden_size: int
    direction: str = "forward"

    def infer(self, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        x, w, r, bias, *rest = inputs
        initial, lengths = rest[: self.states], rest[self.states :]
        check_same_floats(x, w, r, bias, *initial)
        if self.direction not in BACKWARDS or len(initial) < self.states or len(lengths) > 1:
            raise InvalidValueError(
                f"expects {self.states} initial state(s) and a direction of {list(BACKWARDS)}."
            )
        if x.rank != 3 or w.rank != 3 or x.shape[2] != w.shape[2] or 0 in (x.shape[0], *r.shape):
            raise ShapeError(
                f"expects sequences of {format_shape(w.shape[-1:])} input features, along three "
                f"axes and with at least one step, but got {format_shape(x.shape)}."
            )
        steps, batch, features = x.shape
        directions, rows = len(BACKWARDS[self.direction]), self.gates * self.hidden_size
        check_shape("the input weight", w, (directions, rows, features))
        check_shape("the hidden weight", r, (directions, rows, self.hidden_size))
        check_shape("the bias", bias, (directions, 2 * rows))
        for state in initial:
            check_shape("the initial state", state, (directions, batch, self.hidden_size))
        if lengths and lengths[0] != TensorDesc((batch,), np.int32):
            raise ShapeError(f"expects lengths of {batch} int32, but got {lengths[0]}.")
        TensorDesc((steps, batch, rows), x.dtype).check_size()
        return TensorDesc((steps, directions, batch, self.hidden_size), x.dtype), *initial

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, w, r, bias, *rest = inputs
        finals = [np.empty_like(state) for state in rest[: self.states]]
        active = _active(x, rest[self.states :])
        y = np.empty((len(x), *finals[0].shape), x.dtype)
        for side, backwards in enumerate(BACKWARDS[self.direction]):
            w_bias, r_bias = np.split(bias[side], 2)
            from_input = _project(x, w[side], w_bias)
            state = [initial[side] for initial in rest[: self.states]]
            for t in range(len(x))[:: -1 if backwards else 1]:
                new = self.advance(from_input[t], state[0] @ r[side].T + r_bias, *state)
                state = _where(active[t], new, state)
                y[t, side] = state[0] * active[t]
            for final, value in zip(finals, state, strict=True):
                final[side] = value
        return y, *finals

    def gradient(self, node: Node, *upstream: Value) -> list[Value | None]:
        backward = OPERATORS[f"{self.name}Gradient"](self.hidden_size, self.direction)
        shares = backward.all_outputs(node.output, *upstream, *node.inputs)
        return [*shares, *[None] * (len(node.inputs) - len(shares))]

    def multiply_adds(self, node: Node) -> Dim:
        x, w, r = node.inputs[:3]
        return product(x.shape[:2]) * (product(w.shape) + product(r.shape))

    def advance(self, from_input: Array, from_hidden: Array, *state: Array) -> list[Array]:
        """One step: the new state, from the two projections and the old state."""
        raise NotImplementedError

    def retreat(
        self, from_input: Array, from_hidden: Array, state: list[Array], upstream: list[Array]
    ) -> list[Array]:
        """The gradients of `advance`'s arguments, from those of the new state."""
        raise NotImplementedError


class LSTM(Recurrence):
    """The gates are in the order input, output, forget, cell. The states are hidden and cell."""

    gates, states = 4, 2

    def _open(self, sums: Array) -> list[Array]:
        size = self.hidden_size
        gates = sigmoid(sums[:, : 3 * size])
        return [*[gates[:, k * size : (k + 1) * size] for k in range(3)], np.tanh(sums[:, -size:])]

    def advance(self, from_input: Array, from_hidden: Array, *state: Array) -> list[Array]:
        admit, emit, keep, candidate = self._open(from_input + from_hidden)
        cell = keep * state[1] + admit * candidate
        return [emit * np.tanh(cell), cell]

    def retreat(
        self, from_input: Array, from_hidden: Array, state: list[Array], upstream: list[Array]
    ) -> list[Array]:
        admit, emit, keep, candidate = self._open(from_input + from_hidden)
        dhidden, dcell = upstream
        squashed = np.tanh(keep * state[1] + admit * candidate)
        dcell = dcell + dhidden * emit * (1 - squashed * squashed)
        dsums = np.hstack(
            [
                dcell * candidate * admit * (1 - admit),
                dhidden * squashed * emit * (1 - emit),
                dcell * state[1] * keep * (1 - keep),
                dcell * admit * (1 - candidate * candidate),
            ]
        )
        return [dsums, dsums, np.zeros_like(dhidden), dcell * keep]


class GRU(Recurrence):
    """The gates are in the order update, reset, candidate."""

    gates, states = 3, 1
    linear_before_reset: bool = True

    def infer(self, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        if not self.linear_before_reset:
            raise UnsupportedError("can only apply its reset gate after the hidden weight.")
        return super().infer(*inputs)

    def _open(self, from_input: Array, from_hidden: Array) -> list[Array]:
        size = self.hidden_size
        gates = sigmoid(from_input[:, :-size] + from_hidden[:, :-size])
        keep, reset = gates[:, :size], gates[:, size:]
        return [keep, reset, np.tanh(from_input[:, -size:] + reset * from_hidden[:, -size:])]

    def advance(self, from_input: Array, from_hidden: Array, *state: Array) -> list[Array]:
        keep, _, candidate = self._open(from_input, from_hidden)
        return [candidate + keep * (state[0] - candidate)]

    def retreat(
        self, from_input: Array, from_hidden: Array, state: list[Array], upstream: list[Array]
    ) -> list[Array]:
        keep, reset, candidate = self._open(from_input, from_hidden)
        (dhidden,) = upstream
        dcandidate = dhidden * (1 - keep) * (1 - candidate * candidate)
        dkeep = dhidden * (state[0] - candidate) * keep * (1 - keep)
        dreset = dcandidate * from_hidden[:, -self.hidden_size :] * reset * (1 - reset)
        return [
            np.hstack([dkeep, dreset, dcandidate]),
            np.hstack([dkeep, dreset, dcandidate * reset]),
            dhidden * keep,
        ]


class RecurrenceGradient(Operator, abstract=True):
    """Backpropagation through time. Gives the gradients of x, w, r, bias and the initial states."""

    domain = INTERNAL
    of: ClassVar[type[Recurrence]]

    hidden_size: int
    direction: str = "forward"

    def infer(self, y: TensorDesc, *others: TensorDesc) -> tuple[TensorDesc, ...]:
        upstream, inputs = others[: 1 + self.of.states], others[1 + self.of.states :]
        outputs = self.of(self.hidden_size, self.direction).infer(*inputs)
        if (y, *upstream) != (outputs[0], *outputs):
            raise ShapeError("expects a gradient of the shape and dtype of each output.")
        return inputs[: 4 + self.of.states]

    def compute(self, y: Array, dy: Array, *others: Array) -> tuple[Array, ...]:
        rule, count = self.of(self.hidden_size, self.direction), self.of.states
        dfinals, (x, w, r, bias, *rest) = others[:count], others[count:]
        active = _active(x, rest[count:])
        dx, dw, dr, dbias, *dinitials = [np.zeros_like(a) for a in (x, w, r, bias, *rest[:count])]
        for side, backwards in enumerate(BACKWARDS[self.direction]):
            times = range(len(x))[:: -1 if backwards else 1]
            w_bias, r_bias = np.split(bias[side], 2)
            state = [initial[side] for initial in rest[:count]]
            hiddens, hidden = np.empty_like(y[:, side]), state[0]
            for t in times:
                hiddens[t], hidden = hidden, np.where(active[t], y[t, side], hidden)
            from_input = _project(x, w[side], w_bias)
            from_hidden = _project(hiddens, r[side], r_bias)
            before = {}
            for t in times:
                before[t] = state
                state = _where(
                    active[t], rule.advance(from_input[t], from_hidden[t], *state), state
                )

            dstate = [dfinal[side] for dfinal in dfinals]
            dinput, dhidden = np.empty_like(from_input), np.empty_like(from_hidden)
            for t in reversed(times):
                upstream = [d * active[t] for d in (dstate[0] + dy[t, side], *dstate[1:])]
                dinput[t], dhidden[t], *earlier = rule.retreat(
                    from_input[t], from_hidden[t], before[t], upstream
                )
                earlier[0] = earlier[0] + dhidden[t] @ r[side]
                dstate = _where(active[t], earlier, dstate)

            dx += np.tensordot(dinput, w[side], 1)
            dw[side] = np.tensordot(dinput, x, ((0, 1), (0, 1)))
            dr[side] = np.tensordot(dhidden, hiddens, ((0, 1), (0, 1)))
            dbias[side] = np.hstack([dinput.sum((0, 1)), dhidden.sum((0, 1))])
            for dinitial, value in zip(dinitials, dstate, strict=True):
                dinitial[side] = value
        return dx, dw, dr, dbias, *dinitials

    def multiply_adds(self, node: Node) -> Dim:
        x, w, r = node.outputs[:3]
        return 2 * product(x.shape[:2]) * (product(w.shape) + product(r.shape))


class LSTMGradient(RecurrenceGradient):
    of = LSTM


class GRUGradient(RecurrenceGradient):
    of = GRU


def _active(x: Array, lengths: list[Array]) -> Array:
    """T×N×1: whether each sequence is still running at each step."""
    steps, batch, _ = x.shape
    ends = lengths[0] if lengths else np.full(batch, steps)
    if ((ends < 0) | (ends > steps)).any():
        raise InvalidValueError(f"expects lengths from 0 to {steps}, but got {ends.tolist()}.")
    return np.asarray(np.arange(steps)[:, None] < ends)[..., None]


def _where(active: Array, new: list[Array], old: list[Array]) -> list[Array]:
    return new if active.all() else [np.where(active, a, b) for a, b in zip(new, old, strict=True)]


def _project(sequence: Array, weight: Array, bias: Array) -> Array:
    return np.asarray(np.tensordot(sequence, weight, (2, 1)) + bias)

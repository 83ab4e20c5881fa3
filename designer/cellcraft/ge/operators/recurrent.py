"""Caffe's recurrent layers, unrolled, since `cont` may clear the state at any step.

x is steps × batch × …, and cont is steps × batch: 0 where a sequence begins.
"""

from collections.abc import Iterator

from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import reshape
from cellcraft.ge.operators.shaping import pack, split_evenly, unpack
from cellcraft_kernel.errors import LimitError, ShapeError
from cellcraft_kernel.graph import Value, constant, format_shape, product
from cellcraft_kernel.operators.activations import Sigmoid, Tanh
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import Gemm

MAX_STEPS = 2000
_linear = Gemm(transB=True)


def _steps(
    x: Value, cont: Value, w_x: Value, bias: Value, static: Value | None, w_static: Value | None
) -> Iterator[tuple[Value, Value]]:
    """For each step, what the inputs add to the gates, and whether the state goes on."""
    if x.desc.rank < 2 or cont.shape != x.shape[:2]:
        raise ShapeError(
            f"expects a cont of steps × batch for {format_shape(x.shape)}, but got "
            f"{format_shape(cont.shape)}."
        )
    steps, batch = int(x.shape[0]), x.shape[1]
    if steps > MAX_STEPS:
        raise LimitError(f"has {steps:,} steps, and the limit is {MAX_STEPS:,}.")
    gates = _linear(reshape(x, (steps * batch, product(x.shape[2:]))), w_x, bias)
    gates = reshape(gates, (steps, batch, gates.shape[1]))
    if static is not None and w_static is not None:
        gates = gates + _linear(reshape(static, (batch, product(static.shape[1:]))), w_static)
    goes_on = reshape(cast(cont, x.dtype), (steps, batch, 1))
    return zip(unpack(gates, num=steps), unpack(goes_on, num=steps), strict=True)


def _state(given: Value | None, x: Value, w_h: Value) -> Value:
    shape = (x.shape[1], w_h.shape[1])
    return Expand(shape)(constant(0, x.dtype)) if given is None else reshape(given, shape)


@operator("ge.LSTM", outputs=("h", "h_t", "c_t"))
def lstm(
    x: Value,
    cont: Value,
    w_x: Value,
    bias: Value,
    w_h: Value,
    x_static: Value | None = None,
    w_x_static: Value | None = None,
    h_0: Value | None = None,
    c_0: Value | None = None,
) -> tuple[Value, ...]:
    """Caffe's LSTM. The gates are in the order input, forget, output, candidate."""
    steps, outputs = _steps(x, cont, w_x, bias, x_static, w_x_static), []
    hidden, cell = _state(h_0, x, w_h), _state(c_0, x, w_h)
    for gates, goes_on in steps:
        *parts, candidate = split_evenly(
            _linear(hidden * goes_on, w_h, gates), split_dim=1, num_split=4
        )
        admit, keep, show = map(Sigmoid(), parts)
        cell = goes_on * keep * cell + admit * Tanh()(candidate)
        hidden = show * Tanh()(cell)
        outputs.append(hidden)
    return pack(*outputs, N=None), pack(hidden, N=None), pack(cell, N=None)


@operator("ge.RNN", outputs=("o", "h_t"))
def rnn(
    x: Value,
    cont: Value,
    w_xh: Value,
    bias_h: Value,
    w_hh: Value,
    w_ho: Value,
    bias_o: Value,
    x_static: Value | None = None,
    w_sh: Value | None = None,
    h_0: Value | None = None,
) -> tuple[Value, ...]:
    """Caffe's RNN: a tanh state, and a tanh layer on it."""
    steps, outputs = _steps(x, cont, w_xh, bias_h, x_static, w_sh), []
    hidden = _state(h_0, x, w_hh)
    for gates, goes_on in steps:
        hidden = Tanh()(_linear(hidden * goes_on, w_hh, gates))
        outputs.append(Tanh()(_linear(hidden, w_ho, bias_o)))
    return pack(*outputs, N=None), pack(hidden, N=None)

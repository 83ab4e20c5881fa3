"""LSTM, GRU and the plain RNN."""

from collections.abc import Callable, Sequence

from cellcraft.convert.decomposition import Curve, gru_step, lstm_step, unrolled
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import assume
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Shape, Value, constant, format_shape
from cellcraft_kernel.operators.activations import (
    Clip,
    Elu,
    HardSigmoid,
    LeakyRelu,
    Relu,
    Sigmoid,
    Softplus,
    Tanh,
)
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.elementary import Abs
from cellcraft_kernel.operators.logic import Greater, cast, keep_where
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.recurrent import BACKWARDS, GRU, LSTM
from cellcraft_kernel.operators.shape import Split, Transpose

Names = tuple[str, ...] | None
Numbers = tuple[float, ...] | None


def _thresholded(alpha: float) -> Curve:
    return lambda x: keep_where(Greater()(x, constant(alpha, x.dtype)), x)


ACTIVATIONS: dict[str, tuple[Callable[..., Curve], tuple[float, ...]]] = {
    "relu": (Relu, ()),
    "tanh": (Tanh, ()),
    "sigmoid": (Sigmoid, ()),
    "softplus": (Softplus, ()),
    "softsign": (lambda: lambda x: x / (Abs()(x) + 1), ()),
    "leakyrelu": (LeakyRelu, (0.01,)),
    "elu": (Elu, (1.0,)),
    "thresholdedrelu": (_thresholded, (1.0,)),
    "hardsigmoid": (HardSigmoid, (0.2, 0.5)),
    "affine": (lambda a, b: lambda x: x * a + b, (1.0, 0.0)),
    "scaledtanh": (lambda a, b: lambda x: Tanh()(x * b) * a, (1.0, 1.0)),
}
"""What makes each activation, and the defaults of the alpha and the beta that it takes."""


def _recur(
    run: Callable[..., Sequence[Value]],
    operands: tuple[Value, Value, Value, Value | None],
    lengths: Value | None,
    states: Sequence[Value | None],
    direction: str,
    layout: int,
) -> tuple[Value, ...]:
    """Fill in what was left out, and put the batch second while `run` works."""

    def zeros(shape: Shape) -> Value:
        return Expand(shape)(constant(0, x.dtype))

    x, w, r, bias = operands
    if direction not in BACKWARDS:
        raise InvalidValueError(f"has no direction {direction!r}.")
    if not x.desc.rank == w.desc.rank == r.desc.rank == 3:
        raise ShapeError(f"expects an input and weights of three axes: {format_shape(x.shape)}.")
    swap = Transpose((1, 0, 2)) if layout else lambda value: value
    x = assume(swap(x), {2: w.shape[2]})
    shape = r.shape[0], x.shape[1], r.shape[2]
    initial = [assume(swap(s), dict(enumerate(shape))) if s else zeros(shape) for s in states]
    extra = [cast(assume(lengths, {0: x.shape[1]}), "int32")] if lengths else []
    y, *finals = run(x, w, r, bias or zeros((w.shape[0], 2 * w.shape[1])), *initial, *extra)
    return Transpose((2, 0, 1, 3))(y) if layout else y, *map(swap, finals)


def _curves(names: Names, usual: tuple[str, ...], alphas: Numbers, betas: Numbers) -> list[Curve]:
    """The activations of one direction. Each takes the next alpha and beta, if it has any."""
    given, chosen = (iter(alphas or ()), iter(betas or ())), []
    for name in map(str.lower, names or usual):
        if name not in ACTIVATIONS:
            raise InvalidValueError(f"has the activation {name!r:.80}, which ONNX does not have.")
        make, defaults = ACTIVATIONS[name]
        chosen.append((make, [next(*pair) for pair in zip(given, defaults, strict=False)]))
    forward, backward = chosen[: len(usual)], chosen[len(usual) :]
    if len(forward) < len(usual):
        raise InvalidValueError(f"needs {len(usual)} activations, but has {len(forward)}.")
    if backward and backward != forward:
        raise UnsupportedError("cannot run with other activations in each direction.")
    return [make(*numbers) for make, numbers in forward]


def _clipped(curve: Curve, limit: float | None) -> Curve:
    return curve if not limit else lambda x: curve(Clip(-limit, limit)(x))


@rule("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    activations: Names = None,
    activation_alpha: Numbers = None,
    activation_beta: Numbers = None,
    clip: float | None = None,
    input_forget: int = 0,
) -> tuple[Value, ...]:
    if peepholes or input_forget:
        raise UnsupportedError(f"cannot run with {'peepholes' if peepholes else 'coupled gates'}.")
    usual = ("Sigmoid", "Tanh", "Tanh")
    gate, squash, squash_cell = _curves(activations, usual, activation_alpha, activation_beta)
    step = lstm_step(_clipped(gate, clip), _clipped(squash, clip), squash_cell)
    is_fused = (gate, squash, squash_cell) == (Sigmoid(), Tanh(), Tanh()) and not clip
    fused = LSTM(hidden_size or r.sizes[-1], direction).all_outputs
    run = fused if is_fused else unrolled(step, direction, 2)
    return _recur(run, (x, w, r, bias), lengths, (initial_h, initial_c), direction, layout)


@rule("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    activations: Names = None,
    activation_alpha: Numbers = None,
    activation_beta: Numbers = None,
    clip: float | None = None,
    linear_before_reset: int = 0,
) -> tuple[Value, ...]:
    def reset_first(projected: Value, weight: Value, bias: Value, state: Value) -> list[Value]:
        from_input, weights, biases = (
            Split(axis, (2 * size, size)).all_outputs(value)
            for axis, value in ((1, projected), (0, weight), (0, bias))
        )
        gates = gate(from_input[0] + Gemm(transB=True)(state, weights[0], biases[0]))
        keep, reset = Split(1, (size, size)).all_outputs(gates)
        candidate = squash(from_input[1] + Gemm(transB=True)(reset * state, weights[1], biases[1]))
        return [candidate + keep * (state - candidate)]

    curves = _curves(activations, ("Sigmoid", "Tanh"), activation_alpha, activation_beta)
    gate, squash = (_clipped(curve, clip) for curve in curves)
    size = hidden_size or r.sizes[-1]
    fused = GRU(size, direction).all_outputs
    is_fused = linear_before_reset and (gate, squash) == (Sigmoid(), Tanh())
    step = gru_step(gate, squash) if linear_before_reset else reset_first
    run = fused if is_fused else unrolled(step, direction)
    return _recur(run, (x, w, r, bias), lengths, (initial_h,), direction, layout)


@rule("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    activations: Names = None,
    activation_alpha: Numbers = None,
    activation_beta: Numbers = None,
    clip: float | None = None,
) -> tuple[Value, ...]:
    def step(projected: Value, weight: Value, bias: Value, state: Value) -> list[Value]:
        return [curve(projected + Gemm(transB=True)(state, weight, bias))]

    curve = _clipped(_curves(activations, ("Tanh",), activation_alpha, activation_beta)[0], clip)
    run = unrolled(step, direction)
    return _recur(run, (x, w, r, bias), lengths, (initial_h,), direction, layout)

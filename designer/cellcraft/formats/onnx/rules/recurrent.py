"""LSTM, GRU and the plain RNN."""

from collections.abc import Callable, Sequence

from cellcraft.convert.decomposition import unrolled
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import assume
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Shape, Value, constant, format_shape
from cellcraft_kernel.operators.activations import Relu, Sigmoid, Tanh
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.recurrent import BACKWARDS, GRU, LSTM
from cellcraft_kernel.operators.shape import Split, Transpose

Names = tuple[str, ...] | None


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


def _require_plain(activations: Names, usual: tuple[str, ...], *options: object) -> None:
    if any(options) or tuple(activations or usual) not in (usual, usual * 2):
        raise UnsupportedError("has only the usual gates: no peepholes, clipping or coupling.")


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
    clip: float | None = None,
    input_forget: int = 0,
) -> tuple[Value, ...]:
    _require_plain(activations, ("Sigmoid", "Tanh", "Tanh"), peepholes, clip, input_forget)
    run = LSTM(hidden_size or r.sizes[-1], direction).all_outputs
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
    clip: float | None = None,
    linear_before_reset: int = 0,
) -> tuple[Value, ...]:
    def reset_first(projected: Value, weight: Value, bias: Value, state: Value) -> list[Value]:
        from_input, weights, biases = (
            Split(axis, (2 * size, size)).all_outputs(value)
            for axis, value in ((1, projected), (0, weight), (0, bias))
        )
        gates = Sigmoid()(from_input[0] + Gemm(transB=True)(state, weights[0], biases[0]))
        keep, reset = Split(1, (size, size)).all_outputs(gates)
        candidate = Tanh()(from_input[1] + Gemm(transB=True)(reset * state, weights[1], biases[1]))
        return [candidate + keep * (state - candidate)]

    _require_plain(activations, ("Sigmoid", "Tanh"), clip)
    size = hidden_size or r.sizes[-1]
    fused = GRU(size, direction).all_outputs
    run = fused if linear_before_reset else unrolled(reset_first, direction)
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
    clip: float | None = None,
) -> tuple[Value, ...]:
    def step(projected: Value, weight: Value, bias: Value, state: Value) -> list[Value]:
        return [curve(projected + Gemm(transB=True)(state, weight, bias))]

    curve = Relu() if activations and activations[0] == "Relu" else Tanh()
    _require_plain(activations, (curve.name,), clip)
    run = unrolled(step, direction)
    return _recur(run, (x, w, r, bias), lengths, (initial_h,), direction, layout)

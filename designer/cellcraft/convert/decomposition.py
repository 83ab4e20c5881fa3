"""Kernel operators spelled in simpler ones, for targets that lack them or some of their modes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.errors import CellcraftError, TraceError, UnsupportedError
from cellcraft_kernel.graph import Builder, Graph, Node, Value, constant, product
from cellcraft_kernel.operators.activations import HardSigmoid, Sigmoid, Tanh
from cellcraft_kernel.operators.broadcasting import Expand, broadcast_shapes
from cellcraft_kernel.operators.elementary import (
    Erf,
    Exp,
    Floor,
    Log,
    Max,
    Min,
    Reciprocal,
    Sign,
    Sqrt,
)
from cellcraft_kernel.operators.indexing import Gather, Pad, Slice
from cellcraft_kernel.operators.logic import And, Equal, Greater, Not, Or, Where, cast, keep_where
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.recurrent import BACKWARDS
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import Concat, Identity, Reshape, Transpose, splice

Step = Callable[..., Sequence[Value]]
Curve = Callable[[Value], Value]


def simplified(graph: Graph, target: str, accepts: Callable[[Node], bool]) -> Graph:
    """The graph in operators that the target `accepts`, or an error that names a node."""

    def spelled(node: Node, depth: int) -> Iterator[Node]:
        if accepts(node):
            yield node
            return
        try:
            with Builder() as builder:
                builder.origin = node.origin
                rewrite = REWRITES.get(node.operator.name) if depth < 4 else None
                results = rewrite(node.operator, *node.inputs) if rewrite else None
            if results is None:
                raise UnsupportedError(_lacking(node, target))
        except TraceError as error:
            refusal = UnsupportedError(f"{_lacking(node, target)} It would go with fixed sizes.")
            refusal.origin = node.origin
            raise refusal from error
        except CellcraftError as error:
            error.origin = node.origin
            raise
        for inner in builder.graph.nodes:
            yield from spelled(inner, depth + 1)
        values = [results] if isinstance(results, Value) else results
        for new, old in zip(values, node.outputs, strict=True):
            yield Node(Identity(), (new,), (old,), node.origin)

    graph = decomposed(remove_dead_code(replace(graph, updates={})))
    nodes = [each for node in graph.nodes for each in spelled(node, 0)]
    return remove_dead_code(replace(graph, nodes=nodes))


def _lacking(node: Node, target: str) -> str:
    name = getattr(node.operator, "function", None)
    name = f"with {name}" if isinstance(name, str) else node.operator.name
    return f"computes {name} in a way that Cellcraft cannot write in {target}."


def _number(value: float, like: Value) -> Value:
    return constant(value, like.dtype)


def _if_positive(x: Value, otherwise: Value) -> Value:
    return Where()(Greater()(x, _number(0, x)), x, otherwise)


def _clip(x: Value, low: float | None, high: float | None) -> Value:
    x = x if low is None else Max()(x, _number(low, x))
    return x if high is None else Min()(x, _number(high, x))


def _gelu(operator: Any, x: Value) -> Value:
    if operator.approximate == "none":
        return x * (Erf()(x / math.sqrt(2)) + 1) * 0.5
    return x * 0.5 * (Tanh()((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)


def _layer_norm(operator: Any, x: Value, gamma: Value, beta: Value) -> list[Value]:
    average = ReduceMean(tuple(range(operator.axis % x.desc.rank, x.desc.rank)), True)
    centred = x - (mean := average(x))
    deviation = Sqrt()(average(centred * centred) + operator.epsilon)
    return [centred / deviation * gamma + beta, mean, Reciprocal()(deviation)]


def _batch_norm(operator: Any, x: Value, *parameters: Value) -> Value:
    if x.desc.rank != 4:
        images = Reshape((*x.shape[:2], product(x.shape[2:]), 1))(x)
        return Reshape(x.shape)(operator(images, *parameters))
    gamma, beta, mean, variance = (Reshape((*each.shape, 1, 1))(each) for each in parameters)
    scale = gamma / Sqrt()(variance + operator.epsilon)
    return x * scale + (beta - mean * scale)


def _modulo(operator: Any, a: Value, b: Value) -> Value:
    wide_a, wide_b = (x if x.dtype.kind == "f" else cast(x, "float64") for x in (a, b))
    ratio = wide_a / wide_b
    whole = Sign()(ratio) * Floor()(ratio * Sign()(ratio)) if operator.fmod else Floor()(ratio)
    return cast(wide_a - whole * wide_b, a.dtype)


def _part(x: Value, axis: int, start: Any, length: Any) -> Value:
    return Slice((start,), (start + length,), (axis % x.desc.rank,), (1,))(x)


def _split(operator: Any, x: Value) -> list[Value]:
    sizes = operator.split
    return [_part(x, operator.axis, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def _picked(operator: Slice, x: Value) -> Value:
    """A slice as a choice of places along each axis, whichever way it runs."""
    for axis, part in enumerate(operator.slices(x.desc.rank)):
        if part != slice(None):
            x = Gather(axis)(x, constant(np.arange(int(x.shape[axis]))[part]))
    return x


def _pad(operator: Pad, x: Value) -> Value:
    for axis, (before, after) in enumerate(operator.pairs):
        if (before or after) and operator.mode == "constant":
            fill = _number(operator.constant_value, x)
            left, right = (
                [Expand(splice(x.shape, axis, n))(fill)] * (n > 0) for n in (before, after)
            )
            x = Concat(axis)(*left, x, *right)
        elif before or after:
            places = Pad((before, after), operator.mode).compute(np.arange(int(x.shape[axis])))
            x = Gather(axis)(x, constant(places))
    return x


def _resize(operator: Any, x: Value) -> Value:
    for axis, size in zip(operator.axes, operator.sizes, strict=True):
        terms = []
        for sources, weights in operator.taps(int(x.shape[axis]), int(size)):
            picked, after = Gather(axis)(x, constant(sources)), x.desc.rank - axis - 1
            shares = (
                None if weights is None else constant(weights.reshape(-1, *[1] * after), x.dtype)
            )
            terms.append(picked * shares if shares else picked)
        x = sum(terms[1:], terms[0])
    return x


def _with_height(operator: Any, x: Value, *others: Value) -> Value | None:
    """An operator along one axis, as that along two of which the first is 1."""
    if x.desc.rank != 3:
        return None
    changes = {
        name: (0, value[0], 0, value[1])
        if name == "pads"
        else (int(name != "output_padding"), *value)
        for name, value in operator.attributes.items()
        if isinstance(value, tuple) and value
    }
    tall = [
        Reshape(splice(v.shape, 2, 1, v.shape[2]))(v) if v.desc.rank == 3 else v
        for v in (x, *others)
    ]
    y: Value = replace(operator, **changes)(*tall)
    return Reshape(splice(y.shape, 2))(y)


def _margins(operator: Any, x: Value) -> tuple[int, ...]:
    """A pool's padding along all axes, with the cells over which its last window hangs."""
    window, rank = operator.window, x.desc.rank - 2
    after = list(operator.pads[rank:])
    for axis, count in enumerate(operator.pooled(x.desc).shape[2:] if operator.ceil_mode else ()):
        reach = (count - 1) * window.strides[axis] + window.spans[axis]
        after[axis] = max(int(reach - x.shape[2 + axis] - operator.pads[axis]), 0)
    return 0, 0, *operator.pads[:rank], 0, 0, *after


def _pool(operator: Any, x: Value) -> Value | None:
    if x.desc.rank != 4:
        return _with_height(operator, x)
    if not (any(operator.pads) or operator.ceil_mode):
        return None
    geometry = operator.kernel_shape, operator.strides, (0,) * 4, operator.dilations
    if isinstance(operator, MaxPool):
        return MaxPool(*geometry)(
            Pad(_margins(operator, x), constant_value=np.finfo(x.dtype).min.item())(x)
        )
    y = AveragePool(*geometry)(Pad(_margins(operator, x))(x))
    if operator.count_include_pad and not operator.ceil_mode:
        return y
    counts = operator.counts(tuple(map(int, x.shape[2:])), tuple(map(int, y.shape[2:])))
    return y * constant(math.prod(operator.kernel_shape) / counts, x.dtype)


def _by_groups(operator: Any, x: Value, weight: Value, *bias: Value) -> Value:
    def share(whole: Value, axis: int, index: int) -> Value:
        size = whole.shape[axis] // operator.group
        return _part(whole, axis, index * size, size)

    single = replace(operator, group=1)
    return Concat(1)(
        *(
            single(share(x, 1, index), *(share(each, 0, index) for each in (weight, *bias)))
            for index in range(operator.group)
        )
    )


def _convolution(operator: Any, x: Value, *others: Value) -> Value | None:
    if x.desc.rank != 4:
        return _with_height(operator, x, *others)
    if operator.group > 1:
        return _by_groups(operator, x, *others)
    margins = (0, 0, *operator.pads[:2], 0, 0, *operator.pads[2:])
    return replace(operator, pads=(0,) * 4)(Pad(margins)(x), *others) if any(margins) else None


def _transposed_convolution(operator: Any, x: Value, weight: Value, *bias: Value) -> Value | None:
    if x.desc.rank != 4:
        return _with_height(operator, x, weight, *bias)
    if not (any(operator.pads) or any(operator.output_padding)):
        return _by_groups(operator, x, weight, *bias) if operator.group > 1 else None
    # The whole of the transposed convolution, then zeros where it is too short, then the cut.
    y: Value = replace(operator, pads=(0,) * 4, output_padding=())(x, weight)
    sizes = operator.infer(x.desc, weight.desc).shape[2:]
    y = Pad((0,) * 6 + operator.output_padding)(y) if any(operator.output_padding) else y
    starts = operator.pads[:2]
    y = Slice(starts, (starts[0] + sizes[0], starts[1] + sizes[1]), (2, 3), (1, 1))(y)
    return y + Reshape((*bias[0].shape, 1, 1))(bias[0]) if bias else y


def _stacked_product(operator: Any, a: Value, b: Value) -> Value:
    """A matrix product whose stacks of matrices are broadcast beforehand."""
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = Reshape((*b.shape, 1))(b) if b.desc.rank == 1 else b
    left, right = (Expand(stack + ((1, *x.shape)[-2:]))(x) for x in (a, columns))
    return Reshape(operator.infer(a.desc, b.desc).shape)(operator(left, right))


def unrolled(step: Step, direction: str, count: int = 1) -> Callable[..., list[Value]]:
    """A recurrence with `count` states, on LSTM's inputs, as ordinary operators for each step.

    `step(projected input, hidden weight, its bias, *states)` gives the next states.
    """

    def row(x: Value, index: int) -> Value:
        return Reshape(x.shape[1:])(_part(x, 0, index, 1))

    def run(x: Value, w: Value, r: Value, bias: Value, *rest: Value) -> list[Value]:
        steps, batch, (sides, rows, size) = int(x.shape[0]), x.shape[1], r.shape
        sequences, finals = [], []
        for side, backwards in enumerate(BACKWARDS[direction]):
            w_bias, r_bias = (_part(row(bias, side), 0, start, rows) for start in (0, rows))
            flat = Reshape((steps * batch, x.shape[2]))(x)
            projected = Reshape((steps, batch, rows))(Gemm(transB=True)(flat, row(w, side), w_bias))
            states, weight, outputs = [row(s, side) for s in rest[:count]], row(r, side), {}
            for t in range(steps)[:: -1 if backwards else 1]:
                new = list(step(row(projected, t), weight, r_bias, *states))
                output = new[0]
                for lengths in rest[count:]:
                    active = Greater()(Reshape((batch, 1))(lengths), _number(t, lengths))
                    new = [Where()(active, *pair) for pair in zip(new, states, strict=True)]
                    output = keep_where(active, output)
                states, outputs[t] = new, Reshape((1, 1, batch, size))(output)
            sequences.append(Concat(0)(*[outputs[t] for t in range(steps)]))
            finals.append(states)
        ends = [Reshape((sides, batch, size))(Concat(0)(*s)) for s in zip(*finals, strict=True)]
        return [Concat(1)(*sequences), *ends]

    return run


def _gates(sums: Value, count: int) -> list[Value]:
    size = sums.shape[1] // count
    return [_part(sums, 1, index * size, size) for index in range(count)]


def lstm_step(gate: Curve, squash: Curve, squash_cell: Curve) -> Step:
    """One step of an LSTM, with these activations for its gates, its candidate and its cell."""

    def step(given: Value, weight: Value, bias: Value, hidden: Value, cell: Value) -> list[Value]:
        *gates, candidate = _gates(given + Gemm(transB=True)(hidden, weight, bias), 4)
        admit, emit, keep = map(gate, gates)
        cell = keep * cell + admit * squash(candidate)
        return [emit * squash_cell(cell), cell]

    return step


def gru_step(gate: Curve, squash: Curve) -> Step:
    """One step of a GRU that resets after its product, with these activations."""

    def step(given: Value, weight: Value, bias: Value, hidden: Value) -> list[Value]:
        inner = _gates(Gemm(transB=True)(hidden, weight, bias), 3)
        outer = _gates(given, 3)
        keep, reset = (gate(a + b) for a, b in zip(inner[:2], outer[:2], strict=True))
        candidate = squash(outer[2] + reset * inner[2])
        return [candidate + keep * (hidden - candidate)]

    return step


def _scanning(operator: Any, x: Value, *others: Value) -> list[Value]:
    """A recurrence that gives steps, batch and features as a layer does, a step at a time."""
    swap = Transpose((1, 0, 2)) if operator.batch_first else Identity()
    y, *states = REWRITES[operator.recurrence.name](operator.recurrence, swap(x), *others)  # type: ignore[misc]
    steps, sides, batch, size = y.shape
    return [swap(Reshape((steps, batch, sides * size))(Transpose((0, 2, 1, 3))(y))), *states]


REWRITES: dict[str, Callable[..., Value | Sequence[Value] | None]] = {
    "LeakyRelu": lambda op, x: _if_positive(x, x * op.alpha),
    "PRelu": lambda _, x, slope: _if_positive(x, x * slope),
    "Elu": lambda op, x: _if_positive(x, (Exp()(_clip(x, None, 0)) - 1) * op.alpha),
    "Clip": lambda op, x: _clip(x, op.min, op.max),
    "HardSigmoid": lambda op, x: _clip(x * op.alpha + op.beta, 0, 1),
    "HardSwish": lambda _, x: x * HardSigmoid(1 / 6, 0.5)(x),
    "Gelu": _gelu,
    "Expm1": lambda _, x: Exp()(x) - 1,
    "Log1p": lambda _, x: Log()(x + 1),
    "Sinh": lambda _, x: (Exp()(x) - Exp()(-x)) * 0.5,
    "Cosh": lambda _, x: (Exp()(x) + Exp()(-x)) * 0.5,
    "IsNaN": lambda _, x: Not()(Equal()(x, x)),
    "IsInf": lambda _, x: Equal()(x * Sign()(x), _number(math.inf, x)),
    "Xor": lambda _, a, b: And()(Or()(a, b), Not()(And()(a, b))),
    "Mod": _modulo,
    "MatMul": _stacked_product,
    "Range": lambda op: constant(op.compute()),
    "Split": _split,
    "Slice": _picked,
    "Pad": _pad,
    "Resize": _resize,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Scanning": _scanning,
    "LSTM": lambda op, *inputs: unrolled(lstm_step(Sigmoid(), Tanh(), Tanh()), op.direction, 2)(
        *inputs
    ),
    "GRU": lambda op, *inputs: unrolled(gru_step(Sigmoid(), Tanh()), op.direction)(*inputs),
}

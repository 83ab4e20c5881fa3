"""The layer or the function of the Cell library that does what a kernel operator does."""

import operator as python
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellcraft import nn, ops
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Array, Node, Symbolic, Value, Weight
from cellcraft_kernel.operators.indexing import END
from cellcraft_kernel.operators.shape import Identity


class Made(NamedTuple):
    layer: nn.Cell
    apply: Callable[..., Any] | None = None
    operands: Sequence[Value] = ()
    """What `apply` takes. Without them, the layer is called on the node's first input."""


def is_liftable(node: Node) -> bool:
    op: Any = node.operator
    rank, has_weights = node.inputs[0].desc.rank if node.inputs else 0, _has_weights(node)
    match op.name:
        case "Conv":
            return rank == 4
        case "ConvTranspose":
            is_plain = op.pads[:2] == op.pads[2:] and not any(op.output_padding)
            return rank == 4 and has_weights and is_plain
        case "BatchNormalization":
            return rank in (2, 4) and has_weights
        case "MaxPool" | "AveragePool":
            fits = all(2 * pad <= n for pad, n in zip(op.pads, op.kernel_shape, strict=False))
            is_even = op.pads[:2] == op.pads[2:] and fits and op.name == "MaxPool"
            return rank == 4 and not op.ceil_mode and (is_even or not any(op.pads))
        case "LSTM" | "GRU":
            is_whole = node.inputs[-1].dtype.kind == "f" and op.direction != "reverse"
            return is_whole and all(value.has_array for value in node.inputs[1:4])
        case "Resize":
            return bool(_interpolation(op, node.inputs[0]))
        case "Pad":
            # PyTorch and MindSpore reflect only along the axes after the channels.
            is_spatial = rank in (3, 4) and not any(map(any, op.pairs[:2]))
            return bool(op.mode == "constant" or (op.mode == "reflect" and is_spatial))
        case "Elu":
            return bool(op.alpha == 1)
    return op.name in FUNCTIONS or isinstance(op, Identity)


def _has_weights(node: Node) -> bool:
    return all(value.has_array for value in node.inputs[1:])


def _filled(layer: nn.Cell, **sources: tuple[Value, Array] | Value) -> nn.Cell:
    """Each source is a weight, perhaps with its values in the layer's layout."""
    for name, source in sources.items():
        value, array = source if isinstance(source, tuple) else (source, source.array)
        parameter = getattr(layer, name)
        parameter.set_data(np.array(array).reshape(parameter.shape))
        parameter.requires_grad &= isinstance(value, Weight) and value.trainable
    return layer


def _conv_options(op: Any) -> dict[str, Any]:
    top, left, bottom, right = op.pads
    padding = {"padding": top if len(set(op.pads)) == 1 else (top, bottom, left, right)}
    options = {"stride": _short(op.strides), "dilation": _short(op.dilations)}
    return options | ({"pad_mode": "pad", **padding} if any(op.pads) else {"pad_mode": "valid"})


def _short(pair: Sequence[Any]) -> Any:
    return pair[0] if len(set(pair)) == 1 else tuple(pair)


def _conv(op: Any, node: Node) -> Made | None:
    x, weight, *bias = node.inputs
    if not _has_weights(node):
        return None
    kind = nn.Conv2d if op.name == "Conv" else nn.Conv2dTranspose
    layer = kind(
        int(x.shape[1]), int(node.output.shape[1]), _short(weight.shape[2:]), **_conv_options(op),
        group=op.group, has_bias=bool(bias), dtype=x.dtype.name,
    )  # fmt: skip
    return Made(_filled(layer, weight=weight, **dict(zip(["bias"], bias, strict=False))))


def _dense(op: Any, node: Node) -> Made | None:
    x, weight, *bias = node.inputs
    is_plain = op.name == "MatMul" or (op.alpha == op.beta == 1 and not op.transA)
    is_plain &= all(each.shape[-1:] == node.output.shape[-1:] for each in bias)
    is_plain &= all(
        each.array.size == each.shape[-1] for each in bias if is_plain and each.has_array
    )
    if not (is_plain and _has_weights(node) and weight.desc.rank == 2 and x.dtype.kind == "f"):
        return None
    rows = weight.array if getattr(op, "transB", False) else weight.array.T
    layer = nn.Dense(rows.shape[1], rows.shape[0], has_bias=bool(bias), dtype=x.dtype.name)
    return Made(_filled(layer, weight=(weight, rows), **dict(zip(["bias"], bias, strict=False))))


def _batch_norm(op: Any, node: Node) -> Made:
    x, gamma, beta, mean, variance = node.inputs
    kind = nn.BatchNorm2d if x.desc.rank == 4 else nn.BatchNorm1d
    layer = kind(gamma.sizes[0], op.epsilon, dtype=x.dtype.name)
    return Made(_filled(layer, gamma=gamma, beta=beta, moving_mean=mean, moving_variance=variance))


def _layer_norm(op: Any, node: Node) -> Made | None:
    x, gamma, beta = node.inputs
    if not _has_weights(node):
        return None
    layer = nn.LayerNorm(gamma.sizes, op.axis, op.axis, epsilon=op.epsilon, dtype=x.dtype.name)
    return Made(_filled(layer, gamma=gamma, beta=beta))


def _standardise(op: Any, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    axes = tuple(range(op.axis % x.ndim, x.ndim))
    centred = x - ops.mean(x, axes, True)
    return centred * ops.rsqrt(ops.mean(centred * centred, axes, True) + op.epsilon) * gamma + beta


def _pool(op: Any, node: Node) -> Made:
    options: dict[str, Any] = {}
    if any(op.pads) or max(op.window.dilations) > 1:
        options = {"pad_mode": "pad", "padding": _short(op.pads[:2])}
        options["dilation"] = _short(op.window.dilations)
    kind = nn.MaxPool2d if op.name == "MaxPool" else nn.AvgPool2d
    return Made(kind(_short(op.kernel_shape), _short(op.strides), **options))


def _recurrent(op: Any, node: Node) -> Made:
    x, w, r, bias, *states = node.inputs
    sides, kind = int(w.shape[0]), nn.LSTM if op.name == "LSTM" else nn.GRU
    layer = kind(w.sizes[2], op.hidden_size, bidirectional=sides == 2, dtype=x.dtype.name)
    halves = np.split(bias.array, 2, axis=1)
    parts = {"weight_ih": (w, w.array), "weight_hh": (r, r.array)}
    parts |= {"bias_ih": (bias, halves[0]), "bias_hh": (bias, halves[1])}
    for side, suffix in enumerate(layer.suffixes):
        for name, (source, array) in parts.items():
            gates = array[side].reshape(op.gates, -1)[np.argsort(layer.gate_order)]
            _filled(layer, **{f"{name}_l0{suffix}": (source, gates)})

    def apply(sequences: Tensor, *first: Tensor) -> list[Tensor]:
        y, last = layer(sequences, first if len(first) > 1 else first[0])
        y = y.reshape(y.shape[0], -1, sides, op.hidden_size).swapaxes(1, 2)
        return [y, *(last if isinstance(last, tuple) else [last])]

    return Made(layer, apply, [x, *states])


LAYERS: dict[str, Callable[[Any, Node], Made | None]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _conv),
    **dict.fromkeys(("Gemm", "MatMul"), _dense),
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
    **dict.fromkeys(("LSTM", "GRU"), _recurrent),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
}


def _gemm(op: Any, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    y = (a.swapaxes(0, 1) if op.transA else a) @ (b.swapaxes(0, 1) if op.transB else b)
    y = y if op.alpha == 1 else y * op.alpha
    return y if c is None else y + (c if op.beta == 1 else c * op.beta)


def _interpolation(op: Any, x: Any) -> dict[str, Any]:
    """The arguments of `ops.interpolate`, if it can do the same."""
    if len(x.shape) != 4 or not set(op.axes) <= {2, 3} or op.scale or op.antialias:
        return {}
    sizes = dict(enumerate(x.shape)) | dict(zip(op.axes, op.sizes, strict=True))
    factor = next((k for k in range(2, 33) if all(sizes[a] == k * x.shape[a] for a in (2, 3))), 0)
    placing, options = op.coordinate_transformation_mode, {"size": (sizes[2], sizes[3])}
    if op.mode == "linear" and placing in ("half_pixel", "align_corners"):
        return {**options, "mode": "bilinear", "align_corners": placing == "align_corners"}
    rounding = placing, op.nearest_mode
    is_repeat = factor and "half_pixel" in placing and op.nearest_mode.startswith("round")
    if op.mode == "nearest" and (rounding == ("asymmetric", "floor") or is_repeat):
        scaling = {"scale_factor": float(factor), "recompute_scale_factor": True}
        return {**(scaling if factor else options), "mode": "nearest"}
    return {}


def _slice(op: Any, x: Tensor) -> Tensor:
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(op.axes, op.starts, op.ends, op.steps, strict=True):
        first, last = (None if bound in (END, -END) else bound for bound in (start, end))
        index[axis] = slice(first, last, None if step == 1 else step)
    return x[tuple(index[: max((axis % x.ndim for axis in op.axes), default=0) + 1])]


def _pad(op: Any, x: Tensor) -> Tensor:
    if op.mode == "constant":
        return ops.pad(x, sum(op.pairs[::-1], ()), value=op.constant_value)
    return ops.pad(x, sum(op.pairs[:1:-1], ()), op.mode)


def _assume(op: Any, x: Tensor) -> Tensor:
    """A slice that takes everything, but whose size is spelled in the way that is wanted."""
    return x[tuple(slice(None if a == b else b) for a, b in zip(x.shape, op.shape, strict=True))]


def _reshape(op: Any, x: Tensor) -> Tensor:
    """The first size that is not known is left to be worked out."""
    free = next((axis for axis, n in enumerate(op.shape) if isinstance(n, Symbolic)), None)
    plain = [axis for axis, n in enumerate(op.shape) if isinstance(n, Symbolic) and not n.name]
    free = plain[0] if plain else free
    return ops.reshape(x, tuple(-1 if axis == free else n for axis, n in enumerate(op.shape)))


def _divide(op: Any, a: Tensor, b: Any) -> Tensor:
    return a / b if a.value.dtype.kind == "f" else ops.cast(a / b, a.dtype)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *operands: function(*operands)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda op, x: function(x, op.axes, op.keepdims) if op.axes else x


_SAME_NAME = "Abs Ceil Cos Erf Exp Floor HardSwish Log Neg Reciprocal Relu Round Sigmoid Sign Sin"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _plain(getattr(ops, name.lower())) for name in _SAME_NAME.split()},
    **{name: _plain(getattr(ops, name.lower())) for name in ("Softplus", "Sqrt", "Tanh", "Where")},
    **{name: _plain(getattr(python, name.lower())) for name in ("Add", "Sub", "Mul", "Pow")},
    "Div": _divide,
    "MatMul": _plain(python.matmul),
    "Equal": _plain(python.eq),
    "Less": _plain(python.lt),
    "LessOrEqual": _plain(python.le),
    "Greater": _plain(python.gt),
    "GreaterOrEqual": _plain(python.ge),
    "And": _plain(ops.logical_and),
    "Or": _plain(ops.logical_or),
    "Not": _plain(ops.logical_not),
    "IsNaN": _plain(ops.isnan),
    "Max": _plain(ops.maximum),
    "Min": _plain(ops.minimum),
    "ReduceSum": _reduction(ops.sum),
    "ReduceMean": _reduction(ops.mean),
    "ReduceProd": _reduction(ops.prod),
    "ReduceMax": _reduction(ops.amax),
    "ReduceMin": _reduction(ops.amin),
    "ArgMax": lambda op, x: ops.argmax(x, op.axis, op.keepdims),
    "ArgMin": lambda op, x: ops.cast(ops.argmin(x, op.axis, op.keepdims), "int64"),
    "TopK": lambda op, x: ops.topk(x, op.k, op.axis, op.largest),
    "CumSum": lambda op, x: (
        ops.flip(ops.cumsum(ops.flip(x, (op.axis,)), op.axis), (op.axis,))
        if op.reverse
        else ops.cumsum(x, op.axis)
    ),
    "LeakyRelu": lambda op, x: ops.leaky_relu(x, op.alpha),
    "Elu": lambda op, x: ops.elu(x),
    "Gelu": lambda op, x: ops.gelu(x, op.approximate),
    "Clip": lambda op, x: x if op.min is op.max is None else ops.clamp(x, op.min, op.max),
    "Softmax": lambda op, x: ops.softmax(x, op.axis),
    "LogSoftmax": lambda op, x: ops.log_softmax(x, op.axis),
    "Cast": lambda op, x: ops.cast(x, op.to),
    "Reshape": _reshape,
    "AssumeShape": _assume,
    "Transpose": lambda op, x: ops.transpose(x, op.perm),
    "Concat": lambda op, *parts: ops.concat(parts, op.axis),
    "Expand": lambda op, x: ops.broadcast_to(x, op.infer(x.value.desc).shape),
    "Slice": _slice,
    "Gather": lambda op, x, places: ops.gather(x, places, op.axis),
    "GatherElements": lambda op, x, places: ops.gather_elements(x, op.axis, places),
    "GatherND": _plain(ops.gather_nd),
    "Range": lambda op: ops.arange(op.start, op.limit, op.delta, dtype="int64"),
    "Pad": _pad,
    "Resize": lambda op, x: ops.interpolate(x, **_interpolation(op, x)),
    "Gemm": _gemm,
    "Conv": lambda op, x, weight, bias=None: ops.conv2d(
        x, weight, bias, **_conv_options(op), groups=op.group
    ),
    "LayerNormalization": _standardise,
}

"""The function of `ops` that does what one kernel operator does."""

import operator as python
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cellcraft import ops
from cellcraft.convert.raising.layers import convolution_padding, short
from cellcraft.convert.raising.matching import Made
from cellcraft.convert.raising.tensors import StoredTensors
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Node, Symbolic, Value
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.operators.arithmetic import Binary
from cellcraft_kernel.operators.indexing import END


def as_function(node: Node, stored: StoredTensors) -> Made | None:
    name = node.operator.name
    if name not in FUNCTIONS or (
        name in CONDITIONS and not CONDITIONS[name](node.operator, *node.inputs)
    ):
        return None
    return Made(partial(FUNCTIONS[name], node.operator), _operands(node, stored))


def _operands(node: Node, stored: StoredTensors) -> list[Any]:
    """A node's inputs, with a single constant beside a tensor as a plain number."""

    def number(value: Value, beside: Value) -> Any:
        is_single = stored.is_constant(value) and set(value.shape) <= {1}
        if not is_single or value.desc.rank > beside.desc.rank or value.dtype != beside.dtype:
            return value
        item = stored.array(value).flat[0]
        plain = float(str(item)) if value.dtype.kind == "f" else item.item()
        return plain if np.isfinite(item) else value

    name, inputs = node.operator.name, list(node.inputs)
    if name == "Gather" and stored.is_constant(inputs[1]) and not inputs[1].shape:
        return [inputs[0], int(stored.array(inputs[1]))]
    if not isinstance(node.operator, Binary) or name in ("PRelu", "And", "Or"):
        return inputs
    first, second = inputs
    if (plain := number(second, first)) is not second:
        return [first, plain]
    return [number(first, second) if name in ("Add", "Sub", "Mul") else first, second]


def _standardise(op: Any, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    axes = tuple(range(op.axis % x.ndim, x.ndim))
    centred = x - ops.mean(x, axes, True)
    return centred * ops.rsqrt(ops.mean(centred * centred, axes, True) + op.epsilon) * gamma + beta


def _batch_norm(op: Any, x: Tensor, *vectors: Tensor) -> Tensor:
    gamma, beta, mean, variance = (ops.reshape(v, (-1, *[1] * (x.ndim - 2))) for v in vectors)
    return (x - mean) * ops.rsqrt(variance + op.epsilon) * gamma + beta


def _convolve(op: Any, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    extents = {"stride": short(op.strides), "dilation": short(op.dilations)}
    convolve: Any = (ops.conv1d, ops.conv2d, ops.conv3d)[x.ndim - 3]
    y: Tensor = convolve(
        x, weight, bias, **extents, **convolution_padding(op.pads), groups=op.group
    )
    return y


def _gemm(op: Any, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    y = (a.swapaxes(0, 1) if op.transA else a) @ (b.swapaxes(0, 1) if op.transB else b)
    y = y if op.alpha == 1 else y * op.alpha
    return y if c is None else y + (c if op.beta == 1 else c * op.beta)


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
    """A reshape that leaves one size to be worked out: the likeliest to change with a layer's."""
    old, new = x.shape, op.shape
    # Beside fixed sizes alone, an axis of 1 may be a batch, which a reshape lets one free.
    for axis in reversed(range(max(len(old), len(new)) if symbols_in(old) else 0)):
        if new[axis : axis + 1] == (1,) and new[:axis] + new[axis + 1 :] == old:
            return ops.expand_dims(x, axis)
        if old[axis : axis + 1] == (1,) and old[:axis] + old[axis + 1 :] == new:
            return ops.squeeze(x, axis)
    symbolic = [axis for axis, size in enumerate(new) if isinstance(size, Symbolic)]
    computed = [axis for axis in symbolic if not new[axis].name]
    is_of_features = old[:-1] == new[:-2] or old[:-2] == new[:-1]
    by_size = sorted(set(range(len(new))) - set(symbolic), key=lambda axis: -new[axis])
    free = [*computed, *[len(new) - 1] * is_of_features, *symbolic, *by_size][:1]
    return ops.reshape(
        x, tuple(-1 if [at] == free and 0 not in new else n for at, n in enumerate(new))
    )


def _gather(op: Any, x: Tensor, places: Tensor | int) -> Tensor:
    if isinstance(places, int):
        return x[(*[slice(None)] * (op.axis % x.ndim), places)]
    return ops.gather(x, places, op.axis)


def _split(op: Any, x: Tensor) -> Any:
    if len(set(op.split)) == 1:
        return ops.chunk(x, len(op.split), op.axis)
    return ops.split(x, op.split, op.axis)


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
    "HardSigmoid": lambda op, x: ops.clamp(x * op.alpha + op.beta, 0, 1),
    "PRelu": lambda _, x, slopes: ops.where(x > 0, x, x * slopes),
    "StopGradient": _plain(ops.stop_gradient),
    "Clip": lambda op, x: x if op.min is op.max is None else ops.clamp(x, op.min, op.max),
    "Cast": lambda op, x: ops.cast(x, op.to),
    "Reshape": _reshape,
    "AssumeShape": _assume,
    "Transpose": lambda op, x: ops.transpose(x, op.perm),
    "Concat": lambda op, *parts: ops.concat(parts, op.axis),
    "Expand": lambda op, x: ops.broadcast_to(x, op.infer(x.value.desc).shape),
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "GatherElements": lambda op, x, places: ops.gather_elements(x, op.axis, places),
    "GatherND": _plain(ops.gather_nd),
    "Range": lambda op: ops.arange(op.start, op.limit, op.delta, dtype="int64"),
    "Pad": _pad,
    "Gemm": _gemm,
    "Conv": _convolve,
    "ConvTranspose": lambda op, x, weight, bias=None: ops.conv_transpose2d(
        x, weight, bias, op.strides, op.pads[:2], op.output_padding or 0, op.group, op.dilations
    ),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _standardise,
}
CONDITIONS: dict[str, Callable[..., Any]] = {
    "Conv": lambda op, x, *_: x.desc.rank in (4, 5) or (x.desc.rank == 3 and len({*op.pads}) == 1),
    "ConvTranspose": lambda op, x, *_: x.desc.rank == 4 and op.pads[:2] == op.pads[2:],
    "Split": lambda op, _: all(isinstance(size, int) and size > 0 for size in op.split),
    # PyTorch and MindSpore reflect only along the axes after the channels.
    "Pad": lambda op, x: (
        op.mode == "constant"
        or (op.mode == "reflect" and x.desc.rank in (3, 4) and not any(map(any, op.pairs[:2])))
    ),
}
"""For the functions that cannot do all that their operators can, when they can."""

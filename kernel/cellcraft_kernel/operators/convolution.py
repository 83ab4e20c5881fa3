"""Convolution over any number of spatial axes, and the two operators that are its gradients.

Each of the three is a matrix product with *columns*: the input cells under the window, a column
for each position. Each has the other two as its gradients.
"""

import math
from collections.abc import Iterator

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Dim,
    Node,
    Operator,
    TensorDesc,
    Value,
    format_shape,
    product,
)
from cellcraft_kernel.operators.broadcasting import ReduceSum
from cellcraft_kernel.operators.operands import check_same_floats, check_shape
from cellcraft_kernel.operators.windows import Window

COLUMN_CELLS = 2**21
"""Columns are made for a few samples at a time, of about this many cells in all."""


class Convolution(Operator, abstract=True):
    strides: tuple[int, ...]
    pads: tuple[int, ...]
    dilations: tuple[int, ...]
    group: int = 1

    def window(self, kernel: tuple[int, ...]) -> Window:
        return Window(kernel, self.strides, self.pads, self.dilations)

    def forward(self) -> "Conv":
        return Conv(self.strides, self.pads, self.dilations, self.group)

    def input_gradient(self, x: Value, weight: Value, dy: Value) -> Value:
        window = self.window(weight.sizes[2:])
        unreached = tuple(
            int(size - span) % stride
            for size, span, stride in zip(
                window.padded_sizes(x.shape[2:]), window.spans, self.strides, strict=True
            )
        )
        backward = ConvTranspose(self.strides, self.pads, self.dilations, self.group, unreached)
        return backward(dy, weight)

    def weight_gradient(self, x: Value, weight: Value, dy: Value) -> Value:
        geometry = self.strides, self.pads, self.dilations, self.group
        return ConvWeightGradient(*geometry, kernel_shape=weight.sizes[2:])(x, dy)

    def _check_weight(self, x: TensorDesc, weight: TensorDesc) -> Window:
        window = self.window(weight.sizes[2:])
        window.check(x)
        if self.group < 1 or 0 in weight.shape or weight.shape[0] % self.group:
            raise ShapeError(
                f"cannot split a weight of {format_shape(weight.shape)} into {self.group} groups."
            )
        return window

    def _grouped(self, x: Array) -> Array:
        """N×C×… as N × groups × channels of a group × positions."""
        return x.reshape(len(x), self.group, x.shape[1] // self.group, math.prod(x.shape[2:]))

    def _columns(
        self, x: Array, window: Window, positions: tuple[int, ...]
    ) -> Iterator[tuple[slice, Array]]:
        for part in _parts(len(x), x.shape[1], window, positions):
            columns = np.stack(list(window.taps(window.pad(x[part], positions), positions)), 2)
            yield part, columns.reshape(len(columns), self.group, -1, math.prod(positions))


class Conv(Convolution):
    """Takes x (N×C×…), a weight (out × C/group × kernel…) and, optionally, a bias."""

    def infer(
        self, x: TensorDesc, weight: TensorDesc, bias: TensorDesc | None = None
    ) -> TensorDesc:
        window = self._check_weight(x, weight)
        check_same_floats(x, weight, bias)
        _check_channels(x, weight.shape[1] * self.group)
        check_shape("the bias", bias, weight.shape[:1])
        return TensorDesc((x.shape[0], weight.shape[0], *window.positions(x)), x.dtype)

    def compute(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        window = self.window(weight.shape[2:])
        positions = tuple(map(int, window.positions(TensorDesc(x.shape, x.dtype))))
        filters = weight.reshape(self.group, len(weight) // self.group, -1)
        y = np.empty((len(x), len(weight), *positions), x.dtype)
        for part, columns in self._columns(x, window, positions):
            np.matmul(filters, columns, out=self._grouped(y[part]))
        return _add_bias(y, bias)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        x, weight, *bias = node.inputs
        dx, dw = self.input_gradient(x, weight, dy), self.weight_gradient(x, weight, dy)
        return [dx, dw, *[sum_by_channel(dy) for _ in bias]]

    def multiply_adds(self, node: Node) -> Dim:
        return product(node.output.shape) * product(node.inputs[1].shape[1:])


class ConvTranspose(Convolution):
    """Conv's gradient for its input. The weight is C × out/group × kernel….

    `pads` are cut from the output, and `output_padding` (none, if empty) lengthens its far ends.
    """

    output_padding: tuple[int, ...] = ()

    def infer(
        self, x: TensorDesc, weight: TensorDesc, bias: TensorDesc | None = None
    ) -> TensorDesc:
        window = self._check_weight(x, weight)
        check_same_floats(x, weight, bias)
        _check_channels(x, weight.shape[0])
        channels = weight.shape[1] * self.group
        check_shape("the bias", bias, (channels,))
        extras = self.output_padding or (0,) * len(self.strides)
        if len(extras) != len(self.strides) or not all(
            0 <= extra < stride for extra, stride in zip(extras, self.strides, strict=True)
        ):
            raise ShapeError(
                f"expects an output padding below the strides {self.strides}, but got {extras}."
            )
        sizes = [
            (size - 1) * stride + span + extra - sum(margin)
            for size, stride, span, extra, margin in zip(
                x.shape[2:], self.strides, window.spans, extras, window.margins, strict=True
            )
        ]
        if any(isinstance(size, int) and size < 1 for size in (*sizes, *x.shape[2:])):
            raise ShapeError(
                f"has no output left for an input of {format_shape(x.shape)}. Use less padding."
            )
        y = TensorDesc((x.shape[0], channels, *sizes), x.dtype)
        window.positions(y)
        return y

    def compute(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        shape = self.infer(TensorDesc(x.shape, x.dtype), TensorDesc(weight.shape, x.dtype)).sizes
        window, positions = self.window(weight.shape[2:]), x.shape[2:]
        filters = weight.reshape(self.group, len(weight) // self.group, -1).swapaxes(1, 2)
        canvas = window.canvas(shape, positions, np.zeros((), x.dtype))
        for part in _parts(len(x), shape[1], window, positions):
            columns = filters @ self._grouped(x[part])
            columns = columns.reshape(len(columns), shape[1], -1, *positions)
            for index, cells in enumerate(window.taps(canvas[part], positions)):
                cells += columns[:, :, index]
        return _add_bias(window.interior(canvas, shape[2:]), bias)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        x, weight, *bias = node.inputs
        dx, dw = self.forward()(dy, weight), self.weight_gradient(dy, weight, x)
        return [dx, dw, *[sum_by_channel(dy) for _ in bias]]

    def multiply_adds(self, node: Node) -> Dim:
        return product(node.inputs[0].shape) * product(node.inputs[1].shape[1:])


class ConvWeightGradient(Convolution):
    """From a Conv's input and the gradient of its output, the gradient of its weight."""

    domain = INTERNAL
    kernel_shape: tuple[int, ...] = ()

    def infer(self, x: TensorDesc, dy: TensorDesc) -> TensorDesc:
        check_same_floats(x, dy)
        self.window(self.kernel_shape).check(x)
        self.window(self.kernel_shape).check(dy)
        shape = (dy.shape[1], x.shape[1] // max(self.group, 1), *self.kernel_shape)
        weight = TensorDesc(shape, x.dtype)
        check_shape("the gradient", dy, self.forward().infer(x, weight).shape)
        return weight

    def compute(self, x: Array, dy: Array) -> Array:
        total = np.zeros((dy.shape[1], x.shape[1] // self.group, *self.kernel_shape), x.dtype)
        for part, columns in self._columns(x, self.window(self.kernel_shape), dy.shape[2:]):
            rows = self._grouped(dy[part]).transpose(1, 2, 0, 3)
            columns = columns.transpose(1, 0, 3, 2).reshape(self.group, -1, columns.shape[2])
            total += (rows.reshape(*rows.shape[:2], -1) @ columns).reshape(total.shape)
        return total

    def gradient(self, node: Node, upstream: Value) -> list[Value]:
        x, dy = node.inputs
        return [self.input_gradient(x, upstream, dy), self.forward()(x, upstream)]

    def multiply_adds(self, node: Node) -> Dim:
        return product(node.inputs[1].shape) * product(node.output.shape[1:])


def sum_by_channel(x: Value) -> Value:
    return ReduceSum((0, *range(2, x.desc.rank)), keepdims=False)(x)


def _check_channels(x: TensorDesc, expected: Dim) -> None:
    if x.shape[1] != expected:
        raise ShapeError(f"expects {expected} input channels, but got {x.shape[1]}.")


def _parts(batch: int, channels: int, window: Window, positions: tuple[int, ...]) -> list[slice]:
    samples = max(1, COLUMN_CELLS // (channels * math.prod(window.kernel + positions)))
    return [slice(start, start + samples) for start in range(0, batch, samples)]


def _add_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += bias.reshape(-1, *[1] * (y.ndim - 2))
    return y

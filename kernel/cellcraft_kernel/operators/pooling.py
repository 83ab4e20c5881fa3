"""The maximum or the mean under a sliding window."""

import functools

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import INTERNAL, Array, Node, Operator, TensorDesc, Value, format_shape
from cellcraft_kernel.operators.operands import check_same_floats, check_shape
from cellcraft_kernel.operators.windows import Window


class Pooling(Operator, abstract=True):
    """Reduces each place of a sliding window to one number.

    No `dilations` means 1 on every axis.
    """

    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...]
    pads: tuple[int, ...]
    dilations: tuple[int, ...] = ()
    ceil_mode: bool = False

    @property
    def window(self) -> Window:
        dilations = self.dilations or (1,) * len(self.kernel_shape)
        return Window(self.kernel_shape, self.strides, self.pads, dilations)

    def pooled(self, x: TensorDesc) -> TensorDesc:
        window = self.window
        positions = window.positions(x, self.ceil_mode)
        check_same_floats(x)
        if any(max(pads) >= span for pads, span in zip(window.margins, window.spans, strict=True)):
            raise ShapeError(
                f"expects padding smaller than its {format_shape(window.spans)} window, but got "
                f"{self.pads}."
            )
        return TensorDesc(x.shape[:2] + positions, x.dtype)

    def _positions(self, x: Array) -> tuple[int, ...]:
        return self.pooled(TensorDesc(x.shape, x.dtype)).sizes[2:]


class MaxPool(Pooling):
    def infer(self, x: TensorDesc) -> TensorDesc:
        return self.pooled(x)

    def compute(self, x: Array) -> Array:
        positions = self._positions(x)
        taps = self.window.taps(self.window.pad(x, positions, -np.inf), positions)
        return functools.reduce(np.maximum, taps)

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [MaxPoolGradient(**self.attributes)(node.inputs[0], node.output, dy)]


class MaxPoolGradient(Pooling):
    """Takes x, y and dy. Of equal maxima in a window, the first in row order gets the gradient."""

    domain = INTERNAL

    def infer(self, x: TensorDesc, y: TensorDesc, dy: TensorDesc) -> TensorDesc:
        check_same_floats(x, y, dy)
        check_shape("the output", y, self.pooled(x).shape)
        check_shape("the gradient", dy, y.shape)
        return x

    def compute(self, x: Array, y: Array, dy: Array) -> Array:
        window, positions = self.window, y.shape[2:]
        padded = window.pad(x, positions, -np.inf)
        dx, unclaimed = np.zeros_like(padded), np.ones(y.shape, bool)
        for cells, shares in zip(
            window.taps(padded, positions), window.taps(dx, positions), strict=True
        ):
            wins = (cells == y) & unclaimed
            shares += np.where(wins, dy, 0)
            unclaimed ^= wins
        return window.interior(dx, x.shape[2:])


class Averaging(Pooling, abstract=True):
    count_include_pad: bool = False

    def counts(self, sizes: tuple[int, ...], positions: tuple[int, ...]) -> Array:
        """What the sum at each position is divided by. An overhang is never counted."""
        window = self.window
        if self.count_include_pad:
            sizes = tuple(map(int, window.padded_sizes(sizes)))
            window = window._replace(pads=(0,) * len(self.pads))
        ones = window.pad(np.ones((1, 1, *sizes), np.float32), positions)
        return np.asarray(np.maximum(sum(window.taps(ones, positions)), 1))[0, 0, ...]


class AveragePool(Averaging):
    def infer(self, x: TensorDesc) -> TensorDesc:
        return self.pooled(x)

    def compute(self, x: Array) -> Array:
        positions = self._positions(x)
        total = sum(self.window.taps(self.window.pad(x, positions), positions))
        return np.asarray(total / self.counts(x.shape[2:], positions))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [AveragePoolGradient(**self.attributes, input_sizes=node.inputs[0].sizes[2:])(dy)]


class AveragePoolGradient(Averaging):
    domain = INTERNAL
    input_sizes: tuple[int, ...] = ()
    """The spatial sizes of what was pooled."""

    def infer(self, dy: TensorDesc) -> TensorDesc:
        x = TensorDesc(dy.shape[:2] + self.input_sizes, dy.dtype)
        check_shape("the gradient", dy, self.pooled(x).shape)
        return x

    def compute(self, dy: Array) -> Array:
        window, positions = self.window, dy.shape[2:]
        dx = window.canvas(dy.shape[:2] + self.input_sizes, positions, np.zeros((), dy.dtype))
        share = dy / self.counts(self.input_sizes, positions)
        for cells in window.taps(dx, positions):
            cells += share
        return window.interior(dx, self.input_sizes)

    def gradient(self, node: Node, upstream: Value) -> list[Value]:
        attributes = self.attributes
        del attributes["input_sizes"]
        return [AveragePool(**attributes)(upstream)]

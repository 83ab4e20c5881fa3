"""Resampling, one axis at a time: each output element is a weighted sum of a few inputs."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from cellcraft_kernel.errors import ShapeError, UnsupportedError
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Node,
    Operator,
    Shape,
    TensorDesc,
    Value,
    format_shape,
)
from cellcraft_kernel.operators.indexing import scatter_add

PLACINGS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
)  # fmt: skip
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


class Resize(Operator):
    """Interpolates to new `sizes` along `axes`, which are not negative.

    `mode` is "nearest", "linear" or "cubic". `coordinate_transformation_mode` is one of `PLACINGS`.
    `nearest_mode` is one of `ROUNDINGS`. `scale` is for a factor that, because the size was rounded
    down, is not the ratio of the sizes.
    """

    sizes: Shape
    axes: tuple[int, ...]
    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    scale: float | None = None

    def infer(self, x: TensorDesc) -> TensorDesc:
        for choice, known in (
            (self.mode, ("nearest", "linear", "cubic")),
            (self.coordinate_transformation_mode, PLACINGS),
            (self.nearest_mode, ROUNDINGS),
        ):
            if choice not in known:
                raise UnsupportedError(f"has no mode {choice!r}.")
        if max(self.axes) >= x.rank or any(x.shape[axis] == 0 for axis in self.axes):
            raise ShapeError(f"cannot resize axes {self.axes} of {format_shape(x.shape)}.")
        for size in self.sizes:
            TensorDesc((size,), np.int64).check_size()  # A table of taps has this size.
        sizes = dict(zip(self.axes, self.sizes, strict=True))
        return TensorDesc((sizes.get(axis, size) for axis, size in enumerate(x.shape)), x.dtype)

    def taps(self, old: int, new: int) -> Iterator[tuple[Array, Array | None]]:
        """For each term of the sums: the input that each output reads, and with what weight."""
        scale, places = self.scale or max(new, 1) / old, self._places(old, new)
        if self.mode == "nearest":
            yield np.clip(ROUNDINGS[self.nearest_mode](places), 0, old - 1).astype(np.int64), None
            return
        # Against aliasing, the filter widens as the picture shrinks.
        squeeze = min(scale, 1) if self.antialias else 1
        reach = math.ceil((2 if self.mode == "cubic" else 1) / squeeze)
        sources = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
        weights = self._filter(np.abs(sources - places) * squeeze)
        if self.exclude_outside:
            weights *= (sources >= 0) & (sources < old)
        yield from zip(np.clip(sources, 0, old - 1), weights / weights.sum(0), strict=True)

    def _places(self, old: int, new: int) -> Array:
        """Where each output element lies among the input's."""
        placing, outputs = self.coordinate_transformation_mode, np.arange(new)
        exact = old * self.scale if self.scale else new
        if placing == "asymmetric":
            return outputs * old / exact
        if placing == "align_corners":
            return outputs * (old - 1) / max(new - 1, 1)
        if placing == "pytorch_half_pixel" and new == 1:
            return np.zeros(1)
        shift = old / 2 * (1 - new / exact) if placing == "half_pixel_symmetric" else 0
        return (outputs + 0.5) * old / exact - 0.5 + shift

    def _filter(self, distances: Array) -> Array:
        if self.mode == "linear":
            return np.asarray(np.maximum(1 - distances, 0))
        a = self.cubic_coeff_a
        near, far = (
            np.polyval([a + 2, -a - 3, 0, 1], distances),
            np.polyval([1, -5, 8, -4], distances),
        )
        return np.where(distances <= 1, near, np.where(distances < 2, a * far, 0))

    def compute(self, x: Array) -> Array:
        for axis, size in zip(self.axes, self.sizes, strict=True):
            first, *others = [
                _weighted(x.take(sources, axis), weights, axis)
                for sources, weights in self.taps(x.shape[axis], int(size))
            ]
            x = sum(others, first)
        return x

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        old = tuple(node.inputs[0].shape[axis] for axis in self.axes)
        return [ResizeGrad(**{**self.attributes, "sizes": old})(dy)]


class ResizeGrad(Resize):
    """The gradient of a Resize, whose input has the `sizes`."""

    domain = INTERNAL

    def compute(self, dy: Array) -> Array:
        for axis, size in zip(self.axes, map(int, self.sizes), strict=True):
            first, *others = [
                scatter_add(_weighted(dy, weights, axis), sources, size, axis)
                for sources, weights in self.taps(size, dy.shape[axis])
            ]
            dy = sum(others, first)
        return dy

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        new = tuple(node.inputs[0].shape[axis] for axis in self.axes)
        return [Resize(**{**self.attributes, "sizes": new})(dy)]


def _weighted(x: Array, weights: Array | None, axis: int) -> Array:
    if weights is None:
        return x
    weights = weights.astype(np.result_type(x, np.float32))
    return np.asarray(x * weights.reshape(-1, *[1] * (x.ndim - axis - 1)))

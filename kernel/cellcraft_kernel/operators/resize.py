"""Resampling, one axis at a time: each output element is a weighted sum of a few inputs."""

from collections.abc import Iterator

import numpy as np

from cellcraft_kernel.errors import ShapeError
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


class Resize(Operator):
    """`sizes` are the new sizes of `axes`, which are not negative.

    `mode` is "nearest" or "linear". `coordinate_transformation_mode` is "half_pixel",
    "align_corners" or "asymmetric". `nearest_mode` is "floor" or "round_prefer_floor".
    """

    sizes: Shape
    axes: tuple[int, ...]
    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"

    def infer(self, x: TensorDesc) -> TensorDesc:
        if max(self.axes) >= x.rank or any(x.shape[axis] == 0 for axis in self.axes):
            raise ShapeError(f"cannot resize axes {self.axes} of {format_shape(x.shape)}.")
        for size in self.sizes:
            TensorDesc((size,), np.int64).check_size()  # A table of taps has this size.
        sizes = dict(zip(self.axes, self.sizes, strict=True))
        return TensorDesc((sizes.get(axis, size) for axis, size in enumerate(x.shape)), x.dtype)

    def taps(self, old: int, new: int) -> Iterator[tuple[Array, Array | None]]:
        """For each term of the sums: the input that each output reads, and with what weight."""
        outputs = np.arange(new)
        if self.coordinate_transformation_mode == "asymmetric":
            places = outputs * old / new
        elif self.coordinate_transformation_mode == "align_corners":
            places = outputs * (old - 1) / max(new - 1, 1)
        else:
            places = (outputs + 0.5) * old / new - 0.5
        places = np.clip(places, 0, old - 1)
        before = places.astype(np.int64)
        if self.mode == "linear":
            yield before, 1 - (places - before)
            yield np.minimum(before + 1, old - 1), places - before
        else:
            yield before if self.nearest_mode == "floor" else before + (places - before > 0.5), None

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
    """`sizes` are those of the Resize's input."""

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

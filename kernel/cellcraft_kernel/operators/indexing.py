"""Operators that pick elements by position. Negative positions count from the end.

The gradient of picking is adding each element back where it came from, and the reverse.
"""

import numpy as np

from cellcraft_kernel.errors import (
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
)
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Dim,
    Node,
    Operator,
    Shape,
    TensorDesc,
    Value,
    constant,
    format_shape,
)
from cellcraft_kernel.operators.shape import resolve_axis, splice

END = 2**63 - 1
"""Past the end of every axis, as `-END` is before its start."""


def _require_integers(indices: TensorDesc) -> None:
    if indices.dtype.kind not in "iu":
        raise InvalidTypeError(
            f"expects whole numbers as indices, not {indices.dtype}. Give it an int32 input."
        )


def check_range(indices: Array, size: int) -> None:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        wrong = indices.max() if int(indices.max()) >= size else indices.min()
        raise InvalidIndexError(f"got the index {wrong}, but there are only {size} to choose from.")


def scatter_add(values: Array, indices: Array, size: int, axis: int) -> Array:
    """Along `axis`, element `i` of the result is the sum of the values whose index is `i`."""
    totals = np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]), values.dtype)
    if indices.size:
        indices = indices.astype(np.int64) % size
        order = np.argsort(indices, kind="stable")
        targets, starts = np.unique(indices[order], return_index=True)
        sums = np.add.reduceat(values.take(order, axis), starts, axis)
        totals.swapaxes(0, axis)[targets] = sums.swapaxes(0, axis)
    return totals


def _slice_length(start: Dim, end: Dim, step: int, size: Dim) -> Dim:
    """The length of a slice. A bound beside a symbolic size is taken to lie within it."""
    if isinstance(start, int) and isinstance(end, int) and isinstance(size, int):
        return len(range(size)[start:end:step])

    def position(bound: Dim) -> Dim:
        if bound == END:
            return size if step > 0 else size - 1
        if bound == -END:
            return 0 if step > 0 else -1
        return bound + size if isinstance(bound, int) and bound < 0 else bound

    span = position(end) - position(start) if step > 0 else position(start) - position(end)
    length = (span + abs(step) - 1) // abs(step)
    return max(length, 0) if isinstance(length, int) else length


class Slice(Operator):
    """Python's `start:end:step` along each of `axes`."""

    starts: Shape
    ends: Shape
    axes: tuple[int, ...]
    steps: tuple[int, ...]

    def infer(self, x: TensorDesc) -> TensorDesc:
        shape = list(x.shape)
        for axis, start, end, step in zip(
            self.axes, self.starts, self.ends, self.steps, strict=True
        ):
            shape[axis] = _slice_length(start, end, step, x.shape[resolve_axis(axis, x.shape)])
        return TensorDesc(shape, x.dtype)

    def slices(self, rank: int) -> tuple[slice, ...]:
        slices = [slice(None)] * rank
        for axis, *bounds in zip(self.axes, self.starts, self.ends, self.steps, strict=True):
            slices[axis] = slice(*bounds)
        return tuple(slices)

    def compute(self, x: Array) -> Array:
        return x[self.slices(x.ndim)]

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [SliceGrad(self.starts, self.ends, self.axes, self.steps, node.inputs[0].shape)(dy)]


class SliceGrad(Slice):
    domain = INTERNAL
    shape: Shape

    def infer(self, dy: TensorDesc) -> TensorDesc:
        return TensorDesc(self.shape, dy.dtype)

    def compute(self, dy: Array) -> Array:
        dx = np.zeros(self.shape, dy.dtype)
        dx[self.slices(dx.ndim)] = dy
        return dx

    def gradient(self, node: Node, dz: Value) -> list[Value]:
        return [Slice(self.starts, self.ends, self.axes, self.steps)(dz)]


class Gather(Operator):
    axis: int = 0
    from_end: bool = True
    """Whether a negative index counts from the end, as in ONNX. A token's id cannot be one."""

    def infer(self, x: TensorDesc, indices: TensorDesc) -> TensorDesc:
        _require_integers(indices)
        return TensorDesc(splice(x.shape, self.axis, *indices.shape), x.dtype)

    def compute(self, x: Array, indices: Array) -> Array:
        check_range(indices, x.shape[self.axis])
        if not self.from_end and (lowest := indices.min(initial=0)) < 0:
            raise InvalidIndexError(f"got the index {lowest}, but they start at 0.")
        return x.take(indices.astype(np.int64, copy=False), self.axis)

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        x, indices = node.inputs
        return [GatherGrad(x.shape, resolve_axis(self.axis, x.shape))(dy, indices), None]


class Scatter(Operator, abstract=True):
    """Takes the upstream gradient and the indices, and gives a gradient of `shape`."""

    domain = INTERNAL
    shape: Shape

    def infer(self, dy: TensorDesc, indices: TensorDesc) -> TensorDesc:
        return TensorDesc(self.shape, dy.dtype)


class GatherGrad(Scatter):
    axis: int

    def compute(self, dy: Array, indices: Array) -> Array:
        rows = dy.reshape(splice(self.shape, self.axis, indices.size))
        return scatter_add(rows, indices.ravel(), int(self.shape[self.axis]), self.axis)

    def gradient(self, node: Node, dz: Value) -> list[Value | None]:
        return [Gather(self.axis)(dz, node.inputs[1]), None]


def coordinates(indices: Array, axis: int) -> tuple[Array, ...]:
    """For each index, its own position, but that along `axis` it is the index's value."""
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


class GatherElements(Operator):
    axis: int = 0

    def infer(self, x: TensorDesc, indices: TensorDesc) -> TensorDesc:
        _require_integers(indices)
        if x.rank != indices.rank or any(
            isinstance(size, int) and isinstance(wanted, int) and wanted > size
            for size, wanted in zip(
                splice(x.shape, self.axis), splice(indices.shape, self.axis), strict=True
            )
        ):
            raise ShapeError(
                f"cannot pick from {format_shape(x.shape)} with indices of shape "
                f"{format_shape(indices.shape)}: they may be larger along axis {self.axis} only."
            )
        return TensorDesc(indices.shape, x.dtype)

    def compute(self, x: Array, indices: Array) -> Array:
        check_range(indices, x.shape[self.axis])
        return x[coordinates(indices, self.axis)]

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        x, indices = node.inputs
        return [GatherElementsGrad(x.shape, self.axis)(dy, indices), None]


class GatherElementsGrad(Scatter):
    axis: int

    def compute(self, dy: Array, indices: Array) -> Array:
        dx = np.zeros(self.shape, dy.dtype)
        np.add.at(dx, coordinates(indices, self.axis), dy)
        return dx

    def gradient(self, node: Node, dz: Value) -> list[Value | None]:
        return [GatherElements(self.axis)(dz, node.inputs[1]), None]


class GatherND(Operator):
    """The last axis of the indices holds coordinates along the first axes of `x`."""

    def infer(self, x: TensorDesc, indices: TensorDesc) -> TensorDesc:
        _require_integers(indices)
        if not indices.rank or not 1 <= indices.shape[-1] <= x.rank:
            raise ShapeError(
                f"cannot pick from {format_shape(x.shape)} with indices of shape "
                f"{format_shape(indices.shape)}: their last size must be from 1 to {x.rank}."
            )
        return TensorDesc((*indices.shape[:-1], *x.shape[int(indices.shape[-1]) :]), x.dtype)

    def compute(self, x: Array, indices: Array) -> Array:
        places = tuple(np.moveaxis(indices, -1, 0))
        for along, size in zip(places, x.shape, strict=False):
            check_range(along, size)
        return np.asarray(x[places])

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        x, indices = node.inputs
        return [GatherNDGrad(x.shape)(dy, indices), None]


class GatherNDGrad(Scatter):
    def compute(self, dy: Array, indices: Array) -> Array:
        dx = np.zeros(self.shape, dy.dtype)
        np.add.at(dx, tuple(np.moveaxis(indices, -1, 0)), dy)
        return dx

    def gradient(self, node: Node, dz: Value) -> list[Value | None]:
        return [GatherND()(dz, node.inputs[1]), None]


class Range(Operator):
    """The int64 positions `start, start + delta, …` before `limit`. It has no inputs."""

    start: Dim
    limit: Dim
    delta: int = 1

    def infer(self) -> TensorDesc:
        for number in (self.start, self.limit, self.delta):
            if isinstance(number, int) and not -(2**63) <= number < 2**63:
                raise InvalidValueError(f"counts in int64, which cannot hold {number:.3g}.")
        span = self.limit - self.start if self.delta > 0 else self.start - self.limit
        count = (span + abs(self.delta) - 1) // abs(self.delta)
        return TensorDesc((max(count, 0) if isinstance(count, int) else count,), np.int64)

    def compute(self) -> Array:
        return np.arange(int(self.start), int(self.limit), self.delta)


class Pad(Operator):
    """Adds elements around a tensor.

    `pads` holds the amount before each axis, and then the amount after each, none negative.

    `mode` is "constant", "reflect", "edge" or "wrap".
    """

    pads: tuple[int, ...]
    mode: str = "constant"
    constant_value: float = 0.0

    @property
    def pairs(self) -> list[tuple[int, int]]:
        rank = len(self.pads) // 2
        return list(zip(self.pads[:rank], self.pads[rank:], strict=True))

    def infer(self, x: TensorDesc) -> TensorDesc:
        if len(self.pads) != 2 * x.rank or min(self.pads, default=0) < 0:
            raise ShapeError(
                f"needs one pair of paddings from 0 for each of the {x.rank} axes of "
                f"{format_shape(x.shape)}, but has {tuple(self.pairs)}."
            )
        if x.dtype.kind in "iu" and not (
            np.iinfo(x.dtype).min <= self.constant_value <= np.iinfo(x.dtype).max
        ):
            raise InvalidValueError(f"cannot fill {x.dtype} with {self.constant_value}.")
        if max(self.pads, default=0) >= 2**31:
            raise ShapeError("expects paddings below 2**31.")
        for size, pair in zip(x.shape, self.pairs, strict=True):
            needed = max(pair) + 1 if self.mode == "reflect" else int(self.mode != "constant")
            if any(pair) and isinstance(size, int) and size < needed:
                raise ShapeError(f"cannot pad {size} elements by {max(pair)} in {self.mode} mode.")
        return TensorDesc((n + sum(p) for n, p in zip(x.shape, self.pairs, strict=True)), x.dtype)

    def compute(self, x: Array) -> Array:
        if not x.ndim:
            return x
        if self.mode == "constant":
            return np.pad(x, self.pairs, constant_values=self.constant_value)
        return np.asarray(np.pad(x, self.pairs, self.mode))  # type: ignore[call-overload]

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        axes = tuple(axis for axis, pair in enumerate(self.pairs) if any(pair))
        if self.mode == "constant":
            starts = tuple(self.pads[axis] for axis in axes)
            ends = tuple(self.pads[axis] + x.shape[axis] for axis in axes)
            return [Slice(starts, ends, axes, (1,) * len(axes))(dy)]
        for axis in axes:
            sources = Pad(self.pairs[axis], self.mode).compute(np.arange(x.sizes[axis]))
            dy = GatherGrad(splice(dy.shape, axis, x.shape[axis]), axis)(dy, constant(sources))
        return [dy]

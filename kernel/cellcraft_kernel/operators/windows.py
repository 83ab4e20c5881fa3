"""A window that slides over the last axes of a tensor: what convolution and pooling share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Array, Dim, Shape, TensorDesc, format_shape


class Window(NamedTuple):
    """A kernel that slides over the spatial axes, as in convolution and pooling.

    `pads` are in ONNX's order: before each axis, then after each (top, left, bottom, right).
    """

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    pads: tuple[int, ...]
    dilations: tuple[int, ...]

    @property
    def spans(self) -> tuple[int, ...]:
        """How many cells the window covers along each axis, gaps included."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))

    @property
    def margins(self) -> list[tuple[int, int]]:
        rank = len(self.kernel)
        return list(zip(self.pads[:rank], self.pads[rank:], strict=True))

    def check(self, x: TensorDesc) -> None:
        rank = len(self.kernel)
        if x.rank != rank + 2 or not rank:
            layout = {1: "N×C×L", 2: "N×C×H×W"}.get(rank, f"{rank + 2} axes")
            raise ShapeError(f"expects an input of {layout}, but got {format_shape(x.shape)}.")
        counts = len(self.strides), len(self.dilations), len(self.pads)
        steps = self.kernel + self.strides + self.dilations
        if counts != (rank, rank, 2 * rank) or min(self.pads) < 0 or min(steps) < 1:
            raise ShapeError(
                f"expects a positive kernel size, stride and dilation and two pads from 0 for each "
                f"of {rank} axes, but got kernel {self.kernel}, strides {self.strides}, dilations "
                f"{self.dilations} and pads {self.pads}."
            )
        if max(self.strides + self.spans + self.pads) >= 2**31:
            raise ShapeError("expects strides, pads and the kernel's span to be below 2**31.")

    def padded_sizes(self, sizes: Shape) -> Shape:
        return tuple(n + sum(margin) for n, margin in zip(sizes, self.margins, strict=True))

    def positions(self, x: TensorDesc, ceil_mode: bool = False) -> Shape:
        """In how many places the window stops along each spatial axis of `x`."""
        self.check(x)
        padded = self.padded_sizes(x.shape[2:])
        TensorDesc(x.shape[:2] + padded, x.dtype).check_size()
        counts: list[Dim] = []
        for size, span, stride, (_, after) in zip(
            padded, self.spans, self.strides, self.margins, strict=True
        ):
            # A window may hang over the end, but none may start in the trailing padding.
            overhang = max(0, min(stride, span - after) - 1) if ceil_mode else 0
            counts.append((size - span + overhang) // stride + 1)
        if 0 in x.shape[2:] or any(isinstance(count, int) and count < 1 for count in counts):
            raise ShapeError(
                f"has a {format_shape(self.spans)} window, which does not fit in its "
                f"{format_shape(x.shape[2:])} input. Use a smaller kernel, more padding or a "
                "larger input."
            )
        return tuple(counts)

    def canvas(self, shape: tuple[int, ...], positions: tuple[int, ...], fill: Array) -> Array:
        """A filled array that holds a tensor of `shape`, its padding, and any overhang."""
        sizes = [
            max(int(size), (count - 1) * stride + span)
            for size, count, stride, span in zip(
                self.padded_sizes(shape[2:]), positions, self.strides, self.spans, strict=True
            )
        ]
        return np.full((*shape[:2], *sizes), fill)

    def interior(self, canvas: Array, sizes: tuple[int, ...]) -> Array:
        """The view of a canvas that is not padding."""
        inside = [slice(before, before + n) for before, n in zip(self.pads, sizes, strict=False)]
        return canvas[:, :, *inside]

    def pad(self, x: Array, positions: tuple[int, ...], fill: float = 0) -> Array:
        canvas = self.canvas(x.shape, positions, np.array(fill, x.dtype))
        self.interior(canvas, x.shape[2:])[...] = x
        return canvas

    def taps(self, canvas: Array, positions: tuple[int, ...]) -> Iterator[Array]:
        """For each cell of the kernel in row order, a view of what it meets at every position."""
        for tap in np.ndindex(self.kernel):
            cells = [
                slice(index * gap, index * gap + (count - 1) * stride + 1, stride)
                for index, gap, count, stride in zip(
                    tap, self.dilations, positions, self.strides, strict=True
                )
            ]
            yield canvas[:, :, *cells]

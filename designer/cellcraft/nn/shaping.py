"""Layers that change a tensor's shape and learn nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellcraft import ops
from cellcraft.catalogue.kinds import Choice, Integer, TupleOf
from cellcraft.nn.layer import COUNT, Layer, attribute
from cellcraft.ops.array_ops import END_DIM, SIZES, START_DIM
from cellcraft.ops.nn_ops import RESIZING, UPSCALE, check_resizing
from cellcraft.ops.operands import value_of
from cellcraft.ops.rearranging import DOWNSCALE, patches
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import window
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import constant
from cellcraft_kernel.operators import indexing
from cellcraft_kernel.operators.shape import resolve_axis

FOUR = TupleOf(COUNT, 4)


def _resizing(name: str, *, default: Any) -> Any:
    return replace(RESIZING[name], default=default)


class Flatten(Layer, family="shape"):
    """Makes each sample one long vector, as a Dense layer after images needs."""

    start_dim: int = attribute(START_DIM.kind, START_DIM.help, default=1)
    end_dim: int = attribute(END_DIM.kind, END_DIM.help, default=-1)

    def construct(self, x: Operand) -> Tensor:
        return ops.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


class Identity(Layer, family="shape"):
    """Passes its input on, as a placeholder for a layer that is left out."""

    def construct(self, input: Any) -> Any:
        return Tensor.wrap(input.value) if type(input) is Tensor else input


class Pad(Layer, family="shape"):
    """Adds a border along any axes."""

    paddings: Sequence[Sequence[int]] = attribute(
        TupleOf(TupleOf(Integer(0), 2)),
        "(before, after) for each axis, the batch first.",
        palette=((0, 0), (0, 0), (1, 1), (1, 1)),
        common=True,
    )
    mode: str = attribute(
        Choice("CONSTANT", "REFLECT", "SYMMETRIC"),
        "Zeros, or a mirror image without or with the edge itself.",
        default="CONSTANT",
    )

    def construct(self, x: Operand) -> Tensor:
        values = value_of(x)
        pads = tuple(ends[side] for side in (0, 1) for ends in self.paddings)
        if self.mode != "SYMMETRIC":
            return Tensor.wrap(indexing.Pad(pads, self.mode.lower())(values))
        indexing.Pad(pads).infer(values.desc).check_size()
        for axis, (before, after) in enumerate(self.paddings):
            if before or after:
                size = int(values.shape[axis])
                if max(before, after) > size:
                    raise ShapeError(f"cannot mirror {max(before, after)} of {size} elements.")
                sources = np.pad(np.arange(size), (before, after), "symmetric")
                values = indexing.Gather(axis)(values, constant(sources))
        return Tensor.wrap(values)


class Upsample(Layer, family="shape"):
    """Resizes images or signals, by repeating or blending their values."""

    size: Any = _resizing("size", default=None)
    scale_factor: Any = _resizing("scale_factor", default=None)
    mode: str = _resizing("mode", default="nearest")
    align_corners: bool | None = _resizing("align_corners", default=None)
    recompute_scale_factor: bool | None = _resizing("recompute_scale_factor", default=None)

    def check(self) -> None:
        check_resizing(self.size, self.scale_factor, self.mode, self.align_corners)

    def construct(self, x: Operand) -> Tensor:
        return ops.interpolate(x, **self.attribute_values)


class PixelShuffle(Layer, family="shape"):
    """Trades channels for height and width: each group of channels becomes a square of pixels."""

    upscale_factor: int = attribute(UPSCALE.kind, UPSCALE.help, palette=2, common=True)

    def construct(self, input: Operand) -> Tensor:
        return ops.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Layer, family="shape"):
    """Trades height and width for channels: each square of pixels becomes a group of channels."""

    downscale_factor: int = attribute(DOWNSCALE.kind, DOWNSCALE.help, palette=2, common=True)

    def construct(self, input: Operand) -> Tensor:
        return ops.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Layer, family="shape"):
    """Interleaves groups of channels, so that grouped convolutions exchange what they found."""

    groups: int = attribute(COUNT, "The number of groups.", palette=2, common=True)

    def construct(self, x: Operand) -> Tensor:
        values = as_tensor(x)
        self.expect_axes(values.value, "N×C×L", "N×C×H×W", "N×C×D×H×W")
        batch, channels, *_ = values.shape
        if channels % self.groups:
            raise ShapeError(f"cannot split {channels} channels into {self.groups} groups.")
        grouped = values.reshape(batch, self.groups, channels // self.groups, -1)
        return grouped.swapaxes(1, 2).reshape(values.shape)


class Unflatten(Layer, family="shape"):
    """Splits one axis into several, as a decoder does to turn a vector into an image."""

    axis: int = attribute(Integer(), "The axis to split.", palette=1, common=True)
    unflattened_size: Sequence[int] = attribute(
        SIZES, "Its new sizes; one may be -1.", palette=(-1, 1), common=True
    )

    def construct(self, input_x: Operand) -> Tensor:
        shape = ops.shape(input_x)
        axis = resolve_axis(self.axis, shape)
        return ops.reshape(input_x, (*shape[:axis], *self.unflattened_size, *shape[axis + 1 :]))


class Unfold(Layer, family="shape"):
    """Lays the patch under each position of a window along the channels, cell after cell."""

    ksizes: Sequence[int] = attribute(
        FOUR, "The window: (1, height, width, 1).", palette=(1, 2, 2, 1), common=True
    )
    strides: Sequence[int] = attribute(
        FOUR, "How far it moves: (1, down, across, 1).", palette=(1, 2, 2, 1), common=True
    )
    rates: Sequence[int] = attribute(
        FOUR, "The distance between its cells, in the same form.", palette=(1, 1, 1, 1)
    )
    padding: str = attribute(
        Choice("valid", "same"), "'same' keeps the size (at stride 1), with zeros.", default="valid"
    )

    def check(self) -> None:
        for name in ("ksizes", "strides", "rates"):
            if (given := getattr(self, name))[0] != 1 or given[3] != 1:
                raise InvalidValueError(
                    f"needs {name} of the form (1, rows, columns, 1), not {given}."
                )

    def construct(self, input_x: Operand) -> Tensor:
        x = value_of(input_x)
        self.expect_axes(x, "N×C×H×W")
        extents = self.ksizes[1:3], self.strides[1:3], self.rates[1:3]
        return ops.concat(patches(x, window(x.shape[2:], *extents, self.padding, 0)), 1)

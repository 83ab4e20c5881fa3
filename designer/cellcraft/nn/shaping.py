"""Layers that change a tensor's shape and learn nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellcraft import ops
from cellcraft.catalogue.kinds import Choice, Integer, TupleOf
from cellcraft.nn.layer import Layer, attribute
from cellcraft.ops.array_ops import END_DIM, START_DIM
from cellcraft.ops.nn_ops import RESIZING, UPSCALE, check_resizing
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import constant
from cellcraft_kernel.operators import indexing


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

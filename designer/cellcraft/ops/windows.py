"""From MindSpore's ways of describing a sliding window to the kernel's, which has four pads."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from cellcraft.catalogue.kinds import Choice, Integer, one_or
from cellcraft_kernel.errors import InvalidValueError, LimitError, ShapeError
from cellcraft_kernel.graph import (
    MAX_NODES,
    Array,
    Shape,
    TensorDesc,
    Value,
    constant,
    format_shape,
)
from cellcraft_kernel.operators.broadcasting import Reduction
from cellcraft_kernel.operators.indexing import Slice
from cellcraft_kernel.operators.matrix import MatMul
from cellcraft_kernel.operators.pooling import AveragePool
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import Concat, Reshape
from cellcraft_kernel.operators.windows import Window

Extent: TypeAlias = int | Sequence[int]

PAIR = one_or(2, Integer(1))
TRIPLE = one_or(3, Integer(1))
PAD_MODE = Choice("same", "valid", "pad")


def pair(extent: Extent) -> tuple[int, ...]:
    return (extent, extent) if isinstance(extent, int) else tuple(extent)


def per_axis(extent: Extent, axes: int) -> tuple[int, ...]:
    return (extent,) * axes if isinstance(extent, int) else tuple(extent)


def expect_images(x: Value) -> None:
    if len(x.shape) != 4:
        raise ShapeError(f"expects input of shape N×C×H×W, but got {format_shape(x.shape)}.")


def check_padding(pad_mode: str, padding: Extent) -> None:
    if pad_mode != "pad" and any(pair(padding)):
        raise InvalidValueError(
            f"has padding={padding}, which pad_mode={pad_mode!r} would ignore. Set pad_mode to "
            "'pad', or padding to 0."
        )


def explicit_pads(padding: Extent) -> tuple[int, ...]:
    """The pads in ONNX's order, from one number, (height, width), or both ends of each axis."""
    amounts = pair(padding)
    return amounts * 2 if len(amounts) == 2 else amounts[0::2] + amounts[1::2]


def halves(totals: Sequence[int]) -> tuple[int, ...]:
    """Each axis's padding shared between its ends, in ONNX's order. An odd cell goes last."""
    return tuple(total // 2 for total in totals) + tuple(total - total // 2 for total in totals)


def window(
    sizes: Shape, kernel: Extent, stride: Extent, dilation: Extent, pad_mode: str, padding: Extent
) -> Window:
    """The window over an image of `sizes`. With "same" it stops ceil(size / stride) times."""
    check_padding(pad_mode, padding)
    unpadded = Window(pair(kernel), pair(stride), explicit_pads(padding), pair(dilation))
    if pad_mode != "same":
        return unpadded
    totals = [
        max(span - (int(size % step) or step), 0)
        for size, span, step in zip(sizes, unpadded.spans, unpadded.strides, strict=True)
    ]
    return unpadded._replace(pads=halves(totals))


def volume_padding(padding: Extent) -> tuple[int, ...]:
    """Both ends of each of three axes, from one number, one for each axis, or those six."""
    amounts = per_axis(padding, 3)
    return amounts if len(amounts) == 6 else tuple(end for n in amounts for end in (n, n))


def adaptive_pool(x: Value, sizes: Sequence[int | None], reduction: type[Reduction]) -> Value:
    """Reduces the last axes to `sizes`, one at a time, over bins that may overlap."""
    for axis, new in enumerate(sizes, len(x.shape) - len(sizes)):
        if new == 1:
            x = reduction((axis,))(x)
        elif new is not None and (old := int(x.shape[axis])) % new == 0:
            binned = Reshape((*x.shape[:axis], new, old // new, *x.shape[axis + 1 :]))(x)
            x = reduction((axis + 1,), keepdims=False)(binned)
        elif new is not None:
            if new > MAX_NODES:
                raise LimitError(f"would need {new:,} uneven bins, and the limit is {MAX_NODES:,}.")
            ends = [(bin * old // new, -(-(bin + 1) * old // new)) for bin in range(new)]
            bins = [Slice((start,), (end,), (axis,), (1,))(x) for start, end in ends]
            x = Concat(axis)(*map(reduction((axis,)), bins))
    return x


def adaptive_average(x: Value, output_size: int | Sequence[int | None]) -> Value:
    expect_images(x)
    wanted = (output_size,) * 2 if isinstance(output_size, int) else output_size
    if tuple(wanted) == (1, 1):
        return ReduceMean((2, 3))(x)
    (height, rows), (width, columns) = (
        (int(old), new or int(old)) for old, new in zip(x.shape[2:], wanted, strict=True)
    )
    if height % rows == 0 and width % columns == 0:
        kernel = height // rows, width // columns
        return AveragePool(kernel, kernel, (0, 0, 0, 0))(x)
    x = MatMul()(x, constant(_averages(width, columns).T, x.dtype))
    return MatMul()(constant(_averages(height, rows), x.dtype), x)


def _averages(old: int, new: int) -> Array:
    """A matrix whose row `i` averages the cells that the `i`th of `new` equal bins touches."""
    TensorDesc((new, old), np.float64).check_size()
    bins, cells = np.ogrid[:new, :old]
    inside = ((cells + 1) * new > bins * old) & (cells * new < (bins + 1) * old)
    return np.asarray(inside / inside.sum(1, keepdims=True))

"""Resizing images, and moving pixels among space, channels and the batch."""

from typing import Any

import numpy as np

from cellcraft.design.operators.known import integers
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import (
    choice,
    dtype_attribute,
    kernel_pads,
    layout,
    relayout,
    reshape,
    spatial,
    transpose,
    whole,
    wholes,
)
from cellcraft.ge.operators.indexing import window
from cellcraft_kernel.errors import InvalidValueError, LimitError, ShapeError
from cellcraft_kernel.graph import Array, Dim, TensorDesc, Value, constant, format_shape, product
from cellcraft_kernel.operators.indexing import Pad, Slice
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import MatMul
from cellcraft_kernel.operators.resize import Resize
from cellcraft_kernel.operators.shape import Concat
from cellcraft_kernel.operators.windows import Window

Ints = tuple[int, ...]
BLOCK_SIZE: Any = whole("The side of a block of pixels.", palette=2, least=1)
MAX_TAPS = 4096


def _new_sizes(size: Value, corners: bool, centres: bool) -> tuple[Dim, ...]:
    sizes = integers(size, "size")
    if len(sizes) != 2 or any(isinstance(n, int) and n < 1 for n in sizes):
        raise ShapeError(f"expects a height and a width as its size, not {sizes}.")
    if corners and centres:
        raise InvalidValueError("cannot have both align_corners and half_pixel_centers.")
    return sizes


def _resize(
    x: Value, size: Value, data_format: str, mode: str, corners: bool, centres: bool
) -> Value:
    sizes = _new_sizes(size, corners, centres)
    placing = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    rounding = "round_prefer_ceil" if corners or centres else "floor"
    y = Resize(sizes, (2, 3), mode, placing, rounding)(relayout(x, data_format, "NCHW"))
    return relayout(y, "NCHW", data_format)


@operator("ge.ResizeBilinearV2", static=("size",))
def resize_bilinear(
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    dtype: str = dtype_attribute("float32"),
    data_format: str = layout("NHWC"),
) -> Value:
    """Resizes images by linear interpolation."""
    y = _resize(cast(x, "float32"), size, data_format, "linear", align_corners, half_pixel_centers)
    return cast(y, dtype)


@operator("ge.ResizeNearestNeighborV2", static=("size",))
def resize_nearest(
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    data_format: str = layout("NHWC"),
) -> Value:
    """Resizes images by taking the nearest pixel."""
    return _resize(x, size, data_format, "nearest", align_corners, half_pixel_centers)


def _cubic_weights(old: int, new: int, corners: bool, centres: bool) -> Array:
    """old × new. TensorFlow looks its weights up in a table, at steps of 1/1024 of a pixel."""
    TensorDesc((old, new)).check_size()
    scale = np.float32((old - 1) / (new - 1) if corners and new > 1 else old / new)
    places = (np.arange(new, dtype="f4") + 0.5 * centres) * scale - 0.5 * centres
    steps = np.arange(-1, 3)[:, None]
    taps, gaps = (
        np.floor(places).astype(int) + steps,
        abs(np.rint(places % 1 * 1024) / 1024 - steps),
    )
    a = -0.5 if centres else -0.75
    near, far = ((a + 2) * gaps - (a + 3)) * gaps**2 + 1, a * (gaps - 1) * (gaps - 2) ** 2
    weights = np.where(gaps <= 1, near, far) * (((taps >= 0) & (taps < old)) | (not centres))
    matrix = np.zeros((old, new), np.float32)
    np.add.at(matrix, (taps.clip(0, old - 1), np.arange(new)), weights / weights.sum(0))
    return matrix


@operator("ge.ResizeBicubic", static=("size",))
def resize_bicubic(
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    data_format: str = layout("NHWC"),
) -> Value:
    """Resizes images of a fixed size by cubic interpolation."""
    placing = align_corners, half_pixel_centers
    x = relayout(cast(x, "float32"), data_format, "NCHW")
    for new in reversed(_new_sizes(size, *placing)):
        weights = constant(_cubic_weights(int(x.shape[3]), int(new), *placing))
        x = transpose(MatMul()(x, weights), (0, 1, 3, 2))
    return relayout(x, "NCHW", data_format)


def _share(total: Dim, parts: Dim, what: str) -> Dim:
    if total // parts * parts != total:
        raise ShapeError(f"cannot divide its {what} of {total} by {parts}.")
    return total // parts


@operator("ge.DepthToSpace")
def depth_to_space(
    x: Value,
    *,
    block_size: int = BLOCK_SIZE,
    mode: str = choice("DCR: the block's place is the outer part of a channel.", "DCR", "CRD"),
    data_format: str = layout("NHWC"),
) -> Value:
    """Spreads channels out into blocks of pixels."""
    x, side = relayout(x, data_format, "NCHW"), block_size
    batch, channels, height, width = x.shape
    left = _share(channels, side * side, "depth")
    split = (side, side, left) if mode == "DCR" else (left, side, side)
    blocks = reshape(x, (batch, *split, height, width))
    blocks = relayout(blocks, "NyxCHW" if mode == "DCR" else "NCyxHW", "NCHyWx")
    return relayout(
        reshape(blocks, (batch, left, height * side, width * side)), "NCHW", data_format
    )


@operator("ge.SpaceToDepth")
def space_to_depth(
    x: Value, *, block_size: int = BLOCK_SIZE, data_format: str = layout("NHWC")
) -> Value:
    """Gathers blocks of pixels into channels."""
    x, side = relayout(x, data_format, "NCHW"), block_size
    batch, channels = x.shape[:2]
    rows, columns = _share(x.shape[2], side, "height"), _share(x.shape[3], side, "width")
    blocks = relayout(reshape(x, (batch, channels, rows, side, columns, side)), "NCHyWx", "NyxCHW")
    y = reshape(blocks, (batch, channels * side * side, rows, columns))
    return relayout(y, "NCHW", data_format)


@operator("ge.ShuffleChannel")
def shuffle_channel(x: Value, *, group: int = whole("The number of groups.", 1, least=1)) -> Value:
    """Interleaves groups of channels."""
    batch, channels, *sizes = x.shape
    groups = reshape(x, (batch, group, _share(channels, group, "depth"), product(sizes)))
    return reshape(transpose(groups, (0, 2, 1, 3)), x.shape)


def _blocks(x: Value, block_shape: Value, margins: Value) -> tuple[Ints, Ints, Ints]:
    """The block's sides, and the margins before and after each axis of x."""
    sides = tuple(map(int, integers(block_shape, "block_shape")))
    amounts = tuple(map(int, integers(margins, "margins")))
    rest = (0,) * (x.desc.rank - 1 - len(sides))
    if len(amounts) != 2 * len(sides) or len(sides) >= x.desc.rank or min(sides, default=0) < 1:
        raise ShapeError(f"cannot cut {format_shape(x.shape)} into blocks of {sides} by {amounts}.")
    return sides, (0, *amounts[::2], *rest), (0, *amounts[1::2], *rest)


@operator("ge.SpaceToBatchND", static=("block_shape", "paddings"))
def space_to_batch(x: Value, block_shape: Value, paddings: Value) -> Value:
    """Pads, and makes a sample of each place in a block. TensorFlow dilates convolutions so."""
    sides, before, after = _blocks(x, block_shape, paddings)
    x, count = Pad(before + after)(x), len(sides)
    sizes = [_share(n, side, "padded size") for n, side in zip(x.shape[1:], sides, strict=False)]
    rest = x.shape[1 + count :]
    pairs = [n for pair in zip(sizes, sides, strict=True) for n in pair]
    blocks = reshape(x, (x.shape[0], *pairs, product(rest)))
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    return reshape(transpose(blocks, order), (x.shape[0] * product(sides), *sizes, *rest))


@operator("ge.BatchToSpaceND", static=("block_shape", "crops"))
def batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    """The reverse of SpaceToBatchND."""
    sides, before, after = _blocks(x, block_shape, crops)
    count, batch = len(sides), _share(x.shape[0], product(sides), "batch")
    sizes, rest = x.shape[1 : 1 + count], x.shape[1 + count :]
    blocks = reshape(x, (*sides, batch, *sizes, product(rest)))
    pairs = [axis for index in range(count) for axis in (count + 1 + index, index)]
    spread = [n * side for n, side in zip(sizes, sides, strict=True)]
    y = reshape(transpose(blocks, (count, *pairs, 2 * count + 1)), (batch, *spread, *rest))
    return window(y, before, [n - a - b for n, a, b in zip(y.shape, before, after, strict=True)])


@operator("ge.Im2col")
def image_to_columns(
    x: Value,
    *,
    ksizes: Ints = wholes("The window's height and width.", 2, palette=(3, 3), least=1),
    strides: Ints = wholes("The steps along height and width.", 2, (1, 1), least=1),
    dilations: Ints = wholes("The gaps between taps.", 2, (1, 1), least=1),
    pads: Ints = wholes("Zeros at the top, bottom, left and right.", 4, (0, 0, 0, 0), least=0),
) -> Value:
    """Caffe's Im2col: the pixels under a window become the channels at its position."""
    if product(ksizes) > MAX_TAPS:
        raise LimitError(f"has a window of more than {MAX_TAPS:,} pixels.")
    top, bottom, left, right = pads
    rows, columns = Window(ksizes, strides, (top, left, bottom, right), dilations).positions(x.desc)
    padded, taps = Pad((0, 0, top, left, 0, 0, bottom, right))(x), []
    for row in range(ksizes[0]):
        for column in range(ksizes[1]):
            starts = row * dilations[0], column * dilations[1]
            ends = (
                starts[0] + (rows - 1) * strides[0] + 1,
                starts[1] + (columns - 1) * strides[1] + 1,
            )
            tap = Slice(starts, ends, (2, 3), strides)(padded)
            taps.append(reshape(tap, (*x.shape[:2], 1, rows, columns)))
    return reshape(Concat(2)(*taps), (x.shape[0], x.shape[1] * len(taps), rows, columns))


@operator("ge.ExtractImagePatches")
def image_patches(
    x: Value,
    *,
    ksizes: Ints = wholes("The window along each axis of x.", 4, palette=(1, 2, 2, 1), least=1),
    strides: Ints = wholes("The step along each axis of x.", 4, palette=(1, 2, 2, 1), least=1),
    rates: Ints = wholes("The gap between taps along each axis of x.", 4, (1, 1, 1, 1), least=1),
    padding: str = choice("How to pad.", "VALID", "SAME"),
) -> Value:
    """TensorFlow's Im2col, on NHWC: a position's channels are the pixels under its window."""
    x = relayout(x, "NHWC", "NCHW")
    ksizes, strides = spatial("ksizes", ksizes, "NHWC"), spatial("strides", strides, "NHWC")
    rates = spatial("rates", rates, "NHWC")
    top, left, bottom, right = kernel_pads(padding, (), x.shape[2:], ksizes, strides, rates)
    pads = top, bottom, left, right
    y = image_to_columns(x, ksizes=ksizes, strides=strides, dilations=rates, pads=pads)
    by_tap = reshape(y, (*x.shape[:2], product(ksizes), *y.shape[2:]))
    return reshape(relayout(by_tap, "NCTHW", "NHWTC"), (y.shape[0], *y.shape[2:], y.shape[1]))

"""Reading images at computed positions, as optical flow and deformable attention do."""

import itertools
import math

from cellcraft.design.operators.known import from_items
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import assume, integers, narrow, reshaped
from cellcraft_kernel.errors import ShapeError, UnsupportedError
from cellcraft_kernel.graph import Dim, Value, constant, format_shape, product
from cellcraft_kernel.operators.elementary import Floor, Max, Min, Round
from cellcraft_kernel.operators.indexing import Gather, Range
from cellcraft_kernel.operators.logic import And, GreaterOrEqual, Less, cast, keep_where
from cellcraft_kernel.operators.shape import Transpose


def _size(size: Dim, like: Value) -> Value:
    return reshaped(from_items([size], like.dtype))


@rule("AffineGrid", static="size")
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    sizes = integers(size, "size")[2:]
    rank = len(sizes)
    theta = assume(theta, {1: rank, 2: rank + 1})
    if theta.shape[1:] != (rank, rank + 1):
        raise ShapeError(f"expects {rank}×{rank + 1} matrices, not {format_shape(theta.shape)}.")

    def column(index: int) -> Value:
        return reshaped(narrow(theta, 2, index, index + 1), theta.shape[0], *[1] * rank, rank)

    grid = column(rank)
    for index, count in enumerate(reversed(sizes)):
        last = _size(count - 1, theta)
        extent = Max()(last, constant(1, theta.dtype)) if align_corners else last + 1
        places = (cast(Range(0, count)(), theta.dtype) * 2 - last) / extent
        grid = grid + column(index) * reshaped(places, count, *[1] * (index + 1))
    return grid


@rule("GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Value:
    """Each result is a weighted sum of the pixels around its position."""
    if mode not in ("linear", "nearest") or padding_mode not in ("zeros", "border"):
        raise UnsupportedError(f"cannot sample in {mode} mode with {padding_mode} padding.")
    if x.dtype.kind != "f":
        raise UnsupportedError("can only sample floats.")
    batch, channels, *sizes = x.shape
    grid, rank = assume(cast(grid, x.dtype), {0: batch, -1: len(sizes)}), len(sizes)
    if (grid.desc.rank, grid.shape[0], grid.shape[-1]) != (rank + 2, batch, rank):
        raise ShapeError(
            f"cannot sample {format_shape(x.shape)} on a grid of {format_shape(grid.shape)}."
        )

    def taps(axis: int) -> list[tuple[Value, Value]]:
        """Along one axis, the neighbours' indices and shares. One outside has no share."""
        zero, count = constant(0, x.dtype), _size(sizes[axis], x)
        place = reshaped(narrow(grid, rank + 1, rank - 1 - axis, rank - axis), *grid.shape[:-1])
        place = ((place + 1) * (count - 1) if align_corners else (place + 1) * count - 1) * 0.5
        if padding_mode == "border":
            place = Min()(Max()(place, zero), count - 1)
        if mode == "nearest":
            neighbours = [(Round()(place), constant(1, x.dtype))]
        else:
            before = Floor()(place)
            neighbours = [(before, before + 1 - place), (before + 1, place - before)]
        found = []
        for index, share in neighbours:
            is_inside = And()(GreaterOrEqual()(index, zero), Less()(index, count))
            found.append(
                (cast(keep_where(is_inside, index), "int64"), keep_where(is_inside, share))
            )
        return found

    inner = range(2, rank + 2)
    pixels = reshaped(Transpose((0, *inner, 1))(x), batch * product(sizes), channels)
    terms = []
    for corner in itertools.product(*map(taps, range(rank))):
        row = reshaped(Range(0, batch)(), batch, *[1] * rank)
        for (index, _), size in zip(corner, sizes, strict=True):
            row = row * _size(size, row) + index
        first, *others = (share for _, share in corner)
        terms.append(
            Gather()(pixels, row) * reshaped(math.prod(others, start=first), *row.shape, 1)
        )
    return Transpose((0, rank + 1, *range(1, rank + 1)))(sum(terms[1:], terms[0]))

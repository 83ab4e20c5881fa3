"""Operators that pick, place, pad or resample elements."""

import math

import numpy as np

from cellcraft.design.operators.known import known
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import (
    axes_of,
    fixed_integers,
    integers,
    narrow,
    numbers,
    reshaped,
)
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Dim, Symbolic, Value, constant, product
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.indexing import (
    END,
    Gather,
    GatherElements,
    GatherND,
    Pad,
    Range,
    Slice,
)
from cellcraft_kernel.operators.logic import (
    Equal,
    GreaterOrEqual,
    LessOrEqual,
    Or,
    Where,
    cast,
    keep_where,
)
from cellcraft_kernel.operators.resize import Resize
from cellcraft_kernel.operators.scattering import ScatterElements, ScatterND
from cellcraft_kernel.operators.shape import Concat

FAR = 10**9
"""Exporters write "to the end" as any large number."""


@rule("Slice", static="starts ends axes steps")
def cut(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    def bounds(value: Value, role: str) -> tuple[Dim, ...]:
        return tuple(
            n if isinstance(n, Symbolic) or abs(n) < FAR else END if n > 0 else -END
            for n in integers(value, role)
        )

    first, last = bounds(starts, "starts"), bounds(ends, "ends")
    along = axes_of(range(len(first)) if axes is None else fixed_integers(axes, "axes"), x)
    strides = (1,) * len(first) if steps is None else fixed_integers(steps, "steps")
    if 0 in strides or not len(first) == len(last) == len(set(along)) == len(strides):
        raise InvalidValueError("needs a start, an end and a step other than 0 for each axis.")
    # Going backwards, ONNX starts at the first element where Python would give nothing.
    first = tuple(
        0 if isinstance(start, int) and isinstance(size, int) and start < -size else start
        for start, size in zip(first, (x.shape[axis] for axis in along), strict=True)
    )
    return Slice(first, last, along, strides)(x)


@rule("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    (axis,), chosen = axes_of([axis], x), known(indices)
    if chosen is not None and chosen.dtype.kind == "i" and not chosen.ndim and x.desc.rank > 1:
        index, size = int(chosen), x.shape[axis]
        if isinstance(size, int) and -size <= index < size:  # A slice needs no copy.
            part = narrow(x, axis, index % size, index % size + 1)
            return reshaped(part, *x.shape[:axis], *x.shape[axis + 1 :])
    return Gather(axis)(x, indices)


@rule("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return GatherElements(*axes_of([axis], x))(x, indices)


@rule("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    column = (*indices.shape[:-1], 1)
    leading = [
        Expand(column)(reshaped(Range(0, size)(), size, *[1] * len(column[axis + 1 :])))
        for axis, size in enumerate(column[:batch_dims])
    ]
    return GatherND()(x, Concat(-1)(*leading, cast(indices, "int64")) if leading else indices)


@rule("ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return ScatterElements(reduction, *axes_of([axis], x))(x, indices, updates)


@rule("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return ScatterND(reduction)(x, indices, updates)


@rule("OneHot", static="depth values")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    (axis,), count = axes_of([axis], indices, 1), int(numbers(depth, "depth")[0])
    shape = indices.shape
    chosen = reshaped(cast(indices, "int64"), *shape[:axis], 1, *shape[axis:])
    classes = reshaped(Range(0, count)(), count, *[1] * len(shape[axis:]))
    hot = Or()(Equal()(chosen, classes), Equal()(chosen + count, classes))
    return Where()(hot, narrow(values, 0, 1, 2), narrow(values, 0, 0, 1))


@rule("Trilu", static="k")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    rows, columns = x.shape[-2:]
    diagonals = Range(0, columns)() - reshaped(Range(0, rows)(), rows, 1)
    keeps = GreaterOrEqual() if upper else LessOrEqual()
    return keep_where(keeps(diagonals, constant(0, np.int64) if k is None else reshaped(k)), x)


@rule("Pad", static="pads constant_value axes")
def pad(
    x: Value,
    pads: Value,
    constant_value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    rank, given = x.desc.rank, fixed_integers(pads, "pads")
    along = range(rank) if axes is None else axes_of(fixed_integers(axes, "axes"), x)
    if len(given) != 2 * len(along) or mode not in ("constant", "reflect", "edge", "wrap"):
        raise InvalidValueError(f"cannot pad {len(along)} axes by {given} in {mode} mode.")
    amounts = [0] * 2 * rank
    for axis, before, after in zip(along, given, given[len(along) :], strict=False):
        if min(before, after) < 0:
            size = x.shape[axis]
            if isinstance(size, int) and -min(before, after) > size:  # It crops padding too.
                before, after = sorted((-size, before + after + size), reverse=before > after)
            x = narrow(x, axis, -min(before, 0), min(after, 0) or END)
        amounts[axis], amounts[rank + axis] = max(before, 0), max(after, 0)
        size = x.shape[axis]
        if mode == "reflect" and isinstance(size, int) and max(before, after) >= size:
            raise UnsupportedError("cannot reflect more elements than there are.")
    fill = numbers(constant_value, "constant_value") if constant_value else []
    return Pad(tuple(amounts), mode, *fill[:1])(x)


@rule("Resize", static="roi scales sizes")
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: tuple[int, ...] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Value:
    along = axes_of(range(x.desc.rank) if axes is None else axes, x)
    old = [x.shape[axis] for axis in along]
    factors: list[float | None] = [None] * len(old)
    if sizes is not None and product(sizes.shape) != 0:
        new = list(integers(sizes, "sizes"))
        if keep_aspect_ratio_policy != "stretch":
            choose = min if keep_aspect_ratio_policy == "not_larger" else max
            factor = choose(int(n) / int(o) for n, o in zip(new, old, strict=True))
            new, factors = [int(factor * int(size) + 0.5) for size in old], [factor] * len(old)
    elif scales is not None:
        given = numbers(scales, "scales")
        new = [_scaled(size, factor) for size, factor in zip(old, given, strict=True)]
        factors = [None if factor.is_integer() else factor for factor in given]
    else:
        raise InvalidValueError("needs scales or sizes.")
    if x.dtype.kind != "f" and mode != "nearest":
        raise UnsupportedError("can only interpolate between floats.")
    options = mode, coordinate_transformation_mode, nearest_mode, cubic_coeff_a
    for scale in dict.fromkeys(factors):
        changed = {
            axis: size
            for axis, size, its_scale in zip(along, new, factors, strict=True)
            if its_scale == scale and (size != x.shape[axis] or scale)
        }
        if changed:
            flags = bool(exclude_outside), bool(antialias)
            x = Resize(tuple(changed.values()), tuple(changed), *options, *flags, scale)(x)
    return x


def _scaled(size: Dim, factor: float) -> Dim:
    if not 0 < factor < math.inf:
        raise InvalidValueError(f"cannot scale by {factor}.")
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(factor))
    over, under = factor.as_integer_ratio()
    return size * over // under

"""Sums, means and extremes along axes."""

from collections.abc import Callable
from typing import Any

from cellcraft.catalogue.kinds import Integer, optional
from cellcraft.design.operators.known import integers
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import dtype_attribute, one_integer, reshape, whole, wholes
from cellcraft.ge.operators.elementwise import affine, square
from cellcraft.nn.layer import attribute
from cellcraft_kernel.graph import Value, product
from cellcraft_kernel.operators import reductions
from cellcraft_kernel.operators.broadcasting import ReduceSum
from cellcraft_kernel.operators.elementary import Abs
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.reductions import ReduceMax, ReduceMean, ReduceMin, TopK
from cellcraft_kernel.operators.shape import Concat, resolve_axis


def _reduce(kind: Any, x: Value, axes: tuple[int, ...], keep_dims: bool) -> Value:
    chosen = tuple(sorted({resolve_axis(axis, x.shape) for axis in axes}))
    if x.dtype == bool:
        return cast(kind(chosen, keep_dims)(cast(x, "int32")), "bool")
    result: Value = kind(chosen, keep_dims)(x) if chosen else x
    return result


def _declare(name: str, kind: Callable[..., Any], what: str) -> None:
    @operator(f"ge.{name}", static=("axes",), help=f"{what} along the axes.")
    def by_input(
        x: Value, axes: Value, *, keep_dims: bool = False, noop_with_empty_axes: bool = True
    ) -> Value:
        chosen = integers(axes, "axes")
        return by_attribute(
            x, axes=chosen, keep_dims=keep_dims, noop_with_empty_axes=noop_with_empty_axes
        )

    @operator(f"ge.{name}D", help=f"{what} along axes that are an attribute.")
    def by_attribute(
        x: Value,
        *,
        axes: tuple[int, ...] = wholes("The axes to reduce.", palette=(1,)),
        keep_dims: bool = False,
        noop_with_empty_axes: bool = False,
    ) -> Value:
        every = () if noop_with_empty_axes else tuple(range(x.desc.rank))
        return _reduce(kind, x, axes or every, keep_dims)


_declare("ReduceMean", ReduceMean, "The mean")
_declare("ReduceSum", ReduceSum, "The sum")
_declare("ReduceMax", ReduceMax, "The maximum")
_declare("ReduceMin", ReduceMin, "The minimum")
_declare("ReduceProd", reductions.ReduceProd, "The product")
_declare("ReduceAll", ReduceMin, "Whether all is true")
_declare("ReduceAny", ReduceMax, "Whether anything is true")


@operator("ge.Reduction")
def caffe_reduction(
    x: Value,
    *,
    operation: int = attribute(
        Integer(1, 4), "1: sum, 2: sum of magnitudes, 3: sum of squares, 4: mean.", default=1
    ),
    axis: int = whole("The axes from this one on are reduced.", 0),
    coeff: float = 1.0,
) -> Value:
    """Caffe's Reduction, times coeff."""
    axes = tuple(range(resolve_axis(axis, x.shape), x.desc.rank))
    terms = Abs()(x) if operation == 2 else square(x) if operation == 3 else x
    return affine(_reduce(ReduceMean if operation == 4 else ReduceSum, terms, axes, False), coeff)


@operator("ge.ArgMaxV2", static=("dimension",))
def arg_max(x: Value, dimension: Value, *, dtype: str = dtype_attribute("int64")) -> Value:
    """The position of the largest element along an axis."""
    return cast(reductions.ArgMax(one_integer(dimension, "dimension"), False)(x), dtype)


@operator("ge.ArgMin", static=("dimension",))
def arg_min(x: Value, dimension: Value, *, dtype: str = dtype_attribute("int64")) -> Value:
    """The position of the smallest element along an axis."""
    return cast(reductions.ArgMin(one_integer(dimension, "dimension"), False)(x), dtype)


@operator("ge.ArgMaxWithK")
def caffe_arg_max(
    x: Value,
    *,
    axis: int | None = attribute(optional(Integer()), "None: within each sample.", default=None),
    out_max_val: bool = False,
    topk: int = whole("How many of the largest.", 1, least=1),
) -> Value:
    """Caffe's ArgMax: the positions of the largest elements, as floats, or their values."""
    rows = reshape(x, (x.shape[0], 1, product(x.shape[1:]))) if axis is None else x
    values, positions = TopK(topk, -1 if axis is None else axis).all_outputs(rows)
    if axis is not None:
        return values if out_max_val else cast(positions, x.dtype)
    y = Concat(1)(cast(positions, x.dtype), *[values] * out_max_val)
    return reshape(y, y.shape + (1,) * (x.desc.rank - 3))


@operator("ge.TopK", outputs=("values", "indices"), static=("k",))
def top_k(
    x: Value,
    k: Value,
    *,
    sorted: bool = True,
    largest: bool = True,
    dim: int = -1,
    dtype: str = dtype_attribute("int32"),
) -> tuple[Value, Value]:
    """The k largest elements along an axis, in order, and their positions."""
    values, indices = TopK(one_integer(k, "k"), dim, largest).all_outputs(x)
    return values, cast(indices, dtype)


@operator("ge.Cumsum", static=("axis",))
def cumulative_sum(
    x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    """The running sum along an axis."""
    sums = reductions.CumSum(resolve_axis(one_integer(axis, "axis"), x.shape), reverse)(x)
    return sums - x if exclusive else sums

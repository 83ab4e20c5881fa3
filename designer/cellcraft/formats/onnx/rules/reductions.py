"""Operators that combine or rank the elements along axes."""

import math
from collections.abc import Callable

import numpy as np

from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import axes_of, fixed_integers, narrow, reshaped
from cellcraft_kernel.graph import OPERATORS, Value, constant
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum, Reduction
from cellcraft_kernel.operators.elementary import Abs, Exp, Log, Max, Sqrt
from cellcraft_kernel.operators.indexing import END, Pad, Slice
from cellcraft_kernel.operators.logic import IsInf, Not, cast, keep_where
from cellcraft_kernel.operators.reductions import CumSum, ReduceMax, TopK
from cellcraft_kernel.operators.shape import StopGradient


def _extremum(kind: type[Reduction], x: Value, total: ReduceSum) -> Value:
    """A maximum or a minimum. That of no elements is the value that every other would beat."""
    if all(x.shape[axis] != 0 for axis in total.axes):
        return kind(total.axes, total.keepdims)(x)
    ends: tuple[float, float] = (-math.inf, math.inf) if x.dtype.kind == "f" else (0, 1)
    if x.dtype.kind in "iu":
        ends = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return Expand(total.infer(x.desc).shape)(constant(ends[kind is not ReduceMax], x.dtype))


def _log_sum_exp(x: Value, total: ReduceSum) -> Value:
    top = _extremum(ReduceMax, x, ReduceSum(total.axes))
    top = StopGradient()(keep_where(Not()(IsInf()(top)), top))
    logarithm = Log()(total(Exp()(x - top)))
    return logarithm + reshaped(top, *logarithm.shape)


def _in_floats(formula: Callable[[Value, ReduceSum], Value]) -> Callable[[Value, ReduceSum], Value]:
    def apply(x: Value, total: ReduceSum) -> Value:
        return cast(formula(x if x.dtype.kind == "f" else cast(x, "float64"), total), x.dtype)

    return apply


FORMULAS: dict[str, Callable[[Value, ReduceSum], Value]] = {
    "ReduceSum": lambda x, total: total(x),
    "ReduceMean": lambda x, total: OPERATORS["ReduceMean"](**total.attributes)(x),
    "ReduceProd": lambda x, total: OPERATORS["ReduceProd"](**total.attributes)(x),
    "ReduceMax": lambda x, total: _extremum(ReduceMax, x, total),
    "ReduceMin": lambda x, total: _extremum(OPERATORS["ReduceMin"], x, total),
    "ReduceL1": lambda x, total: total(Abs()(x)),
    "ReduceSumSquare": lambda x, total: total(x * x),
    "ReduceL2": _in_floats(lambda x, total: Sqrt()(total(x * x))),
    "ReduceLogSum": _in_floats(lambda x, total: Log()(total(x))),
    "ReduceLogSumExp": _in_floats(_log_sum_exp),
}


def _reduction(name: str) -> None:
    @rule(name, static="axes")
    def apply(
        x: Value, axes: Value | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        chosen = () if axes is None else axes_of(fixed_integers(axes, "axes"), x)
        chosen = chosen or tuple(range(0 if noop_with_empty_axes else x.desc.rank))
        return FORMULAS[name](x, ReduceSum(tuple(sorted(set(chosen))), bool(keepdims)))


def _position(name: str) -> None:
    @rule(name, widens=False)
    def apply(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        (axis,) = axes_of([axis], x)
        find: Callable[[Value], Value] = OPERATORS[name](axis, bool(keepdims))
        if not select_last_index:
            return find(x)
        return int(x.shape[axis]) - 1 - find(Slice((-1,), (-END,), (axis,), (-1,))(x))


for _name in FORMULAS:
    _reduction(_name)
for _name in ("ArgMax", "ArgMin"):
    _position(_name)


@rule("CumSum", static="axis")
def running_sum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    (along,) = axes_of(fixed_integers(axis, "axis"), x)
    if exclusive:
        pads = [0] * 2 * x.desc.rank
        pads[along + x.desc.rank * bool(reverse)] = 1
        x = narrow(Pad(tuple(pads))(x), along, *((1, END) if reverse else (0, -1)))
    return CumSum(along, bool(reverse))(x)


@rule("TopK", static="k")
def top(
    x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Value, ...]:
    (count,) = fixed_integers(k, "k")
    return TopK(count, axes_of([axis], x)[0], bool(largest)).all_outputs(x)


@rule("LpNormalization")
def unit_length(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = FORMULAS["ReduceL1" if p == 1 else "ReduceL2"](x, ReduceSum(axes_of([axis], x)))
    return x / Max()(norm, constant(np.finfo(x.dtype).tiny, x.dtype))

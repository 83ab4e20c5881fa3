"""Formulas over tensors on the card, of which `source` writes kernels.

A Term has a shape and a dtype, and answers to NumPy's functions by recording them, with NumPy's
rules of broadcasting and promotion. So an element-wise operator's own `compute` yields its formula.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from cellcraft_kernel.compiler.layout import Buffer, Sizes, View

Formula = Any
"""A Term, where type checkers should let it pass for an array."""


class Term(NDArrayOperatorsMixin):
    """A formula for each element of a tensor.

    `template` is a Python expression for one element, with `{0}`, `{1}`, … for the operands.
    """

    __hash__ = object.__hash__

    def __init__(self, template: str, dtype: DTypeLike, *operands: Term) -> None:
        self.template, self.dtype, self.operands = template, np.dtype(dtype), operands
        self.shape: Sizes = broadcast(operand.shape for operand in operands)

    def astype(self, dtype: DTypeLike) -> Formula:
        return self if self.dtype == dtype else Term("{0}", dtype, self)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        operands = tuple(map(_unwrapped, operands))
        if function in COMPOSED:
            return COMPOSED[function](*operands)
        if function not in TEMPLATES:
            return NotImplemented
        *dtypes, result = function.resolve_dtypes((*map(_kind, operands), None))
        return Term(TEMPLATES[function], result, *map(term, operands, dtypes))

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return self.__array_ufunc__(function, "__call__", *operands, **options)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on values.")


class Number(Term):
    """An argument of the kernel, so that another value needs no other kernel."""

    def __init__(self, value: Any, dtype: DTypeLike) -> None:
        super().__init__("", dtype)
        with np.errstate(over="ignore"):
            self.value = self.dtype.type(value)


class Position(Term):
    """For each element, `offset` plus each of its coordinates times a stride."""

    def __init__(self, shape: Sizes, strides: Sizes, offset: int = 0) -> None:
        super().__init__("", np.int32)
        self.shape, self.strides, self.offset = shape, strides, offset


class Element(Term):
    """The elements of a buffer at some indices: something to read, or somewhere to write."""

    def __init__(self, buffer: Buffer, index: Term) -> None:
        super().__init__("", buffer.dtype, index)
        self.buffer = buffer


class Reduction(Term):
    """`body` combined along `axes`, which count from the end and stay with size 1.

    With several `parts`, the last of the axes has a result for each: part `p` takes the elements
    `p`, `p + parts`, and so on. The body holds no other Reduction.
    """

    def __init__(self, combine: np.ufunc, body: Term, axes: Sizes, parts: int = 1) -> None:
        shape = [1 if axis in axes else body.shape[axis] for axis in range(-len(body.shape), 0)]
        shape[axes[-1]] = parts
        super().__init__(TEMPLATES[combine], body.dtype, coordinate(tuple(shape), axes[-1]))
        self.shape, self.body, self.axes, self.parts = tuple(shape), body, axes, parts
        self.start = Number(_neutral(combine, body.dtype), body.dtype)


def _neutral(combine: np.ufunc, dtype: np.dtype[Any]) -> Any:
    if combine.identity is not None:
        return combine.identity
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine is np.maximum else np.iinfo(dtype).max
    lowest, highest = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return lowest if combine is np.maximum else highest


def broadcast(shapes: Iterable[Sizes]) -> Sizes:
    return np.broadcast_shapes(*set(shapes))


def coordinate(shape: Sizes, axis: int) -> Formula:
    """0, 1, 2, … along one axis of `shape`."""
    sizes = (shape[axis], *[1] * (len(shape) - 1 - axis % len(shape)))
    return Position(sizes, (1,) * len(sizes))


def load(view: View, shift: Formula = None) -> Formula:
    """The view's elements, or those that lie `shift` further on in its buffer."""
    index: Formula = Position(view.shape, view.strides, view.offset)
    return Element(view.buffer, index if shift is None else index + shift.astype(np.int32))


def term(value: Any, dtype: DTypeLike) -> Formula:
    value = _unwrapped(value)
    return value.astype(dtype) if isinstance(value, Term) else Number(value, dtype)


def walk(results: Iterable[Term]) -> Iterator[Term]:
    """Every term that the results need, each after its operands, but not a Reduction's body."""
    seen: set[Term] = set()
    pending = [(result, False) for result in reversed(list(results))]
    while pending:
        each, is_ready = pending.pop()
        if is_ready:
            yield each
        elif each not in seen:
            seen.add(each)
            pending += [(each, True), *[(operand, False) for operand in reversed(each.operands)]]


def erf(x: Term) -> Formula:
    return Term("math.erf({0})", x.dtype, x)


def _unwrapped(value: Any) -> Any:
    """`np.asarray` wraps a Term in an array."""
    return value[()] if isinstance(value, np.ndarray) else value


def _kind(value: Any) -> Any:
    """A dtype, or the class of a Python number, which takes the dtype of what it meets."""
    return np.dtype(bool) if isinstance(value, bool) else getattr(value, "dtype", type(value))


def where(condition: Formula, then: Any, otherwise: Any) -> Formula:
    dtype = np.result_type(*[getattr(each, "dtype", each) for each in (then, otherwise)])
    choices = term(then, dtype), term(otherwise, dtype)
    return Term("{1} if {0} else {2}", dtype, term(condition, bool), *choices)


def _of_floats(name: str) -> Callable[[Term], Term]:
    return lambda x: Term(f"math.{name}({{0}})", x.dtype, x) if x.dtype.kind == "f" else x


def _round(x: Formula) -> Formula:
    if x.dtype.kind != "f":
        return x
    below = np.floor(x)
    return below + ((x - below > 0.5) | ((x - below == 0.5) & (np.fmod(below, 2) != 0)))


def _fmod(a: Formula, b: Formula) -> Formula:
    if a.dtype.kind == "f":
        return Term("math.fmod({0}, {1})", a.dtype, a, term(b, a.dtype))
    rest = a % b
    return where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


TEMPLATES: dict[Any, str] = {
    np.add: "{0} + {1}",
    np.subtract: "{0} - {1}",
    np.multiply: "{0} * {1}",
    np.divide: "{0} / {1}",
    np.floor_divide: "{0} // {1}",
    np.remainder: "{0} % {1}",
    np.negative: "-{0}",
    np.absolute: "abs({0})",
    np.power: "math.pow({0}, {1})",
    np.maximum: "{0} if {0} > {1} or {0} != {0} else {1}",
    np.minimum: "{0} if {0} < {1} or {0} != {0} else {1}",
    np.equal: "{0} == {1}",
    np.not_equal: "{0} != {1}",
    np.less: "{0} < {1}",
    np.less_equal: "{0} <= {1}",
    np.greater: "{0} > {1}",
    np.greater_equal: "{0} >= {1}",
    np.bitwise_and: "{0} & {1}",
    np.bitwise_or: "{0} | {1}",
    np.bitwise_xor: "{0} ^ {1}",
    np.right_shift: "{0} >> {1}",
    np.logical_not: "not {0}",
    **{
        getattr(np, name): f"math.{name}({{0}})"
        for name in (
            "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "asin", "acos", "atan",
            "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
        )
    },
}  # fmt: skip

COMPOSED: dict[Any, Callable[..., Formula]] = {
    np.where: where,
    np.floor: _of_floats("floor"),
    np.ceil: _of_floats("ceil"),
    np.round: _round,
    np.fmod: _fmod,
    np.sign: lambda x: where(x > 0, 1, where(x < 0, -1, x)) if x.dtype.kind in "if" else x > 0,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    np.logical_and: lambda a, b: term(a, bool) & term(b, bool),
    np.logical_or: lambda a, b: term(a, bool) | term(b, bool),
    np.logical_xor: lambda a, b: term(a, bool) ^ term(b, bool),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == np.inf,
}

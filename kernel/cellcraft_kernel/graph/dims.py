"""Dimensions: integers, or integer expressions of named symbols such as the batch size."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from cellcraft_kernel.errors import TraceError


@dataclass(frozen=True)
class Quotient:
    """A floor division that does not come out even, kept as one opaque factor."""

    dividend: Dim
    divisor: Dim

    def __str__(self) -> str:
        return f"(({self.dividend})//({self.divisor}))"


Factors: TypeAlias = tuple[str | Quotient, ...]


@dataclass(frozen=True, repr=False)
class Symbolic:
    """A polynomial with integer coefficients: `2*N + 1` is `(((), 1), (("N",), 2))`.

    Terms are sorted and never zero, and a constant polynomial is a plain `int`, so expressions that
    are equal as polynomials compare equal.
    """

    terms: tuple[tuple[Factors, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _polynomial([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Symbolic | float):
            return NotImplemented
        return _polynomial(
            (left + right, a * b) for left, a in self.terms for right, b in _terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def _refuse(self, *_: object) -> NoReturn:
        raise TraceError(f"The size {self} is not known until the network runs.")

    __index__ = __float__ = __bool__ = __truediv__ = __rtruediv__ = __pow__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse

    @property
    def name(self) -> str | None:
        """The symbol's name, if the expression is one bare symbol."""
        match self.terms:
            case (((str(name),), 1),):
                return name
        return None

    def __repr__(self) -> str:
        parts = [
            "*".join(map(str, factors if scale == 1 and factors else (scale, *factors)))
            for factors, scale in reversed(self.terms)
        ]
        return "+".join(parts).replace("+-", "-")


Dim: TypeAlias = int | Symbolic
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str) -> Symbolic:
    return Symbolic((((name,), 1),))


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def substitute(value: Any, sizes: Mapping[str, Any]) -> Any:
    """Replace the symbols in a dimension, or in tuples and slices of them."""
    if isinstance(value, tuple):
        return tuple(substitute(item, sizes) for item in value)
    if isinstance(value, slice):
        return slice(*substitute((value.start, value.stop, value.step), sizes))
    if not isinstance(value, Symbolic):
        return value

    def evaluate(factor: str | Quotient) -> Any:
        if isinstance(factor, str):
            return sizes[factor] if factor in sizes else symbol(factor)
        return substitute(factor.dividend, sizes) // substitute(factor.divisor, sizes)

    return sum(scale * math.prod(map(evaluate, factors)) for factors, scale in value.terms)


def symbols_in(value: Any) -> set[str]:
    """The names of the symbols in a dimension, or in tuples and slices of them."""
    match value:
        case tuple():
            return set().union(*map(symbols_in, value))
        case slice(start=start, stop=stop, step=step):
            return symbols_in((start, stop, step))
        case Quotient(dividend, divisor):
            return symbols_in((dividend, divisor))
        case Symbolic(terms):
            factors = tuple(factor for factors, _ in terms for factor in factors)
            return {factor for factor in factors if isinstance(factor, str)} | symbols_in(factors)
    return set()


def format_shape(shape: Iterable[object]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _terms(dim: Dim) -> tuple[tuple[Factors, int], ...]:
    if isinstance(dim, float):
        raise TraceError("A size that is not known until the network runs met a fraction.")
    return dim.terms if isinstance(dim, Symbolic) else (((), int(dim)),)


def _polynomial(terms: Iterable[tuple[Factors, int]]) -> Dim:
    sums: Counter[Factors] = Counter()
    for factors, scale in terms:
        sums[tuple(sorted(factors, key=str))] += scale
    kept = {factors: scale for factors, scale in sums.items() if scale}
    if not any(kept):
        return kept.get((), 0)
    return Symbolic(tuple(sorted(kept.items(), key=lambda term: tuple(map(str, term[0])))))


def _divide(dividend: Dim, divisor: Dim) -> Dim:
    if dividend == divisor:
        return 1
    match _terms(divisor):
        case ((under, by),):
            # With a constant divisor the constant term may leave a remainder; no other term may.
            if all(
                not (under or factors) or (scale % by == 0 and Counter(under) <= Counter(factors))
                for factors, scale in _terms(dividend)
            ):
                return _polynomial(
                    (tuple((Counter(factors) - Counter(under)).elements()), scale // by)
                    for factors, scale in _terms(dividend)
                )
        case (_, _, *_) if (quotient := _long_division(dividend, divisor)) is not None:
            return quotient
    return Symbolic((((Quotient(dividend, divisor),), 1),))


def _long_division(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial that gives `dividend` when multiplied by `divisor`, if there is one."""

    def leading(dim: Dim) -> tuple[Factors, int]:
        return max(_terms(dim), key=lambda term: (len(term[0]), *map(str, term[0])))

    quotient: Dim = 0
    under, by = leading(divisor)
    while dividend != 0:
        factors, scale = leading(dividend)
        if scale % by or not Counter(under) <= Counter(factors):
            return None
        term = _polynomial([(tuple((Counter(factors) - Counter(under)).elements()), scale // by)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient

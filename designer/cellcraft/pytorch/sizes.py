"""Sizes that PyTorch takes for whole numbers, and that know which symbols they follow from."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping
from numbers import Integral
from typing import Any

from cellcraft.pytorch.places import here
from cellcraft_kernel.graph import Dim, Symbolic, product, substitute, symbol
from cellcraft_kernel.graph.dims import symbols_in

BATCH = "N"
_FARTHER = (1, 2, 3, 5, 8, 10**6)
"""What is added to the symbols to see whether a comparison would come out otherwise."""


class NeedsFixedSizes(BaseException):
    """The module uses these symbols in a way that a design can follow only for one value.

    It is no Exception, so that the module's own handlers let it pass.
    """

    def __init__(self, symbols: Collection[str]) -> None:
        self.symbols, self.place = set(symbols), here()


class Side(int):
    """A picture's height or width, as read from a tensor. What it is passed to may follow it."""


class Sizes:
    """The values that the symbols have in one run.

    `on_branch` hears of comparisons that are true of those values, and not of larger ones.
    """

    def __init__(
        self, values: Mapping[str, int], on_branch: Callable[[set[str]], None], may_fix: bool
    ) -> None:
        self.values, self._on_branch, self._may_fix = values, on_branch, may_fix
        self.are_followed = True
        """Whether all that was computed from the symbols is right at other values too."""
        self.has_lost_batch = False
        """Whether the batch size went into a plain number, as `int(len(x) / windows)` makes."""

    def close(self) -> None:
        """End the run. Sizes that outlive it, in a cache of the module's, are plain numbers."""
        self._on_branch, self._may_fix = lambda symbols: None, False

    def lose(self, symbols: set[str]) -> None:
        """Note that these symbols went into a float.

        Any other batch size shows whether that matters. One other length may not, as in a rounding.
        """
        self.has_lost_batch |= BATCH in symbols
        if symbols - {BATCH}:
            self.fix(symbols - {BATCH})

    def with_batch(self, size: Any, whole: Dim) -> Any:
        """A plain number as the multiple of the batch size that it must be, to reshape `whole`."""
        is_lost = self.has_lost_batch and type(size) is int and BATCH in symbols_in(whole)
        if is_lost and size > 0 and size % self.values[BATCH] == 0:
            return self.of(symbol(BATCH) * (size // self.values[BATCH]))
        return size

    def fix(self, symbols: Collection[str]) -> None:
        """Give up these symbols, if this run may decide that."""
        if self._may_fix:
            raise NeedsFixedSizes(symbols)
        self.are_followed = False

    def of(self, dim: Dim) -> int:
        if not isinstance(dim, Symbolic):
            return dim
        size = Size(substitute(dim, self.values))
        size.dim, size.sizes = dim, self
        return size

    def compare(self, relation: Callable[[Any, Any], bool], left: Dim, right: Dim) -> bool:
        def outcome(values: Mapping[str, int]) -> bool:
            return relation(*substitute((left, right), values))

        now = outcome(self.values)
        changing = {
            name
            for name in symbols_in((left, right))
            if any(outcome({**self.values, name: self.values[name] + n}) != now for n in _FARTHER)
        }
        if changing:
            self._on_branch(changing)
        return now


def dim_of(number: Any) -> Any:
    return number.dim if isinstance(number, Size) else int(number)


def _in_floats(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    """A design has no fractions of symbols."""

    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        self.sizes.lose(symbols_in((self.dim, getattr(other, "dim", 0))))
        return function(*map(float, (other, self) if reflected else (self, other)))

    return method


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        if isinstance(other, float):
            return _in_floats(function, reflected)(self, other)
        if not isinstance(other, Integral):
            return NotImplemented
        operands = (dim_of(other), self.dim) if reflected else (self.dim, dim_of(other))
        return self.sizes.of(function(*operands))

    return method


def _comparison(relation: Callable[[Any, Any], bool]) -> Any:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, Integral):
            return relation(int.__int__(self), other)
        return self.sizes.compare(relation, self.dim, dim_of(other))

    return method


def _remainder(a: Dim, b: Dim) -> Dim:
    return a - a // b * b


class Size(int):
    """What `x.shape[0]` gives while a module is watched. Arithmetic on it gives more of them."""

    dim: Symbolic
    sizes: Sizes

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __mod__, __rmod__ = _arithmetic(_remainder), _arithmetic(_remainder, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __truediv__, __rtruediv__ = _in_floats(operator.truediv), _in_floats(operator.truediv, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __hash__(self) -> int:
        """Not that of its value, so that a cache by size gives nothing that ignores the symbols."""
        return hash((self.dim, int.__int__(self)))

    def __int__(self) -> int:
        self.sizes.has_lost_batch |= BATCH in symbols_in(self.dim)
        return int.__int__(self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> int:
        return self.sizes.of(-self.dim)

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if type(exponent) is int and exponent >= 0:
            return self.sizes.of(product([self.dim] * exponent))
        return _in_floats(operator.pow)(self, exponent)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int.__int__(self),)

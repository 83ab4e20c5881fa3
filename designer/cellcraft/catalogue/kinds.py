"""The kinds of value that an attribute can hold. A kind checks a value and names its control."""

import math
import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from cellcraft_kernel.graph import Symbolic


class Kind(ABC):
    @property
    @abstractmethod
    def expectation(self) -> str:
        """What completes "kernel_size must be …"."""

    @abstractmethod
    def parse(self, value: Any) -> Any:
        """The value in its plain form (tuples for lists), or a TypeError or ValueError."""

    def control(self) -> dict[str, Any]:
        """How the inspector edits it. In a "text" control, people type a Python literal."""
        return {"type": "text"}


def require(condition: bool, error: type[Exception] = ValueError) -> None:
    if not condition:
        raise error


def _bounds(minimum: float | None, maximum: float | None) -> str:
    if minimum is None:
        return "" if maximum is None else f" up to {maximum}"
    return f" from {minimum}" + ("" if maximum is None else f" to {maximum}")


@dataclass(frozen=True)
class Integer(Kind):
    minimum: int | None = None
    maximum: int | None = None
    symbolic: bool = False
    """Whether it may be a size that is known only at run time, such as `x.shape[0]`."""

    @property
    def expectation(self) -> str:
        return f"a whole number{_bounds(self.minimum, self.maximum)}"

    def parse(self, value: Any) -> Any:
        if self.symbolic and isinstance(value, Symbolic):
            return value
        if getattr(value, "shape", None) == () and not isinstance(value, Integral):
            value = operator.index(value)  # A tensor of one whole number.
        require(isinstance(value, Integral) and not isinstance(value, bool), TypeError)
        require(self.minimum is None or value >= self.minimum)
        require(self.maximum is None or value <= self.maximum)
        return int(value)

    def control(self) -> dict[str, Any]:
        return {"type": "number", "step": 1, "minimum": self.minimum, "maximum": self.maximum}


@dataclass(frozen=True)
class Number(Kind):
    minimum: float | None = None
    maximum: float | None = None

    @property
    def expectation(self) -> str:
        return f"a finite number{_bounds(self.minimum, self.maximum)}"

    def parse(self, value: Any) -> float:
        require(isinstance(value, Real) and not isinstance(value, bool), TypeError)
        require(math.isfinite(value))
        require(self.minimum is None or value >= self.minimum)
        require(self.maximum is None or value <= self.maximum)
        return float(value)

    def control(self) -> dict[str, Any]:
        return {"type": "number", "step": None, "minimum": self.minimum, "maximum": self.maximum}


@dataclass(frozen=True)
class Flag(Kind):
    @property
    def expectation(self) -> str:
        return "True or False"

    def parse(self, value: Any) -> bool:
        require(isinstance(value, bool), TypeError)
        return bool(value)

    def control(self) -> dict[str, Any]:
        return {"type": "flag"}


class Choice(Kind):
    """One of a few literals. Text matches in any letter case."""

    def __init__(self, *options: str | bool | None) -> None:
        self.options = options

    @property
    def expectation(self) -> str:
        *others, last = map(repr, self.options)
        return f"{', '.join(others)} or {last}" if others else last

    def parse(self, value: Any) -> Any:
        for option in self.options:
            if type(option) is type(value) and str(option).lower() == str(value).lower():
                return option
        raise ValueError

    def control(self) -> dict[str, Any]:
        return {"type": "choice", "options": list(self.options)}


@dataclass(frozen=True)
class TupleOf(Kind):
    item: Kind
    length: int | None = None

    @property
    def expectation(self) -> str:
        return f"a tuple{f' of {self.length}' if self.length else ''}, each {self.item.expectation}"

    def parse(self, value: Any) -> tuple[Any, ...]:
        require(isinstance(value, tuple | list), TypeError)
        require(self.length in (None, len(value)))
        return tuple(map(self.item.parse, value))


class Either(Kind):
    """The first of several kinds that accepts the value."""

    def __init__(self, *kinds: Kind) -> None:
        self.kinds = kinds

    @property
    def expectation(self) -> str:
        return ", or ".join(kind.expectation for kind in self.kinds)

    def parse(self, value: Any) -> Any:
        failure: type[Exception] = TypeError
        for kind in self.kinds:
            try:
                return kind.parse(value)
            except ValueError:
                failure = ValueError
            except TypeError:
                continue
        raise failure


def optional(kind: Kind) -> Kind:
    return Either(Choice(None), kind)


def one_or(length: int | None, item: Kind) -> Kind:
    """One value that stands for all, or a tuple: `kernel_size=3` and `kernel_size=(3, 5)`."""
    return Either(item, TupleOf(item, length))

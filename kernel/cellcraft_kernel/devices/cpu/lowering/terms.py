"""Element-wise formulas, which the `evaluate` kernel interprets.

A Term answers to NumPy's functions by recording them. So an operator's own `compute`, given Terms
in place of arrays, yields its formula, and no formula is written twice.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.records import Opcode
from cellcraft_kernel.graph import Operator
from cellcraft_kernel.operators.activations import Gelu, GeluGrad, Sigmoid
from cellcraft_kernel.operators.elementary import Erf
from cellcraft_kernel.operators.logic import Cast


class Term(NDArrayOperatorsMixin):
    """An instruction and its operands. `source` is a LOAD's View, or a NUMBER's value."""

    dtype = np.dtype(np.float32)
    __hash__ = object.__hash__

    def __init__(self, opcode: Opcode, *operands: Any, source: Any = None) -> None:
        self.opcode, self.operands, self.source = opcode, tuple(map(term, operands)), source

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or function not in FUNCTIONS:
            return NotImplemented
        return FUNCTIONS[function](*map(term, operands))

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return self.__array_ufunc__(function, "__call__", *operands, **options)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on values.")


def term(value: Any) -> Any:
    """A Term for a View or a number. `np.asarray` wraps a Term in an array, which is undone."""
    if isinstance(value, np.ndarray):
        value = value.item()
    if isinstance(value, Term):
        return value
    if isinstance(value, View):
        return Term(Opcode.LOAD, source=value)
    return Term(Opcode.NUMBER, source=float(value))


def in_order(results: Iterable[Term]) -> list[Term]:
    """Every term that the results need, each after its operands."""
    ordered: dict[int, Term] = {}

    def visit(each: Term) -> None:
        if id(each) not in ordered:
            for operand in each.operands:
                visit(operand)
            ordered[id(each)] = each

    for result in results:
        visit(result)
    return list(ordered.values())


def _power(base: Any, exponent: Term) -> Any:
    power = exponent.source
    if exponent.opcode != Opcode.NUMBER or not 0 < abs(power) <= 8:
        return NotImplemented
    if power < 0:
        return 1 / _power(base, term(-power))
    if power.is_integer():
        return math.prod([base] * (int(power) - 1), start=base)
    return np.sqrt(base) if power == 0.5 else np.exp(np.log(base) * power)


def _log1p(x: Any) -> Any:
    """Dividing by what was really added to 1 undoes the rounding of that sum."""
    total = 1 + x
    return np.where(total == 1, x, np.log(total) * np.where(x > 1, 1, x / (total - 1)))


def _round(x: Any) -> Any:
    """Floats from 2**23 on have no fraction, so the sum rounds, and halves go to even."""
    shift = np.where(x < 0, -(2.0**23), 2.0**23)
    return np.where(abs(x) < 2.0**23, (x + shift) - shift, x)


def _expm1(x: Any) -> Any:
    half = np.tanh(x * 0.5)
    return np.where(x < 1, 2 * half / (1 - half), np.exp(x) - 1)


def _instruction(opcode: Opcode) -> Callable[..., Term]:
    return lambda *operands: Term(opcode, *operands)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: _instruction(Opcode.ADD),
    np.subtract: _instruction(Opcode.SUBTRACT),
    np.multiply: _instruction(Opcode.MULTIPLY),
    np.divide: _instruction(Opcode.DIVIDE),
    np.maximum: _instruction(Opcode.MAXIMUM),
    np.minimum: _instruction(Opcode.MINIMUM),
    np.less: _instruction(Opcode.LESS),
    np.less_equal: _instruction(Opcode.LESS_OR_EQUAL),
    np.equal: _instruction(Opcode.EQUAL),
    np.where: _instruction(Opcode.SELECT),
    np.sqrt: _instruction(Opcode.SQRT),
    np.exp: _instruction(Opcode.EXP),
    np.log: _instruction(Opcode.LOG),
    np.tanh: _instruction(Opcode.TANH),
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.negative: lambda x: x * -1,
    np.absolute: lambda x: np.where(x <= 0, 0 - x, x),
    np.sign: lambda x: np.where(x == x, (x > 0) - (x < 0), x),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.logaddexp: lambda a, b: np.maximum(a, b) + _log1p(np.exp(-abs(a - b))),
    np.expm1: _expm1,
    np.log1p: _log1p,
    np.round: _round,
    np.floor: lambda x: (nearest := _round(x)) - (nearest > x),
    np.ceil: lambda x: (nearest := _round(x)) + (nearest < x),
    np.power: _power,
    np.bitwise_and: lambda a, b: a * b,
    np.logical_and: lambda a, b: np.where(a, ~b == 0, 0),
    np.logical_or: lambda a, b: np.where(a, 1, ~b == 0),
    np.logical_xor: lambda a, b: ~(~a == ~b),
    np.logical_not: lambda x: x == 0,
    np.invert: lambda x: x == 0,
    np.isnan: lambda x: ~(x == x),
    np.isinf: lambda x: abs(x) == math.inf,
}


def formula(operator: Operator, *operands: Any) -> list[Term]:
    """A term for each output. Raises TypeError if the instructions do not suffice."""
    results: Any
    match operator, operands:
        case Cast(to="bool"), (x,):
            results = ~x == 0
        case Cast(), (x,):
            results = x
        case Erf(), (x,):
            results = Term(Opcode.ERF, x)
        case Sigmoid(), (x,):
            results = Term(Opcode.SIGMOID, x)
        case Gelu(approximate=form), (x,):
            results = Term(Opcode.TANH_GELU if form == "tanh" else Opcode.GELU, x)
        case GeluGrad(approximate=form), (dy, x):
            results = Term(Opcode.TANH_GELU_SLOPE if form == "tanh" else Opcode.GELU_SLOPE, x, dy)
        case _:
            results = operator.compute(*operands)
    return [term(each) for each in (results if isinstance(results, tuple) else (results,))]

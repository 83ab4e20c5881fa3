"""What a lowering is given, and the table of lowerings."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cellcraft_kernel.compiler.folding import is_constant
from cellcraft_kernel.compiler.fusion import FusedGroup
from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cuda.program import Geometry, Program
from cellcraft_kernel.devices.cuda.terms import Formula, Number, Term, load, term
from cellcraft_kernel.graph import Operator, Value, Weight


class LoweringContext(Program):
    """A Program that knows the graph's values: each is in memory, or is still a formula."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self.values: dict[Value, View | Term] = {}
        self.weights: dict[Weight, View] = {}
        self.group = FusedGroup()
        """The nodes that are being lowered together."""

    def define(self, values: Sequence[Value], results: Sequence[Any]) -> None:
        for value, result in zip(values, results, strict=True):
            self.values[value] = result if isinstance(result, View) else term(result, value.dtype)

    def view(self, value: Value) -> View:
        known = self.values.get(value)
        if isinstance(known, View):
            return known
        if known is not None:
            view = self.computed(known, value.sizes)
        elif isinstance(value, Weight):
            view = self.weights[value] = self.allocate(value.sizes, value.dtype)
        else:
            view = self.constant(value.array)
        self.values[value] = view
        return view

    def formula(self, value: Value) -> Formula:
        """A value's formula. It broadcasts to the value's shape, and may itself be smaller."""
        if is_constant(value) and value.array.size == 1:
            return Number(value.array.item(), value.dtype)
        known = self.values.get(value)
        return known if isinstance(known, Term) else load(self.view(value))


Lowering = Callable[..., Any]
"""From the context, the operator and a View of each input: a View or a formula for each output."""
Function = TypeVar("Function", bound=Lowering)

LOWERINGS: dict[type[Operator], Lowering] = {}


def lowers(*operators: type[Operator]) -> Callable[[Function], Function]:
    def register(lowering: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(operators, lowering))
        return lowering

    return register

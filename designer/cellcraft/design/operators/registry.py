"""Operator node types: those of GE graphs and of imported files.

Each is declared by its lowering, a function on the kernel's Values. Its name has a namespace, as in
"ge.Conv2D", so it never meets a name of the catalogue. It is no Cell: its ports hold its weights.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import MISSING, dataclass, replace
from typing import Any, TypeVar

import numpy as np

from cellcraft.catalogue import Attribute, NodeType, Port, suggestion
from cellcraft.catalogue.kinds import Flag, Integer, Kind, require
from cellcraft.catalogue.registry import DEFERRED
from cellcraft.design.operators.held import nested_tuples
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Value

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

NAMESPACES = {"ge": "GE operators", "custom": "Custom operators", "onnx": "ONNX operators"}
"""The family of each one's types, in the palette."""

OPERATOR_TYPES: dict[str, OperatorType] = {}
registered: list[str] = []
"""Every registration, in order. A design looks at its nodes again when this has grown."""
registration_listeners: list[Callable[[], None]] = []

training: ContextVar[bool] = ContextVar("training", default=False)
is_training = training.get


@dataclass(frozen=True)
class OperatorType(NodeType):
    static: tuple[str, ...] = ()
    """The ports whose values the lowering reads, so that they must be known before a run."""
    statistics: tuple[str, ...] = ()
    """The ports whose weights no gradient changes."""
    slow: bool = False
    takes_any_attribute: bool = False
    signature: tuple[Port, ...] = ()
    """The lowering's own ports. A node's `ports` may differ: see `types.type_of`."""
    gathers_last: bool = False
    """Whether the last port is the function's `*args`."""

    def spread(self, operands: Sequence[T | None]) -> dict[str, tuple[T, ...]]:
        """Positional operands by port. A port that takes many gets what the others leave."""
        spare = len(operands) - len(self.signature)
        if spare > 0 and not any(port.many for port in self.signature):
            raise InvalidValueError(
                f"takes at most {len(self.signature)} input(s), but has {len(operands)}."
            )
        by_port: dict[str, tuple[T, ...]] = {}
        start = 0
        for port in self.signature:
            end = start + (max(spare + 1, 0) if port.many else 1)
            given = tuple(item for item in operands[start:end] if item is not None)
            if len(given) < end - start and port.many:
                raise InvalidValueError(f"has a gap among its inputs {port.name}.")
            by_port |= {port.name: given} if given else {}
            start = end
        return by_port

    def lower(
        self, inputs: Mapping[str, Sequence[Value]], attributes: Mapping[str, Any]
    ) -> tuple[Value, ...]:
        """Apply the kernel's operators. `attributes` are parsed already."""
        if inputs and all(map(str.isdecimal, inputs)):
            count = min(max(map(int, inputs)) + 1, 100_000)
            inputs = self.spread([inputs.get(f"{i}", (None,))[0] for i in range(count)])
        arguments: list[Any] = []
        for port in self.signature:
            given = inputs.get(port.name, ())
            if not given and not port.optional:
                raise InvalidValueError(f'has nothing connected to its input "{port.name}".')
            if port is self.signature[-1] and self.gathers_last:
                arguments += given
            else:
                arguments.append(tuple(given) if port.many else given[0] if given else None)
        result = self.target(*arguments, **attributes)
        return (result,) if isinstance(result, Value) else tuple(result)

    def refuse_attribute(self, name: str) -> UnsupportedError:
        return UnsupportedError(
            f"has the attribute {name!r:.80}, which Cellcraft does not implement."
            f"{suggestion(name, self.attributes)}"
        )


class AnyLiteral(Kind):
    @property
    def expectation(self) -> str:
        return "a number, text or a tuple"

    def parse(self, value: Any) -> Any:
        return tuple(map(self.parse, value)) if isinstance(value, list | tuple) else value


class Text(Kind):
    @property
    def expectation(self) -> str:
        return "text"

    def parse(self, value: Any) -> str:
        require(isinstance(value, str), TypeError)
        return str(value)


class Real(Kind):
    """Any real number. Unlike a Number, it may be infinite, as a bound in a file often is."""

    @property
    def expectation(self) -> str:
        return "a number"

    def parse(self, value: Any) -> float:
        require(isinstance(value, int | float | np.number) and not isinstance(value, bool))
        return float(value)

    def control(self) -> dict[str, Any]:
        return {"type": "number", "step": None, "minimum": None, "maximum": None}


class Numbers(Kind):
    @property
    def expectation(self) -> str:
        return "a number, or nested lists of numbers"

    def parse(self, value: Any) -> Any:
        array = np.asarray(value)
        require(array.dtype.kind in "biuf", TypeError)
        return nested_tuples(array.tolist())


KINDS_BY_DEFAULT: dict[type, Kind] = {bool: Flag(), int: Integer(), float: Real(), str: Text()}


def declare(name: str, default: Any) -> Attribute:
    """The attribute that a keyword's default stands for."""
    if isinstance(default, Attribute):
        return replace(default, name=name)
    kind = KINDS_BY_DEFAULT.get(type(default), AnyLiteral())
    value = MISSING if default is inspect.Parameter.empty else default
    return Attribute(kind, f"The operator's {name}.", value, name=name)


def operator(
    name: str,
    *,
    outputs: tuple[str, ...] = ("y",),
    many: tuple[str, ...] = (),
    static: tuple[str, ...] = (),
    statistics: tuple[str, ...] = (),
    slow: bool = False,
    help: str = "",
) -> Callable[[F], F]:
    """Declare a type by its lowering: positional parameters are ports, keywords attributes."""

    def decorate(lowering: F) -> F:
        parameters = inspect.signature(lowering).parameters.values()
        ports = tuple(
            Port(p.name, p.default is not p.empty, p.name in many or p.kind is p.VAR_POSITIONAL)
            for p in parameters
            if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
        )
        keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        register_operator_type(
            OperatorType(
                name=name,
                family=NAMESPACES[name.partition(".")[0]],
                help=help or (inspect.getdoc(lowering) or "").partition("\n")[0],
                python_name=name,
                target=lowering,
                is_layer=False,
                ports=ports,
                attributes={p.name: declare(p.name, p.default) for p in keywords},
                outputs=outputs,
                static=static,
                statistics=statistics,
                slow=slow,
                takes_any_attribute=any(p.kind is p.VAR_KEYWORD for p in parameters),
                signature=ports,
                gathers_last=any(p.kind is p.VAR_POSITIONAL for p in parameters),
            )
        )
        return lowering

    return decorate


def register_operator_type(node_type: OperatorType) -> None:
    OPERATOR_TYPES[node_type.name] = node_type


def is_operator(type_name: str) -> bool:
    return "." in type_name


def load_namespace(namespace: str) -> None:
    if declare_types := DEFERRED.get(namespace):
        declare_types()


def find_operator(name: str) -> OperatorType | None:
    """A custom operator stands in for an unknown one of its name, in any namespace."""
    if name in OPERATOR_TYPES or not is_operator(name):
        return OPERATOR_TYPES.get(name)
    load_namespace(name.partition(".")[0])
    return OPERATOR_TYPES.get(name) or OPERATOR_TYPES.get(f"custom.{name.rpartition('.')[2]}")


def call_operator(
    node_type: OperatorType, values: Sequence[Value | None], attributes: Mapping[str, Any]
) -> tuple[Value, ...]:
    """Lower an operator that is no node of a design, such as one in another's subgraph."""
    parsed = dict(attributes)
    for name in () if node_type.takes_any_attribute else parsed.keys() - node_type.attributes:
        raise node_type.refuse_attribute(name)
    for name, attribute in node_type.attributes.items():
        if name not in parsed and attribute.default is MISSING:
            raise InvalidValueError(f"needs a value for {name}.")
        given = name in parsed
        parsed[name] = attribute.parse(parsed[name], node_type.name) if given else attribute.default
    return node_type.lower(node_type.spread(values), parsed)

"""A class for each GE operator and each custom one: `op.Conv2D("conv").set_input_x(data)`."""

from dataclasses import replace
from typing import Any

from cellcraft.catalogue import Attribute, Port, suggestion
from cellcraft.catalogue.kinds import Integer
from cellcraft.design.document.node_types import STRUCTURAL
from cellcraft.design.document.structure import INPUT
from cellcraft.design.operators.constants import CONST
from cellcraft.design.operators.registry import OPERATOR_TYPES, find_operator, load_namespace
from cellcraft.ge.operator import (
    ConstOperator,
    DataOperator,
    Operator,
    UnknownNameError,
    operator_class,
)

_INDEX = Attribute(Integer(0), "Its place among the graph's inputs.", 0, name="index")
_DATA = replace(STRUCTURAL[INPUT], ports=(Port("x", optional=True),), attributes={"index": _INDEX})
_classes: dict[str, type[Operator]] = {}

Data: Any = operator_class("Data", _DATA, DataOperator)
Const: Any = operator_class("Const", OPERATOR_TYPES[CONST], ConstOperator)
Constant: Any = operator_class("Constant", OPERATOR_TYPES[CONST], ConstOperator)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or (node_type := find_operator(f"ge.{name}")) is None:
        hint = suggestion(name, __dir__()) or " ge.register_operator adds one."
        raise UnknownNameError(f"There is no operator {name!r:.80}.{hint}")
    if name not in _classes or _classes[name].node_type is not node_type:
        _classes[name] = operator_class(name, node_type)
    return _classes[name]


def __dir__() -> list[str]:
    load_namespace("ge")
    parts = [name.partition(".") for name in OPERATOR_TYPES]
    return sorted(
        {"Data", "Constant", *(name for space, _, name in parts if space in ("ge", "custom"))}
    )

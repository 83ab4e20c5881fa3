"""A node's attributes as its layer takes them: given, by default, or following from its input."""

from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from cellcraft.catalogue import suggestion
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Mode
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import TensorDesc, format_shape


def resolve(info: NodeInfo, first: TensorDesc | None) -> dict[str, Any] | None:
    """Every attribute's value, or None if one follows from an input that is unknown."""
    declared = info.node_type.attributes
    if not info.node_type.family:
        raise InvalidValueError("is of a type that this version of Cellcraft does not have.")
    for name in info.attributes.keys() - declared.keys():
        raise InvalidValueError(f"has no attribute {name!r}.{suggestion(name, declared)}")
    for name in info.node.inputs.keys() - {port.name for port in info.ports}:
        raise InvalidValueError(f"has no input {name!r}.")
    values, following = {}, []
    for name, attribute in declared.items():
        if name in info.attributes:
            value = info.attributes[name]
            values[name] = value if isinstance(value, Mode) else attribute.parse(value, info.type)
        elif attribute.is_inferred:
            following.append(name)
        elif attribute.default is MISSING:
            raise InvalidValueError(f"needs a value for {name}.")
        else:
            values[name] = attribute.default
    if following and first is None:
        return None
    for name in following:
        assert first is not None
        values[name] = following_size(info, name, first, values)
    return values


def following_size(info: NodeInfo, name: str, first: TensorDesc, values: Mapping[str, Any]) -> Any:
    attribute = info.node_type.attributes[name]
    assert attribute.follows is not None
    try:
        return attribute.parse(attribute.follows.rule(first.shape, values), info.type)
    except (IndexError, TypeError, ValueError) as error:
        raise ShapeError(
            f"cannot tell its {attribute.follows.noun} from an input of "
            f"{format_shape(first.shape)}."
        ) from error

"""Making an attribute an argument of the block around it, so that instances can differ."""

import itertools
from collections.abc import Sequence
from dataclasses import MISSING, replace
from typing import Any

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.names import check_name
from cellcraft.design.document.structure import Argument
from cellcraft.design.edits import attributes
from cellcraft.design.edits.draft import Draft, Place
from cellcraft_kernel.errors import InvalidValueError


def free_argument(info: NodeInfo, attribute: str) -> str:
    """A name that no argument of the node's block has: `stride`, or else `conv2_stride`."""
    if isinstance(current := info.node.attributes.get(attribute), Argument):
        return current.name
    numbered = (f"{attribute}_{number}" for number in itertools.count(2))
    qualified = filter(str.isidentifier, [f"{info.name}_{attribute}"])
    names = itertools.chain([attribute], qualified, numbered)
    return next(name for name in names if name not in info.block.arguments)


def expose(
    draft: Draft, info: NodeInfo, attribute: str, argument: str, nodes: Sequence[NodeInfo]
) -> None:
    """Every instance keeps the value that it has. `nodes` are all those of the design.

    An attribute joins an argument that exists only if the two agree in every instance.
    """
    place = draft.find(info)
    attributes.declared(draft, place, attribute)
    if not place.chain:
        raise InvalidValueError(f"{draft.label(place)} is not inside a block.")
    if info.is_operator:
        raise InvalidValueError(f"{draft.label(place)} is an operator, whose attributes are fixed.")
    if not check_name(argument).isidentifier():
        raise InvalidValueError(f"An argument's name must be a Python name, not {argument!r}.")
    block, current = place.block, place.node.attributes.get(attribute)
    instances = [each for each in nodes if each.node.block == block.id]
    values = [_value(each.members[place.node_id], attribute) for each in instances]
    if argument in block.arguments:
        for instance, value in zip(instances, values, strict=True):
            if (taken := (block.arguments | instance.attributes)[argument]) != value:
                raise InvalidValueError(
                    f"{block.name} has an argument {argument} already. In {instance.address} it is "
                    f"{taken!r}, where {info.name}'s {attribute} is {value!r}. Choose another name."
                )
    elif isinstance(current, Argument):
        _copy_argument(draft, place, current.name, argument)
    elif any(value != values[0] for value in values):
        raise InvalidValueError(
            f"{info.address}'s {attribute} follows the input, and so differs between the instances "
            f"of {block.name} already."
        )
    else:
        block.arguments[argument] = values[0]
    _put(draft, place, attribute, Argument(argument))


def unexpose(draft: Draft, info: NodeInfo, attribute: str) -> None:
    """Let every instance have the value that an argument has in this one."""
    place = draft.find(info)
    if not isinstance(place.node.attributes.get(attribute), Argument):
        raise InvalidValueError(f"{draft.label(place)}'s {attribute!s:.80} is not an argument.")
    _put(draft, place, attribute, info.attributes[attribute])


def _put(draft: Draft, place: Place, attribute: str, value: Any) -> None:
    place.block.put(replace(place.node, attributes={**place.node.attributes, attribute: value}))
    attributes.prune_arguments(draft, place.block)


def _value(info: NodeInfo, attribute: str) -> Any:
    given = {**(info.resolved or {}), **info.attributes}
    value = given.get(attribute, info.node_type.attributes[attribute].default)
    if value is MISSING:
        raise InvalidValueError(f"Give {info.address}'s {attribute} a value first.")
    return value


def _copy_argument(draft: Draft, place: Place, old: str, new: str) -> None:
    place.block.arguments[new] = place.block.arguments[old]
    for outer in list(draft.blocks.values()):
        for node in list(outer.composites.values()):
            if node.block == place.block.id and old in node.attributes:
                values = {**node.attributes, new: node.attributes[old]}
                draft.block(outer.id).put(replace(node, attributes=values))

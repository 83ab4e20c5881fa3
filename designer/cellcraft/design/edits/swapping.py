"""Changing the type of a node, which keeps its place, its wires and whatever else still applies."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, replace
from typing import Any

from cellcraft.catalogue import NodeType, suggestion
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.names import check_name, default_name, free_name
from cellcraft.design.document.node_types import STRUCTURAL, starting_attributes, type_of
from cellcraft.design.document.structure import CONTROL, SCOPE, Fixed, Link, Node, Source
from cellcraft.design.edits import attributes, placing
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.operators.held import Elements, Stored
from cellcraft.design.operators.registry import is_operator
from cellcraft_kernel.errors import CellcraftError, InvalidValueError


def swap(draft: Draft, place: Place, type_name: str, values: Mapping[str, Any]) -> Place:
    """Attributes of the same name stay if they suit the new type, and so do weights that fit."""
    place = attributes.owner_of(draft, place)
    block, node, old = place.block, place.node, draft.type_of(place)
    blank = replace(placing.new_node(draft, type_name), id=node.id)
    new = type_of(draft.blocks, block, blank)
    for each in (node, blank):
        if each.type in (*STRUCTURAL, SCOPE):
            raise InvalidValueError(
                f"Only layers, functions and blocks can be swapped, and a {each.type} is none."
            )
    if type_name == old.name:
        attributes.set_values(draft, place, values)
        return place
    calls = placing.reusers(draft, block, {node.id})
    _check(draft, place, new, [call for _, call in calls])
    kept = _suitable(attributes.literal_values(draft, place), new)
    swapped = replace(
        blank,
        name=_name(place, old, new),
        attributes=_starting(old, new) | {name: node.attributes[name] for name in kept},
        inputs=_rewired(draft, place, node, old, new),
        parent=node.parent,
        metadata=node.metadata if is_operator(new.name) else {},
    )
    for holder, call in calls:
        draft.block(holder).put(replace(call, inputs=_rewired(draft, place, call, old, new)))
    block.put(swapped)
    attributes.prune_arguments(draft, block)
    attributes.set_values(draft, place, values)
    return place


def swap_all(
    draft: Draft, nodes: Sequence[NodeInfo], old_type: str, new_type: str, values: Mapping[str, Any]
) -> list[str]:
    """Swap those of a design's `nodes` that have a type, and return their ids."""
    chosen = [info for info in nodes if info.type == old_type and not info.reuses]
    if not chosen:
        hint = suggestion(old_type, {info.type for info in nodes})
        raise InvalidValueError(f"The design has no node of the type {old_type!r:.80}.{hint}")
    for info in {(info.block.id, info.node.id): info for info in chosen}.values():
        swap(draft, draft.find(info), new_type, {})
    for info in chosen if values else ():
        attributes.set_values(draft, draft.find(info), values)
    return [info.id for info in chosen]


def _check(draft: Draft, place: Place, new: NodeType, calls: list[Node]) -> None:
    block, node = place.block, place.node
    is_held = node.parent is not None and not block.is_scope(node.parent)
    if not new.is_layer and (is_held or calls):
        reason = "is called more than once" if calls else "is in a container"
        raise InvalidValueError(
            f"{draft.label(place)} {reason}, so it must stay a Cell, and {new.name} is not one."
        )
    if any(call.attributes or call.reuses[-1] != node.id for call in calls):
        raise InvalidValueError(f"Other nodes use what is inside {draft.label(place)}.")


def _starting(old: NodeType, new: NodeType) -> dict[str, Any]:
    """The palette's values, but not in place of a default that both types have."""
    return {
        name: value
        for name, value in starting_attributes(new).items()
        if name not in old.attributes
        or (default := old.attributes[name].default) in (MISSING, None)
        or default != new.attributes[name].default
    }


def _suitable(values: Mapping[str, Any], new: NodeType) -> list[str]:
    names = []
    for name in values.keys() & new.attributes.keys():
        with suppress(CellcraftError):
            new.attributes[name].parse(values[name], new.name)
            names.append(name)
    return sorted(names, key=list(values).index)


def _name(place: Place, old: NodeType, new: NodeType) -> str:
    """A name that only says the type, such as `relu2`, would be wrong from now on."""
    node = place.node
    if not _suits(node, new):
        return free_name(place.block, default_name(new.name), node.parent)
    number = re.fullmatch(rf"{re.escape(default_name(old.name))}(_?\d+)?", node.name)
    if number is None:
        return node.name
    wanted = default_name(new.name)
    ending = f"_{number[1].lstrip('_')}" if wanted[-1].isdigit() and number[1] else number[1] or ""
    name = wanted + ending
    return name if name == node.name else free_name(place.block, name, node.parent)


def _suits(node: Node, new: NodeType) -> bool:
    """Only an operator can have any name, and only a Cell can do without one."""
    if not node.name:
        return new.is_layer
    with suppress(CellcraftError):
        return is_operator(new.name) or not (check_name(node.name).isdecimal() and not node.parent)
    return False


def _rewired(
    draft: Draft, place: Place, node: Node, old: NodeType, new: NodeType
) -> dict[str, tuple[Source, ...]]:
    """Each wire goes to the port of the same name, or else to the next one that is free."""
    names = [port.name for port in new.ports] + [CONTROL] * is_operator(new.name)
    given = {
        port.name: sources
        for port in old.ports
        if (sources := tuple(s for s in node.inputs.get(port.name, ()) if _can_take(new, s)))
    }
    inputs = {port: sources for port, sources in given.items() if port in names}
    waiting = [s for port, ss in given.items() if port not in (*names, CONTROL) for s in ss]
    for port in new.ports:
        if waiting and port.name not in inputs:
            count = len(waiting) if port.many else 1
            inputs[port.name], waiting = tuple(waiting[:count]), waiting[count:]
    if any(isinstance(source, Link) for source in waiting):
        raise InvalidValueError(
            f"{draft.label(place)} has more wires than {new.name} has inputs. Disconnect one first."
        )
    return inputs


def _can_take(new: NodeType, source: Source) -> bool:
    """Only operators hold constants and weights at their ports."""
    is_held = isinstance(source, Fixed) and isinstance(source.value, Elements | Stored)
    return is_operator(new.name) or not is_held

"""Changing a node's attributes and its name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cellcraft.catalogue import Attribute, suggestion
from cellcraft.design.document.literals import check_literal
from cellcraft.design.document.names import check_imported_name, check_name
from cellcraft.design.document.structure import INPUT, LIST, OUTPUT, REUSE, SCOPE, Argument, Block
from cellcraft.design.edits import holding, wiring
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.edits.interface import rename_port
from cellcraft.design.operators.constants import CONST
from cellcraft.design.operators.registry import Numbers, is_operator
from cellcraft_kernel.errors import CellcraftError, InvalidValueError


def owner_of(draft: Draft, place: Place) -> Place:
    """The member behind a further call, or else the node itself."""
    return draft.at((*place.chain, *place.node.reuses)) if place.node.type == REUSE else place


def declared(draft: Draft, place: Place, name: str) -> Attribute:
    known = draft.type_of(place).attributes
    if name not in known:
        raise InvalidValueError(
            f"{draft.label(place)} has no attribute {name!r:.80}.{suggestion(name, known)}"
        )
    return known[name]


def set_values(draft: Draft, place: Place, values: Mapping[str, Any]) -> None:
    """A literal changes in every instance of the block, and an argument in this instance only."""
    place = owner_of(draft, place)
    parsed_values = {}
    for name, value in values.items():
        attribute = declared(draft, place, name)
        try:
            parsed = attribute.parse(value, "")
        except CellcraftError:
            parsed = attribute.parse(value, draft.label(place))  # Fails again, with the address.
        if _is_port(draft, place, name):
            holding.write_out(draft, place, name, parsed)
            continue
        (holder, key), parsed_values[name] = _holder_of(draft, place, name), parsed
        changed = {**holder.node.attributes, key: check_literal(parsed, name)}
        holder.block.put(replace(holder.node, attributes=changed))
    if place.node.type == CONST:
        holding.reconcile_const(draft, place, parsed_values)


def _is_port(draft: Draft, place: Place, name: str) -> bool:
    """Whether the attribute stands for the constant at one of an operator's ports."""
    node_type = draft.type_of(place)
    is_named = is_operator(place.node.type) and any(port.name == name for port in node_type.ports)
    return is_named and isinstance(node_type.attributes[name].kind, Numbers)


def unset(draft: Draft, place: Place, names: tuple[str, ...]) -> None:
    """An argument goes back to its default in this instance only, and a literal in all.

    A size follows the input again in all instances, which changes none that works.
    """
    place = owner_of(draft, place)
    for name in names:
        known = draft.type_of(place).attributes.get(name)
        follows = known is not None and known.is_inferred
        holder, key = (place, name) if follows else _holder_of(draft, place, name)
        drop(draft, holder, (key,))


def _holder_of(draft: Draft, place: Place, name: str) -> tuple[Place, str]:
    """The node and the attribute that hold a value: for an argument, an instance further out."""
    while isinstance(value := place.node.attributes.get(name), Argument):
        place, name = draft.at(place.chain), value.name
    return place, name


def drop(draft: Draft, place: Place, names: tuple[str, ...]) -> None:
    """Take attributes off a node, be they literals or arguments."""
    place = owner_of(draft, place)
    for name in {*names} - place.node.attributes.keys():
        declared(draft, place, name)
        if _is_port(draft, place, name):
            wiring.feed(place.block, place.node_id, name, ())
    kept = {name: value for name, value in place.node.attributes.items() if name not in names}
    place.block.put(replace(place.node, attributes=kept))
    prune_arguments(draft, place.block)


def let_sizes_follow(draft: Draft, place: Place) -> None:
    """Unset the sizes that can follow from the input, so that the node fits wherever it is put."""
    known = draft.type_of(place).attributes
    kept = {
        name: value
        for name, value in place.node.attributes.items()
        if name not in known or not known[name].is_inferred
    }
    place.block.put(replace(place.node, attributes=kept))


def prune_arguments(draft: Draft, block: Block) -> None:
    """Drop the arguments that nothing uses any more, from the block and from its instances."""
    if not block.arguments:
        return
    values = [value for node in block.nodes.values() for value in node.attributes.values()]
    unused = block.arguments.keys() - {v.name for v in values if isinstance(v, Argument)}
    if not unused:
        return
    block.arguments = {k: v for k, v in block.arguments.items() if k not in unused}
    for outer_id in list(draft.blocks):
        for node in list(draft.blocks[outer_id].composites.values()):
            if node.block == block.id:
                kept = {k: v for k, v in node.attributes.items() if k not in unused}
                draft.block(outer_id).put(replace(node, attributes=kept))
                prune_arguments(draft, draft.block(outer_id))


def literal_values(draft: Draft, place: Place) -> dict[str, Any]:
    """The node's attributes, with the values that the block's arguments have in this instance."""
    if not any(isinstance(value, Argument) for value in place.node.attributes.values()):
        return dict(place.node.attributes)
    arguments = place.block.arguments | literal_values(draft, draft.at(place.chain))
    return {
        name: arguments[value.name] if isinstance(value, Argument) else value
        for name, value in place.node.attributes.items()
    }


def rename(draft: Draft, place: Place, name: str) -> None:
    """Rename a node. An empty name gives a SequentialCell's member its number back."""
    place = owner_of(draft, place)
    block, node = place.block, place.node
    if node.parent and block.nodes[node.parent].type == LIST:
        raise InvalidValueError("The members of a CellList are numbered, and cannot be named.")
    if block.in_sequence(node.parent) and name in ("", str(block.index(node))):
        block.put(replace(node, name=""))
        return
    is_end = node.type in (INPUT, OUTPUT) and not place.chain and bool(draft.metadata)
    if is_operator(node.type) or node.type == SCOPE or is_end:
        check_imported_name(name)
    elif check_name(name).isdecimal():
        raise InvalidValueError(f"{name} cannot be a name: numbers are for places in containers.")
    if name != node.name and (other := block.named(name, node.parent)) and other.id != node.id:
        raise InvalidValueError(
            f"The name {name!r} is taken by {draft.label(place.beside(other))}."
        )
    if node.type == INPUT:
        rename_port(draft, block, node.name, name)
    block.put(replace(node, name=name))

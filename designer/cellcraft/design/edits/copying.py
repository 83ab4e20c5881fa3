"""Copying nodes: within a block, and through text, which is a design of its own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from cellcraft.design.document import json_format
from cellcraft.design.document.names import default_name, free_name
from cellcraft.design.document.node_types import starting_attributes
from cellcraft.design.document.structure import INPUT, ROOT, Block, Document, Fixed, Link, Node
from cellcraft.design.edits import attributes, placing
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.operators.registry import is_operator
from cellcraft_kernel.errors import FileError, InvalidValueError


def clone(
    source: Block,
    nodes: list[Node],
    target: Block,
    ids: Mapping[str, str],
    values: Callable[[Node], Mapping[str, Any]] = lambda node: node.attributes,
    relink: Callable[[Link], Link | None] | None = None,
) -> list[Node]:
    """Put copies of `nodes` and their contents at the top of `target`, and return the outermost.

    Unless `relink` says otherwise, wires among the nodes are kept and the others dropped.
    """

    def moved(given: Link | Fixed) -> Link | Fixed | None:
        if isinstance(given, Fixed):
            return given
        if relink:
            return relink(given)
        return given._replace(node=ids[given.node]) if given.node in ids else None

    for top in nodes:
        for node in [top, *source.walk(top.id)]:
            inputs = {port: tuple(filter(None, map(moved, ss))) for port, ss in node.inputs.items()}
            is_shared = node is top or source.is_scope(node.parent)
            name = free_name(target, node.name) if is_shared and node.name else node.name
            target.put(
                replace(
                    node,
                    id=ids[node.id],
                    name=name,
                    parent=None if node is top else ids[node.parent or ""],
                    attributes=values(node),
                    inputs={port: sources for port, sources in inputs.items() if sources},
                    reuses=(ids[node.reuses[0]], *node.reuses[1:]) if node.reuses else (),
                )
            )
    return [target.nodes[ids[node.id]] for node in nodes]


def copy(draft: Draft, places: list[Place]) -> str:
    """The nodes as text, with the blocks that they need, and without weights."""
    block, fragment = places[0].block, Block(ROOT, "Clipboard")
    ids = {n.id: n.id for place in places for n in (place.node, *block.walk(place.node_id))}
    nodes = []
    for place in places:
        node = place.node
        if node.reuses and node.reuses[0] not in ids:
            owner = attributes.owner_of(draft, place)
            if node.attributes or owner.block.child_ids(owner.node_id):
                raise InvalidValueError(f"Copy {draft.label(place)} with {draft.label(owner)}.")
            values = attributes.literal_values(draft, owner)
            node = replace(owner.node, id=node.id, inputs=node.inputs, attributes=values)
        if not node.reuses and not placing.has_key(node):
            node = replace(node, name=default_name(draft.type_of(place).name))
        nodes.append(node)
    own = {node.id: node.attributes for node in nodes if block.nodes[node.id].reuses}

    def literal(node: Node) -> Mapping[str, Any]:
        return own.get(node.id) or attributes.literal_values(draft, places[0].beside(node))

    clone(block, nodes, fragment, ids, literal)
    if block.in_sequence(places[0].node.parent):
        for before, after in pairwise(places):
            ports = draft.type_of(after).ports
            if ports and after.node.parent == before.node.parent:
                wire = {ports[0].name: (Link(before.node_id),)}
                fragment.put(replace(fragment.nodes[after.node_id], inputs=wire))
    blocks, pending = {ROOT: fragment}, [fragment]
    while pending:
        for node in pending.pop().composites.values():
            if node.block and node.block not in blocks:
                blocks[node.block] = draft.blocks[node.block]
                pending.append(blocks[node.block])
    return json_format.to_text(Document(blocks))


def paste(draft: Draft, text: str, where: placing.Where) -> list[Place]:
    """Add the copied nodes: as they were wired, or in a chain if `where` names a node."""
    try:
        copied = json_format.from_text(text, "The pasted text")[0].blocks
    except FileError as error:
        raise InvalidValueError(f"Only nodes copied from a design can be pasted. {error}") from None
    chain, block, anchor = where.locate(draft)
    imported: dict[str, str] = {}

    def with_local_blocks(original: Block) -> Block:
        twin = original.copy()
        for node in original.composites.values():
            if node.block:
                if node.block not in imported:
                    imported[node.block] = _adopt(draft, with_local_blocks(copied[node.block]))
                twin.put(replace(node, block=imported[node.block]))
        return twin

    fragment = with_local_blocks(copied[ROOT])
    ids = {id: draft.new_id() for id in fragment.nodes}
    places = [Place(chain, block, n.id) for n in clone(fragment, fragment.children(), block, ids)]
    _carry_weights(draft, block, fragment, ids)
    for place in places:
        placing.enter(draft, place, None, None)
        if place.node.type == INPUT and not chain and not place.node.attributes:
            block.put(replace(place.node, attributes=starting_attributes(draft.type_of(place))))
    for place in places if anchor else ():
        placing.unwire(draft, place)
    for place in places if anchor else ():
        placing.settle(draft, place, where, anchor)
        where, anchor = placing.Where(after=place.id), place
    return places


def _carry_weights(draft: Draft, block: Block, fragment: Block, ids: Mapping[str, str]) -> None:
    """An operator's weights have no initializer, so a copy beside its original takes the values."""
    for id, node in fragment.nodes.items():
        original = draft.blocks[ROOT].nodes.get(id)
        if (
            original
            and is_operator(node.type)
            and (original.type, original.name) == (node.type, node.name)
        ):
            for slot, parameter in draft.pool.latest(id).items():
                for prefix in draft.instances_of(block) if block.id != ROOT else [""]:
                    draft.pool.adopt(prefix + ids[id], slot, parameter.clone())


def _adopt(draft: Draft, block: Block) -> str:
    """The id of the design's block that equals `block`, which is added if there is none."""
    namesakes = [other for other in draft.blocks.values() if other.name == block.name]
    for other in namesakes:
        same_shape = (other.packing, other.arguments) == (block.packing, block.arguments)
        if other.id != ROOT and same_shape and list(other.walk()) == list(block.walk()):
            return other.id
    taken = {other.name for other in draft.blocks.values()}
    names = (f"{block.name}{number if number > 1 else ''}" for number in range(1, len(taken) + 2))
    block.id, block.name = draft.new_id(), next(name for name in names if name not in taken)
    draft.blocks[block.id] = block
    return block.id

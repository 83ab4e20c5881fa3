"""Copying and pasting nodes, through text that is a design of its own."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from cellcraft.design.document import json_format
from cellcraft.design.document.names import default_name
from cellcraft.design.document.node_types import starting_attributes
from cellcraft.design.document.structure import INPUT, ROOT, Block, Document, Link, Node
from cellcraft.design.edits import attributes, branches, placing, wiring
from cellcraft.design.edits.cloning import clone
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.edits.guests import Guest
from cellcraft.design.operators.registry import is_operator
from cellcraft.design.weights.pool import parameter_of
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.graph import Array

OUTSIDE = "outside"
"""In the metadata of an Input that stands for a node which fed the copied ones."""


def copy(draft: Draft, places: list[Place], arrays: Mapping[str, Array]) -> str:
    """The nodes as text, with the blocks that they need, and those of `arrays` that are theirs."""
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

    for source in _feeders(block, ids):
        ids[source] = fragment.put(
            Node(source, INPUT, f"{OUTSIDE} {source[1:]}", metadata={OUTSIDE: True})
        ).id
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
    prefix = "".join(f"{id}/" for id in places[0].chain)

    def is_copied(key: str) -> bool:
        top = key.removeprefix(prefix).partition(":")[0].partition("/")[0]
        return key.startswith(prefix) and top in ids and OUTSIDE not in fragment.nodes[top].metadata

    start = len(prefix)
    frozen = frozenset(key[start:] for key in draft.frozen if arrays and is_copied(key))
    ties = {a[start:]: b[start:] for a, b in draft.ties.items() if is_copied(a) and is_copied(b)}
    weights = {key[start:]: _as_json(array) for key, array in arrays.items() if is_copied(key)}
    metadata = {"weights": weights} if weights else {}
    return json_format.to_text(Document(blocks, frozen, ties, metadata=metadata))


def _feeders(block: Block, ids: Mapping[str, str]) -> list[str]:
    """The other nodes that these read: those that carry data, if any do."""
    read = (link for id in ids for link in block.nodes[id].links() if link.node not in ids)
    return list(dict.fromkeys(link.node for link in wiring.carrying_data(block, read)))


def _as_json(array: Array) -> dict[str, Any]:
    content = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "content": content}


def _arrays_in(copied: Document) -> dict[str, Array]:
    try:
        return {
            key: np.frombuffer(base64.b64decode(entry["content"]), entry["dtype"])
            .reshape(entry["shape"])
            .copy()
            for key, entry in copied.metadata.get("weights", {}).items()
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InvalidValueError("The weights in the pasted text are damaged. Copy again.") from None


def paste(draft: Draft, text: str, where: placing.Where) -> list[Place]:
    """Add the copied nodes with the wires among them, and wire them in if `where` names a node."""
    try:
        copied = json_format.from_text(text, "The pasted text")[0]
    except FileError as error:
        raise InvalidValueError(f"Only nodes copied from a design can be pasted. {error}") from None
    chain, block, anchor = where.locate(draft)
    guest = Guest(draft, copied.blocks)
    fragment = guest.renumbered(ROOT)
    nodes = clone(fragment, fragment.children(), block, {id: id for id in fragment.nodes})
    places = [Place(chain, block, node.id) for node in nodes if OUTSIDE not in node.metadata]
    _carry_weights(draft, block, copied, guest)
    for place in places:
        placing.enter(draft, place, None, None)
        if place.node.type == INPUT and not chain and not place.node.attributes:
            block.put(replace(place.node, attributes=starting_attributes(draft.type_of(place))))
    if anchor:
        places = branches.move(draft, places, where, are_new=True)
    for node in nodes:
        if OUTSIDE in node.metadata:
            wiring.redirect(block, block.consumers(node.id), {}, cut=node.id)
            block.drop(node.id)
    return places


def _carry_weights(draft: Draft, block: Block, copied: Document, guest: Guest) -> None:
    """Give the new nodes the weights that the text has, frozen and shared as they were."""
    arrays = _arrays_in(copied) or _of_originals(draft, copied.root)
    for prefix in draft.instances_of(block) if arrays or copied.ties else ():
        for key, array in arrays.items():
            id, _, slot = guest.key(key).partition(":")
            draft.pool.adopt(prefix + id, slot, parameter_of(array.copy()))
        draft.frozen |= {prefix + guest.key(key) for key in copied.frozen}
        for key, owner in copied.ties.items():
            draft.ties[prefix + guest.key(key)] = prefix + guest.key(owner)


def _of_originals(draft: Draft, fragment: Block) -> dict[str, Array]:
    """An operator's weights have no initializer, so a copy beside its original takes the values."""
    originals = draft.blocks[ROOT].nodes
    return {
        f"{id}:{slot}": parameter.value.array
        for id, node in fragment.nodes.items()
        if is_operator(node.type) and id in originals
        if (originals[id].type, originals[id].name) == (node.type, node.name)
        for slot, parameter in draft.pool.latest(id).items()
    }

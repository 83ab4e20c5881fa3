"""Taking a container or a block instance apart."""

from dataclasses import replace
from typing import Any

from cellcraft.design.document.structure import (
    BLOCK,
    INPUT,
    LIST,
    OUTPUT,
    SEQUENTIAL,
    Argument,
    Link,
    Node,
)
from cellcraft.design.edits import placing, sequences, wiring
from cellcraft.design.edits.cloning import clone
from cellcraft.design.edits.draft import Draft, Place
from cellcraft_kernel.errors import InvalidValueError


def ungroup(draft: Draft, place: Place) -> list[Place]:
    """Put a container's or a block instance's contents in its place, and return them."""
    block, node = place.block, place.node
    if node.id not in block.composites:
        raise InvalidValueError(f"{draft.label(place)} is not a container or a block.")
    _check_called_once(draft, place)
    for prefix in draft.instances_of(block) if draft.notes else ():
        for id, note in draft.notes.items():
            if note.inside == prefix + node.id:
                draft.notes[id] = replace(note, inside=prefix.removesuffix("/"))
    if node.type == BLOCK:
        members = _inline(draft, place)
    else:
        members = [place.beside(child) for child in block.children(node.id)]
        if node.type == SEQUENTIAL and members and not block.in_sequence(node.parent):
            _wire_members(draft, place)
        elif not members:
            placing.unwire(draft, place)
    # A CellList needs the sizes of all its members, so what no wire reaches stays outside it.
    is_listed = node.type == BLOCK and node.parent and block.nodes[node.parent].type == LIST
    fed = wiring.downstream(block, *(link.node for link in node.links())) if is_listed else {}
    for member in members:
        is_idle = fed and wiring.entry(block, member.node).id not in fed
        is_held = placing.can_hold(draft, node.parent, member) and not is_idle
        parent = node.parent if is_held else None
        beside = placing.index_without(member, node) if parent == node.parent else None
        placing.enter(draft, member, parent, beside)
    block.drop(node.id)
    return members


def _check_called_once(draft: Draft, place: Place) -> None:
    calls = placing.reusers(draft, place.block, {place.node_id})
    if any(call.reuses[-1] == place.node_id for _, call in calls):
        raise InvalidValueError(f"{draft.label(place)} is called more than once.")


def _wire_members(draft: Draft, sequence: Place) -> None:
    """Draw the wires that a SequentialCell's order stands for, and take its own away."""
    block, members = sequence.block, sequence.block.children(sequence.node_id)
    sources = sequence.node.inputs.get("x", ())
    wires, _ = sequences.implied_wires(draft, map(sequence.beside, members), sources)
    for member in members:
        block.put(replace(member, inputs=wires[member.id]))
    wiring.hand_readers(block, sequence.node_id, members[-1].id)
    block.put(replace(sequence.node, inputs={}))


def unchain(draft: Draft, place: Place) -> None:
    """Give the members of the SequentialCells around a node wires, so that it can branch.

    A numbered SequentialCell becomes a CellList, in which the weights keep their names. One whose
    members have keys is ungrouped, and they keep those as their names.
    """
    block, around = place.block, []
    parent = place.node.parent
    while parent and block.in_sequence(parent):
        around.append(place._replace(node_id=parent))
        parent = block.nodes[parent].parent
    for sequence in reversed(around):
        _check_called_once(draft, sequence)
        if any(map(placing.has_key, block.children(sequence.node_id))):
            ungroup(draft, sequence)
            continue
        _wire_members(draft, sequence)
        placing.renumber(block, sequence.node_id)
        block.put(replace(sequence.node, type=LIST))


def _is_straight(draft: Draft, instance: Place, body: list[Place]) -> bool:
    """Whether a block's body are Cells that are wired as their order alone would wire them."""
    inner = draft.blocks[instance.node.block]
    starts = [Link(start.id) for start in inner.of_type(INPUT)]
    wires, given = sequences.implied_wires(draft, body, starts)
    ends = [link for end in inner.of_type(OUTPUT) for link in end.links()]
    return (
        all(draft.is_cell(place) and place.node.inputs == wires[place.node_id] for place in body)
        and bool(ends)
        # At the end of the SequentialCell, further tensors disturb nobody.
        and ends == (given if sequences.followers(instance) else given[: len(ends)])
    )


def _inline(draft: Draft, place: Place) -> list[Place]:
    outer, node, inner = place.block, place.node, draft.blocks[place.node.block]
    contents = [n for n in inner.children() if n.type not in (INPUT, OUTPUT)]
    in_sequence = outer.in_sequence(node.parent)
    if in_sequence:
        contents = [n for n in inner.body() if n.type not in (INPUT, OUTPUT)]
        if not _is_straight(draft, place, [Place((), inner, n.id) for n in contents]):
            raise InvalidValueError(
                f"{draft.label(place)} is not a straight chain of Cells, so its contents cannot "
                "stand in a SequentialCell. Move it out first."
            )
    ids = {id: draft.new_id() for id in inner.nodes}
    prefixes = draft.instances_of(outer)
    draft.rekey({f"{p}{node.id}/{old}": p + new for p in prefixes for old, new in ids.items()})
    arguments = inner.arguments | dict(node.attributes)

    def values(original: Node) -> dict[str, Any]:
        pairs = original.attributes.items()
        return {k: arguments[v.name] if isinstance(v, Argument) else v for k, v in pairs}

    def outside(link: Link) -> Link | None:
        source = inner.nodes[link.node]
        if source.type != INPUT:
            return link._replace(node=ids[link.node])
        return next((s for s in node.inputs.get(source.name, ()) if isinstance(s, Link)), None)

    members = clone(inner, contents, outer, ids, values, outside)
    if in_sequence:
        for member in members:
            outer.put(replace(member, inputs={}))
    ends = [next(end.links(), None) for end in inner.of_type(OUTPUT)]
    moves = {Link(node.id, index): end and outside(end) for index, end in enumerate(ends)}
    wiring.redirect(outer, outer.consumers(node.id), moves, cut=node.id)
    for block_id, call in placing.reusers(draft, outer, {node.id}):
        at = call.reuses.index(node.id)
        route = (*call.reuses[:at], ids[call.reuses[at + 1]], *call.reuses[at + 2 :])
        draft.block(block_id).put(replace(call, reuses=route))
    return [place.beside(member) for member in members]

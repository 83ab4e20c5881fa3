"""Gathering nodes into a container or a new block, and repeating them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from cellcraft.catalogue import NODE_TYPES
from cellcraft.design.document.limits import check_count
from cellcraft.design.document.names import check_name, free_name
from cellcraft.design.document.node_types import STRUCTURAL
from cellcraft.design.document.structure import (
    BLOCK,
    INPUT,
    LIST,
    OUTPUT,
    REUSE,
    SEQUENTIAL,
    Argument,
    Block,
    Link,
    Node,
    Source,
)
from cellcraft.design.edits import attributes, placing, sequences, wiring
from cellcraft.design.edits.cloning import clone
from cellcraft.design.edits.draft import Draft, Place
from cellcraft_kernel.errors import InvalidValueError


def outermost(draft: Draft, references: list[object]) -> list[Place]:
    """The chosen nodes, without those that lie inside another of them."""
    places = {place.id: place for place in map(draft.find, references)}

    def is_inside_another(place: Place) -> bool:
        parent = place.node.parent
        if parent is None and not place.chain:
            return False
        outer = place._replace(node_id=parent) if parent else draft.at(place.chain)
        return outer.id in places or is_inside_another(outer)

    return [place for place in places.values() if not is_inside_another(place)]


def selection(draft: Draft, references: list[object]) -> list[Place]:
    """The outermost of the chosen nodes, in tree order. They must lie in one block instance."""
    chosen = outermost(draft, references)
    if len({place.chain for place in chosen}) != 1:
        raise InvalidValueError("Choose one or more nodes that are in the same block.")
    ids = {place.node_id for place in chosen}
    return [chosen[0].beside(node) for node in chosen[0].block.walk() if node.id in ids]


def group(draft: Draft, references: list[object], kind: str, name: str | None) -> Place:
    places = [p for p in selection(draft, references) if p.node.type not in (INPUT, OUTPUT)]
    if len({place.node.parent for place in places}) != 1:
        raise InvalidValueError(
            "Choose nodes that are side by side, and not only inputs or outputs."
        )
    block, parent = places[0].block, places[0].node.parent
    indices = [block.index(place.node) for place in (places[0], places[-1])]
    if block.in_sequence(parent) and indices[1] - indices[0] >= len(places):
        raise InvalidValueError("In a SequentialCell, only neighbours can be grouped.")
    if kind == "Cell":
        return _make_block(draft, places, name, indices[0])
    if kind not in (SEQUENTIAL, LIST):
        raise InvalidValueError(f"kind must be 'Cell', {SEQUENTIAL!r} or {LIST!r}, not {kind!r}.")
    container = places[0].beside(block.put(Node(draft.new_id(), kind)))
    placing.enter(draft, container, parent, indices[0])
    if not block.in_sequence(parent):
        rank = {node.id: index for index, node in enumerate(block.body())}
        places.sort(key=lambda place: rank.get(place.node_id, 0))
        for place in places:
            if place.node.type == REUSE:
                _separate(draft, place)
        if kind == SEQUENTIAL:
            _take_over_chain(draft, container, places)
    for place in places:
        placing.enter(draft, place, container.node_id, None)
    if name is not None:
        attributes.rename(draft, container, name)
    return container


def _take_over_chain(draft: Draft, container: Place, places: list[Place]) -> None:
    block, last = container.block, places[-1].node_id
    for first, second in pairwise(places):
        readers = [node.id for node in block.consumers(first.node_id)]
        if readers != [second.node_id] or [*second.node.links()] != [Link(first.node_id)]:
            raise InvalidValueError(
                f"A SequentialCell is one straight chain, but {draft.label(first)} does not feed "
                f"{draft.label(second)} and nothing else. Make these nodes a Cell instead."
            )
        if len(draft.type_of(first).outputs) > 1:
            raise InvalidValueError(
                f"{draft.label(first)} gives several tensors, and a SequentialCell would hand them "
                f"all to {draft.label(second)}. Make these nodes a Cell instead."
            )
    if any(len(place.node.inputs) > 1 for place in places):
        raise InvalidValueError("In a SequentialCell, each Cell takes one input.")
    wiring.feed(block, container.node_id, "x", tuple(places[0].node.links()))
    wiring.hand_readers(block, last, container.node_id)
    for place in places:
        block.put(replace(place.node, inputs={}))


def _separate(draft: Draft, place: Place) -> None:
    """Make a further call a member of its own, on the same weights."""
    owner = attributes.owner_of(draft, place)
    if place.node.attributes or owner.node.id in owner.block.composites:
        raise InvalidValueError(
            f"{draft.label(place)} uses {draft.label(owner)}, so they must stay in one block."
        )
    inner = len(place.node.reuses) > 1
    values = attributes.literal_values(draft, owner) if inner else owner.node.attributes
    for prefix in draft.instances_of(place.block):
        draft.ties[prefix + place.node_id] = prefix + "/".join(place.node.reuses)
    name = free_name(place.block, owner.node.name or owner.node.type.lower())
    place.block.put(Node(place.node_id, owner.node.type, name, values, place.node.inputs))


def _make_block(draft: Draft, places: list[Place], name: str | None, index: int) -> Place:
    outer, parent = places[0].block, places[0].node.parent
    ids = {n.id for place in places for n in (place.node, *outer.walk(place.node_id))}
    for node in list(outer.nodes.values()):
        if node.reuses and node.id in ids and node.reuses[0] not in ids:
            _separate(draft, places[0].beside(node))
    inner = Block(draft.new_id(), block_name(draft, name))
    instance = Node(draft.new_id(), BLOCK, block=inner.id)
    prefixes = draft.instances_of(outer)
    draft.rekey({p + id: f"{p}{instance.id}/{id}" for p in prefixes for id in ids})
    draft.blocks[inner.id] = inner

    for node in [n for place in places for n in (place.node, *outer.walk(place.node_id))]:
        inner.put(replace(node, parent=None, name="") if node.parent == parent else node)
    inside = Place((*places[0].chain, instance.id), inner, "")
    for place in places:
        inner.put(replace(inner.nodes[place.node_id], name=place.node.name))
        placing.enter(draft, inside.beside(place.node), None, None)
    incoming: list[Link] = []
    outgoing: list[Link] = []
    if outer.in_sequence(parent):
        _wire_as_chain(draft, inside, sequences.followers(places[-1]))
    else:
        incoming, outgoing = _wire_boundary(draft, outer, inner)
    for node in list(inner.nodes.values()):
        if not node.reuses:
            attributes.let_sizes_follow(draft, inside.beside(node))

    used = [v for node in inner.nodes.values() for v in node.attributes.values()]
    passed = {value.name: value for value in used if isinstance(value, Argument)}
    inner.arguments = {key: outer.arguments[key] for key in passed}
    ports = [node.name for node in inner.of_type(INPUT)]
    inputs = {port: (link,) for port, link in zip(ports, incoming, strict=False)}
    readers = [node for id in ids for node in outer.consumers(id) if node.id not in ids]
    for id in ids:
        outer.drop(id)
    place = places[0].beside(outer.put(replace(instance, attributes=passed, inputs=inputs)))
    placing.enter(draft, place, parent, index)
    wiring.redirect(outer, readers, {link: Link(instance.id, i) for i, link in enumerate(outgoing)})
    if instance.id in outer.upstream(*(link.node for link in incoming)):
        raise InvalidValueError(
            "A path leaves the chosen nodes and comes back to them. Choose the nodes on it too."
        )
    _reroute_reuses(draft, outer, {id: (instance.id, id) for id in ids})
    return place


def _reroute_reuses(draft: Draft, outer: Block, steps: Mapping[str, tuple[str, ...]]) -> None:
    for block_id, node in placing.reusers(draft, outer, set(steps)):
        route = tuple(step for id in node.reuses for step in steps.get(id, (id,)))
        draft.block(block_id).put(replace(node, reuses=route))


def block_name(draft: Draft, name: str | None) -> str:
    """A name for a new class: this one if it is free, or without one Block, Block1, …"""
    taken = {*(block.name for block in draft.blocks.values()), *NODE_TYPES, *STRUCTURAL}
    if name is None:
        return next(n for i in range(len(taken) + 1) if (n := f"Block{i or ''}") not in taken)
    if check_name(name) in taken:
        raise InvalidValueError(f"There is already a type named {name!r}. Choose another name.")
    return name


def rename_block(draft: Draft, block_id: str, name: str) -> None:
    if name != draft.blocks[block_id].name:
        draft.block(block_id).name = block_name(draft, name)


def _add_end(draft: Draft, block: Block, type_name: str, link: Source | None = None) -> Link:
    name = free_name(block, "x" if type_name == INPUT else "output")
    node = Node(draft.new_id(), type_name, name, inputs={"x": (link,)} if link else {})
    return Link(block.put(node, len(block.of_type(INPUT)) if type_name == INPUT else None).id)


def _wire_as_chain(draft: Draft, inside: Place, followers: list[Place]) -> None:
    """Wire a block's members in their order. It takes and gives as many tensors as they did."""
    block = inside.block
    members = [inside.beside(node) for node in block.children()]
    first, following = sequences.taker([*members, *followers]), sequences.taker(followers)
    if first and sequences.takes_tuple(draft, first):
        block.packing = "tuple"
    starts = [_add_end(draft, block, INPUT) for _ in range(sequences.intake(draft, first))]
    wires, ends = sequences.implied_wires(draft, members, starts)
    for member in members:
        block.put(replace(member.node, inputs=wires[member.node_id]))
    for end in ends[: sequences.intake(draft, following)] if following else ends:
        _add_end(draft, block, OUTPUT, end)


def _wire_boundary(draft: Draft, outer: Block, inner: Block) -> tuple[list[Link], list[Link]]:
    """Give `inner` an Input for each link that enters it, and an Output for each that leaves."""
    nodes, ids = list(inner.walk()), set(inner.nodes)
    incoming = list(dict.fromkeys(k for node in nodes for k in node.links() if k.node not in ids))
    readers = [r for node in nodes for r in outer.consumers(node.id) if r.id not in ids]
    outgoing = list(dict.fromkeys(k for reader in readers for k in reader.links() if k.node in ids))
    if not outgoing:
        ends = [node for node in inner.children() if not inner.consumers(node.id)]
        outgoing = [Link(wiring.exit_of(inner, ends[-1]).id)] if ends else []
    wiring.redirect(inner, nodes, {link: _add_end(draft, inner, INPUT) for link in incoming})
    if not incoming:
        start = Place((), inner, wiring.entry(inner, nodes[0]).id)
        if (port := wiring.first_port(draft, start)) and not start.node.inputs:
            wiring.feed(inner, start.node_id, port, (_add_end(draft, inner, INPUT),))
    for link in outgoing:
        _add_end(draft, inner, OUTPUT, link)
    return incoming, outgoing


def repeat(draft: Draft, place: Place, count: int) -> Place:
    """Make `count` of a Cell in a chain, and return the container that holds them."""
    if type(count) is not int or count < 1:
        raise InvalidValueError(f"The count must be a whole number from 1, not {count!r:.80}.")
    check_count(count * (1 + len(list(place.block.walk(place.node_id)))))
    node_type = draft.type_of(place)
    if not draft.is_cell(place) or not node_type.ports or len(node_type.outputs) != 1:
        raise InvalidValueError(
            f"{draft.label(place)} cannot be repeated: it is not a Cell with an input and one "
            "output. Make it part of such a Cell first."
        )
    if place.node.parent is None or place.block.is_scope(place.node.parent):
        group(draft, [place.id], LIST, None)
    block, last = place.block, place
    for _ in range(count - 1):
        ids = {node.id: draft.new_id() for node in (place.node, *block.walk(place.node_id))}
        (twin,) = clone(block, [place.node], block, ids)
        for id in ids.values():
            attributes.let_sizes_follow(draft, place._replace(node_id=id))
        placing.settle(draft, place.beside(twin), placing.Where(after=last.id), last)
        last = place.beside(twin)
        wiring.copy_side_wires(place, last)
    return place._replace(node_id=place.node.parent or "")

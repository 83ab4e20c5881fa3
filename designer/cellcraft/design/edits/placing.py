"""Adding, moving and removing nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from cellcraft.catalogue import NODE_TYPES, suggestion
from cellcraft.design.document.names import default_name, free_name
from cellcraft.design.document.node_types import STRUCTURAL, starting_attributes
from cellcraft.design.document.structure import (
    BLOCK,
    INPUT,
    LIST,
    OUTPUT,
    REUSE,
    ROOT,
    SCOPE,
    SEQUENTIAL,
    Block,
    Link,
    Node,
)
from cellcraft.design.edits import attributes, wiring
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.edits.interface import drop_from_interface
from cellcraft.design.operators.registry import OPERATOR_TYPES, find_operator, is_operator
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError


@dataclass(frozen=True)
class Where:
    """A destination, as `Design.add` describes it."""

    after: object = None
    before: object = None
    into: object = None
    position: int | None = None
    port: str | None = None
    output: int = 0
    loose: bool = False

    def locate(self, draft: Draft) -> tuple[tuple[str, ...], Block, Place | None]:
        """The chain and the block that it lies in, and the node that it names there, if any."""
        named = [node for node in (self.after, self.before, self.into) if node is not None]
        if len(named) > 1:
            raise InvalidValueError("Give only one of after, before and into.")
        if not named:
            return (), draft.block(ROOT), None
        anchor = draft.find(named[0])
        if self.into is not None and anchor.node.type == BLOCK:
            return (*anchor.chain, anchor.node_id), draft.block(anchor.node.block), None
        if self.into is not None and anchor.node.type not in (SEQUENTIAL, LIST, SCOPE):
            raise InvalidValueError(f"{draft.label(anchor)} is not a container or a block.")
        return anchor.chain, anchor.block, anchor


def add(
    draft: Draft, type_name: str, name: str | None, where: Where, values: Mapping[str, Any]
) -> Place:
    chain, block, anchor = where.locate(draft)
    place = Place(chain, block, block.put(new_node(draft, type_name)).id)
    start = {} if chain and type_name == INPUT else starting_attributes(draft.type_of(place))
    block.put(replace(place.node, attributes=start))
    settle(draft, place, where, anchor)
    attributes.set_values(draft, place, values)
    if name is not None:
        attributes.rename(draft, place, name)
    return place


def new_node(draft: Draft, type_name: str) -> Node:
    blocks = {block.name: id for id, block in reversed(draft.blocks.items()) if id != ROOT}
    blocks |= {id: id for id in draft.blocks if id != ROOT}
    if type_name in blocks:
        return Node(draft.new_id(), BLOCK, block=blocks[type_name])
    if type_name not in STRUCTURAL and type_name not in NODE_TYPES and not find_operator(type_name):
        hint = suggestion(type_name, [*NODE_TYPES, *STRUCTURAL, *blocks, *OPERATOR_TYPES])
        raise InvalidValueError(f"There is no node type {type_name!r:.80}.{hint}")
    return Node(draft.new_id(), type_name)


def call_again(draft: Draft, member: object, where: Where) -> Place:
    owner = draft.find(member)
    chain, block, anchor = where.locate(draft)
    if not draft.is_cell(owner) or owner.node.type == LIST or owner.chain[: len(chain)] != chain:
        raise InvalidValueError(f"{draft.label(owner)} is not a Cell that can be called from here.")
    node = Node(draft.new_id(), REUSE, reuses=(*owner.chain[len(chain) :], owner.node_id))
    place = Place(chain, block, block.put(node).id)
    settle(draft, place, where, anchor)
    return place


def settle(draft: Draft, place: Place, where: Where, anchor: Place | None) -> None:
    """Give a node that is not wired its position in the tree, and its wires."""
    block, node_type = place.block, draft.type_of(place)
    if anchor is None:
        outputs = block.of_type(OUTPUT) if not where.loose else []
        if len(outputs) != 1 or not node_type.ports or not node_type.outputs:
            enter(draft, place, None, None)
            return
        where, anchor = Where(before=outputs[0].id), place.beside(outputs[0])
    if where.into is not None:
        _settle_inside(draft, place, anchor, where.position)
        return
    parent, step = anchor.node.parent, int(where.after is not None)
    if not can_hold(draft, parent, place):
        anchor, parent = wiring.wired_end(draft, anchor, at_start=not step), None
    top = anchor.node
    while top.parent != parent:
        top = block.nodes[top.parent or ""]
    # Outputs are told apart by their order, so a new one comes last.
    last = place.node.type == OUTPUT
    enter(draft, place, parent, None if last else index_without(place, top) + step)
    if block.in_sequence(parent):
        return
    if step:
        source = wiring.exit_of(block, anchor.node)
        if source.type == OUTPUT:
            raise InvalidValueError(f"Nothing can come after the Output {draft.label(anchor)}.")
        wiring.splice_after(draft, place, Link(source.id, _whole(where.output, "output")))
    else:
        target = place.beside(wiring.entry(block, anchor.node))
        port = wiring.choose_port(draft, target, where.port)
        wiring.splice_before(draft, place, target, port, _whole(where.position or 0, "position"))


def can_hold(draft: Draft, parent: str | None, place: Place) -> bool:
    if place.block.is_scope(parent):
        return place.node.type not in (INPUT, OUTPUT, REUSE)
    return parent is None or draft.is_cell(place)


def _whole(number: int, name: str) -> int:
    if type(number) is not int or number < 0:
        raise InvalidIndexError(f"{name} must be a whole number from 0, not {number!r:.80}.")
    return number


def index_without(place: Place, sibling: Node) -> int:
    """The index that `sibling` has once the node at `place` is taken out of the tree."""
    index = place.block.index(sibling)
    ahead = place.node.parent == sibling.parent and place.block.index(place.node) < index
    return index - ahead


def _settle_inside(draft: Draft, place: Place, container: Place, index: int | None) -> None:
    block = place.block
    members = [node for node in block.children(container.node_id) if node.id != place.node_id]
    if index is not None and (type(index) is not int or abs(index) > len(members)):
        raise InvalidIndexError(
            f"{draft.label(container)} has {len(members)} members, so it has no place {index!r}."
        )
    index = len(members) if index is None else index + len(members) if index < 0 else index
    chained = container.node.type == LIST and is_chain(block, members)
    enter(draft, place, container.node_id, index)
    if not chained:
        return
    if not members:
        # An empty list stands in the wiring as a loop over nothing. Its first member takes over.
        link, last = wiring.first_link(draft, container), wiring.exit_of(block, place.node)
        wiring.redirect(
            block, block.consumers(container.node_id), {Link(container.node_id): Link(last.id)}
        )
        block.put(replace(container.node, inputs={}))
        if link:
            wiring.splice_after(draft, place, link, readers=[])
    elif index:
        wiring.splice_after(draft, place, Link(wiring.exit_of(block, members[index - 1]).id))
    else:
        target = place.beside(wiring.entry(block, members[0]))
        wiring.splice_before(draft, place, target, wiring.choose_port(draft, target, None))


def is_chain(block: Block, nodes: list[Node]) -> bool:
    """Whether each node feeds the next."""
    return all(
        Link(wiring.exit_of(block, first).id) in wiring.entry(block, second).links()
        for first, second in pairwise(nodes)
    )


def enter(draft: Draft, place: Place, parent: str | None, index: int | None) -> None:
    """Put a node under `parent`, with a name that suits that place."""
    block, node, type_name = place.block, place.node, draft.type_of(place).name
    if block.is_scope(parent) and not can_hold(draft, parent, place):
        raise InvalidValueError("A scope cannot hold an Input, an Output or a further call.")
    if parent and not can_hold(draft, parent, place):
        raise InvalidValueError(
            f"A {block.nodes[parent].type} holds only Cells, and this {type_name} is not one. Put "
            "it outside the container, or make it part of a Cell."
        )
    if block.in_sequence(parent) and node.type == LIST:
        raise InvalidValueError("A CellList cannot be called, so a SequentialCell cannot hold one.")
    others = [id for id in block.child_ids(parent)[:2] if id != node.id]
    keyed = (
        parent is None or block.is_scope(parent) or any(has_key(block.nodes[id]) for id in others)
    )
    block.put(replace(node, name=""))
    wanted = node.name if has_key(node) else default_name(type_name)
    name = free_name(block, wanted, parent) if keyed and node.type != REUSE else ""
    if parent is not None:
        renumber(block, parent)
    is_implied = block.in_sequence(parent)
    block.put(
        replace(node, name=name, parent=parent, inputs={} if is_implied else node.inputs),
        len(block.child_ids(parent)) if index is None else index,
    )


def has_key(node: Node) -> bool:
    return bool(node.name) and (not node.name.isdecimal() or is_operator(node.type))


def renumber(block: Block, container: str) -> None:
    """Drop the numbers that a slice of a SequentialCell kept as keys."""
    if block.is_scope(container):
        return
    if block.children(container)[:1] and block.nodes[block.child_ids(container)[0]].name:
        for node in block.children(container):
            if node.name.isdecimal():
                block.put(replace(node, name=""))


def unwire(draft: Draft, place: Place) -> None:
    """Lift a node out of the wiring. The last member of a CellList leaves the list in its place."""
    block, parent = place.block, place.node.parent
    if parent and block.nodes[parent].type == LIST and len(block.child_ids(parent)) == 1:
        last = wiring.exit_of(block, place.node)
        link = wiring.first_link(draft, place.beside(wiring.entry(block, place.node)))
        wiring.redirect(block, block.consumers(last.id), {Link(last.id): Link(parent)})
        wiring.feed(block, parent, "x", (link,) if link else ())
    wiring.lift(draft, place)


def check_move(draft: Draft, place: Place, where: Where) -> None:
    chain, block, anchor = where.locate(draft)
    if place.node.type in (INPUT, OUTPUT):
        raise InvalidValueError(f"{draft.label(place)} cannot be moved. Connect it instead.")
    own = {node.id for node in (place.node, *place.block.walk(place.node_id))}
    if own & {*chain} or (anchor and block is place.block and anchor.node_id in own):
        raise InvalidValueError(f"{draft.label(place)} cannot be moved into or next to itself.")
    if block is place.block:
        return
    if place.node.type == REUSE or reusers(draft, place.block, own):
        raise InvalidValueError(
            f"{draft.label(place)} is called more than once, so it cannot leave its block."
        )
    if not own.isdisjoint(block.nodes):
        raise InvalidValueError(
            f"That {block.name} has a copy of {draft.label(place)} already. Paste another copy "
            "there instead."
        )


def move(draft: Draft, reference: object, where: Where) -> Place:
    place = draft.find(reference)
    check_move(draft, place, where)
    chain, block, anchor = where.locate(draft)
    if block is place.block and anchor and where.into is not None and _joins(place, anchor):
        if anchor.node.type == SEQUENTIAL:
            wiring.splice_after(draft, anchor, Link(place.node_id))
            unwire(draft, place)
        enter(draft, place, anchor.node_id, None)
        return place
    unwire(draft, place)
    if block is not place.block:
        place = change_block(draft, place, Place(chain, block, place.node_id))
    settle(draft, place, where, anchor)
    return place


def _joins(place: Place, container: Place) -> bool:
    """Whether a wired node should keep its wires as it enters `container`, which has no chain."""
    block, members = place.block, place.block.children(container.node_id)
    if container.node.type == SCOPE:
        return not block.in_sequence(place.node.parent)
    if not place.node.inputs or place.node.parent is not None:
        return False
    if members:
        return container.node.type == LIST and not is_chain(block, members)
    wired = container.node.inputs or block.consumers(container.node_id)
    return not wired and container.node.parent is None


def change_block(draft: Draft, old: Place, new: Place) -> Place:
    carried = [old.node, *old.block.walk(old.node_id)]
    pairs = draft.paired_instances(old, new)
    draft.rekey({start + node.id: end + node.id for start, end in pairs for node in carried})
    for node in carried:
        values = attributes.literal_values(draft, old.beside(node))
        top = {"parent": None, "name": ""} if node.id == old.node_id else {}
        if not top and old.block.is_scope(node.parent):
            top = {"name": free_name(new.block, node.name)}
        new.block.put(replace(node, attributes=values, **top))  # type: ignore[arg-type]
    for node in reversed(carried):
        old.block.drop(node.id)
    if has_key(carried[0]):
        new.block.put(replace(new.node, name=free_name(new.block, carried[0].name)))
    return new


def reusers(draft: Draft, holder: Block, ids: set[str]) -> list[tuple[str, Node]]:
    """The further calls that reach or pass through these nodes of `holder`, with their blocks."""

    def passes(block: Block | None, route: tuple[str, ...]) -> bool:
        for id in route:
            if block is None or (block.id == holder.id and id in ids):
                return block is not None
            block = draft.blocks.get(block.nodes[id].block) if id in block.nodes else None
        return False

    return [
        (block.id, node)
        for block in draft.blocks.values()
        for node in block.nodes.values()
        if node.reuses and passes(block, node.reuses)
    ]


def remove(draft: Draft, place: Place) -> None:
    block = place.block
    if place.node.type in (INPUT, OUTPUT):
        drop_from_interface(draft, place)
    doomed = [place.node, *block.walk(place.node_id)]
    calls = reusers(draft, block, {node.id for node in doomed})
    heir = next((n for id, n in calls if id == block.id and n.reuses == (place.node_id,)), None)
    if heir and not heir.attributes:
        _hand_down(draft, place, heir)
        return
    for block_id, node in calls:
        remove(draft, Place((), draft.block(block_id), node.id))
    _hand_down_weights(draft, {node.id for node in doomed})
    unwire(draft, place)
    for node in reversed(doomed):
        block.drop(node.id)
    if place.block.child_ids(doomed[0].parent) and doomed[0].parent:
        renumber(block, doomed[0].parent)


def _hand_down(draft: Draft, place: Place, heir: Node) -> None:
    """Remove the first call of a member, which lives on in the place of its next call."""
    block = place.block
    unwire(draft, place)
    if place.node.parent is not None:
        enter(draft, place, None, None)
    block.put(replace(place.node, inputs=block.nodes[heir.id].inputs))
    wiring.hand_readers(block, heir.id, place.node_id)
    block.drop(heir.id)


def _hand_down_weights(draft: Draft, doomed: set[str]) -> None:
    """Weights that others share outlive the node that owned them."""
    heirs: dict[str, str] = {}
    for key, owner in list(draft.ties.items()):
        owner_id, _, owner_slot = owner.partition(":")
        if doomed.isdisjoint(owner_id.split("/")) or not doomed.isdisjoint(
            key.split(":")[0].split("/")
        ):
            continue
        if heirs.setdefault(owner, key) != key:
            draft.ties[key] = heirs[owner]
            continue
        id, colon, slot = key.partition(":")
        for name, parameter in draft.pool.latest(owner_id).items():
            if not colon or name == owner_slot:
                draft.pool.adopt(id, slot if colon else name, parameter)

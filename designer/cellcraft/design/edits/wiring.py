"""Connecting nodes within one block."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from numbers import Real

from cellcraft.catalogue import Port, suggestion
from cellcraft.design.document.node_types import CONTROL_PORT
from cellcraft.design.document.structure import (
    BLOCK,
    CONTROL,
    INPUT,
    LIST,
    OUTPUT,
    SCOPE,
    SEQUENTIAL,
    Block,
    Fixed,
    Link,
    Node,
    Source,
    follow,
)
from cellcraft.design.edits import holding
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.operators.registry import is_operator
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError

MERGES = ("Add", "AddN", "AddV2", "Sum", "Eltwise", "Concat", "ConcatD", "ConcatV2")
"""The types, of any namespace, whose inputs are branches of equal standing."""
MOST_FOLLOWED = 128
"""The nodes that are looked at upstream, so that deleting many takes time in proportion."""


def entry(block: Block, node: Node) -> Node:
    """What takes a wire aimed at `node`: a CellList's first member, since a list is not called."""
    while node.type in (LIST, SCOPE) and block.child_ids(node.id):
        node = block.nodes[block.child_ids(node.id)[0]]
    return node


def exit_of(block: Block, node: Node) -> Node:
    while node.type in (LIST, SCOPE) and block.child_ids(node.id):
        node = block.nodes[block.child_ids(node.id)[-1]]
    return node


def feed(block: Block, node_id: str, port: str, sources: tuple[Source, ...]) -> None:
    node = block.nodes[node_id]
    inputs = {**node.inputs, port: sources}
    block.put(replace(node, inputs={name: given for name, given in inputs.items() if given}))


def redirect(
    block: Block, readers: list[Node], moves: dict[Link, Link | None], cut: str = ""
) -> None:
    """Make `readers` read other links. None disconnects, as does any other link from `cut`."""

    def moved(source: Source) -> Source | None:
        if isinstance(source, Fixed):
            return source
        return moves.get(source, None if source.node == cut else source)

    for reader in readers:
        for port, sources in block.nodes[reader.id].inputs.items():
            feed(block, reader.id, port, tuple(filter(None, map(moved, sources))))


def hand_readers(block: Block, old: str, new: str) -> None:
    """Let whatever read an output of `old` read that output of `new`."""
    readers = block.consumers(old)
    links = {link for reader in readers for link in reader.links() if link.node == old}
    redirect(block, readers, {link: link._replace(node=new) for link in links})


def first_port(draft: Draft, place: Place) -> str | None:
    """The first port that holds no number, constant or weight."""
    ports, inputs = draft.type_of(place).ports, place.node.inputs
    free = [p for p in ports if not isinstance(next(iter(inputs.get(p.name, ())), None), Fixed)]
    return (free or ports)[0].name if ports else None


def first_link(draft: Draft, place: Place) -> Link | None:
    sources = place.node.inputs.get(first_port(draft, place) or "", ())
    others = [s for port, given in place.node.inputs.items() if port != CONTROL for s in given]
    return next((s for s in (*sources, *others) if isinstance(s, Link)), None)


def downstream(block: Block, *node_ids: str) -> dict[str, None]:
    """These nodes and all that they feed, in the order in which they are reached."""
    found, pending = dict.fromkeys(node_ids), list(node_ids)
    while pending:
        fresh = [reader.id for reader in block.consumers(pending.pop()) if reader.id not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return found


def carrying_data(block: Block, links: Iterable[Link]) -> list[Link]:
    """Those of the links that depend on an Input, or else all. Weights and constants do not."""

    def is_data(link: Link) -> bool:
        found, pending = {link.node}, [link.node]
        while pending and len(found) < MOST_FOLLOWED:
            node = block.nodes[pending.pop()]
            if node.type == INPUT:
                return True
            fresh = {source.node for source in node.links()} - found
            found |= fresh
            pending += fresh
        return bool(pending)

    distinct = list(dict.fromkeys(links))
    return (list(filter(is_data, distinct)) if len(distinct) > 1 else []) or distinct


def main_link(draft: Draft, place: Place) -> Link | None:
    """The wire that goes on when a node is taken out: data before weights and constants.

    Where branches merge it is the one with the most layers of its own, and not the shortcut.
    """
    block, first = place.block, first_link(draft, place)
    wires = [s for port, given in place.node.inputs.items() if port != CONTROL for s in given]
    links = carrying_data(block, (s for s in (first, *wires) if isinstance(s, Link)))
    if len(links) < 2 or place.node.type.rpartition(".")[2] not in MERGES:
        return next(iter(links), None)
    trails = {link: _trail(block, link) for link in links}
    shared = set.intersection(*map(set, trails.values()))

    def own_layers(link: Link) -> int:
        return _size(draft, block, takewhile(lambda id: id not in shared, trails[link]))

    return max(links, key=own_layers)


def _trail(block: Block, link: Link | None) -> list[str]:
    """The nodes on the way up from a wire, by each one's first wire."""
    ids: list[str] = []
    while link and len(ids) < MOST_FOLLOWED:
        ids.append(link.node)
        link = next(block.nodes[link.node].links(), None)
    return ids


def _size(draft: Draft, block: Block, ids: Iterable[str]) -> int:
    """The number of layers and functions among some nodes, and inside them."""
    nodes = [node for id in ids for node in (block.nodes[id], *block.walk(id))]
    inner = [draft.blocks[node.block] for node in nodes if node.block]
    plain = [n for n in nodes if n.id not in block.composites and n.type not in (INPUT, OUTPUT)]
    return len(plain) + sum(_size(draft, each, each.child_ids()) for each in inner)


def lift(draft: Draft, place: Place) -> None:
    """Take a node out of the wiring, and join what fed it to what it fed."""
    block = place.block
    inside = block.children(place.node_id) if place.node.type in (LIST, SCOPE) else []
    if inside:
        held = {node.id for node in block.walk(place.node_id)}
        first, last = entry(block, place.node), exit_of(block, place.node)
        link = first_link(draft, place.beside(first))
        for id in held:
            readers = [node for node in block.consumers(id) if node.id not in held]
            redirect(block, readers, {Link(last.id): link}, cut=id)
            outer = {link: None for link in block.nodes[id].links() if link.node not in held}
            redirect(block, [block.nodes[id]], dict(outer))
        return
    moves = {Link(place.node_id): main_link(draft, place)}
    redirect(block, block.consumers(place.node_id), moves, cut=place.node_id)
    block.put(replace(place.node, inputs=_held(place.node)))


def _held(node: Node) -> dict[str, tuple[Source, ...]]:
    """A node's numbers, constants and weights, which stay with it when its wires are cut."""
    ports = node.inputs.items()
    kept = {port: tuple(s for s in sources if isinstance(s, Fixed)) for port, sources in ports}
    return {port: sources for port, sources in kept.items() if sources}


def splice_after(draft: Draft, place: Place, link: Link, readers: list[Node] | None = None) -> None:
    """Feed a node from `link`, and let it feed the link's readers, or only `readers`."""
    block = place.block
    first, last = entry(block, place.node), exit_of(block, place.node)
    port = first_port(draft, place.beside(first))
    if port is None:
        raise InvalidValueError(f"{draft.type_of(place).name} has no input to connect.")
    if draft.type_of(place.beside(last)).outputs:
        own = {place.node_id, *(node.id for node in block.walk(place.node_id))}
        readers = block.consumers(link.node) if readers is None else readers
        redirect(block, [node for node in readers if node.id not in own], {link: Link(last.id)})
    feed(block, first.id, port, (link,))


def copy_side_wires(original: Place, copy: Place) -> None:
    """Feed a copy's free ports as the original's are fed, such as by an attention mask."""
    block = copy.block
    free = {p: given for p, given in original.node.inputs.items() if p not in copy.node.inputs}
    later = downstream(block, copy.node_id) if free else {}
    for port, sources in free.items():
        if not any(isinstance(source, Link) and source.node in later for source in sources):
            feed(block, copy.node_id, port, sources)


def splice_before(draft: Draft, place: Place, target: Place, port: Port, index: int = 0) -> None:
    """Put a node on the one wire that enters `target` at `port`."""
    holding.release(draft, target, port.name, index)
    sources = list(target.node.inputs.get(port.name, ()))
    if not draft.type_of(place).outputs:
        raise InvalidValueError(f"{draft.type_of(place).name} has no output to connect.")
    if sources and not 0 <= index < len(sources):
        raise InvalidIndexError(f"{draft.label(target)}'s {port.name} has no wire {index}.")
    if sources and isinstance(link := sources[index], Link):
        splice_after(draft, place, link, readers=[])
    sources[index : index + 1] = [Link(exit_of(place.block, place.node).id)]
    feed(place.block, target.node_id, port.name, tuple(sources))


def choose_port(draft: Draft, target: Place, name: str | None, free: bool = False) -> Port:
    ports = {port.name: port for port in draft.type_of(target).ports}
    if name == CONTROL and is_operator(target.node.type):
        return CONTROL_PORT
    if name is None and ports:
        vacant = [p for p in ports.values() if not p.optional and p.name not in target.node.inputs]
        return vacant[0] if free and vacant else ports[first_port(draft, target) or ""]
    if name not in ports:
        wanted = "." if name is None else f" {name!r}.{suggestion(name, ports)}"
        raise InvalidValueError(f"{draft.label(target)} has no input{wanted}")
    return ports[name]


def wired_end(draft: Draft, place: Place, at_start: bool) -> Place:
    """The node that takes a wire to or from `place`: its SequentialCell, if it is at that end."""
    block, node = place.block, (entry if at_start else exit_of)(place.block, place.node)
    while node.parent is not None and block.in_sequence(node.parent):
        if block.child_ids(node.parent)[0 if at_start else -1] != node.id:
            raise InvalidValueError(
                f"{draft.label(place)} is in the middle of a SequentialCell, whose order is its "
                "wiring. Reorder it, move it out, or ungroup the container."
            )
        node = block.nodes[node.parent]
    return place.beside(node)


def connect(
    draft: Draft,
    source: object,
    target: object,
    port: str | None,
    output: int,
    position: int | None,
) -> None:
    end = wired_end(draft, draft.find(target), at_start=True)
    chosen = choose_port(draft, end, port, free=True)
    given: Source
    if isinstance(source, Real):
        owner = follow(draft.blocks, end.block, end.node.reuses) or end.node
        if owner.type in (OUTPUT, BLOCK, SEQUENTIAL, LIST):
            raise InvalidValueError(f"{draft.label(end)} takes a tensor, not the number {source}.")
        given = Fixed(source if isinstance(source, int) else float(source))
    else:
        start = wired_end(draft, draft.find(source), at_start=False)
        _check_wire(draft, start, end, output)
        given = Link(start.node_id, output)
    sources = list(end.node.inputs.get(chosen.name, ()))
    if position is None:
        sources = [*sources, given] if chosen.many else [given]
    elif type(position) is int and 0 <= position <= len(sources):
        sources[position : position + 1] = [given]
    else:
        raise InvalidIndexError(f"{draft.label(end)}'s {chosen.name} has no wire {position!r}.")
    feed(end.block, end.node_id, chosen.name, tuple(sources))


def _check_wire(draft: Draft, start: Place, end: Place, output: int) -> None:
    if start.block is not end.block:
        raise InvalidValueError(
            f"{draft.label(start)} and {draft.label(end)} are in different blocks. A tensor enters "
            "a block through an Input inside it, and leaves through an Output."
        )
    if start.node.type == OUTPUT:
        raise InvalidValueError(f"{draft.label(start)} is an Output, so nothing can read it.")
    if type(output) is not int or output < 0:
        raise InvalidIndexError(f"An output is chosen by its number, from 0, not {output!r}.")
    may_loop = start.node_id == end.node_id or end.block.consumers(end.node_id)
    if may_loop and end.node_id in start.block.upstream(start.node_id):
        raise InvalidValueError(
            f"That wire would make a cycle: {draft.label(start)} already depends on "
            f"{draft.label(end)}."
        )


def disconnect(draft: Draft, target: object, port: str | None, index: int | None) -> None:
    end = wired_end(draft, draft.find(target), at_start=True)
    name = choose_port(draft, end, port).name
    sources = end.node.inputs.get(name, ())
    kept = () if index is None else tuple(s for i, s in enumerate(sources) if i != index)
    if kept == sources:
        raise InvalidValueError(f"{draft.label(end)} has no such wire at its input {name}.")
    feed(end.block, end.node_id, name, kept)

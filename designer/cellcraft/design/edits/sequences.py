"""The wires that the order of a SequentialCell's members stands for."""

from collections.abc import Iterable, Sequence

from cellcraft.design.document.structure import SEQUENTIAL, Link, Source
from cellcraft.design.edits.draft import Draft, Place

Inputs = dict[str, tuple[Source, ...]]


def implied_wires(
    draft: Draft, members: Iterable[Place], sources: Sequence[Source]
) -> tuple[dict[str, Inputs], list[Source]]:
    """Each member's inputs by its id, if the first is handed `sources`, and what the last gives."""
    wires: dict[str, Inputs] = {}
    for member in members:
        ports = [port.name for port in draft.type_of(member).ports]
        if takes_tuple(draft, member):
            wires[member.node_id] = {p: (s,) for p, s in zip(ports, sources, strict=False)}
        else:
            wires[member.node_id] = {port: tuple(sources) for port in ports[:1] if sources}
        count = _output_count(draft, member, len(sources))
        sources = [Link(member.node_id, output) for output in range(count)]
    return wires, list(sources)


def takes_tuple(draft: Draft, place: Place) -> bool:
    return bool(place.node.block) and draft.blocks[place.node.block].packing == "tuple"


def taker(places: Iterable[Place]) -> Place | None:
    """The first of some members that does anything: nested SequentialCells only hand on."""
    for place in places:
        if place.node.type != SEQUENTIAL:
            return place
        if inner := taker(map(place.beside, place.block.children(place.node_id))):
            return inner
    return None


def followers(place: Place) -> list[Place]:
    """The members that come after one."""
    siblings = place.block.children(place.node.parent)
    return [place.beside(node) for node in siblings[place.block.index(place.node) + 1 :]]


def intake(draft: Draft, place: Place | None) -> int:
    """The number of tensors that a member takes from the one before it."""
    return len(draft.type_of(place).ports) if place and takes_tuple(draft, place) else 1


def _output_count(draft: Draft, place: Place, given: int) -> int:
    if place.node.type != SEQUENTIAL:
        return len(draft.type_of(place).outputs)
    for member in place.block.children(place.node_id):
        given = _output_count(draft, place.beside(member), given)
    return given

"""Moving or pasting several nodes at once, with the wires among them."""

from dataclasses import dataclass, replace

from cellcraft.design.document.structure import CONTROL, INPUT, OUTPUT, Block, Link, Node
from cellcraft.design.edits import grouping, placing, wiring
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.edits.placing import Where
from cellcraft_kernel.errors import InvalidValueError

_LOOSE = Link("")
"""Stands at the ports that wait for a piece's inlet, while the piece is on its way."""


@dataclass
class Piece:
    """Nodes of one block that are wired to each other, or that read the same tensor."""

    places: list[Place]
    """In the order in which they run."""
    inlet: Link | None
    """The tensor from outside that it works on."""
    is_chain: bool
    """Whether each node only reads the one before it, so that their order says everything."""

    @property
    def block(self) -> Block:
        return self.places[0].block

    @property
    def ids(self) -> list[str]:
        """Of its nodes, and of those inside them."""
        return [id for place in self.places for id in _with_contents(place)]


def _with_contents(place: Place) -> list[str]:
    return [place.node_id, *(node.id for node in place.block.walk(place.node_id))]


def _reads(place: Place) -> list[Link]:
    """The tensors that a node and its contents take from other nodes."""
    own = dict.fromkeys(_with_contents(place))
    ports = (item for id in own for item in place.block.nodes[id].inputs.items())
    sources = (source for port, given in ports if port != CONTROL for source in given)
    return [source for source in sources if isinstance(source, Link) and source.node not in own]


def pieces(draft: Draft, places: list[Place]) -> list[Piece]:
    """Sort nodes into pieces, which come in the order of their first nodes."""
    leaders: dict[tuple[str, str], tuple[str, str]] = {}

    def leader(place: Place, id: str) -> tuple[str, str]:
        key = place.block.id, id
        while leaders.setdefault(key, key) != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    for place in places:
        for id in (*_with_contents(place), *(link.node for link in _reads(place))):
            leaders[leader(place, id)] = leader(place, place.node_id)
    grouped: dict[tuple[str, str], list[Place]] = {}
    for place in places:
        grouped.setdefault(leader(place, place.node_id), []).append(place)
    return [_piece(draft, members) for members in grouped.values()]


def _piece(draft: Draft, places: list[Place]) -> Piece:
    block = places[0].block
    if len(places) > 1:
        rank = {node.id: index for index, node in enumerate(block.body())}
        places = sorted(places, key=lambda p: rank.get(wiring.exit_of(block, p.node).id, 0))
    own = {id for place in places for id in _with_contents(place)}
    outside = [link for place in places for link in _reads(place) if link.node not in own]
    inlet = next(iter(wiring.carrying_data(block, outside)), None)
    before = [inlet, *(Link(wiring.exit_of(block, place.node).id) for place in places)]
    is_chain = all(map(lambda place, link: _only_reads(draft, place, link), places, before))
    is_lone = len(places) == 1 and len(set(outside)) == len(outside)
    return Piece(places, inlet, is_chain or is_lone)


def _only_reads(draft: Draft, place: Place, link: Link | None) -> bool:
    first = place.beside(wiring.entry(place.block, place.node))
    port = wiring.first_port(draft, first)
    wired = (link,) if link else ()
    return bool(port) and tuple(_reads(place)) == first.node.inputs.get(port or "", ()) == wired


def move(draft: Draft, places: list[Place], where: Where, are_new: bool = False) -> list[Place]:
    """Take nodes out of the wiring, and put them at `where`, one piece after another.

    Nodes that `are_new` have no place in the network yet, so none of them keeps its wires.
    """
    order = [place.node_id for place in places]
    moved: list[Place] = []
    for piece in pieces(draft, places):
        if piece.is_chain:
            for place in piece.places:
                moved.append(
                    _put(draft, place, where) if are_new else placing.move(draft, place.id, where)
                )
                where = Where(after=moved[-1].id)
            continue
        chain, block, _ = where.locate(draft)
        for place in piece.places if not are_new else ():
            placing.check_move(draft, place, where)
        _lift(piece)
        inlets = _detach(piece) or _open_ends(draft, piece)
        if block is not piece.block:
            new = [Place(chain, block, place.node_id) for place in piece.places]
            piece.places = [
                placing.change_block(draft, *pair) for pair in zip(piece.places, new, strict=True)
            ]
        settled, where = _settle(draft, piece, inlets, where)
        moved += settled
    return sorted(moved, key=lambda p: order.index(p.node_id) if p.node_id in order else 0)


def _put(draft: Draft, place: Place, where: Where) -> Place:
    placing.unwire(draft, place)
    placing.settle(draft, place, where, where.locate(draft)[2])
    return place


def _lift(piece: Piece) -> None:
    """Join what fed a piece to what it fed."""
    block, own = piece.block, set(piece.ids)
    readers = [node for id in piece.ids for node in block.consumers(id) if node.id not in own]
    links = [link for reader in readers for link in reader.links() if link.node in own]
    wiring.redirect(block, readers, dict.fromkeys(links, piece.inlet))


def _detach(piece: Piece) -> list[str]:
    """Cut the wires that enter a piece, but leave those of its inlet as loose ends.

    Returns the nodes that have such an end.
    """
    own = set(piece.ids)
    nodes = [piece.block.nodes[id] for id in piece.ids]
    outside = {link for node in nodes for link in node.links() if link.node not in own}
    moves = {link: _LOOSE if link == piece.inlet else None for link in outside}
    wiring.redirect(piece.block, nodes, moves)
    return [node.id for node in nodes if piece.inlet in list(node.links())]


def _open_ends(draft: Draft, piece: Piece) -> list[str]:
    """Give loose ends to the nodes at which a piece starts that nothing fed."""
    firsts = [place.beside(wiring.entry(piece.block, place.node)) for place in piece.places]
    starts = {
        place.node_id: port
        for place in firsts
        if (port := wiring.first_port(draft, place)) and port not in place.node.inputs
    }
    if not starts:
        raise InvalidValueError(
            "These nodes have no free input, so they cannot stand on a wire. Put them in free "
            "space, or leave out their Input."
        )
    for id, port in starts.items():
        wiring.feed(piece.block, id, port, (_LOOSE,))
    return list(starts)


def _settle(
    draft: Draft, piece: Piece, inlets: list[str], where: Where
) -> tuple[list[Place], Where]:
    """Put a detached piece where one layer would go. Returns its nodes, and the place after it.

    A container that cannot hold the nodes themselves gets them as a new block.
    """
    block, places = piece.block, piece.places
    for place in places:
        placing.enter(draft, place, None, None)
    marker = placing.add(draft, "Identity", None, where, {})
    parent, link = marker.node.parent, next(marker.node.links(), None)
    held = [place for place in places if placing.can_hold(draft, parent, place)]
    ends = [place for place in places if place.node.type != OUTPUT] or places
    last = ends[-1].beside(wiring.exit_of(block, ends[-1].node))
    if block.in_sequence(parent) or not held:
        last = _as_block(draft, places, inlets)
        held = places = [last]
        inlets = [] if block.in_sequence(parent) else [last.node_id]
        block.put(replace(last.node, inputs=last.node.inputs if inlets else {}))
    wiring.redirect(block, [block.nodes[id] for id in inlets], {_LOOSE: link})
    wiring.hand_readers(block, marker.node_id, last.node_id)
    block.put(replace(marker.node, name=""))
    for place in held:
        placing.enter(draft, place, parent, placing.index_without(place, marker.node))
    block.drop(marker.node_id)
    return places, Where(after=last.id)


def _as_block(draft: Draft, places: list[Place], inlets: list[str]) -> Place:
    block = places[0].block
    if any(place.node.type in (INPUT, OUTPUT) for place in places):
        raise InvalidValueError("A container cannot hold an Input or an Output. Leave those out.")
    source = block.put(Node(draft.new_id(), INPUT))
    wiring.redirect(block, [block.nodes[id] for id in inlets], {_LOOSE: Link(source.id)})
    instance = grouping.group(draft, [place.id for place in places], "Cell", None)
    wiring.redirect(block, [instance.node], {Link(source.id): _LOOSE})
    block.drop(source.id)
    return instance

"""Ending a graph before one of its nodes."""

from dataclasses import replace

from cellcraft.design.document.names import free_name
from cellcraft.design.document.structure import CONTROL, INPUT, OUTPUT, Link, Node
from cellcraft.design.edits import placing, wiring
from cellcraft.design.edits.draft import Draft, Place
from cellcraft_kernel.errors import InvalidValueError


def cut_before(draft: Draft, place: Place, keep_name: bool | None) -> None:
    """Remove a node, all that depends on it, and the weights and constants that only those read.

    The data that fed the node becomes the outputs, which `Design.cut_before` tells the names of.
    """
    block, node = place.block, place.node
    wires = [s for port, sources in node.inputs.items() if port != CONTROL for s in sources]
    links = list(dict.fromkeys(wire for wire in wires if isinstance(wire, Link)))
    if place.chain or not links or node.type == OUTPUT:
        raise InvalidValueError(
            f"A cut is made before a wired node outside all blocks, not at {draft.label(place)}."
        )
    data = wiring.downstream(block, *(start.id for start in block.of_type(INPUT)))
    ends = [link for link in links if link.node in data] or links
    keep_name = ends != links if keep_name is None else keep_name
    doomed = wiring.downstream(block, node.id)
    staying = block.nodes.keys() - block.upstream(*doomed)
    needed = block.upstream(*staying, *(link.node for link in ends))
    unread = block.upstream(*doomed) - needed - data.keys() - doomed.keys()
    lost = [end.name for end in block.of_type(OUTPUT) if end.id in doomed]
    for id in (*reversed(doomed), *sorted(unread)):
        if id in block.nodes:
            placing.remove(draft, place._replace(node_id=id))
    for link in ends:
        if link.node in block.nodes:
            tensors = block.nodes[link.node].metadata.get("outputs", [])[link.output :]
            names = lost if keep_name and len(lost) == len(ends) == 1 else tensors
            output = Node(draft.new_id(), OUTPUT, next(iter(names), ""), inputs={"x": (link,)})
            is_usable = output.name and not block.has_namesake(output)
            block.put(output if is_usable else replace(output, name=free_name(block, "output")))


def remove_unread(draft: Draft, place: Place) -> None:
    """Remove a node that nothing reads any more, and in turn those that only it read."""
    block, pending = place.block, [place.node_id]
    for id in pending:
        node = block.nodes.get(id)
        if node and node.type != INPUT and not block.consumers(id):
            pending += [link.node for link in node.links()]
            placing.remove(draft, place._replace(node_id=id))

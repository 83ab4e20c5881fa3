"""Ending a graph before one of its nodes."""

from cellcraft.design.document.names import free_name
from cellcraft.design.document.structure import CONTROL, OUTPUT, Link, Node
from cellcraft.design.edits import placing
from cellcraft.design.edits.draft import Draft, Place
from cellcraft_kernel.errors import InvalidValueError


def cut_before(draft: Draft, place: Place) -> None:
    block, node = place.block, place.node
    wires = [s for port, sources in node.inputs.items() if port != CONTROL for s in sources]
    ends = list(dict.fromkeys(wire for wire in wires if isinstance(wire, Link)))
    if place.chain or not ends or node.type == OUTPUT:
        raise InvalidValueError(
            f"A cut is made before a wired node outside all blocks, not at {draft.label(place)}."
        )
    doomed, pending = {node.id: None}, [node.id]
    while pending:
        fresh = [reader.id for reader in block.consumers(pending.pop()) if reader.id not in doomed]
        doomed |= dict.fromkeys(fresh)
        pending += fresh
    for id in reversed(doomed):
        if id in block.nodes:
            placing.remove(draft, place._replace(node_id=id))
    for link in ends:
        if link.node in block.nodes:
            tensors = block.nodes[link.node].metadata.get("outputs", [])[link.output :]
            output = Node(draft.new_id(), OUTPUT, next(iter(tensors), ""), inputs={"x": (link,)})
            name = output.name if output.name and not block.has_namesake(output) else ""
            block.put(
                Node(output.id, OUTPUT, name or free_name(block, "output"), {}, output.inputs)
            )

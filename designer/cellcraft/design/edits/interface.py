"""Keeping a block's callers in step with its inputs and outputs."""

from dataclasses import replace

from cellcraft.design.document.structure import INPUT, OUTPUT, Block, Link, Node, follow
from cellcraft.design.edits import wiring
from cellcraft.design.edits.draft import Draft, Place


def _callers(draft: Draft, called: Block) -> list[tuple[Block, Node]]:
    return [
        (draft.block(block.id), node)
        for block in list(draft.blocks.values())
        for node in list(block.nodes.values())
        if (follow(draft.blocks, block, node.reuses) or node).block == called.id
    ]


def rename_port(draft: Draft, called: Block, old: str, new: str) -> None:
    for block, node in _callers(draft, called):
        inputs = {new if port == old else port: given for port, given in node.inputs.items()}
        block.put(replace(node, inputs=inputs))


def drop_from_interface(draft: Draft, place: Place) -> None:
    """Unwire the port of an Input or Output that is about to be removed."""
    outputs = place.block.of_type(OUTPUT)
    for block, node in _callers(draft, place.block):
        if place.node.type == INPUT:
            wiring.feed(block, node.id, place.node.name, ())
            continue
        gone = outputs.index(place.node)
        moves = {
            Link(node.id, index): None if index == gone else Link(node.id, index - 1)
            for index in range(gone, len(outputs))
        }
        wiring.redirect(block, block.consumers(node.id), moves)

"""Giving one instance of a block a definition of its own, so that it can be edited apart."""

from collections import Counter
from dataclasses import replace

from cellcraft.design.document.structure import ROOT
from cellcraft.design.edits.draft import Draft


def make_variant(draft: Draft, chain: tuple[str, ...]) -> None:
    """Let no other instance share the blocks along a chain of instances.

    A variant keeps its class's name and its nodes' ids, and so its weights, notes and positions.
    """
    outer = ROOT
    for id in chain:
        node = draft.blocks[outer].nodes[id]
        uses = Counter(n.block for each in draft.blocks.values() for n in each.composites.values())
        if uses[node.block] > 1:
            variant = draft.blocks[node.block].copy()
            variant.id = draft.new_id()
            draft.blocks[variant.id] = variant
            node = draft.block(outer).put(replace(node, block=variant.id))
        outer = node.block

"""Taking the blocks of another document into a design, where their nodes get ids of its own."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from cellcraft.design.document.structure import ROOT, Block, Link, Node
from cellcraft.design.edits.draft import Draft


class Guest:
    """Another document's blocks, each of which is taken in when it is first asked for."""

    def __init__(self, draft: Draft, blocks: Mapping[str, Block]) -> None:
        self._draft, self._blocks = draft, blocks
        self._block_ids: dict[str, str] = {}
        self._node_ids: dict[str, dict[str, str]] = {}

    def renumbered(self, block_id: str) -> Block:
        """A copy of one of its blocks with new ids. Only the blocks inside join the design."""
        return self._copy(block_id, [self._draft.new_id() for _ in self._blocks[block_id].nodes])

    def take_in(self, block_id: str) -> str:
        """The id of the design's block that equals the guest's. It is added if there is none."""
        if block_id not in self._block_ids:
            self._block_ids[block_id] = self._equal_to(block_id) or self._added(block_id)
        return self._block_ids[block_id]

    def key(self, key: str) -> str:
        """What an instance or a parameter of the guest, such as `#3/#7:weight`, is called now."""
        id, colon, slot = key.partition(":")
        return "/".join(self._route(ROOT, tuple(id.split("/")))) + colon + slot

    def _route(self, block_id: str, ids: tuple[str, ...]) -> tuple[str, ...]:
        """A step that leads nowhere becomes the root's id, which no node has."""
        route = []
        for id in ids:
            route.append(self._node_ids.get(block_id, {}).get(id, ROOT))
            block_id = self._blocks[block_id].nodes[id].block if route[-1] != ROOT else ""
        return tuple(route)

    def _copy(self, block_id: str, new_ids: list[str]) -> Block:
        original = self._blocks[block_id]
        inner = {n.block: self.take_in(n.block) for n in original.composites.values() if n.block}
        nodes = list(original.walk())
        ids = self._node_ids[block_id] = {n.id: id for n, id in zip(nodes, new_ids, strict=True)}

        def moved(node: Node) -> Node:
            inputs = {
                port: tuple(
                    Link(ids[s.node], s.output) if isinstance(s, Link) else s for s in given
                )
                for port, given in node.inputs.items()
            }
            return replace(
                node,
                id=ids[node.id],
                inputs=inputs,
                parent=node.parent and ids[node.parent],
                block=inner.get(node.block, ""),
                reuses=self._route(block_id, node.reuses),
            )

        copy = Block("", original.name, original.packing)
        copy.arguments = dict(original.arguments)
        for node in nodes:
            copy.put(moved(node))
        return copy

    def _equal_to(self, block_id: str) -> str | None:
        wanted = self._blocks[block_id]
        outline = wanted.name, wanted.packing, wanted.arguments, len(wanted.nodes)
        for id, own in list(self._draft.blocks.items()):
            if id != ROOT and (own.name, own.packing, own.arguments, len(own.nodes)) == outline:
                nodes = list(own.walk())
                if list(self._copy(block_id, [node.id for node in nodes]).walk()) == nodes:
                    return id
        return None

    def _added(self, block_id: str) -> str:
        block = self.renumbered(block_id)
        taken = {other.name for other in self._draft.blocks.values()}
        names = itertools.chain([block.name], (f"{block.name}{n}" for n in itertools.count(2)))
        block.id, block.name = self._draft.new_id(), next(n for n in names if n not in taken)
        self._draft.blocks[block.id] = block
        return block.id

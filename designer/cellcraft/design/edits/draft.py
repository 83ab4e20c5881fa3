"""A document in the middle of an edit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from cellcraft.catalogue import NodeType, suggestion
from cellcraft.design.document.instances import NodeInfo, expand
from cellcraft.design.document.limits import check_limits
from cellcraft.design.document.names import default_name, free_name, is_whole, only_member
from cellcraft.design.document.node_types import is_cell, type_of
from cellcraft.design.document.structure import (
    ROOT,
    SCOPE,
    Block,
    Document,
    Node,
    follow,
)
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError


class Place(NamedTuple):
    """A node, reached through the block instances in `chain`. `block` may be changed."""

    chain: tuple[str, ...]
    block: Block
    node_id: str

    @property
    def node(self) -> Node:
        return self.block.nodes[self.node_id]

    @property
    def id(self) -> str:
        return "/".join((*self.chain, self.node_id))

    def beside(self, node: Node) -> Place:
        return Place(self.chain, self.block, node.id)


class Draft:
    def __init__(self, document: Document, pool: WeightPool, ids: Iterator[int]) -> None:
        self.blocks = dict(document.blocks)
        self.frozen, self.ties = set(document.frozen), dict(document.ties)
        self.positions, self.notes = dict(document.positions), dict(document.notes)
        self.settings = dict(document.settings)
        self.metadata, self.pool = document.metadata, pool
        self._ids = ids
        self._original = document.blocks
        self._had_only_member = only_member(document.root) is not None

    def new_id(self) -> str:
        return f"#{next(self._ids)}"

    def block(self, block_id: str) -> Block:
        """The block, in a copy that may be changed."""
        if self.blocks[block_id] is self._original.get(block_id):
            self.blocks[block_id] = self.blocks[block_id].copy()
        return self.blocks[block_id]

    def type_of(self, place: Place) -> NodeType:
        return type_of(self.blocks, place.block, place.node)

    def is_cell(self, place: Place) -> bool:
        return is_cell(self.blocks, place.block, place.node)

    def find(self, reference: object) -> Place:
        """The node with this address or id."""
        if isinstance(reference, NodeInfo):
            reference = reference.id
        if not isinstance(reference, str):
            raise InvalidTypeError(
                f'A node is named by its address, such as "features.0", not by {reference!r:.80}.'
            )
        by_id = reference.startswith("#")
        ids = tuple(reference.split("/")) if by_id else self._ids_of(reference)
        if follow(self.blocks, self.blocks[ROOT], ids) is None:
            known = {info.address: info.id for info in self._expand().walk()[1:]}
            if reference not in known:
                hint = "" if by_id else suggestion(reference, known)
                raise InvalidValueError(f"The design has no node {reference!r:.80}.{hint}")
            ids = tuple(known[reference].split("/"))
        return self.at(ids)

    def at(self, ids: tuple[str, ...]) -> Place:
        instance = follow(self.blocks, self.blocks[ROOT], ids[:-1])
        return Place(ids[:-1], self.block(instance.block if instance else ROOT), ids[-1])

    def _ids_of(self, address: str) -> tuple[str, ...]:
        """The quick way to most addresses, which does not expand the design."""
        block, parent = self.blocks[ROOT], None
        if "." in address and (whole := block.named(address)):
            return (whole.id,)
        chain: tuple[str, ...] = ()
        ids = chain
        for name in address.split("."):
            node = block.named(name, parent)
            if node is None:
                return ()
            ids, parent = (*chain, node.id), node.id
            if node.block:
                chain, block, parent = ids, self.blocks[node.block], None
        return ids

    def _expand(self) -> NodeInfo:
        check_limits(self.blocks)
        return expand(self.blocks)

    def label(self, place: Place) -> str:
        """The node's address, for a message."""
        info = self._expand()
        for id in (*place.chain, place.node_id):
            info = info.members[id]
        return info.address or info.type

    def instances_of(self, block: Block) -> list[str]:
        """What the ids of the block's nodes start with, in each of its instances."""
        infos = self._expand().walk()
        return [f"{i.id}/" if i.id else "" for i in infos if i.node.block == block.id]

    def paired_instances(self, old: Place, new: Place) -> list[tuple[str, str]]:
        """For a node that goes to another block, the instance that gives each one its weights.

        That is the nearest in the tree, and of those that are as near, the one that was named.
        """

        def named_first(place: Place) -> list[str]:
            own = place.id.removesuffix(place.node_id)
            return sorted(self.instances_of(place.block), key=lambda prefix: prefix != own)

        def nearness(start: str, end: str) -> int:
            return sum(takewhile(bool, map(str.__eq__, start.split("/"), end.split("/"))))

        starts, pairs = named_first(old), []
        for end in named_first(new)[: len(starts)]:
            pairs.append((max(starts, key=partial(nearness, end)), end))
            starts.remove(pairs[-1][0])
        return pairs

    def rekey(self, moves: dict[str, str]) -> None:
        """Carry what is kept by instance over to new ids, for these instances and all inside.

        Call it while the nodes are still in their old places.
        """

        def moved(key: str) -> str:
            id, colon, slot = key.partition(":")
            parts = id.split("/")
            for length in range(len(parts), 0, -1):
                if (head := "/".join(parts[:length])) in moves:
                    return "/".join((moves[head], *parts[length:])) + colon + slot
            return key

        self.frozen = set(map(moved, self.frozen))
        self.ties = {moved(key): moved(owner) for key, owner in self.ties.items()}
        self.positions = {k: at for k, at in self.positions.items() if moved(k) == k}
        self.notes = {id: replace(n, inside=moved(n.inside)) for id, n in self.notes.items()}
        self.pool.rekey(moved, (info.id for info in self._expand().walk()[1:]))

    def finish(self) -> Document:
        if self.blocks[ROOT] is not self._original.get(ROOT):
            self._name_only_member()
        for id, block in self.blocks.items():
            if block is not self._original.get(id):
                _drop_empty_scopes(block)
        for id, original in self._original.items():
            if id in self.blocks and self.blocks[id].same_as(original):
                self.blocks[id] = original
        check_limits(self.blocks)

        def exists(key: str) -> bool:
            ids = tuple(key.partition(":")[0].split("/"))
            return follow(self.blocks, self.blocks[ROOT], ids) is not None

        return Document(
            self.blocks,
            frozenset(filter(exists, self.frozen)),
            {key: owner for key, owner in self.ties.items() if exists(key) and exists(owner)},
            {id: position for id, position in self.positions.items() if exists(id)},
            {id: note for id, note in self.notes.items() if not note.inside or exists(note.inside)},
            self.settings,
            self.metadata,
        )

    def _name_only_member(self) -> None:
        """A network that was one container or layer needs a name for it once it is more."""
        root = self.blocks[ROOT]
        for node in root.children() if self._had_only_member else ():
            if not node.name and is_cell(self.blocks, root, node) and not is_whole(root, node):
                root.put(replace(node, name=free_name(root, default_name(node.type))))


def _drop_empty_scopes(block: Block) -> None:
    for id in [id for id, node in block.composites.items() if node.type == SCOPE]:
        scope: str | None = id
        while scope in block.nodes and block.is_scope(scope) and not block.child_ids(scope):
            parent = block.nodes[scope].parent
            block.drop(scope)
            scope = parent

"""What a design is made of: blocks, each a small graph of nodes. Weights are kept elsewhere.

A committed Document never changes. An edit copies the blocks that it touches (see `Draft`), so
history is a list of Documents that share everything else.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

INPUT, OUTPUT, PARAMETER, CONSTANT = "Input", "Output", "Parameter", "Constant"
SEQUENTIAL, LIST = "SequentialCell", "CellList"
SCOPE = "Scope"
"""A group of wired nodes that is only drawn: their names and their weights do not depend on it."""
BLOCK = "Block"
"""The type of an instance of one of the document's blocks."""
REUSE = "Reuse"
"""The type of a further call of a member, or of a look at one of a layer's parameters."""

CONTROL = "(after)"
"""The port of an operator's control edges, which carry no tensor."""

ROOT = "#0"
PACKINGS = ("separate", "tuple", "variadic")
"""How `construct` takes a block's inputs: `(a, b)`, `(inputs)` or `(*inputs)`."""


class Link(NamedTuple):
    """A wire into a port, from an output of another node in the same block."""

    node: str
    output: int = 0


@dataclass(frozen=True)
class Fixed:
    """A Python literal that stands at a port, as in `x * 0.5`."""

    value: Any

    def __eq__(self, other: object) -> bool:
        """Compare by text, which tells 1 from 1.0 and True."""
        return isinstance(other, Fixed) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


Source: TypeAlias = Link | Fixed


@dataclass(frozen=True)
class Argument:
    """An attribute's value that is one of the enclosing block's arguments."""

    name: str


@dataclass(frozen=True)
class Mode:
    """An attribute's value that is `self.training`."""


@dataclass(frozen=True)
class Node:
    id: str
    type: str
    name: str = ""
    """Empty where the place gives the name: in a container, and for a network's only member."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, tuple[Source, ...]] = field(default_factory=dict)
    """Empty inside a SequentialCell, whose order is its wiring."""
    parent: str | None = None
    """The container that holds it."""
    block: str = ""
    reuses: tuple[str, ...] = ()
    """The ids that lead from this block, through block instances, to the member that it reuses."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON values from the file that it was imported from. "outputs" names its tensors there."""

    def links(self) -> Iterator[Link]:
        for sources in self.inputs.values():
            yield from (source for source in sources if isinstance(source, Link))


class Block:
    """The definition of a Cell class. Its nodes are in the order of the printed tree.

    Two blocks with one name are variants of one class.
    """

    def __init__(self, id: str, name: str, packing: str = "separate") -> None:
        self.id, self.name, self.packing = id, name, packing
        self.arguments: dict[str, Any] = {}
        """Each argument's value in an instance that does not set it."""
        self.nodes: dict[str, Node] = {}
        self.composites: dict[str, Node] = {}
        """The containers and block instances among `nodes`."""
        self._children: dict[str | None, list[str]] = {}
        self._consumers: dict[str, tuple[str, ...]] = {}
        self._named: dict[tuple[str | None, str], str] = {}
        self._scopes: set[str] = set()

    def copy(self) -> Block:
        twin = Block(self.id, self.name, self.packing)
        twin.arguments, twin.nodes = dict(self.arguments), dict(self.nodes)
        twin.composites = dict(self.composites)
        twin._children = {parent: list(ids) for parent, ids in self._children.items()}
        twin._consumers, twin._named = dict(self._consumers), dict(self._named)
        twin._scopes = set(self._scopes)
        return twin

    def same_as(self, other: Block) -> bool:
        fields = ("name", "packing", "arguments", "nodes", "_children")
        return self is other or all(getattr(self, key) == getattr(other, key) for key in fields)

    def put(self, node: Node, index: int | None = None) -> Node:
        """Add or replace a node. Without `index` it keeps its place, or else comes last."""
        old = self.nodes.get(node.id)
        stays = old is not None and old.parent == node.parent and index is None
        if old is not None:
            self._forget(old, keep_place=stays)
        if not stays:
            siblings = self._children.setdefault(node.parent, [])
            siblings.insert(len(siblings) if index is None else index, node.id)
        self.nodes[node.id] = node
        if node.type in (BLOCK, SEQUENTIAL, LIST, SCOPE):
            self.composites[node.id] = node
        if node.type == SCOPE:
            self._scopes.add(node.id)
        if node.name:
            self._named[self._key(node)] = node.id
        for source in self._sources(node):
            self._consumers[source] = (*self._consumers.get(source, ()), node.id)
        return node

    def drop(self, node_id: str) -> None:
        self._forget(self.nodes.pop(node_id), keep_place=False)

    def _forget(self, node: Node, keep_place: bool) -> None:
        if not keep_place:
            self._children[node.parent].remove(node.id)
        self.composites.pop(node.id, None)
        if self._named.get(self._key(node)) == node.id:
            del self._named[self._key(node)]
        for source in self._sources(node):
            self._consumers[source] = tuple(id for id in self._consumers[source] if id != node.id)

    def _key(self, node: Node) -> tuple[str | None, str]:
        """A file may call an input or an output as it calls a node, so those are kept apart."""
        if node.type in (INPUT, OUTPUT):
            return node.type, node.name
        return None if self.is_scope(node.parent) else node.parent, node.name

    def is_scope(self, node_id: str | None) -> bool:
        return node_id in self._scopes

    def has_namesake(self, node: Node) -> bool:
        return self._named.get(self._key(node), node.id) != node.id

    @staticmethod
    def _sources(node: Node) -> set[str]:
        return {link.node for link in node.links()}

    def child_ids(self, parent: str | None = None) -> list[str]:
        return self._children.get(parent, [])

    def children(self, parent: str | None = None) -> list[Node]:
        return [self.nodes[id] for id in self.child_ids(parent)]

    def index(self, node: Node) -> int:
        return self._children[node.parent].index(node.id)

    def named(self, name: str, parent: str | None = None) -> Node | None:
        parent = None if self.is_scope(parent) else parent
        for space in (parent,) if parent else (None, INPUT, OUTPUT):
            if (space, name) in self._named:
                return self.nodes[self._named[space, name]]
        ids = self.child_ids(parent)
        if parent and name.isdecimal() and len(name) < 9 and int(name) < len(ids):
            node = self.nodes[ids[int(name)]]
            return None if node.name else node
        return None

    def consumers(self, node_id: str) -> list[Node]:
        return [self.nodes[id] for id in self._consumers.get(node_id, ())]

    def walk(self, parent: str | None = None) -> Iterator[Node]:
        """The nodes under `parent` in tree order, each container before its contents."""
        pending = self.children(parent)[::-1]
        while pending:
            node = pending.pop()
            yield node
            pending += self.children(node.id)[::-1]

    def of_type(self, type_name: str) -> list[Node]:
        return [node for node in self.children() if node.type == type_name]

    def in_sequence(self, parent: str | None) -> bool:
        return parent is not None and self.nodes[parent].type == SEQUENTIAL

    def body(self) -> list[Node]:
        """The nodes that are wired explicitly, each after its sources. A cycle is left out."""
        wired = [node for node in self.walk() if not self.in_sequence(node.parent)]
        rank = {node.id: index for index, node in enumerate(wired)}
        waiting = {node.id: len(self._sources(node)) for node in wired}
        ready = [rank[id] for id, count in waiting.items() if not count]
        ordered = []
        while ready:
            node = wired[heapq.heappop(ready)]
            ordered.append(node)
            for consumer in self._consumers.get(node.id, ()):
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    heapq.heappush(ready, rank[consumer])
        return ordered

    def upstream(self, *node_ids: str) -> set[str]:
        """These nodes, and all that feed them."""
        found, pending = set(node_ids), list(node_ids)
        while pending:
            fresh = self._sources(self.nodes[pending.pop()]) - found
            found |= fresh
            pending += fresh
        return found


@dataclass(frozen=True)
class Note:
    text: str
    x: float
    y: float
    inside: str = ""
    """The id of the block instance in whose view it is shown, or nothing for the top level."""


@dataclass(frozen=True)
class Document:
    """Instances are keyed by their id, `#3/#7`: the enclosing block instances, then the node.

    One parameter of an instance is keyed as `#3/#7:weight`.
    """

    blocks: Mapping[str, Block]
    frozen: frozenset[str] = frozenset()
    ties: Mapping[str, str] = field(default_factory=dict)
    """For an instance or one of its parameters, the other whose weights it uses."""
    positions: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    notes: Mapping[str, Note] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON values from the file that it was imported from."""

    @property
    def root(self) -> Block:
        return self.blocks[ROOT]

    def same_network_as(self, other: Document) -> bool:
        """Whether the two differ in no more than the canvas and the settings."""
        return (self.blocks, self.frozen, self.ties) == (other.blocks, other.frozen, other.ties)

    def highest_id(self) -> int:
        ids = [id for block in self.blocks.values() for id in (block.id, *block.nodes)]
        return max(int(id[1:]) for id in (*ids, *self.notes))


def empty_document(name: str) -> Document:
    root = Block(ROOT, name)
    root.put(Node("#1", INPUT, "x", {"shape": ("N", 1, 28, 28)}))
    root.put(Node("#2", OUTPUT, "output", inputs={"x": (Link("#1"),)}))
    return Document({ROOT: root})


def follow(blocks: Mapping[str, Block], start: Block, ids: tuple[str, ...]) -> Node | None:
    """The node that a chain of ids leads to, if it is there."""
    block: Block | None = start
    node = None
    for id in ids:
        node = block.nodes.get(id) if block else None
        block = blocks.get(node.block) if node else None
    return node

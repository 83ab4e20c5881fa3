"""From a file's nodes to a document: their order, names and scopes, and the weights they hold."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellcraft.design.document.limits import check_count, check_limits
from cellcraft.design.document.names import check_imported_name, free_name
from cellcraft.design.document.structure import (
    CONTROL,
    INPUT,
    OUTPUT,
    ROOT,
    SCOPE,
    Block,
    Document,
    Fixed,
    Link,
    Node,
    Source,
)
from cellcraft.design.history import State
from cellcraft.design.importing.learning import Use, Uses, Verdict
from cellcraft.design.operators.constants import CONST, SLOT
from cellcraft.design.operators.held import (
    GUESSED_APART,
    GUESSED_USE,
    MAX_KNOWN,
    Elements,
    InputSize,
    Stored,
    is_small,
    slot_name,
)
from cellcraft.design.operators.registry import find_operator
from cellcraft.design.weights.pool import WeightPool, parameter_of
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

if TYPE_CHECKING:
    from cellcraft.design.importing.graph import GraphImport

MAX_SCOPE_DEPTH = 24


@dataclass(eq=False)
class Entry:
    """A node as a reader gives it, wired by the names of tensors."""

    type: str
    name: str
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    scope: str | None = None
    after: Sequence[str] = ()
    loops_back: bool = False


@dataclass
class Constant:
    """A stored tensor, or a weight that starts from `init`."""

    shape: tuple[int | InputSize, ...]
    dtype: np.dtype[Any]
    array: Array | None
    init: Any
    trainable: bool | None
    standalone: bool
    copy_of: str = ""


class Assembly:
    """Makes the document of a graph's `entries`."""

    def __init__(
        self,
        graph: GraphImport,
        entries: list[Entry],
        reads: dict[Entry, list[str]],
        made: dict[str, tuple[Entry, int]],
        ends: dict[str, str],
        keeps_unread: bool,
    ) -> None:
        self.graph, self.reads, self.made, self.ends = graph, reads, made, ends
        self.block, self.pool = Block(ROOT, graph.name), WeightPool()
        self.ties: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self._numbers = itertools.count(1)
        self._guesses: dict[Entry, dict[str, Any]] = {}
        read = {tensor for entry in entries for tensor in reads[entry]}
        returned = set(ends.values())
        for tensor, constant in graph.constants.items():
            is_node = constant.standalone if tensor in read else keeps_unread
            if tensor not in made and (is_node or tensor in returned):
                entries.append(entry := Entry(CONST, tensor, (), [tensor]))
                made[tensor], reads[entry] = (entry, 0), []
        check_count(len(entries) + len(ends))
        self.ids = {entry: self._id() for entry in entries}
        self.entries = self._in_order(entries)
        self._ports = {entry: self._by_port(entry) for entry in entries}
        self._statistics = {
            tensor
            for entry, ports in self._ports.items()
            for port in getattr(find_operator(entry.type), "statistics", ())
            for tensor in ports.get(port, ())
        }
        uses = [Use(e.type.rpartition(".")[2], self._ports[e], e.outputs) for e in self.entries]
        starts = (entry for entry in entries if entry.type == INPUT)
        samples = [e.outputs[0] for e in starts if "float" in e.attributes.get("dtype", "float")]
        self._uses = Uses(uses, samples, graph.constants)
        self._verdicts: dict[str, Verdict] = {}

    def _id(self) -> str:
        return f"#{next(self._numbers)}"

    def _after(self, entry: Entry) -> list[str]:
        tensors = (self.graph.aliases.get(name, name) for name in entry.after)
        return [t for t in tensors if t in self.made and self.made[t][0] in self.ids]

    def _in_order(self, entries: list[Entry]) -> list[Entry]:
        """Inputs, then the file's order as far as it runs, each Const just before its reader."""
        readers: dict[Entry, list[int]] = {entry: [] for entry in entries}
        waiting = [0] * len(entries)
        for rank, entry in enumerate(entries):
            for tensor in (*self.reads[entry], *self._after(entry)):
                if tensor in self.made and not self.made[tensor][0].loops_back:
                    readers[self.made[tensor][0]].append(rank)
                    waiting[rank] += 1

        def place(rank: int) -> tuple[bool, int, int]:
            entry = entries[rank]
            first = min(readers[entry], default=rank) if entry.type == CONST else rank
            return entry.type != INPUT, first, rank

        ready = sorted(place(rank) for rank, count in enumerate(waiting) if not count)
        ordered = []
        while ready:
            ordered.append(entries[heapq.heappop(ready)[2]])
            for rank in readers[ordered[-1]]:
                waiting[rank] -= 1
                if not waiting[rank]:
                    heapq.heappush(ready, place(rank))
        for entry in (e for e, count in zip(entries, waiting, strict=True) if count):
            raise FileError(
                f"{self.graph.file_name} has a cycle: {entry.name!r:.80} depends on a node that "
                "feeds itself."
            )
        return ordered

    def _by_port(self, entry: Entry) -> dict[str, tuple[str, ...]]:
        tensors = [tensor or None for tensor in self.reads[entry]]
        while tensors and tensors[-1] is None:
            tensors.pop()
        node_type = find_operator(entry.type)
        try:
            if node_type:
                return node_type.spread(tensors)
        except InvalidValueError:
            pass  # With numbered ports the node opens, and inference says what is wrong with it.
        return {f"{index}": (tensor,) for index, tensor in enumerate(tensors) if tensor}

    def state(self) -> State:
        block = self.block
        scopes = _scopes(self.entries)
        # Names that the file gives come first, so that none is lost to a name made up here.
        names = Block(ROOT, "")
        given = {e.name for e in self.entries if e.type != INPUT}
        for number, name in enumerate(given):
            names.put(Node(f"#{number}", CONST, name))

        def unique(wanted: str) -> str:
            return names.put(Node(f"#{len(names.nodes)}", CONST, free_name(names, wanted))).name

        holders: dict[str, str] = {}
        for entry in self.entries:
            parent = None
            for prefix in scopes[entry]:
                if prefix not in holders:
                    scope = Node(self._id(), SCOPE, unique(prefix), parent=parent)
                    holders[prefix] = block.put(scope).id
                parent = holders[prefix]
            name, metadata = entry.name, {**entry.metadata, "outputs": list(entry.outputs)}
            if entry.type != INPUT and (not name or name not in given):
                name = unique(name or entry.type.rpartition(".")[2])
                metadata["name"] = entry.name
            given -= set() if entry.type == INPUT else {name}
            node = Node(self.ids[entry], entry.type, self._checked(name), entry.attributes)
            node = replace(node, parent=parent, inputs=self._inputs(entry))
            if block.has_namesake(node):
                raise FileError(f"{self.graph.file_name} has two inputs named {name!r:.80}.")
            is_ours = entry.type == CONST and entry.outputs[0] in self.graph.constants
            node = self._as_const(entry, node) if is_ours else node
            block.put(replace(node, metadata=metadata | self._guesses.get(entry, {})))
        for name, tensor in self.ends.items():
            if tensor not in self.made:
                raise FileError(f"{self.graph.file_name} has an output without a name.")
            link = {"x": (self._link(tensor),)}
            block.put(Node(self._id(), OUTPUT, self._checked(name), inputs=link))
        check_limits({ROOT: block})
        document = Document({ROOT: block}, ties=self.ties, metadata=self.graph.metadata)
        return State(document, self.pool)

    def _checked(self, name: str) -> str:
        try:
            return check_imported_name(name)
        except (InvalidValueError, InvalidTypeError) as error:
            raise FileError(f"In {self.graph.file_name}, {error}") from None

    def _link(self, tensor: str) -> Link:
        entry, index = self.made[tensor]
        return Link(self.ids[entry], index)

    def _inputs(self, entry: Entry) -> dict[str, tuple[Source, ...]]:
        inputs: dict[str, tuple[Source, ...]] = {
            port: tuple(
                self._link(tensor) if tensor in self.made else self._hold(entry, port, at, tensor)
                for at, tensor in enumerate(tensors)
            )
            for port, tensors in self._ports[entry].items()
        }
        after = tuple(Link(self._link(tensor).node) for tensor in self._after(entry))
        return inputs | ({CONTROL: after} if after else {})

    def _verdict(self, tensor: str) -> Verdict:
        constant = self.graph.constants[tensor]
        if constant.dtype.kind != "f" or tensor in self._statistics or 0 in constant.shape:
            return Verdict(False)
        if constant.trainable is not None or constant.array is None:
            return Verdict(constant.trainable is not False)
        if tensor not in self._verdicts:
            self._verdicts[tensor] = self._uses.verdict(tensor, constant.array)
        return self._verdicts[tensor]

    def _content(self, tensor: str, is_static: bool) -> Elements | Stored:
        constant, learns = self.graph.constants[tensor], self._verdict(tensor).learns
        array = constant.array
        is_static |= tensor in self.graph.known_tensors
        if array is not None and (
            (is_static and array.size <= MAX_KNOWN) or (is_small(array) and not learns)
        ):
            return Elements.of(array, tensor)
        return Stored(tensor, constant.shape, constant.dtype.name, learns, constant.init)

    def _note_guesses(self, entry: Entry, slot: str, tensor: str) -> None:
        """Note on the first node that holds a tensor what was guessed about it."""
        copy_of, verdict = self.graph.constants[tensor].copy_of, self._verdict(tensor)
        if verdict.is_guess:
            self._guesses.setdefault(entry, {}).setdefault(GUESSED_USE, {})[slot] = tensor
        if copy_of and verdict.learns:
            self._guesses.setdefault(entry, {}).setdefault(GUESSED_APART, {})[slot] = copy_of

    def _hold(self, entry: Entry, port: str, position: int, tensor: str) -> Fixed:
        content = self._content(tensor, port in getattr(find_operator(entry.type), "static", ()))
        if isinstance(content, Stored):
            id, slot = self.ids[entry], slot_name(port, position)
            if self._owners.setdefault(tensor, f"{id}:{slot}") != f"{id}:{slot}":
                self.ties[f"{id}:{slot}"] = self._owners[tensor]
            else:
                self._note_guesses(entry, slot, tensor)
            if (array := self.graph.constants[tensor].array) is not None:
                self.pool.adopt(id, slot, parameter_of(array))
        return Fixed(content)

    def _as_const(self, entry: Entry, node: Node) -> Node:
        tensor = entry.outputs[0]
        content, array = self._content(tensor, False), self.graph.constants[tensor].array
        attributes: dict[str, Any] = {"dtype": content.dtype, "shape": content.shape}
        if isinstance(content, Elements):
            return replace(node, attributes=attributes | {"value": content.literal})
        self._note_guesses(entry, SLOT, tensor)
        if array is not None:
            self.pool.adopt(node.id, SLOT, parameter_of(array))
        attributes |= {} if content.init is None else {"init": content.init}
        return replace(node, attributes=attributes | {"trainable": content.trainable})


def _scopes(entries: list[Entry]) -> dict[Entry, list[str]]:
    """The scopes around each node, outermost first, but those that would group nothing."""
    prefixes: dict[Entry, list[str]] = {}
    for entry in entries:
        path = entry.name if entry.scope is None else f"{entry.scope}/"
        slashes = itertools.islice(re.finditer(r"(?<=[^/])/", path), MAX_SCOPE_DEPTH)
        prefixes[entry] = [] if entry.type == INPUT else [path[: m.end()] for m in slashes]
    counts = Counter(prefix for each in prefixes.values() for prefix in each)
    everything = sum(entry.type != INPUT for entry in entries)
    return {
        entry: [
            prefix
            for prefix, inner in itertools.zip_longest(each, each[1:], fillvalue="")
            if 1 < counts[prefix] < everything and counts[inner] != counts[prefix]
        ]
        for entry, each in prefixes.items()
    }

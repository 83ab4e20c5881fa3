"""What a reader of model files builds a design with, in time proportional to the file's size.

Nodes are wired by the names of tensors, in any order. Constants go inside the nodes that read them,
and the slashes in names become scopes.
"""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft.catalogue import suggestion
from cellcraft.design.analysis.inference import Inference
from cellcraft.design.document.limits import check_count, check_limits
from cellcraft.design.document.literals import check_literal
from cellcraft.design.document.names import MAX_NAME, check_imported_name, free_name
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
from cellcraft.design.operators.constants import CONST, SLOT
from cellcraft.design.operators.held import (
    MAX_KNOWN,
    Elements,
    InputSize,
    Stored,
    is_small,
    slot_name,
)
from cellcraft.design.operators.registry import find_operator
from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.pool import WeightPool, parameter_of
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array, TensorDesc

MAX_SCOPE_DEPTH = 24
Sizes = Sequence[int | str | None] | None


class ModelSource(NamedTuple):
    """What a reader is given."""

    content: bytes
    name: str
    """The file's name, for messages."""
    path: Path | None = None
    weights: Path | bytes | None = None
    key: bytes | None = None
    phase: str = "TEST"
    """Which of its networks a Caffe file is opened as."""


@dataclass(eq=False)
class _Entry:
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
class _Constant:
    shape: tuple[int | InputSize, ...]
    dtype: np.dtype[Any]
    array: Array | None
    init: Any
    trainable: bool | None
    standalone: bool


class GraphImport:
    def __init__(self, name: str, file_name: str) -> None:
        words = "".join(c if c.isprintable() and c not in ".#" else "_" for c in name)
        self.name, self.file_name = words[:MAX_NAME].strip() or "Net", file_name
        self.metadata: dict[str, Any] = {}
        """JSON values that the format wants back when it writes the design."""
        self.meaning = Meaning()
        self._entries: list[_Entry] = []
        self._made: dict[str, tuple[_Entry, int]] = {}
        self.constants: dict[str, _Constant] = {}
        self.known_tensors: set[str] = set()
        self.aliases: dict[str, str] = {}
        self._outputs: dict[str, str] = {}

    def input(self, name: str, shape: Sizes, dtype: Any = "float32", tensor: str = "") -> None:
        """A size that is None or negative is chosen at run time, as is one that has a name."""
        attributes = {
            "shape": input_sizes(shape, len(self._entries)),
            "dtype": np.dtype(dtype).name,
        }
        self._add(_Entry(INPUT, name, (), [tensor or name], attributes))

    def constant(
        self,
        name: str,
        array: Array,
        trainable: bool | None = None,
        standalone: bool = False,
        known: bool = False,
    ) -> None:
        """Unless it is `standalone`, it is drawn inside its readers. Floats train by default.

        Inference sees the values of one that is `known`, as it does at a static port.
        """
        self.known_tensors.update([name] * known)
        desc = TensorDesc(array.shape, array.dtype)
        self.constants[self._new(name)] = _Constant(
            desc.sizes, desc.dtype, array, None, trainable, standalone
        )

    def weight(
        self, name: str, shape: Sequence[int | InputSize], init: Any, trainable: bool | None = None
    ) -> None:
        """A float32 weight whose values the file does not have. It starts from an initializer."""
        desc = TensorDesc(size if isinstance(size, int) else 1 for size in shape)
        desc.check_size()
        self.constants[self._new(name)] = _Constant(
            tuple(shape), desc.dtype, None, init, trainable, False
        )

    def alias(self, name: str, tensor: str) -> None:
        self.aliases[self._new(name)] = self.aliases.get(tensor, tensor)

    def output(self, name: str, tensor: str | None = None) -> None:
        self._outputs[name] = name if tensor is None else tensor

    def node(
        self,
        type: str,
        name: str,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        attributes: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
        scope: str | None = None,
        reason: str = "",
        after: Sequence[str] = (),
        loops_back: bool = False,
    ) -> None:
        """Add an operator. An input or an output that is left out has the name "".

        `reason` says why a type that is unknown cannot run. `after` names the tensors of nodes that
        have a control edge to it. A cycle is refused, unless one of its nodes `loops_back`.
        """
        values = {key: _literal(value, key) for key, value in (attributes or {}).items()}
        notes = {**(metadata or {}), **({"reason": reason} if reason else {})}
        self._add(
            _Entry(type, name, [*inputs], [*outputs], values, notes, scope, after, loops_back)
        )

    def _add(self, entry: _Entry) -> None:
        check_count(len(self._entries) + 1)
        self._entries.append(entry)
        for index, tensor in enumerate(entry.outputs):
            if tensor:
                self._made[self._new(tensor)] = entry, index

    def _new(self, tensor: str) -> str:
        if tensor in self._made or tensor in self.constants or tensor in self.aliases:
            raise FileError(f"{self.file_name} defines the tensor {tensor!r:.80} twice.")
        return tensor

    def _tensor(self, name: str, reader: str) -> str:
        tensor = self.aliases.get(name, name)
        if tensor and tensor not in self._made and tensor not in self.constants:
            raise FileError(
                f"In {self.file_name}, {reader!r:.80} reads {name!r:.80}, which nothing makes."
            )
        return tensor

    def _chosen(self, name: str) -> str:
        """The tensor that a user means, by its own name or its node's."""
        if not isinstance(name, str):
            raise InvalidTypeError(f"A tensor is given by its name, not as {name!r:.80}.")
        if (tensor := self.aliases.get(name, name)) in self._made or tensor in self.constants:
            return tensor
        by_node = {e.name: e.outputs[0] for e in reversed(self._entries) if any(e.outputs[:1])}
        by_node |= {
            f"{e.name}:{at}": t for e in self._entries for at, t in enumerate(e.outputs) if t
        }
        if name not in by_node:
            hint = suggestion(name, [*by_node, *self.aliases, *self._made])
            raise InvalidValueError(f"{self.file_name} has no tensor or node {name!r:.80}.{hint}")
        return by_node[name]

    def finish(
        self, inputs: Mapping[str, Sizes] | None = None, outputs: Sequence[str] | None = None
    ) -> State:
        """The design. With `inputs` or `outputs`, only what lies between them."""
        ends = {name: self._chosen(name) for name in outputs or ()}
        ends = ends or {name: self._tensor(t, name) for name, t in self._outputs.items()}
        made, entries, is_cut = dict(self._made), list(self._entries), bool(outputs)
        starts: dict[_Entry | None, _Entry] = {}
        inner = {}
        declared = {entry.name: entry.outputs[0] for entry in entries if entry.type == INPUT}
        for number, (name, shape) in enumerate((inputs or {}).items()):
            tensor = declared.get(name) or self._chosen(name)
            sizes = input_sizes(shape, number, strict=True)
            start = _Entry(INPUT, name, (), [tensor], {"shape": sizes})
            old = made[tensor][0] if tensor in made else None
            if old and old.type == INPUT:
                start.attributes = {**old.attributes, "shape": sizes or old.attributes["shape"]}
                starts[old] = start
            else:
                inner[tensor], is_cut = start, True
            made[tensor] = start, 0
        for tensor, dtype in self._dtypes(inner).items():
            inner[tensor].attributes = {**inner[tensor].attributes, "dtype": dtype}
        entries = [*inner.values(), *(starts.get(entry, entry) for entry in entries)]
        reads = {e: [self._tensor(name, e.name) for name in e.inputs] for e in entries}
        if is_cut:
            needed = {*starts.values(), *inner.values()}
            pending = list(ends.values())
            while pending:
                entry = made.get(pending.pop(), (None,))[0]
                if entry and entry not in needed:
                    needed.add(entry)
                    pending += reads[entry]
            entries = [entry for entry in entries if entry in needed]
        state = _Assembly(self, entries, reads, made, ends, keeps_unread=not is_cut).state()
        has_outputs = not outputs or not self._outputs.keys().isdisjoint(outputs)
        state.pool.meaning = self.meaning.for_part(not inner, has_outputs)
        return state

    def _dtypes(self, tensors: Iterable[str]) -> dict[str, str]:
        """Of inner tensors, as far as the whole graph tells."""
        wanted = set(tensors)
        found = {t: self.constants[t].dtype.name for t in wanted & self.constants.keys()}
        for info in Inference(self.finish().document).nodes if wanted else ():
            for tensor, desc in zip(
                info.node.metadata.get("outputs", ()), info.outputs, strict=False
            ):
                found |= {tensor: desc.dtype.name} if tensor in wanted and desc else {}
        return found


class _Assembly:
    def __init__(
        self,
        graph: GraphImport,
        entries: list[_Entry],
        reads: dict[_Entry, list[str]],
        made: dict[str, tuple[_Entry, int]],
        ends: dict[str, str],
        keeps_unread: bool,
    ) -> None:
        self.graph, self.reads, self.made, self.ends = graph, reads, made, ends
        self.block, self.pool = Block(ROOT, graph.name), WeightPool()
        self.ties: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self._numbers = itertools.count(1)
        read = {tensor for entry in entries for tensor in reads[entry]}
        returned = set(ends.values())
        for tensor, constant in graph.constants.items():
            is_node = constant.standalone if tensor in read else keeps_unread
            if tensor not in made and (is_node or tensor in returned):
                entries.append(entry := _Entry(CONST, tensor, (), [tensor]))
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

    def _id(self) -> str:
        return f"#{next(self._numbers)}"

    def _after(self, entry: _Entry) -> list[str]:
        tensors = (self.graph.aliases.get(name, name) for name in entry.after)
        return [t for t in tensors if t in self.made and self.made[t][0] in self.ids]

    def _in_order(self, entries: list[_Entry]) -> list[_Entry]:
        """Inputs, then the file's order as far as it runs, each Const just before its reader."""
        readers: dict[_Entry, list[int]] = {entry: [] for entry in entries}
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

    def _by_port(self, entry: _Entry) -> dict[str, tuple[str, ...]]:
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
            node = replace(node, parent=parent, metadata=metadata, inputs=self._inputs(entry))
            if block.has_namesake(node):
                raise FileError(f"{self.graph.file_name} has two inputs named {name!r:.80}.")
            is_ours = entry.type == CONST and entry.outputs[0] in self.graph.constants
            block.put(self._as_const(node, entry.outputs[0]) if is_ours else node)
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

    def _inputs(self, entry: _Entry) -> dict[str, tuple[Source, ...]]:
        inputs: dict[str, tuple[Source, ...]] = {
            port: tuple(
                self._link(tensor) if tensor in self.made else self._hold(entry, port, at, tensor)
                for at, tensor in enumerate(tensors)
            )
            for port, tensors in self._ports[entry].items()
        }
        after = tuple(Link(self._link(tensor).node) for tensor in self._after(entry))
        return inputs | ({CONTROL: after} if after else {})

    def _content(self, tensor: str, is_static: bool) -> Elements | Stored:
        constant = self.graph.constants[tensor]
        array, dtype = constant.array, constant.dtype
        is_static |= tensor in self.graph.known_tensors
        if array is not None and (
            (is_static and array.size <= MAX_KNOWN) or (is_small(array) and not constant.trainable)
        ):
            return Elements.of(array, tensor)
        trainable = constant.trainable
        if trainable is None:
            trainable = dtype.kind == "f" and tensor not in self._statistics
        return Stored(tensor, constant.shape, dtype.name, trainable, constant.init)

    def _hold(self, entry: _Entry, port: str, position: int, tensor: str) -> Fixed:
        content = self._content(tensor, port in getattr(find_operator(entry.type), "static", ()))
        if isinstance(content, Stored):
            id, slot = self.ids[entry], slot_name(port, position)
            if self._owners.setdefault(tensor, f"{id}:{slot}") != f"{id}:{slot}":
                self.ties[f"{id}:{slot}"] = self._owners[tensor]
            if (array := self.graph.constants[tensor].array) is not None:
                self.pool.adopt(id, slot, parameter_of(array))
        return Fixed(content)

    def _as_const(self, node: Node, tensor: str) -> Node:
        content, array = self._content(tensor, False), self.graph.constants[tensor].array
        attributes: dict[str, Any] = {"dtype": content.dtype, "shape": content.shape}
        if isinstance(content, Elements):
            return replace(node, attributes=attributes | {"value": content.literal})
        if array is not None:
            self.pool.adopt(node.id, SLOT, parameter_of(array))
        attributes |= {} if content.init is None else {"init": content.init}
        return replace(node, attributes=attributes | {"trainable": content.trainable})


def _scopes(entries: list[_Entry]) -> dict[_Entry, list[str]]:
    """The scopes around each node, outermost first, but those that would group nothing."""
    prefixes: dict[_Entry, list[str]] = {}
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


def input_sizes(shape: Sizes, number: int, strict: bool = False) -> tuple[int | str, ...] | None:
    """An Input's shape. `number` tells its unnamed sizes from those of other inputs."""

    def size(axis: int, given: Any) -> int | str:
        if isinstance(given, str) and given:
            return given if given.isidentifier() else re.sub(r"\W|^(?=\d)", "_", given, flags=re.A)
        if isinstance(given, int | np.integer) and given > 0:
            return int(given)
        if strict and not (given is None or (isinstance(given, int) and given == -1)):
            raise InvalidValueError(
                f'A size is a whole number from 1, or a name such as "N", not {given!r:.80}.'
            )
        return f"size{number}_{axis}" if axis else "N"

    if isinstance(shape, str) or not (shape is None or isinstance(shape, Iterable)):
        raise InvalidTypeError(f"A shape is a sequence of sizes, not {shape!r:.80}.")
    return None if shape is None else tuple(itertools.starmap(size, enumerate(shape)))


def _literal(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        return Elements.of(value)
    if isinstance(value, list | tuple):
        return tuple(_literal(item, name) for item in value)
    return check_literal(value.item() if isinstance(value, np.generic) else value, name)

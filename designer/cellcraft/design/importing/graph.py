"""The tensors and nodes that a reader finds in a file, and the part of them that is wanted."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft.catalogue import suggestion
from cellcraft.design.analysis.inference import Inference
from cellcraft.design.document.limits import check_count
from cellcraft.design.document.literals import check_literal
from cellcraft.design.document.names import MAX_NAME
from cellcraft.design.document.structure import (
    INPUT,
)
from cellcraft.design.history import State
from cellcraft.design.importing.assembly import Assembly, Constant, Entry
from cellcraft.design.operators.held import (
    Elements,
    InputSize,
)
from cellcraft.design.weights.meaning import Meaning
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array, TensorDesc

CLASSES = "classes"
"""In a document's metadata: the class of each scope, where the file names it."""
SCOPE_PATH = "scope"
"""In a node's metadata: its scope, where that is not given by the slashes in its name."""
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


class GraphImport:
    def __init__(self, name: str, file_name: str) -> None:
        words = "".join(c if c.isprintable() and c not in ".#" else "_" for c in name)
        self.name, self.file_name = words[:MAX_NAME].strip() or "Net", file_name
        self.metadata: dict[str, Any] = {}
        """JSON values that the format wants back when it writes the design."""
        self.meaning = Meaning()
        self._entries: list[Entry] = []
        self._made: dict[str, tuple[Entry, int]] = {}
        self.constants: dict[str, Constant] = {}
        self.known_tensors: set[str] = set()
        self.aliases: dict[str, str] = {}
        self._outputs: dict[str, str] = {}

    def input(self, name: str, shape: Sizes, dtype: Any = "float32", tensor: str = "") -> None:
        """A size that is None or negative is chosen at run time, as is one that has a name."""
        attributes = {
            "shape": input_sizes(shape, len(self._entries)),
            "dtype": np.dtype(dtype).name,
        }
        self._add(Entry(INPUT, name, (), [tensor or name], attributes))

    def constant(
        self,
        name: str,
        array: Array,
        trainable: bool | None = None,
        standalone: bool = False,
        known: bool = False,
        copy_of: str = "",
    ) -> None:
        """Add a stored tensor. Unless it is `standalone`, it is drawn inside its readers.

        If the file does not say whether it is `trainable`, its use decides. Inference sees the
        values of one that is `known`, as it does at a static port. `copy_of` names a tensor that
        the file stored in its place, and that it was only guessed to be apart from.
        """
        self.known_tensors.update([name] * known)
        desc = TensorDesc(array.shape, array.dtype)
        self.constants[self._new(name)] = Constant(
            desc.sizes, desc.dtype, array, None, trainable, standalone, copy_of
        )

    def weight(
        self, name: str, shape: Sequence[int | InputSize], init: Any, trainable: bool | None = None
    ) -> None:
        """A float32 weight whose values the file does not have. It starts from an initializer."""
        desc = TensorDesc(size if isinstance(size, int) else 1 for size in shape)
        desc.check_size()
        self.constants[self._new(name)] = Constant(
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
        notes |= {} if scope is None else {SCOPE_PATH: scope}
        self._add(Entry(type, name, [*inputs], [*outputs], values, notes, scope, after, loops_back))

    def _add(self, entry: Entry) -> None:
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
        starts: dict[Entry | None, Entry] = {}
        inner = {}
        declared = {entry.name: entry.outputs[0] for entry in entries if entry.type == INPUT}
        for number, (name, shape) in enumerate((inputs or {}).items()):
            tensor = declared.get(name) or self._chosen(name)
            sizes = input_sizes(shape, number, strict=True)
            start = Entry(INPUT, name, (), [tensor], {"shape": sizes})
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
        state = Assembly(self, entries, reads, made, ends, keeps_unread=not is_cut).state()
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

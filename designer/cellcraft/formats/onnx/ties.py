"""Making the tensors that a file shares those that the network shares.

Exporters store equal tensors once, so two fresh norms look tied, and so do a fresh BatchNorm's
scale and variance. And they store a tied matrix twice, if one of its readers wants it transposed.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, helper

from cellcraft.design.importing.learning import MADE_UP_NAME, is_uniform
from cellcraft.formats.onnx.pytorch import State
from cellcraft_kernel.graph import Array

NORM_KEYS = {1: "weight", 2: "bias", 3: "running_mean", 4: "running_var"}
"""What PyTorch calls a norm's inputs."""


class Read(NamedTuple):
    node: NodeProto
    position: int
    tensor: str
    """The stored tensor, or an Identity of it."""

    @property
    def is_statistic(self) -> bool:
        return self.node.op_type == "BatchNormalization" and self.position > 2

    @property
    def scope(self) -> str:
        return self.node.name.rpartition("/")[0]


def untie(
    nodes: list[NodeProto], arrays: dict[str, Array], state: State, by_pytorch: bool
) -> dict[str, str]:
    """Change the nodes and the stored tensors so that each weight is stored exactly once.

    Returns the copies that the file gives no sure reason for, each with its original.
    """
    untying = _Untying(nodes, arrays, state, by_pytorch)
    untying.split_all()
    if by_pytorch:
        untying.tie_transposes()
    return untying.guesses


class _Untying:
    def __init__(
        self, nodes: list[NodeProto], arrays: dict[str, Array], state: State, by_pytorch: bool
    ) -> None:
        self.guesses: dict[str, str] = {}
        self._nodes, self._arrays, self._state, self._by_pytorch = nodes, arrays, state, by_pytorch
        self._taken = {*arrays, *(name for node in nodes for name in node.output)}
        self._scopes = {node.name.rpartition("/")[0] for node in nodes}
        self._floats = {name for name, array in arrays.items() if array.dtype.kind == "f"}

    def split_all(self) -> None:
        nodes = self._nodes
        aliases = {
            node.output[0]: node.input[0]
            for node in nodes
            if node.op_type == "Identity" and node.input and node.input[0] in self._floats
        }
        reads: dict[str, list[Read]] = {}
        for node in nodes:
            for position, name in enumerate(node.input):
                stored = aliases.get(name, name)
                if stored in self._floats and aliases.keys().isdisjoint(node.output):
                    reads.setdefault(stored, []).append(Read(node, position, name))
        for tensor, all_reads in reads.items():
            if len(all_reads) > 1 and not self._is_plain_number(tensor):
                self._split(tensor, all_reads)
        replaced = (aliases.keys() & self._arrays.keys()) - self._floats
        nodes[:] = [node for node in nodes if node.output[0] not in replaced]

    def _is_plain_number(self, tensor: str) -> bool:
        is_nameless = self._arrays[tensor].size == 1 and bool(MADE_UP_NAME.search(tensor))
        return is_nameless and not self._state.keys_of(tensor)

    def _split(self, tensor: str, reads: list[Read]) -> None:
        owners: dict[Hashable, list[Read]] = {}
        is_fresh = is_uniform(self._arrays[tensor])
        for read in sorted(reads, key=lambda read: (read.tensor != tensor, read.is_statistic)):
            owners.setdefault(self._owner(tensor, read, is_fresh), []).append(read)
        first, *others = owners.values()
        for group in others:
            read = group[0]
            is_own = read.tensor != tensor and all(each.tensor != read.tensor for each in first)
            name = read.tensor if is_own else self._new_name(self._key(read) or tensor)
            name = self._new_name(name) if name in self._arrays else name
            self._arrays[name] = self._arrays[tensor]
            self._state.copied(tensor, name)
            for each in group:
                each.node.input[each.position] = name
            if not (self._by_pytorch or read.is_statistic or read.scope or first[0].is_statistic):
                self.guesses[name] = tensor

    def _owner(self, tensor: str, read: Read, is_fresh: bool) -> Hashable:
        """What is equal for two reads of one weight."""
        role = read.position if read.is_statistic else None
        given, sources = self._state.keys_read_by(read.node), self._state.keys_of(tensor)
        if given and sources:
            is_same = not set(given).isdisjoint(sources) and not read.is_statistic
            return None if is_same else (role, *given)
        if self._by_pytorch:
            if read.tensor != tensor and not MADE_UP_NAME.search(read.tensor):
                return read.tensor
            return role, MADE_UP_NAME.search(tensor) and self._module(read)
        if not is_fresh or not self._arrays[tensor].ndim:
            return role
        # Fresh tensors belong together only where their readers are one layer, called twice.
        companions = [
            name
            for name in read.node.input
            if name in self._floats and not is_uniform(self._arrays[name])
        ]
        return role, self._module(read) or tuple(companions) or read.node.output[0]

    def _module(self, read: Read) -> str:
        """The scope of a node. A second call of `fc` has the scope `fc_1`."""
        first_call = re.sub(r"_\d+(?=/|$)", "", read.scope)
        return first_call if first_call in self._scopes else read.scope

    def _key(self, read: Read) -> str | None:
        """The `state_dict` key of what a node reads, if the file has it."""
        is_norm = read.node.op_type.endswith("Normalization")
        is_bias = read.node.op_type == "Add" or read.position == 2
        word = NORM_KEYS.get(read.position, "") if is_norm else "bias" if is_bias else "weight"
        keys = self._state.keys_read_by(read.node)
        is_as_stored = read.tensor in self._state.keys_of(read.tensor)
        return next((key for key in keys if key.endswith(word) and is_as_stored), None)

    def _new_name(self, wanted: str) -> str:
        name, number = wanted, len(self._taken)
        while name in self._taken:
            name, number = f"{wanted}_{number}", number + 1
        self._taken.add(name)
        return name

    def tie_transposes(self) -> None:
        """A nameless matrix that is a table's transpose becomes a Transpose of that table."""
        looked_up = (
            node.input[0] for node in self._nodes if node.op_type == "Gather" and node.input
        )
        tables = {
            (array.shape[::-1], array[:1].tobytes()): name
            for name in looked_up
            if name in self._floats and (array := self._arrays[name]).ndim == 2
        }
        for name, array in list(self._arrays.items()) if tables else ():
            if array.ndim != 2 or not MADE_UP_NAME.search(name):
                continue
            table = tables.get((array.shape, array[:, :1].tobytes()), name)
            if table != name and np.array_equal(array.T, self._arrays[table]):
                del self._arrays[name]
                self._nodes.insert(0, helper.make_node("Transpose", [table], [name], perm=(1, 0)))

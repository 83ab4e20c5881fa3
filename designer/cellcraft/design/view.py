"""Reading a design. Everything here is derived on demand, once for each revision."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from cellcraft.catalogue import NODE_TYPES, NodeType, suggestion
from cellcraft.design.analysis.cells import Assembly
from cellcraft.design.analysis.inference import Inference
from cellcraft.design.analysis.listing import Listing, printed_tree
from cellcraft.design.analysis.operator_nodes import sources_of
from cellcraft.design.analysis.wires import Wire, block_wires, innermost_wires
from cellcraft.design.document import json_format
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.node_types import STRUCTURAL, block_type
from cellcraft.design.document.structure import ROOT, Document, Fixed, Link, Note
from cellcraft.design.history import History, State
from cellcraft.design.operators import registry
from cellcraft.design.operators.held import Elements, slot_name
from cellcraft.design.weights.meaning import Meaning, TrainedLoss
from cellcraft.design.weights.resizing import WeightChanges
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import MAX_NODES, Array, TensorDesc, Weight


class Revision:
    """One structure with its weights. Moving a node or writing a note keeps the same Revision."""

    def __init__(self, state: State) -> None:
        self.document, self.pool = state.document, state.pool
        self._registrations = len(registry.registered)

    def describes(self, state: State) -> bool:
        """Edits that change the network give it another pool."""
        return self.pool is state.pool and self._registrations == len(registry.registered)

    @cached_property
    def inference(self) -> Inference:
        return Inference(self.document)

    @cached_property
    def by_address(self) -> dict[str, NodeInfo]:
        return {info.address: info for info in self.inference.nodes}

    @cached_property
    def wires(self) -> list[Wire]:
        return list(block_wires([self.inference.root, *self.inference.nodes]))

    @cached_property
    def weights(self) -> dict[str, dict[str, Parameter]]:
        return self.pool.claim(self.document, self.inference.nodes)

    def weights_by_layer(self) -> dict[str, set[Weight]]:
        by_id = self.inference.by_id
        return {
            by_id[id].address: {p.value for p in own.values()} for id, own in self.weights.items()
        }

    def claim_weights(self) -> None:
        """Settle which Parameters the nodes have, before the pool is copied or an edit made."""
        _ = self.weights

    @cached_property
    def assembly(self) -> Assembly:
        assembly = Assembly(self.document, self.inference, self.weights)
        self.pool.shared.share_with(assembly.cell)
        return assembly

    @cached_property
    def tree(self) -> Listing:
        return printed_tree(self.assembly, self.inference.root)


class DesignView:
    def __init__(self, state: State) -> None:
        self.lock = threading.RLock()
        """Held during every edit. Hold it to read several things of one revision."""
        self.revision = 0
        """Grows with every edit, undo and redo."""
        self._history = History(state)
        self._derived = Revision(state)

    @property
    def document(self) -> Document:
        return self._history.present.document

    @property
    def state(self) -> State:
        """The present document and weights. Another design starts from `detached_state`."""
        return self._history.present

    @property
    def derived(self) -> Revision:
        """What follows from the present state, worked out when it is first asked for."""
        with self.lock:
            if not self._derived.describes(self._history.present):
                self._derived = Revision(self._history.present)
            return self._derived

    @property
    def name(self) -> str:
        """The name of the network's class."""
        return self.document.root.name

    @property
    def root(self) -> NodeInfo:
        """The network as a whole, whose children are the top-level nodes."""
        with self.lock:
            return self.derived.inference.root

    @property
    def nodes(self) -> list[NodeInfo]:
        """Every node, with blocks expanded, in the order of the printed tree."""
        with self.lock:
            return list(self.derived.inference.nodes)

    def detached_state(self) -> State:
        """The present state, for another design to go on from."""
        with self.lock:
            self.derived.claim_weights()
            pool = self.derived.pool.copy()
            pool.in_use = frozenset()
            return State(self.document, pool)

    def node(self, reference: str) -> NodeInfo:
        """The node with this address, such as "features.0" or "relu#2", or with this id."""
        if not isinstance(reference, str):
            raise InvalidTypeError(
                f'A node is named by its address, such as "features.0", not by {reference!r:.80}.'
            )
        with self.lock:
            known = self.derived.by_address
            found = self.derived.inference.by_id.get(reference) or known.get(reference)
        if found is None:
            raise InvalidValueError(
                f"The design has no node {reference!r:.80}.{suggestion(reference, known)}"
            )
        return found

    @property
    def wires(self) -> list[Wire]:
        """The wires within each block instance, which end at containers and at other instances."""
        with self.lock:
            return list(self.derived.wires)

    @property
    def innermost_wires(self) -> list[Wire]:
        """The wires from the layer that makes a tensor to the one that uses it, across boxes."""
        return list(innermost_wires(self.nodes))

    @property
    def inputs(self) -> dict[str, TensorDesc]:
        """The network's inputs whose shapes are known."""
        starts = [info for info in self.root.children if info.kind == "input"]
        return {info.node.name: desc for info in starts if (desc := info.outputs[0])}

    @property
    def outputs(self) -> dict[str, TensorDesc | None]:
        ends = [info for info in self.root.children if info.kind == "output"]
        return {info.node.name: info.outputs[0] for info in ends}

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Every Parameter once, under its name in the printed tree."""
        named: dict[int, tuple[str, Parameter]] = {}
        with self.lock:
            weights = self.derived.weights
            for info in self.derived.inference.nodes:
                for slot, parameter in weights.get(info.id, {}).items():
                    named.setdefault(id(parameter), (info.parameter_name(slot), parameter))
        return dict(named.values())

    @property
    def meaning(self) -> Meaning:
        """What the weights were trained for. As with training, setting it is no step of undo."""
        return self.state.pool.meaning

    @meaning.setter
    def meaning(self, meaning: Meaning) -> None:
        with self.lock:
            self.derived.claim_weights()
            self.state.pool.meaning = meaning

    @property
    def encoding(self) -> Encoding:
        """How raw samples become its inputs, and what its outputs stand for, as in training."""
        return self.meaning.encoding

    @property
    def loss(self) -> TrainedLoss | None:
        """The loss that it was last trained with."""
        return self.meaning.loss

    @property
    def weight_changes(self) -> WeightChanges:
        """Which layers kept their weights over the latest edits, and which did not."""
        with self.lock:
            self.derived.claim_weights()
            return self.derived.pool.changes

    def held_weights(self) -> dict[str, tuple[str, Parameter]]:
        """What a file keeps, as `{"id:slot": (name, Parameter)}`.

        A node whose sizes are unknown for the moment keeps the weights that it had last.
        """
        with self.lock:
            current = self.derived
            return {
                f"{info.id}:{slot}": (info.parameter_name(slot), parameter)
                for info in current.inference.nodes
                for slot, parameter in (
                    current.weights.get(info.id)
                    or (current.pool.latest(info.id) if info.resolved is None else {})
                ).items()
            }

    def held_arrays(self) -> dict[str, Array]:
        """The values of `held_weights` as they are now. Nobody may change these arrays."""
        weights = {key: parameter.value for key, (_, parameter) in self.held_weights().items()}
        arrays = {weight: weight.array for weight in dict.fromkeys(weights.values())}
        return {key: arrays[weight] for key, weight in weights.items()}

    def operands(self, info: NodeInfo) -> list[Link | tuple[str, Array] | None]:
        """An operator's inputs in order: a wire, what it holds with its name, or None for a gap."""
        with self.lock:
            weights = self.derived.weights.get(info.id, {})
        by_port = sources_of(info)
        ports = [port.name for port in getattr(info.node_type, "signature", ())]
        if by_port and all(map(str.isdecimal, by_port)):
            ports = list(map(str, range(min(max(map(int, by_port)) + 1, MAX_NODES))))
        found: list[Link | tuple[str, Array] | None] = []
        for port in ports or by_port:
            found += [] if port in by_port else [None]
            for position, source in enumerate(by_port.get(port, ())):
                if not isinstance(source, Fixed):
                    found.append(source)
                elif (slot := slot_name(port, position)) in weights:
                    found.append((info.parameter_name(slot), weights[slot].value.array))
                elif isinstance(source.value, Elements):
                    found.append((source.value.name, source.value.array))
                else:
                    descs = (
                        s.desc for ss in info.inputs.values() for s in ss if isinstance(s, Signal)
                    )
                    dtype = next((desc.dtype for desc in descs if desc), np.float32)
                    found.append(("", np.asarray(source.value, dtype)))
        while found and found[-1] is None:
            found.pop()
        return found

    def tree(self) -> Listing:
        """The printed Cell tree. A layer whose sizes are not known yet shows a question mark."""
        with self.lock:
            return self.derived.tree

    def palette(self) -> list[NodeType]:
        """Everything that `add` accepts, the design's own blocks last.

        Of the operators it has GE's, and those of the namespaces that the design uses already.
        """
        blocks = self.document.blocks
        own = {block.name: block for id, block in list(blocks.items())[::-1] if id != ROOT}
        types = [block_type(blocks, block) for block in reversed(own.values())]
        used = {
            "ge",
            "custom",
            *(n.type.partition(".")[0] for b in blocks.values() for n in b.nodes.values()),
        }
        for namespace in used:
            registry.load_namespace(namespace)
        listed = sorted(registry.OPERATOR_TYPES.items())
        offered = [each for name, each in listed if name.partition(".")[0] in used]
        return [*NODE_TYPES.values(), *STRUCTURAL.values(), *offered, *types]

    @property
    def positions(self) -> Mapping[str, tuple[float, float]]:
        """Where people put nodes on the canvas, by node id."""
        return MappingProxyType(self.document.positions)

    @property
    def notes(self) -> Mapping[str, Note]:
        return MappingProxyType(self.document.notes)

    @property
    def settings(self) -> Mapping[str, Any]:
        """Plain values that are saved with the design, such as how to train it."""
        return MappingProxyType(self.document.settings)

    @property
    def can_undo(self) -> bool:
        return bool(self._history.past)

    @property
    def can_redo(self) -> bool:
        return bool(self._history.future)

    def to_json(self) -> str:
        """The structure, without weights."""
        return json_format.to_text(self.document)

"""One revision of a design as the checks read it, and the ways to walk up its wires."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cellcraft.design.analysis.inference import Inference
from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import Document
from cellcraft_kernel.graph import TensorDesc

MOST_STEPS_UP = 64


class Network:
    def __init__(self, document: Document, inference: Inference | None = None) -> None:
        self.document, self.inference = document, inference or Inference(document)
        self._loose_ends: dict[str, list[NodeInfo]] = {}

    def around(self, info: NodeInfo) -> NodeInfo | None:
        """The block instance that holds a node, or None at the top level."""
        return self.inference.by_id.get(info.id.rpartition("/")[0])

    def loose_ends(self, instance: NodeInfo | None) -> list[NodeInfo]:
        """The nodes of a block instance whose output nothing reads."""
        instance = instance or self.inference.root
        if instance.id not in self._loose_ends:
            self._loose_ends[instance.id] = [
                info
                for info in instance.members.values()
                if info.node_type.outputs
                and not info.block.consumers(info.node.id)
                and not info.block.in_sequence(info.node.parent)
                and (info.node.inputs or info.kind == "input")
            ]
        return self._loose_ends[instance.id]

    @cached_property
    def has_gap(self) -> bool:
        """Whether a wire that the outputs need is missing."""
        return any(f.cause == "unconnected" and f.node.live for f in self.inference.faults.values())

    @cached_property
    def outputs(self) -> list[NodeInfo]:
        return [info for info in self.inference.root.children if info.kind == "output"]

    @cached_property
    def batch(self) -> str | None:
        """The name of the first input's first size, unless that is a number."""
        starts = (info for info in self.inference.root.children if info.kind == "input")
        desc = next((info.outputs[0] for info in starts), None)
        return getattr(desc.shape[0], "name", None) if desc and desc.shape else None

    @cached_property
    def instances(self) -> dict[str, list[NodeInfo]]:
        """The instances of each block, by the block's id."""
        found = defaultdict(list)
        for info in (self.inference.root, *self.inference.nodes):
            if info.node.block:
                found[info.node.block].append(info)
        return found


class Feed(NamedTuple):
    """A tensor of a known shape, and where it enters a node."""

    port: str
    position: int
    signal: Signal
    desc: TensorDesc

    @property
    def source(self) -> NodeInfo:
        return self.signal.source


def feeds(info: NodeInfo) -> list[Feed]:
    return [
        Feed(port, position, signal, signal.desc)
        for port, signals in info.inputs.items()
        for position, signal in enumerate(signals)
        if isinstance(signal, Signal) and signal.desc
    ]


def upstream(signal: Signal | None) -> Iterator[Signal]:
    """A tensor and those that it was made from, by each node's first port, the nearest first."""
    for _ in range(MOST_STEPS_UP):
        if signal is None or signal.desc is None:
            return
        yield signal
        signal = first_signal(signal.source)

"""The wires between a design's nodes, for drawing."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import Link
from cellcraft_kernel.graph import TensorDesc


class Wire(NamedTuple):
    source: NodeInfo
    output: int
    target: NodeInfo
    port: str
    position: int
    """Its place among the wires that enter the same port."""
    desc: TensorDesc | None


def _desc(source: NodeInfo, output: int) -> TensorDesc | None:
    signal = source.signals[output] if output < len(source.signals) else None
    return signal.desc if signal else None


def block_wires(instances: Iterable[NodeInfo]) -> Iterator[Wire]:
    """The wires as each block instance has them: they end at containers and at other instances."""
    for instance in instances:
        for target in instance.members.values():
            for port, sources in target.node.inputs.items():
                for position, link in enumerate(sources):
                    if isinstance(link, Link):
                        source = instance.members[link.node]
                        desc = _desc(source, link.output)
                        yield Wire(source, link.output, target, port, position, desc)
            for source, after in pairwise(target.children if target.kind == "sequential" else ()):
                if after.ports:
                    yield Wire(source, 0, after, after.ports[0].name, 0, _desc(source, 0))


def is_innermost(info: NodeInfo) -> bool:
    """Whether tensors start or end here, and do not just pass through."""
    if info.kind in ("input", "output"):
        return info.parent is None
    return info.kind not in ("block", "sequential", "list")


def innermost_wires(nodes: Iterable[NodeInfo]) -> Iterator[Wire]:
    """The wires from the node that makes a tensor to the node that uses it, across all boxes."""
    for target in filter(is_innermost, nodes):
        for port, signals in target.inputs.items():
            for position, signal in enumerate(signals):
                if isinstance(signal, Signal) and is_innermost(signal.source):
                    yield Wire(signal.source, signal.output, target, port, position, signal.desc)

"""A node of a graph as GE's editing calls see it, with numbered inputs and outputs."""

from __future__ import annotations

from dataclasses import MISSING, dataclass
from typing import Any, NamedTuple

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import CONTROL, Fixed, Link, Source
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.held import slot_name
from cellcraft.ge.descriptors import FORMAT_ND, TensorDesc
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError

GE_NAMES = {"Input": "Data", "Output": "NetOutput"}


class Inlet(NamedTuple):
    port: str
    position: int
    source: Source | None


def inlets(info: NodeInfo) -> list[Inlet]:
    """The inputs in the order of their numbers. A port that takes many has one for each wire."""
    return [
        Inlet(port.name, position, source)
        for port in info.ports
        if port.name != CONTROL
        for position, source in enumerate(info.node.inputs.get(port.name) or (None,))
    ]


def find_inlet(info: NodeInfo, index: int | str) -> Inlet:
    for number, inlet in enumerate(inlets(info)):
        if index in (number, inlet.port, f"{inlet.port}{inlet.position}"):
            return inlet
    raise InvalidIndexError(f"{info} has no input {index!r:.80}.")


def beside(info: NodeInfo, node_id: str) -> str:
    """The id of another node in the same block instance."""
    return "".join(info.id.rpartition("/")[:2]) + node_id


@dataclass(frozen=True, repr=False)
class GNode:
    """A node of a Graph, by which it can be read and changed.

    It stays valid through edits and undo, for as long as its node is in the graph.

    A weight or a constant that is drawn inside an operator is a Const here too. An edit that
    involves it makes it a node of its own.
    """

    graph: DesignEditor
    id: str
    held: tuple[str, int, str] | None = None
    """For a Const inside the node `id`: its port, its position there, and its name."""

    @property
    def info(self) -> NodeInfo:
        """What the design knows of the node, or of the node that holds it."""
        return self.graph.node(self.id)

    @property
    def name(self) -> str:
        info = self.info
        if self.held:
            return self.held[2]
        return (
            info.node.name if info.kind in ("input", "output") and not info.parent else info.address
        )

    @property
    def type(self) -> str:
        name = "Const" if self.held else self.info.type
        return GE_NAMES.get(name, name.partition(".")[2] or name)

    def get_name(self) -> str:
        return self.name

    def get_type(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"<GNode {self.name} ({self.type})>"

    def get_inputs_size(self) -> int:
        return 0 if self.held else len(inlets(self.info))

    def get_outputs_size(self) -> int:
        return 1 if self.held else len(self.info.outputs) * (self.info.kind != "output")

    def get_in_data_node(self, index: int | str) -> tuple[GNode, int] | None:
        """The node and the output that feed an input, or None if nothing does."""
        info = self.info
        port, position, source = find_inlet(info, -1 if self.held else index)
        if isinstance(source, Fixed):
            return held_const(self.graph, info, port, position), 0
        return source and (GNode(self.graph, beside(info, source.node)), source.output)

    def get_out_data_nodes(self, index: int = 0) -> list[tuple[GNode, int]]:
        """Each node that reads an output, with the number of the input at which it does."""
        info = self.info
        readers = [info.node] if self.held else info.block.consumers(info.node.id)
        nodes = [GNode(self.graph, beside(info, reader.id)) for reader in readers]
        return [
            (node, number)
            for node in nodes
            for number in range(node.get_inputs_size())
            if node.get_in_data_node(number) == (self, index)
        ]

    def get_in_control_nodes(self) -> list[GNode]:
        info = self.info
        links = () if self.held else info.node.inputs.get(CONTROL, ())
        return [
            GNode(self.graph, beside(info, link.node)) for link in links if isinstance(link, Link)
        ]

    def get_out_control_nodes(self) -> list[GNode]:
        info = self.info
        readers = [
            GNode(self.graph, beside(info, n.id)) for n in info.block.consumers(info.node.id)
        ]
        return [reader for reader in readers if self in reader.get_in_control_nodes()]

    def get_input_desc(self, index: int | str = 0) -> TensorDesc | None:
        fed = self.get_in_data_node(index)
        return fed and fed[0].get_output_desc(fed[1])

    def get_output_desc(self, index: int = 0) -> TensorDesc | None:
        """An output's shape and dtype as inferred, or None where a problem hides them."""
        info, format = self.info, FORMAT_ND
        if type(index) is not int or not 0 <= index < self.get_outputs_size():
            raise InvalidIndexError(f"{self.name} has no output {index!r:.80}.")
        if self.held:
            values = self.get_attr("value")
            return TensorDesc(values.shape, format, values.dtype)
        if (desc := info.outputs[index]) and desc.rank == 4:
            stated = (info.resolved or {}).get("data_format")
            format = stated if stated in ("NCHW", "NHWC") else format
        return TensorDesc(desc.shape, format, desc.dtype) if desc else None

    def get_attr(self, name: str) -> Any:
        info = self.info
        if name == "value" and self.type == "Const":
            port, position = self.held[:2] if self.held else (None, 0)
            wires = [(each.port, each.position) for each in inlets(info)]
            operands = self.graph.operands(info)
            number = (
                wires.index((port, position)) if port and not port.isdecimal() else int(port or 0)
            )
            if isinstance(operand := operands[number] if operands else None, tuple):
                return operand[1].copy()  # type: ignore[union-attr]
        declared = info.node_type.attributes.get(name)
        value = (info.resolved or {}).get(name, declared.default if declared else MISSING)
        if self.held or (value := info.attributes.get(name, value)) is MISSING:
            raise InvalidValueError(f"{self.name} has no value for {name!r:.80}.")
        return value

    def set_attr(self, name: str, value: Any) -> GNode:
        """Set an attribute.

        Returns the node, which is a new one if it was a Const inside another.
        """
        with self.graph.editing():
            id = self.graph.release(self.id, *self.held[:2]) if self.held else self.id
            if name == "value" and GNode(self.graph, id).type == "Const":
                self.graph.assign(id, value)
            else:
                self.graph.set(id, **{name: value})
        return GNode(self.graph, id)


def held_const(graph: DesignEditor, info: NodeInfo, port: str, position: int) -> GNode:
    source, slot = info.node.inputs[port][position], slot_name(port, position)
    own = getattr(source.value, "name", "") if isinstance(source, Fixed) else ""
    name = info.parameter_name(slot) if slot in info.slots else own or f"{info.address}/{slot}"
    return GNode(graph, info.id, (port, position, name))

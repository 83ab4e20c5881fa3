"""A design with its blocks expanded: one NodeInfo for every instance of every node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from cellcraft.catalogue import NodeType, Port
from cellcraft.design.document.node_types import block_type, type_of, written_out
from cellcraft.design.document.structure import (
    BLOCK,
    CONSTANT,
    INPUT,
    LIST,
    OUTPUT,
    PARAMETER,
    REUSE,
    ROOT,
    SCOPE,
    SEQUENTIAL,
    Argument,
    Block,
    Fixed,
    Link,
    Node,
)
from cellcraft.design.operators.constants import CONST
from cellcraft.design.operators.held import Elements, Stored
from cellcraft.design.operators.registry import is_operator
from cellcraft_kernel.graph import TensorDesc, format_shape

if TYPE_CHECKING:
    from cellcraft.design.probe import Probe, Slot

MAX_CAPTION = 40

_KINDS = {
    INPUT: "input",
    OUTPUT: "output",
    PARAMETER: "parameter",
    CONSTANT: "constant",
    SEQUENTIAL: "sequential",
    LIST: "list",
    SCOPE: "list",
    BLOCK: "block",
    REUSE: "reuse",
}


class Signal(NamedTuple):
    """A tensor, and the innermost node that makes it."""

    source: NodeInfo
    output: int
    desc: TensorDesc | None = None
    reach: tuple[int, int] | None = None
    """How many input pixels across one element sees, and how far apart neighbours look."""
    known: Elements | None = None
    """Its values, if it is small and they follow from constants and shapes."""


class SizeSource(NamedTuple):
    """Where a running block finds a symbol's value: `link.shape[axis] // divisor`."""

    link: Link
    axis: int
    divisor: int


@dataclass(eq=False, repr=False, slots=True)
class NodeInfo:
    """One node as it is drawn. It describes one revision of a design, and is not to be changed."""

    id: str
    """Stays the same when the node is renamed, rewired, or moved between containers."""
    path: tuple[str, ...]
    address: str
    node: Node
    block: Block
    """The definition that `node` belongs to."""
    node_type: NodeType
    attributes: dict[str, Any]
    """The attributes that are set, with the enclosing blocks' arguments filled in."""
    parent: NodeInfo | None
    children: list[NodeInfo] = field(default_factory=list)
    members: dict[str, NodeInfo] = field(default_factory=dict)
    """For a block instance, every node of its definition, by the node's id."""
    reuses: NodeInfo | None = None
    """For a further call such as `relu#2`, the member that it calls."""

    # The rest is filled in by inference.
    resolved: dict[str, Any] | None = None
    """Every attribute, defaults and inferred sizes included, or None while one is unknown."""
    inputs: Mapping[str, tuple[Signal | Fixed | None, ...]] = field(default_factory=dict)
    signals: tuple[Signal | None, ...] = ()
    slots: Mapping[str, Slot] = field(default_factory=dict)
    probe: Probe | None = None
    sizes: Mapping[str, SizeSource] = field(default_factory=dict)
    multiply_adds: int = 0
    """For one sample, with the nodes inside it."""
    live: bool = False
    """Whether an output of the network depends on it."""
    frozen: bool = False
    shares: NodeInfo | None = None
    """The node whose weights it uses."""

    @property
    def name(self) -> str:
        """Its own part of its address."""
        outer = self.parent.node.name if self.parent and self.parent.is_scope else ""
        name = self.node.name.removeprefix(outer) or self.node.name
        if self.is_scope:
            return name.strip("/") or name
        return name or self.address.rpartition(".")[2] or self.type

    @property
    def is_scope(self) -> bool:
        return self.node.type == SCOPE

    @property
    def is_operator(self) -> bool:
        return is_operator(self.node.type)

    def unscoped_children(self) -> list[NodeInfo]:
        """Its children, with the contents of each scope in the scope's place."""
        return [
            inner
            for child in self.children
            for inner in (child.unscoped_children() if child.is_scope else (child,))
        ]

    @property
    def type(self) -> str:
        return self.node_type.name

    @property
    def kind(self) -> str:
        """One of layer, function, input, output, parameter, constant, sequential, list, block and
        reuse. An operator is a function, and a scope is a list."""
        return _KINDS.get(self.node.type) or ("layer" if self.node_type.is_layer else "function")

    @property
    def family(self) -> str:
        return self.node_type.family

    @property
    def caption(self) -> str:
        """Its main attributes in a few characters, such as `6, 5×5, stride 2`."""
        if self.is_operator:
            return self._const_caption() if self.type == CONST else self._operator_caption()
        parts = []
        for name, attribute in self.node_type.attributes.items():
            value = self.attributes.get(name, attribute.default)
            if not attribute.common or attribute.is_inferred or value is MISSING:
                continue
            if self.node.block:
                # An argument may have any name and any value, so it is shown with its name.
                parts += [f"{name} {value}"] * (value != attribute.default)
            elif name == "kernel_size":
                square = (value, value) if "2d" in self.type else (value,)
                parts.append(format_shape(value if isinstance(value, tuple) else square))
            elif self.type == "GetItem":
                parts.append(_index_text(value))
            elif name == "shape":
                parts += [] if self.kind == "input" or value is None else [f"{value}"]
            elif attribute.default is MISSING or (
                isinstance(value, str) and value != attribute.default
            ):
                parts.append(f"{value}")
            elif value != attribute.default:
                parts.append(name if value is True else f"{name} {value}")
        for port, sources in self.node.inputs.items():
            for value in (source.value for source in sources if isinstance(source, Fixed)):
                parts.append(f"{port} {value}" if isinstance(value, bool) else f"{value}")
        return ", ".join(parts)

    def _const_caption(self) -> str:
        signal, slot = next(iter(self.signals), None), next(iter(self.slots.values()), None)
        if slot is None:
            return f"{signal.known or ''}" if signal else ""
        dtype = [slot.desc.dtype.name] * (slot.desc.dtype != "float32")
        value = self.node.attributes.get("value")
        return ", ".join(
            [f"{value}"] * isinstance(value, int | float) + dtype + ["trainable"] * slot.trainable
        )

    def _operator_caption(self) -> str:
        borrows = self.type.startswith("onnx.") and self.probe and "Custom" in self.probe.operators
        parts = ["slow"] * bool(getattr(self.node_type, "slow", False) or borrows)
        for name, attribute in self.node_type.attributes.items():
            value = self.node.attributes.get(name, attribute.default)
            if (
                attribute.common
                and value != attribute.default
                and value not in ((1,) * 4, (0,) * 4)
            ):
                text = ",".join(map(str, value)) if isinstance(value, tuple) else value
                parts.append(name if value is True else f"{name} {text}")
        sources = [source for sources in self.node.inputs.values() for source in sources]
        held = [source.value for source in sources if isinstance(source, Fixed)]
        text = ", ".join([*parts, *(f"{each}" for each in held if not isinstance(each, Stored))])
        return text if len(text) <= MAX_CAPTION else f"{text[: MAX_CAPTION - 1]}…"

    @property
    def is_cell(self) -> bool:
        return self.node_type.is_layer and self.node.type != REUSE

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.node_type.ports

    @property
    def outputs(self) -> tuple[TensorDesc | None, ...]:
        """A description of each output, or None where a problem upstream hides it."""
        return tuple(signal.desc if signal else None for signal in self.signals)

    @property
    def parameters(self) -> dict[str, TensorDesc]:
        """Its own parameters, under the names that the printed tree gives them."""
        return {self.parameter_name(name): slot.desc for name, slot in self.slots.items()}

    def parameter_name(self, slot: str) -> str:
        if slot in self.slots and (own := self.slots[slot].name):
            return ".".join((*self.path[:-1], own))
        return ".".join(filter(None, (*self.path, slot)))

    @property
    def receptive_field(self) -> int | None:
        """How many pixels of the input, across, one element of the output depends on."""
        first = self.signals[0] if self.signals else None
        return first.reach[0] if first and first.reach else None

    def lineage(self) -> list[NodeInfo]:
        """This node and the containers around it, innermost first."""
        found = [self]
        while parent := found[-1].parent:
            found.append(parent)
        return found

    def walk(self) -> list[NodeInfo]:
        """This node and all inside it, parents first."""
        found, pending = [], [self]
        while pending:
            found.append(pending.pop())
            pending += found[-1].children[::-1]
        return found

    def __str__(self) -> str:
        return f"{self.address} ({self.type})" if self.address else self.type

    def __repr__(self) -> str:
        return f"<{self}>"


def _index_text(index: Any) -> str:
    """An index as it is written between brackets, such as `[:, -1]`."""

    def text(part: Any) -> str:
        if not isinstance(part, slice):
            return "..." if part is Ellipsis else f"{part}"
        ends = ("" if end is None else f"{end}" for end in (part.start, part.stop, part.step))
        return ":".join(ends).removesuffix(":")

    return f"[{', '.join(map(text, index if isinstance(index, tuple) else (index,)))}]"


def expand(blocks: Mapping[str, Block]) -> NodeInfo:
    """The instance of the root block. Its children have no parent, since it is never drawn."""
    block_types = {id: block_type(blocks, block) for id, block in blocks.items()}
    reuses: list[tuple[NodeInfo, NodeInfo]] = []

    def fill(instance: NodeInfo, holder: NodeInfo, container: str | None) -> None:
        block = blocks[instance.node.block]
        arguments = block.arguments | instance.attributes
        for index, node in enumerate(block.children(container)):
            name = node.name or (str(index) if container else "")
            outer = holder.path[:-1] if holder.is_scope else holder.path
            path = (*outer, name) if name else outer
            info = NodeInfo(
                f"{instance.id}/{node.id}" if instance.id else node.id,
                path,
                ".".join(path),
                node,
                block,
                block_types[node.block] if node.block else type_of(blocks, block, node),
                {
                    key: arguments[value.name] if isinstance(value, Argument) else value
                    for key, value in node.attributes.items()
                },
                holder if holder.id else None,
            )
            if is_operator(node.type):
                held = {port: content.literal for port, content in written_out(node).items()}
                info.attributes = held | info.attributes
            elif node.type in (INPUT, OUTPUT) and block.named(name) is not node:
                info.address += f"#{info.kind}"
            holder.children.append(info)
            instance.members[node.id] = info
            if node.type == BLOCK:
                fill(info, info, None)
            elif node.type in (SEQUENTIAL, LIST, SCOPE):
                fill(instance, info, node.id)
            elif node.type == REUSE:
                reuses.append((instance, info))

    node = Node("", BLOCK, block=ROOT)
    root = NodeInfo("", (), "", node, blocks[ROOT], block_types[ROOT], {}, None)
    fill(root, root, None)
    calls: Counter[str] = Counter()
    for owner, info in reuses:
        for id in info.node.reuses:
            owner = owner.members[id]
        address = ".".join(filter(None, (owner.address, info.attributes.get("parameter"))))
        calls[address] += 1
        info.reuses, info.path, info.address = owner, owner.path, f"{address}#{calls[address] + 1}"
    return root

"""The type of any node: one from the catalogue, one that gives a design its structure, a block."""

from collections.abc import Mapping
from dataclasses import MISSING, replace
from typing import Any

import cellcraft.design.operators.constants
import cellcraft.nn  # noqa: F401  (fills the catalogue)
from cellcraft import catalogue
from cellcraft.catalogue import NODE_TYPES, Attribute, NodeType, Port
from cellcraft.catalogue.kinds import (
    Either,
    Flag,
    Integer,
    Kind,
    TupleOf,
    optional,
    require,
)
from cellcraft.design.document.structure import (
    BLOCK,
    CONSTANT,
    CONTROL,
    INPUT,
    LIST,
    OUTPUT,
    PARAMETER,
    REUSE,
    SCOPE,
    SEQUENTIAL,
    Argument,
    Block,
    Fixed,
    Node,
    follow,
)
from cellcraft.design.operators.held import Elements
from cellcraft.design.operators.registry import AnyLiteral, Numbers, find_operator, is_operator
from cellcraft.ops.dtypes import DType
from cellcraft.ops.initializers import Initial


class _SizeName(Kind):
    @property
    def expectation(self) -> str:
        return 'a name such as "N"'

    def parse(self, value: Any) -> str:
        require(isinstance(value, str), TypeError)
        require(value.isidentifier())
        return str(value)


def _structural(
    name: str, family: str, help: str, ports: tuple[str, ...], **attributes: Attribute
) -> NodeType:
    return NodeType(
        name=name,
        family=family,
        help=help,
        python_name=name,
        target=type(None),
        is_layer=name in (SEQUENTIAL, LIST),
        ports=tuple(map(Port, ports)),
        attributes={key: replace(value, name=key) for key, value in attributes.items()},
        outputs=() if name == OUTPUT else ("y",),
    )


CONTROL_PORT = Port(CONTROL, optional=True, many=True)
_dtype = Attribute(DType(), "The type of the elements.", "float32")
STRUCTURAL = {
    node_type.name: node_type
    for node_type in (
        _structural(SEQUENTIAL, "Containers", "Runs the Cells inside it, in order.", ("x",)),
        _structural(LIST, "Containers", "Holds numbered Cells, wired as you like.", ("x",)),
        _structural(
            INPUT,
            "Inputs and outputs",
            "A tensor that the network, or a block, is given.",
            (),
            shape=Attribute(
                optional(TupleOf(Either(Integer(1), _SizeName()))),
                'Its sizes. A name such as "N" is a size chosen at run time.',
                default=None,
                palette=("N", 1, 28, 28),
                common=True,
            ),
            dtype=_dtype,
        ),
        _structural(OUTPUT, "Inputs and outputs", "A tensor that is returned.", ("x",)),
        _structural(
            PARAMETER,
            "Inputs and outputs",
            "A tensor of weights that training changes.",
            (),
            shape=Attribute(TupleOf(Integer(0)), "Its sizes.", palette=(1,), common=True),
            init=Attribute(
                Initial(),
                "Its starting values.",
                default="normal",
                initializes="",
            ),
            dtype=_dtype,
            requires_grad=Attribute(Flag(), "Whether training changes it.", True),
        ),
        _structural(
            CONSTANT,
            "Inputs and outputs",
            "A tensor that never changes.",
            (),
            value=Attribute(Numbers(), "Its elements.", palette=1.0),
            dtype=_dtype,
        ),
    )
}


_SCOPE = _structural(SCOPE, "Containers", "Nodes that share a name scope.", ("x",))


def named_type(name: str) -> NodeType:
    return STRUCTURAL.get(name) or catalogue.find(name)


def type_of(blocks: Mapping[str, Block], block: Block, node: Node) -> NodeType:
    """A type that this version does not know has the ports that the node uses, and no family."""
    if node.type == REUSE:
        owner = follow(blocks, block, node.reuses)
        if "parameter" in node.attributes or owner is None:
            return replace(STRUCTURAL[PARAMETER], attributes={})
        return type_of(blocks, block, owner)
    if node.type == BLOCK:
        return block_type(blocks, blocks[node.block])
    if is_operator(node.type):
        return _operator_type(node)
    if node.type == SCOPE:
        return _SCOPE
    known = STRUCTURAL.get(node.type) or NODE_TYPES.get(node.type)
    return known or _structural(node.type, "", "An unknown type.", tuple(node.inputs) or ("x",))


def written_out(node: Node) -> dict[str, Elements]:
    """The small constants at an operator's ports, by port."""
    return {
        port: sources[0].value
        for port, sources in node.inputs.items()
        if len(sources) == 1
        and isinstance(sources[0], Fixed)
        and isinstance(sources[0].value, Elements)
    }


def _operator_type(node: Node) -> NodeType:
    """The type as this node has it, where a small constant at a port is edited as an attribute.

    A node that was imported while its type was unknown has numbered ports, and keeps them.
    """
    declared = find_operator(node.type)
    wired = sorted(node.inputs.keys() - {CONTROL}, key=lambda port: (len(port), port))
    node_type: NodeType = declared or _structural(node.type, "", "An unknown operator.", ())
    if declared is None or (wired and all(map(str.isdecimal, wired))):
        node_type = replace(node_type, ports=tuple(Port(port, optional=True) for port in wired))
    single = [port.name for port in node_type.ports if not port.many]
    free = [port for port in declared.static if port not in node.inputs] if declared else []
    extra = {
        port: Attribute(Numbers(), f"The constant at its input {port}.", None, name=port)
        for port in (*written_out(node), *free)
        if port in single and port not in node_type.attributes and port not in node.attributes
    }
    extra |= {
        name: Attribute(AnyLiteral(), "An attribute from the file.", None, name=name)
        for name in node.attributes
        if name not in node_type.attributes
    }
    if extra:
        node_type = replace(node_type, attributes={**extra, **node_type.attributes})
    if CONTROL in node.inputs:
        node_type = replace(node_type, ports=(*node_type.ports, CONTROL_PORT))
    return node_type


def block_type(blocks: Mapping[str, Block], block: Block) -> NodeType:
    return NodeType(
        name=block.name,
        family="My blocks",
        help=f"Your Cell class {block.name}.",
        python_name=block.name,
        target=type(None),
        is_layer=True,
        ports=tuple(Port(node.name) for node in block.of_type(INPUT)),
        attributes=_argument_attributes(blocks, block) if block.arguments else {},
        outputs=tuple(node.name for node in block.of_type(OUTPUT)),
    )


def _argument_attributes(blocks: Mapping[str, Block], block: Block) -> dict[str, Attribute]:
    """An argument takes the kind and the help of the first attribute that uses it."""
    found: dict[str, Attribute] = {}
    for node in block.walk():
        for key, value in node.attributes.items():
            if not isinstance(value, Argument) or value.name in found:
                continue
            if used := type_of(blocks, block, node).attributes.get(key):
                default = block.arguments[value.name]
                found[value.name] = Attribute(
                    used.kind, used.help, default, common=True, name=value.name
                )
    return {name: found[name] for name in block.arguments if name in found}


def is_cell(blocks: Mapping[str, Block], block: Block, node: Node) -> bool:
    """Whether the node is a member that a container can hold."""
    return node.type != REUSE and type_of(blocks, block, node).is_layer


def starting_attributes(node_type: NodeType) -> dict[str, Any]:
    return {
        name: attribute.palette
        for name, attribute in node_type.attributes.items()
        if attribute.palette is not MISSING and not attribute.is_inferred
    }

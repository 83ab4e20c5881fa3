"""The type of any node: one from the catalogue, one that gives a design its structure, a block."""

from collections.abc import Mapping
from dataclasses import MISSING, replace
from typing import Any

import numpy as np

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
from cellcraft.design.document import (
    BLOCK,
    CONSTANT,
    INPUT,
    LIST,
    OUTPUT,
    PARAMETER,
    REUSE,
    SEQUENTIAL,
    Argument,
    Block,
    Node,
    follow,
)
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


class _Numbers(Kind):
    @property
    def expectation(self) -> str:
        return "a number, or nested lists of numbers"

    def parse(self, value: Any) -> Any:
        array = np.asarray(value)
        require(array.dtype.kind in "biuf", TypeError)
        return _nested_tuples(array.tolist())


def _nested_tuples(value: Any) -> Any:
    return tuple(map(_nested_tuples, value)) if isinstance(value, list) else value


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
            shape=Attribute(TupleOf(Integer(1)), "Its sizes.", palette=(1,), common=True),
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
            value=Attribute(_Numbers(), "Its elements.", palette=1.0),
            dtype=_dtype,
        ),
    )
}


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
    known = STRUCTURAL.get(node.type) or NODE_TYPES.get(node.type)
    return known or _structural(node.type, "", "An unknown type.", tuple(node.inputs) or ("x",))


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

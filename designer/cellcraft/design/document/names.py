"""What a node may be called, what it is called by default, and when it needs no name."""

import re
from typing import Any

from cellcraft.design.document.structure import INPUT, OUTPUT, Block, Link, Node
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError

MAX_NAME = 200
MAX_IMPORTED_NAME = 10_000


def only_member(root: Block) -> Node | None:
    """The nameless container or layer that is the whole network, if the network is one."""
    for id in root.child_ids():
        node = root.nodes[id]
        if node.type not in (INPUT, OUTPUT):
            return None if node.name or node.reuses else node
    return None


def is_whole(root: Block, node: Node) -> bool:
    """Whether the network is this node and no more, so that the node can stand for it."""
    inputs, outputs = root.of_type(INPUT), root.of_type(OUTPUT)
    return (
        len(inputs) + len(outputs) + 1 == len(root.child_ids())
        and not any(root.named(end.name, node.id) for end in (*inputs, *outputs))
        and [link.node for link in node.links()] == [given.id for given in inputs]
        and [list(o.links()) for o in outputs] == [[Link(node.id, i)] for i in range(len(outputs))]
    )


def default_name(type_name: str) -> str:
    """A node's name from its type's: `BatchNorm2d` gives `batch_norm2d`, `ReLU` gives `relu`."""
    type_name = type_name.rpartition(".")[2] or "operator"
    short = {"SequentialCell": "layers", "CellList": "blocks", "Input": "x"}
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z]{3})(?=[A-Z])", "_", type_name)
    return short.get(type_name) or re.sub(r"[.#]", "_", words.lower())


def free_name(block: Block, wanted: str, parent: str | None = None) -> str:
    """`wanted`, or else `wanted_2`, `wanted_3`, …"""
    if block.named(wanted, parent) is None:
        return wanted
    stem, step = re.sub(r"_\d+$", "", wanted), 1
    # Doubling, then halving, finds a free number in log time when thousands are taken.
    while block.named(f"{stem}_{step + 1}", parent):
        step *= 2
    low, high = step // 2, step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if block.named(f"{stem}_{middle + 1}", parent) else (low, middle)
    return f"{stem}_{high + 1}"


def check_imported_name(name: Any) -> str:
    """The name of an operator, a scope, an input or an output, which may hold any character."""
    if not isinstance(name, str):
        raise InvalidTypeError(f"A name is text, not {name!r:.80}.")
    if not 0 < len(name) <= MAX_IMPORTED_NAME or re.search(r"[\0\ud800-\udfff]", name):
        raise InvalidValueError(
            f"{name!r:.80} cannot be a name. A name has 1 to {MAX_IMPORTED_NAME:,} characters, "
            "none of them null."
        )
    return name


def check_name(name: Any) -> str:
    if not isinstance(name, str):
        raise InvalidTypeError(f"A name is text, not {name!r:.80}.")
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable() or {*name} & {".", "#"}:
        raise InvalidValueError(
            f"{name!r:.80} cannot be a name. A name has 1 to {MAX_NAME} printable characters, and "
            'no "." or "#", which addresses use.'
        )
    return name

"""A Document as JSON: one line for each node, so that one edit makes a small diff.

Reading refuses a file whose structure is broken. Unknown types and bad attribute values are read,
and become problems that can be mended.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cellcraft.design.document import literals
from cellcraft.design.document.limits import check_count, check_limits
from cellcraft.design.document.names import check_imported_name, check_name, is_whole
from cellcraft.design.document.node_types import type_of
from cellcraft.design.document.structure import (
    BLOCK,
    INPUT,
    LIST,
    OUTPUT,
    PACKINGS,
    REUSE,
    ROOT,
    SCOPE,
    SEQUENTIAL,
    Argument,
    Block,
    Document,
    Fixed,
    Link,
    Node,
    Note,
    Source,
    follow,
)
from cellcraft.design.operators.registry import is_operator
from cellcraft_kernel.errors import FileError, LimitError

if TYPE_CHECKING:
    from cellcraft.design.document import json_schema

FORMAT = "cellcraft-design"
VERSION = 2


def to_text(document: Document, weights_file: str | None = None, version: int = VERSION) -> str:
    def block_text(block: Block) -> str:
        head = {"id": block.id, "name": block.name, "packing": block.packing}
        arguments = {name: literals.encode(value) for name, value in block.arguments.items()}
        nodes = _lines("[]", [_json(_node_data(node)) for node in block.walk()], 4)
        return f'{_json(head | {"arguments": arguments})[:-1]}, "nodes": {nodes}}}'

    def table(entries: Mapping[str, Any]) -> str:
        return _lines("{}", [f"{_json(k)}: {_json(entries[k])}" for k in sorted(entries)], 2)

    sections = {
        "format": _json(FORMAT),
        "version": _json(version),
        "weights": _json(weights_file),
        "blocks": _lines("[]", list(map(block_text, document.blocks.values())), 2),
        "frozen": _lines("[]", list(map(_json, sorted(document.frozen))), 2),
        "ties": table(document.ties),
        "settings": table(document.settings),
        "notes": table({id: vars(note) for id, note in document.notes.items()}),
        "positions": table(document.positions),
    }
    sections |= {"metadata": table(document.metadata)} if document.metadata else {}
    return _lines("{}", [f'"{name}": {text}' for name, text in sections.items()], 0) + "\n"


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)


def _lines(brackets: str, items: list[str], indent: int) -> str:
    inner = ",".join(f"\n{' ' * (indent + 2)}{item}" for item in items)
    return f"{brackets[0]}{inner}\n{' ' * indent}{brackets[1]}" if items else brackets


def _node_data(node: Node) -> dict[str, Any]:
    def source(given: Source) -> Any:
        if isinstance(given, Fixed):
            return {"value": literals.encode(given.value)}
        return f"{given.node}:{given.output}" if given.output else given.node

    data = {
        "id": node.id,
        "type": node.type,
        "name": node.name,
        "in": node.parent,
        "block": node.block,
        "reuses": node.reuses,
        "attributes": {k: literals.encode(node.attributes[k]) for k in sorted(node.attributes)},
        "inputs": {port: list(map(source, node.inputs[port])) for port in sorted(node.inputs)},
        "metadata": node.metadata,
    }
    return {key: value for key, value in data.items() if value}


def from_text(text: str | bytes, name: str) -> tuple[Document, str | None]:
    """The document, and the name of its weights file. `name` is the file's, for messages."""
    from cellcraft.design.document import json_schema

    with _reading(name):
        data = json.loads(text)
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise FileError(f'{name} is not a Cellcraft design: it lacks "format": "{FORMAT}".')
        if (version := json_schema.Header.model_validate(data).version) > VERSION:
            raise FileError(
                f"{name} has format version {version}, and this Cellcraft reads up to "
                f"{VERSION}. Upgrade Cellcraft to open it."
            )
        check_count(sum(len(block["nodes"]) for block in data["blocks"]) // 2)
        stored = json_schema.Design.model_validate(data)
        blocks = {block.id: block for block in map(_read_block, stored.blocks)}
        _require(ROOT in blocks, f"there is no block {ROOT}")
        _check_references(blocks)
        document = Document(
            blocks,
            frozenset(stored.frozen),
            stored.ties,
            {id: (x, y) for id, (x, y) in stored.positions.items()},
            {id: Note(**dict(note)) for id, note in stored.notes.items()},
            stored.settings,
            stored.metadata,
        )
        _json(data).encode()  # JSON can spell half a character, which could never be saved.
        return document, stored.weights


@contextmanager
def _reading(name: str) -> Iterator[None]:
    from pydantic import ValidationError

    try:
        yield
    except (FileError, LimitError):
        raise
    except json.JSONDecodeError as error:
        raise FileError(
            f"{name} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise FileError(f"{name} is damaged at {place:.200}: {first['msg']}.") from None
    except KeyError as error:
        raise FileError(f"{name} is damaged: {error} is missing.") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise FileError(f"{name} is damaged: {str(error).rstrip('.')}.") from None


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _read_source(stored: str | json_schema.Fixed) -> Source:
    if not isinstance(stored, str):
        return Fixed(literals.decode(stored.value))
    node, _, output = stored.partition(":")
    return Link(node, int(output or 0))


def _read_block(stored: json_schema.Block) -> Block:
    block = Block(stored.id, check_name(stored.name), stored.packing)
    _require(block.packing in PACKINGS, f"{block.packing!r:.60} is not one of {PACKINGS}")
    block.arguments = {name: literals.decode(value) for name, value in stored.arguments.items()}
    for entry in stored.nodes:
        node = Node(
            entry.id,
            entry.type,
            check_imported_name(entry.name) if entry.name else "",
            {key: literals.decode(value) for key, value in entry.attributes.items()},
            {
                port: tuple(map(_read_source, given))
                for port, given in entry.inputs.items()
                if given
            },
            entry.parent,
            entry.block,
            tuple(entry.reuses),
            entry.metadata,
        )
        if node.name and node.type not in (INPUT, OUTPUT, SCOPE) and not is_operator(node.type):
            check_name(node.name)
        holder = block.nodes.get(node.parent or "")
        _require(node.id not in block.nodes, f"two nodes have the id {node.id}")
        _require(
            node.parent is None or (holder and holder.type in (SEQUENTIAL, LIST, SCOPE)),
            f"node {node.id} is in {node.parent!r:.60}, which is not a container listed before it",
        )
        _require(not block.has_namesake(node), f"two nodes are named {node.name!r}")
        block.put(node)
    return block


def _check_references(blocks: Mapping[str, Block]) -> None:
    pairs = [(block, node) for block in blocks.values() for node in block.nodes.values()]
    for block, node in pairs:
        about = f"node {node.id} ({node.type})"
        is_instance = node.type == BLOCK
        _require(
            node.block in blocks if is_instance else not node.block, f"{about} has a bad block"
        )
        owner = follow(blocks, block, node.reuses)
        _require(
            owner and not owner.reuses and owner.type != LIST and (owner.name or owner.parent)
            if node.type == REUSE
            else not node.reuses,
            f"{about} reuses nothing that can be called",
        )
        _require(
            node.type != REUSE or isinstance(node.attributes.get("parameter", ""), str),
            f"{about} names no parameter",
        )
        for value in node.attributes.values():
            known = not isinstance(value, Argument) or value.name in block.arguments
            _require(known, f"{about} uses an argument that its block lacks")
        _require(block.id != ROOT or not block.arguments, "the top block has arguments")
        _require(not (node.inputs and block.in_sequence(node.parent)), f"{about} cannot be wired")
        for link in node.links():
            source = block.nodes.get(link.node)
            wired = source and source.type not in (OUTPUT, SCOPE)
            wired = wired and source and not block.in_sequence(source.parent)
            _require(wired, f"{about} reads {link.node}, which gives no tensor")
    check_limits(blocks)
    for block, node in pairs:
        about, node_type = f"node {node.id} ({node.type})", type_of(blocks, block, node)
        is_cell = node_type.is_layer or not (node_type.family or is_operator(node.type))
        if node.type == REUSE:
            _require(not node.parent and (is_cell or node.attributes), f"{about} is misplaced")
        elif block.is_scope(node.parent):
            _require(node.name and node.type not in (INPUT, OUTPUT), f"{about} is misplaced")
        elif node.parent:
            is_list = node.type == LIST and block.in_sequence(node.parent)
            _require(is_cell and not is_list, f"{about} cannot be in that container")
        elif not node.name:
            _require(is_cell and block.id == ROOT and is_whole(block, node), f"{about} has no name")
        _require(node.type not in (INPUT, SCOPE) or not node.inputs, f"{about} cannot be wired")

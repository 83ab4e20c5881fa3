"""A Document as JSON: one line for each node, so that one edit makes a small diff.

Reading refuses a file whose structure is broken. Unknown types and bad attribute values are read,
and become problems that can be mended.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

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

FORMAT = "cellcraft-design"
VERSION = 1
MAX_OUTPUTS = 100_000

T = TypeVar("T")


def to_text(document: Document, weights_file: str | None = None) -> str:
    def block_text(block: Block) -> str:
        head = {"id": block.id, "name": block.name, "packing": block.packing}
        arguments = {name: literals.encode(value) for name, value in block.arguments.items()}
        nodes = _lines("[]", [_json(_node_data(node)) for node in block.walk()], 4)
        return f'{_json(head | {"arguments": arguments})[:-1]}, "nodes": {nodes}}}'

    def table(entries: Mapping[str, Any]) -> str:
        return _lines("{}", [f"{_json(k)}: {_json(entries[k])}" for k in sorted(entries)], 2)

    sections = {
        "format": _json(FORMAT),
        "version": _json(VERSION),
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
    with _reading(name):
        data = json.loads(text)
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise FileError(f'{name} is not a Cellcraft design: it lacks "format": "{FORMAT}".')
        if _typed(data["version"], int) > VERSION:
            raise FileError(
                f"{name} has format version {data['version']}, and this Cellcraft reads up to "
                f"{VERSION}. Upgrade Cellcraft to open it."
            )
        check_count(sum(len(block["nodes"]) for block in data["blocks"]) // 2)
        blocks = {block.id: block for block in map(_read_block, _typed(data["blocks"], list))}
        _require(ROOT in blocks, f"there is no block {ROOT}")
        _check_references(blocks)
        document = Document(
            blocks,
            frozenset(_typed(key, str) for key in _typed(data.get("frozen", []), list)),
            {key: _typed(owner, str) for key, owner in data.get("ties", {}).items()},
            {id: (_real(x), _real(y)) for id, (x, y) in data.get("positions", {}).items()},
            {_id(id): _read_note(note) for id, note in data.get("notes", {}).items()},
            _typed(data.get("settings", {}), dict),
            _typed(data.get("metadata", {}), dict),
        )
        to_text(document).encode()  # JSON can spell half a character, which could never be saved.
        weights = data.get("weights")
        return document, None if weights is None else _typed(weights, str)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (FileError, LimitError):
        raise
    except json.JSONDecodeError as error:
        raise FileError(
            f"{name} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except KeyError as error:
        raise FileError(f"{name} is damaged: {error} is missing.") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise FileError(f"{name} is damaged: {str(error).rstrip('.')}.") from None


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"found {value!r:.60} where a value of type {kind.__name__} belongs")
    return value


def _real(value: Any) -> float:
    _require(math.isfinite(value), f"{value} is not a position")
    return float(value)


def _id(value: Any) -> str:
    _require(re.fullmatch(r"#[0-9]{1,15}", _typed(value, str)), f"{value!r:.60} is not an id")
    return str(value)


def _read_note(data: Any) -> Note:
    text, inside = _typed(data["text"], str), _typed(data.get("inside", ""), str)
    return Note(text, _real(data["x"]), _real(data["y"]), inside)


def _read_source(data: Any) -> Source:
    if isinstance(data, dict):
        return Fixed(literals.decode(data["value"]))
    node, _, output = _typed(data, str).partition(":")
    _require(0 <= int(output or 0) < MAX_OUTPUTS, f"{data!r:.60} is not an output")
    return Link(_id(node), int(output or 0))


def _read_block(data: Any) -> Block:
    block = Block(_id(data["id"]), check_name(data["name"]), data.get("packing", "separate"))
    _require(block.packing in PACKINGS, f"{block.packing!r:.60} is not one of {PACKINGS}")
    block.arguments = {k: literals.decode(v) for k, v in data.get("arguments", {}).items()}
    for entry in _typed(data["nodes"], list):
        node = Node(
            _id(entry["id"]),
            _typed(entry["type"], str),
            check_imported_name(entry["name"]) if entry.get("name") else "",
            {key: literals.decode(value) for key, value in entry.get("attributes", {}).items()},
            {
                port: tuple(map(_read_source, _typed(sources, list)))
                for port, sources in entry.get("inputs", {}).items()
                if sources
            },
            entry.get("in"),
            _typed(entry.get("block", ""), str),
            tuple(map(_id, _typed(entry.get("reuses", []), list))),
            _typed(entry.get("metadata", {}), dict),
        )
        for tensor in _typed(node.metadata.get("outputs", []), list):
            _typed(tensor, str)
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

"""One Cell instance while it is being traced: its members, and the calls that it has made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import MISSING
from typing import Any

from cellcraft.catalogue import NodeType
from cellcraft.design.document.limits import check_count, check_depth
from cellcraft.design.document.literals import check_literal
from cellcraft.design.document.names import check_name, free_name
from cellcraft.design.document.structure import BLOCK, LIST, PARAMETER, SEQUENTIAL, Block, Node
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.nn.containers import CellList, SequentialCell
from cellcraft.nn.layer import Layer
from cellcraft.ops.initializers import start_of
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.errors import InvalidTypeError, UnsupportedError


def layer_type(cell: Cell) -> NodeType | None:
    """A subclass of a layer is that layer, as long as it computes the same."""
    node_type = getattr(type(cell), "node_type", None) if isinstance(cell, Layer) else None
    same = node_type and type(cell).construct is getattr(node_type.target, "construct", None)
    return node_type if same else None


def container_type(cell: Cell) -> str | None:
    if isinstance(cell, CellList) and type(cell).construct is CellList.construct:
        return LIST
    return SEQUENTIAL if type(cell) is SequentialCell else None


def written_attributes(node_type: NodeType, values: dict[str, Any]) -> dict[str, Any]:
    """The values that are not defaults. Starting values given as arrays live on in the weights."""
    written = {}
    for name, attribute in node_type.attributes.items():
        try:
            value = check_literal(values[name], f"{node_type.name}'s {name}")
        except InvalidTypeError:
            if attribute.initializes is None:
                raise
            continue
        if attribute.default is MISSING or repr(value) != repr(attribute.default):
            written[name] = value
    return written


def _starts(layer: Cell, node_type: NodeType) -> dict[str, Any]:
    """What `initializer(…)` made, be it as a layer's argument or for a later `set_data`."""
    starts: dict[str, Any] = {}
    for name, attribute in node_type.attributes.items():
        if attribute.initializes and attribute.initializes in members.own_parameters(layer):
            later = members.own_parameters(layer)[attribute.initializes].starts_as
            start = start_of(layer.attribute_values[name]) if later is None else later
            starts |= {} if start is None else {name: start}
    return starts


def _refuse_hooks(cell: Cell) -> None:
    if members.has_hooks(cell):
        raise UnsupportedError(
            f"A {type(cell).__name__} has hooks, which a design cannot hold. Call remove() on what "
            "registering them returned."
        )


class Sketch:
    """Ids count up within each sketch, so two instances that do the same have the same nodes."""

    def __init__(self, cell: Cell | None, census: list[int], depth: int = 0) -> None:
        check_depth(depth)
        self.cell, self.census, self.depth = cell, census, depth
        self.block = Block("", type(cell).__name__ if cell is not None else "Net")
        self.objects: dict[str, Any] = {}
        """The Cell or Parameter behind each member's node."""
        self.inner: dict[str, Sketch] = {}
        self.traced = False
        self._routes: dict[int, tuple[tuple[str, ...], str | None]] | None = None
        if cell is not None:
            _refuse_hooks(cell)
            for name, parameter in members.own_parameters(cell).items():
                self._add_parameter(name.replace(".", "_"), parameter)
            for name, child in members.children(cell).items():
                self.add_member(check_name(name), child)

    def put(self, type_name: str, name: str = "", **fields: Any) -> Node:
        self.census[0] += 1
        check_count(self.census[0])
        name = name and free_name(self.block, name, fields.get("parent"))
        return self.block.put(Node(f"#{len(self.block.nodes) + 1}", type_name, name, **fields))

    def _add_parameter(self, name: str, parameter: Parameter) -> None:
        values: dict[str, Any] = {"shape": parameter.shape, "dtype": parameter.value.dtype.name}
        values["init"] = parameter.starts_as
        written = {k: v for k, v in values.items() if v not in ("float32", "normal", None)}
        node = self.put(PARAMETER, name, attributes=written)
        self.objects[node.id] = parameter

    def add_member(self, name: str, cell: Cell, parent: str | None = None, depth: int = 1) -> Node:
        check_depth(self.depth + depth - 1)
        _refuse_hooks(cell)
        if kind := container_type(cell):
            node = self.put(kind, name, parent=parent)
            for index, (key, child) in enumerate(members.children(cell).items()):
                self.add_member(
                    "" if key == str(index) else check_name(key), child, node.id, depth + 1
                )
        elif node_type := layer_type(cell):
            values = written_attributes(node_type, cell.attribute_values | _starts(cell, node_type))
            node = self.put(node_type.name, name, parent=parent, attributes=values)
        else:
            node = self.put(BLOCK, name, parent=parent)
            self.inner[node.id] = Sketch(cell, self.census, self.depth + depth)
        self.objects[node.id], self._routes = cell, None
        return node

    def route(self, member: Cell | Parameter) -> tuple[tuple[str, ...], str | None] | None:
        """The ids that lead to a member, the nearest first, and the slot if it is a layer's."""
        if self._routes is None:
            self._routes = {}
            for ids, found in self.descend():
                self._routes.setdefault(id(found), (ids, None))
            for ids, found in self.descend():
                if isinstance(found, Cell) and layer_type(found):
                    for slot, parameter in members.named_parameters(found):
                        self._routes.setdefault(id(parameter), (ids, slot))
        return self._routes.get(id(member))

    def descend(self) -> Iterator[tuple[tuple[str, ...], Any]]:
        """Every member at any depth, with the ids that lead to it."""
        level: list[tuple[tuple[str, ...], Sketch]] = [((), self)]
        while level:
            yield from (((*ids, id), o) for ids, s in level for id, o in s.objects.items())
            level = [((*ids, id), inner) for ids, s in level for id, inner in s.inner.items()]

    def at(self, ids: tuple[str, ...]) -> Sketch:
        """The sketch that holds the last of the ids."""
        sketch = self
        for id in ids[:-1]:
            sketch = sketch.inner[id]
        return sketch

"""From a Sketch of every instance to a Document, in which like instances share one block."""

import inspect
import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import MISSING, replace
from typing import Any

from cellcraft.design.document.node_types import named_type
from cellcraft.design.document.structure import ROOT, Argument, Block, Document, Link, Node
from cellcraft.design.operators.registry import is_operator
from cellcraft.design.tracing.sketch import Sketch, layer_type
from cellcraft.design.weights.pool import WeightPool
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter


class Generaliser:
    def __init__(self, root: Sketch) -> None:
        self._ids = (f"#{number}" for number in itertools.count(1))
        self._blocks: dict[str, Block] = {}
        self._block_of: dict[Sketch, str] = {}
        self._node_ids: dict[str, dict[str, str]] = {}
        """For each block, the id in the document of each id in its sketches."""
        self._arguments: dict[Sketch, dict[str, Any]] = {}
        levels: dict[int, list[Sketch]] = defaultdict(list)
        _sort_by_height(root, levels)
        for _, sketches in sorted(levels.items()):
            alike: dict[str, list[Sketch]] = defaultdict(list)
            for sketch in sketches:
                alike[self._structure(sketch)].append(sketch)
            for instances in alike.values():
                self._merge(instances, ROOT if instances[0] is root else next(self._ids))
        self.pool = WeightPool()
        frozen, ties = self._adopt_weights(root)
        self.document = Document({ROOT: self._blocks[ROOT]} | self._blocks, frozen, ties)

    def _structure(self, sketch: Sketch) -> str:
        """Everything about an instance but the attribute values that could be arguments."""
        nodes = [
            replace(
                node,
                attributes=node.attributes if node.reuses or is_operator(node.type) else {},
                block=self._block_of[sketch.inner[node.id]] if node.id in sketch.inner else "",
            )
            for node in sketch.block.walk()
        ]
        return repr((sketch.block.name, sketch.block.packing, nodes))

    def _merge(self, instances: list[Sketch], block_id: str) -> None:
        first = instances[0]
        block = self._blocks[block_id] = Block(block_id, first.block.name, first.block.packing)
        ids = self._node_ids[block_id] = {node.id: next(self._ids) for node in first.block.walk()}
        constructors = [_constructor_arguments(sketch.cell) for sketch in instances]
        columns: dict[str, list[Any]] = {}

        def attribute(name: str, values: list[Any]) -> Any:
            text = repr(values)
            if len(set(map(repr, values))) == 1:
                return values[0]
            written = [k for k in constructors[0] if repr([c.get(k) for c in constructors]) == text]
            known = [key for key, column in columns.items() if repr(column) == text]
            numbered = (f"{name}_{number}" for number in itertools.count(2))
            names = itertools.chain(known, [name] * (name in written), written, [name], numbered)
            key = next(key for key in names if repr(columns.get(key, values)) == text)
            columns[key] = values
            return Argument(key)

        for node in first.block.walk():
            versions = [self._values(sketch, node.id) for sketch in instances]
            values = {
                name: attribute(
                    name, [v[name] if name in v else _default(node, name) for v in versions]
                )
                for name in dict.fromkeys(name for version in versions for name in version)
            }
            inputs = {
                port: tuple(
                    s._replace(node=ids[s.node]) if isinstance(s, Link) else s for s in given
                )
                for port, given in node.inputs.items()
            }
            route = [ids[id] for id in node.reuses[:1]]
            for depth in range(1, len(node.reuses)):
                holder = first.at(node.reuses[: depth + 1])
                route.append(self._node_ids[self._block_of[holder]][node.reuses[depth]])
            block.put(
                replace(
                    node,
                    id=ids[node.id],
                    attributes=values,
                    inputs=inputs,
                    parent=node.parent and ids[node.parent],
                    block=self._block_of[first.inner[node.id]] if node.id in first.inner else "",
                    reuses=tuple(route),
                )
            )
        order = [*(name for name in constructors[0] if name in columns), *columns]
        block.arguments = {name: columns[name][0] for name in order}
        for index, sketch in enumerate(instances):
            self._block_of[sketch] = block_id
            self._arguments[sketch] = {name: columns[name][index] for name in order}

    def _values(self, sketch: Sketch, node_id: str) -> Mapping[str, Any]:
        if node_id in sketch.inner:
            return self._arguments[sketch.inner[node_id]]
        return sketch.block.nodes[node_id].attributes

    def _adopt_weights(self, root: Sketch) -> tuple[frozenset[str], dict[str, str]]:
        owners: dict[int, str] = {}
        frozen, ties = set(), {}

        def visit(sketch: Sketch, prefix: str) -> None:
            for local_id, member in sketch.objects.items():
                instance_id = prefix + self._node_ids[self._block_of[sketch]][local_id]
                if local_id in sketch.inner:
                    visit(sketch.inner[local_id], f"{instance_id}/")
                for slot, parameter in _slots(member).items():
                    key = f"{instance_id}:{slot}"
                    if owners.setdefault(id(parameter), key) != key:
                        ties[key] = owners[id(parameter)]
                    else:
                        self.pool.adopt(instance_id, slot, parameter)
                    if not parameter.requires_grad:
                        frozen.add(key)

        visit(root, "")
        return frozenset(frozen), ties


def _slots(member: Any) -> dict[str, Parameter]:
    if isinstance(member, Parameter):
        return {"": member}
    return dict(members.named_parameters(member)) if layer_type(member) else {}


def _sort_by_height(sketch: Sketch, levels: dict[int, list[Sketch]]) -> int:
    height = max((_sort_by_height(inner, levels) + 1 for inner in sketch.inner.values()), default=0)
    levels[height].append(sketch)
    return height


def _default(node: Node, name: str) -> Any:
    default = named_type(node.type).attributes[name].default
    return None if default is MISSING else default


def _constructor_arguments(cell: Cell | None) -> dict[str, Any]:
    """What the author passed, which gives the block's arguments their names."""
    if cell is None:
        return {}
    args, kwargs = members.constructor_arguments(cell)
    try:
        bound = inspect.signature(type(cell).__init__).bind(cell, *args, **kwargs)
    except TypeError:
        return {}
    bound.apply_defaults()
    plain = (int, float, str, tuple)
    return {k: v for k, v in list(bound.arguments.items())[1:] if isinstance(v, plain)}

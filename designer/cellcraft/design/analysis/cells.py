"""A design as a tree of Cells, which is how it is printed, called and trained."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cellcraft.design.analysis.body import Body
from cellcraft.design.analysis.inference import Inference
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import INPUT, OUTPUT, Block, Document
from cellcraft.design.probe import construct_blank, leaves
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.nn.containers import CellList, SequentialCell
from cellcraft.nn.normalization import hold_statistics
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.errors import InvalidTypeError


class Unresolved(Cell):
    """Stands in the printed tree for a layer whose sizes are not known."""

    def extend_repr(self) -> str:
        return "?"


class BlockCell(Cell):
    """An instance of a block. `construct` runs the block's body, a node at a time."""

    _definition: Body

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        names = [node.name for node in self._definition.block.of_type(INPUT)]
        given = dict(zip(names, leaves(args), strict=False)) | kwargs
        if given.keys() != set(names) or len(leaves(args)) + len(kwargs) != len(names):
            raise InvalidTypeError(
                f"{type(self).__name__} takes {len(names)} input(s) ({', '.join(names)}), but got "
                f"{len(leaves(args)) + len(kwargs)}."
            )
        outputs = self._definition.run(given, self.training)
        return outputs[0] if len(outputs) == 1 else outputs

    def __reduce__(self) -> tuple[Any, ...]:
        """Its class is named after the block, and so cannot be imported."""
        return _empty_block, (type(self).__name__,), self.__getstate__()

    def _tree(self) -> str:
        """Operators are no Cells, but a tree without them would say nothing."""
        operators = [info for info in self._definition.steps if info.is_operator]
        if not operators:
            return super()._tree()
        lines = [f"({info.node.name}): {info.type}<{info.caption}>" for info in operators]
        lines += [f"({key}): {members.printed(child)}" for key, child in self._cells.items()]
        return f"{type(self).__name__}<\n" + textwrap.indent("\n".join([*lines, ">"]), "  ")


@lru_cache(maxsize=1024)
def _class_named(name: str, base: type[Cell]) -> Any:
    return type(name, (base,), {})


def _empty_block(name: str) -> Any:
    return _class_named(name, BlockCell)()


def definition_of(cell: BlockCell) -> Block:
    """The block of which a Cell is an instance."""
    body: Body = vars(cell)["_definition"]
    return body.block


class Assembly:
    """The Cells of one revision. Those of a design with errors can be printed, but not called."""

    def __init__(
        self,
        document: Document,
        inference: Inference,
        weights: Mapping[str, Mapping[str, Parameter]],
    ) -> None:
        self.members: dict[str, Any] = {}
        """The Cell, Parameter or constant of each node that has one, by id."""
        self._blocks, self._weights = document.blocks, weights
        self._bodies: dict[str, list[str]] = {}
        self._inference, root = inference, inference.root
        whole = only_member_of(root)
        self.cell: Cell = self._make(whole or root)
        if whole is None or whole.node_type.outputs == ("y",):
            names = [info.node.name for info in root.children if info.kind == "output"]
            vars(self.cell)["output_names"] = names

    def _make(self, info: NodeInfo) -> Any:
        member: Any
        if info.kind == "block":
            member = self._block(info)
        elif info.kind == "list":
            member = CellList(map(self._make, info.children))
        elif info.kind == "sequential":
            member = SequentialCell({child.path[-1]: self._make(child) for child in info.children})
            if not any(child.node.name for child in info.children):
                member = SequentialCell(list(member))
        elif info.resolved is None:
            member = _class_named(info.type, Unresolved)()
        elif info.kind == "parameter":
            member = self._weights[info.id][""]
        else:
            member = construct_blank(info.node_type, info.resolved)
            for slot, parameter in self._weights.get(info.id, {}).items():
                holder, name = _holder(member, slot)
                members.attach(holder, name, parameter)
                vars(holder)[name] = parameter
            if info.frozen:
                hold_statistics(member)
        self.members[info.id] = member
        return member

    def _block(self, instance: NodeInfo) -> BlockCell:
        block = self._blocks[instance.node.block]
        cell: BlockCell = _class_named(block.name, BlockCell)()
        for info in instance.unscoped_children():
            if is_member(info):
                _attach(cell, info.node.name, self._make(info))
            for slot, parameter in self._weights.get(info.id, {}).items():
                if info.is_operator:
                    members.attach(cell, info.slots[slot].name, parameter)
        vars(cell).update(_definition=self.body(instance))
        return cell

    def body(self, instance: NodeInfo) -> Body:
        """What runs a block instance, or the root, on this assembly's members."""
        block = self._blocks[instance.node.block]
        if block.id not in self._bodies:
            ends = [*block.of_type(OUTPUT), *block.of_type(INPUT)]
            needed = block.upstream(*(node.id for node in ends))
            body = [node for node in block.body() if node.id in needed]
            self._bodies[block.id] = [n.id for n in sorted(body, key=lambda n: n.type != INPUT)]
        steps = [instance.members[id] for id in self._bodies[block.id]]
        return Body(self._inference, block, {info.id: self._target(info) for info in steps})

    def _target(self, info: NodeInfo) -> Any:
        owner = info.reuses or info
        if info.is_operator:
            return self._weights.get(info.id, {})
        if info.reuses and "parameter" in info.attributes:
            return self._weights.get(owner.id, {}).get(info.attributes["parameter"])
        return self.members.get(owner.id)


def only_member_of(root: NodeInfo) -> NodeInfo | None:
    """The container or layer that is the whole network, if the network is one."""
    return next((info for info in root.children if info.is_cell and not info.node.name), None)


def is_member(info: NodeInfo) -> bool:
    """Whether the Cell holds it. A loose layer whose sizes are unknown is no part of a network."""
    holdable = info.is_cell or info.kind in ("parameter", "constant")
    return holdable and (any(inner.live for inner in info.walk()) or is_buildable(info))


def is_buildable(info: NodeInfo) -> bool:
    """Whether every size is known, of the node and of the members that it cannot do without."""
    if info.kind in ("sequential", "list"):
        return all(map(is_buildable, info.children))
    if info.kind == "block":
        block = next(iter(info.members.values())).block if info.members else None
        needed = block.upstream(*(node.id for node in block.of_type(OUTPUT))) if block else ()
        steps = [info.members[id] for id in needed]
        return all(_is_wired(step, info) and is_buildable(step) for step in steps)
    if info.kind in ("input", "output"):
        return True
    if info.reuses:
        return is_buildable(info.reuses)
    return info.resolved is not None


def _is_wired(step: NodeInfo, instance: NodeInfo) -> bool:
    """Whether each input that it needs has a wire, from an output that exists."""
    return all(port.optional or port.name in step.node.inputs for port in step.ports) and all(
        link.output < len(instance.members[link.node].signals) for link in step.node.links()
    )


def _holder(layer: Cell, slot: str) -> tuple[Cell, str]:
    *path, name = slot.split(".")
    for key in path:
        layer = members.children(layer)[key]
    return layer, name


RESERVED = frozenset((*dir(BlockCell()), *inspect.get_annotations(BlockCell), "output_names"))
"""The attributes that every Cell of a design has already."""


def _attach(cell: Cell, name: str, member: Any) -> None:
    if name not in RESERVED:
        setattr(cell, name, member)
    elif isinstance(member, Cell | Parameter):
        # It is in the tree under its name, and the attribute stays the Cell's own.
        members.attach(cell, name, member)

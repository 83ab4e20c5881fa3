"""A design as a tree of Cells, which is how it is printed, run and lowered to a Graph."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cellcraft.design.analysis.operator_nodes import sources_of
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import INPUT, OUTPUT, Block, Document, Fixed, Mode, Source
from cellcraft.design.operators.held import slot_name
from cellcraft.design.operators.registry import OperatorType, training
from cellcraft.design.probe import construct_blank, leaves, lower_operator, port_arguments
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.nn.containers import CellList, SequentialCell
from cellcraft.ops.operands import value_of
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import located, substitute


class Unresolved(Cell):
    """Stands in the printed tree for a layer whose sizes are not known."""

    def extend_repr(self) -> str:
        return "?"


class BlockCell(Cell):
    """An instance of a block. `construct` runs the block's body, a node at a time."""

    _definition: Block
    _steps: list[NodeInfo]
    _targets: dict[str, Any]

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        names = [node.name for node in self._definition.of_type(INPUT)]
        given = dict(zip(names, leaves(args), strict=False)) | kwargs
        if given.keys() != set(names) or len(leaves(args)) + len(kwargs) != len(names):
            raise InvalidTypeError(
                f"{type(self).__name__} takes {len(names)} input(s) ({', '.join(names)}), but got "
                f"{len(leaves(args)) + len(kwargs)}."
            )
        results: dict[str, list[Any]] = {}
        for info in self._steps:
            is_input = info.kind == "input"
            results[info.node.id] = leaves(
                given[info.node.name] if is_input else self._step(info, results)
            )
        outputs = tuple(results[node.id][0] for node in self._definition.of_type(OUTPUT))
        return outputs[0] if len(outputs) == 1 else outputs

    def _step(self, info: NodeInfo, results: Mapping[str, list[Any]]) -> Any:
        if info.is_operator:
            return self._operate(info, results)
        sizes = {
            name: results[link.node][link.output].shape[axis] // divisor
            for name, (link, axis, divisor) in info.sizes.items()
        }

        def read(source: Source) -> Any:
            if isinstance(source, Fixed):
                return substitute(source.value, sizes)
            return results[source.node][source.output]

        inputs = {port: list(map(read, sources)) for port, sources in info.node.inputs.items()}
        arguments = port_arguments(info.node_type, inputs)
        if info.kind in ("output", "list"):
            return arguments["x"]
        if info.kind == "function":
            for name, value in (info.resolved or {}).items():
                arguments[name] = (
                    self.training if isinstance(value, Mode) else substitute(value, sizes)
                )
            with located(info.address, info.type):
                return info.node_type.target(**arguments)
        target = self._targets[info.id]
        if not isinstance(target, Cell):
            return target
        if isinstance(target, BlockCell):
            return target(*(arguments[port.name] for port in info.ports))
        return target(arguments["x"]) if isinstance(target, SequentialCell) else target(**arguments)

    def _operate(self, info: NodeInfo, results: Mapping[str, list[Any]]) -> list[Tensor]:
        weights = self._targets[info.id]

        def read(source: Source, slot: str) -> Any:
            if isinstance(source, Fixed):
                return weights[slot].value if slot in weights else source.value
            return value_of(results[source.node][source.output])

        inputs = {
            port: [read(source, slot_name(port, at)) for at, source in enumerate(sources)]
            for port, sources in sources_of(info).items()
        }
        assert isinstance(info.node_type, OperatorType) and info.resolved is not None
        token = training.set(self.training)
        try:
            with located(info.address, info.type):
                return list(map(Tensor.wrap, lower_operator(info.node_type, info.resolved, inputs)))
        finally:
            training.reset(token)

    def _tree(self) -> str:
        """Operators are no Cells, but a tree without them would say nothing."""
        operators = [info for info in self._steps if info.is_operator]
        if not operators:
            return super()._tree()
        lines = [f"({info.node.name}): {info.type}<{info.caption}>" for info in operators]
        lines += [f"({key}): {members.printed(child)}" for key, child in self._cells.items()]
        return f"{type(self).__name__}<\n" + textwrap.indent("\n".join([*lines, ">"]), "  ")


@lru_cache(maxsize=1024)
def _class_named(name: str, base: type[Cell]) -> Any:
    return type(name, (base,), {})


def definition_of(cell: BlockCell) -> Block:
    """The block of which a Cell is an instance."""
    block: Block = vars(cell)["_definition"]
    return block


class Assembly:
    """The Cells of one revision. Those of a design with errors can be printed, but not called."""

    def __init__(
        self, document: Document, root: NodeInfo, weights: Mapping[str, Mapping[str, Parameter]]
    ) -> None:
        self.members: dict[str, Any] = {}
        """The Cell, Parameter or constant of each node that has one, by id."""
        self._blocks, self._weights = document.blocks, weights
        self._bodies: dict[str, list[str]] = {}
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
        if block.id not in self._bodies:
            ends = [*block.of_type(OUTPUT), *block.of_type(INPUT)]
            needed = block.upstream(*(node.id for node in ends))
            body = [node for node in block.body() if node.id in needed]
            self._bodies[block.id] = [n.id for n in sorted(body, key=lambda n: n.type != INPUT)]
        steps = [instance.members[id] for id in self._bodies[block.id]]
        targets = {info.id: self._target(info) for info in steps}
        vars(cell).update(_definition=block, _steps=steps, _targets=targets)
        return cell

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

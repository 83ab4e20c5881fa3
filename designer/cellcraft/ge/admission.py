"""Making nodes of operators, in time proportional to their number."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from cellcraft.design.document.names import default_name, free_name
from cellcraft.design.document.structure import CONTROL, INPUT, ROOT, Fixed, Link, Node, Source
from cellcraft.design.edits import holding
from cellcraft.design.edits.draft import Draft
from cellcraft.design.importing import input_sizes
from cellcraft.design.operators.constants import SLOT, as_dtype
from cellcraft.design.operators.held import Elements, Stored, is_small, slot_name
from cellcraft.design.weights.pool import parameter_of
from cellcraft.ge.layouts import layout_attributes, output_format
from cellcraft.ge.operator import ConstOperator, DataOperator, Operator, Outlet
from cellcraft_kernel.errors import CellcraftError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape


class Members:
    """The operators that a graph has made nodes of. Undo may have taken a node away since."""

    def __init__(self) -> None:
        self.ids: dict[Operator, str] = {}
        self._formats: dict[Operator, str] = {}
        self._attributes: dict[Operator, dict[str, Any]] = {}
        """As each operator last had them, so that edits to its node are not written over."""

    def is_in(self, draft: Draft, operator: Operator) -> bool:
        return self.ids.get(operator) in draft.blocks[ROOT].nodes

    def admit(self, draft: Draft, wanted: list[Operator]) -> list[Operator]:
        """Add these operators and all that they read, each after its sources."""
        order: dict[Operator, bool] = {}
        pending = [(operator, False) for operator in reversed(wanted)]
        while pending:
            operator, sources_done = pending.pop()
            if sources_done:
                del order[operator]
                order[operator] = True
            elif order.get(operator) is False:
                raise InvalidValueError(f"{operator} feeds itself, and a graph has no cycles.")
            elif operator not in order and not self.is_in(draft, operator):
                order[operator] = False
                pending += [(operator, True), *((s, False) for s in [*operator.sources()][::-1])]
        block, given = draft.block(ROOT), {operator.name for operator in order}
        for operator in order:
            name = operator.name or free_name(block, default_name(operator.type))
            while not operator.name and name in given:
                name = free_name(block, f"{name}_")
            node = Node(draft.new_id(), operator.node_type.name, name)
            if (other := block.named(name)) and other.type != "Output":
                raise InvalidValueError(f"The graph has two operators named {name!r:.80}.")
            self.ids[operator], self._attributes[operator] = block.put(node).id, {}
            self._write(draft, operator, [SLOT, "", *operator.inputs])
        return list(order)

    def follow(self, draft: Draft, operator: Operator, port: str | None) -> list[Operator]:
        """Make one change of an operator to its node. Returns the operators that this added."""
        added = self.admit(draft, list(operator.sources())) if port is not None else []
        self._write(draft, operator, [] if port is None else [port])
        block = draft.block(ROOT)
        node = block.nodes[self.ids[operator]]
        if node.id in block.upstream(*(link.node for link in node.links())):
            raise InvalidValueError(f"{operator} would feed itself, and a graph has no cycles.")
        return added

    def _write(self, draft: Draft, operator: Operator, ports: list[str]) -> None:
        block = draft.block(ROOT)
        node, before = block.nodes[self.ids[operator]], self._attributes[operator]
        values = operator.attributes | layout_attributes(operator, self._formats)
        self._formats[operator] = output_format(operator, values, self._formats)
        if isinstance(operator, DataOperator):
            desc = operator.desc
            sizes = desc and input_sizes(desc.shape, int(node.id[1:]), strict=True)
            values = {"shape": sizes, "dtype": desc.dtype.name} if desc else {}
        changed = {k: v for k, v in values.items() if k not in before or before[k] != v}
        self._attributes[operator] = values
        attributes = {**node.attributes, **changed}
        if isinstance(operator, ConstOperator) and (
            SLOT in ports or changed.keys() - {"trainable"}
        ):
            attributes = _const_attributes(draft, operator, node.id)
        inputs = dict(node.inputs)
        for port in ports if node.type != INPUT else ():
            if port in operator.inputs:
                sources = enumerate(operator.inputs[port])
                inputs[port] = tuple(self._source(draft, operator, port, *each) for each in sources)
            elif not port:
                inputs[CONTROL] = tuple(Link(self.ids[each]) for each in operator.control_inputs)
        wired = {port: sources for port, sources in inputs.items() if sources}
        block.put(replace(node, attributes=attributes, inputs=wired))

    def _source(
        self,
        draft: Draft,
        operator: Operator,
        port: str,
        position: int,
        given: Outlet | Array | None,
    ) -> Source:
        if given is None:
            raise InvalidValueError(f"{operator} has nothing at its input {port}{position}.")
        if isinstance(given, Outlet):
            return Link(self.ids[given.operator], given.output)
        id, slot = self.ids[operator], slot_name(port, position)
        name = f"{draft.blocks[ROOT].nodes[id].name}/{slot}"
        if is_small(given) or (
            port in getattr(operator.node_type, "static", ()) and given.size < 64
        ):
            return Fixed(Elements.of(given, name))
        draft.pool.adopt(id, slot, parameter_of(given), repr(None))
        learns = given.dtype.kind == "f" and port not in getattr(
            operator.node_type, "statistics", ()
        )
        return Fixed(Stored(name, given.shape, given.dtype.name, learns))


def _const_attributes(draft: Draft, operator: ConstOperator, id: str) -> dict[str, Any]:
    values, array = dict(operator.attributes), operator.values
    desc = operator.output_descs.get("y")
    if desc and desc.shape and array is None:
        values = {"shape": desc.shape, "dtype": desc.dtype.name} | values
    try:
        if array is None and values.get("source"):
            array = holding.load_values(
                values["source"], values.get("shape"), values.get("dtype", "float32")
            )
        if array is None:
            return values
        array = as_dtype(array, values.get("dtype", array.dtype.name))
        shape = values.get("shape", array.shape)
        if array.size not in (1, math.prod(shape)):
            raise ShapeError(f"has {array.size} values, which are not {format_shape(shape)}.")
    except CellcraftError as error:
        error.origin = operator
        raise
    if array.size != math.prod(shape):
        return holding.const_attributes(values, array) | {"shape": shape}
    values = holding.const_attributes(values, array.reshape(shape))
    if "value" not in values:
        draft.pool.adopt(id, SLOT, parameter_of(array.reshape(shape)), repr(None))
    return values

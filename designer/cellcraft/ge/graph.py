"""A Design that also answers to GE's calls for building and changing a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

from cellcraft.api.design import Design
from cellcraft.catalogue import suggestion
from cellcraft.design.document.names import check_imported_name, check_name
from cellcraft.design.document.structure import (
    CONTROL,
    INPUT,
    OUTPUT,
    ROOT,
    Block,
    Document,
    Fixed,
    Link,
    Node,
)
from cellcraft.design.edits import wiring
from cellcraft.design.history import State
from cellcraft.design.view import DesignView
from cellcraft.design.weights.pool import WeightPool
from cellcraft.ge.admission import Members
from cellcraft.ge.nodes import GNode, Inlet, find_inlet, held_const, inlets
from cellcraft.ge.operator import DataOperator, Operator
from cellcraft_kernel.errors import InvalidIndexError, InvalidTypeError, InvalidValueError

NodeLike = GNode | Operator | str
CONTROL_INDEX = -1


class Graph(Design):
    """Each of its methods that changes it is one step of undo.

    A node is given as a GNode, as the operator that it was made from, or by its name.
    """

    def __init__(self, name: str = "Graph") -> None:
        self._start(State(Document({ROOT: Block(ROOT, check_name(name))}), WeightPool()))

    def _start(self, state: State) -> None:
        super()._start(state)
        self._members = Members()

    @classmethod
    def from_design(cls, design: DesignView) -> Self:
        """A copy of any design, on the same Parameters, to be edited with GE's calls."""
        if not isinstance(design, DesignView):
            raise InvalidTypeError(f"A graph is made from a Design, not from {design!r:.80}.")
        return cls.from_state(design.detached_state())

    def get_name(self) -> str:
        return self.name

    # Building.

    def _admit(self, operators: Iterable[Any]) -> None:
        with self.drafting() as draft:
            added = self._members.admit(draft, [op for op in operators if isinstance(op, Operator)])
        for operator in added:
            operator.join(self)

    def follow(self, operator: Operator, port: str | None = None) -> None:
        """Take over a change to an operator that is in this graph."""
        with self.drafting() as draft:
            is_member = self._members.is_in(draft, operator)
            added = self._members.follow(draft, operator, port) if is_member else []
        for each in added:
            each.join(self)

    def set_inputs(self, inputs: Iterable[NodeLike] | NodeLike) -> Self:
        """Add Data operators, and put them first in this order, or in that of their `index`."""
        given = _listed(inputs)
        indices = [
            getattr(each, "attributes", {}).get("index", at) for at, each in enumerate(given)
        ]
        given = [given[at] for at in sorted(range(len(given)), key=indices.__getitem__)]
        with self.editing():
            for each in given:
                if isinstance(each, Operator) and not isinstance(each, DataOperator):
                    raise InvalidValueError(f"An input is a Data operator, and {each} is not one.")
            self._admit(given)
            ids = list(dict.fromkeys(self._node(each).id for each in given))
            with self.drafting() as draft:
                for index, place in enumerate(map(draft.find, ids)):
                    if place.node.type != INPUT or place.chain:
                        raise InvalidValueError(f"{draft.label(place)} is not an input.")
                    place.block.put(place.node, index)
        return self

    def set_outputs(self, outputs: Any) -> Self:
        """Make these the outputs, and add every operator that they depend on.

        Each is an operator, for all its outputs, or a pair of one and an output's name, number or
        numbers. They take their operators' names, unless they are given as a dict.
        """
        named = (
            outputs.items()
            if isinstance(outputs, Mapping)
            else [(None, o) for o in _listed(outputs)]
        )
        chosen = [(name, *(each if _is_pair(each) else (each, None))) for name, each in named]
        with self.editing():
            self._admit(source for _, source, _ in chosen)
            ends: list[tuple[str | None, Link]] = []
            for name, source, which in chosen:
                node = self._solid(source)
                is_all = which is None and name is None
                count = (
                    source.output_count if isinstance(source, Operator) else node.get_outputs_size()
                )
                listed = which if isinstance(which, list | tuple) else [which or 0]
                numbers = (
                    range(count) if is_all else [self._output(source, each) for each in listed]
                )
                if "/" in node.id or not count:
                    raise InvalidValueError(f"{node.name} cannot be an output of the graph.")
                ends += [(name, Link(node.id, number)) for number in numbers]
            self._replace_outputs(ends)
        return self

    def _replace_outputs(self, ends: list[tuple[str | None, Link]]) -> None:
        counts = Counter(link.node for _, link in ends)
        with self.drafting() as draft:
            block = draft.block(ROOT)
            for old in block.of_type(OUTPUT):
                block.drop(old.id)
            for name, link in ends:
                if block.in_sequence(block.nodes[link.node].parent):
                    raise InvalidValueError("A SequentialCell's members cannot be outputs.")
                own = block.nodes[link.node].name or "output"
                own += f":{link.output}" if link.output or counts[link.node] > 1 else ""
                label = check_imported_name(own if name is None else name)
                node = Node(draft.new_id(), OUTPUT, label, inputs={"x": (link,)})
                if block.has_namesake(node):
                    raise InvalidValueError(
                        f"The graph cannot have two outputs named {label!r:.80}."
                    )
                block.put(node)

    def add_node_by_op(self, operator: Operator) -> GNode:
        """Add an operator, with the wires that it has been given and the operators behind them."""
        if not isinstance(operator, Operator):
            hint = " Call it to make one." if isinstance(operator, type) else ""
            raise InvalidTypeError(f"A node is made from an operator, not {operator!r:.80}.{hint}")
        self._admit([operator])
        return self._node(operator)

    add_op = add_node_by_op

    # Finding.

    def get_all_nodes(self) -> list[GNode]:
        """Every node that computes or gives a tensor, with the constants inside operators."""
        nodes: dict[tuple[str, bool], GNode] = {}
        with self.lock:
            infos = [info for info in self.nodes if not info.children and info.kind != "output"]
            for info in infos:
                for port, position, source in inlets(info) if info.is_operator else ():
                    if isinstance(source, Fixed):
                        const = held_const(self, info, port, position)
                        nodes.setdefault((const.name, True), const)
                nodes[info.id, False] = GNode(self, info.id)
        return list(nodes.values())

    def find_node_by_name(self, name: str) -> GNode:
        known = {node.name: node for node in reversed(self.get_all_nodes())}
        if name not in known:
            raise InvalidValueError(f"The graph has no node {name!r:.80}.{suggestion(name, known)}")
        return known[name]

    def _node(self, given: Any) -> GNode:
        if isinstance(given, Operator) and self._members.ids.get(given) in self.document.root.nodes:
            return GNode(self, self._members.ids[given])
        if isinstance(given, str):
            is_known = given in self.derived.inference.by_id or given in self.derived.by_address
            return GNode(self, self.node(given).id) if is_known else self.find_node_by_name(given)
        if not isinstance(given, GNode | Operator):
            raise InvalidTypeError(f"A node is a GNode, an operator or a name, not {given!r:.80}.")
        if isinstance(given, Operator) or given.graph is not self:
            raise InvalidValueError(f"{given} is not in {self.name}. Add it with add_node_by_op.")
        if given.held and given.name in self.derived.by_address:
            released = GNode(self, self.node(given.name).id)
            return released if released.type == "Const" else given
        return given

    def _solid(self, given: Any) -> GNode:
        node = self._node(given)
        return GNode(self, self.release(node.id, *node.held[:2])) if node.held else node

    def _output(self, source: Any, output: Any) -> int:
        if isinstance(source, Operator):
            return source.outlet(output).output
        node = self._node(source)
        info, names = node.info, ("y",) if node.held else node.info.node_type.outputs
        number = names.index(output) if output in names else output
        is_counted = (
            node.held or all(info.outputs) or not {"num_split", "num"} & info.attributes.keys()
        )
        if (
            type(number) is not int
            or number < 0
            or (is_counted and number >= node.get_outputs_size())
        ):
            raise InvalidIndexError(f"{node.name} has no output {output!r:.80}.")
        return number

    # Modifying.

    def add_data_edge(
        self, source: NodeLike, output: int | str, target: NodeLike, input: int | str
    ) -> Self:
        """Wire an output to a free input. Both are given by number or by name."""
        with self.editing():
            start, info = self._solid(source), self._solid(target).info
            number, inlet = self._output(start, output), self._free_inlet(info.id, input)
            with self.drafting() as draft:
                count = len(info.node.inputs.get(inlet.port, ()))
                wiring.connect(draft, start.id, info.id, inlet.port, number, count)
                place = draft.find(info.id)
                *others, added = place.node.inputs[inlet.port]
                others.insert(inlet.position, added)
                wiring.feed(place.block, place.node_id, inlet.port, tuple(others))
        return self

    def _free_inlet(self, node: str, index: int | str) -> Inlet:
        """The inlet at which a new wire of this number enters a node.

        Among the wires of a port that takes many, a new one goes in before its number's.
        """
        info = self.node(node)
        listed, many = inlets(info), [port.name for port in info.ports if port.many]
        last = max((at for at, each in enumerate(listed) if each.port in many), default=None)
        if last is not None and listed[last].source and index in (last + 1, listed[last].port):
            after = listed[last + 1 : last + 2]
            if isinstance(index, str) or not after or after[0].source:
                return Inlet(listed[last].port, listed[last].position + 1, None)
        inlet = find_inlet(info, index)
        if inlet.source is not None and inlet.port not in many:
            raise InvalidValueError(f"{info}'s input {inlet.port} has an edge. Remove that first.")
        return inlet

    def add_control_edge(self, source: NodeLike, target: NodeLike) -> Self:
        """Have the target wait for the source, which then runs even if no output needs it."""
        with self.editing():
            start, end = self._solid(source), self._solid(target)
            if start not in end.get_in_control_nodes():
                self.connect(start.id, end.id, CONTROL)
        return self

    def remove_edge(
        self, source: NodeLike, output: int | str, target: NodeLike, input: int | str
    ) -> Self:
        """Remove a data edge, or with -1 for the output and the input a control edge."""
        with self.editing():
            start, end = self._node(source), self._node(target)
            if output == input == CONTROL_INDEX:
                if start not in (waited_for := end.get_in_control_nodes()):
                    raise InvalidValueError(
                        f"No control edge runs from {start.name} to {end.name}."
                    )
                self.disconnect(end.id, CONTROL, waited_for.index(start))
                return self
            fed, number = end.get_in_data_node(input), self._output(start, output)
            if fed is None or (fed[0].name, fed[1]) != (start.name, number):
                found = f"{fed[0].name}:{fed[1]} feeds" if fed else "nothing feeds"
                raise InvalidValueError(
                    f"No edge runs from {start.name}:{output} to {end.name}:{input}: {found} that."
                )
            port, position, _ = find_inlet(end.info, input)
            self._solid(fed[0])
            self.disconnect(end.id, port, position)
        return self

    def remove_node(self, node: NodeLike) -> Self:
        """Remove a node with its edges. `remove` would join what fed it to what it fed."""
        with self.editing():
            info = self._solid(node).info
            with self.drafting() as draft:
                place = draft.find(info.id)
                readers = place.block.consumers(place.node_id)
                wiring.redirect(place.block, readers, {}, cut=place.node_id)
            self.remove(info.id)
        return self


def _is_pair(given: Any) -> bool:
    return (
        isinstance(given, tuple) and len(given) == 2 and not isinstance(given[1], GNode | Operator)
    )


def _listed(given: Any) -> list[Any]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return (
        [given]
        if is_one or (_is_pair(given) and not isinstance(given[0], str | tuple))
        else list(given)
    )

"""From a program to a design, by way of the Cells that its author would have written."""

import inspect
import keyword
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cellcraft.catalogue import Attribute, NodeType, Port, observer
from cellcraft.design.document.structure import PARAMETER, Link, Mode, Node
from cellcraft.design.history import State
from cellcraft.design.operators.registry import AnyLiteral, is_operator
from cellcraft.design.probe import leaves
from cellcraft.design.tracing.from_cell import sketch_of, state_of
from cellcraft.design.tracing.programs.nesting import Body, free_key, nest
from cellcraft.design.tracing.programs.program import (
    Call,
    Member,
    Module,
    Operation,
    Program,
    Return,
    Unknown,
    is_constant,
    like,
    map_tensors,
)
from cellcraft.design.tracing.sketch import Sketch, layer_type
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.nn.containers import CellList, SequentialCell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Value

LARGEST_CONSTANT = 128
"""A constant of more elements is kept with the weights, and is not written out in the design."""


def design_of(program: Program) -> State:
    """The root's nameless member, if it has one, is a layer that is the whole network."""
    root = nest(program)
    whole = root.target.members.get("")
    cell = whole if isinstance(whole, Cell) else _Cells(program, root).make(root.target)
    sketch = sketch_of(cell, [tensor.value.desc for tensor in program.inputs])
    nodes = list(_nodes(sketch))
    unfollowing = _unfollowing(program, nodes)
    for holder, node in nodes:
        follows_input = _role(holder, node) not in unfollowing
        holder.block.put(_revised(node, holder.objects.get(node.id), program, follows_input))
    return state_of(sketch)


class _Cells:
    def __init__(self, program: Program, root: Body) -> None:
        self._program = program
        self._bodies = {body.target: body for body in reversed(list(root.walk()))}
        self._used = {id(step.target) for body in root.walk() for step in body.steps}
        self._cells: dict[Module, Cell] = {}
        self._tables: dict[Value, Parameter] = {}
        self._names = dict(program.constant_names)
        for body in root.walk():
            for tensor in (*body.reads, *body.results):
                if name := body.names.get(tensor.value):
                    self._names.setdefault(tensor.value, name)

    def make(self, member: Member) -> Any:
        if not isinstance(member, Module):
            return member
        if member not in self._cells:
            make = self._block if member.kind == "block" else self._container
            self._cells[member] = make(member)
        return self._cells[member]

    def _container(self, module: Module) -> Cell:
        cells = {name: self.make(member) for name, member in module.members.items()}
        if module.kind == "list":
            return CellList(cells.values())
        return SequentialCell(list(cells.values()) if module.is_numbered else cells)

    def _is_needed(self, member: Member) -> bool:
        """A member that holds no weights and is never called would only be in the way."""
        inside = [member, *(member.descendants() if isinstance(member, Module) else ())]
        return any(
            id(each) in self._used
            or isinstance(each, Parameter)
            or (isinstance(each, Cell) and any(members.named_parameters(each)))
            for each in inside
        )

    def _block(self, module: Module) -> Cell:
        cell: Cell = type(module.class_name, (Cell,), {})()
        body = self._bodies.get(module)
        for call in (step for step in body.steps if isinstance(step, Call)) if body else ():
            call.replace_reads(lambda tensor: self._held(tensor, module, cell))
        for name, member in module.members.items():
            if self._is_needed(member):
                members.attach(cell, name, self.make(member))
        if body:
            self._give_body(cell, body)
        return cell

    def _held(self, tensor: Tensor, module: Module, cell: Cell) -> Tensor:
        """A constant as the module that uses it holds it."""
        if not is_constant(tensor):
            return tensor
        name = self._names.get(tensor.value, "constant")
        if tensor.size <= LARGEST_CONSTANT:
            if not hasattr(cell, name):  # A traced constant is named after its attribute.
                vars(cell)[name] = tensor
            return tensor
        if tensor.value not in self._tables:
            table = self._tables[tensor.value] = Parameter(tensor, requires_grad=False)
            self._program.buffers[table.value] = False
        table = self._tables[tensor.value]
        if not any(member is table for member in module.members.values()):
            module.members[free_key(module, name)] = table
        return table

    def _give_body(self, cell: Cell, body: Body) -> None:
        def construct(*inputs: Tensor) -> Any:
            tensors = {own.value: given for own, given in zip(body.reads, inputs, strict=True)}
            for step in body.steps:
                results = leaves(self._run(step, tensors, cell.training))
                tensors |= {own.value: new for own, new in zip(step.results, results, strict=False)}
            outputs = tuple(tensors[result.value] for result in body.results)
            return outputs[0] if len(outputs) == 1 else outputs

        returned = {
            step.results[0].value: step.target.name
            for step in body.steps
            if isinstance(step.target, Return)
        }
        inputs = _distinct([self._name(t, body.names, "x") for t in body.reads])
        outputs = [self._name(t, returned, "output") for t in body.results]
        if len(outputs) == 1 and outputs[0].startswith("output"):
            outputs = ["output"]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in inputs])
        vars(construct)["__signature__"] = signature
        vars(cell).update(construct=construct, output_names=_distinct(outputs))

    def _name(self, tensor: Tensor, own: Mapping[Value, str], otherwise: str) -> str:
        return own.get(tensor.value) or self._names.get(tensor.value, otherwise)

    def _run(self, step: Call | Body, tensors: Mapping[Value, Tensor], training: bool) -> Any:
        def present(tensor: Tensor) -> Tensor:
            return tensors.get(tensor.value, tensor)

        if isinstance(step, Body):
            return self.make(step.target)(*map(present, step.reads))
        arguments = map_tensors(present, step.arguments)
        arguments |= {key: training for key, value in arguments.items() if isinstance(value, Mode)}
        match step.target:
            case Return():
                return arguments["x"]
            case Unknown(name, reason):
                return _noted(name, arguments | {"reason": (reason, len(step.results))}, step)
            case Operation(number):
                name = self._program.operations[number].type
                return _noted(name, arguments | {"reason": number}, step)
            case NodeType():
                return step.target.target(**arguments)
        return step.target(**arguments)


def _distinct(names: list[str]) -> list[str]:
    return [
        f"{name}_{count + 1}" if (count := names[:at].count(name)) else name
        for at, name in enumerate(names)
    ]


def _noted(name: str, arguments: Mapping[str, Any], call: Call) -> Any:
    """Tell the tracer of a call that is not run. `_revised` then makes its node what it is."""
    tracer, results = observer.get(), tuple(map(like, call.results))
    assert tracer is not None
    return tracer.call_function(_unknown_type(name), arguments, lambda: results)


def _unknown_type(name: str) -> NodeType:
    ports = (Port("tensors", many=True),)
    attributes = {"reason": Attribute(AnyLiteral(), "", name="reason")}
    return NodeType(name, "", "", name, lambda tensors, reason: None, False, ports, attributes)


def _nodes(sketch: Sketch) -> Iterator[tuple[Sketch, Node]]:
    yield from ((sketch, node) for node in sketch.block.walk())
    for inner in sketch.inner.values():
        yield from _nodes(inner)


def _role(holder: Sketch, node: Node) -> tuple[str, ...]:
    """The same for nodes that may become one node of a shared block."""
    return holder.block.name, node.id, node.type


def _unfollowing(program: Program, nodes: list[tuple[Sketch, Node]]) -> set[tuple[str, ...]]:
    """The roles of the layers whose input sizes must stay written, since no input tells them."""
    if program.failure or any(isinstance(call.target, Unknown) for call in program.calls):
        return {_role(*each) for each in nodes}
    read = {tensor.value for call in program.calls for tensor in call.reads}
    following = {
        id(call.target)
        for call in program.calls
        if isinstance(call.target, Cell)
        and not any(p.value in read for _, p in members.named_parameters(call.target))
        and _follows(call.target, call.reads[0])
    }
    called = {(id(holder.at(n.reuses)), n.reuses[-1]) for holder, n in nodes if n.reuses}
    return {
        _role(holder, node)
        for holder, node in nodes
        if id(holder.objects.get(node.id)) not in following
        or not (node.inputs or holder.block.in_sequence(node.parent))
        or (id(holder), node.id) in called
    }


def _follows(layer: Cell, first: Tensor) -> bool:
    inferred = {name: each for name, each in layer.attributes.items() if each.is_inferred}
    others = {name: v for name, v in layer.attribute_values.items() if name not in inferred}
    return all(
        each.follows.rule(first.shape, others) == layer.attribute_values[name]
        for name, each in inferred.items()
    )


def _revised(node: Node, member: Any, program: Program, follows_input: bool) -> Node:
    """With what a Cell cannot say about it."""
    if is_operator(node.type) and isinstance(number := node.attributes["reason"], int):
        return _as_operator(node, program.operations[number])
    attributes = dict(node.attributes)
    metadata: dict[str, Any] = {}
    if member is not None and node.name and not _is_usual(node.name):
        metadata["name"] = node.name
    if node.type == PARAMETER and (start := _usual_start(node.name, member)):
        attributes["init"] = start
    if node.type == PARAMETER and member.value in program.buffers:
        attributes["requires_grad"] = False
        metadata |= {} if program.buffers[member.value] else {"persistent": False}
    elif is_operator(node.type):
        reason, count = attributes.pop("reason")
        metadata |= {"reason": reason, "outputs": [f"{node.name}:{at}" for at in range(count)]}
    elif follows_input and (node_type := layer_type(member)):
        declared = node_type.attributes
        attributes = {k: v for k, v in attributes.items() if not declared[k].is_inferred}
    return replace(node, attributes=attributes, metadata=metadata)


def _as_operator(node: Node, operator: Node) -> Node:
    wires = iter(node.inputs.get("tensors", ()))
    inputs = {
        port: tuple(next(wires) if isinstance(source, Link) else source for source in sources)
        for port, sources in operator.inputs.items()
    }
    outputs = [f"{node.name}:{at}" for at in range(len(operator.metadata.get("outputs", ())))]
    metadata = {key: operator.metadata[key] for key in operator.metadata.keys() & {"reason"}}
    metadata["outputs"] = outputs
    return replace(node, attributes=operator.attributes, inputs=inputs, metadata=metadata)


def _usual_start(name: str, parameter: Parameter) -> str | None:
    """How a Parameter of this name starts, as trained values no longer tell."""
    if name in ("weight", "running_var") and parameter.ndim == 1 and parameter.starts_as != "zeros":
        return "ones"
    is_offset = name.endswith(("bias", "running_mean")) and parameter.ndim == 1
    return "zeros" if is_offset else None


def _is_usual(name: str) -> bool:
    """Whether generated code would give a member this name anyway."""
    return name.isidentifier() and not keyword.iskeyword(name) and name not in ("l", "I", "O")

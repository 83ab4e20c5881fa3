"""From a program's flat list of calls to the body of each module, with its inputs and outputs.

A design asks more of a block than Python does of a class: it calls only its own members, does the
same at every call, and gets every tensor through a port. A tensor that came another way, such as
through an attribute, gets a port. A module that breaks the other rules is dissolved: it keeps its
members, and its calls count as its caller's.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from cellcraft.catalogue import NodeType
from cellcraft.design.probe import leaves
from cellcraft.design.tracing.programs.program import (
    Call,
    Module,
    Program,
    Return,
    Scope,
    is_constant,
    map_tensors,
)
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Symbolic, Value
from cellcraft_kernel.graph.dims import symbols_in

SMALLEST_GROUP = 5
"""The number of calls from which mask and position arithmetic gets a block of its own."""


@dataclass(eq=False)
class Body:
    """One call of a module. Like a Call, it has a target, tensors that it reads, and results."""

    target: Module
    names: dict[Value, str] = field(default_factory=dict)
    steps: list[Call | Body] = field(default_factory=list)
    reads: list[Tensor] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)

    def walk(self) -> Iterator[Body]:
        yield self
        for step in self.steps:
            yield from step.walk() if isinstance(step, Body) else ()


def nest(program: Program) -> Body:
    """The root's body. Containers that cannot be ours change their kind on the way."""
    program.drop_dead_calls()
    return _Nesting(program).root


class _Nesting:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._dissolved: set[Module] = set()
        self._inside = cache(lambda module: set(map(id, module.descendants())))
        while True:
            self.root = self._bodies()
            self._wire()
            if not (misfits := set(self._misfits()) - {self.root.target}):
                break
            self._dissolve(misfits)
        self._group_bookkeeping()
        self._wire()

    def _bodies(self) -> Body:
        scope = self._program.root
        bodies = {scope: Body(scope.module, scope.names)}

        def body_of(scope: Scope) -> Body:
            if scope not in bodies:
                assert scope.parent is not None
                bodies[scope] = Body(scope.module, scope.names)
                body_of(scope.parent).steps.append(bodies[scope])
            return bodies[scope]

        for call in self._program.calls:
            body_of(call.scope).steps.append(call)
        called = {body.target for body in bodies.values()} | self._dissolved
        for module in scope.module.descendants():
            if isinstance(module, Module) and module.kind == "sequential" and module not in called:
                module.kind = "list" if module.is_numbered else "block"
        for body in bodies[scope].walk():
            self._adopt_runs(body, called)
        return bodies[scope]

    def _adopt_runs(self, body: Body, called: set[Module]) -> None:
        """A module that is never called, such as a dict of layers, takes its members' calls."""
        for module in _blocks_in(body.target):
            if module in called:
                continue
            calls = [at for at, step in enumerate(body.steps) if _calls_member(step)]
            own = [at for at in calls if id(body.steps[at].target) in self._inside(module)]
            if own and own == [at for at in calls if own[0] <= at <= own[-1]]:
                run = slice(own[0], own[-1] + 1)
                body.steps[run] = [Body(module, steps=body.steps[run])]

    # Ports

    def _wire(self) -> None:
        program = self._program
        self._made = {t.value: t for call in program.calls for t in call.results}
        self._made |= {tensor.value: tensor for tensor in program.inputs}
        for body in reversed(list(self.root.walk())):
            self._find_inputs(body)
        self.root.reads = program.inputs
        self.root.results = [step.results[0] for step in self.root.steps if _is_return(step)]
        for body in self.root.walk():
            read = {tensor.value for step in body.steps for tensor in step.reads}
            read |= {tensor.value for tensor in body.results}
            for step in body.steps:
                if isinstance(step, Body):
                    step.results = [tensor for tensor in step.results if tensor.value in read]

    def _find_inputs(self, body: Body) -> None:
        """It also sets `results` to all that the body makes, with what it returns in front."""
        returns_first = sorted(body.steps, key=lambda step: not _is_return(step))
        body.results = [tensor for step in returns_first for tensor in step.results]
        made, inside = {tensor.value for tensor in body.results}, self._inside(body.target)
        reads = {
            tensor.value: tensor
            for step in body.steps
            for tensor in step.reads
            if not (tensor.value in made or is_constant(tensor) or id(tensor) in inside)
        }
        given = [self._made[value] for value in body.names if value in self._made]
        for call in (step for step in body.steps if isinstance(step, Call)):
            for name in sorted(symbols_in(tuple(leaves([*call.arguments.values()])))):
                at_hand = *call.reads, *reads.values()
                if not any(_has_size(tensor, name) for tensor in at_hand):
                    source = next(t for t in (*given, *self._program.inputs) if _has_size(t, name))
                    reads[source.value] = source
        named = [reads.pop(value) for value in body.names if value in reads]
        body.reads = [*named, *reads.values()]

    # Modules that cannot be blocks

    def _misfits(self) -> Iterator[Module]:
        outlines: dict[Module, str] = {}
        for body in self.root.walk():
            module = body.target
            called = {id(step.target) for step in body.steps}
            foreign = (called & self._inside(self.root.target)) - self._inside(module)
            if module.kind == "sequential" and not self._is_chain(body):
                is_list = module.is_numbered and body is not self.root
                module.kind = "list" if is_list else "block"
            if (
                module.kind == "list"
                or foreign
                or outlines.setdefault(module, outline := _outline(body)) != outline
            ):
                yield module

    def _is_chain(self, body: Body) -> bool:
        steps = [step for step in body.steps if not _is_return(step)]
        children = body.target.children
        if steps and steps[-1] is self._program.failure:
            children = children[: len(steps)] + [
                each for each in children[len(steps) :] if isinstance(each, Module)
            ]
        flow = [body.reads, *(step.results for step in steps)]
        ends = [step.reads for step in body.steps if _is_return(step)] or [body.results]
        wanted = [*(step.reads for step in steps), *ends]
        return (
            [id(step.target) for step in steps] == list(map(id, children))
            and all(len(tensors) == 1 for tensors in (*flow, *wanted, body.results))
            and [each[0].value for each in flow] == [each[0].value for each in wanted]
        )

    def _dissolve(self, modules: set[Module]) -> None:
        self._dissolved |= modules
        root = self._program.root
        returned: dict[Value, Tensor] = {}

        def surviving(scope: Scope) -> Scope:
            while scope.parent and scope.module in modules:
                scope = scope.parent
            return scope

        calls, scopes = [], {root}
        for call in self._program.calls:
            call.replace_reads(lambda tensor: returned.get(tensor.value, tensor))
            if _is_return(call) and surviving(call.scope) is not call.scope:
                returned[call.results[0].value] = call.reads[0]
                continue
            scope = call.scope = surviving(call.scope)
            calls.append(call)
            while scope.parent and scope not in scopes:
                scopes.add(scope)
                scope.parent = surviving(scope.parent)
                scope = scope.parent
        for scope in scopes:
            scope.names = {
                returned[value].value if value in returned else value: name
                for value, name in scope.names.items()
            }
        self._program.calls = calls

    # Masks and positions

    def _group_bookkeeping(self) -> None:
        """What follows from sizes, ids and masks alone would hide the layers, and gets a block."""
        plain = {t.value for t in self._program.inputs if t.value.dtype.kind != "f" and t.ndim < 3}
        for call in self._program.calls:
            is_pure = isinstance(call.target, NodeType) and "seed" not in call.target.attributes
            if is_pure and all(t.value in plain or is_constant(t) for t in call.reads):
                plain.update(result.value for result in call.results)
        for body in {body.target: body for body in reversed(list(self.root.walk()))}.values():
            inner = {t.value for step in body.steps for t in step.results}
            group: list[Call | Body] = []
            for step in body.steps:
                is_plain = isinstance(step, Call) and step.results[0].value in plain
                if is_plain and not any(tensor.value in inner for tensor in step.reads):
                    group.append(step)
                    inner -= {result.value for result in step.results}
            others = [step for step in body.steps if step not in group]
            if len(group) >= SMALLEST_GROUP and any(map(_calls_member, others)):
                has_masks = any(step.results[0].dtype == "bool" for step in group)
                module = Module("Masks" if has_masks else "Positions")
                name = free_key(body.target, module.class_name.lower())
                body.target.members = {name: module, **body.target.members}
                names = {tensor.value: "" for tensor in body.reads} | body.names
                body.steps = [Body(module, names, group), *others]


def free_key(module: Module, wanted: str) -> str:
    numbered = (f"{wanted}_{number}" for number in range(2, len(module.members) + 3))
    return next(name for name in (wanted, *numbered) if name not in module.members)


def _blocks_in(module: Module) -> Iterator[Module]:
    for child in module.children:
        if isinstance(child, Module):
            yield from (child,) if child.kind == "block" else _blocks_in(child)


def _is_return(step: Call | Body) -> bool:
    return isinstance(step.target, Return)


def _calls_member(step: Call | Body) -> bool:
    return isinstance(step.target, Module | Cell)


def _has_size(tensor: Tensor, name: str) -> bool:
    """Whether a design can read the symbol from the tensor: a size is a multiple of it."""
    return any(
        isinstance(size, Symbolic) and [factors for factors, _ in size.terms] == [(name,)]
        for size in tensor.shape
    )


def _outline(body: Body) -> str:
    """The same text for bodies that one block can stand for."""
    made = [*body.reads, *(tensor for step in body.steps for tensor in step.results)]
    numbers = {tensor.value: number for number, tensor in enumerate(made)}

    def label(tensor: Tensor) -> object:
        is_held = isinstance(tensor, Parameter) or is_constant(tensor)
        return numbers.get(tensor.value, id(tensor.value) if is_held else None), "tensor"

    lines: list[object] = [len(body.reads), list(map(label, body.results))]
    for step in body.steps:
        given = step.arguments if isinstance(step, Call) else {"": step.reads}
        target = step.target if isinstance(step.target, tuple) else id(step.target)
        lines.append((target, map_tensors(label, given)))
    return repr(lines)

"""What a network did on one example, in terms of our layers and functions and of no framework."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from cellcraft.catalogue import NodeType
from cellcraft.design.document.structure import Node
from cellcraft.design.probe import leaves, map_leaves
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Value

Member: TypeAlias = "Module | Cell | Parameter"


@dataclass(eq=False)
class Module:
    """An instance of one of the author's classes, or a container. Its Cells are layers."""

    class_name: str
    kind: Literal["block", "sequential", "list"] = "block"
    members: dict[str, Member] = field(default_factory=dict)

    @property
    def children(self) -> list[Module | Cell]:
        return [each for each in self.members.values() if not isinstance(each, Parameter)]

    @property
    def is_numbered(self) -> bool:
        """Whether it holds only children, which are called 0, 1 and so on."""
        return list(self.members) == [str(index) for index in range(len(self.children))]

    def descendants(self) -> Iterator[Member]:
        for member in self.members.values():
            yield member
            if isinstance(member, Module):
                yield from member.descendants()
            elif isinstance(member, Cell):
                yield from (parameter for _, parameter in members.named_parameters(member))


@dataclass(eq=False)
class Scope:
    """One call of a module."""

    module: Module
    parent: Scope | None
    names: dict[Value, str] = field(default_factory=dict)
    """What its author calls the tensors that it was given."""


class Return(NamedTuple):
    """As a call's target: its one argument is a result of the scope, under this name."""

    name: str


class Unknown(NamedTuple):
    """As a call's target: something that has no translation. Its one argument lists its tensors."""

    name: str
    """With its framework's name in front, as in "torch.fft_rfft"."""
    reason: str
    """Words that continue the node's name."""


class Operation(NamedTuple):
    """As a call's target: one of the program's `operations`. Its one argument lists its tensors."""

    number: int


@dataclass(eq=False)
class Call:
    target: NodeType | Cell | Return | Unknown | Operation
    """A function's type, or a layer."""
    arguments: dict[str, Any]
    """Tensors among them are inputs, results of calls, Parameters, or constants with values."""
    results: list[Tensor]
    scope: Scope
    place: object = None
    """Where in the source it was made."""

    @property
    def reads(self) -> list[Tensor]:
        return [item for item in leaves([*self.arguments.values()]) if isinstance(item, Tensor)]

    def replace_reads(self, replacement: Callable[[Tensor], Tensor]) -> None:
        self.arguments = map_tensors(replacement, self.arguments)


@dataclass
class Program:
    root: Scope
    inputs: list[Tensor]
    calls: list[Call]
    """In the order in which they were made. The root's Returns are the network's outputs."""
    buffers: dict[Value, bool] = field(default_factory=dict)
    """The Parameters that never learn, and for each whether the framework saves it."""
    constant_names: dict[Value, str] = field(default_factory=dict)
    failure: Call | None = None
    """The call whose shapes did not fit, at which the program ends."""
    operations: list[Node] = field(default_factory=list)
    """Operator nodes that go into the design as they are. A call's tensors fill their Links."""

    def drop_dead_calls(self) -> None:
        needed: set[Value] = set()
        kept = []
        for call in reversed(self.calls):
            is_output = call.scope is self.root and isinstance(call.target, Return)
            if is_output or any(result.value in needed for result in call.results):
                needed.update(tensor.value for tensor in call.reads)
                kept.append(call)
        self.calls = kept[::-1]


def is_constant(tensor: Tensor) -> bool:
    return tensor.value.has_array and not isinstance(tensor, Parameter)


def map_tensors(function: Callable[[Tensor], Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    def mapped(item: Any) -> Any:
        return function(item) if isinstance(item, Tensor) else item

    return {name: map_leaves(mapped, value) for name, value in arguments.items()}


def like(tensor: Tensor) -> Tensor:
    """A tensor of the same shape and dtype, with an identity of its own and no values."""
    return Tensor.wrap(Value(tensor.value.desc))

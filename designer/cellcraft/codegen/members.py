"""The members of each block instance: their names, and the expressions that construct them."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

from cellcraft.codegen.flow import packing, structure
from cellcraft.codegen.syntax import (
    Bracketed,
    Expr,
    Mark,
    Passed,
    Statement,
    call,
    literal,
    outline,
    text_of,
    unbound,
)
from cellcraft.codegen.target import Target, Values
from cellcraft.convert.identifiers import Namespace, is_plain_name
from cellcraft.design.analysis.cells import is_member
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Link


class Members:
    """Names and constructs the members of every instance."""

    def __init__(
        self, root: NodeInfo, target: Target, construct_block: Callable[[NodeInfo], Expr]
    ) -> None:
        self._root = root
        self.target, self._construct_block = target, construct_block
        self._names: dict[str, dict[str, str]] = {}
        self._positions: dict[str, int] = {}
        self._sequences: dict[str, bool] = {}

    def of(self, instance: NodeInfo) -> list[NodeInfo]:
        return list(filter(is_member, instance.children))

    def is_sequence(self, instance: NodeInfo | None) -> bool:
        """Whether it only calls members 0, 1, … in turn, as a subclass of SequentialCell does.

        None, the parent of the top level's nodes, stands for the root.
        """
        instance = instance or self._root
        if instance.kind != "block":
            return False
        if instance.id not in self._sequences:
            self._sequences[instance.id] = _is_numbered_chain(instance)
        return self._sequences[instance.id]

    def name(self, info: NodeInfo) -> str:
        """The attribute or key that holds a member."""
        if self.is_sequence(info.parent):
            return info.node.name
        block, parent = info.block, info.node.parent
        key = f"{block.id}{parent}"
        if key not in self._names:
            space = Namespace(self.target.reserved)
            self._names[key] = {
                node.id: (node.name or str(index))
                if (parent and (node.name or "0").isdecimal())
                or (self.target.has_original_names and node.metadata.get("name") == node.name)
                else space.claim(node.name or "net")
                for index, node in sorted(
                    enumerate(block.children(parent)),
                    key=lambda n: n[1].type in ("Input", "Output"),
                )
            }
        return self._names[key][info.node.id]

    def reach(self, info: NodeInfo, start: NodeInfo | None = None) -> str:
        """The expression for a member inside the instance `start`: `self.blocks[0].conv`."""
        if info.node.parent is not None and info.parent:
            if info.id not in self._positions:
                self._positions |= {child.id: i for i, child in enumerate(info.parent.children)}
            return f"{self.reach(info.parent, start)}[{self._positions[info.id]}]"
        if not info.node.name:
            return "net"
        parent = info.parent
        outer = "self" if parent is None or parent is start else self.reach(parent, start)
        if self.is_sequence(parent):
            return f"{outer}[{info.node.name}]"
        name = self.name(info)
        if is_plain_name(name):
            return f"{outer}.{name}"
        return text_of(call("getattr", outer, literal(name)))

    def path(self, info: NodeInfo) -> list[str]:
        outer = self.path(info.parent) if info.parent else []
        return [*outer, self.name(info)] if info.path else outer

    def optional(self, instances: list[NodeInfo]) -> set[str]:
        """The names of the members that only some of one class's instances have."""
        names = [{info.node.name for info in self.of(instance)} for instance in instances]
        return set.union(*names) - set.intersection(*names)

    def assignments(self, instances: list[NodeInfo]) -> dict[str, list[Statement]]:
        """The constructor of each. A Cell that differs in more than values is passed to it."""
        if self.is_sequence(instances[0]):
            return {
                each.id: [(self._sequence("super().__init__", self.of(each)),)]
                for each in instances
            }
        cells = [info for instance in instances for info in self.of(instance) if info.is_cell]
        made = {info.id: self.construct(info) for info in cells}
        forms: dict[str, set[str]] = {}
        for info in cells:
            forms.setdefault(self.name(info), set()).add(outline(made[info.id]))

        def assignment(info: NodeInfo) -> Expr:
            name = self.name(info)
            if not info.is_cell:
                values = Values(info, self.target, {})
                return Mark((info.id,)), self.target.tensor_member(name, values)
            is_passed = len(forms[name]) > 1
            member = Passed(unbound(made[info.id]), name) if is_passed else made[info.id]
            return self.target.assignment(name, member)

        return {each.id: [(assignment(info),) for info in self.of(each)] for each in instances}

    def construct(self, info: NodeInfo) -> Expr:
        if info.kind == "block":
            return Mark((info.id,)), self._construct_block(info)
        if info.kind == "layer":
            return Mark((info.id,)), self.target.layer(Values(info, self.target, {}))
        container = self.target.containers[info.kind]
        if info.kind == "sequential" and not any(child.node.name for child in info.children):
            return Mark((info.id,)), self._sequence(container, info.children)
        items = tuple(map(self.construct, info.children))
        contents: Expr = Bracketed("[", items, "]", may_repeat=True)
        if any(child.node.name for child in info.children):
            keys = [literal(self.name(child)) for child in info.children]
            pairs = tuple((key, ": ", item) for key, item in zip(keys, items, strict=True))
            contents = call("OrderedDict", Bracketed("{", pairs, "}"))
        return Mark((info.id,)), call(container, contents)

    def _sequence(self, function: str, members: list[NodeInfo]) -> Expr:
        return call(function, *self.target.in_sequence(tuple(map(self.construct, members))))


def _is_numbered_chain(instance: NodeInfo) -> bool:
    inner = instance.children
    members = [info for info in inner if info.kind not in ("input", "output")]
    ends = [[info for info in inner if info.kind == kind] for kind in ("input", "output")]
    if not members or any(len(each) != 1 for each in ends) or packing(instance) != "separate":
        return False
    chain = [*ends[0], *members, *ends[1]]
    return all(
        info.is_cell
        and info.kind != "list"
        and info.node.name == str(index)
        and structure(info) == 0
        for index, info in enumerate(members)
    ) and all(list(b.node.inputs.values()) == [(Link(a.node.id),)] for a, b in pairwise(chain))

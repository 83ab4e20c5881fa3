"""The statements that one block instance would have if it were a class of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from cellcraft.codegen.identifiers import GLOBALS, Namespace
from cellcraft.codegen.syntax import Expr, Group, Mark, as_tuple, call, literal, text_of
from cellcraft.codegen.target import Target, Values
from cellcraft.design.cells import is_member
from cellcraft.design.document import Fixed, Link, Source
from cellcraft.design.instances import NodeInfo

Statement = tuple[Expr, ...]
"""A simple statement, or the head and the one line of a loop."""


class Members:
    """Names and constructs the members of every instance."""

    def __init__(self, target: Target, construct_block: Callable[[NodeInfo], Expr]) -> None:
        self.target, self._construct_block = target, construct_block
        self._names: dict[str, dict[str, str]] = {}
        self._positions: dict[str, int] = {}

    def of(self, instance: NodeInfo) -> list[NodeInfo]:
        return list(filter(is_member, instance.children))

    def name(self, info: NodeInfo) -> str:
        """The attribute or key that holds a member."""
        block, parent = info.block, info.node.parent
        key = f"{block.id}{parent}"
        if key not in self._names:
            space = Namespace(self.target.reserved)
            self._names[key] = {
                node.id: (node.name or str(index))
                if parent and (node.name or "0").isdecimal()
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
        return f"{outer}.{self.name(info)}"

    def path(self, info: NodeInfo) -> list[str]:
        outer = self.path(info.parent) if info.parent else []
        return [*outer, self.name(info)] if info.path else outer

    def assignments(self, instance: NodeInfo) -> list[Statement]:
        statements: list[Statement] = []
        for info in self.of(instance):
            if info.is_cell:
                statements.append(((f"self.{self.name(info)} = ", self.construct(info)),))
            else:
                made = self.target.tensor_member(self.name(info), Values(info, self.target, {}))
                statements.append(((Mark((info.id,)), made),))
        return statements

    def construct(self, info: NodeInfo) -> Expr:
        if info.kind == "block":
            return Mark((info.id,)), self._construct_block(info)
        if info.kind == "layer":
            return Mark((info.id,)), self.target.layer(Values(info, self.target, {}))
        items = tuple(map(self.construct, info.children))
        contents: Expr = Group("[", items, "]", may_repeat=True)
        if any(child.node.name for child in info.children):
            keys = [literal(self.name(child)) for child in info.children]
            pairs = tuple((key, ": ", item) for key, item in zip(keys, items, strict=True))
            contents = call("OrderedDict", Group("{", pairs, "}"))
        elif info.kind == "sequential" and self.target.base_class == "nn.Module":
            return Mark((info.id,)), call(self.target.containers[info.kind], *items)
        return Mark((info.id,)), call(self.target.containers[info.kind], contents)


class Body:
    """The statements of `construct`. A result takes the name of an operand that it outlives."""

    def __init__(self, instance: NodeInfo, members: Members, globals_: set[str]) -> None:
        self._instance, self._members, self._target = instance, members, members.target
        inner = list(instance.members.values())
        self._outputs = [info for info in inner if info.kind == "output"]
        block = inner[0].block if inner else instance.block
        needed = block.upstream(*(info.node.id for info in self._outputs))
        steps = [instance.members[node.id] for node in block.body() if node.id in needed]
        self._steps = [info for info in steps if info.kind not in ("input", "output")]
        self._uses = Counter(link for info in steps for link in _reads(info))
        self._space = Namespace({*GLOBALS, *globals_, "inputs", "layer"})
        self._variables: dict[Link, str] = {}
        self._live: Counter[str] = Counter()
        starts = [info for info in inner if info.kind == "input"]
        names = [self._space.claim(info.node.name) for info in starts]
        self._local = set(names)
        for info, name in zip(starts, names, strict=True):
            self._bind(Link(info.node.id), name)
        self.packing = block.packing if names else "separate"
        self.parameters = {"tuple": ["inputs"], "variadic": ["*inputs"]}.get(self.packing, names)
        self._unpack: list[Statement] = []
        if self.packing != "separate":
            targets = ", ".join(names) if names[1:] else f"({names[0]},)"
            self._unpack.append((f"{targets} = inputs",))

    def statements(self) -> list[Statement]:
        found = list(self._unpack)
        done: set[str] = set()
        last: tuple[list[Link], Expr] | None = None
        for info in self._steps:
            if info.id in done or self._is_alias(info):
                continue
            if chain := self._chain_from(info):
                done |= {member.id for member in chain}
                found += self._loop(chain)
                last = None
                continue
            value = Mark((info.id,)), self._call(info)
            pattern = self._assign(info)
            found.append(((pattern, " = ", value),))
            last = ([Link(info.node.id)], value) if pattern.isidentifier() else None
        returned = [link for info in self._outputs for link in info.node.links()]
        marks = Mark(tuple(info.id for info in self._outputs))
        if last and last[0] == returned:
            return [*found[:-1], (("return ", marks, last[1]),)]
        names = ", ".join(self._variables[link] for link in returned)
        return [*found, ((marks, f"return {names or '()'}"),)]

    def _bind(self, link: Link, name: str) -> None:
        self._variables[link] = name
        self._live[name] += self._uses[link]

    def _is_alias(self, info: NodeInfo) -> bool:
        """Parameters, constants and empty CellLists need no statement."""
        if info.kind in ("parameter", "constant") or "parameter" in info.attributes:
            owner = info.reuses or info
            slot = self._target.slot_name(owner, info.attributes.get("parameter", ""))
            place = self._members.reach(owner, self._instance)
            self._bind(Link(info.node.id), ".".join(filter(None, (place, slot))))
        elif info.kind == "list":
            (source,) = info.node.links()
            self._live[self._variables[source]] -= 1
            self._bind(Link(info.node.id), self._variables[source])
        else:
            return False
        return True

    def _chain_from(self, first: NodeInfo) -> list[NodeInfo]:
        """The members of the CellList that starts here, if a loop can call them."""
        holder = first.parent
        if holder is None or holder.kind != "list" or holder.children[0] is not first:
            return []
        previous = None
        for member in holder.children:
            links = list(member.node.links())
            plain = len(links) == len(member.node.inputs) == 1 and len(member.signals) == 1
            if not plain or member.kind == "list" or _structure(member) != 0:
                return []
            if member.node.block and _packing(member) == "tuple":
                return []
            if previous and (links != [previous] or self._uses[previous] != 1):
                return []
            previous = Link(member.node.id)
        return holder.children if previous and self._uses[previous] else []

    def _loop(self, chain: list[NodeInfo]) -> Iterator[Statement]:
        assert chain[0].parent is not None
        (source,) = chain[0].node.links()
        start = self._variables[source]
        name = self._take_name(chain[0], self._release(chain[0]))
        self._bind(Link(chain[-1].node.id), name)
        if name != start:
            yield (f"{name} = {start}",)
        marks = Mark(tuple(member.id for member in chain))
        head = f"for layer in {self._members.reach(chain[0].parent, self._instance)}:"
        yield (Mark((chain[0].parent.id,)), head), (marks, f"{name} = layer({name})")

    def _call(self, info: NodeInfo) -> Expr:
        owner = info.reuses or info
        sizes = {
            name: f"{self._variables[link]}.shape[{axis}]"
            if divisor == 1
            else f"({self._variables[link]}.shape[{axis}] // {divisor})"
            for name, (link, axis, divisor) in info.sizes.items()
        }
        values = Values(owner, self._target, sizes)

        def spell(source: Source) -> Expr:
            return (
                values.plain(source.value) if isinstance(source, Fixed) else self._variables[source]
            )

        ports: dict[str, Expr] = {}
        for port in info.ports:
            if given := list(map(spell, info.node.inputs.get(port.name, ()))):
                ports[port.name] = as_tuple(given) if port.many or given[1:] else given[0]
        if owner.kind == "function":
            return self._target.call_function(values, ports)
        callee = self._members.reach(owner, self._instance)
        if owner.kind == "layer":
            return self._target.call_layer(values, callee, ports)
        if owner.kind == "block" and _packing(owner) == "tuple" and ports:
            return call(callee, as_tuple(ports.values()))
        return call(callee, *ports.values())

    def _release(self, info: NodeInfo) -> list[str]:
        """The variables that this node is the last to read."""
        names = [self._variables[link] for link in _reads(info)]
        self._live.subtract(names)
        return [
            name for name in dict.fromkeys(names) if name in self._local and not self._live[name]
        ]

    def _take_name(self, info: NodeInfo, freed: list[str]) -> str:
        if freed:
            return freed.pop(0)
        short = (name for name in "xyz" if not self._live[name])
        name = next((n for n in short if n in self._local or n not in self._space.taken), None)
        if name not in self._local:
            name = self._space.claim(name or (info.reuses or info).node.name or info.type.lower())
            self._local.add(name)
        return name or ""

    def _assign(self, info: NodeInfo) -> str:
        freed, numbers = self._release(info), count()

        def pattern(part: Any) -> Expr:
            if isinstance(part, tuple | list):
                items = list(map(pattern, part))
                return "_" if set(items) == {"_"} else as_tuple(items)
            link = Link(info.node.id, next(numbers)) if part is not None else None
            if link is None or not self._uses[link]:
                return "_"
            freed[:] = [name for name in freed if not self._live[name]]
            self._bind(link, self._take_name(info, freed))
            return self._variables[link]

        text = text_of(pattern(_structure(info)))
        return text[1:-1] if text.startswith("(") and not text.endswith(",)") else text


def _reads(info: NodeInfo) -> list[Link]:
    return [*info.node.links(), *(source.link for source in info.sizes.values())]


def _packing(instance: NodeInfo) -> str:
    return instance.children[0].block.packing if instance.children else "separate"


def _structure(info: NodeInfo) -> Any:
    """How the call's result is nested, with 0 for each tensor."""
    owner = info.reuses or info
    if owner.kind == "sequential" and owner.children:
        return _structure(owner.children[-1])
    probe = (info.probe or owner.probe) if owner.kind in ("layer", "function") else None
    if probe and isinstance(probe.result, tuple | list):
        return probe.result
    return 0 if len(info.signals) == 1 else (0,) * len(info.signals)

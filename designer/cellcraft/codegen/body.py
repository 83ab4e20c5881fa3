"""The statements of one block instance's `construct`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any

from cellcraft.codegen.flow import Flow, Loop, is_alias, packing, reads, structure
from cellcraft.codegen.members import Members
from cellcraft.codegen.syntax import (
    Bracketed,
    Expr,
    Mark,
    Statement,
    as_tuple,
    bare,
    call,
    marked,
    text_of,
)
from cellcraft.codegen.target import Values
from cellcraft.convert.identifiers import GLOBALS, Namespace
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Fixed, Link, Source

_OPERAND_NAMES = {"*": "factor", "/": "divisor", "+": "offset", "-": "offset", "**": "power"}


class Body:
    """A result is called x, y and so on, and takes such a name from an operand that it outlives."""

    def __init__(
        self, instance: NodeInfo, members: Members, globals_: set[str], optional: Collection[str]
    ) -> None:
        self._instance, self._members, self._target = instance, members, members.target
        self._flow = Flow(instance, optional)
        self._returned = {
            link: info.node.name for info in self._flow.outputs for link in info.node.links()
        }
        inner = list(instance.members.values())
        starts = [info for info in inner if info.kind == "input"]
        self.packing = inner[0].block.packing if starts else "separate"
        is_packed = self.packing != "separate"
        self._space = Namespace({*GLOBALS, *globals_, "layer", "block", *["inputs"] * is_packed})
        self._variables: dict[Link, str] = {}
        self._live: Counter[str] = Counter()
        names = [self._space.claim(info.node.name) for info in starts]
        self._local = set(names)
        for info, name in zip(starts, names, strict=True):
            self._bind(Link(info.node.id), name)
        self.parameters = {"tuple": ["inputs"], "variadic": ["*inputs"]}.get(self.packing, names)
        self._unpack: list[Statement] = []
        if is_packed:
            targets = ", ".join(names) if names[1:] else f"({names[0]},)"
            self._unpack.append((f"{targets} = inputs",))

    def statements(self) -> list[Statement]:
        found, flow = list(self._unpack), self._flow
        for info in filter(flow.has_statement, flow.steps):
            if is_alias(info):
                self._bind_alias(info)
            elif info.id in flow.chains:
                found += self._chain(flow.chains[info.id])
            else:
                value = bare(self._expression(info))
                found.append(((self._assign(info), " = ", value),))
        results = [bare(self._read(link)) for info in flow.outputs for link in info.node.links()]
        marks = Mark(tuple(info.id for info in flow.outputs))
        listed = Bracketed("(", tuple(results), ")", is_optional=bool(results))
        return [*found, ((marks, "return ", results[0] if len(results) == 1 else listed),)]

    # Expressions

    def _read(self, link: Link) -> Expr:
        nested = self._flow.nested.get(link)
        return self._expression(nested) if nested else self._variables[link]

    def _expression(self, info: NodeInfo) -> Expr:
        given: dict[str, Expr] = {}
        if loop := self._flow.fans.get(info.id):
            name, head = self._head(loop)
            given["tensors"] = Bracketed("[", (bare(self._round(loop, name)),), "]", clause=head)
        return marked([info.id], self._call(info, {}, given))

    def _call(
        self,
        info: NodeInfo,
        operands: Mapping[Link, Expr],
        given: Mapping[str, Expr],
        callee: str | None = None,
    ) -> Expr:
        """`operands`, the ports in `given` and `callee` stand in for what would be written."""
        owner = info.reuses or info
        sizes = {
            name: f"{self._variables[link]}.shape[{axis}]"
            if divisor == 1
            else f"({self._variables[link]}.shape[{axis}] // {divisor})"
            for name, (link, axis, divisor) in info.sizes.items()
        }
        values = Values(owner, self._target, sizes)

        def spell(source: Source, port: str) -> Expr:
            if isinstance(source, Fixed):
                hint = _OPERAND_NAMES.get(owner.node_type.operator or "", port)
                return values.plain(source.value, hint)
            return operands.get(source) or self._read(source)

        ports: dict[str, Expr] = {}
        for port in info.ports:
            if port.name in given:
                ports[port.name] = given[port.name]
            elif items := [spell(each, port.name) for each in info.node.inputs.get(port.name, ())]:
                ports[port.name] = as_tuple(items) if port.many or items[1:] else items[0]
        if owner.kind == "function":
            return self._target.call_function(values, ports)
        callee = callee or self._members.reach(owner, self._instance)
        if owner.kind == "layer":
            return self._target.call_layer(values, callee, ports)
        if packing(owner) == "tuple" and ports:
            return call(callee, as_tuple(ports.values()))
        return call(callee, *ports.values())

    # Loops

    def _head(self, loop: Loop) -> tuple[str, Expr]:
        name = "block" if loop.rounds[0][0].kind == "block" else "layer"
        place = self._members.reach(loop.holder, self._instance)
        return name, (Mark((loop.holder.id,)), f"for {name} in {place}")

    def _round(self, loop: Loop, member: str) -> Expr:
        first, *rest = loop.rounds[0]
        value = self._call(first, {}, {}, member)
        for before, info in zip(loop.rounds[0], rest, strict=False):
            value = self._call(info, {Link(before.node.id): value}, {})
        return marked([info.id for info in loop.calls], value)

    def _chain(self, loop: Loop) -> Iterator[Statement]:
        source = next(loop.rounds[0][0].node.links())
        start = self._variables[source]
        links = [link for info in loop.calls for link in reads(info) if link in self._variables]
        # What every round reads stays live until the carried value has its name.
        freed = self._release([link for link in links if link == source])
        name = freed[0] if freed else self._fresh_name(loop.holder)
        if name != start:
            yield (f"{name} = {start}",)
        member, head = self._head(loop)
        self._variables[source] = name
        yield (head, ":"), (f"{name} = ", bare(self._round(loop, member)))
        self._variables[source] = start
        self._release([link for link in links if link != source])
        self._bind(Link(loop.calls[-1].node.id), name)

    # Variables

    def _bind(self, link: Link, name: str) -> None:
        self._variables[link] = name
        self._live[name] += self._flow.uses[link]

    def _bind_alias(self, info: NodeInfo) -> None:
        if info.kind == "list":
            (source,) = info.node.links()
            self._release([source])
            self._bind(Link(info.node.id), self._variables[source])
        else:
            owner = info.reuses or info
            slot = self._target.slot_name(owner, info.attributes.get("parameter", ""))
            place = self._members.reach(owner, self._instance)
            self._bind(Link(info.node.id), ".".join(filter(None, (place, slot))))

    def _variables_read(self, info: NodeInfo) -> Iterator[Link]:
        loop = self._flow.fans.get(info.id)
        for link in (
            link for each in (info, *(loop.calls if loop else ())) for link in reads(each)
        ):
            if link in self._flow.nested:
                yield from self._variables_read(self._flow.nested[link])
            elif link in self._variables:
                yield link

    def _release(self, links: list[Link]) -> list[str]:
        """Count these as read, and return the variables that nothing will read again."""
        names = [self._variables[link] for link in links]
        self._live.subtract(names)
        return [
            name for name in dict.fromkeys(names) if name in self._local and not self._live[name]
        ]

    def _is_free(self, name: str) -> bool:
        return not self._live[name] and (name in self._local or name not in self._space.taken)

    def _claim(self, wanted: str) -> str:
        if wanted not in self._local or self._live[wanted]:
            self._local.add(wanted := self._space.claim(wanted))
        return wanted

    def _fresh_name(self, info: NodeInfo) -> str:
        return self._claim(next(filter(self._is_free, "xyzuvw"), None) or _name_of(info))

    def _telling_name(self, info: NodeInfo, link: Link) -> str | None:
        """A better name than a letter: that of one of several results, where it has one."""
        owner = info.reuses or info
        names = [self._returned.get(link, "")] if len(self._returned) > 1 else []
        if len(info.signals) > 1 and owner.kind in ("layer", "block"):
            names += owner.node_type.outputs[link.output : link.output + 1]
        elif any(names) and owner.is_cell:
            names.append(owner.node.name)
        return next((name for name in names if name and not name.startswith("output")), None)

    def _assign(self, info: NodeInfo) -> str:
        freed, numbers = self._release(list(self._variables_read(info))), count()
        # An optional call leaves its result where instances without it have their value.
        freed = [name for name in freed if len(name) == 1 or self._flow.is_optional(info)]

        def pattern(part: Any) -> Expr:
            if isinstance(part, tuple | list):
                items = list(map(pattern, part))
                return "_" if set(items) == {"_"} else as_tuple(items)
            link = Link(info.node.id, next(numbers)) if part is not None else None
            if link is None or not self._flow.uses[link]:
                return "_"
            if telling := self._telling_name(info, link):
                name = self._claim(telling)
            else:
                name = next(filter(self._is_free, freed), None) or self._fresh_name(info)
            self._bind(link, name)
            return name

        text = text_of(pattern(structure(info)))
        return text[1:-1] if text.startswith("(") and not text.endswith(",)") else text


def _name_of(info: NodeInfo) -> str:
    return (info.reuses or info).node.name or info.type.lower()

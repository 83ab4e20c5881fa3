"""Which calls of a block share a statement: those nested in one expression, and those of a loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Link

CALL, OPERATOR = 2, 1
"""What each adds to the size of an expression."""
LARGEST, LARGEST_JOIN, LARGEST_JOINED = 5, 10, 3
LONGEST_ROUND = 4
"""The calls in one round of a loop."""

Round = list[NodeInfo]
"""A CellList's member and the calls after it, each of which alone reads the one before."""


class Loop(NamedTuple):
    holder: NodeInfo
    rounds: list[Round]

    @property
    def calls(self) -> list[NodeInfo]:
        return [info for calls in self.rounds for info in calls]


class Flow:
    """The statements of one instance's `construct`, in the order of its wires.

    `optional` names the members that some instances of the class lack.
    """

    def __init__(self, instance: NodeInfo, optional: Collection[str]) -> None:
        self._nodes, self._optional = instance.members, optional
        self.outputs = [info for info in self._nodes.values() if info.kind == "output"]
        self.steps = [info for info in self._depth_first() if info.kind not in ("input", "output")]
        readers = [*self.steps, *self.outputs]
        self.uses = Counter(link for info in readers for link in reads(info))
        self._reader = {link: info for info in readers for link in info.node.links()}
        self.chains: dict[str, Loop] = {}
        """Loops that pass a value from round to round, by the id of their last call."""
        self.fans: dict[str, Loop] = {}
        """Loops whose results make a list, by the id of the call that joins them."""
        self._looped: set[str] = set()
        for holder in self._nodes.values():
            if holder.kind == "list" and holder.children:
                self._find_loop(holder)
        self.nested: dict[Link, NodeInfo] = {}
        """The calls that are written where their result is read."""
        self._sizes: dict[str, int] = {}
        for info in self.steps:
            if info.id not in self._looped:
                self._nest_into(info, list(info.node.links()))
        returned = [link for info in self.outputs for link in info.node.links()]
        if returned[1:]:
            self._nest_all(returned, LARGEST_JOIN)
        elif returned and self._may_nest(returned[0]):
            self.nested[returned[0]] = self._nodes[returned[0].node]

    def has_statement(self, info: NodeInfo) -> bool:
        is_inside = info.id in self._looped or Link(info.node.id) in self.nested
        return info.id in self.chains or not is_inside

    def is_optional(self, info: NodeInfo) -> bool:
        return info.is_cell and info.node.name in self._optional

    def _depth_first(self) -> Iterator[NodeInfo]:
        """What the outputs need, with each branch finished before the next is begun."""
        seen: set[str] = set()
        pending = [(info, False) for info in reversed(self.outputs)]
        while pending:
            info, is_ready = pending.pop()
            if is_ready:
                yield info
            elif info.id not in seen:
                seen.add(info.id)
                pending.append((info, True))
                # An optional shortcut comes last, where it can take over its input's variable.
                sources = sorted(
                    (self._nodes[link.node] for link in reads(info)), key=self.is_optional
                )
                pending += [(source, False) for source in reversed(sources)]

    # Loops

    def _find_loop(self, holder: NodeInfo) -> None:
        rounds = [[member] for member in holder.children]
        if any(member.kind == "list" or not member.node.inputs for member in holder.children):
            return
        for _ in range(LONGEST_ROUND):
            ends = [Link(calls[-1].node.id) for calls in rounds]
            if not all(self.uses[end] and self._is_plain(self._nodes[end.node]) for end in ends):
                return
            loop = Loop(holder, rounds)
            starts = [next(calls[0].node.links(), None) for calls in rounds]
            if starts[1:] == ends[:-1]:
                is_closed = all(
                    self.uses[end] == sum(reads(info).count(end) for info in calls)
                    for end, calls in zip(ends, rounds[1:], strict=False)
                )
                if is_closed and starts[0] and len(set(map(_pattern, rounds, starts))) == 1:
                    self.chains[rounds[-1][-1].id] = loop
                    self._looped |= {info.id for info in loop.calls}
                return
            if any(self.uses[end] != 1 or end not in self._reader for end in ends):
                return
            following = [self._reader[end] for end in ends]
            if following[0].node.inputs.get("tensors") == tuple(ends):
                if len({_pattern(calls, None) for calls in rounds}) == 1:
                    self.fans[following[0].id] = loop
                    self._looped |= {info.id for info in loop.calls}
                return
            if len({info.id for info in following}) < len(rounds):
                return
            rounds = [[*calls, info] for calls, info in zip(rounds, following, strict=True)]

    def _is_plain(self, info: NodeInfo) -> bool:
        """Whether it is a call that gives one tensor, and is in no loop."""
        is_call = not is_alias(info) and info.kind not in ("input", "output")
        is_free = info.id not in self._looped and info.id not in self.fans
        return is_call and is_free and structure(info) == 0

    # Expressions

    def _nest_into(self, info: NodeInfo, operands: list[Link]) -> None:
        size = OPERATOR if info.node_type.operator else CALL
        if is_alias(info) or self.is_optional(info) or info.id in self.fans:
            operands = []
        elif "tensors" in info.node.inputs:
            are_small = all(self._size(link) <= LARGEST_JOINED for link in operands)
            size, operands = size + self._nest_all(operands, (LARGEST_JOIN - size) * are_small), []
        elif (info.reuses or info).kind != "function":
            # A layer's argument may be `x + y` or `x[0]`. Calls in a row read best a line each.
            operands = [link for link in operands if self._size(link) == OPERATOR]
        for link in sorted(operands, key=self._size):
            size += self._nest_all([link], LARGEST - size)
        self._sizes[info.id] = size

    def _size(self, link: Link) -> int:
        """The size of the expression for a link, or 0 if it must be a variable."""
        info = self._nodes[link.node]
        # Beside optional members, a line for each Cell lets all instances share the other lines.
        needs_a_line = self._optional and (info.reuses or info).is_cell
        return self._sizes[info.id] if self._may_nest(link) and not needs_a_line else 0

    def _may_nest(self, link: Link) -> bool:
        info = self._nodes[link.node]
        return self.uses[link] == 1 and (self._is_plain(info) or info.id in self.fans)

    def _nest_all(self, links: list[Link], room: int) -> int:
        """Nest all of them or none, and return the room that they took."""
        if (total := sum(map(self._size, links))) > room:
            return 0
        self.nested |= {link: self._nodes[link.node] for link in links if self._size(link)}
        return total


def _pattern(calls: Round, carried: Link | None) -> str:
    """The same text for rounds that one loop can stand for."""
    names: dict[Any, str] = {Link(info.node.id): str(index) for index, info in enumerate(calls)}
    names[carried] = "carried"
    parts: list[Any] = [packing(calls[0])]
    for info in calls:
        owner = info.reuses or info
        callee = (info.type, info.resolved) if owner.kind == "function" else owner.id
        parts += [
            info is calls[0] or callee,
            {port: [names.get(s, s) for s in given] for port, given in info.node.inputs.items()},
            [(names.get(link, link), *rest) for link, *rest in info.sizes.values()],
        ]
    return repr(parts)


def reads(info: NodeInfo) -> list[Link]:
    return [*info.node.links(), *(source.link for source in info.sizes.values())]


def is_alias(info: NodeInfo) -> bool:
    """Parameters, constants and empty CellLists need no call."""
    return info.kind in ("parameter", "constant", "list") or "parameter" in info.attributes


def packing(info: NodeInfo) -> str:
    has_body = info.kind == "block" and info.children
    return info.children[0].block.packing if has_body else "separate"


def structure(info: NodeInfo) -> Any:
    """How the call's result is nested, with 0 for each tensor."""
    owner = info.reuses or info
    if owner.kind == "sequential" and owner.children:
        return structure(owner.children[-1])
    probe = (info.probe or owner.probe) if owner.kind in ("layer", "function") else None
    if probe and isinstance(probe.result, tuple | list):
        return probe.result
    return 0 if len(info.signals) == 1 else (0,) * len(info.signals)

"""One class from all the instances that share its name.

Each instance has its own statements. They are aligned as a diff would align them: a value that
differs becomes an argument, and a statement that only some instances have goes under an `if`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from cellcraft.codegen.syntax import (
    Bracketed,
    Either,
    Expr,
    Hole,
    Mark,
    Page,
    Passed,
    Statement,
    as_tuple,
    call,
    literal,
    outline,
    text_of,
    with_keyword,
)
from cellcraft.codegen.target import as_given
from cellcraft.convert.identifiers import GLOBALS, Namespace
from cellcraft.design.document.instances import NodeInfo

_SIZE = re.compile("channels|features")

Versions = dict[str, Statement]
"""One statement as each instance that has it wrote it, by the instance's id."""


def align(scripts: Mapping[str, list[Statement]]) -> list[Versions]:
    """A list in which each instance finds its own statements, in order."""
    if len(scripts) == 1:
        return [{id: statement} for id, script in scripts.items() for statement in script]
    variants: dict[tuple[str, ...], list[str]] = {}
    for id, script in scripts.items():
        variants.setdefault(tuple(map(outline, script)), []).append(id)
    merged: list[tuple[str, Versions]] = []
    for outlines, ids in variants.items():
        own = [(text, {id: scripts[id][i] for id in ids}) for i, text in enumerate(outlines)]
        matcher = SequenceMatcher(None, [text for text, _ in merged], outlines, autojunk=False)
        earlier, merged = merged, []
        for tag, start, end, own_start, own_end in matcher.get_opcodes():
            theirs, mine = earlier[start:end], own[own_start:own_end]
            if tag == "equal":
                merged += [(a[0], a[1] | b[1]) for a, b in zip(theirs, mine, strict=True)]
            else:
                merged += theirs + mine
    return [versions for _, versions in merged]


@dataclass
class Column:
    """An argument of the constructor: its value in each instance that needs it."""

    hint: str
    values: dict[str, Any]
    default: Any = field(default_factory=lambda: MISSING)
    is_named: bool = False
    """Whether a person chose its name."""
    kept_as: str = ""
    """The attribute that keeps it for `construct`, if that uses it."""


class ClassWriter:
    def __init__(
        self, name: str, instances: list[NodeInfo], attributes: set[str], classes: set[str]
    ) -> None:
        self.name, self._ids = name, [instance.id for instance in instances]
        self._order = [name for instance in instances for name in instance.node_type.attributes]
        self._reserved = {*GLOBALS, *classes}
        self._locals = Namespace(self._reserved)
        self._attributes = Namespace(attributes)
        self._columns: dict[str, Column] = {}
        self._latest: list[str] = []
        self._ways_used: set[tuple[str, str]] = set()
        self._in_method = False
        self._constructor: list[tuple[int, Expr]] = []
        self._method: list[tuple[int, Expr]] = []

    def merge(
        self, constructors: Mapping[str, list[Statement]], bodies: Mapping[str, list[Statement]]
    ) -> None:
        aligned = align(constructors)
        if len(self._ids) > 1:
            self._find_named_arguments(aligned)
        self._constructor = self._lines(aligned)
        self._in_method = True
        self._method = self._lines(align(bodies))

    def _find_named_arguments(self, aligned: list[Versions]) -> None:
        """Note the arguments that a person named, before others are found that follow them."""
        self._lines(aligned)
        self._ways_used.clear()
        self._columns = {name: each for name, each in self._columns.items() if each.is_named}
        self._latest, self._locals = (
            list(self._columns),
            Namespace({*self._reserved, *self._columns}),
        )

    def _lines(self, aligned: list[Versions]) -> list[tuple[int, Expr]]:
        lines: list[tuple[int, Expr]] = []
        everyone = frozenset(self._ids)
        open_condition: frozenset[str] | None = None
        for owners, run in groupby(aligned, frozenset):
            statements = list(run)
            if owners == everyone:
                open_condition = None
            elif open_condition is not None and owners == everyone - open_condition:
                lines.append((0, "else:"))
                open_condition = None
            else:
                lines.append((0, f"if {self._condition(owners, statements[0])}:"))
                open_condition = owners
            for versions in statements:
                for depth in range(len(next(iter(versions.values())))):
                    line = self.fill({id: parts[depth] for id, parts in versions.items()})
                    lines.append((depth + (owners != everyone), line or ""))
        return lines

    def _condition(self, owners: frozenset[str], first: Versions) -> str:
        values = {id: id in owners for id in self._ids}
        for name, column in self._columns.items():
            if column.default is False and column.values == values:
                return self._use(name)
            if column.default is False and column.values == {k: not v for k, v in values.items()}:
                return f"not {self._use(name)}"
        member = re.search(r"self\.(\w+)", outline(next(iter(first.values()))))
        hint = f"{'use' if self._in_method else 'has'}_{member[1]}" if member else "variant"
        return self._use(self._new(Column(hint, values, default=False)))

    def _new(self, column: Column) -> str:
        name = self._locals.claim(column.hint)
        self._columns[name] = column
        return name

    def _use(self, name: str) -> str:
        self._latest = [name, *(other for other in self._latest if other != name)]
        if not self._in_method:
            return name
        column = self._columns[name]
        column.kept_as = column.kept_as or self._attributes.claim(name)
        return f"self.{column.kept_as}"

    def fill(self, versions: Mapping[str, Any]) -> Expr | None:
        """One expression for all versions. None stands for an argument that is left out."""
        first = next(iter(versions.values()))
        match first:
            case str():
                return first
            case Mark():
                return Mark(tuple(id for mark in versions.values() for id in mark.ids))
            case Hole():
                return self._fill_hole(versions)
            case Passed():
                default = None if len(versions) < len(self._ids) else MISSING
                return self._use(self._new(Column(first.hint, dict(versions), default)))
            case Either():
                agree = len({outline(each.simple) for each in versions.values()}) == 1
                return self.fill({k: v.simple if agree else v.general for k, v in versions.items()})
            case Bracketed():
                items = self._fill_each({id: group.items for id, group in versions.items()})
                clause = self.fill({id: group.clause for id, group in versions.items()}) or ""
                if first.may_repeat and len(items) > 1 and len(set(map(text_of, items))) == 1:
                    marks = tuple(_marks(item) for item in items[1:])
                    items, clause = [(marks, items[0])], f"for _ in range({len(items)})"
                return replace(first, items=tuple(items), clause=clause)
        return tuple(self._fill_each(versions))

    def _fill_each(self, versions: Mapping[str, tuple[Expr, ...]]) -> list[Expr]:
        columns = zip(*versions.values(), strict=True)
        filled = (self.fill(dict(zip(versions, parts, strict=True))) for parts in columns)
        return [part for part in filled if part is not None]

    def _fill_hole(self, holes: Mapping[str, Hole]) -> Expr | None:
        first = next(iter(holes.values()))
        values = {id: hole.value for id, hole in holes.items()}
        varies = first.is_argument or len(set(map(repr, values.values()))) > 1
        partial = len(values) < len(self._ids)
        fitting = [
            name
            for name in self._latest
            if all(repr(self._columns[name].values.get(id)) == repr(v) for id, v in values.items())
            and self._columns[name].default is not False
        ]
        named = [name for name in fitting if self._columns[name].hint == first.hint]
        expr: Expr
        if named and (varies or partial):
            expr = self._use(named[0])
        elif fitting and ((varies and not first.is_argument) or (partial and first.is_size)):
            expr = self._use(fitting[0])
        elif varies and not first.is_named and (derived := self._derive(values, first.hint)):
            expr = derived
        elif varies:
            default = None if partial else MISSING
            expr = self._use(self._new(Column(first.hint, values, default, first.is_named)))
        elif first.default is not MISSING and repr(first.value) == repr(first.default):
            return None
        else:
            expr = literal(first.value)
        return with_keyword(first.keyword, expr) if first.keyword else expr

    def _derive(self, values: Mapping[str, Any], hint: str) -> Expr | None:
        """Sizes that follow from an argument: `channels * 4`, `channels // 2`, `(channels,)`."""
        if all(type(value) is tuple and len(value) == 1 for value in values.values()):
            item = self._derive({id: value[0] for id, value in values.items()}, hint)
            return item and as_tuple([item])
        if any(type(value) is not int or value < 1 for value in values.values()):
            return None
        ways = list(self._ratios(values, hint)) if len(set(values.values())) > 1 else []
        # Where few instances have the value, one way may fit by chance: prefer one in use.
        for name, rest in sorted(ways, key=lambda way: way not in self._ways_used)[:1]:
            self._ways_used.add((name, rest))
            return self._use(name) + rest
        return None

    def _ratios(self, values: Mapping[str, int], hint: str) -> Iterator[tuple[str, str]]:
        for name in self._latest:
            column = self._columns[name]
            pairs: list[tuple[Any, int]] = [(column.values.get(id), v) for id, v in values.items()]
            # Beside `in_channels`, a plain `out_channels` is an argument in its own right.
            may_follow = column.is_named or hint[-1].isdecimal() or hint == "num_features"
            if not may_follow or any(type(base) is not int or base < 1 for base, _ in pairs):
                continue
            times, parts = pairs[0][1] // pairs[0][0], pairs[0][0] // pairs[0][1]
            if all(value == base * times for base, value in pairs):
                yield name, f" * {times}" if times > 1 else ""
            elif all(value * parts == base for base, value in pairs):
                yield name, f" // {parts}"

    def _signature(self) -> list[tuple[str, Column]]:
        """Inferred sizes come first, then the block's arguments, and optional ones last."""

        def place(item: tuple[str, Column]) -> tuple[bool, int]:
            name, column = item
            other = -1 if _SIZE.search(name) else len(self._order)
            position = self._order.index(name) if name in self._order else other
            return column.default is not MISSING, position

        return sorted(self._columns.items(), key=place)

    def construct(self, instance: NodeInfo) -> Expr:
        """The call that makes one of the instances."""
        arguments: list[Expr] = []
        for name, column in self._signature():
            value, keyword = column.values.get(instance.id), name * (column.default is not MISSING)
            if isinstance(value, Passed):
                arguments.append(with_keyword(name, value.expr) if keyword else value.expr)
            else:
                hole = Hole(value, name, keyword, column.default)
                arguments.append(as_given(hole, instance, column.hint))
        return call(self.name, *arguments)

    def write(self, page: Page, base: str, method: Expr | None, ending: list[str]) -> None:
        """Write the class.

        Without a method, the base class computes, and the constructor is a call of its own.
        """
        page.write(f"class {self.name}({base}):")
        kept = [f"self.{c.kept_as} = {name}" for name, c in self._columns.items() if c.kept_as]
        if self._constructor or kept or ending:
            parameters = [
                name if column.default is MISSING else f"{name}={column.default}"
                for name, column in self._signature()
            ]
            page.write(call("def __init__", "self", *parameters), 1, ":")
            for line in ("super().__init__()", *kept) if method else ():
                page.write(line, 2)
            for depth, expr in self._constructor:
                page.write(expr, 2 + depth)
            for line in ending:
                page.write(line, 2)
            if method:
                page.write("")
        if method:
            page.write(method, 1, ":")
            for depth, expr in self._method:
                page.write(expr, 2 + depth)


def _marks(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Mark):
        return (expr,)
    parts = expr.items if isinstance(expr, Bracketed) else expr if isinstance(expr, tuple) else ()
    return tuple(mark for part in parts for mark in _marks(part))

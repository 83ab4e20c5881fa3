"""Python source as a small tree, in which values are holes until all instances have been seen."""

from __future__ import annotations

import json
import math
import string
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass, field, replace
from typing import Any, TypeAlias

WIDTH = 88


@dataclass(frozen=True)
class Hole:
    """A value. If it differs between the instances of a class, it becomes an argument."""

    value: Any
    hint: str = "value"
    """What to call that argument."""
    keyword: str = ""
    default: Any = field(default_factory=lambda: MISSING)
    """Where every instance has this value, the hole and its keyword are left out."""
    is_argument: bool = False
    """Whether the design asks for an argument even if the instances agree."""
    is_size: bool = False


@dataclass(frozen=True)
class Verbatim:
    """A value that is written as this code, such as `ms.float32`."""

    code: str


@dataclass(frozen=True)
class Group:
    """Items between brackets, on one line if they fit and otherwise on one each."""

    opening: str
    items: tuple[Expr, ...]
    closing: str
    may_repeat: bool = False
    """Whether equal items are written as a comprehension."""


@dataclass(frozen=True)
class Either:
    """`simple` where it is the same for all instances but for its holes, and else `general`."""

    simple: Expr
    general: Expr


@dataclass(frozen=True)
class Mark:
    """Notes that the line is about these nodes."""

    ids: tuple[str, ...]


Expr: TypeAlias = "str | Hole | Group | Either | Mark | tuple[Expr, ...]"


def call(function: Expr, *arguments: Expr, **keywords: Expr) -> Expr:
    named = (with_keyword(name, value) for name, value in keywords.items())
    return function, Group("(", (*arguments, *named), ")")


def with_keyword(name: str, value: Expr) -> Expr:
    return replace(value, keyword=name) if isinstance(value, Hole) else (f"{name}=", value)


def as_tuple(items: Iterable[Expr]) -> Group:
    items = tuple(items)
    return Group("(", items, ",)" if len(items) == 1 else ")")


def template(text: str, **fields: Expr) -> Expr:
    """Like `text.format(**fields)`."""
    parts: list[Expr] = []
    for literal_text, name, _, _ in string.Formatter().parse(text):
        parts += [literal_text, fields[name]] if name else [literal_text]
    return tuple(parts)


def outline(expr: Expr) -> str:
    """The text without its values. Two expressions with one outline can be written as one."""
    match expr:
        case str():
            return expr
        case tuple():
            return "".join(map(outline, expr))
        case Hole():
            return f"{expr.keyword}?"
        case Group():
            return f"{expr.opening}{','.join(map(outline, expr.items))}{expr.closing}"
        case Either():
            return outline(expr.general)
    return ""


def literal(value: Any) -> Expr:
    match value:
        case Verbatim(code):
            return code
        case str():
            return json.dumps(value, ensure_ascii=False)
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case tuple():
            return as_tuple(map(literal, value))
        case list():
            return Group("[", tuple(map(literal, value)), "]")
    return repr(value)


def as_lists(value: Any) -> Any:
    return list(map(as_lists, value)) if isinstance(value, tuple) else value


def _flat(expr: Expr) -> Iterator[str | Mark]:
    if isinstance(expr, str | Mark):
        yield expr
    elif isinstance(expr, Group):
        yield expr.opening
        for index, item in enumerate(expr.items):
            yield ", " * bool(index)
            yield from _flat(item)
        yield expr.closing
    else:
        assert isinstance(expr, tuple), "holes are filled before anything is written"
        for part in expr:
            yield from _flat(part)


def text_of(expr: Expr) -> str:
    return "".join(part for part in _flat(expr) if isinstance(part, str))


class Page:
    """Lines of code, and which of them are about which node."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.marks: dict[str, list[int]] = {}

    def write(self, expr: Expr, depth: int = 0, ending: str = "") -> None:
        self.lines.append("    " * depth)
        self._add(expr, depth, len(ending))
        self.lines[-1] += ending

    def write_text(self, text: str) -> None:
        self.lines += text.split("\n")

    def _add(self, expr: Expr, depth: int, reserve: int) -> None:
        if len(self.lines[-1]) + len(text_of(expr)) + reserve <= WIDTH or isinstance(
            expr, str | Mark
        ):
            for part in _flat(expr):
                if isinstance(part, str):
                    self.lines[-1] += part
                for id in part.ids if isinstance(part, Mark) else ():
                    self.marks.setdefault(id, []).append(len(self.lines) - 1)
        elif isinstance(expr, Group):
            self._break(expr, depth)
        elif isinstance(expr, tuple):
            for index, piece in enumerate(expr, 1):
                self._add(piece, depth, reserve if index == len(expr) else 0)

    def _break(self, group: Group, depth: int) -> None:
        self.lines[-1] += group.opening
        together = Group("", group.items, "")
        closing = group.closing
        if not any(c in text_of(together) for c in "([") and group.opening != "(":
            self._fill(group.items, depth + 1)
        elif 4 * depth + 4 + len(text_of(together)) <= WIDTH and group.opening == "(":
            self.write(together, depth + 1, "," * closing.startswith(","))
        else:
            alone = len(group.items) == 1 and not closing.startswith(",")
            for item in group.items:
                self.write(item, depth + 1, "" if alone else ",")
        self.lines.append("    " * depth + closing.lstrip(","))

    def _fill(self, items: tuple[Expr, ...], depth: int) -> None:
        """Plain numbers, as many to a line as fit."""
        self.lines.append("    " * depth)
        for text in map(text_of, items):
            if len(self.lines[-1]) + len(text) + 2 > WIDTH:
                self.lines.append("    " * depth)
            self.lines[-1] += f"{' ' * bool(self.lines[-1].strip())}{text},"

"""Python source as a small tree, in which values are holes until all instances have been seen."""

from __future__ import annotations

import json
import math
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass, field, replace
from typing import Any, TypeAlias

from cellcraft.ops.initializers import BuiltIn

WIDTH = 88
_LEVELS = {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2, "@": 2, "**": 3}
"""How tightly each operator binds. Comparisons are 0."""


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
    is_named: bool = False
    """Whether a person chose the hint."""


@dataclass(frozen=True)
class Passed:
    """An expression that is written where the class is called, and arrives as an argument."""

    expr: Expr
    hint: str


@dataclass(frozen=True)
class Verbatim:
    """A value that is written as this code, such as `ms.float32`."""

    code: str


@dataclass(frozen=True)
class Bracketed:
    """Items between brackets, on one line if they fit and otherwise on one each."""

    opening: str
    items: tuple[Expr, ...]
    closing: str
    may_repeat: bool = False
    """Whether equal items are written as a comprehension."""
    clause: Expr = ""
    """The `for` that makes it a comprehension."""
    is_optional: bool = False
    """Whether the brackets are written only if it takes several lines."""


@dataclass(frozen=True)
class Either:
    """`simple` where it is the same for all instances but for its holes, and else `general`."""

    simple: Expr
    general: Expr


@dataclass(frozen=True)
class Mark:
    """Notes that the line is about these nodes."""

    ids: tuple[str, ...]


Expr: TypeAlias = "str | Hole | Passed | Bracketed | Either | Mark | tuple[Expr, ...]"
Statement = tuple[Expr, ...]
"""A simple statement, or the head and the one line of a loop."""


class Operation(tuple[Expr, ...]):
    """`(a + b)`, which is safe anywhere. `bare` takes the brackets off where it can do without."""

    level: int

    @classmethod
    def of(cls, inside: Expr, level: int) -> Operation:
        made = cls(("(", inside, ")"))
        made.level = level
        return made


def unbound(expr: Expr) -> Expr:
    """An expression that is written outside its block, and so cannot use that block's arguments."""
    match expr:
        case Hole():
            return replace(expr, is_argument=False, is_named=False)
        case Bracketed():
            return replace(expr, items=tuple(map(unbound, expr.items)))
        case Either():
            return Either(unbound(expr.simple), unbound(expr.general))
        case tuple() if not isinstance(expr, Operation):
            return tuple(map(unbound, expr))
    return expr


def bare(expr: Expr, above: int = -1) -> Expr:
    """The expression without its brackets, if it binds more tightly than `above`."""
    return expr[1] if isinstance(expr, Operation) and expr.level > above else expr


def binary(left: Expr, operator: str, right: Expr) -> Operation:
    level = _LEVELS.get(operator, 0)
    if operator == "**" and isinstance(left, Hole) and left.value < 0:
        left = "(", left, ")"  # Without them, -2 ** x is -(2 ** x).
    goes_left_to_right = operator in _LEVELS and operator != "**"
    inside = bare(left, level - goes_left_to_right), f" {operator} ", bare(right, level)
    return Operation.of(inside, level)


def marked(ids: Iterable[str], expr: Expr) -> Expr:
    inside = Mark(tuple(ids)), bare(expr)
    return Operation.of(inside, expr.level) if isinstance(expr, Operation) else inside


def call(function: Expr, *arguments: Expr, **keywords: Expr) -> Expr:
    named = (with_keyword(name, value) for name, value in keywords.items())
    return function, Bracketed("(", (*map(bare, arguments), *named), ")")


def with_keyword(name: str, value: Expr) -> Expr:
    return replace(value, keyword=name) if isinstance(value, Hole) else (f"{name}=", bare(value))


def as_tuple(items: Iterable[Expr]) -> Bracketed:
    items = tuple(map(bare, items))
    return Bracketed("(", items, ",)" if len(items) == 1 else ")")


def template(text: str, **fields: Expr) -> Expr:
    """An expression from text with `{fields}`, which are filled as `str.format` would."""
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
        case Bracketed():
            items = ",".join(map(outline, expr.items))
            return f"{expr.opening}{items}{outline(expr.clause)}{expr.closing}"
        case Passed():
            return "?"
        case Either():
            return outline(expr.general)
    return ""


def literal(value: Any) -> Expr:
    match value:
        case Verbatim(code):
            return code
        case str():
            # Half of a surrogate pair cannot be in a file, but its escape can.
            return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case tuple():
            return as_tuple(map(literal, value))
        case list():
            return Bracketed("[", tuple(map(literal, value)), "]")
        case BuiltIn():
            own = {
                k: literal(v) for k, v in vars(value).items() if v != getattr(type(value), k, None)
            }
            return call(type(value).__name__, **own)
    return repr(value)


def as_lists(value: Any) -> Any:
    return list(map(as_lists, value)) if isinstance(value, tuple) else value


def _flat(expr: Expr) -> Iterator[str | Mark]:
    if isinstance(expr, str | Mark):
        yield expr
    elif isinstance(expr, Bracketed):
        yield "" if expr.is_optional else expr.opening
        for index, item in enumerate(expr.items):
            yield ", " * bool(index)
            yield from _flat(item)
        yield from _flat((" ", expr.clause) if expr.clause else "")
        yield "" if expr.is_optional else expr.closing
    else:
        assert isinstance(expr, tuple), "holes are filled before anything is written"
        for part in expr:
            yield from _flat(part)


def text_of(expr: Expr) -> str:
    return "".join(part for part in _flat(expr) if isinstance(part, str))


def _first_word(following: tuple[Expr, ...], reserve: int) -> int:
    """The room that must be left for what follows, up to where that could break its line."""
    text = text_of(following)
    opening = re.search(r"\w\(", text)
    return opening.end() if opening else len(text) + reserve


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
        elif isinstance(expr, Bracketed):
            self._break(expr, depth)
        elif isinstance(expr, tuple):
            for index, piece in enumerate(expr, 1):
                self._add(piece, depth, _first_word(expr[index:], reserve))

    def _break(self, group: Bracketed, depth: int) -> None:
        self.lines[-1] += group.opening
        together = Bracketed("", group.items, "")
        closing = group.closing
        if group.clause:
            self.write(group.items, depth + 1)
            self.write(group.clause, depth + 1)
        elif not any(c in text_of(together) for c in "([") and group.opening != "(":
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

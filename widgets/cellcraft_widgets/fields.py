"""Attributes as the inspector's fields, and the text typed there as values."""

import ast
from contextlib import suppress
from dataclasses import MISSING
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice
from cellcraft.design.document.structure import PACKINGS
from cellcraft_kernel.errors import CellcraftError, LimitError
from cellcraft_widgets.protocol.panels import Field, Origin

LONGEST_TEXT = 100_000
CLASS_NAME = "class name"
"""The field for the name of a block or of the network. No attribute has a space in its name."""


def as_text(value: Any) -> str:
    """A value as Python writes it, but without quotes where `from_text` needs none."""
    match value:
        case str() if value.isidentifier() and from_text(value) == value:
            return value
        case tuple():
            return f"({', '.join(map(as_text, value))}{',' * (len(value) == 1)})"
        case slice(start=start, stop=stop, step=step):
            parts = (start, stop) if step is None else (start, stop, step)
            return ":".join("" if part is None else as_text(part) for part in parts)
    return "" if value is MISSING else "..." if value is Ellipsis else repr(value)


def from_text(text: str) -> Any:
    """A Python literal or index, in which names are text and `3×3` is `(3, 3)`. Nothing is run."""
    if len(text) > LONGEST_TEXT:
        raise LimitError(f"A value can be at most {LONGEST_TEXT:,} characters long.")
    text = text.strip()
    # Slices parse only between brackets, and there only without parentheses around them.
    bare = text[1:-1] if text[:1] + text[-1:] == "()" and ":" in text else text
    try:
        match ast.parse(f"_[{bare.replace('×', ',')}]", mode="eval").body:
            case ast.Subscript(value=ast.Name(), slice=index):
                return _literal(index)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return text


def _literal(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Name(name):
            return {"true": True, "false": False}.get(name, name)
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_literal, items))
        case ast.Slice(start, stop, step):
            return slice(_literal(start), _literal(stop), _literal(step))
    return ast.literal_eval(node)


def parse(attribute: Attribute, text: str, owner: str) -> Any:
    """The value that `text` means. `1, 28, 28` may be typed as `1x28x28`, and `(5,)` as `5`."""
    try:
        return attribute.parse(from_text(text), owner)
    except CellcraftError:
        for value in (from_text(text.replace("x", "×")), (from_text(text),)):
            with suppress(CellcraftError):
                return attribute.parse(value, owner)
        raise


def describe(attribute: Attribute, value: Any, origin: Origin, label: str | None = None) -> Field:
    control = attribute.kind.control()
    has_fallback = attribute.default is not MISSING or attribute.is_inferred
    return {
        "name": attribute.name,
        "label": label or attribute.name,
        "help": f"{attribute.help} It must be {attribute.kind.expectation}.",
        "control": control["type"],
        "options": [as_text(option) for option in control.get("options", ())],
        "text": as_text(value),
        "origin": origin,
        "common": attribute.common or attribute.default is MISSING,
        "resettable": origin == "argument" or (origin == "set" and has_fallback),
        "argument": None,
    }


PACKING = Attribute(
    Choice(*PACKINGS),
    "How construct takes its inputs: as (a, b), as one tuple, or as *inputs.",
    name="takes inputs",
    common=True,
)


def class_name(name: str) -> Field:
    return {
        "name": CLASS_NAME,
        "label": "Class name",
        "help": "What the class is called in code.",
        "control": "text",
        "options": [],
        "text": name,
        "origin": "set",
        "common": True,
        "resettable": False,
        "argument": None,
    }

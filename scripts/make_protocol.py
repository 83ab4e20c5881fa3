"""Write the front end's protocol.ts from Python's types: `python -m scripts.make_protocol`."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union

from pydantic import BaseModel

import cellcraft_widgets
from cellcraft_widgets import protocol
from cellcraft_widgets.protocol.actions import Download, Downloaded, actions_of, arguments_of
from cellcraft_widgets.protocol.page import Page
from cellcraft_widgets.protocol.state import Parts, Tables

FILE = Path(__file__).resolve().parents[1] / "widgets" / "frontend" / "src" / "protocol.ts"
HEAD = """\
/** Written by `python -m scripts.make_protocol` from `cellcraft_widgets/protocol`. Do not edit. */
"""
SCALARS = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null"}


def modules_in(package: ModuleType) -> Iterator[ModuleType]:
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        yield importlib.import_module(found.name)


def all_actions() -> dict[str, Callable[..., Any]]:
    return {
        name: method
        for module in modules_in(cellcraft_widgets)
        for _, owner in inspect.getmembers(module, inspect.isclass)
        if owner.__module__ == module.__name__
        for name, method in actions_of(owner).items()
    }


def members(record: type) -> list[tuple[str, Any]]:
    """The keys of a record as JSON has them, with a `?` if they may be absent, and their types."""
    if issubclass(record, BaseModel):
        return [
            (f"{field.alias or name}{'?' * (not field.is_required())}", field.annotation)
            for name, field in record.model_fields.items()
        ]
    if not (typing.is_typeddict(record) or dataclasses.is_dataclass(record)):
        raise TypeError(f"{record} cannot be sent to a view. Declare it as a TypedDict.")
    # An update names some parts of the state, but a view always has them all.
    optional = () if record in (Parts, Tables) else getattr(record, "__optional_keys__", ())
    hints = typing.get_type_hints(record)
    return [(f"{name}{'?' * (name in optional)}", hint) for name, hint in hints.items()]


class Translation:
    """TypeScript for annotations. Records and the protocol's aliases keep their names."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self._aliases = [
            (getattr(module, name), name)
            for module in modules_in(protocol)
            for name, annotation in inspect.get_annotations(module).items()
            if annotation is TypeAlias and typing.get_origin(getattr(module, name)) is not Annotated
        ]

    def name(self, hint: Any) -> str:
        hint = Downloaded if hint is Download else hint
        if hint in SCALARS:
            return SCALARS[hint]
        if typing.get_origin(hint) is None:
            name, text = hint.__name__, self.record(hint)
        else:
            name = next((name for alias, name in self._aliases if alias == hint), None)
            text = self._spelled_out(hint)
        if name and self.declarations.setdefault(name, text) != text:
            raise TypeError(f"Two of the protocol's types are called {name}.")
        return name or text

    def record(self, record: type, separator: str = "\n  ") -> str:
        lines = [f"{separator}{key}: {self.name(hint)};" for key, hint in members(record)]
        return f"{{{''.join(lines)}{separator[0]}}}" if lines else "Record<string, never>"

    def _spelled_out(self, hint: Any) -> str:
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if origin is Annotated:
            return self.name(parts[0])
        if origin is Literal:
            return " | ".join(map(json.dumps, parts))
        names = list(map(self.name, parts))
        if origin in (Union, UnionType):
            return " | ".join(names)
        return {list: "Array<{}>", tuple: "[{}]", dict: "Record<{}>"}[origin].format(
            ", ".join(names)
        )


def source() -> str:
    types = Translation()
    types.name(Tables)
    types.name(Page)
    actions = [
        f"  {name}: [{types.record(arguments_of(method), ' ')}, "
        f"{types.name(typing.get_type_hints(method)['return'])}];\n"
        for name, method in sorted(all_actions().items())
    ]
    declared = [f"export type {name} = {text};\n" for name, text in types.declarations.items()]
    table = "/** Each action's arguments, and its answer. */\nexport type Actions = {\n"
    return "\n".join([HEAD, *sorted(declared), f"{table}{''.join(actions)}}};\n"])


if __name__ == "__main__":
    FILE.write_text(source())

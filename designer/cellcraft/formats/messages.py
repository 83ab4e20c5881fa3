"""Protobuf messages, binary or text, as one kind of tree that knows which fields were never read.

That is what lets a reader report an attribute which it does not implement. Text needs no schema. A
schema for binary is a table of messages, each a string of `name:type=number`, where a type is a
scalar's, another message's, or an enum's, and `*` after it marks a field that repeats.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array

T = TypeVar("T", int, float, bool, str, bytes)
Fields = dict[str, Sequence[Any]]

MAX_DEPTH = 100
_TRUTHS = {"true": True, "True": True, "t": True, "false": False, "False": False, "f": False}
_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    bytes: "text",
}


class Message:
    def __init__(self, fields: Fields, where: str) -> None:
        self.fields, self.where = fields, where
        self._read: dict[str, list[Message]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def fault(self, what: str) -> FileError:
        return FileError(f"{self.where} {what}")

    def skip(self, *names: str) -> None:
        """Count fields as read, because they have no bearing on the results."""
        self._read |= {name: [] for name in names}

    def all(self, name: str, kind: type[T]) -> list[T]:
        self.skip(name)
        return [self._convert(name, value, kind) for value in self.fields.get(name, ())]

    def get(self, name: str, default: T) -> T:
        return (self.all(name, type(default)) or [default])[-1]

    def array(self, name: str, dtype: Any) -> Array:
        values = self.fields.get(name, ())
        if not isinstance(values, np.ndarray):
            kind = {"f": float, "b": bool}.get(np.dtype(dtype).kind, int)
            values = self.all(name, kind)
        self.skip(name)
        try:
            with np.errstate(all="ignore"):
                return np.asarray(values, dtype)
        except OverflowError:
            raise self.fault(f"has a {name} that is too large.") from None

    def children(self, name: str) -> list[Message]:
        if not self._read.get(name):
            values = self.fields.get(name, ())
            if not all(isinstance(value, dict) for value in values):
                raise self.fault(f"has a plain value as its {name}, where {{ … }} belongs.")
            self._read[name] = [Message(value, self.where) for value in values]
        return self._read[name]

    def child(self, name: str) -> Message:
        return (self.children(name) or [Message({}, self.where)])[-1]

    def unread(self) -> dict[str, Any]:
        """The fields that nothing asked for, at any depth, as literals under their paths."""
        found = {name: _literal(v) for name, v in self.fields.items() if name not in self._read}
        for name, children in self._read.items():
            for child in children:
                found |= {f"{name}.{key}": value for key, value in child.unread().items()}
        return found

    def _convert(self, name: str, value: Any, kind: type[T]) -> Any:
        value = _plain(value)
        match value:
            case bytes() if kind in (str, bytes):
                return value if kind is bytes else value.decode(errors="replace")
            case str() if kind is str:
                return value
            case str() if kind is bool and value in _TRUTHS:
                return _TRUTHS[value]
            case 0 | 1 if kind is bool:
                return bool(value)
            case int() if kind is int:
                return value
            case int() | float() if kind is float:
                return float(value)
        raise self.fault(f"has {value!r:.60} as its {name}, which must be {_NAMES[kind]}.")


def _plain(value: Any) -> Any:
    """A float32 becomes the shortest number that means it: 0.1, and not 0.10000000149."""
    if isinstance(value, np.float32):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def _literal(values: Sequence[Any]) -> Any:
    def one(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple((name, _literal(inner)) for name, inner in value.items())
        if isinstance(value, bytes) and value.isascii() and value.decode().isprintable():
            return value.decode()
        return _TRUTHS.get(value, value) if isinstance(value, str) else _plain(value)

    return one(values[0]) if len(values) == 1 else tuple(map(one, values))


def is_text(content: bytes) -> bool:
    """A binary message soon has a tag or a length that is a control character."""
    return not re.search(rb"[\x00-\x08\x0e-\x19\x1b-\x1f]", content[:4096])


def parse_text(content: bytes, name: str) -> Message:
    lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig", errors="replace"))
    try:
        return Message(_fields(text_format.Tokenizer(lines), "", 0), name)
    except text_format.ParseError as error:
        line, problem = error.GetLine(), str(error).rpartition("': ")[2].rstrip(".")
        raise FileError(
            f"{name} is not valid protobuf text at line {line}: {problem:.200}."
        ) from None


def _fields(tokens: Any, closer: str, depth: int) -> Fields:
    if depth > MAX_DEPTH:
        raise tokens.ParseError(f"Messages nest more than {MAX_DEPTH} levels deep.")
    fields: dict[str, list[Any]] = {}
    while not (tokens.TryConsume(closer) if closer else tokens.AtEnd()):
        if tokens.AtEnd():
            raise tokens.ParseErrorPreviousToken(f'The file ends where a "{closer}" is missing.')
        values = fields.setdefault(tokens.ConsumeIdentifier(), [])
        if not tokens.TryConsume(":") and tokens.token not in ("{", "<", "["):
            raise tokens.ParseError('Expected ":" or "{".')
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                values.append(_value(tokens, depth))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens, depth))
        _ = tokens.TryConsume(",") or tokens.TryConsume(";")
    return {name: values for name, values in fields.items() if values}


def _value(tokens: Any, depth: int) -> Any:
    for opener, closer in ("{}", "<>"):
        if tokens.TryConsume(opener):
            return _fields(tokens, closer, depth + 1)
    token = tokens.token
    if token[:1] in ("'", '"'):
        return tokens.ConsumeByteString()
    if token[:1].isalpha() and token.lower() not in ("inf", "infinity", "nan"):
        return tokens.ConsumeIdentifier()
    if re.fullmatch(r"[-+]?(\d{1,20}|0[xX][\da-fA-F]{1,16})", token):
        return tokens.ConsumeInteger()
    return tokens.ConsumeFloat()


class Schema:
    def __init__(self, messages: Mapping[str, str], enums: Mapping[str, Mapping[int, str]]) -> None:
        """The first of the messages is the file's."""
        self._messages, self._enums = messages, enums
        self._enum_of: dict[str, Mapping[int, str]] = {}

    @cached_property
    def root(self) -> Any:
        kinds = descriptor_pb2.FieldDescriptorProto
        file = descriptor_pb2.FileDescriptorProto(name="schema.proto")
        for name, text in self._messages.items():
            message = file.message_type.add(name=name)
            for key, kind, repeats, number in re.findall(r"(\w+):(\w+)(\*?)=(\d+)", text):
                label = kinds.LABEL_REPEATED if repeats else kinds.LABEL_OPTIONAL
                field = message.field.add(name=key, number=int(number), label=label)
                if kind in self._messages:
                    field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
                elif kind in self._enums:
                    field.type, self._enum_of[f"{name}.{key}"] = kinds.TYPE_INT32, self._enums[kind]
                else:
                    field.type = getattr(kinds, f"TYPE_{kind.upper()}")
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        return message_factory.GetMessageClass(
            pool.FindMessageTypeByName(next(iter(self._messages)))
        )

    def parse(self, content: bytes, name: str, title: str) -> Message:
        """Parse a message, binary or text. `title` says what the file should be."""
        if is_text(content):
            return parse_text(content, name)
        try:
            return Message(self._tree(self.root.FromString(content)), name)
        except DecodeError:
            raise FileError(f"{name} is damaged or cut short, or is not {title}.") from None

    def _tree(self, message: Any) -> Fields:
        fields: dict[str, Any] = {}
        for field, value in message.ListFields():
            values = value if field.is_repeated else [value]
            if field.message_type:
                fields[field.name] = [self._tree(each) for each in values]
            elif names := self._enum_of.get(field.full_name):
                fields[field.name] = [names.get(number, f"{number}") for number in values]
            elif field.type == field.TYPE_FLOAT:
                fields[field.name] = np.asarray(values, np.float32)
            else:
                fields[field.name] = (
                    np.asarray(values) if field.type == field.TYPE_DOUBLE else list(values)
                )
        for unknown in UnknownFieldSet(message):  # type: ignore[attr-defined]
            data = unknown.data if isinstance(unknown.data, int | bytes) else None
            fields.setdefault(f"field {unknown.field_number}", []).append(data)
        return fields

"""Frozen dataclasses as JSON. Reading checks each field against its annotation."""

import dataclasses
import functools
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from cellcraft_kernel.graph import Dim, Symbolic, product, symbol
from cellcraft_kernel.graph.dims import Quotient
from cellcraft_kernel.model_file.schema import Record

Built = TypeVar("Built")

_annotations = functools.cache(typing.get_type_hints)


def to_record(instance: Any) -> Record:
    fields = {f.name: _encode(getattr(instance, f.name)) for f in dataclasses.fields(instance)}
    return Record(type=type(instance).__name__, fields=fields)


def from_record(record: Record, classes: Mapping[str, type[Built]]) -> Built:
    if record.type not in classes:
        raise ValueError(f"it uses {record.type!r:.60}, which is not known")
    cls: Any = classes[record.type]
    fields = {name: _decode(value) for name, value in record.fields.items()}
    for name, value in fields.items():
        if not conforms(value, _annotations(cls).get(name)):
            raise ValueError(f"{record.type}'s {name:.60} cannot be {value!r:.60}")
    built: Built = cls(**fields)
    return built


def _encode(value: Any) -> Any:
    match value:
        case tuple():
            return [_encode(item) for item in value]
        case Symbolic(terms):
            return {"sum": [[scale, *map(_encode, factors)] for factors, scale in terms]}
        case Quotient(dividend, divisor):
            return {"quotient": [_encode(dividend), _encode(divisor)]}
        case np.generic():
            return value.item()
    return value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    return _decode_size(value) if isinstance(value, dict) else value


def _decode_size(size: Any) -> Dim:
    match size:
        case int():
            return size
        case str():
            return symbol(size)
        case {"quotient": [dividend, divisor]}:
            return _decode_size(dividend) // _decode_size(divisor)
        case {"sum": list(terms)} if len(terms) <= 256 and all(map(_is_term, terms)):
            return sum((product(map(_decode_size, term)) for term in terms), 0)
    raise ValueError(f"{size!r:.60} is not a size")


def _is_term(term: Any) -> bool:
    """A product of a few factors, none of them a sum: those would multiply out without bound."""
    is_short = isinstance(term, list) and len(term) <= 16
    return is_short and not any(isinstance(factor, dict) and "sum" in factor for factor in term)


def conforms(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        items = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(items) == len(value) and all(map(conforms, value, items))
    if isinstance(value, int):
        whole = annotation in (int, float) and -(2**63) <= value < 2**63
        return whole or (annotation is bool and value in (0, 1))
    return isinstance(annotation, type) and isinstance(value, annotation)

"""An Encoding as JSON values, wherever a file holds one.

It is stored field by field, without those that have their defaults. So a new field, or a new kind
of step, needs no line here, and files that were written before it still open.
"""

from collections.abc import Mapping
from typing import Any, get_type_hints

from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import TRANSFORMS, Transform
from cellcraft_kernel.model_file.records import conforms, from_record, to_record
from cellcraft_kernel.model_file.schema import Record


def encoding_to_json(encoding: Encoding) -> dict[str, Any]:
    fields = zip(Encoding._fields, encoding, Encoding(), strict=True)
    return {name: _encode(value) for name, value, default in fields if value != default}


def encoding_from_json(data: Mapping[str, Any]) -> Encoding:
    """Raises ValueError or TypeError for what `encoding_to_json` cannot have written."""
    fields, annotations = {k: _decode(value) for k, value in data.items()}, get_type_hints(Encoding)
    for name, value in fields.items():
        if name not in annotations or not conforms(value, annotations[name]):
            raise ValueError(f"an encoding's {name:.60} cannot be {data[name]!r:.60}")
    return Encoding(**fields)


def _encode(value: Any) -> Any:
    if isinstance(value, Transform):
        return to_record(value).model_dump()
    return list(map(_encode, value)) if isinstance(value, tuple | list) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return from_record(Record.model_validate(value), TRANSFORMS)
    return tuple(map(_decode, value)) if isinstance(value, list) else value

"""An Encoding as JSON values, wherever a file holds one.

It is stored field by field, without those that have their defaults. So a new field, or a new kind
of step, needs no line here, and files that were written before it still open.
"""

from collections.abc import Mapping
from typing import Any, get_type_hints

from cellcraft_kernel.data import published, series, texts  # noqa: F401  (add to TRANSFORMS)
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import TRANSFORMS, Transform
from cellcraft_kernel.model_file.records import conforms, from_record, to_record
from cellcraft_kernel.model_file.schema import Record

KEYS = {"preprocess" if name == "steps" else name: name for name in Encoding._fields}
"""For each key in a file, the field that it holds."""
STEP = "step"
"""The key of a step's class, beside its fields. A label scale without one is a Standardize."""


def encoding_to_json(encoding: Encoding) -> dict[str, Any]:
    fields = zip(KEYS, encoding, Encoding(), strict=True)
    data = {key: _encode(value) for key, value, default in fields if value != default}
    if data.get("label_scale", {}).get(STEP) == "Standardize":
        del data["label_scale"][STEP]
    return data


def encoding_from_json(data: Mapping[str, Any]) -> Encoding:
    """Raises ValueError or TypeError for what `encoding_to_json` cannot have written."""
    fields, annotations = {}, get_type_hints(Encoding)
    for key, stored in data.items():
        if key not in KEYS or not conforms(value := _decode(stored), annotations[KEYS[key]]):
            raise ValueError(f"an encoding's {key:.60} cannot be {stored!r:.60}")
        fields[KEYS[key]] = value
    return Encoding(**fields)


def _encode(value: Any) -> Any:
    if isinstance(value, Transform):
        record = to_record(value)
        return {STEP: record.type, **record.fields}
    return list(map(_encode, value)) if isinstance(value, tuple | list) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        fields = dict(value)
        return from_record(Record(type=fields.pop(STEP, "Standardize"), fields=fields), TRANSFORMS)
    return tuple(map(_decode, value)) if isinstance(value, list) else value

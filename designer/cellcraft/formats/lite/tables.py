"""The FlatBuffers tables of a `.ms` file, as far as they are needed: read and built by name."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from cellcraft.design.document.limits import check_count

MARK = b"MSL2"
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
ACTIVATIONS = {"Relu": 1, "Sigmoid": 2, "Relu6": 3, "Elu": 4, "LeakyRelu": 5, "Abs": 6}
ACTIVATIONS |= {"Softsign": 8, "Softplus": 9, "Tanh": 10, "HardSwish": 12, "HardSigmoid": 13}
ACTIVATIONS |= {"Gelu": 19}
REDUCTIONS = tuple(f"Reduce{n}" for n in ("Mean", "Max", "Min", "Prod", "Sum", "SumSquare", "L1"))
SIZES = "cellcraft.sizes"
"""The note that has each input's shape, with the names of the sizes that are free."""

_POOL = (
    "kernel:[Int64] strides:[Int64] pads:[Int64] pad_mode:Int8 ceil_mode:Int8 format:Int32 "
    "is_global:Bool activation:Int8"
)
_WINDOW = "format:Int32 kernel:[Int64] strides:[Int64] dilations:[Int64] pad_mode:Int8"
_FILTERS = "pads:[Int64] _ group:Int64 in_channels:Int64 out_channels:Int64 activation:Int8"
_POSITION = "axis:Int64 top_k:Int64={} keep_dims:Bool gives_value:Bool"

ELEMENTWISE = {
    "Abs": 1, "Add": 5, "Ceil": 29, "Cos": 37, "Div": 47, "Equal": 53, "Exp": 55, "Floor": 63,
    "Greater": 71, "GreaterOrEqual": 72, "Less": 77, "LessOrEqual": 78, "Log": 79, "And": 81,
    "Not": 82, "Or": 83, "Max": 90, "Min": 96, "Mul": 99, "Neg": 101, "Pow": 110,
    "Reciprocal": 116, "Sin": 133, "Sqrt": 146, "Sub": 152, "Erf": 178,
}  # fmt: skip
"""Lite's number for each operator that does just what ONNX's of this name does."""
PRIMITIVES = ELEMENTWISE | {
    "Activation": 2, "ArgMax": 11, "ArgMin": 12, "AveragePool": 17, "BroadcastTo": 27, "Cast": 28,
    "Concat": 31, "Conv": 35, "ConvTranspose": 36, "Flatten": 61, "FloorDiv": 64, "Gather": 69,
    "LayerNorm": 75, "MatMul": 89, "MaxPool": 92, "Pad": 107, "Range": 115, "Reduce": 118,
    "Reshape": 119, "Shape": 130, "Softmax": 138, "Squeeze": 147, "StridedSlice": 151,
    "Transpose": 162, "Where": 168, "LogSoftmax": 189, "CumSum": 192,
}  # fmt: skip
TABLES = {
    # Lite passes over the slots that it does not know, so the notes lie well beyond its own.
    "Model": "name:Text version:Text _ inputs:[Uint32] outputs:[Uint32] _ nodes:[Node] "
    f"tensors:[Tensor] graphs:[Graph] {'_ ' * 31} notes:Text",
    "Graph": "name:Text inputs:[Uint32] outputs:[Uint32] nodes:[Uint32] tensors:[Uint32]",
    "Node": "name:Text _ primitive:Primitive inputs:[Uint32] outputs:[Uint32]",
    "Primitive": "code:Uint8 options:Options",
    "Tensor": "kind:Int32 dtype:Int32 shape:[Int32] format:Int32 _ _ data:[Uint8] "
    "quantization:[Quantization] _ name:Text is_coded:Bool compression:Int32 external:[Options]",
    "Quantization": "_ _ _ _ _ _ is_set:Bool",
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), "activation:Int8"),
    **dict.fromkeys(("AveragePool", "MaxPool"), _POOL),
    **dict.fromkeys(("Concat", "LogSoftmax"), "axis:Int64"),
    "Activation": "kind:Int8 alpha:Float32 _ _ approximate:Bool",
    "ArgMax": _POSITION.format(1),
    "ArgMin": _POSITION.format(0),
    "BroadcastTo": "shape:[Int64]",
    "Conv": f"{_WINDOW} {_FILTERS}",
    "ConvTranspose": f"{_WINDOW} given_pads:[Int64] {_FILTERS} output_padding:[Int64]",
    "CumSum": "exclusive:Bool reverse:Bool",
    "Exp": "base:Float32=-1 scale:Float32=1 shift:Float32",
    "Flatten": "axis:Int64=1",
    "LayerNorm": "axis:Int64 epsilon:Float32=1e-5 is_affine:Bool weights_axis:Int64",
    "MatMul": "transpose_a:Bool transpose_b:Bool activation:Int8",
    "Pad": "_ mode:Int8 value:Float32",
    "Pow": "scale:Float32=1 shift:Float32",
    "Reduce": "keep_dims:Bool mode:Int8 to_end:Bool factor:Float32",
    **dict.fromkeys(("Softmax", "Squeeze"), "axis:[Int64]"),
    "StridedSlice": "begin_mask:Int64 end_mask:Int64 ellipsis_mask:Int64 new_axis_mask:Int64 "
    "shrink_mask:Int64",
}
"""Each table's fields in the order of their slots, as `name:Type=default`. `_` is not needed."""


class Field(NamedTuple):
    slot: int
    type: str
    is_vector: bool
    default: float

    @property
    def flags(self) -> Any:
        """How FlatBuffers describes a number of this type. None for a text or a table."""
        return getattr(number_types, f"{self.type}Flags", None)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type.lower()).newbyteorder("<")


@cache
def fields_of(table: str) -> dict[str, Field]:
    fields = {}
    for slot, entry in enumerate(TABLES.get(table, "").split()):
        if entry != "_":
            name, type, default = (*entry.replace("=", ":").split(":"), "0")[:3]
            fields[name] = Field(slot, type.strip("[]"), type[0] == "[", float(default))
    return fields


class Record:
    """A table in a file, with its fields as attributes. Vectors are tuples, but for bytes."""

    def __init__(self, content: bytes, pointer: int, table: str) -> None:
        self._content, self._pointer, self._fields = content, pointer, fields_of(table)
        self._table = Table(content, Table(content, 0).Indirect(pointer))

    def read_as(self, table: str) -> Record:
        return Record(self._content, self._pointer, table)

    def has_defaults(self, *names: str) -> bool:
        """Whether those of these fields that the table has are left as they are by default."""
        fields = self._fields.items()
        return all(getattr(self, name) == each.default for name, each in fields if name in names)

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        field, table = self._fields[name], self._table
        offset = table.Offset(4 + 2 * field.slot)
        if field.type == "Text":
            return self._vector(offset, np.uint8).tobytes().decode()
        if field.flags and field.is_vector:
            vector = self._vector(offset, field.dtype)
            return vector if field.type == "Uint8" else tuple(vector.tolist())
        if field.flags:
            return table.GetSlot(
                4 + 2 * field.slot, field.flags.py_type(field.default), field.flags
            )
        if field.is_vector:
            check_count((count := len(self._vector(offset, "<u4"))) // 4)
            start = table.Vector(offset) if count else 0
            return [Record(self._content, start + 4 * at, field.type) for at in range(count)]
        if not offset:
            raise ValueError("a table is missing")
        return Record(self._content, table.Pos + offset, field.type)

    def _vector(self, offset: int, dtype: Any) -> Any:
        if not offset:
            return np.zeros(0, dtype)
        count, start = self._table.VectorLen(offset), self._table.Vector(offset)
        return np.frombuffer(self._content, dtype, count, start)


class Entry(NamedTuple):
    """A table to be written."""

    table: str
    values: dict[str, Any]


def to_bytes(model: Entry, expected_size: int) -> bytes:
    builder = flatbuffers.Builder(expected_size)
    builder.Finish(_build(builder, *model), MARK)
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _build(builder: Any, table: str, values: Mapping[str, Any]) -> int:
    fields = {fields_of(table)[name]: value for name, value in values.items()}
    # What a table points at must be complete before the table is begun.
    offsets = {
        field: _build_outside(builder, field, value)
        for field, value in fields.items()
        if field.is_vector or not field.flags
    }
    builder.StartObject(max((field.slot + 1 for field in fields), default=0))
    for field, value in fields.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field.slot, offsets[field], 0)
        else:
            builder.PrependSlot(field.flags, field.slot, field.flags.py_type(value), None)
    return int(builder.EndObject())


def _build_outside(builder: Any, field: Field, value: Any) -> Any:
    if field.type == "Text":
        return builder.CreateString(value)
    if field.flags:
        return builder.CreateNumpyVector(np.asarray(value, field.dtype))
    if not field.is_vector:
        return _build(builder, *value)
    offsets = [_build(builder, *entry) for entry in value]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()

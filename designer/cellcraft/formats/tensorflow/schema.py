"""A GraphDef's nodes, with their attributes as plain values."""

import math
from typing import Any, NamedTuple

import numpy as np

from cellcraft.design.document.limits import check_count
from cellcraft.formats.messages import Message, Schema
from cellcraft_kernel.errors import LimitError
from cellcraft_kernel.graph import Array, format_shape

# Each dtype's number, its name, NumPy's name for it, and the field that lists its values.
_DTYPES = [
    (1, "DT_FLOAT", "float32", "float_val"), (2, "DT_DOUBLE", "float64", "double_val"),
    (3, "DT_INT32", "int32", "int_val"), (4, "DT_UINT8", "uint8", "int_val"),
    (5, "DT_INT16", "int16", "int_val"), (6, "DT_INT8", "int8", "int_val"),
    (9, "DT_INT64", "int64", "int64_val"), (10, "DT_BOOL", "bool", "bool_val"),
    (17, "DT_UINT16", "uint16", "int_val"), (19, "DT_HALF", "float16", "half_val"),
    (22, "DT_UINT32", "uint32", "uint32_val"), (23, "DT_UINT64", "uint64", "uint64_val"),
]  # fmt: skip
_OTHER_DTYPES = {
    7: "DT_STRING", 8: "DT_COMPLEX64", 11: "DT_QINT8", 12: "DT_QUINT8", 13: "DT_QINT32",
    14: "DT_BFLOAT16", 18: "DT_COMPLEX128", 20: "DT_RESOURCE", 21: "DT_VARIANT",
}  # fmt: skip
NUMPY_NAMES = {name: dtype for _, name, dtype, _ in _DTYPES}
_VALUE_FIELDS = {name: field for _, name, _, field in _DTYPES}

MAX_REPEATED_BYTES = 2**28
"""A constant may list one value for a whole shape. In all, a file may stand for this much more."""

_VALUES = "s:bytes{0}=2 i:int64{0}=3 f:float{0}=4 b:bool{0}=5 type:DType{0}=6 shape:Shape{0}=7"
GRAPH = Schema(
    {
        "Graph": "node:Node*=1 library:bytes=2 versions:Versions=4",
        "Versions": "producer:int32=1",
        "Node": "name:bytes=1 op:bytes=2 input:bytes*=3 attr:Entry*=5",
        "Entry": "key:bytes=1 value:Attribute=2",
        "Attribute": f"list:List=1 {_VALUES.format('')} tensor:Tensor=8 func:Function=10",
        "List": _VALUES.format("*"),
        "Function": "name:bytes=1",
        "Shape": "dim:Dim*=2 unknown_rank:bool=3",
        "Dim": "size:int64=1",
        "Tensor": "dtype:DType=1 tensor_shape:Shape=2 tensor_content:bytes=4 float_val:float*=5 "
        "double_val:double*=6 int_val:int32*=7 string_val:bytes*=8 int64_val:int64*=10 "
        "bool_val:bool*=11 half_val:int32*=13 uint32_val:uint32*=16 uint64_val:uint64*=17",
    },
    {"DType": {number: name for number, name, *_ in _DTYPES} | _OTHER_DTYPES},
)


class DataType(str):
    """An attribute that is a dtype: NumPy's name for it, or else TensorFlow's."""


class NodeDef(NamedTuple):
    name: str
    op: str
    inputs: list[str]
    """Each as `node:index`."""
    after: list[str]
    attributes: dict[str, Any]


class GraphDef:
    def __init__(self, content: bytes, name: str) -> None:
        graph = GRAPH.parse(content, name, "a TensorFlow GraphDef")
        if "field 1" in graph or "meta_graphs" in graph:
            raise graph.fault("looks like a SavedModel. Freeze it, and open the GraphDef.")
        if "node" not in graph:
            raise graph.fault("has no nodes: it is no TensorFlow GraphDef.")
        check_count(len(graph.fields["node"]) // 4)
        self.producer = graph.child("versions").get("producer", 0)
        self._repeated_bytes = 0
        self.nodes = list(map(self._node, graph.children("node")))

    def _node(self, message: Message) -> NodeDef:
        name, given = message.get("name", ""), message.all("input", str)
        message.where = f"In {message.where}, the node {name!r:.80}"
        if not name or not (op := message.get("op", "")):
            raise message.fault(f"has no {'op' if name else 'name'}.")
        entries = {entry.get("key", ""): entry for entry in message.children("attr")}
        return NodeDef(
            name,
            op,
            [each if ":" in each else f"{each}:0" for each in given if not each.startswith("^")],
            [each[1:] for each in given if each.startswith("^")],
            # Names that start with an underscore are annotations, such as where a node should run.
            {k: self._value(e.child("value")) for k, e in entries.items() if not k.startswith("_")},
        )

    def _value(self, message: Message) -> Any:
        if "list" in message:
            return tuple(_items(message.child("list")))
        if "tensor" in message:
            return self._tensor(message.child("tensor"))
        if "func" in message:
            return message.child("func").get("name", "")
        return next(iter(_items(message)), None)

    def _tensor(self, message: Message) -> Array | tuple[Any, ...]:
        """What NumPy has no dtype for is a tuple of the dtype's name and any texts."""
        kind, shape = message.get("dtype", ""), _shape(message.child("tensor_shape"))
        if kind not in NUMPY_NAMES:
            return kind, *message.all("string_val", bytes), *message.all("tensor_content", bytes)
        if (
            shape is None
            or min(shape, default=0) < 0
            or len(shape) > 32
            or max(shape, default=0) >= 2**31
        ):
            raise message.fault(
                f"has a tensor whose shape is unknown or impossible: {shape!r:.80}."
            )
        dtype, count = np.dtype(NUMPY_NAMES[kind]), math.prod(shape)
        if content := message.get("tensor_content", b""):
            if len(content) != count * dtype.itemsize:
                raise message.fault(
                    f"declares {format_shape(shape)} {dtype}, but holds {len(content):,} bytes."
                )
            raw = np.frombuffer(content, "u1" if kind == "DT_BOOL" else dtype.newbyteorder("<"))
            return raw.astype(dtype).reshape(shape)
        is_half = kind == "DT_HALF"
        listed = message.array(_VALUE_FIELDS[kind], np.uint16 if is_half else dtype).view(dtype)
        if len(listed) > count:
            raise message.fault(
                f"declares {format_shape(shape)}, but holds {len(listed):,} values."
            )
        self._repeated_bytes += (math.prod(n or 1 for n in shape) - len(listed)) * dtype.itemsize
        if self._repeated_bytes > MAX_REPEATED_BYTES:
            raise LimitError(
                f"{message.where} declares {format_shape(shape)} values and holds {len(listed):,}. "
                f"Repeated values may take {MAX_REPEATED_BYTES // 2**20} MB in one file."
            )
        # The last value repeats, and no value means zeros.
        values = np.full(count, listed[-1] if len(listed) else 0, dtype)
        values[: len(listed)] = listed
        return values.reshape(shape)


def _shape(message: Message) -> tuple[int, ...] | None:
    sizes = tuple(dim.get("size", 0) for dim in message.children("dim"))
    return None if message.get("unknown_rank", False) else sizes


def _items(message: Message) -> list[Any]:
    return [
        *message.all("s", str),
        *message.all("i", int),
        *message.all("f", float),
        *message.all("b", bool),
        *(DataType(NUMPY_NAMES.get(name, name)) for name in message.all("type", str)),
        *map(_shape, message.children("shape")),
    ]

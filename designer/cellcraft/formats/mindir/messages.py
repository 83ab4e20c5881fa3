"""The messages of a `.mindir` file, as far as they are needed, and the values in them."""

from typing import Any

import numpy as np

from cellcraft.formats.messages import Schema
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array, TensorDesc

MESSAGES = {
    "Model": "ir_version:string=1 producer_name:string=2 model_version:string=5 "
    "graph:Graph=7 functions:Graph*=8 little_endian:bool=10 "
    "primitives:Primitive*=12 mind_ir_version:int64=13 user_info:Entry*=14",
    "Entry": "key:string=1 value:string=2",
    "Graph": "node:Node*=1 name:string=2 parameter:Tensor*=3 input:ValueInfo*=5 "
    "output:ValueInfo*=6",
    "Node": "input:string*=1 output:string*=2 name:string=3 op_type:string=4 "
    "attribute:Attribute*=5 domain:string=7",
    "Primitive": "name:string=1 op_type:string=2 attribute:Attribute*=3 prim_type:int32=5",
    "ValueInfo": "name:string=1 tensor:Tensor*=2",
    "Tensor": "dims:int64*=1 data_type:int32=2 name:string=7 raw_data:bytes=9 ref_key:string=13",
    "Attribute": "name:string=1 f:float=2 i:int64=3 d:double=4 s:bytes=5 floats:float*=8 "
    "doubles:double*=9 ints:int64*=10 strings:bytes*=11 tensors:Tensor*=12 "
    "type:int32=16 values:Attribute*=17",
}
SCHEMA = Schema(MESSAGES, {})
DTYPES = dict(zip((*range(1, 8), *range(9, 14)), map(np.dtype, "fBbHhiq?edIQ"), strict=True))
CODES = {dtype.name: code for code, dtype in DTYPES.items()}
TYPE_IDS = {
    "bool": 30, "int8": 32, "int16": 33, "int32": 34, "int64": 35, "uint8": 37, "uint16": 38,
    "uint32": 39, "uint64": 40, "float16": 42, "float32": 43, "float64": 44,
}  # fmt: skip
"""MindSpore's other numbering of dtypes, which Cast and Lite use."""
FLOAT, INT64, STRING, BOOL, DOUBLE, TENSORS, TUPLE, LIST = 1, 7, 8, 9, 11, 19, 20, 21

# By the kernel's name, the primitives that take tensors and nothing else.
UNARY = {
    **{name: name for name in ("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Neg", "Sign")},
    **{name: name for name in ("Reciprocal", "Sigmoid", "Sin", "Softplus", "Sqrt", "Tan", "Tanh")},
    "Atan": "Atan",
    "Relu": "ReLU",
    "HardSwish": "HSwish",
    "Not": "LogicalNot",
}
BINARY = {
    **{name: name for name in ("Add", "Sub", "Mul", "Pow", "Equal", "Less", "Greater")},
    "Div": "RealDiv",
    "Max": "Maximum",
    "Min": "Minimum",
    "LessOrEqual": "LessEqual",
    "GreaterOrEqual": "GreaterEqual",
    "And": "LogicalAnd",
    "Or": "LogicalOr",
}
WITH_ATTRIBUTES = (
    "Conv2D", "Conv2DTranspose", "MaxPool", "Pad", "Softplus", "MakeTuple", "TupleGetItem",
    "TruncateDiv",
)  # fmt: skip
"""The primitives of the older kind. The others take their options as inputs."""


def new_model() -> Any:
    """The versions are those of the MindSpore whose files this one is like."""
    header = {"ir_version": "1.1", "model_version": "2.10.0", "mind_ir_version": 3}
    return SCHEMA.root(producer_name="Cellcraft", little_endian=True, **header)


def describe(tensor: Any, desc: TensorDesc) -> None:
    tensor.dims.extend(size if isinstance(size, int) else -1 for size in desc.shape)
    tensor.data_type = CODES[desc.dtype.name]


def fill_tensor(tensor: Any, array: Array) -> None:
    describe(tensor, TensorDesc(array.shape, array.dtype))
    tensor.raw_data = array.astype(array.dtype.newbyteorder("<")).tobytes()


def to_array(tensor: Any) -> Array:
    if tensor.data_type not in DTYPES:
        raise UnsupportedError(f"{tensor.name!r:.80} has an element type that the kernel has not.")
    desc = TensorDesc(tensor.dims, DTYPES[tensor.data_type])
    values = np.frombuffer(tensor.raw_data, desc.dtype.newbyteorder("<"))
    return values.reshape(desc.sizes).astype(desc.dtype)


def fill_attribute(attribute: Any, value: Any, is_item: bool = False) -> None:
    """A lone value has a field of its own, while an item of a tuple stands in a list of one."""
    if isinstance(value, tuple):
        attribute.type = TUPLE
        for item in value:
            fill_attribute(attribute.values.add(), item, is_item=True)
    elif isinstance(value, np.ndarray):
        attribute.type = TENSORS
        fill_tensor(attribute.tensors.add(), value)
    elif isinstance(value, str):
        attribute.type, attribute.s = STRING, value.encode()
    elif isinstance(value, float):
        attribute.type, attribute.f = FLOAT, value
    else:
        attribute.type = BOOL if isinstance(value, bool) else INT64
        if is_item:
            attribute.ints.append(int(value))
        else:
            attribute.i = int(value)


def literal(attribute: Any) -> Any:
    """An attribute's Python value. None for what has none, such as a token that orders effects."""
    if attribute.type in (TUPLE, LIST):
        return tuple(map(literal, attribute.values))
    if attribute.tensors:
        tensor = attribute.tensors[0]
        return to_array(tensor) if tensor.HasField("raw_data") else None
    if attribute.type == STRING:
        return (*attribute.strings, attribute.s)[0].decode()
    if attribute.type == FLOAT:
        return float(str(np.float32((*attribute.floats, attribute.f)[0])))
    if attribute.type == DOUBLE:
        return (*attribute.doubles, attribute.d)[0]
    number = (*attribute.ints, attribute.i)[0]
    return bool(number) if attribute.type == BOOL else number if attribute.type in DTYPES else None

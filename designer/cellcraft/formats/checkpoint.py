"""MindSpore's `.ckpt`: one protobuf message of named tensors, and perhaps a CRC after it."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from cellcraft.formats.messages import Schema
from cellcraft.formats.safetensors import NamedTensors
from cellcraft_kernel.errors import FileError, InvalidTypeError, LimitError
from cellcraft_kernel.graph import Array

MESSAGES = {
    # MindSpore has no place for metadata, and passes over a field that it does not know.
    "Checkpoint": "value:Value*=1 metadata:Entry*=1000",
    "Entry": "key:string=1 value:string=2",
    "Value": "tag:bytes=1 tensor:Tensor=2",
    "Tensor": "dims:int64*=1 tensor_type:bytes=2 tensor_content:bytes=3",
}
SCHEMA = Schema(MESSAGES, {})
TYPE_NAMES = {
    np.dtype(code).name: np.dtype(code).name.title().replace("Uint", "UInt")
    for code in "?bBhHiIqQefd"
}
DTYPES = {type_name: np.dtype(name) for name, type_name in TYPE_NAMES.items()}
CRC_MARK, CRC_BYTES = b"crc_num", 10
MAX_BYTES = 2**31 - 2**20


def write_ckpt(
    arrays: Mapping[str, Array | str], crc: bool = False, metadata: Mapping[str, str] | None = None
) -> bytes:
    if sum(np.asarray(array).nbytes for array in arrays.values()) > MAX_BYTES:
        raise LimitError("A .ckpt file holds up to 2 GB. Save these weights as .safetensors.")
    checkpoint = SCHEMA.root()
    for key, value in (metadata or {}).items():
        checkpoint.metadata.add(key=key, value=value)
    for name, array in arrays.items():
        tensor = checkpoint.value.add(tag=name.encode()).tensor
        if isinstance(array, str):
            tensor.tensor_type, tensor.tensor_content = b"str", array.encode("utf-32-le")
        elif array.dtype.name in TYPE_NAMES:
            tensor.dims.extend(array.shape)
            tensor.tensor_type = TYPE_NAMES[array.dtype.name].encode()
            tensor.tensor_content = array.astype(array.dtype.newbyteorder("<")).tobytes()
        else:
            raise InvalidTypeError(f"A checkpoint cannot hold {name}, which is {array.dtype}.")
    content: bytes = checkpoint.SerializeToString()
    return content + CRC_MARK + zlib.crc32(content).to_bytes(CRC_BYTES) if crc else content


def read_ckpt(content: bytes, name: str = "The file") -> NamedTensors:
    """Arrays, and any strings, by name. A CRC is checked if there is one."""
    from google.protobuf.message import DecodeError

    if content[:-CRC_BYTES].endswith(CRC_MARK):
        content, crc = content[: -CRC_BYTES - len(CRC_MARK)], content[-CRC_BYTES:]
        if zlib.crc32(content) != int.from_bytes(crc):
            raise FileError(f"{name} is damaged: its CRC does not match.")
    try:
        # A large tensor comes in pieces under one tag.
        pieces: dict[str, list[Any]] = {}
        checkpoint = SCHEMA.root.FromString(content)
        for value in checkpoint.value:
            pieces.setdefault(value.tag.decode(), []).append(value.tensor)
        if not pieces:
            raise ValueError("it holds no tensors")
        arrays = {tag: _joined(tag, tensors) for tag, tensors in pieces.items()}
        return NamedTensors(arrays, {entry.key: entry.value for entry in checkpoint.metadata})
    except (DecodeError, ValueError) as error:
        raise FileError(f"{name} cannot be read as a MindSpore checkpoint: {error}.") from error


def _joined(tag: str, pieces: list[Any]) -> Array | str:
    content = b"".join(piece.tensor_content for piece in pieces)
    type_name, dims = pieces[0].tensor_type.decode(), list(pieces[0].dims)
    if type_name == "str":
        return content.decode("utf-32-le").rstrip("\0")
    if type_name == "BFloat16":
        values = (np.frombuffer(content, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif type_name in DTYPES:
        values = np.frombuffer(content, DTYPES[type_name].newbyteorder("<")).astype(
            DTYPES[type_name]
        )
    else:
        raise ValueError(f"{tag!r:.60} has the unknown type {type_name!r:.30}")
    if min(dims, default=0) < 0:
        raise ValueError(f"{tag!r:.60} has a negative size")
    return values.reshape(() if dims == [0] and values.size == 1 else dims)

"""GE's description of a tensor, which has a format beside its shape and its dtype."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice
from cellcraft.design.edits.holding import as_array
from cellcraft.design.operators.constants import as_dtype
from cellcraft.ge.operators.conventions import NumberedDType
from cellcraft.ops import dtypes
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Array, Symbolic, format_shape

FORMAT_ND, FORMAT_NCHW, FORMAT_NHWC, FORMAT_HWCN = FORMATS = "ND", "NCHW", "NHWC", "HWCN"
DT_FLOAT, DT_FLOAT16, DT_DOUBLE = dtypes.float32, dtypes.float16, dtypes.float64
DT_INT8, DT_INT16, DT_INT32, DT_INT64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64 = (
    dtypes.uint8,
    dtypes.uint16,
    dtypes.uint32,
    dtypes.uint64,
)
DT_BOOL = dtypes.bool_
Shape: Any = tuple

_FORMAT = Attribute(Choice(*FORMATS), "", name="format")
_DTYPE = Attribute(NumberedDType(), "", name="dtype")


@dataclass(init=False)
class TensorDesc:
    """A size of -1, or a name such as "N", is chosen at run time. ND gives the axes no meaning."""

    shape: tuple[int | str, ...]
    format: str
    dtype: np.dtype[Any]

    def __init__(
        self, shape: Iterable[Any] = (), format: str = "ND", dtype: Any = DT_FLOAT
    ) -> None:
        self.set_shape(shape).set_format(format).set_data_type(dtype)

    def set_shape(self, shape: Iterable[Any]) -> "TensorDesc":
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise InvalidTypeError(f"A shape is a sequence of sizes, not {shape!r:.80}.")
        self.shape = tuple(map(_size, shape))
        return self

    def set_format(self, format: str) -> "TensorDesc":
        self.format = _FORMAT.parse(format, "TensorDesc")
        return self

    def set_data_type(self, dtype: Any) -> "TensorDesc":
        self.dtype = np.dtype(_DTYPE.parse(dtype, "TensorDesc"))
        return self

    def get_shape(self) -> tuple[int | str, ...]:
        return self.shape

    def get_format(self) -> str:
        return self.format

    def get_data_type(self) -> np.dtype[Any]:
        return self.dtype


def _size(size: Any) -> int | str:
    if isinstance(size, str | Symbolic):
        return str(size)
    if size is None or (isinstance(size, int | np.integer) and size >= -1):
        return -1 if size is None else int(size)
    raise ShapeError(f'A size is a whole number, -1, or a name such as "N", not {size!r:.80}.')


def as_desc(desc: Any) -> TensorDesc:
    """A copy. Cellcraft's own TensorDesc has the format ND."""
    if not (hasattr(desc, "shape") and hasattr(desc, "dtype")):
        raise InvalidTypeError(f"A descriptor is a ge.TensorDesc, not {desc!r:.80}.")
    return TensorDesc(desc.shape, getattr(desc, "format", FORMAT_ND), desc.dtype)


class Tensor:
    """Values with a descriptor, for a Const. `data` is an array, or its raw bytes."""

    def __init__(self, desc: TensorDesc, data: Any) -> None:
        self.desc = as_desc(desc)
        try:
            if isinstance(data, bytes | bytearray | memoryview):
                data = np.frombuffer(data, self.desc.dtype)
            given = as_array(data, "A Tensor", self.desc.dtype.name)
            self.data: Array = as_dtype(given, self.desc.dtype.name).reshape(self.desc.shape)  # type: ignore[arg-type]
        except (CellcraftError, ValueError, TypeError) as error:
            raise ShapeError(
                f"The data is not {format_shape(self.desc.shape)} {self.desc.dtype}: {error}"
            ) from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype, copy=copy)

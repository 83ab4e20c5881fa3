"""The element types, under MindSpore's names, and how two of them combine."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from cellcraft.catalogue.kinds import Kind, require

NumpyType: TypeAlias = np.dtype[Any]


class Type:
    """A dtype. It prints as MindSpore's does, and NumPy takes it for its own."""

    __slots__ = ("dtype",)

    def __init__(self, name: str) -> None:
        self.dtype: NumpyType = np.dtype(name)

    @property
    def name(self) -> str:
        return self.dtype.name

    def __eq__(self, other: object) -> bool:
        try:
            return other is not None and self.dtype == other
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __str__(self) -> str:
        return self.name.capitalize().replace("Uint", "UInt")

    def __repr__(self) -> str:
        return f"cellcraft.{'bool_' if self.name == 'bool' else self.name}"


bool_ = Type("bool")
int8, int16, int32, int64 = Type("int8"), Type("int16"), Type("int32"), Type("int64")
uint8, uint16, uint32, uint64 = Type("uint8"), Type("uint16"), Type("uint32"), Type("uint64")
float16, float32, float64 = Type("float16"), Type("float32"), Type("float64")
half, single, double = float16, float32, float64

FLOATS = (float32, float64, float16)
TYPES = {
    each.dtype: each
    for each in (*FLOATS, int32, int64, int16, int8, uint8, uint16, uint32, uint64, bool_)
}


class DType(Kind):
    """An attribute that holds a dtype, as its name."""

    def __init__(self, *types: Type) -> None:
        self.names = [each.name for each in types or TYPES.values()]

    @property
    def expectation(self) -> str:
        return f"a dtype ({', '.join(self.names)})"

    def parse(self, value: Any) -> str:
        require(value is not None, TypeError)
        name: str = np.dtype(value).name
        require(name in self.names, TypeError)
        return name

    def control(self) -> dict[str, Any]:
        return {"type": "choice", "options": self.names}


@cache
def promote(a: NumpyType, b: NumpyType) -> NumpyType:
    """The dtype in which two tensors meet. Unlike in NumPy, integers never widen a float."""
    if (a.kind == "f") != (b.kind == "f"):
        return a if a.kind == "f" else b
    return np.promote_types(a, b)


def promote_with_number(dtype: NumpyType, number: object) -> NumpyType:
    """A number takes the tensor's dtype, unless it is of a higher kind: bool, integer, float."""
    if dtype.kind == "f" or isinstance(number, bool | np.bool_):
        return dtype
    if isinstance(number, float | np.floating):
        return float32.dtype
    return int64.dtype if dtype.kind == "b" else dtype


def dtype_to_nptype(type_: Type) -> type:
    """NumPy's type for a dtype."""
    return np.dtype(type_).type


def pytype_to_dtype(obj: Any) -> Type:
    """The dtype for a Python or NumPy type."""
    return TYPES[np.dtype(obj)]

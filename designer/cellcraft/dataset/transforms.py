"""Steps on any column of a pipeline."""

from typing import Any

from cellcraft.ops.tensor import DTYPE, to_array
from cellcraft_kernel.graph import Array

__all__ = ["TypeCast"]


class TypeCast:
    def __init__(self, data_type: Any) -> None:
        self.data_type = DTYPE.parse(data_type, "TypeCast")

    def __call__(self, data: Any) -> Array:
        return to_array(data, self.data_type)

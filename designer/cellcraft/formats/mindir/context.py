"""The design that a `.mindir` file is read into, and what stands for its values meanwhile."""

from typing import Any, Self

import numpy as np
from onnx import helper

from cellcraft.formats.mindir.messages import DTYPES
from cellcraft.formats.onnx.translation import Translation
from cellcraft_kernel.errors import UnsupportedError


class Tensor(str):
    """A tensor's name, with what the file notes of it. A size below 0 is not known."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any] | None

    def __new__(cls, name: str, noted: Any) -> Self:
        tensor = super().__new__(cls, name)
        tensor.shape, tensor.dtype = tuple(noted.dims), DTYPES.get(noted.data_type)
        return tensor


class Sizes(str):
    """The name of a vector that stands for a tuple of sizes, or for one size."""


class MindirTranslation(Translation):
    def item(self, items: Any, index: int) -> Any:
        if isinstance(items, Sizes):
            return Sizes(self.emit("Gather", items, [index]))
        if not isinstance(items, tuple) or not -len(items) <= index < len(items):
            raise UnsupportedError(f"output {index} of the node before it is not computed")
        return items[index]

    def vector(self, sizes: Any) -> Any:
        if isinstance(sizes, str | np.ndarray):
            return sizes
        items = sizes if isinstance(sizes, tuple) else (sizes,)
        if all(isinstance(item, int) for item in items):
            return items
        return self.emit("Concat", *map(self.vector, items), axis=0)

    def like(self, number: Any, x: Any) -> Any:
        """A Python number, or a size, as a tensor of the dtype of `x`."""
        if isinstance(number, Sizes):
            return self.emit("CastLike", self.emit("Squeeze", number), x)
        if isinstance(number, int | float):
            wide = np.array(number, np.float32 if isinstance(number, float) else np.int64)
            return self.emit("CastLike", wide, x)
        return number

    def alike(self, a: Any, b: Any) -> list[Any]:
        """Two operands in one dtype. As in MindSpore, any float outranks any integer."""
        dtypes = [getattr(x, "dtype", None) for x in (a, b)]
        first, second = dtypes
        if first is None or second is None or first == second:
            return [self.like(a, b), self.like(b, a)]
        floats = [each for each in (first, second) if each.kind == "f"]
        wider = np.result_type(*floats or (first, second))
        to = helper.np_dtype_to_tensor_dtype(wider)
        return [x if x.dtype == wider else self.emit("Cast", x, to=to) for x in (a, b)]


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UnsupportedError(otherwise)

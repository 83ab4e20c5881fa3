"""The design that a `.ms` file is read into, and each of the file's tensors in either layout.

Lite keeps images as NHWC. They are turned to NCHW once, and back only where an operator needs that.
"""

from typing import Any

import numpy as np
from onnx import helper

from cellcraft.design.importing import ModelSource
from cellcraft.formats.lite.tables import ACTIVATIONS, TO_NCHW, TO_NHWC, Record
from cellcraft.formats.mindir.context import require
from cellcraft.formats.mindir.messages import TYPE_IDS
from cellcraft.formats.onnx.translation import Operand, Translation
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array, TensorDesc

DTYPES = {number: np.dtype(name) for name, number in TYPE_IDS.items()}
CURVES = {code: name for name, code in ACTIVATIONS.items()}


class Lite(Translation):
    def __init__(self, source: ModelSource, tensors: list[Record]) -> None:
        super().__init__(source)
        self.tensors = tensors
        self.plain: dict[int, str] = {}
        self.turned: dict[int, str] = {}
        """By index, the tensor in the file's layout, and as NCHW."""

    def title(self, index: int) -> str:
        return self.tensors[index].name or f"tensor{index}"

    def dtype(self, index: int) -> np.dtype[Any]:
        tensor = self.tensors[index]
        is_packed = tensor.is_coded or tensor.compression or tensor.external
        is_quantized = any(each.is_set for each in tensor.quantization)
        if is_packed or is_quantized or tensor.dtype not in DTYPES:
            raise FileError(
                f"In {self.file_name}, {self.title(index)!r:.80} is quantized, compressed, in "
                "another file or of a rare type. Convert the model again as plain float32."
            )
        return DTYPES[tensor.dtype]

    def values(self, index: int) -> Array:
        tensor = self.tensors[index]
        desc = TensorDesc(tensor.shape, self.dtype(index))
        return np.array(tensor.data.view(desc.dtype).reshape(desc.sizes))

    def is_stored(self, index: int) -> bool:
        return bool(self.tensors[index].data.size)

    def _weight(self, index: int, array: Array) -> str:
        is_taken = self.title(index) in (*self.constants, *self._made)
        self.constant(name := self.title(index) + f":{index}:{array.ndim}" * is_taken, array)
        return name

    def _turn(self, x: str, layout: str, order: tuple[int, ...]) -> str:
        name = f"{x}:{layout}"
        self.node("onnx.Transpose", name, [x], [name], {"perm": order})
        return name

    def as_is(self, index: int) -> str:
        if index not in self.plain and self.is_stored(index):
            self.plain[index] = self._weight(index, self.values(index))
        elif index not in self.plain:
            self.plain[index] = self._turn(self.turned[index], "nhwc", TO_NHWC)
        return self.plain[index]

    def as_nchw(self, index: int) -> str:
        if index not in self.turned and self.is_stored(index):
            array = np.array(self.values(index), ndmin=4).transpose(TO_NCHW)
            self.turned[index] = self._weight(index, np.ascontiguousarray(array))
        elif index not in self.turned:
            self.turned[index] = self._turn(self.plain[index], "nchw", TO_NCHW)
        return self.turned[index]

    def alike(self, indices: tuple[int, ...]) -> tuple[list[str], bool]:
        """The tensors in one layout, and whether that is NCHW."""
        moving = [index for index in indices if not self.is_stored(index)]
        is_turned = bool(moving) and all(index in self.turned for index in moving)
        return list(map(self.as_nchw if is_turned else self.as_is, indices)), is_turned

    def rank(self, index: int) -> int:
        return len(self.tensors[index].shape)

    def whole(self, index: int) -> int:
        return int(self.values(index).item())

    def sizes(self, index: int) -> Operand:
        """A vector of sizes or places, which ONNX takes as int64."""
        if self.is_stored(index):
            return self.values(index).ravel().astype(np.int64)
        return self.cast(self.as_is(index), np.int64)

    def cast(self, x: str, dtype: Any) -> str:
        return self.emit("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def activated(self, x: str, code: int) -> str:
        if not code:
            return x
        if CURVES.get(code) == "Relu6":
            return self.emit("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
        if CURVES.get(code) == "HardSigmoid":
            return self.emit("HardSigmoid", x, alpha=1 / 6)
        require(code in CURVES, f"its activation {code} is not read")
        return self.emit(CURVES[code], x)

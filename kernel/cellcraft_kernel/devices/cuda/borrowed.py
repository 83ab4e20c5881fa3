"""Memory on the card that belongs to another library, bound to a model's input or output."""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.devices.availability import device_status
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array

DLPACK_CUDA = 2


def is_on_card(memory: Any) -> bool:
    return hasattr(memory, "__dlpack_device__") and memory.__dlpack_device__()[0] == DLPACK_CUDA


class BorrowedArray:
    """The GPU device reads it on the card. To all else it is an array that is copied on reading."""

    def __init__(self, memory: Any, name: str, writable: bool) -> None:
        if not (status := device_status("GPU")).available:
            raise UnsupportedError(f"{name} cannot be bound to GPU memory. {status.detail}")
        from cellcraft_kernel.devices.cuda import driver

        self._driver = driver
        try:
            self.elements, self.shape = driver.borrow(memory, writable)
        except (TypeError, ValueError, BufferError, RuntimeError) as error:
            raise InvalidValueError(f"{name} cannot be bound to this memory: {error}") from error
        self.dtype, self.size = np.dtype(self.elements.dtype), math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with self._driver.LOCK:
            return np.asarray(self._driver.download(self.elements, self.shape), dtype)

    def astype(self, dtype: Any) -> Array:
        return np.asarray(self, dtype)

    def __setitem__(self, _everything: Any, values: Array) -> None:
        with self._driver.LOCK:
            self._driver.upload(self.elements, values)

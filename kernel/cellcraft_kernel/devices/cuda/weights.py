"""The one copy of each Weight on the card, which all plans share."""

import math
import weakref

from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.graph import Array, Weight


class CardCopy:
    """A Weight's values on the card. It does not refer to the Weight, so it is freed with it."""

    def __init__(self, weight: Weight) -> None:
        self._shape = weight.sizes
        self.array = driver.allocate(math.prod(self._shape), weight.dtype)
        self.version = -1

    def refresh(self, weight: Weight) -> None:
        if (version := weight.version) != self.version:
            driver.upload(self.array, weight.array)
            self.version = version

    def publish(self, weight: Weight) -> None:
        """Tell the Weight that its values are newer here, unless it was assigned to meanwhile."""
        if weight.defer(self._read, self.version):
            self.version += 1

    def _read(self) -> Array:
        with driver.LOCK:
            return driver.download(self.array, self._shape)


_COPIES: weakref.WeakKeyDictionary[Weight, CardCopy] = weakref.WeakKeyDictionary()


def copy_of(weight: Weight) -> CardCopy:
    if weight not in _COPIES:
        _COPIES[weight] = CardCopy(weight)
    return _COPIES[weight]

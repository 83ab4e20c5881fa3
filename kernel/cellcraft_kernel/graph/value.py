"""The tensors that flow through a graph."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cellcraft_kernel.errors import ShapeError, TraceError
from cellcraft_kernel.graph.desc import Array, TensorDesc
from cellcraft_kernel.graph.dims import Shape, format_shape

# Filled by Operator's subclasses, which stand above this module.
OPERATORS: dict[str, Any] = {}


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        operand = other if isinstance(other, Value) else constant(other, self.dtype)
        operator = OPERATORS[name]()
        result: Value = operator(operand, self) if reflected else operator(self, operand)
        return result

    return method


class Value:
    """One tensor, compared by identity. It has an array unless it was only recorded.

    Its array is never written to. `+ - * /` apply operators, so that gradient rules read like the
    formulas they are; a Python number takes the other operand's dtype.
    """

    __slots__ = ("__weakref__", "_array", "desc")

    def __init__(self, desc: TensorDesc, array: Array | None = None) -> None:
        self.desc = desc
        self._array = array

    @property
    def shape(self) -> Shape:
        return self.desc.shape

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.desc.sizes

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.desc.dtype

    @property
    def has_array(self) -> bool:
        return self._array is not None

    @property
    def array(self) -> Array:
        if self._array is None:
            raise TraceError("A tensor's values are not known until the network runs.")
        return self._array

    __add__, __radd__ = _arithmetic("Add"), _arithmetic("Add", reflected=True)
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("Mul"), _arithmetic("Mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("Div"), _arithmetic("Div", reflected=True)

    def __neg__(self) -> Value:
        result: Value = OPERATORS["Neg"]()(self)
        return result

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.desc}>"


class Borrowed(Value):
    """An input that is too large to copy at each run, so a plan may read it where it lies."""

    __slots__ = ()


class Weight(Value):
    """A tensor that outlives a run and can change: a parameter, a statistic, optimizer state.

    `version` grows with every change, which tells a plan when to repack its copy. The values may be
    deferred: not yet initialised, or newer inside the plan that is training them.
    """

    __slots__ = ("_fetch", "_lock", "is_drawn", "trainable", "version")

    def __init__(
        self, desc: TensorDesc, fetch: Callable[[], Array], trainable: bool = True
    ) -> None:
        desc.check_size()
        super().__init__(desc)
        self._fetch: Callable[[], Array] | None = fetch
        self._lock = threading.RLock()
        self.trainable = trainable
        self.version = 0
        self.is_drawn = False
        """Whether an initializer makes its first values, and does so alike each time."""

    @property
    def is_unused(self) -> bool:
        """Whether nothing has read or changed its initializer's values, so others would do."""
        return self.is_drawn and self._array is None and not self.version

    def peek(self) -> Array:
        """The values, without that counting as a use."""
        with self._lock:
            draw = self._fetch if self.is_unused else None
        return draw() if draw else self.array

    def remember(self) -> Callable[[], Array]:
        """What gives the present values later on. That neither copies them nor counts as a use."""
        with self._lock:
            if self._fetch and self.is_unused:
                return self._fetch
        array = self.array
        return lambda: array

    @property
    def has_array(self) -> bool:
        return True

    @property
    def array(self) -> Array:
        with self._lock:
            fetch, version = self._fetch, self.version
            if fetch is None:
                return super().array
        # A fetch may wait for a plan, which must be free to call `defer` meanwhile.
        array = fetch()
        with self._lock:
            if self.version == version:
                if self._array is None:
                    self._array, self._fetch = array, None
                return self._array
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return _weight_of, (self.desc, self.array, self.trainable)

    def assign(self, values: ArrayLike) -> None:
        """Take a copy of `values`, which must have this weight's shape."""
        array = np.array(values, self.dtype, order="C")
        if array.shape != self.shape:
            raise ShapeError(
                f"The weight is {format_shape(self.shape)}, but the new values are "
                f"{format_shape(array.shape)}."
            )
        with self._lock:
            self._array, self._fetch = array, None
            self.version += 1

    def defer(self, fetch: Callable[[], Array], since: int | None = None) -> bool:
        """Declare that the values changed, and that `fetch` returns them as an array of its own.

        With `since`, nothing happens if the version is no longer that one: the other change wins.
        """
        with self._lock:
            if since is not None and since != self.version:
                return False
            self._array, self._fetch = None, fetch
            self.version += 1
            return True


def _weight_of(desc: TensorDesc, array: Array, trainable: bool) -> Weight:
    return Weight(desc, lambda: array, trainable)


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    array = np.asarray(values, dtype)
    return Value(TensorDesc(array.shape, array.dtype), array)

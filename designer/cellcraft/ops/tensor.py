"""The Tensor: a kernel Value with MindSpore's manners."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cellcraft import ops
from cellcraft.catalogue import Attribute
from cellcraft.catalogue.absent import refuse
from cellcraft.ops.dtypes import TYPES, DType, Type
from cellcraft.ops.methods import TensorMethods
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, TraceError
from cellcraft_kernel.graph import Array, Symbolic, TensorDesc, Value, Weight, constant, product

Operand: TypeAlias = ArrayLike | Symbolic
"""What stands at a port: a Tensor, an array, nested lists or a number."""

DTYPE = Attribute(DType(), "The type of the elements.", name="dtype")


class Tensor(TensorMethods):
    """An array that operators take and give. While a graph is recorded it has only a shape.

    >>> print(Tensor([1.0, 2.0]) * 3)
    [3. 6.]

    Python floats become float32 and Python integers int64; an array keeps its dtype and is copied.
    Without data, `shape` and `init` make the values, and `shape` alone (None for a size that is
    chosen at run time) describes an input.
    """

    __slots__ = ("__weakref__", "value")
    __array_ufunc__ = None  # so that `array * tensor` comes to `__rmul__`, and keeps its gradient

    value: Value

    def __init__(
        self,
        input_data: Operand | None = None,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | None] | None = None,
        init: Any = None,
    ) -> None:
        name = None if dtype is None else DTYPE.parse(dtype, "Tensor")
        if (input_data is None) == (shape is None) or (init is not None and shape is None):
            raise InvalidValueError("A Tensor needs either data, or a shape with an optional init.")
        if shape is not None:
            self.value = _from_shape(shape, name or "float32", init)
        elif not isinstance(input_data, Tensor):
            self.value = constant(to_array(input_data, name))
        elif name or isinstance(input_data.value, Weight):
            self.value = ops.cast(input_data, name or input_data.dtype).value
        else:
            self.value = input_data.value

    @staticmethod
    def wrap(value: Value) -> Tensor:
        tensor = object.__new__(Tensor)
        tensor.value = value
        return tensor

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        return Tensor(array)

    @staticmethod
    def from_dlpack(source: Any) -> Tensor:
        """A copy of any array on the CPU that supports DLPack, such as PyTorch's."""
        try:
            return Tensor(np.from_dlpack(source))
        except (AttributeError, BufferError, RuntimeError) as error:
            raise InvalidTypeError(f"DLPack cannot pass this array: {error}") from error

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.value.desc.shape

    @property
    def dtype(self) -> Type:
        return TYPES[self.value.desc.dtype]

    @property
    def ndim(self) -> int:
        return len(self.value.desc.shape)

    @property
    def size(self) -> Any:
        return product(self.shape)

    @property
    def itemsize(self) -> int:
        return self.value.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[Any, ...]:
        """The bytes from one element to the next along each axis."""
        return tuple(step * self.itemsize for step in self.stride())

    def stride(self) -> list[Any]:
        """The elements from one to the next along each axis."""
        return [product(self.shape[axis + 1 :]) for axis in range(self.ndim)]

    def init_data(self) -> Self:
        """The tensor itself, since values are made when they are first read."""
        return self

    def assign_value(self, value: Operand) -> Self:
        """Take on another tensor's values."""
        new = Tensor(value).value
        if self.value.has_array and not new.has_array:
            raise TraceError("A constant cannot change in a graph. Use the result as a new tensor.")
        self.value = new
        return self

    def asnumpy(self) -> Array:
        """A copy of the values."""
        return self.value.array.copy()

    numpy = asnumpy

    def tolist(self) -> Any:
        return self.value.array.tolist()

    def item(self) -> Any:
        array = self.value.array
        if array.size != 1:
            raise InvalidValueError(
                f"Only a tensor of one element stands for a number or a truth value, and this one "
                f"is {self.value.desc}. Reduce it first, as with sum(), any() or all()."
            )
        return array.item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is not False:
            return np.array(self.value.array, dtype)
        view = np.asarray(self.value.array, dtype, copy=False).view()
        view.flags.writeable = False
        return view

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        return self.__array__(copy=copy).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.value.array.__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.value.dtype.kind not in "iu" or self.size != 1:
            raise InvalidTypeError(f"An index is one whole number, not {self.value.desc}.")
        return int(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidTypeError("A scalar tensor has no length.")
        if isinstance(self.shape[0], Symbolic):
            raise TraceError(
                f"The length {self.shape[0]} is not known until the network runs. "
                "`x.shape[0]` can stand for it in a shape."
            )
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            refuse("mindspore.Tensor", name, (), f"{type(self).__name__!r} object")

    def __hash__(self) -> int:
        return id(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return Tensor.wrap(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __str__(self) -> str:
        return str(self.value.array) if self.value.has_array else repr(self)

    def __repr__(self) -> str:
        start = f"Tensor(shape={list(self.shape)}, dtype={self.dtype}"
        if not self.value.has_array:
            return f"{start})"
        gap = "\n" if self.ndim > 1 else " "
        return f"{start}, value={gap}{np.array2string(self.value.array, separator=', ')})"


def tensor(
    input_data: Operand | None = None,
    dtype: DTypeLike | None = None,
    shape: Sequence[int | None] | None = None,
    init: Any = None,
) -> Tensor:
    """Makes a Tensor."""
    return Tensor(input_data, dtype, shape, init)


def to_array(data: object, dtype: DTypeLike | None = None) -> Array:
    """A new array of the data, in which Python floats are float32 unless `dtype` is given."""
    try:
        array = np.array(data)
        if array.dtype.kind not in "biuf":
            raise TypeError
    except TraceError:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(
            f"A tensor is made of numbers, in an array or in lists of equal length, not of "
            f"{data!r:.80}."
        ) from error
    if dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype"):
        dtype = np.float32
    return array.astype(array.dtype.name if dtype is None else dtype, copy=False)


def as_tensor(data: Operand) -> Tensor:
    return data if isinstance(data, Tensor) else Tensor.wrap(constant(to_array(data)))


def _from_shape(shape: Sequence[int | None], dtype: str, init: Any) -> Value:
    if init is not None:
        from cellcraft.ops.initializers import initializer

        return initializer(init, shape, dtype).value
    if not isinstance(shape, tuple | list):
        raise InvalidTypeError(f"A Tensor's shape is a tuple of sizes, not {shape!r:.80}.")
    names = ["N", *[f"D{axis}" for axis in range(1, len(shape))]]
    sizes = [names[axis] if size is None else size for axis, size in enumerate(shape)]
    return Value(TensorDesc(sizes, dtype))

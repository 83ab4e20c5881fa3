"""A session's inputs and outputs by name, and the memory that may be bound to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from cellcraft_kernel.arguments import as_array, converted, look_up
from cellcraft_kernel.devices.cuda.borrowed import BorrowedArray, is_on_card
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import (
    Array,
    Graph,
    Shape,
    Symbolic,
    TensorDesc,
    Value,
    bind_sizes,
    format_shape,
)


@dataclass(frozen=True, eq=False)
class Port:
    name: str
    desc: TensorDesc
    _arrays: Mapping[str, Array] = field(repr=False)

    @property
    def shape(self) -> Shape:
        return self.desc.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.desc.dtype

    @property
    def data(self) -> Array | None:
        """What an input was given, or what an output held when it was looked up."""
        return self._arrays.get(self.name)


@dataclass(frozen=True, eq=False)
class InputPort(Port):
    _arrays: dict[str, Array] = field(repr=False)

    def set_data(self, data: Any) -> None:
        """Take a copy, for runs that are given no inputs."""
        array = as_array(data, f"Input {self.name}")
        array = converted(array, target_dtype(array.dtype, self.dtype), f"Input {self.name}")
        check_inputs({self.name: self.desc}, [TensorDesc(array.shape, array.dtype)])
        self._arrays[self.name] = array.copy()


def target_dtype(given: np.dtype[Any], wanted: np.dtype[Any]) -> np.dtype[Any]:
    """Floats are converted to other floats, and integers to other integers, but no more."""
    return wanted if {given.kind, wanted.kind} in ({"f"}, {"i"}, {"u"}, {"i", "u"}) else given


def check_inputs(declared: Mapping[str, TensorDesc], descs: Sequence[TensorDesc]) -> None:
    bind_sizes(Graph({name: Value(desc) for name, desc in declared.items()}), descs)


def redeclared(
    former: Mapping[str, TensorDesc], given: Any, names: Callable[[int], list[str]]
) -> dict[str, TensorDesc]:
    """The inputs after a resize, from a dict of those that change, a list of all, or just one."""
    if not isinstance(given, Mapping):
        several = isinstance(given, list | tuple) and not all(
            isinstance(size, int | np.integer | str | Symbolic | None) for size in given
        )
        given = (
            dict(zip(names(len(given)), given, strict=True)) if several else {names(1)[0]: given}
        )
    order = dict.fromkeys(former if set(given) < set(former) else names(len(given)))
    for name in given:
        look_up(order, name, "input")
    return {n: _describe(given[n], former.get(n)) if n in given else former[n] for n in order}


def is_example(given: Any) -> bool:
    """Whether these inputs are given as values, and not as shapes."""
    if isinstance(given, Mapping | list | tuple):
        return all(map(is_example, given.values() if isinstance(given, Mapping) else given))
    value = getattr(given, "value", None)
    return value.has_array if isinstance(value, Value) else isinstance(given, np.ndarray)


def _describe(given: Any, former: TensorDesc | None) -> TensorDesc:
    """The description of an example array, or of a shape in the dtype that was there before."""
    if isinstance(given, TensorDesc):
        return given
    if isinstance(value := getattr(given, "value", None), Value):  # A Tensor may have only a shape.
        given = value.array if value.has_array else value.desc
        return _describe(given, former)
    if isinstance(given, tuple | list):
        sizes = ["N" if n is None and not axis else n for axis, n in enumerate(given)]
        return TensorDesc(sizes, former.dtype if former else np.float32)
    array = as_array(given, "An example input")
    return TensorDesc(array.shape, np.float32 if array.dtype == np.float64 else array.dtype)


def shared_view(memory: Any, name: str, writable: bool) -> Array:
    """An array on the caller's own memory, through DLPack or the buffer protocol."""
    if is_on_card(memory):
        return cast(Array, BorrowedArray(memory, name, writable))
    try:
        is_dlpack = hasattr(memory, "__dlpack__") and not isinstance(memory, np.ndarray)
        view = np.from_dlpack(memory, copy=False) if is_dlpack else np.asarray(memoryview(memory))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InvalidTypeError(
            f"{name} must be bound to CPU memory with DLPack or the buffer protocol: {error}"
        ) from error
    if writable and not view.flags.writeable:
        raise InvalidValueError(f"Output {name} cannot be bound to read-only memory.")
    return as_array(view, name)


def fill_bound(bound: Mapping[str, Array], results: Mapping[str, Array]) -> None:
    pairs = [(name, memory, results[name]) for name, memory in bound.items() if name in results]
    for name, memory, result in pairs:
        if (memory.shape, memory.dtype) != (result.shape, result.dtype):
            raise ShapeError(
                f"Output {name} is {format_shape(result.shape)} {result.dtype}, but the memory "
                f"bound to it is {format_shape(memory.shape)} {memory.dtype}."
            )
    for _, memory, result in pairs:
        memory[...] = result

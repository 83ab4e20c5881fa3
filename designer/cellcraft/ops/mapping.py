"""Functions of functions: mapping over tuples and over an axis, and choosing by type."""

import functools
from collections.abc import Callable
from numbers import Number
from typing import Any, TypeVar

from cellcraft.ops.array_ops import stack, unstack
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError

Function = TypeVar("Function", bound=Callable[..., Any])

_KINDS: dict[str, Any] = {
    "Tensor": Tensor, "Number": Number, "Int": int, "Float": float, "Bool": bool, "String": str,
    "Tuple": tuple, "List": list, "None": type(None), "Function": Callable,
}  # fmt: skip


def partial(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """The function with some of its arguments filled in."""
    return functools.partial(func, *args, **kwargs)


def constexpr(
    fn: Any = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Lets `@constexpr` stand. Every function runs in Python while a graph is recorded."""

    def decorate(function: Any) -> Any:
        return function if get_instance else lambda: function

    return decorate if fn is None else decorate(fn)


class MultitypeFuncGraph:
    """Calls the first registered function whose types the arguments have."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self._functions: list[tuple[tuple[Any, ...], Callable[..., Any]]] = []

    def register(self, *type_names: str) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            # A type that does not exist here, such as RowTensor, matches nothing.
            self._functions.append((tuple(_KINDS.get(name, ()) for name in type_names), function))
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        for kinds, function in self._functions:
            if len(kinds) == len(args) and all(map(isinstance, args, kinds)):
                return function(*args)
        found = ", ".join(type(argument).__name__ for argument in args)
        raise InvalidTypeError(f"{self.name} has no function registered for ({found}).")


class Map:
    """Applies a function to the items that stand at each position of some tuples."""

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        function, *sequences = args if self.ops is None else (self.ops, *args)
        return self._across(function, sequences)

    def _across(self, function: Callable[..., Any], sequences: list[Any]) -> Any:
        if len(lengths := set(map(len, sequences))) != 1:
            raise InvalidValueError(
                f"{type(self).__name__} needs sequences of one length, not {sorted(lengths)}."
            )
        step = -1 if self.reverse else 1
        rows = list(zip(*sequences, strict=True))[::step]
        results = [self._at(function, list(row)) for row in rows][::step]
        return results if isinstance(sequences[0], list) else tuple(results)

    def _at(self, function: Callable[..., Any], items: list[Any]) -> Any:
        return function(*items)


class HyperMap(Map):
    """A Map that also goes into nested tuples."""

    def __call__(self, *args: Any) -> Any:
        function, *items = args if self.ops is None else (self.ops, *args)
        return self._at(function, items)

    def _at(self, function: Callable[..., Any], items: list[Any]) -> Any:
        is_nested = isinstance(items[0], tuple | list)
        return self._across(function, items) if is_nested else function(*items)


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that calls `fn` on each slice of its arguments, and stacks the results.

    An axis of None leaves an argument whole. The calls are made one after another.
    """

    def each(axes: Any, count: int) -> Any:
        return axes if isinstance(axes, tuple | list) else (axes,) * count

    def mapped(*args: Any) -> Any:
        pairs = list(zip(args, each(in_axes, len(args)), strict=True))
        slices = {i: unstack(x, axis) for i, (x, axis) in enumerate(pairs) if axis is not None}
        if len(counts := set(map(len, slices.values()))) != 1:
            raise ShapeError(f"vmap needs one size along the mapped axes, not {sorted(counts)}.")
        results = [
            fn(*[slices[i][row] if i in slices else x for i, x in enumerate(args)])
            for row in range(counts.pop())
        ]
        is_tuple = isinstance(results[0], tuple)
        columns = list(zip(*results, strict=True)) if is_tuple else [results]
        joined = tuple(
            column[0] if axis is None else stack(column, axis)
            for column, axis in zip(columns, each(out_axes, len(columns)), strict=True)
        )
        return joined if is_tuple else joined[0]

    return mapped

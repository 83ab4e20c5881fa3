"""The values of small tensors, followed through the operators that a builder has recorded.

Graphs compute their own shapes (Shape, Gather, Concat, Reshape), while a kernel operator takes a
shape as an attribute. So a lowering records that arithmetic like any other, and then asks here what
came of it. What nothing else reads is dead code, which the compiler drops.
"""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.design.operators.held import MAX_KNOWN, Elements
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, TraceError, UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    Builder,
    Dim,
    Node,
    Symbolic,
    Value,
    Weight,
    constant,
    current_builder,
)
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.shape import Concat

_values: WeakKeyDictionary[Value, Array] = WeakKeyDictionary()
_followed: WeakKeyDictionary[Builder, int] = WeakKeyDictionary()
"""How many of a builder's nodes have been looked at."""


def known(value: Value) -> Array | None:
    """The value's elements, or None. They have the dtype `object` if one is a symbolic size."""
    if isinstance(value, Weight):
        return None
    if value.has_array:
        return value.array
    if (builder := current_builder()) is not None:
        nodes, start = builder.graph.nodes, _followed.get(builder, 0)
        _followed[builder] = len(nodes)
        for node in nodes[start:]:
            _follow(node)
    return _values.get(value)


def integers(value: Value, what: str = "input") -> tuple[Any, ...]:
    """The elements, flat, of a value that stands for sizes or axes."""
    if value.dtype.kind not in "iu":
        raise InvalidTypeError(f"expects whole numbers as its {what}, not {value.dtype}.")
    return numbers(value, what)


def numbers(value: Value, what: str = "input") -> tuple[Any, ...]:
    array = known(value)
    if array is None:
        raise UnsupportedError(
            f"needs its {what} before the network runs, so it must come from constants and shapes."
        )
    return tuple(array.ravel().tolist())


def from_items(items: Sequence[Dim], dtype: DTypeLike = np.int64) -> Value:
    """A vector of these sizes."""
    if not any(isinstance(item, Symbolic) for item in items):
        return constant(np.array(items, np.int64).astype(dtype))
    parts = [
        Range(item, item + 1)() if isinstance(item, Symbolic) else constant([item], np.int64)
        for item in items
    ]
    return cast(Concat(0)(*parts), np.dtype(dtype))


def shape_of(x: Value, dtype: DTypeLike = np.int64) -> Value:
    return from_items(x.shape, dtype)


def assume(elements: Elements) -> Value:
    """A value that is known to have these elements."""
    array = elements.array
    if array.dtype != object:
        return constant(array)
    value = Value(elements.desc)
    _values[value] = array
    return value


def elements_of(value: Value) -> Elements | None:
    array = known(value) if _is_small(value) else None
    if array is None:
        return None
    return Elements(value.dtype.name, array.shape, tuple(array.ravel().tolist()))


def _is_small(value: Value) -> bool:
    return all(type(size) is int for size in value.shape) and math.prod(value.sizes) <= MAX_KNOWN


def _follow(node: Node) -> None:
    arrays = []
    for value in node.inputs:
        is_constant = value.has_array and not isinstance(value, Weight)
        if (array := value.array if is_constant else _values.get(value)) is None:
            return
        arrays.append(array)
    if not all(map(_is_small, node.outputs)):
        return
    # What cannot be worked out stays unknown. A real fault shows when the network runs.
    with suppress(CellcraftError, KeyError, TypeError, ArithmeticError), np.errstate(all="ignore"):
        computed = _compute(node, arrays)
        results = computed if isinstance(computed, tuple) else (computed,)
        for value, result in zip(node.outputs, results, strict=True):
            items = np.asarray(result)
            is_symbolic = items.dtype == object and any(type(n) is Symbolic for n in items.flat)
            _values[value] = items if is_symbolic else items.astype(value.dtype)


def _compute(node: Node, arrays: list[Array]) -> Any:
    kernel = node.operator
    if isinstance(kernel, Range):
        return np.array([kernel.start + i * kernel.delta for i in range(node.output.sizes[0])])
    if kernel.name in _REARRANGING or all(array.dtype != object for array in arrays):
        return kernel.compute(*arrays)
    if kernel.name == "ReduceProd":
        axes, keepdims = kernel.attributes["axes"], kernel.attributes["keepdims"]
        return np.prod(arrays[0], axes, keepdims=keepdims)
    is_float = node.output.dtype.kind == "f"
    if kernel.name == "Cast" and node.output.dtype.kind == "b":
        raise TraceError("A size may be 0.")
    rule = _exact_quotient if kernel.name == "Div" and is_float else _ON_SIZES[kernel.name]

    def one(*items: Any) -> Any:
        if not any(isinstance(item, Symbolic) for item in items):
            typed = (np.asarray(n, v.dtype) for n, v in zip(items, node.inputs, strict=True))
            return np.asarray(kernel.compute(*typed), node.output.dtype).item()
        return rule(*(int(n) if isinstance(n, float) and n.is_integer() else n for n in items))

    return np.frompyfunc(one, len(arrays), 1)(*(array.astype(object) for array in arrays))


def _exact_quotient(a: Any, b: Any) -> Any:
    if a // b * b != a:
        raise TraceError("The quotient is no whole number.")
    return a // b


def _equal(a: Any, b: Any) -> bool:
    """A symbolic size equals itself and no negative number. Nothing else can be told."""
    if a != b and not any(isinstance(n, int) and n < 0 for n in (a, b)):
        raise TraceError("The sizes may be equal.")
    return bool(a == b)


_REARRANGING = frozenset(
    ("Identity", "Reshape", "Transpose", "Concat", "Split", "Slice", "Gather", "Expand", "Where")
)
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Mod": operator.mod,
    "Neg": operator.neg,
    "Equal": _equal,
    **dict.fromkeys(("Cast", "Floor", "Ceil", "Round"), lambda size: size),
}

"""The constants and weights that an operator node holds at its ports, in place of wires."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Array, Shape, Symbolic, TensorDesc, format_shape, product

MAX_KNOWN = 1024
"""Elements. Shape inference follows the values of tensors up to this size."""
MAX_WRITTEN_OUT = 64
GUESSED_USE = "guessed use"
"""In a node's metadata: for a slot, the tensor of which the file did not say if it learns."""
GUESSED_APART = "guessed apart"
"""In a node's metadata: for a slot, the weight that the file may have meant it to share."""


@dataclass(frozen=True)
class Elements:
    """A small tensor, written out. During inference its items may be symbolic sizes."""

    dtype: str
    shape: tuple[int, ...]
    items: tuple[Any, ...]
    name: str = field(default="", compare=False)

    @classmethod
    def of(cls, array: Array, name: str = "") -> Elements:
        return cls(array.dtype.name, array.shape, tuple(array.ravel().tolist()), name)

    @property
    def desc(self) -> TensorDesc:
        return TensorDesc(self.shape, self.dtype)

    @property
    def array(self) -> Array:
        is_symbolic = any(isinstance(item, Symbolic) for item in self.items)
        return np.array(self.items, object if is_symbolic else self.dtype).reshape(self.shape)

    @property
    def literal(self) -> Any:
        """A number, or nested tuples of numbers."""
        return nested_tuples(self.array.tolist())

    def __str__(self) -> str:
        if len(self.items) > 8:
            return f"{format_shape(self.shape)} {self.dtype}"
        text = ", ".join(f"{n:.4g}" if isinstance(n, float) else f"{n}" for n in self.items)
        return f"[{text}]" if self.shape else text


@dataclass(frozen=True)
class InputSize:
    """A weight's size that follows its node's first input: `prod(shape[start:stop]) / divisor`."""

    start: int
    stop: int | None
    divisor: int = 1

    def of(self, shape: Shape) -> int:
        count = product(shape[self.start : self.stop]) if shape[self.start :] else None
        if not isinstance(count, int) or count % self.divisor:
            raise ShapeError(f"cannot size its weights for an input of {format_shape(shape)}.")
        return count // self.divisor


@dataclass(frozen=True)
class Stored:
    """A tensor that is kept with the design's weights, as a Parameter called `name`."""

    name: str
    shape: tuple[int | InputSize, ...]
    dtype: str
    trainable: bool
    init: Any = None
    """An initializer or Elements to start from. None: the values came from a file or an array."""

    def describe(self, first_input: TensorDesc | None) -> TensorDesc | None:
        """Its shape and dtype, or None if a size follows the input and that is unknown."""
        if first_input is None and not all(isinstance(size, int) for size in self.shape):
            return None
        shape = first_input.shape if first_input else ()
        desc = TensorDesc(
            (n if isinstance(n, int) else n.of(shape) for n in self.shape), self.dtype
        )
        desc.check_size()
        return desc


def is_small(array: Array) -> bool:
    """Whether an array is more likely a setting, such as a shape or an epsilon, than a weight."""
    if array.dtype.kind == "f":
        return not array.ndim or not array.size
    # Integer kernels are chosen by whether a weight's zero points are all in the middle.
    are_zero_points = array.ndim == 1 and array.itemsize == 1 and (array == array[:1]).all()
    return bool(are_zero_points) or math.prod(array.shape) <= MAX_WRITTEN_OUT


def slot_name(port: str, position: int) -> str:
    """The key of a stored tensor among its node's weights."""
    return f"{port}.{position}" if position else port


def nested_tuples(value: Any) -> Any:
    return tuple(map(nested_tuples, value)) if isinstance(value, list) else value

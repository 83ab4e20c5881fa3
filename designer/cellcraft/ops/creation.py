"""Functions that make tensors from a shape. The default dtype is float32."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Either, Integer, Number, TupleOf, one_or, optional
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.function import function
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Operand, Tensor, to_array
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Dim, constant
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import Equal, cast
from cellcraft_kernel.operators.shape import Reshape

wrap = Tensor.wrap

SIZE = Integer(0, symbolic=True)
SHAPE = Attribute(one_or(None, SIZE), "The shape.", palette=(1,), common=True)
DTYPE = Attribute(optional(DType()), "The dtype, if not the default.")
BOUND = Either(Integer(symbolic=True), Number())


def _filled(shape: Dim | Sequence[Dim], fill: float, dtype: DTypeLike | None) -> Tensor:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    return wrap(Expand(sizes)(constant(to_array(fill, dtype))))


@function("Zeros", "array", size=SHAPE, dtype=DTYPE)
def zeros(size: Dim | Sequence[Dim], dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros."""
    return _filled(size, 0.0, dtype)


@function("Ones", "array", shape=SHAPE, dtype=DTYPE)
def ones(shape: Dim | Sequence[Dim], dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones."""
    return _filled(shape, 1.0, dtype)


@function("Full", "array", size=replace(SHAPE, kind=TupleOf(SIZE)), dtype=DTYPE)
def full(size: Sequence[Dim], fill_value: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with one value throughout."""
    fill = value_of(fill_value)
    if fill.shape:
        raise InvalidValueError(f"fills with one number, not with {fill.desc}.")
    if dtype is not None and isinstance(fill_value, float):
        return _filled(size, fill_value, dtype)
    return wrap(Expand(tuple(size))(cast(fill, str(dtype or fill.dtype))))


@function("ZerosLike", "array", dtype=DTYPE)
def zeros_like(input: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros, in the shape and dtype of a tensor."""
    x = value_of(input)
    return _filled(x.shape, 0, dtype or x.dtype)


@function("OnesLike", "array", dtype=DTYPE)
def ones_like(input: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    """Ones, in the shape and dtype of a tensor."""
    x = value_of(input)
    return _filled(x.shape, 1, dtype or x.dtype)


def full_like(input: Operand, fill_value: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    """One value, in the shape and dtype of a tensor."""
    x = value_of(input)
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype)


@function(
    "Arange",
    "array",
    start=Attribute(BOUND, "The first number; alone, the end.", palette=8, common=True),
    end=Attribute(optional(BOUND), "The number before which it stops.", common=True),
    step=Attribute(Either(Integer(), Number()), "The distance from one number to the next."),
    dtype=DTYPE,
)
def arange(
    start: Any = 0, end: Any = None, step: float = 1, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Evenly spaced numbers: int64 if the arguments are whole."""
    start, end = (0, start) if end is None else (start, end)
    if step == 0:
        raise InvalidValueError("needs a step other than 0.")
    if not any(isinstance(number, float) for number in (start, end, step)):
        return wrap(cast(Range(start, end, int(step))(), str(dtype or "int64")))
    counts = cast(Range(0, int(np.ceil((float(end) - float(start)) / step)))(), "float64")
    return wrap(cast(counts * step + start, str(dtype or "float32")))


@function(
    "Eye",
    "array",
    n=Attribute(SIZE, "The number of rows.", palette=2, common=True),
    m=Attribute(optional(SIZE), "The number of columns, if it differs."),
    dtype=DTYPE,
)
def eye(n: Dim, m: Dim | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
    diagonal = Equal()(Reshape((n, 1))(Range(0, n)()), Range(0, n if m is None else m)())
    return wrap(cast(diagonal, str(dtype or "float32")))


def linspace(start: Any, end: Any, steps: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    dtype = start.dtype if isinstance(start, Tensor) and start.dtype in FLOATS else "float32"
    count = Attribute(Integer(1), "", name="steps").parse(
        int(steps) if isinstance(steps, Tensor) else steps, "linspace"
    )
    return Tensor(np.linspace(float(start), float(end), count), dtype)


def fill(type: DTypeLike, shape: Sequence[Dim], value: Operand) -> Tensor:
    """`full`, under its older name."""
    return full(shape, value, dtype=type)


def tuple_to_array(input_x: Sequence[float]) -> Tensor:
    """The numbers as a vector of int32, or of float32."""
    is_whole = all(isinstance(number, int) for number in input_x)
    return Tensor(input_x, "int32" if is_whole else "float32")


def scalar_to_tensor(input_x: float, dtype: DTypeLike = "float32") -> Tensor:
    """The number as a tensor with no axes."""
    return Tensor(input_x, dtype)

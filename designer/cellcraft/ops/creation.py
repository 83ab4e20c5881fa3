"""Functions that make tensors from a shape. The default dtype is float32."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Either, Integer, Number, TupleOf, one_or, optional
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.function import function
from cellcraft.ops.methods import spread
from cellcraft.ops.operands import floating, value_of
from cellcraft.ops.tensor import Operand, Tensor, to_array
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Dim, Value, constant, random_source
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.elementary import Cos, Log, Sqrt
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import Equal, cast
from cellcraft_kernel.operators.noise import Noise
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


NOISE = {
    "seed": Attribute(
        optional(Integer(0, 2**63 - 1)), "With a seed, every call gives the same numbers."
    ),
    "dtype": replace(DTYPE, kind=optional(DType(*FLOATS))),
}


def _noise(like: Operand, normal: bool, seed: int | None, dtype: DTypeLike | None) -> Tensor:
    x = floating(like)

    def uniform(draw: int) -> Value:
        clock, stream = random_source() if seed is None else (constant((seed, draw), np.int64), 0)
        return Noise(stream)(x, clock)

    numbers = uniform(0)
    if normal:  # Box and Muller's transform.
        numbers = Sqrt()(-2 * Log()(numbers)) * Cos()(2 * math.pi * uniform(1))
    return wrap(cast(numbers, str(dtype or x.dtype)))


@function("RandLike", "array", **NOISE)  # type: ignore[arg-type]
def rand_like(input: Operand, seed: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """Random numbers, uniform from 0 to 1, in the shape of a tensor."""
    return _noise(input, False, seed, dtype)


@function("RandnLike", "array", **NOISE)  # type: ignore[arg-type]
def randn_like(
    input: Operand, seed: int | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Standard normal noise in the shape of a tensor, as a variational autoencoder adds."""
    return _noise(input, True, seed, dtype)


def rand(*size: Any, dtype: DTypeLike | None = None, seed: int | None = None) -> Tensor:
    """Random numbers, uniform from 0 to 1."""
    return rand_like(zeros(spread(size)), seed, dtype=dtype)


def randn(*size: Any, dtype: DTypeLike | None = None, seed: int | None = None) -> Tensor:
    """Random numbers from the standard normal distribution."""
    return randn_like(zeros(spread(size)), seed, dtype=dtype)


def standard_normal(shape: Sequence[Dim], seed: int | None = None) -> Tensor:
    """`randn`, under its older name."""
    return randn(shape, seed=seed)

"""Functions that make tensors from a shape. The default dtype is float32."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Either, Integer, Number, TupleOf, one_or, optional
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.function import function, require_eager
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Operand, Tensor, to_array
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, Dim, TensorDesc, constant, next_key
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


_SEED = Attribute(optional(Integer(0)), "", name="seed")
_RANDOM_DTYPE = Attribute(optional(DType(*FLOATS)), "", name="dtype")
_RANDOM_SIZE = Attribute(TupleOf(Integer(0)), "", name="size")


def _random(
    owner: str, draw: Callable[..., Array], size: tuple[Any, ...], dtype: Any, seed: int | None
) -> Tensor:
    require_eager(f"ops.{owner}")
    shape = size[0] if len(size) == 1 and isinstance(size[0], tuple | list) else size
    name = _RANDOM_DTYPE.parse(dtype, owner) or "float32"
    desc = TensorDesc(_RANDOM_SIZE.parse(shape, owner), name)
    desc.check_size()
    random = np.random.default_rng(next_key() if seed is None else _SEED.parse(seed, owner))
    return wrap(constant(draw(random, desc.sizes, np.promote_types(name, np.float32)), name))


def rand(*size: Any, dtype: DTypeLike | None = None, seed: int | None = None) -> Tensor:
    """Random numbers, uniform from 0 to 1."""
    return _random("rand", np.random.Generator.random, size, dtype, seed)


def randn(*size: Any, dtype: DTypeLike | None = None, seed: int | None = None) -> Tensor:
    """Random numbers from the standard normal distribution."""
    return _random("randn", np.random.Generator.standard_normal, size, dtype, seed)


def rand_like(input: Operand, seed: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """`rand`, in the shape and dtype of a tensor."""
    x = value_of(input)
    return rand(x.shape, dtype=x.dtype if dtype is None else dtype, seed=seed)


def randn_like(
    input: Operand, seed: int | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """`randn`, in the shape and dtype of a tensor."""
    x = value_of(input)
    return randn(x.shape, dtype=x.dtype if dtype is None else dtype, seed=seed)

"""Random tensors. All come from uniform noise, so they follow the seed in a compiled graph too."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag, Integer, TupleOf, optional
from cellcraft.ops.creation import DTYPE, SHAPE, SIZE, ones, zeros
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.function import function
from cellcraft.ops.methods import spread
from cellcraft.ops.nn_ops import dropout
from cellcraft.ops.operands import floating
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Dim, Value, constant, format_shape, random_source
from cellcraft_kernel.operators.elementary import Cos, Log, Sqrt
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.noise import Noise

wrap = Tensor.wrap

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


@function(
    "RandInt",
    "array",
    low=Attribute(Integer(-(2**62), 2**62), "The lowest number.", palette=0, common=True),
    high=Attribute(Integer(-(2**62), 2**62), "One more than the highest.", palette=10, common=True),
    size=replace(SHAPE, kind=TupleOf(SIZE)),
    seed=NOISE["seed"],
    dtype=DTYPE,
)
def randint(
    low: int,
    high: int,
    size: Sequence[Dim],
    seed: int | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Random whole numbers from `low` up to, and without, `high`."""
    if not 0 < high - low <= 2**46:
        raise InvalidValueError(
            f"needs a high from 1 to 2**46 above low, but got {low} and {high}."
        )
    # One draw has 23 random bits, which would favour some numbers of a wide range.
    coarse, fine = (rand((2, *size), seed=seed).astype("float64") * 2**23).floor().unbind()
    shares = (coarse + fine / 2**23) / 2**23
    return ((shares * (high - low)).floor().long() + low).astype(dtype or "int64")


@function(
    "Multinomial",
    "array",
    num_samples=Attribute(Integer(1), "The number of draws from each row.", palette=1, common=True),
    replacement=Attribute(Flag(), "Whether a class may be drawn again."),
    seed=NOISE["seed"],
)
def multinomial(
    input: Operand, num_samples: int, replacement: bool = True, seed: int | None = None
) -> Tensor:
    """Draws class numbers from each row of weights, which need not add up to 1."""
    weights = wrap(floating(input))
    if weights.ndim not in (1, 2):
        raise ShapeError(f"expects one or two axes, but got {format_shape(weights.shape)}.")
    if replacement:
        totals = weights.cumsum(-1)
        marks = rand(*weights.shape[:-1], num_samples, seed=seed) * totals[..., -1:]
        return as_tensor((totals[..., None, :-1] <= marks[..., None]).sum(-1)).int()
    if num_samples > weights.shape[-1]:
        raise InvalidValueError(
            f"cannot draw {num_samples} of {weights.shape[-1]} classes without replacement."
        )
    # Each class runs a race whose time is exponential, at its weight's rate.
    return (weights / -rand_like(weights, seed).log()).topk(num_samples)[1]


def uniform(
    shape: Sequence[Dim],
    minval: Any,
    maxval: Any,
    seed: int | None = None,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Random numbers from `minval` up to `maxval`: whole ones if the dtype is an integer."""
    if np.dtype(dtype).kind in "iu":
        return randint(int(minval), int(maxval), shape, seed, dtype=dtype)
    width: Tensor = as_tensor(maxval) - minval
    return (rand(shape, seed=seed) * width + as_tensor(minval)).astype(dtype)


def normal(shape: Sequence[Dim], mean: Operand, stddev: Operand, seed: int | None = None) -> Tensor:
    """Random numbers from a normal distribution."""
    return randn(shape, seed=seed) * stddev + mean


def bernoulli(input: Operand, p: Operand = 0.5, seed: int | None = None) -> Tensor:
    """Ones with the chance `p` and otherwise zeros, in the shape and dtype of a tensor."""
    return (rand_like(input, seed) < p).astype(as_tensor(input).dtype)


def randperm(n: int, seed: int = 0, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The numbers below `n` in random order. The seeds 0 and -1 give a new order each time."""
    keys = rand(offset + int(n), seed=seed if seed > 0 else None)[offset:]
    return keys.sort()[1].astype(dtype)


def shuffle(x: Operand, seed: int | None = None) -> Tensor:
    """The tensor with its first axis in random order."""
    rows = as_tensor(x)
    return rows[rand(len(rows), seed=seed).sort()[1]]


def drop_channels(x: Tensor, p: float, training: bool) -> Tensor:
    """Dropout that keeps or drops each channel of each sample as a whole."""
    if not training or p == 0:
        return x
    return x * dropout(ones((*x.shape[:2], *[1] * (x.ndim - 2)), x.dtype), p)


def dropout2d(input: Operand, p: float = 0.5, training: bool = True) -> Tensor:
    """Sets random channels to zero, and scales the others up to keep the mean."""
    return drop_channels(as_tensor(input), p, training)

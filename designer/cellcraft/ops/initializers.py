"""The ways in which a parameter gets its starting values."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, ClassVar, TypeAlias, dataclass_transform

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, Kind, Number, one_or, require
from cellcraft.ops.dtypes import float32
from cellcraft.ops.tensor import DTYPE, Tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, TensorDesc, constant, format_shape, next_key

Sizes: TypeAlias = tuple[int, ...]

GAINS = {
    **dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "leaky_relu": math.sqrt(2),
}


class Initializer:
    """Subclass it and write `_initialize(self, arr)`, which fills the array in place."""

    minimum_rank: ClassVar[int] = 0

    def sample(self, shape: Sizes, random: Generator) -> Array:
        values = np.zeros(shape, np.float32)
        self._initialize(values)
        return values

    def _initialize(self, arr: Array) -> None:
        raise InvalidValueError(f"{type(self).__name__} must define _initialize(self, arr).")


@dataclass_transform(frozen_default=True)
class BuiltIn(Initializer):
    """An initializer whose fields are its arguments, and whose repr is the call that makes it."""

    kinds: ClassVar[dict[str, Kind]] = {}
    """For the fields that are not simply numbers."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            dataclasses.dataclass(frozen=True)(cls)

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            checked = Attribute(self.kinds.get(name, Number()), "", name=name)
            object.__setattr__(self, name, checked.parse(value, type(self).__name__))


def _fans(shape: Sizes) -> dict[str, int]:
    """How many inputs each output has, and the reverse, for a weight of (out, in, *window)."""
    window = math.prod(shape[2:])
    return {"fan_in": max(shape[1] * window, 1), "fan_out": max(shape[0] * window, 1)}


def _normal(shape: Sizes, random: Generator, sigma: float) -> Array:
    return np.asarray(random.standard_normal(shape, np.float32) * sigma)


def _uniform(shape: Sizes, random: Generator, bound: float) -> Array:
    return np.asarray((random.random(shape, np.float32) * 2 - 1) * bound)


class Constant(BuiltIn):
    value: float

    def sample(self, shape: Sizes, random: Generator) -> Array:
        return np.full(shape, self.value)


class Zero(BuiltIn):
    def sample(self, shape: Sizes, random: Generator) -> Array:
        return np.zeros(shape, np.float32)


class One(BuiltIn):
    def sample(self, shape: Sizes, random: Generator) -> Array:
        return np.ones(shape, np.float32)


class Normal(BuiltIn):
    sigma: float = 0.01
    mean: float = 0.0

    def sample(self, shape: Sizes, random: Generator) -> Array:
        return _normal(shape, random, self.sigma) + self.mean


class TruncatedNormal(BuiltIn):
    """Normal values, of those that lie from `a` to `b`."""

    sigma: float = 0.01
    mean: float = 0.0
    a: float = -2.0
    b: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        bell = NormalDist(self.mean, max(self.sigma, 1e-30))
        if self.sigma <= 0 or bell.cdf(self.b) - bell.cdf(self.a) < 0.001:
            raise InvalidValueError(
                f"{self} keeps almost no values. It needs a sigma above 0, and a range from a to b "
                "that lies near the mean."
            )

    def sample(self, shape: Sizes, random: Generator) -> Array:
        values = np.empty(math.prod(shape), np.float32)
        filled = 0
        while filled < values.size:
            drawn = random.normal(self.mean, self.sigma, max(values.size, 1024))
            kept = drawn[(drawn >= self.a) & (drawn <= self.b)][: values.size - filled]
            values[filled : filled + kept.size] = kept
            filled += kept.size
        return values.reshape(shape)


class Uniform(BuiltIn):
    scale: float = 0.07

    def sample(self, shape: Sizes, random: Generator) -> Array:
        return _uniform(shape, random, self.scale)


class Between(BuiltIn):
    """Uniform values from `low` to `high`, as Caffe's uniform filler gives."""

    low: float = 0.0
    high: float = 1.0

    def sample(self, shape: Sizes, random: Generator) -> Array:
        return _uniform(shape, random, (self.high - self.low) / 2) + (self.high + self.low) / 2


class Scaled(BuiltIn):
    """Values whose spread depends on the number of connections."""

    minimum_rank = 2
    uniform: ClassVar[bool] = False

    def sigma(self, fans: dict[str, int]) -> float:
        raise NotImplementedError

    def sample(self, shape: Sizes, random: Generator) -> Array:
        sigma = self.sigma(_fans(shape))
        if self.uniform:
            return _uniform(shape, random, sigma * math.sqrt(3))
        return _normal(shape, random, sigma)


class XavierNormal(Scaled):
    gain: float = 1.0

    def sigma(self, fans: dict[str, int]) -> float:
        return self.gain * math.sqrt(2 / sum(fans.values()))


class XavierUniform(XavierNormal):
    uniform = True


class HeNormal(Scaled):
    kinds: ClassVar[dict[str, Kind]] = {
        "mode": Choice("fan_in", "fan_out"),
        "nonlinearity": Choice(*GAINS),
    }
    negative_slope: float = 0.0
    mode: str = "fan_in"
    nonlinearity: str = "leaky_relu"

    def sigma(self, fans: dict[str, int]) -> float:
        slope = self.negative_slope if self.nonlinearity == "leaky_relu" else 0
        return GAINS[self.nonlinearity] / math.sqrt((1 + slope**2) * fans[self.mode])


class HeUniform(HeNormal):
    uniform = True


class Orthogonal(BuiltIn):
    minimum_rank = 2
    gain: float = 1.0

    def sample(self, shape: Sizes, random: Generator) -> Array:
        rows, columns = shape[0], math.prod(shape[1:])
        basis, triangle = np.linalg.qr(random.normal(size=(max(rows, columns), min(rows, columns))))
        basis *= np.sign(np.diag(triangle)) * self.gain
        return (basis if rows >= columns else basis.T).reshape(shape)


NAMED: dict[str, Initializer] = {
    "normal": Normal(),
    "he_uniform": HeUniform(),
    "he_normal": HeNormal(),
    "xavier_uniform": XavierUniform(),
    "xavier_normal": XavierNormal(),
    "truncatednormal": TruncatedNormal(),
    "uniform": Uniform(),
    "orthogonal": Orthogonal(),
    "zeros": Zero(),
    "ones": One(),
}
_SPELLINGS = {name.replace("_", "").removesuffix("s"): name for name in NAMED}

Start: TypeAlias = str | float | Initializer | Tensor


class Initial(Kind):
    """An attribute that chooses starting values. None stands for `default`."""

    def __init__(self, default: str | float | None = None) -> None:
        self.default = default

    @property
    def expectation(self) -> str:
        return f"a number, a Tensor, an Initializer, or one of {', '.join(map(repr, NAMED))}"

    def parse(self, value: Any) -> Start:
        value = self.default if value is None else value
        if isinstance(value, str):
            spelling = value.lower().replace("_", "").removesuffix("s")
            require(spelling in _SPELLINGS)
            return _SPELLINGS[spelling]
        if isinstance(value, Initializer | Tensor):
            return value
        if isinstance(value, np.ndarray | list | tuple):
            return Tensor(value)
        return Number().parse(float(value) if isinstance(value, bool) else value)

    def control(self) -> dict[str, Any]:
        return {"type": "choice", "options": list(NAMED)}


def check_rank(start: object, shape: Sizes) -> None:
    least = getattr(NAMED[start] if isinstance(start, str) else start, "minimum_rank", 0)
    if len(shape) < least:
        raise ShapeError(
            f"{start!r} fills weights of {least} or more axes, not one of shape {shape}. Choose "
            "'zeros', 'normal' or 'uniform'."
        )


def prepare(start: Start, desc: TensorDesc) -> Callable[[], Array]:
    """Check that `start` suits `desc`, draw a seed now, and return what makes the values later."""
    desc.check_size()
    shape, dtype = desc.sizes, desc.dtype
    if isinstance(start, Tensor):
        given = start.value.array
        if given.shape != shape:
            raise ShapeError(
                f"The starting values must be {format_shape(shape)}, but are "
                f"{format_shape(given.shape)}."
            )
        return lambda: np.array(given, dtype, order="C")
    if not isinstance(start, str | Initializer):
        return lambda: np.full(shape, start, dtype)
    method = NAMED[start] if isinstance(start, str) else start
    check_rank(start, shape)
    key = next_key()

    def make() -> Array:
        return np.asarray(method.sample(shape, np.random.default_rng(key)), dtype, order="C")

    if isinstance(method, BuiltIn):
        return make
    # A user's code may fail, or draw from NumPy's global generator, so it runs at once.
    values = make()
    return lambda: values


_INIT = Attribute(Initial(), "", name="init")
_SHAPE = Attribute(one_or(None, Integer(0)), "", name="shape")


class Initialized(Tensor):
    """Values that know what made them, so that a design can start its Parameter the same way."""

    __slots__ = ("start",)

    start: Start


def start_of(tensor: object) -> Start | None:
    """How these values came about, if a design can say it."""
    return sayable(tensor.start) if isinstance(tensor, Initialized) else None


def sayable(start: Start) -> Start | None:
    """A start that a design can hold, which an array or a user's own Initializer is not."""
    return start if isinstance(start, str | float | BuiltIn) else None


def initializer(init: Start, shape: Any = None, dtype: DTypeLike = float32) -> Tensor:
    """A Tensor of starting values, as in `Parameter(initializer("he_uniform", (8, 4)))`."""
    start = _INIT.parse(init, "initializer")
    if shape is None and isinstance(start, Tensor):
        shape = start.shape
    sizes = _SHAPE.parse(shape, "initializer")
    desc = TensorDesc(np.atleast_1d(sizes).tolist(), DTYPE.parse(dtype, "initializer"))
    made = object.__new__(Initialized)
    made.value, made.start = constant(prepare(start, desc)()), start
    return made

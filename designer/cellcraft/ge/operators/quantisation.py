"""Into int8 and out of int32, and the exact integer products between the two."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cellcraft.catalogue.kinds import Integer, Number
from cellcraft.design.operators.known import known
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import (
    along_channels,
    choice,
    dtype_attribute,
    is_float,
    layout,
    only,
)
from cellcraft.ge.operators.elementwise import affine
from cellcraft.nn.layer import attribute
from cellcraft_kernel.errors import InvalidTypeError, UnsupportedError
from cellcraft_kernel.graph import Value, constant
from cellcraft_kernel.operators.activations import Clip, Relu
from cellcraft_kernel.operators.arithmetic import Mod
from cellcraft_kernel.operators.assumptions import Require
from cellcraft_kernel.operators.elementary import Abs, Ceil, Floor, Max, Min, Pow, Round, Sign
from cellcraft_kernel.operators.logic import Equal, cast
from cellcraft_kernel.operators.shape import StopGradient

_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "Round": Round(),
    "Floor": Floor(),
    "Ceil": Ceil(),
    "Trunc": lambda x: Sign()(x) * Floor()(Abs()(x)),
}
_HIGH_BITS = "has a shift or an offset in the high 32 bits of deq_scale, which is not implemented."
_BITS: Any = attribute(Integer(2, 16), "The width of the integers.", default=8)
MOST_EXACT_TERMS = 2**24 // 128**2
"""So many products of int8 add up without rounding in float32."""


def integer_product(
    product: Callable[[Value, Value], Value], x: Value, w: Value, in_float32: bool
) -> Value:
    """The int32 result of a product of int8 tensors, computed in floats that hold it exactly."""
    if x.dtype != np.int8 or w.dtype != np.int8:
        raise InvalidTypeError(f"multiplies floats or int8, not {x.dtype} by {w.dtype}.")
    wide = "float32" if in_float32 else "float64"
    return cast(product(cast(x, wide), cast(w, wide)), "int32")


def refuse_offsets(offset_x: int, offset_w: Value | None) -> None:
    only("offset_x", offset_x, 0)
    if offset_w is not None:
        raise UnsupportedError("has an input offset_w, which GE reserves. Disconnect it.")


@operator("ge.AscendQuant")
def quantise(
    x: Value,
    *,
    scale: float = attribute(Number(), "What x is multiplied by.", palette=1.0, common=True),
    offset: float = attribute(Number(), "What is added then.", palette=0.0, common=True),
    sqrt_mode: bool = False,
    round_mode: str = choice("How to round. Round takes a half to the even.", *_ROUNDINGS),
    dst_type: str = dtype_attribute("int8"),
) -> Value:
    """Floats to int8: round(x * scale + offset), saturated. sqrt_mode scales twice."""
    only("dst_type", dst_type, "int8")
    if not is_float(x):
        raise InvalidTypeError(f"expects floats, but got {x.dtype}.")
    scaled = affine(affine(cast(x, "float32"), scale if sqrt_mode else 1), scale, offset)
    return cast(Clip(-128, 127)(_ROUNDINGS[round_mode](scaled)), "int8")


def _float_in_low_bits(bits: Value) -> Value:
    if (array := known(bits)) is not None:
        if (array >> np.uint64(32)).any():
            raise UnsupportedError(_HIGH_BITS)
        return constant(array.astype(np.uint32).view(np.float32))

    def field(lowest: int, width: int) -> Value:
        return cast(Mod()(whole / 2**lowest, constant(2**width, np.int64)), "float64")

    whole = cast(bits, "int64")
    whole = Require(_HIGH_BITS)(whole, Equal()(whole, Mod()(whole, constant(2**32, np.int64))))
    exponent, one = field(23, 8), constant(1.0)
    significand = field(0, 23) + Min()(exponent, one) * 2**23
    magnitude = significand * Pow()(constant(2.0), Max()(exponent, one) - 150)
    return cast(magnitude * (1 - 2 * field(31, 1)), "float32")


@operator("ge.AscendDequant", statistics=("deq_scale",), static=("deq_scale",))
def dequantise(
    x: Value,
    deq_scale: Value,
    *,
    sqrt_mode: bool = False,
    relu_flag: bool = False,
    dtype: str = dtype_attribute("float32"),
    data_format: str = layout("NCHW"),
) -> Value:
    """int32 to floats: x * deq_scale. A uint64 scale holds a float32's bits: 1.0 is 0x3F800000."""
    if x.dtype != np.int32 or dtype not in ("float32", "float16"):
        raise InvalidTypeError(f"turns int32 into float32 or float16, not {x.dtype} into {dtype}.")
    if deq_scale.dtype != np.uint64 and not is_float(deq_scale):
        raise InvalidTypeError(f"expects a deq_scale of uint64 or floats, not {deq_scale.dtype}.")
    factors = cast(deq_scale, "float32") if is_float(deq_scale) else _float_in_low_bits(deq_scale)
    factors = along_channels(factors, x, data_format)
    y = cast(x, "float32") * factors
    y = y * factors if sqrt_mode else y
    return cast(Relu()(y) if relu_flag else y, dtype)


@operator("ge.FakeQuantWithMinMaxVars", statistics=("min", "max"))
def fake_quantise(
    x: Value, min: Value, max: Value, *, num_bits: int = _BITS, narrow_range: bool = False
) -> Value:
    """Rounds to the levels that integers would have between min and max, which may be by channel.

    The range is first moved so that 0 is a level. The gradient passes straight through inside it.
    """
    steps = 2**num_bits - 1 - narrow_range
    min, max = StopGradient()(min), StopGradient()(max)
    step = (max - min) / steps
    low = -Floor()(Clip(0, steps)(-min / step) + 0.5) * step
    inside = Min()(Max()(x, low), low + steps * step)
    rounded = Floor()((inside - low) / step + 0.5) * step + low
    return StopGradient()(rounded) + (inside - StopGradient()(inside))


@operator("ge.FakeQuantWithMinMaxArgs")
def fake_quantise_between(
    x: Value,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = _BITS,
    narrow_range: bool = False,
) -> Value:
    """FakeQuantWithMinMaxVars, with its range as attributes."""
    bounds = constant(min, x.dtype), constant(max, x.dtype)
    return fake_quantise(x, *bounds, num_bits=num_bits, narrow_range=narrow_range)

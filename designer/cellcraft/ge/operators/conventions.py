"""What GE's operators have in common: layouts, numbered dtypes, and ways to pad."""

from collections.abc import Sequence
from dataclasses import MISSING
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, TupleOf, require
from cellcraft.design.operators.known import integers, numbers
from cellcraft.ops.dtypes import DType
from cellcraft_kernel.errors import ShapeError, UnsupportedError
from cellcraft_kernel.graph import Dim, Shape, Value, format_shape
from cellcraft_kernel.operators.shape import Reshape, Transpose

DTYPE_NUMBERS = {
    0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 7: "uint16",
    8: "uint32", 9: "int64", 10: "uint64", 11: "float64", 12: "bool",
}  # fmt: skip


class NumberedDType(DType):
    """A dtype, which may also be given as GE's number for it."""

    def parse(self, value: Any) -> str:
        if isinstance(value, int):
            require(value in DTYPE_NUMBERS)
            value = DTYPE_NUMBERS[value]
        return super().parse(value)


def dtype_attribute(default: Any = MISSING) -> Any:
    palette = "float32" if default is MISSING else MISSING
    return Attribute(NumberedDType(), "The result's dtype.", default, palette, common=True)


def layout(default: str) -> Any:
    options = ("NCHW", "NHWC") if len(default) == 4 else ("NCDHW", "NDHWC")
    return Attribute(Choice(*options), "The order of the input's axes.", default)


def whole(
    help: str, default: Any = MISSING, palette: Any = MISSING, least: int | None = None
) -> Any:
    return Attribute(Integer(least), help, default, palette, common=default is MISSING)


def wholes(
    help: str,
    length: int | None = None,
    default: Any = MISSING,
    palette: Any = MISSING,
    least: int | None = None,
) -> Any:
    return Attribute(TupleOf(Integer(least), length), help, default, palette, common=True)


def choice(help: str, *options: str) -> Any:
    """Declare an attribute that is one of several options. The first is the default."""
    return Attribute(Choice(*options), help, options[0], common=True)


def only(name: str, value: object, implemented: object) -> None:
    """Refuse any other value of an attribute or an input of which one value is implemented."""
    if value != implemented:
        raise UnsupportedError(f"has {name}={value!r}, and only {implemented!r} is implemented.")


def one_integer(value: Value, what: str) -> Any:
    return _single(integers(value, what), what)


def one_number(value: Value, what: str) -> Any:
    return _single(numbers(value, what), what)


def _single(items: tuple[Any, ...], what: str) -> Any:
    if len(items) != 1:
        raise ShapeError(f"expects one number as its {what}, but got {len(items)}.")
    return items[0]


def reshape(x: Value, shape: Sequence[Dim]) -> Value:
    return x if x.shape == tuple(shape) else Reshape(tuple(shape))(x)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == list(range(x.desc.rank)) else Transpose(tuple(order))(x)


def relayout(x: Value, old: str, new: str) -> Value:
    """Transpose from one order of lettered axes to another, as from "NHWC" to "NCHW"."""
    if x.desc.rank != len(old):
        raise ShapeError(f"expects a tensor of {'×'.join(old)}, but got {format_shape(x.shape)}.")
    return transpose(x, [old.index(letter) for letter in new])


def channels_first(data_format: str) -> str:
    return "NC" + data_format.replace("N", "").replace("C", "")


def along_channels(vector: Value, x: Value, data_format: str) -> Value:
    """One number, or one for each channel, in a shape that broadcasts against x."""
    if vector.shape in ((), (1,)):
        return reshape(vector, ())
    axis = 1 if data_format[1] == "C" and x.desc.rank > 1 else x.desc.rank - 1
    if vector.shape != x.shape[axis : axis + 1]:
        raise ShapeError(
            f"has {format_shape(vector.shape)} values for the channels of a {data_format} input of "
            f"{format_shape(x.shape)}."
        )
    return reshape(vector, vector.shape + (1,) * (x.desc.rank - axis - 1))


def spatial(name: str, values: tuple[int, ...], data_format: str) -> tuple[int, ...]:
    """The entries for height and width, of a list that has one for each axis."""
    by_axis = dict(zip(data_format, values, strict=True))
    if (by_axis.pop("N"), by_axis.pop("C")) != (1, 1):
        raise UnsupportedError(
            f"has {name}={values}, but in {data_format} its entries for N and C must be 1."
        )
    return tuple(by_axis.values())


def kernel_pads(
    mode: str,
    pads: tuple[int, ...],
    sizes: Shape,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int] | None = None,
) -> tuple[int, ...]:
    """Pads in the kernel's order, from a padding mode or GE's (top, bottom, left, right)."""
    if mode == "VALID":
        return (0,) * 2 * len(sizes)
    if mode != "SAME":
        return pads[::2] + pads[1::2]
    totals = []
    for size, taps, stride, gap in zip(sizes, kernel, strides, dilations or [1] * 3, strict=False):
        if not isinstance(remainder := size % stride, int):
            raise ShapeError(
                f"pads as SAME with a stride of {stride}, which depends on the size {size}. Give "
                "the network's input a fixed height and width."
            )
        totals.append(max((taps - 1) * gap + 1 - (remainder or stride), 0))
    return (*(total // 2 for total in totals), *(total - total // 2 for total in totals))


def is_float(x: Value) -> bool:
    return bool(np.issubdtype(x.dtype, np.floating))

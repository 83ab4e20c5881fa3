"""Turning what callers pass into arrays and numbers, or into an error that says what is wrong."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

Found = TypeVar("Found")


def as_array(data: Any, role: str) -> Array:
    """A view of an array, a Tensor, a buffer or a DLPack producer, or a copy of nested lists."""
    try:
        only_dlpack = hasattr(data, "__dlpack__") and not hasattr(data, "__array__")
        array = np.from_dlpack(data) if only_dlpack else np.asarray(data)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InvalidTypeError(f"{role} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InvalidTypeError(f"{role} must be an array of numbers, not {data!r:.60}.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def converted(array: Array, dtype: np.dtype[Any], role: str) -> Array:
    """The array in another dtype of its kind, which must be able to hold its integers."""
    if array.dtype == dtype:
        return array
    result = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(result, array):
        raise InvalidValueError(f"{role} must be {dtype}, which cannot hold its values.")
    return result


def check_count(name: str, value: Any, minimum: int = 1, maximum: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidTypeError(f"{name} must be a whole number, not {value!r:.60}.")
    if not minimum <= int(value) <= maximum:
        upper = f" to {maximum}" if maximum < 2**63 - 1 or int(value) > maximum else ""
        raise InvalidValueError(f"{name} must be from {minimum}{upper}, not {value}.")
    return int(value)


def check_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise InvalidTypeError(f"{name} must be True or False, not {value!r:.60}.")


def check_functions(**functions: Any) -> None:
    """Refuse an argument that cannot be called. None stands for one that is left out."""
    for name, value in functions.items():
        if value is not None and not callable(value):
            raise InvalidTypeError(f"{name} must be a function, not {value!r:.60}.")


def check_number(name: str, value: Any, minimum: float = 0, below: float = math.inf) -> float:
    value = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InvalidTypeError(f"{name} must be a number, not {value!r:.60}.")
    if not (minimum <= float(value) < below and math.isfinite(value)):
        lower = f" from {minimum}" if minimum > -math.inf else ""
        upper = f" and below {below}" if below < math.inf else ""
        raise InvalidValueError(f"{name} must be a finite number{lower}{upper}, not {value}.")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    if check_number(name, value, -math.inf) <= 0:
        raise InvalidValueError(f"{name} must be above 0, not {value}.")
    return float(value)


def look_up(table: Mapping[str, Found], name: Any, noun: str) -> Found:
    if not isinstance(name, str) or name not in table:
        known = ", ".join(list(table)[:20]) + (", …" if len(table) > 20 else "")
        raise InvalidValueError(f"There is no {noun} {name!r}. There are: {known or 'none'}.")
    return table[name]

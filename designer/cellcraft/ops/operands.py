"""From what users pass at a port to the kernel Values that operators take."""

import numpy as np

from cellcraft.ops.dtypes import NumpyType, bool_, float32, promote, promote_with_number
from cellcraft.ops.tensor import Operand, Tensor, to_array
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Symbolic, Value, constant
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.shape import Reshape

NUMBERS = (int, float, np.number, np.bool_, Symbolic)


def value_of(operand: Operand) -> Value:
    if isinstance(operand, Tensor):
        return operand.value
    if isinstance(operand, Symbolic):
        return Reshape(())(Range(operand, operand + 1)())
    return constant(to_array(operand))


def floating(operand: Operand) -> Value:
    """The operand, as float32 if it holds integers or booleans."""
    value = value_of(operand)
    return value if value.dtype.kind == "f" else cast(value, float32.dtype)


def numeric(operand: Operand) -> Value:
    """The operand, as int64 if it holds booleans."""
    value = value_of(operand)
    return cast(value, "int64") if value.dtype.kind == "b" else value


def like(operand: Operand, weight: Value) -> Value:
    """An input for something with weights: any floating-point dtype is converted to theirs."""
    value = value_of(operand)
    if value.dtype.kind != "f":
        raise InvalidTypeError(
            f"expects {weight.dtype} input, not {value.dtype}. Convert it with "
            f"astype({weight.dtype})."
        )
    return cast(value, weight.dtype)


def promoted(*operands: Operand, to_float: bool = False) -> list[Value]:
    """The operands in the one dtype that MindSpore's rules of promotion give them."""
    values = [None if isinstance(each, NUMBERS) else value_of(each) for each in operands]
    dtype = bool_.dtype
    for value in values:
        if value is not None:
            dtype = promote(dtype, value.dtype)
    if dtype.kind != "f":
        for operand in operands:
            if isinstance(operand, NUMBERS):
                dtype = promote_with_number(dtype, operand)
        dtype = float32.dtype if to_float else dtype
    return [
        number(operand, dtype) if value is None else cast(value, dtype)
        for operand, value in zip(operands, values, strict=True)
    ]


def number(given: Operand, dtype: NumpyType) -> Value:
    """One number as a scalar of this dtype. A float that is too large for it becomes infinite."""
    if isinstance(given, Symbolic):
        return cast(value_of(given), dtype)
    try:
        with np.errstate(over="ignore"):
            return constant(given.item() if isinstance(given, np.generic) else given, dtype)
    except OverflowError:
        raise InvalidValueError(f"cannot hold {given!r} in {dtype}. Use a wider dtype.") from None

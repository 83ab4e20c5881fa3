"""The Const operator: a constant or a weight that is a node of its own."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute, Port
from cellcraft.catalogue.kinds import Flag, Integer, TupleOf, optional
from cellcraft.design.operators.held import MAX_KNOWN, Elements, Stored
from cellcraft.design.operators.registry import (
    NAMESPACES,
    Numbers,
    OperatorType,
    Text,
    register_operator_type,
)
from cellcraft.ops.dtypes import DType
from cellcraft.ops.initializers import Initial, check_rank
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, TensorDesc, Value, format_shape

CONST = "ge.Const"
SLOT = "value"

_ATTRIBUTES = {
    "value": Attribute(optional(Numbers()), "Its elements, if they are few.", None, palette=1.0),
    "source": Attribute(
        optional(Text()),
        "A .npy file, a raw .bin file or a notebook variable, whose values are copied now.",
        None,
    ),
    "init": Attribute(optional(Initial()), "An initializer to take its values from.", None),
    "shape": Attribute(optional(TupleOf(Integer(0))), "Its sizes.", None),
    "dtype": Attribute(DType(), "The type of the elements.", "float32"),
    "trainable": Attribute(Flag(), "Whether training changes it.", False),
}


def _const(value: Value, /, **_: Any) -> Value:
    return value


register_operator_type(
    OperatorType(
        name=CONST,
        family=NAMESPACES["ge"],
        help="A constant or a weight, from numbers, a file, a variable or an initializer.",
        python_name=CONST,
        target=_const,
        is_layer=False,
        ports=(),
        attributes={key: replace(a, name=key, common=True) for key, a in _ATTRIBUTES.items()},
        signature=(Port(SLOT),),
    )
)


def as_dtype(values: Any, dtype: str) -> Array:
    """The values in this dtype, unless that would change a whole number or make one up."""
    given = np.asarray(values)
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if array.dtype.kind != "f" and not np.array_equal(array, given):
        raise InvalidValueError(f"cannot hold these values as {dtype}.")
    return array


def const_content(name: str, attributes: Mapping[str, Any]) -> Elements | Stored:
    """What a Const with these attributes, all of them, gives."""
    value, shape, dtype = attributes["value"], attributes["shape"], attributes["dtype"]
    trainable, start = attributes["trainable"], attributes["init"]
    if trainable and np.dtype(dtype).kind != "f":
        raise InvalidValueError(f"holds {dtype}, and only floats can be trained.")
    if value is None and shape is None:
        raise InvalidValueError("needs a value, a source, or a shape and an init.")
    if value is not None:
        array = as_dtype(value, dtype)
        shape = array.shape if shape is None else shape
        if array.size != 1 and array.size != math.prod(shape):
            raise ShapeError(f"has {array.size} values, which do not fill {format_shape(shape)}.")
        if not trainable and math.prod(shape) <= MAX_KNOWN:
            return Elements.of(np.resize(array, shape), name)
        start = Elements.of(array)
    check_rank(start, shape)
    TensorDesc(shape, dtype).check_size()
    return Stored(name, shape, dtype, trainable, start)

"""Attribute values as JSON. What JSON lacks is an object with one key, such as {"slice": […]}."""

import base64
import math
from typing import Any

import numpy as np

from cellcraft.design.document.structure import Argument, Mode
from cellcraft.design.operators.held import Elements, InputSize, Stored
from cellcraft.ops import initializers
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import Dim, Symbolic, TensorDesc, product, symbol
from cellcraft_kernel.graph.dims import Quotient

INITIALIZERS = {
    name: kind
    for name, kind in vars(initializers).items()
    if isinstance(kind, type) and issubclass(kind, initializers.BuiltIn)
}


def encode(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case tuple() | list():
            return [encode(item) for item in value]
        case slice():
            return {"slice": encode((value.start, value.stop, value.step))}
        case Symbolic(terms):
            return {"size": [[scale, *map(encode, factors)] for factors, scale in terms]}
        case Quotient(dividend, divisor):
            return {"quotient": encode((dividend, divisor))}
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case Elements(dtype, shape, items, name):
            return {"elements": [name, dtype, encode(shape), encode(items)]}
        case InputSize(start, stop, divisor):
            return {"input size": [start, stop, divisor]}
        case Stored(name, shape, dtype, trainable, init):
            return {"stored": [name, dtype, encode(shape), trainable, encode(init)]}
        case Argument(name):
            return {"argument": name}
        case Mode():
            return {"special": "training"}
    if type(value) in INITIALIZERS.values():
        return {"initializer": [type(value).__name__, vars(value)]}
    if value is Ellipsis:
        return {"special": "..."}
    raise TypeError(type(value).__name__)


def decode(data: Any) -> Any:
    match data:
        case list():
            return tuple(map(decode, data))
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"slice": [start, stop, step]}:
            return slice(*decode([start, stop, step]))
        case {"size": list(terms)}:
            return sum(product(map(_factor, term)) for term in terms)
        case {"bytes": str(text)}:
            return base64.b64decode(text, validate=True)
        case {"elements": [str(name), str(dtype), list(shape), list(items)]}:
            desc = TensorDesc(shape, dtype)
            return Elements.of(np.array(decode(items), desc.dtype).reshape(desc.sizes), name)
        case {"stored": [str(name), str(dtype), list(shape), bool(trainable), init]}:
            sizes, start = decode(shape), decode(init)
            desc = TensorDesc((1 if isinstance(n, InputSize) else int(n) for n in sizes), dtype)
            if not isinstance(start, Elements | None):
                start = initializers.Initial().parse(start)
                initializers.check_rank(start, desc.sizes)
            return Stored(name, sizes, desc.dtype.name, trainable, start)
        case {"input size": [int(start), int() | None as stop, int(divisor)]} if divisor > 0:
            return InputSize(start, stop, divisor)
        case {"argument": str(name)}:
            return Argument(name)
        case {"initializer": [str(name), dict(arguments)]}:
            return INITIALIZERS[name](**arguments)
        case {"special": "training"}:
            return Mode()
        case {"special": "..."}:
            return Ellipsis
        case dict():
            raise ValueError(f"{data!r:.80} is not a value")
    return data


def _factor(data: Any) -> Dim:
    match data:
        case int():
            return data
        case str():
            return symbol(data)
        case {"quotient": [dividend, divisor]}:
            quotient: Dim = decode(dividend) // decode(divisor)
            return quotient
    raise ValueError(f"{data!r:.80} is not a size")


def check_literal(value: Any, name: str) -> Any:
    try:
        return decode(encode(value))
    except TypeError as error:
        raise InvalidTypeError(
            f"In a design, {name} must be a name, a number, a tuple or a built-in initializer, "
            f"not a {error}."
        ) from None

"""Changing the constants and weights that operator nodes hold."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.catalogue import suggestion
from cellcraft.design.document.names import free_name
from cellcraft.design.document.structure import Fixed, Link, Node
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.operators.constants import CONST, SLOT, as_dtype
from cellcraft.design.operators.held import Elements, Stored, is_small, slot_name
from cellcraft.design.weights.pool import parameter_of
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import (
    CellcraftError,
    FileError,
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
)
from cellcraft_kernel.graph import Array, TensorDesc, format_shape


def held_at(node: Node, port: str, position: int = 0) -> Elements | Stored | None:
    match node.inputs.get(port, ())[position : position + 1]:
        case (Fixed(Elements() | Stored() as content),):
            return content
    return None


def write_out(draft: Draft, place: Place, port: str, values: Any) -> None:
    """Put a small constant at a port, in the dtype of the one that was there."""
    old, given = held_at(place.node, port), np.asarray(values)
    fresh = {"f": "float32", "i": "int64"}.get(given.dtype.kind if given.size else "i")
    try:
        array = as_dtype(given, old.dtype if old else fresh or given.dtype.name)
    except InvalidValueError as error:
        raise InvalidValueError(f"{draft.label(place)}'s {port} {error}") from None
    if old and old.shape == (1,) and not array.ndim:
        array = array.reshape(1)
    source = Fixed(Elements.of(array, old.name if old else ""))
    place.block.put(replace(place.node, inputs={**place.node.inputs, port: (source,)}))


def release(draft: Draft, place: Place, port: str, position: int = 0) -> Link | None:
    """Make what a port holds a Const node that is wired to it. The weights go with it."""
    block, node, content = place.block, place.node, held_at(place.node, port, position)
    if content is None:
        return None
    attributes: dict[str, Any] = {"shape": content.shape, "dtype": content.dtype}
    id, slot = draft.new_id(), slot_name(port, position)
    if isinstance(content, Elements):
        attributes["value"] = content.literal
    else:
        attributes["trainable"] = content.trainable
        if not all(isinstance(size, int) for size in content.shape):
            if slot not in (latest := draft.pool.latest(place.id)):
                raise ShapeError(f"{draft.label(place)} needs an input to size its {port} by.")
            attributes["shape"] = latest[slot].shape
        if isinstance(content.init, Elements):
            attributes["value"] = Elements.of(
                np.resize(content.init.array, attributes["shape"])
            ).literal
        attributes |= {} if isinstance(content.init, Elements | None) else {"init": content.init}
        for prefix in draft.instances_of(block):
            old, new = f"{prefix}{node.id}:{slot}", f"{prefix}{id}:{SLOT}"
            if (parameter := draft.pool.latest(prefix + node.id).get(slot)) is not None:
                draft.pool.adopt(prefix + id, SLOT, parameter)
            draft.frozen |= {prefix + id} if {old, prefix + node.id} & draft.frozen else set()
            draft.ties = {
                new if key == old else key: new if owner == old else owner
                for key, owner in draft.ties.items()
            }
    name = free_name(block, content.name or f"{node.name}_{port}")
    block.put(Node(id, CONST, name, attributes, parent=node.parent), block.index(node))
    sources = list(node.inputs[port])
    sources[position] = Link(id)
    block.put(replace(node, inputs={**node.inputs, port: tuple(sources)}))
    return Link(id)


def assign(draft: Draft, place: Place, values: Any, port: str | None) -> None:
    node = place.node
    array = as_array(values, draft.label(place))
    if node.type == CONST and port in (None, SLOT):
        _fill(draft, place, array, {"source": None})
        return
    ports = [port.name for port in draft.type_of(place).ports if not port.many]
    if "." not in node.type or port not in ports:
        raise InvalidValueError(
            f"Values go to a Const, or to a port of an operator, and {draft.label(place)} has no "
            f"such port {port!r:.80}.{suggestion(port, ports)}"
        )
    old = held_at(node, port)
    name = old.name if old and old.name else f"{node.name}/{port}"
    content: Elements | Stored = (
        Elements.of(array[...], name) if is_small(array) else _stored(name, array, old)
    )
    if isinstance(content, Stored):
        _adopt(draft, place, port, array)
    place.block.put(replace(node, inputs={**node.inputs, port: (Fixed(content),)}))


def _stored(name: str, array: Array, old: object) -> Stored:
    trainable = array.dtype.kind == "f" and getattr(old, "trainable", True)
    return Stored(name, array.shape, array.dtype.name, trainable)


def _adopt(draft: Draft, place: Place, slot: str, array: Array) -> None:
    draft.ties.pop(f"{place.id}:{slot}", None)
    for prefix in draft.instances_of(place.block):
        draft.pool.adopt(prefix + place.node_id, slot, parameter_of(array.copy()), repr(None))


def const_attributes(others: Mapping[str, Any], array: Array) -> dict[str, Any]:
    """The attributes of a Const with these values. Without a "value", they are its weight."""
    written_out = is_small(array) or array.size == 1
    values = {**others, "shape": array.shape, "dtype": array.dtype.name}
    values |= {"init": None, "value": Elements.of(array).literal if written_out else None}
    return {name: value for name, value in values.items() if value is not None}


def _fill(draft: Draft, place: Place, array: Array, changes: Mapping[str, Any]) -> None:
    values = const_attributes({**place.node.attributes, **changes}, array)
    if "value" not in values:
        _adopt(draft, place, SLOT, array)
    place.block.put(replace(place.node, attributes=values))


def reconcile_const(draft: Draft, place: Place, changed: Mapping[str, Any]) -> None:
    """A Const takes its values from one of value, source and init: the one that was set last."""
    given = [name for name in ("value", "source", "init") if changed.get(name) is not None]
    if len(given) > 1:
        raise InvalidValueError(f"Give {draft.label(place)} only one of {' and '.join(given)}.")
    dropped = {"value", "source", "init"} - {*given} if given else set()
    if given == ["value"] and "shape" not in changed:
        dropped.add("shape")
    values = {name: value for name, value in place.node.attributes.items() if name not in dropped}
    place.block.put(replace(place.node, attributes=values))
    if not changed.keys() & {"source", "shape", "dtype"} or not values.get("source"):
        return
    label = draft.label(place)
    try:
        array = load_values(values["source"], values.get("shape"), values.get("dtype", "float32"))
        array = as_dtype(array, changed["dtype"]) if "dtype" in changed else array
        if (shape := changed.get("shape")) is not None:
            if math.prod(shape) != array.size:
                raise ShapeError(f"has {array.size} values, which are not {format_shape(shape)}.")
            array = array.reshape(shape)
    except CellcraftError as error:
        error.origin = label
        raise
    _fill(draft, place, array, {})


def load_values(source: str, shape: tuple[int, ...] | None, dtype: str) -> Array:
    """Read an array from a .npy file, a raw file of this shape and dtype, or a variable."""
    if source.isidentifier():
        variables = vars(sys.modules["__main__"])
        if source not in variables:
            arrays = [k for k, v in list(variables.items()) if isinstance(v, np.ndarray | Tensor)]
            raise InvalidValueError(f"There is no variable {source}.{suggestion(source, arrays)}")
        return as_array(variables[source], source)
    path = Path(source)
    if path.suffix.lower() not in (".npy", ".bin"):
        raise FileError(f"{source!r:.80} is not a .npy file, a .bin file or a variable's name.")
    try:
        if path.suffix.lower() == ".npy":
            return as_array(np.lib.format.open_memmap(path, "r"), path.name)
        size, width = path.stat().st_size, np.dtype(dtype).itemsize
        desc = TensorDesc((size // width,) if shape is None else shape, dtype)
        desc.check_size()
        if size != math.prod(desc.sizes) * width:
            raise FileError(
                f"{path.name} has {size:,} bytes, but {desc} takes "
                f"{math.prod(desc.sizes) * width:,}. Set the shape and the dtype first."
            )
        return np.fromfile(path, dtype).reshape(desc.sizes)
    except CellcraftError:
        raise
    except (OSError, ValueError, EOFError, SyntaxError) as error:
        raise FileError(f"{path.name} cannot be read: {error}") from None


def as_array(values: Any, name: str, dtype: str | None = None) -> Array:
    """A copy. Python's numbers become `dtype`, or else float32 and int64, as in a Tensor."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise TypeError
    except (TypeError, ValueError):
        raise InvalidTypeError(f"{name} needs an array of numbers, not {values!r:.80}.") from None
    TensorDesc(array.shape, array.dtype).check_size()
    if not hasattr(values, "__array__") and (dtype or array.dtype.kind == "f"):
        return as_dtype(array, dtype or "float32")
    return np.array(array, array.dtype.newbyteorder("="), order="C")

"""The tensors in what modules take and give: tuples, lists, dicts and dataclasses, nested."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch


def named_tensors(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor, in order, with a name from the keys and positions that lead to it."""
    if isinstance(value, torch.Tensor):
        yield name, value
        return
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        value = value._asdict()  # type: ignore[attr-defined]
    elif dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from named_tensors(item, f"{name}_{key}" if name else str(key))
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from named_tensors(item, f"{name or 'output'}_{index}")


def tensors_in(value: Any) -> list[Any]:
    return [tensor for _, tensor in named_tensors(value)]


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` applied to each item and to the bounds of slices."""
    if isinstance(value, slice):
        return slice(*map(function, (value.start, value.stop, value.step)))
    if isinstance(value, Mapping):
        return {key: map_items(function, item) for key, item in value.items()}
    if not isinstance(value, tuple | list):
        return function(value)
    items = [map_items(function, item) for item in value]
    if hasattr(value, "_fields"):
        return type(value)._make(items)  # type: ignore[union-attr]
    return items if isinstance(value, list) else tuple(items)


def items_in(value: Any) -> list[Any]:
    found: list[Any] = []
    map_items(found.append, value)
    return found

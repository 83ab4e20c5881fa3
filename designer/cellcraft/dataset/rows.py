"""A row: one value for each column. A value is an array, or a dict of anything."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import format_shape

Row: TypeAlias = tuple[Any, ...]
Names: TypeAlias = str | Sequence[str]


def column_names(names: Names) -> tuple[str, ...]:
    given = tuple(names) if isinstance(names, list | tuple) else (names,)
    texts = tuple(name for name in given if isinstance(name, str))
    if not given or len(set(texts)) != len(given):
        raise InvalidValueError(f"Columns need names that differ, not {names!r:.60}.")
    return texts


def places_of(names: Names, columns: Sequence[str]) -> list[int]:
    places = {name: place for place, name in enumerate(columns)}
    return [look_up(places, name, "column") for name in column_names(names)]


def check_width(count: int, columns: tuple[str, ...]) -> None:
    if count != len(columns):
        raise InvalidValueError(
            f"A row needs a value for each of {', '.join(columns)}, but has {count}."
        )


def as_row(item: Any, columns: tuple[str, ...]) -> Row:
    several = isinstance(item, tuple) or (isinstance(item, list) and len(columns) > 1)
    values = item if several else (item,)
    check_width(len(values), columns)
    return tuple(value if isinstance(value, dict) else np.array(value) for value in values)


def through(steps: Sequence[Callable[..., Any]], values: Row) -> Row:
    """The values after each step in turn. Between steps, a Pillow image may stay one."""
    for step in steps:
        result = step(*values)
        values = tuple(
            value if isinstance(value, dict) or hasattr(value, "getbands") else np.asarray(value)
            for value in (result if isinstance(result, tuple) else [result])
        )
    return values


def replaced(old: Sequence[Any], taken: list[int], new: Sequence[Any]) -> Row:
    """With as many new columns as were taken, each keeps its place. Otherwise they come first."""
    if len(new) == len(taken):
        return tuple(new[taken.index(i)] if i in taken else value for i, value in enumerate(old))
    return (*new, *[value for i, value in enumerate(old) if i not in taken])


def stacked(column: str, values: Any) -> Any:
    """A batch of one column's values. Of dicts, it is a dict with a batch under each key."""
    if isinstance(values, dict):
        return values
    if isinstance(values[0], dict):
        return {key: stacked(column, [value[key] for value in values]) for key in values[0]}
    check_one_shape(column, values)
    return np.stack(values)


def check_one_shape(column: str, values: Sequence[Any]) -> None:
    if len(shapes := {np.shape(value) for value in values}) > 1:
        found = " and ".join(sorted(map(format_shape, shapes))[:3])
        raise ShapeError(f"A batch needs rows of one shape, but the column {column} has {found}.")


def as_tensors(value: Any) -> Any:
    """Numbers become Tensors. Text stays an array."""
    if isinstance(value, dict):
        return {key: as_tensors(each) for key, each in value.items()}
    is_numeric = (
        isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "biuf"
    )
    return Tensor(value) if is_numeric else value

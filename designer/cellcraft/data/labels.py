"""Labels as they come, text or numbers, made into classes or into numbers to predict."""

import re
from collections.abc import Iterable

import numpy as np

from cellcraft.data.numbers import blurred_features
from cellcraft.data.options import spelled
from cellcraft_kernel.data.encoding import cell_text, column_key
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

USUAL_NAMES = ("label", "labels", "target", "targets", "class", "y")
MOST_NUMBERED_CLASSES = 20
"""Whole numbers of more values than this are an amount, unless they run 0, 1, 2, … with no gap."""
MOST_CLASSES = 100_000


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted as people do: "item 2" before "item 10", and whatever the letter case."""

    def key(name: str) -> tuple[list[tuple[int, str]], str]:
        pieces = re.split(r"([0-9]+)", name.casefold())
        return [(len(p) if i % 2 else 0, p) for i, p in enumerate(pieces)], name

    return sorted(names, key=key)


def spelling_key(text: str) -> str:
    """What two spellings of one category share: all but case, spacing and a final stop."""
    return "".join(filter(str.isprintable, column_key(text))).rstrip(".")


def listed(names: Iterable[object], most: int = 12) -> str:
    texts = [f"{name!s:.60}" for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if texts[most:] else "")


def find_name(names: list[str], wanted: object, noun: str) -> int:
    exact = [index for index, name in enumerate(names) if name == str(wanted)]
    found = exact or [i for i, name in enumerate(names) if column_key(name) == column_key(wanted)]
    if len(found) != 1:
        raise InvalidValueError(
            f"There is {'more than one' if found else 'no'} {noun} named {wanted!r:.60}. There "
            f"are: {', '.join(filter(None, names)):.400}."
        )
    return found[0]


def usual_label(names: list[str]) -> int | None:
    keys = list(map(column_key, names))
    return next((keys.index(name) for name in USUAL_NAMES if name in keys), None)


def encode_labels(values: Array, task: str | None) -> tuple[Array, tuple[str, ...]]:
    """Classes as int32 with their names, or else float32 numbers of N×…, with no names."""
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.dtype.kind not in "biuf":
        if task == "regression":
            raise InvalidValueError("The labels are text, so the task cannot be regression.")
        texts = [cell_text(v.decode() if isinstance(v, bytes) else v) for v in values.ravel()]
        if blank := [row for row, text in enumerate(texts) if text in ("", "nan", "<NA>")]:
            raise InvalidValueError(f"The label in row {blank[0]} is missing.")
        numbers = {name: index for index, name in enumerate(natural_order(set(texts)))}
        codes = np.array([numbers[text] for text in texts], np.int32)
        return codes.reshape(values.shape), tuple(numbers)
    if task != "regression" and _is_one_hot(values):
        return values.argmax(1).astype(np.int32), tuple(map(str, range(values.shape[1])))
    distinct, indices = np.unique(values, return_inverse=True)
    if task == "classification" or (task is None and _look_like_classes(values, distinct)):
        if len(distinct) > MOST_CLASSES:
            raise InvalidValueError(f"The labels have more than {MOST_CLASSES:,} classes.")
        names = tuple(cell_text(value) for value in distinct.tolist())
        return indices.reshape(values.shape).astype(np.int32), names
    return np.asarray(values[:, None] if values.ndim == 1 else values, np.float32), ()


def notes_on_labels(values: Array, classes: tuple[str, ...], task: str | None) -> list[str]:
    """What `encode_labels` guessed or rounded."""
    if len(classes) == 1 < len(values):
        return [f"Every label is {classes[0]!r:.60}."]
    if values.dtype.kind not in "iuf" or not values.size:
        return []
    if classes:
        if task is None and len(classes) > 2 and values.size == len(values):
            other = spelled("task", "regression")
            return [f"The labels were taken as {len(classes):,} classes. For amounts, use {other}."]
    elif blurred_features(values.reshape(len(values), -1)):
        return ["The labels lose precision as float32. Subtract a typical value from them first."]
    return []


def _is_one_hot(values: Array) -> bool:
    return values.ndim == 2 and bool(np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())


def _look_like_classes(values: Array, distinct: Array) -> bool:
    if values.ndim == 2 or (distinct != np.round(distinct.astype(float))).any():
        return False
    count = len(distinct)
    numbered = distinct[0] in (0, 1) and distinct[-1] == distinct[0] + count - 1
    is_small = count <= MOST_NUMBERED_CLASSES
    repeats = 2 * count <= values.size
    return bool((numbered and (is_small or repeats)) or (is_small and repeats))

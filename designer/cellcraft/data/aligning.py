"""Test data that was read by itself, given the features, classes and scale of the training data."""

import numpy as np

from cellcraft.data.labels import find_name
from cellcraft_kernel.data.columns import Column, mapped
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import EncodeRow, Encoding
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape


def aligned(data: Dataset, like: Dataset) -> Dataset:
    columns, steps = list(data.columns), data.encoding.steps
    match steps, like.encoding.steps:
        case [EncodeRow() as own], [EncodeRow() as wanted, *_]:
            columns[0], steps = _with_features(columns[0], own, wanted), (wanted,)
    if columns[0].shape[1:] != like.columns[0].shape[1:]:
        shapes = [format_shape(each.shape[1:]) for each in (columns[0], like.columns[0])]
        raise ShapeError("A sample is {}, but in the training data it is {}.".format(*shapes))
    if data.classes:
        numbers = _places(data.classes, like.classes, "The class")
        columns[-1] = np.array(numbers, np.int32)[data.labels]
    data = data.with_fields(columns=columns, encoding=Encoding(steps, like.classes))
    return data.normalize(like=like) if like.encoding.input_scale else data


def _with_features(column: Column, own: EncodeRow, wanted: EncodeRow) -> Column:
    """Columns are matched by name, and those that the training data lacks are left out."""
    starts = np.cumsum([0, *(len(categories) or 1 for categories in own.categories)])
    sources, targets, width = list[int](), list[int](), 0
    for name, categories in zip(wanted.names, wanted.categories, strict=True):
        index = find_name(list(own.names), name, "column")
        places = _places(own.categories[index], categories, f"In {name}, the value") or [0]
        sources += range(starts[index], starts[index + 1])
        targets += [width + place for place in places]
        width += len(categories) or 1

    def arrange(rows: Array) -> Array:
        features = np.zeros((len(rows), width), np.float32)
        features[:, targets] = rows[:, sources]
        return features

    return mapped(column, arrange)


def _places(names: tuple[str, ...], known: tuple[str, ...], subject: str) -> list[int]:
    places = {name: place for place, name in enumerate(known)}
    if strange := [name for name in names if name not in places]:
        raise InvalidValueError(
            f"{subject} {strange[0]!r:.60} is not in the training data, which has: "
            f"{', '.join(known) or 'numbers':.300}."
        )
    return [places[name] for name in names]


def require_alike(train: Dataset, test: Dataset) -> None:
    """Refuse test data whose classes or features would mean other things than in training."""
    ours, theirs = train.encoding, test.encoding
    if ours.input_scale != theirs.input_scale:
        raise InvalidValueError(
            "The training and the test data are not normalized alike. Use "
            "test.normalize(like=train) on test data that is not normalized yet."
        )
    for noun, pair in (
        ("classes", (ours.classes, theirs.classes)),
        ("features", (ours.steps, theirs.steps)),
    ):
        if all(pair) and pair[0] != pair[1]:
            raise InvalidValueError(
                f"The test data has other {noun} than the training data. Read it with "
                "cc.data.load(…, like=train)."
            )

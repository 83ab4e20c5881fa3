"""Data that was read by itself, given the features, classes and scale of the training data."""

from typing import NamedTuple

import numpy as np

from cellcraft.data.corpus import with_windows_of
from cellcraft.data.labels import listed, spelling_key
from cellcraft.data.texts import with_tokenizer
from cellcraft_kernel.data.columns import Column, mapped
from cellcraft_kernel.data.dataset import Dataset, reworded
from cellcraft_kernel.data.encoding import (
    GAP_CATEGORY,
    EncodeRow,
    Encoding,
    Standardize,
    column_key,
)
from cellcraft_kernel.data.gaps import Gaps, refilled
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.data.series import Window
from cellcraft_kernel.data.texts import RowAsText
from cellcraft_kernel.data.tokenizers import Tokenize, Tokenizer
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, TensorDesc, format_shape

MOST_DEVIATIONS = 30
"""Data fits a scale if that leaves its typical value within so many deviations of 0."""


class Meeting(NamedTuple):
    """What came of giving data to a trained network."""

    data: Dataset
    is_converted: bool = False
    """Whether its numbers had to change, to take the trained scale, features or classes."""
    misfit: str = ""
    """Why it cannot take them. It is then as it came, but for a published model's tokens."""


def as_trained(
    data: Dataset, trained: Encoding, takes: TensorDesc | None, gives: TensorDesc | None
) -> Meeting:
    """The data in the Encoding that a network was trained with, if it fits that.

    `takes` and `gives` are the network's first input and output, which an edit may have resized.
    """
    if not any(trained) or trained == data.encoding:
        return Meeting(data)
    unfit = data
    try:
        kept = with_trained_inputs(data, trained)
        # A published model learns new labels, but knows its words only by its own tokens.
        unfit = kept if isinstance(trained.tokenizer, Tokenize) else data
        kept = kept.reconstruction() if data.reconstructs else _with_trained_labels(kept, trained)
        for noun, desc, own, wanted in (
            ("features", takes, data.columns[0].shape[1:2], kept.columns[0].shape[1:2]),
            ("classes", gives, (len(data.classes),), (len(kept.classes),)),
        ):
            is_free = noun == "features" and data.tokenizer  # Texts may have any length.
            if own != wanted and not is_free and desc and desc.shape[1:2] != wanted:
                raise InvalidValueError(f"It no longer has the {wanted[0]} {noun} that it learned.")
        if data.reconstructs and (
            trained.classes or kept.encoding.label_scale != trained.label_scale
        ):
            raise InvalidValueError("It learned labels, and not to rebuild its inputs.")
    except (InvalidValueError, ShapeError) as error:
        return Meeting(unfit, misfit=f"The network was trained for other data. {error}")
    return Meeting(kept, any(a is not b for a, b in zip(kept.columns, data.columns, strict=True)))


def _reading(encoding: Encoding) -> tuple[Transform, ...]:
    """The steps before the scale. Data that has none came as arrays, of an unknown origin."""
    return encoding.steps[:-1] if encoding.input_scale else encoding.steps


def with_trained_inputs(data: Dataset, trained: Encoding) -> Dataset:
    """The data with the features and in the scale of an Encoding, and with its own labels."""
    if data.tokenizer and trained.tokenizer:
        return _with_trained_tokens(data, trained, trained.tokenizer)
    own, wanted = _reading(data.encoding), _reading(trained)
    scale, trained_scale = data.encoding.input_scale, trained.input_scale
    if bool(scale) != bool(trained_scale) and (scale or not own):
        was, now = ("not ", "") if scale else ("", " not")
        raise InvalidValueError(f"Its inputs were {was}normalized, and these are{now}.")
    column, gaps = data.columns[0], data.gaps
    match own, wanted:
        case [Window() as row], [Window() as trained_row]:
            if (row.features, row.length) != (trained_row.features, trained_row.length):
                shown = listed(trained_row.features)
                raise InvalidValueError(f"It took windows of {trained_row.length} rows of {shown}.")
            column = _rescaled(column, scale, trained_scale)
        case _ if own and wanted and data.encoding.steps[0].modality != trained.steps[0].modality:
            kinds = trained.steps[0].modality, data.encoding.steps[0].modality
            raise InvalidValueError("It took a {}, and this is a {}.".format(*kinds))
        case [EncodeRow() as row], [EncodeRow() as trained_row] if row != trained_row:
            places = _column_places(row, trained_row)
            column = _with_features(_rescaled(column, scale, None), row, trained_row, places)
            if gaps:
                gaps = Gaps(mapped(gaps.mask, lambda mask: mask[:, places]), is_final=True)
                column = refilled(trained_row, column, gaps.mask) if trained_row.fills else column
            column = _rescaled(column, None, trained_scale)
        case _ if own and wanted and own != wanted:
            raise InvalidValueError(
                f"It read samples with {wanted[0]!r:.100}, not {own[0]!r:.100}."
            )
        case _:
            column = _rescaled(column, scale, trained_scale)
    if column is not data.columns[0] and trained_scale:
        _require_near(column, "inputs", 0)
    steps = (*(wanted or own), *filter(None, [trained_scale]))
    encoding = data.encoding._replace(steps=steps)
    return data.with_fields(columns=[column, *data.columns[1:]], encoding=encoding, gaps=gaps)


def _with_trained_tokens(data: Dataset, trained: Encoding, tokenizer: Tokenizer) -> Dataset:
    match data.encoding.steps[0], trained.steps[0]:
        case RowAsText() as own, RowAsText() as wanted if own != wanted:
            if data.cells and own.row == wanted.row and own.texts == wanted.texts:
                data = reworded(wanted, data)
            elif not (own.has_only_texts and wanted.has_only_texts):
                raise InvalidValueError("It took other columns, or other values, beside its text.")
    if data.tokenizer == tokenizer:
        return data
    return (with_windows_of if data.texts is None else with_tokenizer)(data, tokenizer)


def _renumbered(labels: Column, places: list[int]) -> Column:
    numbers = np.array(places, np.int32)

    def renumber(labels: Array) -> Array:
        is_class = (labels >= 0) & (labels < len(numbers))  # Others are to be ignored.
        return np.where(is_class, numbers[labels * is_class], labels)

    return mapped(labels, renumber)


def _with_trained_labels(data: Dataset, trained: Encoding) -> Dataset:
    own, columns = data.encoding, list(data.columns)
    if not (trained.classes or trained.label_scale):
        return data
    if bool(own.classes) != bool(trained.classes):
        learned, given = ("numbers", "are classes") if own.classes else ("classes", "name none")
        raise InvalidValueError(f"It learned {learned}, and these labels {given}.")
    if data.labels is not None and own.classes != trained.classes:
        places = places_among(own.classes, trained.classes, "The class")
        if data.labels.dtype.kind == "f":
            raise InvalidValueError("It learned its classes in another order.")
        columns[-1] = _renumbered(data.labels, places)
    elif data.labels is not None and own.label_scale != trained.label_scale:
        columns[-1] = _rescaled(data.labels, own.label_scale, trained.label_scale)
        _require_near(columns[-1], "labels", 1 / MOST_DEVIATIONS)
    encoding = own._replace(classes=trained.classes, label_scale=trained.label_scale)
    return data.with_fields(columns=columns, encoding=encoding)


def _column_places(own: EncodeRow, trained: EncodeRow) -> list[int]:
    """Where each trained column is in `own`, which must have the same columns."""
    ours, theirs = ({column_key(c.name): c.kind for c in row.columns} for row in (own, trained))
    for name in (*own.names, *trained.names):
        now, then = (kinds.get(column_key(name), "absent") for kinds in (ours, theirs))
        if now != then:
            raise InvalidValueError(f"The column {name!r:.60} was {then}, and is {now} now.")
    exact = {name: place for place, name in enumerate(own.names)}
    loose = {column_key(name): place for name, place in exact.items()}
    return [exact.get(name, loose[column_key(name)]) for name in trained.names]


def _rescaled(column: Column, own: Standardize | None, wanted: Standardize | None) -> Column:
    if own == wanted:
        return column

    def rescale(rows: Array) -> Array:
        raw = own.backward(rows) if own else rows
        return wanted.forward(raw) if wanted else raw

    return mapped(column, rescale)


def _require_near(column: Column, noun: str, least_spread: float) -> None:
    """Refuse values that the trained scale leaves huge, or squeezes into a point."""
    some = np.asarray(column[:: len(column) // 256 + 1], np.float64)
    if len(some) and np.median(np.abs(some), 0).max() > MOST_DEVIATIONS:
        raise InvalidValueError(f"These {noun} lie far from any that it has seen.")
    if len(some) > 10 and some.std(0).max() < least_spread:
        raise InvalidValueError(f"These {noun} vary far less than those that it learned.")


def with_trained_features(data: Dataset, trained: Encoding) -> Dataset:
    """A table that was read by itself, with the features of an Encoding but not yet its scale."""
    match data.encoding.steps, trained.steps:
        case [EncodeRow()], [EncodeRow() as row, *_]:
            return with_trained_inputs(data, Encoding((row,)))
    return data


def aligned(data: Dataset, like: Dataset) -> Dataset:
    """Data that was read with the steps of `like`, with its classes and in its scale."""
    columns, notes = list(data.columns), data.notes
    if columns[0].shape[1:] != like.columns[0].shape[1:]:
        shapes = [format_shape(each.shape[1:]) for each in (columns[0], like.columns[0])]
        raise ShapeError("A sample is {}, but in the training data it is {}.".format(*shapes))
    if data.classes:
        known, twins = set(like.classes), {spelling_key(name): name for name in like.classes}
        names = tuple(n if n in known else twins.get(spelling_key(n), n) for n in data.classes)
        columns[-1] = _renumbered(data.labels, places_among(names, like.classes, "The class"))
        if taken := [f"{a!r} as {b!r}" for a, b in zip(data.classes, names, strict=True) if a != b]:
            notes += (f"Read the class {listed(taken)}.",)
    encoding = data.encoding._replace(classes=like.classes, label_scale=None)
    data = data.with_fields(columns=columns, encoding=encoding, notes=notes)
    return data.normalize(like=like) if like.encoding.input_scale else data


def _with_features(column: Column, own: EncodeRow, wanted: EncodeRow, places: list[int]) -> Column:
    """The features of `own` in the order, and counted from the origins, of `wanted`."""
    own_starts, starts = own.starts, wanted.starts
    sources, targets, shifts = list[int](), list[int](), np.zeros(starts[-1])
    for target, start, place in zip(wanted.columns, starts, places, strict=False):
        source = own.columns[place]
        kept = list(range(len(source.features)))
        if wanted.fills and GAP_CATEGORY not in target.categories and source.categories:
            kept = [index for index in kept if source.categories[index] != GAP_CATEGORY]
        names = tuple(source.categories[index] for index in kept if source.categories)
        moved = places_among(names, target.categories, f"In {target.name}, the value") or kept
        sources += [own_starts[place] + index for index in kept]
        targets += [start + index for index in moved]
        shifts[start] = source.origin - target.origin

    def arrange(rows: Array) -> Array:
        features = np.zeros((len(rows), starts[-1]), np.float32)
        features[:, targets] = rows[:, sources] + shifts[targets]
        return features

    return mapped(column, arrange)


def places_among(names: tuple[str, ...], known: tuple[str, ...], subject: str) -> list[int]:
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
                f"cc.data.{'series' if ours.task == 'forecast' else 'load'}(…, like=train)."
            )

"""Samples, in memory or on disk, from which a plan gathers its batches."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count, check_number
from cellcraft_kernel.data.augmentation import Augmentation, slid
from cellcraft_kernel.data.columns import Column, Streamed, mapped, parts, subset
from cellcraft_kernel.data.encoding import EncodeRow, Encoding, Standardize
from cellcraft_kernel.data.gaps import Gaps, refilled, refitted
from cellcraft_kernel.data.texts import (
    Cells,
    RowAsText,
    fitted,
    joined_rows,
    token_rows,
    with_ranges,
)
from cellcraft_kernel.data.tokenizers import Tokenizer, Vocabulary
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape, next_key


class Dataset:
    """Samples and their labels, in memory or on disk.

    `inputs` is an array with a row for each sample, or a tuple of them for several inputs.

    Iterating gives batches, of 32 unless `batch` says otherwise. A slice or a list of rows gives a
    smaller Dataset, and `len` counts samples. No method changes a Dataset: each returns another.
    """

    def __init__(self, inputs: Any, labels: Any = None, classes: Sequence[str] = ()) -> None:
        given = [*(inputs if isinstance(inputs, tuple) else [inputs])]
        given += [] if labels is None else [labels]
        self.columns: list[Any] = list(map(_as_column, given))
        if len({c.shape[:1] for c in self.columns}) != 1 or not self.columns[0].ndim:
            shapes = ", ".join(format_shape(column.shape) for column in self.columns)
            raise ShapeError(f"Inputs and labels need a row for each sample, but are {shapes}.")
        self.encoding = Encoding(classes=tuple(map(str, classes)))
        self.name = ""
        self.notes: tuple[str, ...] = ()
        """What was left out or assumed when it was read."""
        self.read_with: Mapping[str, Any] = {}
        """How a table was read: its options, and the names of its label and its columns."""
        self.gaps: Gaps | None = None
        self.batch_size = 32
        self.shuffle: bool | None = None
        self.drop_remainder = False
        self.augmentation: Augmentation | None = None
        self.slides = False
        """Whether each row continues the last, so that training can start anywhere between."""
        self.texts: Column | None = None
        """The text of each sample, where the inputs are the tokens of separate texts."""
        self.cells: Cells | None = None
        """The rows behind those texts, where other columns add words to them."""
        self.most_tokens = 0
        """The limit of the vocabulary that `split` is to take from the training part, if it is."""
        self._labelled, self.reconstructs = labels is not None, False

    @property
    def inputs(self) -> Any:
        inputs = self.columns[:-1] if self._labelled else self.columns
        return inputs[0] if len(inputs) == 1 else tuple(inputs)

    @property
    def labels(self) -> Any:
        return self.columns[-1] if self._labelled else None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.encoding.classes

    @property
    def tokenizer(self) -> Tokenizer | None:
        """What turned its texts into ids, if it was made from text."""
        return self.encoding.tokenizer

    @property
    def modality(self) -> str:
        """The Encoding's. Bare arrays are pictures if they are N×C×H×W."""
        stated = self.encoding.modality
        return "picture" if stated == "array" and self.columns[0].ndim == 4 else stated

    @property
    def task(self) -> str:
        """What the labels ask for: "classify", "regress", another that the Encoding states, or "".

        Bare arrays state nothing, so this is the one place where their shapes are interpreted.
        """
        if self.labels is None or self.encoding.task:
            return self.encoding.task if self._labelled else ""
        inputs, labels = self.columns[0], self.labels
        if labels.dtype.kind == "f":
            return "classify" if self.classes else "regress"
        if inputs.ndim == 4 and labels.shape[1:] == inputs.shape[2:]:
            return "segment"
        has_tokens = inputs.dtype.kind in "iu" and inputs.ndim == 2 and inputs.shape[1] > 1
        return "next_token" if has_tokens and labels.shape == inputs.shape else "classify"

    @property
    def varies(self) -> bool:
        """Whether a training sample differs from one epoch to the next."""
        return self.slides or self.augmentation is not None

    @property
    def is_streamed(self) -> bool:
        return any(isinstance(column, Streamed) for column in self.columns)

    def with_fields(self, **changes: Any) -> Self:
        """A copy in which these attributes have other values."""
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def batch(
        self, batch_size: int, drop_remainder: bool = False, shuffle: bool | None = None
    ) -> Self:
        """The same samples in batches. Unless `shuffle` is given, only training shuffles them."""
        size = check_count("batch_size", batch_size)
        return self.with_fields(batch_size=size, drop_remainder=drop_remainder, shuffle=shuffle)

    def split(self, test: float = 0.2, seed: int = 0, normalize: bool = False) -> tuple[Self, Self]:
        """A training part and a test part, at random, and with each class in both where it can be.

        Running text and series keep their order, and the test part is their end. The vocabulary of
        separate texts, the ranges of numbers beside them, and the medians that fill gaps come from
        the training part. With `normalize`, both parts are scaled by its figures.
        """
        share, seed = check_number("test", test, below=1), check_count("seed", seed, 0)
        count = max(round(share * len(self)), share > 0)
        # No value is a label in both parts.
        between = self.columns[-1].shape[1] - 1 if self.encoding.task == "forecast" else 0
        if not 0 < count < len(self) - between:
            raise InvalidValueError(
                f"A test share of {test} leaves one part of {len(self)} sample(s) empty."
            )
        if self.encoding.task in ("next_token", "forecast"):
            training, testing = self[: -count - between], self[-count:].with_fields(slides=False)
        else:
            training, testing = self._split_at_random(count, seed)
        match self.encoding.steps, training.gaps:
            case [EncodeRow() as step], Gaps(mask, is_final=False) if not self.reconstructs:
                step = refitted(step, training.columns[0], mask)
                training, testing = _filled_by(step, training), _filled_by(step, testing)
        match self.encoding.steps, training.cells:
            case [RowAsText() as row, _], Cells(values, is_final=False):
                row = with_ranges(row, values)
                training, testing = reworded(row, training), reworded(row, testing)
        if self.most_tokens and training.texts is not None:
            assert isinstance(self.tokenizer, Vocabulary)
            vocabulary = fitted(self.tokenizer, training.texts, self.most_tokens)
            training, testing = _in_tokens(vocabulary, training), _in_tokens(vocabulary, testing)
        if normalize and not self.tokenizer:
            training = training.normalize()
            testing = testing.normalize(like=training)
        return training, testing

    def _split_at_random(self, count: int, seed: int) -> tuple[Self, Self]:
        rows, by_class = np.random.default_rng(seed).permutation(len(self)), np.arange(len(self))
        if self.classes and self._labelled and self.labels.ndim == 1:
            by_class = np.argsort(self.labels[rows], kind="stable")
        is_test = np.zeros(len(self), bool)
        is_test[by_class[((np.arange(count) + 0.5) * len(self) / count).astype(int)]] = True
        return self[rows[~is_test]], self[rows[is_test]]

    def normalize(self, like: "Dataset | None" = None, mean: Any = None, std: Any = None) -> Self:
        """Give each feature or image channel, and labels that are numbers, mean 0 and deviation 1.

        Test data takes the figures of the training data, as `test.normalize(like=train)`. `mean`
        and `std` give the inputs' figures instead: one for all, or one for each channel or feature.
        """
        if self.encoding.input_scale or self.reconstructs or self.columns[0].dtype.kind != "f":
            raise InvalidValueError("Only float inputs can be normalized, and only once.")
        is_given = mean is not None or std is not None
        if is_given and (like is not None or mean is None or std is None):
            raise InvalidValueError("Give both a mean and a std, or else `like`.")
        if like is None:
            first, axis = self.columns[0], 0 if self.columns[0].ndim > 3 else -1
            inputs = _given_scale(first, axis, mean, std) if is_given else _fit_scale(first, axis)
            numbers = self._labelled and not self.classes and self.labels.dtype.kind == "f"
            labels = _fit_scale(self.labels, -1) if numbers and self.labels.ndim <= 2 else None
        elif isinstance(like, Dataset) and like.encoding.input_scale:
            inputs, labels = like.encoding.input_scale, like.encoding.label_scale
        else:
            raise InvalidValueError("`like` must be a Dataset that was normalized.")
        columns = [mapped(self.columns[0], inputs.forward), *self.columns[1:]]
        if labels and self._labelled:
            columns[-1] = mapped(self.labels, labels.forward)
        encoding = self.encoding._replace(steps=(*self.encoding.steps, inputs), label_scale=labels)
        return self.with_fields(columns=columns, encoding=encoding)

    def augment(self, flip: bool = False, crop: int = 0) -> Self:
        """In training, mirror half of the images, and crop each from one `crop` pixels larger."""
        shape = self.columns[0].shape
        if len(shape) != 4:
            raise ShapeError(f"Flips and crops need N×C×H×W images, not {format_shape(shape)}.")
        margin = check_count("crop", crop, 0, min(shape[2:]))
        return self.with_fields(
            augmentation=Augmentation(bool(flip), margin) if flip or crop else None
        )

    def reconstruction(self) -> Self:
        """The data for an autoencoder, in which each sample is its own label."""
        encoding = Encoding(self.encoding.steps, (), self.encoding.input_scale, "reconstruct")
        columns = [self.columns[0]] * 2
        return self.with_fields(
            columns=columns, encoding=encoding, _labelled=True, reconstructs=True
        )

    def without_labels(self) -> Self:
        return (
            self.with_fields(columns=self.columns[:-1], _labelled=False) if self._labelled else self
        )

    def class_counts(self) -> dict[str, int]:
        """How many samples each class has, or in masks how many pixels."""
        counts = np.zeros(len(self.classes), np.int64)
        for _, part in parts(self.labels) if self.classes and self._labelled else ():
            known = part[np.isin(part, np.arange(len(counts)))]
            counts += np.bincount(known.astype(np.int64), minlength=len(counts))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def get_dataset_size(self) -> int:
        """The number of batches."""
        whole, rest = divmod(len(self), self.batch_size)
        return whole + (rest > 0 and not self.drop_remainder)

    def order(self, key: tuple[int, int], training: bool) -> Array:
        """The rows of one epoch, which depend on nothing but `key`."""
        shuffled = training if self.shuffle is None else self.shuffle
        rows = (
            np.random.default_rng(key).permutation(len(self)) if shuffled else np.arange(len(self))
        )
        return rows[: self.get_dataset_size() * self.batch_size]

    def gather(self, rows: Array, key: tuple[int, int] | None = None) -> list[Array]:
        """These rows of each column. With an epoch's `key`, they are augmented as in that epoch."""
        if self.slides and key is not None:
            return slid(self.columns, rows, key)
        arrays = [c[rows] for c in (self.columns[:1] if self.reconstructs else self.columns)]
        if self.augmentation and key is not None:
            pixelwise = [a.ndim > 2 and a.shape[-2:] == arrays[0].shape[-2:] for a in arrays]
            arrays = [
                self.augmentation.apply(array, rows, key) if moves else array
                for array, moves in zip(arrays, pixelwise, strict=True)
            ]
        return arrays * 2 if self.reconstructs else arrays

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: Any) -> Self:
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise InvalidTypeError(
                f"A Dataset takes a slice or a list of rows, not {rows!r}. For one sample, index "
                "its .inputs and .labels."
            )
        gaps = self.gaps and self.gaps._replace(mask=subset(self.gaps.mask, rows))
        return self.with_fields(
            columns=[subset(column, rows) for column in self.columns],
            gaps=gaps,
            cells=self.cells and self.cells._replace(values=subset(self.cells.values, rows)),
            texts=None if self.texts is None else subset(self.texts, rows),
            slides=self.slides and isinstance(rows, slice) and rows.step in (None, 1),
        )

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        key = next_key() if self.shuffle or self.varies else (0, 0)
        rows = self.order(key, training=False)
        for start in range(0, len(rows), self.batch_size):
            yield tuple(self.gather(rows[start : start + self.batch_size], key))

    def __repr__(self) -> str:
        kinds = ", ".join(f"{format_shape(c.shape[1:])} {c.dtype}" for c in self.columns)
        notes = "".join(f" {note}" for note in self.notes)
        return (
            f"<Dataset of {len(self):,} samples ({kinds}), in batches of {self.batch_size}"
            f"{notes and '.'}{notes}>"
        )


Data = TypeVar("Data", bound=Dataset)


def _filled_by(step: EncodeRow, data: Data) -> Data:
    assert data.gaps
    return data.with_fields(
        columns=[refilled(step, data.columns[0], data.gaps.mask), *data.columns[1:]],
        encoding=data.encoding._replace(steps=(step,)),
        gaps=Gaps(data.gaps.mask, is_final=True),
    )


def reworded(step: RowAsText, data: Data) -> Data:
    """A table with texts, whose numbers take their words from the ranges of `step`."""
    assert data.cells
    assert data.tokenizer
    texts = joined_rows(step, data.cells.values)
    rows = token_rows(texts, data.tokenizer, data.columns[0].shape[1])
    return data.with_fields(
        columns=[rows if data.is_streamed else rows[:], *data.columns[1:]],
        encoding=data.encoding._replace(steps=(step, *data.encoding.steps[1:])),
        texts=texts,
        cells=Cells(data.cells.values, is_final=True),
    )


def _in_tokens(vocabulary: Vocabulary, data: Data) -> Data:
    assert data.texts is not None
    rows = token_rows(data.texts, vocabulary, vocabulary.longest)
    return data.with_fields(
        columns=[rows if data.is_streamed else rows[:], *data.columns[1:]],
        encoding=data.encoding._replace(steps=(*data.encoding.steps[:-1], vocabulary)),
        most_tokens=0,
    )


def _as_column(data: Any) -> Column:
    if isinstance(data, Streamed):
        return data
    return np.asarray(as_array(data, "A dataset's column"), order="C")


def _given_scale(column: Column, axis: int, mean: Any, std: Any) -> Standardize:
    count, figures = (column.shape[1:] or (1,))[axis], []
    for name, given in (("mean", mean), ("std", std)):
        values = as_array(given, name).astype(float).ravel()
        if len(values) not in (1, count):
            noun = "channel" if axis == 0 else "feature"
            raise ShapeError(f"The data has {count} {noun}(s), but {name} has {len(values)}.")
        figures.append(tuple(np.broadcast_to(values, count).tolist()))
    return Standardize(figures[0], figures[1], axis)


def _fit_scale(column: Column, axis: int) -> Standardize:
    """Sums are taken about the first sample, so that a large mean does not swallow the spread."""
    if not len(column):
        raise InvalidValueError("An empty dataset cannot be normalized.")
    count, origin, sums = 0, None, np.zeros((2, 1))
    for _, part in parts(column):
        values = np.moveaxis(part, 1, -1) if axis == 0 else part
        values = values.reshape(-1, values.shape[-1] if part.ndim > 1 else 1).astype(np.float64)
        origin = values[0].copy() if origin is None else origin
        values -= origin
        count, sums = count + len(values), sums + np.stack([values.sum(0), (values**2).sum(0)])
    mean, square = sums / count
    std = np.sqrt(np.maximum(square - mean**2, 0))
    std[std < 1e-30] = 1
    return Standardize(tuple((mean + origin).tolist()), tuple(std.tolist()), axis)

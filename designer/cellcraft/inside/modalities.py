"""The kinds of data. Each is read, described, shown and typed in by its Modality.

What turns a raw sample into numbers is the data's own Encoding, which is saved with the network.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cellcraft import data as readers
from cellcraft.inside import results
from cellcraft.inside.answers import overlaid
from cellcraft.inside.pictures import Gallery, Picture
from cellcraft.inside.tables import Table
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import EncodeRow, FitPicture
from cellcraft_kernel.data.preprocessing import make_batch
from cellcraft_kernel.data.tokenizers import Vocabulary
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, format_shape

SHOWN_CHARACTERS = 200


class Entry(NamedTuple):
    """A field of the form in which a person types one sample."""

    name: str
    text: str
    options: tuple[str, ...] = ()
    is_long: bool = False


class Modality:
    """Numbers of any shape, whose origin is not known. The other kinds know more."""

    noun: ClassVar[str] = "sample"
    """What one sample is called."""
    has_pictures: ClassVar[bool] = False
    """Whether samples are uploaded and not typed, and can be mirrored and moved in training."""
    read: ClassVar[Callable[..., Dataset]] = staticmethod(readers.load)

    def describe(self, data: Dataset) -> str:
        """What a sample is, in words that follow "samples of"."""
        shape = data.columns[0].shape[1:]
        if len(shape) != 1:
            return format_shape(shape)
        return f"{shape[0]:,} feature{'s' * (shape[0] > 1)}"

    def preview(self, data: Dataset, rows: Array) -> Gallery | Picture | Table:
        """These samples with their labels."""
        if results.is_planar(data) or results.is_curve(data):
            return results.scatter(data)
        first, labels = data.columns[0][rows], [results.label_text(data, row) for row in rows]
        if first.ndim == 2:
            return results.rows_table(data, first, results.label_name(data), labels)
        return Gallery(map(self._picture, [data] * len(rows), first, labels))

    def _picture(self, data: Dataset, sample: Array, caption: str) -> Picture:
        return Picture(sample, results.sample_pixels(data, sample), caption)

    def show(self, data: Dataset, sample: Array, label: str) -> Picture | Table | str:
        """One sample that the network is given, which need not be among the data."""
        if sample.ndim != 1:
            return self._picture(data, sample, label)
        table = results.rows_table(data, sample[None], results.label_name(data), [label])
        return Table(("", ""), list(zip(table.columns, table.rows[0], strict=True))[not label :])

    def form(self, data: Dataset, row: int) -> list[Entry]:
        """The fields for a new sample, filled in with this one."""
        values = data.encoding.unscaled(data.columns[0][[row]])[0]
        texts = [f"{value:.6g}" for value in values.ravel().tolist()]
        if values.ndim == 1 and values.size <= results.MOST_FEATURES:
            return list(map(Entry, results.feature_names(data), texts))
        return [Entry("Numbers", " ".join(texts), is_long=True)]

    def encode(self, data: Dataset, typed: Sequence[Any]) -> Array:
        """A batch of one, from what was typed in each field of the form, or from a file's bytes."""
        column, words = data.columns[0], _values(" ".join(typed))
        try:
            values = np.array(words, column.dtype).reshape(1, *column.shape[1:])
        except (ValueError, OverflowError):
            raise InvalidValueError(
                f"A sample is {format_shape(column.shape[1:])} numbers, with a point for decimals."
            ) from None
        scale = data.encoding.input_scale
        return scale.forward(values) if scale else values


def _values(text: str) -> list[str]:
    """A comma divides values only before a space, so 2,5 is refused and not read as two."""
    divider = r"\s*[;\n]\s*|,\s+" if re.search(r"[;\n]|,\s", text.strip()) else r"\s+"
    return list(filter(None, re.split(divider, text.strip())))


def _row_step(data: Dataset) -> EncodeRow:
    step = data.encoding.steps[0]
    assert isinstance(step, EncodeRow)
    return step


class Rows(Modality):
    noun = "row"

    def show(self, data: Dataset, sample: Array, label: str) -> Picture | Table | str:
        step = _row_step(data)
        cells = zip(step.names, step.decode(data.encoding.unscaled(sample[None])[0]), strict=True)
        rows = [(results.label_name(data), label)] * bool(label) + list(cells)
        return Table(("", ""), rows[: results.MOST_FEATURES])

    def form(self, data: Dataset, row: int) -> list[Entry]:
        step = _row_step(data)
        cells = step.decode(data.encoding.unscaled(data.columns[0][[row]])[0])
        return list(map(Entry, step.names, cells, step.categories))

    def encode(self, data: Dataset, typed: Sequence[Any]) -> Array:
        return make_batch([list(typed)], data.encoding.steps, self.noun)


class Series(Modality):
    noun = "window"
    read = staticmethod(readers.series)

    def describe(self, data: Dataset) -> str:
        _, steps, features = data.columns[0].shape
        return f"{steps:,} steps with {features:,} feature{'s' * (features > 1)}"

    def _picture(self, data: Dataset, sample: Array, caption: str) -> Picture:
        target = data.encoding.unscaled(sample[None])[0, :, :1]
        return Picture(sample, results.lines(target), caption and f"then {caption}")

    def form(self, data: Dataset, row: int) -> list[Entry]:
        step = _row_step(data)
        rows = map(step.decode, data.encoding.unscaled(data.columns[0][[row]])[0])
        columns = zip(step.names, zip(*rows, strict=True), strict=True)
        return [Entry(name, ", ".join(cells), is_long=True) for name, cells in columns]

    def encode(self, data: Dataset, typed: Sequence[Any]) -> Array:
        columns = list(map(_values, typed))
        if len(set(map(len, columns))) > 1:
            counts = zip(_row_step(data).names, map(len, columns), strict=False)
            shown = ", ".join(f"{name} has {count}" for name, count in counts)
            raise InvalidValueError(f"The columns need equally many values, but {shown:.300}.")
        return make_batch([list(zip(*columns, strict=True))], data.encoding.steps, self.noun)


class Pictures(Modality):
    noun, has_pictures = "picture", True

    def form(self, data: Dataset, row: int) -> list[Entry]:
        return []

    def encode(self, data: Dataset, typed: Sequence[Any]) -> Array:
        steps = data.encoding.steps
        if not (steps and isinstance(steps[0], FitPicture)):
            steps = (FitPicture(*data.columns[0].shape[1:]), *steps)
        return make_batch(list(typed), steps, self.noun)


class Masks(Pictures):
    def preview(self, data: Dataset, rows: Array) -> Gallery | Picture | Table:
        if data.labels is None:
            return super().preview(data, rows)
        return Gallery(
            Picture(picture, overlaid(results.sample_pixels(data, picture), mask))
            for picture, mask in zip(data.columns[0][rows], data.labels[rows], strict=True)
        )


class Texts(Modality):
    noun = "text"

    def describe(self, data: Dataset) -> str:
        tokenizer, length = data.tokenizer, data.columns[0].shape[1]
        assert tokenizer
        unit = tokenizer.unit if isinstance(tokenizer, Vocabulary) else "tokens"
        most = "up to " * (data.texts is not None)
        return f"{most}{length:,} {unit} from a vocabulary of {tokenizer.size:,}"

    def preview(self, data: Dataset, rows: Array) -> Gallery | Picture | Table:
        texts = (results.text_of(data, row).replace("\n", "↵") for row in rows)
        shown = [text[:SHOWN_CHARACTERS] + "…" * bool(text[SHOWN_CHARACTERS:]) for text in texts]
        if data.texts is None or data.labels is None:
            return Table(("text",), [(text,) for text in shown])
        labels = (results.label_text(data, row) for row in rows)
        return Table((results.label_name(data), "text"), list(zip(labels, shown, strict=True)))

    def show(self, data: Dataset, sample: Array, label: str) -> Picture | Table | str:
        assert data.tokenizer
        return data.tokenizer.decode(sample)

    def form(self, data: Dataset, row: int) -> list[Entry]:
        return [Entry("Text", results.text_of(data, row), is_long=True)]

    def encode(self, data: Dataset, typed: Sequence[Any]) -> Array:
        assert data.tokenizer
        if data.task == "next_token":
            return data.tokenizer.prompts(typed)[0][None, -data.columns[0].shape[1] :]
        return data.tokenizer.batch(typed)


class RunningText(Texts):
    read = staticmethod(readers.text)


ARRAY, TABLE, PICTURE, MASK = Modality(), Rows(), Pictures(), Masks()
TEXT, RUNNING_TEXT, SERIES = Texts(), RunningText(), Series()
MODALITIES: dict[str, Modality] = {
    "array": ARRAY, "table": TABLE, "picture": PICTURE, "mask": MASK, "text": TEXT, "series": SERIES
}  # fmt: skip
READ_AS: dict[str, Modality] = {"running text": RUNNING_TEXT, "series": SERIES}
"""The kinds that a user may have to name, by their names in the setting `read_as`."""


def modality_of(data: Dataset) -> Modality:
    is_running = data.modality == "text" and data.task == "next_token"
    return RUNNING_TEXT if is_running else MODALITIES[data.modality]


@converts_data
def samples(data: Dataset, count: int = 24) -> Gallery | Picture | Table:
    """Some of the data: as a plot if it has two dimensions, a table of its rows, or pictures."""
    results.inputs_of(data)
    count = min(check_count("count", count), len(data))
    rows = np.sort(np.random.default_rng(0).choice(len(data), count, replace=False))
    return modality_of(data).preview(data, rows)

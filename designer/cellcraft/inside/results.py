"""Pictures of data, and of what a network makes of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellcraft.inside.passes import as_model
from cellcraft.inside.pictures import CLASS_COLOURS, Gallery, Picture, photo, planes, rgb, signed
from cellcraft.inside.tables import Table
from cellcraft.model import Model
from cellcraft.model.datasets import to_measure
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import EncodeRow
from cellcraft_kernel.data.tasks import CLASSIFY, task_of
from cellcraft_kernel.errors import InvalidValueError, LimitError, ShapeError
from cellcraft_kernel.graph import Array, Graph, format_shape
from cellcraft_kernel.numerals import decimal
from cellcraft_kernel.runtime.recipe import PREDICT

PLOT, GRID = 288, 72
FINER = 2
"""Plots are drawn this many times as large, and shrunk to smooth their edges."""
MOST_FEATURES = 40
MOST_DOTS, MOST_CONFUSED_CLASSES = 600, 2000
BATCH, MOST_OUTPUT_NUMBERS = 64, 2**22


def padded(model: Model, batch: list[Array]) -> list[Array]:
    """A batch with zeros for any further inputs, which are the labels of a drawn loss."""
    further = list((model.session.inputs.declared() or {}).values())[len(batch) :]
    shapes = [[n if isinstance(n, int) else len(batch[0]) for n in desc.shape] for desc in further]
    return [*batch, *(np.zeros(shape, d.dtype) for shape, d in zip(shapes, further, strict=True))]


def batches_of_predictions(network: Any, inputs: list[Any]) -> Iterator[Array]:
    """The first output, a batch at a time. Batches have one size, so that one plan serves all."""
    model, count = as_model(network), len(inputs[0])
    size = 1 if count == 1 else _batch_size(model, inputs)
    for start in range(0, count, size):
        rows = np.arange(start, start + size).clip(max=count - 1)
        step, arrays = model.session.prepare(PREDICT, padded(model, [c[rows] for c in inputs]))
        outputs = step.plan.run(arrays)
        named = zip(step.output_names, outputs, strict=True)
        first = next((output for name, output in named if name != "loss"), outputs[0])
        yield first[: count - start]


def _batch_size(model: Model, inputs: list[Any]) -> int:
    """Many rows of numbers, but fewer pictures or texts, and fewer still of a large answer."""
    first = inputs[0]
    step, _ = model.session.prepare(PREDICT, padded(model, [column[:1] for column in inputs]))
    outputs = step.source.outputs.values() if isinstance(step.source, Graph) else ()
    numbers = sum(math.prod(value.sizes) for value in outputs)
    usual = 16 * BATCH if first.ndim <= 2 and first.dtype.kind == "f" else BATCH
    return max(1, min(usual, MOST_OUTPUT_NUMBERS // (numbers or 1), 2 ** len(first).bit_length()))


def predictions(network: Any, inputs: list[Any]) -> Array:
    """The first output for all rows."""
    return np.concatenate(list(batches_of_predictions(network, inputs)))


def inputs_of(data: Dataset) -> list[Any]:
    if not isinstance(data, Dataset) or not len(data):
        raise InvalidValueError(f"Expected a Dataset with samples in it, not {data!r:.60}.")
    return list(data.inputs) if isinstance(data.inputs, tuple) else [data.inputs]


def as_trained(network: Any, data: Dataset) -> tuple[Model, Dataset]:
    """The network as a Model, and the data with the scale and classes that it was trained with."""
    model = as_model(network)
    return model, to_measure(model.session, data)


def has_one_class(data: Dataset) -> bool:
    """Whether each sample's label is a single class."""
    return task_of(data) is CLASSIFY and not data.labels.shape[1:]


def scores_and_labels(network: Any, data: Dataset) -> tuple[Array, Array, list[str]]:
    inputs = inputs_of(data)
    if not has_one_class(data):
        raise InvalidValueError("This needs data with one class for each sample.")
    scores, labels = predictions(network, inputs), np.asarray(data.labels)
    if scores.ndim != 2 or not 0 <= labels.min() <= labels.max() < scores.shape[1]:
        raise ShapeError(
            f"The labels run from {labels.min()} to {labels.max()}, but the network gives "
            f"{format_shape(('N', *scores.shape[1:]))}."
        )
    return scores, labels, [*data.classes, *map(str, range(len(data.classes), scores.shape[1]))]


def probabilities(scores: Array) -> Array:
    """The softmax along the last axis, unless the network has applied one."""
    if scores.min() >= 0 and np.allclose(scores.sum(-1), 1):
        return scores
    with np.errstate(all="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return np.asarray(np.nan_to_num(powers / powers.sum(-1, keepdims=True)))


def label_text(data: Dataset, row: int) -> str:
    if data.labels is None or np.size(label := data.labels[row]) > 4:
        return ""
    if data.classes and np.ndim(label) == 0 and 0 <= label < len(data.classes):
        return data.classes[int(label)]
    scale = data.encoding.label_scale
    return ", ".join(
        decimal(v, 4) for v in np.ravel(scale.backward(label[None]) if scale else label)
    )


def lines(steps: Array) -> Array:
    """The pixels of a plot with a line for each column."""
    plot = _Plot(np.arange(len(steps)), steps)
    for index, series in enumerate(steps.T):
        plot.line(np.arange(len(steps)), series, CLASS_COLOURS[index], 8)
    return plot.pixels


def sample_pixels(data: Dataset, sample: Array) -> Array:
    sample = data.encoding.unscaled(sample[None])[0]
    if sample.ndim == 2 and sample.shape[1] <= 3:
        return lines(sample)
    return photo(sample) if sample.ndim == 3 else signed(planes(sample)[0])


def feature_names(data: Dataset) -> list[str]:
    """A name for each feature, of data whose samples are vectors."""
    step = next(iter(data.encoding.steps), None)
    if isinstance(step, EncodeRow):
        return step.features
    count = data.columns[0].shape[1]
    return ["x", "y"][:count] if count <= 2 else [f"feature {index}" for index in range(count)]


def label_name(data: Dataset) -> str:
    """The name of the column that the labels came from, or else "label"."""
    return data.encoding.label or "label"


def rows_table(data: Dataset, inputs: Array, heading: str, captions: Sequence[str]) -> Table:
    """Vectors in their own units, each after its caption."""
    values = np.round(data.encoding.unscaled(inputs)[:, :MOST_FEATURES].astype(float), 6)
    rows = [
        (caption, *(decimal(value, 6).replace(",", "") for value in own))
        for caption, own in zip(captions, values, strict=True)
    ]
    return Table((heading, *feature_names(data)[:MOST_FEATURES]), rows)


def _ranges(data: Dataset, points: Array) -> str:
    names = feature_names(data)
    across, *others = data.encoding.unscaled(points[:, : len(names)]).T
    up = others[0] if others else np.ravel(data.encoding.answers(points[:, 1:]))
    return ", ".join(
        f"{name} {arrow} {decimal(values.min())} to {decimal(values.max())}"
        for name, arrow, values in zip([*names, label_name(data)], "→↑", (across, up), strict=False)
    )


def scatter(data: Dataset) -> Picture:
    """Data of two dimensions as dots."""
    points = _points(data)
    plot = _Plot(*points.T)
    plot.dots(points[:, 0], points[:, 1], data.labels[: len(points)] if is_planar(data) else None)
    return Picture(points, plot.pixels, _ranges(data, points))


@dataclass(frozen=True, eq=False)
class Confusion:
    """`array[true, predicted]` counts samples."""

    array: Array
    classes: list[str]

    def _repr_html_(self) -> str:
        rows = [(name, *row) for name, row in zip(self.classes, self.array.tolist(), strict=True)]
        return Table(("true \\ predicted", *self.classes), rows)._repr_html_()


@converts_data
def confusion(network: Any, data: Dataset) -> Confusion:
    return confusion_of(*scores_and_labels(*as_trained(network, data)))


def confusion_of(scores: Array, labels: Array, classes: list[str]) -> Confusion:
    if len(classes) > MOST_CONFUSED_CLASSES:
        raise LimitError(f"A confusion matrix has at most {MOST_CONFUSED_CLASSES:,} classes.")
    counts = np.zeros((len(classes),) * 2, int)
    np.add.at(counts, (labels, scores.argmax(1)), 1)
    return Confusion(counts, classes)


class Mistakes(Gallery):
    rows: list[int]
    """Where each is in the data."""
    texts: list[str] | None = None
    """Each one's text, if the samples are texts."""

    def as_table(self) -> Table:
        captions = (picture.caption for picture in self)
        return Table(("", "text"), list(zip(captions, self.texts or (), strict=False)))

    def _repr_html_(self) -> str:
        return super()._repr_html_() if self.texts is None else self.as_table()._repr_html_()


@converts_data
def mistakes(network: Any, data: Dataset, count: int = 12) -> Mistakes:
    """The wrong answers that gave the true class the least chance, worst first.

    Those of texts show as a table of the texts.
    """
    network, data = as_trained(network, data)
    return mistakes_of(data, *scores_and_labels(network, data), check_count("count", count))


def mistakes_of(
    data: Dataset, scores: Array, labels: Array, classes: list[str], count: int
) -> Mistakes:
    chances, said = probabilities(scores.astype(np.float64)), scores.argmax(1)
    wrong = np.flatnonzero(said != labels)
    found = Mistakes()
    found.rows = wrong[np.argsort(chances[wrong, labels[wrong]], kind="stable")][:count].tolist()
    for row in found.rows:
        sample = data.columns[0][row]
        caption = (
            f"{classes[labels[row]]}, taken for {classes[said[row]]} ({chances[row].max():.0%})"
        )
        found.append(Picture(sample, sample_pixels(data, sample), caption))
    if data.tokenizer:
        found.texts = [text_of(data, row) for row in found.rows]
    return found


def text_of(data: Dataset, row: int) -> str:
    """A sample of text as it was written or, failing that, as its tokens spell it."""
    if data.texts is not None:
        return str(data.texts[row])
    assert data.tokenizer
    return data.tokenizer.decode(data.columns[0][row].tolist())


@converts_data
def reconstructions(network: Any, data: Dataset, count: int = 8) -> Gallery:
    """Each of the first samples, beside what an autoencoder makes of it."""
    network, data = as_trained(network, data)
    given = inputs_of(data)[0][: check_count("count", count)]
    rebuilt = predictions(network, [given])
    if rebuilt.shape != given.shape:
        raise ShapeError(
            f"An autoencoder gives the shape that it takes, {format_shape(given.shape[1:])}, but "
            f"this network gives {format_shape(rebuilt.shape[1:])}."
        )
    return Gallery(
        Picture(
            after,
            np.concatenate([sample_pixels(data, before), sample_pixels(data, after)], 1),
            f"error {decimal(np.mean(np.square(after - before)))}",
        )
        for before, after in zip(given, rebuilt, strict=True)
    )


def is_planar(data: Dataset) -> bool:
    is_numbers = data.modality != "text"
    return has_one_class(data) and is_numbers and [c.shape[1:] for c in data.columns] == [(2,), ()]


def is_curve(data: Dataset) -> bool:
    return not data.classes and [c.shape[1:] for c in data.columns] == [(1,), (1,)]


def _points(data: Dataset) -> Array:
    columns = data.columns[:1] if is_planar(data) else data.columns
    return np.concatenate([column[:MOST_DOTS] for column in columns], 1)


@converts_data
def decision_boundary(network: Any, data: Dataset) -> Picture:
    """For data of two features, the class at each place. `.array` has them, top row first."""
    if not (inputs_of(data) and is_planar(data)):
        raise InvalidValueError("A decision boundary needs data with two features, and classes.")
    from PIL import Image

    network, data = as_trained(network, data)
    points = _points(data)
    plot = _Plot(*points.T)
    shares = (np.arange(GRID) + 0.5) / GRID
    x, y = (low + span * shares for low, span in zip(plot.low, plot.span, strict=True))
    grid = np.stack(np.meshgrid(x, y[::-1]), -1).reshape(-1, 2).astype(np.float32)
    chances = probabilities(predictions(network, [grid]).reshape(GRID, GRID, -1))
    tints = rgb(CLASS_COLOURS)[chances.argmax(-1) % len(CLASS_COLOURS)]
    sureness = (chances.max(-1) - 1 / chances.shape[-1])[..., None] / (
        1 - 1 / max(chances.shape[-1], 2)
    )
    opacity = 120 * np.sqrt(sureness.clip(0, 1))
    ground = Image.fromarray(np.concatenate([tints, opacity], -1).astype(np.uint8))
    plot.image.paste(ground.resize(plot.image.size, Image.Resampling.BILINEAR))
    plot.dots(points[:, 0], points[:, 1], data.labels[: len(points)])
    return Picture(chances.argmax(-1), plot.pixels, "Decision boundary")


@converts_data
def regression_fit(network: Any, data: Dataset) -> Picture:
    """For one feature, the network's curve through the data. Else predictions against labels."""
    network, data = as_trained(network, data)
    inputs = [column[:MOST_DOTS] for column in inputs_of(data)]
    if data.labels is None or task_of(data).has_classes:
        raise InvalidValueError("This needs data whose labels are numbers.")
    said = predictions(network, inputs)
    true, first = (a.reshape(len(a), -1)[:, 0] for a in (data.labels[:MOST_DOTS], said))
    if is_curve(data):
        x = inputs[0][:, 0]
        plot, order = _Plot(x, true), np.argsort(x)
        plot.dots(x, true)
        plot.line(x[order], first[order], CLASS_COLOURS[1])
        return Picture(said, plot.pixels, "The network's curve")
    plot = _Plot(true, true)
    plot.line(np.sort(true)[[0, -1]], np.sort(true)[[0, -1]], CLASS_COLOURS[1])
    plot.dots(true, first)
    return Picture(said, plot.pixels, "Predictions (up) against labels")


class _Plot:
    """A square with room for these coordinates. Its ground lets a light or a dark page through."""

    def __init__(self, x: Array, y: Array) -> None:
        from PIL import Image, ImageDraw

        x, y = np.nan_to_num(x), np.nan_to_num(y)
        low, high = np.array([[x.min(), y.min()], [x.max(), y.max()]], float)
        self.span = 1.12 * np.where(high > low, high - low, 1)
        self.low, self._side = (low + high - self.span) / 2, FINER * PLOT
        self.image = Image.new("RGBA", (self._side, self._side), (128, 128, 128, 20))
        self._pen = ImageDraw.Draw(self.image)

    @property
    def pixels(self) -> Array:
        return np.asarray(self.image.reduce(FINER))

    def _places(self, x: Array, y: Array) -> list[tuple[float, float]]:
        shares = np.nan_to_num((np.stack([x, y], 1) - self.low) / self.span).clip(-1, 2)
        return [(self._side * across, self._side * (1 - up)) for across, up in shares.tolist()]

    def dots(self, x: Array, y: Array, classes: Array | None = None) -> None:
        for index, place in enumerate(self._places(x, y)):
            colour = CLASS_COLOURS[0 if classes is None else classes[index] % len(CLASS_COLOURS)]
            self._pen.circle(place, 3.5 * FINER, colour, "white")

    def line(self, x: Array, y: Array, colour: str, width: int = 3) -> None:
        self._pen.line(self._places(x, y), colour, width * FINER, "curve")

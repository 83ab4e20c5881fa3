"""One sample in the Inside tab, from the test data or from the user, and the network's answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellcraft.data import Dataset
from cellcraft.inside import results
from cellcraft.inside.answers import overlaid
from cellcraft.inside.modalities import Modality, modality_of
from cellcraft.inside.pictures import Picture, largest
from cellcraft.inside.tables import Table
from cellcraft.training.stage import Stage
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.numerals import decimal
from cellcraft_widgets.protocol.data import FormEntry
from cellcraft_widgets.protocol.figures import Figure
from cellcraft_widgets.training.figures import bars, figure, numbers

MOST_BARS = 8


class NewSample:
    """What the user typed or uploaded. It is kept raw, and so follows a change of scale."""

    def __init__(self) -> None:
        self._given: Sequence[Any] = ()
        self._kind: tuple[Modality, list[str]] | None = None
        """The kind of data and the fields for which it was given."""

    def give(self, stage: Stage, given: Sequence[Any]) -> None:
        """Take a text for each field of the form, or a picture's bytes, if they make a sample."""
        data = stage.test or stage.train
        modality, names = kind = _kind(data)
        is_upload = any(isinstance(each, bytes) for each in given)
        if is_upload != modality.has_pictures or len(given) != max(len(names), 1):
            raise InvalidValueError(f"This network takes a {modality.noun} of other fields.")
        modality.encode(data, given)
        self._given, self._kind = given, kind

    def batch(self, stage: Stage, sample: int | None) -> tuple[list[Array], bool]:
        """A batch of one test sample or of the user's own, and whether it has a label."""
        data = stage.test or stage.train
        if sample is not None:
            return data.gather(np.array([sample % len(data)])), True
        if self._kind != _kind(data):
            raise InvalidValueError("You have given no sample for this data. Choose a test sample.")
        return results.padded(stage.model, [modality_of(data).encode(data, self._given)]), False

    def form(self, stage: Stage, sample: int | None) -> list[FormEntry]:
        data = stage.test or stage.train
        entries = modality_of(data).form(data, (sample or 0) % len(data))
        is_own = sample is None and self._kind == _kind(data)
        texts = self._given if is_own else [entry.text for entry in entries]
        return [
            FormEntry(name=entry.name, text=text, options=list(entry.options), isLong=entry.is_long)
            for entry, text in zip(entries, texts, strict=False)
        ]


def _kind(data: Dataset) -> tuple[Modality, list[str]]:
    modality = modality_of(data)
    return modality, [entry.name for entry in modality.form(data, 0)]


def input_figure(data: Dataset, batch: Array, label: str) -> Figure:
    shown = modality_of(data).show(data, batch[0], label)
    return figure(f"Input ({label})" if label and isinstance(shown, str) else "Input", shown)


def saliency_figure(data: Dataset, title: str, saliency: Picture) -> Figure:
    """Saliency as a picture, or for a vector or a window as bars of the values that count most."""
    sizes, steps = np.nan_to_num(saliency.array).ravel(), data.columns[0].shape[1]
    if data.modality == "series":
        features = results.feature_names(data)
        names = [f"{name}, {ago} back" for ago in range(steps, 0, -1) for name in features]
    elif data.columns[0].shape[2:]:
        return figure(title, saliency)
    else:
        names = results.feature_names(data)
    strongest = np.argsort(-sizes)[:MOST_BARS]
    return bars(
        title,
        [(names[i], float(sizes[i]) / largest(sizes), decimal(sizes[i], 2)) for i in strongest],
    )


def output_figure(data: Dataset, batch: Array, output: Array) -> Figure:
    """The answer in the data's own terms, if the output has the shape for that."""
    if data.task == "next_token" and data.tokenizer and output.ndim == 3:
        scores, pieces = output[0, -1], data.tokenizer.pieces
        return _likeliest("Next token", scores, lambda best: list(map(repr, pieces(best))))
    has_masks = data.task == "segment" and modality_of(data).has_pictures
    if has_masks and output.shape[2:] == batch.shape[2:]:
        pixels = overlaid(results.sample_pixels(data, batch[0]), output[0].argmax(0))
        return figure("Prediction", Picture(output, pixels))
    if output.ndim > 2:
        return figure("Output", Picture(output, results.sample_pixels(data, output[0])))
    if output.shape[1:] == (len(data.classes),):
        return _likeliest("Prediction", output[0], lambda best: [data.classes[i] for i in best])
    answers, name = data.encoding.answers(output), data.encoding.label
    if data.task == "forecast":
        rows = [(f"+{step}", decimal(value, 5)) for step, value in enumerate(answers[0], 1)]
        return figure("Forecast", Table(("step", name), rows))
    return numbers(f"Predicted {name}" if name and data.task == "regress" else "Output", answers)


def _likeliest(title: str, scores: Array, names: Callable[[Array], list[str]]) -> Figure:
    chances = results.probabilities(scores[None].astype(np.float64))[0]
    best = np.argsort(-chances)[:MOST_BARS]
    pairs = zip(names(best), chances[best].tolist(), strict=True)
    return bars(title, [(name, chance, f"{chance:.0%}") for name, chance in pairs])

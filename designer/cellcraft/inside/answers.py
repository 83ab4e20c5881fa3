"""A network's answers to its task, beside the truth: scores, forecasts, overlays and texts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cellcraft.inside import results
from cellcraft.inside.passes import as_model
from cellcraft.inside.pictures import CLASS_COLOURS, Gallery, Picture, rgb
from cellcraft_kernel import svg
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tallies import PixelTally, Tally
from cellcraft_kernel.data.tasks import FORECAST, RECONSTRUCT, SEGMENT, Task, task_of
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape
from cellcraft_kernel.numerals import percent
from cellcraft_kernel.training.scoring import Score, scores_of

OVERLAY_OPACITY = 0.55
WIDTH, HEIGHT = 420, 170


def _require(task: Task, data: Dataset, what: str) -> None:
    results.inputs_of(data)
    if task_of(data) is not task:
        raise InvalidValueError(f"This needs {what}.")


def tally_of(network: Any, data: Dataset) -> Tally:
    """The task's tally of a network's answers, for which one batch of them is held at a time."""
    task, inputs = task_of(data), results.inputs_of(data)
    labels, tally, start = data.columns[-1], None, 0
    for outputs in results.batches_of_predictions(network, inputs):
        if tally is None:
            _check_outputs(task, data, outputs.shape[1:])
            tally = task.tally(data, outputs.shape[1:])
        with np.errstate(all="ignore"):
            tally.add(outputs, labels[start : start + len(outputs)])
        start += len(outputs)
    assert tally is not None
    return tally


def _check_outputs(task: Task, data: Dataset, given: tuple[int, ...]) -> None:
    """A network may know more classes than the data has."""
    wanted = [int(size) for size in task.output_shape(data)]
    if task.has_classes and len(given) == len(wanted):
        axis = 0 if task.class_axis == 1 else -1
        wanted[axis] = max(wanted[axis], given[axis])
    if given != tuple(wanted):
        raise ShapeError(
            f"{task.reason(data)}, so the network must give {format_shape(('N', *wanted))}, but it "
            f"gives {format_shape(('N', *given))}."
        )


@converts_data
def scores(network: Any, test: Dataset, train: Dataset | None = None) -> dict[str, Score]:
    """The task's scores by name, the main one first. With `train`, each has its baseline."""
    results.inputs_of(test)
    model = as_model(network)
    rebuilds = model.session.inputs.encoding.task == RECONSTRUCT.name

    def prepared(data: Dataset) -> Dataset:
        is_own_label = data.labels is None or (rebuilds and not data.reconstructs)
        return results.as_trained(model, data.reconstruction() if is_own_label else data)[1]

    test = prepared(test)
    baseline = task_of(test).baseline(prepared(train), test) if train else None
    return scores_of(tally_of(model, test), baseline)


@dataclass(frozen=True, eq=False, repr=False)
class Forecasts:
    """For windows in order of time, and in the target's own units: N×horizon, N×horizon and N×1."""

    truth: Array
    forecast: Array
    last_value: Array

    def svg(self) -> str:
        """The three as lines, for the step that lies farthest ahead."""
        lines = [
            ("same as the last value", self.last_value[:, 0], svg.INK, 0.8),
            ("truth", self.truth[:, -1], svg.BLUE, 2.2),
            ("forecast", self.forecast[:, -1], svg.ORANGE, 1.3),
        ]
        values = np.nan_to_num([line[1] for line in lines], posinf=0, neginf=0).astype(float)
        last = values.shape[1] - 1
        axes = svg.Axes(52, 24, WIDTH - 64, HEIGHT - 44, last, values.min(), values.max())
        marks = axes.grid(sorted({last * quarter // 4 for quarter in range(5)}))
        for (name, _, colour, width), own, left in zip(lines, values, (160, 52, 96), strict=True):
            marks += [axes.line(list(enumerate(own)), colour, width)]
            marks += [svg.text(left, 12, name, fill=colour)]
        return svg.document(WIDTH, HEIGHT, marks)

    _repr_svg_ = svg


@converts_data
def forecasts(network: Any, data: Dataset, count: int = 100) -> Forecasts:
    """A series' last windows: what came, what the network said, and the last value that it saw."""
    _require(FORECAST, data, "a series, as cc.data.series gives it")
    network, data = results.as_trained(network, data)
    data = data[-check_count("count", count) :]
    windows, scale = data.columns[0][:], data.encoding.label_scale
    said = results.predictions(network, [windows])
    _check_outputs(FORECAST, data, said.shape[1:])
    truth, said = (scale.backward(each) if scale else each for each in (data.labels[:], said))
    return Forecasts(truth, said, data.encoding.last_values(windows))


def overlaid(pixels: Array, mask: Array) -> Array:
    """A picture with each class but the first in its colour. Pixels without a class are grey."""
    colours = np.where(mask[..., None] < 0, 128, rgb(CLASS_COLOURS)[mask % len(CLASS_COLOURS)])
    opacity = OVERLAY_OPACITY * (mask[..., None] != 0)
    return np.asarray(pixels * (1 - opacity) + colours * opacity).astype(np.uint8)


@converts_data
def overlays(network: Any, data: Dataset, count: int = 8) -> Gallery:
    """Each of the first pictures under its true mask, and beside that under the network's."""
    _require(SEGMENT, data, "pictures with a class for each pixel")
    if data.modality not in ("mask", "picture"):
        raise InvalidValueError("This needs pictures with a class for each pixel.")
    network, data = results.as_trained(network, data)
    pictures, masks = (column[: check_count("count", count)] for column in data.columns[:2])
    outputs, shown = results.predictions(network, [pictures]), Gallery()
    _check_outputs(SEGMENT, data[:count], outputs.shape[1:])
    for picture, truth, said in zip(pictures, masks, outputs.argmax(1), strict=True):
        tally, pixels = PixelTally(outputs.shape[1]), results.sample_pixels(data, picture)
        tally.count(said, truth)
        caption = f"IoU {percent(tally.scores()['IoU'])}" if tally.scores() else ""
        gap = np.full((len(pixels), pixels.shape[1] // 32 + 1, 3), 255, np.uint8)
        both = np.concatenate([overlaid(pixels, truth), gap, overlaid(pixels, said)], 1)
        shown.append(Picture(said, both, caption))
    return shown

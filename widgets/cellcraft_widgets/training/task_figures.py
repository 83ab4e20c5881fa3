"""What the Training tab shows beside its curves, for each task."""

import base64
import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np

from cellcraft import inside
from cellcraft.inside import answers, results
from cellcraft.inside.pictures import Picture, tiled
from cellcraft.training.stage import Stage
from cellcraft_kernel.data import tasks
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tallies import PixelTally
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.numerals import percent
from cellcraft_widgets.protocol.figures import Figure
from cellcraft_widgets.training.figures import bars, figure

JUDGED_SAMPLES, JUDGED_MASKS, MOST_CLASSES_SHOWN, MOST_MISTAKES = 2000, 64, 30, 12
PROMPT_TOKENS, SAMPLED_PICTURES, TEMPERATURE = 8, 12, 0.8
FEWEST_TOKENS, MOST_TOKENS, WEIGHTS_READ = 20, 200, 3 * 10**9
"""Each token reads all weights, so a large network writes a shorter sample."""


def _classified(stage: Stage, data: Dataset) -> Iterator[Figure]:
    if not results.has_one_class(data):
        return
    data = data[:JUDGED_SAMPLES]
    judged, shown = results.scores_and_labels(stage.model, data), list[Figure]()
    if len(classes := judged[2]) <= MOST_CLASSES_SHOWN:
        counts = results.confusion_of(*judged).array.tolist()
        shown.append({"title": "Confusion", "kind": "matrix", "classes": classes, "counts": counts})
    if results.is_planar(data):
        yield figure("Decision boundary", inside.decision_boundary(stage.model, stage.train))
        yield from shown
    else:
        worst = _mistakes(data, results.mistakes_of(data, *judged, MOST_MISTAKES))
        yield from [worst, *shown] if data.tokenizer else [*shown, worst]


def _mistakes(data: Dataset, worst: results.Mistakes) -> Figure:
    title, captions = "Worst mistakes", [picture.caption for picture in worst]
    if worst.texts is not None:
        items = list(zip(worst.texts, captions, worst.rows, strict=True))
        return {"title": title, "kind": "passages", "items": items}
    if worst and not data.columns[0].shape[2:]:
        return figure(title, results.rows_table(data, data.columns[0][worst.rows], "", captions))
    return figure(title, worst)


def _regressed(stage: Stage, data: Dataset) -> Iterator[Figure]:
    yield figure("Fit", inside.regression_fit(stage.model, data))


def _segmented(stage: Stage, data: Dataset) -> Iterator[Figure]:
    if data.modality in ("mask", "picture"):
        shown = inside.overlays(stage.model, data)
        items: list[tuple[str, str, int | None]] = [
            (each.data_url(), each.caption, row) for row, each in enumerate(shown)
        ]
        yield {
            "title": "True mask and prediction",
            "kind": "gallery",
            "items": items,
            "large": True,
        }
    tally = answers.tally_of(stage.model, data[:JUDGED_MASKS])
    assert isinstance(tally, PixelTally)
    overlaps = tally.by_class()
    lengths = [overlaps[i][0] if i in overlaps else None for i in range(len(tally.right))]
    names = data.classes or map(str, range(len(lengths)))
    rows = [
        (name, length or 0.0, "–" if length is None else percent(length))
        for name, length in zip(names, lengths[:MOST_CLASSES_SHOWN], strict=False)
    ]
    title = "IoU by class" + f", first {JUDGED_MASKS} pictures" * (len(data) > JUDGED_MASKS)
    yield bars(title, rows, coloured=True)


def _forecast(stage: Stage, data: Dataset) -> Iterator[Figure]:
    shown = inside.forecasts(stage.model, data)
    source = f"data:image/svg+xml;base64,{base64.b64encode(shown.svg().encode()).decode()}"
    windows, ahead = shown.truth.shape
    caption = f"{ahead} step{'s' * (ahead > 1)} ahead, for the last {windows} windows"
    title = f"Forecast of {data.encoding.label}" if data.encoding.label else "Forecast"
    yield {"title": title, "kind": "drawing", "source": source, "caption": caption}


def _reconstructed(stage: Stage, data: Dataset) -> Iterator[Figure]:
    if not data.columns[0].shape[2:] and data.labels is not None:
        yield from _regressed(stage, data)
    else:
        with contextlib.suppress(CellcraftError):  # A drawn loss may have no such output.
            yield figure("Reconstructions", inside.reconstructions(stage.model, data))


_VIEWS: dict[tasks.Task, Callable[[Stage, Dataset], Iterator[Figure]]] = {
    tasks.CLASSIFY: _classified,
    tasks.REGRESS: _regressed,
    tasks.SEGMENT: _segmented,
    tasks.FORECAST: _forecast,
    tasks.NEXT_TOKEN: lambda *_: iter(()),
    tasks.RECONSTRUCT: _reconstructed,
}


def results_of(stage: Stage) -> list[Figure]:
    """What the network makes of the test data."""
    return list(_VIEWS[stage.task](stage, stage.test or stage.train))


def samples_of(stage: Stage) -> list[Figure]:
    """What a generator makes up. The seed stays, so that only learning changes the sample."""
    model, data = stage.model, stage.test or stage.train
    if stage.task is tasks.NEXT_TOKEN and (tokenizer := data.tokenizer):
        prompt = data.columns[0][0][:PROMPT_TOKENS].tolist()
        weights = sum(math.prod(each.shape) for each in stage.design.parameters.values())
        count = min(max(WEIGHTS_READ // weights, FEWEST_TOKENS), MOST_TOKENS)
        ids = model.generate(prompt, count, TEMPERATURE, seed=0)
        given, text = tokenizer.decode(prompt), tokenizer.decode(ids)
        given = given if text.startswith(given) else ""
        return [
            {"title": "Sample", "kind": "continuation", "given": given, "added": text[len(given) :]}
        ]
    if data.modality == "picture" and model.can_sample:
        drawn = model.sample(SAMPLED_PICTURES, seed=0)
        pixels = np.stack([results.sample_pixels(data, each) for each in drawn])
        return [figure("Samples", Picture(drawn, tiled(pixels)))]
    return []

"""The network's results and its inside, worked out as often as training can afford."""

import contextlib
from collections.abc import Callable, Hashable

import numpy as np

from cellcraft import inside
from cellcraft.api.design import Design
from cellcraft.data import Dataset
from cellcraft.inside import results
from cellcraft.inside.passes import Pass, run_pass
from cellcraft.inside.pictures import Picture, largest
from cellcraft.inside.tables import Table
from cellcraft.model import Model
from cellcraft.training.stage import Stage
from cellcraft_kernel.data.encoding import FitPicture
from cellcraft_kernel.data.preprocessing import make_batch
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.numerals import decimal
from cellcraft_widgets.protocol import Index, Outcome, action
from cellcraft_widgets.protocol.figures import Figure
from cellcraft_widgets.protocol.training import Colours, Measure, PassStep, TriedSample
from cellcraft_widgets.training import colouring, task_figures
from cellcraft_widgets.training.controls import Controls
from cellcraft_widgets.training.figures import bars, figure, numbers
from cellcraft_widgets.training.pacing import LIVE_SHARE, Answer, Pacer
from cellcraft_widgets.training.what_if import WhatIf

MOST_BARS, SAMPLING_SHARE = 8, 0.03


class Insight:
    def __init__(self, design: Design, controls: Controls, what_if: WhatIf) -> None:
        self._design, self._controls, self._what_if = design, controls, what_if
        self._pacer = Pacer()
        self._upload: bytes | None = None

    def _paced(
        self, key: Hashable, work: Callable[[Stage], Answer], share: float = LIVE_SHARE
    ) -> Answer | None:
        stage = self._controls.data.trainer.current_stage()
        if not self._controls.is_running:
            self._pacer.forget()
            return work(stage)
        return self._pacer.latest(key, stage, work, share)

    def _looking(self, key: Hashable, work: Callable[[Stage, Model], Answer]) -> Answer | None:
        """An answer for the Inside tab, from a model in which any what-if is in force."""
        what_if = self._what_if
        return what_if.about_stage(key, lambda stage, _: work(stage, what_if.altered(stage.model)))

    def _dated(
        self, figures_of: Callable[[Stage], list[Figure]], share: float
    ) -> list[Figure] | None:
        """Figures that say their epoch while it trains, since the curves are renewed more often."""
        self._controls.require_fitting_data()

        def work(stage: Stage) -> list[Figure]:
            when, shown = f"at epoch {self._controls.epochs_done:.1f}", figures_of(stage)
            for each in shown if is_running else ():
                each["when"] = when
            return shown

        is_running = self._controls.is_running
        return self._paced(figures_of, work, share)

    @action
    def results(self) -> list[Figure] | None:
        return self._dated(task_figures.results_of, LIVE_SHARE)

    @action
    def live_samples(self) -> list[Figure] | None:
        return self._dated(task_figures.samples_of, SAMPLING_SHARE)

    @action
    def colours(self, measure: Measure) -> Colours | None:
        if measure in ("memory", "parameters"):
            return colouring.of_structure(self._design, measure)
        return self._paced(measure, lambda stage: colouring.of_stage(stage, measure))

    def _sample(self, stage: Stage, sample: int | None) -> tuple[list[Array], bool]:
        """A batch of one test sample or of the uploaded picture, and whether it has a label."""
        data = stage.test or stage.train
        if sample is not None:
            return data.gather(np.array([sample % len(data)])), True
        if self._upload is None:
            raise InvalidValueError("No picture was uploaded.")
        steps, shape = data.encoding.steps, data.columns[0].shape[1:]
        if not (steps and isinstance(steps[0], FitPicture)):
            if len(shape) != 3:
                raise InvalidValueError(
                    "This data is not pictures, so its network cannot take one."
                )
            steps = (FitPicture(*shape), *steps)
        return results.padded(stage.model, [make_batch([self._upload], steps, "picture")]), False

    @action
    def upload_picture(self, buffers: list[bytes]) -> Outcome:
        former, self._upload = self._upload, b"".join(buffers)
        self._what_if.forget_answers()
        try:
            self._sample(self._controls.data.trainer.current_stage(), None)
        except CellcraftError:
            self._upload = former
            raise
        return Outcome()

    def _pass(self, stage: Stage, model: Model, sample: int | None) -> Pass:
        batch, has_label = self._sample(stage, sample)
        return run_pass(model, batch, False, has_label)

    @action
    def try_sample(self, sample: Index | None) -> TriedSample | None:
        self._controls.require_fitting_data()

        def work(stage: Stage, model: Model) -> TriedSample:
            data = stage.test or stage.train
            batch, _ = self._sample(stage, sample)
            label = "" if sample is None else results.label_text(data, sample % len(data))
            given, is_vector = batch[0], batch[0].ndim == 2
            inputs = batch[: len(stage.design.inputs)]
            plain = None if model is stage.model else results.predictions(stage.model, inputs)
            shown = [
                _input(data, given, label),
                *_answer(data, results.predictions(model, inputs), plain),
            ]
            for title, explain in (("Saliency", inside.saliency), ("Grad-CAM", inside.grad_cam)):
                with contextlib.suppress(CellcraftError):  # Not every network has them.
                    picture = explain(model, given[0])
                    shown.append(_influence(data, picture) if is_vector else figure(title, picture))
            return {"figures": shown, "count": len(data), "takesPictures": given.ndim == 4}

        return self._looking(("sample", sample), work)

    @action
    def look_at(self, node: str, sample: Index | None) -> list[Figure] | None:
        info = self._design.node(node)

        def work(stage: Stage, model: Model) -> list[Figure]:
            seen = self._pass(stage, model, sample)
            inner = {each.address for each in (info.reuses or info).walk()[1:]}
            within = [each for each in seen if each.address.partition("#")[0] in inner]
            values = seen.nodes.get(info.address) or next(reversed(within), None)
            if values is None:
                raise InvalidValueError(f"{info} computes nothing of its own here.")
            prefix = f"{values.address}."
            shown = [
                figure(
                    "Feature maps" if values.output.ndim > 3 else "Output",
                    Picture(values.output, values.feature_maps().pixels),
                )
            ]
            for method in (values.filters, values.attention):
                with contextlib.suppress(CellcraftError):
                    picture = method()
                    shown.append(figure(picture.caption, picture))
            histograms = values.histograms().items()
            return shown + [figure(name.removeprefix(prefix), each) for name, each in histograms]

        return self._looking(("node", node, sample), work)

    @action
    def pass_step(self, position: Index, sample: Index | None) -> PassStep | None:
        moments = self._looking(("pass", sample), lambda *both: self._pass(*both, sample).steps())
        if moments is None:
            return None
        if not moments:
            raise InvalidValueError("This network computes nothing.")
        node, backward, taken, given = moments[min(position, len(moments) - 1)]
        weights = node.weight_gradients if backward else node.weights
        names = ("Gradient from above", "Gradient passed down") if backward else ("In", "Out")
        parts = [
            (names[0], taken),
            *((f"{n} gradient" if backward else n, w[None]) for n, w in weights.items()),
            (names[1], given),
        ]
        ids = {info.address: info.id for info in self._design.nodes}
        return {
            "node": ids.get(node.address),
            "title": f"{'Backward' if backward else 'Forward'}: {node}",
            "count": len(moments),
            "figures": [numbers(title, array) for title, array in parts if array is not None],
        }


def _input(data: Dataset, batch: Array, label: str) -> Figure:
    if batch.ndim != 2:
        return figure("Input", Picture(batch, results.sample_pixels(data, batch[0]), label))
    table = results.rows_table(data, batch, results.label_name(data), [label])
    return figure("Input", Table(("", ""), list(zip(table.columns, table.rows[0], strict=True))))


def _influence(data: Dataset, saliency: Picture) -> Figure:
    """The features that the score depends on most, by name."""
    sizes, names = np.nan_to_num(saliency.array), results.feature_names(data)
    return bars(
        "Saliency",
        [
            (names[i], float(sizes[i]) / largest(sizes), decimal(sizes[i], 2))
            for i in np.argsort(-sizes)[:MOST_BARS]
        ],
    )


def _answer(data: Dataset, output: Array, plain: Array | None) -> list[Figure]:
    """`plain` is the output without the what-if that is in force."""
    if plain is None:
        return [_output(data, output)]
    now, before = _output(data, output), _output(data, plain)
    now["when"], before["title"] = "with the what-if", f"{before['title']} as drawn"
    return [now, before]


def _output(data: Dataset, output: Array) -> Figure:
    if output.ndim > 2:
        return figure("Output", Picture(output, results.sample_pixels(data, output[0])))
    if output.shape[1:] != (len(data.classes),):
        return numbers("Output", data.encoding.answers(output))
    chances = results.probabilities(output.astype(np.float64))[0]
    best = np.argsort(-chances)[:MOST_BARS]
    return bars(
        "Prediction", [(data.classes[i], float(chances[i]), f"{chances[i]:.0%}") for i in best]
    )

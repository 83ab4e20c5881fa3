"""The network's results and its inside, worked out as often as training can afford."""

import contextlib
from collections.abc import Callable, Hashable

from cellcraft import inside
from cellcraft.api.design import Design
from cellcraft.data import Dataset
from cellcraft.inside import results
from cellcraft.inside.modalities import modality_of
from cellcraft.inside.passes import Pass, run_pass
from cellcraft.inside.pictures import Picture
from cellcraft.model import Model
from cellcraft.training.basis import Basis
from cellcraft.training.stage import Stage
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.graph import Array
from cellcraft_widgets.protocol import Index, Outcome, action
from cellcraft_widgets.protocol.data import FormEntry
from cellcraft_widgets.protocol.figures import Figure
from cellcraft_widgets.protocol.training import Colours, Measure, PassStep, TriedSample
from cellcraft_widgets.training import colouring, task_figures, trying
from cellcraft_widgets.training.controls import Controls
from cellcraft_widgets.training.figures import figure, numbers
from cellcraft_widgets.training.pacing import LIVE_SHARE, Answer, Pacer
from cellcraft_widgets.training.what_if import WhatIf

SAMPLING_SHARE = 0.03


class Insight:
    def __init__(self, design: Design, controls: Controls, what_if: WhatIf) -> None:
        self._design, self._controls, self._what_if = design, controls, what_if
        self._pacer = Pacer()
        self._sampled: tuple[object, list[Figure] | None] = None, None
        self._new = trying.NewSample()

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
        """A generator's samples. Edits must not wait for them, so they follow only training."""
        trainer = self._controls.data.trainer
        if self._controls.is_running:
            return self._dated(task_figures.samples_of, SAMPLING_SHARE)
        if trainer.is_out_of_date:
            return []
        if self._sampled[0] != (basis := (trainer, Basis.of(self._design))):
            self._sampled = basis, self._dated(task_figures.samples_of, SAMPLING_SHARE)
        return self._sampled[1]

    @action
    def colours(self, measure: Measure) -> Colours | None:
        if measure in ("memory", "parameters"):
            return colouring.of_structure(self._design, measure)
        return self._paced(measure, lambda stage: colouring.of_stage(stage, measure))

    def _give(self, given: list[str] | list[bytes]) -> Outcome:
        self._new.give(self._controls.data.trainer.current_stage(), given)
        self._what_if.forget_answers()
        return Outcome()

    @action
    def upload_picture(self, buffers: list[bytes]) -> Outcome:
        return self._give([b"".join(buffers)])

    @action
    def type_sample(self, texts: list[str]) -> Outcome:
        return self._give(texts)

    @action
    def sample_form(self, sample: Index | None) -> list[FormEntry]:
        return self._new.form(self._controls.data.trainer.current_stage(), sample)

    def _pass(self, stage: Stage, model: Model, sample: int | None) -> Pass:
        batch, has_label = self._new.batch(stage, sample)
        return run_pass(model, batch, False, has_label)

    @action
    def try_sample(self, sample: Index | None) -> TriedSample | None:
        self._controls.require_fitting_data()

        def work(stage: Stage, model: Model) -> TriedSample:
            data = stage.test or stage.train
            batch, _ = self._new.batch(stage, sample)
            label = "" if sample is None else results.label_text(data, sample % len(data))
            given, modality = batch[0], modality_of(data)
            inputs = batch[: len(stage.design.inputs)]
            plain = None if model is stage.model else results.predictions(stage.model, inputs)
            shown = [
                trying.input_figure(data, given, label),
                *_answer(data, given, results.predictions(model, inputs), plain),
            ]
            for title, explain in (("Saliency", inside.saliency), ("Grad-CAM", inside.grad_cam)):
                with contextlib.suppress(CellcraftError):  # Not every network has them.
                    picture = explain(model, given[0])
                    shown.append(trying.saliency_figure(data, title, picture))
            return {
                "figures": shown,
                "count": len(data),
                "noun": modality.noun,
                "takesPictures": modality.has_pictures,
            }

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
        moments = self._looking(
            ("pass", sample), lambda stage, model: self._pass(stage, model, sample).steps()
        )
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


def _answer(data: Dataset, given: Array, output: Array, plain: Array | None) -> list[Figure]:
    """`plain` is the output without the what-if that is in force."""
    now = trying.output_figure(data, given, output)
    if plain is None:
        return [now]
    before = trying.output_figure(data, given, plain)
    now["when"], before["title"] = "with the what-if", f"{before['title']} as drawn"
    return [now, before]

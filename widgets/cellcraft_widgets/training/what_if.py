"""The network that the Inside tab looks at: the design, with any parts muted for the moment."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

from cellcraft import inside
from cellcraft.api.design import Design
from cellcraft.inside.parts import part_of
from cellcraft.model import Model
from cellcraft.training.basis import Basis
from cellcraft.training.stage import Stage
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_widgets.protocol import Index, SharedState, action
from cellcraft_widgets.protocol.inside import Alteration, AlteredPart, WhatIfOffer, WhatIfScore
from cellcraft_widgets.training.controls import Controls
from cellcraft_widgets.training.pacing import LIVE_SHARE, Answer, Pacer
from cellcraft_widgets.watching import Watch

MOST_SCORED, FEWEST_SCORED, SCORED_MULTIPLY_ADDS = 2000, 8, 10**10
WORDS: dict[Alteration, str] = {
    "mute": "{node} is muted",
    "bypass": "{node} is bypassed",
    "head": "head {number} of {node} is muted",
    "channel": "channel {number} of {node} is muted",
}


class Change(NamedTuple):
    node: str
    """Its address."""
    kind: Alteration
    number: int

    def made_to(self, model: Model) -> Model:
        if self.kind == "bypass":
            return inside.bypass(model, self.node)
        head, channel = (self.number if self.kind == each else None for each in ("head", "channel"))
        return inside.mute(model, self.node, head, channel)


def _with_changes(model: Model, changes: tuple[Change, ...]) -> Model:
    for change in changes:
        model = change.made_to(model)
    return model


class WhatIf:
    """The parts that are muted, until that is ended or the network edited. Training ignores it."""

    def __init__(self, design: Design, state: SharedState, controls: Controls) -> None:
        self._design, self._state, self._controls = design, state, controls
        self.changes: tuple[Change, ...] = ()
        self._structure: object = None
        """The structure of the network in which the changes were made."""
        self._altered = lru_cache(maxsize=2)(_with_changes)
        self._own: tuple[object, Model] | None = None
        self._pacer, self._watch, self._tick = Pacer(), Watch(design, self._publish), 0
        self._publish()

    def altered(self, model: Model) -> Model:
        return self._altered(model, self.changes)

    def plain_model(self) -> Model:
        """The design as a Model. It needs no data, and knows no encoding but the design's."""
        if self._own is None or self._own[0] is not self._design.cell:
            self._own = self._design.cell, Model(self._design)
        return self._own[1]

    def about_stage(self, key: Hashable, work: Callable[[Stage, str], Answer]) -> Answer | None:
        """An answer that needs the data. `work` also gets the words that date it, if any do."""
        stage = self._controls.data.trainer.current_stage()
        if not self._controls.is_running:
            return self._at_rest(lambda: work(stage, ""))

        def dated(stage: Stage) -> Answer:
            return work(stage, f"at epoch {self._controls.epochs_done:.2f}")

        return self._pacer.latest((key, self.changes), stage, dated, LIVE_SHARE)

    def about_model(self, key: Hashable, work: Callable[[Model, str], Answer]) -> Answer | None:
        """An answer about the model, for which a design that has been trained needs no data."""
        if self._controls.is_running or not any(self._design.encoding):
            return self.about_stage(key, lambda stage, when: work(stage.model, when))
        return self._at_rest(lambda: work(self.plain_model(), ""))

    def _at_rest(self, work: Callable[[], Answer]) -> Answer:
        self._pacer.forget()
        self._watch.start(Basis.of(self._design))
        return work()

    def forget_answers(self) -> None:
        """Have the views ask again."""
        self._pacer.forget()
        self._publish()

    def review(self) -> None:
        """End the changes if the network was edited, since their nodes may be others now."""
        if self.changes and Basis.of(self._design).structure != self._structure:
            self.end_what_if(None)

    def close(self) -> None:
        self._watch.end()

    def _publish(self) -> None:
        self._tick += 1
        with self._design.lock:
            altered = list(map(self._describe, self.changes))
        self._state.update(inside={"altered": altered, "tick": self._tick})

    def _describe(self, change: Change) -> AlteredPart:
        info = self._design.derived.by_address.get(change.node)
        nodes = [each.id for each in info.lineage()] if info else []
        label = WORDS[change.kind].format(**change._asdict())
        return {"nodes": nodes, "kind": change.kind, "number": change.number, "label": label}

    @action
    def what_if_offer(self, node: str) -> WhatIfOffer:
        model = self.plain_model()
        graph = model.session.network.record(list(self._design.inputs.values()), False)
        part = part_of(model, graph, node)
        return {"address": part.name, "heads": len(part.heads), "channels": part.channels}

    @action
    def what_if(self, node: str, kind: Alteration, number: Index) -> None:
        """Make a change, or end it if it is in force."""
        change = Change(self._design.node(node).address, kind, number)
        if change in self.changes:
            self.end_what_if(self.changes.index(change))
            return
        self._altered(self.plain_model(), (*self.changes, change))  # It refuses what cannot be.
        self.changes, self._structure = (*self.changes, change), Basis.of(self._design).structure
        self._publish()

    @action
    def end_what_if(self, index: Index | None) -> None:
        self.changes = tuple(c for at, c in enumerate(self.changes) if index not in (None, at))
        self._publish()

    @action
    def what_if_score(self) -> WhatIfScore | None:
        def work(stage: Stage, when: str) -> WhatIfScore:
            data = stage.test or stage.train
            affordable = SCORED_MULTIPLY_ADDS // (stage.design.root.multiply_adds + 1)
            some = data[: min(max(affordable, FEWEST_SCORED), MOST_SCORED)]
            plain, altered = (
                inside.scores(model, some) for model in (stage.model, self.altered(stage.model))
            )
            if not plain:
                raise InvalidValueError("The network's outputs are not finite.")
            before = next(iter(plain.values()))
            after = altered.get(before.name)
            count = f"the first {len(some):,}" if len(some) < len(data) else f"all {len(some):,}"
            basis = f"on {count} {'test' if stage.test else 'training'} samples {when}"
            return {
                "name": before.name,
                "before": before.as_text(before.value),
                "after": before.as_text(after.value if after else None),
                "basis": basis.strip(),
            }

        self._controls.require_fitting_data()
        return self.about_stage("score", work)

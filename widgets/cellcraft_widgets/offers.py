"""Versions of a design that were set aside when its designer opened, and that a banner offers."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import NamedTuple

from cellcraft.api.design import Design
from cellcraft.design.document import json_format
from cellcraft.design.document.structure import Document
from cellcraft.design.storage import DesignFile
from cellcraft.training.runs import RunRecord, Runs, folder_for
from cellcraft_widgets import settings
from cellcraft_widgets.protocol import Outcome
from cellcraft_widgets.protocol.panels import Resolution


class Banner(NamedTuple):
    notice: str
    remedies: dict[Resolution, str]


class Offer(NamedTuple):
    design: Design
    notice: str
    accept: str
    decline: str
    is_source: bool = False

    @classmethod
    def of_source(cls, source: Design, notice: str) -> "Offer":
        return cls(copy(source), notice, "Go back to the source", "Dismiss", is_source=True)

    @classmethod
    def of_unsaved(cls, former: Design) -> "Offer":
        notice = "The designer that this cell showed before has changes that were never saved."
        return cls(former, notice, "Bring them back", "Discard them")


class Offers:
    """The banner shows the first offer, for as long as that has something the design lacks."""

    def __init__(self, design: Design, end_run: Callable[[], None]) -> None:
        self._design, self._end_run = design, end_run
        self.pending: list[Offer] = []
        self._is_asking = False

    def extend(self, offers: Iterable[Offer]) -> None:
        """A newer source takes the place of an older one."""
        for offer in offers:
            kept = [old for old in self.pending if not (old.is_source and offer.is_source)]
            self.pending, self._is_asking = [offer, *kept], False
        self.drop_needless()

    def drop_needless(self) -> None:
        while self.pending and not _adds_to(self.pending[0].design, self._design):
            self.decline()

    @property
    def banner(self) -> Banner | None:
        if not self.pending:
            return None
        offer = self.pending[0]
        if self._is_asking:
            question = "This replaces the network and its weights, which will be kept under Runs."
            return Banner(question, {"confirm": "Replace them", "cancel": "Cancel"})
        return Banner(offer.notice, {"source": offer.accept, "dismiss": offer.decline})

    def accept(self, file: DesignFile | None) -> Outcome | None:
        """Take the offer, or ask first if that would replace what is in a file."""
        if file is None:
            return self._replace("It is back. Undo returns to the network that it replaced.")
        self._is_asking = True
        return None

    def confirm(self) -> Outcome | None:
        if not (self.pending and self._is_asking):
            return None
        self._end_run()
        design = self._design
        record = RunRecord(
            name=f"{design.name}, before going back",
            state="stopped",
            message="This is no training run. It keeps a network that was replaced.",
            parameters=design.summary().parameters,
        )
        run = Runs(folder_for(design)).add(design, record)
        return self._replace(f"The former network is kept as run {run.id}.")

    def cancel(self) -> None:
        self._is_asking = False

    def decline(self) -> None:
        self.pending, self._is_asking = self.pending[1:], False

    def _replace(self, message: str) -> Outcome | None:
        if not self.pending:
            return None
        self._end_run()
        offer = self.pending[0]
        self.decline()
        if offer.is_source:
            settings.replace_network(self._design, offer.design)
        else:
            self._design.replace(offer.design)
        return Outcome([], message)


def _adds_to(other: Design, design: Design) -> bool:
    """Whether `other` is another network, or has weights, notes or settings that `design` lacks.

    Weights that were only drawn at random are as good as any.
    """

    def network(document: Document) -> str:
        return json_format.to_text(Document(document.blocks, document.frozen, document.ties))

    if (
        network(other.document) != network(design.document)
        or not other.settings.items() <= design.settings.items()
        or not other.notes.items() <= design.notes.items()
    ):
        return True
    own = design.parameters
    return any(
        name not in own or theirs.value.peek().tobytes() != own[name].value.peek().tobytes()
        for name, theirs in other.parameters.items()
        if theirs.value.version or not theirs.value.is_drawn
    )

"""The Data tab, and the Trainer for the data that it has chosen."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cellcraft.api.design import Design
from cellcraft.data.records import column_names, is_frame
from cellcraft.data.table_files import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from cellcraft.inside import samples
from cellcraft.inside.results import is_planar
from cellcraft.training.suitable_template import TemplateFix
from cellcraft.training.trainer import Trainer
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.graph import format_shape
from cellcraft_widgets import settings
from cellcraft_widgets.protocol import Outcome, action, describe_problem
from cellcraft_widgets.protocol.panels import Field
from cellcraft_widgets.protocol.training import DataSheet
from cellcraft_widgets.training import figures
from cellcraft_widgets.training.sources import (
    Parts,
    are_same,
    as_parts,
    is_near,
    normalizes_by_default,
    notebook_variables,
    open_parts,
    published_steps,
)

MOST_CLASSES_SHOWN, MOST_SUGGESTIONS = 30, 200
KEPT = (
    "The network gets this data in the scale and order that it was trained with. "
    "Reset weights starts afresh, with the data's own."
)
WAITING = "The cell has since given other data, for the next run."


class DataTab:
    """The choice of data. Nothing is read until a tab or the Train button needs it."""

    def __init__(
        self,
        design: Design,
        given: Any,
        make_trainer: Callable[[Parts], Trainer],
        on_reading: Callable[[], None],
    ) -> None:
        self._design, self._given, self._make_trainer = design, as_parts(given), make_trainer
        self._on_reading = on_reading
        self._waiting: list[Parts | None] = []
        """What the cell gave when it ran again, until the next run takes it."""
        self._opened_for: object = None
        self._opened: tuple[Parts, Trainer] | CellcraftError | None = None
        self._allowed: set[str] = set()

    def give(self, given: Any) -> None:
        """Take the `data` of a cell that ran again. A run that has begun keeps what it has."""
        parts = as_parts(given)
        self._waiting = [] if are_same(parts, self._given) else [parts]

    def take_up_given(self) -> None:
        """Turn to the data that the cell has given since, unless a run is open on the former."""
        record = self._opened[1].record if isinstance(self._opened, tuple) else None
        if self._waiting and not (record and record.state in ("running", "paused")):
            if self._chosen()["data"] == "given":
                self._opened = None
            self._given = self._waiting.pop()
            self._on_reading()

    def _chosen(self) -> dict[str, Any]:
        saved = self._design.settings
        chosen = {name: settings.read(self._design, name) for name in settings.DATA}
        if self._given and "data" not in saved:
            chosen["data"] = "given"
        if "normalize" not in saved:
            chosen["normalize"] = normalizes_by_default(chosen)
        return chosen | {"steps": published_steps(self._design)}

    def _open(self) -> tuple[Parts, Trainer]:
        chosen = self._chosen()
        if self._opened is None or chosen != self._opened_for:
            path = chosen["data_path"]
            try:
                # A design may come from anyone, so its word alone opens no file elsewhere.
                if (
                    chosen["data"] == "file"
                    and path not in self._allowed
                    and not is_near(self._design, path)
                ):
                    raise InvalidValueError(
                        f"{path} is outside this folder. Press Read again to use it."
                    )
                parts = open_parts(chosen, self._given, self._design)
                self._opened = parts, self._make_trainer(parts)
            except CellcraftError as error:
                self._opened = error
            self._opened_for = chosen
        if isinstance(self._opened, CellcraftError):
            raise self._opened.with_traceback(None)
        return self._opened

    @property
    def trainer(self) -> Trainer:
        return self._open()[1]

    def is_chosen(self, trainer: Trainer) -> bool:
        """Whether its data is still what the settings name. This reads nothing."""
        is_open = isinstance(self._opened, tuple) and self._opened[1] is trainer
        try:
            return is_open and self._chosen() == self._opened_for
        except CellcraftError:
            return False

    @property
    def code(self) -> str:
        return self._open()[0].code

    def _fields(self, chosen: dict[str, Any]) -> list[Field]:
        source, path = chosen["data"], chosen["data_path"]
        names, suggestions = ["data"], {}
        is_folder = source == "file" and os.path.isdir(path)  # noqa: PTH112  (never raises)
        if source == "file":
            names += ["data_path", *(["picture_size"] if is_folder else ["label"])]
            suggestions["data_path"] = _files_here()
            if isinstance(self._opened, tuple):
                suggestions["label"] = self._opened[0].train.read_with.get("columns", [])
        elif source == "notebook":
            variables = notebook_variables()
            value = variables.get(chosen["variable"])
            names += ["variable", "label"]
            suggestions["variable"] = list(variables)
            suggestions["label"] = column_names(value) if is_frame(value) else list(variables)
        if source != "given":
            names += ["test_share", "split_seed"] * (source != "fashion_mnist") + ["normalize"]
            has_pictures = (
                isinstance(self._opened, tuple) and self._opened[0].train.columns[0].ndim == 4
            )
            has_scale = chosen["mean"] is not None or chosen["deviation"] is not None
            names += ["mean", "deviation"] * ((has_pictures and chosen["normalize"]) or has_scale)
            names += ["flip", "crop"] * (has_pictures or bool(chosen["flip"] or chosen["crop"]))
        if source in ("file", "notebook") and not is_folder:
            has_sheets = chosen["sheet"] or path.lower().endswith(WORKBOOK_SUFFIXES)
            names += [name for name in settings.TABLE_OPTIONS if name != "sheet" or has_sheets]
        described = settings.describe(self._design, {name: chosen[name] for name in names})
        for field in described:
            field["options"] = (
                suggestions.get(field["name"], [])[:MOST_SUGGESTIONS] or field["options"]
            )
        if not self._given:
            described[0]["options"].remove("given")
        return described

    @action
    def data(self) -> DataSheet:
        answer = DataSheet(fields=[], summary="", fault="", notice="", problems=[], figures=[])
        try:
            trainer = self.trainer
        except CellcraftError as error:
            return answer | {"fields": self._fields(self._chosen()), "fault": str(error)}
        train, test = trainer.train_data, trainer.test_data
        answer["figures"].append(figures.figure("Samples", samples(train)))
        if counts := dict(itertools.islice(train.class_counts().items(), MOST_CLASSES_SHOWN)):
            most = max(counts.values()) or 1
            items = [(name, count / most, f"{count:,}") for name, count in counts.items()]
            answer["figures"].append(figures.bars("Class balance", items, is_planar(train)))
        shape, chosen = train.columns[0].shape[1:], self._chosen()
        is_half_given = (chosen["mean"] is None) != (chosen["deviation"] is None)
        labels = "no labels" if train.labels is None else "numbers to predict"
        answer["summary"] = " ".join(
            [
                f"{len(train):,} training and {len(test or ()):,} test samples of",
                f"{shape[0]:,} feature{'s' * (shape[0] > 1)},"
                if len(shape) == 1
                else f"{format_shape(shape)},",
                f"in {len(train.classes):,} classes." if train.classes else f"with {labels}.",
                *["It is streamed from disk."] * train.is_streamed,
                *train.notes,
                *["Mean and Deviation count only once both are given."] * is_half_given,
                *[WAITING] * bool(self._waiting and self._chosen()["data"] == "given"),
            ]
        )
        for problem in trainer.problems[:1]:
            answer["problems"] = [describe_problem(problem, with_fixes=False)]
            if offers := [fix for fix in problem.fixes if isinstance(fix, TemplateFix)]:
                answer["template"] = offers[0].title
        answer["notice"] = notice(trainer)
        return answer | {"fields": self._fields(self._chosen())}

    @action
    def reload_data(self) -> None:
        self._allowed.add(self._chosen()["data_path"])
        self._opened = None
        self.take_up_given()
        self._on_reading()

    @action
    def fit_network(self) -> Outcome:
        self._require_fixes()
        self.trainer.fit_network()
        return Outcome(message="The network's input and output now fit the data.")

    @action
    def use_template(self) -> Outcome:
        self._require_fixes()
        self.trainer.use_template()
        return Outcome([], "This template fits the data. Undo brings the former network back.")

    def _require_fixes(self) -> None:
        if not settings.offers_fixes(self._design):
            raise InvalidValueError("Fixes are turned off for this design.")


def notice(trainer: Trainer) -> str:
    """What becomes of data that is not as the network's training data was."""
    met = trainer.meeting()[0]
    if met.misfit:
        remedy = "Fit it to the data, and train" if trainer.problems else "Train"
        return f"{met.misfit} {remedy} it again."
    return KEPT if met.is_converted else ""


def _files_here() -> list[str]:
    suffixes = (*TABLE_SUFFIXES, ".npz", ".npy", ".gz")
    entries = itertools.islice(Path.cwd().glob("[!._]*"), 10 * MOST_SUGGESTIONS)
    return sorted(
        entry.name
        for entry in entries
        if entry.suffix.lower() in suffixes or (entry.is_dir() and entry.suffix != ".runs")
    )

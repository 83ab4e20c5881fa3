"""The Data tab, and the Trainer for the data that it has chosen."""

import contextlib
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cellcraft.api.design import Design
from cellcraft.data import Dataset
from cellcraft.data.files import TEXT_SUFFIXES
from cellcraft.data.masks import masks_folder
from cellcraft.data.records import column_names, is_frame
from cellcraft.data.table_files import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from cellcraft.inside import modalities, samples
from cellcraft.inside.results import is_planar
from cellcraft.training.obstacles import size_advice
from cellcraft.training.suitable_template import TemplateFix
from cellcraft.training.trainer import Trainer
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets import settings
from cellcraft_widgets.protocol import Outcome, action, describe_problem
from cellcraft_widgets.protocol.data import TablePreview
from cellcraft_widgets.protocol.panels import Field
from cellcraft_widgets.protocol.training import DataSheet
from cellcraft_widgets.training import figures, roles
from cellcraft_widgets.training.sources import (
    Parts,
    are_same,
    as_parts,
    is_near,
    normalizes_by_default,
    notebook_variables,
    open_parts,
    published_steps,
    source_of,
)

MOST_CLASSES_SHOWN, MOST_SUGGESTIONS = 30, 200
KEPT = (
    "The network gets this data in the scale and order that it was trained with. "
    "Reset weights starts afresh, with the data's own."
)
_LABELS = {"": "no labels", "next_token": "the next to predict", "forecast": "values to forecast"}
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
        self._first_rows: tuple[object, list[tuple[str, list[str]]]] = None, []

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

    def _require_allowed(self, chosen: dict[str, Any]) -> None:
        """A design may come from anyone, so its word alone opens no file elsewhere."""
        path, label = chosen["data_path"], chosen["label"]
        if chosen["data"] != "file":
            return
        paths = {path: path}
        if label and os.path.isdir(path):  # noqa: PTH112  (never raises)
            paths[label] = os.fspath(masks_folder(Path(path), label))
        for name, place in paths.items():
            if name not in self._allowed and not is_near(self._design, place):
                raise InvalidValueError(
                    f"{name} is outside this folder. Press Read again to use it."
                )

    def _open(self) -> tuple[Parts, Trainer]:
        chosen = self._chosen()
        if self._opened is None or chosen != self._opened_for:
            try:
                self._require_allowed(chosen)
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

    @property
    def _samples(self) -> Dataset | None:
        """The training part, if it has been read."""
        return self._opened[0].train if isinstance(self._opened, tuple) else None

    def _field_names(self, chosen: dict[str, Any]) -> list[str]:
        """Those that concern this source, and any that are set, since they may be at fault."""
        source, path, data = chosen["data"], chosen["data_path"], self._samples
        if source == "given":
            return ["data"]
        named = modalities.READ_AS.get(chosen["read_as"])
        modality = modalities.modality_of(data) if data else named
        is_own, has_text = source in ("file", "notebook"), isinstance(modality, modalities.Texts)
        is_folder = source == "file" and os.path.isdir(path)  # noqa: PTH112  (never raises)
        is_running, is_series = modality is modalities.RUNNING_TEXT, modality is modalities.SERIES
        is_table = is_own and not is_folder and not is_running
        has_pictures = bool(modality and modality.has_pictures)
        is_concerned = {
            "data": True,
            "data_path": source == "file",
            "variable": source == "notebook",
            "read_as": is_own and not has_pictures,
            "label": is_own and not (has_text and not is_table),
            **dict.fromkeys(("window", "horizon"), is_series),
            **dict.fromkeys(settings.TOKEN_OPTIONS, has_text),
            "picture_size": is_folder and not has_text,
            "void": modality is modalities.MASK,
            "test_share": source != "fashion_mnist",
            "split_seed": source != "fashion_mnist" and not (is_running or is_series),
            "normalize": not has_text,
            **dict.fromkeys(("mean", "deviation"), has_pictures and chosen["normalize"]),
            **dict.fromkeys(("flip", "crop"), has_pictures),
            "time": is_series,
            **dict.fromkeys(settings.TABLE_OPTIONS, is_table),
            **dict.fromkeys(("task", "text"), is_table and not is_series),
            "sheet": is_table and path.lower().endswith(WORKBOOK_SUFFIXES),
            "encoding": is_own and not has_pictures,
        }
        left = ("mean", "deviation", "flip", "crop", *(settings.OF_ONE_SOURCE if is_own else ()))
        return [
            name
            for name, is_shown in is_concerned.items()
            if is_shown or (name in left and chosen[name] != settings.DATA[name].default)
        ]

    def _fields(self, chosen: dict[str, Any]) -> list[Field]:
        source, path = chosen["data"], chosen["data_path"]
        names, suggestions = self._field_names(chosen), {}
        label = "Target" if chosen["read_as"] == "series" else "Label"
        if source == "file":
            suggestions["data_path"] = _files_here()
            if os.path.isdir(path):  # noqa: PTH112  (never raises)
                label = "Masks"
            elif self._samples:
                suggestions["label"] = self._samples.read_with.get("columns", [])
        elif source == "notebook":
            variables = notebook_variables()
            value = variables.get(chosen["variable"])
            suggestions["variable"] = list(variables)
            suggestions["label"] = column_names(value) if is_frame(value) else list(variables)
        described = settings.describe(self._design, {name: chosen[name] for name in names})
        for field in described:
            field["label"] = label if field["name"] == "label" else field["label"]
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
        modality, shown = modalities.modality_of(train), figures.figure("Samples", samples(train))
        if shown["kind"] == "gallery" and modality is modalities.MASK:
            shown["large"] = True
        answer["figures"].append(shown)
        if counts := dict(itertools.islice(train.class_counts().items(), MOST_CLASSES_SHOWN)):
            most = max(counts.values()) or 1
            title = "Pixels by class" if (has_masks := train.task == "segment") else "Class balance"
            items = [(name, count / most, f"{count:,}") for name, count in counts.items()]
            answer["figures"].append(figures.bars(title, items, is_planar(train) or has_masks))
        chosen = self._chosen()
        is_half_given = (chosen["mean"] is None) != (chosen["deviation"] is None)
        labels, count = _LABELS.get(train.task, "numbers to predict"), len(train.classes)
        answer["summary"] = " ".join(
            [
                f"{len(train):,} training and {len(test or ()):,} test samples of",
                f"{modality.describe(train)},",
                f"in {count:,} class{'es' * (count > 1)}." if count else f"with {labels}.",
                *["It is streamed from disk."] * train.is_streamed,
                *train.notes,
                *["Mean and Deviation count only once both are given."] * is_half_given,
                *[WAITING] * bool(self._waiting and self._chosen()["data"] == "given"),
            ]
        )
        for problem in trainer.problems[:1]:
            answer["problems"] = [describe_problem(problem, with_fixes=False)]
            fixes = (fix for each in trainer.problems for fix in each.fixes)
            answer["canFit"] = any(not isinstance(fix, TemplateFix) for fix in fixes)
            if not answer["canFit"]:
                answer["problems"][0]["message"] += size_advice(self._design, train)
            if offers := [fix for fix in problem.fixes if isinstance(fix, TemplateFix)]:
                answer["template"] = offers[0].title
        answer["notice"] = notice(trainer)
        return answer | {"fields": self._fields(self._chosen())}

    @action
    def table_preview(self) -> TablePreview:
        """It needs no Dataset, since a table that cannot be read yet needs it most."""
        chosen, columns = self._chosen(), []
        with contextlib.suppress(CellcraftError):
            self._open()
        is_running = chosen["read_as"] == "running text"
        if chosen["data"] in ("file", "notebook") and not is_running:
            with contextlib.suppress(CellcraftError):  # `data` reports it.
                self._require_allowed(chosen)
                names = ("data", "data_path", "variable", "encoding", "header", "sheet")
                if self._first_rows[0] != (key := [chosen[name] for name in names]):
                    self._first_rows = key, roles.first_rows(source_of(chosen), chosen)
                columns = roles.described(self._first_rows[1], chosen, self._samples)
        return {"columns": columns, "roles": list(roles.roles_for(chosen))}

    @action
    def choose_role(self, column: str, role: str) -> Outcome:
        self._design.configure(**roles.changes(self._chosen(), column, role))
        return Outcome()

    @action
    def reload_data(self) -> None:
        self._allowed |= {self._chosen()[name] for name in ("data_path", "label")}
        self._opened, self._first_rows = None, (None, [])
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
    suffixes = (*TABLE_SUFFIXES, *TEXT_SUFFIXES[:2], ".npz", ".npy", ".gz")
    entries = itertools.islice(Path.cwd().glob("[!._]*"), 10 * MOST_SUGGESTIONS)
    return sorted(
        entry.name
        for entry in entries
        if entry.suffix.lower() in suffixes or (entry.is_dir() and entry.suffix != ".runs")
    )

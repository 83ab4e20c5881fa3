"""A folder of runs: `0001/run.json`, with the run's design and weights beside it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cellcraft.api.design import Design
from cellcraft.design.editor import DesignEditor
from cellcraft.design.storage import DesignFile
from cellcraft.inside.tables import Table
from cellcraft.training.runs.overlay import Overlay
from cellcraft.training.runs.record import RunRecord, from_bytes, to_bytes
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.files import read_bytes, write_atomically

RECORD, DESIGN = "run.json", "network.design.json"


def folder_for(design: DesignEditor) -> Path:
    """`net.runs` beside `net.design.json`, or for an unsaved design, `cellcraft.runs` here."""
    if design.file is None:
        return Path.cwd() / "cellcraft.runs"
    return design.file.path.with_name(f"{design.file.path.stem.removesuffix('.design')}.runs")


@dataclass(frozen=True)
class Run:
    id: int
    folder: Path
    record: RunRecord

    @property
    def title(self) -> str:
        return f"{self.id} {self.record.name}".strip()

    def open(self) -> Design:
        """The network as the run left it, trained. Editing it leaves the run as it is."""
        design = Design.from_file(DesignFile(self.folder / DESIGN))
        design.file = None
        return design

    def restore(self, design: DesignEditor) -> None:
        """Give `design` the run's network, weights and settings, as one step of undo."""
        design.replace(self.open())

    def _repr_svg_(self) -> str:
        return self.record._repr_svg_()


class Runs:
    """The runs in a folder, oldest first, by their numbers. Several processes may add to it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self.unreadable: list[str] = []
        """Why the latest listing passed over some runs."""

    def _place(self, id: int) -> Path:
        if isinstance(id, bool) or not isinstance(id, int):
            raise InvalidValueError(f"A run is named by its number, not by {id!r:.60}.")
        return self.folder / f"{id:04}"

    def _numbers(self) -> list[int]:
        names = (path.name for path in self.folder.glob("*"))
        return sorted(int(name) for name in names if re.fullmatch("[0-9]{4}|[1-9][0-9]{4,9}", name))

    def add(self, design: DesignEditor, record: RunRecord) -> Run:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            id = max(self._numbers(), default=0) + 1
            while not _claim(self._place(id)):
                id += 1
        except OSError as error:
            raise FileError(f"Cannot keep runs in {self.folder}: {error.strerror}.") from error
        return self.update(id, record, design)

    def update(self, id: int, record: RunRecord, design: DesignEditor | None = None) -> Run:
        """The record is written last, so a run that is listed has its design."""
        place = self._place(id)
        if design is not None:
            DesignFile(place / DESIGN).save(design, overwrite=True)
        write_atomically(place / RECORD, to_bytes(record))
        return Run(id, place, record)

    def remove(self, id: int) -> None:
        try:
            shutil.rmtree(self[id].folder)
        except OSError as error:
            raise FileError(f"Cannot remove run {id}: {error.strerror}.") from error

    def __getitem__(self, id: int) -> Run:
        path = self._place(id) / RECORD
        if not path.is_file():
            raise InvalidValueError(f"There is no run {id} in {self.folder}.")
        return Run(id, path.parent, from_bytes(read_bytes(path), str(path)))

    def __iter__(self) -> Iterator[Run]:
        found, faults = [], []
        for id in self._numbers():
            try:
                found += [self[id]] if (self._place(id) / RECORD).is_file() else []
            except FileError as error:
                faults.append(str(error))
        self.unreadable = faults
        return iter(found)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _chosen(self, ids: Iterable[int] | None) -> list[Run]:
        return list(iter(self)) if ids is None else [self[id] for id in ids]

    def plot(self, ids: Iterable[int] | None = None) -> Overlay:
        """The runs' validation curves, overlaid. A run without one shows its training curve."""
        runs = self._chosen(ids)
        return Overlay({r.title: r.record.validation or r.record.training for r in runs})

    def compare(self, ids: Iterable[int] | None = None) -> Table:
        """The runs' results, and each setting and layer in which they differ."""
        runs = self._chosen(ids)
        results = [_results(run.record) for run in runs]
        traits = [_traits(run) for run in runs]
        rows = [(name, *(own[name] for own in results)) for name in _results(RunRecord())]
        alike: dict[tuple[str, ...], list[str]] = {}
        for name in dict.fromkeys(name for own in traits for name in own):
            if len(set(cells := [own.get(name, "–") for own in traits])) > 1:
                # What differs alike in each of a repeated block's instances takes one row.
                alike.setdefault((re.sub(r"\.\d+\b", ".*", name), *cells), []).append(name)
        for (pattern, *cells), names in alike.items():
            rows.append((f"{pattern}×{len(names)}" if names[1:] else names[0], *cells))
        return Table(("", *(run.title for run in runs)), rows)

    def _repr_html_(self) -> str:
        rows = [(run.title, run.record.data, *_results(run.record).values()) for run in self]
        return Table(("run", "data", *_results(RunRecord())), rows)._repr_html_()

    def __repr__(self) -> str:
        return f"<Runs: {len(self):,} in {self.folder}>"


def _claim(place: Path) -> bool:
    try:
        place.mkdir()
    except FileExistsError:
        return False
    return True


def _results(record: RunRecord) -> dict[str, str]:
    return {
        "state": record.state,
        "accuracy": "–" if record.accuracy is None else f"{record.accuracy:.1%}",
        "loss": "–" if record.loss is None else f"{record.loss:.4g}",
        "parameters": f"{record.parameters:,}",
        "seconds": f"{record.seconds:.1f}",
    }


def _traits(run: Run) -> dict[str, str]:
    structure = Design.from_json(read_bytes(run.folder / DESIGN).decode(errors="replace"))
    layers = {f"{info.address} ": f"{info.type} {info.caption}".strip() for info in structure.nodes}
    settings = {name: str(value) for name, value in run.record.settings.items()}
    return {"data": run.record.data, **settings, **layers}

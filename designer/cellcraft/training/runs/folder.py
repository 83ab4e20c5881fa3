"""A folder of runs: `0001/run.json`, with the run's design and weights beside it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import filelock
import safetensors.numpy

from cellcraft.api.design import Design
from cellcraft.design.editor import DesignEditor
from cellcraft.design.storage import DesignFile
from cellcraft.inside.tables import Table
from cellcraft.training.runs.overlay import Overlay
from cellcraft.training.runs.record import RunRecord, from_bytes, to_bytes
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.files import read_bytes, write_atomically
from cellcraft_kernel.graph import Array
from cellcraft_kernel.numerals import decimal, percent

RECORD, DESIGN, OPTIMIZER = "run.json", "network.design.json", "optimizer.safetensors"
LOCK = ".training.lock"
"""Held by the process that is training the run. The system frees it if that process is killed."""
LAST_NUMBER = ".last-number"
"""Remembers the numbers of runs that were deleted, so that none is given out again."""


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

    def optimizer_state(self) -> dict[str, Array]:
        """What a run that can go on keeps of its optimizer. Empty if that is missing or damaged."""
        try:
            return safetensors.numpy.load(read_bytes(self.folder / OPTIMIZER))
        except (FileError, safetensors.SafetensorError):
            return {}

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

    def _highest(self) -> int:
        """The greatest number that a run here has had."""
        remembered = 0
        with contextlib.suppress(OSError, ValueError):
            remembered = int((self.folder / LAST_NUMBER).read_bytes()[:9])
        return max([remembered, 0, *self._numbers()])

    def _remember(self) -> None:
        write_atomically(self.folder / LAST_NUMBER, b"%d\n" % self._highest())

    def reserve(self) -> int:
        """Make the folder of a new run, and return its number."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            id = self._highest() + 1
            while not _claim(self._place(id)):
                id += 1
        except OSError as error:
            raise FileError(f"Cannot keep runs in {self.folder}: {error.strerror}.") from error
        self._remember()
        return id

    def add(self, design: DesignEditor, record: RunRecord) -> Run:
        return self.update(self.reserve(), record, design)

    def update(self, id: int, record: RunRecord, design: DesignEditor | None = None) -> Run:
        """Write a run. The record comes last, so a run that is listed has its design."""
        place = self._place(id)
        if design is not None:
            DesignFile(place / DESIGN).save(design, overwrite=True)
        write_atomically(place / RECORD, to_bytes(record))
        return Run(id, place, record)

    def keep_optimizer(self, id: int, state: Mapping[str, Array] | None) -> None:
        """Write what a run needs to go on, or with None, delete that."""
        path = self._place(id) / OPTIMIZER
        if state is not None:
            write_atomically(path, safetensors.numpy.save(dict(state)))
        elif path.is_file():
            path.unlink()

    def lock(self, id: int) -> filelock.BaseFileLock:
        """The lock that marks a run as training. Any thread may release it."""
        return filelock.FileLock(self._place(id) / LOCK, mode=0o666, thread_local=False)

    def remove(self, id: int) -> None:
        if (run := self[id]).record.state == "running":
            raise InvalidValueError(f"Run {id} is still training. Stop it first.")
        self._remember()
        try:
            shutil.rmtree(run.folder)
        except OSError as error:
            raise FileError(f"Cannot remove run {id}: {error.strerror}.") from error

    def _read(self, id: int) -> RunRecord:
        path = self._place(id) / RECORD
        if not path.is_file():
            raise InvalidValueError(f"There is no run {id} in {self.folder}.")
        return from_bytes(read_bytes(path), str(path))

    def __getitem__(self, id: int) -> Run:
        record = self._read(id)
        if record.state == "running":
            try:
                with self.lock(id).acquire(blocking=False):
                    record = self._read(id)  # It may have ended just now.
            except filelock.Timeout:
                return Run(id, self._place(id), record)
            except OSError:
                pass  # A folder that cannot be written to is a copy, where nothing trains.
            record.state = "interrupted" if record.state == "running" else record.state
        return Run(id, self._place(id), record)

    def __iter__(self) -> Iterator[Run]:
        found, faults = [], []
        for id in self._numbers():
            try:
                found += [self[id]] if (self._place(id) / RECORD).is_file() else []
            except FileError as error:
                faults.append(str(error))
        self.unreadable = faults
        return iter(found)

    def latest(self) -> Run | None:
        """The run with the highest number, if that can be read."""
        with contextlib.suppress(FileError, InvalidValueError):
            return self[max(self._numbers(), default=0)]
        return None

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
        for name in dict.fromkeys(name for run in runs for name in run.record.scores):
            scores = [run.record.scores.get(name) for run in runs]
            if name not in _results(RunRecord()):
                rows.append((name, *(s.as_text(s.value) if s else "–" for s in scores)))
            rows.append(
                (f"baseline {name}", *(s.as_text(s.baseline) if s else "–" for s in scores))
            )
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
        "accuracy": "–" if record.accuracy is None else percent(record.accuracy),
        "loss": "–" if record.loss is None else decimal(record.loss, 4),
        "parameters": f"{record.parameters:,}",
        "seconds": f"{record.seconds:.1f}",
    }


def _traits(run: Run) -> dict[str, str]:
    structure = Design.from_json(read_bytes(run.folder / DESIGN).decode(errors="replace"))
    layers = {f"{info.address} ": f"{info.type} {info.caption}".strip() for info in structure.nodes}
    settings = {name: str(value) for name, value in run.record.settings.items()}
    return {"data": run.record.data, **settings, **layers}

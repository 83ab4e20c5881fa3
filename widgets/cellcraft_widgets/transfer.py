"""Exports, to the notebook's folder or to the browser, and files that the browser sends."""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cellcraft.api.design import Design
from cellcraft.codegen import generate
from cellcraft.design.storage import DesignFile, is_weights_file
from cellcraft.files import side_files
from cellcraft.files.writers import WRITERS
from cellcraft.training import shrinking
from cellcraft.training.shrinking import Precision
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import OPSET
from cellcraft_widgets import settings
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.chosen_files import open_chosen
from cellcraft_widgets.file_names import DESIGN_SUFFIX, listed, plain_name, with_suffix
from cellcraft_widgets.protocol import Download, Index, Outcome, action
from cellcraft_widgets.protocol.panels import CodeCell, ExportChoice, ExportComparison
from cellcraft_widgets.questions import CODE_TARGETS
from cellcraft_widgets.training.data_tab import DataTab

OPSETS = range(13, OPSET + 1)
"""The opsets that the dialog offers."""
PREPARED = "Prepared ONNX model"


class Export(NamedTuple):
    """Arguments for `Design.export`."""

    suffix: str
    target: str | None = None
    prepare: bool = False


EXPORTS: dict[str, Export] = {
    PREPARED: Export(".onnx", prepare=True),
    **{each.title: Export(each.suffix) for each in WRITERS if "prepare" in each.options},
    **{f"Python for {name}": Export(".py", target) for name, target in CODE_TARGETS.items()},
    **{each.title: Export(each.suffix) for each in WRITERS if "target" not in each.options},
    "Design with its weights": Export(DESIGN_SUFFIX),
}
"""The exports by their labels, in the order of the menu."""


def export_choices() -> list[ExportChoice]:
    return [
        {
            "label": label,
            "suffix": each.suffix,
            "detail": ".onnx: raw inputs in, answers out" * each.prepare,
            "opsets": list(OPSETS) if each.suffix == ".onnx" else [],
        }
        for label, each in EXPORTS.items()
    ]


class Transfer:
    def __init__(
        self, design: Design, scene: Scene, end_run: Callable[[], None], data: DataTab
    ) -> None:
        self._design, self._scene, self._end_run, self._data = design, scene, end_run, data

    @action
    def export_obstacles(self) -> dict[str, str]:
        """By label, why each export that would fail would."""
        problems = self._design.export_problems()
        found = {label: problems.get(how.target or how.suffix) for label, how in EXPORTS.items()}
        return {label: problem.message for label, problem in found.items() if problem}

    def _parts(self) -> tuple[Dataset | None, Dataset | None]:
        """The Data tab's training and test part, unless they do not suit the network."""
        with suppress(CellcraftError):
            trainer = self._data.trainer
            if not any(problem.severity == "error" for problem in trainer.problems):
                return shrinking.parts_of(trainer)
        return None, None

    def _samples(self, precision: Precision) -> Dataset | None:
        """What int8 is calibrated on."""
        samples = self._parts()[0] if precision == "int8" else None
        if precision == "int8" and samples is None:
            raise InvalidValueError(
                "int8 needs samples. In the Data tab, choose data that the network can train on."
            )
        return samples

    @action
    def compare_export(
        self, label: str, opset: int | None, precision: Precision
    ) -> ExportComparison:
        """The size and the test score of an ONNX model in float32, and in this precision."""
        samples, test = self._samples(precision), self._parts()[1]
        how = {"opset": opset, "prepare": _export_called(label).prepare}
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always")
            measured = shrinking.before_and_after(self._design, precision, samples, test, **how)
        notes = [
            f"On {len(shrinking.tested_part(test)):,} test samples."
            if test
            else "For a score, choose data with a test part in the Data tab."
        ]
        return {
            "score": score.name if (score := measured[0].score) else "",
            "rows": [
                {
                    "precision": each.precision,
                    "size": each.size_as_text,
                    "score": each.score.as_text(each.score.value) if each.score else "–",
                }
                for each in measured
            ],
            "note": " ".join(dict.fromkeys([*notes, *(str(each.message) for each in remarks)])),
        }

    @action
    def download(
        self, label: str, name: str, opset: int | None = None, precision: Precision = "float32"
    ) -> Download:
        suffix, target, prepare = _export_called(label)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / with_suffix(name, suffix, (each.suffix for each in WRITERS))
            if suffix == DESIGN_SUFFIX:
                (file := DesignFile(path)).save(self._design)
                paths: tuple[Path, ...] = (path, file.weights_path)
                message = f"Wrote {path.name} and {file.weights_path.name}."
            else:
                how = {"target": target, "opset": opset, "prepare": prepare}
                samples = self._samples(precision)
                report = shrinking.export_in(self._design, path, precision, samples, **how)
                paths, message = report.files, str(report)
            return Download({each.name: each.read_bytes() for each in paths}, message)

    @action
    def export(
        self,
        label: str,
        name: str,
        replace: bool,
        opset: int | None = None,
        precision: Precision = "float32",
    ) -> Outcome:
        """Write beside the notebook. Without `replace`, a refusal names each file in the way."""
        made = self.download(label, name, opset, precision)
        if not replace and (existing := [file for file in made.files if Path(file).exists()]):
            first, *others = existing
            verb, them = ("do" if others[1:] else "does"), ("all" if others[1:] else "both")
            raise FileError(
                f"{first} already exists, and so {verb} {listed(others)}. Replace {them}, or "
                "choose another name."
                if others
                else f"{first} already exists. Replace it, or choose another name."
            )
        if _export_called(label).suffix == DESIGN_SUFFIX:
            self._save_copy(DesignFile(next(iter(made.files))))
        else:
            for file, content in reversed(made.files.items()):
                write_atomically(file, content)
        return Outcome(message=made.message)

    def _save_copy(self, file: DesignFile) -> None:
        """A design's two files change together. The user has agreed to replace what is there."""
        if (own := self._design.file) and own.path == file.path:
            file = own
        elif not (file.exists() and is_weights_file(file.weights_path)):
            file.weights_path.unlink(missing_ok=True)
        file.save(self._design, overwrite=True)

    @action
    def code_cell(self, target: str) -> CodeCell:
        """Code for a notebook's cell. The weights that its `load` reads are written beside it."""
        design, language = self._design, _export_called(f"Python for {target}").target
        stem = design.file.path.name.partition(".")[0] if design.file else design.name.lower()
        program = generate(design, str(language), False, stem)
        if not design.parameters:
            return {"text": program.listing, "weights": None}
        sides = {name: [content] for name, content in program.side_files().items()}
        free = side_files.free_stem(Path(f"{stem}.cell"), sides)
        program = generate(design, str(language), False, free)
        for name, (content,) in sides.items():
            write_atomically(free + name.removeprefix(stem), content)
        return {"text": program.listing, "weights": program.weights_name}

    @cached_property
    def _inbox(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()

    @action
    def receive(self, name: str, offset: Index, buffers: list[bytes]) -> None:
        path = Path(self._inbox.name) / plain_name(name)
        if offset and (not path.exists() or path.stat().st_size != offset):
            raise FileError(f"A part of {path.name} was lost on the way. Open it again.")
        with path.open("ab" if offset else "wb") as file:
            file.writelines(buffers)

    @action
    def open(self, names: list[str]) -> Outcome:
        """Open what was received: a network's file, with any weights file that goes with it."""
        with self._inbox as folder:
            del self._inbox
            files = [Path(folder) / plain_name(name) for name in names]
            if not files or not all(file.exists() for file in files):
                raise InvalidValueError("Choose one design or model file, with its weights if any.")
            return self.show(*open_chosen(files))

    def show(self, opened: Design, message: str) -> Outcome:
        """Put a design that was opened in the place of the canvas's own."""
        self._end_run()
        settings.replace_network(self._design, opened)
        self._scene.restart()
        return Outcome([], f"{message} Undo brings the former network back.")


def _export_called(label: str) -> Export:
    if label not in EXPORTS:
        raise InvalidValueError(f"There is no export {label!r:.80}.")
    return EXPORTS[label]

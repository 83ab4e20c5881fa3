"""Exports, to the notebook's folder or to the browser, and files that the browser sends."""

import tempfile
import warnings
from functools import cached_property
from pathlib import Path

from cellcraft.api.design import Design
from cellcraft.design.storage import DesignFile
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.files import write_atomically
from cellcraft_widgets import settings
from cellcraft_widgets.autosave import SUFFIX, plain_name
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.protocol import Download, Index, Outcome, action
from cellcraft_widgets.questions import CODE_TARGETS

EXPORTS: dict[str, tuple[str, str | None]] = {
    **{f"Python for {name}": (".py", target) for name, target in CODE_TARGETS.items()},
    "ONNX model": (".onnx", None),
    "MindIR model": (".mindir", None),
    "Checkpoint for MindSpore": (".ckpt", None),
    "Cellcraft model": (".cellcraft", None),
    "SVG picture": (".svg", None),
    "PNG picture": (".png", None),
    "PDF picture": (".pdf", None),
    "DOT graph": (".dot", None),
    "Design with its weights": (SUFFIX, None),
}
"""By label, the suffix and the target of `Design.export`."""
WEIGHTS = (".safetensors", ".ckpt", ".caffemodel")


class Transfer:
    def __init__(self, design: Design, scene: Scene) -> None:
        self._design, self._scene = design, scene

    @action
    def export_obstacles(self) -> dict[str, str]:
        """By label, why each export that would fail would."""
        problems = self._design.export_problems()
        found = {
            label: problems.get(target or suffix) for label, (suffix, target) in EXPORTS.items()
        }
        return {label: problem.message for label, problem in found.items() if problem}

    @action
    def download(self, label: str, name: str) -> Download:
        if label not in EXPORTS:
            raise InvalidValueError(f"There is no export {label!r:.80}.")
        suffix, target = EXPORTS[label]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / plain_name(name, suffix)
            message = f"Wrote {path.name} and its weights."
            if suffix == SUFFIX:
                DesignFile(path).save(self._design)
            else:
                message = str(self._design.export(path, target))
            files = {file.name: file.read_bytes() for file in sorted(path.parent.glob("[!.]*"))}
        return Download(files, message)

    @action
    def export(self, label: str, name: str, replace: bool) -> Outcome:
        made = self.download(label, name)
        for file in made.files:
            if Path(file).exists() and not replace:
                raise FileError(f"{file} already exists. Replace it, or choose another name.")
        for file, content in made.files.items():
            write_atomically(file, content)
        return Outcome(message=made.message)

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
            # What describes a network is smaller than any data that it finds beside itself.
            files.sort(key=lambda file: (file.suffix in WEIGHTS, file.stat().st_size))
            network, *others = files
            weights = next((file for file in others if file.suffix in WEIGHTS), None)
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always", UserWarning)
                opened = Design.open(network, weights)
            settings.replace_network(self._design, opened)
        self._scene.restart()
        notes = [str(each.message) for each in warned if each.category is UserWarning]
        if network.suffix == ".prototxt" and weights is None:
            notes.append(
                "It is untrained: for its weights, choose its .caffemodel together with it."
            )
        notes.append("Undo brings the former network back.")
        return Outcome([], " ".join([f"Opened {network.name}.", *notes]))

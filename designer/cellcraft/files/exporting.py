"""Writing a design as a file of another kind. A model file is run before it replaces anything."""

from __future__ import annotations

import json
import os
import tempfile
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from cellcraft.codegen import TARGETS, generate
from cellcraft.design.analysis.problems import Problem
from cellcraft.design.editor import DesignEditor
from cellcraft.files.checkpoints import load_checkpoint, save_checkpoint
from cellcraft.files.verifying import Verdict, check
from cellcraft.model import ENCODINGS, Model
from cellcraft.nn.recording import record
from cellcraft.render import picture
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.encryption import encrypt
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Graph, Origin

MODEL_FILES = ("onnx", "mindir", "cellcraft")
WEIGHT_FILES = ("ckpt", "safetensors")
PROGRESS_AFTER = 1.0
"""Seconds of writing, after which a bar appears."""
PIECE_BYTES = 2**24

Files = Mapping[str, Sequence[bytes | memoryview]]


@dataclass(frozen=True, repr=False)
class ExportReport:
    files: tuple[Path, ...]
    checked_with: str | None = None
    """What ran the file beside the design, if anything did."""
    largest_difference: float | None = None
    unchecked_because: str | None = None
    left_to_you: str | None = None
    """What was done to the training data, and is not part of the file's network."""

    def __repr__(self) -> str:
        parts = [f"Wrote {' and '.join(file.name for file in self.files)}."]
        if self.checked_with:
            verb = "Read back" if self.files[0].suffix[1:] in WEIGHT_FILES else "Run"
            parts.append(
                f"{verb} in {self.checked_with}, it differs from the design by at most "
                f"{self.largest_difference:.1e}."
            )
        if self.unchecked_because:
            parts += ["But" if self.checked_with else "Not checked:", self.unchecked_because]
        return " ".join([*parts, *filter(None, [self.left_to_you])])


class Options(NamedTuple):
    target: str | None = None
    training: bool = False
    key: bytes | None = None
    encryption: str = "AES-GCM"
    inputs: Mapping[str, Any] | None = None
    external_data: bool | None = None
    check: bool = True


_ONLY_FOR = {
    "target": ("py",),
    "training": ("py",),
    "key": ("mindir", "cellcraft", *WEIGHT_FILES),
    "inputs": MODEL_FILES,
    "external_data": ("onnx",),
    "check": MODEL_FILES,
}


def export(design: DesignEditor, path: Path, options: Options) -> ExportReport:
    suffix, known = path.suffix.lower().lstrip("."), ("py", *MODEL_FILES, *WEIGHT_FILES)
    if suffix == "ms":
        raise InvalidValueError(
            "Cellcraft reads .ms files and does not write them. Export a .onnx file, and give that "
            "to MindSpore Lite's converter."
        )
    if suffix not in (*known, *picture.FORMATS):
        listed = ", ".join(f".{name}" for name in (*known, *picture.FORMATS))
        raise InvalidValueError(
            f"The suffix says what to export: {listed}. {path.name} has none of them."
        )
    for name, suffixes in _ONLY_FOR.items():
        if getattr(options, name) is not getattr(Options(), name) and suffix not in suffixes:
            kinds = " or ".join(f".{each}" for each in suffixes)
            raise InvalidValueError(f"{name} is for a {kinds} file, and not for {path.name}.")
    if suffix in picture.FORMATS:
        write_atomically(path, picture.picture(design, suffix))
        return ExportReport((path,))
    if suffix == "py":
        return _code(design, path, options.target or "cellcraft", options.training)
    try:
        return _checked(design, path, suffix, options)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error


def _code(design: DesignEditor, path: Path, target: str, training: bool) -> ExportReport:
    program = generate(design, target, training, path.stem)
    weights = path.with_name(program.weights_name)
    write_atomically(weights, program.weights())
    write_atomically(path, program.listing.encode())
    return ExportReport((path, weights), None, None, "exported code is not run.", _advice(design))


def _checked(design: DesignEditor, path: Path, suffix: str, options: Options) -> ExportReport:
    """The files are made and checked in a folder of their own, and only then moved into place."""
    target = path.resolve()
    with design.lock:  # Training may go on meanwhile, so all is done on a copy.
        design = _snapshot(design)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
        draft = Path(folder) / f"{path.stem}.{suffix}"
        if suffix in WEIGHT_FILES:
            names, verdict = [draft.name], _weights(design, draft, options)
        else:
            files = _model_files(design, draft.name, suffix, options)
            _write(files, Path(folder))
            names, verdict = list(files), Verdict(unchecked_because="the check was turned off.")
            if options.check:
                verdict = check(design, draft, options.key, options.inputs)
        for name in names[:-1]:
            (draft.parent / name).replace(target.with_name(name))
        draft.replace(target)
    advice = _advice(design) if suffix in ("onnx", "mindir") else None
    return ExportReport((path, *map(path.with_name, names[:-1])), *verdict, advice)


def _advice(design: DesignEditor) -> str | None:
    steps, classes, label_scale = ENCODINGS.get(design, Encoding())

    def short(items: Sequence[object]) -> str:
        return textwrap.shorten(", ".join(map(repr, items)), 300, placeholder=" …")

    parts = [f"Prepare its inputs as in training: {short(steps)}."] if steps else []
    parts += [f"Its classes are {short(classes)}."] if classes else []
    parts += [f"Its outputs are scaled by {short([label_scale])}."] if label_scale else []
    return " ".join(parts) or None


def _properties(design: DesignEditor) -> dict[str, str]:
    """The same facts in full, as JSON, for an ONNX file's metadata."""
    steps, classes, label_scale = ENCODINGS.get(design, Encoding())
    facts = {
        "preprocess": [{"step": type(step).__name__, **asdict(step)} for step in steps],
        "classes": classes,
        "label_scale": label_scale and asdict(label_scale),
    }
    return {f"cellcraft.{name}": json.dumps(value) for name, value in facts.items() if value}


def _snapshot(design: DesignEditor) -> DesignEditor:
    arrays = {name: parameter.value.array for name, parameter in design.parameters.items()}
    twin = DesignEditor.from_json(design.to_json(), arrays)
    if design in ENCODINGS:
        ENCODINGS[twin] = ENCODINGS[design]
    return twin


def _weights(design: DesignEditor, path: Path, options: Options) -> Verdict:
    save_checkpoint(design, path, enc_key=options.key, enc_mode=options.encryption)
    found = load_checkpoint(path, dec_key=options.key)
    for name, parameter in design.parameters.items():
        if found[name].value.array.tobytes() != parameter.value.array.tobytes():
            raise FileError(f"{path.name} was not written: read back, its {name} differs.")
    return Verdict("Cellcraft", 0.0)


def _graph(design: DesignEditor) -> Graph:
    return record(design.cell, design.inputs, training=False)


def _model_files(design: DesignEditor, name: str, suffix: str, options: Options) -> Files:
    if suffix == "onnx":
        from cellcraft.formats.onnx.writer import OnnxFile

        return OnnxFile(design).files(name, options.external_data, _properties(design))
    if suffix == "mindir":
        from cellcraft.formats.mindir.writer import to_mindir

        content = to_mindir(_graph(design))
    else:
        content = Model(design).save()
    key = options.key
    return {name: [content if key is None else encrypt(content, key, options.encryption)]}


def _write(files: Files, folder: Path) -> None:
    total = sum(len(piece) for pieces in files.values() for piece in pieces)
    with tqdm(desc="Saving", total=total, unit="B", unit_scale=True, delay=PROGRESS_AFTER) as bar:
        for name, pieces in files.items():
            with (folder / name).open("wb") as file:
                for piece in (memoryview(each) for each in pieces):
                    for start in range(0, len(piece), PIECE_BYTES):
                        bar.update(file.write(piece[start : start + PIECE_BYTES]))
                file.flush()
                os.fsync(file.fileno())


def obstacles(design: DesignEditor) -> dict[str, Problem | None]:
    """For each code target and each suffix of a model file, what keeps the design from going."""
    from cellcraft.formats.mindir.writer import writable
    from cellcraft.formats.onnx.writer import OnnxFile

    def rehearse(attempt: Callable[[], object]) -> Problem | None:
        try:
            attempt()
        except CellcraftError as error:
            if not isinstance(error.origin, Origin):
                faults = (p for p in design.problems if p.message in str(error))
                return next(faults, Problem("", str(error)))
            address = error.origin.address
            node_id = next((info.id for info in design.nodes if info.address == address), "")
            return Problem(address, str(error), node_id=node_id)
        return None

    with design.lock:
        attempts: dict[str, Callable[[], object]] = {
            **{name: partial(generate, design, name, False) for name in TARGETS},
            ".onnx": lambda: OnnxFile(design),
            ".mindir": lambda: writable(_graph(design)),
            ".cellcraft": lambda: _graph(design),
        }
        return {name: rehearse(attempt) for name, attempt in attempts.items()}

"""Writing a design as a file of another kind. A model file is run before it replaces anything."""

from __future__ import annotations

import os
import shutil
import textwrap
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm.auto import tqdm

from cellcraft.codegen import TARGETS, generate
from cellcraft.codegen.predicting import has_predict
from cellcraft.design.analysis.problems import Problem
from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import Meaning
from cellcraft.files import side_files, verifying
from cellcraft.files.reference_run import Pinned
from cellcraft.files.side_files import Files
from cellcraft.files.verifying import Verdict
from cellcraft.files.writers import WRITERS, Options, Writer, writer_of
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.tokenizers import Tokenize
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError
from cellcraft_kernel.files import move_over, scratch_folder
from cellcraft_kernel.graph import Origin

if TYPE_CHECKING:
    from cellcraft.files.prepared import Prepared

__all__ = ["ExportReport", "Options", "export", "obstacles"]

PROGRESS_AFTER = 1.0
"""Seconds of writing, after which a bar appears."""
PIECE_BYTES = 2**24
DRAFTS, ABANDONED_AFTER_SECONDS = ".export-", 3600
UNRECORDED = (
    "It has no classes or scaling, since the design has no record of training. If an earlier "
    "Cellcraft trained it, train it once more on the same data."
)
"""For a design in a file, which may be of version 1. Those kept the weights alone."""


@dataclass(frozen=True, repr=False)
class ExportReport:
    files: tuple[Path, ...]
    checked_with: str | None = None
    """What ran the file beside the design, if anything did."""
    largest_difference: float | None = None
    unchecked_because: str | None = None
    left_to_you: str | None = None
    """What was done to the training data, and is not part of the file's network."""

    _original = "the design"

    def __repr__(self) -> str:
        *first, last = (file.name for file in self.files)
        parts = [f"Wrote {', '.join(first)}{' and ' * bool(first)}{last}."]
        if self.checked_with:
            writer = writer_of(self.files[0])
            verb = "Read back" if writer and writer.holds_only_weights else "Run"
            parts.append(
                f"{verb} in {self.checked_with}, it differs from {self._original} by at most "
                f"{self.largest_difference:.1e}."
            )
        if self.unchecked_because:
            parts += ["But" if self.checked_with else "Not checked:", self.unchecked_because]
        return " ".join([*parts, *filter(None, [self.left_to_you])])


def export(design: DesignEditor, path: Path, options: Options) -> ExportReport:
    """The files are made and checked in a folder of their own, and only then moved into place."""
    writer, target = _writer_for(path, options), path.resolve()
    with design.lock:
        trained = design.encoding
        is_unrecorded = design.file and design.parameters and design.meaning == Meaning()
        written, check = _moment(design, writer, options)
    try:
        name, files, spared = _files(writer, written, target.with_name(path.name), options)
        beside = [each for each in files if each != name]
        _remove_abandoned_drafts(target.parent)
        with scratch_folder(target.parent, DRAFTS) as folder:
            _write(files, folder)
            verdict = check(folder / name)
            _move_into_place(folder / name, beside, target)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error
    advice = [f"{each} is not from this export, so it was left as it is." for each in spared]
    if writer.suffix == ".py" and options.target != "ge" and has_predict(written):
        advice.append(_code_advice(written.encoding))
    elif options.prepare:
        advice += _prepared(written).advice(beside)
    elif writer.takes_prepared_inputs:
        advice += _advice(written.encoding)
    if is_unrecorded and writer.runners:
        advice.append(UNRECORDED)
    if written.encoding != trained:
        advice.append("Its outputs were changed after training, so it goes without their meaning.")
    return ExportReport((path, *map(path.with_name, beside)), *verdict, " ".join(advice) or None)


def _writer_for(path: Path, options: Options) -> Writer:
    if (writer := writer_of(path)) is None:
        listed = ", ".join(each.suffix for each in WRITERS)
        raise InvalidValueError(
            f"The suffix says what to export: {listed}. {path.name} has none of them."
        )
    for name, value, default in zip(Options._fields, options, Options(), strict=True):
        kinds = " or ".join(each.suffix for each in WRITERS if name in each.options)
        is_given = type(value) is not type(default) or value != default
        if kinds and is_given and name not in writer.options:
            raise InvalidValueError(f"{name} is for a {kinds} file, and not for {path.name}.")
    if options.precision == "int8":
        raise InvalidValueError("int8 needs samples. Export design.quantize(samples).")
    return writer


def _prepared(design: DesignEditor) -> Prepared:
    from cellcraft.files.prepared import Prepared

    return Prepared(design)


def _moment(
    design: DesignEditor, writer: Writer, options: Options
) -> tuple[DesignEditor, Callable[[Path], Verdict]]:
    """A copy to write, since training may go on, and what checks a file against the live design."""
    verdict = Verdict(unchecked_because=writer.unchecked_because)
    if not (writer.runners or writer.holds_only_weights or writer.takes_prepared_inputs):
        return design, lambda _: verdict
    arrays = design.held_arrays()
    written = design.snapshot(arrays)
    if writer.takes_prepared_inputs:
        written.merge_adapters()
    written.meaning = design.meaning.for_outputs(design.outputs.values())
    pinned: Pinned = {p.value: arrays[key] for key, (_, p) in design.held_weights().items()}
    if writer.holds_only_weights:
        named = {name: pinned[parameter.value] for name, parameter in design.parameters.items()}
        return written, lambda path: verifying.check_weights(path, options.key, named)
    rounds = options.precision != "float32"
    if not options.check:
        verdict = Verdict(unchecked_because="the check was turned off.")
    elif options.prepare:
        return written, _prepared(written).check(design, options.inputs, pinned, rounds)
    elif writer.runners:
        found = verifying.run_original(design, options.inputs, pinned)
        if not isinstance(found, Verdict):
            trials = [replace(each, rounds=each.rounds or rounds) for each in found]
            return written, lambda p: verifying.check_outputs(
                p, options.key, trials, writer.runners_for(options)
            )
        verdict = found
    return written, lambda _: verdict


def _files(
    writer: Writer, design: DesignEditor, path: Path, options: Options
) -> tuple[str, Files, list[str]]:
    """The main file's key, all files, and the usual names that side files had to keep clear of."""
    files = writer.write(design, name := path.stem + writer.suffix, options)
    sides = {each: pieces for each, pieces in files.items() if each != name}
    if (stem := side_files.free_stem(path, sides, writer.side_mark)) == path.stem:
        return name, files, []
    name = stem + writer.suffix
    return name, writer.write(design, name, options), list(sides)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove what exports left in processes that were killed."""
    for drafts in folder.glob(f"{DRAFTS}{'?' * 8}"):
        with suppress(OSError):
            if time.time() - drafts.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(drafts)


def _move_into_place(draft: Path, beside: Sequence[str], target: Path) -> None:
    for name in beside:
        move_over(draft.with_name(name), target.with_name(name))
    move_over(draft, target)


def _advice(encoding: Encoding) -> list[str]:
    def short(items: Sequence[object]) -> str:
        return textwrap.shorten(", ".join(map(repr, items)), 300, placeholder=" …")

    steps, classes, label_scale = encoding.steps, encoding.classes, encoding.label_scale
    parts = [f"Prepare its inputs as in training: {short(steps)}."] if steps else []
    parts += [f"Its classes are {short(classes)}."] if classes else []
    return parts + ([f"Its outputs are scaled by {short([label_scale])}."] if label_scale else [])


def _code_advice(encoding: Encoding) -> str:
    library = " That needs the package tokenizers." * isinstance(encoding.tokenizer, Tokenize)
    return f"Its predict(load(), samples) takes raw inputs.{library}"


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
            **{each.suffix: partial(each.rehearse, design) for each in WRITERS if each.rehearse},
        }
        return {name: rehearse(attempt) for name, attempt in attempts.items()}

"""The samples in the files that `cellcraft predict` is given, as a network's inputs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from cellcraft import data
from cellcraft.api.design import Design
from cellcraft.cli.arguments import remark
from cellcraft.cli.reading import as_flags, call_reader
from cellcraft.data import pictures
from cellcraft.data.files import TEXT_SUFFIXES, existing, files_under
from cellcraft.data.forecasting import last_window
from cellcraft.data.options import UTF_8, TableOptions
from cellcraft.data.sheets import opened_text
from cellcraft.model import Model
from cellcraft_kernel.data.encoding import FitPicture
from cellcraft_kernel.data.series import Window
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError

PICTURES_AT_ONCE = 256
Batch = tuple[list[dict[str, Any]], list[Any]]
"""Where each sample comes from, and an array for each input."""


def batches(
    design: Design, model: Model, paths: Sequence[Path], options: Mapping[str, Any]
) -> Iterator[Batch]:
    encoding = design.encoding
    takes_pictures = isinstance(next(iter(encoding.steps), None), FitPicture)
    suffixes = TEXT_SUFFIXES if encoding.tokenizer else pictures.SUFFIXES
    files = [file for path in paths for file in _files(existing(path), suffixes)]
    for is_picture, group in groupby(files, lambda file: file.suffix.lower() in pictures.SUFFIXES):
        alike = list(group)
        if not is_picture:
            yield from (_named(design, model, file, options) for file in alike)
        elif not takes_pictures:
            raise InvalidValueError(
                f"{design.name} does not say how it reads a picture such as {alike[0].name}, since "
                "it was not trained on pictures here. Give it prepared arrays, in a .npy file."
            )
        else:
            for start in range(0, len(alike), PICTURES_AT_ONCE):
                some = alike[start : start + PICTURES_AT_ONCE]
                yield [{"file": str(file)} for file in some], [model.preprocess(some)]


def _files(path: Path, suffixes: Any) -> list[Path]:
    if not path.is_dir():
        return [path]
    found, others = files_under(path, suffixes)
    if not found:
        raise FileError(f"{path} has no files that the network can read.")
    if others:
        remark(f"Left out {len(others):,} other file(s) in {path}, such as {others[0]}.")
    return found


def _named(design: Design, model: Model, file: Path, options: Mapping[str, Any]) -> Batch:
    try:
        return _batch(design, model, file, options)
    except CellcraftError as error:
        error.origin = None if file.name in str(error) else file
        raise


def _batch(design: Design, model: Model, file: Path, options: Mapping[str, Any]) -> Batch:
    """A text is one sample, and so is a series, whose last rows give one forecast."""
    encoding, whole = design.encoding, [{"file": str(file)}]
    if encoding.tokenizer and file.suffix.lower() in TEXT_SUFFIXES:
        with as_flags(), opened_text(file, options.get("encoding", "utf-8-sig")) as lines:
            text = "".join(lines)
        if encoding.task == "next_token":
            decoder = model.generator.decoder
            return whole, decoder.arrays(model.generator.read(text)[-decoder.context :])
        return whole, [model.preprocess([text])]
    if isinstance(step := next(iter(encoding.steps), None), Window):
        usual = dict.fromkeys(("decimal", "header", "sheet", "day_first")) | {"encoding": UTF_8}
        given = usual | {name: options[name] for name in usual.keys() & options}
        chosen = TableOptions.checked("--read", categories=(), ignore=(), missing="error", **given)
        with as_flags():
            history = last_window(file, step, chosen)[None]
        return whole, [scale.forward(history) if (scale := encoding.input_scale) else history]
    samples = call_reader(data.load, file, {**options, "like": design})
    if options.get("missing") == "drop":
        remark("Rows with gaps are left out, so the rows' numbers count only the others.")
    places = [{"file": str(file), "row": row + 1} for row in range(len(samples))]
    return places, list(samples.without_labels().columns)

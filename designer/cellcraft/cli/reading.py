"""Reading the data that a command is given, in the way that a network needs it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cellcraft import data
from cellcraft.api.design import Design
from cellcraft.catalogue import suggestion
from cellcraft.cli.arguments import remark
from cellcraft.data import Dataset
from cellcraft.data.files import TEXT_SUFFIXES, RunningTextError
from cellcraft.data.options import LISTS, listed_names, spelling
from cellcraft.inside.modalities import READ_AS, SERIES, TABLE
from cellcraft_kernel.data.published import FitAsPublished
from cellcraft_kernel.errors import InvalidValueError

TEST_SHARE = 0.2


@contextmanager
def as_flags() -> Iterator[None]:
    """Have the readers' messages name an option as the command line does."""

    def spell(name: str, value: Any) -> str:
        text = ",".join(value) if isinstance(value, list) else str(value)
        text = f'"{text}"' if " " in text else text
        return f"--label {text}" if name in ("label", "target") else f"--read {name}={text}"

    with spelling(spell):
        yield


def call_reader(reader: Callable[..., Dataset], path: Path, options: Mapping[str, Any]) -> Dataset:
    known = list(inspect.signature(reader).parameters)[1:]
    for name in options.keys() - known:
        raise InvalidValueError(
            f"cc.data.{reader.__name__}, which reads {path.name}, has no option {name!r:.60}."
            f"{suggestion(name, known)}"
        )
    with as_flags():
        return reader(path, **options)


def training_data(
    design: Design, source: str, test: Path | None, given: Mapping[str, Any]
) -> tuple[Dataset, Dataset | None]:
    """A training and a test part. What the Data tab chose for this very file holds by default."""
    options = _chosen_in_designer(design, source) | dict(given)
    share, seed = options.pop("test_share", TEST_SHARE), options.pop("split_seed", 0)
    flip, crop = options.pop("flip", False), options.pop("crop", 0)
    is_built_in = source in (*data.TOYS, "fashion_mnist") and not Path(source).exists()
    normalize = options.pop("normalize", not is_built_in)
    scale = {name: options.pop(name) for name in ("mean", "std") if name in options}
    if is_built_in and (options or test):
        raise InvalidValueError(
            f"{source} is built in, and takes no {next(iter(options), 'test')}."
        )
    rest: Dataset | None
    if is_built_in and source == "fashion_mnist":
        train, rest = data.fashion_mnist()
    else:
        train = getattr(data, source)() if is_built_in else _read(design, Path(source), options)
        rest = None if test is None else _read(design, test, options, like=train)
    for note in train.notes:
        remark(note)
    is_due = normalize and not train.encoding.input_scale and train.columns[0].dtype.kind == "f"
    if rest is None and share:
        train, rest = train.split(share, seed, is_due and not scale)
        is_due = is_due and bool(scale)
    if is_due:
        train = train.normalize(**scale)
        rest = rest and rest.normalize(like=train)
    return train.augment(flip, crop) if flip or crop else train, rest


def _chosen_in_designer(design: Design, source: str) -> dict[str, Any]:
    settings = design.settings
    if settings.get("data") == "file":
        path = str(settings.get("data_path", "")).replace("\0", "")
        folders = [Path(), *([design.file.path.parent] if design.file else [])]
        if all(os.path.realpath(f / path) != os.path.realpath(source) for f in folders):
            return {}
    elif settings.get("data", "fashion_mnist") != source:
        return {}
    known = {"test_share", "split_seed", "normalize", "flip", "crop", "mean", "std"}
    if settings.get("data") == "file":
        modality = READ_AS.get(str(settings.get("read_as")), TABLE)
        known.update(inspect.signature(modality.read).parameters, ["read_as"])
        known.update(["label"] * (modality is SERIES))
        known.discard("target")  # Among the settings, that is what the network is to give.
    renamed = {"picture_size": "size", "deviation": "std"}
    chosen = {renamed.get(name, name): value for name, value in settings.items()}
    return {
        name: listed_names(value) if name in LISTS and isinstance(value, str) else value
        for name, value in chosen.items()
        if name in known and value not in (None, "")
    }


def _read(
    design: Design, path: Path, given: Mapping[str, Any], like: Dataset | None = None
) -> Dataset:
    """Read a file as running text, as a series, or as samples."""
    options, encoding = dict(given), design.encoding
    named = READ_AS.get(str(options.pop("read_as", "")))
    first = next(iter(encoding.steps), None)
    if named is SERIES or encoding.task == "forecast" or {"window", "horizon"} & {*options}:
        options.setdefault("target", options.pop("label", encoding.label or None))
        if window := getattr(first, "length", None):
            options.setdefault("window", window)
        return call_reader(data.series, path, options)
    is_text = path.suffix.lower() in TEXT_SUFFIXES and "label" not in options
    if not (is_text or named) and encoding.task != "next_token":
        has_model = like is not None or isinstance(first, FitAsPublished)
        alike = {"like": design if like is None else like} if has_model else {}
        with suppress(RunningTextError):
            return call_reader(data.load, path, options | alike)
    if like is not None:
        options |= {"like": like, "context": like.columns[0].shape[1]}
    elif encoding.tokenizer and "tokens" not in options:
        options["like"] = design
        options.setdefault("context", min(encoding.tokenizer.longest, 256))
    return call_reader(data.text, path, options)

"""The data that a design's settings name, and the Python that gives the same."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft import data
from cellcraft.data import Dataset
from cellcraft.data.files import RunningTextError
from cellcraft.data.options import LISTS, listed_names, spelling, written_names
from cellcraft.data.records import is_frame
from cellcraft.design.editor import DesignEditor
from cellcraft.inside.modalities import READ_AS, RUNNING_TEXT, SERIES, TABLE, Modality, modality_of
from cellcraft_kernel.data.conversion import Convertible, converted
from cellcraft_kernel.data.published import FitAsPublished
from cellcraft_kernel.data.tokenizers import Tokenize
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_widgets import host, settings

CONTEXT = 64


class Parts(NamedTuple):
    train: Dataset
    test: Dataset | None
    code: str


def notebook_variables() -> dict[str, Any]:
    """The arrays, DataFrames, Datasets and pipelines that the notebook holds, by name."""
    return {
        name: value
        for name, value in host.current().variables().items()
        if (isinstance(value, np.ndarray | Dataset | Convertible) or is_frame(value))
        and not name.startswith("_")
    }


def normalizes_by_default(chosen: Mapping[str, Any]) -> bool:
    """Whether the data is raw. A pipeline's batches are already what the network will be given."""
    if chosen["data"] == "notebook":
        return not isinstance(notebook_variables().get(chosen["variable"]), Convertible)
    return bool(chosen["data"] == "file")


def as_parts(given: Any) -> Parts | None:
    """What `Designer(data=…)` was given: a Dataset to split, or a training and a test part."""
    match given:
        case None:
            return None
        case Dataset():
            return Parts(*given.split(), "train, test = data.split()")
        case Convertible():
            return Parts(*given.to_dataset().split(), "train, test = data.to_dataset().split()")
        case (Dataset() | Convertible() as train, Dataset() | Convertible() | None as test):
            return Parts(converted(train), converted(test), "train, test = data")
    raise InvalidTypeError(
        f"data is a Dataset or a pipeline, or a pair (train, test), not {given!r:.60}."
    )


def are_same(first: Parts | None, second: Parts | None) -> bool:
    """Whether they hold the same samples. Columns on disk count only if they are one object."""

    def same(one: Dataset | None, other: Dataset | None) -> bool:
        if one is None or other is None or one.is_streamed or other.is_streamed:
            return one is other
        traits = [(d.encoding, d.augmentation, len(d.columns)) for d in (one, other)]
        return traits[0] == traits[1] and all(map(np.array_equal, one.columns, other.columns))

    if first is None or second is None:
        return first is second
    return same(first.train, second.train) and same(first.test, second.test)


def is_near(design: DesignEditor, path: str) -> bool:
    """Whether it is under the notebook's folder or the design's."""
    folders = [Path.cwd(), *([design.file.path.parent] if design.file else [])]
    place = Path(os.path.realpath(os.path.expanduser(path.replace("\0", ""))))  # noqa: PTH111
    return any(place.is_relative_to(folder.resolve()) for folder in folders)


def published_steps(design: DesignEditor) -> tuple[object, ...]:
    """How a pretrained design's pictures or texts must be read. Nothing for other designs."""
    steps = design.encoding.steps
    if isinstance(design.encoding.tokenizer, Tokenize):
        return (design.encoding.tokenizer,)
    return steps if steps and isinstance(steps[0], FitAsPublished) else ()


def open_parts(chosen: Mapping[str, Any], given: Parts | None, design: DesignEditor) -> Parts:
    source, normalize = chosen["data"], chosen["normalize"]
    if source == "given":
        if given is None:
            raise InvalidValueError("No data was given to the Designer. Choose other data.")
        return given
    if source == "fashion_mnist":
        train, test = data.fashion_mnist()
        lines = ["train, test = cc.data.fashion_mnist()"]
        is_due = normalize
    else:
        if source in data.TOYS:
            whole, call = getattr(data, source)(), f"cc.data.{source}()"
        else:
            whole, call = _load(chosen, design)
        is_raw = not whole.encoding.input_scale and whole.columns[0].dtype.kind == "f"
        is_due = normalize and is_raw and bool(_given_scale(chosen, whole))
        arguments = chosen["test_share"], chosen["split_seed"], normalize and is_raw and not is_due
        train, test = whole.split(*arguments)
        split = "{}, seed={}, normalize={}".format(*arguments)
        lines = [f"data = {call}", f"train, test = data.split({split})"]
    if is_due:
        scale = _given_scale(chosen, train)
        train = train.normalize(**scale)
        test = test.normalize(like=train)
        words = ", ".join(f"{name}={value!r}" for name, value in scale.items())
        lines += [f"train = train.normalize({words})", "test = test.normalize(like=train)"]
    if modality_of(train).has_pictures and (chosen["flip"] or chosen["crop"]):
        train = train.augment(chosen["flip"], chosen["crop"])
        lines.append(f"train = train.augment(flip={chosen['flip']}, crop={chosen['crop']})")
    return Parts(train, test, "\n".join(lines))


def _given_scale(chosen: Mapping[str, Any], samples: Dataset) -> dict[str, Any]:
    """The arguments of `normalize` for pictures, once both fields are filled in."""
    scale = {"mean": chosen["mean"], "std": chosen["deviation"]}
    return scale if modality_of(samples).has_pictures and None not in scale.values() else {}


def _as_field(name: str, value: Any) -> str:
    """An option of `data.load` as the tab has it."""
    if isinstance(value, list):
        return f"“{written_names(value)}” in the {settings.title(name)} field"
    return f"{settings.title(name)} set to “{settings.word(value)}”"


def source_of(chosen: Mapping[str, Any]) -> Any:
    """The path or the variable's value."""
    if chosen["data"] == "notebook":
        return _variable(notebook_variables(), chosen["variable"])
    if not chosen["data_path"]:
        raise InvalidValueError("Type the path of a table, a text, an array file or a folder.")
    return chosen["data_path"]


def _load(chosen: Mapping[str, Any], design: DesignEditor) -> tuple[Dataset, str]:
    named = READ_AS.get(chosen["read_as"])
    try:
        return _read(named or TABLE, chosen, design)
    except RunningTextError:
        if named:
            raise InvalidValueError("That is running text. Set Read as to “automatic”.") from None
        return _read(RUNNING_TEXT, chosen, design)


def _read(
    modality: Modality, chosen: Mapping[str, Any], design: DesignEditor
) -> tuple[Dataset, str]:
    source = source_of(chosen)
    source_code = repr(source) if chosen["data"] == "file" else chosen["variable"]
    offered = {
        SERIES: settings.SERIES_OPTIONS,
        RUNNING_TEXT: (*settings.TOKEN_OPTIONS, "encoding"),
    }.get(modality, ("void", *settings.TOKEN_OPTIONS, *settings.TABLE_OPTIONS))
    options = {n: chosen[n] for n in offered if chosen[n] != settings.DATA[n].default}
    for name in options.keys() & LISTS:
        options[name] = listed_names(options[name])
    if chosen["label"] and modality is not RUNNING_TEXT:
        options = {"target" if modality is SERIES else "label": chosen["label"]} | options
    if chosen["picture_size"] and modality is TABLE:
        options["size"] = chosen["picture_size"]
    words = {name: repr(value) for name, value in options.items()}
    if isinstance(source, np.ndarray) and "label" in options:
        words["label"] = options["label"]
        options["label"] = _variable(notebook_variables(), options["label"])
    is_folder = isinstance(source, str) and os.path.isdir(source)  # noqa: PTH112  (never raises)
    match published_steps(design):
        case [Tokenize() as tokenizer] if "tokens" in offered and "tokens" not in options:
            options["tokens"], words["tokens"] = tokenizer, "design.encoding.tokenizer"
            if (
                modality is RUNNING_TEXT
                and "context" not in options
                and tokenizer.longest < CONTEXT
            ):
                options["context"], words["context"] = tokenizer.longest, str(tokenizer.longest)
        case [FitAsPublished(), *_] if is_folder and modality is TABLE and "size" not in options:
            options["like"], words["like"] = design, "design"
    with spelling(_as_field):
        whole = modality.read(source, **options)
    arguments = ", ".join([source_code, *(f"{name}={word}" for name, word in words.items())])
    call = f"cc.data.{modality.read.__name__}({arguments})"
    return whole.with_fields(name=whole.name or source_code), call


def _variable(variables: Mapping[str, Any], name: str) -> Any:
    if name not in variables:
        asked = (
            f"There is no array, DataFrame or Dataset {name!r:.60}" if name else "Name a variable"
        )
        raise InvalidValueError(f"{asked}. The notebook has: {', '.join(variables) or 'none'}.")
    return variables[name]

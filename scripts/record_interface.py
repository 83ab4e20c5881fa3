"""Add what has become public to `tests/public_interface.txt`: `python -m scripts.record_interface`.

A line is a name as users reach it, with its arguments. What the record lacks is not public.
"""

import dataclasses
import importlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import cellcraft as cc
import cellcraft_kernel.operators  # noqa: F401
from cellcraft.catalogue import kinds
from cellcraft.dataset.readers import PackedDataset
from cellcraft.dataset.vision.pictures import PictureStep
from cellcraft.design.analysis.problems import Fix, Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.files.diff import Change, Difference
from cellcraft.files.exporting import ExportReport
from cellcraft.inside.maps import Map
from cellcraft.inside.reading import Reading
from cellcraft.nn.layer import Layer
from cellcraft.training.runs import Run, RunRecord
from cellcraft_kernel.graph import OPERATORS
from cellcraft_kernel.training.scoring import Score

RECORD = Path(__file__).parents[1] / "tests" / "public_interface.txt"

IMPORTED_BY_PATH = {
    "cc.nn.layer": ["Layer", "attribute"],
    "cc.catalogue.kinds": [
        "Choice", "Either", "Flag", "Integer", "Kind", "Number", "TupleOf", "one_or", "optional",
    ],
}  # fmt: skip
RETURNED = [
    Change, Difference, ExportReport, Fix, Map, NodeInfo, Problem, Reading, Run, RunRecord, Score,
]  # fmt: skip
"""Users get these and never make them, so their members are public and their modules are not."""

ONLY = {
    Layer: {"construct"},
    kinds.Kind: set(),
    NodeInfo: {
        "address", "attributes", "caption", "children", "family", "frozen", "id", "kind", "live",
        "multiply_adds", "name", "outputs", "parent", "path", "resolved",
        "reuses", "shares", "type",
    },
}  # fmt: skip
"""The public members of these classes and their subclasses. The others are how they are made."""
BETWEEN_PACKAGES = {
    cc.Context: {"compile"},
    cc.Design: {
        "document", "file", "forget_history", "from_file",
        "held_weights", "innermost_wires", "operands",
        "require_runnable", "derived", "detached_state", "drafting", "from_state", "input_called",
        "state", "held_arrays", "meaning", "snapshot", "fixes_from",
    },
    cc.Model: {"generator", "stored_design"},
    cc.Parameter: {"from_weight", "starting_as", "starts_as"},
    cc.dataset.Sampler: {"rows"},
    cc.dataset.vision.Inter: {"in_pillow"},
    PackedDataset: {"read"},
    PictureStep: {"apply"},
    cc.ge.Graph: {"follow"},
    cc.ge.Operator: {"join"},
    cc.Tensor: {"wrap"},
    Map: {"shares"},
    Reading: {"names"},
    Run: {"optimizer_state"},
    cc.Runs: {"keep_optimizer", "latest", "lock", "reserve"},
    cc.Trainer: {
        "current_stage", "meeting", "put_away", "saving_trouble", "take_up", "task",
        "trained_node", "work",
    },
    cc.data.Dataset: {"modality", "task", "varies", "with_fields", "without_labels"},
    cc.inside.Diagnosis: {"cause"},
    cc.train.RunContext: {"labels", "predictions"},
    Score: {"as_text", "merit"},
    cc.TensorDesc: {"check_size"},
}  # fmt: skip
"""These lack an underscore only because another of the project's packages calls them."""

Interface = Mapping[str, list[str] | None]
"""The arguments of each name, or None for what is not called."""


def arguments(target: Any) -> list[str] | None:
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return None
    text = ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)
    return split(re.sub(r" at 0x\w+|(?<=<class ')cellcraft[\w.]*\.", "", text))


def split(text: str) -> list[str]:
    return [each.strip() for each in re.findall(r"(?:\(.*?\)|\[.*?]|'.*?'|[^,])+", text)]


def members(cls: type) -> Iterator[tuple[str, type]]:
    """Each public member of a class, and the base that defines it."""
    hidden = {key for each, keys in BETWEEN_PACKAGES.items() if each in cls.__mro__ for key in keys}
    seen: set[str] = set()
    for base in (base for base in cls.__mro__ if base.__module__.startswith("cellcraft")):
        only = next((keys for each, keys in ONLY.items() if issubclass(base, each)), None)
        only = {"check", "parameter", "setup"} if base is Layer else only
        declared = vars(base).get("__dataclass_fields__", vars(base).get("_fields", ()))
        defined = [
            key
            for key, member in vars(base).items()
            if isinstance(member, property | cached_property) or callable(getattr(base, key, None))
        ]
        for key in {*declared, *defined} - seen - hidden:
            if not key.startswith("_") and (only is None or key in only):
                seen.add(key)
                yield key, base


def names(path: str, module: Any, listed: list[str]) -> Iterator[tuple[str, Any]]:
    for name in listed:
        member = getattr(module, name)
        yield f"{path}.{name}", member
        if inspect.ismodule(member):
            yield from names(f"{path}.{name}", member, getattr(member, "__all__", []))


def interface(inherited: bool) -> Interface:
    """What is public now. Without `inherited`, a member stands once, under the highest class."""
    public = dict(names("cc", cc, cc.__all__))
    for path, listed in IMPORTED_BY_PATH.items():
        public |= names(path, importlib.import_module(f"cellcraft{path[2:]}"), listed)
    found = {path: arguments(each) if callable(each) else None for path, each in public.items()}
    public |= {f"returned {cls.__name__}": cls for cls in RETURNED}
    classes = {path: each for path, each in public.items() if inspect.isclass(each)}
    # `mint` offers many of nn's classes again, and they go by nn's names.
    in_order = sorted(classes.items(), key=lambda pair: pair[0].startswith("cc.mint."))
    first_path = {cls: path for path, cls in reversed(in_order)}
    for path, cls in classes.items():
        above = [base for base in cls.__mro__ if first_path.get(base, path) != path]
        for base in above if inherited else above[:1]:
            found[f"{path} is a {first_path[base]}"] = None
        for key, owner in members(cls):
            if inherited or not any(issubclass(base, owner) for base in above):
                member = getattr(cls, key, None)
                found[f"{path}.{key}"] = arguments(member) if inspect.isroutine(member) else None
    # Model files store operators by their names and the names of their fields.
    for name, operator in OPERATORS.items():
        if operator.__module__.startswith("cellcraft"):
            found[f"operator {name}"] = [
                field.name + "=" * (field.default is not dataclasses.MISSING)
                for field in dataclasses.fields(operator)
            ]
    return found


def still_accepts(old: list[str] | None, new: list[str] | None) -> bool:
    """Whether each call that the `old` arguments took still means the same with the `new`."""
    if old is None or new is None:
        return old == new
    kept = (now == then or now.startswith(f"{then}=") for then, now in zip(old, new, strict=False))
    rest = [each for each in old if each.startswith("**")]
    if rest and rest == new[-1:]:
        return still_accepts(old[:-1], new[:-1])
    return len(new) >= len(old) and all(kept) and all(re.search("[=*]", n) for n in new[len(old) :])


def broken(recorded: Interface, offered: Interface) -> list[str]:
    """The recorded lines that no longer hold."""
    return [
        line(name, old)
        for name, old in recorded.items()
        if name not in offered or not still_accepts(old, offered[name])
    ]


def line(name: str, listed: list[str] | None) -> str:
    return name if listed is None else f"{name}({', '.join(listed)})"


def read(text: str) -> Interface:
    parts = (each.partition("(") for each in text.splitlines())
    return {name: split(rest[:-1]) if bracket else None for name, bracket, rest in parts}


def extended(recorded: Interface) -> str:
    """The record with all that is public now. It ends the program if a line no longer holds."""
    offered = interface(inherited=True)
    if gone := broken(recorded, offered):
        sys.exit("\n".join(["These are public, and have gone or changed:", *gone]))
    listed = {*recorded, *interface(inherited=False)}
    return "".join(f"{line(name, offered[name])}\n" for name in sorted(listed))


if __name__ == "__main__":
    RECORD.write_text(extended(read(RECORD.read_text())))

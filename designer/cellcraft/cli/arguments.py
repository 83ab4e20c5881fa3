"""What the commands share: their common arguments, how they open a network, and how they report."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import cellcraft as cc
from cellcraft.data.options import LISTS, listed_names
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.files import read_bytes

File = Annotated[Path, typer.Argument(help="A design or a model file.")]
Network = Annotated[
    str, typer.Argument(help="A design or a model file, a run's folder, or a published model.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Weights = Annotated[Path | None, typer.Option(help="A file of weights that goes with it.")]
KeyFile = Annotated[Path | None, typer.Option(help="A file whose bytes are the key to open it.")]
Threads = Annotated[int | None, typer.Option(help="The most threads to use.")]
Reading = Annotated[
    list[str] | None,
    typer.Option("--read", help="An option of the data's reader, such as missing=fill."),
]


@contextmanager
def reporting(as_json: bool) -> Iterator[None]:
    """An error ends the command with 2, and a warning is one line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: remark(str(message))
        try:
            yield
        except CellcraftError as error:
            say(as_json, {"error": str(error)}, str(error), err=not as_json)
            raise typer.Exit(2) from None


def harmless(text: str) -> str:
    """Names and texts come from files, so none of their characters may steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(as_json: bool, facts: dict[str, Any], text: str, err: bool = False) -> None:
    typer.echo(json.dumps(facts) if as_json else harmless(text), err=err)


def remark(text: str) -> None:
    typer.echo(harmless(text), err=True)


def read_key(file: Path | None) -> bytes | None:
    return read_bytes(file) if file else None


def is_published(source: str) -> bool:
    """Whether this is a `transformers` model's folder, or a name on the hub that is no path."""
    from cellcraft.pytorch import CONFIG

    path = Path(source)
    if path.exists():
        return (path / CONFIG).is_file()
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) is not None
    return is_name and not path.parent.exists() and not path.suffix[1:].isalpha()


def network_file(source: str) -> Path:
    """The file itself, or the design that a run's folder holds."""
    from cellcraft.training.runs.folder import DESIGN

    path = Path(source)
    return path / DESIGN if (path / DESIGN).is_file() else path


def open_network(source: str, weights: Path | None, key_file: Path | None) -> cc.Design:
    if weights is None and is_published(source):
        return cc.Design.from_pretrained(source)
    return cc.Design.open(network_file(source), weights, key=read_key(key_file))


def pairs(flag: str, entries: Iterable[str] | None) -> dict[str, Any]:
    """From NAME=VALUE. A value is a number, true, false or null as in JSON, and otherwise text."""
    found: dict[str, Any] = {}
    for entry in entries or ():
        name, sign, text = entry.partition("=")
        if not sign:
            raise InvalidValueError(f"{flag} takes NAME=VALUE, not {entry!r:.60}.")
        name = name.strip().replace("-", "_")
        found[name] = listed_names(text) if name in LISTS else _value(name, text)
    return found


def _value(name: str, text: str) -> Any:
    if name in ("label", "sheet"):
        return text
    for parse in (int, float, lambda word: json.loads(word.lower().replace("none", "null"))):
        try:
            return parse(text)
        except ValueError:
            continue
    return text

"""The commands that work on files. They exit with 1 for a finding, and with 2 on an error."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import cellcraft as cc
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.files import read_bytes

file_commands = typer.Typer()

File = Annotated[Path, typer.Argument(help="A design or a model file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Weights = Annotated[Path | None, typer.Option(help="A file of weights that goes with it.")]
KeyFile = Annotated[Path | None, typer.Option(help="A file whose bytes are the key to open it.")]
Inputs = Annotated[
    list[str] | None, typer.Option("--input", help="A tensor to start at: NAME=N,3,224,224.")
]
Outputs = Annotated[list[str] | None, typer.Option("--output", help="A tensor or node to end at.")]


@contextmanager
def _reporting(as_json: bool) -> Iterator[None]:
    try:
        yield
    except CellcraftError as error:
        _say(as_json, {"error": str(error)}, str(error), err=not as_json)
        raise typer.Exit(2) from None


def _say(as_json: bool, facts: dict[str, Any], text: str, err: bool = False) -> None:
    """Names come from the file, so none of their characters may steer the terminal."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    typer.echo(json.dumps(facts) if as_json else shown, err=err)


def _key(file: Path | None) -> bytes | None:
    return read_bytes(file) if file else None


def _open(
    file: Path,
    weights: Path | None,
    key_file: Path | None,
    inputs: list[str] | None,
    outputs: list[str] | None,
) -> cc.Design:
    shapes = {}
    for entry in inputs or ():
        name, _, sizes = entry.rpartition("=")
        if not name:
            raise InvalidValueError(f"--input takes NAME=N,3,224,224, not {entry!r}.")
        items = [size.strip() for size in sizes.split(",") if size]
        shapes[name] = [int(n) if n.removeprefix("-").isdecimal() else n for n in items]
    return cc.Design.open(file, weights, shapes, outputs, _key(key_file))


@file_commands.command()
def summary(
    file: File,
    weights: Weights = None,
    key_file: KeyFile = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """Print each node's output shape, parameters and multiply-adds."""
    with _reporting(as_json):
        table = _open(file, weights, key_file, inputs, outputs).summary()
        _say(as_json, vars(table) | {"rows": [row._asdict() for row in table.rows]}, str(table))


@file_commands.command()
def draw(
    file: File,
    picture: Annotated[Path, typer.Argument(help="A .svg, .png, .pdf or .dot file.")],
    depth: Annotated[int | None, typer.Option(min=0, help="Levels of groups to open.")] = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """Draw the network."""
    with _reporting(as_json):
        _open(file, weights, key_file, inputs, outputs).draw(picture, depth)
        _say(as_json, {"files": [str(picture)]}, f"Wrote {picture}.")


@file_commands.command()
def check(
    file: File,
    target: Annotated[
        str | None, typer.Option(help="Also require that it can go there: onnx, mindir, torch, ….")
    ] = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """List the network's problems. Exits with 1 if one of them keeps it from running."""
    with _reporting(as_json):
        design = _open(file, weights, key_file, inputs, outputs)
        problems = list(design.problems)
        if target is not None:
            by_target = design.export_problems()
            key = next((each for each in (target, f".{target}") if each in by_target), None)
            if key is None:
                raise InvalidValueError(f"--target is one of {list(by_target)}, not {target!r}.")
            problems += [p for p in [by_target[key]] if p and p not in problems]
    failed = any(problem.severity == "error" for problem in problems)
    rows = [{"node": p.node, "severity": p.severity, "message": p.message} for p in problems]
    text = "\n".join(f"{p.severity}: {p.message}" for p in problems) or "No problems."
    _say(as_json, {"ok": not failed, "problems": rows}, text)
    raise typer.Exit(int(failed))


@file_commands.command()
def convert(
    file: File,
    result: Annotated[Path, typer.Argument(help="Its suffix says what to write.")],
    target: Annotated[str | None, typer.Option(help="For a .py file: mindspore, torch, ….")] = None,
    result_key_file: Annotated[Path | None, typer.Option(help="A key to encrypt it with.")] = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """Write the network in another format, and check the result."""
    from cellcraft.exporting import ExportReport

    with _reporting(as_json):
        design = _open(file, weights, key_file, inputs, outputs)
        if result.suffix.lower() != ".json":
            key = _key(result_key_file)
            report = design.export(result, target, key=key)
        elif target or result_key_file:
            raise InvalidValueError("A design file has no target, and is not encrypted.")
        else:
            design.save(result)
            report = ExportReport((result,))
        _say(as_json, vars(report) | {"files": list(map(str, report.files))}, str(report))


@file_commands.command()
def diff(a: File, b: File, key_file: KeyFile = None, as_json: AsJson = False) -> None:
    """Compare two networks. Exits with 1 if they differ."""
    from cellcraft_kernel.runtime.encryption import is_encrypted

    with _reporting(as_json):
        keys = [key_file if key_file and is_encrypted(read_bytes(f)) else None for f in (a, b)]
        found = cc.diff(_open(a, None, keys[0], None, None), _open(b, None, keys[1], None, None))
    facts = vars(found) | {"changes": [change._asdict() for change in found.changes]}
    if found.largest_difference == float("inf"):
        facts["largest_difference"] = None  # JSON has no infinity.
    _say(as_json, facts, str(found))
    raise typer.Exit(int(bool(found)))

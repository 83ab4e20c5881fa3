"""The commands that work on files. They exit with 1 for a finding, and with 2 on an error."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import cellcraft as cc
from cellcraft.cli.arguments import (
    AsJson,
    File,
    KeyFile,
    Reading,
    Weights,
    pairs,
    read_key,
    reporting,
    say,
)
from cellcraft_kernel.errors import InvalidValueError

file_commands = typer.Typer()

Inputs = Annotated[
    list[str] | None, typer.Option("--input", help="A tensor to start at: NAME=N,3,224,224.")
]
Outputs = Annotated[list[str] | None, typer.Option("--output", help="A tensor or node to end at.")]


def _checkpoint(file: Path, key_file: Path | None) -> dict[str, Any] | None:
    """The file's tensors, if it holds no network."""
    from cellcraft.files.opening import holds_only_weights

    return (
        cc.load_checkpoint(file, dec_key=read_key(key_file)) if holds_only_weights(file) else None
    )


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
    return cc.Design.open(file, weights, shapes, outputs, read_key(key_file))


@file_commands.command()
def summary(
    file: File,
    weights: Weights = None,
    key_file: KeyFile = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """Print each node's output shape, parameters and multiply-adds, or a checkpoint's tensors."""
    with reporting(as_json):
        if (tensors := _checkpoint(file, key_file)) is not None:
            kinds = {
                n: "text" if isinstance(t, str) else str(t.value.desc) for n, t in tensors.items()
            }
            say(as_json, {"tensors": kinds}, "\n".join(f"{n}: {k}" for n, k in kinds.items()))
            return
        table = _open(file, weights, key_file, inputs, outputs).summary()
        say(as_json, vars(table) | {"rows": [row._asdict() for row in table.rows]}, str(table))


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
    with reporting(as_json):
        _open(file, weights, key_file, inputs, outputs).draw(picture, depth)
        say(as_json, {"files": [str(picture)]}, f"Wrote {picture}.")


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
    with reporting(as_json):
        is_checkpoint = target is None and _checkpoint(file, key_file)
        design = None if is_checkpoint else _open(file, weights, key_file, inputs, outputs)
        problems = [] if design is None else list(design.problems)
        if design is not None and target is not None:
            by_target = design.export_problems()
            key = next((each for each in (target, f".{target}") if each in by_target), None)
            if key is None:
                raise InvalidValueError(f"--target is one of {list(by_target)}, not {target!r}.")
            problems += [p for p in [by_target[key]] if p and p not in problems]
    failed = any(problem.severity == "error" for problem in problems)
    rows = [{"node": p.node, "severity": p.severity, "message": p.message} for p in problems]
    text = "\n".join(f"{p.severity}: {p.message}" for p in problems) or "No problems."
    say(as_json, {"ok": not failed, "problems": rows}, text)
    raise typer.Exit(int(failed))


@file_commands.command()
def convert(
    file: File,
    result: Annotated[Path, typer.Argument(help="Its suffix says what to write.")],
    target: Annotated[str | None, typer.Option(help="For a .py file: mindspore, torch, ….")] = None,
    result_key_file: Annotated[Path | None, typer.Option(help="A key to encrypt it with.")] = None,
    check: Annotated[bool, typer.Option(help="Run a model file beside the original.")] = True,
    prepare: Annotated[
        bool, typer.Option(help="For ONNX: raw inputs in, and answers out.")
    ] = False,
    opset: Annotated[
        int | None, typer.Option(help="For ONNX. Else the lowest that serves.")
    ] = None,
    precision: Annotated[
        Literal["float32", "float16", "int8"], typer.Option(help="Of an ONNX model's weights.")
    ] = "float32",
    samples: Annotated[
        str | None, typer.Option(help="Data on which to calibrate int8, and to score a precision.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="The labels' column in --samples.")] = None,
    read: Reading = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """Write the network in another format, and check the result."""
    from cellcraft.files.exporting import ExportReport
    from cellcraft.files.opening import holds_only_weights
    from cellcraft.training import shrinking

    with reporting(as_json):
        key, measured = read_key(result_key_file), []
        options: dict[str, Any] = {"prepare": prepare, "opset": opset}
        if (prepare or opset or precision != "float32") and result.suffix.lower() != ".onnx":
            raise InvalidValueError("--prepare, --opset and --precision are for a .onnx file.")
        if precision == ("float32" if samples else "int8"):
            raise InvalidValueError("--samples goes with --precision, and int8 needs it.")
        if holds_only_weights(result) and (tensors := _checkpoint(file, key_file)):
            cc.save_checkpoint(tensors, result, enc_key=key)
            report = ExportReport((result,))
        elif result.suffix.lower() != ".json":
            design = _open(file, weights, key_file, inputs, outputs)
            parts = _parts(design, samples, label, read) if samples else (None, None)
            report = shrinking.export_in(
                design, result, precision, parts[0], target=target, key=key, check=check, **options
            )
            if precision != "float32":
                measured = shrinking.before_and_after(design, precision, *parts, **options)
        elif target or key:
            raise InvalidValueError("A design file has no target, and is not encrypted.")
        else:
            _open(file, weights, key_file, inputs, outputs).save(result)
            report = ExportReport((result, result.with_suffix(".safetensors")))
        facts = vars(report) | {"files": list(map(str, report.files))}
        facts |= {"precisions": [each.as_json() for each in measured]} if measured else {}
        say(as_json, facts, "\n".join(map(str, [report, *measured])))


def _parts(
    design: cc.Design, source: str, label: str | None, read: list[str] | None
) -> tuple[cc.data.Dataset, cc.data.Dataset | None]:
    """The training and the test part, as `cellcraft train` would give them to the design."""
    from cellcraft.cli.reading import training_data
    from cellcraft.training.shrinking import parts_of

    encoding, label = design.encoding, label or design.encoding.label
    options: dict[str, Any] = {"normalize": bool(encoding.input_scale)} if any(encoding) else {}
    options |= pairs("--read", read) | ({"label": label} if label else {})
    return parts_of(cc.Trainer(design, *training_data(design, source, None, options)))


@file_commands.command()
def diff(a: File, b: File, key_file: KeyFile = None, as_json: AsJson = False) -> None:
    """Compare two networks or checkpoints. Exits with 1 if they differ."""
    with reporting(as_json):
        found = cc.diff(a, b, key=read_key(key_file))
    facts = vars(found) | {"changes": [change._asdict() for change in found.changes]}
    if found.largest_difference == float("inf"):
        facts["largest_difference"] = None  # JSON has no infinity.
    say(as_json, facts, str(found))
    raise typer.Exit(int(bool(found)))

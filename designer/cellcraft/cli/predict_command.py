"""`cellcraft predict`."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import cellcraft as cc
from cellcraft.cli.arguments import (
    AsJson,
    KeyFile,
    Network,
    Reading,
    Threads,
    Weights,
    harmless,
    open_network,
    pairs,
    remark,
    reporting,
    say,
)
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Array

Answer = dict[str, Any]
"""A sample's file, its row if the file has several, its prediction, and perhaps its chance."""

MOST_COLUMNS = 16_000
"""About what a spreadsheet opens."""
_KEPT_AS_TYPED = re.compile(r"0|[1-9]\d{0,13}|[./\\_~]+[^\W\d].*")
"""Whole numbers and paths that a spreadsheet shows as they are."""


def predict(
    model: Network,
    files: Annotated[
        list[Path], typer.Argument(help="Pictures, texts, tables, arrays or folders.")
    ],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a table for a spreadsheet.")] = False,
    result: Annotated[Path | None, typer.Option("--to", help="Write that table to a file.")] = None,
    read: Reading = None,
    threads: Threads = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Answer for each picture, text or row, prepared as the network's training data was."""
    from cellcraft.cli.samples import batches

    with reporting(as_json):
        if result is not None and result.resolve() in [file.resolve() for file in files]:
            raise FileError(f"{result} is one of the files to read. Give --to another name.")
        design, options = open_network(model, weights, key_file), pairs("--read", read)
        runner = cc.Model(design, context=cc.Context(threads=threads))
        if len(outputs := [name for name in design.outputs if name != "loss"]) > 1:
            remark(f"Of the outputs {', '.join(outputs)}, this gives the first.")
        answers = [
            place | answer
            for places, inputs in batches(design, runner, files, options)
            for place, answer in zip(places, _answers(runner, inputs), strict=True)
        ]
        if result is not None:
            write_atomically(result, _as_csv(answers).encode("utf-8-sig", "replace"))
            facts = {"files": [str(result)], "rows": len(answers)}
            say(as_json, facts, f"Wrote {len(answers):,} row(s) to {result}.")
        elif as_csv and not as_json:
            typer.echo(_as_csv(answers).encode(errors="replace"), nl=False)
        else:
            say(as_json, {"predictions": answers}, "\n".join(map(_as_line, answers)))


def _answers(model: cc.Model, inputs: list[Any]) -> Iterator[Answer]:
    from cellcraft.inside.results import predictions, probabilities

    encoding, scores = model.session.inputs.encoding, predictions(model, inputs)
    answers = encoding.answers(scores)
    if encoding.classes and isinstance(answers, list):
        if not np.isfinite(scores.max(1)).all():
            raise InvalidValueError("The network's scores are not numbers: its training diverged.")
        for answer, chances in zip(answers, probabilities(scores), strict=True):
            yield {"prediction": answer, "chance": round(float(chances.max()), 6)}
    else:
        for answer in answers:
            yield {"prediction": answer if isinstance(answer, str) else _numbers(answer)}


def _numbers(values: Array) -> Any:
    """A number or nested lists, with float32's own digits. JSON's null stands for a NaN."""
    values = values.reshape(()) if values.size == 1 else values
    if values.dtype.kind != "f":
        return values.tolist()
    exact = values.astype(str).astype(float)
    return np.where(np.isfinite(exact), exact, None).tolist()  # type: ignore[call-overload]


def _as_line(answer: Mapping[str, Any]) -> str:
    place = answer["file"] + (f", row {answer['row']}" if "row" in answer else "")
    prediction, chance = answer["prediction"], answer.get("chance")
    if isinstance(prediction, list):
        prediction = np.array2string(np.array(prediction), 1000, threshold=20)
    return f"{place}: {prediction}" + ("" if chance is None else f" ({chance:.1%})")


def _as_csv(answers: list[Answer]) -> str:
    from cellcraft.lessons.grading import spreadsheet_text

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        value = harmless(value)
        return value if _KEPT_AS_TYPED.fullmatch(value) else spreadsheet_text(value)

    rows = []
    for answer in answers:
        row = dict(answer)
        if isinstance(row["prediction"], list):
            numbers = np.ravel(row.pop("prediction")).tolist()
            if len(numbers) > MOST_COLUMNS:
                raise InvalidValueError(
                    f"Each answer has {len(numbers):,} numbers, too many for a table. Use --json."
                )
            row |= {f"prediction {place + 1}": number for place, number in enumerate(numbers)}
        rows.append({name: cell(value) for name, value in row.items()})
    text = io.StringIO()
    names = sorted(
        {name: None for row in rows for name in row}, key=lambda n: n not in ("file", "row")
    )
    writer = csv.DictWriter(text, names, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()

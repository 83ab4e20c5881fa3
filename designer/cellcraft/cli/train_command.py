"""`cellcraft train`."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cellcraft as cc
from cellcraft.cli.arguments import (
    AsJson,
    KeyFile,
    Reading,
    Threads,
    Weights,
    open_network,
    pairs,
    remark,
    reporting,
    say,
)
from cellcraft_kernel.errors import FileError, InvalidValueError

if TYPE_CHECKING:
    from cellcraft.training.runs import Run


def train(
    design: Annotated[
        str, typer.Argument(help="A design or a model file, a published model, or a template.")
    ],
    data: Annotated[
        str, typer.Argument(help="A table, a text, arrays, a folder, or fashion_mnist, moons, ….")
    ],
    label: Annotated[str | None, typer.Option(help="The column that is to be learned.")] = None,
    test: Annotated[
        Path | None, typer.Option(help="Test data, in place of a fifth of DATA.")
    ] = None,
    read: Reading = None,
    epochs: Annotated[int | None, typer.Option(help="How many passes over the data.")] = None,
    steps: Annotated[int | None, typer.Option(help="How many updates, in place of epochs.")] = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="Any other setting, such as optimizer=SGD.")
    ] = None,
    fit: Annotated[
        bool, typer.Option("--fit", help="Resize the network to suit the data.")
    ] = False,
    runs: Annotated[Path | None, typer.Option(help="The folder in which runs are kept.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a run that was cut off.")
    ] = False,
    run: Annotated[
        int | None, typer.Option(help="Which run to go on with, if not the last.")
    ] = None,
    result: Annotated[
        Path | None, typer.Option("--to", help="Also write the trained network to this file.")
    ] = None,
    threads: Threads = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Train a network, and record the run. DESIGN's own file stays as it is.

    Ctrl-C pauses the run, which exits with 1. The same command with --resume goes on with it.
    """
    from cellcraft.cli.reading import training_data
    from cellcraft.templates import TEMPLATES
    from cellcraft.training.runs import Runs, folder_for
    from cellcraft.training.settings import check_names
    from cellcraft_kernel.graph.randomness import seeded
    from cellcraft_kernel.training.callbacks import Progress

    with reporting(as_json):
        named = {"epochs": epochs, "steps": steps, "batch_size": batch_size, "seed": seed}
        named_too: dict[str, Any] = named | {"learning_rate": learning_rate}
        chosen = pairs("--set", settings) | {n: v for n, v in named_too.items() if v is not None}
        check_names(chosen)
        if result is not None and not result.absolute().parent.is_dir():
            raise FileError(f"Cannot write {result}: there is no folder {result.parent}.")
        is_template = design in TEMPLATES and not Path(design).exists()
        options = pairs("--read", read) | ({} if label is None else {"label": label})
        with seeded(abs(seed or 0)):  # It decides the weights that the file does not hold.
            network = (
                TEMPLATES[design]() if is_template else open_network(design, weights, key_file)
            )
            kept = Runs(runs or folder_for(network))
            parts = training_data(network, data, test, options)
            trainer = cc.Trainer(
                network, *parts, runs=kept, threads=threads, callbacks=Progress(), **chosen
            )
            if resume or run is not None:
                trainer.resume(_last_unfinished(kept, parts[0].name) if run is None else run)
            elif fit or is_template:
                trainer.fit_network()
            elif problems := trainer.problems:
                advice = " With --fit, it is changed to suit the data." * bool(problems[0].fixes)
                raise InvalidValueError(f"{problems[0].message}{advice}")
            _ = network.parameters
        with _termination_as_interrupt(), suppress(KeyboardInterrupt):
            trainer.train()
        if trainer.run is None or trainer.record is None or trainer.saving_trouble:
            raise FileError(f"The run was not kept. {trainer.saving_trouble}".strip())
        record, files = trainer.record, list[str]()
        if result is not None and record.state == "finished":
            files = _write(network, result)
        for diagnosis in trainer.diagnoses:
            remark(f"{diagnosis.message} {diagnosis.remedy}")
    lines = [f"Run {trainer.run.id} {record.state} after {record.steps:,} steps."]
    lines += [record.message] * bool(record.message) + [*map(str, record.scores.values())]
    lines += [f"It is kept in {trainer.run.folder}.", *(f"Wrote {file}." for file in files)]
    lines += ["To go on, repeat the command with --resume."] * record.can_go_on
    facts = {"run": trainer.run.id, "folder": str(trainer.run.folder), "files": files}
    facts |= {"loss": record.loss, "accuracy": record.accuracy}
    told = {"state", "message", "steps", "seconds", "settings", "scores", "diagnoses"}
    say(as_json, facts | record.model_dump(mode="json", include=told), "\n".join(lines))
    raise typer.Exit(int(record.state != "finished"))


def _last_unfinished(runs: cc.Runs, data: str) -> Run:
    found = [run for run in runs if run.record.can_go_on and run.record.data == data]
    if not found:
        raise InvalidValueError(
            f"{runs.folder} has no paused or interrupted run on {data or 'this data'}. Leave out "
            "--resume to start one."
        )
    return found[-1]


def _write(network: cc.Design, path: Path) -> list[str]:
    if path.suffix.lower() != ".json":
        return list(map(str, network.export(path).files))
    network.save(path)
    return [str(path), str(path.with_suffix(".safetensors"))]


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """A batch system ends a job with SIGTERM, which should leave a run that can go on."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

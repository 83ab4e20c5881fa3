"""The `cellcraft` command."""

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from cellcraft.bundled import FIRST_NOTEBOOK, copy_notebooks
from cellcraft.cli.file_commands import file_commands

app = typer.Typer(
    help="Design neural networks in a notebook.", add_completion=False, no_args_is_help=True
)

app.add_typer(file_commands)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[Path, typer.Option(help="Where your notebooks and designs are kept.")] = Path(
        "cellcraft-notebooks"
    ),
) -> None:
    """Open JupyterLab on the first notebook. Other options are passed on to JupyterLab."""
    try:
        copy_notebooks(folder)
    except OSError as error:
        typer.echo(
            f"Cannot use {folder}: {error.strerror}. Choose another with --folder.", err=True
        )
        raise typer.Exit(1) from None
    _serve(folder, FIRST_NOTEBOOK, context.args)


def _serve(folder: Path, notebook: str, options: list[str]) -> None:
    """Run JupyterLab in this process, so that on every system it alone answers Ctrl-C."""
    from jupyterlab.labapp import LabApp

    if not any("default_url" in option for option in options):  # Jupyter refuses it twice.
        options = [f"--LabApp.default_url=/lab/tree/{quote(notebook)}", *options]
    os.chdir(folder)
    LabApp.launch_instance(options)


@app.command()
def warm() -> None:
    """Compile the CPU kernels now, so that nobody waits for them in class."""
    from tqdm import tqdm

    from cellcraft_kernel.devices import cpu

    with tqdm(desc="Compiling kernels", unit="kernel") as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        cpu.warm(show)


@app.command()
def grade(
    exercise: Annotated[str, typer.Argument(help="One of the course's, or FILE.py:VARIABLE.")],
    folder: Annotated[Path, typer.Argument(help="The files that were handed in.")],
    csv: Annotated[Path, typer.Option(help="Where the marks go.")] = Path("marks.csv"),
) -> None:
    """Mark a folder of submissions, without running any of their code."""
    from cellcraft.lessons import grading
    from cellcraft_kernel.errors import CellcraftError

    try:
        marks = grading.grade(grading.find_exercise(exercise), folder, csv)
    except CellcraftError as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(2) from None
    for student, feedback, trouble in marks:
        score = "not marked" if feedback is None else f"{feedback.score}/{len(feedback.outcomes)}"
        typer.echo(f"{student!r}: {score} {trouble}".rstrip())
    typer.echo(f"Wrote {len(marks)} row(s) to {csv}.")

"""The `cellcraft` command."""

from pathlib import Path
from typing import Annotated

import typer

from cellcraft.cli.file_commands import file_commands
from cellcraft.cli.generate_command import generate
from cellcraft.cli.lab_command import lab
from cellcraft.cli.predict_command import predict
from cellcraft.cli.train_command import train

app = typer.Typer(
    help="Design neural networks in a notebook.", add_completion=False, no_args_is_help=True
)

app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    options_metavar="[OPTIONS] [FILE]",
)(lab)
for command in (train, predict, generate):
    app.command()(command)
app.add_typer(file_commands)


@app.command()
def warm() -> None:
    """Compile the CPU kernels now, so that nobody waits for them in class."""
    from tqdm import tqdm

    from cellcraft_kernel.devices import cpu

    with tqdm(desc="Compiling kernels", unit="kernel") as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        cpu.warm(show, everything=True)


@app.command()
def grade(
    exercise: Annotated[str, typer.Argument(help="One of the course's, or FILE.py:VARIABLE.")],
    folder: Annotated[Path, typer.Argument(help="The files that were handed in.")],
    csv: Annotated[Path, typer.Option(help="Where the marks go.")] = Path("marks.csv"),
    seconds: Annotated[float, typer.Option(help="The time that each file may take.")] = 30,
    megabytes: Annotated[int, typer.Option(help="The memory that each file may take.")] = 4000,
) -> None:
    """Mark a folder of submissions, without running any of their code."""
    from cellcraft.lessons import grading
    from cellcraft_kernel.errors import CellcraftError

    try:
        marks = grading.grade(grading.find_exercise(exercise), folder, csv, seconds, megabytes)
    except CellcraftError as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(2) from None
    if not marks:
        typer.echo(f"{folder} has nothing to mark, so {csv} was not written.", err=True)
        raise typer.Exit(2)
    for student, feedback, trouble in marks:
        score = "not marked" if feedback is None else f"{feedback.score}/{len(feedback.outcomes)}"
        typer.echo(f"{student!r}: {score} {trouble}".rstrip())
    typer.echo(f"Wrote {len(marks)} row(s) to {csv}.")

"""The `cellcraft` command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

FIRST_NOTEBOOK = "01-first-network.ipynb"

app = typer.Typer(
    help="Design neural networks in a notebook.", add_completion=False, no_args_is_help=True
)


def bundled_notebooks() -> Path:
    """The wheel's folder, or the checkout's in an editable install."""
    package = Path(__file__).parent
    return (
        package / "notebooks"
        if (package / "notebooks").is_dir()
        else package.parents[1] / "notebooks"
    )


def copy_notebooks(folder: Path) -> None:
    """Copy the notebooks that `folder` lacks. The user's own copies are never touched."""
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in bundled_notebooks().glob("*.ipynb"):
        if not os.path.lexists(folder / notebook.name):
            shutil.copyfile(notebook, folder / notebook.name)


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
    command = [sys.executable, "-m", "jupyterlab", FIRST_NOTEBOOK, *context.args]
    os.chdir(folder)
    if os.name == "posix":
        os.execv(sys.executable, command)  # JupyterLab itself must get Ctrl-C and other signals.
    raise typer.Exit(subprocess.call(command))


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

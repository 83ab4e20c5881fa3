"""`cellcraft lab`: JupyterLab on the first notebook, or on a canvas with one file."""

import itertools
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from cellcraft.bundled import FIRST_NOTEBOOK, copy_notebooks
from cellcraft.cli.arguments import (
    AsJson,
    KeyFile,
    Weights,
    is_published,
    network_file,
    open_network,
    reporting,
    say,
)

FOR_JUPYTER = (".ipynb", ".py", ".md", ".txt", ".csv")
STARTER = Path(__file__).with_name("fill_window.js")
SWITCHES = ("--no-browser", "--allow-root", "--debug", "--expose-app-in-browser")
"""Those of JupyterLab's options that take no value, so that a file's name may follow them."""


def lab(
    context: typer.Context,
    folder: Annotated[Path, typer.Option(help="Where your notebooks and designs are kept.")] = Path(
        "cellcraft-notebooks"
    ),
    weights: Weights = None,
    key_file: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Open JupyterLab on the first notebook, or a FILE on a canvas that fills the window.

    FILE is a design or a model file, a run's folder, or a published model. Other options are passed
    on to JupyterLab.
    """
    options = list(context.args)
    source = _take_file(options)
    with reporting(as_json):
        cell = "" if source is None else _cell(source, weights, key_file)
    try:
        if source is None:
            copy_notebooks(folder)
        else:
            notebook = _notebook(folder, Path(source).name, cell)
    except OSError as error:
        trouble = f"Cannot use {folder}: {error.strerror}. Choose another with --folder."
        say(as_json, {"error": trouble}, trouble, err=not as_json)
        raise typer.Exit(1) from None
    if source is None:
        _serve(folder, FIRST_NOTEBOOK, options, as_json)
        return
    with tempfile.TemporaryDirectory(prefix="cellcraft-") as pages:
        _write_pages(Path(pages), notebook, cell)
        own = [f"--LabApp.templates_dir={pages}"]
        own += [switch for switch in ["--expose-app-in-browser"] if switch not in options]
        _serve(folder, notebook, [*own, *options], as_json)


def _take_file(options: list[str]) -> str | None:
    """Remove the one argument that is not for JupyterLab, which opens notebooks and folders."""
    for place, word in enumerate(options):
        before = options[place - 1] if place else ""
        is_value = before.startswith("-") and "=" not in before and before not in SWITCHES
        if word.startswith("-") or is_value or word.endswith(FOR_JUPYTER):
            continue
        if is_published(word) or network_file(word).is_file():
            return options.pop(place)
        if Path(word).suffix and not Path(word).exists():
            return options.pop(place)  # Opening it says that it is missing.
    return None


def _cell(source: str, weights: Path | None, key_file: Path | None) -> str:
    """The code that shows the network. A file that cannot be opened is refused here, at once."""
    if weights is None and is_published(source):
        opened = f"cc.Design.from_pretrained({source!r})"
    else:
        open_network(source, weights, key_file)
        file = network_file(source)
        words = [repr(str(file)), *[f"weights={str(weights)!r}"] * bool(weights)]
        words += [f"key=open({str(key_file)!r}, 'rb').read()"] * bool(key_file)
        opened = f"cc.Design.open({', '.join(words)})" if len(words) > 1 else words[0]
        if file != Path(source) and file.parent.name.isdecimal():
            # A design file is edited in place, but a run's must stay as the run left it.
            opened = f"cc.Runs({str(file.parent.parent)!r})[{int(file.parent.name)}].open()"
    start = f"import os\n\nimport cellcraft as cc\n\nos.chdir({str(Path.cwd())!r})"
    return f"{start}\ndesigner = cc.Designer({opened})\ndesigner"


def _notebook(folder: Path, name: str, cell: str) -> str:
    """The name of a notebook that begins with this cell: one from last time, or a new one."""
    import nbformat

    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w.-]+", "-", name)[:80].strip(".-") or "network"
    for number in itertools.count(1):
        path = folder / f"{stem}{f'-{number}' * (number > 1)}.ipynb"
        if not os.path.lexists(path):
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            version: Any = nbformat.v4
            notebook = version.new_notebook(cells=[version.new_code_cell(cell)], metadata=kernel)
            path.write_text(version.writes(notebook), encoding="utf-8")
        try:
            if "".join(json.loads(path.read_bytes())["cells"][0]["source"]) == cell:
                return path.name
        except (ValueError, LookupError, TypeError):
            continue
    raise AssertionError


def _write_pages(pages: Path, notebook: str, cell: str) -> None:
    """JupyterLab's own pages, with a script that runs the cell, which it never does by itself."""
    from jupyterlab.commands import get_app_dir

    for page in (Path(get_app_dir()) / "static").glob("*.html"):
        shutil.copyfile(page, pages / page.name)
    index = pages / "index.html"
    # Quoted, no path can end the script or be taken for a part of the template.
    target = quote(json.dumps({"notebook": notebook, "cell": cell}), safe="")
    script = STARTER.read_text(encoding="utf-8")
    tag = f'<script type="module" id="cellcraft-start" data-target="{target}">{script}</script>'
    html = index.read_text(encoding="utf-8")
    raw = "{% raw %}" + tag + "{% endraw %}"
    index.write_text(html.replace("</body>", f"{raw}</body>"), encoding="utf-8")


def _serve(folder: Path, notebook: str, options: list[str], as_json: bool) -> None:
    """Run JupyterLab in this process, so that on every system it alone answers Ctrl-C."""
    from jupyterlab.labapp import LabApp

    if not any("default_url" in option for option in options):  # Jupyter refuses it twice.
        options = [f"--LabApp.default_url=/lab/tree/{quote(notebook)}", *options]
    os.chdir(folder)
    if not as_json:
        LabApp.launch_instance(options)
        return
    server = LabApp.initialize_server(options)
    token = server.identity_provider.token
    address = f"{server.connection_url}{server.default_url.removeprefix(server.base_url)}"
    facts = {
        "url": address + f"?token={token}" * bool(token),
        "notebook": str(Path(notebook).absolute()),
    }
    server.io_loop.add_callback(say, True, facts, "")
    server.start()

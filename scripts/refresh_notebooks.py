"""Run the course, and store each notebook's outputs so that it reads well without a kernel.

python -m scripts.refresh_notebooks [04 07 …]
"""

import sys
import tempfile
import time
from pathlib import Path

import nbclient
import nbformat

from cellcraft.bundled import NOTEBOOKS, copy_notebooks

WIDGET = "application/vnd.jupyter.widget-view+json"


def is_worth_keeping(output: nbformat.NotebookNode) -> bool:
    """A widget needs its kernel, and what goes to stderr is progress, or has this run's paths."""
    return WIDGET not in output.get("data", {}) and output.get("name") != "stderr"


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        copy_notebooks(Path(folder))
        nbclient.NotebookClient(
            notebook,
            store_widget_state=False,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": folder}},
        ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(is_worth_keeping, cell.outputs))
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        if path.name.startswith(tuple(sys.argv[1:]) or ""):
            started = time.perf_counter()
            refresh(path)
            seconds, size = time.perf_counter() - started, path.stat().st_size
            print(f"{path.name}: {seconds:.0f} s, {size // 1000} kB")

"""Run the course, and store each notebook's outputs so that it reads well without a kernel.

    python -m scripts.refresh_notebooks [04 07 …]

Jupyter hides the SVG of a notebook that it has not run, and GitHub drops styles from HTML. Both
show PNG, so Chromium photographs each picture, and only that is stored.
"""

import base64
import io
import shutil
import sys
import tempfile
import time
from pathlib import Path

import nbclient
import nbformat
from PIL import Image
from playwright.sync_api import sync_playwright

from cellcraft.bundled import NOTEBOOKS, copy_notebooks

WIDGET = "application/vnd.jupyter.widget-view+json"
WIDEST, TALLEST = 860, 640
"""In pixels. Notebook 7 crops a cell with a tall output, and leaves it so when it is run."""
SCALE, COLOURS = 1.5, 128
PAGE = f"""<style>
body {{ font: 13px sans-serif }}
main {{ width: fit-content; max-width: {WIDEST}px; padding: 4px; background: white }}
main > img {{ display: block; max-width: 100%; max-height: {TALLEST - 8}px }}
</style>"""


def is_worth_keeping(output: nbformat.NotebookNode) -> bool:
    """A widget needs its kernel, and what goes to stderr is progress, or has this run's paths."""
    return WIDGET not in output.get("data", {}) and output.get("name") != "stderr"


def markup_to_photograph(data: dict[str, str]) -> str:
    """What a trusted notebook would show, if that is a picture or is styled as one."""
    page = data.get("text/html", "")
    if "<img" in page or "background:" in page:
        return page
    drawing = data.get("image/svg+xml", "")
    return drawing and f'<img src="data:image/svg+xml;base64,{encoded(drawing.encode())}">'


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def photograph(outputs: list[nbformat.NotebookNode]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(device_scale_factor=SCALE)
        for output in outputs:
            if markup := markup_to_photograph(output.get("data", {})):
                page.set_content(f"{PAGE}<main>{markup}</main>")
                picture, file = (
                    Image.open(io.BytesIO(page.locator("main").screenshot())),
                    io.BytesIO(),
                )
                picture.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(
                    file, "PNG", optimize=True
                )
                words = output.data["text/plain"]
                output.data = {"image/png": encoded(file.getvalue()), "text/plain": words}
                output.metadata = {"image/png": {"width": round(picture.width / SCALE)}}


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
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in cells:
        cell.outputs = list(filter(is_worth_keeping, cell.outputs))
    photograph([output for cell in cells for output in cell.outputs])
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        if path.name.startswith(tuple(sys.argv[1:]) or ""):
            started = time.perf_counter()
            refresh(path)
            seconds, size = time.perf_counter() - started, path.stat().st_size
            print(f"{path.name}: {seconds:.0f} s, {size // 1000} kB")

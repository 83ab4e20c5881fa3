"""How quickly the canvas opens and follows an edit, in JupyterLab and Chromium.

    python -m benchmarks.canvas

An edit is timed from the key press to the frame after the canvas has changed, with autosave on.
Opening is timed from running `cc.Designer(path=…)` to the first frame that shows nodes.
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import cellcraft as cc
from cellcraft import nn
from tests.browser import jupyter
from tests.browser.canvas import Canvas

EDITS, OPENINGS = 7, 3
WIDTH = 8

WATCH = """([selector, text, present]) => {
    let start = performance.now();
    addEventListener("keydown", event => { start = event.timeStamp; }, {capture: true, once: true});
    const shows = () => [...document.querySelectorAll(selector)]
        .some(element => element.textContent.includes(text));
    window.elapsed = new Promise(resolve => {
        const observer = new MutationObserver(() => {
            if (shows() !== present) return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(document.body, {subtree: true, childList: true, characterData: true});
    });
}"""


class Flat(nn.Cell):
    """Residual steps of three nodes each, with no container that could be collapsed."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.conv1 = nn.Conv2d(3, WIDTH, 3)
        for step in range(steps):
            setattr(self, f"mix{step}", nn.Conv2d(WIDTH, WIDTH, 1))

    def construct(self, x):
        x = self.conv1(x)
        for step in range(self.steps):
            x = x + cc.ops.relu(getattr(self, f"mix{step}")(x))
        return x


def flat(nodes):
    return cc.Design.from_cell(Flat(nodes // 3), cc.TensorDesc(("N", 3, 32, 32)))


def nested(nodes):
    """A CellList of blocks of ten nodes, counting each block with its Input and Output."""
    design = cc.Design()
    design.add("Conv2d", name="conv1", out_channels=WIDTH)
    layers = [design.add(name) for name in ("Conv2d", "BatchNorm2d", "ReLU") * 2 + ("Dropout",)]
    design.repeat(design.group(layers, "Unit"), nodes // 10)
    return design


DESIGNS = {
    "ResNet-18": cc.templates.resnet18,
    "nested, 500": partial(nested, 500),
    "nested, 5,000": partial(nested, 5000),
    "flat, 500": partial(flat, 500),
    "flat, 5,000": partial(flat, 5000),
}


def timed(page, act, selector, text, present=True):
    page.evaluate(WATCH, [selector, text, present])
    act()
    return page.evaluate("elapsed")


def measure(notebook, path):
    """Medians in milliseconds: opening, changing every shape, and inserting a node."""
    page, openings, changes, insertions = notebook.page, [], [], []
    for _ in range(OPENINGS):
        notebook.execute("if 'designer' in globals(): designer.close()")
        notebook.write(f"designer = cc.Designer(path={str(path)!r}); designer")
        run = partial(notebook.command, "notebook:run-all-cells")
        openings.append(timed(page, run, ".cc-card", "x"))
    canvas = Canvas(notebook)
    canvas.focus()
    enter = partial(canvas.press, "Enter")
    for number in range(EDITS):
        canvas.select("x")
        size = 64 + 32 * number
        field = canvas.inspector.get_by_label("shape", exact=True)
        field.fill(f"{field.input_value().rsplit(',', 2)[0]}, {size}, {size})")
        notebook.ask()
        changes.append(timed(page, enter, ".cc-wire", f"×{size}×{size}"))
        page.keyboard.type("Tanh")
        notebook.ask()
        insertions.append(timed(page, enter, ".cc-card", "Tanh"))
        canvas.expect_selected("tanh")
        timed(page, partial(canvas.press, "Delete"), ".cc-card", "Tanh", present=False)
    return [statistics.median(times) for times in (openings, changes, insertions)]


def measure_stop(notebook):
    page, times = notebook.page, []
    notebook.run("designer = cc.Designer(cc.templates.resnet8()); designer")
    canvas = Canvas(notebook)
    canvas.focus()
    for _ in range(EDITS):
        timed(page, partial(canvas.press, "Control+Enter"), ".cc-run", "Epoch 1 of")
        times.append(timed(page, partial(canvas.press, "Control+."), ".cc-run", "Stopped"))
    return max(times)


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter.serve(Path(home)) as server,
        jupyter.chromium() as browser,
    ):
        notebook = jupyter.Notebook(browser, server)
        notebook.execute(
            "import cellcraft as cc, cellcraft_widgets\n"
            "from cellcraft_kernel.devices import cpu; cpu.warm()"
        )
        print("| design | nodes | open | change every shape | insert a node |")
        print("|---|--:|--:|--:|--:|")
        for number, (name, make) in enumerate(DESIGNS.items()):
            design, path = make(), server.folder / f"{number}.design.json"
            design.save(path)
            figures = " | ".join(f"{figure:,.0f} ms" for figure in measure(notebook, path))
            print(f"| {name} | {len(design.nodes):,} | {figures} |", flush=True)
        print(f"\nStop, while ResNet-8 trains: at most {measure_stop(notebook):,.0f} ms")


if __name__ == "__main__":
    main()

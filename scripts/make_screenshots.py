"""Make the pictures of the designer in docs/images, by training a network in JupyterLab.

python -m scripts.make_screenshots
"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser import jupyter
from tests.browser.canvas import Canvas

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"

NETWORK = """
import cellcraft as cc

cc.set_seed(0)
design = cc.Design("FashionNet")
design.add("Conv2d", name="stem", out_channels=16, stride=2)
inside = [design.add(name) for name in ("Conv2d", "ReLU", "Add")]
design.connect("stem", "add")
design.repeat(design.group(inside, "Residual"), 3)
design.add("Flatten")
design.add("Dense", name="scores", out_channels=10)
design.add_note("Each block learns what to add to its input.", (-290, 330))
design.configure(learning_rate=0.001, epochs=4)
"""


def main():
    IMAGES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter.serve(Path(home)) as server,
        jupyter.chromium() as browser,
    ):
        notebook = jupyter.Notebook(browser, server, scale=1.5, size=(1500, 1250))
        notebook.execute(NETWORK)
        notebook.run('cc.Designer(design, path="fashion.design.json")')
        canvas = Canvas(notebook)
        canvas.root.evaluate("root => root.style.height = '980px'")
        canvas.train()
        canvas.focus()
        canvas.press("0")
        canvas.select("blocks.0.conv2d")
        expect(canvas.inspector).to_contain_text("Receptive field")
        canvas.page.mouse.move(0, 0)
        for theme, name in (("Light", "designer.png"), ("Dark", "designer-dark.png")):
            notebook.use_theme(theme)
            canvas.root.screenshot(path=IMAGES / name)


if __name__ == "__main__":
    main()

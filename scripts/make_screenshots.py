"""Make the pictures of the designer in docs/images, by training two networks in JupyterLab.

python -m scripts.make_screenshots
"""

import re
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser import jupyter
from tests.browser.canvas import Canvas

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"

DECODER = """
designer.close()
cc.set_seed(0)
text = cc.data.python_manual(context=32)
gpt = cc.templates.gpt(text.tokenizer.size, context=32, width=64, layers=2)
gpt.configure(steps=1500, learning_rate=0.005)
"""


def pytorch_module(notebook):
    """The README's first example, edited and trained on the canvas."""
    example = re.search(r"```python\n(.*?)\n```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    definitions, cell = example.rsplit("\n\n\n", 1)
    notebook.execute(f"import torch; torch.manual_seed(0)\n{definitions}")
    notebook.run(cell)
    notebook.execute("designer.design.configure(learning_rate=0.001, epochs=3)")
    canvas = Canvas(notebook)
    canvas.root.evaluate("root => root.style.height = '900px'")
    canvas.focus()
    canvas.select("1.act")
    canvas.answer("Alt+Shift+Y", "gelu")
    expect(canvas.inspector).to_contain_text("GELU")
    canvas.train()
    canvas.focus()
    canvas.press("0")
    canvas.select("1.conv")
    expect(canvas.inspector).to_contain_text("Receptive field")
    expect(canvas.toast).to_have_count(0)
    canvas.page.mouse.move(0, 0)
    canvas.page.locator(".jp-CodeCell").first.screenshot(path=IMAGES / "designer.png")


def decoder(notebook):
    """A GPT in the dark theme, reading a prompt."""
    notebook.use_theme("Dark")
    notebook.execute(DECODER)
    notebook.run('cc.Designer(gpt, path="gpt.design.json", data=text.split(0.05))')
    canvas = Canvas(notebook)
    canvas.root.evaluate("root => root.style.height = '980px'")
    canvas.button("Train").click()
    expect(canvas.root.get_by_label("Training status")).to_contain_text("Finished", timeout=300_000)
    inside = canvas.tab("Inside")
    inside.get_by_label("Prompt").fill("raises an excep")
    expect(inside.locator(".cc-chances > div").first).to_have_text(re.compile(r"^t\d"))
    canvas.focus()
    canvas.press("0")
    canvas.page.mouse.move(0, 0)
    canvas.root.screenshot(path=IMAGES / "designer-dark.png")


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter.serve(Path(home)) as server,
        jupyter.chromium() as browser,
    ):
        notebook = jupyter.Notebook(browser, server, scale=1.5, size=(1500, 1300))
        pytorch_module(notebook)
        decoder(notebook)


if __name__ == "__main__":
    main()

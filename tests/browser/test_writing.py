"""A language model that the command line opens, and that writes in the designer."""

import sys

from playwright.sync_api import expect

import cellcraft as cc
from tests.browser import jupyter

COMMAND = (sys.executable, "-c", "from cellcraft.cli import app; app()")


def test_lab_fills_the_window_with_a_file_whose_text_streams_and_stops(browser, tmp_path):
    text, file = tmp_path / "text.txt", tmp_path / "it's {{a}} <gpt>.cellcraft"
    text.write_text("the cat sat on the <b>mat</b>.\n" * 60)
    data = cc.data.text(text, context=256)  # Past it, a token is slow enough to press Stop.
    design = cc.templates.gpt(data.tokenizer.size, 256, 128, 4, 4)
    cc.Trainer(design, data, steps=1, batch_size=2).train()
    design.export(file, check=False)
    with jupyter.serve(tmp_path, (*COMMAND, "lab", file)) as server:
        page = browser.new_page(viewport={"width": 1280, "height": 860})
        page.set_default_timeout(2 * jupyter.PATIENCE_MS)
        page.goto(f"{server.url}lab?token={server.token}")
        root = page.get_by_role("region", name="Network designer")
        root.get_by_role("tab", name="Inside").click()
        assert root.bounding_box() == {"x": 0, "y": 0, "width": 1280, "height": 838}

        root.get_by_role("button", name="Write", exact=True).click()
        root.get_by_label("Prompt").fill("the <b>")
        root.get_by_label("Seed").fill("5")
        root.get_by_role("button", name="Generate").click()
        written, status = root.get_by_label("Written text"), root.get_by_label("Writing status")
        status.get_by_text("200 of 200 tokens").wait_for()
        assert written.text_content() == cc.Model(file).generate("the <b>", 200, 0.8, seed=5)

        root.get_by_label("Tokens", exact=True).fill("10000")
        root.get_by_label("Tokens", exact=True).press("Enter")
        expect(status).to_contain_text("of 10,000 tokens")
        root.get_by_role("button", name="Stop writing").click()
        expect(status).to_contain_text("Stopped")

        page.reload()
        root.get_by_role("tab", name="Inside").click()
        root.get_by_role("button", name="Write", exact=True).click()
        expect(status).to_contain_text("Stopped")
        page.get_by_role("button", name="Show the notebook").click()
        expect(page.get_by_text("cc.Designer(")).to_be_visible()
        assert root.bounding_box()["y"] > 0
        page.screenshot(path=tmp_path / "last.png")
        page.close()
